//! What Slurm knows, and what it can be told. Memory is in MB throughout, as Slurm has it.

mod account;
pub mod amount;
mod array;
mod command;
mod held;
mod job;
mod node;
mod order;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::text::clock;
use crate::model::{Node, NodeName, Text, nodeset};
pub use account::{Accounts, Association, AssociationLimits, Fairshare, Holder, OTHER_SETTINGS};
pub use array::{ARRAY_LIMIT, ArrayTask, JobRules, PartitionRules, SubmittedPart, UsualMemory};
pub use held::{HeldBy, NodeHold, NodeShare};
pub use job::{FinishedFilter, FinishedJob, Job, JobId, JobState};
pub use node::{NodeState, QueueNode, label_has};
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
    /// Each may be about a node, a job or a reservation that is missing above.
    pub unread: Vec<UnreadLine>,
}

/// A line of Slurm's answer that made no sense. It is reported, and the rest is used.
#[derive(Clone, Debug)]
pub struct UnreadLine {
    pub program: &'static str,
    /// With `|` after each field.
    pub line: String,
}

/// Nodes that Slurm keeps for some users or accounts, for a time.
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
        let (nodes, end) = (nodeset::fold(&self.nodes), clock(self.end));
        write!(f, "{nodes} for {} until {end}", allowed.join(", "))
    }
}

impl Queue {
    pub fn node(&self, name: &NodeName) -> Option<&QueueNode> {
        self.nodes.binary_search_by(|node| node.name.cmp(name)).ok().map(|at| &self.nodes[at])
    }

    /// Whether a line that could not be read is about this node, or may be.
    pub fn is_unsure(&self, name: &NodeName) -> bool {
        match self.node(name) {
            Some(node) => node.state == NodeState::Unknown,
            None => self.unread.iter().any(|it| it.program == "sinfo"),
        }
    }

    /// Why a node takes no jobs, in a word. Slurm has nothing against one that it does not have.
    pub fn hindrance(&self, name: &NodeName) -> Option<&'static str> {
        if self.is_unsure(name) { Some("unknown") } else { self.node(name)?.hindrance() }
    }

    /// Whether a line that could not be read is about this job.
    pub fn is_unsure_of(&self, job: &JobId) -> bool {
        let id = |line: &str| line.split(['|', '_', '+']).next()?.parse::<JobId>().ok();
        self.unread.iter().any(|it| id(&it.line) == Some(job.whole()))
    }

    /// The node with Slurm's labels beside its own, and its `state`. That changes by the minute, so
    /// it is on no node that is stored or compared.
    pub fn labelled(&self, node: &Arc<Node>) -> Arc<Node> {
        let Some(known) = self.node(&node.name) else { return node.clone() };
        let (mut labels, mut node) = (known.labels(), Node::clone(node));
        labels.insert("state".to_owned(), known.status().to_owned());
        labels.retain(|name, _| node.label(name).is_none());
        Arc::make_mut(&mut node.labels).append(&mut labels);
        Arc::new(node)
    }

    /// Partitions, states, features, generic resources and switches, as `kind:name`. Each is also
    /// there by its bare name, which goes to the first of those kinds to have it.
    pub fn groups(&self) -> BTreeMap<String, Vec<NodeName>> {
        let mut kinds = ["partition", "state", "feature", "gres", "switch"]
            .map(|kind| (kind, BTreeMap::<&str, Vec<NodeName>>::new()));
        // `-x @drained` is no mistake on a day when no node is.
        kinds[1].1.extend(QueueNode::STATUSES.map(|status| (status, Vec::new())));
        for node in &self.nodes {
            fn names(names: &[Text]) -> BTreeSet<&str> {
                names.iter().map(|name| &**name).collect()
            }
            let mut gres = names(&node.gres);
            gres.extend(node.gres.iter().filter_map(|kind| kind.split(':').next()));
            let (state, switch) = (node.statuses(), names(node.switch.as_slice()));
            let own = [names(&node.partitions), state, names(&node.features), gres, switch];
            for ((_, groups), names) in kinds.iter_mut().zip(own) {
                names
                    .into_iter()
                    .for_each(|it| groups.entry(it).or_default().push(node.name.clone()));
            }
        }
        let mut all = BTreeMap::new();
        for (kind, groups) in kinds {
            for (name, nodes) in groups {
                all.entry(name.to_owned()).or_insert_with(|| nodes.clone());
                all.insert(format!("{kind}:{name}"), nodes);
            }
        }
        all
    }

    pub fn reservation(&self, name: &str) -> Option<&Reservation> {
        self.reservations.iter().find(|reservation| reservation.name == name)
    }

    /// Those that a job of this length, started now, would run into. Slurm starts no such job on
    /// their nodes, though it takes some seconds to mark those of one that has just begun.
    pub fn reservations_within(
        &self,
        length: SignedDuration,
    ) -> impl Iterator<Item = &Reservation> + Clone {
        let begins = move |it: &&Reservation| {
            it.end > self.time && it.start.duration_since(self.time) < length
        };
        self.reservations.iter().filter(begins)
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
