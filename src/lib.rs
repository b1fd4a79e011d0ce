//! Kilter is a terminal console, and a set of commands, for the people who run HPC clusters.
//!
//! The commands, their JSON and the file formats are the interface. The library offers only
//! [`run`].

// Imports point down this list; `tests/kilter/layers.rs` holds them to it.
mod cli;
mod tui;

mod watch;

mod ops;

mod cluster;

mod apply;
mod demo;
mod slurm;
mod store;

mod inventory;
mod transport;

mod drift;
mod health;
mod org;
mod resources;
mod schedule;
mod thermal;

mod mln;
mod plan;
mod probe;

mod model;

/// Runs the `kilter` command on this process's arguments.
///
/// The status is 0 when all is well, 1 when there is something to look at, and 2 when the
/// command could not run.
pub fn run() -> std::process::ExitCode {
    cli::run()
}
