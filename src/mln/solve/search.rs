//! Local search: WalkSAT for a world that the hard rules allow, and MaxWalkSAT for the best one.

use rand::RngExt;
use rayon::prelude::*;

use super::chain::{MarkovChain, draw, pick};
use super::eliminate::{Combine, largest, normalise};
use super::layout::LocalMoves;
use super::sample::change_and_repair;
use super::{NetworkSolution, SolveFailure, Solver};
use crate::mln::network::Network;

const RESTARTS: usize = 8;
/// How often a step is random rather than the best.
const NOISE: f64 = 0.2;
/// The work of each stage of a restart, in the units of `Layout::work`.
const BUDGET: f64 = 3e7;
/// The work of finding a start, where another is at hand.
const START_BUDGET: f64 = 5e8;

/// Chains from different random worlds, each moved to one that breaks no hard factor.
pub fn starts<'a>(
    layout: &'a LocalMoves,
    count: usize,
    solver: &Solver,
) -> Result<Vec<MarkovChain<'a>>, SolveFailure> {
    let chains = (0..count).into_par_iter().map(|number| {
        let mut chain = MarkovChain::new(layout, solver.query.seed, number);
        for block in &layout.blocks {
            chain.redraw(block, Combine::Sum, draw);
        }
        chain
    });
    let mut chains: Vec<_> = chains.collect();
    let variables = layout.network.variables.len();
    let mut steps = 200_000 + 100 * variables;
    if chains.iter().any(|chain| chain.broken.is_empty()) {
        // A step weighs about three variables.
        steps = steps.min((START_BUDGET / layout.work / 3.0 * variables as f64) as usize);
    }
    chains.par_iter_mut().for_each(|chain| {
        for _ in 0..steps {
            if chain.broken.is_empty() || solver.progress.is_cancelled() {
                break;
            }
            let factor = pick(&mut chain.random, &chain.broken);
            step(chain, factor, 0.0);
        }
    });
    if solver.progress.is_cancelled() {
        return Err(SolveFailure::Cancelled);
    }
    chains.sort_by_key(|chain| chain.broken.len());
    if !chains[0].broken.is_empty() {
        return Err(SolveFailure::Unsolved(
            chains[0].broken.iter().map(|&f| *layout.network.factor(f)).collect(),
        ));
    }
    let found = chains[0].state.clone();
    chains
        .iter_mut()
        .filter(|chain| !chain.broken.is_empty())
        .for_each(|chain| chain.adopt(&found));
    Ok(chains)
}

/// Changes one variable of a factor: the one that breaks the fewest hard factors and then gains the
/// most, counting soft scores `heed` times. Returns the variable and its gain.
fn step(chain: &mut MarkovChain, factor: u32, heed: f64) -> Option<(u32, f64)> {
    let network = chain.network;
    let literals = network.literals(network.factor(factor));
    let noisy = chain.random.random_bool(NOISE);
    let mut best: Option<((i32, f64), u32, u32, f64)> = None;
    let from = chain.random.random_range(0..literals.len());
    // Of a very long factor, a few variables are choice enough.
    let rotated = literals[from..].iter().chain(&literals[..from]);
    for literal in rotated.filter(|literal| network.size(literal.variable) > 1).take(8) {
        chain.weigh(literal.variable);
        let now = chain.state[literal.variable as usize] as usize;
        for value in (0..chain.scores.len()).filter(|&value| value != now) {
            let gain = chain.scores[value] - chain.scores[now];
            // Only a change to or from the value that it names can flip a literal.
            if !gain.is_finite() || ![now, value].contains(&(literal.value as usize)) {
                continue;
            }
            let luck = chain.random.random::<f64>();
            let merit = match noisy {
                true => (0, luck),
                false => (chain.breaks[now] - chain.breaks[value], heed * gain + 1e-9 * luck),
            };
            if best.is_none_or(|best| merit > best.0) {
                best = Some((merit, literal.variable, value as u32, gain));
            }
        }
    }
    let (_, variable, value, gain) = best?;
    chain.set(variable, value);
    Some((variable, gain))
}

