use std::sync::{Arc, LazyLock};

use proptest::prelude::*;

mod effects;

use super::allowlist::Risk;
use super::*;
use crate::model::finding::{Finding, FindingKind};
use crate::model::{Node, Observation, Text};
use crate::plan::{EditLine, FileEdits, ReplaceFile, SetValue, StepAction};
use crate::probe::facts::fake::{FakeNode, rules};

const BOOT: &str = "sysctl-boot/vm.swappiness";
const MAIN: &str = "/etc/sysctl.conf";

static BUILT_IN: LazyLock<Allowlist> = LazyLock::new(|| allowlist(&[]));

fn allowlist(site: &[(&str, &str)]) -> Allowlist {
    let files = rules(site);
    Allowlist::over(Arc::new(crate::probe::facts::Probes::load(&files).unwrap()), &files).unwrap()
}

fn name() -> NodeName {
    "n1".parse().unwrap()
}

fn finding(key: &str, found: Option<&str>, expected: Option<&str>) -> Finding {
    Finding {
        kind: FindingKind::Drift,
        domain: "config".into(),
        key: key.into(),
        nodes: vec![name()],
        found: found.map(Text::from),
        expected: expected.map(Text::from),
        ..Finding::default()
    }
}

/// Plans for these keys to get these values. Every step must also pass the allowlist.
fn plan_all(
    list: &Allowlist,
    node: &FakeNode,
    peer: &FakeNode,
    wanted: &[(&str, Option<&str>)],
) -> Result<Vec<Planned>, String> {
    let facts = node.facts(&list.probes);
    let findings =
        wanted.iter().map(|&(key, value)| finding(key, facts.value(key).map(|v| &**v), value));
    let findings: Vec<_> = findings.collect();
    let mut fixes =
        findings.iter().map(|finding| list.fix(finding)).collect::<Result<Vec<_>, _>>()?;
    for fix in &mut fixes {
        if let Some(file) = fix.watched() {
            fix.restore_from(&name(), &peer.ask(|shown| file.sources(shown)))?;
        }
    }
    let shown = node.ask(|shown| fixes.iter().flat_map(|fix| fix.sources(shown)).collect());
    let mut known = Node::new(&name().into());
    let facts = Some(facts.into());
    known.observe(Observation { facts, ..Observation::new(name(), Default::default()) });
    let planned = plan_node(&Vec::from_iter(&fixes), &known, &shown);
    planned.iter().flatten().flatten().for_each(|step| list.permits(step).unwrap());
    Ok(planned)
}

fn plan(node: &FakeNode, key: &str, value: Option<&str>) -> Planned {
    plan_all(&BUILT_IN, node, node, &[(key, value)])?.remove(0)
}

fn applied<'a>(node: &FakeNode, steps: impl IntoIterator<Item = &'a Step>) -> FakeNode {
    let edits = steps.into_iter().map(|step| match &step.action {
        StepAction::EditLine(edit) => edit,
        other => panic!("{other:?}"),
    });
    let (edits, mut after) = (Vec::from_iter(edits), node.clone());
    for edit in &edits {
        let of_file =
            FileEdits(edits.iter().copied().filter(|own| own.path == edit.path).collect());
        let text = of_file.render(&vec![true; edits.len()]).unwrap();
        after.files.insert(node.target(&edit.path).to_owned(), Ok(text));
    }
    after
}

/// Fixing `key` leaves `path` with this text, and every other file as it was.
#[track_caller]
fn check(node: &FakeNode, key: &str, value: Option<&str>, (path, text): (&str, &str)) {
    let mut wanted = node.files.clone();
    wanted.insert(path.to_owned(), Ok(text.to_owned()));
    assert_eq!(applied(node, &plan(node, key, value).unwrap()).files, wanted);
}

#[track_caller]
fn refused<T: std::fmt::Debug>(result: Result<T, String>, said: &str) {
    let why = result.unwrap_err();
    assert!(why.contains(said), "{why}");
}

