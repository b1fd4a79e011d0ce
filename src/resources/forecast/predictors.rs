//! The bank of simple predictors: levels, damped trends, and rhythms.

use std::ops::Range;

use super::rhythm::{Days, PROFILES};
use crate::model::median;

const GAINS: [f64; 12] = [1.0, 0.9, 0.75, 0.5, 0.4, 0.3, 0.2, 0.15, 0.1, 0.05, 0.02, 0.005];
/// Medians shrug off the spikes that smoothing chases.
const WINDOWS: [usize; 4] = [3, 5, 11, 31];
/// The gain with which Trigg and Leach follow the error.
const TRACKING: f64 = 0.2;
/// After Gardner and McKenzie: the gains of level and slope, and the share of the slope that lasts a step.
const TRENDS: [[f64; 3]; 4] =
    [[0.8, 0.5, 0.8], [0.6, 0.3, 0.97], [0.3, 0.1, 0.995], [0.08, 0.03, 0.9995]];
/// Timers give load a rhythm. Each of these predicts the median of the values whole periods ago.
const PERIODS: [usize; 7] = [2, 3, 4, 5, 6, 10, 12];
const CYCLES: usize = 5;
/// Today may run above or below its profile. These are the gains with which that offset is followed.
const OFFSETS: [f64; 4] = [0.0, 0.02, 0.2, 0.8];

const LEVELS: usize = GAINS.len() + WINDOWS.len() + 1;
/// The places in the bank of the trends, and of the daily and weekly rhythms.
pub const TRENDING: Range<usize> = LEVELS..LEVELS + TRENDS.len();
pub const DAILY: Range<usize> = TRENDING.end + PERIODS.len()..BANK;
pub const BANK: usize = TRENDING.end + PERIODS.len() + PROFILES * OFFSETS.len();

/// What each predictor expects. The first is the last value.
pub type Guesses = [f64; BANK];

#[derive(Clone, Copy)]
struct Trend {
    level: f64,
    slope: f64,
}

/// Smoothing whose gain rises towards 1 while the errors keep one sign.
#[derive(Default)]
struct Dynamic {
    level: f64,
    bias: f64,
    size: f64,
}

/// The state of every predictor, part of the way through a series.
pub struct Predictors<'a> {
    values: &'a [Option<f64>],
    /// How many of them have been seen. No guess reads further.
    seen: usize,
    /// The last values that are known, newest first.
    recent: Vec<f64>,
    smoothed: [f64; GAINS.len()],
    medians: [f64; WINDOWS.len()],
    dynamic: Dynamic,
    trends: [Trend; TRENDS.len()],
    days: Days<'a>,
    /// What the profiles expect of the next step.
    usual: [Option<f64>; PROFILES],
    offsets: [[f64; OFFSETS.len()]; PROFILES],
}

impl<'a> Predictors<'a> {
    /// `day` is in steps. The predictors start from `first`.
    pub fn new(values: &'a [Option<f64>], day: Option<f64>, first: f64) -> Self {
        Self {
            values,
            seen: 0,
            recent: Vec::new(),
            smoothed: [first; _],
            medians: [first; _],
            dynamic: Dynamic { level: first, ..Dynamic::default() },
            trends: [Trend { level: first, slope: 0.0 }; _],
            days: Days::new(values, day),
            usual: [None; _],
            offsets: Default::default(),
        }
    }

    /// Takes in the next step of the series.
    pub fn advance(&mut self) {
        if let Some(value) = self.values[self.seen] {
            self.observe(value);
        }
        self.days.advance();
        self.seen += 1;
        self.usual = self.days.profiles(1);
    }

    /// Whether a day has come round again, so that its rhythm can have been tried.
    pub fn has_seen_two_days(&self) -> bool {
        self.days.length().is_some_and(|day| self.seen as f64 >= 2.0 * day)
    }

    fn observe(&mut self, value: f64) {
        self.recent.truncate(WINDOWS[WINDOWS.len() - 1] - 1);
        self.recent.insert(0, value);
        for (level, gain) in self.smoothed.iter_mut().zip(GAINS) {
            *level += gain * (value - *level);
        }
        self.smoothed[0] = value;
        for (level, window) in self.medians.iter_mut().zip(WINDOWS) {
            *level = median(self.recent.iter().copied().take(window)).unwrap_or(value);
        }

        let Dynamic { level, bias, size } = &mut self.dynamic;
        let error = value - *level;
        *bias += TRACKING * (error - *bias);
        *size += TRACKING * (error.abs() - *size);
        *level += if *size > 0.0 { bias.abs() / *size * error } else { 0.0 };

        for (Trend { level, slope }, [gain, slope_gain, lasts]) in
            self.trends.iter_mut().zip(TRENDS)
        {
            *slope *= lasts;
            let correction = gain * (value - *level - *slope);
            *level += *slope + correction;
            *slope += slope_gain * correction;
        }
        for (offsets, usual) in self.offsets.iter_mut().zip(self.usual) {
            for (offset, gain) in offsets.iter_mut().zip(OFFSETS) {
                *offset += usual.map_or(0.0, |usual| gain * (value - usual - *offset));
            }
        }
    }

    /// Of the value that lies `ahead` steps after the last one seen.
    pub fn guesses(&self, ahead: usize) -> Guesses {
        let last = self.smoothed[0];
        // A slope is followed no further than it has been watched.
        let reach = ahead.min(self.seen) as i32;
        let trends = self.trends.iter().zip(TRENDS).map(|(trend, [.., lasts])| {
            trend.level + trend.slope * lasts * (1.0 - lasts.powi(reach)) / (1.0 - lasts)
        });
        let in_phase = PERIODS.map(|period| {
            let past =
                self.values[..self.seen].iter().rev().skip(period - 1 - (ahead - 1) % period);
            median(past.step_by(period).take(CYCLES).flatten().copied()).unwrap_or(last)
        });
        let usual = if ahead == 1 { self.usual } else { self.days.profiles(ahead) };
        let daily = usual.into_iter().zip(self.offsets).flat_map(|(usual, offsets)| {
            offsets.map(|offset| usual.map_or(last, |it| it + offset))
        });
        let levels = self.smoothed.into_iter().chain(self.medians).chain([self.dynamic.level]);
        let mut all = levels.chain(trends).chain(in_phase).chain(daily);
        std::array::from_fn(|_| all.next().unwrap_or(last))
    }
}
