//! Turning each kind of judgement into symptoms, and saying what it takes to be seen well.

pub mod blind;
pub mod down;
pub mod drift;
pub mod health;
pub mod heat;

use crate::model::NodeName;
use crate::model::problem::{Severity, Symptom};

/// The kind of a problem that says only what Kilter cannot see.
pub const UNJUDGED: &str = "unjudged";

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
