//! Tasks that share nodes with each other and with other people's jobs.

use rand::prelude::*;
use rand_pcg::Pcg64Mcg;
use serde_json::{Value, json};

use super::{ask, by, length, parse};
use crate::schedule::problem::{Schedule, TaskPlacement};
use crate::schedule::validate::validate;
use crate::schedule::workflow::{Edge, HeldSpan, Interconnect, MachineNode, Task};
use crate::schedule::{Algorithm, Machine, SolveRequest, Workflow, fleet, submit};
use crate::slurm::plan::{Awaited, JobToSubmit};
use crate::slurm::state::{HeldBy, NodeShare, UsualMemory};

fn node(name: &str, cpus: u32, gpus: u32) -> Machine {
    let size = NodeShare { cpus, memory_mb: 4, gpus };
    let partitions = vec!["main".to_owned()];
    let node = Some(MachineNode { size, partitions, usual_limit: 4.0, ..MachineNode::default() });
    Machine { name: name.to_owned(), cpus: Some(cpus), node, ..Machine::default() }
}

fn hold(machine: &mut Machine, by: HeldBy, start: u32, end: u32, share: NodeShare) {
    let span = HeldSpan { by, start: start.into(), end: end.into(), share };
    machine.node.as_mut().unwrap().held.push(span);
}

/// In whole seconds. The first machine can run every task; some others run one at a time.
fn crowded(seed: u64, tasks: usize, machines: usize, density: f64) -> Workflow {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut draw = |from: u32, to: u32| random.random_range(from..=to);
    let machine = |at: usize| {
        let mut machine =
            node(&format!("m{at}"), if at == 0 { 4 } else { draw(2, 4) }, u32::from(at == 0));
        let (size, kind) = (machine.node.as_ref().unwrap().size, draw(0, 5));
        machine.cpus =
            machine.cpus.filter(|_| at == 0 || kind > 0).map(|it| it - u32::from(kind == 1));
        let share = NodeShare { cpus: draw(0, 4), memory_mb: draw(0, 2).into(), gpus: 0 };
        hold(&mut machine, HeldBy::Unseen, 0, draw(0, 6), share);
        if draw(0, 2) == 0 {
            hold(&mut machine, HeldBy::Reservation("r".to_owned()), draw(4, 7), draw(8, 9), size);
        }
        machine
    };
    let hosts: Vec<_> = (0..machines).map(machine).collect();
    let task = |at: usize| Task {
        name: format!("t{at}"),
        times: Some((0..machines).map(|_| draw(u32::from(tasks < 8), 4).into()).collect()),
        command: (tasks < 8 || at.is_multiple_of(2)).then(|| "true".to_owned()),
        cpus: Some(draw(1, 3)),
        memory_mb: Some(draw(0, 3).into()),
        gpus: Some(draw(0, 4) / 4),
        not_before: (draw(0, 5) / 5 * 3).into(),
        ..Task::default()
    };
    let all: Vec<_> = (0..tasks).map(task).collect();
    let pairs = (0..tasks).flat_map(|to| (0..to).map(move |from| (from, to)));
    let edges = pairs.filter_map(|(from, to)| {
        let edge = Edge { from, to, data: draw(0, 2).into() };
        (f64::from(draw(0, 99)) < 100.0 * density).then_some(edge)
    });
    let network = Interconnect::of(1.0);
    Workflow { tasks: all, edges: edges.collect(), machines: hosts, network, ..Workflow::default() }
}

