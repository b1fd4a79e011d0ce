//! Verdicts, what is learned from them, and the evidence that leaves Kilter.

use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::*;

const NODES: usize = 24;
const LEARN: &str = "learn --verdicts --json --rules rules --intent intent.toml";

/// A node's number, a key and its value.
type Oddity = (usize, String, String);

fn key(number: usize) -> String {
    format!("sysctl/vm.s{number}")
}

/// Keys 0 to 3 have a second value on purpose, 4 to 6 are tuned node by node, and two exceptions are
/// made once. The faults come last, and two of them strike keys with a second value.
fn month(seed: u64) -> (Site, Vec<Oddity>, Vec<Oddity>) {
    let mut draw = Pcg64::seed_from_u64(seed);
    let (mut deliberate, mut faults) = (Vec::new(), Vec::new());
    let facts = (0..20).map(|number| (key(number), json!("100")));
    let mut site = Site::default().with("cn", NODES, Value::Object(facts.collect()));
    for number in 0..16 {
        let mut nodes = Vec::from_iter(1..=NODES);
        nodes.shuffle(&mut draw);
        let (on_purpose, faulty) = match number {
            0 | 1 => (4, 1),
            2..7 => (4, 0),
            7 | 8 => (1, 0),
            _ => (0, 1),
        };
        for (nth, &node) in nodes[..on_purpose + faulty].iter().enumerate() {
            let is_fault = nth >= on_purpose;
            let value = if number < 4 && !is_fault { 1 } else { draw.random_range(200..9999) };
            site = site.set([node], &key(number), &value.to_string());
            let list = if is_fault { &mut faults } else { &mut deliberate };
            list.push((node, key(number), value.to_string()));
        }
    }
    (site, deliberate, faults)
}

fn accepting(home: &Home, oddities: &[Oddity]) {
    let entries = oddities.iter().map(|(node, key, value)| {
        format!(
            "[[accept]]\nkey = '{key}'\nvalue = '{value}'\nnodes = 'cn{node:03}'\nreason = 'ours'\n"
        )
    });
    home.write("intent.toml", entries.collect::<String>());
    home.write("rules/.keep", "");
}

#[test]
fn thirty_verdicts_halve_the_false_findings_and_lose_no_true_one() {
    let ((first, accepted, _), home) = (month(1), Home::new());
    assert_eq!(accepted.len(), 30);
    accepting(&home, &accepted);
    let learned = first.run_in(&home, &format!("{LEARN} --yes")).exits(0).json();
    let (model, held_out) = (&learned["models"][0], &learned["models"][0]["held_out"]);
    assert_eq!(model["verdicts"], json!({"accepted": 30}));
    assert!(held_out["refitted"]["log_loss"].as_f64() < held_out["shipped"]["log_loss"].as_f64());

    // Another month, with no intent file: the habits show on other nodes, beside new faults.
    let (later, deliberate, faults) = month(2);
    let listed = |options: &str| {
        let report = later.run_in(&home, &format!("drift --json {options}")).json();
        let is_listed = |(node, key, _): &&Oddity| {
            let mut findings = report["findings"].as_array().unwrap().iter();
            findings.any(|it| {
                it["key"] == **key && it["nodes"].to_string().contains(&format!("cn{node:03}"))
            })
        };
        [&deliberate, &faults].map(|all| all.iter().filter(is_listed).count())
    };
    let ([false_before, true_before], [false_after, true_after]) =
        (listed(""), listed("--rules rules"));
    assert!(
        false_before >= 20 && 2 * false_after <= false_before,
        "{false_before} to {false_after}"
    );
    assert_eq!([true_before, true_after], [faults.len(); 2]);
}

