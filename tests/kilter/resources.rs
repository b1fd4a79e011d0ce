//! `kilter sense`, `forecast`, `select` and `discover`.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::support::{Home, Ran, SlurmLab, SshLab, project, until};

/// Each line with its minute.
fn record(home: &Home, lines: impl IntoIterator<Item = (usize, Value)>) {
    let lines = lines.into_iter().map(|(minute, mut line)| {
        line["time"] = format!("2026-01-05T03:{minute:02}:00Z").into();
        format!("{line}\n")
    });
    home.write("r.jsonl", String::from_iter(lines));
}

fn fed(home: &Home, mut command: Command, input: impl AsRef<[u8]>) -> Ran {
    let input = std::fs::File::open(home.write("input", input)).unwrap();
    command.stdin(input).output().unwrap().into()
}

/// `kilter discover`, a line at a time.
struct Stream(Child, BufReader<ChildStdout>);

impl Stream {
    fn open(mut command: Command) -> Self {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(child.stdout.take().unwrap());
        Self(child, answers)
    }

    fn tell(&mut self, event: Value) -> Value {
        writeln!(self.0.stdin.as_ref().unwrap(), "{event}").unwrap();
        self.hear()
    }

    fn hear(&mut self) -> Value {
        let mut line = String::new();
        self.1.read_line(&mut line).unwrap();
        serde_json::from_str(&line).unwrap()
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        drop(self.0.stdin.take());
        self.0.wait().unwrap();
    }
}

#[test]
fn a_forecast_uses_only_earlier_rows() {
    let home = Home::new();
    let rows: Vec<_> = (0..40).map(|at| format!("{at},{}\n", at * 7 % 11)).collect();
    let forecast = |rows: &[String]| {
        home.write("t.csv", format!("time,value\n{}", rows.concat()));
        home.kilter("forecast t.csv --horizon 3 --json").exits(0).json()
    };
    let (early, whole) = (forecast(&rows[..20]), forecast(&rows));
    assert_eq!((&whole["forecasts"][0], &whole["forecasts"][20]), (&Value::Null, &early["next"]));
    let last = &whole["horizon"][2];
    assert!(last["low"].as_f64().unwrap() < last["high"].as_f64().unwrap());
    home.kilter("forecast t.csv --horizon 2h").refuses(&["number of rows"]);
    home.kilter("forecast t.csv --column valu").refuses(&["did you mean `value`"]);
}

#[test]
fn history_is_forecast_and_selection_goes_by_the_forecast() {
    let home = Home::new();
    // n1 is the faster, but for one bad measurement at the end.
    let lines = (0..30).flat_map(|minute| {
        let spiky = if minute % 7 == 1 { 100 } else { 900 };
        [("n1", spiky), ("n2", 700)].map(|(node, flops)| {
            let sensors = json!([{"kind": "package", "celsius": 61}]);
            let metrics = json!({"flops": flops});
            (
                minute,
                json!({"node": node, "metrics": metrics, "cpus": 8, "busy": 2, "sensors": sensors}),
            )
        })
    });
    record(&home, lines);
    let shown = home.kilter("forecast --from r.jsonl -w n2 --horizon 10m --json").exits(0).json();
    let series = shown["series"].as_array().unwrap().iter();
    let ends = series.map(|it| json!([it["metric"], it["steps"], it["end"]["value"]]));
    let expected = json!([["temperature", 10, 61.0], ["load", 10, 25.0], ["flops", 10, 700.0]]);
    assert_eq!(Value::from_iter(ends), expected);
    assert_eq!(home.kilter("select -n 1 --prefer flops=1 --from r.jsonl").exits(0).out, "n1\n");
}

