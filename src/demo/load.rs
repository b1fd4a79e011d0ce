//! How busy each simulated node is.

use jiff::Timestamp;

use super::faults::Fault;
use super::layout::{Machine, chance};

/// Neighbours that run one job together.
const NODES_A_JOB: usize = 4;
const JOB_SECONDS: i64 = 1_200;

/// The share of its CPUs that the node at a place has busy.
pub fn share_at(place: usize, time: Timestamp) -> f64 {
    let group = place / NODES_A_JOB;
    let turn =
        (time.as_second() + (chance(("start", group)) * JOB_SECONDS as f64) as i64) / JOB_SECONDS;
    match chance(("job", group, turn)) {
        ..0.25 => 0.0,
        ..0.5 => 0.5,
        _ => 1.0,
    }
}

pub fn share(machine: &Machine, time: Timestamp) -> f64 {
    // The failing fan always has something to cool, so that every visitor sees it.
    if machine.has(Fault::FailingFan) { 1.0 } else { share_at(machine.place, time) }
}
