//! A device's keys are one row, and advice fits the keys.

use super::*;

fn equipped(count: usize) -> Site {
    let mut facts = json!({"hw/product": "XE", "hw/gpus": "4", "net/eth0/mtu": "9000"});
    for gpu in 0..4 {
        for (key, value) in [("name", "A100"), ("ecc", "Enabled"), ("power_limit", "400")] {
            facts[format!("gpu/{gpu}/{key}")] = value.into();
        }
    }
    for key in ["ib/mlx5_1/firmware", "ib/mlx5_1/1/state", "pcie/mlx5_1/width", "net/ib1/mtu"] {
        facts[key] = "16".into();
    }
    Site::default().with("n", count, facts)
}

fn without(site: Site, node: usize, part: &str) -> Site {
    site.edit([node], |_, line| {
        line["facts"].as_object_mut().unwrap().retain(|key, _| !key.contains(part))
    })
}

pub fn drift_problems(site: &Site) -> Vec<Value> {
    let problems = site.run("status --json").json()["problems"].as_array().unwrap().clone();
    problems.into_iter().filter(|problem| problem["kind"] == "drift").collect()
}

fn summaries(site: &Site) -> Vec<Value> {
    site.report()["devices"].as_array().unwrap().iter().map(|it| it["summary"].clone()).collect()
}

#[test]
fn a_missing_gpu_is_one_row_and_one_thing_to_accept() {
    let (site, home) = (without(equipped(8), 2, "gpu/3/").set([2], "hw/gpus", "3"), Home::new());
    assert_eq!(summaries(&site), ["GPU 3 is missing (7/8 peers)"]);
    assert_eq!(site.rows().len(), 4, "each key stays a finding in JSON");
    let out = site.run("drift").exits(1).out;
    assert!(out.starts_with("1 finding on 1 of 8 nodes") && out.lines().count() == 4, "{out}");
    let out = site.run("fix -o plan.json").exits(1).out;
    assert!(out.contains("GPU 3 is missing") && out.matches("by hand").count() == 1, "{out}");
    let problems = drift_problems(&site);
    assert_eq!(problems.len(), 1, "{problems:?}");
    assert_eq!(problems[0]["summary"], "GPU 3 is missing (7/8 peers)");
    site.run_in(&home, "accept hw/gpus 3 -w n002 --reason lent").exits(0);
    site.run_in(&home, "drift").exits(0);
}

#[test]
fn a_missing_adapter_is_one_row_under_all_its_names() {
    let site = without(without(equipped(8), 5, "mlx5_1"), 5, "ib1");
    assert_eq!(summaries(&site), ["adapters ib1, mlx5_1 are missing (7/8 peers)"]);
    assert_eq!(site.report()["stories"], json!([]));
    assert!(site.run("fix -o plan.json").out.contains("lspci"));
}

#[test]
fn one_difference_on_every_gpu_is_one_row_and_unrelated_ones_are_not() {
    let site =
        (0..4).fold(equipped(8), |site, gpu| site.set([3], &format!("gpu/{gpu}/ecc"), "Disabled"));
    assert_eq!(summaries(&site), ["gpu/[0,1,2,3]/ecc is Disabled, not Enabled (7/8 peers)"]);
    let site = equipped(8).set([3], "gpu/1/ecc", "Disabled").set([3], "gpu/1/power_limit", "300");
    let site = site.set([3], "net/eth0/mtu", "1500").set([3], "pcie/mlx5_1/width", "8");
    assert_eq!(summaries(&site), ["GPU 1 differs in ecc, power_limit (7/8 peers)"]);
}

#[test]
fn a_storys_advice_fits_its_keys() {
    for (keys, advice) in [
        (["hw/dimms", "numa/node0/memory_kb", "pcie/a/width", "ib/b/1/rate"], "loose part"),
        (["cpu/smt", "cpu/boost", "hw/cpus", "power/limit"], "BIOS"),
        (["sysctl/a", "sysctl/b", "thp/enabled", "cpu/governor"], "tuned profile"),
        (["site/a", "site/b", "site/c", "site/d"], "look for one cause"),
    ] {
        let site = keys
            .iter()
            .fold(Site::alike(8), |site, key| site.set(1..=8, key, "8").set([3], key, "4"));
        let said = site.report()["stories"][0]["advice"].to_string();
        assert!(said.contains(advice) && !said.contains("image"), "{said}");
    }
}
