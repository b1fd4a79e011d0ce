//! What an apply, a resume or an undo would do. Building one changes nothing.

mod text;

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::sync::Arc;

use super::run::StepState;
use super::waves::{self, Waves};
use super::{Chosen, Run, new_id};
use crate::model::NodeName;
use crate::plan::changes::{self, Direction, PlannedChange};
use crate::plan::{Plan, Step, Target, UnsoundStep, nodes_of};

/// The steps that an admin is shown and confirms. The runner accepts nothing else.
#[derive(Clone, Debug)]
pub struct Preview {
    run: Arc<Run>,
    direction: Direction,
    /// The run's steps on the chosen nodes, done or not.
    scope: Vec<usize>,
    changes: Vec<PlannedChange>,
    left_out: Vec<NodeName>,
    locked: Vec<NodeName>,
    wave: Option<NonZeroUsize>,
    large_drain: bool,
    /// The nodes that did not answer when they were asked beforehand, and why.
    pub unreachable: BTreeMap<NodeName, String>,
    /// How it stands with a second admin, if it was proposed.
    pub proposal: Option<String>,
}

/// The number that an admin types to go ahead, and what it counts.
pub struct Confirmation {
    pub number: usize,
    pub noun: &'static str,
}

/// The order in which nodes will be changed, if all goes well.
pub struct WaveOrder {
    pub canaries: Vec<Target>,
    pub waves: Vec<Vec<Target>>,
}

impl Preview {
    /// `plan` must have passed its check.
    pub fn apply(mut plan: Plan, chosen: Chosen) -> Self {
        plan.id = plan.true_id();
        Self::new(Run::new(new_id(), Arc::new(plan)), Direction::Apply, chosen, |_| true)
    }

    pub fn undo(run: Run, chosen: Chosen) -> Self {
        Self::new(run, Direction::Undo, chosen, |state| state.included)
    }

    /// Carries on with an undo if one is unfinished, and otherwise with what no undo has covered.
    pub fn resume(run: Run, chosen: Chosen) -> Self {
        let undo = Self::new(run.clone(), Direction::Undo, chosen, |state| state.withdrawn);
        let apply =
            Self::new(run, Direction::Apply, chosen, |state| state.included && !state.withdrawn);
        if undo.changes.is_empty() && (undo.scope.is_empty() || !apply.scope.is_empty()) {
            apply
        } else {
            undo
        }
    }

    fn new(run: Run, direction: Direction, chosen: Chosen, wanted: fn(&StepState) -> bool) -> Self {
        let steps = &run.plan.steps;
        let (scope, others): (Vec<_>, Vec<_>) = (0..steps.len())
            .filter(|&at| wanted(&run.steps[at]))
            .partition(|&at| steps[at].nodes().all(chosen));
        let pending = |at: &&usize| match direction {
            Direction::Apply => !run.steps[**at].standing.status.is_reached(),
            Direction::Undo => run.has_to_undo(**at, &scope),
        };
        let work: Vec<_> = scope.iter().filter(pending).copied().collect();
        let mut changes = changes::fold(&run.plan, &work, direction);
        changes::link_to_boot(&run.plan, &mut changes);
        Self {
            changes,
            left_out: nodes_of(others.iter().filter(pending).map(|&at| &steps[at])),
            locked: run.locked.iter().filter(|node| chosen(node)).cloned().collect(),
            run: Arc::new(run),
            direction,
            scope,
            wave: None,
            large_drain: false,
            unreachable: BTreeMap::new(),
            proposal: None,
        }
    }

    /// The run that this would start or carry on.
    pub fn run(&self) -> &Run {
        &self.run
    }

    pub fn plan(&self) -> &Plan {
        &self.run.plan
    }

    pub fn direction(&self) -> Direction {
        self.direction
    }

    pub fn changes(&self) -> &[PlannedChange] {
        &self.changes
    }

    /// Nodes with something to do that were not chosen.
    pub fn left_out(&self) -> &[NodeName] {
        &self.left_out
    }

    /// Chosen nodes on which an earlier try may have left its lock.
    pub fn locked(&self) -> &[NodeName] {
        &self.locked
    }

    /// There is neither a step to do nor a lock to give back.
    pub fn is_idle(&self) -> bool {
        self.changes.iter().all(|change| change.skipped) && self.locked.is_empty()
    }

    /// Some of what was done has been changed since, or could not be looked at again.
    pub fn has_warnings(&self) -> bool {
        !(self.run.rechecked.unread.is_empty() && self.run.rechecked.left_alone.is_empty())
    }

    /// There is something to do, but none of the run's nodes was chosen.
    pub fn misses_all(&self) -> bool {
        self.scope.is_empty() && !self.left_out.is_empty()
    }

    /// Leaves out the change at this position, or takes it in again.
    pub fn skip(&mut self, change: usize, skipped: bool) {
        if let Some(change) = self.changes.get_mut(change) {
            change.skipped = skipped;
        }
        changes::link_to_boot(&self.run.plan, &mut self.changes);
    }

