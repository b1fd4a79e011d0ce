//! Machines from what is known of real nodes.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::room::{MachineLane, MachineRoom, TaskAsk};
use super::workflow::{HeldSpan, MACHINE_FAILURE_RATE, Machine, MachineNode, Task, Workflow};
use crate::slurm::state::{JobRules, NodeHold, Queue, QueueNode};

/// The prior, of about one failure a year, counts for as much as this many hours of watching.
const PRIOR_HOURS: f64 = 720.0;
/// The prior doubles with each ten degrees above this, the rule of thumb after Arrhenius.
const EASY_CELSIUS: f64 = 65.0;
/// A shorter silence is a hiccup of the network, which a job survives.
const OUTAGE_SECONDS: f64 = 120.0;
/// Across a longer gap between samples, nobody was watching.
const GAP_SECONDS: f64 = 3_600.0;

/// A node that could be lent to a workflow, with what ranks it.
pub struct OfferedMachine {
    pub machine: Machine,
    /// As measured, in any unit.
    pub speed: Option<f64>,
    /// From 0 to 1, by what the application prefers.
    pub score: Option<f64>,
}

/// One sample of a node's history, from which its failure rate is estimated.
pub struct Sighting {
    pub second: f64,
    pub reached: bool,
    pub celsius: Option<f64>,
}

/// Failures an hour: the mean of a gamma posterior, whose prior rises with heat. Oldest first.
pub fn failure_rate(history: &[Sighting]) -> f64 {
    let up = history
        .windows(2)
        .filter(|pair| pair[0].reached)
        .map(|pair| pair[1].second - pair[0].second);
    let hours = up.filter(|&gap| gap <= GAP_SECONDS).sum::<f64>() / 3_600.0;
    let spells = history.chunk_by(|a, b| a.reached == b.reached).skip(1);
    let outages = spells
        .filter(|it| !it[0].reached && it[it.len() - 1].second - it[0].second >= OUTAGE_SECONDS);
    let stress = |celsius: f64| ((celsius - EASY_CELSIUS) / 10.0).clamp(0.0, 5.0).exp2();
    let stresses: Vec<_> = history.iter().filter_map(|seen| seen.celsius).map(stress).collect();
    let heat = (stresses.iter().sum::<f64>() / stresses.len().max(1) as f64).max(1.0);
    (MACHINE_FAILURE_RATE * heat * PRIOR_HOURS + outages.count() as f64) / (PRIOR_HOURS + hours)
}

/// Whether Slurm would start a job on a node, now or once it is no longer held.
pub fn will_take_jobs(node: &QueueNode) -> bool {
    node.can_be_given_jobs()
        || node.reserved && QueueNode { reserved: false, ..node.clone() }.can_be_given_jobs()
}

/// What others hold of each node, in seconds after the queue was read.
pub fn held_spans(queue: &Queue) -> BTreeMap<&str, Vec<HeldSpan>> {
    let seconds = |time: jiff::Timestamp| time.duration_since(queue.time).as_secs_f64().ceil();
    let span = |NodeHold { by, start, end, share }| HeldSpan {
        by,
        start: seconds(start),
        end: seconds(end),
        share,
    };
    let holds = queue.holds().into_iter();
    holds.map(|(node, holds)| (&**node, holds.into_iter().map(span).collect())).collect()
}

/// Tells the machines that are Slurm's nodes what Slurm says of them.
pub fn describe<'a>(
    machines: impl IntoIterator<Item = &'a mut Machine>,
    partition: Option<&String>,
    queue: &Queue,
    rules: &JobRules,
) {
    let mut held = held_spans(queue);
    for machine in machines {
        let node = machine.name.parse().ok().and_then(|name| queue.node(&name));
        let Some(node) = node.filter(|node| node.cpus > 0) else { continue };
        let mut partitions: Vec<_> = node.partitions.iter().map(|it| it.to_string()).collect();
        partitions.sort_by_key(|it| queue.default_partition.as_deref() != Some(it.as_str()));
        let usual = partition.or(partitions.first()).and_then(|it| rules.partitions.get(it));
        let usual = usual.copied().unwrap_or_default();
        machine.node = Some(MachineNode {
            size: node.size(),
            // Where CPUs are counted as cores, threads do not show.
            threads_per_core: match node.cpus > node.sockets * node.cores_per_socket {
                true => node.threads_per_core,
                false => 1,
            },
            usual_limit: usual.usual_seconds(),
            usual_memory: usual.memory,
            is_exclusive: usual.is_exclusive,
            partitions,
            features: node.features.iter().map(|it| it.to_string()).collect(),
            held: held.remove(&*machine.name).unwrap_or_default(),
        });
    }
}

