//! Fixes of settings that others bear on: pam_limits' later lines, the kernel's clamps, and tuned.

use super::*;

const LIMITS: &str = "/etc/security/limits.conf";
const SOFT: &str = "limits/*/soft/memlock";
const HARD: &str = "limits/*/hard/memlock";

/// The steps of a whole plan, which has no advice.
fn steps(node: &FakeNode, wanted: &[(&str, &str)]) -> Vec<Step> {
    let wanted: Vec<_> = wanted.iter().map(|&(key, value)| (key, Some(value))).collect();
    let mut proposal = FixDraft::default();
    for planned in plan_all(&BUILT_IN, node, node, &wanted).unwrap() {
        proposal.add("", &name(), Ok(planned.unwrap()));
    }
    proposal.finish().0
}

#[test]
fn one_line_that_sets_both_limits_is_edited_once() {
    let node = FakeNode::with(&[(LIMITS, "* - memlock 64\n")]);
    let steps = steps(&node, &[(SOFT, "unlimited"), (HARD, "unlimited")]);
    assert_eq!(steps.len(), 1);
    assert_eq!(applied(&node, &steps).files[LIMITS], Ok("* - memlock unlimited\n".into()));
}

#[test]
fn a_rule_or_a_plan_may_still_name_both_limits_at_once() {
    let rule = "[[fix]]\nrisk = 'low'\nkeys = 'limits/{who}/-/nofile'";
    let list = allowlist(&[("config/fixes-site.toml", rule)]);
    assert!(list.warnings.is_empty());
    assert!(list.verdict(&finding("limits/*/soft/nofile", Some("1"), Some("2"))).is_ok());
    let mut step = plan(&FakeNode::default(), HARD, Some("1")).unwrap().remove(0);
    let StepAction::EditLine(edit) = &mut step.action else { panic!() };
    edit.to = "* - memlock -1".into();
    BUILT_IN.permits(&step).unwrap();
}

fn cpu(files: &[(&str, &str)]) -> FakeNode {
    let path = |name| format!("/sys/devices/system/cpu/{name}");
    let mut node = FakeNode::default();
    node.files.extend(files.iter().map(|&(name, text)| (path(name), Ok(text.to_owned()))));
    node
}

#[test]
fn coupled_settings_are_written_in_the_order_that_works() {
    let files = |no_turbo| {
        cpu(&[
            ("intel_pstate/no_turbo", no_turbo),
            ("cpufreq/policy0/base_frequency", "2000"),
            ("cpufreq/policy0/scaling_max_freq", "2000"),
            ("cpufreq/policy0/scaling_governor", "performance"),
            ("cpufreq/policy0/energy_performance_preference", "performance"),
        ])
    };
    let order = |node, wanted: &[(&str, &str)]| {
        let steps = steps(&node, wanted).into_iter();
        Vec::from_iter(steps.map(|it| format!("{} {}{:?}", it.id, it.subject, it.after)))
    };
    let faster = order(files("1"), &[("cpu/max_khz", "3500"), ("cpu/no_turbo", "0")]);
    assert_eq!(faster, ["1 cpu/no_turbo[]", "2 cpu/max_khz[\"1\"]"]);
    let slower = order(files("0"), &[("cpu/no_turbo", "1"), ("cpu/max_khz", "1500")]);
    assert_eq!(slower, ["1 cpu/max_khz[]", "2 cpu/no_turbo[]"]);
    let thrifty = order(files("0"), &[("cpu/epp", "power"), ("cpu/governor", "powersave")]);
    assert_eq!(thrifty, ["1 cpu/governor[]", "2 cpu/epp[\"1\"]"]);
    refused(plan(&files("1"), "cpu/max_khz", Some("3500")), "Fix cpu/no_turbo too");
}

#[test]
fn a_plan_says_when_tuned_will_put_a_setting_back() {
    let vendors = "[cpu]\ngovernor=powersave\n[vm]\ndirty_bytes = 40%\n[sysctl]\nvm.swappiness = 10\nvm.stat_interval=0xa";
    let mut node = FakeNode::with(&[
        ("/etc/tuned/active_profile", "site\n"),
        ("/run/tuned/tuned.pid", "7"),
        ("/etc/tuned/site/tuned.conf", "[main]\ninclude=base\n[sysctl]\nvm.swappiness=60"),
        ("/usr/lib/tuned/profiles/base/tuned.conf", vendors),
        ("/sys/devices/system/cpu/cpufreq/policy0/scaling_governor", "powersave"),
        ("/proc/sys/vm/swappiness", "60"),
        ("/proc/sys/vm/stat_interval", "1"),
        ("/proc/sys/vm/dirty_ratio", "30"),
        ("/proc/sys/vm/zone_reclaim_mode", "1"),
    ]);
    let note = |node: &FakeNode, key, value| steps(node, &[(key, value)]).remove(0).note;
    let said = note(&node, "sysctl/vm.swappiness", "10").unwrap();
    assert!(
        said.contains("to 60 at /etc/tuned/site/tuned.conf:4, and will put that back"),
        "{said}"
    );
    assert!(note(&node, "cpu/governor", "performance").unwrap().contains("base/tuned.conf:2"));
    assert!(note(&node, "sysctl/vm.dirty_ratio", "20").unwrap().contains("sets it to 40%"));
    assert_eq!(note(&node, "sysctl/vm.dirty_ratio", "40"), None);
    assert_eq!(note(&node, "sysctl/vm.stat_interval", "10"), None);
    assert_eq!(note(&node, "sysctl/vm.zone_reclaim_mode", "0"), None);

    let at_boot = |node: &FakeNode| steps(node, &[(BOOT, "10")]).remove(0);
    assert!(at_boot(&node).survives_reboot && at_boot(&node).note.is_none());
    node.files.insert("/etc/tuned/tuned-main.conf".into(), Ok("reapply_sysctl = 0".into()));
    assert!(!at_boot(&node).survives_reboot && at_boot(&node).note.unwrap().contains("tuned"));
    node.files.remove("/usr/lib/tuned/profiles/base/tuned.conf");
    assert!(note(&node, "sysctl/vm.zone_reclaim_mode", "0").unwrap().contains("may set it"));
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(48))]

    #[test]
    fn any_limits_end_as_the_peers_have_them(
        texts in prop::array::uniform2(r"(\* (-|soft|HARD) memlock (1|5|-1)\n){0,3}"),
        (soft, hard) in prop::sample::select(vec![("2", "2"), ("2", "unlimited"), ("6", "7")]),
    ) {
        let node =
            FakeNode::with(&[(LIMITS, &texts[0]), ("/etc/security/limits.d/10-a.conf", &texts[1])]);
        let (before, all) = (node.facts(&BUILT_IN.probes), [(SOFT, soft), (HARD, hard)]);
        let wrong = all.into_iter().filter(|&(key, value)| before.value(key) != Some(&value.into()));
        let after = applied(&node, &steps(&node, &Vec::from_iter(wrong))).facts(&BUILT_IN.probes);
        prop_assert_eq!(all.map(|(key, _)| after.value(key).cloned()), [Some(soft.into()), Some(hard.into())]);
    }
}
