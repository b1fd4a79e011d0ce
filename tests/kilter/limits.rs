//! The stated limits, and input that is merely odd, under a cap on memory and CPU time.
//!
//! The caps are far above what any case needs. They turn a blow-up into a failure, and time nothing.

use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Home, Ran, SshLab, project};

const CAPS: &str = "ulimit -d 2000000 && ulimit -t 120 && exec \"$0\" \"$@\"";

fn capped(home: &Home, line: &str) -> Ran {
    let mut shell = Command::new("sh");
    shell.args(["-c", CAPS, env!("CARGO_BIN_EXE_kilter")]).args(shlex::split(line).unwrap());
    shell.env_clear().envs(home.environment()).current_dir(home.path("")).stdin(Stdio::null());
    shell.output().unwrap().into()
}

/// `text` so many times, with `#` counting from 1.
fn times(count: usize, text: &str) -> String {
    (1..=count).map(|at| text.replace('#', &at.to_string())).collect()
}

/// Each case is the text of the file, and words of the refusal.
#[track_caller]
fn refused(line: &str, file: &str, cases: &[(String, &str)]) {
    let home = Home::new();
    for (text, words) in cases {
        home.write(file, text);
        capped(&home, line).refuses(&[words]);
    }
}

#[test]
fn options_past_their_limits_are_refused() {
    let home = Home::new();
    home.write("m.mln", "t = {A}\nP(t)\n");
    for (line, words) in [
        ("hosts -w n[1-200001]", "at most 200000"),
        ("hosts -w n[1-9999]a[1-9999]b[1-9999]c[1-9999]d[1-9999]", "at most 200000"),
        ("hosts -w n[1-99999999999999999999]", "18 digits"),
        (&format!("hosts -w {}", "a".repeat(254)), "253"),
        ("hosts --demo=20001", "20000"),
        ("forecast t.csv --horizon 10001", "10000"),
        ("infer m.mln -q P --max-groundings 500000001", "500000000"),
    ] {
        capped(&home, line).refuses(&[words]);
    }
}

#[test]
fn a_file_that_is_huge_or_endless_is_refused_by_its_limit() {
    let home = Home::new();
    home.write("m.mln", "t = {A}\nP(t)\n");
    std::fs::File::create(home.path("huge")).unwrap().set_len(5 << 30).unwrap();
    for (line, words) in [
        ("hosts -i huge", "64 MB"),
        ("hosts -i /dev/zero", "64 MB"),
        ("org check huge", "64 MB"),
        ("forecast huge", "64 MB"),
        ("schedule huge", "64 MB"),
        ("place huge --demo=4", "64 MB"),
        ("drift --demo=4 --intent huge", "64 MB"),
        ("apply huge --demo=4", "512 MB"),
        ("infer m.mln -q P -e huge", "2048 MB"),
        ("temps --from /dev/zero", "16 MB"),
    ] {
        capped(&home, line).refuses(&[words]);
    }
}

#[test]
fn inventories() {
    let attributes = format!("n[1-2000] {}", times(2_000, "a#,"));
    refused(
        "hosts -i f",
        "f",
        &[
            ("a[1-200000]\nb1\n".into(), "200000 nodes"),
            (attributes.replace("a1,", "a=1,"), "3000000 times"),
            (format!("n[1-2000] a={}", "x".repeat(4 << 20)), "3000000 times"),
            (
                format!("[[hosts]]\nnodes = 'n[1-2000]'\n{}", times(2_000, "labels.a# = 1\n")),
                "3000000 times",
            ),
            (format!("n{}", "[".repeat(100_000)), "never closed"),
            ("a".repeat(4 << 20), "f:1:1"),
        ],
    );
}

#[test]
fn a_file_whose_tree_would_not_fit_in_memory_is_refused() {
    let dense = |head: &str, item: &str| {
        [(format!("{head}{}", item.repeat((40 << 20) / item.len())), "not enough memory")]
    };
    for line in ["hosts -i f.toml", "schedule f.toml", "drift --demo=4 --intent f.toml"] {
        refused(line, "f.toml", &dense("a = [", "1,"));
    }
    refused("place f --demo=4", "f", &dense("{\"jobs\":[", "{\"name\":\"j\"},"));
    refused("hosts -i f", "f", &dense("{\"_meta\":{},\"a\":{\"hosts\":[", "1,"));
    let sets = times(2_000, "[[accept]]\nkey = 'a/#'\nnodes = 'n[1-200000]'\nreason = 'r'\n");
    refused("drift --demo=4 --intent f", "f", &[(sets, "not enough memory")]);
}

