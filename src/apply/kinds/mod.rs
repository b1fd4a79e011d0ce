//! Doing and undoing one step. A new kind of step is a file here and an arm of [`carry_out`].

mod file;
mod node;
mod sense;
pub mod slurm;
mod value;

use super::idle::Idleness;
use super::journal::{Journal, JournalError};
use super::run::{JournalEvent, Outputs, StepResult, StepStatus};
use crate::plan::changes::Direction;
use crate::plan::{Step, StepAction};
pub use node::TargetNode;

/// Why a step went no further.
#[derive(Debug)]
pub enum Trouble {
    /// The target is not as the plan expects, or not ready. Nothing was written.
    Moved(String),
    /// The target refused.
    Failed(String),
    /// Nothing was sent.
    Unreachable(String),
    /// The request may or may not have been carried out.
    Lost(String),
}

/// How a target stands to a step, in the direction of the run.
enum TargetState<Write> {
    /// As the step expects; this would do it.
    Ready(Write),
    /// As the step would leave it.
    Arrived,
    /// What the run wrote went with a reboot, so its undo has nothing to do.
    Lapsed { found: String },
    /// Neither. The outputs say what was found, for the undo of a write that went astray.
    Elsewhere { found: String, outputs: Outputs },
}

/// Undoing is doing in the other direction, and verifying is looking again.
trait StepKind {
    type Write;

    async fn look(&self, site: &StepContext<'_>) -> Result<TargetState<Self::Write>, Trouble>;

    async fn perform(&self, site: &StepContext<'_>, write: Self::Write)
    -> Result<Outputs, Trouble>;

    /// The node's boot, if the write lasts no longer than that.
    fn boot(_: &Self::Write) -> Option<String> {
        None
    }
}

/// What a step has to hand.
pub struct StepContext<'a> {
    pub step: &'a Step,
    /// All of the plan's steps on this target, whether or not they are in this run.
    pub neighbours: &'a [&'a Step],
    pub direction: Direction,
    /// Where the step stood before this try. The journal has the outputs of earlier steps.
    pub before: StepResult,
    pub journal: &'a Journal,
    pub node: Option<TargetNode<'a>>,
    pub idleness: &'a Idleness<'a>,
}

impl<'a> StepContext<'a> {
    fn node(&self) -> Result<TargetNode<'a>, Trouble> {
        self.node.ok_or_else(|| Trouble::Failed("this kind of step needs a node".to_owned()))
    }

    fn standing(&self, status: StepStatus, detail: impl Into<String>) -> StepResult {
        StepResult { status, detail: detail.into(), stale: false, ..self.before.clone() }
    }

    /// The standing of a step that this try did not write.
    pub fn unwritten(&self, trouble: Trouble) -> StepResult {
        match trouble {
            Trouble::Moved(why) => self.standing(StepStatus::Skipped, why),
            Trouble::Failed(why) | Trouble::Unreachable(why) | Trouble::Lost(why) => {
                // An earlier write whose end was never seen is no better known now.
                self.standing(self.before.status.max(StepStatus::Failed), why)
            }
        }
    }

    fn verified(&self, outputs: Outputs) -> StepResult {
        let in_effect = self.direction == Direction::Apply;
        StepResult { status: StepStatus::Verified, in_effect, outputs, ..StepResult::default() }
    }
}

pub async fn carry_out(site: &StepContext<'_>) -> Result<StepResult, JournalError> {
    match &site.step.action {
        StepAction::SetValue(kind) => attempt(kind, site).await,
        StepAction::EditLine(kind) => attempt(kind, site).await,
        StepAction::ReplaceFile(kind) => attempt(kind, site).await,
        StepAction::Sense(kind) => sense::carry_out(kind, site).await,
        StepAction::Slurm(_) | StepAction::Reconfigure {} => {
            Ok(site.unwritten(Trouble::Failed("it is for the controller".into())))
        }
    }
}

/// The write that a step needs, or else how it stands without one.
fn precondition<W>(
    site: &StepContext,
    look: Result<TargetState<W>, Trouble>,
) -> Result<W, StepResult> {
    Err(match look {
        Ok(TargetState::Ready(write)) => return Ok(write),
        Ok(TargetState::Arrived) if site.before.in_effect => {
            site.verified(site.before.outputs.clone())
        }
        Ok(TargetState::Arrived) => {
            site.standing(StepStatus::Already, "already as planned, so not written")
        }
        Ok(TargetState::Lapsed { found }) => lapsed(site, &found),
        Ok(TargetState::Elsewhere { found, .. }) => stale(site, &found),
        Err(trouble) => site.unwritten(trouble),
    })
}

async fn attempt<K: StepKind>(
    kind: &K,
    site: &StepContext<'_>,
) -> Result<StepResult, JournalError> {
    let write = match precondition(site, kind.look(site).await) {
        Ok(write) => write,
        Err(standing) => return Ok(standing),
    };
    if site.step.needs_idle
        && let Some((name, node)) = site.step.target.node().zip(site.node)
        && let Err(trouble) = site.idleness.require(name, node).await
    {
        return Ok(site.unwritten(trouble));
    }
    site.journal
        .add_in_boot(JournalEvent::Began { step: site.step.id.clone() }, K::boot(&write))?;
    site.journal.sync().await?;
    let performed = kind.perform(site, write).await;
    Ok(read_back(site, performed, kind.look(site)).await)
}

fn stale(site: &StepContext, found: &str) -> StepResult {
    let (since, _) = site.direction.order("the plan was made", "the run wrote it");
    let why = format!("changed since {since}, and left alone ({found})");
    StepResult { stale: true, ..site.standing(StepStatus::Skipped, why) }
}

fn lapsed(site: &StepContext, found: &str) -> StepResult {
    let detail = format!("a reboot had taken it back already ({found})");
    StepResult { detail, ..site.verified(Outputs::new()) }
}

/// What the target shows counts for more than what the write reported.
async fn read_back<W>(
    site: &StepContext<'_>,
    performed: Result<Outputs, Trouble>,
    look: impl Future<Output = Result<TargetState<W>, Trouble>>,
) -> StepResult {
    let unknown =
        |why: String| StepResult { in_effect: true, ..site.standing(StepStatus::Unknown, why) };
    let (outputs, refusal) = match performed {
        Ok(outputs) => (outputs, None),
        Err(Trouble::Failed(why)) => (Outputs::new(), Some(why)),
        Err(Trouble::Lost(why)) => return unknown(format!("lost during the write: {why}")),
        Err(Trouble::Moved(found)) => {
            return stale(site, &format!("found {found} as it was about to write"));
        }
        Err(unsent) => return site.unwritten(unsent),
    };
    match look.await {
        Ok(TargetState::Arrived) => site.verified(outputs),
        Ok(TargetState::Lapsed { found }) => lapsed(site, &found),
        Ok(TargetState::Ready(_)) => {
            let why = refusal.as_deref().unwrap_or("it was written, but reads as before");
            let in_effect = site.direction == Direction::Undo;
            StepResult {
                in_effect,
                ..site.standing(StepStatus::Failed, format!("{why}; unchanged"))
            }
        }
        Ok(TargetState::Elsewhere { found, outputs }) => {
            let detail =
                format!("{} ({found})", refusal.as_deref().unwrap_or("it read back wrong"));
            StepResult { in_effect: true, outputs, ..site.standing(StepStatus::Failed, detail) }
        }
        Err(
            Trouble::Moved(why)
            | Trouble::Failed(why)
            | Trouble::Unreachable(why)
            | Trouble::Lost(why),
        ) => unknown(format!("it could not be read back: {why}")),
    }
}
