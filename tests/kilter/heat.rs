//! `kilter hot` and `kilter place`.

use std::fmt::Write;

use serde_json::{Value, json};

use crate::support::{Home, SlurmLab, Terminal, project};

/// One rack of 12 over half an hour. n03's fan fails, n10 goes stale, n11 has no sensor, n12 is down.
fn rack(home: &Home) -> &'static str {
    let mut lines = String::new();
    for (minute, node) in (0..30).flat_map(|minute| (1..=12).map(move |node| (minute, node))) {
        let busy = if minute >= 26 { 0 } else { (minute / 3 + node) % 3 * 4 };
        let celsius = 36 + node % 4 + 4 * busy + if node == 3 && minute >= 24 { 45 } else { 0 };
        let sensor = |socket, celsius| json!({ "kind": "package", "socket": socket, "celsius": celsius, "crit": 100 });
        let mut line = json!({
            "node": format!("n{node:02}"), "time": format!("2026-01-05T03:{minute:02}:00Z"),
            "labels": { "rack": "r1", "slot": node.to_string(), "partition": if node == 9 { "fat" } else { "main" } },
            "facts": { "hw/memory_kb": "8192000", "hw/gpus": if node == 8 { "2" } else { "0" } },
            "cpus": 8, "busy": busy, "sensors": [sensor(0, celsius), sensor(1, celsius - 4)],
        });
        match node {
            10 if minute > 10 => continue,
            11 => line["sensors"] = json!([]),
            12 if minute > 20 => line["error"] = "no route to host".into(),
            _ => {}
        }
        writeln!(lines, "{line}").unwrap();
    }
    home.write("rack.jsonl", lines);
    "--from rack.jsonl"
}

fn place(home: &Home, jobs: Value, options: &str) -> Value {
    home.write("jobs.json", json!({ "jobs": jobs }).to_string());
    home.kilter(&format!("place jobs.json --json {} {options}", rack(home))).json()
}

#[test]
fn hot_names_the_cause_and_what_it_could_not_judge() {
    let home = Home::new();
    let found = home.kilter(&format!("hot --json {}", rack(&home))).exits(1).json();
    let [incident] = &found["incidents"].as_array().unwrap()[..] else { panic!("{found}") };
    assert_eq!((&incident["cause"], &incident["nodes"]), (&json!("fan"), &json!(["n03"])));
    assert!(
        incident["because"][0]["source"].as_str().unwrap().starts_with("rules/heat/triage.mln:")
    );
    assert_eq!(
        found["unknown"],
        json!({ "stale": ["n10"], "no CPU sensor": ["n11"], "unreachable": ["n12"] })
    );
    home.kilter("hot --from rack.jsonl -w n[04-09]").exits(0);
    let profile = &home.kilter("hot --profiles --json --from rack.jsonl").json()["profiles"][0];
    assert!((profile["rise"].as_f64().unwrap() - 32.0).abs() < 1.0, "{profile}");
}

/// A first look at three racks of eight at full load. `change` edits each node's line.
fn room(home: &Home, change: impl Fn(usize, &mut Value)) {
    let line = |node: usize| {
        let sensor = |socket| json!({ "kind": "package", "socket": socket, "celsius": 60 + node % 3, "crit": 100 });
        let mut line = json!({
            "node": format!("n{node:02}"), "time": "2026-01-05T03:00:00Z", "cpus": 8, "busy": 8,
            "labels": { "rack": format!("r{}", node / 8) }, "sensors": [sensor(0), sensor(1)],
        });
        change(node, &mut line);
        format!("{line}\n")
    };
    home.write("room.jsonl", (0..24).map(line).collect::<String>());
}

fn causes(home: &Home, options: &str) -> Vec<(String, usize)> {
    let found = home.kilter(&format!("hot --json --from room.jsonl {options}")).exits(1).json();
    let cause = |it: &Value| {
        (it["cause"].as_str().unwrap().to_owned(), it["nodes"].as_array().unwrap().len())
    };
    found["incidents"].as_array().unwrap().iter().map(cause).collect()
}

fn stored_rules(home: &Home, version: &str, names: &[&str]) {
    for name in names {
        let stored = std::fs::read_to_string(project(&format!("tests/fixtures/{version}/{name}")));
        home.write(&format!("rules/heat/{name}"), stored.unwrap());
    }
}

