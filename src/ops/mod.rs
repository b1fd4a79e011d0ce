//! What Kilter does with a cluster. The console, the commands and the watch all call these.

pub mod benchmark;
pub mod discover;
pub mod doctor;
pub mod drift;
pub mod fix;
pub mod forecast;
mod gpus;
pub mod heat;
pub mod mln;
pub mod org;
pub mod place;
pub mod plans;
mod rewrite;
pub mod runs;
pub mod schedule;
pub mod select;
pub mod sense;
pub mod slurm;
pub mod workflow;
