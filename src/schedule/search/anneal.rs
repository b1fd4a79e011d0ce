//! Simulated annealing over sequences.

use std::ops::Range;

use rand::prelude::*;
use rand_pcg::Pcg64Mcg;

use super::Effort;
use super::moves::Mover;
use crate::schedule::problem::{Schedule, TaskGraph};
use crate::schedule::sequence::{SequenceTimer, TaskRun, runs};

/// Iterations between looks at the controls, and between tidyings.
const BATCH: usize = 100;
/// The first and the last temperature, as shares of the makespan.
const HOT: f64 = 0.01;
const COLD: f64 = 0.0002;
const FINE_TASKS: f64 = 50.0;
/// Most changes leave the makespan as it is; bringing other tasks forward shows the way on.
const PRESSURE: f64 = 0.2;

/// One run of annealing, with the best schedule that it has met.
pub struct Annealer<'a> {
    mover: Mover<'a>,
    replay: SequenceTimer<'a>,
    current: Vec<TaskRun>,
    pub best: Schedule,
}

impl<'a> Annealer<'a> {
    pub fn new(problem: &'a TaskGraph, start: Schedule, random: Pcg64Mcg) -> Self {
        let (mover, replay) = (Mover { problem, random }, SequenceTimer::new(problem));
        Self { mover, replay, current: runs(&start), best: start }
    }

    pub fn restart(&mut self, from: Schedule) {
        (self.current, self.best) = (runs(&from), from);
    }

    /// `cooled` is the part of the whole descent to cover, from 0 to 1.
    pub fn run(&mut self, effort: Effort, cooled: Range<f64>) {
        let energy = |(makespan, pressure): (f64, f64)| makespan + PRESSURE * pressure;
        // The fewer the tasks, the more of the makespan each change is.
        let coarseness = (FINE_TASKS / self.mover.problem.tasks as f64).max(1.0);
        let mut candidate = Vec::new();
        for done in (0..effort.iterations).step_by(BATCH).take_while(|_| !effort.is_over()) {
            let share =
                cooled.start + (cooled.end - cooled.start) * done as f64 / effort.iterations as f64;
            let temperature = coarseness * self.best.makespan * HOT * (COLD / HOT).powf(share);
            self.current = runs(&self.replay.tidy(&self.current));
            let path = self.replay.critical_path(&self.current);
            let critical: Vec<_> = path.into_iter().map(|at| self.current[at]).collect();
            let Some(mut now) = self.replay.time(&self.current, f64::INFINITY) else { return };
            for _ in 0..BATCH {
                candidate.clone_from(&self.current);
                self.mover.change(&mut candidate, &critical);
                let slack = -temperature * (1.0 - self.mover.random.random::<f64>()).ln();
                let limit = now.0 * 1.005 + slack;
                let timed = self.replay.time(&candidate, limit);
                let Some(timed) = timed.filter(|&timed| energy(timed) <= energy(now) + slack)
                else {
                    continue;
                };
                std::mem::swap(&mut self.current, &mut candidate);
                now = timed;
                if now.0 < self.best.makespan {
                    self.best = self.replay.tidy(&self.current);
                }
            }
            effort.control.advance(BATCH);
        }
    }
}
