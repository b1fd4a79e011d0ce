//! Who is compared with whom.

use super::*;

const TUNING: &str = "site/tuning";

#[test]
fn identical_nodes_are_well() {
    assert_eq!(Site::alike(5).run("drift").exits(0).out, "No drift among 5 nodes\n");
}

#[test]
fn one_node_is_outvoted_in_any_fleet_of_three_or_more() {
    for size in 3..=8 {
        let site = Site::alike(size).set([2], SWAPPINESS, "60");
        assert_eq!(site.rows(), ["drift sysctl/vm.swappiness cn002 60>10"], "{size} nodes");
    }
}

#[test]
fn two_nodes_are_too_few_and_are_told_so() {
    let out = Site::alike(2).set([2], SWAPPINESS, "60").run("drift").exits(1).out;
    assert!(out.starts_with("Too few peers to judge 2 nodes"), "{out}");
    assert!(out.contains("Undecided: sysctl/vm.swappiness on cn[001-002]"), "{out}");
}

#[test]
fn no_disagreement_among_three_or_more_goes_unreported() {
    for size in 3..=9 {
        for odd in 1..=size / 2 {
            let rows = Site::alike(size).set(1..=odd, SWAPPINESS, "60").rows();
            assert_eq!(rows.len(), 1, "{odd} of {size}: {rows:?}");
            assert!(2 * odd < size || rows[0].starts_with("split"), "{odd} of {size}: {rows:?}");
        }
    }
}

#[test]
fn a_minority_above_a_fifth_is_a_split() {
    for size in [50, 1000] {
        let kind = |odd| Site::alike(size).set(1..=odd, SWAPPINESS, "60").rows()[0][..5].to_owned();
        assert_eq!([kind(size * 18 / 100), kind(size * 24 / 100)], ["drift", "split"]);
    }
}

#[test]
fn a_kind_may_differ_but_its_members_may_not() {
    let site = Site::alike(20).with("cn", 3, json!({"hw/product": "XE9680", SWAPPINESS: "1"}));
    assert_eq!(site.rows(), NOTHING);
    assert_eq!(site.set([22], SWAPPINESS, "10").rows(), ["drift sysctl/vm.swappiness cn022 10>1"]);
}

#[test]
fn another_family_does_not_decide_between_two_nodes() {
    let site = Site::alike(20).with("login", 2, json!({"hw/product": "R650", SWAPPINESS: "10"}));
    let out = site.set([22], SWAPPINESS, "60").run("drift").exits(1).out;
    assert!(out.contains("Undecided: sysctl/vm.swappiness on login[001-002]"), "{out}");
}

#[test]
fn a_lone_unusual_node_is_named_and_not_accused() {
    let head = json!({"hw/product": "R750", SWAPPINESS: "60", "service/slurmctld": "enabled"});
    let report = Site::alike(10).with("head", 1, head).report();
    assert_eq!((rows(&report["findings"]).len(), &report["few_peers"]), (0, &json!(["head001"])));
}

#[test]
fn names_without_a_scheme_excuse_nothing() {
    let names = ["ash", "birch", "cedar", "elm", "fir"];
    let site = Site::alike(5).edit(1..=5, |n, line| line["node"] = names[n - 1].into());
    assert_eq!(site.set([4], SWAPPINESS, "60").rows(), ["drift sysctl/vm.swappiness elm 60>10"]);
}

#[test]
fn a_wholly_wrong_rack_is_found() {
    let site = Site::alike(60).racks_of(6).set(1..=60, TUNING, "a").set(7..=12, TUNING, "b");
    assert_eq!(site.rows(), ["drift site/tuning cn007,cn008,cn009,cn010,cn011,cn012 b>a"]);
}

#[test]
fn racks_excuse_a_gateway_but_not_a_key_that_should_be_uniform() {
    let by_rack = |key: &str| {
        let site = Site::alike(18).racks_of(6);
        site.edit(1..=18, |n, line| line["facts"][key] = ((n - 1) / 6).to_string().into())
    };
    assert_eq!(by_rack(TUNING).set([8], TUNING, "0").rows(), ["drift site/tuning cn008 0>1"]);
    assert_eq!(by_rack(SWAPPINESS).rows(), ["split sysctl/vm.swappiness 6:6:6"]);
}

#[test]
fn two_racks_excuse_an_address_but_not_a_setting() {
    let site = |a, b| Site::alike(12).racks_of(6).set(1..=6, TUNING, a).set(7..=12, TUNING, b);
    assert_eq!(site("10.0.1.1", "10.0.2.1").rows(), NOTHING);
    assert_eq!(site("on", "off").rows(), ["split site/tuning 6:6"]);
}

#[test]
fn a_rollout_within_one_kind_is_a_split() {
    let site = Site::alike(100).with("gpu", 14, json!({"hw/product": "XE9680", SWAPPINESS: "10"}));
    assert_eq!(site.set(101..=106, SWAPPINESS, "1").rows(), ["split sysctl/vm.swappiness 8:6"]);
}

#[test]
fn a_node_that_lost_a_part_stays_among_its_peers() {
    let facts = json!({"hw/memory_kb": "263000000", "hw/gpus": "4", TUNING: "on",
        "sysctl/kernel.threads-max": "2054687", "site/cache_kb": "26300000"});
    let site = Site::default().with("gpu", 6, facts).set([1], "hw/memory_kb", "262990000");
    let site = site.set([2], "hw/memory_kb", "230125000").set([2], "site/cache_kb", "23012500");
    let site = site.set([2], "sysctl/kernel.threads-max", "1797851").set([2], TUNING, "off");
    let expected = [
        "drift hw/gpus gpu005 3>4",
        "drift hw/memory_kb gpu002 230125000>263000000",
        "drift site/tuning gpu002 off>on",
    ];
    let mut rows = site.set([5], "hw/gpus", "3").rows();
    rows.sort();
    assert_eq!(rows, expected);
}

