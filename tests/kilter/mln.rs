//! `kilter infer` and `kilter learn`.

use serde_json::{Value, json};

use crate::support::{Home, Ran, project};

const VOTES: &str = "Reads(node, value)\nNorm(value!)\nDrifted(node)\n\
    // Each reading is a vote.\n0.8 Reads(n, x) => Norm(x)\n\
    Reads(n, x) => (Drifted(n) <=> !Norm(x)).\n-1 Drifted(n)\n";
const READINGS: &str = "Reads(N1, On)\nReads(N2, On)\nReads(N3, On)\nReads(N4, Off)\n";

fn home(model: &str, evidence: &str) -> Home {
    let home = Home::new();
    home.write("m.mln", model);
    home.write("e.db", evidence);
    home
}

fn infer(model: &str, evidence: &str, options: &str) -> Ran {
    home(model, evidence).kilter(&format!("infer m.mln -e e.db {options}"))
}

#[track_caller]
fn assert_near(got: &Value, wanted: f64, tolerance: f64) {
    assert!((got.as_f64().unwrap() - wanted).abs() <= tolerance, "{got}, not {wanted}");
}

fn sorted(atoms: &Value) -> Vec<&str> {
    let mut atoms: Vec<_> = atoms.as_array().unwrap().iter().map(|a| a.as_str().unwrap()).collect();
    atoms.sort_unstable();
    atoms
}

#[test]
fn the_reference_cases_are_exact() {
    let cases: Vec<_> = project("tests/cases/mln").read_dir().unwrap().collect();
    assert!(cases.len() >= 10);
    for case in cases {
        let read =
            |name| std::fs::read_to_string(case.as_ref().unwrap().path().join(name)).unwrap();
        let expected: Value = serde_json::from_str(&read("expected.json")).unwrap();
        let run = |more| {
            let options = format!("-q {} --json {more}", sorted(&expected["query"]).join(","));
            infer(&read("model.mln"), &read("evidence.db"), &options).exits(0).json()
        };
        let (marginals, best) = (run(""), run("--map"));
        assert!(marginals["exact"] == true && best["exact"] == true, "{case:?}");
        for (atom, p) in expected["marginals"].as_object().unwrap() {
            assert_near(p, marginals["marginals"][atom].as_f64().unwrap_or(0.0), 1e-9);
        }
        let mut worlds = expected["map_states"].as_array().unwrap().iter();
        assert!(worlds.any(|world| sorted(world) == sorted(&best["true"])), "{case:?}");
    }
}

#[test]
fn an_explanation_gives_each_rule_its_share() {
    let ran = infer(VOTES, READINGS, "-q Drifted --open Norm --explain 'Drifted(N4)'").exits(0);
    let wanted = "\
Drifted(N4)  probability 0.973403, log-odds +3.600
for         +2.000  m.mln:7  Drifted(n)
            +1.600  m.mln:5  Reads(n, x) => Norm(x)
                 +2.400  Reads(N1, On) => Norm(On)  and 2 alike
                 -0.800  Reads(N4, Off) => Norm(Off)

exact
";
    assert_eq!(ran.out, wanted);
    let ran = infer(
        VOTES,
        &format!("{READINGS}Norm(On)"),
        "-q Drifted,Norm --explain 'Drifted(N4)' --json",
    );
    let explained = &ran.exits(0).json()["explanations"][0];
    assert_eq!(
        (&explained["log_odds"], &explained["forced_by"][0]["source"]),
        (&json!(null), &json!("m.mln:6"))
    );
    infer(VOTES, READINGS, "-q Drifted,Norm --explain 'Drifted(On)'")
        .refuses(&["`On` is not a known `node`"]);
}

#[test]
fn likely_slips_earn_a_warning() {
    let ran =
        infer("Hot(node)\nFan(node)\nBad(node)\nHot(n) => Bad(n)", "Hott(N1)\nFan(N2)", "-q Bad")
            .exits(0);
    for warning in
        ["e.db:1: ignored 1 predicate", "did you mean `Hot`?", "--open Hot", "first at m.mln:4"]
    {
        assert!(ran.err.contains(warning), "no {warning:?} in {}", ran.err);
    }
}

#[test]
fn errors_point_at_their_place() {
    infer("Peer(n, n)\n1.5 Peeer(a, b)", "", "-q Peer")
        .refuses(&["m.mln:2:5", "did you mean `Peer`?"]);
    infer(VOTES, "Reads(N1, On)\nReads(N2)", "-q Norm")
        .refuses(&["e.db:2:1", "Reads(node, value)"]);
    infer(VOTES, READINGS, "-q Nrom").refuses(&["no predicate `Nrom`", "did you mean `Norm`?"]);
}