/// The best `most` of some nodes, in their order, and the others. Tasks that only some nodes can run
/// get a part of the best by their work, and at least one. Speed 1 is the median, which a node that
/// was not measured is taken to have.
pub fn choose(
    workflow: &Workflow,
    mut nodes: Vec<OfferedMachine>,
    most: usize,
) -> (Vec<Machine>, Vec<Machine>) {
    let median = crate::model::median(nodes.iter().filter_map(|it| it.speed)).unwrap_or(1.0);
    for OfferedMachine { machine, speed, .. } in &mut nodes {
        machine.speed = speed.map_or(1.0, |speed| (speed / median).clamp(1e-3, 1e3));
    }
    let rooms: Vec<_> = nodes.iter().map(|it| MachineRoom::of(&it.machine)).collect();
    let kinds = kinds_of_task(workflow, &nodes);
    let all_work = kinds.values().map(|it| it.work).sum::<f64>().max(1e-9);
    let (mut taken, mut left) = (vec![false; nodes.len()], most);
    // The choosiest first. In the second round each may have all that is left.
    for is_fair in [true, false] {
        for (nth, (eligible, kind)) in kinds.iter().enumerate() {
            let share = (most as f64 * kind.work / all_work) as usize;
            let has = (0..nodes.len()).filter(|&at| eligible[at] && taken[at]).count();
            let wanted = match is_fair && nth + 1 < kinds.len() {
                true => share.min(kind.tasks).saturating_sub(has),
                false => left,
            };
            let mut open: Vec<_> =
                (0..nodes.len()).filter(|&at| eligible[at] && !taken[at]).collect();
            open.sort_by_cached_key(|&at| {
                let OfferedMachine { machine, score, .. } = &nodes[at];
                let lane = MachineLane::new(rooms[at].as_ref(), 0.0);
                let wait = lane.start(&TaskAsk::of(kind.largest), 0.0, kind.largest.work);
                // Small differences are noise, and going by name keeps to few switches.
                (
                    (wait / 60.0).ceil().ln_1p().ceil() as i64,
                    std::cmp::Reverse(score.map(|score| (score * 100.0).round() as i64)),
                    -(machine.speed.ln() * 20.0).round() as i64,
                    machine.failure_rate.log2().round() as i64,
                    !machine.held().is_empty(),
                )
            });
            open.truncate(wanted.min(left).max(usize::from(has == 0)));
            open.iter().for_each(|&at| taken[at] = true);
            left = left.saturating_sub(open.len());
        }
    }
    if !taken.contains(&true) {
        // None suits any task, and the solver says what they lack.
        taken.iter_mut().take(most).for_each(|it| *it = true);
    }
    let mut taken = taken.into_iter();
    nodes.into_iter().map(|it| it.machine).partition(|_| taken.next() == Some(true))
}

/// The tasks that the same nodes can run.
struct TaskKind<'a> {
    largest: &'a Task,
    tasks: usize,
    work: f64,
}

/// By which nodes can run them, those with fewest first.
fn kinds_of_task<'a>(
    workflow: &'a Workflow,
    nodes: &[OfferedMachine],
) -> IndexMap<Vec<bool>, TaskKind<'a>> {
    let size = |it: &Task| (it.gpus, it.cpus, it.memory_mb);
    let mut alike = IndexMap::<_, Vec<&Task>>::new();
    for task in &workflow.tasks {
        let security = task.demands.security.map(f64::to_bits);
        alike
            .entry((size(task), &task.partition, &task.features, security))
            .or_default()
            .push(task);
    }
    let mut kinds = IndexMap::new();
    for tasks in alike.into_values() {
        let eligible = workflow.eligible(tasks[0], nodes.iter().map(|it| &it.machine));
        let kind =
            kinds.entry(eligible).or_insert(TaskKind { largest: tasks[0], tasks: 0, work: 0.0 });
        kind.largest = std::cmp::max_by_key(kind.largest, tasks[0], |it| size(it));
        kind.tasks += tasks.len();
        kind.work += tasks.iter().map(|it| it.work * f64::from(it.cpus.unwrap_or(1))).sum::<f64>();
    }
    kinds.sort_by_cached_key(|eligible, _| eligible.iter().filter(|&&it| it).count());
    kinds
}
