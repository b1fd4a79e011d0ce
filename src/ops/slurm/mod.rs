//! Plans for Slurm, and what has become of them.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::fitness::Fitness;
use crate::apply::index::{self, Holding};
use crate::apply::{Preview, Run};
use crate::cluster::Cluster;
use crate::model::NodeName;
use crate::ops;
use crate::plan::{Plan, Target};
use crate::slurm::SlurmError;
use crate::slurm::plan::{self, Draft, SlurmAction};
use crate::slurm::state::{FinishedFilter, JobId, JobState, Queue, Submission, SubmittedPart};

/// What has become of a job that a run submitted.
#[derive(Clone, Debug)]
pub struct Submitted {
    pub id: JobId,
    /// Unknown once the queue has forgotten it, where there is no accounting.
    pub state: Option<JobState>,
    /// Where and when it runs or ran.
    pub nodes: Vec<NodeName>,
    pub start: Option<Timestamp>,
    pub end: Option<Timestamp>,
}

pub async fn plan(cluster: &Cluster, title: &str, draft: Draft<'_>) -> Result<Plan> {
    let (steps, advice) = draft.finish();
    ops::plans::make(cluster, title, steps, advice).await
}

pub async fn plan_drain(cluster: &Cluster, nodes: &[NodeName], reason: &str) -> Result<Plan> {
    let queue = queue_now(cluster).await?;
    let mut draft = Draft::new(&queue);
    draft.drain(nodes, reason)?;
    plan(cluster, &format!("drain: {}", reason.trim()), draft).await
}

/// Each step names the problems that its node still has.
pub async fn plan_undrain(cluster: &Arc<Cluster>, nodes: &[NodeName]) -> Result<Plan> {
    let queue = queue_now(cluster).await?;
    let mut draft = Draft::new(&queue);
    draft.undrain(nodes)?;
    let fitness = Fitness::of(cluster, queue.clone()).await?;
    for step in &mut draft.steps {
        let open = step.nodes().flat_map(|node| fitness.problems_of(node).collect::<Vec<_>>());
        let open = open.filter(|it| it.needs_a_look()).map(|it| {
            format!("Still open: {} problem {}, {}.", it.symptom.kind, it.id, it.symptom.summary)
        });
        let notes = Vec::from_iter(open.chain(step.note.clone()));
        step.note = (!notes.is_empty()).then(|| notes.join(" "));
    }
    plan(cluster, "undrain", draft).await
}

/// The admin has just asked for a plan, which should not be stale from birth.
async fn queue_now(cluster: &Cluster) -> Result<Arc<Queue>, SlurmError> {
    cluster.slurm.expire().await;
    cluster.queue_or_empty().await
}

/// Why a preview needs `Preview::confirm_large_drain` before it is applied, if it does.
pub async fn large_drains(cluster: &Cluster, preview: &Preview) -> Result<Vec<String>> {
    let actions = || preview.steps().filter_map(|step| step.action.slurm());
    if !actions().any(|action| action.drained(preview.direction()).is_some()) {
        return Ok(Vec::new());
    }
    let share = cluster.settings.slurm.drain_share;
    ensure!((0.0..=1.0).contains(&share), "drain_share under [slurm] must be from 0 to 1");
    Ok(plan::large_drains(actions(), preview.direction(), &*queue_now(cluster).await?, share))
}

/// The weights that Kilter gave to chosen nodes and that they no longer have, as after a
/// reconfigure. Reads the disk, so it is not for every frame.
pub async fn erased_weights(cluster: &Cluster) -> Result<BTreeMap<NodeName, u32>> {
    let (queue, state) = (cluster.queue_or_empty().await?, cluster.state.clone());
    let chosen = queue.nodes.iter().map(|node| &node.name).filter(|it| cluster.is_chosen(it));
    let chosen = Vec::from_iter(chosen.cloned());
    if chosen.is_empty() {
        return Ok(BTreeMap::new());
    }
    let given =
        crate::cluster::compute(move || index::in_effect(&state, Holding::Weights, &chosen));
    // Those that a watcher has changed since are not lost: it will put them back.
    let changed = ops::allow::ChangedWeights::read(&cluster.state)?.nodes;
    let is_watchers = |node: &NodeName| changed.get(node).is_some_and(|it| it.is_changed());
    let given = given.await??.into_iter();
    let given = given.filter(|it| cluster.is_chosen(&it.node) && !is_watchers(&it.node));
    let given = given.filter_map(|it| Some((it.node, it.value?.parse().ok()?)));
    Ok(plan::erased_weights(given, &queue))
}

