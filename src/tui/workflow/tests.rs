use serde_json::json;

use super::*;
use crate::cluster::settings::Settings;
use crate::ops;
use crate::tui::tests::{Console, night};

fn opened() -> Console {
    let mut console = Console::replay(&night(), Settings::default());
    let path = console.folder.path().join("fork.json");
    let branch =
        |name, work| json!({ "name": name, "work": work, "after": ["split"], "output": 5 });
    let machine = |name, speed, rate| json!({ "name": name, "speed": speed, "failure_rate": rate });
    let workflow = json!({
        "bandwidth": 1,
        "machines": [machine("n01", 2.0, 3.0), machine("n02", 1.0, 0.1), machine("n03", 1.0, 0.2)],
        "tasks": [
            { "name": "split", "work": 20, "output": 60 },
            branch("left", 90), branch("mid\u{1b}dle", 50), branch("right", 40),
            { "name": "join", "work": 30, "after": ["left", "mid\u{1b}dle", "right"] },
        ],
    });
    std::fs::write(&path, workflow.to_string()).unwrap();
    console.keys(&format!("5 j enter o {} enter", path.display()));
    console
}

#[test]
fn a_schedule_its_rivals_and_its_trade_off_are_drawn() {
    let mut console = opened();
    console.snapshot("workflow-gantt").keys("n n").shows(", critical");
    console.keys("c").snapshot("workflow-algorithms").keys("j enter").shows("fork by heft");
    console.keys("t g").snapshot("workflow-trade-off").keys("l").shows("point 2 of");
    console.keys("enter").shows("fork by bga, not submitted");
    console.keys("p").shows("a plan names its user");
}

#[test]
fn zooming_keeps_the_chosen_task_in_sight() {
    let mut console = opened();
    console.shows("│0s").keys("G z z").hides("│0s").shows("[join").keys("Z Z").shows("│0s");
}

#[test]
fn any_keys_at_any_size_draw() {
    use rand::prelude::*;
    let (mut console, mut random) = (opened(), rand_pcg::Pcg32::seed_from_u64(3));
    for _ in 0..120 {
        console.keys(
            ["h", "j", "k", "l", "g", "G", "z", "Z", "n", "t", "c", "F", "R"]
                .choose(&mut random)
                .unwrap(),
        );
        assert!(
            !console
                .screen((random.random_range(1..130), random.random_range(1..40)))
                .contains('\x1b')
        );
    }
}

#[test]
fn the_example_is_planned_followed_and_replanned_when_a_node_goes() {
    let mut console = Console::demo(64);
    console.keys("5 j enter").shows("opens an example");
    open(&mut console.app, None, Algorithm::Ldbs, None);
    console.settle();
    console.keys("s machines enter 0 enter").shows("from 1 up").keys("esc");
    console.keys("s account enter nobody enter");
    assert_eq!(console.app.workflow.workflow().unwrap().owner.account.as_deref(), Some("nobody"));
    console
        .keys("s account enter ctrl-u enter s machines enter 5 enter enter")
        .shows("the best 5 of");
    console.keys("esc s machines enter ctrl-u enter");
    console.shows("variants by ldbs").keys("p").shows("workflow variants");
    let apply = |console: &mut Console, plan: crate::plan::Plan| {
        let work = |cluster: Arc<crate::cluster::Cluster>, control| async move {
            let progress = tokio::sync::watch::Sender::new(Default::default());
            ops::runs::apply(&cluster, &ops::runs::preview(&cluster, plan)?, &control, &progress)
                .await
        };
        console.app.start("applying a test's plan", work, |_, progress| {
            assert!(progress.is_well(), "{progress:?}");
            Ok(())
        });
        console.settle();
    };
    let plan = |console: &mut Console, drained: Option<NodeName>| {
        let (outcome, (send, made)) =
            (console.app.workflow.outcome.clone().unwrap(), std::sync::mpsc::channel());
        let work = |cluster: Arc<crate::cluster::Cluster>, _| async move {
            match drained {
                Some(node) => ops::slurm::plan_drain(&cluster, &[node], "fan").await,
                None => ops::workflow::plan(&cluster, &outcome, None).await,
            }
        };
        console.app.start("making a test's plan", work, move |_, plan| Ok(send.send(plan)?));
        console.settle();
        made.try_recv().unwrap()
    };
    let submit = plan(&mut console, None);
    console.app.workflow.proposed = Some(submit.id.clone());
    apply(&mut console, submit);
    console
        .keys("5 enter")
        .shows("variants, run")
        .shows("waiting")
        .keys("p")
        .shows("has been submitted");

    let last = console.app.workflow.following.as_ref().unwrap().jobs.last().unwrap().node.clone();
    let drain = plan(&mut console, Some(last.clone()));
    apply(&mut console, drain);
    console.keys("r").shows("the rest, not submitted").shows(&format!("lost      {last}"));
    console.keys("s iterations enter 50 enter").shows("the rest, not submitted");
    assert!(console.app.workflow.gantt.chart.lanes.iter().all(|(node, _)| *node != *last));
    console.keys("p").shows("the rest of run");
}
