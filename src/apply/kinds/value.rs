//! Setting a running value.

use super::node::rebooted;
use super::{Outputs, StepContext, StepKind, TargetState, Trouble};
use crate::model::change::{Change, reads_as, setting};
use crate::plan::SetValue;
use crate::plan::changes::Direction;

/// The kernel may round or clamp what it is given. That value is still ours to undo.
const READ_BACK: &str = "read_back";

/// Whether the node has rebooted since the run wrote this step's value, or began to.
fn went_with_a_boot(site: &StepContext, now: Option<&str>) -> bool {
    let run = site.journal.run();
    let then = run.position(&site.step.id).and_then(|at| run.steps[at].boot.as_deref());
    site.before.in_effect && then.zip(now).is_some_and(|(then, now)| rebooted(then, now))
}

fn was_previewed(site: &StepContext, value: &str) -> bool {
    let run = site.journal.run();
    run.position(&site.step.id)
        .and_then(|at| run.rechecked.found.get(&at))
        .is_some_and(|it| it == value)
}

impl StepKind for SetValue {
    /// With the node's boot.
    type Write = (Change, Option<String>);

    async fn look(&self, site: &StepContext<'_>) -> Result<TargetState<Self::Write>, Trouble> {
        let (shown, boot) = site.node()?.read_in_boot(&self.path).await?;
        // After a reboot a value is whatever the boot made it, which need not be the plan's old one.
        let is_gone = went_with_a_boot(site, boot.as_deref());
        let (may_write_again, lapsed) = site.direction.order(is_gone, false);
        let Some(shown) = shown else {
            let found = "no such file".to_owned();
            let outputs = Outputs::new();
            return Ok(if lapsed {
                TargetState::Lapsed { found }
            } else {
                TargetState::Elsewhere { found, outputs }
            });
        };
        let (from, to) = site.direction.order(&self.from, &self.to);
        let astray =
            site.before.outputs.get(READ_BACK).filter(|_| site.direction == Direction::Undo);
        let shown = setting(&shown);
        let write_again = may_write_again && was_previewed(site, &shown);
        Ok(if reads_as(&shown, to) {
            TargetState::Arrived
        } else if reads_as(&shown, from) || astray == Some(&shown) || write_again {
            let write = Change::SetValue { path: self.path.clone(), from: shown, to: to.clone() };
            TargetState::Ready((write, boot))
        } else if lapsed {
            TargetState::Lapsed { found: format!("it reads {shown}") }
        } else {
            let found = format!("it reads {shown}");
            TargetState::Elsewhere { found, outputs: [(READ_BACK.to_owned(), shown)].into() }
        })
    }

    async fn perform(
        &self,
        site: &StepContext<'_>,
        (write, _): Self::Write,
    ) -> Result<Outputs, Trouble> {
        site.node()?.change(&write).await.map(|()| Outputs::new())
    }

    fn boot((_, boot): &Self::Write) -> Option<String> {
        boot.clone()
    }
}
