//! Workflows among other people's jobs: arrays, a choice of nodes, and what reaches Slurm.

use serde_json::{Value, json};

use super::{Trial, WAIT};
use crate::support::{Home, project};

fn column(list: &Value, name: &str) -> Value {
    Value::from_iter(list.as_array().unwrap().iter().map(|it| it[name].clone()))
}

#[test]
fn security_comes_from_a_label_and_every_algorithm_keeps_to_it() {
    let home = Home::new();
    let line = |(node, level, flops)| {
        let (labels, metrics) = (json!({ "security": level }), json!({ "flops": flops }));
        json!({ "node": node, "time": "2026-01-05T03:00:00Z", "busy": 0, "labels": labels, "metrics": metrics })
    };
    let lines =
        [("n1", "1", 9), ("n2", "2", 1), ("n3", "high", 9)].map(|it| line(it).to_string() + "\n");
    home.write("night.jsonl", lines.concat());
    home.write("w.toml", "[[tasks]]\nname = 'phi'\nwork = 5\ndemands = { security = 2 }\n");
    for more in ["--machines 1", "--algorithm dls", "--algorithm qos"] {
        let answer = home.kilter(&format!("schedule w.toml --from night.jsonl --json {more}"));
        assert_eq!(answer.exits(0).json()["placements"][0]["machine"], "n2");
    }
}

#[test]
fn slurm_may_choose_beyond_the_planned_machines_unless_the_admin_says_how_many() {
    let home = Home::new();
    let choice = |task: &str, more: &str| {
        home.write("w.toml", format!("user = 'akim'\naccount = 'biology'\n[[tasks]]\nname = 'a'\nwork = 9\ncommand = 'true'\n{task}"));
        home.kilter(&format!("schedule w.toml --demo -o p.json {more}")).exits(0);
        home.read("p.json").matches("\"cn").count()
    };
    let ordinary = "partition = 'compute'";
    assert!(choice(ordinary, "") > 100);
    assert_eq!(choice(ordinary, "--machines 5"), 5);
}

#[test]
fn a_stored_plan_with_an_array_keeps_its_id_and_is_followed() {
    let home = Home::new();
    for name in ["flow.toml", "plan-v3.json"] {
        home.write(
            name,
            std::fs::read(project("tests/fixtures/workflow-array").join(name)).unwrap(),
        );
    }
    let stored: Value = serde_json::from_str(&home.read("plan-v3.json")).unwrap();
    let shown = home.kilter("apply plan-v3.json --demo=64 --dry-run --json").json();
    assert_eq!((&shown["digest"], &stored["version"]), (&stored["id"], &json!(3)));
    home.kilter("apply plan-v3.json --demo=64 --yes").exits(0);
    let shown = home.kilter("schedule flow.toml --demo=64 --follow --json").exits(0).json();
    assert_eq!(column(&shown["jobs"], "task"), json!(["shard-a", "shard-b", "shard-c", "merge"]));
}

