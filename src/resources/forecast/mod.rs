//! Forecasting a series in constant memory, after GcpForecaster and the Network Weather Service.
//!
//! A bank of simple predictors runs side by side. Each is scored on its recent errors, and the
//! forecast is a blend in which the best of them count for nearly all.

pub mod table;
#[cfg(test)]
mod tests;
mod times;

use std::collections::VecDeque;
use std::str::FromStr;

use crate::model::median;
use jiff::{SignedDuration, Span, SpanRelativeTo, Timestamp};

const GAINS: [f64; 11] = [1.0, 0.9, 0.75, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02];
/// Medians shrug off the spikes that smoothing chases.
const WINDOWS: [usize; 4] = [3, 5, 11, 31];
/// Timers give load a rhythm. Each of these predicts the median of the values whole periods ago.
const PERIODS: [usize; 7] = [2, 3, 4, 5, 6, 10, 12];
const CYCLES: usize = 5;
/// The predictors of a level, which holds for any step ahead: the last has a gain of its own making.
const LEVELS: usize = GAINS.len() + WINDOWS.len() + 1;
const BANK: usize = LEVELS + PERIODS.len();

/// How much of a predictor's score is left after a step.
const MEMORY: f64 = 0.99;
/// A predictor with 4% more error than the best has half its say.
const SHARPNESS: i32 = 16;
/// The gain with which Trigg and Leach follow the error.
const TRACKING: f64 = 0.2;

/// Values kept for the medians and the band.
const KEPT: usize = 256;
/// The share of values that a band should hold.
pub const COVERAGE: f64 = 0.9;
/// Fewer errors than this give no band.
const FEWEST_ERRORS: usize = 5;
pub const STEP_LIMIT: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Forecast {
    pub value: f64,
    /// Low and high; unknown until there are errors to go by.
    pub band: Option<(f64, f64)>,
}

#[derive(Clone, Debug, Default)]
pub struct Forecaster {
    guesses: [f64; BANK],
    errors: [f64; BANK],
    /// The dynamic predictor's smoothed error, with its sign and without.
    tracked: (f64, f64),
    /// Newest first: each value, and the forecast of the next one and of the level that followed it.
    past: VecDeque<[f64; 3]>,
}

impl Forecaster {
    pub fn observe(&mut self, value: f64) {
        if self.past.is_empty() {
            self.guesses = [value; BANK];
        }
        for (error, guess) in self.errors.iter_mut().zip(self.guesses) {
            *error = MEMORY * *error + (value - guess).abs();
        }
        self.past.truncate(KEPT - 1);
        self.past.push_front([value; 3]);

        for (guess, gain) in self.guesses.iter_mut().zip(GAINS) {
            *guess += gain * (value - *guess);
        }
        let values = || self.past.iter().map(|past| past[0]);
        for (guess, window) in self.guesses[GAINS.len()..].iter_mut().zip(WINDOWS) {
            *guess = median(values().take(window)).unwrap_or(value);
        }
        for (guess, period) in self.guesses[LEVELS..].iter_mut().zip(PERIODS) {
            let in_phase = values().skip(period - 1).step_by(period).take(CYCLES);
            *guess = median(in_phase).unwrap_or(value);
        }
        // Dynamic smoothing: the gain rises towards 1 while the errors keep one sign.
        let (dynamic, (bias, size)) = (&mut self.guesses[LEVELS - 1], &mut self.tracked);
        let error = value - *dynamic;
        *bias += TRACKING * (error - *bias);
        *size += TRACKING * (error.abs() - *size);
        *dynamic += if *size > 0.0 { bias.abs() / *size * error } else { 0.0 };

        self.past[0] = [value, self.blend(BANK), self.blend(LEVELS)];
    }

    /// Observes a series with gaps. Gives what was forecast for each place, and the mean error.
    pub fn backtest(&mut self, values: &[Option<f64>]) -> (Vec<Option<f64>>, Option<f64>) {
        let (mut forecasts, mut errors) = (Vec::new(), Vec::new());
        for &value in values {
            let forecast = self.next_value();
            forecasts.push(forecast);
            errors.extend(value.zip(forecast).map(|(value, forecast)| (value - forecast).abs()));
            value.into_iter().for_each(|value| self.observe(value));
        }
        (forecasts, (!errors.is_empty()).then(|| errors.iter().sum::<f64>() / errors.len() as f64))
    }

