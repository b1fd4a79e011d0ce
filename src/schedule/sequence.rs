//! A schedule without its times: copies in an order, each starting as soon as it can.
//!
//! Any schedule, listed by start, replays no longer than it was.

use super::problem::{Schedule, TaskGraph, TaskPlacement};
use super::room::MachineLane;

/// One run of a task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct TaskRun {
    pub task: usize,
    pub machine: usize,
}

pub fn runs(schedule: &Schedule) -> Vec<TaskRun> {
    schedule.placements.iter().map(|it| TaskRun { task: it.task, machine: it.machine }).collect()
}

const NONE: usize = usize::MAX;

#[derive(Clone, Copy)]
struct Timed {
    machine: usize,
    start: f64,
    finish: f64,
    /// The same task's run before this one.
    twin: usize,
}

/// Times sequences, reusing its memory.
pub struct SequenceTimer<'a> {
    problem: &'a TaskGraph,
    /// The least time that must follow each task.
    after: Vec<f64>,
    timed: Vec<Timed>,
    /// Each task's latest run so far.
    latest: Vec<usize>,
    /// When each machine ends its work, where all are plain.
    free: Vec<f64>,
    /// In place of that, where some are not.
    lanes: Vec<MachineLane<'a>>,
}

impl<'a> SequenceTimer<'a> {
    pub fn new(problem: &'a TaskGraph) -> Self {
        let least: Vec<_> = (0..problem.tasks).map(|task| problem.least_time(task)).collect();
        let tails = problem.tails(|task| least[task], 0.0);
        Self {
            problem,
            after: tails.iter().zip(least).map(|(tail, own)| tail - own).collect(),
            timed: Vec::new(),
            latest: vec![NONE; problem.tasks],
            free: problem.free_at.clone(),
            lanes: if problem.is_plain { Vec::new() } else { problem.lanes() },
        }
    }

    /// When `data` first arrives from the runs that end with `at`, and from which.
    #[inline]
    fn arrival(&self, mut at: usize, data: f64, delays: &[f64]) -> (f64, usize) {
        let mut best = (f64::INFINITY, NONE);
        while let Some(run) = self.timed.get(at) {
            let time = run.finish + data * delays[run.machine];
            if time <= best.0 {
                best = (time, at);
            }
            at = run.twin;
        }
        best
    }

    /// The makespan, and the mean of the least makespans that the runs each imply. `None` if a
    /// run comes before its inputs or is where it may not be, or if the makespan cannot be below `limit`.
    pub fn time(&mut self, runs: &[TaskRun], limit: f64) -> Option<(f64, f64)> {
        match self.problem.is_plain {
            true => self.time_as::<true>(runs, limit),
            false => self.time_as::<false>(runs, limit),
        }
    }

    fn time_as<const PLAIN: bool>(&mut self, runs: &[TaskRun], limit: f64) -> Option<(f64, f64)> {
        let problem = self.problem;
        self.timed.clear();
        self.latest.fill(NONE);
        self.free.copy_from_slice(&problem.free_at);
        self.lanes.iter_mut().for_each(MachineLane::clear);
        let (mut makespan, mut pressure) = (0.0, 0.0);
        for (at, &TaskRun { task, machine }) in runs.iter().enumerate() {
            let delays = problem.delays(machine);
            let mut start = later(self.free[machine], problem.not_before[task]);
            for &(parent, data) in &problem.parents[task] {
                start = later(start, self.arrival(self.latest[parent], data, delays).0);
            }
            let time = problem.time(task, machine);
            if !PLAIN {
                start = self.lanes[machine].start(&problem.asks[task], start, time);
            }
            let finish = start + time;
            if finish + self.after[task] >= limit {
                return None;
            }
            match PLAIN {
                true => self.free[machine] = finish,
                false => self.lanes[machine].take(&problem.asks[task], start, finish),
            }
            if self.latest[task] == NONE {
                pressure += finish + self.after[task];
            }
            self.timed.push(Timed { machine, start, finish, twin: self.latest[task] });
            self.latest[task] = at;
            makespan = later(makespan, finish);
        }
        Some((makespan, pressure / problem.tasks as f64))
    }

    /// The runs that feed the one at `at`, with when their data arrives.
    fn sources(&self, at: usize, run: TaskRun) -> impl Iterator<Item = (f64, usize)> {
        self.problem.parents[run.task].iter().map(move |&(parent, data)| {
            let mut latest = self.latest[parent];
            while latest != NONE && latest > at {
                latest = self.timed[latest].twin;
            }
            self.arrival(latest, data, self.problem.delays(run.machine))
        })
    }

    /// Drops the copies that feed nothing, and closes the gaps that they leave.
    pub fn tidy(&mut self, runs: &[TaskRun]) -> Schedule {
        self.time(runs, f64::INFINITY);
        let mut needed = vec![false; runs.len()];
        for exit in (0..self.problem.tasks).filter(|&task| self.problem.children[task].is_empty()) {
            needed[self.arrival(self.latest[exit], 0.0, self.problem.delays(0)).1] = true;
        }
        for (at, &run) in runs.iter().enumerate().rev() {
            if needed[at] {
                self.sources(at, run).for_each(|(_, source)| needed[source] = true);
            }
        }
        let kept: Vec<_> = runs.iter().zip(needed).filter(|it| it.1).map(|it| *it.0).collect();
        if kept.len() < runs.len() {
            self.time(&kept, f64::INFINITY);
        }
        let placed = kept.iter().zip(&self.timed).map(|(run, timed)| TaskPlacement {
            task: run.task,
            machine: run.machine,
            start: timed.start,
            finish: timed.finish,
        });
        self.problem.schedule(placed.collect())
    }

    /// The places of the runs that decide the makespan, last first: each waits for the next's data
    /// or for its machine.
    pub fn critical_path(&mut self, runs: &[TaskRun]) -> Vec<usize> {
        self.time(runs, f64::INFINITY);
        let timed = &self.timed;
        let last = (0..timed.len()).max_by(|&a, &b| timed[a].finish.total_cmp(&timed[b].finish));
        let cause = |&at: &usize| {
            let fed = self.sources(at, runs[at]).find(|(arrival, _)| *arrival >= timed[at].start);
            fed.map(|(_, source)| source).or_else(|| {
                let Timed { machine, start, .. } = timed[at];
                timed[..at].iter().rposition(|it| it.machine == machine && it.finish == start)
            })
        };
        std::iter::successors(last, cause).collect()
    }
}

/// `f64::max` spends time on NaN, which cannot occur here.
#[inline]
fn later(a: f64, b: f64) -> f64 {
    if a > b { a } else { b }
}
