//! Forecasting a series, after GcpForecaster and the Network Weather Service.
//!
//! A bank of simple predictors runs side by side. Each is scored on its recent errors at each
//! horizon, and the forecast is a blend in which the best of them count for nearly all.

mod predictors;
mod rhythm;
mod rise;
mod score;
mod series;
pub mod table;
#[cfg(test)]
mod tests;
mod times;

use std::ops::RangeInclusive;
use std::str::FromStr;

use jiff::{SignedDuration, Span, SpanRelativeTo};

pub use rhythm::DAYS;
pub use rise::Rise;
pub use series::Series;

/// The share of values that a band should hold.
pub const COVERAGE: f64 = 0.9;
pub const STEP_LIMIT: usize = 10_000;

/// What is expected of one step to come.
#[derive(Clone, Debug, PartialEq)]
pub struct Forecast {
    pub value: f64,
    /// Unknown until there are errors to go by.
    pub band: Option<RangeInclusive<f64>>,
    /// Unknown where the series is too short to have tried this horizon.
    pub errors: Option<MeanErrors>,
}

/// How far recent forecasts at one horizon were off, and how far the last value would have been.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct MeanErrors {
    pub own: f64,
    pub last_value: f64,
}

impl Forecast {
    /// For a quantity that cannot pass `most`.
    pub fn capped(&self, most: f64) -> Self {
        let band = self.band.as_ref().map(|band| band.start().min(most)..=band.end().min(most));
        Self { value: self.value.min(most), band, errors: self.errors }
    }
}

/// How far to look ahead.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Horizon {
    Steps(usize),
    Time(SignedDuration),
}

/// A horizon that is neither steps nor a time.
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
    /// In steps of this length. A time needs one, and may come to more than `STEP_LIMIT`.
    pub fn steps(self, step: Option<SignedDuration>) -> Option<usize> {
        match self {
            Self::Steps(steps) => Some(steps),
            // Samples that are a moment early must not add a step.
            Self::Time(time) => Some(((time.div_duration_f64(step?) - 0.1).ceil() as usize).max(1)),
        }
    }
}
