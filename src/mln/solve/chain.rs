//! One world of a wide network, and the changes that sampling and search make to it.

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use super::eliminate::{Combine, Tables};
use super::layout::{Block, LocalMoves};
use super::propagate::allowed;
use crate::mln::network::Network;

const NOWHERE: u32 = u32::MAX;

/// A world, with sums that are kept up to date so that a move costs only its neighbours.
pub struct MarkovChain<'a> {
    pub layout: &'a LocalMoves<'a>,
    pub network: &'a Network,
    pub random: Pcg64Mcg,
    pub state: Vec<u32>,
    /// The bias of each value with its links added. It changes only when a neighbour does.
    field: Vec<f64>,
    /// The hard factors that do not hold, and where each is in that list.
    pub broken: Vec<u32>,
    broken_at: Vec<u32>,
    /// From `weigh`, for each value: its soft score, and how many hard factors it breaks.
    pub scores: Vec<f64>,
    pub breaks: Vec<i32>,
}

impl<'a> MarkovChain<'a> {
    /// A world that may break hard factors. Most are random, but the first two are the extremes, as
    /// all false and all true: a rule about everything may put its weight where chance never goes.
    pub fn new(layout: &'a LocalMoves, seed: u64, number: usize) -> Self {
        let network = layout.network;
        let mut random =
            Pcg64Mcg::seed_from_u64(seed.wrapping_mul(1 << 8 | 1).wrapping_add(number as u64));
        let mut start = |values: &[u32]| match number {
            0 => values[0],
            1 => values[values.len() - 1],
            _ => pick(&mut random, values),
        };
        let state: Vec<_> = network.all_variables().map(|v| start(&allowed(network, v))).collect();
        let mut field = layout.bias.clone();
        for (links, &value) in layout.links.iter().zip(&state) {
            for link in links {
                let sums = &mut field[network.values(link.other)];
                let row = &layout.scores[link.start as usize + value as usize * sums.len()..];
                sums.iter_mut().zip(row).for_each(|(sum, score)| *sum += score);
            }
        }
        let (broken, scores, breaks) = Default::default();
        let broken_at = vec![NOWHERE; network.factors.len()];
        let mut chain =
            Self { layout, network, random, state, field, broken, broken_at, scores, breaks };
        network.all_variables().for_each(|variable| chain.recheck(variable));
        chain
    }

    pub fn set(&mut self, variable: u32, value: u32) {
        let before = std::mem::replace(&mut self.state[variable as usize], value);
        self.changed(variable, before);
    }

    fn changed(&mut self, variable: u32, before: u32) {
        let now = self.state[variable as usize];
        if now == before {
            return;
        }
        for link in &self.layout.links[variable as usize] {
            let sums = &mut self.field[self.network.values(link.other)];
            let row = |value: u32| {
                &self.layout.scores[link.start as usize + value as usize * sums.len()..]
            };
            let (old, new) = (row(before), row(now));
            sums.iter_mut()
                .zip(old.iter().zip(new))
                .for_each(|(sum, (old, new))| *sum += new - old);
        }
        self.recheck(variable);
    }

    fn recheck(&mut self, variable: u32) {
        for &factor in self.layout.hard_of.of(variable as usize) {
            let at = self.broken_at[factor as usize];
            match (self.network.holds(self.network.factor(factor), &self.state), at != NOWHERE) {
                (false, false) => {
                    self.broken_at[factor as usize] = self.broken.len() as u32;
                    self.broken.push(factor);
                }
                (true, true) => {
                    self.broken.swap_remove(at as usize);
                    self.broken
                        .get(at as usize)
                        .inspect(|&&moved| self.broken_at[moved as usize] = at);
                    self.broken_at[factor as usize] = NOWHERE;
                }
                _ => {}
            }
        }
    }

