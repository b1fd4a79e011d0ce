//! Intended values and accepted findings.

use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;
use crate::support::project;

const FILE: &str = "config/kilter/intent.toml";

fn fixture() -> String {
    std::fs::read_to_string(project("tests/fixtures/intent-v1.toml")).unwrap()
}

fn found(site: &Site, home: &Home) -> [Vec<String>; 2] {
    let report = site.run_in(home, "drift --json").json();
    ["findings", "accepted"].map(|list| rows(&report[list]))
}

#[test]
fn version_1_is_read_however_it_was_saved() {
    let site =
        Site::alike(5).set(4..=5, SWAPPINESS, "60").set(3..=5, "service/cups.service", "enabled");
    let site = site.unset([4, 5], "service/cups.service");
    for text in [fixture(), format!("\u{feff}{}", fixture().replace('\n', "\r\n"))] {
        let home = Home::new();
        home.write(FILE, text);
        let [findings, accepted] = found(&site, &home);
        let expected = [
            "drift sysctl/vm.swappiness cn001,cn002,cn003 10>1",
            "drift service/cups.service cn003 enabled>-",
            "drift sysctl/vm.swappiness cn005 60>1",
        ];
        assert_eq!(findings, expected);
        assert_eq!(accepted, ["drift sysctl/vm.swappiness cn004 60>1"]);
        let out = site.run_in(&home, "drift").out;
        assert!(out.contains("1 accepted, hidden") && out.contains("intent.toml:26"), "{out}");
    }
}

#[test]
fn an_intended_value_catches_a_fleet_that_is_unanimously_wrong() {
    let (home, site) = (Home::new(), Site::alike(2).set([1], "sysctl-boot/vm.swappiness", "10"));
    home.kilter("intend sysctl/vm.swappiness 1 --reason policy").exits(0);
    home.kilter("intend service/munge.service enabled -w cn002 --reason policy").exits(0);
    let expected = [
        "drift sysctl/vm.swappiness cn001,cn002 10>1",
        "drift service/munge.service cn002 ->enabled",
        "drift sysctl-boot/vm.swappiness cn001 10>1",
    ];
    assert_eq!(found(&site, &home)[0], expected);
}

#[test]
fn an_intended_value_settles_a_split_and_may_side_with_the_minority() {
    let (home, site) = (Home::new(), Site::alike(5).set(1..=2, SWAPPINESS, "1"));
    home.kilter("intend sysctl/vm.swappiness 1 --reason policy").exits(0);
    assert_eq!(found(&site, &home)[0], ["drift sysctl/vm.swappiness cn003,cn004,cn005 10>1"]);
    home.kilter("intend sysctl/vm.swappiness 10 -w cn[003-005] --reason exception").exits(0);
    site.run_in(&home, "drift").exits(0);
}

#[test]
fn acceptance_covers_its_nodes_and_value_until_it_ends() {
    let (home, site) = (Home::new(), Site::alike(20).set([3], SWAPPINESS, "60"));
    site.run_in(&home, "accept sysctl/vm.swappiness 60 -w cn003 --reason trial --until 2d")
        .exits(0);
    assert_eq!(
        site.run_in(&home, "drift").exits(0).out,
        "No drift among 20 nodes; 1 accepted, hidden\n"
    );
    let row = |site: Site| found(&site, &home)[0].join(";");
    assert_eq!(
        row(site.clone().set([4], SWAPPINESS, "60")),
        "drift sysctl/vm.swappiness cn004 60>10"
    );
    assert_eq!(
        row(site.clone().set([3], SWAPPINESS, "61")),
        "drift sysctl/vm.swappiness cn003 61>10"
    );
    assert_eq!(
        row(site.clone().then("2026-03-05T00:00:00Z", &site)),
        "drift sysctl/vm.swappiness cn003 60>10"
    );
}

#[test]
fn a_split_can_be_accepted() {
    let (home, site) = (Home::new(), Site::alike(20).set(1..=9, SWAPPINESS, "1"));
    home.kilter("accept sysctl/vm.swappiness 1 10 --reason rollout").exits(0);
    assert_eq!(found(&site, &home), [vec![], vec!["split sysctl/vm.swappiness 11:9"]]);
}

#[test]
fn edits_keep_comments_line_ends_link_and_mode() {
    for ending in ["\n", "\r\n"] {
        let (home, before) = (Home::new(), fixture().replace('\n', ending));
        let target = home.write("git/intent.toml", &before);
        std::fs::set_permissions(&target, PermissionsExt::from_mode(0o640)).unwrap();
        symlink(&target, home.path("link.toml")).unwrap();
        let kilter = |line: &str| home.kilter(&format!("{line} --intent link.toml")).exits(0);

        kilter("accept sysctl/vm.* 60 100 -w cn004 --reason extended --until 2099-01-31");
        let renewed = before.replace("\"swap trial\"", "\"extended\"");
        let renewed = renewed.replace("2026-06-30T08:00:00Z", "2099-01-31");
        assert_eq!(home.read("git/intent.toml"), renewed);

        let out =
            kilter("intend cpu/governor performance --where role=gpu --reason '\"fast\" $(id)'")
                .out;
        assert_eq!(out, "Written at link.toml:32\n");
        let added = "\n[[intend]]\nkey = \"cpu/governor\"\nvalue = \"performance\"\n\
                     where = { role = \"gpu\" }\nreason = '\"fast\" $(id)'\n";
        assert_eq!(home.read("git/intent.toml"), [renewed, added.replace('\n', ending)].concat());
        assert_eq!(target.metadata().unwrap().permissions().mode() & 0o777, 0o640);
        assert!(home.path("link.toml").is_symlink());
    }
}

