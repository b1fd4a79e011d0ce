//! Versions have an order.

use super::*;

const BIOS: &str = "firmware/bios";

#[test]
fn a_node_is_behind_or_ahead() {
    let site =
        Site::alike(20).set(1..=20, BIOS, "1.9.0").set([3], BIOS, "1.7.4").set([8], BIOS, "1.16.2");
    let findings = site.report()["findings"].clone();
    assert_eq!([&findings[0]["version"], &findings[1]["version"]], ["behind", "ahead"]);
    let out = site.run("drift --explain").out;
    assert!(
        out.contains("is 1.7.4, behind 1.9.0") && out.contains("is 1.16.2, ahead of 1.9.0"),
        "{out}"
    );
}

#[test]
fn several_old_versions_are_stragglers_and_not_per_host() {
    for (key, size, behind) in [(BIOS, 4, 3), (BIOS, 16, 7), ("site/agent", 16, 7), (BIOS, 2, 1)] {
        let site = Site::alike(size).set(1..=size, key, "3.0.0");
        let report = site
            .edit(1..=behind, |n, line| line["facts"][key] = format!("1.{n}.0").into())
            .report();
        let findings = report["findings"].as_array().unwrap();
        assert_eq!((findings.len(), &report["unjudged_keys"]), (behind, &json!([])), "{report}");
        assert!(findings.iter().all(|it| it["version"] == "behind" && it["expected"] == "3.0.0"));
    }
}

#[test]
fn a_version_of_its_own_on_every_node_is_still_a_finding() {
    let site =
        Site::alike(30).edit(1..=30, |n, line| line["facts"][BIOS] = format!("1.{n}.0").into());
    let findings = site.report()["findings"].clone();
    assert_eq!(findings[0]["sides"][0]["value"], "1.30.0");
    assert_eq!(findings[0]["nodes"].as_array().unwrap().len(), 29);
}

#[test]
fn nodes_that_missed_one_update_are_one_problem_whatever_they_are_on() {
    let site =
        Site::alike(12).set(1..=12, BIOS, "3.0.0").set([2], BIOS, "1.0.0").set([7], BIOS, "2.0.0");
    let problems = devices::drift_problems(&site);
    assert_eq!(problems.len(), 1, "{problems:?}");
    assert_eq!(problems[0]["nodes"], json!(["cn002", "cn007"]));
}