pub fn best(network: &Network, solver: &Solver) -> Result<NetworkSolution, SolveFailure> {
    let layout = LocalMoves::new(network, solver.query.max_cells);
    let sweeps =
        solver.query.max_sweeps.unwrap_or((BUDGET / layout.work).clamp(20.0, 300.0) as usize);
    let going = || !solver.progress.is_cancelled();
    let mut chains = starts(&layout, RESTARTS, solver)?;
    chains.par_iter_mut().enumerate().for_each(|(number, chain)| {
        // Cooling leads most restarts to one valley, so some go without.
        anneal(chain, if number % 4 == 3 { 0 } else { sweeps }, going);
        climb(chain, going);
        walk(chain, (sweeps * chain.state.len() / 64).max(256), going);
        climb(chain, going);
        solver.progress.advance(chain.state.len() / RESTARTS);
    });
    if !going() {
        return Err(SolveFailure::Cancelled);
    }
    let scores: Vec<_> = chains.iter().map(|chain| chain.score(&chain.state)).collect();
    let mut solution = NetworkSolution::blank(network, solver.task);
    solution.certain(network, &chains[largest(&scores)].state);
    solution.doubt.approximate = true;
    Ok(solution)
}

/// Samples while cooling. On dense networks this finds the right valley, which a walk seldom does.
fn anneal(chain: &mut MarkovChain, sweeps: usize, going: impl Fn() -> bool) {
    let layout = chain.layout;
    let mut pull = 1e-9;
    for &variable in &layout.singles {
        chain.weigh(variable);
        let top = chain.scores[largest(&chain.scores)];
        pull += top - chain.scores.iter().copied().filter(|s| s.is_finite()).fold(top, f64::min);
    }
    let hottest = pull / layout.singles.len().max(1) as f64;
    for sweep in (0..sweeps).take_while(|_| going()) {
        let temperature = hottest * 0.03f64.powf(sweep as f64 / sweeps as f64);
        (0..layout.repairs).for_each(|_| change_and_repair(chain, temperature));
        for &variable in &layout.singles {
            chain.weigh_allowed(variable);
            chain.scores.iter_mut().for_each(|score| *score /= temperature);
            normalise(&mut chain.scores);
            let value = draw(&mut chain.random, &chain.scores);
            chain.set(variable, value as u32);
        }
        for block in &layout.blocks {
            chain.redraw(block, Combine::Sum, draw);
        }
    }
}

/// Takes every improvement of one variable, one block or one exchange, until there is none.
fn climb(chain: &mut MarkovChain, going: impl Fn() -> bool) {
    let layout = chain.layout;
    let mut score = f64::NEG_INFINITY;
    while going() && chain.score(&chain.state) > score + 1e-9 {
        score = chain.score(&chain.state);
        for &variable in &layout.singles {
            chain.weigh_allowed(variable);
            chain.set(variable, largest(&chain.scores) as u32);
        }
        for block in &layout.blocks {
            chain.redraw(block, Combine::Max, |_, row| largest(row));
        }
        (0..8).for_each(|_| chain.exchange(1e-9));
    }
}

/// MaxWalkSAT: steps on factors that cost weight. Ends in the best allowed world that it saw.
fn walk(chain: &mut MarkovChain, steps: usize, going: impl Fn() -> bool) {
    let network = chain.network;
    let (mut best, mut changed, mut ahead) = (chain.state.clone(), Vec::new(), 0.0);
    for _ in (0..steps).take_while(|_| going() && !network.factors.is_empty()) {
        // Drawing until one is found is cheaper than listing them anew after every change.
        let costly = match chain.broken.is_empty() {
            false => Some(pick(&mut chain.random, &chain.broken)),
            true => (0..64).map(|_| chain.random.random_range(network.all_factors())).find(|&at| {
                let factor = network.factor(at);
                network.holds(factor, &chain.state) != (factor.weight > 0.0)
            }),
        };
        let Some((variable, gain)) = costly.and_then(|factor| step(chain, factor, 1.0)) else {
            continue;
        };
        changed.push(variable as usize);
        ahead += gain;
        if ahead > 1e-9 && chain.broken.is_empty() {
            changed.drain(..).for_each(|variable| best[variable] = chain.state[variable]);
            ahead = 0.0;
        }
    }
    chain.adopt(&best);
}
