//! Machines from what is known of real nodes.

use super::workflow::{MACHINE_FAILURE_RATE, Machine, Workflow};
use crate::slurm::state::QueueNode;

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
    /// Other jobs have all its CPUs now.
    pub is_full: bool,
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

/// Whether Slurm would start each of a workflow's tasks on a node.
pub fn can_run(workflow: &Workflow) -> impl Fn(&QueueNode) -> bool + use<> {
    let tasks = || workflow.tasks.iter();
    let (cpus, gpus) = (tasks().map(|it| it.cpus).max(), tasks().map(|it| it.gpus).max());
    let (memory_mb, partition) =
        (tasks().map(|it| it.memory_mb).max(), workflow.owner.partition.clone());
    move |node| {
        node.can_be_given_jobs()
            && partition
                .as_ref()
                .is_none_or(|wanted| node.partitions.iter().any(|it| **it == **wanted))
            && cpus.flatten() <= Some(node.cpus)
            && gpus.flatten() <= Some(node.gpus)
            && memory_mb.flatten() <= Some(node.memory_mb)
    }
}

/// The best `most` of some nodes, in their order. Speed 1 is the median, which a node that was
/// not measured is taken to have.
pub fn choose(nodes: Vec<OfferedMachine>, most: usize) -> Vec<Machine> {
    let median = crate::model::median(nodes.iter().filter_map(|it| it.speed)).unwrap_or(1.0);
    let mut nodes: Vec<_> = nodes.into_iter().enumerate().collect();
    for (_, OfferedMachine { machine, speed, .. }) in &mut nodes {
        machine.speed = speed.map_or(1.0, |speed| (speed / median).clamp(1e-3, 1e3));
    }
    // Small differences are noise, and going by name keeps to few switches.
    nodes.sort_by_key(|(_, OfferedMachine { machine, is_full, score, .. })| {
        (
            *is_full,
            std::cmp::Reverse(score.map(|score| (score * 100.0).round() as i64)),
            -(machine.speed.ln() * 20.0).round() as i64,
            machine.failure_rate.log2().round() as i64,
        )
    });
    nodes.truncate(most);
    nodes.sort_by_key(|(at, _)| *at);
    nodes.into_iter().map(|(_, node)| node.machine).collect()
}
