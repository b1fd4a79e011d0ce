//! Proposing a plan, and a second admin's approval. `attach/team.rs` does it with real users,
//! and `walks.rs` in the console.

use std::fs;
use std::process::Command;

use serde_json::json;

use crate::support::{Home, Ran, project};

/// Admins who share a state folder and the demo, and who require approval.
struct Team(Home);

impl Team {
    fn new() -> Self {
        let home = Home::new();
        home.write("config/kilter/config.toml", "require_approval = true\n");
        Self(home)
    }

    /// Each works through sudo.
    fn command(&self, user: &str, line: &str) -> Command {
        let mut command = self.0.command(&format!("{line} --demo=3"));
        command.env("USER", "root").env("SUDO_USER", user);
        command
    }

    fn run(&self, user: &str, line: &str) -> Ran {
        self.command(user, line).output().unwrap().into()
    }

    /// With `plan.json`.
    fn planning() -> Self {
        let team = Self::new();
        team.run("ada", "rollout sysctl net.core.somaxconn=777 -o plan.json").exits(0);
        team
    }

    fn propose(&self, line: &str) -> String {
        let ran = self.run("ada", &format!("{line} --json")).exits(0);
        ran.json()["id"].as_str().unwrap().to_owned()
    }
}

#[test]
fn an_approval_is_of_one_form_by_another_login_for_one_run() {
    let team = Team::planning();
    let apply = |user, options: &str| team.run(user, &format!("apply plan.json --yes {options}"));
    apply("ada", "").refuses(&["require_approval", "--propose"]);
    let id = team.propose("propose plan.json --note 'more backlog'");
    team.run("ada", &format!("approve {id} --yes")).refuses(&["yourself"]);
    team.run("bob", &format!("approve {id} --yes --read-only")).refuses(&["read-only"]);
    team.run("bob", &format!("approve {id}")).refuses(&["+ net.core.somaxconn = 777", "--yes"]);
    apply("ada", "").refuses(&["still waits"]);
    team.run("bob", &format!("approve {} --yes", &id[..6])).exits(0);

    apply("bob", "").refuses(&["only you have approved"]);
    apply("ada", "--skip 2").refuses(&["not this part"]);
    apply("ada", "-w cn01").refuses(&["not this part"]);
    apply("ada", "--wave 50").refuses(&["larger waves"]);
    team.0.write("edited.json", team.0.read("plan.json").replace("777", "778"));
    team.run("ada", "apply edited.json --yes").refuses(&["nobody has approved"]);

    let run = apply("ada", "--json").exits(0).json()["run"].take();
    team.run("cy", &format!("undo {run} --yes")).exits(0);
    apply("ada", "").refuses(&["it was applied by ada@"]);
    assert_eq!(team.run("cy", "proposals --json").json()["proposals"], json!([]));

    // A part is a plan of its own, and a rejection outweighs an approval.
    let part = team.propose("apply plan.json -w cn01 --propose 'one first'");
    team.run("bob", &format!("approve {part} --yes")).exits(0);
    apply("ada", "-w cn01 --dry-run").exits(0);
    team.run("cy", &format!("reject {part} --note 'not today'")).exits(0);
    apply("ada", "-w cn01").refuses(&["rejected by cy@", "not today"]);
    team.run("bob", &format!("approve {part} --yes")).refuses(&["is rejected"]);
}

#[test]
fn only_an_approved_run_is_resumed() {
    let team = Team::planning();
    let id = team.propose("propose plan.json --note backlog");
    team.0.write("config/kilter/config.toml", "");
    let run = team.run("ada", "apply plan.json --yes --json").exits(0).json()["run"].take();
    team.0.write("config/kilter/config.toml", "require_approval = true\n");
    // As if Kilter had died before the first write.
    team.run("ada", "undo last --yes").exits(0);
    let journal = team.run("ada", "log --json").json()["runs"][0]["journal"].take();
    let journal = journal.as_str().unwrap();
    let begun: String =
        fs::read_to_string(journal).unwrap().split_inclusive('\n').take(2).collect();
    fs::write(journal, begun).unwrap();

    let resume = |user, options: &str| team.run(user, &format!("resume {run} --yes {options}"));
    resume("ada", "").refuses(&["require_approval"]);
    assert_eq!(team.propose(&format!("resume {run} --propose 'the rest'")), id);
    team.run("bob", &format!("approve {id} --yes")).exits(0);
    resume("ada", "--skip 1").refuses(&["cannot skip"]);
    resume("ada", "-x cn03").exits(0);
    assert_eq!(resume("bob", "--dry-run --json").exits(0).json()["nodes"], json!(["cn03"]));
}

#[test]
fn a_drain_needs_no_approval_and_an_undrain_does() {
    let team = Team::new();
    let drained = team.run("ada", "drain cn02 --reason smoke --yes --large-drain --json").exits(0);
    team.run("ada", "undrain cn02 --yes").refuses(&["require_approval"]);
    team.run("ada", &format!("undo {} --yes", drained.json()["run"])).exits(0);
}

#[test]
fn a_stored_proposal_of_version_1_opens_and_a_damaged_one_is_named() {
    let team = Team::new();
    for file in project("tests/fixtures/proposals-v1").read_dir().unwrap().flatten() {
        let name = format!("state/kilter/proposals/{}", file.file_name().display());
        team.0.write(&name, fs::read(file.path()).unwrap());
    }
    team.0.write("state/kilter/proposals/0.json", r#"{"kilter": "proposal", "version": 2}"#);
    let listed = team.run("cy", "proposals --all --json").exits(1);
    assert!(listed.err.contains("newer Kilter"), "{}", listed.err);
    let id = listed.json()["proposals"][0]["id"].as_str().unwrap().to_owned();
    let shown = team.run("cy", &format!("proposals {id} --json")).exits(0).json();
    assert_eq!(
        (&shown["state"], &shown["events"][1]["event"]),
        (&json!("lapsed"), &json!("approved"))
    );
    assert_eq!(shown["preview"]["digest"], id);
    team.run("ada", &format!("apply {id} --yes")).refuses(&["has lapsed"]);

    let plan = format!("state/kilter/proposals/{id}.plan");
    team.0.write(&plan, team.0.read(&plan).replace("777", "778"));
    team.run("cy", &format!("proposals {id}")).refuses(&["edited since"]);
}
