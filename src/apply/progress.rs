//! How far a run has come, node by node. It is cheap to copy for each frame.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexSet;

use super::run::StepResult;
use super::{Preview, Run, StepStatus};
use crate::model::change::LOCK_SECONDS;
use crate::model::text::{count, some_of};
use crate::model::{NodeName, Text, nodeset};
use crate::plan::Target;
use crate::plan::changes::Direction;
use crate::slurm::plan::SlurmAction;

const KEYS_NAMED: usize = 6;

/// A run at one moment, for a screen or a report.
#[derive(Clone, Debug, Default)]
pub struct RunProgress {
    pub run: String,
    /// In name order.
    pub targets: Vec<TargetProgress>,
    /// Why it went no further.
    pub stopped: Option<String>,
    /// The nodes whose locks could not be given back.
    pub locked: Vec<NodeName>,
}

/// What a run has come to on one node, or on the controller.
#[derive(Clone, Debug)]
pub struct TargetProgress {
    pub target: Target,
    /// Never `Already`.
    pub status: StepStatus,
    /// Why, if it is not verified, and what was changed all the same.
    pub detail: Text,
    /// The subjects of the steps that wrote to it.
    pub changed: Arc<[String]>,
    /// A resume could bring it further.
    can_go_on: bool,
    /// Why it could not be rechecked.
    unread: Option<Text>,
    direction: Direction,
    /// Once it has been started: 0 for a canary, and the waves from 1.
    pub wave: Option<usize>,
    /// Its steps are being done now.
    pub working: bool,
    steps: Arc<[usize]>,
    /// For the controller, which stands for many: what its steps count as, and how many have each status.
    in_slurm: (&'static str, BTreeMap<StepStatus, usize>),
}

fn counted(statuses: impl Iterator<Item = StepStatus>) -> BTreeMap<StepStatus, usize> {
    let mut counts = BTreeMap::new();
    statuses.for_each(|status| *counts.entry(status).or_default() += 1);
    counts
}

impl TargetProgress {
    /// A node is as its most worrying step.
    pub(super) fn refresh(&mut self, run: &Run) {
        let left_alone = StepResult {
            status: StepStatus::Skipped,
            detail: "changed since the run did it, and left alone".to_owned(),
            stale: true,
            ..StepResult::default()
        };
        let standing = |at: usize| match run.rechecked.left_alone.contains(&at) {
            true => &left_alone,
            false => &run.steps[at].standing,
        };
        let standings = || self.steps.iter().map(|&at| (at, standing(at)));
        let Some((at, worst)) = standings().rev().max_by_key(|(_, step)| step.status) else {
            return;
        };
        // A write that read back wrong has changed the node too.
        let went_astray = |step: &StepResult| {
            step.status == StepStatus::Failed
                && step.in_effect
                && self.direction == Direction::Apply
        };
        let wrote = standings().filter(|(at, step)| {
            (step.status == StepStatus::Verified || went_astray(step))
                && !run.plan.steps[*at].only_measures()
        });
        let changed: IndexSet<_> = wrote.map(|(at, _)| &run.plan.steps[at].subject).collect();
        let why = format!("{}: {}", run.plan.steps[at].subject, worst.detail);
        let (status, mut detail) = match (worst.status, &self.unread) {
            (StepStatus::Already | StepStatus::Verified, Some(why)) => {
                (StepStatus::Unknown, format!("it was done earlier, but cannot be read now: {why}"))
            }
            (StepStatus::Verified, _) => (StepStatus::Verified, worst.detail.clone()),
            (StepStatus::Untouched, _) if changed.is_empty() => {
                (StepStatus::Untouched, String::new())
            }
            (StepStatus::Untouched, _) => {
                (StepStatus::Partial, "the run stopped before the rest".into())
            }
            (StepStatus::Skipped, _) if !changed.is_empty() => (StepStatus::Partial, why),
            (StepStatus::Already, _) => (StepStatus::Skipped, why),
            (status, _) => (status, why),
        };
        if status != StepStatus::Verified && self.steps.len() > 1 && !changed.is_empty() {
            let (verb, _) = self.direction.order("changed", "taken back");
            detail += &format!("; {verb}: {}", some_of(&changed, KEYS_NAMED));
        }
        let can_go_on = standings().any(|(_, step)| !step.status.is_reached() && !step.stale);
        self.can_go_on = can_go_on || self.unread.is_some();
        self.changed = changed.into_iter().cloned().collect();
        (self.status, self.detail) = (status, detail.into());
        if self.target != Target::Controller {
            return;
        }
        // A node may have two steps, and is then as the worse.
        let node = |at: usize| match run.plan.steps[at].action.slurm()? {
            SlurmAction::Drain { node, .. }
            | SlurmAction::Undrain { node, .. }
            | SlurmAction::SetWeight { node, .. } => Some(node),
            _ => None,
        };
        let is_by_node = self.steps.iter().all(|&at| node(at).is_some());
        let mut parts = BTreeMap::new();
        for (at, step) in standings() {
            let status = match step.status {
                StepStatus::Already | StepStatus::Verified if self.unread.is_some() => {
                    StepStatus::Unknown
                }
                StepStatus::Already => StepStatus::Skipped,
                status => status,
            };
            let part = parts.entry(node(at).filter(|_| is_by_node).ok_or(at)).or_insert(status);
            *part = status.max(*part);
        }
        self.in_slurm = (if is_by_node { "node" } else { "step" }, counted(parts.into_values()));
    }
}

impl RunProgress {
    /// Where the nodes of a preview stand in `run`.
    pub(super) fn new(preview: &Preview, run: &Run) -> Self {
        let mut steps: BTreeMap<&Target, Vec<usize>> = BTreeMap::new();
        for at in preview.covered() {
            if preview.direction() == Direction::Apply || run.steps[at].undoing {
                steps.entry(&run.plan.steps[at].target).or_default().push(at);
            }
        }
        let targets = steps.into_iter().map(|(target, steps)| {
            let mut target = TargetProgress {
                target: target.clone(),
                status: StepStatus::Untouched,
                detail: "".into(),
                changed: Arc::default(),
                can_go_on: true,
                unread: preview.run().rechecked.unread.get(target).map(|why| why.as_str().into()),
                direction: preview.direction(),
                wave: None,
                working: false,
                steps: steps.into(),
                in_slurm: Default::default(),
            };
            target.refresh(run);
            target
        });
        Self { run: run.id.clone(), targets: targets.collect(), ..Self::default() }
    }

