//! Sick nodes, through the commands: on real servers, and in recordings.

use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use serde_json::{Value, json};

use crate::support::ssh_lab::output_of;
use crate::support::{Home, SshLab, until};

const CORRECTED: &str = "sys/devices/system/edac/mc/mc0/ce_count";

fn put(lab: &SshLab, node: usize, name: &str, text: impl ToString) {
    let path = lab.node_path(node, name);
    std::fs::create_dir_all(path.parent().unwrap()).unwrap();
    std::fs::write(&path, text.to_string() + "\n").unwrap();
    std::fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// A shell among the node's mounts and processes, with the rights that its logins lack.
fn inside(lab: &SshLab, node: usize, script: &str) -> Command {
    let pid = std::fs::read_to_string(lab.node_path(node, "pid")).unwrap();
    let mut command = Command::new("nsenter");
    command.args(["-t", pid.split(' ').next().unwrap(), "-m", "-p", "sh", "-c", script]);
    command
}

/// A lab whose nodes do not show this machine's own kernel log or full disks.
fn quiet_lab(size: usize, home: &Home) -> SshLab {
    let lab = SshLab::up(size);
    for node in 1..=size {
        put(&lab, node, "bin/dmesg", "#!/bin/sh\ncat /home/log");
        put(&lab, node, "home/log", "<5>[    0.000000] Linux version 6.1");
        put(&lab, node, CORRECTED, node * 17 % 48);
        lab.stop(node);
        lab.start(node);
    }
    let own_disks = "[[check]]\nname = 'off'\nkeys = ['fs/*/used', 'fs/*/inodes']\n";
    let tmp = "[[check]]\nname = 'tmp'\nkeys = ['fs/tmp/used', 'fs/tmp/inodes']\nsigns.PastBound = { above = 95 }\n";
    home.write("rules/health/signs-lab.toml", format!("{own_disks}{tmp}"));
    lab
}

fn faults(report: &Value) -> Vec<String> {
    let line =
        |it: &Value| format!("{} {} {}", it["node"], it["severity"], it["key"]).replace('"', "");
    let mut lines: Vec<_> = report["faults"].as_array().unwrap().iter().map(line).collect();
    lines.sort();
    lines
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn real_filesystems_fans_and_counters_are_judged_and_history_gives_rates() {
    let home = Home::new();
    let lab = quiet_lab(5, &home);
    let kilter = |line: &str| home.kilter(&format!("{line} --rules rules {}", lab.nodes()));
    for node in 1..=5 {
        put(&lab, node, "sys/class/hwmon/hwmon2/name", "nct6779");
        put(&lab, node, "sys/class/hwmon/hwmon2/fan1_input", 8_700 + 53 * node);
    }
    let first = kilter("health --json").exits(0).json();
    assert_eq!((faults(&first), &first["unread"]), (vec![], &json!([])));

    put(&lab, 1, CORRECTED, 217);
    put(&lab, 2, "sys/class/hwmon/hwmon2/fan1_input", 0);
    put(
        &lab,
        2,
        "home/log",
        "<5>[    0.000000] Linux version 6.1\n<4>[    9.000000] NVRM: Xid (PCI:0000:9b:00): 79, gone",
    );
    output_of(&mut inside(
        &lab,
        3,
        "mount -n -o remount,size=1m /tmp; head -c 1040000 /dev/zero >/tmp/core",
    ));
    output_of(&mut inside(
        &lab,
        4,
        "mount -n -o remount,nr_inodes=40 /tmp; cd /tmp; touch $(seq 39)",
    ));
    output_of(&mut inside(&lab, 5, "mount -n -o remount,ro /tmp"));
    let wanted = [
        "node0001 warning memory/mc0/corrected",
        "node0002 critical xid/0000:9b:00/79",
        "node0002 warning fan/nct6779 fan1",
        "node0003 warning fs/tmp/used",
        "node0004 warning fs/tmp/inodes",
        "node0005 warning fs/tmp/writable",
    ];
    assert_eq!(faults(&kilter("health --json").exits(1).json()), wanted);

    // The line of the log is counted once, however often it is read.
    let readings = kilter("health --readings --json").exits(0).json();
    let of = |node: &str, key: &str| {
        readings["readings"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["node"] == node && it["key"] == key)
            .unwrap()
    };
    assert_eq!(of("node0002", "xid/0000:9b:00/79")["total"], 1.0);
    assert_eq!(of("node0001", "memory/mc0/corrected")["last_hour"], 200.0);

    kilter("gather -o seen.jsonl");
    let replayed = home.kilter("health --json --rules rules --from seen.jsonl").exits(1).json();
    assert_eq!(faults(&replayed), wanted);
    kilter("intend fs/tmp/* 0..100 --reason scratch").exits(0);
    assert_eq!(faults(&kilter("health --json").exits(1).json()), wanted[..3]);
}

/// Holds a FUSE mount whose server never answers.
struct DeadServer(Child);

impl Drop for DeadServer {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        _ = self.0.wait();
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_mount_that_hangs_is_found_and_costs_no_other_reading() {
    let home = Home::new();
    let lab = quiet_lab(1, &home);
    let mount = "mkdir /home/shared; exec 9<>/dev/fuse; \
        mount -n -i -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 dead /home/shared && read -r _";
    let _server = DeadServer(inside(&lab, 1, mount).stdin(Stdio::piped()).spawn().unwrap());
    until("the mount", || lab.ssh(1, "cat /proc/self/mountinfo").contains("/home/shared"));
    put(&lab, 1, CORRECTED, 18_234);
    let report =
        home.kilter(&format!("health --json --rules rules {}", lab.nodes())).exits(1).json();
    let wanted =
        ["node0001 warning memory/mc0/corrected", "node0001 warning shared/home/shared/answers"];
    assert_eq!(
        (faults(&report), &report["unread"]),
        (wanted.map(String::from).to_vec(), &json!([]))
    );
    assert_eq!(lab.ssh(1, "cat /proc/[0-9]*/comm | grep -cx stat || true"), "0\n");
}

#[test]
fn a_recording_made_by_hand_is_judged_by_a_sites_own_domain() {
    let home = Home::new();
    let line = |(at, used): (usize, u32)| {
        let values = [json!({"key": "disk/scratch/used_percent", "value": used, "unit": "%"})];
        json!({"node": format!("n{at}"), "time": "2027-01-05T03:00:00Z", "readings": {"values": values}}).to_string() + "\n"
    };
    let lines: String = [31, 42, 55, 99].into_iter().enumerate().map(line).collect();
    home.write("disks.jsonl", format!("{{\"kilter\":\"recording\",\"version\":1}}\n{lines}"));
    let manual = std::fs::read_to_string(crate::support::project("docs/rules.md")).unwrap();
    for name in ["site-rules/disk/probes.toml", "site-rules/disk/signs.toml"] {
        home.write(
            name,
            manual.split_once(&format!("# {name}")).unwrap().1.split("```").next().unwrap(),
        );
    }
    home.kilter("rules check site-rules").exits(0);
    let out = home.kilter("health --from disks.jsonl --rules site-rules").exits(1).out;
    assert!(
        out.contains("n3: scratch is 99% full") && out.contains("31 to 55% on 3 like nodes"),
        "{out}"
    );
    home.kilter("intend disk/* 90..10 --reason slip").refuses(&["this range is empty"]);

    home.write("site-rules/disk/signs-more.toml", "[[check]]\nname = 'x'\nkeys = 'dsik/*'\n");
    assert!(home.kilter("rules check site-rules").exits(1).err.contains("yields dsik/*"));
}
