//! unattended.

use std::sync::Arc;

use anyhow::Result;

use super::Watch;
use crate::model::Control;

#[derive(Default)]
pub struct UnattendedState {}

impl Watch {
    pub(super) async fn act_on_approvals(self: &Arc<Self>, _control: &Control) -> Result<()> {
        Ok(())
    }
}
