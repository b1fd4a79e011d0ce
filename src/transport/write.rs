//! Changes, as shell scripts for a real node.

use super::Run;
use crate::model::change::{Change, Outcome};
use crate::model::request::Output;

pub fn script(change: &Change) -> Run {
    todo!()
}

pub fn outcome(output: Output) -> Outcome {
    todo!()
}
