//! accounts.

use std::sync::Arc;

use anyhow::Result;

use super::Watch;
use crate::model::Control;

impl Watch {
    pub(super) async fn judge_accounts(self: &Arc<Self>, _control: &Control) -> Result<()> {
        Ok(())
    }
}
