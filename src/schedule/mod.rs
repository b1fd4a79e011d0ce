//! Schedules for workflows on unlike machines, after Dogan and Ozguner.
//!
//! Tasks share a machine that has a size, and take turns on one that has none. A transfer takes data
//! over bandwidth between machines and nothing on one, and links do not contend. [`solve`] validates
//! whatever it returns.

mod board;
mod bound;
pub mod chart;
mod dispatch;
pub mod fleet;
pub mod follow;
pub mod learn;
mod list;
mod outcome;
mod pareto;
mod problem;
mod qos;
mod read;
mod reliability;
mod room;
mod search;
mod sequence;
mod solve;
mod stochastic;
pub mod submit;
mod svg;
#[cfg(test)]
mod tests;
mod validate;
mod workflow;

pub use outcome::{ScheduleOutcome, chance, duration};
pub use read::{SnakemakeCall, read};
pub use reliability::MODEL as RELIABILITY_MODEL;
pub use solve::{Algorithm, SolveRequest, solve};
pub use workflow::{JobOwner, Machine, Workflow};
