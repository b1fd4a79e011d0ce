//! Answering a query: ground, split into components, solve each.

use rayon::prelude::*;
use rustc_hash::FxHashMap;

use super::ground::{Ground, GroundingPurpose};
use super::language::Truth;
use super::network::{Network, Parts};
use super::solve::{
    self, Merged, NetworkSolution, SolveFailure, SolveGoal, Solver, Uncertainty, room_for,
};
use super::{Const, Error, Evidence, Predicate, Progress, Query, room};

/// Components with no more factors than this are looked up among those already solved. Larger
/// ones keep their merged form instead, which makes explaining them quick.
const SMALL: usize = 64;

/// The probability of every atom, given the evidence.
pub struct Marginals<'e> {
    pub exact: bool,
    /// The largest standard error of a sampled probability.
    pub error: f64,
    /// Sampling did not converge, so the probabilities may be far off.
    pub chains_disagree: bool,
    pub(super) ground: Ground<'e>,
    pub(super) query: Query,
    pub(super) parts: Parts,
    pub(super) merged: FxHashMap<usize, Merged>,
    /// Laid out like the network's `bias`.
    probabilities: Vec<f64>,
}

pub fn marginals<'e>(
    evidence: &'e Evidence,
    query: &Query,
    progress: &dyn Progress,
) -> Result<Marginals<'e>, Error> {
    answer(evidence, Solver { task: SolveGoal::Marginals, query, progress })
}

/// A most probable world: its true atoms have probability 1, and the others 0.
pub fn most_probable<'e>(
    evidence: &'e Evidence,
    query: &Query,
    progress: &dyn Progress,
) -> Result<Marginals<'e>, Error> {
    answer(evidence, Solver { task: SolveGoal::Best, query, progress })
}

fn answer<'e>(evidence: &'e Evidence, solver: Solver) -> Result<Marginals<'e>, Error> {
    let Solver { query, progress, .. } = solver;
    let purpose = if solver.task == SolveGoal::Best {
        GroundingPurpose::MostProbable
    } else {
        GroundingPurpose::Marginals
    };
    let ground = Ground::new(evidence, &evidence.program.rules, query, purpose, progress)?;
    let network = &ground.network;
    // For a copy in components, and for each component's solution.
    room::need(network.bytes() * 3 / 2 + 150 * network.variables.len(), "solve the model")?;
    let parts = network.parts(network.all_factors(), |_| true);
    progress.begin(network.variables.len());
    let solved =
        (0..parts.variables.len()).into_par_iter().map_init(FxHashMap::default, |seen, part| {
            let component = network.extract(&parts, part, &[]);
            let solved = match component.factors.len() {
                ..=SMALL => solve_once(component, &solver, seen).map(|solution| (solution, None)),
                _ => solve_merged(component, &solver),
            };
            // Sampling and search report as they go.
            if solved.as_ref().is_ok_and(|(solution, _)| !solution.doubt.approximate) {
                progress.advance(parts.variables.of(part).len());
            }
            solved.map(|(solution, merged)| (solution.marginals, solution.doubt, merged))
        });
    let solved: Vec<_> = solved.collect();
    let mut probabilities = vec![0.0; network.bias.len()];
    let (mut doubt, mut merged) = (Uncertainty::default(), FxHashMap::default());
    for (part, solved) in solved.into_iter().enumerate() {
        let (marginals, own_doubt, own_merged) = solved
            .map_err(|failure| describe(&ground, &network.extract(&parts, part, &[]), failure))?;
        let places = parts.variables.of(part).iter().flat_map(|&variable| network.values(variable));
        places.zip(marginals).for_each(|(place, p)| probabilities[place] = p.clamp(0.0, 1.0));
        doubt = doubt.and(own_doubt);
        merged.extend(own_merged.map(|own| (part, *own)));
    }
    let Uncertainty { approximate, error, chains_disagree } = doubt;
    let (exact, query) = (!approximate, query.clone());
    Ok(Marginals { exact, error, chains_disagree, ground, query, parts, merged, probabilities })
}

/// Solves each distinct small component once.
fn solve_once(
    component: Network,
    solver: &Solver,
    seen: &mut FxHashMap<Vec<u32>, NetworkSolution>,
) -> Result<NetworkSolution, SolveFailure> {
    let mut key = vec![component.variables.len() as u32];
    key.extend(
        component.variables.iter().flat_map(|variable| [variable.predicate.0, variable.size]),
    );
    for factor in &component.factors {
        key.extend([factor.rule, factor.shape, factor.count]);
        key.extend(component.literals(factor).iter().flat_map(|l| [l.variable, l.value]));
    }
    if let Some(solution) = seen.get(&key) {
        return Ok(solution.clone());
    }
    let (solution, _) = solve_merged(component, solver)?;
    Ok(seen.entry(key).or_insert(solution).clone())
}

fn solve_merged(
    component: Network,
    solver: &Solver,
) -> Result<(NetworkSolution, Option<Box<Merged>>), SolveFailure> {
    room_for(2 * component.bytes() + 80 * component.variables.len())?;
    let merged = Merged::new(&component);
    let Some(mut solution) = solver.exactly(&merged.network)? else {
        return Ok((solver.in_pieces(component)?, None));
    };
    let places = merged.stand_ins.iter().flat_map(|&stand_in| merged.network.values(stand_in));
    solution.marginals = places.map(|place| solution.marginals[place]).collect();
    Ok((solution, Some(Box::new(merged))))
}

pub(super) fn describe(ground: &Ground, component: &Network, failure: SolveFailure) -> Error {
    const CLASH: &str = "these hard rules cannot all hold";
    const NOT_FOUND: &str = "search found no world that keeps every hard rule; it was left with";
    let (headline, factors) = match failure {
        SolveFailure::Cancelled => return Error::Cancelled,
        SolveFailure::NoRoom(task) => return Error::Memory(task),
        SolveFailure::Impossible => {
            let all = || component.factors.iter().copied().filter(|f| f.is_hard()).collect();
            (CLASH, solve::core(component).unwrap_or_else(all))
        }
        SolveFailure::Unsolved(broken) => {
            solve::core(component).map_or((NOT_FOUND, broken), |core| (CLASH, core))
        }
    };
    ground.clash(headline, &ground.bindings(&factors))
}

impl Marginals<'_> {
    /// Of any atom: known, impossible, or untouched by the rules.
    pub fn probability(&self, predicate: Predicate, arguments: &[Const]) -> f64 {
        let Ground { facts, atoms, network, .. } = &self.ground;
        let atoms = &atoms[predicate.index()];
        if let Some(literal) = atoms.find(arguments) {
            return self.probabilities[network.place(literal.variable, literal.value)];
        }
        match facts.truth(predicate, arguments) {
            Truth::Unknown if facts.declaration(predicate).has_blocks() => {
                1.0 / facts.rivals(predicate, arguments).len().max(1) as f64
            }
            Truth::Unknown => 1.0 / (1.0 + (-atoms.prior()).exp()),
            known => f64::from(known == Truth::True),
        }
    }

    /// The unknown atoms that some ground rule touches or, with `Query::every_atom`, all that can
    /// be true.
    pub fn atoms(&self, predicate: Predicate) -> impl Iterator<Item = (&[Const], f64)> {
        let atoms = &self.ground.atoms[predicate.index()];
        atoms.literals.iter().enumerate().map(|(row, literal)| {
            let place = self.ground.network.place(literal.variable, literal.value);
            (atoms.tuples.row(row), self.probabilities[place])
        })
    }
}
