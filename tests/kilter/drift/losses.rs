//! Lost parts, among peers and in a node's own past.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;

const GPUS: &str = "hw/gpus";
const MEMORY: &str = "hw/memory_kb";

fn whole(count: usize) -> Site {
    let mut facts = json!({"hw/product": "XE", "hw/cpus": "64", GPUS: "4", MEMORY: "528000000",
        "sysctl/kernel.threads-max": "4125000", "ib/mlx5_1/firmware": "20.39.1002",
        "ib/mlx5_1/1/state": "ACTIVE", SWAPPINESS: "10", "site/tuning": "on"});
    for gpu in 0..4 {
        facts[format!("gpu/{gpu}/name")] = "A100".into();
        facts[format!("gpu/{gpu}/ecc")] = "Enabled".into();
    }
    Site::default().with("n", count, facts)
}

/// What a fault does to a node: the first key must be found. A key without a value goes, with
/// all that begins like it.
const FAULTS: [&[(&str, &str)]; 9] = [
    &[(GPUS, "3"), ("gpu/3/", "")],
    &[(GPUS, "0"), ("gpu/", "")],
    &[(MEMORY, "495000000"), ("sysctl/kernel.threads-max", "3867187")],
    &[(MEMORY, "264000000"), ("sysctl/kernel.threads-max", "2062500")],
    &[("hw/cpus", "32")],
    &[("ib/mlx5_1/firmware", ""), ("ib/", "")],
    &[("ib/mlx5_1/1/state", "DOWN")],
    &[(SWAPPINESS, "60")],
    &[("site/tuning", "off")],
];

fn broken(site: Site, victims: &[usize], fault: &[(&str, &str)]) -> Site {
    site.edit(victims.iter().copied(), |_, line| {
        for &(key, value) in fault {
            match value {
                "" => line["facts"].as_object_mut().unwrap().retain(|own, _| !own.starts_with(key)),
                _ => line["facts"][key] = value.into(),
            }
        }
    })
}

#[test]
fn a_few_nodes_with_several_times_the_memory_were_bought_so() {
    let with_four = |memory| broken(whole(20), &[17, 18, 19, 20], &[(MEMORY, memory)]).rows().len();
    assert_eq!(["1056000000", "1584000000", "2112000000"].map(with_four), [1, 0, 0]);
}

#[test]
fn more_nodes_with_one_fault_never_give_fewer_findings() {
    let rng = &mut Pcg64::seed_from_u64(15);
    for (fault, scattered) in FAULTS.iter().flat_map(|fault| [(fault, false), (fault, true)]) {
        let (racks, rack) = (rng.random_range(2..5), rng.random_range(4..14));
        let size = racks * rack;
        let others =
            json!({"hw/product": "R650", GPUS: "0", MEMORY: "264000000", SWAPPINESS: "10"});
        let site = whole(size).with("cn", rng.random_range(0..2) * rack, others).racks_of(rack);
        let mut order: Vec<_> = (1..=size).collect();
        if scattered {
            order.shuffle(rng);
        }
        let mut hits = vec![1, 3, rack, size / 2, rng.random_range(size / 2..size), size - 1];
        hits.sort_unstable();
        hits.dedup();
        let mut fewest = 1;
        for hit in hits {
            let report = broken(site.clone(), &order[..hit], fault).report();
            let mut rows = rows(&report["findings"]);
            let case = format!("{fault:?} on {:?} of {size}: {rows:?}", &order[..hit]);
            // One look cannot tell a batch that has no GPU at all from one that was bought so.
            if fault[0] == (GPUS, "0") && rows.is_empty() {
                let lower = report["family_differences"].as_array().unwrap();
                assert!(hit >= 4 && lower.iter().any(|it| it["key"] == GPUS), "{case}");
                continue;
            }
            // The count and the GPU's own keys are one row.
            rows.retain(|row| !row.contains(" gpu/"));
            assert!(rows.len() >= fewest, "{case}");
            assert!(rows.iter().any(|row| row.split(' ').nth(1) == Some(fault[0].0)), "{case}");
            fewest = rows.len();
        }
    }
}

#[test]
fn a_few_that_have_less_have_drifted_and_a_few_that_have_more_have_not() {
    let short = |victims: &[usize]| broken(whole(32), victims, FAULTS[0]).rows();
    assert_eq!(short(&[2, 5, 8]), ["drift hw/gpus n002,n005,n008 3>4"]);
    assert_eq!(short(&Vec::from_iter(1..=30)), ["split hw/gpus 30:2"]);
    let rows = broken(whole(16), &[1, 2, 3, 4], &[(MEMORY, "396000000")]).rows();
    assert!(rows.len() == 1 && rows[0].contains(MEMORY), "{rows:?}");
}

