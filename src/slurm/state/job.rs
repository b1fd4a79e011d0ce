//! Jobs, in the queue and in accounting.

use std::fmt;
use std::num::NonZeroUsize;
use std::ops::Deref;
use std::str::FromStr;
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use crate::model::{NodeName, Text};

/// `4711`, an array's task `4711_3`, or a heterogeneous job's part `4711+1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct JobId(Text);

/// Text that is not a job's id as Slurm prints them.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} is not a job id, such as 4711 or 4711_3")]
pub struct BadJobId(String);

impl FromStr for JobId {
    type Err = BadJobId;

    fn from_str(id: &str) -> Result<Self, BadJobId> {
        let number = |part: &str| !part.starts_with('+') && part.parse::<u32>().is_ok();
        match id.splitn(2, ['_', '+']).all(number) {
            true => Ok(Self(id.into())),
            false => Err(BadJobId(id.chars().take(40).collect())),
        }
    }
}

impl JobId {
    /// The tasks of a waiting array, `7_[1-9:2,20%4]`, or else the one job.
    pub fn each(id: &str) -> Option<Box<dyn Iterator<Item = Self> + '_>> {
        let Some((array, list)) = id.split_once("_[") else {
            return Some(Box::new(std::iter::once(id.parse().ok()?)));
        };
        let range = |item: &str| {
            let (range, step) = item.split_once(':').unwrap_or((item, "1"));
            let (first, last) = range.split_once('-').unwrap_or((range, range));
            let step: NonZeroUsize = step.parse().ok()?;
            Some((first.parse::<u32>().ok()?..=last.parse().ok()?).step_by(step.get()))
        };
        let numbers = list.split(['%', ']']).next()?.split(',').filter_map(range).flatten();
        Some(Box::new(numbers.map_while(move |task| format!("{array}_{task}").parse().ok())))
    }

    /// The array or heterogeneous job that it is part of, or else itself.
    pub fn whole(&self) -> Self {
        Self(self.split(['_', '+']).next().unwrap_or(self).into())
    }
}

impl TryFrom<String> for JobId {
    type Error = BadJobId;

    fn try_from(id: String) -> Result<Self, BadJobId> {
        id.parse()
    }
}

impl From<u32> for JobId {
    fn from(number: u32) -> Self {
        Self(number.to_string().into())
    }
}

impl Deref for JobId {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for JobId {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self)
    }
}

/// Slurm's many states, folded to those that Kilter treats differently.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum JobState {
    Pending,
    /// Also while it starts, cleans up or is suspended.
    Running,
    Completed,
    /// Also out of time or memory, or preempted.
    Failed,
    Cancelled,
    NodeFailed,
}

impl JobState {
    pub fn holds_nodes(self) -> bool {
        self == Self::Running
    }

    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Pending | Self::Running)
    }
}

impl fmt::Display for JobState {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Pending => "pending",
            Self::Running => "running",
            Self::Completed => "completed",
            Self::Failed => "failed",
            Self::Cancelled => "cancelled",
            Self::NodeFailed => "node-failed",
        })
    }
}

/// A job that squeue still lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Job {
    pub id: JobId,
    /// Any text at all.
    pub name: String,
    pub user: String,
    pub account: String,
    pub state: JobState,
    /// It has finished or been cancelled, and its nodes are being cleaned up.
    pub ending: bool,
    /// Slurm's word for why it waits: `Resources`, `Dependency`, `AssocGrpCpuLimit`...
    pub reason: Option<String>,
    /// A pending job may name several.
    pub partitions: Vec<String>,
    pub node_count: u32,
    /// Over all its nodes, as are memory and GPUs.
    pub cpus: u32,
    pub memory_mb: u64,
    pub gpus: u32,
    /// It shares its nodes with no other job.
    pub exclusive: bool,
    /// The features that it asks of nodes, as given to `--constraint`.
    pub constraint: Option<String>,
    /// Why Kilter cannot tell which nodes would suit it, while it is pending.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub left_to_slurm: Option<String>,
    /// Where it runs or ran.
    pub nodes: Vec<NodeName>,
    /// Nodes that it must have.
    pub pins: Vec<NodeName>,
    /// Nodes that it must not have, while it is pending.
    pub excluded: Arc<[NodeName]>,
    pub submitted: Option<Timestamp>,
    /// While it is pending, Slurm's estimate.
    pub start: Option<Timestamp>,
    /// Until it has ended, when its limit runs out.
    pub end: Option<Timestamp>,
    pub limit_minutes: Option<u32>,
    /// How often it was put back in the queue, as after losing a node.
    pub restarts: u32,
    /// Jobs that Kilter submitted carry their plan and step here.
    pub comment: Option<String>,
}

impl Job {
    /// The plan that submitted it, if Kilter did.
    pub fn plan(&self) -> Option<&str> {
        Some(self.comment.as_ref()?.strip_prefix("kilter:")?.split_once(':')?.0)
    }

    pub fn cpus_per_node(&self) -> u32 {
        self.cpus.div_ceil(self.node_count.max(1))
    }

    pub fn memory_per_node_mb(&self) -> u64 {
        self.memory_mb.div_ceil(self.node_count.max(1).into())
    }

    pub fn gpus_per_node(&self) -> u32 {
        self.gpus.div_ceil(self.node_count.max(1))
    }

    /// How long it may hold its nodes. Slurm takes no limit for a year.
    pub fn longest(&self) -> SignedDuration {
        SignedDuration::from_mins(self.limit_minutes.map_or(365 * 24 * 60, i64::from))
    }

    pub fn is_held(&self) -> bool {
        self.state == JobState::Pending
            && self.reason.as_ref().is_some_and(|reason| reason.starts_with("JobHeld"))
    }
}

/// Which jobs to ask accounting for.
#[derive(Clone, Debug)]
pub enum FinishedFilter {
    /// Anyone's jobs of exactly this name, over the last days.
    Named {
        name: String,
        days: u32,
    },
    /// One user's jobs of these names, over the last days.
    OfUser {
        user: super::Word,
        names: std::collections::BTreeSet<String>,
        days: u32,
    },
    Jobs(Vec<JobId>),
}

/// A job that has ended. Use is unknown where the site does not gather it.
#[derive(Clone, Debug, PartialEq)]
pub struct FinishedJob {
    pub id: JobId,
    pub name: String,
    pub user: String,
    pub account: String,
    pub state: JobState,
    /// Empty if it never started.
    pub nodes: Vec<NodeName>,
    /// Allocated over all its nodes, as is memory.
    pub cpus: u32,
    pub memory_mb: u64,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
    /// User and system time of all its processes.
    pub cpu_seconds: Option<f64>,
    /// The most that one of its steps held, over all its tasks.
    pub peak_memory_mb: Option<f64>,
    /// Read and written, on any file system.
    pub io_mb: Option<f64>,
}
