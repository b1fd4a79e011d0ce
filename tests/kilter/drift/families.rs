//! A node is judged among its own family, and differences between families are a lower tier.

use std::collections::BTreeSet;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;

const BIOS: &str = "firmware/bios";

/// Each key with the values that purchases and faults draw from, so that they often coincide.
const VALUES: [(&str, &[&str]); 8] = [
    (BIOS, &["1.2.0", "1.9.1", "1.10.0", "2.0.0"]),
    ("hw/memory_kb", &["264000000", "263990000", "247000000", "528000000"]),
    ("hw/cpus", &["64", "32"]),
    ("hw/gpus", &["4", "4", "3"]),
    ("net/eth1/speed", &["25000", "1000", ""]),
    ("site/gateway", &["10.0.1.1", "10.0.2.1", "10.0.3.1"]),
    ("site/cache", &["9000", "9011", "8990", "100"]),
    (SWAPPINESS, &["10", "60"]),
];

/// Clusters that differ from each other in one way at least: name, model, processor, GPU or role.
fn clusters(rng: &mut Pcg64) -> Vec<Site> {
    let mut kinds = BTreeSet::new();
    while kinds.len() < 6 {
        let name = *["cn", "cn", "login", "orion1-", "orion2-"].choose(rng).unwrap();
        let gpu = if name.starts_with("orion") { 0 } else { rng.random_range(0..2) };
        kinds.insert((name, [0; 3].map(|_| rng.random_range(0..2)), gpu));
    }
    let mut numbered = 0;
    let cluster = |(name, [model, cpu, role], gpu): (&str, [usize; 3], usize)| {
        let mut site = Site::default();
        let usual = VALUES.map(|(_, values)| *values.choose(rng).unwrap());
        let strays = VALUES.map(|_| *[0.0, 0.0, 0.15, 0.6].choose(rng).unwrap());
        for _ in 0..*[1, 2, 3, 4, 7, 14].choose(rng).unwrap() {
            numbered += 1;
            let mut facts = json!({"hw/product": format!("R{model}"),
                "hw/cpu_model": format!("C{cpu}"), "gpu/0/name": format!("G{gpu}")});
            for (at, (key, values)) in VALUES.iter().enumerate() {
                match if rng.random_bool(strays[at]) {
                    values.choose(rng).unwrap()
                } else {
                    usual[at]
                } {
                    "" => {}
                    value => facts[key] = value.into(),
                }
            }
            let labels =
                json!({"role": role.to_string(), "rack": format!("r{}", 100 + numbered / 5)});
            let node = format!("{name}{numbered:03}");
            site.0.push(json!({"node": node, "time": NOON, "facts": facts, "labels": labels}));
        }
        site
    };
    kinds.into_iter().map(cluster).collect()
}

/// Each of the cluster's nodes that a finding names, with the key.
fn named_in(cluster: &Site, report: &Value) -> BTreeSet<String> {
    let is_own = |node: &&Value| cluster.0.iter().any(|line| line["node"] == **node);
    let findings = report["findings"].as_array().unwrap().iter();
    let named = findings.flat_map(|finding| {
        let nodes = finding["nodes"].as_array().unwrap().iter().filter(is_own);
        nodes.map(|node| format!("{node} {}", finding["key"]))
    });
    named.collect()
}

#[test]
fn a_clusters_findings_do_not_depend_on_other_clusters_or_on_their_nodes_being_up() {
    let mut findings = 0;
    for seed in 0..4 {
        let rng = &mut Pcg64::seed_from_u64(seed);
        let clusters = clusters(rng);
        let site = Site(clusters.iter().flat_map(|cluster| cluster.0.clone()).collect());
        let victim = rng.random_range(0..site.0.len());
        let (whole, with_one_down) = (site.report(), site.clone().down([victim + 1]).report());
        for cluster in &clusters {
            let alone = named_in(cluster, &cluster.report());
            assert_eq!(named_in(cluster, &whole), alone, "seed {seed}");
            if !cluster.0.contains(&site.0[victim]) {
                assert_eq!(named_in(cluster, &with_one_down), alone, "seed {seed}, one down");
            }
            findings += alone.len();
        }
    }
    assert!(findings > 40, "{findings}");
}

