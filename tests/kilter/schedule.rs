//! `kilter schedule`, from a file to jobs on a real Slurm.

mod busy;

use serde_json::{Value, json};

use crate::support::{Home, SlurmLab, project};

fn with_paper() -> Home {
    let home = Home::new();
    home.write("paper.toml", std::fs::read(project("tests/fixtures/workflow-v1.toml")).unwrap());
    home
}

fn makespan(home: &Home, line: &str) -> f64 {
    home.kilter(&format!("schedule {line} --json")).exits(0).json()["makespan"].as_f64().unwrap()
}

#[test]
fn heft_gives_the_papers_answer_and_the_default_beats_it() {
    let home = with_paper();
    assert_eq!(makespan(&home, "paper.toml --algorithm HEFT"), 80.0);
    assert!(makespan(&home, "paper.toml") <= 70.0);
    assert!(makespan(&home, "paper.toml --iterations 4000000000 --time-limit 0.1") <= 80.0);
    let text = home.kilter("schedule paper.toml --algorithm heft").exits(0).out;
    assert!(text.contains("80.0s, within") && text.lines().all(|line| line.len() <= 80), "{text}");
    let table = home.kilter("schedule paper.toml --compare --iterations 2000").exits(0).out;
    assert_eq!(table.lines().count(), 9, "{table}");
}

fn with_relay() -> Home {
    let home = Home::new();
    let flow = project("tests/fixtures/workflow-runs-v1/flow.toml");
    home.write("flow.toml", std::fs::read(flow).unwrap());
    home
}

/// The latest run, and each task's planned start in whole seconds.
fn followed(home: &Home, run: &str) -> (String, Value) {
    let shown = home.kilter(&format!("schedule flow.toml --demo --json --follow {run}")).json();
    let start = |job: &Value| json!([job["task"], job["planned_start"].as_f64().unwrap().round()]);
    let jobs = shown["jobs"].as_array().unwrap().iter().map(start).collect();
    (shown["run"].as_str().unwrap().to_owned(), jobs)
}

#[test]
fn runs_of_version_1_are_followed_through_the_run_that_took_over() {
    let home = with_relay();
    for name in ["slurm.json", "runs/ec085ea9.jsonl", "runs/ff96f8ed.jsonl"] {
        let stored = std::fs::read(project("tests/fixtures/workflow-runs-v1").join(name)).unwrap();
        home.write(&format!("state/kilter/demo/demo-240/{name}"), stored);
    }
    let starts = json!([["first", 0.0], ["second", 1.0], ["third", 601.0]]);
    for named in ["", "--run ec085ea9"] {
        assert_eq!(followed(&home, named), ("ff96f8ed".to_owned(), starts.clone()));
    }
}

#[test]
fn a_workflows_plan_of_either_version_keeps_its_id_and_is_followed() {
    for version in [1, 2] {
        let home = with_relay();
        let plan = project(&format!("tests/fixtures/plan-workflow-v{version}.json"));
        home.write("plan.json", std::fs::read(plan).unwrap());
        let stored: Value = serde_json::from_str(&home.read("plan.json")).unwrap();
        let shown = home.kilter("apply plan.json --demo --dry-run --json").json();
        assert_eq!((&shown["digest"], &stored["version"]), (&stored["id"], &json!(version)));
        home.kilter("apply plan.json --demo --yes").exits(0);
        let starts = json!([["first", 0.0], ["second", 1.0], ["third", 601.0]]);
        assert_eq!(followed(&home, "").1, starts);
    }
}

#[test]
fn a_workflow_is_known_by_its_field_and_not_by_its_title() {
    let home = with_relay();
    // No job may start while the rest is being planned.
    home.write("flow.toml", home.read("flow.toml").replace("work = 1\n", "work = 900\n"));
    home.kilter("schedule flow.toml --demo -o plan.json").exits(0);
    home.write("plan.json", home.read("plan.json").replace("workflow relay", "Tonight's batch"));
    let run = home.kilter("apply plan.json --demo --yes --json").exits(0).json()["run"].clone();
    home.kilter("schedule flow.toml --demo --replan -o rest.json").exits(0);
    let rest: Value = serde_json::from_str(&home.read("rest.json")).unwrap();
    assert_eq!(rest["workflow"]["continues"], run);
}

#[test]
fn a_point_of_the_front_can_be_picked() {
    let home = with_paper();
    let front =
        home.kilter("schedule paper.toml --algorithm bdls --json").exits(0).json()["front"].clone();
    let points = front.as_array().unwrap().len();
    assert!(points > 1);
    assert_eq!(
        front[points - 1]["makespan"],
        makespan(&home, &format!("paper.toml --algorithm bdls --pick {points}"))
    );
    home.kilter("schedule paper.toml --algorithm bdls --pick 99").refuses(&["from 1 to"]);
}

