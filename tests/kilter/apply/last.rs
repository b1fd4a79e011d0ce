//! Which run `last` is, and which runs the log lists.

use super::*;
use crate::support::project;

/// Two admins of the simulated cluster, who share a state folder.
struct Desk(Home);

impl Desk {
    fn as_user(&self, user: &str, line: &str) -> Ran {
        let mut command = self.0.command(&format!("{line} --demo=48"));
        command.env("USER", user).output().unwrap().into()
    }

    fn ann(&self, line: &str) -> Ran {
        self.as_user("ann", line)
    }

    fn drain(&self, user: &str, node: &str) -> String {
        let ran = self.as_user(user, &format!("drain {node} --reason fan --yes --json")).exits(0);
        ran.json()["run"].as_str().unwrap().to_owned()
    }

    #[track_caller]
    fn undoes(&self, run: &str) {
        assert_eq!(self.ann("undo last --yes --json").exits(0).json()["run"], run);
    }

    fn journal(run: &str) -> String {
        format!("state/kilter/demo/demo-48/runs/{run}.jsonl")
    }
}

#[test]
fn an_attempt_that_started_no_run_is_not_undone_with_the_run_before_it() {
    let desk = Desk(Home::new());
    desk.ann("drain cn09 --reason fan -o plan.json").exits(0);
    for (attempt, node) in [
        "apply missing.json --yes",
        "apply plan.json",
        "apply plan.json --yes --read-only",
        "apply plan.json --yes --wave 0",
        "apply plan.json --yes --skip 1",
        "drain cn99 --reason fan --yes",
        "resume 0badname --yes",
    ]
    .into_iter()
    .zip(1..)
    {
        let run = desk.drain("ann", &format!("cn0{node}"));
        desk.ann(attempt);
        desk.ann("undo last --yes").refuses(&[&run, "started no run"]);
        let preview = desk.ann("undo last --dry-run").exits(0);
        assert!(preview.out.contains("applied by ann@") && preview.err.contains("started no run"));
        desk.ann(&format!("undo {run} --yes")).exits(0);
    }
    // A preview or a look is no attempt, and someone else's is not ours.
    let run = desk.drain("ann", "cn01");
    desk.ann("apply missing.json --dry-run --yes").exits(2);
    desk.ann("hosts -w 'cn[' --yes").exits(2);
    desk.as_user("bob", "apply missing.json --yes").exits(2);
    desk.undoes(&run);
}

#[test]
fn last_is_never_another_admins_run() {
    let desk = Desk(Home::new());
    let first = desk.drain("bob", "cn01");
    desk.ann("undo last --yes").refuses(&["bob@", &first]);
    let (own, later) = (desk.drain("ann", "cn02"), desk.drain("bob", "cn03"));
    desk.ann("undo last --yes").refuses(&[&own, "bob@", &later]);
    let preview = desk.ann("undo last --dry-run --json").exits(0).json();
    assert!(preview["run"] == own && preview["user"].as_str().unwrap().starts_with("ann@"));
    assert_eq!(desk.ann("log last --json").exits(0).json()["runs"][0]["run"], later);
}

#[test]
fn measuring_is_no_change() {
    let desk = Desk(Home::new());
    let run = desk.drain("ann", "cn01");
    for user in ["ann", "bob"] {
        desk.as_user(user, "sense -w cn02 --scratch /tmp --busy --yes");
    }
    assert_eq!(desk.ann("log --json").json()["runs"].as_array().unwrap().len(), 3);
    desk.undoes(&run);
}

#[test]
fn last_goes_by_neither_the_files_dates_nor_a_clock_that_was_once_ahead() {
    let desk = Desk(Home::new());
    let early = desk.drain("ann", "cn01");
    let ahead = desk.0.read(&Desk::journal(&early)).replace("\"time\":\"20", "\"time\":\"21");
    let index = desk.0.path("state/kilter/demo/demo-48/runs/index-2");
    std::fs::remove_dir_all(&index).unwrap();
    desk.0.write(&Desk::journal(&early), &ahead);
    let late = desk.drain("ann", "cn02");
    // As a copy of the journals would leave them.
    std::fs::remove_dir_all(&index).unwrap();
    desk.0.write(&Desk::journal(&early), &ahead);
    desk.undoes(&late);
}

