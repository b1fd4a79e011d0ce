//! What nodes showed before now.

use jiff::Timestamp;

use crate::model::{Celsius, NodeName, Text};

/// A node's heat and load at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    pub time: Timestamp,
    /// The hottest CPU sensor; `None` when the node was unreachable or has none.
    pub celsius: Option<Celsius>,
    pub busy: Option<f64>,
    pub reached: bool,
}

/// A key took another value. `None` is absent.
#[derive(Clone, Debug, PartialEq)]
pub struct FactChange {
    pub node: NodeName,
    pub key: Text,
    pub time: Timestamp,
    pub from: Option<Text>,
    pub to: Option<Text>,
}
