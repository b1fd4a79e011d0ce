//! Draining the few nodes that have a critical problem, and lifting those drains once they are well.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::gate;
use super::store::{Approval, MadeDrain};
use crate::cluster::Cluster;
use crate::model::problem::{Problem, Remedy, Severity};
use crate::model::text::{clipped, count, inert};
use crate::model::{Control, NodeName};
use crate::ops;
use crate::ops::fitness::Fitness;
use crate::plan::changes::Direction;
use crate::slurm::plan::{Draft, SlurmAction, large_drains};
use crate::slurm::state::{NodeState, Queue};

/// A fault that many nodes share shows on all of them within about this long.
const GATHERING: SignedDuration = SignedDuration::from_secs(10);
/// Problems that began within this time of now began at once.
const AT_ONCE: SignedDuration = SignedDuration::from_mins(15);
/// A problem that has not shown for this long is open only because nobody has seen it end.
const FRESH: SignedDuration = SignedDuration::from_mins(5);
/// A node that is drained again within this time stays drained.
const RELAPSE: SignedDuration = SignedDuration::from_hours(24);

/// Nodes that the watcher leaves to a person.
#[derive(Clone, Debug, PartialEq)]
pub struct HeldBack {
    /// In name order.
    pub nodes: Vec<NodeName>,
    pub why: String,
    /// They are failing and still take jobs. Otherwise they show no fault, and are still drained.
    pub is_failing: bool,
}

#[derive(Debug, Default)]
struct Decision {
    drain: Vec<MadeDrain>,
    lift: Vec<NodeName>,
    held_back: Vec<HeldBack>,
}

/// All that a decision rests on.
struct Grounds<'a> {
    /// The one in force.
    approval: Option<&'a Approval>,
    problems: &'a [Problem],
    queue: &'a Queue,
    made: &'a [MadeDrain],
    is_fit: &'a dyn Fn(&NodeName) -> bool,
    share: f64,
    now: Timestamp,
}

/// Drains and lifts what is due, if `may_write`, and returns what it leaves to a person.
pub async fn tend_drains(
    cluster: &Arc<Cluster>,
    approval: Option<&Approval>,
    problems: &[Problem],
    may_write: &(dyn Fn() -> bool + Sync),
    control: &Control,
) -> Result<Vec<HeldBack>> {
    let mut made = MadeDrain::read(&cluster.state)?;
    if approval.is_none() && made.is_empty() {
        return Ok(Vec::new());
    }
    let (queue, fleet, now) = (cluster.slurm.queue().await?, cluster.snapshot(), Timestamp::now());
    let fitness = Fitness::of(cluster, queue.clone()).await?;
    let Decision { drain, lift, held_back } = Grounds {
        approval,
        problems,
        queue: &queue,
        made: &made,
        is_fit: &|name| {
            fleet.node(name).is_some_and(|it| it.is_up() && fitness.fault(it).is_none())
        },
        share: cluster.settings.slurm.drain_share,
        now,
    }
    .decide();
    let before = made.clone();
    let is_open = |id: &str| problems.iter().any(|it| it.id == id && it.is_open());
    made.retain(|it| {
        now.duration_since(it.time) < RELAPSE || it.holds(&queue) || is_open(&it.problem)
    });
    let mut result = Ok(());
    if let Some(approval) = approval.filter(|_| drain.len() + lift.len() > 0 && may_write()) {
        let mut draft = Draft::new(&queue);
        draft.undrain(&lift)?;
        for it in &drain {
            draft.drain(std::slice::from_ref(&it.node), &it.reason)?;
        }
        let title = match (drain.is_empty(), lift.is_empty()) {
            (true, _) => "undrain nodes that are well again",
            (_, true) => "drain for critical problems",
            _ => "drain for critical problems, and undrain",
        };
        let plan = ops::slurm::plan(cluster, title, draft).await?;
        let run = gate::carry_out(cluster, approval, plan, control).await?;
        result = gate::require_success(&run);
        // A drain that a crash keeps off this list is never lifted, which is the safe side.
        match result {
            Ok(()) => made.extend(drain),
            Err(_) => {
                let queue = cluster.slurm.queue().await?;
                made.extend(drain.into_iter().filter(|it| it.holds(&queue)));
            }
        }
    }
    if made != before {
        MadeDrain::save(&made, &cluster.state)?;
    }
    result.map(|()| held_back)
}

impl MadeDrain {
    /// Whether the node is drained, and the reason is still this one.
    fn holds(&self, queue: &Queue) -> bool {
        let node = queue.node(&self.node).filter(|it| it.drained && !it.failing);
        node.is_some_and(|it| it.reason.as_ref() == Some(&self.reason))
    }
}

fn drain_reason(problem: &Problem) -> Option<&str> {
    match &problem.symptom.remedy {
        Some(Remedy::Drain { reason }) if problem.needs_a_look() => Some(reason),
        _ => None,
    }
}

