//! Why a job waits, or ran slowly, and what to tell its user of a drain.

mod course;
mod list;
pub mod notice;
mod suspects;
#[cfg(test)]
mod tests;
mod words;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use indexmap::IndexMap;

use crate::cluster::Cluster;
use crate::model::NodeName;
use crate::slurm::inquiry::{JobLimits, JobRecord, JobRecords, WaitReason, WaitingJob};
use crate::slurm::state::JobId;
pub use course::{JobCourse, NodeCourse};
pub use list::{QUEUE_HEADER, queue_row};
pub use suspects::JobSuspect;

/// Each reason costs a few questions to the controller, and an array's tasks seldom have many.
const REASONS: usize = 8;

/// All that Kilter can say of one job.
pub struct JobReport {
    pub id: JobId,
    /// Never empty.
    pub parts: Vec<JobRecord>,
    pub waits: Vec<WaitingParts>,
    /// None if no part has started.
    pub course: Option<JobCourse>,
    /// What could not be asked.
    pub warnings: Vec<String>,
}

/// The parts of a job that wait for one reason.
pub struct WaitingParts {
    /// Places in the report's parts.
    pub parts: Vec<usize>,
    pub request: String,
    pub reason: WaitReason,
}

/// An id as people paste it: a step's, `4711.0`, stands for its job.
pub fn job_id(typed: &str) -> Result<JobId> {
    let typed = typed.trim();
    let id = typed.split('.').next().unwrap_or(typed);
    Ok(id.split("_[").next().unwrap_or(id).parse()?)
}

pub async fn find(cluster: &Cluster, id: &JobId) -> Result<JobRecords> {
    let records = cluster.slurm.driver.job(id).await;
    let records = records.with_context(|| format!("cannot ask for job {id}"))?;
    match &records.unaccounted {
        _ if !records.parts.is_empty() => Ok(records),
        None => {
            bail!("Slurm has no job {id}, in its queue or in accounting; `kilter queue` lists jobs")
        }
        Some(why) => {
            bail!(
                "job {id} is not in the queue, and there is no accounting to ask for a finished one: {why}"
            )
        }
    }
}

/// Goes by Slurm and by history, and asks no node.
pub async fn explain(cluster: &Arc<Cluster>, id: &JobId, records: JobRecords) -> Result<JobReport> {
    let JobRecords { parts, unaccounted } = records;
    let is_plain = matches!(&parts[..], [only] if only.id == **id);
    let missing = unaccounted.filter(|_| !is_plain).map(|why| {
        format!(
            "Parts that have left the queue are missing, as there is no accounting to ask: {why}"
        )
    });
    let mut warnings = Vec::from_iter(missing);
    let waits = waits(cluster, &parts, &mut warnings).await;
    let (cluster, id) = (cluster.clone(), id.clone());
    tokio::task::spawn_blocking(move || {
        let course = JobCourse::of(&cluster, &parts)?;
        Ok(JobReport { id, parts, waits, course, warnings })
    })
    .await?
}

async fn waits(
    cluster: &Cluster,
    parts: &[JobRecord],
    warnings: &mut Vec<String>,
) -> Vec<WaitingParts> {
    let mut by_reason = IndexMap::<_, Vec<_>>::new();
    for (at, part) in parts.iter().enumerate() {
        part.wait.iter().for_each(|it| by_reason.entry(it.reason.clone()).or_default().push(at));
    }
    if by_reason.is_empty() {
        return Vec::new();
    }
    // The reason is of this moment, so what explains it must be too.
    cluster.slurm.expire().await;
    let queue = cluster.slurm.queue().await.unwrap_or_else(|error| {
        warnings.push(format!("The rest of the queue is unknown: {error}"));
        Arc::default()
    });
    let mut waits = Vec::new();
    for places in by_reason.into_values().take(REASONS) {
        let job = &parts[places[0]];
        let Some(wait) = &job.wait else { continue };
        let limits = cluster.slurm.driver.limits(job).await.unwrap_or_else(|error| {
            warnings.push(format!("Its limits are unknown: {error}"));
            JobLimits { is_unread: true, ..JobLimits::default() }
        });
        let waiting = WaitingJob { job, wait, limits: &limits, queue: &queue };
        waits.push(WaitingParts {
            parts: places,
            request: waiting.request(),
            reason: waiting.reason(),
        });
    }
    waits
}

impl JobReport {
    /// Those that it has run on or, before that, must have.
    pub fn nodes(&self) -> Vec<NodeName> {
        match &self.course {
            Some(course) => course.nodes.keys().cloned().collect(),
            None => {
                self.parts.iter().flat_map(|it| &it.wait).flat_map(|it| it.pins.clone()).collect()
            }
        }
    }

    pub fn suspect(&self) -> Option<&JobSuspect> {
        self.course.as_ref()?.suspects.first()
    }

    /// Whether it is stuck, or met trouble, or may have without anyone seeing it.
    pub fn needs_a_look(&self) -> bool {
        !self.warnings.is_empty()
            || self.waits.iter().any(|it| it.reason.is_stuck)
            || self.course.as_ref().is_some_and(JobCourse::needs_a_look)
    }
}
