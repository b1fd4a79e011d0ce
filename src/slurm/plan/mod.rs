//! The steps that Slurm's controller carries out. A [`Draft`] makes them from what is wanted.

mod accounts;
mod check;
mod describe;
mod draft;
mod jobs;
mod look;
#[cfg(test)]
mod tests;
mod watch;

use std::slice;

use serde::{Deserialize, Serialize};

use crate::model::NodeName;
use crate::plan::changes::Direction;
use crate::slurm::state::{Association, Dependency, Holder, JobId, Reservation, Submission};
pub use describe::Description;
pub use draft::{Draft, DraftError};
pub use jobs::JobToSubmit;
pub use look::{Seen, SlurmState};
pub use watch::{erased_weights, large_drains};

/// Kilter changes no reservation but its own, since it could not put another's flags back.
pub const RESERVATION_PREFIX: &str = "kilter-";

pub fn reservation_name(request: &str) -> String {
    format!("{RESERVATION_PREFIX}{request}")
}

/// One change to Slurm, with enough of the state before it to check and undo it.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "do", rename_all = "kebab-case", deny_unknown_fields)]
pub enum SlurmAction {
    /// `kept` is the reason that the node already had, as for being down. It stays at the head of the reason.
    Drain {
        node: NodeName,
        reason: String,
        kept: Option<String>,
    },
    /// `reason` is the one that it was drained for.
    Undrain {
        node: NodeName,
        reason: String,
        /// It was in `State=FAIL`, and an undo puts it back there.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        failing: bool,
    },
    SetWeight {
        node: NodeName,
        from: u32,
        to: u32,
    },
    Pin {
        job: KnownJob,
        from: Vec<NodeName>,
        to: Vec<NodeName>,
    },
    /// The job stays held until a `Release` that comes after this step.
    Submit {
        job: Box<Submission>,
        waits: Dependency<Awaited>,
    },
    /// Releases the jobs of the steps that it comes after or, if one of those fails, cancels them.
    Release {},
    Cancel {
        job: KnownJob,
        /// The step is stale once the job has started.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        only_waiting: bool,
    },
    /// Adds, changes, moves or deletes. `None` is no association.
    SetAssociation {
        holder: Holder,
        from: Option<Box<Association>>,
        to: Option<Box<Association>>,
    },
    /// Creates, updates or deletes. `None` is no reservation.
    SetReservation {
        from: Option<Box<Reservation>>,
        to: Option<Box<Reservation>>,
        /// The step is stale once a node that it adds has a job.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        only_free: bool,
    },
}

/// A job in the queue. Ids come round again, so its owner and name must match too.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KnownJob {
    pub id: JobId,
    pub user: String,
    pub name: String,
}

/// What a job waits for. A job of the same plan has no id until it is submitted.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Awaited {
    /// The job of an earlier step, by that step's id.
    Step(String),
    /// A job that is in the queue already.
    Job(JobId),
}

impl SlurmAction {
    /// The nodes that it is about. Leaving one of them out with `-x` leaves out the step.
    pub fn nodes(&self) -> Vec<&NodeName> {
        let nodes = match self {
            Self::Drain { node, .. }
            | Self::Undrain { node, .. }
            | Self::SetWeight { node, .. } => slice::from_ref(node),
            Self::Pin { to, .. } => to,
            Self::Submit { job, .. } => return job.nodes.iter().chain(&job.among).collect(),
            Self::SetReservation { from, to, .. } => {
                return to
                    .as_ref()
                    .or(from.as_ref())
                    .into_iter()
                    .flat_map(|it| &it.nodes)
                    .collect();
            }
            Self::Release {} | Self::Cancel { .. } | Self::SetAssociation { .. } => &[],
        };
        nodes.iter().collect()
    }

    /// The node that it drains, going this way.
    pub fn drained(&self, direction: Direction) -> Option<&NodeName> {
        match (self, direction) {
            (Self::Drain { node, .. }, Direction::Apply)
            | (Self::Undrain { node, .. }, Direction::Undo) => Some(node),
            _ => None,
        }
    }

    /// Whether the next step may depend on its outcome, so that it cannot wait to share a command.
    pub fn goes_alone(&self, direction: Direction) -> bool {
        match self {
            Self::Submit { .. } => direction == Direction::Apply,
            Self::SetAssociation { .. } => true,
            _ => false,
        }
    }

    /// The oldest version of the plan format that can hold it. A kind or a field that an older
    /// Kilter would not know needs the version that brought it.
    pub fn since_version(&self) -> u64 {
        match self {
            Self::Submit { job, .. }
                if !job.among.is_empty()
                    || !job.features.is_empty()
                    || !job.array.is_empty()
                    || job.begin_seconds.is_some() =>
            {
                3
            }
            Self::Drain { .. }
            | Self::Undrain { .. }
            | Self::SetWeight { .. }
            | Self::Pin { .. }
            | Self::Submit { .. }
            | Self::Release {}
            | Self::Cancel { .. }
            | Self::SetAssociation { .. }
            | Self::SetReservation { .. } => 1,
        }
    }

    pub fn has_undo(&self) -> bool {
        !matches!(self, Self::Cancel { .. })
    }
}

/// The reason that a drain leaves on its node.
fn whole_reason(reason: &str, kept: Option<&str>) -> String {
    kept.map_or_else(|| reason.to_owned(), |kept| format!("{kept}; {reason}"))
}
