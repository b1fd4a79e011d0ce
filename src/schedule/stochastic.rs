//! Scheduling when times vary. A plan made on means is optimistic, since it ends with the slowest
//! of its paths; this one is judged on samples instead, keeping each machine's order fixed.

use rand::prelude::*;
use rand_distr::{Exp1, Gamma, StandardNormal};
use rayon::prelude::*;

use super::list::least;
use super::problem::{Schedule, TaskGraph};
use super::room::MachineLane;
use super::search::moves::Mover;
use super::search::{CHAINS, Effort, search};
use super::sequence::{SequenceTimer, TaskRun, runs};
use super::workflow::{Distribution, Workflow};
use crate::model::Cancelled;

/// For a task that states no distribution.
pub const USUAL: Distribution = Distribution::Lognormal { cv: 0.25 };
/// Samples in a batch. A chain climbs on one batch; others choose among the chains, and others
/// again give the figures, which are thus not flattered by the choice.
const BATCH: usize = 256;
const BATCHES: usize = 16;
/// The iterations that timing a batch is charged.
const TRIAL: usize = 20;
/// Where room has to be found, samples are timed one by one, and over this many tasks they are fewer.
const ROOM_TASKS: usize = 500;

/// Of the makespan, over fresh samples.
#[derive(Clone, Copy, Debug)]
pub struct Spread {
    pub mean: f64,
    pub p95: f64,
    /// The mean, or the quantile that was asked for.
    pub objective: f64,
}

/// How long the workflow takes when times vary, beside a plan made on means.
#[derive(Clone, Copy, Debug)]
pub struct MakespanForecast {
    pub ours: Spread,
    /// Of the best schedule that the search finds for mean times.
    pub on_means: Spread,
}

impl MakespanForecast {
    /// The share of the objective saved.
    pub fn gain(&self) -> f64 {
        1.0 - self.ours.objective.max(1e-12) / self.on_means.objective.max(1e-12)
    }
}

impl Distribution {
    /// A factor whose mean is 1.
    pub(super) fn factor(self, random: &mut impl Rng) -> f64 {
        match self {
            Self::Normal { cv } => {
                (1.0 + cv * random.sample::<f64, _>(StandardNormal)).clamp(0.0, 2.0)
            }
            Self::Lognormal { cv } => {
                let variance = (cv * cv).ln_1p();
                (variance.sqrt() * random.sample::<f64, _>(StandardNormal) - variance / 2.0).exp()
            }
            Self::Gamma { cv } => match Gamma::new(cv.powi(-2), cv * cv) {
                Ok(gamma) if cv > 1e-6 => random.sample(gamma),
                _ => 1.0,
            },
            Self::Uniform { cv } => 1.0 + cv * 3f64.sqrt() * random.random_range(-1.0..1.0),
            Self::Exponential {} => random.sample(Exp1),
        }
    }
}

/// One value in each sample. Single precision doubles the samples in a vector register.
type Lanes = [f32; BATCH];

struct Batch<'a> {
    problem: &'a TaskGraph,
    factors: Vec<Lanes>,
    finishes: Vec<(usize, Lanes)>,
}

impl<'a> Batch<'a> {
    fn draw(workflow: &Workflow, problem: &'a TaskGraph, random: &mut impl Rng) -> Self {
        let distributions = workflow.tasks.iter().map(|task| task.distribution.unwrap_or(USUAL));
        let factors = distributions.map(|it| std::array::from_fn(|_| it.factor(random) as f32));
        Self {
            problem,
            factors: factors.collect(),
            finishes: vec![(0, [0.0; BATCH]); problem.tasks],
        }
    }

    /// `runs` has each task once, parents first.
    fn makespans(&mut self, runs: &[TaskRun]) -> Lanes {
        if !self.problem.is_plain {
            return self.makespans_in_room(runs);
        }
        let raise = |times: &mut Lanes, others: &Lanes, by: f32| {
            for (time, other) in times.iter_mut().zip(others) {
                *time = if other + by > *time { other + by } else { *time };
            }
        };
        let problem = self.problem;
        let (mut last, mut makespans) = (vec![None::<usize>; problem.machines], [0.0; BATCH]);
        for &TaskRun { task, machine } in runs {
            let mut times = [problem.free_at[machine].max(problem.not_before[task]) as f32; BATCH];
            let before = last[machine].replace(task).map(|before| (before, 0.0));
            for &(awaited, data) in problem.parents[task].iter().chain(&before) {
                let (source, finishes) = &self.finishes[awaited];
                raise(&mut times, finishes, (data * problem.delays(machine)[*source]) as f32);
            }
            let mean = problem.time(task, machine) as f32;
            times
                .iter_mut()
                .zip(&self.factors[task])
                .for_each(|(time, factor)| *time += mean * factor);
            self.finishes[task] = (machine, times);
        }
        last.into_iter()
            .flatten()
            .for_each(|task| raise(&mut makespans, &self.finishes[task].1, 0.0));
        makespans
    }

