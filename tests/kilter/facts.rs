//! Gathering configuration, planning fixes, and a site's own rules.

use std::collections::BTreeMap;

use rand::prelude::*;
use serde_json::{Value, json};

use crate::support::{Home, SshLab, project};

type Facts = BTreeMap<String, String>;

/// Each node's facts, in name order.
pub fn gather(home: &Home, nodes: &str) -> Vec<Facts> {
    home.kilter(&format!("gather -o facts.jsonl {nodes}")).exits(0);
    let mut facts = BTreeMap::new();
    for line in home.read("facts.jsonl").lines() {
        let line: Value = serde_json::from_str(line).unwrap();
        if let Ok(own) = serde_json::from_value(line["facts"].clone()) {
            facts.insert(line["node"].to_string(), own);
        }
    }
    facts.into_values().collect()
}

/// A command that gives a file this text.
pub fn put(path: &str, text: &str) -> String {
    format!("mkdir -p $(dirname {path}); printf %s {} > {path};", shlex::try_quote(text).unwrap())
}

pub fn plan(home: &Home, options: &str) -> Value {
    home.kilter(&format!("fix -o plan.json {options}")).exits(1);
    serde_json::from_str(&home.read("plan.json")).unwrap()
}

fn field<'a>(list: &'a Value, name: &str) -> Vec<&'a str> {
    let mut texts: Vec<_> =
        list.as_array().unwrap().iter().map(|item| item[name].as_str().unwrap()).collect();
    texts.sort_unstable();
    texts.dedup();
    texts
}

#[test]
fn fix_plans_what_is_allowed_and_advises_on_the_rest() {
    let home = Home::new();
    let all = plan(&home, "--demo=24");
    let fixed = field(&all["steps"], "subject");
    for key in ["sysctl/vm.swappiness", "sysctl-boot/vm.swappiness", "cpu/governor", "thp/enabled"]
    {
        assert!(fixed.contains(&key), "{key} is not in {fixed:?}");
    }
    assert!(field(&all["advice"], "subject").contains(&"firmware/bios"));
    let some = plan(&home, "--demo=24 --key 'sysctl*/vm.swappiness'");
    assert_eq!(
        field(&some["steps"], "subject"),
        ["sysctl-boot/vm.swappiness", "sysctl/vm.swappiness"]
    );

    // An old plan must not stay behind to be applied.
    let ran = home.kilter("fix -o plan.json --demo=24 --key thp/enbled");
    assert!(ran.err.contains("did you mean `thp/enabled`?"), "{ran:?}");
    assert!(!home.read("plan.json").contains("swappiness"));
}

#[test]
fn a_recording_previews_running_sysctls_and_says_that_files_need_live_nodes() {
    let home = Home::new();
    let lines = (1..=12).map(|n| {
        let value = if n == 3 { "60" } else { "10" };
        let facts = json!({"sysctl/vm.swappiness": value, "sysctl-boot/vm.swappiness": value});
        format!(
            "{}\n",
            json!({"node": format!("n{n}"), "time": "2026-01-05T03:00:00Z", "facts": facts})
        )
    });
    home.write("old.jsonl", lines.collect::<String>());
    let plan = plan(&home, "--from old.jsonl");
    assert_eq!(field(&plan["steps"], "subject"), ["sysctl/vm.swappiness"]);
    assert!(field(&plan["advice"], "text")[0].contains("a recording has no nodes to ask"));
}

#[test]
fn rules_check_passes_the_built_in_rules_and_the_example() {
    let home = Home::new();
    home.kilter("rules check").exits(0);
    let ran = home.kilter(&format!("rules check {} --json", project("docs/site-rules").display()));
    assert!(field(&ran.exits(0).json()["domains"], "domain").contains(&"time"));
    let inner = format!("rules check {}", project("docs/site-rules/time").display());
    home.kilter(&inner).refuses(&["name the one above it"]);
    home.kilter("rules check nowhere").refuses(&["nowhere"]);
}