impl Grounds<'_> {
    /// The nodes with a critical problem that calls for a drain, and that nobody has taken in hand.
    fn failing(&self) -> BTreeMap<&NodeName, &Problem> {
        let critical = self.problems.iter().filter(|it| {
            it.symptom.severity == Severity::Critical
                // Silence on SSH is no fault of a node that Slurm hears, and Slurm downs the others.
                && &*it.symptom.kind != "down"
                && drain_reason(it).is_some()
                && it.mark(self.now).is_none()
                && self.now.duration_since(it.seen) < FRESH
        });
        // The worst problem is the first, and is to be the one that stays.
        critical.rev().flat_map(|it| it.symptom.nodes.iter().map(move |node| (node, it))).collect()
    }

    /// Whether nothing is now known against a node.
    fn is_well(&self, node: &NodeName) -> bool {
        let is_sick = |it: &Problem| drain_reason(it).is_some() && it.symptom.is_on(node);
        !self.problems.iter().any(is_sick) && (self.is_fit)(node)
    }

    /// Why a drain is for a person to lift, though nothing is known against its node.
    fn keeps(&self, drain: &MadeDrain) -> Option<&'static str> {
        let problem = self.problems.iter().find(|it| it.id == drain.problem);
        let is_covered = self.approval.is_some_and(|it| it.nodes.contains(&drain.node));
        Some(match problem {
            _ if drain.is_relapse => "it was drained twice within a day",
            _ if !is_covered => "no approval for drains covers it now",
            None => "its problem ended over a day ago",
            Some(it) if !it.marks.is_empty() => "an admin has taken its problem in hand",
            Some(it) if it.is_open() && !it.recovered.contains(&drain.node) => {
                "it was not seen well"
            }
            Some(_) => return None,
        })
    }

    fn decide(&self) -> Decision {
        let mut decision = Decision::default();
        let covering = |node: &NodeName| self.approval.filter(|it| it.nodes.contains(node));
        let mut kept = BTreeMap::<_, Vec<_>>::new();
        let latest = BTreeMap::from_iter(self.made.iter().map(|it| (&it.node, it)));
        for drain in
            latest.into_values().filter(|it| it.holds(self.queue) && self.is_well(&it.node))
        {
            match self.keeps(drain) {
                Some(why) => kept.entry(why).or_default().push(drain.node.clone()),
                None => decision.lift.push(drain.node.clone()),
            }
        }
        decision.held_back.extend(kept.into_iter().map(|(why, nodes)| HeldBack {
            nodes,
            why: why.to_owned(),
            is_failing: false,
        }));

        let Some(approval) = self.approval else { return decision };
        let mut failing = self.failing();
        let is_ours =
            |name: &NodeName| self.made.iter().any(|it| it.node == *name && it.holds(self.queue));
        let serves = |name: &NodeName| {
            let node = self.queue.node(name).filter(|_| !self.queue.is_unsure(name));
            node.is_some_and(|it| !it.drained && it.state != NodeState::Down && it.reason.is_none())
        };
        // A node that something else has just taken out is part of the same failure.
        let age = |it: &Problem| self.now.duration_since(it.worsened.unwrap_or(it.since));
        failing.retain(|name, problem| serves(name) || is_ours(name) || age(problem) < AT_ONCE);
        let at_once = failing.len();
        // Whoever undrains a node whose problem is still open has overruled the watcher.
        failing.retain(|name, problem| {
            let was_drained = |it: &MadeDrain| it.node == **name && it.problem == problem.id;
            serves(name) && covering(name).is_some() && !self.made.iter().any(was_drained)
        });
        let drains = Vec::from_iter(failing.iter().map(|(&node, problem)| {
            let reason = inert(drain_reason(problem).unwrap_or_default()).replace(';', ",");
            MadeDrain {
                node: node.clone(),
                problem: problem.id.clone(),
                reason: format!(
                    "{}{} (problem {})",
                    Draft::WATCHER_MARK,
                    clipped(&reason, 120),
                    problem.id
                ),
                time: self.now,
                is_relapse: self
                    .made
                    .iter()
                    .any(|it| it.node == *node && self.now.duration_since(it.time) < RELAPSE),
            }
        }));
        match self.hindrance(approval, at_once, &drains, decision.lift.len()) {
            Some(why) if !drains.is_empty() => {
                let nodes = failing.into_keys().cloned().collect();
                decision.held_back.push(HeldBack { nodes, why, is_failing: true });
            }
            _ if failing.values().any(|it| age(it) < GATHERING) => {}
            _ => decision.drain = drains,
        }
        decision
            .drain
            .retain(|it| self.queue.node(&it.node).is_some_and(|node| !node.waking_for_job));
        decision
    }

    /// Why these drains are too many to make unattended.
    fn hindrance(
        &self,
        approval: &Approval,
        at_once: usize,
        drains: &[MadeDrain],
        lifted: usize,
    ) -> Option<String> {
        let (Approval { id, cap, .. }, ours) =
            (approval, gate::drained_unattended(self.queue).count());
        let actions = Vec::from_iter(drains.iter().map(|it| SlurmAction::Drain {
            node: it.node.clone(),
            reason: it.reason.clone(),
            kept: None,
        }));
        match ours.saturating_sub(lifted) {
            _ if at_once > *cap => {
                Some(format!("{at_once} nodes are failing at once, and approval {id} is for {cap}"))
            }
            ours if ours + drains.len() > *cap => {
                Some(format!("approval {id} is for {}, with {ours} drained", count(*cap, "node")))
            }
            _ => large_drains(actions.iter(), Direction::Apply, self.queue, self.share).pop(),
        }
    }
}

#[cfg(test)]
mod tests;
