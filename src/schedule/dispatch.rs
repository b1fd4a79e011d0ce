//! How much of a schedule Slurm is held to.
//!
//! A pin makes a task wait for one node while others stand free, so a task has one only where its
//! place gains something. The others may take any node that is as good, and like ones go together.
//! Among jobs of one user, Slurm starts the earliest submitted that is ready.

use std::cmp::Reverse;

use indexmap::{IndexMap, IndexSet};

use super::problem::{Neighbour, TaskGraph, TaskPlacement};
use super::{Algorithm, Machine, ScheduleOutcome};

/// A gain of less than this share of a task's time, or of this many seconds, is none.
const SLIGHT: f64 = 0.05;
const SLIGHT_SECONDS: f64 = 1.0;
/// A plan names about this many nodes in all its jobs' choices, and a job is offered at least that many.
const CHOICES: usize = 500_000;
const LEAST_CHOICE: usize = 64;
/// Of the commands of one array. Quoting makes them at most four times as long, and Slurm takes 4 MB.
const ARRAY_BYTES: usize = 512 << 10;

/// What becomes one job, or one array.
pub struct JobGroup<'a> {
    /// By their places in the schedule.
    pub placements: Vec<usize>,
    /// Those of which Slurm may choose. None, if it is pinned.
    pub machines: Vec<&'a Machine>,
    pub partition: Option<&'a String>,
}

fn slight(time: f64) -> f64 {
    (SLIGHT * time).max(SLIGHT_SECONDS)
}

/// In the order to submit them, which has each after those that it waits for. `in_array` gives a
/// task's command if that may run in an array, and all else that its fellows must share. With
/// no `most_in_array`, Slurm cannot be given a choice, and every task is pinned.
pub fn groups<'a, K: std::hash::Hash + Eq>(
    outcome: &'a ScheduleOutcome,
    problem: &TaskGraph,
    most_in_array: Option<usize>,
    in_array: impl Fn(usize) -> Option<(&'a str, K)>,
) -> Vec<JobGroup<'a>> {
    let (workflow, placements) = (&*outcome.workflow, &outcome.solution().schedule.placements);
    let ranks = problem.ranks();
    let pinned = most_in_array.map_or(vec![true; placements.len()], |_| pinned(outcome, problem));
    let rank = |at: usize| ranks[placements[at].task];
    let mut order: Vec<_> = (0..placements.len()).collect();
    // Of those that start together, the large go first, or the small would split the nodes up.
    order.sort_by_key(|&at| {
        let TaskPlacement { task, start, finish, .. } = placements[at];
        let urgency = (workflow.tasks[task].cpus.unwrap_or(1), rank(at).to_bits());
        (start.abs().to_bits(), (finish > start).then_some(Reverse(urgency)))
    });
    let partition = |at: usize| {
        let TaskPlacement { task, machine, .. } = placements[at];
        let node = workflow.machines[machine].node.as_ref().filter(|_| !pinned[at]);
        workflow.tasks[task]
            .partition(&workflow.owner)
            .or(node.and_then(|it| it.partitions.first()))
    };

    // Slurm lets a child start if an array's waiting task that it names is cancelled, so children
    // wait only for whole arrays: fellows have the same parents and the same children.
    let names =
        |tasks: &[Neighbour]| std::collections::BTreeSet::from_iter(tasks.iter().map(|it| it.0));
    let (mut lots, mut filling) = (Vec::<Vec<usize>>::new(), IndexMap::new());
    for (turn, &at) in order.iter().enumerate() {
        let (task, own) = (placements[at].task, &workflow.tasks[placements[at].task]);
        let Some((command, more)) = in_array(task).filter(|_| !pinned[at] && own.times.is_none())
        else {
            lots.push(vec![turn]);
            continue;
        };
        let relatives = (names(&problem.parents[task]), names(&problem.children[task]));
        let asks = (own.cpus, own.memory_mb, own.gpus, own.limit_minutes, &own.features);
        let length = own.work.max(10.0).log(4.0) as u32;
        let security = own.demands.security.map(f64::to_bits);
        let key = (relatives, asks, security, partition(at), length, more);
        let (lot, bytes) = filling.entry(key).or_insert((usize::MAX, 0));
        *bytes += command.len();
        match lots
            .get_mut(*lot)
            .filter(|it| Some(it.len()) < most_in_array && *bytes <= ARRAY_BYTES)
        {
            Some(fellows) => fellows.push(turn),
            None => {
                (*lot, *bytes) = (lots.len(), command.len());
                lots.push(vec![turn]);
            }
        }
    }
    // An array that takes several waves lets what is more urgent pass it.
    lots.sort_by_cached_key(|turns| {
        let (first, last) = (turns[0], turns[turns.len() - 1]);
        let least = turns.iter().map(|&turn| rank(order[turn])).fold(f64::INFINITY, f64::min);
        let before = (first..last).find(|&turn| rank(order[turn]) < least);
        (before.unwrap_or(last), before.is_none())
    });
    let block = (CHOICES / lots.len().max(1)).max(LEAST_CHOICE);
    let group = |turns: Vec<usize>| {
        let own: Vec<_> = turns.into_iter().map(|turn| order[turn]).collect();
        let partition = partition(own[0]);
        let mut machines = match pinned[own[0]] {
            true => Vec::new(),
            false => as_good(outcome, &own, partition, block),
        };
        if own.len() == 1 && machines.len() == 1 {
            machines.clear();
        }
        JobGroup { placements: own, machines, partition }
    };
    lots.into_iter().map(group).collect()
}

