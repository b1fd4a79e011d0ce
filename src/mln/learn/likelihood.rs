//! The pseudo-likelihood of training data: how well each variable follows from its neighbours.

use std::cell::RefCell;

use argmin::core::{CostFunction, Executor, Gradient, State};
use argmin::solver::linesearch::MoreThuenteLineSearch;
use argmin::solver::quasinewton::LBFGS;
use indexmap::IndexMap;

use crate::mln::ground::Ground;
use crate::mln::network::Network;
use crate::mln::solve::normalise;
use crate::mln::{Error, Progress, Query};

/// The value of a variable that the training data leaves open. No literal names it.
pub const UNKNOWN: u32 = u32::MAX;
const MOST_ITERATIONS: u64 = 2000;
/// For the gradient, in units of about one standard error of each weight.
const TOLERANCE: f64 = 1e-6;

/// One variable, with its neighbours as they were observed.
#[derive(PartialEq, Eq, Hash)]
struct Case {
    size: usize,
    observed: usize,
    /// Values that would break a hard rule.
    forbidden: Vec<usize>,
    gains: Vec<Gain>,
}

/// How many more of a rule's groundings hold if the variable takes a value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct Gain {
    value: usize,
    rule: usize,
    gain: i64,
}

/// The training data, with like cases counted once.
pub struct Cases {
    /// Each distinct case, and how often it occurs.
    distinct: IndexMap<Case, f64, rustc_hash::FxBuildHasher>,
    pub used: usize,
    pub left_out: usize,
}

/// The weights at which the search ended, and whether that was at the optimum.
pub struct WeightFit {
    pub weights: Vec<f64>,
    pub informed: Vec<bool>,
    pub log_likelihood: f64,
    pub converged: bool,
}

impl Case {
    fn new(network: &Network, variable: u32, factors: &[u32], state: &mut [u32]) -> Self {
        let (size, observed) = (network.size(variable), state[variable as usize]);
        let (mut gains, mut kept) = (Vec::new(), vec![0; size]);
        for factor in factors.iter().map(|&factor| network.factor(factor)) {
            state[variable as usize] = UNKNOWN;
            let otherwise = i64::from(network.holds(factor, state));
            for value in network.named_values(factor, variable) {
                state[variable as usize] = value;
                let gain = i64::from(network.holds(factor, state)) - otherwise;
                match factor.is_hard() {
                    true => kept[value as usize] += gain,
                    false => gains.push(Gain {
                        value: value as usize,
                        rule: factor.rule as usize,
                        gain: gain * i64::from(factor.count),
                    }),
                }
            }
        }
        state[variable as usize] = observed;
        gains.sort_unstable();
        let summed = gains
            .chunk_by(|a, b| (a.value, a.rule) == (b.value, b.rule))
            .map(|same| Gain { gain: same.iter().map(|it| it.gain).sum(), ..same[0] });
        Self {
            size,
            observed: observed as usize,
            forbidden: (0..size).filter(|&value| kept[value] < kept[observed as usize]).collect(),
            gains: summed.filter(|it| it.gain != 0).collect(),
        }
    }
}

impl Cases {
    pub fn new(
        ground: &Ground,
        query: &Query,
        mut state: Vec<u32>,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let network = &ground.network;
        let mut usable: Vec<_> = state.iter().map(|&value| value != UNKNOWN).collect();
        for factor in &network.factors {
            let variables =
                network.literals(factor).iter().map(|literal| literal.variable as usize);
            if variables.clone().any(|variable| state[variable] == UNKNOWN) {
                variables.for_each(|variable| usable[variable] = false);
            } else if factor.is_hard() && !network.holds(factor, &state) {
                return Err(ground
                    .clash("the training data breaks a hard rule", &ground.bindings(&[*factor])));
            }
        }
        let touching = network.touching(network.all_factors());
        let mut cases = Self { distinct: IndexMap::default(), used: 0, left_out: 0 };
        for variable in network.all_variables() {
            progress.check()?;
            if !query.is_open(network.variables[variable as usize].predicate) {
                continue;
            } else if !usable[variable as usize] {
                cases.left_out += 1;
                continue;
            }
            let case = Case::new(network, variable, touching.of(variable as usize), &mut state);
            *cases.distinct.entry(case).or_default() += 1.0;
            cases.used += 1;
        }
        if cases.used == 0 {
            let why = match cases.left_out {
                0 => {
                    "no formula bears on an atom of the query predicates; check -q and the database"
                }
                _ => {
                    "every query atom is unknown or beside one that is; give each `!` block its true atom"
                }
            };
            return Err(Error::Learning(why.to_owned()));
        }
        Ok(cases)
    }