#[test]
fn a_contradiction_names_only_the_rules_and_facts_that_clash() {
    let model = "Ecc(node)\nBusy(node)\nDrained(node)\nRuns(node)\nIdle(node)\n\
        Ecc(n) => Drained(n).\nRuns(n) v Idle(n).\nDrained(n) => !Runs(n).\nBusy(n) => Runs(n).\n";
    let ran = infer(model, "Ecc(N1)\nEcc(N2)\nBusy(N2)", "-q Drained,Runs,Idle");
    assert!(!ran.err.contains("N1") && !ran.err.contains("Idle"), "{}", ran.err);
    ran.refuses(&["m.mln:6: Ecc(N2) => Drained(N2).", "m.mln:8", "m.mln:9", "  Busy(N2)\n"]);
    infer(model, "Busy(N1)\n!Runs(N1)", "-q Runs,Idle").refuses(&["m.mln:9", "!Runs(N1)"]);
    infer(model, "Busy(N1)\n!Busy(N1)", "-q Runs").refuses(&[
        "both Busy(N1) and !Busy(N1)",
        "e.db:2:1",
        "the other is at e.db:1",
    ]);
    infer(VOTES, "Norm(On)\nNorm(Off)", "-q Drifted").refuses(&["Norm(On) and Norm(Off)"]);
}

#[test]
fn a_block_with_no_value_is_refused_unless_allowed() {
    let model = "key = {K1, K2}\nSeen(key, value)\nNorm(key, value!)\nNorm(k, v) => Seen(k, v).";
    infer(model, "Seen(K1, On)", "-q Norm").refuses(&["Norm(K2,_)", "m.mln:4", "--vacant-blocks"]);
    let ran = infer(model, "Seen(K1, On)", "-q Norm --vacant-blocks --json").exits(0);
    assert_eq!(ran.json()["marginals"], json!({"Norm(K1,On)": 1.0}));
}

#[test]
fn a_model_past_the_limit_is_refused_by_its_formula() {
    let model = "n = {1, ..., 2000}\nR(n, n)\n1 R(a, a)\n1 R(a, b) ^ R(b, c) => R(a, c)";
    infer(model, "", "-q R").refuses(&["m.mln:4:1", "8000000000", "--max-groundings"]);
    infer(VOTES, READINGS, "-q Norm,Drifted --max-groundings 5").refuses(&["limit of 5"]);
}

#[test]
fn a_seed_gives_one_answer_on_any_number_of_threads() {
    let home = home("n = {1, ..., 30}\nBad(n)\n-0.4 Bad(n)\n0.02 Bad(a) => Bad(b)", "Bad(1)");
    let run = |threads: &str, seed: u32| {
        let mut command =
            home.command(&format!("infer m.mln -e e.db -q Bad --json --sweeps 50 --seed {seed}"));
        Ran::from(command.env("RAYON_NUM_THREADS", threads).output().unwrap()).exits(0).json()
    };
    let first = run("1", 7);
    assert!(first["exact"] == false && first["standard_error"].as_f64() > Some(0.0));
    assert_eq!(first, run("5", 7));
    assert_ne!(first, run("1", 8));
}

#[test]
fn chains_that_cannot_meet_say_so() {
    // Five teams that each agree firmly within, so that none can change its mind alone.
    let model = "n = {1, ..., 12}\nt = {1, ..., 5}\nOn(t, n)\n1.5 On(t, a) <=> On(t, b)\n1 On(s, 1) ^ On(t, 2)";
    let ran = infer(model, "", "-q On --json --sweeps 20 --max-cells 0").exits(0);
    assert!(
        ran.json()["chains_disagree"] == true && ran.err.contains("chains disagree"),
        "{ran:?}"
    );
}

#[test]
fn a_weight_on_one_world_in_millions_is_not_missed_in_silence() {
    let ran = infer(
        "p = {1, ..., 25}\nP(p)\n30 !(EXIST x !P(x))",
        "",
        "-q P --json --sweeps 50 --max-cells 0",
    );
    assert_eq!(ran.exits(0).json()["chains_disagree"], true);
}

#[test]
fn learning_finds_the_closed_form_and_writes_a_model_that_infers() {
    let model = "// Kept.\nRole(node, role)\nState(node, state!)\nBad(node)\nRole(n, +r) ^ Bad(n)\nState(n, Up)\n";
    let mut data = String::new();
    for node in 0..400 {
        let (role, bad) = if node < 200 { ("Gpu", node < 150) } else { ("\"log in\"", node < 240) };
        data += &format!(
            "Role(N{node}, {role})\nState(N{node}, {})\n",
            ["Up", "Up", "Down", "Off"][node % 4]
        );
        data += &if bad { format!("Bad(N{node})\n") } else { String::new() };
    }
    let home = home(model, &data);
    let learned = home.kilter("learn m.mln -e e.db -q Bad,State -o out.mln --json").exits(0).json();
    assert_eq!(learned["formulas"][1], "Role(n, \"log in\") ^ Bad(n)");
    for (at, odds) in [3.0, 0.25, 2.0].into_iter().enumerate() {
        assert_near(&learned["weights"][at], f64::ln(odds), 2e-3);
    }
    assert!(learned["converged"] == true && home.read("out.mln").starts_with("// Kept.\n"));
    home.write("new.db", "Role(X, \"log in\")");
    let inferred = home.kilter("infer out.mln -e new.db -q Bad --json").exits(0).json();
    assert_near(&inferred["marginals"]["Bad(X)"], 0.2, 1e-3);
    home.kilter("learn m.mln -e e.db -o e.db").refuses(&["is the training data"]);
}

