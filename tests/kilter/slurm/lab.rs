//! Driving a real Slurm.

use std::process::Stdio;

use serde_json::{Value, json};

use super::says;
use crate::support::{Home, Ran, SlurmLab};

/// Writes `plan.json`, for the Slurm that `kilter` reaches. Each step is an id, what it comes after
/// and its action.
pub fn plan(home: &Home, kilter: impl Fn(&str) -> Ran, steps: &[(&str, &[&str], Value)]) {
    let node = kilter("queue --json").json()["nodes"][0]["node"].as_str().unwrap().to_owned();
    kilter(&format!("drain {node} --reason x -o plan.json")).exits(0);
    let mut plan: Value = serde_json::from_str(&home.read("plan.json")).unwrap();
    plan["steps"] = Value::from_iter(steps.iter().cloned().map(|(id, after, mut action)| {
        action["kind"] = "slurm".into();
        json!({
            "id": id, "target": "controller", "subject": id, "after": after, "action": action,
            "survives_reboot": true,
        })
    }));
    home.write("plan.json", plan.to_string());
}

fn submit(node: &str, script: &str, waits: Value) -> Value {
    let job = json!({
        "name": "a|b\n$(c)", "user": "alice", "account": "bio", "nodes": [node], "cpus": 2,
        "exclusive": false, "bind": [], "script": format!("#!/bin/sh\n{script}\n"),
    });
    json!({ "do": "submit", "job": job, "waits": waits })
}

fn needs(steps: &[&str]) -> Value {
    let steps = Value::from_iter(steps.iter().map(|step| json!({ "step": step })));
    json!({ "all": { "succeeded": steps, "ended": [] } })
}

