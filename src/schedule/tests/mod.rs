//! The algorithms, against a validator, brute force and sampling.

mod jobs;
mod reading;
mod sharing;

use std::sync::Arc;

use rand::prelude::*;
use rand_distr::Exp1;
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

use super::fleet::{self, Sighting};
use super::problem::{Schedule, TaskPlacement};
use super::validate::validate;
use super::workflow::{Distribution, Edge, Interconnect, Task};
use super::*;
use crate::model::{Control, TextFile};

fn parse(document: Value) -> Workflow {
    read(&TextFile::new("flow.json", document.to_string())).unwrap()
}

fn ask(workflow: &Workflow, request: SolveRequest) -> ScheduleOutcome {
    let request = SolveRequest { iterations: request.iterations.or(Some(4_000)), ..request };
    solve(Arc::new(workflow.clone()), request, &Control::default(), &Control::default()).unwrap()
}

fn by(algorithm: Algorithm, workflow: &Workflow) -> ScheduleOutcome {
    ask(workflow, SolveRequest { algorithm, ..SolveRequest::default() })
}

fn length(outcome: &ScheduleOutcome) -> f64 {
    outcome.solution().schedule.makespan
}

/// With the awkward: tasks and edges of no length, two switches, machines that are busy at first.
fn random_workflow(seed: u64, tasks: usize, machines: usize, density: f64) -> Workflow {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut amount =
        |most: f64| if random.random_bool(0.2) { 0.0 } else { random.random_range(0.0..most) };
    let machine = |at: usize| Machine {
        name: format!("m{at}"),
        speed: 1.0 + amount(3.0),
        switch: Some(format!("s{}", at / 2)),
        failure_rate: amount(20.0),
        free_at: (amount(10.0) - 7.0).max(0.0),
        price: amount(300.0),
        security: amount(3.0),
        ..Machine::default()
    };
    let hosts: Vec<_> = (0..machines).map(machine).collect();
    let task = |at: usize| {
        let mut task = Task { name: format!("t{at}"), work: amount(20.0), ..Task::default() };
        task.times = seed.is_multiple_of(3).then(|| (0..machines).map(|_| amount(20.0)).collect());
        task.command = (at % 4 == 3).then(|| "true".to_owned());
        task.not_before = (amount(20.0) - 15.0).max(0.0);
        task.demands.deadline = Some(amount(30.0));
        task.demands.priority = 1.0 + amount(5.0);
        task
    };
    let all: Vec<_> = (0..tasks).map(task).collect();
    let pairs = (0..tasks).flat_map(|to| (0..to).map(move |from| (from, to)));
    let edges = pairs.filter_map(|(from, to)| {
        let linked = 1.0 - amount(1.0) < density;
        linked.then(|| Edge { from, to, data: amount(15.0) })
    });
    let network = Interconnect { failure_rate: 5.0, ..Interconnect::of(1.0) };
    Workflow { tasks: all, edges: edges.collect(), machines: hosts, network, ..Workflow::default() }
}

#[test]
fn every_algorithm_is_valid_and_above_the_bound_on_random_workflows() {
    for seed in 0..60 {
        let density = [0.0, 0.2, 0.5, 0.3][seed as usize % 4];
        let workflow =
            random_workflow(seed, 1 + seed as usize % 17, 1 + seed as usize % 5, density);
        for algorithm in
            Algorithm::suited_to(&workflow).filter(|it| seed < 12 || *it != Algorithm::Stochastic)
        {
            let outcome = ask(
                &workflow,
                SolveRequest { algorithm, iterations: Some(1_000), ..SolveRequest::default() },
            );
            assert!(
                outcome.lower_bound <= outcome.front[0].schedule.makespan + 1e-9,
                "{algorithm} {seed}"
            );
            let trades = |it: &[outcome::Solution]| {
                it[0].schedule.makespan < it[1].schedule.makespan && it[0].failure > it[1].failure
            };
            assert!(outcome.front.windows(2).all(trades), "{algorithm} {seed}");
        }
    }
}