fn bought(bios: &str) -> Value {
    json!({"hw/product": "C6420", BIOS: bios, SWAPPINESS: "10"})
}

#[test]
fn two_purchases_differ_in_the_lower_tier_which_has_no_fix() {
    let site =
        Site::default().with("orion1-", 8, bought("2.25.0")).with("orion2-", 4, bought("2.24.0"));
    let site = site.set(9..=12, SWAPPINESS, "60");
    let report = site.run("drift --json").exits(0).json();
    let bios = json!({"key": BIOS, "nodeset": "orion2-[001-004]", "found": "2.24.0",
        "others": "orion1-[001-008]", "usual": "2.25.0", "version": "behind", "harm": "medium"});
    assert_eq!((&report["findings"], &report["family_differences"][0]), (&json!([]), &bios));
    assert!(site.run("drift").out.contains("2 differences between families, with no fix"));
    let out = site.run("drift --families").exits(0).out;
    assert!(
        out.contains(
            "orion2-[001-004], beside orion1-[001-008]\n  firmware/bios is 2.24.0, behind 2.25.0"
        ),
        "{out}"
    );
    assert!(!site.run("drift -w orion1-001").out.contains("between families"));

    let home = Home::new();
    assert!(site.run_in(&home, "fix -o plan.json").exits(0).out.contains("Nothing to fix"));
    site.run_in(&home, "accept firmware/bios -w 'orion2-[001-004]' --reason later").exits(0);
    assert!(site.run_in(&home, "drift").out.contains("1 difference between families"));
}

#[test]
fn firmware_is_not_compared_between_models() {
    let other = json!({"hw/product": "DL360", BIOS: "U46", SWAPPINESS: "10"});
    let site = Site::default().with("cn", 8, bought("2.25.0")).with("cn", 4, other);
    assert_eq!(site.run("drift").exits(0).out, "No drift among 12 nodes\n");
}

#[test]
fn peers_are_named_as_a_node_set() {
    let site = Site::alike(9).with("gpu", 5, json!({"hw/product": "XE", SWAPPINESS: "10"}));
    let finding = &site.set([11], SWAPPINESS, "60").report()["findings"][0];
    assert_eq!([&finding["peers"], &finding["family"]], ["gpu[001-005]", "gpu*, XE"]);
}

#[test]
fn a_small_familys_share_of_a_wider_rollout_is_a_split_and_is_not_taken_back() {
    let login = Site::default().with("login", 4, bought("1")).set([2], SWAPPINESS, "1");
    assert_eq!(login.rows(), ["drift sysctl/vm.swappiness login002 1>10"]);
    let site = login.with("cn", 20, bought("1")).set(5..=12, SWAPPINESS, "1");
    assert_eq!(site.rows(), ["split sysctl/vm.swappiness 15:9"]);
}

#[test]
fn a_node_whose_model_is_unread_stays_with_its_like() {
    let site = Site::alike(6).set(1..=6, "hw/cpu_model", "C1").unset([3], "hw/product");
    assert_eq!(site.set([3], SWAPPINESS, "60").rows(), ["drift sysctl/vm.swappiness cn003 60>10"]);
}

#[test]
fn in_a_named_cluster_another_gpu_excuses_its_own_keys_and_not_a_bios() {
    let gpu = |name, watts| json!({"gpu/0/name": name, "gpu/0/power_limit": watts, BIOS: "2.0.0"});
    let site =
        Site::default().with("orion-", 9, gpu("A100", "400")).with("orion-", 1, gpu("H100", "700"));
    assert_eq!(site.set([10], BIOS, "1.0.0").rows(), ["drift firmware/bios orion-010 1.0.0>2.0.0"]);
}

#[test]
fn two_nodes_that_each_have_more_of_something_are_no_family() {
    let built = |cpus, kb| json!({"hw/product": "R740", "hw/cpus": cpus, "hw/memory_kb": kb});
    let beside = |other| Site::default().with("n", 1, built("48", "200000")).with("n", 1, other);
    assert_eq!(beside(built("64", "190000")).rows(), NOTHING);
    assert_eq!(beside(built("24", "100000")).rows(), ["split hw/memory_kb 1:1"]);
}
