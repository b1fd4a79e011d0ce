//! The watch's judgement of health, node by node.

use std::sync::Arc;

use crate::health::HealthReport;
use crate::model::problem::{Problem, Severity};
use crate::tui::app::renewed;
use crate::watch::{Duty, Situation};

/// From best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NodeHealth {
    Well,
    /// No fault was found, but some readings were not given.
    PartlyRead,
    Note,
    Warning,
    Critical,
}

impl NodeHealth {
    pub const ALL: [Self; 5] =
        [Self::Well, Self::PartlyRead, Self::Note, Self::Warning, Self::Critical];

    pub fn word(self) -> &'static str {
        ["well", "part read", "note", "warning", "critical"][self as usize]
    }
}

/// Each node's health, by its place in the fleet.
#[derive(Default)]
pub struct HealthByNode {
    report: Option<Arc<HealthReport>>,
    problems: Arc<Vec<Problem>>,
    nodes: Vec<Option<NodeHealth>>,
}

impl HealthByNode {
    pub fn of(&self, node: usize) -> Option<NodeHealth> {
        *self.nodes.get(node)?
    }

    pub fn is_judged(&self) -> bool {
        self.report.as_ref().is_some_and(|it| !it.judged.is_empty())
    }

    pub fn keep_up(&mut self, situation: &Situation) {
        let is_new = renewed(&mut self.report, &situation.health).is_some()
            || !Arc::ptr_eq(&self.problems, &situation.problems);
        self.problems = situation.problems.clone();
        match situation.health.as_ref().filter(|_| situation.failure(Duty::Health).is_none()) {
            Some(report) if is_new || self.nodes.is_empty() => {
                self.nodes = by_node(report, situation)
            }
            Some(_) => {}
            None => self.nodes.clear(),
        }
    }
}

fn by_node(report: &HealthReport, situation: &Situation) -> Vec<Option<NodeHealth>> {
    // Both lists are in the fleet's order.
    let (mut judged, mut gaps) = (report.judged.iter().peekable(), report.unread.iter().peekable());
    let mut nodes = Vec::from_iter(situation.fleet.nodes.iter().map(|node| {
        judged.next_if(|it| **it == node.name)?;
        let unread = std::iter::from_fn(|| gaps.next_if(|it| it.node == node.name)).count();
        Some(if unread > 0 { NodeHealth::PartlyRead } else { NodeHealth::Well })
    }));
    let is_stale = |it: &&Problem| {
        it.source == Duty::Health.name() && &*it.symptom.kind == "unjudged" && it.needs_a_look()
    };
    let stale = situation.problems.iter().filter(is_stale).flat_map(|it| &it.symptom.nodes);
    stale.filter_map(|it| situation.fleet.position(it)).for_each(|at| nodes[at] = None);
    for fault in &report.faults {
        let Some(at) = situation.fleet.position(&fault.node) else { continue };
        nodes[at] = nodes[at].max(Some(match fault.severity {
            Severity::Note => NodeHealth::Note,
            Severity::Warning => NodeHealth::Warning,
            Severity::Critical => NodeHealth::Critical,
        }));
    }
    nodes
}