#[test]
fn an_array_is_planned_followed_replanned_and_undone_on_the_demo() {
    let home = Home::new();
    let flow = project("tests/fixtures/workflow-array/flow.toml");
    home.write("flow.toml", std::fs::read(flow).unwrap());
    let states = |status| {
        let shown =
            home.kilter("schedule flow.toml --demo=64 --follow --json").exits(status).json();
        (column(&shown["jobs"], "state"), column(&shown["jobs"], "job"))
    };
    let preview = home.kilter("schedule flow.toml --demo=64 -o plan.json").exits(0).out;
    assert!(preview.contains("--array=0-2") && preview.contains("--begin="), "{preview}");
    home.kilter("apply plan.json --demo=64 --yes").exits(0);
    assert_eq!(
        states(0),
        (json!(vec!["waiting"; 4]), json!(["5001_0", "5001_1", "5001_2", "5002"]))
    );
    home.kilter("schedule flow.toml --demo=64 --replan -o rest.json").exits(0);
    home.kilter("apply rest.json --demo=64 --yes").exits(0);
    assert_eq!(states(0).1, json!(["5003_0", "5003_1", "5003_2", "5004"]));
    home.kilter("undo last --demo=64 --yes");
    assert_eq!(states(1).0, json!(vec!["cancelled"; 4]));
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn an_array_shares_the_free_nodes_and_its_failed_task_alone_runs_again() {
    let names = Vec::from_iter((0..10).map(|it| format!("part{it}")));
    let more = |name: &str| if name == "part3" { "test -e go" } else { "echo \"it's\" >/dev/null" };
    let mut tasks = Vec::from_iter(names.iter().map(|it| (&**it, more(it), json!({ "work": 30 }))));
    tasks.push((
        "total",
        "",
        json!({ "work": 1, "after": names, "gpus": 1, "features": ["a100"], "demands": { "deadline": 900 } }),
    ));
    let trial = Trial::write(&[], &tasks);
    let held =
        trial.lab.sh("sbatch --parsable -o /dev/null -t 600 -w n2 --exclusive --wrap 'sleep 99'");
    trial.lab.sh("scontrol create reservation ReservationName=r Nodes=n3 Users=root StartTime=now+3600 Duration=60");
    trial.lab.wait_for("squeue -h -t running -o %N", "n2");
    let planned =
        || trial.lab.kilter(&trial.home, "schedule flow.json -x n1 --json").exits(0).json();
    let first = planned();
    assert_eq!(first["makespan"], 31.0);
    assert!(!column(&first["placements"], "machine").to_string().contains(['2', '3']), "{first}");

    trial.apply("-x n1");
    trial.lab.wait_for("squeue -h -u alice | wc -l", "0");
    trial.lab.sh(&format!("scancel {held}"));
    let order = trial.finish();
    assert!(order.len() == 10 && order.iter().all(|it| it.ends_with(['4', '5', '6'])), "{order:?}");
    let mut undone = trial.states(1);
    undone.retain(|it| !it.ends_with("done"));
    assert_eq!(undone, ["part3 failed", "total cancelled"]);

    trial.go();
    trial.apply("--replan");
    let again = trial.finish().split_off(10);
    assert!(
        again.len() == 2 && again[0].starts_with("part3") && again[1].ends_with(['5', '6']),
        "{again:?}"
    );
    trial.lab.wait_for("sacct -nX -u alice --name=total -s CD -S now-1minutes -E now | wc -l", "1");
    assert!(planned()["makespan"].as_f64().unwrap() < 15.0, "the times were not learned");
    let stated = trial.lab.kilter(&trial.home, "schedule flow.json --no-learn --json").json();
    assert_eq!(stated["makespan"], 31.0);
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_half_started_array_is_replanned_and_undone_and_a_late_task_is_reported() {
    let wide = json!({ "work": 5, "cpus": 8, "demands": { "deadline": 0.001 } });
    let tasks = ["w0", "w1", "w2", "w3"].map(|name| (name, WAIT, wide.clone()));
    let night = ("tonight", "", json!({ "work": 1, "not_before": 3_600 }));
    let trial = Trial::write(&[], &[&tasks[..], &[night]].concat());
    let kilter = |line: &str, status| trial.lab.kilter(&trial.home, line).exits(status);
    kilter("schedule flow.json -w n1 -o plan.json", 1);
    kilter("apply plan.json --yes", 0);
    trial.lab.wait_for("squeue -h -t running -o %N", "n1");
    trial.lab.wait_for("squeue -h -n tonight -o %r", "BeginTime");
    assert_eq!(trial.follow(1)["missed"], json!(["w0", "w1", "w2", "w3"]));

    kilter("schedule flow.json --replan -w n1 -o rest.json", 1);
    kilter("apply rest.json --yes", 0);
    let count = |state: &str| trial.states(1).iter().filter(|it| it.ends_with(state)).count();
    assert_eq!((count("running"), count("waiting"), trial.states(1).len()), (1, 4, 5));
    kilter("resume last --yes", 0);
    assert_eq!(trial.lab.sh("squeue -hr | wc -l"), "5");
    trial.lab.kilter(&trial.home, "undo last --yes");
    assert_eq!(count("cancelled"), 4);
    trial.go();
    assert_eq!(trial.finish().len(), 1);
}
