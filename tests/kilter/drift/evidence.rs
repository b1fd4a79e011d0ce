//! What a vote cannot know, and how findings are told.

use super::*;

const BOOT: &str = "sysctl-boot/vm.swappiness";

fn reasons(finding: &Value) -> String {
    finding["because"].to_string()
}

#[test]
fn history_decides_between_two_nodes_and_dates_the_change() {
    let site = Site::alike(2).then(LATER, &Site::alike(2).set([1], SWAPPINESS, "60"));
    let findings = &site.report()["findings"];
    assert_eq!(rows(findings), ["drift sysctl/vm.swappiness cn001 60>10"]);
    assert_eq!(findings[0]["since"], LATER);
    assert!(reasons(&findings[0]).contains("changed last"));
}

#[test]
fn a_change_is_dated_no_better_than_the_readings_allow() {
    let before = Site::alike(6).set(1..=6, "firmware/bios", "1.13.2");
    let after = before.clone().set([4], "firmware/bios", "1.9.0");
    let site = before.clone().then(LATER, &after);
    let out = site.run("drift --explain").exits(1).out;
    assert!(out.contains("1.9.0 (changed last)") && !out.contains("newer"), "{out}");
    assert!(out.contains("between 2026-03-02 12:00 and 2026-03-03 09:14 UTC"), "{out}");
    let finding = &site.report()["findings"][0];
    assert_eq!([&finding["after"], &finding["since"]], [NOON, LATER]);
    let out = before.then("2026-03-02T12:01:00Z", &after).run("drift --explain").out;
    assert!(out.contains("at 2026-03-02 12:01 UTC (0s ago)"), "{out}");
}

#[test]
fn the_boot_value_decides_between_two_nodes() {
    let findings =
        &Site::alike(2).set(1..=2, BOOT, "10").set([2], SWAPPINESS, "60").report()["findings"];
    assert_eq!(rows(findings), ["drift sysctl/vm.swappiness cn002 60>10"]);
    assert!(reasons(&findings[0]).contains("next boot"));
}

#[test]
fn a_rollout_names_the_side_that_changed_last_and_preselects_neither() {
    for (done, last) in [(12, [false, true]), (28, [true, false])] {
        let site = Site::alike(40).then(LATER, &Site::alike(40).set(1..=done, SWAPPINESS, "1"));
        let findings = &site.report()["findings"];
        assert_eq!(rows(findings), ["split sysctl/vm.swappiness 28:12"]);
        assert_eq!([0, 1].map(|side| findings[0]["sides"][side]["changed_last"] == true), last);
        assert_eq!(
            (&findings[0]["expected"], &findings[0]["since"]),
            (&Value::Null, &json!(LATER))
        );
    }
}

#[test]
fn a_key_that_keeps_changing_is_no_finding() {
    let round = |hour: usize| {
        Site::alike(6).edit(1..=6, |n, line| {
            line["facts"]["site/queue"] = ((hour + n / 6) % 3).to_string().into()
        })
    };
    assert_eq!(round(0).rows().len(), 1);
    let site = (1..=6).fold(round(0), |site, hour| {
        site.then(&format!("2026-03-02T1{}:00:00Z", 2 + hour), &round(hour))
    });
    assert_eq!(site.rows(), NOTHING);
    assert_eq!(site.report()["unjudged_keys"][0]["keys"], json!(["site/queue"]));
}

#[test]
fn many_differences_are_one_story_and_make_each_other_likelier() {
    let packages = ["a", "b", "c", "d", "e", "f", "g"].map(|name| format!("package/{name}"));
    let site =
        packages.iter().fold(Site::alike(12), |s, key| s.set(1..=12, key, "2").set([7], key, "1"));
    let site = site.set([3], SWAPPINESS, "60");
    let report = site.report();
    assert_eq!(
        report["stories"],
        json!([{"nodes": ["cn007"], "keys": packages, "advice": "look for an old image"}])
    );
    let [single, told] = [0, 1].map(|row| &report["findings"][row]);
    assert_eq!(single["key"], SWAPPINESS, "harm ranks before probability");
    assert!(told["probability"].as_f64() > single["probability"].as_f64());
    assert!(reasons(told).contains("odd in other ways"));
    let out = site.run("drift").exits(1).out;
    assert!(out.contains("cn007 differs in 7 keys") && !out.contains("package/g"), "{out}");
}

#[test]
fn one_difference_in_two_groups_is_one_row() {
    let kind = |product: &str, value: &str| json!({"hw/product": product, SWAPPINESS: value});
    let site = Site::alike(30).with("cn", 8, kind("A", "1")).with("cn", 8, kind("B", "1"));
    let rows = site.set([31, 46], SWAPPINESS, "60").rows();
    assert_eq!(rows, ["drift sysctl/vm.swappiness cn031,cn046 60>1"]);
}

#[test]
fn an_explanation_fits_the_screen_and_is_inert() {
    let site = Site::alike(40).racks_of(4).set(5..=8, SWAPPINESS, "6\u{1b}[2J0");
    let out = site.run("drift --explain").exits(1).out;
    for part in [
        "cn[005-008]",
        "10 on 36 nodes",
        "cn[001-040]",
        "cn*, R650",
        "against",
        "share a rack",
        "model.mln:",
    ] {
        assert!(out.contains(part), "no {part:?} in {out}");
    }
    assert!(!out.contains('\u{1b}') && out.lines().all(|line| line.len() <= 80), "{out}");
}