fn heat_problems(home: &Home) -> Vec<Value> {
    let all = home.kilter("status --json --from room.jsonl").json();
    all["problems"].as_array().unwrap().iter().filter(|it| it["kind"] == "heat").cloned().collect()
}

#[test]
fn busy_nodes_are_one_line_and_leave_the_status_0() {
    let home = Home::new();
    room(&home, |node, line| line["sensors"][0]["celsius"] = (82 + node % 3).into());
    let said = home.kilter("hot --from room.jsonl").exits(0).out;
    assert!(said.contains("Simply busy, no fault shows: 24 nodes, up to 84°C on n02."), "{said}");
    assert!(heat_problems(&home).is_empty());
}

#[test]
fn a_warm_room_is_one_critical_problem_and_place_warns_of_it() {
    let (home, mut lines) = (Home::new(), String::new());
    for (minute, node) in (0..16).flat_map(|minute| (0..16).map(move |node| (minute, node))) {
        let line = json!({
            "node": format!("n{node:02}"), "time": format!("2026-01-05T03:{minute:02}:00Z"),
            "labels": { "rack": format!("r{}", node / 8) }, "cpus": 8, "busy": 4, "watts": 300,
            "inlet": if minute < 13 { 18 } else { 25 },
            "sensors": [{ "kind": "package", "socket": 0, "celsius": 55 + node % 3 }],
        });
        writeln!(lines, "{line}").unwrap();
    }
    home.write("room.jsonl", lines);
    assert_eq!(causes(&home, ""), [("room".to_owned(), 16)]);
    assert_eq!(Vec::from_iter(heat_problems(&home).iter().map(|it| &it["severity"])), ["critical"]);
    home.write("jobs.json", r#"{"jobs":[{"name":"j"}]}"#);
    for options in ["jobs.json", "jobs.json --json", "--weights -o plan.json"] {
        let said = home.kilter(&format!("place {options} --from room.jsonl"));
        assert!(said.status != Some(0), "{said:?}");
        assert!((said.out + said.err.as_str()).contains("The room is short of cooling (16 nodes)"));
    }
    let mut console = Terminal::open(&home, "--from room.jsonl", (80, 24));
    console.sees("room cooling").press("5").press("\r").press("o").sees("job file");
    console.press("jobs.json\r").sees("The room is short of cooling").press("q").exits(0);
}

#[test]
fn a_room_that_throttles_is_never_busy_even_under_a_sites_older_rules() {
    let home = Home::new();
    room(&home, |_, line| {
        line["cooling"] = json!({ "fans": [], "throttles": 900, "throttling": true });
    });
    assert_eq!(causes(&home, ""), [("room".to_owned(), 24)]);
    assert_eq!(causes(&home, "-w n03"), [("room".to_owned(), 1)]);
    stored_rules(&home, "heat-v2", &["triage.mln", "fitness.mln"]);
    assert_eq!(causes(&home, "--rules rules"), [("room".to_owned(), 24)]);
    stored_rules(&home, "heat-v1", &["fitness.mln"]);
    assert_eq!(causes(&home, "--rules rules"), [("room".to_owned(), 24)]);
    stored_rules(&home, "heat-v1", &["triage.mln"]);
    assert_eq!(causes(&home, "--rules rules"), vec![("cooling".to_owned(), 8); 3]);
}

#[test]
fn a_chosen_node_is_judged_by_its_peers_and_reported_alone() {
    let home = Home::new();
    room(&home, |node, line| match node {
        8..16 => (0..2).for_each(|socket| line["sensors"][socket]["celsius"] = 84.into()),
        23 => line["error"] = "no route to host".into(),
        _ => {}
    });
    assert_eq!(causes(&home, "-w n09"), [("rack".to_owned(), 1)]);
    let said = home.kilter("hot --from room.jsonl -w n09").out;
    assert!(said.contains("also on 7 peers, not chosen: n[08,10-15]"), "{said}");
    assert_eq!(causes(&home, "-w n09 -x n[00-08,10-23]"), [("busy".to_owned(), 1)]);
    home.kilter("hot --from room.jsonl -w n01").exits(0);
    let profiles = home.kilter("hot --profiles --json --from room.jsonl -w n01").exits(0).json();
    assert_eq!(
        (&profiles["profiles"][0]["peers"], &profiles["profiles"][1]),
        (&json!(22), &Value::Null)
    );
    home.write("jobs.json", r#"{"jobs":[{"name":"j"}]}"#);
    let placed = home.kilter("place jobs.json --json --from room.jsonl -w n09").json();
    assert_eq!(placed["left_out"].as_object().unwrap().len(), 1);
    assert!(placed["left_out"].to_string().contains("short of cooling"), "{placed}");
}

#[test]
fn only_the_peers_history_shows_that_a_chosen_node_rose_with_its_rack() {
    let (home, mut lines) = (Home::new(), String::new());
    for (minute, node) in (0..30).flat_map(|minute| (0..8).map(move |node| (minute, node))) {
        let celsius = 50 + (minute + node) % 2 + if minute >= 24 { 16 } else { 0 };
        let line = json!({
            "node": format!("n{node}"), "time": format!("2026-01-05T03:{minute:02}:00Z"),
            "labels": { "rack": "r1" }, "cpus": 8, "busy": 4,
            "sensors": [{ "kind": "package", "socket": 0, "celsius": celsius }],
        });
        writeln!(lines, "{line}").unwrap();
    }
    home.write("room.jsonl", lines);
    assert_eq!(causes(&home, "-w n3"), [("rack".to_owned(), 1)]);
}

#[test]
fn one_node_of_the_demos_warm_rack_is_the_racks_in_hot_and_in_the_console() {
    let home = Home::new();
    let found = home.kilter("hot --demo=120 -w cn050 --json").exits(1).json();
    let incident = &found["incidents"][0];
    assert_eq!((&incident["cause"], &incident["nodes"]), (&json!("rack"), &json!(["cn050"])));
    assert_eq!((&found["incidents"][1], &found["unknown"]), (&Value::Null, &json!({})));
    Terminal::open(&home, "--demo=120 -w cn050", (80, 24)).sees("rack cooling").press("q").exits(0);
}

#[test]
fn a_blind_socket_and_a_gpu_that_is_unread_or_at_its_limit_are_named() {
    let home = Home::new();
    room(&home, |node, line| match node {
        1 => line["sensors"][1] = json!({ "kind": "package", "socket": 1, "fault": "denied" }),
        2 => line["sensors"][1] = json!({ "kind": "gpu", "index": 3, "fault": "GPU is lost" }),
        3 => line["sensors"][1] = json!({ "kind": "gpu", "index": 0, "celsius": 87, "crit": 87 }),
        _ => {}
    });
    let unknown = |options| {
        home.kilter(&format!("hot --json --from room.jsonl {options}")).exits(1).json()["unknown"]
            .clone()
    };
    assert_eq!(unknown(""), json!({ "failed CPU sensor": ["n01"], "unread GPU": ["n02"] }));
    assert_eq!(causes(&home, ""), [("gpu".to_owned(), 1)]);
    // Stored rules know nothing of GPUs.
    stored_rules(&home, "heat-v2", &["triage.mln", "fitness.mln"]);
    assert_eq!(unknown("--rules rules")["GPU at its limit"], json!(["n03"]));
    for command in ["hot", "temps"] {
        let said =
            |node| home.kilter(&format!("{command} --from room.jsonl -w {node}")).exits(1).out;
        assert!(said("n01").contains("n01: socket 1 package: denied"), "{}", said("n01"));
        assert!(said("n02").contains("n02: gpu 3: GPU is lost"), "{}", said("n02"));
    }
    let mut console = Terminal::open(&home, "--from room.jsonl", (80, 24));
    console.sees("failed CPU sensor: n01; unread GPU: n02").press("q").exits(0);
}

#[test]
fn a_rack_is_a_rack_in_any_letter_case() {
    let home = Home::new();
    let line = format!("hot --json {}", rack(&home));
    let usual = home.kilter(&line).json();
    home.write("rack.jsonl", home.read("rack.jsonl").replace("\"rack\"", "\"Rack\""));
    assert_eq!(
        (&usual["incidents"][0]["rack"], &usual),
        (&json!("r1"), &home.kilter(&line).json())
    );
}

#[test]
fn the_demo_shows_a_fan_and_a_rack_with_their_users_at_first_start() {
    let found = Home::new().kilter("hot --demo=120 --json").exits(1).json();
    let incidents = found["incidents"].as_array().unwrap();
    assert!(incidents.iter().any(|incident| incident["throttling"] != json!([])), "{found}");
    let causes: Vec<_> = incidents
        .iter()
        .map(|it| (it["cause"].as_str().unwrap(), it["nodes"].as_array().unwrap().len()))
        .collect();
    assert_eq!(causes[..2], [("fan", 1), ("rack", 40)], "{found}");
    assert!(incidents[0]["users"][0].is_string());
}

#[test]
fn only_fit_nodes_with_known_temperatures_get_jobs() {
    let jobs = (0..10).map(|n| json!({ "name": format!("j{n}"), "cpus": 8 })).collect();
    let answer = place(&Home::new(), jobs, "");
    let mut nodes: Vec<_> = answer["placements"]
        .as_array()
        .unwrap()
        .iter()
        .map(|it| it["nodes"][0].as_str().unwrap())
        .collect();
    nodes.sort_unstable();
    assert_eq!(nodes, ["n01", "n02", "n04", "n05", "n06", "n07", "n08", "n09"]);
    assert_eq!(answer["unplaced"], json!(["j8", "j9"]));
}

#[test]
fn partition_gpus_and_memory_are_respected_and_the_cooler_socket_chosen() {
    let jobs = json!([
        { "name": "fat", "cpus": 2, "partition": "fat" }, { "name": "gpu", "gpus": 2 },
        { "name": "big", "memory_mb": 9_000 }, { "name": "wide", "nodes": 2, "gpus": 1 },
    ]);
    let answer = place(&Home::new(), jobs, "");
    assert_eq!(
        answer["placements"][0]["seats"],
        json!([{ "node": "n09", "sockets": [1], "cpus": [] }])
    );
    assert_eq!(answer["placements"][1]["nodes"], json!(["n08"]));
    assert_eq!(answer["reasons"]["big"], "there is no usable node known to have 9000 MB free");
    assert_eq!(answer["reasons"]["wide"], "there are not 2 usable nodes with 1 GPU free");
}

#[test]
fn a_site_changes_fitness_in_its_rules_and_hears_of_its_slips() {
    let home = Home::new();
    let model = "Candidate(node)\nLabel(node, name, value)\nFit(node)\n-2 Candidate(n) ^ Fit(n)\n5 Label(n, \"slot\", \"6\") ^ Fit(n)\n";
    home.write("rules/heat/fitness.mln", model);
    assert_eq!(
        place(&home, json!([{ "name": "j" }]), "--rules rules")["placements"][0]["nodes"],
        json!(["n06"])
    );
    home.write("rules/heat/fitness.mln", model.replace("Candidate", "Candidat"));
    home.kilter("hot --from rack.jsonl --rules rules").refuses(&["fitness.mln:1:1", "`Candidate`"]);
    let checked = home.kilter("rules check --rules rules");
    assert!(
        checked.status != Some(0)
            && (checked.out + checked.err.as_str()).contains("fitness.mln:1:1")
    );
}

#[test]
fn an_organizations_limit_holds_a_job_back_and_is_named() {
    let home = Home::new();
    home.write("org.toml", "[unit.bio]\nset = { cpus = 10 }\n");
    let jobs = [("roomless", 9), ("first", 6), ("second", 6)];
    let jobs = jobs.map(|(name, cpus)| json!({ "name": name, "cpus": cpus, "account": "bio" }));
    let answer = place(&home, json!(jobs), "--org org.toml");
    assert_eq!(answer["unplaced"], json!(["roomless", "second"]), "{answer}");
    assert!(answer["reasons"]["second"].as_str().unwrap().contains("org.toml:2"), "{answer}");
}

#[test]
fn bad_job_files_are_refused_with_their_place() {
    let home = Home::new();
    for (text, words) in [
        ("[[jobs]]\nname = 'a'\ncpus = 0\n", "jobs.toml:3:8"),
        ("[[jobs]]\nname = 'a'\ncpu = 4\n", "unknown field `cpu`"),
        ("{\"jobs\": [{\"name\": \"a\"},\n{\"name\": \"a\"}]}", "two jobs are called"),
        ("version = 2\njobs = []\n", "newer Kilter"),
    ] {
        home.write("jobs.toml", text);
        home.kilter("place jobs.toml --demo=4").refuses(&[words]);
    }
}

#[test]
fn the_example_job_file_makes_a_plan_and_the_day_is_called_simulated() {
    let (home, jobs) = (Home::new(), project("hosts/jobs.toml"));
    let planned = home.kilter(&format!("place {} --demo=96 --submit -o plan.json", jobs.display()));
    assert!(planned.out.contains("submit align as akim"), "{planned:?}");
    let day = home.kilter(&format!("place --simulate-day {}", rack(&home))).exits(1);
    assert!(day.err.contains("Not judged, unreachable: n12"), "{day:?}");
    assert!(day.out.starts_with("A simulated day") && day.out.contains("first-fit"), "{}", day.out);
}

#[test]
fn paged_for_heat_the_rack_is_found_explained_drained_and_copied() {
    for size in [(80, 24), (200, 50)] {
        let home = Home::new();
        let mut terminal = Terminal::open(&home, "--demo=120", size);
        terminal.sees("fan or heat sink").sees("r02 (40 nodes)").sees("rack cooling");
        terminal
            .press("i")
            .sees("1 node marked")
            .press("i")
            .sees("40 nodes marked")
            .sees("jobs of");
        terminal.press("D").sees("heat: rack cooling").press("\r").sees("nothing has run");
        // Most of a partition: the question comes twice.
        terminal.press("A").sees("Type the number").press("40\r").sees("Drain that many?");
        terminal.press("drain\r").sees("finished");
        terminal.press("1").sees("(heat: rack").press("y").sees("copied 40 nodes: cn[041-080]");
        terminal.press("u").sees("undrain").sees("nothing has run").press("q").exits(0);
        let nodes = home.kilter("queue --nodes --demo=120").out;
        assert!(nodes.contains("heat: rack cooling"), "{nodes}");
    }
}

/// Gives the lab's nodes an sshd and two cores each. n1 is the coolest, and on each CPU 1 is cooler.
fn give_sensors(lab: &SlurmLab, home: &Home) -> &'static str {
    lab.serve_ssh(home);
    let folder = home.path("").display().to_string();
    for node in 1..=6 {
        let set =
            |path: &str, text: String| drop(home.write(&format!("n{node}/{path}"), text + "\n"));
        set("class/hwmon/hwmon0/name", "coretemp".into());
        set("cpu/online", "0-1".into());
        for (channel, label, less) in [(1, "Package id 0", 0), (2, "Core 0", 0), (3, "Core 1", 5)] {
            set(&format!("class/hwmon/hwmon0/temp{channel}_label"), label.into());
            set(
                &format!("class/hwmon/hwmon0/temp{channel}_input"),
                format!("{}000", 50 + 2 * node - less),
            );
        }
        for cpu in 0..2 {
            set(&format!("cpu/cpu{cpu}/topology/physical_package_id"), "0".into());
            set(&format!("cpu/cpu{cpu}/topology/core_id"), cpu.to_string());
        }
    }
    home.write("node.sh", format!(
        "mount --bind {folder}$1/class /sys/class && mount --bind {folder}$1/cpu /sys/devices/system/cpu &&\n\
         exec /usr/sbin/sshd -i -f {folder}sshd_config\n"
    ));
    let proxy =
        format!("Host n?\nHostKeyAlias head\nProxyCommand unshare -m sh {folder}node.sh %n\n");
    home.write(
        "ssh_config",
        proxy + home.read("ssh_config").replace("Host head", "Host n?").as_str(),
    );
    "-F ssh_config -w n[1-6]"
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn on_a_real_slurm_jobs_run_where_the_plans_said() {
    let (home, lab) = (Home::new(), SlurmLab::take());
    let nodes = give_sensors(&lab, &home);
    let kilter = |line: &str| lab.kilter(&home, &format!("{line} {nodes}"));
    lab.enrol("alice", "bio");
    lab.sh("scontrol update NodeName=n1 State=DRAIN Reason=spare");

    // Submitted, to the coolest node that is not drained, and bound to its cooler core.
    home.write(
        "job.sh",
        "#!/bin/sh\necho $SLURMD_NODENAME $(id -un) $(taskset -cp $$ | cut -d: -f2) >where\n",
    );
    home.write("jobs.toml", "user = 'alice'\naccount = 'bio'\njobs = [{ name = 'a|b', cpus = 1, exclusive = true, script = 'job.sh' }]\n");
    kilter("place jobs.toml --submit --yes").exits(0);
    lab.wait_for(&format!("cat {}", lab.home("alice", "where").display()), "n2 alice 1");

    // Pinned while it waits its turn behind a wide job, to the node that Slurm would take last.
    lab.sh("scontrol update NodeName=n5 Weight=9");
    let submit = |options: &str| {
        lab.sh(&format!(
            "runuser -u alice -- sbatch --parsable -A bio -p gpu -o /dev/null --mem=10 {options}"
        ))
    };
    let running = submit("-w n6 -t 10 --wrap 'sleep 600'");
    lab.wait_for(&format!("squeue -h -j {running} -o %T"), "RUNNING");
    let wide = submit("-N 2 --exclusive -t 60 --wrap true");
    let job = submit("-J \"$(printf 'x|y\\nz')\" -t 600 --wrap true");
    lab.wait_for(&format!("squeue -h -j {job} -o %r"), "Priority");
    let pinned = kilter("place --pin --yes").exits(1);
    assert!(
        pinned.err.contains(&format!("pin job {job} of alice"))
            && pinned.err.contains(&format!("job {wide} wrap is not placed")),
        "{pinned:?}"
    );
    lab.sh(&format!("scancel {wide} {running}"));
    lab.wait_for(&format!("sacct -nPX -j {job} -o state,nodelist"), "COMPLETED|n5");

    kilter("place --weights --yes").exits(0);
    let weights = lab.sh("sinfo -hN -p main -o %w");
    let weights: Vec<u32> = weights.lines().map(|it| it.parse().unwrap()).collect();
    assert!(weights.is_sorted() && weights[0] < weights[5], "{weights:?}");
    lab.sh("scontrol reconfigure");
    lab.wait_for("sinfo -hN -o %w | sort -u", "1");
    assert!(kilter("place").err.contains("has lost the weights"));
}

#[test]
fn a_preference_decides_between_nodes_of_like_heat() {
    let home = Home::new();
    let line = |node: usize| {
        let sensors = [json!({ "kind": "package", "socket": 0, "celsius": 40 })];
        let metrics = json!({ "flops": if node == 3 { 900 } else { 500 }, "io": if node == 2 { 900 } else { 500 } });
        let line = json!({ "node": format!("n{node}"), "time": "2026-01-05T03:00:00Z", "cpus": 32, "busy": 0, "sensors": sensors, "metrics": metrics });
        format!("{line}\n")
    };
    home.write("r.jsonl", (1..=4).map(line).collect::<String>());
    home.write("j.json", r#"{"jobs":[{"name":"j","cpus":8,"nodes":1}]}"#);
    for (metric, node) in [("flops", "n3"), ("io", "n2")] {
        let placed =
            home.kilter(&format!("place j.json --from r.jsonl --prefer {metric}=1 --json")).json();
        assert_eq!(placed["placements"][0]["nodes"], json!([node]));
    }
}

#[test]
fn a_node_judges_its_own_heat_as_the_whole_fleet_would() {
    let hot = |options: &str| Home::new().kilter(&format!("hot --json --demo=200 {options}"));
    let all = hot("").json();
    let faults = all["incidents"].as_array().unwrap().iter().filter(|it| it["cause"] != "busy");
    let faults: Vec<_> = faults.collect();
    assert!(faults.len() >= 2, "{all}");
    for incident in faults {
        let own = hot(&format!("--node {}", incident["worst"])).exits(1).json();
        assert_eq!(own["incidents"][0]["cause"], incident["cause"], "{own}");
        assert_eq!(own["incidents"][0]["nodes"], json!([incident["worst"]]));
        assert!(own["peers"].as_array().unwrap().len() <= 36, "{own}");
    }
    hot("--node cn001").exits(0);
    hot("--node elsewhere").refuses(&["elsewhere is not among"]);
}
