//! Measuring nodes, forecasting them, choosing among them, and keeping requests served.

pub mod benchmark;
pub mod discover;
pub mod forecast;
mod gpus;
pub mod select;
mod sense;

pub use sense::DEMO_PROGRAM;
