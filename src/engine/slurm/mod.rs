//! The cluster's Slurm: what it shows, and plans for it.

mod groups;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;

use super::Engine;
use crate::apply::index::{self, Holding};
use crate::apply::{Preview, Run};
use crate::model::queue::{Accounts, FinishedJob, JobId, JobState, Past, Queue};
use crate::model::{Host, NodeName, lock};
use crate::plan::slurm::{self, Draft};
use crate::plan::{Plan, Target};
use crate::slurm::{Absent, Client, Reply, Slurm, SlurmError, SlurmSettings};
use crate::transport::Connector;
pub use groups::inventory_host;

/// The controller serves everyone, so it is asked no more often than this unless the admin asks.
const FRESH: Duration = Duration::from_secs(30);

const NOT_HERE: &str = "no Slurm is configured on this machine; name the host that has its \
                        commands with `slurm = \"HOST\"` in the inventory, or with -i slurm:HOST";
const NOT_RECORDED: &str = "a recording has no Slurm";

type Answer<T> = Result<Arc<T>, SlurmError>;

/// The latest answer to one question, be it a failure.
struct Cached<T> {
    latest: Mutex<Option<(Option<Instant>, Answer<T>)>>,
    asking: tokio::sync::Mutex<()>,
}

impl<T> Cached<T> {
    fn new() -> Self {
        Self { latest: Mutex::new(None), asking: Default::default() }
    }

    /// Whoever comes while it is being asked for shares the answer.
    async fn get(&self, ask: Reply<'_, T>) -> Answer<T> {
        let _turn = self.asking.lock().await;
        if let Some((Some(asked), answer)) = &*lock(&self.latest)
            && asked.elapsed() < FRESH
        {
            return answer.clone();
        }
        let answer = ask.await.map(Arc::new);
        *lock(&self.latest) = Some((Some(Instant::now()), answer.clone()));
        answer
    }

    async fn expire(&self) {
        let _turn = self.asking.lock().await;
        lock(&self.latest).iter_mut().for_each(|(asked, _)| *asked = None);
    }
}

pub(super) struct Controller {
    pub slurm: Box<dyn Slurm>,
    queue: Cached<Queue>,
    accounts: Cached<Accounts>,
    /// The inventory is Slurm's own list of nodes.
    is_inventory: bool,
}

impl Controller {
    pub fn new(slurm: impl Slurm + 'static) -> Self {
        Self {
            slurm: Box::new(slurm),
            queue: Cached::new(),
            accounts: Cached::new(),
            is_inventory: false,
        }
    }

    pub fn recorded() -> Self {
        Self::new(Absent(NOT_RECORDED))
    }

    /// On the host that the inventory names, or else on this machine if it has a Slurm.
    pub fn live(host: Option<&Host>, connector: &Connector, settings: &SlurmSettings) -> Self {
        match host {
            Some(host) => Self::new(Client::new(connector.ssh(host), &host.name, settings)),
            None if settings.is_local() => {
                Self::new(Client::new(connector.local(), "this machine", settings))
            }
            None => Self::new(Absent(NOT_HERE)),
        }
    }
}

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

impl Engine {
    /// Slurm's nodes, jobs and reservations, at most 30 s old. `Missing` is no fault.
    pub async fn queue(&self) -> Result<Arc<Queue>, SlurmError> {
        let Controller { slurm, queue, .. } = &self.controller;
        queue.get(slurm.queue()).await
    }

    /// As `queue`, but an empty one where there is no Slurm, so that plans can still be previewed.
    pub async fn queue_or_empty(&self) -> Result<Arc<Queue>, SlurmError> {
        match self.queue().await {
            Err(SlurmError::Missing(_)) => {
                Ok(Arc::new(Queue { time: self.now(), ..Queue::default() }))
            }
            answer => answer,
        }
    }

    /// The latest answer to `queue`, however old, without waiting.
    pub fn known_queue(&self) -> Option<Result<Arc<Queue>, SlurmError>> {
        lock(&self.controller.queue.latest).as_ref().map(|(_, answer)| answer.clone())
    }

    /// What could not be read of Slurm's latest answers.
    pub fn slurm_warning(&self) -> Option<String> {
        self.controller.slurm.warning()
    }

    /// Slurm's accounts and users, at most 30 s old.
    pub async fn accounts(&self) -> Result<Arc<Accounts>, SlurmError> {
        self.controller.accounts.get(self.controller.slurm.accounts()).await
    }

    pub async fn finished_jobs(&self, which: &Past) -> Result<Vec<FinishedJob>, SlurmError> {
        self.controller.slurm.finished(which).await
    }

