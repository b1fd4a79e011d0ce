//! Stored requests for nodes, those of jobs, and Slurm's accounts under watch.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::process::Stdio;

use serde_json::{Value, json};

use crate::support::{Home, Ran, Running, SlurmLab, SshLab, project, until};

const LAB: &str = "-i slurm:head -F ssh_config --rules site";

fn start_watcher(home: &Home, nodes: &str) -> Running {
    Running(home.command(&format!("watch {nodes}")).stdout(Stdio::null()).spawn().unwrap())
}

/// The lab, with every node as its one sshd. That sees this machine, which must count for nothing.
fn lab_over_ssh(home: &Home, settings: &str) -> SlurmLab {
    let lab = SlurmLab::take();
    lab.enrol("alice", "bio");
    lab.serve_ssh(home);
    let config = home.read("ssh_config").replace("Host head", "Host *\nHostKeyAlias head");
    home.write("ssh_config", config);
    for file in ["config/probes", "config/fixes"] {
        home.write(&format!("site/{file}.toml"), "");
    }
    home.write("config/kilter/config.toml", format!("{settings}\n[polling]\nhot_celsius = 150\n"));
    lab
}

/// For what takes a command to see.
#[track_caller]
fn eventually(what: &str, mut holds: impl FnMut() -> bool) {
    until(what, || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        holds()
    });
}

fn listed(home: &Home, nodes: &str) -> Value {
    home.kilter(&format!("request list {nodes} --json")).json()["requests"].clone()
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_stored_request_keeps_its_node_from_a_stream_and_a_watcher_replaces_a_hot_one() {
    let (home, lab) = (Home::new(), SshLab::up(2));
    let nodes = lab.nodes();
    let request = |line: &str| home.kilter(&format!("request {line} {nodes} --json"));
    let stream = |options: &str, line: Value| {
        let input = fs::File::open(home.write("input", line.to_string())).unwrap();
        let mut discover = home.command(&format!("discover {nodes} {options}"));
        Ran::from(discover.stdin(input).output().unwrap()).json()["requests"].clone()
    };
    let opened = request("open 1 --name a --user alice").exits(0).json();
    assert_eq!(opened["requests"][0]["nodes"], json!(["node0001"]));
    assert_eq!(stream("", json!({"request": "b", "nodes": 1}))["b"]["nodes"], json!(["node0002"]));

    let watcher = start_watcher(&home, &nodes);
    fs::write(lab.node_path(1, "sys/class/hwmon/hwmon0/temp1_input"), "99000\n").unwrap();
    eventually("the request to move", || listed(&home, &nodes)[0]["nodes"] == json!(["node0002"]));
    drop(watcher);
    assert_eq!(stream("--keep", json!({"request": "a", "event": "release"})), json!({}));
    assert_eq!(listed(&home, &nodes), json!([]));
    request("open 2").refuses(&["not a Slurm job", "--name"]);
    request("open feature=a100 --name a").refuses(&["how many nodes"]);
    request("open 1 --name 'a b'").refuses(&["not a name that Slurm can take"]);
}

#[test]
fn the_first_stored_requests_still_open_and_newer_ones_are_left_alone() {
    let home = Home::new();
    let stored = fs::read_to_string(project("tests/fixtures/requests-v1.json")).unwrap();
    let path = "state/kilter/demo/demo-8/requests.json";
    home.write(path, &stored);
    let shown = home.kilter("request list --demo=8").exits(1).out;
    for part in [
        "2 cpus>=8 same:rack",
        "none      cn[03-04]",
        "bob/chem",
        "waits: no node has feature=a100",
    ] {
        assert!(shown.contains(part), "no {part} in:\n{shown}");
    }
    let newer = stored.replace(r#""version":1"#, r#""version":2"#);
    home.write(path, &newer);
    home.kilter("request release --name mpi --demo=8").refuses(&["newer Kilter"]);
    assert_eq!(home.read(path), newer);
}

#[test]
fn select_leaves_out_what_jobs_hold_unless_it_is_told_otherwise() {
    let home = Home::new();
    let held = |options: &str| {
        let shown =
            home.kilter(&format!("select -n 1 --prefer cool --demo=48 --json {options}")).json();
        shown["left_out"].as_array().unwrap().iter().any(|it| it["reason"] == "held by jobs")
    };
    assert_eq!([held(""), held("--busy")], [true, false]);
}

const JOB: &str = r#"#!/bin/sh -e
reservation=$(./kilter request open 1 'cpus>=8' 'feature!=a100')
inside="sbatch --wait -A bio -p dear --reservation=$reservation --exclusive --mem=0"
$inside -N 1 --wrap 'squeue -h -j $SLURM_JOB_ID -O tres-alloc: >first'
./kilter request grow 1
$inside -N 2 --wrap 'srun printenv SLURMD_NODENAME | sort | xargs >second'
./kilter request grow 1 --wait 0 --json >third || true
until [ -e enough ]; do sleep 0.2; done
sbatch --hold -A bio -p dear --reservation=$reservation --wrap true
"#;

/// A partition with weights, which no other test must find.
struct DearPartition<'a>(&'a SlurmLab);

impl Drop for DearPartition<'_> {
    fn drop(&mut self) {
        self.0.sh("scancel -p dear");
        self.0.wait_for("squeue -h", "");
        self.0.sh("scontrol delete PartitionName=dear");
    }
}

