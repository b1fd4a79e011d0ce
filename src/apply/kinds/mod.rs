//! Doing and undoing one step. A new kind of step is a file here and an arm of [`carry_out`].

mod file;
mod node;
mod sense;
pub mod slurm;
mod value;

use super::idle::Idleness;
use super::journal::{Journal, JournalError};
use super::run::{Event, Outputs, Standing, Status};
use crate::plan::changes::Direction;
use crate::plan::{Action, Step};
pub use node::Node;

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
enum Look<Write> {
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
trait Kind {
    type Write;

    async fn look(&self, site: &Site<'_>) -> Result<Look<Self::Write>, Trouble>;

    async fn perform(&self, site: &Site<'_>, write: Self::Write) -> Result<Outputs, Trouble>;

    /// The node's boot, if the write lasts no longer than that.
    fn boot(_: &Self::Write) -> Option<String> {
        None
    }
}

/// What a step has to hand.
pub struct Site<'a> {
    pub step: &'a Step,
    /// All of the plan's steps on this target, whether or not they are in this run.
    pub neighbours: &'a [&'a Step],
    pub direction: Direction,
    /// Where the step stood before this try. The journal has the outputs of earlier steps.
    pub before: Standing,
    pub journal: &'a Journal,
    pub node: Option<Node<'a>>,
    pub idleness: &'a Idleness<'a>,
}

impl<'a> Site<'a> {
    fn node(&self) -> Result<Node<'a>, Trouble> {
        self.node.ok_or_else(|| Trouble::Failed("this kind of step needs a node".to_owned()))
    }

    fn standing(&self, status: Status, detail: impl Into<String>) -> Standing {
        Standing { status, detail: detail.into(), stale: false, ..self.before.clone() }
    }

    /// The standing of a step that this try did not write.
    pub fn unwritten(&self, trouble: Trouble) -> Standing {
        match trouble {
            Trouble::Moved(why) => self.standing(Status::Skipped, why),
            Trouble::Failed(why) | Trouble::Unreachable(why) | Trouble::Lost(why) => {
                // An earlier write whose end was never seen is no better known now.
                self.standing(self.before.status.max(Status::Failed), why)
            }
        }
    }

    fn verified(&self, outputs: Outputs) -> Standing {
        let in_effect = self.direction == Direction::Apply;
        Standing { status: Status::Verified, in_effect, outputs, ..Standing::default() }
    }
}

pub async fn carry_out(site: &Site<'_>) -> Result<Standing, JournalError> {
    match &site.step.action {
        Action::SetValue(kind) => attempt(kind, site).await,
        Action::EditLine(kind) => attempt(kind, site).await,
        Action::ReplaceFile(kind) => attempt(kind, site).await,
        Action::Sense(kind) => sense::carry_out(kind, site).await,
        Action::Slurm(_) => Ok(site.unwritten(Trouble::Failed("it is for the controller".into()))),
    }
}

/// The write that a step needs, or else how it stands without one.
fn precondition<W>(site: &Site, look: Result<Look<W>, Trouble>) -> Result<W, Standing> {
    Err(match look {
        Ok(Look::Ready(write)) => return Ok(write),
        Ok(Look::Arrived) if site.before.in_effect => site.verified(site.before.outputs.clone()),
        Ok(Look::Arrived) => site.standing(Status::Already, "already as planned, so not written"),
        Ok(Look::Lapsed { found }) => lapsed(site, &found),
        Ok(Look::Elsewhere { found, .. }) => stale(site, &found),
        Err(trouble) => site.unwritten(trouble),
    })
}

async fn attempt<K: Kind>(kind: &K, site: &Site<'_>) -> Result<Standing, JournalError> {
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
    site.journal.add_in_boot(Event::Began { step: site.step.id.clone() }, K::boot(&write))?;
    site.journal.sync().await?;
    let performed = kind.perform(site, write).await;
    Ok(read_back(site, performed, kind.look(site)).await)
}

fn stale(site: &Site, found: &str) -> Standing {
    let (since, _) = site.direction.order("the plan was made", "the run wrote it");
    let why = format!("changed since {since}, and left alone ({found})");
    Standing { stale: true, ..site.standing(Status::Skipped, why) }
}

fn lapsed(site: &Site, found: &str) -> Standing {
    let detail = format!("a reboot had taken it back already ({found})");
    Standing { detail, ..site.verified(Outputs::new()) }
}

/// What the target shows counts for more than what the write reported.
async fn read_back<W>(
    site: &Site<'_>,
    performed: Result<Outputs, Trouble>,
    look: impl Future<Output = Result<Look<W>, Trouble>>,
) -> Standing {
    let unknown = |why: String| Standing { in_effect: true, ..site.standing(Status::Unknown, why) };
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
        Ok(Look::Arrived) => site.verified(outputs),
        Ok(Look::Lapsed { found }) => lapsed(site, &found),
        Ok(Look::Ready(_)) => {
            let why = refusal.as_deref().unwrap_or("it was written, but reads as before");
            let in_effect = site.direction == Direction::Undo;
            Standing { in_effect, ..site.standing(Status::Failed, format!("{why}; unchanged")) }
        }
        Ok(Look::Elsewhere { found, outputs }) => {
            let detail =
                format!("{} ({found})", refusal.as_deref().unwrap_or("it read back wrong"));
            Standing { in_effect: true, outputs, ..site.standing(Status::Failed, detail) }
        }
        Err(
            Trouble::Moved(why)
            | Trouble::Failed(why)
            | Trouble::Unreachable(why)
            | Trouble::Lost(why),
        ) => unknown(format!("it could not be read back: {why}")),
    }
}
