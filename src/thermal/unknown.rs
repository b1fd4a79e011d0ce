//! What cannot be said of a node's heat. Every command names these nodes, and exits 1 for them.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::sensor::unread;
use crate::model::text::{inert, some_of};
use crate::model::{Node, Sensor, SensorKind, nodeset};

pub const STALE: &str = "stale";
pub(super) const GPU_AT_LIMIT: &str = "GPU at its limit";
/// A GPU holds itself just under its limit by slowing down.
const GPU_MARGIN: f64 = 2.0;

/// Why the temperature of a node, or of one of its sockets, is unknown.
pub fn of_cpus(node: &Node, is_stale: bool) -> Option<&'static str> {
    let is_cpu = |sensor: &Sensor| sensor.kind.is_cpu();
    match () {
        () if node.error.is_some() => Some("unreachable"),
        () if !node.is_up() => Some("no answer yet"),
        () if !node.sensors().iter().any(is_cpu) => Some("no CPU sensor"),
        () if is_stale => Some(STALE),
        () => unread(node.sensors()).any(is_cpu).then_some("failed CPU sensor"),
    }
}

/// A GPU that is unread or at its limit must not pass in silence, whatever the rules say.
pub fn of_gpus(node: &Node) -> Option<&'static str> {
    let is_gpu = |sensor: &&Sensor| sensor.kind == SensorKind::Gpu;
    let mut readings = node.current_sensors().iter().filter(is_gpu);
    match () {
        () if unread(node.current_sensors()).any(|it| is_gpu(&it)) => Some("unread GPU"),
        () => readings
            .any(|it| {
                it.celsius.zip(it.crit).is_some_and(|(now, crit)| crit.0 - now.0 <= GPU_MARGIN)
            })
            .then_some(GPU_AT_LIMIT),
    }
}

pub fn is_gpu_at_limit(node: &Node) -> bool {
    of_gpus(node) == Some(GPU_AT_LIMIT)
}

/// A line for each way in which whole sockets or GPUs went unread, in the nodes' own words.
pub fn failures<'a>(nodes: impl IntoIterator<Item = &'a Node>) -> Vec<String> {
    let mut alike: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for node in nodes {
        let mut by_fault: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for sensor in unread(node.current_sensors()) {
            let fault = sensor.fault.as_deref().unwrap_or("no reading");
            by_fault.entry(fault).or_default().push(sensor.name());
        }
        for (fault, names) in by_fault {
            alike.entry(format!("{}: {fault}", some_of(names, 2))).or_default().insert(&node.name);
        }
    }
    let line = |(what, nodes): (String, _)| format!("{}: {}", nodeset::fold(nodes), inert(&what));
    alike.into_iter().map(line).collect()
}
