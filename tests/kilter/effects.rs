//! Settings are compared and verified by their effect, on real nodes.

use rand::prelude::*;
use serde_json::json;

use crate::facts::{gather, plan, put};
use crate::support::{Home, SshLab};

const MAIN: &str = "/etc/security/limits.conf";

/// Random limits files. What Kilter says a login gets, pam_limits must give it.
#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn limits_are_those_that_pam_limits_sets() {
    let (home, lab, mut rng) = (Home::new(), SshLab::up(1), rand_pcg::Pcg64::seed_from_u64(3));
    let service = "auth sufficient pam_permit.so\nsession required pam_limits.so\n";
    lab.ssh(1, &put("/etc/pam.d/runuser", service));
    lab.ssh(1, "echo plain:x:4242:4242::/:/bin/sh >> /etc/passwd");
    for _ in 0..8 {
        let mut script = put(MAIN, "* - fsize 900\n");
        for name in ["b", "a", "B"] {
            let lines = (0..rng.random_range(0..3)).map(|_| {
                let kind = ["soft", "HARD", "-", "both"].choose(&mut rng).unwrap();
                let value = ["-1", "Infinity", "70", "080k", "90#why", "many"].choose(&mut rng);
                format!(" *\t{kind} Fsize {}\n", value.unwrap())
            });
            script +=
                &put(&format!("/etc/security/limits.d/{name}.conf"), &String::from_iter(lines));
        }
        let login = "/usr/sbin/runuser -u plain -- bash -c 'ulimit -Sf; ulimit -Hf'";
        let given = lab.ssh(1, &format!("{script} {login}"));
        let facts = gather(&home, &lab.nodes()).remove(0);
        let said = ["soft", "hard"].map(|kind| &*facts[&format!("limits/*/{kind}/fsize")]);
        assert_eq!(Vec::from_iter(given.lines()), said, "{script}");
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_line_that_a_later_file_overrides_is_not_verified() {
    let (home, lab) = (Home::new(), SshLab::up(6));
    let (nodes, later) = (lab.nodes(), "/etc/security/limits.d/zz.conf");
    lab.ssh(2, &put(MAIN, "* soft memlock -1\n* HARD memlock infinity\n"));
    lab.ssh(3, &put(MAIN, "* - memlock 64\n"));
    let steps = plan(&home, &nodes)["steps"].take();
    assert_eq!(
        (steps.as_array().unwrap().len(), &steps[0]["target"]),
        (1, &json!({"node": "node0003"}))
    );
    lab.ssh(3, &put(later, "* hard memlock 32\n"));
    let ran = home.kilter(&format!("apply plan.json {nodes} --yes --json")).exits(1);
    assert!(ran.out.contains("zz.conf:1 makes it 32"), "{ran:?}");
    home.kilter(&format!("undo {} {nodes} --yes", ran.json()["run"])).exits(0);
    assert_eq!(lab.ssh(3, &format!("cat {MAIN}")), "* - memlock 64\n");

    plan(&home, &nodes);
    home.kilter(&format!("apply plan.json {nodes} --yes")).exits(0);
    home.kilter(&format!("drift {nodes}")).exits(0);
}

#[test]
fn intentions_and_recordings_that_quote_lines_keep_their_meaning() {
    let home = Home::new();
    let lines = (1..=8).map(|n| {
        let memlock = ["64", "-1", "unlimited"][n.min(3) - 1];
        let facts = json!({"limits/*/-/memlock": memlock, "sysctl/net.ipv4.tcp_fastopen": "1027"});
        format!(
            "{}\n",
            json!({"node": format!("n{n}"), "time": "2026-01-05T03:00:00Z", "facts": facts})
        )
    });
    home.write("old.jsonl", lines.collect::<String>());
    let intend =
        |key, value| format!("[[intend]]\nkey = '{key}'\nvalue = '{value}'\nreason = 'r'\n");
    let intent =
        [intend("limits/*/-/memlock", "infinity"), intend("sysctl/net.ipv4.tcp_fastopen", "0x403")];
    home.write("intent.toml", intent.concat());
    let report = home.kilter("drift --from old.jsonl --intent intent.toml --json").exits(1).json();
    let findings = report["findings"].as_array().unwrap();
    assert_eq!(findings.len(), 2, "{report}");
    assert!(
        findings.iter().all(|it| it["nodes"] == json!(["n1"]) && it["expected"] == "unlimited")
    );
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_node_whose_gpus_do_not_answer_is_found_and_not_selected() {
    let (home, lab) = (Home::new(), SshLab::up(4));
    let nodes = lab.nodes();
    for node in 1..=4 {
        let body = match node {
            3 => "echo 'Driver/library version mismatch'; exit 18",
            _ => "echo '0, H100, 550.90, 96.00, Enabled, Disabled, Enabled, Default, 700.00, 16'",
        };
        let program = put("/home/bin/nvidia-smi", &format!("#!/bin/sh\n{body}\n"));
        let path = put("/home/.bashrc", "PATH=/home/bin:$PATH\n");
        lab.ssh(node, &format!("{program} {path} chmod +x /home/bin/nvidia-smi"));
    }
    let found = home.kilter(&format!("drift {nodes} --json")).exits(1).json()["findings"].take();
    assert_eq!((found.as_array().unwrap().len(), &found[0]["nodes"]), (1, &json!(["node0003"])));
    assert_eq!(found[0]["found"], "nvidia-smi exited 18: Driver/library version mismatch");
    let ran = home.kilter(&format!("select -n 3 --prefer cool=1 {nodes}")).exits(0);
    assert_eq!(ran.out.trim(), "node[0001-0002,0004]");
    assert!(ran.err.contains("failing GPU: node0003"), "{ran:?}");
    home.kilter(&format!("select -n 4 --prefer cool=1 {nodes}")).exits(1);
}
