//! The words of a filter that Slurm answers: `draining`, `user=alice`, `job=123`, `pending`.

use std::collections::HashSet;

use anyhow::{Result, ensure};

use crate::model::NodeName;
use crate::slurm::state::{Job, JobId, Queue, QueueNode};

const JOB_STATES: [&str; 7] =
    ["running", "pending", "held", "completed", "failed", "cancelled", "node-failed"];

/// Each holds if any of its values does.
#[derive(Debug)]
pub enum SlurmTest {
    State(Vec<String>),
    User(Vec<String>),
    Account(Vec<String>),
    Partition(Vec<String>),
    Job(Vec<String>),
}

fn is_state(word: &str) -> bool {
    QueueNode::STATUSES.contains(&word) || JOB_STATES.contains(&word)
}

impl SlurmTest {
    /// `None` for a word that is not Slurm's.
    pub fn parse(word: &str) -> Result<Option<Self>> {
        let Some((name, list)) = word.split_once('=') else {
            let word = word.to_lowercase();
            return Ok(is_state(&word).then(|| Self::State(vec![word])));
        };
        let values: Vec<_> = list.split(',').map(str::to_lowercase).collect();
        let test = match &*name.to_lowercase() {
            "state" => {
                let states = || [&QueueNode::STATUSES[..], &JOB_STATES].concat().join(", ");
                ensure!(values.iter().all(|it| is_state(it)), "the states are {}", states());
                Self::State
            }
            "job" => {
                values.iter().try_for_each(|it| it.parse::<JobId>().map(drop))?;
                Self::Job
            }
            "user" => Self::User,
            "account" => Self::Account,
            "partition" => Self::Partition,
            _ => return Ok(None),
        };
        ensure!(!list.is_empty(), "`{word}` needs a name after it");
        Ok(Some(test(values)))
    }

    /// Whether it holds of the job itself, whatever its nodes.
    pub fn holds_of(&self, job: &Job) -> bool {
        let has =
            |values: &[String], own: &str| values.iter().any(|it| own.eq_ignore_ascii_case(it));
        match self {
            Self::State(states) => {
                has(states, &job.state.to_string()) || job.is_held() && has(states, "held")
            }
            Self::User(users) => has(users, &job.user),
            Self::Account(accounts) => has(accounts, &job.account),
            Self::Partition(names) => job.partitions.iter().any(|it| has(names, it)),
            // An array's id, or a heterogeneous job's, stands for all its parts.
            Self::Job(ids) => has(ids, &job.id) || has(ids, &job.id.whole()),
        }
    }

    /// The nodes of which it holds, whatever their jobs.
    pub fn own_nodes(&self, queue: &Queue) -> HashSet<NodeName> {
        let holds = |node: &&QueueNode| match self {
            Self::State(states) => states.iter().any(|it| node.statuses().contains(&**it)),
            _ => false,
        };
        queue.nodes.iter().filter(holds).map(|node| node.name.clone()).collect()
    }

    /// Those, and the nodes of the jobs of which it holds.
    pub fn nodes(&self, queue: &Queue) -> HashSet<NodeName> {
        if let Self::Partition(names) = self {
            let has =
                |it: &&QueueNode| it.partitions.iter().any(|it| names.contains(&it.to_lowercase()));
            return queue.nodes.iter().filter(has).map(|node| node.name.clone()).collect();
        }
        // A job that has ended has left its nodes, unless it is asked for by id or by state.
        let counts =
            |job: &&Job| !job.state.has_ended() || matches!(self, Self::Job(_) | Self::State(_));
        let jobs = queue.jobs.iter().filter(counts).filter(|job| self.holds_of(job));
        let mut nodes = self.own_nodes(queue);
        nodes.extend(jobs.flat_map(|job| &job.nodes).cloned());
        nodes
    }
}