/// Whether a machine is within its limits during one second.
fn holds_up(workflow: &Workflow, placed: &[TaskPlacement], machine: usize, second: f64) -> bool {
    let (host, covers) =
        (&workflow.machines[machine], |from: f64, to: f64| from <= second && second < to);
    let own = placed.iter().filter(|it| it.machine == machine && covers(it.start, it.finish));
    let own: Vec<_> = own.map(|it| &workflow.tasks[it.task]).collect();
    let others = || host.held().iter().filter(|it| covers(it.start, it.end)).map(|it| it.share);
    let fits = |ours: fn(&Task) -> u64, part: fn(NodeShare) -> u64| {
        let ours: u64 = own.iter().map(|it| ours(it)).sum();
        ours == 0
            || ours + others().map(part).sum::<u64>() <= part(host.node.as_ref().unwrap().size)
    };
    host.cpus
        .map_or(own.len() <= 1, |most| own.iter().map(|it| it.cpus.unwrap()).sum::<u32>() <= most)
        && fits(|it| it.cpus.unwrap().into(), |it| it.cpus.into())
        && fits(|it| it.memory_mb.unwrap(), |it| it.memory_mb)
        && fits(|it| it.gpus.unwrap().into(), |it| it.gpus.into())
}

/// Whether the tasks can all end by `end`, trying every machine and every second for each.
fn can_end_by(workflow: &Workflow, placed: &mut Vec<TaskPlacement>, end: f64) -> bool {
    let task = placed.len();
    let Some(own) = workflow.tasks.get(task) else { return true };
    let mut tries =
        (0..workflow.machines.len()).flat_map(|it| (0..end as u32).map(move |at| (it, at)));
    tries.any(|(machine, second)| {
        let (start, time) = (f64::from(second), workflow.time(task, machine));
        let is_fed = workflow.edges.iter().filter(|it| it.to == task).all(|edge| {
            let parent = placed[edge.from];
            parent.finish + if parent.machine == machine { 0.0 } else { edge.data } <= start
        });
        let mut reservations =
            workflow.machines[machine].held().iter().filter(|it| it.by != HeldBy::Unseen);
        let is_barred = reservations.any(|it| it.start < start + 4.0 && start < it.end);
        if start + time > end || start < own.not_before || !is_fed || is_barred {
            return false;
        }
        placed.push(TaskPlacement { task, machine, start, finish: start + time });
        let can = (0..time as u32)
            .all(|at| holds_up(workflow, placed, machine, f64::from(second + at)))
            && can_end_by(workflow, placed, end);
        placed.pop();
        can
    })
}

#[test]
fn the_search_reaches_the_optimum_of_small_workflows_on_shared_and_held_nodes() {
    for seed in 0..30 {
        let workflow = crowded(seed, 5, 2, 0.25);
        let found = by(Algorithm::Search, &workflow);
        assert!(can_end_by(&workflow, &mut Vec::new(), length(&found)), "{seed} is too short");
        assert!(
            !can_end_by(&workflow, &mut Vec::new(), length(&found) - 1.0),
            "{seed} is too long"
        );
        assert!(found.lower_bound <= length(&found) + 1e-9, "{seed}");
    }
}

#[test]
fn every_algorithm_keeps_within_shared_nodes_and_above_the_bound() {
    for seed in 0..24 {
        let density = [0.0, 0.15, 0.4][seed as usize % 3];
        let mut workflow = crowded(seed, 8 + seed as usize % 9, 1 + seed as usize % 4, density);
        workflow.tasks.iter_mut().step_by(2).for_each(|it| it.demands.deadline = Some(9.0));
        let algorithms = Algorithm::suited_to(&workflow);
        for algorithm in algorithms.filter(|it| seed < 1 || *it != Algorithm::Stochastic) {
            let request =
                SolveRequest { algorithm, iterations: Some(800), ..SolveRequest::default() };
            let outcome = ask(&workflow, request);
            let placed = &outcome.solution().schedule.placements;
            let is_sound = |it: &TaskPlacement| holds_up(&workflow, placed, it.machine, it.start);
            assert!(placed.iter().all(is_sound), "{algorithm} {seed}");
            assert!(
                outcome.lower_bound <= outcome.front[0].schedule.makespan + 1e-9,
                "{algorithm} {seed}"
            );
            let apart = |bars: &[crate::schedule::chart::Bar]| bars[0].finish <= bars[1].start;
            assert!(outcome.chart().lanes.iter().all(|lane| lane.1.windows(2).all(apart)));
        }
    }
}

