//! What the watch knows at one moment.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::Duty;
use crate::drift::Report;
use crate::health::HealthReport;
use crate::model::problem::{Problem, Symptom};
use crate::model::{Control, Fleet};
use crate::ops::proposals::Proposal;
use crate::slurm::state::Queue;
use crate::thermal::Survey;

/// An immutable snapshot. A part that has not changed is the same `Arc` as in the last one.
#[derive(Clone, Debug, Default)]
pub struct Situation {
    pub fleet: Fleet,
    /// The open ones, worst first, and then those that cleared within a day.
    pub problems: Arc<Vec<Problem>>,
    /// What has not yet lasted long enough to be a problem.
    pub unconfirmed: Arc<Vec<Symptom>>,
    pub heat: Option<Arc<Survey>>,
    pub drift: Option<Arc<Report>>,
    pub health: Option<Arc<HealthReport>>,
    /// Slurm's last answer. It is empty where there is no Slurm.
    pub queue: Option<Arc<Queue>>,
    /// The open ones for this cluster.
    pub proposals: Arc<Vec<Proposal>>,
    pub duties: BTreeMap<Duty, DutyState>,
    /// The progress of a reading of every node's configuration, while one is under way.
    pub sweep: Option<Control>,
}

/// How old a part of the situation is, and why.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct DutyState {
    /// When it last succeeded.
    pub done: Option<Timestamp>,
    /// Why its latest attempt failed.
    pub failure: Option<String>,
}

impl Situation {
    pub fn open_problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.iter().filter(|it| it.is_open())
    }

    pub fn failure(&self, duty: Duty) -> Option<&str> {
        self.duties.get(&duty)?.failure.as_deref()
    }

    pub fn done(&self, duty: Duty) -> Option<Timestamp> {
        self.duties.get(&duty)?.done
    }

    /// The judgements that have yet to be made once. Until then, no problem is no comfort.
    pub fn awaited(&self) -> Vec<&'static str> {
        let awaited = Duty::ALL.into_iter().filter(|it| it.judges() && self.done(*it).is_none());
        awaited.map(Duty::name).collect()
    }
}