#[test]
fn a_setting_in_a_file_ends_the_tolerance_for_derived_keys() {
    let key = "sysctl/fs.file-max";
    let site = Site::alike(6).set(1..=6, key, "1000000").set([3], key, "1005000");
    assert_eq!(site.rows(), NOTHING);
    let site = site.set(1..=6, "sysctl-boot/fs.file-max", "1000000");
    assert_eq!(site.rows(), ["drift sysctl/fs.file-max cn003 1005000>1000000"]);
}

#[test]
fn counters_identities_and_secrets_are_never_flagged() {
    let keys = [
        "sysctl/fs.file-nr",
        "sysctl/fs.quota.syncs",
        "sysctl/kernel.perf_event_max_sample_rate",
        "sysctl/kernel.hostname",
        "sysctl/net.ipv4.tcp_fastopen_key",
        "sysctl/net.ipv6.conf.all.stable_secret",
        "sysctl/net.ipv4.conf.veth12ab.rp_filter",
        "mount/run/user/1000",
        "cmdline/BOOTIF",
    ];
    let site =
        keys.iter().fold(Site::alike(8), |site, key| site.set(1..=8, key, "1").set([3], key, "2"));
    assert_eq!(site.rows(), NOTHING);
}

#[test]
fn only_what_was_read_votes() {
    let site = Site::alike(9).unset(1..=7, SWAPPINESS).down([1]);
    let site = site.edit(2..=3, |_, line| line["unread"] = json!({"sysctl/": "denied"}));
    let site = site.edit(4..=6, |_, line| line["scope"] = json!(["hw/"]));
    assert_eq!(site.rows(), ["drift sysctl/vm.swappiness cn007 ->10"]);
}

#[test]
fn an_unreachable_node_is_named_and_its_old_facts_do_not_vote() {
    let site = Site::alike(5).set([4], SWAPPINESS, "60");
    let ran = site.then("2026-03-02T13:00:00Z", &Site::alike(5).down([4])).run("drift").exits(1);
    assert_eq!(ran.out, "No drift among 4 nodes; 1 not judged\n\nUnreachable: cn004: timed out\n");
}

#[test]
fn a_damaged_variant_is_compared_with_the_nearest_whole_one() {
    let batch = |kb: &str, role: &str| json!({"hw/memory_kb": kb, TUNING: role});
    let site =
        Site::default().with("n", 40, batch("192000", "work")).with("n", 12, batch("96000", "io"));
    let site = site.set([45], "hw/memory_kb", "90000").set([1, 2], "hw/memory_kb", "180000");
    let expected = [
        "split hw/memory_kb 37:11",
        "drift hw/memory_kb n001,n002 180000>192000",
        "drift hw/memory_kb n003 168000>192000",
        "drift hw/memory_kb n045 90000>96000",
    ];
    let mut rows = site.set([3], "hw/memory_kb", "168000").rows();
    rows.sort_by_key(|row| (row.starts_with("drift"), row.clone()));
    assert_eq!(rows, expected);
}

#[test]
fn strays_do_not_make_another_kinds_value_drift() {
    let site = Site::alike(16).with("login", 2, json!({"hw/product": "R960", SWAPPINESS: "60"}));
    assert_eq!(
        site.set([1, 2], SWAPPINESS, "60").rows(),
        ["drift sysctl/vm.swappiness cn001,cn002 60>10"]
    );
}

#[test]
fn another_gpu_model_is_another_kind_but_a_silent_gpu_is_not() {
    let gpu =
        |name, watts| json!({"hw/product": "XE", "gpu/0/name": name, "gpu/0/power_limit": watts});
    let site = Site::default().with("n", 36, gpu("A100", "400")).with("n", 4, gpu("H100", "700"));
    assert_eq!(site.rows(), NOTHING);
    let site = site.unset([3], "gpu/0/name").unset([3], "gpu/0/power_limit");
    assert_eq!(site.rows(), ["drift gpu/0/power_limit n003 ->400"]);
}

#[test]
fn a_wrong_rack_is_found_however_racks_are_named() {
    let site = Site::alike(20).set([5, 6], SWAPPINESS, "60");
    let rack = |n: usize| char::from(b'a' + (n as u8 - 1) / 2).to_string();
    for label in ["rack_id", "location"] {
        let site = site.clone().edit(1..=20, |n, line| line["labels"][label] = rack(n).into());
        assert_eq!(site.rows(), ["drift sysctl/vm.swappiness cn005,cn006 60>10"], "{label}");
    }
    let lettered =
        site.racks_of(2).edit(1..=20, |n, line| line["node"] = format!("{}{n}", rack(n)).into());
    assert_eq!(lettered.rows(), ["drift sysctl/vm.swappiness c5,c6 60>10"]);
}

#[test]
fn near_misses_of_a_value_that_nearly_all_hold_are_no_jitter() {
    let site = Site::alike(40).set(1..=40, TUNING, "7200").set([1], TUNING, "7100").set(
        [2],
        TUNING,
        "7000",
    );
    assert_eq!(
        site.rows(),
        ["drift site/tuning cn002 7000>7200", "drift site/tuning cn001 7100>7200"]
    );
}

#[test]
fn a_mistyped_key_is_no_all_clear() {
    Site::alike(4)
        .run("drift --key vm.swappiness")
        .refuses(&["did you mean `sysctl/vm.swappiness`"]);
}
