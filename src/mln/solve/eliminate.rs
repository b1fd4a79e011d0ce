//! Exact inference by bucket elimination, in log space.
//!
//! Going up, each variable is summed or maximised out of its bucket, and the result is passed to
//! the bucket of the neighbour that goes next. Each table then holds the variable's distribution
//! given its neighbours, so one pass back down gives every marginal, a best world or a sample.

use rustc_hash::{FxHashMap, FxHashSet};

use super::axes::{self, Axes, Axis};
use super::order::{Graph, Heuristic, WIDEST};
use crate::mln::network::Network;

/// Work under which a better order would save less than it costs to find.
const CHEAP: f64 = 1e6;

struct Bucket {
    variable: u32,
    /// Its neighbours, then the variable itself.
    axes: Vec<Axis>,
    factors: Vec<(u32, Axes)>,
    children: Vec<usize>,
}

impl Bucket {
    fn neighbours(&self) -> &[Axis] {
        &self.axes[..self.axes.len() - 1]
    }
}

/// How to eliminate some variables of a network while the others keep their values.
pub struct EliminationPlan {
    buckets: Vec<Bucket>,
    /// Factors on none of the variables.
    constants: Vec<u32>,
    /// Cells visited in one pass.
    pub work: f64,
    /// In all its tables.
    pub cells: f64,
}

/// How a variable is eliminated: summed out for marginals, or maximised for the best world.
#[derive(Clone, Copy, PartialEq)]
pub enum Combine {
    Sum,
    Max,
}

impl EliminationPlan {
    /// None if the tables would hold more than `most_cells` between them.
    pub fn new(
        network: &Network,
        variables: &[u32],
        factors: &[u32],
        most_cells: f64,
    ) -> Option<Self> {
        let local: FxHashMap<u32, u32> = variables.iter().copied().zip(0..).collect();
        let inside = |variable| network.size(variable) > 1 && local.contains_key(&variable);
        let mut neighbours = vec![FxHashSet::default(); variables.len()];
        for &factor in factors {
            let mut scope = network.scope(network.factor(factor));
            scope.retain(|variable| inside(*variable));
            if scope.len() > WIDEST {
                return None;
            }
            scope.iter_mut().for_each(|variable| *variable = local[&*variable]);
            for &own in &scope {
                neighbours[own as usize].extend(scope.iter().filter(|&&other| other != own));
            }
        }
        let graph = Graph {
            neighbours,
            bits: variables
                .iter()
                .map(|&v| (64.0 * (network.size(v) as f64).log2()) as u64)
                .collect(),
            first: variables.iter().map(|&v| network.variables[v as usize].copies > 1).collect(),
        };
        let mut best: Option<Self> = None;
        for heuristic in [Heuristic::SmallestTable, Heuristic::FewestNewEdges, Heuristic::AsGiven] {
            let Some(order) = graph.order(heuristic) else { continue };
            let order: Vec<_> = order.into_iter().map(|at| variables[at as usize]).collect();
            let plan = Self::in_order(network, &order, factors, inside, most_cells);
            best = best.into_iter().chain(plan).min_by(|a, b| a.work.total_cmp(&b.work));
            if best.as_ref().is_some_and(|plan| plan.work < CHEAP + 64.0 * factors.len() as f64) {
                break;
            }
        }
        best
    }

    fn in_order(
        network: &Network,
        order: &[u32],
        factors: &[u32],
        inside: impl Fn(u32) -> bool + Copy,
        most_cells: f64,
    ) -> Option<Self> {
        let turn: FxHashMap<u32, usize> = order.iter().copied().zip(0..).collect();
        let earliest = |axes: &[Axis]| axes.iter().map(|axis| turn[&axis.variable]).min();
        let empty =
            |&variable| Bucket { variable, axes: vec![], factors: vec![], children: vec![] };
        let mut buckets: Vec<_> = order.iter().map(empty).collect();
        let (mut constants, mut stored, mut work) = (Vec::new(), 0.0, 0.0);
        for &factor in factors {
            let axes = axes::of_factor(network, network.factor(factor), inside);
            match earliest(&axes) {
                Some(at) => buckets[at].factors.push((factor, axes)),
                None => constants.push(factor),
            }
        }
        for at in 0..buckets.len() {
            let Bucket { variable, factors, children, .. } = &buckets[at];
            let passed = children.iter().flat_map(|&child| buckets[child].neighbours());
            let all = factors.iter().flat_map(|(_, axes)| axes).chain(passed);
            let mut axes = axes::union(network, all.filter(|a| a.variable != *variable).collect());
            let parent = earliest(&axes);
            axes.push(Axis::whole(network, *variable));
            stored += axes::cells(&axes);
            work += axes::cells(&axes) * (4 + factors.len() + children.len()) as f64;
            if stored > most_cells || work > 64.0 * most_cells {
                return None;
            }
            buckets[at].axes = axes;
            parent.into_iter().for_each(|parent| buckets[parent].children.push(at));
        }
        Some(Self { buckets, constants, work, cells: stored })
    }

