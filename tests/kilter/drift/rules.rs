//! The rules decide, and a site may change them.

use super::*;
use crate::support::project;

fn built_in_model() -> String {
    std::fs::read_to_string(project("rules/config/model.mln")).unwrap()
}

fn weight(formula: &str) -> f64 {
    let model = built_in_model();
    let mut rules = model.lines().filter_map(|line| line.split_once(' '));
    rules.find(|rule| rule.1 == formula).unwrap().0.parse().unwrap()
}

fn with_rules(files: &[(&str, &str)]) -> Home {
    let home = Home::new();
    files.iter().for_each(|(name, text)| drop(home.write(&format!("rules/{name}"), text)));
    home
}

#[test]
fn the_probability_is_the_models_own() {
    let finding = &Site::alike(4).set([1], SWAPPINESS, "60").report()["findings"][0];
    assert_eq!(finding["evidence"], json!(["Alone", "FewPeers", "Uniform", "HasNorm"]));
    // Either the one node differs or the three do, and a difference is a fault or is not.
    let differs = (-4.0f64).exp() / ((-4.0f64).exp() + (-12.0f64).exp());
    let rules = [
        "In(n, g, k)",
        "Alone(n, k)",
        "In(n, g, k) ^ FewPeers(g, k)",
        "In(n, g, k) ^ Uniform(g, k)",
    ];
    let log_odds: f64 = rules.map(|rule| weight(&format!("{rule} ^ Faulty(n, k)"))).iter().sum();
    let exact = differs / (1.0 + (-log_odds).exp());
    assert!((finding["probability"].as_f64().unwrap() - exact).abs() < 1e-6, "{finding} {exact}");

    let model = built_in_model();
    for reason in finding["because"].as_array().unwrap() {
        let line =
            reason["source"].as_str().unwrap().strip_prefix("rules/config/model.mln:").unwrap();
        let comment = model.lines().nth(line.parse::<usize>().unwrap() - 2).unwrap();
        assert_eq!(comment.strip_prefix("// "), reason["text"].as_str());
    }
}

#[test]
fn the_shipped_weights_list_even_the_least_likely_fault() {
    // A link that the peers lack, on nodes that are numbered last, share a rack and have another BIOS.
    let site = Site::alike(24).racks_of(4).set(1..=20, "firmware/bios", "1.0");
    let site = site.set(21..=24, "firmware/bios", "2.0").set(21..=24, "net/eth1/speed", "1000");
    let findings = site.set([1], SWAPPINESS, "60").report()["findings"].clone();
    let chances = [0, 1, 2].map(|row| findings[row]["probability"].as_f64().unwrap());
    assert_eq!(findings[0]["key"], SWAPPINESS);
    assert!(chances[0] > 0.9 && chances[1] < 0.2 && chances[2] < 0.2, "{chances:?}");
}

#[test]
fn what_the_model_holds_harmless_moves_to_the_lower_tier() {
    let model = built_in_model() + "-9 Faulty(n, \"sysctl/vm.swappiness\")\n";
    let home = with_rules(&[("config/model.mln", &model)]);
    for size in [3, 12] {
        let site = Site::alike(size).set([2], SWAPPINESS, "60");
        let report = site.run_in(&home, "drift --json --rules rules").exits(0).json();
        assert_eq!(report["family_differences"][0]["nodeset"], "cn002");
    }
}

#[test]
fn the_rules_that_a_site_copied_from_the_last_release_still_judge() {
    let stored =
        |name| std::fs::read_to_string(project(&format!("tests/kilter/drift/stored/{name}")));
    let [model, keys] = ["model.mln", "keys.toml"].map(|name| stored(name).unwrap());
    let home = with_rules(&[("config/model.mln", &model), ("config/keys.toml", &keys)]);
    let facts = json!({"hw/gpus": "2", "gpu/1/ecc": "on", SWAPPINESS: "10", "site/tuning": "on"});
    let site = Site::default().with("cn", 12, facts).set([2], SWAPPINESS, "60");
    let site =
        site.set(1..=5, "site/tuning", "off").set([9], "hw/gpus", "1").unset([9], "gpu/1/ecc");
    let findings = &site.run_in(&home, "drift --json --rules rules").exits(1).json()["findings"];
    let expected = [
        "drift hw/gpus cn009 1>2",
        "drift sysctl/vm.swappiness cn002 60>10",
        "split site/tuning 7:5",
    ];
    assert_eq!(rows(findings), expected);
    assert!((findings[1]["probability"].as_f64().unwrap() - 0.97).abs() < 0.005);
}