/// Every order and assignment, without duplicates.
fn optimum(workflow: &Workflow, placed: &mut Vec<TaskPlacement>) -> f64 {
    let mut best = f64::INFINITY;
    for (task, machine) in (0..workflow.tasks.len())
        .flat_map(|task| (0..workflow.machines.len()).map(move |it| (task, it)))
    {
        let find = |task| placed.iter().find(|it: &&TaskPlacement| it.task == task);
        let arrivals = workflow.edges.iter().filter(|edge| edge.to == task).map(|edge| {
            find(edge.from)
                .map(|it| it.finish + if it.machine == machine { 0.0 } else { edge.data })
        });
        let (None, Some(arrivals)) = (find(task), arrivals.collect::<Option<Vec<_>>>()) else {
            continue;
        };
        let busy = placed.iter().filter(|it| it.machine == machine).map(|it| it.finish);
        let start = busy.chain(arrivals).fold(
            workflow.tasks[task].not_before.max(workflow.machines[machine].free_at),
            f64::max,
        );
        placed.push(TaskPlacement {
            task,
            machine,
            start,
            finish: start + workflow.time(task, machine),
        });
        best = best.min(optimum(workflow, placed));
        placed.pop();
    }
    if best.is_finite() { best } else { placed.iter().map(|it| it.finish).fold(0.0, f64::max) }
}

#[test]
fn the_search_reaches_the_optimum_of_small_workflows() {
    for seed in 0..20 {
        let workflow = random_workflow(seed, 6, 2, 0.5);
        let (best, found) = (optimum(&workflow, &mut Vec::new()), by(Algorithm::Search, &workflow));
        assert!(found.lower_bound <= best + 1e-9 && length(&found) <= best + 1e-9, "seed {seed}");
    }
}

#[test]
fn a_seed_gives_one_answer_on_any_number_of_threads() {
    let workflow = random_workflow(5, 25, 4, 0.2);
    let on = |threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| by(Algorithm::Search, &workflow).solution().schedule.clone())
    };
    assert_eq!(on(1), on(3));
}

#[test]
fn a_search_ends_when_cancelled_or_out_of_time() {
    let (workflow, stopped) = (Arc::new(random_workflow(5, 25, 4, 0.2)), Control::default());
    stopped.cancel();
    for algorithm in [Algorithm::Search, Algorithm::Bga, Algorithm::Stochastic] {
        let endless = SolveRequest {
            algorithm,
            iterations: Some(u32::MAX as usize),
            ..SolveRequest::default()
        };
        assert!(solve(workflow.clone(), endless, &Control::default(), &stopped).is_ok());
        assert!(matches!(
            solve(workflow.clone(), endless, &stopped, &stopped),
            Err(super::solve::SolveError::Cancelled(_))
        ));
    }
}

fn fork(command: Option<&str>, safe_twice: bool) -> Workflow {
    let child = |name| json!({ "name": name, "work": 10, "after": ["root"], "command": "true" });
    let root = json!({ "name": "root", "work": 1, "output": 50, "command": command, "safe_twice": safe_twice });
    let machines = json!([{ "name": "a" }, { "name": "b" }]);
    parse(
        json!({ "user": "u", "account": "x", "bandwidth": 1, "machines": machines, "tasks": [root, child("left"), child("right")] }),
    )
}

#[test]
fn only_what_may_run_twice_is_duplicated() {
    for algorithm in [Algorithm::Ldbs, Algorithm::Search] {
        assert_eq!(length(&by(algorithm, &fork(None, false))), 11.0);
        assert_eq!(length(&by(algorithm, &fork(Some("make"), true))), 11.0);
        assert_eq!(length(&by(algorithm, &fork(Some("make"), false))), 21.0);
    }
}

#[test]
fn the_validator_names_each_kind_of_fault() {
    let workflow = fork(Some("make"), false);
    let fault = |placements: &[(usize, usize, f64, f64)]| {
        let placements = placements.iter().map(|&(task, machine, start, finish)| TaskPlacement {
            task,
            machine,
            start,
            finish,
        });
        validate(&workflow, &Schedule { placements: placements.collect(), makespan: 21.0 }, None)
            .err()
            .unwrap_or_default()
    };
    let (root, left, right) = ((0, 0, 0.0, 1.0), (1, 0, 1.0, 11.0), (2, 0, 11.0, 21.0));
    assert_eq!(fault(&[root, left, right]), "");
    assert!(fault(&[root, left]).contains("placed or refused"));
    assert!(fault(&[root, left, (2, 0, 10.0, 20.0)]).contains("no room"));
    assert!(fault(&[root, left, (2, 1, 11.0, 21.0)]).contains("before the data"));
    assert!(fault(&[root, left, (2, 0, 12.0, 21.0)]).contains("wrong length"));
    assert!(fault(&[(0, 0, -1.0, 0.0), left, right]).contains("too early"));
    assert!(fault(&[root, (0, 1, 0.0, 1.0), left, right]).contains("twice"));
    assert!(fault(&[root, left, (2, 0, 12.0, 22.0)]).contains("makespan"));
}

