//! Taking a confirmed preview through its canaries and waves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use tokio::sync::watch;

use super::idle::Idleness;
use super::journal::{self, Journal, JournalError};
use super::kinds::slurm::ControllerSteps;
use super::kinds::{self, StepContext, TargetNode, Trouble};
use super::lock::{Locked, NodeLock};
use super::run::{JournalEvent, StepResult};
use super::waves::TargetSteps;
use super::{Preview, RunProgress, StepStatus, TargetProgress};
use crate::model::{Control, NodeName};
use crate::plan::changes::Direction;
use crate::plan::{Step, StepAction, Target};
use crate::slurm::Slurm;
use crate::transport::{Link, Permit};

/// What a run acts on, and in whose name.
pub struct Access<'a> {
    pub permit: Permit,
    pub links: BTreeMap<NodeName, Arc<dyn Link>>,
    pub slurm: &'a dyn Slurm,
    /// The cluster's state folder.
    pub state: &'a Path,
    pub user: String,
    /// The order of the latest entry in any journal.
    pub latest: Timestamp,
    /// Called once the run is on record, and before it changes anything.
    pub on_start: &'a (dyn Fn() + Sync),
    /// Nodes that were measured too lately to be measured again.
    pub resting: BTreeSet<NodeName>,
}

struct Runner<'a> {
    preview: &'a Preview,
    cluster: &'a Access<'a>,
    journal: Journal,
    locked: Locked,
    idleness: Idleness<'a>,
    is_all_or_none: bool,
    control: &'a Control,
    progress: &'a watch::Sender<RunProgress>,
    by_target: FxHashMap<&'a Target, Vec<&'a Step>>,
    /// The steps that must be reached before each, in this direction.
    needs: FxHashMap<usize, Vec<usize>>,
}

/// Does what a preview shows, publishing `progress` as it goes. Cancelling `control` stops it once
/// the steps under way have ended. If the future is dropped instead, those steps are `unknown`.
///
/// A plan for all nodes or none that stops short is undone at once, by a second pass of its run.
pub async fn carry_out(
    preview: &Preview,
    cluster: &Access<'_>,
    control: &Control,
    progress: &watch::Sender<RunProgress>,
) -> Result<RunProgress, JournalError> {
    let ended = pass(preview, cluster, cluster.latest, control, progress).await?;
    let is_short = ended.stopped.is_some() && preview.direction() == Direction::Apply;
    if !(is_short && preview.plan().is_all_or_none()) {
        return Ok(ended);
    }
    let run = journal::read(&journal::path(cluster.state, &ended.run))?;
    if run.in_effect().next().is_none() {
        return Ok(ended);
    }
    let latest = run.passes.last().map_or(cluster.latest, |pass| pass.order);
    let (undo, unseen) = (Preview::undo(run, &|_| true), watch::Sender::default());
    // What stopped the apply must not stop this.
    let undone = pass(&undo, cluster, latest, &Control::default(), &unseen).await?;
    progress.send_modify(|progress| progress.put_back(undone));
    Ok(progress.borrow().clone())
}

async fn pass(
    preview: &Preview,
    cluster: &Access<'_>,
    latest: Timestamp,
    control: &Control,
    progress: &watch::Sender<RunProgress>,
) -> Result<RunProgress, JournalError> {
    let (run, work) = (preview.run(), preview.work());
    if preview.is_idle() {
        progress.send_replace(RunProgress::new(preview, run));
        return Ok(progress.borrow().clone());
    }
    let (steps, direction) = (&run.plan.steps, preview.direction());
    control.begin(work.len());
    let (confirmed, _) = direction.order(work, preview.covered());
    let confirmed = confirmed.into_iter().map(|at| steps[at].id.clone()).collect();
    let opened = JournalEvent::Opened { direction, user: cluster.user.clone(), steps: confirmed };
    let journal = Journal::open(cluster.state, run, opened, latest).await?;
    (cluster.on_start)();
    tracing::info!(run = run.id, ?direction, user = cluster.user, "run began");
    progress.send_replace(RunProgress::new(preview, &journal.run()));

    let mut by_target: FxHashMap<_, Vec<_>> = FxHashMap::default();
    let mut needs: FxHashMap<_, Vec<_>> = FxHashMap::default();
    for (at, step) in steps.iter().enumerate() {
        by_target.entry(&step.target).or_default().push(step);
        for earlier in step.after.iter().filter_map(|id| run.position(id)) {
            let (waiter, awaited) = direction.order(at, earlier);
            needs.entry(waiter).or_default().push(awaited);
        }
    }
    let idleness = Idleness::new(cluster.slurm);
    let locked = Locked::of(journal.path());
    let runner = Runner {
        preview,
        cluster,
        journal,
        locked,
        idleness,
        is_all_or_none: run.plan.is_all_or_none(),
        control,
        progress,
        by_target,
        needs,
    };
    let stopped = runner.waves().await?;
    let locked = runner.unlock_the_rest().await?;
    runner.journal.close(stopped.clone()).await?;
    tracing::info!(run = run.id, stopped, "run ended");
    progress.send_modify(|progress| (progress.stopped, progress.locked) = (stopped, locked));
    Ok(progress.borrow().clone())
}