    /// Fills `scores`, up to a constant, and `breaks` for each value of a variable.
    pub fn weigh(&mut self, variable: u32) {
        let network = self.network;
        self.scores.clear();
        self.scores.extend_from_slice(&self.field[network.values(variable)]);
        self.breaks.clear();
        self.breaks.resize(self.scores.len(), 0);
        let (before, mut always_broken) = (self.state[variable as usize], 0);
        for factor in self.layout.others_of.of(variable as usize).iter().map(|&f| network.factor(f))
        {
            self.state[variable as usize] = NOWHERE;
            let otherwise = i32::from(network.holds(factor, &self.state));
            always_broken += i32::from(factor.is_hard()) * (1 - otherwise);
            for value in network.named_values(factor, variable) {
                self.state[variable as usize] = value;
                let gain = i32::from(network.holds(factor, &self.state)) - otherwise;
                match factor.is_hard() {
                    true => self.breaks[value as usize] -= gain,
                    false => self.scores[value as usize] += f64::from(gain) * factor.weight,
                }
            }
        }
        self.breaks.iter_mut().for_each(|breaks| *breaks += always_broken);
        self.state[variable as usize] = before;
    }

    /// `weigh`, with the values that break a hard factor ruled out.
    pub fn weigh_allowed(&mut self, variable: u32) {
        self.weigh(variable);
        for (score, _) in
            self.scores.iter_mut().zip(&self.breaks).filter(|(_, breaks)| **breaks > 0)
        {
            *score = f64::NEG_INFINITY;
        }
    }

    /// Gives a block the values that `choose` picks, unless its surroundings allow it none.
    pub fn redraw(
        &mut self,
        block: &'a Block,
        combine: Combine,
        mut choose: impl FnMut(&mut Pcg64Mcg, &[f64]) -> usize,
    ) -> Option<Tables<'a>> {
        let tables =
            block.plan.eliminate(self.network, &self.field, &mut self.state, combine, || false);
        let tables = tables.filter(|tables| tables.log_weight.is_finite())?;
        let before: Vec<_> = block.variables.iter().map(|&v| self.state[v as usize]).collect();
        tables.assign(&mut self.state, |row| choose(&mut self.random, row));
        block.variables.iter().zip(before).for_each(|(&v, before)| self.changed(v, before));
        Some(tables)
    }

    /// The log-weight of a world.
    pub fn score(&self, state: &[u32]) -> f64 {
        let (layout, network) = (self.layout, self.network);
        let mut score: f64 =
            layout.others.iter().map(|&f| network.score(network.factor(f), state)).sum();
        for (own, (links, &value)) in (0..).zip(layout.links.iter().zip(state)) {
            score += layout.bias[network.place(own, value)];
            for link in links.iter().filter(|link| link.other > own) {
                let cell =
                    value as usize * network.size(link.other) + state[link.other as usize] as usize;
                score += layout.scores[link.start as usize + cell];
            }
        }
        score
    }

    /// Exchanges two values in all variables of a kind, if that gains more than `least`. Where all
    /// pairs agree, this is the only short way from one consensus to another.
    pub fn exchange(&mut self, least: f64) {
        let kind = pick(&mut self.random, &self.network.variables);
        let [a, step] = [0, 1].map(|from| self.random.random_range(from..kind.size.max(2)));
        let (b, any_predicate) = ((a + step) % kind.size, self.random.random::<bool>());
        let exchanged = self.network.variables.iter().zip(&self.state).map(|(variable, &value)| {
            let alike = variable.size == kind.size
                && (any_predicate || variable.predicate == kind.predicate);
            if alike && kind.size > 1 && (value == a || value == b) { a + b - value } else { value }
        });
        let exchanged: Vec<_> = exchanged.collect();
        if self.score(&exchanged) - self.score(&self.state) > least {
            self.adopt(&exchanged);
        }
    }

    pub fn adopt(&mut self, state: &[u32]) {
        (0..).zip(state).for_each(|(variable, &value)| self.set(variable, value));
    }
}

pub fn pick<T: Copy>(random: &mut Pcg64Mcg, from: &[T]) -> T {
    from[random.random_range(0..from.len())]
}

/// An index drawn with these probabilities. Rounding never yields one of probability zero.
pub fn draw(random: &mut Pcg64Mcg, probabilities: &[f64]) -> usize {
    let (mut left, mut last) = (random.random::<f64>(), 0);
    for (at, &p) in probabilities.iter().enumerate().filter(|(_, p)| **p > 0.0) {
        (left, last) = (left - p, at);
        if left < 0.0 {
            break;
        }
    }
    last
}
