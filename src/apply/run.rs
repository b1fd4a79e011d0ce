//! A run: a plan, and all that has been done about it, as its journal tells.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::kinds::slurm::JOB;
use super::recheck::Rechecked;
use crate::model::NodeName;
use crate::plan::changes::Direction;
use crate::plan::{Plan, Step};
use crate::slurm::state::JobId;

/// What a step learnt by being done, for its undo and for later steps.
pub type Outputs = BTreeMap<String, String>;

/// Of a step or of a node, from the least to the most worrying.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum StepStatus {
    /// Of a step only: someone else had done it, so it is not ours to undo.
    Already,
    Verified,
    #[default]
    Untouched,
    Skipped,
    /// Of a node only: some of its steps were done, and the others were not.
    Partial,
    Failed,
    Unknown,
}

impl StepStatus {
    pub fn word(self) -> &'static str {
        match self {
            Self::Already => "already",
            Self::Verified => "verified",
            Self::Untouched => "untouched",
            Self::Skipped => "skipped",
            Self::Partial => "partial",
            Self::Failed => "failed",
            Self::Unknown => "unknown",
        }
    }

    pub(super) fn is_reached(self) -> bool {
        self <= Self::Verified
    }

    pub(super) fn is_fault(self) -> bool {
        self >= Self::Failed
    }
}

/// Where a step stands.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepResult {
    pub status: StepStatus,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub detail: String,
    /// What this run wrote is on the target, or may be.
    pub in_effect: bool,
    #[serde(default, skip_serializing_if = "Outputs::is_empty")]
    pub outputs: Outputs,
    /// Something else has changed the target, so trying again cannot help.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub stale: bool,
}

/// A line of a journal, after the first.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct JournalEntry {
    pub time: Timestamp,
    /// Stands in for `time` in ordering runs, where the clock was behind an earlier entry.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<Timestamp>,
    /// As a running value is written: which boot of its node this is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub boot: Option<String>,
    #[serde(flatten)]
    pub event: JournalEvent,
}

/// What a journal records. Replaying these in order rebuilds the run.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "event", rename_all = "lowercase")]
pub enum JournalEvent {
    /// Someone confirmed an apply, a resume or an undo of these steps.
    Opened {
        direction: Direction,
        user: String,
        steps: Vec<String>,
    },
    /// On disk before the write is sent.
    Began {
        step: String,
    },
    Ended {
        step: String,
        #[serde(flatten)]
        standing: StepResult,
    },
    Closed {
        stopped: Option<String>,
    },
}

/// What became of a step in one pass, and when.
#[derive(Clone, Debug)]
pub struct TimedResult {
    pub time: Timestamp,
    pub standing: StepResult,
}

/// One apply, resume or undo.
#[derive(Clone, Debug)]
pub struct Pass {
    pub time: Timestamp,
    /// That of its last entry.
    pub order: Timestamp,
    pub user: String,
    pub direction: Direction,
    /// What became of each step that it set out to do, by position in the plan.
    pub results: BTreeMap<usize, TimedResult>,
    pub closed: bool,
    pub stopped: Option<String>,
}

impl Pass {
    /// How it ended, if it is not still running.
    pub(super) fn ending(&self) -> &'static str {
        match self {
            Self { closed: true, stopped: None, .. } => "finished",
            Self { closed: true, .. } => "stopped",
            _ => "interrupted",
        }
    }
}

/// One step as of the journal's last entry, over all passes.
#[derive(Clone, Debug, Default)]
pub(super) struct StepState {
    pub standing: StepResult,
    /// The admin confirmed it, and did not skip it.
    pub included: bool,
    /// An undo covered it, so it is never applied again.
    pub withdrawn: bool,
    /// Its standing speaks of its undo.
    pub undoing: bool,
    /// Its node's boot at its last write.
    pub boot: Option<String>,
}

/// A plan with every apply, resume and undo of it so far.
#[derive(Clone, Debug)]
pub struct Run {
    pub id: String,
    pub plan: Arc<Plan>,
    pub passes: Vec<Pass>,
    /// Some process had its journal open when it was read.
    pub running: bool,
    /// The state folder that its journal was read from.
    pub(super) state: Option<PathBuf>,
    /// The nodes on which it may have left its lock.
    pub(super) locked: BTreeSet<NodeName>,
    pub(super) rechecked: Rechecked,
    pub(super) steps: Vec<StepState>,
    pub(super) entries: usize,
    positions: FxHashMap<String, usize>,
}

impl Run {
    pub(super) fn new(id: String, plan: Arc<Plan>) -> Self {
        Self {
            id,
            passes: Vec::new(),
            running: false,
            state: None,
            locked: BTreeSet::new(),
            rechecked: Rechecked::default(),
            steps: vec![StepState::default(); plan.steps.len()],
            entries: 0,
            positions: plan.steps.iter().map(|step| step.id.clone()).zip(0..).collect(),
            plan,
        }
    }

