//! Fitting some of a model's weights to labelled answers, where the rest of each world is unknown.
//!
//! The slope of an atom's log-odds in a weight is how many more of the rule's groundings hold when
//! the atom does, which explaining it yields. With those slopes the problem is a logistic
//! regression; it is solved, and the slopes are taken again (Gauss-Newton).

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::{LogicError, Model, Premises};
use crate::model::Control;
use crate::model::rules::GroundAtom;

const ROUNDS: usize = 5;
const SWEEPS: usize = 300;
/// A step of the weights that is too small to be worth another round.
const SETTLED: f64 = 0.02;
/// A label that the model denies by more log-odds is settled by the count of votes or by a hard
/// rule. No fair change of weights would reach it, and it would only drag them.
const OUT_OF_REACH: f64 = 12.0;

/// Some premises, and whether one of several claims that exclude each other should follow.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Lesson {
    pub premises: Premises,
    pub claims: Vec<GroundAtom>,
}

/// A weight that may move, with a Gaussian prior around the one written.
#[derive(Clone, Copy)]
pub struct Freedom {
    pub rule: usize,
    /// The standard deviation of its effect on a typical lesson's log-odds.
    pub spread: f64,
}

/// A lesson's log-odds near some weights.
#[derive(Clone)]
struct Tangent {
    log_odds: f64,
    /// One for each free weight.
    slopes: Vec<f64>,
}

fn logistic(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}

/// How surprising a label is.
pub fn log_loss(log_odds: f64, holds: bool) -> f64 {
    let against = if holds { -log_odds } else { log_odds };
    against.max(0.0) + (-against.abs()).exp().ln_1p()
}

impl Model {
    fn tangent(
        &self,
        lesson: &Lesson,
        free: &[Freedom],
        control: &Control,
    ) -> Result<Tangent, LogicError> {
        self.infer(&lesson.premises, 0, control, |beliefs| {
            let (mut total, mut slopes) = (0.0, vec![0.0; free.len()]);
            for claim in &lesson.claims {
                let chance = beliefs.probability(&claim.predicate, &claim.words());
                total += chance;
                let bears = !free.is_empty() && chance * (1.0 - chance) > 1e-9;
                for (rule, groundings) in bears.then(|| beliefs.slopes(claim)).into_iter().flatten()
                {
                    let Some(at) = free.iter().position(|it| it.rule == rule) else { continue };
                    slopes[at] += chance * (1.0 - chance) * groundings;
                }
            }
            let total = total.clamp(1e-12, 1.0 - 1e-12);
            slopes.iter_mut().for_each(|slope| *slope /= total * (1.0 - total));
            Tangent { log_odds: (total / (1.0 - total)).ln(), slopes }
        })
    }

    pub fn log_odds(&self, lesson: &Lesson, control: &Control) -> Result<f64, LogicError> {
        Ok(self.tangent(lesson, &[], control)?.log_odds)
    }

    /// Whether weights could teach it this label.
    pub fn can_learn(log_odds: f64, holds: bool) -> bool {
        log_loss(log_odds, holds) < OUT_OF_REACH
    }

    /// The model with the most probable weights, given each lesson's label.
    pub fn refitted(
        &self,
        lessons: &[(&Lesson, bool)],
        free: &[Freedom],
        control: &Control,
    ) -> Result<Self, LogicError> {
        let moved = |shifts: &[f64]| {
            self.shifted(free.iter().map(|it| it.rule).zip(shifts.iter().copied()))
        };
        let tangents = |shifts: &[f64]| -> Result<Vec<_>, LogicError> {
            let model = moved(shifts);
            lessons.par_iter().map(|(lesson, _)| model.tangent(lesson, free, control)).collect()
        };
        let mut shifts = vec![0.0; free.len()];
        let mut near = tangents(&shifts)?;
        let labels: Vec<_> = lessons.iter().map(|lesson| lesson.1).collect();
        // A rule with a grounding for each peer must move less than one that holds once.
        let precision = |(at, freedom): (usize, &Freedom)| {
            let squares = near.iter().map(|it| it.slopes[at].powi(2));
            (squares.sum::<f64>() / near.len().max(1) as f64).max(1.0) / freedom.spread.powi(2)
        };
        let precisions: Vec<_> = free.iter().enumerate().map(precision).collect();
        let cost = |shifts: &[f64], near: &[Tangent]| {
            let prior = shifts
                .iter()
                .zip(&precisions)
                .map(|(shift, precision)| precision * shift * shift / 2.0);
            prior
                .chain(near.iter().zip(&labels).map(|(it, &holds)| log_loss(it.log_odds, holds)))
                .sum::<f64>()
        };

        let mut reach = 1.0;
        for _ in 0..ROUNDS {
            let aim = regress(&near, &labels, &shifts, &precisions);
            let next: Vec<_> =
                shifts.iter().zip(aim).map(|(from, to)| from + reach * (to - from)).collect();
            if shifts.iter().zip(&next).all(|(from, to)| (from - to).abs() < SETTLED) {
                break;
            }
            let there = tangents(&next)?;
            match cost(&next, &there) < cost(&shifts, &near) {
                true => (shifts, near) = (next, there),
                false => reach /= 2.0,
            }
        }
        Ok(moved(&shifts))
    }
}

/// Logistic regression on the tangents at `start`, by Newton steps in one weight at a time.
fn regress(near: &[Tangent], labels: &[bool], start: &[f64], precisions: &[f64]) -> Vec<f64> {
    let mut odds: Vec<_> = near.iter().map(|it| it.log_odds).collect();
    let mut shifts = start.to_vec();
    for _ in 0..SWEEPS {
        let mut longest = 0.0f64;
        for (at, shift) in shifts.iter_mut().enumerate() {
            let (mut slope, mut curvature, mut steepest) =
                (precisions[at] * *shift, precisions[at], 1.0f64);
            for lesson in (0..near.len()).filter(|&lesson| near[lesson].slopes[at] != 0.0) {
                let (chance, gain) = (logistic(odds[lesson]), near[lesson].slopes[at]);
                slope += (chance - f64::from(labels[lesson])) * gain;
                curvature += chance * (1.0 - chance) * gain * gain;
                steepest = steepest.max(gain.abs());
            }
            // Where the loss is nearly straight, a whole step would overshoot.
            let step = (-slope / curvature).clamp(-1.0 / steepest, 1.0 / steepest);
            odds.iter_mut().zip(near).for_each(|(odds, it)| *odds += step * it.slopes[at]);
            *shift += step;
            longest = longest.max(step.abs());
        }
        if longest < 1e-4 {
            break;
        }
    }
    shifts
}