#[test]
fn tables() {
    let (long, wide) = ("1\n".repeat(5_000_000), ",".repeat(5 << 20));
    let cases = [long, wide].map(|rest| (format!("value\n{rest}"), "5000000 lines, of 4 MB"));
    refused("forecast f", "f", &cases);
}

#[test]
fn organizations() {
    let deep = format!("[unit.a]\nset.{}b = 1", "a.".repeat(100_000));
    let long =
        format!("[unit.{}]\n[unit.b]\nparents = '{}'", "a".repeat(100_000), "b".repeat(100_000));
    refused(
        "org check f.toml",
        "f.toml",
        &[
            (times(7_072, "[unit.u#]\nset.p# = 1\n"), "50000000"),
            (format!("a = {}", "[".repeat(100_000)), "recurs"),
            (deep, "recurs"),
            (long, "unknown parent"),
        ],
    );
    let wide = format!("[unit.z]\nexport = 'split'\nparents = [{}]\n", times(65, "'u#',"));
    refused(
        "org plan f.toml --demo=4",
        "f.toml",
        &[(wide + &*times(65, "[unit.u#]\n"), "over 64 accounts")],
    );

    let home = Home::new();
    home.write(
        "wide.csv",
        format!("unit,parents{}\n{}", times(20_000, ",p#"), times(20_000, "u#\n")),
    );
    capped(&home, "org import wide.csv").exits(0);
    let groups =
        times(20_000, "d#.local.cpus = 2\ng# = { parents = ['hub', 'd#'], set.cpus = 2 }\n");
    let split = "a.local.cpus = 1\nb.local.cpus = 1\nc = { parents = ['a', 'b'], set.cpus = 2 }";
    home.write("hub.toml", format!("[unit]\nhub.local.cpus = 20000\n{groups}{split}"));
    capped(&home, "org check hub.toml").exits(0);
    home.write("f.toml", "policy.cpus = 'p'\nunit.a.set.cpus = 1\nunit.b.parents = 'a'");
    for (script, words) in [
        ("loop {}", "100000 operations"),
        ("settle(unit, sources)", "Stack overflow"),
        ("let a = \"x\"; loop { a += a }", "too large"),
        ("let a = [1]; loop { a = [a, a] }", "too large"),
        ("let a = []; loop { a = [take(a)] }", "100000 operations"),
        ("let a = || 1; loop { let b = a; a = || b }", "100000 operations"),
    ] {
        home.write("rules/org/p.rhai", format!("fn settle(unit, sources) {{ {script} }}"));
        let said = capped(&home, "org check f.toml --rules rules").exits(1).out;
        assert!(said.contains(words), "{said}");
    }
}

