//! How much of a schedule Slurm is held to.
//!
//! A pin makes a task wait for one node while others stand free, so a task has one only where its
//! place gains something. The others may take any node that is as good, and like ones go together.
//! Among jobs of one user, Slurm starts the earliest submitted that is ready.

use std::cmp::Reverse;

use indexmap::IndexMap;

use super::problem::{Neighbour, TaskGraph, TaskPlacement};
use super::{Algorithm, ScheduleOutcome};

/// A gain of less than this share of a task's time, or of this many seconds, is none.
const SLIGHT: f64 = 0.05;
const SLIGHT_SECONDS: f64 = 1.0;
/// The most nodes that a job is offered beyond those that it is planned on.
const SPARE_NODES: usize = 64;
/// Of the commands of one array. Quoting makes them at most four times as long, and Slurm takes 4 MB.
const ARRAY_BYTES: usize = 512 << 10;

/// What becomes one job, or one array.
pub struct JobGroup<'a> {
    /// By their places in the schedule.
    pub placements: Vec<usize>,
    /// Those of which Slurm may choose. None, if it is pinned.
    pub machines: Vec<usize>,
    pub partition: Option<&'a String>,
}

fn slight(time: f64) -> f64 {
    (SLIGHT * time).max(SLIGHT_SECONDS)
}

/// In the order to submit them, which has each after those that it waits for. `in_array` gives a
/// task's command if that may run in an array, and all else that its fellows must share.
pub fn groups<'a, K: std::hash::Hash + Eq>(
    outcome: &'a ScheduleOutcome,
    problem: &TaskGraph,
    most_in_array: usize,
    in_array: impl Fn(usize) -> Option<(&'a str, K)>,
) -> Vec<JobGroup<'a>> {
    let (workflow, placements) = (&*outcome.workflow, &outcome.solution().schedule.placements);
    let (ranks, pinned) = (problem.ranks(), pinned(outcome, problem));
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
        match lots.get_mut(*lot).filter(|it| it.len() < most_in_array && *bytes <= ARRAY_BYTES) {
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
    let group = |turns: Vec<usize>| {
        let own: Vec<_> = turns.into_iter().map(|turn| order[turn]).collect();
        let partition = partition(own[0]);
        let mut machines = match pinned[own[0]] {
            true => Vec::new(),
            false => as_good(outcome, problem, &own, partition),
        };
        if own.len() == 1 && machines.len() == 1 {
            machines.clear();
        }
        JobGroup { placements: own, machines, partition }
    };
    lots.into_iter().map(group).collect()
}

/// Whether Slurm may be left to fill a machine.
fn is_open(outcome: &ScheduleOutcome, machine: usize) -> bool {
    let machine = &outcome.workflow.machines[machine];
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
        weighs_more
            || !is_open(outcome, machine)
            || places[task].len() > 1
            || outcome.workflow.tasks[task].demands.reliability.is_some()
            || problem.parents[task].iter().chain(&problem.children[task]).any(spares_transfer)
    };
    placements.iter().map(is_pinned).collect()
}

/// The machines of some like placements, and then others on which those would take no longer.
fn as_good(
    outcome: &ScheduleOutcome,
    problem: &TaskGraph,
    own: &[usize],
    partition: Option<&String>,
) -> Vec<usize> {
    let (workflow, placements) = (&outcome.workflow, &outcome.solution().schedule.placements);
    let mut machines =
        indexmap::IndexSet::<_>::from_iter(own.iter().map(|&at| placements[at].machine));
    let tasks = own.iter().map(|&at| placements[at].task);
    let longest = tasks.max_by(|&a, &b| workflow.tasks[a].work.total_cmp(&workflow.tasks[b].work));
    let times = problem.times(longest.unwrap_or(0));
    let slowest = machines.iter().map(|&it| times[it]).fold(0.0, f64::max);
    let is_as_good = |&machine: &usize| {
        let node = workflow.machines[machine].node.as_ref();
        times[machine] <= slowest + slight(slowest)
            && is_open(outcome, machine)
            && node.zip(partition).is_some_and(|(node, it)| node.partitions.contains(it))
    };
    let mut spare: Vec<_> = (0..problem.machines).filter(is_as_good).collect();
    spare.retain(|it| !machines.contains(it));
    spare.sort_by_key(|&it| workflow.machines[it].held().len());
    machines.extend(spare.into_iter().take(SPARE_NODES));
    machines.into_iter().collect()
}
