//! Applying, resuming and undoing plans.

use anyhow::Result;

use super::Engine;
use crate::plan::{Advice, Plan, Step};

impl Engine {
    /// Makes steps into a plan for this cluster, recording where each node's name leads.
    pub async fn new_plan(
        &self,
        title: &str,
        steps: Vec<Step>,
        advice: Vec<Advice>,
    ) -> Result<Plan> {
        todo!()
    }
}
