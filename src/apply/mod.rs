//! Carrying out plans. Only these, and a command that an admin gives to `exec`, change a node.
//!
//! A [`Preview`] says what would be done, and is the only thing that [`carry_out`] accepts. The
//! journal has each step on disk before the node hears of it, so a [`Run`] read back after any
//! crash knows every step that may have taken effect.

mod idle;
pub mod index;
pub mod journal;
mod kinds;
mod lock;
mod preview;
mod progress;
mod recheck;
mod run;
mod runner;
mod story;
mod summary;
#[cfg(test)]
mod tests;
mod waves;

pub use preview::{Confirmation, Preview, WaveOrder};
pub use progress::{RunProgress, TargetProgress};
pub use recheck::recheck;
pub use run::{Run, StepStatus};
pub use runner::{Access, carry_out};
pub use summary::WorkedOn;

/// Which nodes the admin chose.
type Chosen<'a> = &'a dyn Fn(&crate::model::NodeName) -> bool;

/// Names a run. It is not seeded: two runs with one seed are still two runs.
pub fn new_id() -> String {
    format!("{:08x}", rand::random::<u32>())
}