/// Whether Slurm may be left to fill a machine.
fn is_open(machine: &Machine) -> bool {
    machine.is_whole_node() && machine.free_at == 0.0
}

/// For each placement, whether its place matters for more than the machine's speed.
fn pinned(outcome: &ScheduleOutcome, problem: &TaskGraph) -> Vec<bool> {
    let (request, placements) = (outcome.request, &outcome.solution().schedule.placements);
    let weighs_more = match request.algorithm {
        Algorithm::Bdls | Algorithm::Bga | Algorithm::Qos => true,
        Algorithm::Rdls => request.caution != Some(0.0),
        other => other.takes_caution() && request.caution.is_some_and(|it| it > 0.0),
    };
    let mut places = vec![Vec::new(); problem.tasks];
    placements.iter().for_each(|placed| places[placed.task].push(placed.machine));
    let farthest =
        (0..problem.machines).flat_map(|it| problem.delays(it)).fold(0.0, |a, &b| b.max(a));
    let is_pinned = |&TaskPlacement { task, machine, start, finish }: &TaskPlacement| {
        let spares_transfer = |&(other, data): &Neighbour| {
            let saved = |&there: &usize| data * (farthest - problem.delays(machine)[there]);
            places[other].iter().any(|there| saved(there) > slight(finish - start))
        };
        let demands = outcome.workflow.tasks[task].demands;
        weighs_more
            || !is_open(&outcome.workflow.machines[machine])
            || places[task].len() > 1
            || demands.reliability.is_some()
            // A node that joins Slurm later would not be excluded.
            || demands.security.is_some_and(|it| it > 0.0)
            || problem.parents[task].iter().chain(&problem.children[task]).any(spares_transfer)
    };
    placements.iter().map(is_pinned).collect()
}

/// The machines of some like placements, and then others on which those would take no longer. The
/// others come from the same `block`s of the fleet, so that like jobs exclude the same nodes.
fn as_good<'a>(
    outcome: &'a ScheduleOutcome,
    own: &[usize],
    partition: Option<&String>,
    block: usize,
) -> Vec<&'a Machine> {
    let (workflow, placements) = (&*outcome.workflow, &outcome.solution().schedule.placements);
    let planned: IndexSet<usize> = own.iter().map(|&at| placements[at].machine).collect();
    let tasks = own.iter().map(|&at| &workflow.tasks[placements[at].task]);
    let Some(task) = tasks.max_by(|a, b| a.work.total_cmp(&b.work)) else { return Vec::new() };
    let (lent, all) = (workflow.machines.len(), workflow.machines.len() + workflow.spares.len());
    let machine =
        |at: usize| workflow.machines.get(at).unwrap_or_else(|| &workflow.spares[at - lent]);
    let time = |at: usize| match &task.times {
        Some(times) => times.get(at).copied().unwrap_or(f64::INFINITY),
        None => task.work / machine(at).speed,
    };
    let slowest = planned.iter().map(|&at| time(at)).fold(0.0, f64::max);
    let is_as_good = |&at: &usize| {
        let node = machine(at).node.as_ref();
        !planned.contains(&at)
            && time(at) <= slowest + slight(slowest)
            && is_open(machine(at))
            && machine(at).lacks(task, &workflow.owner).is_none()
            && node.zip(partition).is_some_and(|(node, it)| node.partitions.contains(it))
    };
    let blocks: IndexSet<usize> = planned.iter().map(|at| at / block * block).collect();
    let others =
        blocks.into_iter().flat_map(|first| first..all.min(first + block)).filter(is_as_good);
    planned.iter().copied().chain(others).map(machine).collect()
}
