//! How well each predictor has done at one horizon, and the forecast that follows from it.
//!
//! A forecast is judged only once its time has come, so scores and bands never see the future.

use std::collections::{BTreeMap, VecDeque};

use super::predictors::{BANK, DAILY, Guesses, Predictors, TRENDING};
use super::{COVERAGE, MeanErrors};

/// A predictor with 2% more error than the best has half its say.
const SHARPNESS: i32 = 32;
/// The errors that a band is read from, unless eight horizons are more.
const ERRORS: usize = 256;
/// Fewer errors than this give no band.
const FEWEST_ERRORS: usize = 5;
/// What departures of one size can have to their credit or their debt, so that either can be undone.
const MOST_CREDIT: f64 = 8.0;
/// Trends and rhythms need no credit once they have more than this share of the say.
const PROVEN: f64 = 0.7;

/// A forecast whose time has not come.
struct Pending {
    due: usize,
    guesses: Guesses,
    blend: f64,
    forecast: f64,
}

/// The record of the predictors at one horizon.
pub struct Score {
    pub ahead: usize,
    /// How much of an error is left after a step.
    kept: f64,
    errors: [f64; BANK],
    /// By the power of two of its size, how often a departure from the last value has paid.
    credit: BTreeMap<i32, f64>,
    pending: VecDeque<Pending>,
    /// Newest first: the error of the forecast, and that of the last value.
    judged: VecDeque<[f64; 2]>,
}

fn size(departure: f64) -> i32 {
    departure.abs().log2().floor().max(-400.0) as i32
}

impl Score {
    pub fn new(ahead: usize) -> Self {
        // Errors that overlap say much the same, so a far horizon needs a longer memory.
        let memory = (30.0 * (ahead as f64).powf(0.6)).max(100.0);
        let (credit, pending, judged) = Default::default();
        Self { ahead, kept: 1.0 - 1.0 / memory, errors: [0.0; _], credit, pending, judged }
    }

    /// Judges the forecast that was made of step `now`, whose value the predictors have just seen,
    /// and makes the next.
    pub fn advance(&mut self, now: usize, value: f64, predictors: &Predictors) -> f64 {
        while let Some(made) = self.pending.pop_front_if(|it| it.due <= now) {
            if made.due == now {
                self.judge(&made, value, predictors.has_seen_two_days());
            }
        }
        let guesses = predictors.guesses(self.ahead);
        let (blend, forecast) = self.combine(&guesses, predictors);
        self.pending.push_back(Pending { due: now + self.ahead, guesses, blend, forecast });
        forecast
    }

    fn judge(&mut self, made: &Pending, came: f64, is_long: bool) {
        for (error, guess) in self.errors.iter_mut().zip(made.guesses) {
            *error = self.kept * *error + (came - guess).abs();
        }
        let (departure, of_last) = (made.blend - made.guesses[0], (came - made.guesses[0]).abs());
        if departure != 0.0 {
            // One event fills a whole horizon of trials, and a short series has seen few events.
            let overlap = if is_long { (self.ahead as f64).sqrt() } else { self.ahead as f64 };
            let paid = (of_last - (came - made.blend).abs()) / departure.abs() / overlap;
            let credit = self.credit.entry(size(departure)).or_default();
            *credit = (*credit + paid).clamp(-MOST_CREDIT, MOST_CREDIT);
        }
        self.judged.truncate(ERRORS.max(8 * self.ahead) - 1);
        self.judged.push_front([(came - made.forecast).abs(), of_last]);
    }

    /// The blend of the guesses, and the forecast: as much of the way from the last value to the
    /// blend as has paid before. Smoothing wins while a node's heat only flickers, but must not be
    /// believed when a job has just begun.
    pub fn combine(&self, guesses: &Guesses, predictors: &Predictors) -> (f64, f64) {
        let least = self.errors.into_iter().fold(f64::INFINITY, f64::min);
        let says =
            self.errors.map(|it| if it == least { 1.0 } else { (least / it).powi(SHARPNESS) });
        let (last, all) = (guesses[0], says.iter().sum::<f64>());
        // As offsets, so that predictors which agree give exactly their value.
        let departure =
            says.iter().zip(guesses).map(|(say, it)| say * (it - last)).sum::<f64>() / all;

        let size = size(departure);
        let credit: f64 = self.credit.range(size - 1..=size + 2).map(|(_, credit)| credit).sum();
        let daily = if predictors.has_seen_two_days() { &says[DAILY] } else { &[] };
        let share = says[TRENDING].iter().chain(daily).sum::<f64>() / all;
        let trust = ((credit - 1.0) / 2.0).max((share - PROVEN) / (1.0 - PROVEN));
        (last + departure, last + trust.clamp(0.0, 1.0) * departure)
    }

    /// The error that recent forecasts stayed within, nine times in ten.
    pub fn margin(&self) -> Option<f64> {
        let mut errors: Vec<_> = self.judged.iter().map(|it| it[0]).collect();
        let rank = (((errors.len() + 1) as f64 * COVERAGE).ceil() as usize).min(errors.len());
        (errors.len() >= FEWEST_ERRORS)
            .then(|| *errors.select_nth_unstable_by(rank - 1, f64::total_cmp).1)
    }

    pub fn mean_errors(&self) -> Option<MeanErrors> {
        let count = self.judged.len();
        let mean = |of: usize| self.judged.iter().map(|it| it[of]).sum::<f64>() / count as f64;
        (count >= FEWEST_ERRORS).then(|| MeanErrors { own: mean(0), last_value: mean(1) })
    }
}
