//! Finding drift.

use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::Engine;
use crate::model::finding::Finding;
use crate::model::{Control, NodeName};

#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Of the snapshot that was judged.
    pub time: Timestamp,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// The nodes contacted.
    pub polled: Vec<NodeName>,
}

impl Engine {
    /// Gathers facts from every node, and judges them.
    pub async fn find_drift(self: &Arc<Self>, control: &Control) -> Result<Report> {
        Ok(Report::default())
    }
}