#[test]
fn the_built_in_fixes_can_all_take_effect() {
    assert!(BUILT_IN.warnings.is_empty(), "{}", BUILT_IN.warnings[0]);
}

#[test]
fn a_step_expects_the_nodes_own_value_where_a_finding_takes_in_near_ones() {
    let key = "sysctl/vm.min_free_kbytes";
    let finding = finding(key, Some("67602"), Some("1048576"));
    for (own, from) in [("67587", "67587"), ("500", "67602")] {
        let mut node = Node::new(&name().into());
        let facts = crate::model::Facts::new(vec![(key.into(), own.into())]);
        node.observe(Observation {
            facts: Some(facts.into()),
            ..Observation::new(name(), Default::default())
        });
        let planned = plan_node(&[&BUILT_IN.fix(&finding).unwrap()], &node, &Default::default());
        let StepAction::SetValue(set) = &planned[0].as_ref().unwrap()[0].action else { panic!() };
        assert_eq!(set.from, from);
    }
}

#[test]
fn a_running_sysctl_is_one_write_that_a_reboot_undoes() {
    let node = FakeNode::with(&[
        ("/proc/sys/net/ipv4/tcp_rmem", "1\t2\t3\n"),
        ("/proc/sys/vm/overcommit_memory", "1"),
    ]);
    let steps = plan(&node, "sysctl/net.ipv4.tcp_rmem", Some("4 5 6")).unwrap();
    let set = SetValue {
        path: "/proc/sys/net/ipv4/tcp_rmem".into(),
        from: "1 2 3".into(),
        to: "4 5 6".into(),
    };
    assert_eq!(Vec::from_iter(steps.iter().map(|step| &step.action)), [&StepAction::SetValue(set)]);
    assert!(!steps[0].survives_reboot && !steps[0].needs_idle);
    assert!(plan(&node, "sysctl/vm.overcommit_memory", Some("0")).unwrap()[0].needs_idle);
}

#[test]
fn only_the_cpus_that_differ_are_written() {
    let path = |cpu| format!("/sys/devices/system/cpu/cpufreq/policy{cpu}/scaling_governor");
    let node = FakeNode::with(&[(&path(0), "performance"), (&path(1), "powersave")]);
    let steps = plan(&node, "cpu/governor", Some("performance")).unwrap();
    assert_eq!(Vec::from_iter(steps.iter().filter_map(|step| step.action.path())), [path(1)]);
    refused(plan(&node, "cpu/governor", Some("ondemand, powersave")), "differs among");
}

#[test]
fn only_the_winning_value_is_edited() {
    let before = "vm.swappiness=1\r\n\t-vm/swappiness =  60  # why\r\n; end";
    let node = FakeNode::with(&[
        ("/etc/site.conf", before),
        ("/etc/sysctl.d/10-a.conf", "vm.swappiness=5"),
    ])
    .link(MAIN, "/etc/site.conf")
    .link("/etc/sysctl.d/99-sysctl.conf", "/etc/site.conf");
    check(&node, BOOT, Some("10"), ("/etc/site.conf", &before.replace("60", "10")));
    assert!(plan(&node, BOOT, Some("10")).unwrap()[0].survives_reboot);
}

#[test]
fn a_vendors_file_and_a_wildcard_are_outranked_not_edited() {
    let ours = |name| (name, "vm.swappiness = 10\n");
    for (theirs, ours) in [
        (("/usr/lib/sysctl.d/50-x.conf", "vm.swappiness=60"), ours("/etc/sysctl.d/99-kilter.conf")),
        (("/usr/lib/sysctl.d/99-x.conf", "vm.swappiness=60"), ours("/etc/sysctl.d/zz-kilter.conf")),
        ((MAIN, "vm.swap* = 60"), ours("/etc/sysctl.d/99-kilter.conf")),
        ((MAIN, "# nothing"), ours("/etc/sysctl.d/99-kilter.conf")),
    ] {
        check(
            &FakeNode::with(&[theirs, ("/proc/sys/vm/swappiness", "60")]),
            BOOT,
            Some("10"),
            ours,
        );
    }
    let unbeatable = FakeNode::with(&[("/usr/lib/sysctl.d/zzz.conf", "vm.swappiness=60")]);
    refused(plan(&unbeatable, BOOT, Some("10")), "would not set just this key");
}

