//! Seeded sites of many shapes, whose faults are known.

use std::collections::{BTreeMap, BTreeSet};

use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;

/// What a key's right value depends on.
const CAUSES: [&str; 6] = ["nothing", "model", "role", "both", "rack", "memory"];
const RACK: usize = 12;

struct Machine {
    name: String,
    model: &'static str,
    role: &'static str,
    memory_gb: u64,
    rack: usize,
    /// How many were bought with it.
    batch: usize,
}

/// The role shows in the name or in a label, and so does the rack.
fn machines(rng: &mut Pcg64, scheme: u64) -> Vec<Machine> {
    let mut batches = vec![
        ("SR630", "work", 192, rng.random_range(30..90)),
        ("SR645", "work", 256, rng.random_range(12..40)),
        ("SR630", "viz", 192, rng.random_range(6..15)),
        ("SR645", "viz", 256, rng.random_range(6..15)),
        ("SR645", "work", 1024, rng.random_range(1..5)),
        ("SR950", "store", 384, rng.random_range(2..5)),
        ("SR250", "admin", 64, 1),
    ];
    batches.shuffle(rng);
    let mut all = Vec::new();
    for (model, role, memory_gb, batch) in batches {
        for _ in 0..batch {
            let (number, rack) = (all.len(), all.len() / RACK);
            let name = match scheme {
                0 => format!("n{number}"),
                1 => format!("{role}-{number:03}.example.org"),
                _ => format!("r{rack}{role}{}", number % RACK),
            };
            all.push(Machine { name, model, role, memory_gb, rack, batch });
        }
    }
    all
}

fn right_value(machine: &Machine, cause: &str, rng: &mut Pcg64) -> String {
    match cause {
        "model" => machine.model.to_owned(),
        "role" => machine.role.to_owned(),
        "both" => format!("{} {}", machine.role, machine.model),
        "rack" => format!("10.0.{}.1", machine.rack),
        "memory" => (machine.memory_gb * 9_000 - rng.random_range(0..300)).to_string(),
        _ => "on".to_owned(),
    }
}

/// A site, and for each faulty node and key the right value.
fn generate(seed: u64) -> (Site, BTreeMap<(String, String), String>) {
    let (rng, scheme) = (&mut Pcg64::seed_from_u64(seed), seed % 3);
    let machines = machines(rng, scheme);
    let mut site = Site::default();
    for machine in &machines {
        let memory_kb = machine.memory_gb * 1_020_000 - rng.random_range(0..9_000);
        let mut facts = json!({
            "hw/product": machine.model,
            "hw/memory_kb": memory_kb.to_string(),
            "site/token": format!("{:x}", rng.random::<u64>()),
            "site/rollout": if rng.random_bool(0.45) { "new" } else { "old" },
            "site/whole_rack": "on",
        });
        for (cause, copy) in CAUSES.iter().flat_map(|cause| (0..3).map(move |copy| (cause, copy))) {
            facts[format!("site/{cause}{copy}")] = right_value(machine, cause, rng).into();
        }
        let rack = machine.rack.to_string();
        let labels =
            [json!({"role": machine.role, "cabinet": rack}), json!({"Rack": rack}), json!({})];
        site.0.push(json!({"node": machine.name, "time": NOON, "facts": facts, "labels": labels[scheme as usize]}));
    }

    let mut faults = BTreeMap::new();
    let mut plant = |at: usize, key: &str, wrong: &str| {
        let right = std::mem::replace(&mut site.0[at]["facts"][key], wrong.into());
        faults.insert(
            (machines[at].name.clone(), key.to_owned()),
            right.as_str().unwrap().to_owned(),
        );
    };
    let in_full_racks = 0..machines.len() / RACK * RACK;
    // A node is judged among its family alone, so three of that must share its rack.
    let kin = |it: &Machine| (it.model, it.role, it.memory_gb, it.rack);
    let in_rack = |at: usize| machines.iter().filter(|it| kin(it) == kin(&machines[at])).count();
    let outvoted = in_full_racks.filter(|&at| machines[at].batch >= 6 && in_rack(at) >= 3);
    let outvoted: Vec<_> = outvoted.collect();
    for cause in CAUSES {
        plant(*outvoted.choose(rng).unwrap(), &format!("site/{cause}0"), "wrong");
        // The hardest kind of fault: a value that is right for other nodes.
        let at = *outvoted.choose(rng).unwrap();
        let own = right_value(&machines[at], cause, rng);
        let others = machines.iter().map(|other| right_value(other, cause, rng));
        if let Some(wrong) = others.rev().find(|value| cause != "memory" && *value != own) {
            plant(at, &format!("site/{cause}1"), &wrong);
        }
    }
    // A rack that holds most of a kind is that kind's way, as far as anyone could tell.
    let is_plain =
        |rack: &usize| machines[rack * RACK..][..RACK].iter().all(|m| m.batch >= 6 * RACK);
    if let Some(rack) = (0..machines.len() / RACK).find(is_plain) {
        (rack * RACK..(rack + 1) * RACK).for_each(|at| plant(at, "site/whole_rack", "off"));
    }
    (site, faults)
}

#[test]
fn generated_sites_give_their_faults_and_nothing_else() {
    for seed in 0..12 {
        let (site, faults) = generate(seed);
        let (mut found, mut splits) = (BTreeMap::new(), Vec::new());
        for finding in site.report()["findings"].as_array().unwrap() {
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            if finding["kind"] == "split" {
                splits.push(text(&finding["key"]));
                continue;
            }
            for node in finding["nodes"].as_array().unwrap() {
                found.insert((text(node), text(&finding["key"])), text(&finding["expected"]));
            }
        }
        let pairs = |map: &BTreeMap<_, _>| map.keys().cloned().collect::<BTreeSet<_>>();
        assert_eq!(&pairs(&found) ^ &pairs(&faults), BTreeSet::new(), "seed {seed}");
        assert_eq!(splits, ["site/rollout"], "seed {seed}");
        for (pair, right) in faults.iter().filter(|(pair, _)| !pair.1.contains("memory")) {
            assert_eq!(&found[pair], right, "seed {seed}: {pair:?}");
        }
    }
}
