//! One node against a few of its peers.

use super::*;

fn ask(site: &Site, options: &str, status: i32) -> (Vec<String>, Vec<String>) {
    let report = site.run(&format!("drift --json {options}")).exits(status).json();
    (rows(&report["findings"]), serde_json::from_value(report["polled"].clone()).unwrap())
}

#[test]
fn only_like_peers_are_asked_and_only_the_node_is_judged() {
    let site = Site::alike(60).with("gpu", 9, json!({"hw/product": "XE9680", SWAPPINESS: "1"}));
    let site = site.set([62], SWAPPINESS, "10");
    let (rows, polled) = ask(&site, "--node gpu002 --peers 6", 1);
    assert_eq!(rows, ["drift sysctl/vm.swappiness gpu002 10>1"]);
    assert!(polled.len() == 7 && polled.iter().all(|node| node.starts_with("gpu")), "{polled:?}");
    let out = site.run("drift --node gpu001 --peers 8").exits(0).out;
    assert_eq!(out, "No drift on gpu001, against 8 peers\n");
}

#[test]
fn silent_peers_are_replaced_and_do_not_fail_the_node() {
    let site = Site::alike(12).down(2..=7);
    let report = site.run("drift --json --node cn001 --peers 4").exits(0).json();
    assert_eq!(report["judged"], 5);
    assert_eq!(ask(&site, "--node cn002", 1).1, ["cn002"]);
}

#[test]
fn a_dead_network_is_not_searched_to_its_end() {
    let (_, polled) = ask(&Site::alike(200).down(2..=200), "--node cn001 --peers 2", 1);
    assert!(polled.len() <= 33, "{}", polled.len());
}

#[test]
fn the_sample_widens_while_the_verdict_is_unsure() {
    let (rows, polled) =
        ask(&Site::alike(50).set([9], SWAPPINESS, "60"), "--node cn009 --peers 2", 1);
    assert_eq!(
        (rows, polled.len()),
        (vec!["drift sysctl/vm.swappiness cn009 60>10".to_owned()], 5)
    );
}

#[test]
fn rare_hardware_is_looked_for_next_door() {
    let site =
        Site::alike(300).set(101..=106, "hw/product", "R7625").set(101..=106, SWAPPINESS, "1");
    let (rows, _) = ask(&site.set([103], SWAPPINESS, "10"), "--node cn103 --peers 4", 1);
    assert_eq!(rows, ["drift sysctl/vm.swappiness cn103 10>1"]);
}

#[test]
fn an_unknown_node_is_refused() {
    Site::alike(3).run("drift --node cn9").refuses(&["cn9", "-w"]);
}

#[test]
fn a_node_asks_its_own_cluster_of_a_series() {
    let facts = json!({"hw/product": "R650", SWAPPINESS: "10"});
    let site = Site::default().with("orion1-", 60, facts.clone()).with("orion2-", 6, facts);
    let (_, polled) = ask(&site, "--node orion2-003 --peers 4", 0);
    assert!(polled.len() == 5 && polled.iter().all(|it| it.starts_with("orion2-")), "{polled:?}");
}