#[test]
fn a_setting_that_peers_lack_is_commented_out_wherever_it_would_win() {
    let node = FakeNode::with(&[(MAIN, "vm.swappiness=1\na.b=1\nvm.swappiness=2\n")])
        .link("/etc/sysctl.d/99-sysctl.conf", MAIN);
    check(&node, BOOT, None, (MAIN, "# vm.swappiness=1\na.b=1\n# vm.swappiness=2\n"));
    let vendors = FakeNode::with(&[("/usr/lib/sysctl.d/50-x.conf", "vm.swappiness=60")]);
    refused(plan(&vendors, BOOT, None), "vendor's line");
}

#[test]
fn a_key_value_line_is_edited_or_added() {
    let (key, path) = ("limits/*/hard/memlock", "/etc/security/limits.conf");
    let node = FakeNode::with(&[(path, "*\thard\tmemlock\t64 # low\n")]);
    check(&node, key, Some("unlimited"), (path, "*\thard\tmemlock\tunlimited # low\n"));
    let added = ("/etc/security/limits.d/99-kilter.conf", "* hard memlock unlimited\n");
    check(&FakeNode::default(), key, Some("unlimited"), added);
    refused(plan(&node, key, None), "may say the same in another way");
    refused(plan(&node, key, Some("two words")), "would not set just this key");
    refused(plan(&node, "limits/$(id)/hard/memlock", Some("1")), "no line of its own");
}

#[test]
fn values_that_could_be_syntax_are_refused() {
    let node = FakeNode::with(&[(MAIN, "vm.swappiness=60"), ("/proc/sys/vm/swappiness", "60")]);
    for value in ["\"10\"", "$(reboot)", "1\nkernel.panic=1", "1\x1b[2J", "`id`", "1;2", ""] {
        refused(plan(&node, BOOT, Some(value)), "does not write it");
    }
    refused(plan(&node, "sysctl/vm.swappiness", Some("1\x1b[2J")), "not printable");
    let with_secret =
        FakeNode::with(&[(MAIN, "vm.swappiness=60\nnet.ipv4.tcp_fastopen_key = 1-2")]);
    refused(plan(&with_secret, BOOT, Some("10")), "holds a secret");
}

#[test]
fn the_filesystem_decides_whether_a_file_is_written_and_whether_it_lasts() {
    let lasts = |root: &str, site: &str| {
        let table = format!("1 0 0:1 / / rw - {root} x rw\n2 1 0:2 / /site {site} x rw\n");
        let node = FakeNode::with(&[
            ("/site/s.conf", "vm.swappiness=60"),
            ("/proc/self/mountinfo", &table),
        ]);
        plan(&node.link(MAIN, "/site/s.conf"), BOOT, Some("10"))
            .map(|steps| steps[0].survives_reboot)
    };
    assert_eq!(lasts("tmpfs", "rw - xfs"), Ok(true));
    assert_eq!(lasts("xfs", "rw - overlay"), Ok(true));
    assert_eq!(lasts("nfs", "rw - overlay"), Ok(false));
    assert_eq!(lasts("xfs", "rw - tmpfs"), Ok(false));
    refused(lasts("xfs", "rw - nfs4"), "shared filesystem (nfs4)");
    refused(lasts("xfs", "ro - xfs"), "read-only");
}

