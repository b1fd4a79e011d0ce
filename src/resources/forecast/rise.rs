//! Whether a node is warming steadily, and when it would reach its limit.

use std::fmt::{self, Display};

use jiff::{SignedDuration, Timestamp};

use crate::model::median;
use crate::model::text::age;

/// The stretches, in minutes, in which a rise is looked for. The shortest that shows one counts.
const WINDOWS: [f64; 4] = [4.0, 12.0, 28.0, 60.0];
/// Sensors read whole degrees, and flicker by one.
const LEAST_RISE: f64 = 3.0;
/// A job's warming is steep and then over. A steady rise keeps this share of its pace throughout.
const STEADY: f64 = 0.5;
/// A rise is followed for at most this many times as long as it has been watched.
const REACH: f64 = 12.0;

/// A steady rise in a node's temperature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Rise {
    pub celsius_per_minute: f64,
    pub limit: f64,
    /// At this rate, from the last reading. Zero once the limit is reached.
    pub to_limit: SignedDuration,
}

impl Rise {
    /// How much of the past counts.
    pub const PAST: SignedDuration = SignedDuration::from_hours(1);

    /// Of temperatures, oldest first.
    pub fn of(points: &[(Timestamp, f64)], limit: f64) -> Option<Self> {
        WINDOWS.into_iter().find_map(|window| Self::within(points, window, limit))
    }

    fn within(points: &[(Timestamp, f64)], window: f64, limit: f64) -> Option<Self> {
        let &(end, last) = points.last()?;
        let ago = |time: Timestamp| end.duration_since(time).as_secs_f64() / 60.0;
        // The middle of each quarter, newest first: how long ago, and how warm.
        let middle = |quarter: f64| {
            let edge =
                |quarters: f64| points.partition_point(|it| ago(it.0) >= quarters * window / 4.0);
            let own = &points[edge(quarter + 1.0)..edge(quarter)];
            median(own.iter().map(|it| ago(it.0))).zip(median(own.iter().map(|it| it.1)))
        };
        let middles = [middle(0.0)?, middle(1.0)?, middle(2.0)?, middle(3.0)?];
        let pace = |later: usize, earlier: usize| {
            (middles[later].1 - middles[earlier].1) / (middles[earlier].0 - middles[later].0)
        };
        let (whole, rate) = (pace(0, 3), pace(0, 2));
        let is_steady = middles[0].1 - middles[3].1 >= LEAST_RISE
            && (0..3).all(|at| pace(at, at + 1) >= STEADY * whole)
            && last >= middles[0].1 - 1.0;
        let minutes = ((limit - last) / rate).max(0.0);
        let to_limit = SignedDuration::from_secs((60.0 * minutes) as i64);
        (is_steady && minutes <= REACH * window).then_some(Self {
            celsius_per_minute: rate,
            limit,
            to_limit,
        })
    }
}

impl Display for Rise {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let Self { celsius_per_minute: rate, limit, to_limit } = self;
        let decimals = if *rate < 0.1 { 2 } else { 1 };
        write!(out, "rising {rate:.decimals$}°C/min")?;
        match to_limit.as_secs() {
            0 => write!(out, ", and at its {limit:.0}°C limit"),
            seconds => {
                write!(out, ", which would reach its {limit:.0}°C limit in {}", age(seconds))
            }
        }
    }
}