impl Runner<'_> {
    /// Returns why it stopped, if it did.
    async fn waves(&self) -> Result<Option<String>, JournalError> {
        let (mut order, mut number) = (self.preview.order(), 0);
        while let Some(wave) = order.next_wave() {
            number += usize::from(!wave.canary);
            let shown = if wave.canary { 0 } else { number };
            self.locked.save(wave.turns.iter().filter_map(|turn| turn.target.node()))?;
            let mut turns = Vec::new();
            for turn in &wave.turns {
                turns.push(self.turn(turn, shown));
            }
            let halts = join_all(turns).await.into_iter().collect::<Result<Vec<_>, _>>()?;
            if let Some(why) = halts.into_iter().flatten().next() {
                return Ok(Some(why));
            }
            let run = self.journal.run();
            for &at in wave.turns.iter().flat_map(|turn| &turn.steps) {
                if run.steps[at].standing.status == StepStatus::Verified {
                    order.prove(at);
                }
            }
        }
        Ok(None)
    }

    /// Without the step's values and details, which only the journal holds.
    fn log(&self, at: usize, status: StepStatus) {
        let (run, Step { id, target, subject, .. }) =
            (&self.preview.run().id, &self.preview.plan().steps[at]);
        let (on, word) = (target.to_string(), status.word());
        match status.is_fault() {
            true => tracing::warn!(run, id, on, subject, status = word, "step"),
            false => tracing::info!(run, id, on, subject, status = word, "step"),
        }
    }

    fn publish(&self, target: &Target, update: impl FnOnce(&mut TargetProgress)) {
        self.progress.send_modify(|progress| {
            if let Some(target) = progress.of(target) {
                update(target);
            }
        });
    }

    fn node(&self, target: &Target) -> Option<TargetNode<'_>> {
        let link = self.cluster.links.get(target.node()?)?;
        Some(TargetNode { link: &**link, permit: self.cluster.permit })
    }

    fn lock(&self, target: &Target) -> Option<NodeLock<'_>> {
        let (Access { state, user, .. }, run) = (self.cluster, &self.preview.run().id);
        Some(NodeLock::new(self.node(target)?, run, user, state, self.locked.has(target.node()?)))
    }

    /// A write whose end was not seen may still be going on, so its node stays locked.
    async fn release(&self, target: &Target, lock: &mut NodeLock<'_>, steps: &[usize]) {
        let unseen =
            |&at: &usize| self.journal.run().steps[at].standing.status == StepStatus::Unknown;
        if !steps.iter().any(unseen) {
            let actions = self.by_target.get(target).into_iter().flatten().map(|step| &step.action);
            let files = actions.filter(|action| !matches!(action, StepAction::SetValue(_)));
            let files: BTreeSet<_> = files.filter_map(StepAction::path).collect();
            lock.release(files.into_iter().map(str::to_owned).collect()).await;
        }
    }

    /// Gives back the locks that an earlier try left, and returns the nodes that may still have one.
    async fn unlock_the_rest(&self) -> Result<Vec<NodeName>, JournalError> {
        let (mut unlocks, work) = (Vec::new(), &self.preview.work());
        for name in self.preview.locked().iter().filter(|name| self.locked.has(name)) {
            unlocks.push(async move {
                let target = Target::Node(name.clone());
                let is_own = |at: &usize| self.preview.plan().steps[*at].target == target;
                let steps: Vec<_> = work.iter().copied().filter(is_own).collect();
                if let Some(mut lock) = self.lock(&target) {
                    self.release(&target, &mut lock, &steps).await;
                    self.locked.note(name, lock.is_left);
                }
            });
        }
        join_all(unlocks).await;
        self.locked.save(std::iter::empty())?;
        let left = self.locked.nodes().into_iter();
        Ok(left.filter(|name| self.cluster.links.contains_key(name)).collect())
    }

    /// Does one target's steps under its lock. Returns why the run must stop, if it must.
    async fn turn(
        &self,
        turn: &TargetSteps<'_>,
        wave: usize,
    ) -> Result<Option<String>, JournalError> {
        let (node, mut lock) = (self.node(turn.target), self.lock(turn.target));
        let halt = match turn.target {
            Target::Node(_) => self.steps(turn, wave, node, &mut lock).await,
            Target::Controller => self.batches(turn, wave).await,
        };
        if let Some((name, lock)) = turn.target.node().zip(lock.as_mut()) {
            if lock.is_taken() {
                self.release(turn.target, lock, &turn.steps).await;
            }
            self.locked.note(name, lock.is_left);
        }
        self.publish(turn.target, |target| {
            target.working = false;
            target.refresh(&self.journal.run());
        });
        halt
    }

    async fn steps(
        &self,
        turn: &TargetSteps<'_>,
        wave: usize,
        node: Option<TargetNode<'_>>,
        lock: &mut Option<NodeLock<'_>>,
    ) -> Result<Option<String>, JournalError> {
        let direction = self.preview.direction();
        let resting = |node: &NodeName| self.cluster.resting.contains(node);
        for &at in &turn.steps {
            if self.control.is_cancelled() {
                return Ok(Some("on request".to_owned()));
            }
            self.publish(turn.target, |target| (target.wave, target.working) = (Some(wave), true));
            let step = &self.preview.plan().steps[at];
            let before = self.journal.run().steps[at].standing.clone();
            let neighbours = &self.by_target[turn.target];
            let Self { journal, idleness, .. } = self;
            let site = StepContext { step, neighbours, direction, before, journal, node, idleness };
            let awaited = self.awaited(at, &|_| false);
            let ready = match (awaited, lock.as_mut()) {
                (Some(other), _) => {
                    Err(Trouble::Moved(format!("it has to follow {}", self.subject(other))))
                }
                _ if step.only_measures() && step.nodes().any(resting) => {
                    Err(Trouble::Moved("it was measured a moment ago".to_owned()))
                }
                (None, Some(lock)) => lock.hold().await,
                (None, None) => Ok(()),
            };
            // A node that is down is no reason to leave a bad change on all the others.
            // Nor is it a reason not to measure them.
            let excused = (direction == Direction::Undo || step.only_measures())
                && matches!(ready, Err(Trouble::Unreachable(_)))
                || direction == Direction::Undo && self.is_all_or_none;
            let standing = match ready {
                Ok(()) => kinds::carry_out(&site).await?,
                Err(trouble) => {
                    let stale = awaited.is_some_and(|other| self.is_never_done(other));
                    StepResult { stale, ..site.unwritten(trouble) }
                }
            };
            self.log(at, standing.status);
            let fault =
                standing.status.is_fault() || self.is_all_or_none && !standing.status.is_reached();
            self.journal.add(JournalEvent::Ended { step: step.id.clone(), standing })?;
            self.control.advance(1);
            if fault {
                return Ok((!excused).then(|| format!("after a failure on {}", turn.target)));
            }
        }
        Ok(None)
    }

    async fn batches(
        &self,
        turn: &TargetSteps<'_>,
        wave: usize,
    ) -> Result<Option<String>, JournalError> {
        let (Self { journal, idleness, .. }, &Access { slurm, permit, .. }) = (self, self.cluster);
        let (plan, direction) = (self.preview.plan(), self.preview.direction());
        let controller = ControllerSteps { slurm, permit, plan, direction, journal, idleness };
        let (mut rest, mut halt) = (turn.steps.clone(), None);
        while !rest.is_empty() && halt.is_none() {
            if self.control.is_cancelled() {
                return Ok(Some("on request".to_owned()));
            }
            self.publish(turn.target, |target| (target.wave, target.working) = (Some(wave), true));
            let awaited = |at, under_way: &dyn Fn(usize) -> bool| {
                self.awaited(at, under_way).map(|other| self.subject(other).to_owned())
            };
            let ended = controller.batch(&rest, awaited).await?;
            ended.iter().for_each(|(&at, standing)| self.log(at, standing.status));
            self.control.advance(ended.len());
            rest.retain(|at| !ended.contains_key(at));
            if ended.values().any(|standing| standing.status.is_fault()) {
                halt = Some(format!("after a failure on {}", turn.target));
            }
        }
        if direction == Direction::Apply {
            controller.cancel_unreleased(&turn.steps).await?;
        }
        Ok(halt)
    }

    /// No resume takes up a step that is stale, that the admin skipped, or that an undo has covered.
    fn is_never_done(&self, at: usize) -> bool {
        let state = &self.journal.run().steps[at];
        let is_dropped = !state.included || state.withdrawn;
        state.standing.stale || is_dropped && self.preview.direction() == Direction::Apply
    }

    fn subject(&self, at: usize) -> &str {
        &self.preview.plan().steps[at].subject
    }

    /// A step that should have gone before this one, and has not.
    fn awaited(&self, at: usize, under_way: &dyn Fn(usize) -> bool) -> Option<usize> {
        let run = self.journal.run();
        let other =
            self.needs.get(&at)?.iter().filter(|&&other| !under_way(other)).find(|&&other| {
                let state = &run.steps[other];
                match self.preview.direction() {
                    Direction::Apply => state.withdrawn || !state.standing.status.is_reached(),
                    Direction::Undo => state.standing.in_effect,
                }
            })?;
        Some(*other)
    }
}