/// The watcher is started anew for each step, which spares waiting for it to read the queue again.
#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_job_asks_for_nodes_within_its_limits_and_runs_work_on_them() {
    let home = Home::new();
    let lab = lab_over_ssh(&home, "org = 'org.toml'");
    let org = "version = 1\n[unit.bio]\nusers = ['alice']\nset = { 'tres.billing' = 40 }\n";
    home.write("config/kilter/org.toml", org);
    lab.sh("scontrol create PartitionName=dear Nodes=n[1-6] TRESBillingWeights=CPU=1.5,Mem=4G");
    let _partition = DearPartition(&lab);
    let allow = |until: &str| {
        home.kilter(&format!("allow reservations --until {until} --reason test --yes {LAB}"))
            .exits(0)
    };
    let (binary, own) = (env!("CARGO_BIN_EXE_kilter"), |name| lab.home("alice", name));
    fs::hard_link(binary, own("kilter"))
        .or_else(|_| fs::copy(binary, own("kilter")).map(drop))
        .unwrap();
    fs::write(own("job.sh"), JOB).unwrap();
    let submit = "runuser -u alice -- sbatch --parsable -A bio -p dear -w n1 -t 10 --comment mine -o log job.sh";
    let job = lab.sh(&format!("cd {}; {submit}", own("").display()));
    let read = |name| fs::read_to_string(own(name)).unwrap_or_default();
    let watch_once_asked_for = |nodes: usize| {
        let asked = format!("squeue -h -j {job} -o %k | grep -c '^mine .*\"nodes\":{nodes}'");
        lab.wait_for(
            &format!("{asked} || cat {} 2>/dev/null | grep error", own("log").display()),
            "1",
        );
        start_watcher(&home, LAB)
    };
    let reserved = "scontrol -o show reservation | grep -o ' Nodes=[^ ]*\\| Users=[^ ]*' | xargs";

    let watcher = watch_once_asked_for(1);
    let reason = || listed(&home, LAB)[0]["reason"].as_str().unwrap_or_default().to_owned();
    eventually("the want of an approval", || reason().starts_with("no approval"));
    allow("8m");
    until("work on one node", || read("first").contains("billing"));
    assert!(read("first").contains("billing=15"), "{}", read("first"));
    drop(watcher);
    let watcher = watch_once_asked_for(2);
    until("work on two nodes", || !read("second").is_empty());
    assert_eq!(read("second"), "n2 n3\n");
    drop(watcher);

    allow("1h");
    let watcher = watch_once_asked_for(3);
    eventually("the limit", || listed(&home, LAB)[0]["wanted"] == 3);
    let request = &listed(&home, LAB)[0];
    let reason = request["reason"].as_str().unwrap();
    assert!(
        reason.contains("limit is 40") && reason.ends_with("32 in use, and it needs 15"),
        "{reason}"
    );
    assert_eq!(json!([request["user"], request["job"]]), json!(["alice", job]));
    assert!(read("third").contains(r#""status":"waiting""#), "{}", read("third"));
    assert_eq!(lab.sh(reserved), "Nodes=n[2-3] Users=alice");
    assert_eq!(request["reserved"], json!(["n2", "n3"]));
    // Though it waits, its reservation now lasts as long as the job may.
    let ends =
        format!("(scontrol show reservation; scontrol show job {job}) | grep -o 'EndTime=[^ ]*'");
    lab.wait_for(&format!("{ends} | uniq | wc -l"), "1");
    let status = || home.kilter(&format!("status {LAB} --json")).json()["problems"].clone();
    let differs = || status().as_array().unwrap().iter().any(|it| it["kind"] == "accounts");
    eventually("the limit that Slurm lacks to be a problem", differs);
    drop(watcher);

    fs::write(own("enough"), "").unwrap();
    lab.wait_for("squeue -h -o %T", "PENDING");
    home.kilter(&format!("org plan {LAB} -o plan.json"));
    home.kilter(&format!("apply plan.json {LAB} --yes")).exits(0);
    assert!(!differs());
    let _watcher = start_watcher(&home, LAB);
    lab.wait_for(reserved, "Nodes=n2 Users=alice");
    lab.sh("scancel -p dear");
    lab.wait_for(reserved, "");
    assert_eq!(listed(&home, LAB), json!([]));
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_spawn_just_after_an_apply_writes_a_plan_that_can_be_applied() {
    let home = Home::new();
    let lab = lab_over_ssh(&home, "");
    let mut stream = home.command(&format!("discover {LAB} --user alice -o plan.json"));
    let mut stream = Running(stream.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
    let mut answers = BufReader::new(stream.0.stdout.take().unwrap()).lines();
    for (line, reserved) in [
        (
            json!({"request": "a", "nodes": 1, "needs": {"gres": "gpu:2", "cpus": ">=8"}}),
            "Nodes=n5",
        ),
        (json!({"request": "a", "event": "spawn", "nodes": 1}), "Nodes=n[5-6]"),
        (json!({"request": "a", "event": "release"}), ""),
    ] {
        writeln!(stream.0.stdin.as_ref().unwrap(), "{line}").unwrap();
        answers.next().unwrap().unwrap();
        home.kilter(&format!("apply plan.json {LAB} --yes")).exits(0);
        assert_eq!(
            lab.sh("scontrol -o show reservation | grep -o ' Nodes=[^ ]*' | xargs"),
            reserved
        );
    }
}
