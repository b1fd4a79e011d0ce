use std::sync::Arc;

use crate::cluster::Nodes;
use crate::cluster::settings::Settings;
use crate::slurm::state::{Job, JobState, Queue};
use crate::tui::app::Effect;
use crate::tui::tests::Console;

fn copied(console: &Console) -> &str {
    let Some(Effect::Copy(text)) = console.asked.last() else { panic!("nothing was copied") };
    text
}

/// The failing fan always has a job, and has it alone.
fn on_the_hot_node(console: &Console) -> Job {
    let queue = console.app.situation.queue.as_ref().unwrap();
    queue.running().find(|job| &*job.nodes[0] == "cn02").unwrap().clone()
}

#[test]
fn a_job_is_explained_and_its_user_is_told_of_the_drain() {
    let mut console = Console::demo(16);
    let job = on_the_hot_node(&console);
    console
        .keys(&format!("7 J {} enter", job.id))
        .shows("cn02 most likely slowed it: it throttled");
    assert_eq!(copied(console.keys("y")), "cn02");
    console.keys("D").shows(&format!("slowed job {}", job.id)).keys("ctrl-u fan enter");
    console.shows("n notice").keys("n").shows("out of service: fan").keys("esc A 1 enter");
    console.shows("n notice").keys("n").shows("copied, and not sent");
    assert!(copied(&console).contains("cn02 is being taken out of service: fan"));

    console.keys("esc 7 / pending enter").shows("0 jobs running, 3 pending");
    console.keys("enter").shows("jobs > job").shows("in Slurm  Priority");
    console.keys("J 99 enter").shows("Slurm has no job 99");
    console.keys("J x enter").shows("not a job id");
}

#[test]
fn slurms_words_filter_nodes_and_jobs_and_follow_the_queue() {
    let mut console = Console::demo(16);
    let job = on_the_hot_node(&console);
    let admitted = |console: &Console| {
        let nodes = console.app.situation.fleet.nodes.iter().zip(&console.app.fleet.readings);
        Vec::from_iter(nodes.filter(|it| it.1.admitted).map(|it| it.0.name.to_string()))
    };
    assert_eq!(admitted(console.keys(&format!("/ job={} enter", job.id))), ["cn02"]);
    assert_eq!(admitted(console.keys("esc / user=nobody enter")), [""; 0]);
    assert_eq!(admitted(console.keys("esc / draining enter")), [""; 0]);

    let mut queue = Queue::clone(console.app.situation.queue.as_ref().unwrap());
    queue.nodes.iter_mut().for_each(|node| node.drained = &*node.name == "cn02");
    let many = (1..=100_000).map(|id| Job {
        id: id.into(),
        state: JobState::Pending,
        user: format!("u{}", id % 1_000),
        nodes: Vec::new(),
        ..job.clone()
    });
    queue.jobs.extend(many);
    (console.app.frozen, console.app.situation.queue) = (true, Some(Arc::new(queue)));
    console.app.filter.follow(&console.app.situation.queue);
    crate::tui::fleet::refresh(&mut console.app);
    assert_eq!(admitted(&console), ["cn02"]);
    console.keys("7").shows("1 job running, 0 pending").shows(&job.id);
    console.keys("esc G").shows("100003 pending").shows(">100000");
    console.keys("/ user=u7,u8 enter").shows("0 jobs running, 200 pending");
    console.keys(&format!("esc / !temp>200 space job={} enter", job.id)).shows("1 job running");
    console.app.fleet.readings.iter_mut().for_each(|it| it.celsius = None);
    super::refilter(&mut console.app);
    console.shows("0 jobs running");
    console.keys("esc / state=lost enter").shows("the states are idle");
}

#[test]
fn every_tab_and_the_mode_fit_in_80_columns() {
    let settings = Settings { read_only: true, ..Settings::default() };
    let mut console = Console::open(tempfile::TempDir::new().unwrap(), Nodes::Demo(4), settings);
    for key in ["1", "4", "7"] {
        let header = console.keys(key).screen((80, 24)).lines().next().unwrap().to_owned();
        let words = ["1 Fleet", "5 Sched", "6 Probs", "7 Jobs", " SIMULATED  READ-ONLY"];
        assert!(words.iter().all(|it| header.contains(it)), "{header}");
    }
}

#[test]
fn without_slurm_the_screen_and_the_filter_say_so() {
    let line = r#"{"node":"n1","time":"2026-01-05T03:00:00Z"}"#;
    let mut console = Console::replay(line, Settings::default());
    console
        .keys("7")
        .shows("a recording has no Slurm")
        .keys("/ user=ann enter")
        .shows("needs Slurm");
}