    pub(super) fn of(&mut self, target: &Target) -> Option<&mut TargetProgress> {
        let at = self.targets.binary_search_by(|known| known.target.cmp(target)).ok()?;
        self.targets.get_mut(at)
    }

    /// Takes in the undo that followed at once, keeping what each node had said before it.
    pub(super) fn put_back(&mut self, mut undo: Self) {
        let mut is_whole = true;
        for target in &mut self.targets {
            target.can_go_on = false;
            let Some(undone) = undo.of(&target.target) else { continue };
            if undone.status != StepStatus::Verified {
                is_whole = false;
                target.detail = format!("not put back: {}", undone.detail).into();
                target.status = undone.status.max(StepStatus::Failed);
                target.can_go_on = undone.can_go_on;
                continue;
            }
            let done = match target.target {
                Target::Node(_) => "put back",
                Target::Controller => "reconfigured with the old file",
            };
            target.detail = match &*target.detail {
                "" => done.into(),
                why => format!("{why}; {done}").into(),
            };
            target.status = target.status.clamp(StepStatus::Skipped, StepStatus::Failed);
            target.changed = Arc::default();
        }
        for TargetProgress { status, in_slurm: (_, counts), .. } in &mut self.targets {
            // What was verified and then put back no longer stands.
            if let Some(undone) = counts.remove(&StepStatus::Verified) {
                *counts.entry(*status).or_default() += undone;
            }
        }
        let how = if is_whole { "and is put back" } else { "and is NOT wholly put back" };
        self.stopped = self.stopped.take().map(|why| format!("{why}, {how}"));
        self.locked = undo.locked;
    }

    pub fn is_well(&self) -> bool {
        self.targets.iter().all(|target| target.status == StepStatus::Verified)
            && self.locked.is_empty()
    }

    /// Whether a resume could bring the run further.
    pub fn can_go_on(&self) -> bool {
        self.targets.iter().any(|target| target.can_go_on) || !self.locked.is_empty()
    }

    /// What to say of the nodes that are still locked, if any are.
    pub fn lock_warning(&self) -> Option<String> {
        let (nodes, minutes) = (nodeset::fold(&self.locked), LOCK_SECONDS / 60);
        (!self.locked.is_empty()).then(|| {
            format!("{nodes} may stay locked for {minutes} minutes, or until a resume or an undo")
        })
    }

    /// "4 verified, 1 failed, 8 untouched" of nodes that were logged in to; "6 nodes verified in Slurm".
    pub fn tally(&self) -> String {
        use StepStatus::*;
        let words = |counts: &BTreeMap<StepStatus, usize>, number: &dyn Fn(usize) -> String| {
            let statuses = [Verified, Failed, Unknown, Partial, Skipped, Untouched].into_iter();
            let words = statuses
                .filter_map(|it| Some(format!("{} {}", number(*counts.get(&it)?), it.word())));
            Vec::from_iter(words).join(", ")
        };
        let (nodes, slurm): (Vec<_>, Vec<_>) =
            self.targets.iter().partition(|it| it.target.node().is_some());
        let nodes = words(&counted(nodes.iter().map(|it| it.status)), &|it| it.to_string());
        let slurm = slurm.into_iter().map(|TargetProgress { in_slurm: (noun, counts), .. }| {
            format!("{} in Slurm", words(counts, &|it| count(it, noun)))
        });
        Vec::from_iter(Some(nodes).filter(|it| !it.is_empty()).into_iter().chain(slurm)).join("; ")
    }

    /// The nodes that share a status and a reason, the most worrying last.
    /// The controller is no node, so its list may be empty.
    pub fn folded(&self) -> BTreeMap<(StepStatus, &str), Vec<&NodeName>> {
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for target in &self.targets {
            alike.entry((target.status, &*target.detail)).or_default().extend(target.target.node());
        }
        alike
    }
}