#[test]
fn no_allowlist_unlocks_what_is_never_applied() {
    let probes = "[[probe]]\nkey = 'my/lock'\nfiles = '/proc/sys/kernel/modules_disabled'\n\
                  [[probe]]\nkey = 'my/port'\nfiles = '/etc/ssh/sshd_config'\nmatch = 'Port (?<value>.*)'";
    let all = allowlist(&[
        ("my/probes.toml", probes),
        ("my/fixes.toml", "[[fix]]\nkeys = '*'\nrisk = 'low'"),
    ]);
    for (key, found, expected) in [
        ("hw/product", "a", "b"),
        ("net/ib0/mtu", "1500", "4092"),
        ("sysctl/kernel.modules_disabled", "0", "1"),
        ("sysctl-boot/kernel.yama.ptrace_scope", "0", "3"),
        ("sysctl/net.ipv4.conf.eth0/7.rp_filter", "0", "1"),
        ("sysctl/net.ipv4.ip_forward", "0", "1"),
        ("sysctl/vm.drop_caches", "0", "3"),
        ("sysctl/vm.dirty_ratio", "0", "20"),
        ("sysctl/kernel.osrelease", "5", "6"),
        ("file/etc/pam.d/sshd", "a", "b"),
        ("my/lock", "0", "1"),
        ("my/port", "22", "23"),
    ] {
        refused(all.verdict(&finding(key, Some(found), Some(expected))), "Never applied");
    }
    let panic = finding("sysctl/kernel.panic", Some("0"), Some("1"));
    assert_eq!(all.verdict(&panic), Ok(Risk::Low));
    refused(BUILT_IN.verdict(&panic), "Not on the allowlist");
    refused(all.verdict(&Finding { kind: FindingKind::Split, ..panic }), "split");
}

#[test]
fn a_site_can_take_a_fix_back() {
    let list = allowlist(&[(
        "config/fixes-site.toml",
        "[[advice]]\nsysctls = 'vm.*'\ntext = 'Ask Puppet.'",
    )]);
    assert_eq!(list.verdict(&finding(BOOT, Some("1"), Some("2"))), Err("Ask Puppet.".into()));
}

const NHC: &str = "/etc/nhc/nhc.conf";

/// A node whose nhc.conf has this text, and with its folders these modes.
fn with_nhc(text: &str, modes: &str) -> FakeNode {
    FakeNode::with(&[(NHC, text)]).program("stat", 0, modes)
}

fn restore(node: &FakeNode, peer: &FakeNode, text: &str) -> Planned {
    let (key, hash) = ("file/etc/nhc/nhc.conf", crate::model::text::sha256(text.as_bytes()));
    let expected = BUILT_IN.probes.masker.value(key, &hash);
    plan_all(&BUILT_IN, node, peer, &[(key, Some(&expected))])?.remove(0)
}

#[test]
fn a_watched_file_is_restored_from_a_peer_that_still_agrees() {
    let text = "'$(x)'\r\n";
    let (node, peer) = (with_nhc("old", "644"), with_nhc(text, "644\n755"));
    let replace = ReplaceFile { path: NHC.into(), from: Some("old".into()), to: text.into() };
    assert_eq!(restore(&node, &peer, text).unwrap()[0].action, StepAction::ReplaceFile(replace));
    refused(restore(&node, &node, text), "has changed");
    let (bare, linked) =
        (FakeNode::default(), FakeNode::with(&[("/a.key", "k")]).link(NHC, "/a.key"));
    assert!(restore(&bare, &peer, text).is_ok());
    refused(restore(&bare, &with_nhc(text, "755"), text), "mode is 755");
    refused(restore(&linked, &peer, text), "leads to a secret");
}

#[test]
fn a_private_file_or_a_secret_is_never_copied_nor_a_mask_written() {
    let open = with_nhc("a", "644");
    for (text, modes, said) in [
        ("b", "600", "is private (mode 600)"),
        ("b", "644\n750\n755", "private folder"),
        ("b", "", "mode is unknown"),
        ("export TOKEN=b", "644", "holds a secret"),
    ] {
        refused(restore(&open, &with_nhc(text, modes), text), said);
        refused(restore(&with_nhc(text, modes), &open, "a"), said);
    }
    let mut step = restore(&open, &with_nhc("b", "644"), "b").unwrap().remove(0);
    let to = "TOKEN=b".into();
    step.action = StepAction::ReplaceFile(ReplaceFile { path: NHC.into(), from: None, to });
    refused(BUILT_IN.permits(&step), "holds a secret");
    let mask = BUILT_IN.probes.masker.value("a/password", "b");
    for (found, expected) in [("1", &*mask), (&*mask, "1")] {
        let finding = finding("sysctl/vm.swappiness", Some(found), Some(expected));
        refused(BUILT_IN.verdict(&finding), "a secret");
    }
}

