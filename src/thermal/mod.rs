//! Heat: how each node warms, why some are hot, and where jobs should go.
//!
//! `trace` holds a node's past, and `profile` fits a curve of load to it. `series` sets its heat
//! beside its watts, and `compare` finds its `standing` among its `peers` and against that past.
//! `signs` names what stands out, `rules` weighs the signs, and `survey` gathers the verdicts into
//! `incident`s. `unknown` says what could not be judged. `place` builds on a survey.

mod compare;
mod fit;
mod incident;
mod peers;
pub mod place;
mod profile;
mod report;
mod rules;
mod series;
mod signs;
mod standing;
mod survey;
#[cfg(test)]
mod tests;
mod trace;
pub mod unknown;

pub use incident::{Cause, Incident, describe_jobs};
pub use peers::peer_groups;
pub use profile::{CoreCurve, CoreReading, Cores, Curve, Profile};
pub use rules::Rules;
pub use signs::{is_hot, is_near_limit};
pub use survey::{Survey, SurveyTerms};
pub use trace::{HeatReading, Trace};

/// Assumed where a sensor states no limit, as AMD's do not.
pub const USUAL_LIMIT: f64 = 100.0;

/// The lower of two middle values, so that of two racks or two nodes the cooler is the usual one.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    quantile(values, 0.5)
}

/// The highest value that has at most this share of the others below it.
fn quantile(values: impl IntoIterator<Item = f64>, share: f64) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    let place = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable_by(place, f64::total_cmp).1)
}
