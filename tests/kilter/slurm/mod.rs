//! Reading and driving the demo's Slurm.

mod imitated;
mod lab;
mod sites;

use serde_json::{Value, json};

use crate::support::{Home, Ran, project};

#[track_caller]
fn says(ran: &Ran, words: &[&str]) {
    let said = format!("{} {}", ran.out, ran.err).split_whitespace().collect::<Vec<_>>().join(" ");
    words.iter().for_each(|word| assert!(said.contains(word), "no {word:?} in: {ran:#?}"));
}

#[test]
fn the_demo_keeps_a_drain_until_it_is_undone() {
    let home = Home::new();
    let reasons = || {
        let queue = home.kilter("queue --demo=48 -w cn[01-02] --json").exits(0).json();
        Value::from_iter(queue["nodes"].as_array().unwrap().iter().map(|it| it["reason"].clone()))
    };
    home.kilter("drain cn01 --demo=48 --reason fan").refuses(&["--yes"]);
    home.kilter("drain cn01 --demo=48 --reason fan --yes --read-only").refuses(&["read-only"]);
    home.kilter("drain cn01 --demo=48 --reason ' ' --yes").refuses(&["reason"]);
    assert_eq!(reasons(), json!([null, null]));
    home.kilter("drain cn01 --demo=48 --reason fan --yes").exits(0);
    says(&home.kilter("drain cn[01-02] --demo=48 --reason air --yes").exits(0), &["kept: fan"]);
    assert_eq!(reasons(), json!(["fan", "air"]));
    home.kilter("undo last --demo=48 --yes").exits(0);
    assert_eq!(reasons(), json!(["fan", null]));
}

#[test]
fn slurms_states_and_resources_are_groups_and_needs() {
    let home = Home::new();
    home.kilter("drain cn01 --demo=48 --reason fan --yes").exits(0);
    let drained = home.kilter("hosts --demo=48 -w @drained,@draining --json").exits(0).json();
    assert_eq!(drained["nodeset"], "cn01");
    let chosen =
        home.kilter("select -n 1 --prefer cool --need gres=gpu --busy --demo=48 --json").json();
    assert!(chosen["nodeset"].as_str().unwrap().starts_with("gpu"), "{chosen}");
}

#[test]
fn a_large_drain_needs_more_than_yes() {
    let home = Home::new();
    let drain = "drain cn[01-09] --demo=48 --reason air --yes";
    home.kilter(drain).refuses(&["9 of the 40 nodes of partition compute", "--large-drain"]);
    home.kilter(&format!("{drain} --large-drain")).exits(0);
    // Small drains add up, and undoing an undrain is a drain.
    home.kilter("drain cn10 --demo=48 --reason air --yes").refuses(&["10 of the 40"]);
    home.kilter("undrain cn[01-09] --demo=48 --yes").exits(0);
    home.kilter("undo last --demo=48 --yes").refuses(&["--large-drain"]);
    home.write("config/kilter/config.toml", "[slurm]\ndrain_share = 0.5\n");
    home.kilter("undo last --demo=48 --yes").exits(0);
}

#[test]
fn leaving_a_node_out_narrows_a_plan_for_slurm() {
    let home = Home::new();
    home.kilter("drain cn[01-03] --demo=48 --reason air -o plan.json").exits(0);
    home.kilter("apply plan.json --demo=48 -x cn02 --yes").exits(0);
    says(&home.kilter("queue --nodes --demo=48").exits(0), &["(air)"]);
    let queue = home.kilter("queue --demo=48 -w cn02 --json").json();
    assert_eq!(queue["nodes"][0]["reason"], Value::Null);
    home.kilter("playbook plan.json --demo=48").refuses(&["Slurm"]);
}

#[test]
fn without_slurm_a_plan_previews_and_apply_says_what_is_missing() {
    let home = Home::new();
    home.write("config/kilter/config.toml", "[slurm]\nlocal = false\n");
    home.write("ssh_config", "");
    let preview = home.kilter("drain n[1-2] -F ssh_config --reason fan -o plan.json").exits(0);
    says(&preview, &["scontrol update NodeName='n[1-2]' State=DRAIN Reason=fan", "State=UNDRAIN"]);
    home.kilter("apply plan.json -F ssh_config --yes").refuses(&["needs Slurm", "-i slurm:HOST"]);
    home.kilter("queue -F ssh_config").refuses(&["no Slurm is configured"]);
    home.kilter("hosts -i slurm").refuses(&["no Slurm is configured"]);
    home.write("seen.jsonl", r#"{"node":"n1","time":"2026-01-05T03:00:00Z"}"#);
    home.kilter("queue --from seen.jsonl").refuses(&["a recording has no Slurm"]);
}

#[test]
fn a_slurm_whose_commands_are_not_found_is_no_empty_queue() {
    let home = Home::new();
    home.write("config/kilter/config.toml", "[slurm]\nlocal = true\nbin = '/nowhere'");
    home.kilter("drain n1 --reason x -o plan.json").refuses(&["has no sinfo", "`bin`"]);
}

#[test]
fn undraining_a_node_that_is_down_says_that_it_stays_so() {
    let home = Home::new();
    let queue = home.kilter("queue --demo --json").json();
    let down = queue["nodes"].as_array().unwrap().iter().find(|node| node["state"] == "down");
    let down = down.unwrap()["node"].as_str().unwrap();
    home.kilter(&format!("drain {down} --reason x --demo --yes")).exits(0);
    says(
        &home.kilter(&format!("undrain {down} --demo --dry-run")),
        &["State=UNDRAIN", "stays down"],
    );
}

#[test]
fn version_1_of_each_step_is_read_and_unsound_ones_are_refused() {
    let home = Home::new();
    let first = std::fs::read_to_string(project("tests/fixtures/plan-slurm-v1.json")).unwrap();
    let apply = |text: &str| {
        home.write("plan.json", text);
        home.kilter("apply plan.json --demo=48 --yes")
    };
    for (from, to, words) in [
        (r#""account":"biology""#, r#""account":"biology,physics""#, "not a name"),
        (r#""user":"akim""#, r#""user":"--uid=0""#, "not a name"),
        (r#""exclusive":true"#, r#""exclusive":false"#, "nodes whole"),
        ("#!/bin/sh", "#!/usr/bin/python3", "can be bound"),
        (r#""name":"kilter-a""#, r#""name":"maintenance""#, "only reservations named"),
        (r#""others":{}"#, r#""others":{"AdminLevel":"Admin"}"#, "not a setting"),
        (r#""id":"7""#, r#""id":"7,8""#, "not a job id"),
        (r#""target":"controller""#, r#""target":{"node":"cn01"}"#, "for the controller"),
    ] {
        assert!(first.contains(from), "{from}");
        apply(&first.replacen(from, to, 1)).refuses(&[words]);
    }
    // The job that it would pin is long gone.
    says(&apply(&first).exits(1), &["left the queue"]);
    let queue = home.kilter("queue --demo=48 --json").json();
    assert_eq!(queue["reservations"][0]["nodes"], json!(["cn05"]));
    assert!(queue["jobs"].as_array().unwrap().iter().any(|job| job["name"] == "fixture"));
}