#[test]
fn the_demo_has_an_intent_file_of_its_own() {
    let home = Home::new();
    let out = home.kilter("accept sysctl/vm.swappiness --demo --reason trial").exits(0).out;
    assert!(out.contains("state/kilter/demo") && !home.path(FILE).exists(), "{out}");
}

#[test]
fn a_bad_file_is_refused_with_its_place_and_left_alone() {
    let entry = "[[intend]]\nkey = 'sysctl/a'\nreason = 'r'\n";
    for (text, place, words) in [
        ("version = 2\n[[wish]]".to_owned(), ":1:", "newer Kilter"),
        (entry.to_owned(), ":2:", "exactly one value"),
        (format!("{entry}valeu = 1"), ":4:", "unknown field"),
        (format!("{entry}value = 1\nnodes = 'cn[3-'"), ":5:", "["),
        (format!("{entry}value = 1\nuntil = '01/02/2027'"), ":5:", "2027-03-01"),
        (
            "[[accept]]\nkey = 'vm.swappiness'\nreason = 'r'".to_owned(),
            ":2:",
            "sysctl/vm.swappiness",
        ),
        ("[[accept]]\nkey = 'a/b'".to_owned(), ":1:", "reason"),
    ] {
        let home = Home::new();
        home.write(FILE, &text);
        Site::alike(3).run_in(&home, "drift").refuses(&[&format!("intent.toml{place}"), words]);
        home.kilter("accept a/b --reason r").refuses(&[words]);
        assert_eq!(home.read(FILE), text);
    }
}

#[test]
fn slips_on_the_command_line_write_nothing() {
    let home = Home::new();
    home.kilter("accept a/b --reason r --until 2001-01-01").refuses(&["already past"]);
    home.kilter("accept a/b --reason r --until soon").refuses(&["30d"]);
    home.kilter("accept a/b --reason ' '").refuses(&["reason is empty"]);
    home.kilter("intend 'a/*' 1 --reason r").refuses(&["one key"]);
    assert!(!home.path(FILE).exists());
    Site::alike(3).run("drift --intent missing.toml").refuses(&["missing.toml"]);
}

#[test]
fn accepting_a_running_value_accepts_the_same_boot_value() {
    let (home, boot) = (Home::new(), "sysctl-boot/vm.swappiness");
    let site = Site::alike(6).set(1..=6, boot, "10").set([2], SWAPPINESS, "33");
    home.write(
        "intent.toml",
        "[[accept]]\nkey = 'sysctl/vm.swappiness'\nvalue = '33'\nreason = 'trial'\n",
    );
    site.clone().set([2], boot, "33").run_in(&home, "drift --intent intent.toml").exits(0);
    site.set([2], boot, "50").run_in(&home, "drift --intent intent.toml").exits(1);
}

#[test]
fn an_entry_that_misses_by_a_capital_is_pointed_out() {
    let home = Home::new();
    let entry =
        |scope| format!("[[intend]]\nkey = '{SWAPPINESS}'\nvalue = 3\nreason = 'r'\n{scope}\n");
    home.write(
        "intent.toml",
        ["where.Role = 'Compute'", "nodes = 'CN01'", "nodes = 'far1'"].map(entry).concat(),
    );
    let said = home.kilter("drift --demo=12 --intent intent.toml --json").exits(1).json()["notes"]
        .to_string();
    assert!(said.contains("intent.toml:2 covers no node; did you mean role=compute?"), "{said}");
    assert!(
        said.contains("did you mean cn01?") && said.matches("covers no").count() == 2,
        "{said}"
    );
}

#[test]
fn other_near_misses_are_pointed_out_and_other_things_are_not() {
    let home = Home::new();
    for (key, value, scope, expected) in [
        ("cpu/govenor", "x", "", "did you mean cpu/governor?"),
        ("sysctl/vm/swappiness", "1", "", "did you mean sysctl/vm.swappiness?"),
        ("cpu/governor", "Performance", "", "which nodes spell performance"),
        (SWAPPINESS, "10.0", "", "which nodes spell 10"),
        (SWAPPINESS, "3", "where.ROLE = 'compte'", "did you mean role=compute?"),
        (SWAPPINESS, "3", "nodes = 'cn[001-004]'", "did you mean cn01?"),
        (SWAPPINESS, "3", "where.rack = 'r010'", ""),
        (SWAPPINESS, "3", "where.role = 'cpu'", ""),
        (SWAPPINESS, "3", "where.role = 'vgpu'", ""),
        ("gpu/governor", "x", "", ""),
        ("cpu/governors", "x", "", ""),
    ] {
        home.write(
            "i.toml",
            format!("[[intend]]\nkey = '{key}'\nvalue = '{value}'\nreason = 'r'\n{scope}"),
        );
        let said = home.kilter("fix --demo=12 --intent i.toml -o plan.json").err;
        assert!(
            said.contains(expected) && said.contains("i.toml:2") != expected.is_empty(),
            "{said}"
        );
    }
}