    /// Of the first `members` predictors.
    fn blend(&self, members: usize) -> f64 {
        let errors = &self.errors[..members];
        let least = errors.iter().copied().fold(f64::INFINITY, f64::min);
        let (last, mut sum, mut weights) = (self.guesses[0], 0.0, 0.0);
        for (&error, guess) in errors.iter().zip(self.guesses) {
            let weight = if error == least { 1.0 } else { (least / error).powi(SHARPNESS) };
            // As offsets, so that predictors which agree give exactly their value.
            sum += weight * (guess - last);
            weights += weight;
        }
        last + sum / weights
    }

    /// The next value, once there has been one.
    pub fn next_value(&self) -> Option<f64> {
        self.past.front().map(|past| past[1])
    }

    /// The error that recent forecasts of `steps` ahead stayed within, nine times in ten.
    fn margin(&self, steps: usize) -> Option<f64> {
        let made = self.past.iter().skip(steps).map(|past| past[steps.min(2)]);
        let mut errors: Vec<_> =
            self.past.iter().zip(made).map(|(came, made)| (came[0] - made).abs()).collect();
        let rank = ((errors.len() + 1) as f64 * COVERAGE).ceil() as usize;
        let rank = rank.min(errors.len());
        (errors.len() >= FEWEST_ERRORS)
            .then(|| *errors.select_nth_unstable_by(rank - 1, f64::total_cmp).1)
    }

    /// A forecast for each of the next `steps`; none before the first value.
    pub fn ahead(&self, steps: usize) -> Vec<Forecast> {
        let Some(newest) = self.past.front() else { return Vec::new() };
        let never_negative = self.past.iter().all(|past| past[0] >= 0.0);
        let floor = if never_negative { 0.0 } else { f64::NEG_INFINITY };
        let mut known: Option<(usize, f64)> = None;
        let forecast = |step: usize| {
            if let Some(margin) = (2 * step <= self.past.len()).then(|| self.margin(step)).flatten()
            {
                known = Some((step, known.map_or(margin, |(_, nearer)| margin.max(nearer))));
            }
            // Further ahead than the past can vouch for, the band widens as a random walk's would.
            let margin = known.map(|(at, margin)| margin * (step as f64 / at as f64).sqrt());
            let value = newest[step.min(2)];
            let band =
                margin.map(|margin| ((value - margin).max(floor).min(value), value + margin));
            Forecast { value, band }
        };
        (1..=steps).map(forecast).collect()
    }
}

impl FromIterator<f64> for Forecaster {
    fn from_iter<I: IntoIterator<Item = f64>>(values: I) -> Self {
        let mut forecaster = Self::default();
        values.into_iter().for_each(|value| forecaster.observe(value));
        forecaster
    }
}

/// How far to look ahead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Horizon {
    Steps(usize),
    Time(SignedDuration),
}

#[derive(Debug, thiserror::Error)]
#[error("give a number of steps from 1 to {STEP_LIMIT}, or a time such as 30m, 2h or 1d")]
pub struct BadHorizon;

impl FromStr for Horizon {
    type Err = BadHorizon;

    fn from_str(text: &str) -> Result<Self, BadHorizon> {
        if let Ok(steps) = text.trim().parse() {
            return (1..=STEP_LIMIT)
                .contains(&steps)
                .then_some(Self::Steps(steps))
                .ok_or(BadHorizon);
        }
        let span = text.trim().to_lowercase().parse::<Span>();
        let time = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
        time.ok().filter(|time| time.is_positive()).map(Self::Time).ok_or(BadHorizon)
    }
}

impl Horizon {
    /// For a series with these times, of which a step is the usual gap.
    pub fn steps(self, times: &[Timestamp]) -> usize {
        let time = match self {
            Self::Steps(steps) => return steps,
            Self::Time(time) => time,
        };
        let gaps = times.windows(2).rev().take(KEPT);
        let gap = median(gaps.map(|pair| pair[1].duration_since(pair[0]).as_secs_f64()));
        gap.map_or(1, |gap| ((time.as_secs_f64() / gap).ceil() as usize).clamp(1, STEP_LIMIT))
    }
}
