//! Turning each kind of judgement into symptoms, and saying what it takes to be seen well.

pub mod accounts;
pub mod blind;
pub mod down;
pub mod drift;
pub mod health;
pub mod heat;

use std::time::Duration;

use jiff::Timestamp;

use crate::cluster::Cluster;
use crate::model::problem::{Severity, Symptom};
use crate::model::{Fleet, Node, NodeName};

/// The kind of a problem that says only what Kilter cannot see.
pub const UNJUDGED: &str = "unjudged";

/// Whether what is read once in `period`, and was last read then, has missed three turns. Live nodes
/// go by the clock, since all may stall together. A recording may hold one reading of each.
fn staleness(
    cluster: &Cluster,
    fleet: &Fleet,
    period: Duration,
    read: fn(&Node) -> Option<Timestamp>,
) -> impl Fn(Timestamp) -> bool + use<> {
    let newest = fleet.nodes.iter().filter_map(|node| read(node)).max();
    let now = newest.filter(|_| cluster.is_recorded()).unwrap_or(fleet.now);
    move |time| now.duration_since(time).as_secs_f64() > 3.0 * period.as_secs_f64() + 120.0
}

/// `what` could not be judged on these nodes, for one reason.
fn unjudged(what: &str, why: &str, mut nodes: Vec<NodeName>, next: &str) -> Symptom {
    nodes.sort();
    nodes.dedup();
    Symptom {
        kind: UNJUDGED.into(),
        cause: format!("{what}: {why}"),
        subjects: vec![why.into()],
        severity: Severity::Warning,
        nodes,
        summary: format!("{what} is not judged: {why}"),
        next: next.to_owned(),
        ..Symptom::default()
    }
}
