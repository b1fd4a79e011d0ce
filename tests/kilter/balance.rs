//! A watcher under standing approvals, with real nodes and a real Slurm.

use std::fs;
use std::process::Stdio;

use crate::support::{Home, Running, SlurmLab, SshLab, until};

#[test]
#[ignore = "needs the SSH and Slurm labs"]
fn weights_follow_heat_within_the_sites_tiers_and_go_back_at_the_end() {
    let (home, nodes, slurm) = (Home::new(), SshLab::up(6), SlurmLab::take());
    slurm.serve_ssh_with(&home, &nodes);
    let kilter = |line: &str| home.command(&format!("{line} -i slurm:head -F ssh_config"));
    let run = |line: &str| crate::support::Ran::from(kilter(line).output().unwrap());
    let watch = || Running(kilter("watch").stdout(Stdio::null()).spawn().unwrap());
    let heat = |node, celsius: u32| {
        for chip in 0..2 {
            let chip = nodes.node_path(node, &format!("sys/class/hwmon/hwmon{chip}"));
            let files = chip.read_dir().unwrap().map(|it| it.unwrap().path());
            for file in files.filter(|it| it.to_str().unwrap().ends_with("_input")) {
                fs::write(file, format!("{celsius}000\n")).unwrap();
            }
        }
    };
    let weights = || -> Vec<u32> {
        slurm.sh("sinfo -hN -p main -o %w").lines().map(|it| it.trim().parse().unwrap()).collect()
    };
    let runs = |count: usize| {
        until("the runs", || {
            std::thread::sleep(std::time::Duration::from_secs(1));
            let log = run("log --approval '' --json").json();
            let ended = |it: &&serde_json::Value| it["actions"][0]["ending"] == "finished";
            log["runs"].as_array().unwrap().iter().filter(ended).count() >= count
        });
    };

    slurm.sh("scontrol update NodeName=n[5-6] Weight=2");
    heat(1, 99);
    run("allow weights --until 1h --reason trial --yes").exits(0);
    run("allow drains --until 1h --reason trial --yes").exits(0);
    let watcher = watch();
    runs(2);
    drop(watcher);
    let first = weights();
    assert!(first[1..4].iter().all(|it| *it < first[0]), "the hot node is last: {first:?}");
    assert!(first[4..].iter().all(|it| *it > first[0]), "but before the next tier: {first:?}");
    assert!(slurm.sh("sinfo -hN -p main -n n1 -o %E").starts_with("kilter watch: heat"));
    run("undo last --yes").refuses(&["no run"]);

    slurm.sh("scontrol reconfigure");
    slurm.wait_for("sinfo -hN -p main -o %w | sort -u", "1");
    let watcher = watch();
    runs(3);
    drop(watcher);
    let again = weights();
    assert!(again[1..].iter().all(|it| *it < again[0]), "{again:?}");

    slurm.sh("scontrol update NodeName=n2 Weight=500");
    run("allow weights --until 2s --reason short --yes").exits(0);
    std::thread::sleep(std::time::Duration::from_secs(2));
    let _watcher = watch();
    runs(4);
    assert_eq!(weights(), [1, 500, 1, 1, 1, 1]);
}
