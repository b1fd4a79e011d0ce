//! Marginals by blocked Gibbs sampling, over independent chains.
//!
//! Every move leaves the model's distribution unchanged, hard rules included. That is why MC-SAT is
//! not used: its inner sampler is only nearly uniform, and no number of samples removes that bias.

use rand::RngExt;
use rayon::prelude::*;

use super::chain::{MarkovChain, draw, pick};
use super::eliminate::{Combine, normalise};
use super::layout::LocalMoves;
use super::{NetworkSolution, SolveFailure, Solver, Uncertainty, search};
use crate::mln::network::Network;

const CHAINS: usize = 8;
/// Sampling stops once no marginal has a larger standard error.
const WANTED_ERROR: f64 = 0.002;
/// The work that all chains together may do by default, in the units of `Layout::work`.
const BUDGET: f64 = 5e9;
/// The most that they may do, where the budget would not even cover a first round.
const MOST_WORK: f64 = 3e10;
/// A standard deviation of the chains' means that is disagreement whatever their variances.
const WIDE_SPREAD: f64 = 0.07;
const FIRST_ROUND: usize = 200;
const FEWEST_SWEEPS: f64 = 10.0;
pub const LONGEST_REPAIR: usize = 24;

struct Sampler<'a> {
    chain: MarkovChain<'a>,
    sums: NetworkSolution,
    /// Sweeps made, and the most that may be.
    swept: usize,
    planned: usize,
}

pub fn marginals(network: &Network, solver: &Solver) -> Result<NetworkSolution, SolveFailure> {
    let layout = LocalMoves::new(network, solver.query.max_cells);
    let sweeps_for = |work: f64| work / layout.work / CHAINS as f64;
    // The first round is run twice, the first time to forget the start.
    let fewest = sweeps_for(MOST_WORK / 2.0).clamp(FEWEST_SWEEPS, FIRST_ROUND as f64);
    let affordable = sweeps_for(BUDGET).clamp(fewest, 50_000.0);
    let most = solver.query.max_sweeps.unwrap_or(affordable as usize).max(1);
    let blank = || NetworkSolution::blank(network, solver.task);
    let chains = search::starts(&layout, CHAINS, solver)?;
    let mut samplers: Vec<_> = chains
        .into_iter()
        .map(|chain| Sampler {
            chain,
            sums: blank(),
            swept: 0,
            planned: most + FIRST_ROUND.min(most),
        })
        .collect();
    let run = |samplers: &mut Vec<Sampler>, sweeps| {
        samplers.par_iter_mut().try_for_each(|sampler| sampler.run(sweeps, solver))
    };
    let mut done = FIRST_ROUND.min(most);
    run(&mut samplers, done)?;
    samplers.iter_mut().for_each(|sampler| sampler.sums = blank());
    run(&mut samplers, done)?;
    loop {
        let solution = pool(&samplers, done, blank());
        if solution.doubt.error <= WANTED_ERROR || done >= most {
            return Ok(solution);
        }
        let more = done.min(most - done);
        run(&mut samplers, more)?;
        done += more;
    }
}

/// The chains are independent, so the spread of their means gives the error however slowly they mix.
fn pool(samplers: &[Sampler], sweeps: usize, mut pooled: NetworkSolution) -> NetworkSolution {
    let (chains, sweeps) = (samplers.len() as f64, sweeps as f64);
    pooled.doubt = Uncertainty { approximate: true, ..Uncertainty::default() };
    for (at, mean) in pooled.marginals.iter_mut().enumerate() {
        let means = samplers.iter().map(|sampler| sampler.sums.marginals[at] / sweeps);
        *mean = means.clone().sum::<f64>() / chains;
        let between = means.clone().map(|p| (p - *mean).powi(2)).sum::<f64>() / (chains - 1.0);
        let within = means.map(|p| p * (1.0 - p)).sum::<f64>() / chains;
        pooled.doubt.error = pooled.doubt.error.max((between / chains).sqrt());
        // Gelman and Rubin's ratio above 1.05, unless the differences are too small to matter.
        pooled.doubt.chains_disagree |=
            between > 0.1 * within + 1e-3 || between > WIDE_SPREAD.powi(2);
    }
    for (at, mean) in pooled.truths.iter_mut().enumerate() {
        *mean =
            samplers.iter().map(|sampler| sampler.sums.truths[at]).sum::<f64>() / chains / sweeps;
    }
    pooled
}

