//! What a plan says of a change that is made on purpose, so that its journal keeps it from
//! counting as drift.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::{Plan, Step};
use crate::model::NodeName;

/// The version of the plan format that brought [`Intention`].
const SINCE_VERSION: u64 = 3;

/// A value that is the norm for as long as the run that wrote it stands.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Intention {
    pub key: String,
    /// For a file, its SHA-256.
    pub value: String,
    /// The chosen nodes that had it before, and so have no step.
    pub already: Vec<NodeName>,
}

impl Intention {
    /// A sysctl's boot value goes with its running one.
    pub fn is_served_by(&self, step: &Step) -> bool {
        let at_boot = step.subject.strip_prefix("sysctl-boot/");
        step.subject == self.key || at_boot.is_some() && at_boot == self.key.strip_prefix("sysctl/")
    }
}

/// Slurm's daemons must all have the same text of this file.
pub fn is_slurm_conf(path: &str) -> bool {
    path.ends_with("/slurm.conf")
}

impl Plan {
    pub fn intending(mut self, intends: Vec<Intention>) -> Self {
        (self.version, self.intends) = (SINCE_VERSION, intends);
        self.id = self.digest();
        self
    }

    pub fn intentions(&self) -> &[Intention] {
        &self.intends
    }

    /// The nodes that it would change and those that had its values already, in name order.
    pub fn nodes_and_settled(&self) -> Vec<NodeName> {
        let settled = self.intends.iter().flat_map(|it| it.already.iter().cloned());
        Vec::from_iter(BTreeSet::from_iter(self.nodes().into_iter().chain(settled)))
    }

    /// Slurm must not be reconfigured while its nodes disagree, so such a plan is done whole or
    /// taken back.
    pub fn is_all_or_none(&self) -> bool {
        self.steps.iter().any(Step::reconfigures)
    }
}
