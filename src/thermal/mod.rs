//! Heat: how each node warms, why some are hot, and where jobs should go.
//!
//! `trace` holds a node's past, which `fit` and `profile` turn into a curve. `signs` compares the
//! present with those curves, `rules` weighs the signs, and `survey` gathers the verdicts into
//! `incident`s. `unknown` says what could not be judged. `place` builds on a survey.

mod fit;
mod incident;
pub mod place;
mod profile;
mod rules;
mod signs;
mod survey;
#[cfg(test)]
mod tests;
mod trace;
pub mod unknown;

pub use fit::Curve;
pub use incident::{Incident, describe_jobs};
pub use profile::{CoreCurve, Cores, Profile, peer_groups};
pub use rules::Rules;
pub use signs::{is_hot, is_near_limit};
pub use survey::Survey;
pub use trace::Trace;

/// Assumed where a sensor states no limit, as AMD's do not.
pub const USUAL_LIMIT: f64 = 100.0;

/// The lower of two middle values, so that of two racks or two nodes the cooler is the usual one.
pub fn median(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<_> = values.into_iter().collect();
    let middle = values.len().checked_sub(1)? / 2;
    Some(*values.select_nth_unstable_by(middle, f64::total_cmp).1)
}
