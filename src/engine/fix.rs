//! Proposing fixes.

use std::sync::Arc;

use anyhow::Result;

use super::Engine;
use crate::model::Control;
use crate::model::finding::Finding;
use crate::plan::Plan;

impl Engine {
    /// A plan for those findings that may be fixed, with advice on the rest. Changes nothing.
    pub async fn plan_fixes(
        self: &Arc<Self>,
        findings: &[Finding],
        control: &Control,
    ) -> Result<Plan> {
        todo!()
    }
}