#[test]
fn an_edited_plan_is_judged_by_what_it_would_do() {
    let node =
        FakeNode::with(&[(MAIN, "vm.swappiness=60\nkernel.panic=1\nvm.overcommit_memory=1\n")]);
    let step = plan(&node, BOOT, Some("10")).unwrap().remove(0);
    let StepAction::EditLine(edit) = &step.action else { panic!() };
    let line =
        |line, to: &str| StepAction::EditLine(EditLine { line, to: to.into(), ..edit.clone() });
    let set = |path: &str| {
        StepAction::SetValue(SetValue { path: path.into(), from: "0".into(), to: "1".into() })
    };
    for action in [
        line(Some(1), "kernel.panic=5"),
        line(Some(2), "vm.swappiness=10"),
        line(Some(3), "vm.overcommit_memory=0"),
        line(None, "kernel.panic = 5"),
        StepAction::EditLine(EditLine { path: "/etc/rc.local".into(), ..edit.clone() }),
        StepAction::ReplaceFile(ReplaceFile { path: MAIN.into(), from: None, to: "x".into() }),
        set("/proc/sys/kernel/panic"),
        set("/sys/devices/system/cpu/smt/control"),
        set("/sys/block/sda/queue/scheduler"),
    ] {
        let forged = Step { action, ..step.clone() };
        assert!(BUILT_IN.permits(&forged).is_err(), "{forged:?}");
    }
}

#[test]
fn fixes_that_cannot_take_effect_are_warned_of() {
    let site = "[[fix]]\nrisk = 'low'\nsysctls = 'kernel.modules_disabled'\nkeys = ['thp/enbled', 'package/*', 'thp/*']";
    let warnings = allowlist(&[("config/fixes-site.toml", site)]).warnings;
    let said = warnings.iter().map(ToString::to_string).collect::<String>();
    assert_eq!(warnings.len(), 3, "{said}");
    assert!(
        ["no probe yields", "no file to write", "without a reboot"]
            .iter()
            .all(|why| said.contains(why)),
        "{said}"
    );
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn any_subset_of_fixes_sets_just_its_keys(
        texts in prop::array::uniform3(r"((# ?)?vm[./](swappiness|stat_interval|dirty_ratio) ?= ?[1-9](\r?\n)){0,4}(; end)?"),
        approved in any::<[bool; 3]>(),
    ) {
        let paths = [MAIN, "/etc/sysctl.d/10-a.conf", "/usr/lib/sysctl.d/50-b.conf"];
        let node = FakeNode::with(&[0, 1, 2].map(|at| (paths[at], &*texts[at])));
        let keys = [BOOT, "sysctl-boot/vm.stat_interval", "sysctl-boot/vm.dirty_ratio"];
        let planned = plan_all(&BUILT_IN, &node, &node, &keys.map(|key| (key, Some("42")))).unwrap();
        let steps = planned.iter().zip(approved).filter(|(_, yes)| *yes);
        let after = applied(&node, steps.flat_map(|(steps, _)| steps.as_ref().unwrap()));
        prop_assert_eq!(&after.files[paths[2]], &node.files[paths[2]]);
        let (before, after) = (node.facts(&BUILT_IN.probes), after.facts(&BUILT_IN.probes));
        for (key, yes) in keys.into_iter().zip(approved) {
            let wanted = if yes { Some("42".into()) } else { before.value(key).cloned() };
            prop_assert_eq!(after.value(key), wanted.as_ref());
        }
    }
}
