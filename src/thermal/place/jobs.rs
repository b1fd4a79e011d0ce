//! The jobs to place: from a file, or from Slurm's pending queue.

use std::collections::BTreeSet;
use std::num::NonZeroU32;

use jiff::SignedDuration;
use serde::Deserialize;

use crate::model::{Diagnostic, TextFile};
use crate::slurm::state::{Job, Queue, Word};

/// Far more than a site starts at once, and some seconds' work on the largest fleet.
pub const JOB_LIMIT: usize = 10_000;

/// One job. Its needs are for each of its nodes.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wanted {
    pub name: String,
    #[serde(default = "one")]
    pub nodes: NonZeroU32,
    pub cpus: Option<NonZeroU32>,
    #[serde(default)]
    pub memory_mb: u64,
    #[serde(default)]
    pub gpus: u32,
    /// One, or several apart by commas.
    pub partition: Option<String>,
    #[serde(default)]
    pub exclusive: bool,
    pub minutes: Option<NonZeroU32>,
    /// A path, from the job file's folder.
    pub script: Option<String>,
    pub user: Option<Word>,
    pub account: Option<Word>,
    /// The pending job that it stands for.
    #[serde(skip)]
    pub queued: Option<Job>,
    /// Why it cannot start now, wherever there is room.
    #[serde(skip)]
    pub held: Option<String>,
}

fn one() -> NonZeroU32 {
    NonZeroU32::MIN
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct JobFile {
    #[serde(rename = "version")]
    _version: Option<u32>,
    user: Option<Word>,
    account: Option<Word>,
    jobs: Vec<Wanted>,
}

impl Wanted {
    pub fn new(name: String, nodes: u32, cpus: u32) -> Self {
        Self {
            name,
            nodes: NonZeroU32::new(nodes).unwrap_or(one()),
            cpus: NonZeroU32::new(cpus),
            memory_mb: 0,
            gpus: 0,
            partition: None,
            exclusive: false,
            minutes: None,
            script: None,
            user: None,
            account: None,
            queued: None,
            held: None,
        }
    }

    /// Unstated, one; or none, which means all, for a job that has its nodes whole.
    pub fn cpus(&self) -> Option<u32> {
        self.cpus.map(u32::from).or((!self.exclusive).then_some(1))
    }

    /// TOML, or JSON.
    pub fn read(file: &TextFile) -> Result<Vec<Self>, Diagnostic> {
        let JobFile { user, account, mut jobs, .. } = file.first_version()?;
        let last = |word: &str| file.text.rfind(word).map_or(0..0, |at| at..at + word.len());
        if jobs.len() > JOB_LIMIT {
            let message = format!("{} jobs are more than the limit of {JOB_LIMIT}", jobs.len());
            return Err(file.error(0..0, &message, "split the file"));
        }
        let mut names = BTreeSet::new();
        if let Some(Self { name, .. }) = jobs.iter().find(|job| !names.insert(&job.name)) {
            let (place, message) =
                (last(&format!("{name:?}")), format!("two jobs are called {name:?}"));
            return Err(file.error(place, &message, "give each its own name"));
        }
        for job in &mut jobs {
            job.user = job.user.take().or(user.clone());
            job.account = job.account.take().or(account.clone());
        }
        Ok(jobs)
    }

    /// Most urgent first, and named by their ids.
    pub fn pending(queue: &Queue) -> Vec<Self> {
        let wanted = |job: &Job| Self {
            memory_mb: job.memory_per_node_mb(),
            gpus: job.gpus_per_node(),
            partition: Some(job.partitions.join(",")),
            exclusive: job.exclusive,
            minutes: job.limit_minutes.and_then(NonZeroU32::new),
            user: job.user.parse().ok(),
            account: job.account.parse().ok(),
            held: hindrance(job),
            queued: Some(job.clone()),
            ..Self::new(job.id.to_string(), job.node_count, job.cpus_per_node())
        };
        queue.pending().take(JOB_LIMIT).map(wanted).collect()
    }

    /// Those that it may use. A job's nodes must share one, so a job of several keeps to its first.
    pub fn partitions(&self) -> Vec<&str> {
        let names = self.partition.iter().flat_map(|names| names.split(',')).map(str::trim);
        names.take(if self.nodes.get() > 1 { 1 } else { usize::MAX }).collect()
    }

    /// How long it may hold its nodes. A file's job that does not say gets a day.
    pub fn longest(&self) -> SignedDuration {
        let stated = SignedDuration::from_mins(self.minutes.map_or(24 * 60, |it| it.get().into()));
        self.queued.as_ref().map_or(stated, Job::longest)
    }

    /// Its name and, for a pending job, what its owner called it.
    pub fn title(&self) -> String {
        let called = self.queued.iter().map(|job| format!(" {:.16}", job.name));
        [self.name.clone()].into_iter().chain(called).collect()
    }

    /// "2x16", as in nodes by CPUs.
    pub fn size(&self) -> String {
        let gpus = (self.gpus > 0).then(|| format!("+{}gpu", self.gpus));
        format!(
            "{}x{}{}",
            self.nodes,
            self.cpus().map_or("all".to_owned(), |cpus| cpus.to_string()),
            gpus.unwrap_or_default()
        )
    }
}

/// Pinning a job that will not start soon would tie it to temperatures long gone.
fn hindrance(job: &Job) -> Option<String> {
    let plain = |text: &String| {
        let mixed = text.contains('|') && text.contains(['&', ',']);
        !mixed && !text.contains(['[', '(', '*'])
    };
    if let Some(why) = &job.left_to_slurm {
        return Some(format!("left to Slurm: {why}"));
    }
    match job.reason.as_deref() {
        _ if !job.constraint.iter().all(plain) => {
            Some("its constraint is left to Slurm".to_owned())
        }
        _ if (1..job.node_count as usize).contains(&job.pins.len()) => {
            Some("its owner named some of its nodes".to_owned())
        }
        None | Some("None" | "Priority" | "Resources") => None,
        // Slurm's words for Resources, when some of the partition is drained or down.
        Some(reason)
            if reason.starts_with("Nodes required") || reason.starts_with("ReqNodeNotAvail") =>
        {
            None
        }
        Some(reason) => Some(format!("Slurm holds it back: {reason}")),
    }
}
