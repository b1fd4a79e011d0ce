//! What nodes showed before now.

mod sample;

pub use sample::{Core, CoreSample, FactChange, Sample};
