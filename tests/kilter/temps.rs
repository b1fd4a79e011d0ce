//! `kilter temps` and `kilter gather`.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use crate::support::{Home, SshLab, project};

/// n1 cools and loses a core's sensor, n2 is hot but long unheard, n3 and n4 are down.
fn recorded() -> Home {
    let sensor = |kind: &str, celsius: Value| json!({"kind": kind, "socket": 0, "index": 0, "celsius": celsius});
    let odd =
        json!({"kind": "other", "celsius": 99, "label": "=A1 \"x\"\u{1b}[2J", "source": "/x"});
    let lines = [
        (
            "n1",
            "02:00",
            json!({"sensors": [sensor("package", json!(90)), sensor("core", json!(91))]}),
        ),
        ("n2", "02:00", json!({"sensors": [sensor("package", json!(85.5)), odd]})),
        ("n3", "02:00", json!({"sensors": [sensor("package", json!(99))], "busy": 4})),
        ("n1", "03:00", json!({"sensors": [sensor("package", json!(55))], "cpus": 8, "busy": 2})),
        (
            "n1",
            "03:00",
            json!({"sensors": [sensor("core", Value::Null), sensor("gpu", json!(70))]}),
        ),
        ("n3", "03:00", json!({"error": "connection timed out"})),
        ("n4", "03:00", json!({"error": "connection timed out"})),
    ];
    let lines = lines.map(|(node, time, mut line)| {
        (line["node"], line["time"]) = (json!(node), json!(format!("2026-01-05T{time}:00Z")));
        format!("{line}\n")
    });
    let home = Home::new();
    home.write("r.jsonl", lines.concat());
    home
}

#[test]
fn the_table_names_the_hottest_and_folds_the_unreachable() {
    assert_eq!(
        recorded().kilter("temps --from r.jsonl").exits(1).out,
        "\
NODE  CPU °C  HOTTEST             GPU °C  BUSY  NOTE
n1    55.0    socket 0 package 0  70.0    2/8   1 sensor failed
n2    85.5    socket 0 package 0  -       -     60m old, hot

2 of 4 nodes answered (recorded, as of 2026-01-05T03:00:00Z)
hottest: n2 at 85.5 °C
80 °C or more: n2
unreachable: n[3-4]: connection timed out
stale: n2
"
    );
}

#[test]
fn json_keeps_each_sensor_with_its_own_time_and_failures_apart() {
    let home = recorded();
    let nodes = &home.kilter("temps --from r.jsonl --json").exits(1).json()["nodes"];
    let celsius: Vec<_> = (0..4).map(|at| nodes[at]["celsius"].as_f64()).collect();
    assert_eq!(celsius, [Some(55.0), Some(85.5), None, None]);
    assert_eq!(nodes[0]["failed_sensors"][0]["kind"], "core");
    assert_eq!(nodes[1]["sensors"][0]["time"], "2026-01-05T02:00:00Z");
    assert_eq!((&nodes[2]["sensors"], &nodes[2]["busy"]), (&json!([]), &Value::Null));
    home.kilter("temps --from r.jsonl -w n1").exits(0);
    assert_eq!(home.kilter("temps --from r.jsonl -w n2 --json").exits(1).err, "stale: n2\n");
}

