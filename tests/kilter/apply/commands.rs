//! The commands, and what they refuse.

use super::*;
use crate::support::project;

const SWAPPINESS: &str = "/proc/sys/vm/swappiness";

/// An admin whose nodes exist only in an ssh configuration. Nothing here gets as far as connecting.
fn admin(origin: &str, action: Value) -> Home {
    let home = Home::new();
    home.write("hosts.toml", "cluster = \"aurora\"\n[[hosts]]\nnodes = \"node[0001-0002]\"\n");
    home.write("ssh", "Host *\n User root\n HostName 127.77.0.1\n ProxyCommand false\n");
    home.write(
        "config/kilter/config.toml",
        "ssh_config = '../../ssh'\ninventory = '../../hosts.toml'",
    );
    let (kind, cluster) = origin.split_once(' ').unwrap();
    let addresses = json!({"node0001": "root@127.77.0.1:22", "node0002": "root@127.77.0.1:22"});
    let steps = [(1, action.clone()), (2, action)];
    home.write("plan.json", plan(json!({"kind": kind, "cluster": cluster}), addresses, &steps));
    home
}

fn usual() -> Value {
    set(SWAPPINESS, "60", "10")
}

#[test]
fn nothing_starts_unconfirmed_or_read_only() {
    let home = admin("live aurora", usual());
    home.kilter("apply plan.json").refuses(&["echo 10 > /proc/sys/vm/swappiness", "--yes"]);
    home.kilter("apply plan.json --yes --read-only").refuses(&["read-only"]);
    home.kilter("apply plan.json --dry-run --read-only").exits(0);
    assert_eq!(home.kilter("log --json").exits(0).json(), json!({"runs": [], "commands": []}));
    home.kilter("undo last --yes").refuses(&["no run", "kilter log"]);
}

#[test]
fn options_only_narrow_a_plan() {
    let home = admin("live aurora", usual());
    for (options, nodes) in [
        ("", json!(["node0001", "node0002"])),
        ("-x node0001", json!(["node0002"])),
        ("-w node[0002-0009]", json!(["node0002"])),
        ("--skip 1", json!([])),
        ("--skip /proc/sys/vm/swappiness", json!([])),
    ] {
        let ran = home.kilter(&format!("apply plan.json --dry-run --json {options}")).exits(0);
        assert_eq!(ran.json()["nodes"], nodes, "{options}");
    }
    home.kilter("apply plan.json --yes -w node0007").refuses(&["none was chosen"]);
    home.kilter("apply plan.json --yes --skip 2").refuses(&["no change \"2\""]);
}

#[test]
fn a_plan_is_refused_anywhere_but_where_it_was_made() {
    let apply = "apply plan.json --yes";
    admin("live borealis", usual()).kilter(apply).refuses(&["borealis", "aurora"]);
    admin("demo demo-240", usual()).kilter(apply).refuses(&["simulated", "--demo=240"]);
    admin("replay monday.jsonl", usual()).kilter(apply).refuses(&["recording"]);
    let home = admin("live aurora", usual());
    home.kilter("apply plan.json --yes --demo=8").refuses(&["not for the simulated cluster"]);
    home.write("ssh", format!("Host node0002\n Port 2200\n{}", home.read("ssh")));
    home.kilter(apply).refuses(&["node0002 was root@127.77.0.1:22", "127.77.0.1:2200"]);
}

#[test]
fn an_edited_plan_cannot_get_round_the_allowlist() {
    for (action, words) in [
        (set("/proc/sys/kernel/core_pattern", "core", "|/bin/x"), "core_pattern"),
        (set("/proc/sys/vm/overcommit_memory", "0", "2"), "idle"),
        (edit(TUNING, Some("vm.swappiness=1\n"), Some(1), "kernel.panic=1"), "does more than"),
        (replace("/etc/cron.d/x", None, "x"), "/etc/cron.d/x"),
        (replace("/etc/pam.d/sshd", None, "x"), "lock us out"),
    ] {
        let home = admin("live aurora", action);
        home.kilter("apply plan.json --yes").refuses(&[words]);
        home.kilter("playbook plan.json").refuses(&[words]);
    }
}