#[test]
fn rules_check_shows_each_files_mistake_at_its_place() {
    let home = Home::new();
    home.write("site/x/probes.toml", "[[probe]]\nkey = 'x/{nmae}'\nfiles = '/sys/{name}'");
    home.write("site/x/fixes.toml", "[[fix]]\nkeys = 'x/a'\nrisk = 'tiny'");
    home.write("site/x/model.mln", "Drifted(node, key)\n\n1.0 Drfited(n, k)");
    home.kilter("rules check site").refuses(&[
        "probes.toml:2",
        "fixes.toml:3",
        "model.mln:3",
        "3 mistakes",
    ]);
    home.kilter("fix -o plan.json --demo=4 --rules site").refuses(&["probes.toml:2"]);
    assert!(!home.path("plan.json").exists());

    home.write("typo/x/probe.toml", "");
    home.write("typo/x/fixes.toml.txt", "");
    let probes = "[[probe]]\nkey = 'x/a'\nfiles = '/etc/{a,b}.conf'\n[[probe]]\nkey = 'x/b'\ncommand = ['a', '|', 'b']";
    home.write("typo/x/probes.toml", probes);
    let ran = home.kilter("rules check typo").exits(1);
    assert!(ran.err.contains("the one path") && ran.err.contains("no shell"), "{ran:?}");
    assert!(ran.err.contains("fixes.toml.txt; take .txt off"), "{ran:?}");
    assert!(ran.err.contains("did you mean `probes.toml`?"), "{ran:?}");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn like_nodes_show_like_facts_under_the_names_that_sysctl_prints() {
    let (home, lab) = (Home::new(), SshLab::up(2));
    let facts = gather(&home, &lab.nodes());
    let keys = facts[0].keys().chain(facts[1].keys());
    let differ: std::collections::BTreeSet<_> =
        keys.filter(|key| facts[0].get(*key) != facts[1].get(*key)).collect();
    assert_eq!(Vec::from_iter(differ), ["sysctl/kernel.hostname"]);

    let printed =
        lab.ssh(1, "timeout 60 /usr/sbin/sysctl net.ipv4 | grep -E '^net.ipv4.(tcp_|conf)'");
    assert!(printed.lines().count() > 100);
    for (name, value) in printed.lines().map(|line| line.split_once(" = ").unwrap()) {
        let wanted = (name != "net.ipv4.tcp_fastopen_key").then(|| value.trim().replace('\t', " "));
        assert_eq!(facts[0].get(&format!("sysctl/{name}")), wanted.as_ref(), "{name}");
    }
}

/// Random sysctl files on each node. What Kilter says the next boot sets, the loaders must set.
#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn boot_values_are_those_that_procps_and_systemd_set() {
    const NAMES: [&str; 4] =
        ["keepalive_time", "keepalive_intvl", "keepalive_probes", "fin_timeout"];
    const UNSET: &str = "11";
    let (home, lab, mut rng) = (Home::new(), SshLab::up(2), rand_pcg::Pcg64::seed_from_u64(5));
    let loaders = ["/usr/sbin/sysctl --system", "/usr/lib/systemd/systemd-sysctl"];
    lab.ssh(2, "mkdir -p /run/systemd/system");
    for _ in 0..4 {
        let mut script = "rm -rf /etc/sysctl.d/t* /run/sysctl.d;".to_owned();
        for path in ["/etc/sysctl.conf", "/etc/sysctl.d/t1.conf", "/etc/sysctl.d/t3.conf"]
            .into_iter()
            .chain(["/run/sysctl.d/t1.conf", "/run/sysctl.d/t2.conf", "/run/sysctl.d/t4.conf"])
        {
            let lines = (0..rng.random_range(0..4)).map(|_| {
                let (name, value) = (NAMES.choose(&mut rng).unwrap(), rng.random_range(20..24));
                match rng.random_range(0..9) {
                    0 | 1 => format!("net.ipv4.tcp_keepalive_* = {value}\n"),
                    2 | 3 => format!("net.ipv4.tcp_[kf]*_time* = {value}\n"),
                    4 => format!("-net.ipv4.tcp_{name}\n"),
                    5 => format!(" -net/ipv4/tcp_{name}={value}\r\n"),
                    6 => format!("; net.ipv4.tcp_{name} = {value}\n"),
                    _ => format!("net.ipv4.tcp_{name} = {value} # why\n"),
                }
            });
            script += &put(path, &lines.collect::<String>());
        }
        if rng.random() {
            script += "ln -s /dev/null /etc/sysctl.d/t2.conf;";
        }
        let paths = NAMES.map(|name| format!("/proc/sys/net/ipv4/tcp_{name}")).join(" ");
        for (node, loader) in (1..).zip(loaders) {
            lab.ssh(node, &format!("{script} echo {UNSET} | tee {paths}; {loader} || true"));
        }
        for (facts, loader) in gather(&home, &lab.nodes()).iter().zip(loaders) {
            for name in NAMES {
                let said =
                    facts.get(&format!("sysctl-boot/net.ipv4.tcp_{name}")).map_or(UNSET, |own| own);
                assert_eq!(
                    said,
                    facts[&format!("sysctl/net.ipv4.tcp_{name}")],
                    "{loader}, {name}: {script}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn files_and_kernel_settings_are_fixed_and_undone() {
    let (home, lab) = (Home::new(), SshLab::up(8));
    let (nodes, thp) = (lab.nodes(), "/sys/kernel/mm/transparent_hugepage/enabled");
    let checks = "* || check \"$(id)\" '\x1b[2J'\n";
    for node in 1..=8 {
        let sysctls = put("/etc/sysctl.d/60-site.conf", "vm.stat_interval = 10\n");
        lab.ssh(
            node,
            &[sysctls, put("/etc/nhc/nhc.conf", checks), put(thp, "always [madvise] never\n")]
                .concat(),
        );
    }
    let faults = [
        put("/etc/sysctl.conf", "vm.swappiness=60\r\nvm.dirty_ratio = 5"),
        put("/etc/sysctl.d/60-site.conf", "# gone\n"),
        put("/etc/security/limits.conf", "* - memlock 64\n"),
        put("/etc/nhc/nhc.conf", "# emptied\n"),
        put(thp, "[always] madvise never\n"),
        put("/etc/pam.d/sshd", "# emptied\n"),
    ];
    lab.ssh(3, &faults.concat());
    let files = "cd /etc; tail -n +1 sysctl.conf sysctl.d/*.conf security/limits.conf nhc/nhc.conf";
    let before = lab.ssh(3, files);
    let all = plan(&home, &format!("{nodes} --key '*' --key 'file/*'"));
    assert_eq!(field(&all["advice"], "subject"), ["file/etc/pam.d/sshd"]);
    let run = home.kilter(&format!("apply plan.json {nodes} --yes --json")).exits(0).json();
    let left = home.kilter(&format!("drift {nodes} --json")).exits(1).json();
    assert_eq!(field(&left["findings"], "key"), ["file/etc/pam.d/sshd"]);
    assert_eq!(lab.ssh(3, "cat /etc/nhc/nhc.conf"), checks);
    assert_eq!(lab.ssh(3, "cat /etc/sysctl.conf"), "vm.swappiness=10\r\n# vm.dirty_ratio = 5");
    home.kilter(&format!("undo {} {nodes} --yes", run["run"])).exits(0);
    assert_eq!(lab.ssh(3, files), before);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_site_adds_time_synchronisation_without_rust() {
    let (home, lab) = (Home::new(), SshLab::up(5));
    let options = format!("{} --rules {}", lab.nodes(), project("docs/site-rules").display());
    for node in 1..=5 {
        // A lab node may not set the clock, so a script stands in for chronyc.
        let status = if node <= 3 { "Not synchronised" } else { "Normal" };
        let skew = if node == 5 { "900" } else { "100.0" };
        let setup = [
            put("/home/bin/chronyc", &format!("#!/bin/sh\necho 'Leap status     : {status}'\n")),
            put("/home/.bashrc", "PATH=/home/bin:$PATH\n"),
            put("/etc/chrony/chrony.conf", &format!("server ntp1 iburst\nmaxupdateskew  {skew}\n")),
        ];
        lab.ssh(node, &format!("{} chmod +x /home/bin/chronyc", setup.concat()));
    }
    let drift =
        || home.kilter(&format!("drift {options} --json")).exits(1).json()["findings"].take();
    let findings = drift();
    assert_eq!(field(&findings, "key"), ["time/chrony/maxupdateskew", "time/status"]);
    // The site's model overrules the majority.
    assert_eq!(findings[0]["nodes"], json!(["node0001", "node0002", "node0003"]));
    assert!(field(&findings[0]["because"], "source")[0].contains("time/model.mln:"));

    assert!(field(&plan(&home, &options)["advice"], "text")[0].contains("chronyc sources"));
    home.kilter(&format!("apply plan.json {} --yes", lab.nodes())).refuses(&["fixes.toml"]);
    home.kilter(&format!("apply plan.json {options} --yes")).exits(0);
    assert_eq!(
        lab.ssh(5, "cat /etc/chrony/chrony.conf"),
        "server ntp1 iburst\nmaxupdateskew  100.0\n"
    );
    assert_eq!(field(&drift(), "key"), ["time/status"]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn secrets_and_private_files_are_neither_stored_nor_shown_nor_copied() {
    let (home, lab) = (Home::new(), SshLab::up(5));
    let (nodes, nhc) = (lab.nodes(), "/etc/nhc/nhc.conf");
    let proxy = |node: usize| format!("https_proxy=http://svc:hush{}@proxy:3128\n", node / 5);
    for node in 1..=5 {
        let (text, mode) = if node < 5 { ("hush\n", 600) } else { ("# stock\n", 644) };
        let files = [put("/etc/environment", &proxy(node)), put(nhc, text)].concat();
        lab.ssh(node, &format!("{files} chmod {mode} {nhc}"));
    }
    let plain = lab.ssh(1, "sha256sum /etc/environment");
    let (first, second) = (gather(&home, &nodes), gather(&home, &nodes));
    let hashes =
        |all: &[Facts]| Vec::from_iter(all.iter().map(|it| it["file/etc/environment"].clone()));
    let own = hashes(&first);
    assert!(own == hashes(&second) && own[0] == own[3] && own[0] != own[4], "{own:?}");
    assert!(!home.read("facts.jsonl").contains(&plain[..16]));

    let ran = home.kilter(&format!("diff node0001 node0005 --key 'file/*' {nodes}")).exits(1);
    assert!(ran.out.contains("+https_proxy=http://svc:<secret:") && !ran.out.contains("hush"));
    assert!(ran.out.contains("nhc.conf is private (mode 600)"), "{ran:?}");
    let plan = plan(&home, &format!("--key file/etc/nhc/nhc.conf {nodes}"));
    assert_eq!(plan["steps"], json!([]));
    assert!(field(&plan["advice"], "text")[0].contains("is private"), "{plan}");
}

#[test]
fn an_intended_secret_is_stored_masked_and_holds_only_where_it_can_be_compared() {
    let home = Home::new();
    home.write("intent.toml", "");
    let options = "--demo=8 --intent intent.toml";
    home.kilter(&format!("intend cmdline/rootpw hush --reason new {options}")).exits(0);
    assert!(home.read("intent.toml").contains("<secret:"), "{}", home.read("intent.toml"));
    assert!(home.kilter(&format!("drift {options}")).out.contains("cmdline/rootpw"));
    let foreign = home.read("intent.toml").replace("<secret:", "<secret:0000-00000000> ");
    home.write("intent.toml", foreign);
    let ran = home.kilter(&format!("drift {options}"));
    let said = format!("{}{}", ran.out, ran.err);
    assert!(!said.contains("cmdline/rootpw") && said.contains("another machine"), "{said}");
}

#[test]
fn a_secret_among_an_inventorys_labels_is_masked() {
    let home = Home::new();
    home.write("genders", "n[1-2] rack=r1,bmc_password=hush,community=physics\n");
    let shown = home.kilter("hosts -i genders --json").exits(0).out;
    assert!(shown.contains("<secret:") && shown.contains("physics") && !shown.contains("hush"));
}
