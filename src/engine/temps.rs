//! Polling temperatures.

use std::sync::Arc;

use super::Engine;
use crate::model::{Control, NodeName};

/// How often the console reads what.
#[derive(Clone, Debug, Default, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pace {}

#[derive(Default)]
pub(super) struct Polling {}

impl Engine {
    /// Reads every sensor of every node once. A replay is left as it is.
    pub async fn read_temps(self: &Arc<Self>, control: &Control) {}

    /// Polls each node at its own pace until the future is dropped.
    pub async fn watch_temps(self: Arc<Self>) {}

    /// The node that the user has opened, whose cores are read every round.
    pub fn focus(&self, node: Option<&NodeName>) {}

    /// Polls every node now, even those that are waiting out a backoff or a refused login.
    pub fn poll_now(&self) {}
}