#[test]
fn a_failing_gpu_driver_is_a_fault_on_any_number_of_nodes_that_have_gpus() {
    let plain = json!({"hw/product": "R650", GPUS: "0", "gpu/status": "exited 9"});
    for failing in [1, 5, 6] {
        let site = whole(6).with("cn", 4, plain.clone()).set(1..=6, "gpu/status", "ok");
        let findings = &site.set(1..=failing, "gpu/status", "exited 9").report()["findings"];
        assert_eq!((rows(findings).len(), &findings[0]["expected"]), (1, &json!("ok")));
        assert_eq!(findings[0]["nodes"].as_array().unwrap().len(), failing);
    }
}

#[test]
fn a_role_excuses_a_size() {
    let site = whole(20).set(1..=4, MEMORY, "1056000000");
    assert_eq!(site.rows(), ["split hw/memory_kb 16:4"]);
    assert_eq!(
        site.edit(1..=4, |_, line| line["labels"]["role"] = "bigmem".into()).rows(),
        NOTHING
    );
}

#[test]
fn a_fall_on_every_node_lasts_until_it_is_mended_or_accepted() {
    for (key, was, is) in
        [(GPUS, "4", "3"), (MEMORY, "528000000", "495000000"), ("hw/cpus", "64", "63")]
    {
        let fallen = whole(3).set(1..=3, key, is);
        let site = whole(3).then(LATER, &fallen).then("2026-09-01T00:00:00Z", &fallen);
        let (home, row) = (Home::new(), format!("drift {key} n001,n002,n003 {is}>{was}"));
        let findings = &site.run_in(&home, "drift --json").exits(1).json()["findings"];
        assert_eq!(rows(findings), [row]);
        let finding = &findings[0];
        assert_eq!(
            json!([finding["fell"], finding["after"], finding["since"]]),
            json!([true, NOON, LATER])
        );
        assert_eq!(finding["under_way"], Value::Null);
        assert_eq!(site.clone().then("2026-09-02T00:00:00Z", &whole(3)).rows(), NOTHING);

        site.run_in(&home, &format!("accept {key} {is} --reason sold")).exits(0);
        assert!(site.run_in(&home, "drift").exits(0).out.contains("1 accepted"));
        let further = site.then("2026-09-02T00:00:00Z", &fallen.set([2], key, "2"));
        let findings = &further.run_in(&home, "drift --json").exits(1).json()["findings"];
        assert_eq!(rows(findings), [format!("drift {key} n002 2>{was}")]);
    }
}

#[test]
fn a_fall_blames_those_that_fell_however_many_they_are() {
    let site = whole(12).then(LATER, &whole(12).set(1..=11, "hw/cpus", "32"));
    let findings = &site.report()["findings"];
    assert_eq!((rows(findings).len(), findings[0]["nodes"].as_array().unwrap().len()), (1, 11));
    assert!(site.run("drift").out.contains("was 64"));
}

#[test]
fn jitter_a_rise_and_a_failed_read_are_no_fall() {
    let later = whole(4).set(1..=4, MEMORY, "527990000").set(1..=4, "hw/cpus", "128");
    let later =
        later.unset([1], GPUS).edit([1], |_, line| line["unread"] = json!({GPUS: "timed out"}));
    let report = whole(4).then(LATER, &later).report();
    assert_eq!((&report["findings"], &report["few_peers"]), (&json!([]), &json!([])));
}

#[test]
fn a_split_of_sizes_names_the_nodes_that_have_less() {
    let site = whole(16).set(1..=9, GPUS, "3");
    let finding = &site.report()["findings"][0];
    assert_eq!((finding["nodes"].as_array().unwrap().len(), &finding["found"]), (9, &json!("3")));
    site.run("drift --node n016 --peers 15").exits(0);
    site.run("drift -w n001").exits(1);
}

#[test]
fn ports_and_modules_fall_too() {
    for (key, was, is) in [
        ("ib/mlx5_1/1/state", "ACTIVE", "DOWN"),
        ("ib/mlx5_1/1/rate", "200 Gb/sec (4X HDR)", "50 Gb/sec (1X HDR)"),
        ("hw/dimms", "16", "15"),
    ] {
        let [before, after] = [was, is].map(|value| whole(3).set(1..=3, key, value));
        let row = format!("drift {key} n001,n002,n003 {is}>{was}");
        assert_eq!(before.clone().then(LATER, &after).rows(), [row]);
        assert_eq!(after.then(LATER, &before).rows(), NOTHING);
    }
}

#[test]
fn a_link_that_flaps_on_half_the_nodes_is_a_finding() {
    let key = "net/eth0/speed";
    let round = |hour: usize| {
        whole(8).set(1..=8, key, "25000").set(1..=4, key, ["25000", "1000"][hour % 2])
    };
    let site = (1..=7).fold(round(0), |site, hour| {
        site.then(&format!("2026-03-02T1{}:00:00Z", 2 + hour), &round(hour))
    });
    assert!(site.rows()[0].contains(key));
}