#[test]
fn learning_loses_no_formula_that_the_data_says_nothing_of() {
    let home = home("A(a)\nB(a, b)\n0.5 A(a) => B(a, +b)\nA(a)\na = {X, Y}\n", "A(X)");
    home.kilter("learn m.mln -e e.db -q A -o out.mln");
    assert!(home.read("out.mln").contains("0.5 A(a) => B(a, +b)\n"));
}

#[test]
fn learning_keeps_to_hard_rules() {
    // Only the four that are not new have a choice, and one of them is bad.
    let model = "n = {A, B, C, D}\nNew(n)\nBad(n)\nNew(n) => !Bad(n).\nBad(n)";
    let learn = |data| {
        home(model, data).kilter("learn m.mln -e e.db -q Bad -o out.mln --json --prior-stddev 1000")
    };
    assert_near(
        &learn("Bad(A)\nNew(E)\nNew(F)").exits(0).json()["weights"][0],
        -f64::ln(3.0),
        1e-4,
    );
    learn("Bad(A)\nNew(A)").refuses(&["training data breaks", "m.mln:4"]);
}

#[test]
fn a_predicate_that_tuffy_would_leave_open_earns_a_warning() {
    let model = "*Near(node, node)\nHot(node)\nSlow(node)\n\
        1 Near(a, b) ^ Hot(a) => Hot(b)\n1 Hot(a) => Slow(a)";
    let said = |model: &str, options| infer(model, "Near(N1, N2)\nHot(N1)", options).exits(0).err;
    assert!(said(model, "-q Slow").contains("add --open Hot"));
    assert_eq!(said(model, "-q Slow --open Hot"), "");
    assert_eq!(said(&model.replace("Hot(node", "*Hot(node"), "-q Slow"), "");
    assert_eq!(said(&model[1..], "-q Slow"), "");
}

const ABOVE: &str = "Parent(thing, thing)\nAbove(thing, thing)\n\
    Parent(a, b) => Above(a, b).\nAbove(a, b) ^ Above(b, c) => Above(a, c).\n";

/// A binary tree of things 1 to `size`.
fn tree(size: u32) -> String {
    (2..=size).map(|thing| format!("Parent({}, {thing})\n", thing / 2)).collect()
}

#[test]
fn hard_rules_that_chain_are_closed_without_grounding_them_all() {
    // All the groundings would be a thousand million.
    let ancestors = |thing: u32| (1..=thing.ilog2()).map(move |up| (thing >> up, thing));
    let mut wanted: Vec<_> =
        (2..=1000).flat_map(ancestors).map(|(a, b)| format!("Above({a},{b})")).collect();
    wanted.sort_unstable();
    let best = infer(ABOVE, &tree(1000), "-q Above --map --json").exits(0).json();
    assert!(best["exact"] == true && sorted(&best["true"]) == wanted);

    let denied = tree(1000) + "!Above(1, 9)";
    infer(ABOVE, &denied, "-q Above --map").refuses(&["hard rule", "!Above(1,9)"]);
    let marginals = infer(ABOVE, &tree(4), "-q Above --json").exits(0);
    assert!(marginals.err.contains("--map lists those"), "{marginals:?}");
    assert_near(&marginals.json()["marginals"]["Above(1,4)"], 1.0, 1e-9);
}

#[test]
fn what_memory_cannot_hold_is_refused() {
    let things = |count| format!("t = {{1, ..., {count}}}\nP(t, t)\nQ(t)\n");
    let clique = "t = {1, ..., 24}\nQ(t)\n1 Q(a) ^ Q(b)".to_owned();
    for (model, options, task) in [
        (things(300) + "1 P(a, b) ^ P(b, c) => P(a, c)", "-q P", "ground this formula"),
        (things(5000), "-q P", "hold this predicate's atoms"),
        (things(5_000_000), "-q Q", "hold this range"),
        (things(2) + "1 " + &*"!".repeat(20 << 20), "-q Q", "read the model"),
        (clique, "-q Q", "--max-cells"),
    ] {
        let home = home(&model, "");
        let mut shell = std::process::Command::new("sh");
        shell.args(["-c", "ulimit -v 600000 && exec \"$0\" infer m.mln $1"]);
        shell.args([env!("CARGO_BIN_EXE_kilter"), options]).current_dir(home.path(""));
        // Each thread takes address space, so the test would depend on the machine.
        let threads = ["RAYON_NUM_THREADS", "TOKIO_WORKER_THREADS", "MALLOC_ARENA_MAX"];
        shell.env_clear().envs(home.environment()).envs(threads.map(|name| (name, "1")));
        Ran::from(shell.output().unwrap()).refuses(&["not enough memory", task]);
    }
}
