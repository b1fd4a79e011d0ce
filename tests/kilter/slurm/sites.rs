//! A real Slurm in the states, and with the jobs, that sites have.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::lab::plan;
use super::says;
use crate::support::{Home, SlurmLab};

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_pending_reboot_and_a_failing_state_survive_an_undo() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    let flags = |node| {
        format!("sinfo -hN -p main -n {node} -O StateComplete:80 | sed 's/+not_responding//'")
    };
    lab.sh("sbatch -N2 -w n[1-2] --exclusive --wrap 'sleep 300'");
    lab.wait_for("squeue -h -t r -o %N", "n[1-2]");
    lab.sh("scontrol reboot n[1-2]; scontrol update NodeName=n2 State=FAIL Reason=dimm");
    let before = [lab.sh(&flags("n1")), lab.sh(&flags("n2"))];
    assert_eq!(before, ["allocated+reboot_requested", "allocated+fail+reboot_requested"]);

    lab.kilter(&home, "drain n1 --reason fan --yes --large-drain").exits(0);
    lab.kilter(&home, "undo last --yes").exits(0);
    assert_eq!(lab.sh(&flags("n1")), before[0]);

    says(&lab.kilter(&home, "undrain n2 --yes").exits(0), &["State=FAIL", "not restored"]);
    assert_eq!(lab.sh(&flags("n2")), before[0]);
    lab.kilter(&home, "undo last --yes --large-drain").exits(0);
    assert_eq!(lab.sh(&flags("n2")), before[1]);
    assert_eq!(lab.sh("sinfo -hN -p main -n n2 -o %E"), "dimm");
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn only_jobs_that_kilter_understands_can_be_pinned() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    let plain = ["-c3", "-N2 -n4 -c2", "--mem=500", "--exclusive", "-pgpu --gres=gpu:1", "-a1-2"];
    let odd = [
        "--reservation=class",
        "-pmain,gpu",
        "-N1-3",
        "--exclusive=user",
        "--mincpus=5",
        "--sockets-per-node=2",
        "-pgpu -n2 --gpus-per-task=1",
        "-pgpu --gres=gpu:1 --mem-per-gpu=50",
    ];
    lab.sh("scontrol create reservation ReservationName=class Nodes=n1 Users=root StartTime=now Duration=90");
    for options in plain.iter().chain(&odd) {
        lab.sh(&format!("sbatch -H -t5 --job-name='{options}' {options} --wrap true"));
    }
    lab.sh(r"printf '#!/bin/sh\n#SBATCH -Jparts\n#SBATCH hetjob\n#SBATCH -Jparts\n' | sbatch -H");
    let queue = lab.kilter(&home, "queue --json").exits(0).json();
    let jobs = queue["jobs"].as_array().unwrap().iter();
    let jobs: BTreeMap<_, _> = jobs.map(|job| (job["name"].as_str().unwrap(), job)).collect();
    assert_eq!(jobs.len(), plain.len() + odd.len() + 1);
    for (name, job) in &jobs {
        assert_eq!(job["left_to_slurm"].is_null(), plain.contains(name), "{job}");
        assert_eq!(job["exclusive"], *name == "--exclusive", "{job}");
    }

    lab.sh("scontrol update NodeName=n3 State=DRAIN Reason=fan");
    for (name, node, words) in [
        ("--reservation=class", "n2", "a reservation"),
        ("-c3", "n3", "n3 is drained"),
        ("-c3", "n1", "reservation class takes n1"),
    ] {
        let job = json!({ "id": jobs[name]["job"], "user": "root", "name": name });
        let pin = json!({ "do": "pin", "job": job, "from": [], "to": [node] });
        plan(&home, |line| lab.kilter(&home, line), &[("pin", &[], pin)]);
        says(&lab.kilter(&home, "apply plan.json --yes").exits(1), &[words]);
    }
    assert_eq!(lab.sh("squeue -h -o %n"), "");
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_node_that_was_drained_or_taken_since_the_plan_is_not_reserved() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.sh("scontrol update NodeName=n2 State=DRAIN Reason=fan; sbatch -w n3 --wrap 'sleep 300'");
    lab.wait_for("squeue -h -t r -o %N", "n3");
    for (node, words) in [("n2", "n2 is drained"), ("n3", "n3 has been given a job")] {
        let to = json!({
            "name": "kilter-a", "nodes": ["n1", node], "users": ["root"], "accounts": [],
            "start": "2020-01-01T00:00:00Z", "end": "2037-01-01T00:00:00Z",
        });
        let step =
            json!({ "do": "set-reservation", "from": Value::Null, "to": to, "only_free": true });
        plan(&home, |line| lab.kilter(&home, line), &[("r", &[], step)]);
        says(&lab.kilter(&home, "apply plan.json --yes").exits(1), &[words]);
    }
    assert!(!lab.sh("scontrol show reservations").contains("kilter-a"));
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn switches_features_resources_and_states_choose_nodes() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.sh("scontrol update NodeName=n[2,5] State=DRAIN Reason=fan");
    home.write("hosts.toml", "[[hosts]]\nnodes = 'n[1-3]'\n[groups]\ngpu = 'n[1-2]'\n");
    for (choice, nodes) in [
        ("-i slurm -w @drained", "n[2,5]"),
        ("-i slurm -w @a100 -x @state:drained", "n6"),
        ("-i slurm -w @gres:gpu,@s1 -x @down", "n[1-3,5-6]"),
        ("-w @switch:s2&@idle", "n[4,6]"),
        ("-i hosts.toml -w @drained", "n2"),
        ("-i hosts.toml -w @gpu&@idle", "n1"),
    ] {
        let hosts = lab.kilter(&home, &format!("hosts --json {choice}")).exits(0).json();
        assert_eq!(hosts["nodeset"], nodes, "{choice}");
    }
    let hosts = lab.kilter(&home, "hosts --json -i slurm -w n5").json();
    let labels = json!({ "switch": "s2", "feature": "a100", "gres": "gpu" });
    assert_eq!(hosts["nodes"][0]["labels"], labels);
    lab.kilter(&home, "undrain @drained --yes").exits(0);
    assert_eq!(lab.sh("sinfo -hN -t drain"), "");
}