#[test]
fn the_log_says_who_changed_what_and_when() {
    let home = admin("live aurora", usual());
    let journal = std::fs::read(project("tests/fixtures/journal-v1.jsonl")).unwrap();
    home.write("state/kilter/clusters/aurora/runs/1b2c3d4e.jsonl", journal);
    insta::assert_snapshot!(home.kilter("log").exits(0).out);
    assert!(home.kilter("log 1b2").exits(0).out.contains("+ vm.swappiness = 10"));
    let actions = &home.kilter("log -w node0002 --json").exits(0).json()["runs"][0]["actions"];
    assert_eq!(actions[0]["steps"][0]["detail"], "permission denied; unchanged");
    assert_eq!(
        home.kilter("log -w node0009 --json").exits(0).json(),
        json!({"runs": [], "commands": []})
    );
    home.write("state/kilter/clusters/aurora/runs/ffffffff.jsonl", "{\n");
    assert!(home.kilter("log").exits(1).out.contains("1b2c3d4e"));
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_change_keeps_all_else_about_a_file_and_undo_is_byte_for_byte() {
    let site = Site::up(2);
    let before = "# site\r\nvm.swappiness=60\r\nvm.zone_reclaim_mode = 1\r\n; keep this";
    site.put(1, "/etc/site.conf", before);
    site.inside(
        1,
        "cd /etc; ln -sf site.conf sysctl.conf; chown 7:8 site.conf; chmod 640 site.conf",
    );
    site.inside(1, "setfacl -m u:9:r /etc/site.conf");
    site.lab.ssh(2, &format!("echo 7 > {TIMEOUT}"));
    site.put(2, MODULES, "old\n");
    let look =
        "cd /etc; readlink sysctl.conf; stat -c '%u:%g %a' site.conf; getfacl -n site.conf; ls -A";
    let attributes = site.inside(1, look);
    site.plan(&[
        (1, edit("/etc/sysctl.conf", Some(before), Some(2), "vm.swappiness=10")),
        (1, edit("/etc/sysctl.conf", Some(before), Some(3), "vm.zone_reclaim_mode = 0")),
        (2, set(TIMEOUT, "7", "60")),
        (2, replace(MODULES, Some("old\n"), HOSTILE)),
        (2, replace("/etc/nhc/nhc.conf", None, "")),
    ]);

    let ran = site.home.kilter(&format!("apply plan.json --yes -F {}", site.config())).exits(0);
    assert!(ran.out.contains("2 verified") && !(ran.out + &ran.err).contains(['\x1b', '\x07']));
    assert_eq!(site.get(1, "/etc/site.conf"), before.replace("60", "10").replace("= 1", "= 0"));
    assert_eq!((site.inside(1, look), site.get(2, MODULES)), (attributes.clone(), HOSTILE.into()));
    assert_eq!(
        site.lab.ssh(2, &format!("cat {TIMEOUT}; ls /tmp /etc/nhc | grep -v :")),
        "60\nnhc.conf\n\n"
    );

    assert_eq!(site.kilter("undo last", 0), ["verified", "verified"]);
    assert_eq!((site.get(1, "/etc/site.conf"), site.inside(1, look)), (before.into(), attributes));
    assert_eq!(site.lab.ssh(2, &format!("cat {TIMEOUT} {MODULES}; ls -A /etc/nhc")), "7\nold\n");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_later_change_is_overwritten_neither_by_apply_nor_by_undo() {
    let site = Site::up(2);
    let (before, later) = ("vm.swappiness = 60\n", "vm.swappiness = 60\nvm.swappiness = 33\n");
    site.plan(
        &[1, 2].map(|node| (node, edit(TUNING, Some(before), Some(1), "vm.swappiness = 10"))),
    );
    site.put(1, TUNING, later);
    site.put(2, TUNING, before);
    let outcomes = site.kilter("apply plan.json", 1);
    assert_outcome(&outcomes[0], "skipped", "changed since the plan was made");
    assert_eq!(outcomes[1], "verified");
    site.put(2, TUNING, later);
    assert_outcome(&site.kilter("undo last", 1)[0], "skipped", "changed since the run wrote it");
    assert_eq!([site.get(1, TUNING), site.get(2, TUNING)], [later, later]);
}
