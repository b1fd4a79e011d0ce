//! `fix` plans only what is plainly a fault, until the admin chooses a side.

use super::*;

const BOOT: &str = "sysctl-boot/vm.swappiness";

/// The steps of a plan as "NODE>VALUE", or as "NODE" for those that write no running value.
pub fn steps(home: &Home) -> Vec<String> {
    let plan: Value = serde_json::from_str(&home.read("plan.json")).unwrap();
    let step = |step: &Value| {
        let node = step["target"]["node"].as_str().unwrap();
        match step["action"]["to"].as_str().filter(|_| step["action"]["kind"] == "set-value") {
            Some(value) => format!("{node}>{value}"),
            None => node.to_owned(),
        }
    };
    plan["steps"].as_array().unwrap().iter().map(step).collect()
}

fn planned(site: &Site, options: &str) -> Vec<String> {
    let home = Home::new();
    site.run_in(&home, &format!("fix -o plan.json {options}")).exits(1);
    steps(&home)
}

/// Overnight, these of 16 nodes moved to a swappiness of 1.
fn overnight(moved: impl IntoIterator<Item = usize>) -> Site {
    Site::alike(16).then(LATER, &Site::alike(16).set(moved, SWAPPINESS, "1"))
}

fn signs(site: &Site) -> Vec<Value> {
    let findings = site.report()["findings"].as_array().unwrap().clone();
    findings.iter().map(|finding| finding["under_way"]["sign"].clone()).collect()
}

#[test]
fn lone_changes_and_stragglers_are_fixed_and_rollouts_are_not() {
    assert_eq!(planned(&overnight([5]), ""), ["cn005>10"]);
    assert_eq!(planned(&overnight(3..=16), ""), ["cn001>1", "cn002>1"]);
    for done in [2, 3, 6, 8, 10] {
        let site = overnight(1..=done);
        assert_eq!((signs(&site), planned(&site, "").len()), (vec![json!("moved")], 0), "{done}");
    }
    let site = overnight([4, 9]);
    for options in ["--key sysctl/vm.swappiness", "-w cn004"] {
        assert_eq!(planned(&site, options), NOTHING);
    }
    assert!(site.run("drift").out.contains("(under way)"));
    assert!(site.run("fix -o plan.json").out.contains("A change is under way"));
}

#[test]
fn nodes_left_behind_by_a_later_change_are_stragglers() {
    let all = Site::alike(16).set(1..=16, SWAPPINESS, "1");
    let site = overnight(1..=16).then("2026-03-05T00:00:00Z", &all.set(3..=16, SWAPPINESS, "5"));
    assert_eq!(planned(&site, ""), ["cn001>5", "cn002>5"]);
}

#[test]
fn a_rollout_that_has_stood_for_months_is_drift() {
    let later = |time| overnight([4, 9]).then(time, &Site::alike(16).set([4, 9], SWAPPINESS, "1"));
    assert_eq!(planned(&later("2026-03-20T00:00:00Z"), ""), NOTHING);
    assert_eq!(planned(&later("2026-06-01T00:00:00Z"), ""), ["cn004>10", "cn009>10"]);
}

#[test]
fn the_boot_value_belongs_to_the_same_change() {
    let before = Site::alike(16).set(1..=16, BOOT, "10").set([4, 9], BOOT, "1");
    let site = before.clone().then(LATER, &before.set([4, 9], SWAPPINESS, "1"));
    assert_eq!(signs(&site), ["moved", "moved"]);
}

#[test]
fn what_breaks_on_several_nodes_is_no_rollout() {
    let before = Site::alike(16).set(1..=16, "ib/mlx5_0/1/state", "ACTIVE");
    let before = before.set(1..=16, "ib/mlx5_1/firmware", "20.1");
    let after = before.clone().set([2, 3], "ib/mlx5_0/1/state", "DOWN");
    let site = before.then(LATER, &after.unset([7, 8], "ib/mlx5_1/firmware"));
    assert_eq!(signs(&site), [Value::Null, Value::Null]);
}