impl Sampler<'_> {
    fn run(&mut self, sweeps: usize, solver: &Solver) -> Result<(), SolveFailure> {
        for sweep in 0..sweeps {
            if solver.progress.is_cancelled() {
                return Err(SolveFailure::Cancelled);
            }
            if sweep % 4 == 0 {
                let least = self.chain.random.random::<f64>().ln();
                self.chain.exchange(least);
            }
            self.sweep();
            let credit = |swept| self.chain.state.len() * swept / self.planned / CHAINS;
            solver.progress.advance(credit(self.swept + 1) - credit(self.swept));
            self.swept += 1;
        }
        Ok(())
    }

    /// Sums the probabilities that values are drawn with, which vary less than the draws.
    fn sweep(&mut self) {
        let Self { chain, sums, .. } = self;
        let (layout, network) = (chain.layout, chain.network);
        (0..layout.repairs).for_each(|_| change_and_repair(chain, 1.0));
        for &variable in &layout.singles {
            chain.weigh_allowed(variable);
            normalise(&mut chain.scores);
            let own = &mut sums.marginals[network.values(variable)];
            own.iter_mut().zip(&chain.scores).for_each(|(sum, p)| *sum += p);
            let value = draw(&mut chain.random, &chain.scores);
            chain.set(variable, value as u32);
        }
        for block in &layout.blocks {
            if let Some(tables) = chain.redraw(block, Combine::Sum, draw) {
                tables.distribute(&mut chain.state, &mut sums.marginals, &mut []);
            }
        }
        for (sum, factor) in sums.truths.iter_mut().zip(&network.factors) {
            *sum += f64::from(network.holds(factor, &chain.state));
        }
    }
}

/// A Metropolis-Hastings move between worlds that no single change connects: change one variable,
/// then variables of broken hard factors, until all hold again. The way back is the same changes
/// in reverse, so the ratio of the two ways' probabilities is known.
pub fn change_and_repair(chain: &mut MarkovChain, temperature: f64) {
    let network = chain.network;
    let mut variable = pick(&mut chain.random, &chain.layout.knotted);
    let (mut undo, mut log_ratio) = (smallvec::SmallVec::<[_; LONGEST_REPAIR]>::new(), 0.0);
    while undo.len() < LONGEST_REPAIR && network.size(variable) > 1 && f64::is_finite(log_ratio) {
        let (size, before) = (network.size(variable) as u32, chain.state[variable as usize]);
        let value = (before + chain.random.random_range(1..size)) % size;
        chain.weigh(variable);
        log_ratio += (chain.scores[value as usize] - chain.scores[before as usize]) / temperature;
        chain.set(variable, value);
        undo.push((variable, before));
        if chain.broken.is_empty() {
            if chain.random.random::<f64>().ln() < log_ratio {
                return;
            }
            break;
        }
        let factor = network.factor(pick(&mut chain.random, &chain.broken));
        let next = pick(&mut chain.random, network.literals(factor)).variable;
        log_ratio += (blame(chain, variable) / blame(chain, next)).ln();
        variable = next;
    }
    undo.into_iter().rev().for_each(|(variable, before)| chain.set(variable, before));
}

/// In proportion to the chance that a repair picks this variable.
fn blame(chain: &MarkovChain, variable: u32) -> f64 {
    let shares = chain.broken.iter().map(|&factor| {
        let literals = chain.network.literals(chain.network.factor(factor));
        literals.iter().filter(|l| l.variable == variable).count() as f64 / literals.len() as f64
    });
    shares.sum()
}