    /// The state folder of its journal. A run stays where it began, and a new one goes in `usual`.
    pub fn state<'a>(&'a self, usual: &'a Path) -> &'a Path {
        self.state.as_deref().unwrap_or(usual)
    }

    pub(super) fn position(&self, step: &str) -> Option<usize> {
        self.positions.get(step).copied()
    }

    /// Takes in an entry. `None` if it makes no sense here.
    pub(super) fn note(
        &mut self,
        JournalEntry { time, order, boot, event }: JournalEntry,
    ) -> Option<()> {
        self.entries += 1;
        match event {
            JournalEvent::Opened { direction, user, steps } => {
                self.open(time, direction, user, &steps)
            }
            JournalEvent::Began { step } => {
                let at = self.position(&step)?;
                self.steps[at].boot = boot;
                let standing = StepResult {
                    status: StepStatus::Unknown,
                    detail: "the write was begun, and its end was not seen".to_owned(),
                    in_effect: true,
                    outputs: self.steps[at].standing.outputs.clone(),
                    stale: false,
                };
                self.stand(time, &step, standing)
            }
            JournalEvent::Ended { step, standing } => self.stand(time, &step, standing),
            JournalEvent::Closed { stopped } => {
                let pass = self.passes.last_mut()?;
                (pass.closed, pass.stopped) = (true, stopped);
                Some(())
            }
        }?;
        self.passes.last_mut()?.order = order.unwrap_or(time);
        Some(())
    }

    fn open(
        &mut self,
        time: Timestamp,
        direction: Direction,
        user: String,
        steps: &[String],
    ) -> Option<()> {
        let mut results = BTreeMap::new();
        let covered = steps.iter().map(|step| self.position(step)).collect::<Option<Vec<_>>>()?;
        for &at in &covered {
            let has_to_undo = self.has_to_undo(at, &covered);
            let state = &mut self.steps[at];
            state.included = true;
            if direction == Direction::Undo {
                (state.withdrawn, state.standing.in_effect) = (true, has_to_undo);
                if !state.standing.in_effect {
                    continue;
                }
                state.undoing = true;
            }
            if state.standing.status != StepStatus::Unknown {
                state.standing.status = StepStatus::Untouched;
                state.standing.detail.clear();
                state.standing.stale = false;
            }
            results.insert(at, TimedResult { time, standing: state.standing.clone() });
        }
        self.passes.push(Pass {
            time,
            order: time,
            user,
            direction,
            results,
            closed: false,
            stopped: None,
        });
        Some(())
    }

    fn stand(&mut self, time: Timestamp, step: &str, standing: StepResult) -> Option<()> {
        let at = self.position(step)?;
        self.passes
            .last_mut()?
            .results
            .insert(at, TimedResult { time, standing: standing.clone() });
        self.steps[at].standing = standing;
        Some(())
    }

    /// Whether an undo of the steps in `scope` has this one to do. A slurmd that restarted may have
    /// read a new file, so files that go back are always followed by their reconfigure.
    pub(super) fn has_to_undo(&self, at: usize, scope: &[usize]) -> bool {
        let in_effect = |at: &usize| self.steps[*at].standing.in_effect;
        in_effect(&at) || self.plan.steps[at].reconfigures() && scope.iter().any(in_effect)
    }

    /// The steps whose writes are on their targets, or may be.
    pub fn in_effect(&self) -> impl Iterator<Item = &Step> {
        let steps = self.plan.steps.iter().zip(&self.steps);
        steps.filter(|(_, state)| state.standing.in_effect).map(|(step, _)| step)
    }

    /// The jobs that it submitted, by the id of each one's step.
    pub fn jobs(&self) -> BTreeMap<String, JobId> {
        let job = |state: &StepState| state.standing.outputs.get(JOB)?.parse().ok();
        let steps = self.plan.steps.iter().zip(&self.steps);
        steps
            .filter_map(|(step, state)| Some((job(state)?, step)))
            .map(|(job, step)| (step.id.clone(), job))
            .collect()
    }

    /// What the pass at this position was: apply, resume or undo.
    pub fn verb(&self, pass: usize) -> &'static str {
        match (self.passes[pass].direction, pass) {
            (Direction::Undo, _) => "undo",
            (Direction::Apply, 0) => "apply",
            (Direction::Apply, _) => "resume",
        }
    }

    /// How the pass at this position ended.
    pub fn ending(&self, pass: usize) -> &'static str {
        let is_open = pass + 1 == self.passes.len() && !self.passes[pass].closed;
        if self.running && is_open { "running" } else { self.passes[pass].ending() }
    }
}
