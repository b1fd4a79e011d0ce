//! Finding sick nodes by their readings: `checks` name the signs, and a model weighs them.

mod checks;
mod judge;
mod peers;
mod report;
mod signs;
#[cfg(test)]
mod tests;
mod words;

pub use checks::HealthRules;
pub use report::{HealthFault, HealthReport};

/// The domain whose model judges for those that have none.
pub const DOMAIN: &str = "health";
/// A domain's model of its readings.
pub const MODEL: &str = "readings.mln";