    /// As if the unreachable nodes had not been chosen.
    pub fn leave_out_unreachable(&mut self) {
        let (gone, skipped) = (std::mem::take(&mut self.unreachable), self.positions(true));
        let mut pending = [self.work(), skipped.clone()].concat();
        let plan = &self.run.plan;
        let stays = |at: &usize| plan.steps[*at].nodes().all(|node| !gone.contains_key(node));
        pending.sort_unstable();
        pending.retain(stays);
        self.scope.retain(stays);
        self.locked.retain(|node| !gone.contains_key(node));
        self.changes = changes::fold(plan, &pending, self.direction);
        for change in &mut self.changes {
            change.skipped = skipped.binary_search(&change.steps[0]).is_ok();
        }
        changes::link_to_boot(plan, &mut self.changes);
        self.left_out.extend(gone.into_keys());
        self.left_out.sort();
    }

    pub fn skips_any(&self) -> bool {
        self.changes.iter().any(|change| change.skipped)
    }

    /// The plan with only the steps that are chosen or, once its run has begun, that were.
    pub fn chosen_plan(&self) -> Result<Cow<'_, Plan>, UnsoundStep> {
        let all = &self.plan().steps;
        let chosen = match self.run.passes.is_empty() {
            true => self.work(),
            false => (0..all.len()).filter(|&at| self.run.steps[at].included).collect(),
        };
        if chosen.len() == all.len() {
            return Ok(Cow::Borrowed(self.plan()));
        }
        let mut plan = self.plan().clone();
        plan.steps = chosen.into_iter().map(|at| all[at].clone()).collect();
        plan.check()?;
        (plan.id, plan.edited_from) = (plan.digest(), None);
        Ok(Cow::Owned(plan))
    }

    /// The admin has confirmed a second time: see `ops::slurm::large_drains`.
    pub fn confirm_large_drain(&mut self) {
        self.large_drain = true;
    }

    pub fn allows_large_drain(&self) -> bool {
        self.large_drain
    }

    /// The number that the admin types to confirm, and what it counts.
    pub fn confirmation(&self) -> Confirmation {
        let (number, noun) = match self.nodes().len() {
            0 if self.work().is_empty() => (self.locked.len(), "node"),
            0 => (self.changes.iter().filter(|change| !change.skipped).count(), "change"),
            nodes => (nodes, "node"),
        };
        Confirmation { number, noun }
    }

    pub fn set_wave_size(&mut self, nodes: NonZeroUsize) {
        self.wave = Some(nodes);
    }

    pub fn has_larger_waves(&self) -> bool {
        self.wave_size() > waves::default_size(self.nodes().len())
    }

    pub fn wave_size(&self) -> usize {
        self.wave.map_or_else(|| waves::default_size(self.nodes().len()), NonZeroUsize::get)
    }

    fn positions(&self, skipped: bool) -> Vec<usize> {
        let changes = self.changes.iter().filter(|change| change.skipped == skipped);
        let mut steps: Vec<_> = changes.flat_map(|change| &change.steps).copied().collect();
        steps.sort_unstable();
        steps
    }

    pub(super) fn work(&self) -> Vec<usize> {
        self.positions(false)
    }

    /// All that confirming covers: the work, and for an undo the steps that will now never be applied.
    pub(super) fn covered(&self) -> Vec<usize> {
        let skipped = self.positions(true);
        self.scope.iter().copied().filter(|at| skipped.binary_search(at).is_err()).collect()
    }

    /// The steps that would be done.
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.work().into_iter().map(|at| &self.plan().steps[at])
    }

    /// The nodes that would be changed.
    pub fn nodes(&self) -> Vec<NodeName> {
        nodes_of(self.steps())
    }

    pub(super) fn order(&self) -> Waves<'_> {
        let mut waves = Waves::new(&self.run, &self.work(), self.direction, self.wave_size());
        for (at, state) in self.run.steps.iter().enumerate() {
            let same_way = state.undoing == (self.direction == Direction::Undo);
            if same_way && state.standing.status == super::StepStatus::Verified {
                waves.prove(at);
            }
        }
        waves
    }

    /// The canaries, and the waves after them, if every step verifies.
    pub fn waves(&self) -> WaveOrder {
        let (mut order, mut canaries, mut waves) = (self.order(), Vec::new(), Vec::new());
        while let Some(wave) = order.next_wave() {
            wave.turns.iter().flat_map(|turn| &turn.steps).for_each(|&at| order.prove(at));
            if wave.turns.iter().all(|turn| *turn.target == Target::Controller) {
                continue;
            }
            let targets = wave.turns.iter().map(|turn| turn.target.clone());
            if wave.canary { canaries.extend(targets) } else { waves.push(targets.collect()) }
        }
        WaveOrder { canaries, waves }
    }
}
