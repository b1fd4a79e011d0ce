//! What Slurm can be told to do.

use std::borrow::Borrow;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{ArrayTask, Association, Holder, JobId, Reservation};
use crate::model::{NodeName, Text};

/// The name of a user, account, partition, QOS or resource. Slurm's commands read it as one name,
/// never as a list, an option or a quotation.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Word(Text);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a name that Slurm can take: use up to 100 letters, digits and . _ - @ / : +, \
     beginning with a letter, a digit or _"
)]
/// A name that Slurm's commands would misread.
pub struct BadWord(String);

impl FromStr for Word {
    type Err = BadWord;

    fn from_str(word: &str) -> Result<Self, BadWord> {
        let sound = word.len() <= 100
            && word.starts_with(|c: char| c.is_alphanumeric() || c == '_')
            && word.chars().all(|c| c.is_alphanumeric() || "._-@/:+".contains(c));
        if sound { Ok(Self(word.into())) } else { Err(BadWord(word.chars().take(120).collect())) }
    }
}

impl TryFrom<String> for Word {
    type Error = BadWord;

    fn try_from(word: String) -> Result<Self, BadWord> {
        word.parse()
    }
}

impl Deref for Word {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl Borrow<str> for Word {
    fn borrow(&self) -> &str {
        self
    }
}

impl fmt::Display for Word {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self)
    }
}

/// A batch job. Amounts are for each node; what is unset is left to the script's `#SBATCH` lines
/// and the site's defaults.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Submission {
    pub name: String,
    pub user: Word,
    pub account: Word,
    pub partition: Option<Word>,
    /// It runs on exactly these. With none, Slurm chooses.
    pub nodes: Vec<NodeName>,
    pub cpus: Option<u32>,
    pub memory_mb: Option<u64>,
    pub gpus: Option<u32>,
    pub limit_minutes: Option<u32>,
    /// Takes its nodes whole.
    pub exclusive: bool,
    /// The logical CPUs to which it is bound, on each node. Needs `exclusive` and a shell script.
    pub bind: Vec<u32>,
    /// Where it runs and leaves its output. Unset, the user's home.
    pub directory: Option<String>,
    /// The user's own, beginning with `#!`.
    pub script: String,
    /// How long it should take. The simulated queue runs it for that long.
    pub expected_seconds: Option<u32>,
    /// In place of `nodes`: it runs on one of these, and is expected on the first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub among: Vec<NodeName>,
    /// Slurm's features, all of which its nodes must have.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub features: Vec<Word>,
    /// With any, it is an array, and the amounts are each task's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub array: Vec<ArrayTask>,
    /// It starts no sooner than this after it is submitted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub begin_seconds: Option<u32>,
}

impl Submission {
    pub fn new(name: String, user: Word, account: Word, script: String) -> Self {
        Self {
            name,
            user,
            account,
            partition: None,
            nodes: Vec::new(),
            cpus: None,
            memory_mb: None,
            gpus: None,
            limit_minutes: None,
            exclusive: false,
            bind: Vec::new(),
            directory: None,
            script,
            expected_seconds: None,
            among: Vec::new(),
            features: Vec::new(),
            array: Vec::new(),
            begin_seconds: None,
        }
    }
}

/// What a job waits for. Slurm reads a mixture of "and" and "or" as all "or", so there is none.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Dependency<J = JobId> {
    /// Each of `succeeded` has succeeded, and each of `ended` has ended, well or not.
    All { succeeded: Vec<J>, ended: Vec<J> },
    /// One of these has succeeded.
    Any(Vec<J>),
}

impl<J> Dependency<J> {
    pub fn jobs(&self) -> impl Iterator<Item = &J> {
        match self {
            Self::All { succeeded, ended } => succeeded.iter().chain(ended),
            Self::Any(jobs) => jobs.iter().chain(&[]),
        }
    }

    pub fn try_map<K, E>(&self, each: impl Fn(&J) -> Result<K, E>) -> Result<Dependency<K>, E> {
        let list = |jobs: &[J]| jobs.iter().map(&each).collect::<Result<Vec<K>, E>>();
        Ok(match self {
            Self::All { succeeded, ended } => {
                Dependency::All { succeeded: list(succeeded)?, ended: list(ended)? }
            }
            Self::Any(jobs) => Dependency::Any(list(jobs)?),
        })
    }
}

/// An order checks nothing: preconditions and read-backs belong to a plan's steps.
#[derive(Clone, Debug, PartialEq)]
pub enum Order {
    /// `failing` is `State=FAIL`. Either state takes the other's place.
    Drain {
        nodes: Vec<NodeName>,
        reason: String,
        failing: bool,
    },
    /// Lifts the drain and nothing else, where `State=RESUME` would also cancel a reboot and declare
    /// a node up. One that is down gets `reason`, if there is one.
    Undrain {
        nodes: Vec<NodeName>,
        reason: Option<String>,
        /// Why it is in `State=FAIL`, which has to become a drain before it can be lifted.
        failing: Option<String>,
    },
    Weigh {
        nodes: Vec<NodeName>,
        weight: u32,
    },
    /// No nodes unpins it. `at_once` lifts the delay that Slurm puts on a requeued job.
    Pin {
        job: JobId,
        nodes: Vec<NodeName>,
        at_once: bool,
    },
    /// Always held, so that it stays in the queue, where `comment` finds it, until it is released.
    Submit {
        job: Box<Submission>,
        dependency: Dependency,
        comment: String,
        /// All but the job's `among`: Slurm has no other way to be given a choice of nodes.
        excluded: Vec<NodeName>,
    },
    Release {
        jobs: Vec<JobId>,
    },
    Cancel {
        jobs: Vec<JobId>,
    },
    Add {
        holder: Holder,
        association: Association,
    },
    /// Changes limits, or moves an account.
    Modify {
        holder: Holder,
        from: Association,
        to: Association,
    },
    /// A user who loses their default account gets `new_default`.
    Delete {
        holder: Holder,
        new_default: Option<Word>,
    },
    Reserve {
        reservation: Reservation,
        exists: bool,
        start: Start,
    },
    Unreserve {
        name: String,
    },
    /// Has every daemon read its configuration again.
    Reconfigure,
}

/// When a reservation is to begin.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// By the controller's clock, which need not agree with ours.
    Now,
    AsStated,
    /// It has begun, and Slurm would refuse another time.
    Unchanged,
}

impl Order {
    /// Takes `other` in if one command can do both.
    pub fn absorb(&mut self, other: &Self) -> bool {
        use Order::*;
        match (self, other) {
            (
                Drain { nodes, reason, failing },
                Drain { nodes: more, reason: same, failing: too },
            ) if reason == same && failing == too => nodes.extend_from_slice(more),
            (
                Undrain { nodes, reason, failing },
                Undrain { nodes: more, reason: same, failing: too },
            ) if reason == same && failing == too => nodes.extend_from_slice(more),
            (Weigh { nodes, weight }, Weigh { nodes: more, weight: same }) if weight == same => {
                nodes.extend_from_slice(more)
            }
            (Cancel { jobs }, Cancel { jobs: more }) => jobs.extend_from_slice(more),
            _ => return false,
        }
        true
    }
}
