//! All that Slurm knows of one job: its parts, the limits over it, and why it waits.

mod capped;
mod limits;
mod reasons;
mod records;
#[cfg(test)]
mod tests;
mod waiting;

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::state::{Job, JobState};
use crate::model::NodeName;
pub use waiting::{WaitReason, WaitingJob};

/// What one job id stands for.
#[derive(Clone, Debug, Default)]
pub struct JobRecords {
    /// One job, an array's tasks, or a heterogeneous job's parts. Empty if Slurm has no such job.
    pub parts: Vec<JobRecord>,
    /// Why accounting gave no answer, so that what has left the queue is missing.
    pub unaccounted: Option<String>,
}

/// A job from the queue or from accounting.
#[derive(Clone, Debug)]
pub struct JobRecord {
    /// An array's waiting tasks are one record, `7_[5-99]`.
    pub id: String,
    pub name: String,
    pub user: String,
    pub account: String,
    pub state: JobState,
    /// Slurm's own, finer word, in lower case: `timeout`, `suspended`.
    pub status: String,
    pub partitions: Vec<String>,
    pub nodes: Vec<NodeName>,
    pub submitted: Option<Timestamp>,
    /// While it waits, Slurm's estimate.
    pub start: Option<Timestamp>,
    /// Until it has ended, when its limit runs out.
    pub end: Option<Timestamp>,
    pub limit_minutes: Option<u32>,
    /// Only while it waits.
    pub wait: Option<JobWait>,
}

/// What a waiting job asks for, and Slurm's word for why it does not have it.
#[derive(Clone, Debug, Default)]
pub struct JobWait {
    pub reason: String,
    /// By resource: `cpu`, `mem` (MB), `node`, `gres/gpu`.
    pub asked: BTreeMap<String, f64>,
    pub pins: Vec<NodeName>,
    pub qos: Option<String>,
    pub uid: String,
    pub dependency: Option<String>,
    pub reservation: Option<String>,
    pub licences: Option<String>,
    pub constraint: Option<String>,
    pub eligible: Option<Timestamp>,
}

/// The limits over one job, with the controller's own count of what is used.
#[derive(Clone, Debug, Default)]
pub struct JobLimits {
    /// The controller gave no answer, so that the rest is empty.
    pub is_unread: bool,
    /// In the order in which Slurm tries them: each QOS, the user, and the accounts upwards.
    pub caps: Vec<SlurmCap>,
    /// Each partition's and each licence's settings, by `scontrol`'s names.
    pub partitions: BTreeMap<String, BTreeMap<String, String>>,
    pub licences: BTreeMap<String, BTreeMap<String, String>>,
}

/// One limit of an association or a QOS.
#[derive(Clone, Debug, PartialEq)]
pub struct SlurmCap {
    pub owner: CapOwner,
    /// As the controller spells it: `GrpTRES`, `MaxJobsPU`.
    pub setting: String,
    /// Empty for a limit on jobs or on time.
    pub resource: String,
    pub limit: f64,
    /// A limit on each job has none.
    pub used: Option<f64>,
}

/// Whose limit it is.
#[derive(Clone, Debug, PartialEq)]
pub enum CapOwner {
    Qos(String),
    /// The job's user, in its account.
    User,
    Account(String),
}

impl From<Job> for JobRecord {
    fn from(job: Job) -> Self {
        let asked = [
            ("cpu", job.cpus.into()),
            ("mem", job.memory_mb as f64),
            ("node", job.node_count.into()),
            ("gres/gpu", job.gpus.into()),
        ];
        let wait = (job.state == JobState::Pending).then(|| JobWait {
            reason: job.reason.unwrap_or_default(),
            asked: asked
                .into_iter()
                .filter(|it| it.1 > 0.0)
                .map(|it| (it.0.into(), it.1))
                .collect(),
            pins: job.pins,
            constraint: job.constraint,
            ..JobWait::default()
        });
        Self {
            id: job.id.to_string(),
            name: job.name,
            user: job.user,
            account: job.account,
            state: job.state,
            status: job.state.to_string(),
            partitions: job.partitions,
            nodes: job.nodes,
            submitted: job.submitted,
            start: job.start,
            end: job.end,
            limit_minutes: job.limit_minutes,
            wait,
        }
    }
}
