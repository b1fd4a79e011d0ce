//! `kilter job` and `kilter notice`, on the demo and on a real Slurm.

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::support::{Home, SlurmLab, until};

/// The failing fan always has a job, and has it alone.
fn on_the_hot_node(home: &Home) -> u64 {
    let job = home.kilter("queue --demo=16 -w cn02 --json").json()["jobs"][0].clone();
    let end: Timestamp = job["end"].as_str().unwrap().parse().unwrap();
    // The job must outlast the test's first look.
    if end.duration_since(Timestamp::now()).as_secs() < 20 {
        until("the next job", || Timestamp::now() > end);
        return on_the_hot_node(home);
    }
    job["job"].as_str().unwrap().parse().unwrap()
}

#[test]
fn the_demos_failing_fan_slows_its_job() {
    let home = Home::new();
    let id = on_the_hot_node(&home);
    let report = home.kilter(&format!("job {id} --demo=16 --json")).exits(1).json();
    assert_eq!((&report["slowed_by"], &report["unseen"]), (&json!("cn02"), &json!([])), "{report}");
    assert!(report["problems"].as_array().unwrap().iter().any(|it| it["kind"] == "heat"));

    home.kilter("intend sysctl/vm.swappiness 33 -w cn02 --reason trial --demo=16").exits(0);
    home.kilter("fix -w cn02 -o plan.json --demo=16");
    home.kilter("apply plan.json --yes --demo=16").exits(0);
    let report = home.kilter(&format!("job {id} --demo=16")).exits(1).out;
    assert!(report.contains("cn02: sysctl/vm.swappiness from 10 to 33"), "{report}");

    // The job before it on that node. Ids go round after a hundred jobs.
    let earlier = 3_000_000 + (id - 3_000_000 + 99 * 20_000) % 2_000_000;
    let report = home.kilter(&format!("job {earlier} --demo=16 --json")).json();
    assert_eq!(report["parts"][0]["state"], "completed");
    assert!(report["nodes"][0]["peak_celsius"].is_number(), "{report}");
    home.kilter("job 99 --demo=16").refuses(&["no job 99"]);
    home.kilter("job 'x;y' --demo=16").refuses(&["not a job id"]);
}

#[test]
fn a_drain_offers_a_notice() {
    let home = Home::new();
    home.kilter("notice cn02 --demo=16").refuses(&["cn02 is not drained yet", "reason"]);
    let drain = home.kilter("drain cn02 --demo=16 --reason 'fan 3' --dry-run").exits(0);
    let (_, offered) = drain.err.rsplit_once(": kilter ").unwrap();
    let notice = home.kilter(&format!("{} --demo=16 --read-only", offered.trim())).exits(0).out;
    let words = ["To: ", "cn02 is being taken out of service: fan 3", ") on cn02, ends by "];
    assert!(words.iter().all(|it| notice.contains(it)), "{notice}");
}

/// History for the last minutes, in which n2 throttled and n3 was not seen.
fn write_history(home: &Home) {
    let found = std::process::Command::new("find")
        .arg(home.path("state"))
        .args(["-name", "*.sqlite"])
        .output();
    let db = rusqlite::Connection::open(String::from_utf8(found.unwrap().stdout).unwrap().trim())
        .unwrap();
    let now = Timestamp::now().as_second();
    db.execute("DELETE FROM samples", []).unwrap();
    for (node, slot) in
        ["n1", "n2"].into_iter().flat_map(|it| (0..30).map(move |ago| (it, now / 10 - ago)))
    {
        let insert = "INSERT INTO samples (step, slot, node, into_slot, reached, throttling, celsius, sockets)
                      SELECT 10000, ?1, id, ?2, 1, ?3, 700, x'' FROM names WHERE name = ?4";
        db.execute(insert, rusqlite::params![slot, now % 10 * 1_000, node == "n2", node]).unwrap();
    }
}

