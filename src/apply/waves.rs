//! The order of a run: each kind of change on one canary first, then the rest in waves.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use super::Run;
use crate::plan::Target;
use crate::plan::changes::Direction;

/// The steps that one target does in one go, in order.
#[derive(Debug)]
pub struct TargetSteps<'a> {
    pub target: &'a Target,
    pub steps: Vec<usize>,
    subjects: BTreeSet<&'a str>,
    /// A step is in a later stage than any that it needs on another target.
    stage: usize,
}

/// Targets that are changed at the same time.
pub struct Wave<'a> {
    pub canary: bool,
    pub turns: Vec<TargetSteps<'a>>,
}

/// Deals out a run's targets, so that no kind of change spreads before a canary has taken it.
pub struct Waves<'a> {
    run: &'a Run,
    waiting: VecDeque<TargetSteps<'a>>,
    proven: BTreeSet<&'a str>,
    size: usize,
}

/// A tenth of the nodes, so that a fault which the canary missed reaches few.
pub fn default_size(nodes: usize) -> usize {
    (nodes / 10).clamp(4, 64)
}

impl<'a> Waves<'a> {
    pub fn new(run: &'a Run, work: &[usize], direction: Direction, size: usize) -> Self {
        let steps = &run.plan.steps;
        let mut stages: Vec<usize> = Vec::with_capacity(steps.len());
        for step in steps {
            let needed = step.after.iter().filter_map(|id| run.position(id));
            let stage = needed.map(|at| stages[at] + usize::from(steps[at].target != step.target));
            stages.push(stage.max().unwrap_or(0));
        }
        let mut turns: BTreeMap<_, Vec<usize>> = BTreeMap::new();
        for &at in work {
            let (stage, _) = direction.order(stages[at], steps.len() - stages[at]);
            let stage = if steps[at].reconfigures() { usize::MAX } else { stage };
            turns.entry((stage, &steps[at].target)).or_default().push(at);
        }
        let waiting = turns.into_iter().map(|((stage, target), mut own)| {
            own.sort_by_key(|&at| direction.order(at, steps.len() - at).0);
            let subjects = own.iter().map(|&at| &*steps[at].subject).collect();
            TargetSteps { target, steps: own, subjects, stage }
        });
        Self { run, waiting: waiting.collect(), proven: BTreeSet::new(), size }
    }

    /// A step was written and verified, so its kind of change needs no more canaries.
    pub fn prove(&mut self, step: usize) {
        self.proven.insert(&self.run.plan.steps[step].subject);
    }

    /// A canary that was skipped proved nothing, so another follows it.
    pub fn next_wave(&mut self) -> Option<Wave<'a>> {
        let stage = self.waiting.front()?.stage;
        let ready = || self.waiting.iter().take_while(|turn| turn.stage == stage);
        Some(match ready().position(|turn| !turn.subjects.is_subset(&self.proven)) {
            Some(at) => Wave { canary: true, turns: Vec::from_iter(self.waiting.remove(at)) },
            None => {
                let size = ready().take(self.size).count();
                Wave { canary: false, turns: self.waiting.drain(..size).collect() }
            }
        })
    }
}
