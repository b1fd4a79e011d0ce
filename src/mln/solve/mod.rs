//! Solving one connected network: exactly where its width allows, otherwise by sampling or search.

mod axes;
mod chain;
mod eliminate;
mod layout;
mod order;
mod propagate;
mod sample;
mod search;
mod twins;

use rayon::prelude::*;

use super::network::{Factor, Network};
use super::{Progress, Query, room};
pub use eliminate::normalise;
use eliminate::{Combine, EliminationPlan, largest};
pub use propagate::core;
pub use twins::Merged;

/// What a solver is asked for.
#[derive(Clone, Copy, PartialEq)]
pub enum SolveGoal {
    Marginals,
    /// Marginals, and how likely each factor is to hold.
    Expectations,
    /// A most probable world, as marginals of 0 and 1.
    Best,
}

/// How far an answer can be trusted.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Uncertainty {
    /// Some part was sampled or searched.
    pub approximate: bool,
    /// The largest standard error of a marginal.
    pub error: f64,
    /// Chains that started apart stayed apart.
    pub chains_disagree: bool,
}

impl Uncertainty {
    pub fn and(self, other: Self) -> Self {
        Self {
            approximate: self.approximate || other.approximate,
            error: self.error.max(other.error),
            chains_disagree: self.chains_disagree || other.chains_disagree,
        }
    }
}

/// A solver's answer for one connected network.
#[derive(Clone)]
pub struct NetworkSolution {
    /// Laid out like the network's `bias`.
    pub marginals: Vec<f64>,
    /// For each factor, if expectations were asked for.
    pub truths: Vec<f64>,
    /// The logarithm of the weight of all worlds, if the solution is exact.
    pub log_weight: f64,
    pub doubt: Uncertainty,
}

impl NetworkSolution {
    fn blank(network: &Network, task: SolveGoal) -> Self {
        let truths =
            vec![0.0; if task == SolveGoal::Expectations { network.factors.len() } else { 0 }];
        let marginals = vec![0.0; network.bias.len()];
        Self { marginals, truths, log_weight: 0.0, doubt: Uncertainty::default() }
    }

    fn certain(&mut self, network: &Network, state: &[u32]) {
        (0..).zip(state).for_each(|(v, &value)| self.marginals[network.place(v, value)] = 1.0);
    }
}

/// Why a network has no answer. The caller puts it in the model's words.
pub enum SolveFailure {
    /// The hard factors have no solution.
    Impossible,
    /// Search found no solution, and left these broken.
    Unsolved(Vec<Factor>),
    Cancelled,
    /// There is not the memory for this task.
    NoRoom(&'static str),
}

const NO_ROOM: SolveFailure = SolveFailure::NoRoom("solve the model");

pub fn room_for(bytes: usize) -> Result<(), SolveFailure> {
    if room::has(bytes) { Ok(()) } else { Err(NO_ROOM) }
}

/// Chooses the method for each network, and carries the query's seed and limits.
#[derive(Clone, Copy)]
pub struct Solver<'a> {
    pub task: SolveGoal,
    pub query: &'a Query,
    pub progress: &'a dyn Progress,
}

impl Solver<'_> {
    /// None if the network is too wide.
    pub fn exactly(&self, network: &Network) -> Result<Option<NetworkSolution>, SolveFailure> {
        let [variables, factors] =
            [network.all_variables(), network.all_factors()].map(Vec::from_iter);
        let planning = room::turn(1200 * variables.len() + 250 * factors.len()).ok_or(NO_ROOM)?;
        let Some(plan) =
            EliminationPlan::new(network, &variables, &factors, self.query.max_cells as f64)
        else {
            return Ok(None);
        };
        drop(planning);
        // Beside the tables there are messages, and the places of one table's cells in another.
        let _turn = room::turn(20 * plan.cells as usize + 100 * variables.len())
            .ok_or(SolveFailure::NoRoom("fill the exact tables, which --max-cells bounds"))?;
        let mut state = vec![0; variables.len()];
        let combine = if self.task == SolveGoal::Best { Combine::Max } else { Combine::Sum };
        let stop = || self.progress.is_cancelled();
        let tables = plan
            .eliminate(network, &network.bias, &mut state, combine, stop)
            .ok_or(SolveFailure::Cancelled)?;
        if tables.log_weight == f64::NEG_INFINITY {
            return Err(SolveFailure::Impossible);
        }
        let mut solution = NetworkSolution {
            log_weight: tables.log_weight,
            ..NetworkSolution::blank(network, self.task)
        };
        if self.task == SolveGoal::Best {
            tables.assign(&mut state, largest);
            solution.certain(network, &state);
        } else {
            tables.distribute(&mut state, &mut solution.marginals, &mut solution.truths);
        }
        Ok(Some(solution))
    }

    fn roughly(&self, network: &Network) -> Result<NetworkSolution, SolveFailure> {
        // The layout's tables for pairs, and eight chains.
        room_for(3 * network.bytes() + 200 * network.bias.len())?;
        match self.task {
            SolveGoal::Best => search::best(network, self),
            _ => sample::marginals(network, self),
        }
    }

    /// For a network without merged twins that is too wide as it stands. What the hard rules settle
    /// is taken out, which may leave narrow pieces, and the others are sampled or searched.
    pub fn in_pieces(&self, mut network: Network) -> Result<NetworkSolution, SolveFailure> {
        room_for(2 * network.bytes() + 150 * network.variables.len())?;
        if !propagate::propagate(&mut network) {
            return Err(SolveFailure::Impossible);
        }
        let allowed: Vec<_> =
            network.all_variables().map(|v| propagate::allowed(&network, v)).collect();
        let state: Vec<_> = allowed.iter().map(|values| values[0]).collect();
        let free = |variable: u32| allowed[variable as usize].len() > 1;
        let parts = network.parts(network.all_factors(), free);
        let pieces = (0..parts.variables.len()).into_par_iter().map(|part| {
            let piece = network.extract(&parts, part, &state);
            match self.exactly(&piece)? {
                Some(solution) => Ok(solution),
                None => self.roughly(&piece),
            }
        });
        let pieces: Vec<_> = pieces.collect();

        let mut whole = NetworkSolution::blank(&network, self.task);
        whole.certain(&network, &state);
        for variable in network.all_variables().filter(|&variable| !free(variable)) {
            whole.log_weight += network.bias[network.place(variable, state[variable as usize])];
        }
        for (at, factor) in network.factors.iter().enumerate() {
            if !network.literals(factor).iter().any(|literal| free(literal.variable)) {
                whole.log_weight += network.score(factor, &state);
                whole
                    .truths
                    .get_mut(at)
                    .into_iter()
                    .for_each(|p| *p = network.holds(factor, &state).into());
            }
        }
        for (part, piece) in pieces.into_iter().enumerate() {
            let piece = piece?;
            let places =
                parts.variables.of(part).iter().flat_map(|&variable| network.values(variable));
            places.zip(piece.marginals).for_each(|(place, p)| whole.marginals[place] = p);
            let factors = parts.factors.of(part).iter();
            factors.zip(piece.truths).for_each(|(&factor, p)| whole.truths[factor as usize] = p);
            whole.log_weight += piece.log_weight;
            whole.doubt = whole.doubt.and(piece.doubt);
        }
        Ok(whole)
    }
}