fn on(machines: Vec<Machine>, tasks: impl IntoIterator<Item = Value>) -> Workflow {
    let with_command = |mut task: Value| {
        task["command"] = format!("echo {}", task["name"]).into();
        task
    };
    let tasks = Value::from_iter(tasks.into_iter().map(with_command));
    Workflow {
        machines,
        ..parse(json!({ "user": "u", "account": "a", "bandwidth": 1, "tasks": tasks }))
    }
}

fn like(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|at| json!({ "name": format!("t{at}"), "work": 10 }))
}

fn jobs(workflow: &Workflow, most: usize) -> Vec<JobToSubmit> {
    submit::jobs(&by(Algorithm::Search, workflow), &Default::default(), Some(most)).unwrap().jobs
}

#[test]
fn the_bound_counts_what_is_held_and_the_validator_sees_it_overrun() {
    let mut workflow = on(vec![node("a", 2, 0), node("b", 2, 0)], like(6));
    hold(
        &mut workflow.machines[1],
        HeldBy::Unseen,
        0,
        36_000,
        NodeShare { cpus: 2, ..NodeShare::default() },
    );
    let outcome = by(Algorithm::Search, &workflow);
    assert_eq!((length(&outcome), outcome.lower_bound.round()), (30.0, 30.0));
    for (machine, start) in [(0, 0.0), (1, 20.0)] {
        let mut placements = outcome.solution().schedule.placements.clone();
        placements[5] = TaskPlacement { machine, start, finish: start + 10.0, ..placements[5] };
        let fault = validate(&workflow, &Schedule { placements, makespan: 30.0 }, None);
        assert!(fault.unwrap_err().contains("no room"));
    }
}

#[test]
fn like_tasks_go_as_arrays_of_at_most_the_sites_size_behind_what_is_more_urgent() {
    let chain = [
        json!({ "name": "first", "work": 10, "cpus": 2 }),
        json!({ "name": "second", "work": 50, "after": ["first"] }),
        json!({ "name": "sum", "work": 1, "after": Vec::from_iter((0..12).map(|it| format!("t{it}"))) }),
    ];
    let workflow = on(vec![node("a", 2, 0), node("b", 2, 0)], like(12).chain(chain));
    let all = jobs(&workflow, 1_000);
    let names = Vec::from_iter(all.iter().map(|it| &*it.job.name));
    assert_eq!(names, ["first", "second", "t*", "sum"]);
    assert!(all.iter().all(|it| it.job.among.len() == 2 && it.follows.is_empty()));
    assert_eq!(all[3].needs, [[Awaited::Step(all[2].id.clone())]]);
    let sizes = |most| {
        Vec::from_iter(
            jobs(&workflow, most).iter().map(|it| it.job.array.len()).filter(|&it| it > 0),
        )
    };
    assert_eq!((sizes(5), sizes(0)), (vec![5, 5, 2], vec![]));
}

#[test]
fn a_task_is_held_to_a_node_only_for_its_speed_its_data_or_its_needs() {
    let machines = vec![
        node("a", 4, 1),
        node("b", 4, 0),
        node("c", 4, 0),
        Machine { speed: 0.2, ..node("d", 4, 0) },
    ];
    let tasks = [
        json!({ "name": "free", "work": 50 }),
        json!({ "name": "gpu", "work": 50, "gpus": 1 }),
        json!({ "name": "make", "work": 50, "output": 500 }),
        json!({ "name": "use", "work": 5, "after": ["make"] }),
    ];
    let all = jobs(&on(machines, tasks), 9);
    let of = |name: &str| &all.iter().find(|it| it.job.name == name).unwrap().job;
    assert_eq!(crate::model::nodeset::fold(&of("free").among), "a,b,c");
    assert_eq!(&*of("gpu").nodes[0], "a");
    assert!(of("make").nodes.len() == 1 && of("make").nodes == of("use").nodes);
}

#[test]
fn jobs_take_turns_on_a_machine_that_is_smaller_than_its_node() {
    let all = jobs(&on(vec![Machine { cpus: Some(2), ..node("a", 8, 0) }], like(5)), 9);
    let after = |at: usize| vec![Awaited::Step(all[at].id.clone())];
    let follows = Vec::from_iter(all.iter().map(|it| it.follows.clone()));
    assert_eq!(follows, [vec![], vec![], after(0), after(1), after(2)]);
}

