//! Tests of the built binary. They are one program, so that they link once.
//!
//! Those that need root and the labs are ignored by plain `cargo test`; `tests/run` runs them.

#![allow(clippy::unwrap_used)]

mod alerts;
mod allow;
mod apply;
mod attach;
mod balance;
mod check;
mod console;
mod drift;
mod effects;
mod facts;
mod health;
mod heat;
mod inventory;
mod job;
mod layers;
mod limits;
mod manual;
mod memory;
mod mln;
mod org;
mod power;
mod proposals;
mod questions;
mod reach;
mod requests;
mod resources;
mod rollout;
mod schedule;
mod slurm;
mod style;
mod support;
mod temps;
mod walks;
mod watch;
mod workflows;