#[test]
fn learning_asks_first_and_counts_no_verdict_twice() {
    let (home, site) = (Home::new(), Site::alike(16).set([1, 6, 12], SWAPPINESS, "1"));
    accepting(&home, &[]);
    site.run_in(&home, LEARN).refuses(&["no verdicts", "accept"]);
    accepting(&home, &[1, 6, 12].map(|node| (node, SWAPPINESS.to_owned(), "1".to_owned())));
    site.run_in(&home, LEARN).refuses(&["Learned here: sysctl/vm.swappiness is 1", "--yes"]);
    assert_eq!(site.run_in(&home, &format!("{LEARN} --dry-run --yes")).json()["saved"], json!([]));
    assert!(!home.path("rules/config/model.mln").exists());

    site.run_in(&home, &format!("{LEARN} --yes")).exits(0);
    let saved = home.read("rules/config/model.mln");
    let again = site.run_in(&home, &format!("{LEARN} --yes")).json();
    assert_eq!([&again["models"][0]["weights"], &again["saved"]], [&json!([]); 2]);
    assert_eq!(home.read("rules/config/model.mln"), saved);
}

#[test]
fn missing_hardware_never_becomes_a_habit() {
    let facts = json!({"hw/product": "R650", "hw/memory_kb": "263000000"});
    let site =
        Site::default().with("cn", 24, facts).set([2, 9, 15, 21], "hw/memory_kb", "246000000");
    let home = Home::new();
    accepting(
        &home,
        &[2, 9, 15].map(|node| (node, "hw/memory_kb".to_owned(), "246000000".to_owned())),
    );
    let learned = site.run_in(&home, &format!("{LEARN} --yes")).exits(0).json();
    assert_eq!(learned["models"][0]["verdicts"]["accepted"], 3);
    assert!(!learned.to_string().contains("hw/memory_kb"), "{learned}");
}

#[test]
fn accepts_intentions_fixes_and_undos_are_recorded() {
    let (home, key) = (Home::new(), "sysctl/net.ipv4.tcp_fin_timeout");
    let run = |command: &str| home.kilter(&format!("{command} --demo=16 --yes --json"));
    let verdicts =
        || run("learn --verdicts --dry-run").exits(0).json()["models"][0]["verdicts"].clone();
    run(&format!("fix -o plan.json --key {key}"));
    run("learn --verdicts").refuses(&["no verdicts"]);
    run("apply plan.json").exits(0);
    assert_eq!(verdicts(), json!({"fixed": 1}));
    run("undo last").exits(0);
    assert_eq!(verdicts(), json!({"undone": 1}));

    run(&format!("accept {key} --reason trial")).exits(0);
    assert_eq!(verdicts(), json!({"accepted": 1}));
    // An accept that is taken back is no verdict.
    home.write("state/kilter/demo/demo-16/intent.toml", "");
    run("learn --verdicts").refuses(&["no verdicts"]);
    run(&format!("intend {key} 60 --reason policy")).exits(0);
    assert_eq!(verdicts(), json!({"intended": 1}));
}

/// Returns the answers that the judgement had.
#[track_caller]
fn infer_agrees(home: &Home, exported: Ran) -> Value {
    let exported = exported.exits(0).json();
    let words = exported["command"].as_array().unwrap()[1..].iter().map(|it| it.as_str().unwrap());
    let inferred =
        home.kilter(&format!("{} --json", shlex::try_join(words).unwrap())).exits(0).json();
    let answers = exported["marginals"].as_object().unwrap();
    assert!(answers.values().any(|it| it.as_f64() > Some(0.5)), "{exported}");
    for (atom, probability) in answers {
        let theirs = inferred["marginals"][atom].as_f64().unwrap_or(0.0);
        assert!(
            (theirs - probability.as_f64().unwrap()).abs() < 1e-6,
            "{atom}: {theirs}, not {probability}"
        );
    }
    exported["marginals"].clone()
}