/// Each job that a run has submitted, and each task of its arrays, with its id.
pub fn submitted_parts(run: &Run) -> Vec<(&Submission, SubmittedPart<'_>, JobId)> {
    let (ids, mut parts) = (run.jobs(), Vec::new());
    for step in &run.plan.steps {
        if let (Some(SlurmAction::Submit { job, .. }), Some(whole)) =
            (step.action.slurm(), ids.get(&step.id))
        {
            parts.extend(
                job.parts(&step.id)
                    .map(|part| (part.id(whole), part))
                    .map(|it| (&**job, it.1, it.0)),
            );
        }
    }
    parts
}

/// The jobs of a run, by the keys of their parts.
pub async fn submitted(
    cluster: &Cluster,
    run: &Run,
) -> Result<BTreeMap<String, Submitted>, SlurmError> {
    let queue = cluster.slurm.queue().await?;
    let ids = BTreeMap::from_iter(submitted_parts(run).into_iter().map(|(_, it, id)| (it.key, id)));
    let queued: BTreeMap<_, _> = queue.jobs.iter().map(|job| (&job.id, job)).collect();
    let gone: Vec<_> = ids.values().filter(|id| !queued.contains_key(id)).cloned().collect();
    // It would pass for a job that has left the queue, and be submitted again.
    if let Some(id) = gone.iter().find(|id| queue.is_unsure_of(id)) {
        return Err(SlurmError::Failed(format!("Kilter cannot read Slurm's line about job {id}")));
    }
    let past = match cluster.slurm.finished_jobs(&FinishedFilter::Jobs(gone)).await {
        Err(SlurmError::Missing(_)) => Vec::new(),
        past => past?,
    };
    let past: BTreeMap<_, _> = past.iter().map(|job| (&job.id, job)).collect();
    let submitted = ids.into_iter().map(|(step, id)| {
        let job = queued.get(&id).copied();
        let (state, nodes, start, end) = match (job, past.get(&id)) {
            (Some(job), _) if job.state == JobState::Pending => {
                (Some(job.state), Vec::new(), None, None)
            }
            (Some(job), _) => (
                Some(job.state),
                job.nodes.clone(),
                job.start,
                job.end.filter(|_| job.state.has_ended()),
            ),
            (_, Some(job)) => (Some(job.state), job.nodes.clone(), job.start, job.end),
            _ => (None, Vec::new(), None, None),
        };
        (step, Submitted { id, state, nodes, start, end })
    });
    Ok(submitted.collect())
}

/// Which Slurm a plan with these steps is for. Without one, it can only be previewed.
pub(super) async fn controller_address(
    cluster: &Cluster,
    plan: &Plan,
) -> Result<Option<String>, SlurmError> {
    if plan.steps.iter().all(|step| step.target != Target::Controller) {
        return Ok(None);
    }
    match cluster.slurm.driver.address().await {
        Err(SlurmError::Missing(_)) => Ok(None),
        address => address.map(Some),
    }
}

pub(super) async fn admit_controller(cluster: &Cluster, preview: &Preview) -> Result<()> {
    if preview.steps().all(|step| step.target != Target::Controller) {
        return Ok(());
    }
    let here = cluster.slurm.driver.address().await.context("the plan needs Slurm")?;
    let planned = preview.plan().controller.as_deref();
    let planned = planned.context("the plan was made without Slurm; make it again")?;
    ensure!(
        planned == here,
        "the plan is for Slurm's {planned}, not for {here}; give the -i that it was made with"
    );
    Ok(())
}