    fn makespans_in_room(&self, runs: &[TaskRun]) -> Lanes {
        let problem = self.problem;
        let (mut lanes, mut finishes) = (problem.lanes(), vec![(0, 0.0); problem.tasks]);
        std::array::from_fn(|sample| {
            lanes.iter_mut().for_each(MachineLane::clear);
            for &TaskRun { task, machine } in runs {
                let arrivals = problem.parents[task].iter().map(|&(parent, data)| {
                    let (source, finish) = finishes[parent];
                    finish + data * problem.delays(machine)[source]
                });
                let ready = arrivals.fold(problem.not_before[task], f64::max);
                let time = problem.time(task, machine) * f64::from(self.factors[task][sample]);
                finishes[task] =
                    (machine, lanes[machine].run(&problem.asks[task], ready, time) + time);
            }
            finishes.iter().map(|it| it.1).fold(0.0, f64::max) as f32
        })
    }
}

fn statistic(samples: &mut [f32], quantile: Option<f64>) -> f64 {
    let Some(quantile) = quantile else {
        return samples.iter().map(|&it| f64::from(it)).sum::<f64>() / samples.len() as f64;
    };
    let at = ((samples.len() - 1) as f64 * quantile).round() as usize;
    (*samples.select_nth_unstable_by(at, f32::total_cmp).1).into()
}

/// `problem` allows no duplicates: which copy came first would differ from sample to sample.
pub fn plan(
    workflow: &Workflow,
    problem: &TaskGraph,
    quantile: Option<f64>,
    effort: Effort,
) -> Result<(Schedule, MakespanForecast), Cancelled> {
    let on_means = runs(&search(problem, Effort { iterations: effort.iterations / 2, ..effort })?);
    effort.control.begin(effort.iterations);
    let (trial, batches) = match problem.is_plain {
        true => (TRIAL, BATCHES),
        false => (BATCH, (BATCHES * ROOM_TASKS / problem.tasks).clamp(1, BATCHES)),
    };
    let climb = |chain: usize| {
        let mut mover = Mover { problem, random: effort.generator(CHAINS + chain) };
        let mut batch = Batch::draw(workflow, problem, &mut mover.random);
        // One order statistic of a batch is too noisy to climb on alone.
        let mut cost = |runs: &[TaskRun]| {
            let mut samples = batch.makespans(runs);
            let near =
                [-0.04, -0.02, 0.0, 0.02].map(|by| quantile.map(|it| (it + by).clamp(0.0, 1.0)));
            near.into_iter().map(|quantile| statistic(&mut samples, quantile)).sum::<f64>()
        };
        let (mut replay, mut best) =
            (SequenceTimer::new(problem), (cost(&on_means), on_means.clone()));
        for _ in (0..effort.iterations / CHAINS / trial).take_while(|_| !effort.is_over()) {
            let mut changed = best.1.clone();
            mover.change(&mut changed, &[]);
            if replay.time(&changed, f64::INFINITY).is_some() {
                best = Some((cost(&changed), changed)).filter(|it| it.0 <= best.0).unwrap_or(best);
            }
            effort.control.advance(trial);
        }
        best.1
    };
    let mut plans: Vec<_> = (0..CHAINS).into_par_iter().map(climb).collect();
    plans.insert(0, on_means);
    effort.control.check()?;

    let mut random = effort.generator(2 * CHAINS);
    let mut measure = || -> Vec<Spread> {
        let mut samples = vec![Vec::new(); plans.len()];
        for _ in 0..batches {
            let mut batch = Batch::draw(workflow, problem, &mut random);
            samples
                .iter_mut()
                .zip(&plans)
                .for_each(|(own, plan)| own.extend(batch.makespans(plan)));
        }
        let spread = |mut own: Vec<f32>| {
            let [mean, p95, objective] =
                [None, Some(0.95), quantile].map(|it| statistic(&mut own, it));
            Spread { mean, p95, objective }
        };
        samples.into_iter().map(spread).collect()
    };
    let chosen = least(measure().iter().map(|spread| spread.objective));
    let spreads = measure();
    let forecast = MakespanForecast { ours: spreads[chosen], on_means: spreads[0] };
    Ok((SequenceTimer::new(problem).tidy(&plans[chosen]), forecast))
}
