//! What Slurm knows, and what it can be told. Memory is in MB throughout, as Slurm has it.

mod account;
pub mod amount;
mod command;
mod job;
mod node;
mod order;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{NodeName, Text, nodeset};
pub use account::{Accounts, Association, Fairshare, Holder, Limits, OTHER_SETTINGS};
pub use job::{FinishedJob, Job, JobId, JobState, Past};
pub use node::{NodeState, QueueNode};
pub use order::{Dependency, Order, Start, Submission, Word};

/// Slurm's nodes, jobs and reservations at one time. The default stands for a cluster without Slurm.
#[derive(Clone, Debug, Default)]
pub struct Queue {
    pub time: Timestamp,
    /// In name order.
    pub nodes: Vec<QueueNode>,
    /// Most urgent first. Jobs that have ended stay for a few minutes (Slurm's MinJobAge).
    pub jobs: Vec<Job>,
    pub reservations: Vec<Reservation>,
    /// Where a job goes that names no partition.
    pub default_partition: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Reservation {
    pub name: String,
    pub nodes: BTreeSet<NodeName>,
    pub users: BTreeSet<String>,
    pub accounts: BTreeSet<String>,
    /// A time that has passed means at once.
    pub start: Timestamp,
    pub end: Timestamp,
}

impl fmt::Display for Reservation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let allowed: Vec<_> = self.users.iter().chain(&self.accounts).map(String::as_str).collect();
        let (nodes, end) = (nodeset::fold(&self.nodes), self.end.strftime("%F %R UTC"));
        write!(f, "{nodes} for {} until {end}", allowed.join(", "))
    }
}

impl Queue {
    pub fn node(&self, name: &NodeName) -> Option<&QueueNode> {
        self.nodes.binary_search_by(|node| node.name.cmp(name)).ok().map(|at| &self.nodes[at])
    }

    pub fn reservation(&self, name: &str) -> Option<&Reservation> {
        self.reservations.iter().find(|reservation| reservation.name == name)
    }

    pub fn pending(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.state == JobState::Pending)
    }

    /// The jobs that hold nodes now.
    pub fn running(&self) -> impl Iterator<Item = &Job> {
        self.jobs.iter().filter(|job| job.state.holds_nodes())
    }

    pub fn jobs_by_node(&self) -> BTreeMap<&NodeName, Vec<&Job>> {
        let mut jobs: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for job in self.running() {
            job.nodes.iter().for_each(|node| jobs.entry(node).or_default().push(job));
        }
        jobs
    }

    pub fn partitions(&self) -> BTreeMap<&str, Vec<&QueueNode>> {
        let mut partitions: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for node in &self.nodes {
            node.partitions
                .iter()
                .for_each(|name| partitions.entry(&**name).or_default().push(node));
        }
        partitions
    }
}