#[test]
fn an_inventory_keeps_to_its_own_clusters_runs() {
    let home = Home::new();
    let journal = std::fs::read_to_string(project("tests/fixtures/journal-v1.jsonl")).unwrap();
    let later = journal.replacen("aurora", "borealis", 1).replace("1b2c3d4e", "2c3d4e5f");
    home.write("state/kilter/clusters/aurora/runs/1b2c3d4e.jsonl", &journal);
    home.write("state/kilter/clusters/borealis/runs/2c3d4e5f.jsonl", later.replace("T03", "T04"));
    home.write("ssh", "Host *\n HostName 127.77.0.1\n ProxyCommand false\n");
    home.write("a.toml", "cluster = \"aurora\"\n[[hosts]]\nnodes = \"node[0001-0002]\"\n");
    let runs = |line| {
        let runs = home.kilter(line).exits(0).json()["runs"].take();
        Value::from_iter(runs.as_array().unwrap().iter().map(|run| run["run"].clone()))
    };
    assert_eq!(runs("log --json"), json!(["2c3d4e5f", "1b2c3d4e"]));
    assert_eq!(runs("log --json -i a.toml -F ssh"), json!(["1b2c3d4e"]));
    assert_eq!(runs("log last --json -i a.toml -F ssh"), json!(["1b2c3d4e"]));
    for verb in ["undo", "resume"] {
        let preview = home.kilter(&format!("{verb} last -i a.toml -F ssh --dry-run --json"));
        assert_eq!(preview.json()["run"], "1b2c3d4e");
    }
}

#[test]
fn a_run_that_never_started_is_not_resumed() {
    let home = Home::new();
    let journal = std::fs::read_to_string(project("tests/fixtures/journal-v1.jsonl")).unwrap();
    let head = journal.split_inclusive('\n').next().unwrap();
    home.write("state/kilter/clusters/aurora/runs/1b2c3d4e.jsonl", head);
    home.kilter("resume 1b2c3d4e --yes").refuses(&["before it started", "apply its plan again"]);
}

#[test]
fn a_resume_leaves_a_drain_that_someone_has_made_or_lifted_since() {
    let desk = Desk(Home::new());
    let drain = desk.drain("ann", "cn01");
    desk.ann(&format!("resume {drain} --yes")).exits(0);
    let lifted = desk.ann("undrain cn01 --yes --json").exits(0).json()["run"].take();
    let left_alone = |run: &str, reason: Value| {
        let ran = desk.ann(&format!("resume {run} --yes")).exits(1);
        assert!(ran.out.contains("left alone") && !ran.out.contains("kilter resume"), "{ran:?}");
        assert_eq!(desk.ann("queue -w cn01 --json").json()["nodes"][0]["reason"], reason);
    };
    left_alone(&drain, Value::Null);
    desk.drain("bob", "cn01");
    left_alone(lifted.as_str().unwrap(), json!("fan"));
}

#[test]
fn an_edited_plan_has_another_id() {
    let desk = Desk(Home::new());
    let id = desk.ann("drain cn01 --reason fan -o plan.json --json").json()["plan"].take();
    let seen = || desk.ann("apply plan.json --dry-run --json").exits(0).json()["plan"].take();
    assert_eq!(seen(), id);
    desk.0.write("plan.json", desk.0.read("plan.json").replace("cn01", "cn02"));
    assert_ne!(seen(), id);
    assert!(desk.ann("apply plan.json --yes").exits(0).err.contains(id.as_str().unwrap()));
    assert_eq!(desk.ann("log --json").json()["runs"][0]["plan"], seen());
}
