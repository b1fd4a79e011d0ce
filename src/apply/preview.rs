//! What an apply, a resume or an undo would do. Building one changes nothing.

use std::collections::BTreeMap;
use std::fmt;
use std::num::NonZeroUsize;
use std::sync::Arc;

use super::recheck::Rechecked;
use super::run::StepState;
use super::waves::{self, Waves};
use super::{Chosen, Run, new_id};
use crate::model::text::{count, inert};
use crate::model::{NodeName, nodeset};
use crate::plan::changes::{self, Direction, PlannedChange, Tone, TonedLine};
use crate::plan::{Plan, Step, Target, nodes_of};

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
            Direction::Undo => run.steps[**at].standing.in_effect,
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

    /// "Apply plan 7f3a90c2", "Resume run 1b2c3d4e" or "Undo run 1b2c3d4e".
    pub fn verb(&self) -> String {
        match self.direction {
            Direction::Undo => format!("Undo run {}", self.run.id),
            Direction::Apply if self.run.entries > 0 => format!("Resume run {}", self.run.id),
            Direction::Apply => format!("Apply plan {}", inert(&self.plan().id)),
        }
    }

    /// "2 changes on 13 nodes, 1 lost at a reboot".
    pub fn summary(&self) -> String {
        let taken = || self.changes.iter().filter(|change| !change.skipped);
        if taken().next().is_none() {
            return match self.locked.len() {
                0 => "nothing to change".to_owned(),
                locks => format!("{} to give back", count(locks, "lock")),
            };
        }
        let changes = count(taken().count(), "change");
        let mut parts = vec![match self.nodes().len() {
            0 => format!("{changes} in Slurm"),
            nodes => format!("{changes} on {}", count(nodes, "node")),
        }];
        let mut tally = |number: usize, what: &str| {
            parts.extend((number > 0).then(|| format!("{number} {what}")));
        };
        tally(self.changes.len() - taken().count(), "skipped");
        tally(taken().filter(|change| change.needs_idle).count(), "high-risk");
        if self.direction == Direction::Apply {
            let is_lost = |it: &&PlannedChange| !it.survives_reboot && !it.is_set_at_boot;
            tally(taken().filter(is_lost).count(), "lost at a reboot");
            tally(taken().filter(|change| change.undo.is_none()).count(), "with no undo");
        }
        parts.join(", ")
    }

    /// What goes under the changes: the order of work, and what is left to a person.
    pub fn footer(&self) -> Vec<TonedLine> {
        let mut lines = Vec::new();
        let mut field = |tone, name: &str, text: &str| {
            lines.extend(changes::labelled(name, 10, text).map(|line| (tone, line)));
        };
        if self.plan().controller.is_none() && self.changes.iter().any(|it| it.on_controller) {
            field(
                Tone::Warning,
                "no Slurm",
                "none was found, so this plan can be read but not applied",
            );
        }
        match (&self.plan().edited_from, self.run.passes.is_empty()) {
            (Some(id), true) => {
                field(Tone::Warning, "edited", &format!("since it was made as plan {id}"));
            }
            (None, true) if !self.plan().has_digest_for_id() => {
                let digest = self.plan().digest();
                field(Tone::Plain, "digest", &format!("{digest}; its id would not show an edit"));
            }
            _ => {}
        }
        let Rechecked { lost, left_alone, found, unread } = &self.run.rechecked;
        let on = |steps: &mut dyn Iterator<Item = &usize>| {
            nodeset::fold(&nodes_of(steps.map(|&at| &self.plan().steps[at])))
        };
        if !lost.is_empty() {
            let nodes = on(&mut lost.iter());
            field(Tone::Warning, "lost", &format!("on {nodes}, what was done is no longer there"));
        }
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for (at, value) in found {
            alike.entry((&self.plan().steps[*at].subject, value)).or_default().push(at);
        }
        for ((subject, value), steps) in alike {
            let nodes = on(&mut steps.into_iter());
            let text =
                format!("{subject} is now {value} on {nodes}; written over after a reboot only");
            field(Tone::Warning, "found", &text);
        }
        if !left_alone.is_empty() {
            let nodes = on(&mut left_alone.iter());
            field(Tone::Warning, "changed", &format!("since on {nodes}, and left alone"));
        }
        if !unread.is_empty() {
            let slurm = unread.contains_key(&Target::Controller).then(|| "Slurm".to_owned());
            let nodes = nodeset::fold(unread.keys().filter_map(Target::node));
            let who = Vec::from_iter(slurm.into_iter().chain([nodes]).filter(|it| !it.is_empty()));
            let text = format!("{}: what was done may no longer be there", who.join(", "));
            field(Tone::Warning, "unread", &text);
        }
        if !self.locked.is_empty() {
            let nodes = nodeset::fold(&self.locked);
            field(Tone::Plain, "locks", &format!("give back any that the run left on {nodes}"));
        }
        let WaveOrder { canaries, waves } = self.waves();
        if !canaries.is_empty() {
            let each = if canaries.len() > 1 { "each " } else { "" };
            let canaries = nodeset::fold(canaries.iter().filter_map(Target::node));
            field(Tone::Plain, "canary", &format!("{canaries}, {each}alone and first"));
        }
        if let Some(size) = waves.iter().map(Vec::len).max() {
            let waves = match waves.len() {
                1 => format!("one, of {}", count(size, "node")),
                waves => format!("{waves} of up to {}", count(size, "node")),
            };
            field(Tone::Plain, "waves", &format!("{waves}; stop at the first failure"));
        }
        if self.changes.iter().any(|change| !change.only_measures) {
            field(Tone::Plain, "checks", "reread just before each write, and read back after it");
        }
        let skipped = self.positions(true);
        let is_skipped = |id: &String| {
            self.run.position(id).is_some_and(|at| skipped.binary_search(&at).is_ok())
        };
        let held = self.steps().filter(|step| step.after.iter().any(is_skipped)).count();
        if held > 0 && self.direction == Direction::Apply {
            let text =
                format!("{} must follow a skipped one, and will not be done", count(held, "step"));
            field(Tone::Warning, "held", &text);
        }
        if !self.left_out.is_empty() {
            field(
                Tone::Warning,
                "left out",
                &format!("{}, not among the chosen nodes", nodeset::fold(&self.left_out)),
            );
        }
        for advice in self.plan().advice.iter().filter(|_| self.run.entries == 0) {
            let heading = match advice.nodes.is_empty() {
                true => advice.subject.clone(),
                false => format!("{}  on {}", advice.subject, nodeset::fold(&advice.nodes)),
            };
            field(Tone::Warning, "by hand", &heading);
            field(Tone::Plain, "", &advice.text);
        }
        lines
    }

    /// The whole preview.
    pub fn lines(&self) -> Vec<TonedLine> {
        let title = format!("{}: {}", self.verb(), inert(&self.plan().title));
        let summary = format!("{}; for {}", self.summary(), self.plan().origin);
        let mut lines = vec![(Tone::Heading, title), (Tone::Plain, inert(&summary).into_owned())];
        lines.extend(self.run.whose().map(|whose| (Tone::Plain, whose)));
        for (change, number) in self.changes.iter().zip(1..) {
            lines.push((Tone::Plain, String::new()));
            lines.push((Tone::Heading, format!("{number}. {}", change.heading())));
            let body = change.lines(self.direction).into_iter().filter(|_| !change.skipped);
            lines.extend(body.map(|(tone, text)| (tone, format!("  {text}"))));
        }
        let footer = self.footer();
        lines.extend((!footer.is_empty()).then(|| (Tone::Plain, String::new())));
        lines.extend(footer);
        lines
    }
}

impl fmt::Display for Preview {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.lines().iter().try_for_each(|(_, line)| writeln!(f, "{line}"))
    }
}