    /// The logarithm of the pseudo-likelihood, and its gradient.
    fn evaluate(&self, weights: &[f64]) -> (f64, Vec<f64>) {
        let (mut total, mut gradient, mut scores) = (0.0, vec![0.0; weights.len()], Vec::new());
        for (case, times) in &self.distinct {
            scores.clear();
            scores.resize(case.size, 0.0);
            case.gains.iter().for_each(|&Gain { value, rule, gain }| {
                scores[value] += weights[rule] * gain as f64
            });
            case.forbidden.iter().for_each(|&value| scores[value] = f64::NEG_INFINITY);
            total += times * (scores[case.observed] - normalise(&mut scores));
            for &Gain { value, rule, gain } in &case.gains {
                gradient[rule] +=
                    times * gain as f64 * (f64::from(value == case.observed) - scores[value]);
            }
        }
        (total, gradient)
    }

    pub fn fit(
        &self,
        means: &[f64],
        spread: f64,
        progress: &dyn Progress,
    ) -> Result<WeightFit, Error> {
        // A rule with a million groundings beside one with ten would make a long, narrow valley.
        let mut curvatures = vec![0.0; means.len()];
        for (case, times) in &self.distinct {
            case.gains.iter().for_each(|&Gain { rule, gain, .. }| {
                curvatures[rule] += times * (gain as f64).powi(2) / 4.0
            });
        }
        let scales =
            curvatures.iter().map(|curvature| (curvature + spread.powi(-2)).powf(-0.5)).collect();
        let objective =
            Objective { cases: self, means, spread, scales, progress, last: RefCell::default() };
        progress.begin(MOST_ITERATIONS as usize);
        let start = vec![0.0; means.len()];
        let best = LBFGS::new(MoreThuenteLineSearch::new(), 20)
            .with_tolerance_grad(TOLERANCE)
            .and_then(|solver| {
                let configured = Executor::new(&objective, solver)
                    .configure(|state| state.param(start.clone()).max_iters(MOST_ITERATIONS));
                Ok(configured.run()?.state.get_best_param().cloned())
            });
        progress.check()?;
        let best = best.map_err(|error| Error::Learning(error.to_string()))?.unwrap_or(start);
        let weights = objective.weights(&best);
        Ok(WeightFit {
            informed: curvatures.iter().map(|&curvature| curvature > 0.0).collect(),
            log_likelihood: self.evaluate(&weights).0,
            converged: objective.at(&best)?.1.iter().all(|slope| slope.abs() < 1e3 * TOLERANCE),
            weights,
        })
    }
}

/// What L-BFGS minimises, over each weight's scaled distance from its prior mean.
struct Objective<'a> {
    cases: &'a Cases,
    means: &'a [f64],
    spread: f64,
    scales: Vec<f64>,
    progress: &'a dyn Progress,
    /// The solver asks for the cost and the gradient at one point separately.
    last: RefCell<Option<(Vec<f64>, Slope)>>,
}

/// A cost and its gradient.
type Slope = (f64, Vec<f64>);

impl Objective<'_> {
    fn weights(&self, point: &[f64]) -> Vec<f64> {
        (0..point.len()).map(|at| self.means[at] + self.scales[at] * point[at]).collect()
    }

    fn at(&self, point: &[f64]) -> Result<Slope, Error> {
        self.progress.check()?;
        if let Some((_, slope)) = self.last.borrow().as_ref().filter(|(last, _)| last == point) {
            return Ok(slope.clone());
        }
        self.progress.advance(1);
        let (likelihood, mut gradient) = self.cases.evaluate(&self.weights(point));
        let mut cost = -likelihood;
        for ((slope, scale), position) in gradient.iter_mut().zip(&self.scales).zip(point) {
            let deviations = scale * position / self.spread;
            cost += deviations * deviations / 2.0;
            *slope = scale * (deviations / self.spread - *slope);
        }
        self.last.replace(Some((point.to_vec(), (cost, gradient.clone()))));
        Ok((cost, gradient))
    }
}

impl CostFunction for &Objective<'_> {
    type Param = Vec<f64>;
    type Output = f64;

    fn cost(&self, point: &Vec<f64>) -> Result<f64, argmin::core::Error> {
        Ok(self.at(point)?.0)
    }
}

impl Gradient for &Objective<'_> {
    type Param = Vec<f64>;
    type Gradient = Vec<f64>;

    fn gradient(&self, point: &Vec<f64>) -> Result<Vec<f64>, argmin::core::Error> {
        Ok(self.at(point)?.1)
    }
}