#[test]
fn jobs_and_workflows() {
    refused(
        "place f --demo=4",
        "f",
        &[(times(10_001, "[[jobs]]\nname = 'j#'\n"), "limit of 10000")],
    );
    let workflow = |tasks, machines| {
        let (tasks, machines) =
            (times(tasks, r#"{"name":"t#","work":1},"#), times(machines, r#"{"name":"m#"},"#));
        format!(r#"{{"tasks":[{tasks}],"machines":[{machines}]}}"#).replace(",]", "]")
    };
    refused(
        "schedule f",
        "f",
        &[
            (workflow(100_001, 1), "100000 tasks"),
            (workflow(1, 2_501), "2500 machines"),
            (workflow(8_001, 2_500), "20000000 tasks times machines"),
            (format!("{{\"workflow\":{}", "[".repeat(100_000)), "f:1:"),
        ],
    );
    refused("schedule f --algorithm qos", "f", &[(workflow(10_001, 1), "10000 tasks")]);
}

#[test]
fn models() {
    let model = |formula: String| format!("t = {{A, B}}\nP(t)\n{formula}");
    let atoms = |count, atom| model(format!("1 {}P(A)", times(count, atom)));
    refused(
        "infer f -q P",
        "f",
        &[
            (atoms(100_000, "("), "64 deep"),
            (atoms(100_000, "!"), "64 deep"),
            (atoms(100_000, "P(x) => "), "64 deep"),
            (atoms(65, "P(x#) v "), "64 variables"),
            (atoms(64, "P(x#) v "), "30000000 groundings"),
            (atoms(11, "*P(x) v "), "10 `*` marks"),
            (model("1.1e9 P(x)".into()), "1e9"),
            (model(format!("Q({}t)", "t,".repeat(32))), "32 arguments"),
            (model("u = {1, ..., 5000001}".into()), "5000000 constants"),
            ("t = {1, ..., 100000}\nP(t, t)".into(), "30000000 groundings"),
        ],
    );
}

#[test]
fn selection() {
    let line = r#"{"node":"n#","time":"2026-01-05T03:00:00Z","metrics":{"flops":#}}"#;
    let nodes = times(50_001, &format!("{line}\n"));
    refused("select -n 1 --prefer flops=1 --from f", "f", &[(nodes, "at most 50000 nodes")]);
}

#[test]
fn plans() {
    let with = |fixture: &str, place: &str, text: String| {
        let plan = std::fs::read(project(&format!("tests/fixtures/{fixture}-v1.json"))).unwrap();
        let mut plan: Value = serde_json::from_slice(&plan).unwrap();
        *plan.pointer_mut(&format!("/steps/{place}")).unwrap() = text.into();
        plan.to_string()
    };
    let script = format!("#!/bin/sh\n{}", "#".repeat(4 << 20));
    refused(
        "apply f --dry-run --demo=48",
        "f",
        &[
            (with("plan", "0/action/to", "1".repeat(4_096)), "4095 bytes"),
            (with("plan", "4/action/to", "a".repeat((1 << 20) + 1)), "1048576 bytes"),
            (with("plan-slurm", "3/action/job/script", script), "4 MB"),
            (with("plan-slurm", "0/action/reason", "a".repeat(1_025)), "1024 bytes"),
        ],
    );
}

#[test]
#[ignore = "needs the SSH lab: tests/run"]
fn nodes_that_flood_cost_only_what_they_flood() {
    let (home, lab) = (Home::new(), SshLab::up(3));
    let many = "mkdir many big; cd many; seq -f %.0f.x 100001 | xargs touch";
    lab.ssh(
        3,
        &format!(
            "cd /run; {many}; cd ../big; for n in $(seq 30); do head -c 3000000 /dev/zero >$n.x; done"
        ),
    );
    for (node, flood) in [(1, "yes"), (2, "yes >&2")] {
        std::fs::write(lab.node_path(node, "home/.bashrc"), flood).unwrap();
    }
    home.write(
        "rules/flood/probes.toml",
        "[[probe]]\nkey = 'flood/output'\ncommand = ['yes']\n\
         [[probe]]\nkey = 'flood/file'\nfiles = '/dev/zero'\n\
         [[probe]]\nkey = 'flood/many/{name}'\nfiles = '/run/many/{name}.x'\n\
         [[probe]]\nkey = 'flood/big/{name}'\nfiles = '/run/big/{name}.x'\nmatch = '^(?<value>n)'\n",
    );
    let ran =
        capped(&home, &format!("gather -o seen.jsonl --rules rules {}", lab.nodes())).exits(1);
    assert!(
        ran.err.contains("node0001: the login keeps printing") && ran.err.contains("node0002: ")
    );
    let seen: Value = serde_json::from_str(
        home.read("seen.jsonl").lines().find(|it| it.contains("node0003")).unwrap(),
    )
    .unwrap();
    for name in ["flood/output", "flood/file", "flood/many/"] {
        assert_eq!(seen["unread"][name], "too large", "{name}: {}", seen["unread"]);
    }
    assert!(seen["unread"].to_string().contains("flood/big/"), "{}", seen["unread"]);
    assert_eq!(seen["facts"]["sysctl/vm.swappiness"], "10");
}
