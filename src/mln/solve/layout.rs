//! A wide network arranged for local moves.
//!
//! Changing one variable at a time cannot cross a hard rule, and seldom crosses a strong one. So
//! variables tied by such rules are gathered into blocks, which are redrawn whole by elimination.

use rustc_hash::FxHashMap;

use super::eliminate::EliminationPlan;
use super::sample::LONGEST_REPAIR;
use crate::mln::network::Network;
use crate::mln::tuples::Groups;

/// A weight from which a factor holds its variables together.
const STRONG: f64 = 2.0;
/// The most cells in the table of two variables' soft factors.
const LARGEST_PAIR: usize = 400;
/// The `work` that a sweep may spend on repairs, or a quarter of its other work if that is more.
const REPAIR_BUDGET: f64 = 1e7;

/// Variables that are few or narrow enough to be redrawn together, exactly.
pub struct Block {
    pub variables: Vec<u32>,
    pub plan: EliminationPlan,
}

/// All the soft factors between a variable and one other, summed.
#[derive(Clone, Copy)]
pub struct Coupling {
    pub other: u32,
    /// Where its scores start: a row for each own value, a column for each of the other's.
    pub start: u32,
}

/// Which variables move alone, and which in blocks.
pub struct LocalMoves<'a> {
    pub network: &'a Network,
    pub blocks: Vec<Block>,
    /// Variables in no block.
    pub singles: Vec<u32>,
    /// Singles in hard factors that are too entangled for a block.
    pub knotted: Vec<u32>,
    /// How many of them each sweep changes and repairs.
    pub repairs: usize,
    /// The network's, with the soft factors on one variable added.
    pub bias: Vec<f64>,
    pub links: Vec<Vec<Coupling>>,
    pub scores: Vec<f64>,
    /// Factors that are in neither `bias` nor `links`, and those of each variable.
    pub others: Vec<u32>,
    pub others_of: Groups,
    pub hard_of: Groups,
    /// Roughly the nanoseconds that a sweep takes. Budgets rest on it, never on a clock.
    pub work: f64,
}

impl<'a> LocalMoves<'a> {
    pub fn new(network: &'a Network, most_cells: u64) -> Self {
        let block_of = gather(network, most_cells);
        let (mut bias, mut scores, mut others) = (network.bias.clone(), Vec::new(), Vec::new());
        let mut links = vec![Vec::new(); network.variables.len()];
        let mut starts = FxHashMap::default();
        let mut state = vec![0; network.variables.len()];
        let values = |variable| 0..network.size(variable) as u32;
        for (at, factor) in (0..).zip(&network.factors) {
            let mut scope = network.scope(factor);
            scope.retain(|variable| network.size(*variable) > 1);
            match scope[..] {
                [own] if !factor.is_hard() => values(own).for_each(|value| {
                    state[own as usize] = value;
                    bias[network.place(own, value)] += network.score(factor, &state);
                }),
                [a, b]
                    if !factor.is_hard()
                        && network.size(a) * network.size(b) <= LARGEST_PAIR
                        && block_of[a as usize]
                            .is_none_or(|block| Some(block) != block_of[b as usize]) =>
                {
                    let (rows, columns) = (network.size(a), network.size(b));
                    let start = *starts.entry((a, b)).or_insert_with(|| {
                        let start = scores.len();
                        links[a as usize].push(Coupling { other: b, start: start as u32 });
                        links[b as usize]
                            .push(Coupling { other: a, start: (start + rows * columns) as u32 });
                        scores.resize(start + 2 * rows * columns, 0.0);
                        start
                    });
                    for (row, column) in
                        (0..rows).flat_map(|row| (0..columns).map(move |c| (row, c)))
                    {
                        (state[a as usize], state[b as usize]) = (row as u32, column as u32);
                        let score = network.score(factor, &state);
                        scores[start + row * columns + column] += score;
                        scores[start + rows * columns + column * rows + row] += score;
                    }
                }
                _ => others.push(at),
            }
        }
        let others_of = network.touching(others.iter().copied());
        let hard_of =
            network.touching(others.iter().copied().filter(|&f| network.factor(f).is_hard()));
        let mut singles: Vec<_> = network
            .all_variables()
            .filter(|&v| block_of[v as usize].is_none() && network.size(v) > 1)
            .collect();
        let members = network.all_variables().filter_map(|v| Some((block_of[v as usize]?, v)));
        let members = Groups::new(network.variables.len(), members);
        let mut blocks = Vec::new();
        for variables in (0..members.len()).map(|block| members.of(block)).filter(|v| !v.is_empty())
        {
            match plan(network, variables, &others_of, most_cells) {
                Some(plan) => blocks.push(Block { variables: variables.to_vec(), plan }),
                None => singles.extend(variables),
            }
        }
        let is_tied = |factor: &u32| {
            network.scope(network.factor(*factor)).iter().filter(|&&v| network.size(v) > 1).count()
                > 1
        };
        let knotted: Vec<_> = singles
            .iter()
            .copied()
            .filter(|&v| hard_of.of(v as usize).iter().any(is_tied))
            .collect();
        let visits = |variables: &[u32]| -> f64 {
            let factors = variables.iter().flat_map(|&variable| others_of.of(variable as usize));
            factors.map(|&f| 10.0 + 4.0 * network.literals(network.factor(f)).len() as f64).sum()
        };
        let work = 25.0 * bias.len() as f64
            + 0.1 * scores.len() as f64
            + visits(&singles)
            + blocks
                .iter()
                .map(|b| 5.0 * (b.plan.work + visits(&b.variables)) + 500.0)
                .sum::<f64>();
        let repairing = (LONGEST_REPAIR as f64 * visits(&knotted)).max(1.0);
        let share = (REPAIR_BUDGET.max(work / 4.0) / repairing).min(1.0);
        let (repairs, work) =
            ((share * knotted.len() as f64).ceil() as usize, work + share * repairing);
        Self {
            network,
            blocks,
            singles,
            knotted,
            repairs,
            bias,
            links,
            scores,
            others,
            others_of,
            hard_of,
            work,
        }
    }
}

/// A plan that is cheap enough to run in every sweep.
fn plan(
    network: &Network,
    variables: &[u32],
    touching: &Groups,
    most_cells: u64,
) -> Option<EliminationPlan> {
    let mut factors: Vec<_> =
        variables.iter().flat_map(|&v| touching.of(v as usize)).copied().collect();
    factors.sort_unstable();
    factors.dedup();
    let values: usize = variables.iter().map(|&variable| network.size(variable)).sum();
    EliminationPlan::new(network, variables, &factors, most_cells.min(32 * values as u64) as f64)
}

/// Each variable's block, named by its first member. Strong and hard ties are tried together, then
/// hard ones alone.
fn gather(network: &Network, most_cells: u64) -> Vec<Option<u32>> {
    let mut block_of = vec![None; network.variables.len()];
    let mut touching = None;
    for least in [STRONG, f64::INFINITY] {
        let ties = network.all_factors().filter(|&f| network.factor(f).weight.abs() >= least);
        let parts = network.parts(ties, |v| network.size(v) > 1 && block_of[v as usize].is_none());
        for variables in (0..parts.variables.len()).map(|part| parts.variables.of(part)) {
            if variables.len() > 1 {
                let touching =
                    touching.get_or_insert_with(|| network.touching(network.all_factors()));
                if plan(network, variables, touching, most_cells).is_some() {
                    variables.iter().for_each(|&v| block_of[v as usize] = Some(variables[0]));
                }
            }
        }
    }
    block_of
}
