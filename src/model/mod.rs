//! The types that every layer shares.

pub mod change;
pub mod compared;
pub mod control;
pub mod diagnostic;
pub mod facts;
pub mod file;
pub mod finding;
pub mod fleet;
mod labels;
pub mod name;
pub mod nodeset;
pub mod power;
pub mod problem;
pub mod readings;
pub mod request;
pub mod room;
pub mod rules;
pub mod sensor;
pub mod sheet;
pub mod text;
pub mod toml_edit;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use control::{Cancelled, Control};
pub use diagnostic::Diagnostic;
pub use facts::{Fact, Facts};
pub use file::TextFile;
pub use fleet::{Fleet, Node, Observation};
pub use labels::Labels;
pub use name::{Host, NodeName};
pub use power::{Power, Watts};
pub use rules::RuleFiles;
pub use sensor::{Celsius, Sensor, SensorKind};
pub use text::Text;

/// The values behind our locks are whole between statements, so a panic elsewhere spoils none.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Of an even number of values, halfway between the two in the middle.
pub fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: smallvec::SmallVec<[f64; 32]> = values.collect();
    let middle = values.len().checked_sub(1)? / 2;
    values.sort_unstable_by(f64::total_cmp);
    Some(values[middle].midpoint(values[values.len() / 2]))
}