#[test]
fn a_few_nodes_are_chosen_for_each_kind_of_task_and_free_ones_first() {
    let mut nodes = vec![node("a", 2, 0), node("b", 2, 0), node("c", 2, 0), node("g", 2, 1)];
    hold(&mut nodes[0], HeldBy::Unseen, 0, 3_600, NodeShare { cpus: 2, ..NodeShare::default() });
    let workflow = on(Vec::new(), like(9).chain([json!({ "name": "gpu", "work": 1, "gpus": 1 })]));
    let offered = nodes.into_iter().map(|machine| fleet::OfferedMachine {
        machine,
        speed: None,
        score: None,
    });
    let (chosen, _) = fleet::choose(&workflow, offered.collect(), 2);
    assert_eq!(Vec::from_iter(chosen.iter().map(|it| &*it.name)), ["b", "g"]);
}

#[test]
fn a_demand_for_reliability_is_held_to_the_measure_that_is_reported() {
    let careful = json!({ "name": "careful", "work": 360, "demands": { "reliability": 0.99 } });
    let mut document = json!({
        "machines": [{ "name": "m", "failure_rate": 0.05 }],
        "tasks": [{ "name": "first", "work": 36_000, "demands": { "deadline": 36_000, "priority": 2 } }, careful],
    });
    let refused = by(Algorithm::Qos, &parse(document.clone())).service.unwrap().refused;
    assert_eq!(Vec::from_iter(refused.iter().map(|it| (it.task, it.demand))), [(1, "reliability")]);

    // Its own machine never fails, but its parent's may.
    document["machines"] =
        json!([{ "name": "m", "failure_rate": 0.05 }, { "name": "sound", "failure_rate": 0 }]);
    document["tasks"] = json!([
        { "name": "first", "times": [36_000, 9e9] },
        { "name": "careful", "times": [9e9, 1], "after": ["first"], "demands": { "reliability": 0.99 } },
        { "name": "apart", "times": [9e9, 1], "demands": { "reliability": 0.99 } },
    ]);
    let outcome = by(Algorithm::Heft, &parse(document));
    assert_eq!(Vec::from_iter(outcome.unmet().iter().map(|it| it.task)), ["careful"]);
}

#[test]
fn each_task_of_a_wide_workflow_takes_the_first_room_that_fits() {
    let mut workflow = crowded(1, 150, 1, 0.0);
    workflow.machines[0].node.as_mut().unwrap().held.clear();
    let problem = crate::schedule::problem::TaskGraph::new(&workflow);
    let (mut board, mut placed) = (crate::schedule::board::Board::new(&problem), Vec::new());
    for task in (0..150).filter(|&task| problem.time(task, 0) > 0.0) {
        let offer = board.offer(task, 0, false);
        let time = offer.finish - offer.start;
        let first = (workflow.tasks[task].not_before as u32..).map(f64::from).find(|&start| {
            placed.push(TaskPlacement { start, finish: start + time, ..offer });
            let fits =
                (0..time as u32).all(|at| holds_up(&workflow, &placed, 0, start + f64::from(at)));
            placed.pop();
            fits
        });
        assert_eq!(Some(offer.start), first, "task {task}");
        board.place(offer);
        placed.push(offer);
    }
}

#[test]
fn a_task_takes_what_slurm_gives_a_job_that_does_not_say() {
    let takes = |usual_memory, is_exclusive| {
        let mut machine = node("a", 4, 0);
        let node = machine.node.as_mut().unwrap();
        (node.usual_memory, node.is_exclusive) = (usual_memory, is_exclusive);
        length(&by(Algorithm::Heft, &on(vec![machine], like(4))))
    };
    let memories = [UsualMemory::Uncounted, UsualMemory::PerCpu(2), UsualMemory::All];
    assert_eq!(memories.map(|it| takes(it, false)), [10.0, 20.0, 40.0]);
    assert_eq!(takes(UsualMemory::Uncounted, true), 40.0);
}