#[test]
fn the_agreement_stands_in_where_there_is_no_probability_to_trust() {
    let site = Site::alike(10).set([2], SWAPPINESS, "60").set(1..=4, "site/tuning", "off");
    let findings = site.report()["findings"].clone();
    assert_eq!([&findings[0]["calibrated"], &findings[1]["calibrated"]], [true, false]);
    let out = site.run("drift").out;
    let split = out.lines().find(|line| line.contains("(split)")).unwrap();
    assert!(split.starts_with("- ") && split.contains("6/10"), "{out}");
}

#[test]
fn another_weight_gives_another_verdict() {
    let model = built_in_model().replace("-3.5 Split", "9 Split");
    let home = with_rules(&[("config/model.mln", &model)]);
    let ran = Site::alike(6).set([1], SWAPPINESS, "60").run_in(&home, "drift --json --rules rules");
    assert_eq!(rows(&ran.json()["findings"]), ["split sysctl/vm.swappiness 5:1"]);
}

#[test]
fn a_rule_may_name_a_key_and_its_right_value() {
    let rule = "// Swap is for emergencies\n\
        In(n, g, \"sysctl/vm.swappiness\") => Norm(g, \"sysctl/vm.swappiness\", \"1\") ^ !Split(g, \"sysctl/vm.swappiness\").\n";
    let model = built_in_model().replace("Norm(g, k, v) => Seen(g, k, v).", "") + rule;
    let home = with_rules(&[("config/model.mln", &model)]);
    let ran = Site::alike(2).run_in(&home, "drift --json --rules rules");
    assert_eq!(rows(&ran.json()["findings"]), ["drift sysctl/vm.swappiness cn001,cn002 10>1"]);
}

#[test]
fn bad_rules_are_refused_with_their_place() {
    for (name, text, words) in [
        ("config/model.mln", "Drifted(node, key)\n1.5 Drifted(n", ["model.mln:2", ""]),
        ("config/model.mln", "Drifted(node)\n", ["model.mln:1", "Drifted"]),
        ("site/model.mln", "In(node, group, key)\n", ["site/model.mln:1", "Drifted(node, key)"]),
        ("site/model.mln", "Drifted(node, key)\nAcepted(node, key)", ["model.mln:2", "`Accepted`"]),
        ("site/keys.toml", "\nnever_flags = []", ["keys.toml:2", "never_flag"]),
        ("site/keys.toml", "version = 2\nlater = 1", ["keys.toml:1", "newer Kilter"]),
    ] {
        Site::alike(3).run_in(&with_rules(&[(name, text)]), "drift --rules rules").refuses(&words);
    }
}

#[test]
fn each_domain_judges_its_own_keys_by_its_own_rules() {
    let probes = "version = 1\n[[probe]]\nkey = 'fan/mode'\nfiles = '/etc/fan-mode'\n\
                  [[probe]]\nkey = 'fan/hours'\nfiles = '/etc/fan-hours'\n";
    let model = "Reads(node, key, value)\nDrifted(node, key)\n-3 Drifted(n, k)\n\
                 // Fans must not be quiet\n6 Reads(n, k, \"quiet\") => Drifted(n, k)\n";
    let keys = "never_flag = ['fan/hours']\n[harm]\nhigh = ['fan/*']";
    let home = with_rules(&[
        ("fan/probes.toml", probes),
        ("fan/model.mln", model),
        ("fan/keys.toml", keys),
    ]);
    let site = Site::alike(4).set(1..=3, "fan/mode", "quiet").set([4], "fan/mode", "full");
    let site = site.set([1], "fan/hours", "quiet").set([1], SWAPPINESS, "60");
    let findings = &site.run_in(&home, "drift --json --rules rules").json()["findings"];
    let expected =
        ["drift fan/mode cn001,cn002,cn003 quiet>full", "drift sysctl/vm.swappiness cn001 60>10"];
    assert_eq!(rows(findings), expected);
    assert_eq!(
        [&findings[0]["domain"], &findings[0]["because"][0]["text"]],
        ["fan", "Fans must not be quiet"]
    );
}
