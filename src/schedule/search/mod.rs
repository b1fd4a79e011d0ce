//! The default algorithm: the best list schedule, improved by two kinds of local search.
//!
//! The first changes what the list heuristic is told and so finds the broad shape; the second
//! anneals the placements themselves. The chains are a fixed number, each with its own generator
//! and its own share of the iterations, so the answer does not depend on threads or speed.

mod anneal;
pub mod moves;
mod rebuild;

use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::problem::{Schedule, TaskGraph};
use super::{bound, list};
use crate::model::{Cancelled, Control};

pub const CHAINS: usize = 4;
/// The steps that take about a CPU-second.
const STEPS: usize = 160_000_000;
/// After each, the worst chain takes the best one's schedule.
const ROUNDS: usize = 8;

/// What a search may spend.
#[derive(Clone, Copy)]
pub struct Effort<'a> {
    /// One is the work of timing one candidate schedule.
    pub iterations: usize,
    pub seed: u64,
    pub control: &'a Control,
    /// Cancelled when time is up: the best so far is then the answer.
    pub enough: &'a Control,
}

impl Effort<'_> {
    pub fn default_iterations(problem: &TaskGraph) -> usize {
        // A handful of tasks has few schedules to try.
        (STEPS / problem.size()).min(100 * problem.tasks.pow(3))
    }

    pub fn is_over(&self) -> bool {
        self.control.is_cancelled() || self.enough.is_cancelled()
    }

    pub fn generator(&self, stream: usize) -> Pcg64Mcg {
        Pcg64Mcg::seed_from_u64(self.seed.wrapping_mul(1_000_003).wrapping_add(stream as u64))
    }
}

pub fn search(problem: &TaskGraph, effort: Effort) -> Result<Schedule, Cancelled> {
    let control = effort.control;
    let listed = list::ldbs(problem, 0.0, control)?;
    let floor = bound::lower_bound(problem) * (1.0 + 1e-9);
    if listed.makespan <= floor {
        return Ok(listed);
    }
    control.begin(effort.iterations);
    let rebuilding = effort.iterations / CHAINS / 10 * 3;
    let annealing = (effort.iterations / CHAINS - rebuilding) / ROUNDS;
    let start = |chain| {
        let mut random = effort.generator(chain);
        let rebuilt =
            rebuild::improve(problem, Effort { iterations: rebuilding, ..effort }, &mut random);
        anneal::Annealer::new(problem, listed.clone().or_shorter(rebuilt), random)
    };
    let mut chains: Vec<_> = (0..CHAINS).into_par_iter().map(start).collect();
    for round in 0..ROUNDS {
        let cooled = |round: usize| round as f64 / ROUNDS as f64;
        let effort = Effort { iterations: annealing, ..effort };
        chains.par_iter_mut().for_each(|chain| chain.run(effort, cooled(round)..cooled(round + 1)));
        chains.sort_by(|a, b| a.best.makespan.total_cmp(&b.best.makespan));
        if chains[0].best.makespan <= floor {
            break;
        }
        let best = chains[0].best.clone();
        chains[CHAINS - 1].restart(best);
    }
    control.check()?;
    Ok(chains.swap_remove(0).best)
}