#[test]
fn weeks_of_history_tell_monday_from_sunday_and_a_rising_node_has_a_time_to_its_limit() {
    let home = Home::new();
    // From a Monday until noon on the third Sunday. In the last hour n2 warms by 0.5 degrees a minute.
    let end = 20 * 1_440 + 720;
    let lines = (0..end - 60).step_by(30).chain((end - 60..=end).step_by(2)).flat_map(|minute: i64| {
        let is_open = (9..17).contains(&(minute / 60 % 24)) && minute / 1_440 % 7 < 5;
        let time = jiff::Timestamp::from_second(1_767_571_200 + 60 * minute).unwrap();
        [("n1", 50), ("n2", 50 + (minute + 60 - end).max(0) / 2)].map(|(node, celsius)| {
            let sensors = json!([{"kind": "package", "celsius": celsius, "crit": 95}]);
            let busy = if is_open { 8 } else { 1 };
            format!("{}\n", json!({"node": node, "time": time, "cpus": 10, "busy": busy, "sensors": sensors}))
        })
    });
    home.write("r.jsonl", String::from_iter(lines));
    let shown = home.kilter("forecast --from r.jsonl --horizon 1d --json").exits(0).json();
    let [steady, load, rising] = [0, 1, 2].map(|at| &shown["series"][at]);
    assert_eq!((&load["last"], &load["ahead_seconds"]), (&json!(10.0), &json!(86_400.0)));
    assert!((load["end"]["value"].as_f64().unwrap() - 80.0).abs() < 1.0, "{load}");
    assert_eq!(
        (&steady["rising"], &rising["rising"]["seconds_to_limit"]),
        (&Value::Null, &json!(1_800))
    );
    assert_eq!(rising["end"]["high"], 95.0);
    let said = home.kilter("forecast --from r.jsonl").exits(0).out;
    assert!(
        said.ends_with("n2 is rising 0.5°C/min, which would reach its 95°C limit in 30m\n"),
        "{said}"
    );
}

#[test]
fn selection_meets_needs_takes_a_sites_preferences_and_varies_unless_seeded() {
    let home = Home::new();
    let nodes = (1..=60).map(|at| {
        let metrics = json!({"flops": if at <= 40 { 900 } else { 600 }, "io": at / 51});
        let (metrics, error) = (Some(metrics).filter(|_| at != 2), (at == 1).then_some("down"));
        let facts = json!({"hw/gpus": (at / 57).to_string()});
        (0, json!({"node": format!("n{at}"), "metrics": metrics, "facts": facts, "error": error}))
    });
    record(&home, nodes);
    let select = |line: &str| home.kilter(&format!("select --from r.jsonl {line}"));
    let all = select("-n 38").exits(0);
    assert_eq!(all.out, "n[3-40]\n");
    assert!(
        all.err.contains("unreachable: n1\n") && all.err.contains("flops: n2\n"),
        "{}",
        all.err
    );
    assert_eq!(select("-n 4 --need 'hw/gpus>=1'").exits(0).out, "n[57-60]\n");
    assert_eq!(select("-n 5 --need 'hw/gpus>=1'").exits(1).out, "");
    let draws = |line: &str| BTreeSet::from_iter((0..3).map(|_| select(line).exits(0).out)).len();
    assert_eq!((draws("-n 19"), draws("-n 19 --seed 0")), (3, 1));

    home.write("site/performance/preferences-site.toml", "[prefer]\nStaging = { io = 2 }\n");
    home.kilter("rules check site").exits(0);
    assert_eq!(select("-n 10 --prefer staging --rules site").exits(0).out, "n[51-60]\n");
    home.write("site/performance/preferences-site.toml", "[prefer]\nodd = { io = -2 }\n");
    home.kilter("rules check site").refuses(&["preferences-site.toml:2", "from 0 up"]);
    select("-n 1 --prefer compte").refuses(&["did you mean `compute`"]);
    select("-n 1 --prefer net=1").refuses(&["kilter sense"]);
    select("-n 1 --lambda 2").refuses(&["from 0 to 1"]);
}

#[test]
fn a_named_preference_goes_by_links_once_every_node_has_one() {
    let home = Home::new();
    for (link, chosen) in [(json!({}), "n1\n"), (json!({"link": 10}), "n2\n")] {
        let mut first = json!({"node": "n1", "metrics": link});
        (first["metrics"]["flops"], first["metrics"]["net"]) = (9.into(), 900.into());
        let second = json!({"node": "n2", "metrics": {"flops": 9, "net": 500, "link": 1200}});
        record(&home, [(0, first), (0, second)]);
        assert_eq!(
            home.kilter("select -n 1 --prefer communication --from r.jsonl").exits(0).out,
            chosen
        );
    }
}