fn release() -> Value {
    json!({ "do": "release" })
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn the_queue_is_read_whatever_jobs_are_called() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.sh(
        "sbatch -J 'a|b\n7|c\x1b[2J' -p gpu -w n5 -c 3 --mem=300 --gres=gpu:1 --wrap 'sleep 300'
            sbatch -J \"$(printf 'caf\\351')\" -H -a 1-2 -x n1 --exclusive -t 90 --wrap true",
    );
    lab.wait_for("squeue -h -t r -o %N", "n5");
    let mut filtered = lab.command(&home, "queue --json");
    let queue = Ran::from(filtered.env("SQUEUE_USERS", "bob").output().unwrap()).exits(0).json();
    let [running, task, _] = &queue["jobs"].as_array().unwrap()[..] else { panic!("{queue}") };
    let picked = |it: &Value, keys: &str| Value::from_iter(keys.split(' ').map(|k| it[k].clone()));
    assert_eq!(
        picked(running, "name cpus memory_mb gpus nodes"),
        json!(["a|b\n7|c\x1b[2J", 3, 300, 1, ["n5"]])
    );
    assert_eq!(picked(task, "reason excluded limit_minutes"), json!(["JobHeldUser", ["n1"], 90]));
    assert_eq!(
        picked(&queue["nodes"][4], "state free_cpus free_memory_mb free_gpus sockets features"),
        json!(["mixed", 5, 700, 1, 2, ["a100"]])
    );
    assert!(!lab.kilter(&home, "queue").exits(0).out.contains('\x1b'));
    says(&lab.kilter(&home, "hosts -i slurm -w @gpu").exits(0), &["n[5-6]"]);
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_drain_keeps_other_reasons_and_its_undo_lifts_only_its_own() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    let reasons = || lab.sh("sinfo -hN -p main -t drain,down -o '%N %E'");
    lab.sh("scontrol update NodeName=n1 State=DRAIN Reason=disk");
    lab.kilter(&home, "drain n[1-4] --reason '\"fan\" $(x)|3' -o plan.json").exits(0);
    lab.sh("scontrol update NodeName=n2 State=DRAIN Reason=cable");
    lab.kilter(&home, "apply plan.json --yes --large-drain").exits(0);
    assert_eq!(reasons(), "n1 disk\nn2 cable\nn3 \"fan\" $(x)|3\nn4 \"fan\" $(x)|3");
    lab.sh("scontrol update NodeName=n3 State=DRAIN Reason=memory");
    says(&lab.kilter(&home, "undo last --yes").exits(1), &["drained for: memory"]);
    assert_eq!(reasons(), "n1 disk\nn2 cable\nn3 memory");

    lab.kilter(&home, "undrain n[1-3] --yes").exits(0);
    assert_eq!(reasons(), "");
    lab.kilter(&home, "undo last --yes --large-drain").exits(0);
    assert_eq!(reasons(), "n1 disk\nn2 cable\nn3 memory");

    lab.stop("n6");
    lab.sh("scontrol update NodeName=n6 State=DOWN Reason=dead");
    lab.kilter(&home, "drain n6 --reason fan --yes --large-drain").exits(0);
    assert!(reasons().ends_with("n6 dead; fan"));
    lab.kilter(&home, "undo last --yes").exits(0);
    assert_eq!(lab.sh("sinfo -hN -p main -n n6 -o '%T %E' | tr -d '*'"), "down dead");
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn weights_are_set_undone_and_missed_after_a_reconfigure() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    let weights = || lab.sh("scontrol -o show node n[1-3] | grep -o 'Weight=[0-9]*' | xargs");
    let weigh = |node, to| json!({ "do": "set-weight", "node": node, "from": 1, "to": to });
    let steps = [
        ("a", &[][..], weigh("n1", 123_456_789)),
        ("b", &[], weigh("n2", 9)),
        ("c", &[], weigh("n3", 9)),
    ];
    plan(&home, |line| lab.kilter(&home, line), &steps);
    lab.kilter(&home, "apply plan.json --yes").exits(0);
    assert_eq!(weights(), "Weight=123456789 Weight=9 Weight=9");
    lab.kilter(&home, "queue").exits(0);
    lab.kilter(&home, "undo last --yes -w n3").exits(0);
    assert_eq!(weights(), "Weight=123456789 Weight=9 Weight=1");
    lab.sh("scontrol reconfigure");
    let erased = &lab.kilter(&home, "queue --json").exits(1).json()["erased_weights"];
    assert_eq!(*erased, json!({ "n1": 123_456_789, "n2": 9 }));
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_pinned_job_runs_there_and_a_cancelled_one_is_gone() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    let id = lab.sh("sbatch --parsable -H -J 'x|y' --wrap 'sleep 300'");
    let job = json!({ "id": id, "user": "root", "name": "x|y" });
    let pin = json!({ "do": "pin", "job": job, "from": [], "to": ["n4"] });
    plan(&home, |line| lab.kilter(&home, line), &[("pin", &[], pin)]);
    lab.kilter(&home, "apply plan.json --yes").exits(0);
    lab.kilter(&home, "undo last --yes").exits(0);
    assert_eq!(lab.sh("squeue -h -o '[%n]'"), "[]");
    lab.kilter(&home, "apply plan.json --yes").exits(0);
    lab.sh(&format!("scontrol release {id}"));
    lab.wait_for("squeue -h -t r -o %N", "n4");
    says(&lab.kilter(&home, "undo last --yes").exits(1), &["the job is running"]);

    plan(
        &home,
        |line| lab.kilter(&home, line),
        &[("c", &[], json!({ "do": "cancel", "job": job }))],
    );
    says(&lab.kilter(&home, "apply plan.json --yes").exits(0), &["cannot be taken back"]);
    lab.wait_for(&format!("squeue -h -t all -j {id} -o %T"), "CANCELLED");
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn submitted_jobs_run_in_order_where_and_as_whom_the_plan_says() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.enrol("alice", "bio");
    let cpu: u32 = lab.sh("taskset -pc $$ | grep -o '[0-9]*$'").parse().unwrap();
    let note = "echo $(id -un) $SLURM_JOB_ACCOUNT $SLURMD_NODENAME $SLURM_CPUS_ON_NODE $TZ >>log";
    let mut bound =
        submit("n4", "taskset -pc $$ | grep -o '[^ ]*$' >>log; sleep 300", needs(&["join", "c"]));
    (bound["job"]["exclusive"], bound["job"]["bind"]) = (true.into(), json!([cpu]));
    let either = json!({ "any": [{ "step": "fails" }, { "step": "b" }] });
    let steps = [
        ("fails", &[][..], submit("n1", "exit 1", needs(&[]))),
        ("b", &[], submit("n2", note, needs(&[]))),
        ("c", &["b"], submit("n3", note, needs(&["b"]))),
        ("never", &["fails"], submit("n1", "echo never >>log", needs(&["fails"]))),
        ("join", &["fails", "b"], submit("n4", "", either)),
        ("bound", &["join", "c"], bound),
        ("release", &["fails", "b", "c", "never", "join", "bound"], release()),
    ];
    plan(&home, |line| lab.kilter(&home, line), &steps);
    lab.kilter(&home, "apply plan.json --yes").exits(0);
    // TZ is in the admin's environment, which must not reach the job.
    let log = format!("cat {}", lab.home("alice", "log").display());
    lab.wait_for(&log, &format!("alice bio n2 2\nalice bio n3 2\n{cpu}"));
    lab.kilter(&home, "undo last --yes").exits(0);
    lab.wait_for("squeue -h", "");
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn one_impossible_job_cancels_its_whole_group() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.enrol("alice", "bio");
    let mut huge = submit("n2", "", needs(&[]));
    huge["job"]["cpus"] = 64.into();
    let steps = [
        ("a", &[][..], submit("n1", "touch ran", needs(&[]))),
        ("huge", &[], huge),
        ("release", &["a", "huge"], release()),
    ];
    plan(&home, |line| lab.kilter(&home, line), &steps);
    lab.kilter(&home, "apply plan.json --yes").exits(1);
    says(&lab.kilter(&home, "log last"), &["cancelled, since not all"]);
    assert_eq!(lab.sh("squeue -h"), "");
    assert!(!lab.home("alice", "ran").exists());
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_submission_cut_short_by_kill_9_is_resumed_and_runs_once() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.enrol("alice", "bio");
    let steps = [
        ("a", &[][..], submit("n1", "echo a >>log", needs(&[]))),
        ("b", &["a"], submit("n1", "echo b >>log", needs(&["a"]))),
        ("release", &["a", "b"], release()),
    ];
    plan(&home, |line| lab.kilter(&home, line), &steps);
    // An sbatch that submits the second job, and then never answers.
    let bin = lab.home("alice", "bin").display().to_string();
    let sbatch = "#!/bin/sh\ncase $* in *--dependency*) /usr/bin/sbatch \"$@\" >/dev/null; exec sleep 60;; esac\n\
                  exec /usr/bin/sbatch \"$@\"\n";
    home.write("sbatch", sbatch);
    lab.sh(&format!(
        "mkdir {bin}; ln -s /usr/bin/sinfo /usr/bin/squeue /usr/bin/scontrol {bin}; install {} {bin}",
        home.path("sbatch").display()
    ));
    home.write("config/kilter/config.toml", format!("[slurm]\nbin = {bin:?}\n"));
    let mut apply = lab.command_noting_pid(&home, "apply plan.json --yes");
    let mut apply = apply.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
    lab.wait_for("squeue -h -o %A | wc -l", "2");
    lab.sh(&format!("kill -9 {}", home.read("pid")));
    apply.wait().unwrap();

    home.write("config/kilter/config.toml", "");
    lab.kilter(&home, "resume last --yes").exits(0);
    lab.wait_for("squeue -h", "");
    assert_eq!(std::fs::read_to_string(lab.home("alice", "log")).unwrap(), "a\nb\n");
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn accounts_are_added_changed_moved_and_deleted_and_all_comes_back() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.sh("sacctmgr -i add qos high
            sacctmgr -i add account bio Fairshare=30 GrpTRES=cpu=4,node=2 MaxJobs=5
            sacctmgr -i add account old Parent=bio GrpJobs=7 Description='cells | genes'
            sacctmgr -i add user alice Account=old MaxSubmit=3
            sacctmgr -i add user alice Account=bio");
    // Where a move leaves stale lineages, the bare record of `uni` outlasts the undo.
    let dump = || {
        lab.sh("sacctmgr -nP show assoc wopl format=account,user,parentname,share,grptres,maxjobs,\
                maxwall,qos,grpjobs,maxsubmit | sort
                sacctmgr -nP show account | grep -v '^uni|'; sacctmgr -nP show user")
    };
    let before = dump();
    let set = |account, user: Value, from: Value, to: Value| json!({ "do": "set-association", "holder": { "account": account, "user": user }, "from": from, "to": to });
    let bio = json!({ "parent": "root", "limits": {
        "fairshare": { "shares": 30 }, "grp_tres": { "cpu": 4, "node": 2 }, "max_jobs": 5,
    }});
    let moved = json!({ "parent": "uni", "limits": {
        "grp_tres": { "cpu": 8, "mem": 1536 }, "max_wall_minutes": 1500, "qos": ["high"],
    }});
    let old = json!({ "parent": "bio", "others": {
        "GrpJobs": "7", "Description": "cells | genes", "Organization": "bio",
    }});
    let alice = json!({ "others": { "MaxSubmit": "3", "DefaultAccount": "old" } });
    let null = || Value::Null;
    let steps = [
        ("uni", &[][..], set("uni", null(), null(), json!({ "parent": "root" }))),
        ("bio", &["uni"], set("bio", null(), bio, moved.clone())),
        (
            "bob",
            &["bio"],
            set("bio", "bob".into(), null(), json!({ "limits": { "fairshare": "parent" } })),
        ),
        ("alice", &[], set("old", "alice".into(), alice, null())),
        ("old", &["alice"], set("old", null(), old, null())),
    ];
    plan(&home, |line| lab.kilter(&home, line), &steps);
    let run = lab.kilter(&home, "apply plan.json --yes --json").exits(0).json()["run"].clone();
    let after = dump();
    for line in ["bio||uni|1|cpu=8,mem=1.50G||1-01:00:00|high||", "bio|bob||parent", "alice|bio|"] {
        assert!(after.contains(line) && !after.contains("old"), "no {line} in {after}");
    }

    let cycle = set("uni", null(), json!({ "parent": "root" }), json!({ "parent": "bio" }));
    let steps = [("cycle", &[][..], cycle), ("full", &[], set("bio", null(), moved, null()))];
    plan(&home, |line| lab.kilter(&home, line), &steps);
    lab.kilter(&home, "apply plan.json --yes").exits(1);
    says(&lab.kilter(&home, "log last"), &["which is below it", "still holds user"]);
    assert_eq!(dump(), after);

    lab.kilter(&home, &format!("undo {run} --yes")).exits(0);
    assert_eq!(dump(), before);
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_reservation_is_made_updated_and_deleted_and_each_is_undone() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    let shown =
        || lab.sh("scontrol -o show res | grep -oE ' (Nodes|Users|Accounts)=[^ ]*' | xargs");
    let end = jiff::Timestamp::now() + jiff::SignedDuration::from_hours(2);
    let held = |nodes: Value, users: Value, accounts: Value| {
        json!({
            "name": "kilter-a", "nodes": nodes, "users": users, "accounts": accounts,
            "start": "2020-01-01T00:00:00Z", "end": end,
        })
    };
    let states = [
        (Value::Null, ""),
        (held(json!(["n1"]), json!(["alice"]), json!([])), "Nodes=n1 Users=alice Accounts=(null)"),
        (
            held(json!(["n2", "n3"]), json!([]), json!(["root"])),
            "Nodes=n[2-3] Users=(null) Accounts=root",
        ),
        (Value::Null, ""),
    ];
    lab.enrol("alice", "bio");
    let mut runs = Vec::new();
    for [(from, before), (to, after)] in states.array_windows() {
        let step = json!({ "do": "set-reservation", "from": from, "to": to });
        plan(&home, |line| lab.kilter(&home, line), &[("r", &[], step)]);
        let run = lab.kilter(&home, "apply plan.json --yes --json").exits(0).json()["run"].clone();
        assert_eq!(shown(), *after);
        runs.push((run, before));
    }
    for (run, before) in runs.into_iter().rev() {
        lab.kilter(&home, &format!("undo {run} --yes")).exits(0);
        assert_eq!(shown(), *before);
    }
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn slurm_is_driven_over_ssh_and_a_plan_is_tied_to_its_controller() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    lab.serve_ssh(&home);
    let remote = |line: &str| home.kilter(&format!("{line} -F ssh_config"));
    remote("drain @gpu -x n6 --reason 'a b' -i slurm:head --yes").exits(0);
    assert_eq!(lab.sh("sinfo -hN -p main -t drain -o '%N %E'"), "n5 a b");
    home.write("hosts.toml", "slurm = \"head\"\n[[hosts]]\nnodes = \"n[1-6]\"\n");
    remote("undrain n5 -i hosts.toml -o plan.json").exits(0);
    home.write("plan2.json", home.read("plan.json").replace("cluster lab", "cluster other"));
    remote("apply plan2.json -i hosts.toml --yes").refuses(&["cluster other", "cluster lab"]);
    remote("apply plan.json -i hosts.toml --yes").exits(0);
    assert_eq!(lab.sh("sinfo -hN -t drain"), "");
}
