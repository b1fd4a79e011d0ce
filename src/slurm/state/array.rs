//! Arrays of like jobs, and the site's rules for submitting.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{JobId, Submission};
use crate::model::NodeName;

/// Of the waiting tasks of one array, Kilter reads this many, and so it submits no more.
pub const ARRAY_LIMIT: usize = 1_000;
/// What Slurm takes no limit for.
const YEAR_MINUTES: u32 = 365 * 24 * 60;

/// One task of an array, whose script tells them apart by their indices, from 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ArrayTask {
    pub name: String,
    /// Where it is expected. Slurm chooses.
    pub node: NodeName,
    pub expected_seconds: u32,
}

/// A submission's one job, or one task of its array.
pub struct SubmittedPart<'a> {
    /// The id of its step, with its index.
    pub key: String,
    pub index: Option<usize>,
    pub name: &'a str,
    /// Where it is pinned or expected.
    pub node: Option<&'a NodeName>,
    pub expected_seconds: Option<u32>,
}

impl Submission {
    pub fn parts<'a>(&'a self, step: &'a str) -> impl Iterator<Item = SubmittedPart<'a>> {
        let whole = self.array.is_empty().then(|| SubmittedPart {
            key: step.to_owned(),
            index: None,
            name: &self.name,
            node: self.nodes.first().or(self.among.first()),
            expected_seconds: self.expected_seconds,
        });
        whole.into_iter().chain(self.array.iter().enumerate().map(move |(at, task)| {
            SubmittedPart {
                key: format!("{step}_{at}"),
                index: Some(at),
                name: &task.name,
                node: Some(&task.node),
                expected_seconds: Some(task.expected_seconds),
            }
        }))
    }
}

impl SubmittedPart<'_> {
    /// Given the id that its submission got.
    pub fn id(&self, whole: &JobId) -> JobId {
        let task = self.index.and_then(|index| format!("{whole}_{index}").parse().ok());
        task.unwrap_or_else(|| whole.clone())
    }
}

/// What the site's configuration means for a new job.
#[derive(Clone, Debug, PartialEq)]
pub struct JobRules {
    /// The most tasks in an array. Below 2 there are no arrays.
    pub most_in_array: usize,
    pub partitions: BTreeMap<String, PartitionRules>,
}

/// What a partition gives a job that does not say.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct PartitionRules {
    /// `None` is no limit.
    pub minutes: Option<u32>,
    pub memory: UsualMemory,
    /// A node runs one job at a time.
    pub is_exclusive: bool,
}

/// The memory of a job that asks for none, in MB.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum UsualMemory {
    #[default]
    Uncounted,
    PerCpu(u64),
    PerNode(u64),
    All,
}

impl Default for JobRules {
    fn default() -> Self {
        Self { most_in_array: ARRAY_LIMIT, partitions: BTreeMap::new() }
    }
}

impl PartitionRules {
    pub fn usual_seconds(&self) -> f64 {
        60.0 * f64::from(self.minutes.unwrap_or(YEAR_MINUTES))
    }
}
