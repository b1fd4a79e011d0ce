//! What to tell the users whose jobs a drain touches. Kilter writes it, and sends nothing.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::{Result, ensure};
use jiff::Timestamp;

use crate::apply::Preview;
use crate::cluster::Cluster;
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::model::text::{clipped, clock, inert, length};
use crate::slurm::plan::SlurmAction;
use crate::slurm::state::{JobId, JobState, Queue};

/// An array may have thousands of tasks on a rack. The JSON has them all.
const JOBS_NAMED: usize = 20;

/// Each node of a drain, with its reason, unless Slurm has that already.
pub type Drains = BTreeMap<NodeName, Option<String>>;

/// One user's notice.
#[derive(Debug)]
pub struct DrainNotice {
    pub user: String,
    /// The nodes of this user's jobs, by the reason for their drain.
    pub reasons: BTreeMap<String, Vec<NodeName>>,
    pub jobs: Vec<TouchedJob>,
    time: Timestamp,
}

/// A job that runs on a drained node, or waits for one by name.
#[derive(Debug)]
pub struct TouchedJob {
    pub id: JobId,
    pub name: String,
    pub state: JobState,
    /// Those that are drained.
    pub nodes: Vec<NodeName>,
    /// When its time limit runs out, if it runs and has one.
    pub end: Option<Timestamp>,
}

/// The drains that a preview would make.
pub fn drains_of(preview: &Preview) -> Drains {
    let drain = |action: &SlurmAction| {
        let (SlurmAction::Drain { reason, .. } | SlurmAction::Undrain { reason, .. }) = action
        else {
            return None;
        };
        Some((action.drained(preview.direction())?.clone(), Some(reason.clone())))
    };
    preview.steps().filter_map(|step| drain(step.action.slurm()?)).collect()
}

/// From what Slurm says now.
pub async fn notices(cluster: &Cluster, drains: &Drains) -> Result<Vec<DrainNotice>> {
    cluster.slurm.expire().await;
    let queue = cluster.slurm.queue().await?;
    let is_known = |name: &&NodeName| queue.node(name).is_some();
    let strangers: Vec<_> = drains.keys().filter(|it| !is_known(it)).collect();
    ensure!(strangers.len() < drains.len(), "Slurm has no node {}", fold(strangers));
    let is_drained = |name| queue.node(name).is_some_and(|it| it.drained);
    let unexplained =
        drains.iter().filter(|it| it.1.is_none() && is_known(&it.0) && !is_drained(it.0));
    let unexplained: Vec<_> = unexplained.map(|it| it.0).collect();
    ensure!(
        unexplained.is_empty(),
        "{} is not drained yet, so Slurm has no reason to quote; give one, or plan the drain",
        fold(unexplained)
    );
    let notices = notices_in(&queue, drains);
    ensure!(
        !notices.is_empty() || queue.unread.is_empty(),
        "Kilter cannot read all of Slurm's answer, so it cannot say that no job is touched; `kilter queue` says more"
    );
    Ok(notices)
}

pub fn notices_in(queue: &Queue, drains: &Drains) -> Vec<DrainNotice> {
    let mut by_user = BTreeMap::<&str, Vec<_>>::new();
    for job in queue.running().filter(|job| !job.ending).chain(queue.pending()) {
        let runs = job.state == JobState::Running;
        let held = if runs { &job.nodes } else { &job.pins };
        let nodes: Vec<_> = held.iter().filter(|it| drains.contains_key(it)).cloned().collect();
        if !nodes.is_empty() {
            let (id, name) = (job.id.clone(), job.name.clone());
            // Without a limit, Slurm gives a time a year away.
            let end = job.end.filter(|_| runs && job.limit_minutes.is_some());
            by_user.entry(&job.user).or_default().push(TouchedJob {
                id,
                name,
                state: job.state,
                nodes,
                end,
            });
        }
    }
    let notice = |(user, jobs): (&str, Vec<TouchedJob>)| {
        let mut nodes: Vec<_> = jobs.iter().flat_map(|it| &it.nodes).collect();
        nodes.sort();
        nodes.dedup();
        let mut reasons = BTreeMap::<_, Vec<_>>::new();
        for name in nodes {
            let reason = drains[name].clone().or_else(|| queue.node(name)?.reason.clone());
            reasons.entry(reason.unwrap_or_default()).or_default().push(name.clone());
        }
        DrainNotice { user: user.to_owned(), reasons, jobs, time: queue.time }
    };
    by_user.into_iter().map(notice).collect()
}

/// All of them as one text, each under its user's name.
pub fn joined(notices: &[DrainNotice]) -> String {
    Vec::from_iter(notices.iter().map(|it| format!("To: {}\n\n{it}", it.user))).join("\n")
}

impl fmt::Display for DrainNotice {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (reason, nodes) in &self.reasons {
            let (verb, reason) = (if nodes.len() == 1 { "is" } else { "are" }, inert(reason));
            writeln!(f, "{} {verb} being taken out of service: {reason}", fold(nodes))?;
        }
        let (running, waiting): (Vec<_>, Vec<_>) =
            self.jobs.iter().partition(|it| it.state == JobState::Running);
        let headings = [
            "No new job will start there. These jobs of yours carry on until they end:",
            "These jobs of yours ask for such a node by name, and will wait until it is back:",
        ];
        for (heading, jobs) in headings.into_iter().zip([running, waiting]) {
            if !jobs.is_empty() {
                writeln!(f, "\n{heading}")?;
            }
            for job in jobs.iter().take(JOBS_NAMED) {
                let end = match job.end {
                    Some(end) => format!(
                        ", ends by {} (in {})",
                        clock(end),
                        length(end.duration_since(self.time).as_secs())
                    ),
                    None if job.state == JobState::Running => ", has no time limit".to_owned(),
                    None => String::new(),
                };
                let name = clipped(&inert(&job.name), 40);
                writeln!(f, "  job {} ({name}) on {}{end}", job.id, fold(&job.nodes))?;
            }
            if jobs.len() > JOBS_NAMED {
                writeln!(f, "  and {} more", jobs.len() - JOBS_NAMED)?;
            }
        }
        Ok(())
    }
}