    /// The pass up. `bias` takes the place of the network's, and `state` holds the other variables.
    /// None if `stop` said so.
    pub fn eliminate<'a>(
        &'a self,
        network: &'a Network,
        bias: &[f64],
        state: &mut [u32],
        combine: Combine,
        stop: impl Fn() -> bool,
    ) -> Option<Tables<'a>> {
        let mut log_weight: f64 =
            self.constants.iter().map(|&factor| network.score(network.factor(factor), state)).sum();
        let mut tables = Vec::with_capacity(self.buckets.len());
        let mut messages: Vec<Vec<f64>> = Vec::with_capacity(self.buckets.len());
        let (mut scores, mut cells) = (Vec::new(), Vec::new());
        for bucket in &self.buckets {
            if stop() {
                return None;
            }
            let own = &bias[network.values(bucket.variable)];
            let mut table = own.repeat(axes::cells(bucket.neighbours()) as usize);
            let mut add = |axes: &[Axis], scores: &[f64]| {
                axes::project(&bucket.axes, axes, &mut cells);
                table.iter_mut().zip(&cells).for_each(|(sum, &cell)| *sum += scores[cell as usize]);
            };
            for (factor, axes) in &bucket.factors {
                let factor = network.factor(*factor);
                axes::tabulate(axes, state, &mut scores, |state| network.score(factor, state));
                add(axes, &scores);
            }
            for &child in &bucket.children {
                add(self.buckets[child].neighbours(), &std::mem::take(&mut messages[child]));
            }
            let copies = f64::from(network.variables[bucket.variable as usize].copies);
            let rows = table.chunks_mut(own.len());
            let message: Vec<_> = match combine {
                Combine::Sum => rows.map(|row| copies * normalise(row)).collect(),
                Combine::Max => rows.map(|row| copies * row[largest(row)]).collect(),
            };
            if bucket.neighbours().is_empty() {
                log_weight += message[0];
            }
            tables.push(table);
            messages.push(message);
        }
        Some(Tables { plan: self, network, tables, log_weight })
    }
}

/// What elimination leaves, from which marginals or a world are read going back.
pub struct Tables<'a> {
    plan: &'a EliminationPlan,
    network: &'a Network,
    tables: Vec<Vec<f64>>,
    /// Of all worlds together, or of the best. Minus infinity if there is none.
    pub log_weight: f64,
}

impl Tables<'_> {
    /// Sets each variable to the value that `choose` picks from its row, given those set before.
    pub fn assign(&self, state: &mut [u32], mut choose: impl FnMut(&[f64]) -> usize) {
        for (bucket, table) in self.plan.buckets.iter().zip(&self.tables).rev() {
            let row = bucket.neighbours().iter().fold(0, |row, axis| {
                row * axis.classes + axis.class(state[axis.variable as usize])
            });
            let size = self.network.size(bucket.variable);
            state[bucket.variable as usize] = choose(&table[row * size..][..size]) as u32;
        }
    }

    /// Adds each value's probability to `marginals`, and sets each factor's in `truths` if that is
    /// not empty.
    pub fn distribute(mut self, state: &mut [u32], marginals: &mut [f64], truths: &mut [f64]) {
        let (network, buckets) = (self.network, &self.plan.buckets);
        let truth = |factor, state: &[u32]| f64::from(network.holds(network.factor(factor), state));
        let (mut small, mut cells, wants_truths) = (Vec::new(), Vec::new(), !truths.is_empty());
        for &factor in self.plan.constants.iter().filter(|_| wants_truths) {
            truths[factor as usize] = truth(factor, state);
        }
        for (at, bucket) in buckets.iter().enumerate().rev() {
            let joint = std::mem::take(&mut self.tables[at]);
            let own = &mut marginals[network.values(bucket.variable)];
            for row in joint.chunks(own.len()) {
                own.iter_mut().zip(row).for_each(|(sum, p)| *sum += p);
            }
            for &child in &bucket.children {
                let neighbours = buckets[child].neighbours();
                axes::project(&bucket.axes, neighbours, &mut cells);
                small.clear();
                small.resize(axes::cells(neighbours) as usize, 0.0);
                cells.iter().zip(&joint).for_each(|(&cell, p)| small[cell as usize] += p);
                let rows = self.tables[child].chunks_mut(network.size(buckets[child].variable));
                rows.zip(&small).for_each(|(row, given)| row.iter_mut().for_each(|p| *p *= given));
            }
            for (factor, axes) in bucket.factors.iter().filter(|_| wants_truths) {
                axes::tabulate(axes, state, &mut small, |state| truth(*factor, state));
                axes::project(&bucket.axes, axes, &mut cells);
                truths[*factor as usize] =
                    cells.iter().zip(&joint).map(|(&cell, p)| small[cell as usize] * p).sum();
            }
        }
    }
}

/// The first of the largest.
pub fn largest(row: &[f64]) -> usize {
    (1..row.len()).fold(0, |best, at| if row[at] > row[best] { at } else { best })
}

/// Turns log-weights into probabilities, and returns the logarithm of their sum.
pub fn normalise(row: &mut [f64]) -> f64 {
    let top = row[largest(row)];
    if top == f64::NEG_INFINITY {
        row.fill(0.0);
        return top;
    }
    row.iter_mut().for_each(|cell| *cell = if *cell == top { 1.0 } else { (*cell - top).exp() });
    let sum: f64 = row.iter().sum();
    row.iter_mut().for_each(|cell| *cell /= sum);
    top + sum.ln()
}
