//! Until when each node is held by jobs and reservations, and how much of it.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Job, JobId, Queue, QueueNode};
use crate::model::NodeName;

/// What Slurm takes no limit for.
const ENDLESS: SignedDuration = SignedDuration::from_hours(365 * 24);
/// A job that is being cleaned up, or is past its limit, is given this much longer.
const CLEANING: SignedDuration = SignedDuration::from_secs(30);

/// What one node has, or what is taken of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct NodeShare {
    pub cpus: u32,
    pub memory_mb: u64,
    pub gpus: u32,
}

/// Who holds a part of a node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum HeldBy {
    Job(JobId),
    /// By name. Only a job that names it may run in it.
    Reservation(String),
    /// The node says that it is taken, and the queue does not say by whom.
    Unseen,
}

/// A part of a node that an ordinary job cannot have for a time.
#[derive(Clone, Debug, PartialEq)]
pub struct NodeHold {
    pub by: HeldBy,
    /// The queue's time, but for a reservation that has yet to begin.
    pub start: Timestamp,
    /// A job's is when its limit runs out. An unknown end is a year away.
    pub end: Timestamp,
    pub share: NodeShare,
}

impl QueueNode {
    pub fn size(&self) -> NodeShare {
        NodeShare { cpus: self.cpus, memory_mb: self.memory_mb, gpus: self.gpus }
    }
}

impl Queue {
    /// The holds on each node that has any. Together they may come to more than the node.
    pub fn holds(&self) -> BTreeMap<&NodeName, Vec<NodeHold>> {
        let jobs = self.jobs_by_node();
        let holds = self.nodes.iter().map(|node| {
            let mut holds = self.job_holds(node, jobs.get(&node.name).map_or(&[], Vec::as_slice));
            holds.extend(self.reservation_holds(node));
            (&node.name, holds)
        });
        holds.filter(|(_, holds)| !holds.is_empty()).collect()
    }

    fn hold(&self, by: HeldBy, end: Option<Timestamp>, share: NodeShare) -> NodeHold {
        let after = |time| self.time.checked_add(time).unwrap_or(Timestamp::MAX);
        NodeHold { by, start: self.time, end: end.unwrap_or(after(ENDLESS)), share }
    }

    fn job_holds(&self, node: &QueueNode, jobs: &[&Job]) -> Vec<NodeHold> {
        let soon = self.time.checked_add(CLEANING).unwrap_or(Timestamp::MAX);
        let hold = |job: &&Job| {
            let end = job.end.map(|end| if end > self.time { end } else { soon });
            let share = match job.exclusive || node.withheld == Some("dedicated") {
                true => node.size(),
                false => NodeShare {
                    cpus: job.cpus_per_node(),
                    memory_mb: job.memory_per_node_mb(),
                    gpus: job.gpus_per_node(),
                },
            };
            self.hold(HeldBy::Job(job.id.clone()), if job.ending { Some(soon) } else { end }, share)
        };
        let mut holds: Vec<_> = jobs.iter().map(hold).collect();
        // A job may have more than an even share here, and a site may hide other people's jobs.
        let allocated = NodeShare {
            cpus: node.cpus_allocated,
            memory_mb: node.memory_allocated_mb,
            gpus: node.gpus_allocated,
        };
        let rest = holds.iter().fold(allocated, |rest, NodeHold { share, .. }| NodeShare {
            cpus: rest.cpus.saturating_sub(share.cpus),
            memory_mb: rest.memory_mb.saturating_sub(share.memory_mb),
            gpus: rest.gpus.saturating_sub(share.gpus),
        });
        if rest != NodeShare::default() {
            let end = holds.iter().map(|hold| hold.end).max();
            holds.push(self.hold(HeldBy::Unseen, end, rest));
        }
        holds
    }

    fn reservation_holds(&self, node: &QueueNode) -> Vec<NodeHold> {
        let own = self.reservations.iter().filter(|it| it.nodes.contains(&node.name));
        let holds = own.filter(|it| it.end > self.time).map(|it| NodeHold {
            by: HeldBy::Reservation(it.name.clone()),
            start: it.start.max(self.time),
            end: it.end,
            share: node.size(),
        });
        let mut holds: Vec<_> = holds.collect();
        if node.reserved && holds.iter().all(|hold| hold.start > self.time) {
            holds.push(self.hold(HeldBy::Unseen, None, node.size()));
        }
        holds
    }
}