#[test]
fn the_failure_probability_agrees_with_monte_carlo() {
    const TRIALS: usize = 20_000;
    for seed in 0..4 {
        let workflow = random_workflow(seed, 12, 4, 0.3);
        let (outcome, mut random) = (by(Algorithm::Heft, &workflow), Pcg64Mcg::seed_from_u64(seed));
        let placed = &outcome.solution().schedule.placements;
        let of = |task| placed.iter().find(|it| it.task == task).unwrap();
        let mut fails = || {
            let mut death = |hourly: f64| random.sample::<f64, _>(Exp1) * 3600.0 / hourly;
            let machines: Vec<_> =
                workflow.machines.iter().map(|it| death(it.failure_rate)).collect();
            let (links, uplinks) = ([(); 4].map(|()| death(5.0)), [(); 2].map(|()| death(5.0)));
            let cut = |edge: &Edge| {
                let (a, b) = (of(edge.from).machine, of(edge.to).machine);
                let (far, sent) = (a / 2 != b / 2, of(edge.from).finish);
                let route = links[a].min(links[b]).min(if far {
                    uplinks[0].min(uplinks[1])
                } else {
                    f64::INFINITY
                });
                a != b && edge.data > 0.0 && route < sent + edge.data * if far { 4.0 } else { 1.0 }
            };
            workflow.machines.iter().zip(&machines).any(|(it, death)| *death < it.free_at)
                || placed.iter().any(|it| machines[it.machine] < it.finish)
                || workflow.edges.iter().any(cut)
        };
        let seen = (0..TRIALS).filter(|_| fails()).count() as f64 / TRIALS as f64;
        let failure = outcome.solution().failure;
        assert!(failure > 0.05 && (seen - failure).abs() < 0.012, "{seen} against {failure}");
    }
}

#[test]
fn caution_moves_every_list_heuristic_off_a_frail_machine() {
    let machines =
        json!([{ "name": "frail", "speed": 1.2, "failure_rate": 30 }, { "name": "sound" }]);
    let workflow = parse(json!({ "machines": machines, "tasks": [{ "name": "t", "work": 60 }] }));
    for algorithm in [Algorithm::Heft, Algorithm::Dls, Algorithm::Ldbs, Algorithm::Rdls] {
        let with = |caution| {
            length(&ask(
                &workflow,
                SolveRequest { algorithm, caution: Some(caution), ..SolveRequest::default() },
            ))
        };
        assert_eq!((with(0.0), with(1.0)), (50.0, 60.0));
    }
    assert_eq!(length(&by(Algorithm::Rdls, &workflow)), 60.0);
    assert_eq!(by(Algorithm::Bdls, &workflow).front.len(), 2);
}

#[test]
fn breeding_never_loses_the_ends_of_the_front() {
    let workflow = random_workflow(7, 20, 4, 0.2);
    let (listed, bred) =
        (by(Algorithm::Bdls, &workflow).front, by(Algorithm::Bga, &workflow).front);
    assert!(bred[0].schedule.makespan <= listed[0].schedule.makespan);
    assert!(bred.last().unwrap().failure <= listed.last().unwrap().failure);
}

