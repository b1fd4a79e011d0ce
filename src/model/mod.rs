//! The types that every layer shares.

pub mod change;
pub mod control;
pub mod diagnostic;
pub mod facts;
pub mod finding;
pub mod fleet;
pub mod name;
pub mod nodeset;
pub mod queue;
pub mod request;
pub mod rules;
pub mod sensor;
pub mod text;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use control::{Cancelled, Control};
pub use diagnostic::Diagnostic;
pub use facts::{Fact, Facts};
pub use fleet::{Fleet, Node, Observation};
pub use name::{Host, Labels, NodeName};
pub use rules::RuleFiles;
pub use sensor::{Celsius, Sensor, SensorKind};
pub use text::{Text, TextFile};

/// The values behind our locks are whole between statements, so a panic elsewhere spoils none.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