#[test]
fn a_higher_version_is_ahead_and_a_lower_one_behind() {
    for (key, usual, odd, sign) in [
        ("firmware/bios", "1.9.0", "1.13.2", json!("version")),
        ("firmware/bios", "1.13.2", "1.9.0", Value::Null),
        ("package/openssl", "1:3.0.7-9.el9", "1:3.0.7-27.el9", json!("version")),
        ("site/agent", "2.9.1", "2.10.0", json!("version")),
        (SWAPPINESS, "10", "60", Value::Null),
    ] {
        assert_eq!(
            signs(&Site::alike(8).set(1..=8, key, usual).set([3], key, odd)),
            [sign],
            "{odd}"
        );
    }
}

#[test]
fn the_admin_chooses_either_side() {
    let (site, key) = (overnight([4, 9]), "--key sysctl/vm.swappiness");
    assert_eq!(planned(&site, &format!("{key} --to 10")), ["cn004>10", "cn009>10"]);
    assert_eq!(planned(&site, &format!("{key} --like cn004")).len(), 14);
    let next_rack = format!("{key} --to 1 -w 'cn[010-011]'");
    assert_eq!(planned(&site, &next_rack), ["cn010>1", "cn011>1"]);
    site.run(&format!("fix -o plan.json {key} --to 2")).refuses(&["10, 1", "kilter intend"]);
    site.run("fix -o plan.json --to 1").refuses(&["--key"]);
    overnight([4]).run(&format!("fix -o plan.json {key} --to 1")).refuses(&["kilter intend"]);
    assert_eq!(planned(&overnight(2..=16), &format!("{key} --to 1")), ["cn001>1"]);

    let (split, home) = (Site::alike(7).set(1..=3, SWAPPINESS, "1"), Home::new());
    assert_eq!(planned(&split, key), NOTHING);
    assert_eq!(planned(&split, &format!("{key} --to 10")), ["cn001>10", "cn002>10", "cn003>10"]);
    let split = Site::alike(20).set(1..=9, SWAPPINESS, "1");
    split.run_in(&home, "accept sysctl/vm.swappiness 1 -w cn002 --reason trial").exits(0);
    split.run_in(&home, &format!("fix -o plan.json {key} --to 10 -w 'cn[001-003]'")).exits(1);
    assert_eq!(steps(&home), ["cn001>10", "cn003>10"]);
}

#[test]
fn an_intention_has_chosen_already() {
    let (site, home) = (overnight([4, 9]), Home::new());
    site.run_in(&home, "intend sysctl/vm.swappiness 10 --reason policy").exits(0);
    site.run_in(&home, "fix -o plan.json").exits(1);
    assert_eq!(steps(&home), ["cn004>10", "cn009>10"]);
}

#[test]
fn the_first_node_to_boot_a_new_value_is_not_taken_back() {
    let after = Site::alike(16).set(1..=16, BOOT, "1").set([1], SWAPPINESS, "1");
    let site = Site::alike(16).set(1..=16, BOOT, "10").then(LATER, &after);
    assert_eq!((signs(&site), planned(&site, "").len()), (vec![json!("moved")], 0));
}

#[test]
fn a_slow_rollout_goes_on_while_nodes_join_it_and_whatever_is_left_out() {
    let third = Site::alike(16).set([4, 9, 11], SWAPPINESS, "1");
    assert_eq!(planned(&overnight([4, 9]).then("2026-04-14T00:00:00Z", &third), ""), NOTHING);
    assert_eq!(planned(&overnight([4, 9]), "-x cn004"), NOTHING);
}

#[test]
fn nodes_that_fall_back_to_what_the_rest_have_just_left_are_stragglers() {
    let back = |time| overnight(1..=16).then(time, &Site::alike(16).set(3..=16, SWAPPINESS, "1"));
    assert_eq!(planned(&back("2026-03-05T00:00:00Z"), ""), ["cn001>1", "cn002>1"]);
    assert_eq!(planned(&back("2027-03-05T00:00:00Z"), ""), NOTHING);
}
