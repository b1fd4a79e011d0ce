//! Finding the right nodes: forecasts of how each will do, selection by preference, and standing
//! requests that stay served while things change.

pub mod discover;
pub mod forecast;
mod need;
mod preference;
pub mod select;
pub mod slow;
pub mod whetstone;

pub use need::{Need, as_slurm_has};
pub use preference::{Preference, Preferences, Weights};

/// The folder of `rules/` that holds the named preferences and the model of slow nodes.
pub const DOMAIN: &str = "performance";

/// What `kilter sense` measures, with the units.
pub const SENSED: [(&str, &str); 5] =
    [("flops", "WMFLOPS"), ("memory", "MB/s"), ("io", "MB/s"), (NET, "MB/s"), (LINK, "MB/s")];

/// The speed of a node's own network stack.
pub const NET: &str = "net";
/// The speed from a node to the machine that measures it.
pub const LINK: &str = "link";

/// Kept with each measurement: 1 if the benchmark had the node to itself, else 0.
pub const ALONE: &str = "alone";

/// A figure for people: about three digits, and no exponent.
pub fn figure(value: f64) -> String {
    let decimals = [100.0, 10.0, 1.0].iter().take_while(|&&least| value.abs() < least).count();
    format!("{value:.decimals$}")
}
