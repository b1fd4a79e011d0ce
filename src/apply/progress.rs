//! How far a run has come, node by node. It is cheap to copy for each frame.

use std::collections::BTreeMap;

use super::{Preview, Run, Status};
use crate::model::{NodeName, Text};
use crate::plan::Target;
use crate::plan::changes::Direction;

#[derive(Clone, Debug, Default)]
pub struct Progress {
    pub run: String,
    /// In name order.
    pub targets: Vec<TargetProgress>,
    /// Why it went no further.
    pub stopped: Option<String>,
}

#[derive(Clone, Debug)]
pub struct TargetProgress {
    pub target: Target,
    /// Never `Already`.
    pub status: Status,
    /// Why, if it is not verified.
    pub detail: Text,
    /// Once it has been started: 0 for a canary, and the waves from 1.
    pub wave: Option<usize>,
    /// Its steps are being done now.
    pub working: bool,
    steps: std::sync::Arc<[usize]>,
}

impl TargetProgress {
    /// A node is as its most worrying step.
    pub(super) fn refresh(&mut self, run: &Run) {
        let standings = || self.steps.iter().map(|&at| (at, &run.steps[at].standing));
        let Some((at, worst)) = standings().rev().max_by_key(|(_, step)| step.status) else {
            return;
        };
        let done = standings().filter(|(_, step)| step.status == Status::Verified).count();
        let why = format!("{}: {}", run.plan.steps[at].subject, worst.detail);
        let (status, detail) = match worst.status {
            Status::Verified => (Status::Verified, worst.detail.clone()),
            Status::Untouched if done == 0 => (Status::Untouched, String::new()),
            Status::Untouched => {
                (Status::Skipped, format!("only {done} of {} steps were done", self.steps.len()))
            }
            Status::Already => (Status::Skipped, why),
            status => (status, why),
        };
        (self.status, self.detail) = (status, detail.into());
    }
}

impl Progress {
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
                status: Status::Untouched,
                detail: "".into(),
                wave: None,
                working: false,
                steps: steps.into(),
            };
            target.refresh(run);
            target
        });
        Self { run: run.id.clone(), targets: targets.collect(), stopped: None }
    }

    pub(super) fn of(&mut self, target: &Target) -> Option<&mut TargetProgress> {
        let at = self.targets.binary_search_by(|known| known.target.cmp(target)).ok()?;
        self.targets.get_mut(at)
    }

    pub fn is_well(&self) -> bool {
        self.targets.iter().all(|target| target.status == Status::Verified)
    }

    /// "4 verified, 1 failed, 8 untouched".
    pub fn tally(&self) -> String {
        use Status::*;
        let counts =
            [Verified, Failed, Unknown, Skipped, Untouched].into_iter().filter_map(|status| {
                let number = self.targets.iter().filter(|target| target.status == status).count();
                (number > 0).then(|| format!("{number} {}", status.word()))
            });
        counts.collect::<Vec<_>>().join(", ")
    }

    /// The nodes that share a status and a reason, the most worrying last.
    /// The controller is no node, so its list may be empty.
    pub fn folded(&self) -> BTreeMap<(Status, &str), Vec<&NodeName>> {
        let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for target in &self.targets {
            alike.entry((target.status, &*target.detail)).or_default().extend(target.target.node());
        }
        alike
    }
}
