//! Silence means that Kilter looked.

use super::*;

/// Both commands say this, and end with this status.
#[track_caller]
fn tell(site: &Site, options: &str, status: i32, words: &str) {
    for command in ["drift", "fix -o plan.json"] {
        let ran = site.run(&format!("{command} {options}")).exits(status);
        let said = [&*ran.out, &ran.err].concat().split_whitespace().collect::<Vec<_>>().join(" ");
        assert!(said.contains(words), "{ran:?}");
        assert!(status == 0 || !said.contains("Nothing to fix"), "{ran:?}");
    }
}

fn unread(site: Site, lines: impl IntoIterator<Item = usize>, name: &str, why: &str) -> Site {
    site.edit(lines, |_, line| {
        line["facts"].as_object_mut().unwrap().retain(|key, _| !key.starts_with(name));
        line["unread"] = json!({ name: why });
    })
}

#[test]
fn a_node_that_could_not_be_judged_is_named_and_fails_the_command() {
    tell(&Site::alike(1), "", 1, "Too few peers: cn001");
    tell(&Site::alike(4).down([2]), "", 1, "Unreachable: cn002");
    let empty = Site::alike(4).edit([2], |_, line| line["facts"] = json!({}));
    tell(&empty, "", 1, "No configuration is known of cn002");
    assert_eq!((empty.rows().len(), &empty.report()["unjudged"]), (0, &json!(["cn002"])));
    let site = Site::alike(5).set(1..=5, "sysctl/a", "1").set(1..=5, "sysctl/b", "1");
    tell(
        &unread(site, [3], "sysctl/", "timed out"),
        "",
        1,
        "Too little could be compared on cn003",
    );
    let pair = unread(Site::alike(5).set([1], SWAPPINESS, "60"), 3..=5, "sysctl/", "denied");
    tell(&pair, "", 1, "Undecided: sysctl/vm.swappiness on cn[001-002]");
}

#[test]
fn a_plan_is_not_replaced_when_no_node_could_be_read() {
    let home = Home::new();
    Site::alike(4).set([2], SWAPPINESS, "60").run_in(&home, "fix -o plan.json").exits(1);
    let plan = home.read("plan.json");
    let ran = Site::alike(4).down(1..=4).run_in(&home, "fix -o plan.json");
    ran.refuses(&["plan.json is left as it is", "timed out"]);
    assert_eq!(home.read("plan.json"), plan);
}

#[test]
fn slow_nodes_are_found_however_many_they_are_and_among_all_their_peers() {
    for slow in [1, 8, 15] {
        let flops = |n: usize| (if n <= slow { 60 } else { 100 } + n % 3) as f64 * 1e9;
        let site =
            Site::alike(20).edit(1..=20, |n, line| line["metrics"] = json!({"flops": flops(n)}));
        assert_eq!(site.report()["findings"][0]["nodes"].as_array().unwrap().len(), slow);
        let report = site.run("drift --json -w cn001").exits(1).json();
        assert_eq!(rows(&report["findings"]), ["drift performance/flops cn001 slow>usual"]);
    }
}

#[test]
fn a_node_may_be_accepted_as_one_of_a_kind() {
    let (site, home) = (Site::alike(6).with("head", 1, json!({"hw/product": "R750"})), Home::new());
    let out = site.run_in(&home, "drift").exits(1).out;
    assert!(out.starts_with("No drift among 6 nodes; 1 not judged\n"), "{out}");
    site.run_in(&home, "accept peers/few -x cn001-cn006 --reason slip").refuses(&["cn[001-006]"]);
    site.run_in(&home, "accept peers/few -w head001 --reason 'the only head node'").exits(0);
    assert!(site.run_in(&home, "drift").exits(0).out.starts_with("No drift among 7 nodes\n"));
}

#[test]
fn a_key_that_could_not_be_judged_is_named() {
    let site = || Site::alike(5).set(1..=5, "gpu/0/ecc", "on");
    let one = unread(site(), [2], "gpu/", "timed out");
    tell(&one, "", 0, "Not judged: gpu/ on cn002 (not read: timed out)");
    let all = unread(site(), 1..=5, "gpu/", "denied");
    tell(&all, "", 0, "Not judged: gpu/ on cn[001-005] (not read: denied)");
    let gap = json!([{"keys": ["gpu/"], "nodeset": "cn[001-005]", "why": "not read: denied"}]);
    assert_eq!(all.report()["unjudged_keys"], gap);
    let own = site().edit(1..=5, |n, line| line["facts"]["site/id"] = format!("x{n}").into());
    tell(&own, "", 0, "Not judged: site/id on cn[001-005] (too many values");
    let old = site()
        .unset([4], "gpu/0/ecc")
        .edit([4], |_, line| line["scope"] = json!(["hw/", "sysctl/"]));
    tell(&old, "", 0, "Not judged: gpu/0/ecc on cn004 (not looked for)");

    // With nothing else asked of it, the node itself was not judged.
    tell(&one, "--key gpu/0/ecc", 1, "Too little could be compared on cn002");
    tell(&all, "--key 'gpu/*/ecc'", 1, "Too little could be compared on cn[001-005]");
    assert_eq!(one.run("drift --key 'sysctl/*'").exits(0).out, "No drift among 5 nodes\n");
}

#[test]
fn naming_nodes_chooses_what_is_reported_and_keeps_the_peers() {
    let site = Site::alike(12).set([3, 7], SWAPPINESS, "60").down([9]);
    let report = site.run("drift --json -w cn003").exits(1).json();
    assert_eq!(rows(&report["findings"]), ["drift sysctl/vm.swappiness cn003 60>10"]);
    assert_eq!((&report["judged"], &report["unreachable"]), (&json!(1), &json!([])));
    assert_eq!(
        site.run("drift -w cn001").exits(0).out,
        "No drift among 1 node, against 10 peers\n"
    );
    tell(&site, "-w cn009", 1, "Unreachable: cn009");
    tell(&site, "-w cn003 -x 'cn[001-002,004-012]'", 1, "Too few peers: cn003");
    site.run("diff cn003 cn004 -w cn003").exits(1);
    site.run("drift --node cn003 -w cn003").exits(1);
}

#[test]
fn a_failed_read_is_no_all_clear_on_any_number_of_nodes() {
    let keys = ["package/a", "package/b", "package/c", "package/d"];
    let site = keys.iter().fold(Site::alike(16), |site, key| site.set(1..=16, key, "1"));
    for (name, failed) in [("package/", 15), ("sysctl/", 16)] {
        let report = unread(site.clone(), 1..=failed, name, "timed out").report();
        assert_eq!(report["unjudged"].as_array().unwrap().len(), failed, "{name}");
    }
}

#[test]
fn each_key_that_is_asked_for_must_be_judged() {
    let site = unread(Site::alike(5).set(1..=5, "gpu/0/ecc", "on"), [2], "gpu/", "timed out");
    tell(&site, "--key gpu/0/ecc --key 'sysctl/*'", 1, "Too little could be compared on cn002");
    let own =
        Site::alike(5).edit(1..=5, |n, line| line["facts"]["site/id"] = format!("x{n}").into());
    tell(&own, "--key site/id", 1, "Too little could be compared on cn[001-005]");
}
