//! What is refused so that a rollout stays whole, and a second admin's word holds.

use serde_json::json;

use crate::support::{Home, Ran};

const ROLL_OUT: &str = "rollout file new.conf /etc/slurm/slurm.conf";

fn demo(home: &Home, user: &str, line: &str) -> Ran {
    home.command(&format!("{line} --demo=3")).env("USER", user).output().unwrap().into()
}

#[test]
fn slurm_is_not_reconfigured_while_its_hosts_differ() {
    let home = Home::new();
    let run = |line: &str| demo(&home, "ada", line);
    home.write("new.conf", "ClusterName=demo\nSlurmctldHost=head\nKillWait=9\n");
    let applied = run(&format!("{ROLL_OUT} --yes --json")).exits(0).json();
    let undo = |options: &str| run(&format!("undo {} --yes {options}", applied["run"]));
    let again = run(&format!("{ROLL_OUT} -o plan.json --json")).exits(1).json();
    assert_eq!(
        (&again["changes"], &again["advice"][0]["key"]),
        (&json!([]), &json!("reconfigure"))
    );

    undo("-w cn01").refuses(&["so does its undo"]);
    undo("-w cn01 --skip reconfigure").exits(0);
    run(&format!("{ROLL_OUT} --controller cn02 --yes")).refuses(&["cn02 has the new file already"]);

    run(&format!("{ROLL_OUT} -o plan.json")).exits(0);
    run("apply plan.json --dry-run").exits(0);
    undo("").exits(0);
    run("apply plan.json --yes").refuses(&["would now miss cn[02-03]"]);
}

#[test]
fn a_rejection_holds_without_the_setting_and_an_export_needs_the_approval() {
    let home = Home::new();
    let proposed = demo(&home, "ada", "rollout sysctl net.core.somaxconn=777 --propose why --json");
    let id = proposed.exits(0).json()["id"].as_str().unwrap().to_owned();
    demo(&home, "root", &format!("approve {id} --yes")).refuses(&["root could be anyone"]);

    let settings = "config/kilter/config.toml";
    home.write(settings, "require_approval = true\n");
    let export = format!("playbook state/kilter/proposals/{id}.plan");
    demo(&home, "ada", &export).refuses(&["still waits"]);

    home.write(settings, "");
    demo(&home, "bob", &format!("reject {id} --note 'breaks MPI'")).exits(0);
    demo(&home, "ada", &format!("apply {id} --yes")).refuses(&["rejected by bob@", "breaks MPI"]);
}

#[test]
fn a_file_is_intended_as_it_would_be_rolled_out() {
    let home = Home::new();
    let intend = || demo(&home, "ada", "intend file/etc/slurm/slurm.conf new.conf --reason new");
    for (text, words) in [("", "is empty"), ("ClusterName=demo\r\n", "DOS line ends")] {
        home.write("new.conf", text);
        intend().refuses(&[words]);
    }
    home.write("new.conf", "\u{feff}ClusterName=demo\n");
    intend().exits(0);
    demo(&home, "ada", &format!("{ROLL_OUT} --dry-run")).exits(0);
}