#[test]
fn qos_names_the_demand_that_failed_and_falls_back_on_versions() {
    let task = |name, work, demands| json!({ "name": name, "work": work, "demands": demands });
    let mut rough = task("rough", 100, json!({ "deadline": 30, "accuracy": 0.7, "priority": 9 }));
    rough["versions"] =
        json!([{ "accuracy": 0.5, "scale": 0.1 }, { "accuracy": 0.8, "scale": 0.3 }]);
    let workflow = parse(json!({
        "machines": [{ "name": "m", "security": 1, "failure_rate": 1, "price": 36 }],
        "tasks": [
            rough,
            task("secret", 1, json!({ "security": 2 })),
            task("sure", 50, json!({ "reliability": 0.999 })),
            task("rushed", 9, json!({ "deadline": 5 })),
            task("dear", 500, json!({})),
            task("crowded", 20, json!({ "deadline": 30 })),
        ],
    }));
    let service = by(Algorithm::Qos, &workflow).service.unwrap();
    let demands: Vec<_> = service.refused.iter().map(|refusal| refusal.demand).collect();
    assert_eq!(demands, ["security", "reliability", "timeliness", "priority", "timeliness"]);
    assert_eq!(service.versions[0], Some(1));
    assert!(
        (service.scores[0].net_utility - 7.8).abs() < 1e-9 && service.scores[1].net_utility < 1.0
    );
}

#[test]
fn qos_is_worth_at_least_its_baselines() {
    for seed in 0..200 {
        let scores = by(Algorithm::Qos, &random_workflow(seed, 30, 3, 0.0)).service.unwrap().scores;
        assert!(
            scores.iter().all(|it| it.net_utility <= scores[0].net_utility + 1e-9),
            "{seed}: {scores:?}"
        );
    }
}

#[test]
fn distributions_have_their_stated_mean_and_spread() {
    use Distribution::*;
    let mut random = Pcg64Mcg::seed_from_u64(1);
    let cv = 0.3;
    for (kind, cv) in [
        (Normal { cv }, cv),
        (Lognormal { cv }, cv),
        (Gamma { cv }, cv),
        (Uniform { cv }, cv),
        (Exponential {}, 1.0),
    ] {
        let draws: Vec<_> = (0..40_000).map(|_| kind.factor(&mut random)).collect();
        let mean = |of: fn(&f64) -> f64| draws.iter().map(of).sum::<f64>() / 40_000.0;
        assert!(
            (mean(|x| *x) - 1.0).abs() < 0.02
                && (mean(|x| (x - 1.0).powi(2)).sqrt() / cv - 1.0).abs() < 0.03,
            "{kind:?}"
        );
    }
}

#[test]
fn sampling_gives_the_known_mean_and_gains_where_means_mislead() {
    let wild =
        |name| json!({ "name": name, "work": 10, "distribution": { "kind": "exponential" } });
    let machines = json!([{ "name": "a" }, { "name": "b" }]);
    let pair = parse(json!({ "machines": machines, "tasks": [wild("x"), wild("y")] }));
    // The later of two exponentials has 1.5 times their mean.
    assert!((by(Algorithm::Stochastic, &pair).forecast.unwrap().ours.mean - 15.0).abs() < 0.6);

    // On means the sure task shares a machine with a wild one; for the tail it should not.
    let sure = |name, work| json!({ "name": name, "work": work, "distribution": { "kind": "normal", "cv": 0 } });
    let mixed =
        parse(json!({ "machines": machines, "tasks": [wild("x"), sure("s", 4), sure("t", 14)] }));
    let tail = SolveRequest {
        algorithm: Algorithm::Stochastic,
        quantile: Some(0.95),
        ..SolveRequest::default()
    };
    let forecast = ask(&mixed, tail).forecast.unwrap();
    assert!((0.09..0.15).contains(&forecast.gain()), "{forecast:?}");
}

#[test]
fn outages_and_heat_raise_the_failure_rate_and_calm_lowers_it() {
    let day = |celsius, down: std::ops::Range<u32>| {
        let seen = |minute| Sighting {
            second: f64::from(minute * 60),
            reached: !down.contains(&minute),
            celsius: Some(celsius),
        };
        fleet::failure_rate(&(0..=1_440).map(seen).collect::<Vec<_>>())
    };
    let (prior, calm) = (fleet::failure_rate(&[]), day(50.0, 0..0));
    assert!((prior - 1e-4).abs() < 1e-12 && (calm - 0.072 / 744.0).abs() < 1e-12);
    assert!((day(85.0, 0..0) / calm - 4.0).abs() < 1e-9);
    assert!(day(50.0, 100..101) < 1.01 * calm && day(50.0, 100..110) > 14.0 * calm);
}