#[test]
fn infer_reads_exported_drift_to_the_same_answer() {
    let ((site, accepted, faults), home) = (month(3), Home::new());
    let site = site
        .with("gpu", 8, json!({"hw/product": "XE", key(0): "7", key(9): "a \"b\""}))
        .set([25], &key(9), "c\nd");
    accepting(&home, &accepted[..3]);
    let answers = infer_agrees(
        &home,
        site.run_in(&home, "evidence -o fleet.db -m drift.mln --json --intent intent.toml"),
    );
    let report = site.run_in(&home, "drift --json --intent intent.toml").json();
    let (node, key, _) = faults.last().unwrap();
    let finding =
        report["findings"].as_array().unwrap().iter().find(|it| it["key"] == **key).unwrap();
    // The node may be numbered, if it is odd in one case and not in another.
    let parts = ["Drifted(".to_owned(), format!("cn{node:03}"), format!("\"{key}\"")];
    let mut answers = answers.as_object().unwrap().iter();
    let (_, own) = answers.find(|(atom, _)| parts.iter().all(|it| atom.contains(it))).unwrap();
    assert!((own.as_f64().unwrap() - finding["probability"].as_f64().unwrap()).abs() < 1e-6);
}

#[test]
fn infer_reads_the_demos_evidence_to_the_same_answer() {
    let home = Home::new();
    for model in ["drift", "heat", "heat/fitness.mln", "health"] {
        infer_agrees(
            &home,
            home.kilter(&format!("evidence {model} --demo=40 -o e.db -m m.mln --json")),
        );
    }
    home.kilter("evidence heat/triag.mln --demo=4 -o e.db").refuses(&["`heat/triage.mln`"]);
}

/// The shipped model, with a habit as `learn --verdicts` writes it.
fn with_habit(home: &Home, key: &str, value: &str) {
    let shipped =
        std::fs::read_to_string(crate::support::project("rules/config/model.mln")).unwrap();
    let habit = format!(
        "\n// Learned here: {key} is {value} on some nodes on purpose\n\
         -12 Reads(n, \"{key}\", \"{value}\") ^ Faulty(n, \"{key}\")\n"
    );
    home.write("site/config/model.mln", shipped + &habit);
}

fn intending(home: &Home, value: &str) {
    home.write(
        "intent.toml",
        format!("[[intend]]\nkey = '{SWAPPINESS}'\nvalue = '{value}'\nreason = 'x'\n"),
    );
}

#[test]
fn no_habit_excuses_a_value_that_an_intention_rules_out() {
    let home = Home::new();
    with_habit(&home, SWAPPINESS, "1");
    let site = Site::alike(12).set(1..=12, SWAPPINESS, "1");
    intending(&home, "10");
    let ran = site.run_in(&home, "drift --rules site --intent intent.toml --json");
    assert_eq!(ran.exits(1).json()["findings"][0]["nodes"].as_array().unwrap().len(), 12);
}

#[test]
fn a_habit_does_not_make_a_key_that_goes_by_rack_uniform() {
    let (home, key) = (Home::new(), "mount-source/scratch");
    with_habit(&home, key, "10.9.9.9:/s");
    let site = Site::alike(48).edit(1..=48, |number, line| {
        let rack = (number - 1) / 12;
        line["labels"] = json!({ "rack": format!("r{rack}") });
        line["facts"][key] = format!("10.0.{rack}.1:/s").into();
    });
    site.run_in(&home, "drift --rules site").exits(0);
}

#[test]
fn no_fix_goes_to_a_value_that_an_intended_range_rules_out() {
    let home = Home::new();
    let site = Site::alike(12).set([3], SWAPPINESS, "90");
    intending(&home, "20..40");
    let report = site.run_in(&home, "drift --intent intent.toml --json").exits(1).json();
    assert_eq!(report["findings"][0]["kind"], "split");
}

#[test]
fn nodes_named_without_a_scheme_stay_peers_when_a_numbered_cluster_is_added() {
    let (home, names) = (Home::new(), ["ash", "birch", "cedar", "elm", "fir", "oak"]);
    let trees = Site::alike(6).set([4], SWAPPINESS, "60");
    let trees = trees.edit(1..=6, |number, line| line["node"] = names[number - 1].into());
    let site = Site([trees.0, Site::alike(8).0].concat());
    let report = site.run_in(&home, "drift --json").exits(1).json();
    assert_eq!(report["findings"][0]["nodes"], json!(["elm"]));
}
