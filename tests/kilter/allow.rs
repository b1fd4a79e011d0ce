//! `kilter allow` on the demo: giving, seconding, replacing and revoking approvals.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::{Home, Ran, project};

const TERMS: &str = "--until 1d --reason trial --demo=16";

fn states(home: &Home) -> Value {
    let all = home.kilter("allow --demo=16 --json").exits(0).json();
    all["approvals"].as_array().unwrap().iter().map(|it| it["state"].clone()).collect()
}

#[test]
fn an_approval_is_confirmed_like_a_write_and_the_latest_of_its_kind_holds() {
    let home = Home::new();
    home.kilter(&format!("allow weights {TERMS}")).refuses(&["--yes"]);
    home.kilter(&format!("allow weights {TERMS} --yes --read-only")).refuses(&["read-only"]);
    home.kilter(&format!("allow drains {TERMS} --yes --cap 11")).refuses(&["at most 10"]);
    home.kilter("allow drains --until 91d --reason x --demo=16 --yes").refuses(&["90 days"]);
    home.kilter(&format!("allow drains {TERMS} --dry-run")).exits(0);
    assert_eq!(states(&home), json!([]));

    let first =
        home.kilter(&format!("allow drains -w cn[01-03] {TERMS} --yes --json")).exits(0).json();
    assert_eq!((&first["nodes"], &first["cap"]), (&json!(["cn01", "cn02", "cn03"]), &json!(2)));
    let second = home.kilter(&format!("allow drains {TERMS} --yes")).exits(0);
    assert!(second.err.contains(&format!("replaces approval {}", first["id"].as_str().unwrap())));
    assert_eq!(states(&home), json!(["in force", "replaced"]));
    home.kilter("allow revoke drains --demo=16 --yes --read-only").refuses(&["read-only"]);
    home.kilter("allow revoke drains --demo=16 --yes").exits(0);
    assert_eq!(states(&home), json!(["revoked", "replaced"]));
}

#[test]
fn under_require_approval_one_login_is_not_enough() {
    let home = Home::new();
    home.kilter(&format!("allow weights {TERMS} --yes")).exits(0);
    home.write("config/kilter/config.toml", "require_approval = true\n");
    assert_eq!(states(&home), json!(["waiting"]), "nor with settings of its own");
    let approve = "allow approve weights --demo=16 --yes";
    home.kilter(approve).refuses(&["another login"]);
    Ran::from(home.command(approve).env("USER", "bob").output().unwrap()).exits(0);
    home.kilter(&format!("allow weights {TERMS} --yes")).exits(0);
    assert_eq!(states(&home), json!(["waiting", "in force"]));
}

#[test]
fn version_1_is_read_and_an_ended_approvals_weights_are_put_back() {
    let home = Home::new();
    let journal = home.kilter("drain cn09 --demo=48 --reason x --yes --json").exits(0).json();
    let log = home.kilter("log --demo=48 --json").json();
    let state = std::path::Path::new(log["runs"][0]["journal"].as_str().unwrap())
        .ancestors()
        .nth(2)
        .unwrap();
    let mut copy = Command::new("cp");
    copy.arg("-r").arg(project("tests/fixtures/allowed-v1")).arg(state.join("allowed"));
    assert!(copy.status().unwrap().success());

    let all = home.kilter("allow --demo=48 --json").exits(1).json();
    let weights = &all["approvals"][1];
    assert_eq!(
        (&weights["state"], &weights["seconded"]["by"]),
        (&json!("revoked"), &json!("bob@head"))
    );
    assert_eq!((&weights["changed"], &weights["left_alone"]), (&json!(["cn01"]), &json!(["cn02"])));
    home.kilter("allow revoke 64f3 --demo=48 --yes").exits(0);
    let queue = home.kilter("queue -w cn01 --demo=48 --json").json();
    assert_eq!(queue["nodes"][0]["weight"], 7);
    assert_eq!(home.kilter("log --demo=48 --json").json()["runs"][0]["approval"], "64f34e87");
    assert_eq!(
        home.kilter("undo last --demo=48 --yes --json").exits(0).json()["run"],
        journal["run"]
    );

    let terms = state.join("allowed/drains-c4088145/approval.json");
    let newer = std::fs::read_to_string(&terms).unwrap().replace("\"version\":1", "\"version\":2");
    std::fs::write(terms, newer).unwrap();
    home.kilter("allow --demo=48").refuses(&["newer Kilter"]);
}

#[test]
fn a_persons_drain_takes_a_watchers_over_and_its_undo_leaves_the_node_drained() {
    let home = Home::new();
    let reason =
        || home.kilter("queue -w cn01 --demo=16 --json").json()["nodes"][0]["reason"].clone();
    home.kilter("drain cn01 --demo=16 --reason 'kilter watch: heat' --yes").exits(0);
    home.kilter("drain cn01 --demo=16 --reason 'swap DIMM' --yes").exits(0);
    assert_eq!(reason(), "kilter watch: heat; swap DIMM");
    home.kilter("undo last --demo=16 --yes").exits(0);
    assert_eq!(reason(), "kilter watch: heat");
}
