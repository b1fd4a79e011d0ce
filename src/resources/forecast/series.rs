//! Values at even steps of time, and their forecasts.

use jiff::{SignedDuration, Timestamp};

use super::Forecast;
use super::predictors::Predictors;
use super::score::Score;
use crate::model::median;

const DAY: SignedDuration = SignedDuration::from_hours(24);
/// The horizons at which predictors are scored. Any other goes by the next that is further.
const HORIZONS: [usize; 23] = [
    1, 2, 3, 4, 6, 8, 12, 16, 24, 36, 48, 72, 96, 144, 200, 288, 480, 720, 1_440, 2_016, 3_600,
    6_000, 10_000,
];
/// Beyond one step, only the end of a series is scored: this much, and two horizons.
const SCORED: usize = 8_192;
/// The newest gaps between times, of which a step is the median.
const GAPS: usize = 256;
/// Gaps are kept open up to this many steps, and four for each value.
const EMPTY_STEPS: usize = 20_000;

/// A value or a gap for each step, oldest first. Without a step's length, a day is sought in the values.
pub struct Series {
    values: Vec<Option<f64>>,
    pub step: Option<SignedDuration>,
}

impl Series {
    pub fn new(values: Vec<Option<f64>>, step: Option<SignedDuration>) -> Self {
        Self { values, step }
    }

    /// A step for each value, and empty ones where the times skip, so that an outage does not shift
    /// the day. Also gives each value's step.
    pub fn timed(seconds: &[Option<f64>], values: &[Option<f64>]) -> (Self, Vec<usize>) {
        let gaps = || seconds.windows(2).map(|pair| Some(pair[1]? - pair[0]?));
        let usual = median(gaps().rev().flatten().filter(|&gap| gap > 0.0).take(GAPS));
        let step = usual.and_then(|it| SignedDuration::try_from_secs_f64(it).ok());
        let strides = gaps().map(|gap| gap.zip(usual).map_or(1, |(a, b)| (a / b).round() as usize));
        let mut places = Vec::from_iter(values.first().map(|_| 0_usize));
        for (at, stride) in strides.enumerate() {
            places.push(places[at].saturating_add(stride.max(1)));
        }
        if places.last() > Some(&(EMPTY_STEPS + 4 * values.len())) {
            places = (0..values.len()).collect();
        }
        let mut spread = vec![None; places.last().map_or(0, |last| last + 1)];
        places.iter().zip(values).for_each(|(&place, &value)| spread[place] = value);
        (Self::new(spread, step.filter(|it| it.is_positive())), places)
    }

    /// Of samples, oldest first.
    pub fn of(points: &[(Timestamp, f64)]) -> Self {
        let row = |&(time, value): &(Timestamp, f64)| {
            (Some(time.as_duration().as_secs_f64()), Some(value))
        };
        let (seconds, values): (Vec<_>, Vec<_>) = points.iter().map(row).unzip();
        Self::timed(&seconds, &values).0
    }

    /// Of the samples that lie nearest to whole steps before the last.
    pub fn every(step: SignedDuration, points: &[(Timestamp, f64)]) -> Self {
        let mut nearest: Vec<Option<(f64, f64)>> = Vec::new();
        for &(time, value) in points {
            let ago = points[points.len() - 1].0.duration_since(time).div_duration_f64(step);
            let (at, off) = (ago.round() as usize, (ago - ago.round()).abs());
            nearest.resize(nearest.len().max(at + 1), None);
            if nearest[at].is_none_or(|(other, _)| off <= other) {
                nearest[at] = Some((off, value));
            }
        }
        Self::new(nearest.into_iter().rev().map(|it| Some(it?.1)).collect(), Some(step))
    }

    /// Runs the predictors through the series. `made` is told each forecast of the next step, and when.
    fn run(
        &self,
        scores: &mut [Score],
        mut made: impl FnMut(usize, f64),
    ) -> Option<Predictors<'_>> {
        let first = self.values.iter().flatten().next()?;
        let day = self.step.map(|step| DAY.div_duration_f64(step));
        let mut predictors = Predictors::new(&self.values, day, *first);
        for (now, value) in self.values.iter().enumerate() {
            predictors.advance();
            let Some(value) = *value else { continue };
            for score in &mut *scores {
                if score.ahead == 1 {
                    made(now, score.advance(now, value, &predictors));
                } else if self.values.len() - now <= SCORED + 2 * score.ahead {
                    score.advance(now, value, &predictors);
                }
            }
        }
        Some(predictors)
    }

    /// What was expected of the next step after each one. Through a gap, the last forecast stands.
    pub fn backtest(&self) -> Vec<Option<f64>> {
        let (mut made, floor) = (Vec::new(), self.floors());
        self.run(&mut [Score::new(1)], |now, forecast| {
            made.resize(now, made.last().copied().flatten());
            made.push(Some(forecast.max(floor(now))));
        });
        made.resize(self.values.len(), made.last().copied().flatten());
        made
    }

    /// The least that can be forecast after each step: what has never been negative is taken to stay so.
    fn floors(&self) -> impl Fn(usize) -> f64 {
        let negative = self.values.iter().position(|it| it.is_some_and(|value| value < 0.0));
        move |now| if negative.is_some_and(|at| at <= now) { f64::NEG_INFINITY } else { 0.0 }
    }

    /// What the next value will be, unless the last was the start of something new.
    pub fn usual(&self) -> Option<f64> {
        let mut scores = [Score::new(1)];
        let predictors = self.run(&mut scores, |_, _| ())?;
        let (blend, _) = scores[0].combine(&predictors.guesses(1), &predictors);
        Some(blend.max(self.floors()(self.values.len())))
    }

    /// A forecast for each of these steps after the last, in rising order; none without a value.
    pub fn ahead(&self, steps: &[usize]) -> Vec<Forecast> {
        let length = self.values.len();
        let tried = &HORIZONS[..HORIZONS.partition_point(|it| 2 * it <= length).max(1)];
        let horizon =
            |step: &usize| tried[tried.partition_point(|it| it < step).min(tried.len() - 1)];
        let mut horizons: Vec<_> = [1].into_iter().chain(steps.iter().map(horizon)).collect();
        horizons.dedup();
        let mut scores: Vec<_> = horizons.into_iter().map(Score::new).collect();
        let mut next = 0.0;
        let Some(predictors) = self.run(&mut scores, |_, made| next = made) else {
            return Vec::new();
        };

        let records: Vec<_> = scores.iter().map(|it| (it, it.margin(), it.mean_errors())).collect();
        let floor = self.floors()(length);
        let forecast = |&step: &usize| {
            // A horizon that gaps have left untried goes by a nearer one.
            let nearer = records.iter().filter(|(score, ..)| score.ahead <= horizon(&step));
            let &(score, margin, errors) =
                nearer.rev().find(|it| it.1.is_some()).unwrap_or(&records[0]);
            let value = if step == 1 {
                next
            } else {
                score.combine(&predictors.guesses(step), &predictors).1
            };
            // Further ahead than the past can vouch for, the band widens as a random walk's would.
            let margin = margin.map(|it| it * (step as f64 / score.ahead as f64).max(1.0).sqrt());
            let value = value.max(floor);
            let band = margin.map(|margin| (value - margin).max(floor)..=value + margin);
            Forecast { value, band, errors: errors.filter(|_| step <= score.ahead) }
        };
        steps.iter().map(forecast).collect()
    }
}
