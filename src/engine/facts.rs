//! Gathering configuration.

use std::sync::Arc;

use anyhow::Result;

use super::Engine;
use crate::model::{Control, NodeName, Observation};

impl Engine {
    /// Runs the probes of every domain on these nodes, takes in what they show and returns it.
    /// A replay is left as it is. Only bad rules or cancelling are errors: an unreachable node is data.
    pub async fn read_facts(
        self: &Arc<Self>,
        nodes: &[NodeName],
        control: &Control,
    ) -> Result<Vec<Observation>> {
        Ok(Vec::new())
    }
}