#[test]
#[ignore = "needs the Slurm lab"]
fn real_jobs_are_explained_by_slurms_own_figures() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    // No node of this lab has an sshd.
    home.write("ssh_config", "Host *\nProxyCommand false\nIdentityAgent none\n");
    lab.sh("sacctmgr -i add account biology GrpTRES=cpu=4
            sacctmgr -i add account genomics parent=biology GrpTRES=cpu=16
            sacctmgr -i add qos short MaxJobsPU=1");
    lab.enrol("alice", "genomics");
    lab.enrol("bob", "physics");
    lab.sh("sacctmgr -i modify user bob set qos+=short
            scontrol update NodeName=n6 State=DRAIN Reason='fan 3'
            scontrol create reservation Reservation=course Users=bob Nodes=n5 Start=now+2days Duration=60");
    lab.wait_for(
        "runuser -u bob -- sbatch --test-only -q short --wrap true 2>/dev/null && echo yes",
        "yes",
    );
    let submit = |user: &str, options: &str| {
        let sbatch = format!("runuser -u {user} -- sbatch --parsable -o /dev/null -t 30");
        lab.sh(&format!("{sbatch} {options} --wrap 'sleep 600'"))
    };
    let (wide, short) =
        (submit("alice", "-w n[1-3] -N3 -J 'a|b'"), submit("bob", "-q short -w n1"));
    lab.wait_for("squeue -ht running -o %i | wc -l", "2");
    let parts = submit("bob", "-w n4 : -w n3");
    let array = submit("bob", "-w n4 --array=1-9%1");
    let waits = [
        (
            submit("alice", "-c2"),
            "AssocGrp",
            "parent biology is at 3 of 4 CPUs, and it asks for 2".into(),
        ),
        (
            submit("bob", "-q short"),
            "QOSMax",
            "user bob in QOS short is at 1 of 1 running jobs".into(),
        ),
        (
            submit("bob", "-w n6"),
            "ReqNode",
            "it needs nodes that take no jobs: n6 is drained (fan 3)".into(),
        ),
        (
            submit("bob", "-t 3-0"),
            "Partition",
            "it asks for 3d, and partition main has MaxTime=1d".into(),
        ),
        (
            submit("bob", "--reservation=course"),
            "Reserv",
            "its reservation course begins at".into(),
        ),
        (submit("bob", "-H"), "JobHeld", "its user, or a coordinator, holds it".into()),
        (array.clone(), "JobArray", "its array may run only 1 at once".into()),
        (
            submit("bob", &format!("-d afterok:{wide}")),
            "Depend",
            format!("it waits for job {wide} (running) to succeed"),
        ),
    ];
    let ask = |id: &str| lab.kilter(&home, &format!("job {id} -F ssh_config --json"));
    for (id, code, text) in &waits {
        lab.wait_for(&format!("squeue -ht pending -j {id} -o %r | grep -o ^{code}"), code);
        let waiting = ask(id).json()["waiting"][0].clone();
        assert!(waiting["reason"].as_str().unwrap().starts_with::<&str>(text), "{waiting}");
    }
    let ids = |id: &str| {
        Value::from_iter(
            ask(id).json()["parts"].as_array().unwrap().iter().map(|it| it["job"].clone()),
        )
    };
    assert_eq!(ids(&parts), json!([format!("{parts}+0"), format!("{parts}+1")]));
    assert_eq!(ids(&format!("{parts}+1")), json!([format!("{parts}+1")]));
    assert_eq!(ids(&format!("{array}_5")), json!([format!("{array}_5")]));

    let notices =
        lab.kilter(&home, "notice n[1,6] -F ssh_config --reason air --json").exits(0).json();
    let jobs = |at: usize| {
        let jobs = notices["notices"][at]["jobs"].as_array().unwrap().iter();
        Value::from_iter(jobs.map(|it| json!([it["job"], it["nodes"], it["end"].is_string()])))
    };
    assert_eq!(jobs(0), json!([[wide, ["n1"], true]]));
    assert_eq!(jobs(1), json!([[short, ["n1"], true], [waits[2].0, ["n6"], false]]));

    let report = ask(&wide).exits(1).json();
    assert_eq!(
        (&report["unseen"], &report["slowed_by"]),
        (&json!(["n1", "n2", "n3"]), &Value::Null)
    );
    write_history(&home);
    lab.sh(&format!("sleep 1; scancel {wide}"));
    lab.wait_for(&format!("sacct -nXP -j {wide} -o state | cut -c-6"), "CANCEL");
    let report = ask(&wide).exits(1).json();
    assert_eq!(
        (&report["unseen"], &report["slowed_by"]),
        (&json!(["n3"]), &json!("n2")),
        "{report}"
    );
    assert_eq!(
        (&report["parts"][0]["state"], &report["parts"][0]["name"]),
        (&json!("cancelled"), &json!("a|b"))
    );

    ask("999999").refuses(&["Slurm has no job 999999"]);
    lab.stop("slurmdbd");
    ask("999999").refuses(&["not in the queue", "no accounting"]);
}