#[test]
fn the_demo_selects_by_a_jobs_past() {
    let shown = Home::new()
        .kilter("select -n 2 --prefer job:blast --busy --demo=48 --json")
        .exits(0)
        .json();
    assert!(shown["weights"]["io"].as_f64() > shown["weights"]["flops"].as_f64(), "{shown}");
}

#[test]
fn a_slow_node_is_a_finding_but_a_busy_or_unlike_one_is_not() {
    let home = Home::new();
    let line = |node: usize, product: &str, flops: usize, alone: u8| {
        let metrics = json!({"flops": flops + node, "alone": alone});
        json!({"node": format!("n{node}"), "facts": {"hw/product": product}, "metrics": metrics})
    };
    let well = (1..=12).map(|node| (0, line(node, "new", 900, 1)));
    let old = (13..=17).map(|node| (0, line(node, "old", 500, 1)));
    let later = [
        (1, line(1, "new", 500, 1)),
        (1, line(2, "new", 400, 0)),
        (1, line(3, "new", 780, 1)),
        (1, line(4, "new", 780, 1)),
        (2, line(4, "new", 780, 1)),
    ];
    record(&home, well.chain(old).chain(later));
    home.write("intent.toml", "");
    let drift = || home.kilter("drift --from r.jsonl --intent intent.toml --json");
    let findings = drift().exits(1).json()["findings"].clone();
    assert_eq!(findings.as_array().unwrap().len(), 1, "{findings}");
    assert_eq!(
        json!([findings[0]["key"], findings[0]["nodes"]]),
        json!(["performance/flops", ["n1", "n4"]])
    );
    assert!(findings[0]["because"].to_string().contains("rules/performance/slow.mln:"));
    home.write(
        "intent.toml",
        "[[accept]]\nkey = 'performance/flops'\nnodes = 'n1'\nreason = 'old'\n",
    );
    assert_eq!(drift().exits(1).json()["findings"][0]["nodes"], json!(["n4"]));
}

#[test]
fn this_machine_is_measured_and_remembered() {
    let home = Home::new();
    std::fs::create_dir(home.path("scratch")).unwrap();
    let metrics = home.kilter("sense --scratch scratch --json").exits(0).json()["metrics"].clone();
    assert!(["memory", "io"].iter().all(|name| metrics[name].as_f64().unwrap() > 0.0), "{metrics}");
    assert_eq!(home.path("scratch").read_dir().unwrap().count(), 0);
    let kept = home.kilter("forecast --local --metric flops --json").exits(0).json();
    assert_eq!(kept["series"][0]["last"], metrics["flops"]);
    home.kilter("sense --scratch nowhere").refuses(&["cannot write in nowhere"]);
    home.kilter("sense --read-only").refuses(&["read-only"]);
}

fn details(ran: &Ran) -> Vec<String> {
    let detail = |node: &Value| node["detail"].as_str().unwrap_or("measured").to_owned();
    ran.json()["nodes"].as_array().unwrap().iter().map(detail).collect()
}