    /// Has the next question put to Slurm afresh: on the admin's request, and after a change.
    pub async fn expire_slurm(&self) {
        self.controller.queue.expire().await;
        self.controller.accounts.expire().await;
    }

    pub async fn slurm_plan(&self, title: &str, draft: Draft<'_>) -> Result<Plan> {
        let (steps, advice) = draft.finish();
        self.new_plan(title, steps, advice).await
    }

    pub async fn plan_drain(&self, nodes: &[NodeName], reason: &str) -> Result<Plan> {
        let queue = self.queue_now().await?;
        let mut draft = Draft::new(&queue);
        draft.drain(nodes, reason)?;
        self.slurm_plan(&format!("drain: {}", reason.trim()), draft).await
    }

    pub async fn plan_undrain(&self, nodes: &[NodeName]) -> Result<Plan> {
        let queue = self.queue_now().await?;
        let mut draft = Draft::new(&queue);
        draft.undrain(nodes)?;
        self.slurm_plan("undrain", draft).await
    }

    /// The admin has just asked for a plan, which should not be stale from birth.
    async fn queue_now(&self) -> Result<Arc<Queue>, SlurmError> {
        self.controller.queue.expire().await;
        self.queue_or_empty().await
    }

    /// Why a preview needs `Preview::confirm_large_drain` before it is applied, if it does.
    pub async fn large_drains(&self, preview: &Preview) -> Result<Vec<String>> {
        let actions = || preview.steps().filter_map(|step| step.action.slurm());
        if !actions().any(|action| action.drained(preview.direction()).is_some()) {
            return Ok(Vec::new());
        }
        let share = self.settings.slurm.drain_share;
        ensure!((0.0..=1.0).contains(&share), "drain_share under [slurm] must be from 0 to 1");
        Ok(slurm::large_drains(actions(), preview.direction(), &*self.queue_now().await?, share))
    }

    /// The weights that Kilter gave to chosen nodes and that they no longer have, as after a
    /// reconfigure. Reads the disk, so it is not for every frame.
    pub async fn erased_weights(&self) -> Result<BTreeMap<NodeName, u32>> {
        let (queue, state) = (self.queue_or_empty().await?, self.state.clone());
        let chosen = queue.nodes.iter().map(|node| &node.name).filter(|it| self.is_chosen(it));
        let chosen = Vec::from_iter(chosen.cloned());
        if chosen.is_empty() {
            return Ok(BTreeMap::new());
        }
        let given = super::compute(move || index::in_effect(&state, Holding::Weights, &chosen));
        let given = given.await??.into_iter().filter(|it| self.is_chosen(&it.node));
        let given = given.filter_map(|it| Some((it.node, it.value?.parse().ok()?)));
        Ok(slurm::erased_weights(given, &queue))
    }

    /// The jobs of a run, by the id of the step that submitted each.
    pub async fn submitted(&self, run: &Run) -> Result<BTreeMap<String, Submitted>, SlurmError> {
        let (queue, ids) = (self.queue().await?, run.jobs());
        let queued: BTreeMap<_, _> = queue.jobs.iter().map(|job| (&job.id, job)).collect();
        let gone: Vec<_> = ids.values().filter(|id| !queued.contains_key(id)).cloned().collect();
        // It would pass for a job that has left the queue, and be submitted again.
        if let Some(id) = gone.iter().find(|id| queue.is_unsure_of(id)) {
            return Err(SlurmError::Failed(format!(
                "Kilter cannot read Slurm's line about job {id}"
            )));
        }
        let past = match self.finished_jobs(&Past::Jobs(gone)).await {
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
        &self,
        plan: &Plan,
    ) -> Result<Option<String>, SlurmError> {
        if plan.steps.iter().all(|step| step.target != Target::Controller) {
            return Ok(None);
        }
        match self.controller.slurm.address().await {
            Err(SlurmError::Missing(_)) => Ok(None),
            address => address.map(Some),
        }
    }

    pub(super) async fn admit_controller(&self, preview: &Preview) -> Result<()> {
        if preview.steps().all(|step| step.target != Target::Controller) {
            return Ok(());
        }
        let here = self.controller.slurm.address().await.context("the plan needs Slurm")?;
        let planned = preview.plan().controller.as_deref();
        let planned = planned.context("the plan was made without Slurm; make it again")?;
        ensure!(
            planned == here,
            "the plan is for Slurm's {planned}, not for {here}; give the -i that it was made with"
        );
        Ok(())
    }
}
