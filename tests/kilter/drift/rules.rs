//! The rules decide, and a site may change them.

use super::*;
use crate::support::project;

fn built_in_model() -> String {
    std::fs::read_to_string(project("rules/config/model.mln")).unwrap()
}

fn with_rules(files: &[(&str, &str)]) -> Home {
    let home = Home::new();
    files.iter().for_each(|(name, text)| drop(home.write(&format!("rules/{name}"), text)));
    home
}

#[test]
fn the_probability_is_the_models_own() {
    // Summed by hand over the worlds of four nodes, of which one differs.
    let differing = (-7.5f64).exp() * (1.0 + 3.5f64.exp());
    let split = 2.0 * (-3.5 - 4.0 * 0.8f64).exp();
    let exact = (-4.0f64).exp() / (differing + differing.powi(3) + split);
    let finding = &Site::alike(4).set([1], SWAPPINESS, "60").report()["findings"][0];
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