#[test]
fn sensing_is_a_plan_that_passes_over_busy_dead_and_lately_measured_nodes() {
    let home = Home::new();
    let apply =
        |line: &str| details(&home.kilter(&format!("{line} --demo=12 --yes --json")).exits(1));
    home.kilter("sense --demo=12").refuses(&["nothing was changed"]);
    home.kilter("sense --demo=12 --program /bin/reboot").refuses(&["called kilter"]);
    home.kilter("sense --demo=12 --scratch tmp").refuses(&["absolute path"]);
    // The node with the failing fan is always busy.
    assert!(apply("sense -w cn02")[0].contains("--busy"));

    home.kilter("sense --demo=12 --busy -o plan.json").exits(0);
    let first = apply("apply plan.json");
    assert_eq!(first.iter().filter(|it| *it == "measured").count(), 11, "{first:?}");
    let second = apply("apply plan.json");
    assert_eq!(second.iter().filter(|it| it.contains("a moment ago")).count(), 11, "{second:?}");
    let kept = home.kilter("forecast --demo=12 -w cn01 --metric io --json").exits(0).json();
    assert_eq!(kept["series"][0]["samples"], 1);
    home.kilter("playbook plan.json --demo=12").refuses(&["measurements"]);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn kilter_is_copied_run_and_removed_and_another_architecture_is_skipped() {
    let (home, lab) = (Home::new(), SshLab::up(2));
    let sense =
        |line: &str| home.kilter(&format!("sense {} --busy --yes --json {line}", lab.nodes()));
    let scratch = lab.ssh(1, "mkdir \"$HOME/a b\"; cd \"$HOME/a b\"; pwd").trim().to_owned();
    assert_eq!(
        details(&sense(&format!("-x node0002 --scratch '{scratch}'")).exits(0)),
        ["measured"]
    );
    assert_eq!(lab.ssh(1, "ls -A \"$HOME/a b\""), "");
    let kept =
        home.kilter(&format!("forecast {} --metric memory --json", lab.nodes())).exits(1).json();
    assert!(kept["series"][0]["last"].as_f64().unwrap() > 0.0);

    let foreign = lab.ssh(2, "cd; printf %020d 0 >kilter; pwd");
    let ran = sense(&format!("-x node0001 --scratch /tmp --program {}/kilter", foreign.trim()));
    assert!(details(&ran.exits(1))[0].contains("another architecture"));
    assert!(details(&sense("-x node0001 --scratch /none").exits(1))[0].contains("No such file"));
}

/// Puts this Kilter on a node, as a shared filesystem would.
fn install(lab: &SshLab, node: usize) -> String {
    std::fs::copy(env!("CARGO_BIN_EXE_kilter"), lab.node_path(node, "home/kilter")).unwrap();
    "--program /home/kilter".to_owned()
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_link_is_measured_where_the_node_can_reach_us_and_is_unknown_elsewhere() {
    for (shut_in, detail) in
        [("0", "measured"), ("1", "measured, but not its link: error: cannot send")]
    {
        let (home, lab) = (Home::new(), SshLab::up_with(1, &[("LAB_NETNS", shut_in)]));
        let line =
            format!("sense {} {} --scratch /tmp --busy --link", lab.nodes(), install(&lab, 1));
        let said = details(&home.kilter(&format!("{line} --yes --json")).exits(0)).remove(0);
        assert!(said == detail || shut_in == "1" && said.starts_with(detail), "{said}");
        let kept = home.kilter(&format!("forecast {} --metric flops,link --json", lab.nodes()));
        let series = kept.exits(0).json()["series"].as_array().unwrap().clone();
        assert_eq!(series.len(), if shut_in == "0" { 2 } else { 1 });
        assert!(series.iter().all(|it| it["last"].as_f64().unwrap() > 0.0), "{series:?}");
    }
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_copy_that_was_cut_short_is_removed_by_undo() {
    let (home, lab) = (Home::new(), SshLab::up(1));
    let line = format!("sense {} --scratch /home --busy --yes", lab.nodes());
    let mut sensing = home.command(&line).stderr(Stdio::null()).spawn().unwrap();
    let copies = || {
        let names = lab.node_path(1, "home").read_dir().unwrap().map(|it| it.unwrap().path());
        names.filter(|folder| folder.join("kilter").exists()).count()
    };
    until("the copy to begin", || copies() == 1);
    sensing.kill().unwrap();
    sensing.wait().unwrap();
    assert_eq!(copies(), 1);
    home.kilter(&format!("undo last {} --yes", lab.nodes())).exits(0);
    assert_eq!(lab.ssh(1, "ls -A /home | grep kilter; true"), "");
}

#[test]
fn the_first_plan_of_measurements_still_runs() {
    let line = format!(
        "apply {} --demo=2 --yes --json",
        project("tests/fixtures/plan-sense-v1.json").display()
    );
    assert!(details(&Home::new().kilter(&line)).contains(&"measured".to_owned()));
}

#[test]
fn a_malformed_line_gets_an_error_and_the_stream_goes_on() {
    let home = Home::new();
    let labels = |at: usize| if at > 3 { json!({"pool": "partner"}) } else { json!({}) };
    record(&home, (1..=4).map(|at| (0, json!({"node": format!("n{at}"), "labels": labels(at)}))));
    let long = "x".repeat(200_000);
    let lines: [(&[u8], &str); 10] = [
        (b"\xef\xbb\xbf{\"request\":\"a\",\"nodes\":3}\r", ""),
        (b"", ""),
        (b"\xff{", "not a JSON object"),
        (long.as_bytes(), "at most 65536 bytes"),
        (br#"{"request":"a","nodes":1}"#, "open already"),
        (br#"{"request":"b","nodes":1,"need":{}}"#, "no `need`"),
        (br#"{"request":"a","event":"spwan"}"#, "did you mean `spawn`"),
        (br#"{"request":"a","event":"spawn","nodes":-1}"#, "from 1 up"),
        (br#"{"event":"lost","node":"n9"}"#, "not among"),
        (br#"{"event":"lost","node":"n2"}"#, ""),
    ];
    let input = lines.map(|line| line.0).join(&b'\n');
    let ran = fed(&home, home.command("discover --from r.jsonl"), input).exits(1);
    let answers: Vec<Value> = ran.out.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(answers.len(), lines.len());
    for (answer, (_, said)) in answers.iter().zip(lines) {
        let error = answer["error"].as_str().unwrap_or_default();
        assert!(error.contains(said) && error.is_empty() == said.is_empty(), "{answer}");
    }
    let expected = json!({
        "status": "served", "nodes": ["n1", "n3", "n4"], "outside": ["n4"], "pools": ["partner"], "swaps": 1,
    });
    assert_eq!(answers[9]["requests"]["a"], expected);
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn a_node_that_overheats_is_replaced_from_another_inventory_unasked() {
    let (home, lab) = (Home::new(), SshLab::up(2));
    home.write("partner.txt", "node0002\n");
    let line =
        format!("discover -w node0001 -F {} --pool partner.txt", lab.path("ssh_config").display());
    let mut stream = Stream::open(home.command(&line));
    let answer = stream.tell(json!({"request": "a", "nodes": 1}));
    assert_eq!(answer["requests"]["a"]["nodes"], json!(["node0001"]), "{answer}");
    std::fs::write(lab.node_path(1, "sys/class/hwmon/hwmon0/temp1_input"), "99000\n").unwrap();
    let answer = stream.hear();
    assert_eq!(
        (&answer["line"], &answer["requests"]["a"]["pools"]),
        (&Value::Null, &json!(["partner"]))
    );
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn applying_the_plan_makes_updates_and_deletes_a_reservation() {
    let (home, lab) = (Home::new(), SlurmLab::take());
    lab.enrol("alice", "bio");
    lab.serve_ssh(&home);
    // Every node is the lab's one sshd.
    let config = home.read("ssh_config").replace("Host head", "Host *\nHostKeyAlias head");
    home.write("ssh_config", config);
    lab.sh("scontrol update NodeName=n1 State=drain Reason=test");
    // That sshd sees this machine's files and sensors, which must count for nothing.
    home.write("site/config/probes.toml", "");
    home.write("site/config/fixes.toml", "");
    home.write("config/kilter/config.toml", "[polling]\nhot_celsius = 150\n");
    let cluster = "-i slurm:head -F ssh_config --rules site";
    let discover = format!("discover {cluster} --partition gpu --user alice -o plan.json");
    let reserved = |input: &str| {
        let answers = fed(&home, home.command(&discover), input).exits(0).out;
        home.kilter(&format!("apply plan.json {cluster} --yes")).exits(0);
        (
            answers,
            lab.sh("scontrol -o show reservation | grep -o 'Name=kilter-a\\| Nodes=[^ ]*' | xargs"),
        )
    };
    let open = r#"{"request":"a","nodes":2}"#;
    assert_eq!(reserved(open).1, "Name=kilter-a Nodes=n[5-6]");
    let (answers, shown) =
        reserved(&[open, r#"{"request":"a","event":"spawn","nodes":1}"#].join("\n"));
    assert!(answers.contains(r#""outside":["n2"],"pools":["main"]"#), "{answers}");
    assert_eq!(shown, "Name=kilter-a Nodes=n[2,5-6]");
    assert_eq!(reserved(&[open, r#"{"request":"a","event":"release"}"#].join("\n")).1, "");
}