#[test]
fn mistakes_are_named() {
    let home = with_paper();
    let paper = home.read("paper.toml");
    for (from, to, words) in [
        (
            r#"from = "n1", to = "n3""#,
            r#"from = "n10", to = "n3""#,
            &["cycle", "n3 -> n7 -> n10 -> n3"][..],
        ),
        (r#"from = "n1", to = "n3""#, r#"from = "n3", to = "n3""#, &["cycle", "n3 -> n3"]),
        (r#"to = "n7""#, r#"to = "n77""#, &["unknown task `n77`", "bad.toml:27"]),
        ("[13, 8, 17]", "[13, -8, 17]", &["time of `n4` is negative", "bad.toml:11"]),
        ("[13, 8, 17]", "[13, nan, 17]", &["time of `n4`"]),
        ("[13, 8, 17]", "[13, 8]", &["`n4` has 2 times for 3 machines"]),
        ("data = 23", "data = -1", &["negative"]),
        (r#"name = "n2""#, r#"name = "n1""#, &["two tasks are named `n1`"]),
        ("bandwidth = 1", "bandwidth = 0", &["bandwidth"]),
        ("bandwidth = 1", "bandwith = 1", &["unknown field `bandwith`"]),
        ("version = 1", "version = 2", &["newer Kilter"]),
    ] {
        home.write("bad.toml", paper.replacen(from, to, 1));
        home.kilter("schedule bad.toml").refuses(words);
    }
    home.kilter("schedule paper.toml --algorithm qos")
        .refuses(&["independent", "`n2` waits for `n1`"]);
    home.kilter("schedule paper.toml --quantile 0.9").refuses(&["stochastic"]);
    home.kilter("schedule paper.toml --algorithm dls -o plan.json").refuses(&["--user"]);
    home.kilter("schedule paper.toml --algorithm dls -o plan.json --user u --account a")
        .refuses(&["no command"]);
    home.write("bare.toml", "[[task]]\nname = 'a'\nwork = 1\n");
    home.kilter("schedule bare.toml").refuses(&["no machines", "-w"]);
}

#[test]
fn a_refused_task_is_something_to_look_at_and_names_stay_text() {
    let home = Home::new();
    let tasks = json!([{ "name": "<b>&", "work": 9 }, { "name": "late", "work": 9, "demands": { "deadline": 1 } }]);
    home.write("q.json", json!({ "machines": [{ "name": "m" }], "tasks": tasks }).to_string());
    let answer = home.kilter("schedule q.json --algorithm qos --svg q.svg --json").exits(1).json();
    assert_eq!(answer["refused"][0]["demand"], "timeliness");
    assert_eq!(answer["service"][0]["success_ratio"], 0.5);
    let svg = home.read("q.svg");
    assert!(svg.contains("&lt;b&gt;&amp;") && !svg.contains("<b>"), "{svg}");
}

#[test]
fn machines_take_their_figures_from_the_fleet() {
    let home = Home::new();
    let mut lines = String::new();
    for minute in 0..30 {
        for (node, flops, switch) in
            [("n1", 100, "a"), ("n2", 200, "a"), ("n3", 400, "b"), ("n4", 900, "b")]
        {
            let mut line =
                json!({ "node": node, "time": format!("2026-01-05T03:{minute:02}:00Z") });
            if (node == "n2" && (5..15).contains(&minute)) || (node == "n4" && minute > 25) {
                line["error"] = "timed out".into();
            } else {
                (line["busy"], line["metrics"], line["labels"]) = (
                    json!(0),
                    json!({ "flops": flops, "io": 1_000 - flops }),
                    json!({ "switch": switch }),
                );
            }
            lines += &format!("{line}\n");
        }
    }
    home.write("night.jsonl", lines);
    home.write("one.toml", "[[tasks]]\nname = 'a'\nwork = 10\n");
    let answer = home.kilter("schedule one.toml --from night.jsonl --json").exits(0).json();
    let column = |name| {
        Value::from_iter(answer["machines"].as_array().unwrap().iter().map(|it| it[name].clone()))
    };
    assert_eq!(
        (column("speed"), column("switch")),
        (json!([0.5, 1.0, 2.0]), json!(["a", "a", "b"]))
    );
    let rates = column("failure_rate");
    assert!(rates[1].as_f64().unwrap() > 10.0 * rates[0].as_f64().unwrap());
    assert_eq!(makespan(&home, "one.toml --from night.jsonl --machines 1"), 5.0);
    assert_eq!(makespan(&home, "one.toml --from night.jsonl --machines 1 --prefer io=1"), 20.0);
}

#[test]
fn the_example_becomes_a_plan_on_the_demo() {
    let (home, example) = (Home::new(), project("hosts/workflow.toml"));
    let line = format!("schedule {} --demo=64 --algorithm ldbs", example.display());
    let preview = home.kilter(&format!("{line} -o plan.json")).exits(0).out;
    assert!(preview.contains("akim") && preview.contains("biology"), "{preview}");
    home.kilter("apply plan.json --demo=64 --yes --read-only").refuses(&["read-only"]);
    home.kilter("apply plan.json --demo=64 --yes").exits(0);
}

#[test]
fn what_could_not_run_as_asked_makes_no_plan() {
    let home = Home::new();
    let tasks = json!([{ "name": "a", "runtime": 1, "command": { "program": "cat" } }]);
    home.write("wf.json", json!({ "workflow": { "tasks": tasks } }).to_string());
    home.kilter("schedule wf.json --demo=64 -o p.json").refuses(&["only be previewed"]);
    let with = |more: &str| {
        let head = "user = 'nobody-here'\naccount = 'none'\nmachines = [{ name = 'arm01' }]";
        home.write(
            "w.toml",
            format!("{head}\n[[tasks]]\nname = 'a'\nwork = 9\ncommand = 'true'\n{more}"),
        );
        home.kilter("schedule w.toml --demo=64 -o p.json --json")
    };
    with("gpus = 99").refuses(&["arm01 lacks the GPUs", "`a`"]);
    with("demands = { security = 2 }").refuses(&["security"]);
    assert_eq!(
        with("demands = { deadline = 2 }").exits(1).json()["unmet"][0]["demand"],
        "deadline"
    );
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn following_a_run_that_submitted_nothing_says_so() {
    let (lab, home) = (SlurmLab::take(), Home::new());
    home.write("w.toml", "[[tasks]]\nname = 'a'\nwork = 9\ncommand = 'true'\n");
    lab.kilter(&home, "schedule w.toml --user nobody-here --account none -o p.json").exits(0);
    lab.kilter(&home, "apply p.json --yes").exits(1);
    lab.kilter(&home, "schedule w.toml --follow").refuses(&["submitted no job"]);
}

/// A workflow of alice's in the lab. Each task notes its name and node in `order`, then does `more`.
struct Trial {
    lab: SlurmLab,
    home: Home,
}

impl Trial {
    fn submit(machines: &[&str], tasks: &[(&str, &str, Value)]) -> Self {
        let trial = Self::write(machines, tasks);
        trial.apply("");
        trial
    }

    fn write(machines: &[&str], tasks: &[(&str, &str, Value)]) -> Self {
        let trial = Self { lab: SlurmLab::take(), home: Home::new() };
        trial.lab.enrol("alice", "bio");
        for name in ["order", "go"] {
            _ = std::fs::remove_file(trial.lab.home("alice", name));
        }
        let tasks = tasks.iter().map(|(name, more, fields)| {
            let mut task = fields.clone();
            let command = format!("echo {name}@$SLURMD_NODENAME >>order\n{more}");
            (task["name"], task["command"], task["memory_mb"]) =
                (json!(name), json!(command), json!(50));
            task
        });
        let machines = Value::from_iter(machines.iter().map(|name| json!({ "name": name })));
        let workflow = json!({ "user": "alice", "account": "bio", "bandwidth": 1, "machines": machines, "tasks": Value::from_iter(tasks) });
        trial.home.write("flow.json", workflow.to_string());
        trial
    }

    fn apply(&self, how: &str) {
        self.lab
            .kilter(&self.home, &format!("schedule flow.json --iterations 2000 {how} -o plan.json"))
            .exits(0);
        self.lab.kilter(&self.home, "apply plan.json --yes").exits(0);
    }

    fn follow(&self, status: i32) -> Value {
        self.lab.kilter(&self.home, "schedule flow.json --follow --json").exits(status).json()
    }

    fn states(&self, status: i32) -> Vec<String> {
        let text = |job: &Value| {
            format!("{} {}", job["task"].as_str().unwrap(), job["state"].as_str().unwrap())
        };
        let mut states: Vec<_> =
            self.follow(status)["jobs"].as_array().unwrap().iter().map(text).collect();
        states.sort();
        states
    }

    fn finish(&self) -> Vec<String> {
        self.lab.wait_for("squeue -h | wc -l", "0");
        let order = std::fs::read_to_string(self.lab.home("alice", "order")).unwrap();
        order.lines().map(str::to_owned).collect()
    }

    fn go(&self) {
        std::fs::write(self.lab.home("alice", "go"), "").unwrap();
    }
}

const WAIT: &str = "until [ -e go ]; do sleep 0.2; done";

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn slurm_keeps_the_order_and_one_good_copy_of_a_duplicate_is_enough() {
    let trial = Trial::submit(
        &["n1", "n2"],
        &[
            (
                "root",
                "[ $SLURMD_NODENAME = n1 ]",
                json!({ "work": 1, "output": 500, "safe_twice": true }),
            ),
            ("gate", "sleep 2; echo opened >>order", json!({ "times": [2, 900] })),
            ("left", "", json!({ "times": [30, 900], "after": ["root", "gate"] })),
            ("right", "", json!({ "times": [900, 30], "after": ["root", "gate"] })),
            ("end", "", json!({ "times": [1, 900], "after": ["left", "right"] })),
        ],
    );
    let order = trial.finish();
    let at = |line: &str| {
        order.iter().position(|it| it == line).unwrap_or_else(|| panic!("no {line} in {order:?}"))
    };
    // `right` waits for (one root or the other) and the gate, which Slurm cannot say in one job.
    assert!(
        at("opened") < at("right@n2")
            && at("root@n1") < at("right@n2")
            && at("root@n2") < at("right@n2"),
        "{order:?}"
    );
    assert!(at("opened") < at("left@n1") && at("end@n1") == 6, "{order:?}");
    assert_eq!(
        trial.states(0),
        ["end done", "gate done", "left done", "right done", "root done", "root failed"]
    );
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_failed_task_cancels_only_its_descendants_and_a_replan_finishes_them() {
    let trial = Trial::submit(
        &["n1"],
        &[
            ("frail", "test -e go", json!({ "work": 9 })),
            ("child", "", json!({ "work": 5, "after": ["frail"] })),
            ("other", "", json!({ "work": 1 })),
        ],
    );
    assert_eq!(trial.finish(), ["frail@n1", "other@n1"]);
    assert_eq!(trial.states(1), ["child cancelled", "frail failed", "other done"]);
    trial.go();
    trial.apply("--replan");
    assert_eq!(trial.finish()[2..], ["frail@n1", "child@n1"]);
    assert_eq!(trial.states(0), ["child done", "frail done", "other done"]);
    trial.lab.kilter(&trial.home, "schedule flow.json --replan").refuses(&["nothing is left"]);
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn the_work_of_a_lost_node_moves_and_what_runs_elsewhere_is_awaited() {
    let trial = Trial::submit(
        &["n1", "n2"],
        &[
            ("steady", WAIT, json!({ "times": [50, 900] })),
            ("victim", WAIT, json!({ "times": [900, 50] })),
            ("end", "", json!({ "times": [9, 1], "after": ["steady", "victim"] })),
        ],
    );
    trial.lab.wait_for(&format!("wc -l <{}", trial.lab.home("alice", "order").display()), "2");
    trial.lab.stop("n2");
    trial.lab.sh("scontrol update NodeName=n2 State=DOWN Reason=power");
    trial.lab.wait_for("squeue -h -n victim -t pending,node_fail -o %j", "victim");
    assert_eq!(trial.follow(1)["lost"], json!(["n2"]));
    trial.apply("--replan --algorithm rdls");
    assert_eq!(trial.states(0), ["end waiting", "steady running", "victim waiting"]);
    trial.go();
    assert_eq!(trial.finish()[2..], ["victim@n1", "end@n1"]);
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn a_plan_for_the_rest_is_stale_once_one_of_its_tasks_has_started() {
    let trial = Trial::submit(
        &["n1"],
        &[
            ("first", WAIT, json!({ "work": 9 })),
            ("second", "", json!({ "work": 1, "after": ["first"] })),
        ],
    );
    trial.lab.wait_for(&format!("cat {}", trial.lab.home("alice", "order").display()), "first@n1");
    trial.lab.kilter(&trial.home, "schedule flow.json --replan -o rest.json").exits(0);
    trial.go();
    trial.finish();
    let stale = trial.lab.kilter(&trial.home, "apply rest.json --yes").exits(1);
    assert!(stale.out.contains("no longer waiting"), "{stale:?}");
    assert_eq!(trial.finish(), ["first@n1", "second@n1"]);
}

#[test]
#[ignore = "needs the Slurm lab: tests/run"]
fn undo_cancels_a_workflow() {
    let trial = Trial::submit(
        &["n1"],
        &[
            ("first", WAIT, json!({ "work": 9 })),
            ("second", "", json!({ "work": 1, "after": ["first"] })),
        ],
    );
    trial.lab.wait_for(&format!("cat {}", trial.lab.home("alice", "order").display()), "first@n1");
    trial.lab.kilter(&trial.home, "undo last --yes").exits(0);
    assert_eq!(trial.finish(), ["first@n1"]);
    assert_eq!(trial.states(1), ["first cancelled", "second cancelled"]);
}
