//! Holding Slurm's accounts against the organization file.

use std::sync::Arc;

use anyhow::Result;

use super::{Watch, symptoms};
use crate::model::Control;
use crate::ops;

impl Watch {
    pub(super) async fn judge_accounts(self: &Arc<Self>, control: &Control) -> Result<()> {
        let cluster = self.cluster();
        let drift = match ops::org::account_drift(&cluster, control).await {
            // A Slurm that does not answer at all is one problem, and that is open already.
            Err(_) if cluster.queue_or_empty().await.is_err() => return Ok(()),
            drift => drift?,
        };
        // Only a watcher's settings can tell that the file is no longer in use, and clear its problem.
        if drift.is_none() && !self.is_watcher() {
            return Ok(());
        }
        self.enter(vec![symptoms::accounts::judge(drift.as_ref(), cluster.now())]).await
    }
}
