//! Taking a confirmed preview through its canaries and waves.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use futures_util::future::join_all;
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use tokio::sync::watch;

use super::idle::Idleness;
use super::journal::{Journal, JournalError};
use super::kinds::slurm::Controller;
use super::kinds::{self, Node, Site, Trouble};
use super::lock::NodeLock;
use super::run::Event;
use super::waves::Turn;
use super::{Preview, Progress, Status, TargetProgress};
use crate::model::{Control, NodeName};
use crate::plan::changes::Direction;
use crate::plan::{Step, Target};
use crate::slurm::Slurm;
use crate::transport::{Link, Permit};

/// What a run acts on, and in whose name.
pub struct Cluster<'a> {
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
    cluster: &'a Cluster<'a>,
    journal: Journal,
    idleness: Idleness<'a>,
    control: &'a Control,
    progress: &'a watch::Sender<Progress>,
    by_target: FxHashMap<&'a Target, Vec<&'a Step>>,
    /// The steps that must be reached before each, in this direction.
    needs: FxHashMap<usize, Vec<usize>>,
}

/// Does what a preview shows, publishing `progress` as it goes. Cancelling `control` stops it once
/// the steps under way have ended. If the future is dropped instead, those steps are `unknown`.
pub async fn carry_out(
    preview: &Preview,
    cluster: &Cluster<'_>,
    control: &Control,
    progress: &watch::Sender<Progress>,
) -> Result<Progress, JournalError> {
    let (run, work) = (preview.run(), preview.work());
    if work.is_empty() {
        progress.send_replace(Progress::new(preview, run));
        return Ok(progress.borrow().clone());
    }
    let (steps, direction) = (&run.plan.steps, preview.direction());
    control.begin(work.len());
    let (confirmed, _) = direction.order(work, preview.covered());
    let confirmed = confirmed.into_iter().map(|at| steps[at].id.clone()).collect();
    let opened = Event::Opened { direction, user: cluster.user.clone(), steps: confirmed };
    let journal = Journal::open(cluster.state, run, opened, cluster.latest).await?;
    (cluster.on_start)();
    progress.send_replace(Progress::new(preview, &journal.run()));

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
    let runner =
        Runner { preview, cluster, journal, idleness, control, progress, by_target, needs };
    let stopped = runner.waves().await?;
    runner.journal.close(stopped.clone()).await?;
    progress.send_modify(|progress| progress.stopped = stopped);
    Ok(progress.borrow().clone())
}

impl Runner<'_> {
    /// Returns why it stopped, if it did.
    async fn waves(&self) -> Result<Option<String>, JournalError> {
        let (mut order, mut number) = (self.preview.order(), 0);
        while let Some(wave) = order.next_wave() {
            number += usize::from(!wave.canary);
            let shown = if wave.canary { 0 } else { number };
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
                if run.steps[at].standing.status == Status::Verified {
                    order.prove(at);
                }
            }
        }
        Ok(None)
    }

    fn publish(&self, target: &Target, update: impl FnOnce(&mut TargetProgress)) {
        self.progress.send_modify(|progress| {
            if let Some(target) = progress.of(target) {
                update(target);
            }
        });
    }

    /// Does one target's steps under its lock. Returns why the run must stop, if it must.
    async fn turn(&self, turn: &Turn<'_>, wave: usize) -> Result<Option<String>, JournalError> {
        let Cluster { permit, links, state, user, .. } = self.cluster;
        let link = turn.target.node().and_then(|name| links.get(name));
        let node = link.map(|link| Node { link: &**link, permit: *permit });
        let mut lock = node.map(|node| NodeLock::new(node, &self.preview.run().id, user, state));
        let halt = match turn.target {
            Target::Node(_) => self.steps(turn, wave, node, &mut lock).await,
            Target::Controller => self.batches(turn, wave).await,
        };
        // A write whose end was not seen may still be going on, so its node stays locked.
        let unseen = |&at: &usize| self.journal.run().steps[at].standing.status == Status::Unknown;
        if let Some(lock) = lock.filter(|_| !turn.steps.iter().any(unseen)) {
            lock.release().await;
        }
        self.publish(turn.target, |target| {
            target.working = false;
            target.refresh(&self.journal.run());
        });
        halt
    }

    async fn steps(
        &self,
        turn: &Turn<'_>,
        wave: usize,
        node: Option<Node<'_>>,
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
            let site = Site { step, neighbours, direction, before, journal, node, idleness };
            let ready = match (self.awaited(at, &|_| false), lock.as_mut()) {
                (Some(other), _) => Err(Trouble::Moved(format!("it has to follow {other}"))),
                _ if step.only_measures() && step.nodes().any(resting) => {
                    Err(Trouble::Moved("it was measured a moment ago".to_owned()))
                }
                (None, Some(lock)) => lock.hold().await,
                (None, None) => Ok(()),
            };
            // A node that is down is no reason to leave a bad change on all the others.
            // Nor is it a reason not to measure them.
            let excused = (direction == Direction::Undo || step.only_measures())
                && matches!(ready, Err(Trouble::Unreachable(_)));
            let standing = match ready {
                Ok(()) => kinds::carry_out(&site).await?,
                Err(trouble) => site.unwritten(trouble),
            };
            let fault = standing.status.is_fault();
            self.journal.add(Event::Ended { step: step.id.clone(), standing })?;
            self.control.advance(1);
            if fault {
                return Ok((!excused).then(|| format!("after a failure on {}", turn.target)));
            }
        }
        Ok(None)
    }

    async fn batches(&self, turn: &Turn<'_>, wave: usize) -> Result<Option<String>, JournalError> {
        let (Self { journal, idleness, .. }, &Cluster { slurm, permit, .. }) = (self, self.cluster);
        let (plan, direction) = (self.preview.plan(), self.preview.direction());
        let controller = Controller { slurm, permit, plan, direction, journal, idleness };
        let (mut rest, mut halt) = (turn.steps.clone(), None);
        while !rest.is_empty() && halt.is_none() {
            if self.control.is_cancelled() {
                return Ok(Some("on request".to_owned()));
            }
            self.publish(turn.target, |target| (target.wave, target.working) = (Some(wave), true));
            let awaited = |at, under_way: &dyn Fn(usize) -> bool| {
                self.awaited(at, under_way).map(str::to_owned)
            };
            let ended = controller.batch(&rest, awaited).await?;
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

    /// The subject of a step that should have gone before this one, and has not.
    fn awaited(&self, at: usize, under_way: &dyn Fn(usize) -> bool) -> Option<&str> {
        let run = self.journal.run();
        let other =
            self.needs.get(&at)?.iter().filter(|&&other| !under_way(other)).find(|&&other| {
                let state = &run.steps[other];
                match self.preview.direction() {
                    Direction::Apply => state.withdrawn || !state.standing.status.is_reached(),
                    Direction::Undo => state.standing.in_effect,
                }
            })?;
        Some(&self.preview.plan().steps[*other].subject)
    }
}
