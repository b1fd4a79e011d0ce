//! The one verdict on whether a node may be given new work.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use crate::cluster::Cluster;
use crate::model::problem::Problem;
use crate::model::{Node, NodeName};
use crate::slurm::state::Queue;
use crate::thermal;

/// Why a node is given no work.
pub enum Unfit<'a> {
    Unreachable,
    /// Slurm's word for its state.
    InSlurm(&'static str),
    /// What its latest readings show, whether or not anyone has judged them.
    AtItsLimit,
    FailingGpu,
    Problem(&'a Problem),
}

/// A cluster's open problems and Slurm's state, at one moment.
pub struct Fitness {
    queue: Arc<Queue>,
    problems: Vec<Problem>,
    /// The worst problem of each node that one makes unfit.
    worst: BTreeMap<NodeName, usize>,
}

impl Fitness {
    pub async fn of(cluster: &Arc<Cluster>, queue: Arc<Queue>) -> Result<Self> {
        let cluster = cluster.clone();
        let problems = tokio::task::spawn_blocking(move || cluster.open_problems()).await?;
        let mut problems = problems.context("cannot tell which nodes have open problems")?;
        problems.sort_by_key(|it| it.symptom.severity);
        let barring = problems.iter().enumerate().filter(|(_, it)| it.symptom.unfit);
        let worst = barring
            .flat_map(|(at, it)| it.symptom.nodes.iter().map(move |node| (node.clone(), at)));
        Ok(Self { queue, worst: worst.collect(), problems })
    }

    pub fn unfit(&self, node: &Node) -> Option<Unfit<'_>> {
        let in_slurm = || self.queue.hindrance(&node.name).map(Unfit::InSlurm);
        node.error
            .as_ref()
            .map(|_| Unfit::Unreachable)
            .or_else(in_slurm)
            .or_else(|| self.fault(node))
    }

    /// As `unfit`, for work that can wait until Slurm wakes the node or a reservation ends.
    pub fn fault(&self, node: &Node) -> Option<Unfit<'_>> {
        let problem = self.worst.get(&node.name).map(|&at| Unfit::Problem(&self.problems[at]));
        match problem {
            _ if node.error.is_some() => Some(Unfit::Unreachable),
            None if thermal::is_near_limit(node) => Some(Unfit::AtItsLimit),
            None => super::gpus::has_failing_gpu(node).then_some(Unfit::FailingGpu),
            problem => problem,
        }
    }

    /// All of a node's open problems, worst first.
    pub fn problems_of(&self, node: &NodeName) -> impl Iterator<Item = &Problem> {
        self.problems.iter().rev().filter(move |it| it.symptom.is_on(node))
    }
}

impl Unfit<'_> {
    /// To follow "left out,".
    pub fn text(&self) -> String {
        match self {
            Self::Unreachable => "unreachable".to_owned(),
            Self::InSlurm(state) => format!("{state} in Slurm"),
            Self::AtItsLimit => "near its limit of heat".to_owned(),
            Self::FailingGpu => "with a failing GPU".to_owned(),
            Self::Problem(it) => format!("with {} problem {}", it.symptom.kind, it.id),
        }
    }
}
