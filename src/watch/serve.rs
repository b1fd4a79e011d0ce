//! serve.

use std::sync::Arc;

use anyhow::Result;

use super::Watch;
use crate::model::Control;

#[derive(Default)]
pub struct ServedRequests {}

impl Watch {
    pub(super) async fn serve_requests(self: &Arc<Self>, _control: &Control) -> Result<()> {
        Ok(())
    }
}