#[test]
fn exports_leave_the_unknown_out_and_text_inert() {
    let home = recorded();
    let csv = home.kilter("temps --from r.jsonl --format csv").exits(1).out;
    assert!(
        csv.contains("\nn1,2026-01-05T03:00:00Z,55,socket 0 package 0,70,8,2,,,,,,,\n"),
        "{csv}"
    );
    assert!(csv.ends_with("\nn4,,,,,,,,,connection timed out,,,,\n"), "{csv}");
    let csv = home.kilter("temps --from r.jsonl --format csv --sensors").exits(1).out;
    assert!(csv.contains(r#","'=A1 ""x""\u{1b}[2J",99,"#), "{csv}");
    let metrics = home.kilter("temps --from r.jsonl --format prometheus").exits(1).out;
    assert!(metrics.contains(r#"label="=A1 \"x\"\\u{1b}[2J",source="/x"} 99"#), "{metrics}");
    let of_n4: Vec<_> = metrics.lines().filter(|line| line.contains("n4")).collect();
    assert_eq!(of_n4, [r#"kilter_node_up{node="n4"} 0"#]);
    assert!(!metrics.contains(r#"kilter_sensor_temperature_celsius{node="n1",kind="core""#));
}

#[test]
fn bad_options_and_settings_are_refused_and_spare_the_file() {
    let home = recorded();
    let before = home.read("r.jsonl");
    home.kilter("gather --from r.jsonl -o r.jsonl").refuses(&["no nodes to ask"]);
    home.kilter("gather --demo=4 -o r.jsonl --interval NaN").refuses(&["0 to 86400"]);
    home.kilter("gather --demo=4 -o r.jsonl --rounds 0").refuses(&["--rounds"]);
    home.kilter("gather --demo=4 -o nowhere/r.jsonl").refuses(&["cannot write nowhere/r.jsonl"]);
    home.kilter("temps --from r.jsonl --json --format csv").refuses(&["either"]);
    home.write("config/kilter/config.toml", "[polling]\nround_seconds = 0\n");
    home.kilter("gather --demo=4 -o r.jsonl").refuses(&["config.toml:2", "0.1 to 86400"]);
    assert_eq!(home.read("r.jsonl"), before);
}

fn lines(home: &Home) -> Vec<Value> {
    let text = std::fs::read_to_string(home.path("r.jsonl")).unwrap_or_default();
    text.lines().skip(1).map_while(|line| serde_json::from_str(line).ok()).collect()
}

#[test]
fn a_gathered_recording_has_labels_facts_and_heat_and_replays() {
    let home = Home::new();
    let wrote = home.kilter("gather --demo=8 -o r.jsonl --rounds 2 --interval 0 --json").json();
    let lines = lines(&home);
    assert_eq!(wrote["lines"], lines.len());
    assert!(lines.iter().all(|line| line["labels"]["rack"].is_string()));
    let last = lines.iter().rfind(|line| line["error"].is_null()).unwrap();
    assert!(last["facts"]["sysctl/vm.swappiness"].is_string());
    let node = last["node"].as_str().unwrap();
    let replayed = home.kilter(&format!("temps --from r.jsonl -w {node} --json")).exits(0).json();
    let first = &replayed["nodes"][0]["sensors"][0];
    assert!(first["celsius"].is_f64());
    for field in ["celsius", "source", "label", "cpus"] {
        assert_eq!(first[field], last["sensors"][0][field]);
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn every_layout_reads_right_over_ssh() {
    let cases: Vec<Value> = (std::fs::read_dir(project("tests/cases/sensors")).unwrap())
        .map(|file| serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap())
        .collect();
    let lab = SshLab::up(cases.len());
    for (node, case) in (1..).zip(&cases) {
        std::fs::remove_dir_all(lab.node_path(node, "sys/class")).unwrap();
        for (name, text) in case["files"].as_object().unwrap() {
            let path = lab.node_path(node, &name[1..]);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            match case["unreadable"][name].as_str() {
                Some("HANG") => {
                    assert!(Command::new("mkfifo").arg(path).status().unwrap().success())
                }
                Some(_) => std::fs::create_dir(path).unwrap(),
                None => std::fs::write(path, text.as_str().unwrap()).unwrap(),
            }
        }
    }
    let read = Home::new().kilter(&format!("temps --json {}", lab.nodes())).exits(1).json();
    let readings = |sensors: &Value| {
        let fields = ["source", "kind", "socket", "celsius", "crit", "cpus"];
        let sensors = sensors.as_array().unwrap().iter();
        let mut all: Vec<_> = sensors.map(|sensor| fields.map(|f| sensor[f].to_string())).collect();
        all.sort();
        all
    };
    for (at, case) in cases.iter().enumerate() {
        assert_eq!(readings(&read["nodes"][at]["sensors"]), readings(&case["expect"]));
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_recording_follows_a_node_through_a_reboot_that_renumbers_its_sensors() {
    let (lab, home) = (SshLab::up(2), Home::new());
    let line =
        format!("gather -o r.jsonl --only temps --rounds 1200 --interval 0.2 {}", lab.nodes());
    let mut gather = home.command(&line).stderr(Stdio::null()).spawn().unwrap();
    let until = |holds: fn(&Value) -> bool| {
        let deadline = Instant::now() + Duration::from_secs(90);
        while !lines(&home).iter().any(|line| line["node"] == "node0002" && holds(line)) {
            assert!(Instant::now() < deadline, "{:?}", lines(&home).last());
            std::thread::sleep(Duration::from_millis(200));
        }
    };
    until(|line| line["sensors"].is_array());
    lab.stop(2);
    until(|line| line["error"].is_string());
    let hwmon = lab.node_path(2, "sys/class/hwmon");
    std::fs::rename(hwmon.join("hwmon0"), hwmon.join("hwmon7")).unwrap();
    std::fs::write(hwmon.join("hwmon7/temp1_input"), "77000\n").unwrap();
    std::fs::write(lab.node_path(2, "sysctl/kernel/random/boot_id"), "again\n").unwrap();
    lab.start(2);
    until(|line| line.to_string().contains("hwmon7"));
    let pid = rustix::process::Pid::from_child(&gather);
    rustix::process::kill_process(pid, rustix::process::Signal::INT).unwrap();
    assert_eq!(gather.wait().unwrap().code(), Some(1));
    let node = &home.kilter("temps --from r.jsonl --json").exits(0).json()["nodes"][1];
    assert_eq!(node["celsius"], 77.0);
    assert!(!node.to_string().contains("hwmon0"), "{node}");
}

#[test]
fn failed_and_absurd_readings_in_a_recording_are_unknown() {
    let home = Home::new();
    let readings = [r#"0,"fault":"EIO""#, "-273", "61000", "61"];
    let line = |(at, reading)| {
        format!(
            r#"{{"node":"n{at}","time":"2026-01-05T03:00:00Z","sensors":[{{"kind":"package","celsius":{reading}}}]}}"#
        )
    };
    home.write("r.jsonl", readings.iter().enumerate().map(line).collect::<Vec<_>>().join("\n"));
    let nodes = home.kilter("temps --from r.jsonl --json").json()["nodes"].clone();
    assert_eq!(
        [0, 1, 2, 3].map(|at| nodes[at]["celsius"].as_f64()),
        [None, None, None, Some(61.0)]
    );
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn over_ssh_hot_compares_with_the_inventory_and_doctor_advises_a_node_without_sensors() {
    let (home, lab) = (Home::new(), SshLab::up(8));
    lab.stop(8);
    std::fs::remove_dir_all(lab.node_path(7, "sys/class/hwmon")).unwrap();
    std::fs::write(lab.node_path(1, "sys/class/hwmon/hwmon0/temp1_input"), "97000\n").unwrap();
    home.write("hosts.txt", "node[0001-0008]\n");
    let options = format!("--json -i hosts.txt -F {}", lab.path("ssh_config").display());
    let found = home.kilter(&format!("hot -w node0001 {options}")).exits(1).json();
    assert!(found["incidents"][0]["above_peers"].as_f64() > Some(20.0), "{found}");
    assert_eq!(found["unknown"], json!({}));
    let found = home.kilter(&format!("doctor -w node0007 {options}")).json();
    assert!(found["groups"][0]["sensor_advice"].is_string(), "{found}");
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_chip_that_hangs_on_every_input_does_not_hide_the_other_socket() {
    let (home, lab) = (Home::new(), SshLab::up_with(1, &[("LAB_CORES", "8")]));
    home.write("config/kilter/config.toml", "[timeouts]\nsensor_seconds = 1.5\n");
    let input = |chip: usize, channel: usize| {
        lab.node_path(1, &format!("sys/class/hwmon/hwmon{chip}/temp{channel}_input"))
    };
    for path in (1..=9).map(|channel| input(0, channel)) {
        std::fs::remove_file(&path).unwrap();
        rustix::fs::mkfifoat(rustix::fs::CWD, &path, rustix::fs::Mode::RUSR).unwrap();
    }
    std::fs::write(input(1, 9), "92000\n").unwrap();
    assert_eq!(
        home.kilter(&format!("temps --json {}", lab.nodes())).json()["nodes"][0]["celsius"],
        92.0
    );
}
