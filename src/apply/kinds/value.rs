//! Setting a running value.

use super::{Kind, Look, Outputs, Site, Trouble};
use crate::model::change::{Change, reads_as, setting};
use crate::plan::SetValue;
use crate::plan::changes::Direction;

/// The kernel may round or clamp what it is given. That value is still ours to undo.
const READ_BACK: &str = "read_back";

impl Kind for SetValue {
    type Write = Change;

    async fn look(&self, site: &Site<'_>) -> Result<Look<Change>, Trouble> {
        let Some(shown) = site.node()?.read(&self.path).await? else {
            return Ok(Look::Elsewhere { found: "no such file".into(), outputs: Outputs::new() });
        };
        let (from, to) = site.direction.order(&self.from, &self.to);
        let astray =
            site.before.outputs.get(READ_BACK).filter(|_| site.direction == Direction::Undo);
        let shown = setting(&shown);
        Ok(if reads_as(&shown, to) {
            Look::Arrived
        } else if reads_as(&shown, from) || astray == Some(&shown) {
            Look::Ready(Change::SetValue { path: self.path.clone(), from: shown, to: to.clone() })
        } else {
            let found = format!("it reads {shown}");
            Look::Elsewhere { found, outputs: [(READ_BACK.to_owned(), shown)].into() }
        })
    }

    async fn perform(&self, site: &Site<'_>, write: Change) -> Result<Outputs, Trouble> {
        site.node()?.change(&write).await.map(|()| Outputs::new())
    }
}
