//! Daily and weekly rhythms: what the same time of day has brought before.
//!
//! No calendar is needed. A week ago tells what kind of day is coming, so any weekend in any time
//! zone is learnt.

use smallvec::SmallVec;

use crate::model::median;

/// How far back a rhythm is read, in days.
pub const DAYS: usize = 28;
pub const PROFILES: usize = 7;
/// A day of the same kind is off by at most this share of the spread between days.
const ALIKE: f64 = 0.3;
/// Days are compared over this share of a day, to either side of the time in question.
const COMPARED: f64 = 1.0 / 12.0;
/// A smooth profile takes the mean over this share of a day to either side.
const SMOOTHED: f64 = 1.0 / 48.0;
/// The steps in a day that are tried on a series without times: from an hour to a minute each.
const USUAL_DAYS: [usize; 7] = [24, 48, 96, 144, 288, 720, 1_440];

/// One earlier day, at the time of day in question.
struct Day {
    ago: usize,
    value: f64,
    smooth: f64,
    kind: f64,
}

/// A series as the days that it has had so far.
pub struct Days<'a> {
    values: &'a [Option<f64>],
    /// The sum and the number of the known values before each step, up to the present. The sums are
    /// of offsets from `base`, so that a steady series stays exact.
    sums: Vec<(f64, u32)>,
    base: f64,
    /// In steps.
    length: Option<f64>,
    /// For each of `USUAL_DAYS`, how far values have been from those a day and half a day before.
    distances: [[f64; 2]; USUAL_DAYS.len()],
}

impl<'a> Days<'a> {
    pub fn new(values: &'a [Option<f64>], length: Option<f64>) -> Self {
        let base = values.iter().flatten().copied().next().unwrap_or(0.0);
        Self { values, sums: vec![(0.0, 0)], base, length, distances: Default::default() }
    }

    fn seen(&self) -> usize {
        self.sums.len() - 1
    }

    pub fn advance(&mut self) {
        let now = self.seen();
        let ((sum, known), value) = (self.sums[now], self.values[now]);
        self.sums.push(value.map_or((sum, known), |value| (sum + (value - self.base), known + 1)));
        let Some(value) = value.filter(|_| self.length.is_none()) else { return };
        for ([whole, half], day) in self.distances.iter_mut().zip(USUAL_DAYS) {
            let before = |steps| self.values[now.checked_sub(steps)?];
            if let Some((day_ago, half_ago)) = before(day).zip(before(day / 2)) {
                *whole += (value - day_ago).abs();
                *half += (value - half_ago).abs();
            }
        }
    }

    /// Where no times tell, a day is the shortest lag at which values return after having been away.
    pub fn length(&self) -> Option<f64> {
        self.length.or_else(|| {
            let tried = USUAL_DAYS.iter().zip(self.distances);
            let mut tried = tried.filter(|&(day, _)| self.seen() >= day + day / 2);
            tried.find(|(_, [whole, half])| *whole < 0.7 * half).map(|(&day, _)| day as f64)
        })
    }

    fn mean_around(&self, step: usize, reach: f64) -> Option<f64> {
        let reach = reach as usize;
        let from = self.sums[step.saturating_sub(reach)];
        let to = self.sums[(step + reach + 1).min(self.seen())];
        (to.1 > from.1).then(|| self.base + (to.0 - from.0) / f64::from(to.1 - from.1))
    }

    /// What is usual `ahead` steps from now: by yesterday, by the last days, by the same day of
    /// earlier weeks, and by all days of that kind.
    pub fn profiles(&self, ahead: usize) -> [Option<f64>; PROFILES] {
        let Some(length) =
            self.length().filter(|&it| (1.0..=self.seen() as f64 + ahead as f64).contains(&it))
        else {
            return [None; _];
        };
        let nearest = ((ahead as f64 - 0.49) / length).ceil().max(1.0) as usize;
        let day = |ago: usize| {
            let step =
                (self.seen() + ahead).checked_sub(1 + (ago as f64 * length).round() as usize)?;
            let smooth = self.mean_around(step, length * SMOOTHED)?;
            let kind = self.mean_around(step, length * COMPARED)?;
            Some(Day { ago, value: self.values[step].unwrap_or(smooth), smooth, kind })
        };
        let days: SmallVec<[Day; DAYS]> = (nearest..nearest + DAYS).filter_map(day).collect();
        let of_last = |count, of: fn(&Day) -> f64| median(days.iter().take(count).map(of));
        let weeks = || days.iter().filter(|day| day.ago % 7 == 0);

        let kinds = || days.iter().map(|day| day.kind);
        let spread = kinds().fold(f64::MIN, f64::max) - kinds().fold(f64::MAX, f64::min);
        let kind = median(weeks().take(3).map(|day| day.kind));
        let alike = |of: fn(&Day) -> f64| {
            let is_alike =
                |day: &&Day| kind.is_none_or(|it| (day.kind - it).abs() <= ALIKE * spread);
            median(days.iter().filter(is_alike).take(10).map(of)).or(of_last(7, of))
        };
        let (value, smooth) = (|day: &Day| day.value, |day: &Day| day.smooth);
        [
            of_last(1, value),
            of_last(3, value),
            of_last(7, value),
            of_last(7, smooth),
            median(weeks().take(3).map(value)).or(of_last(7, value)),
            alike(value),
            alike(smooth),
        ]
    }
}
