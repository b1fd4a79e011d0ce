//! Plans: changes as data, to preview, store and apply.

mod action;
pub mod ansible;
pub mod changes;
mod check;
mod edit;
mod file;
mod guard;
mod id;
mod rollout;
mod sense;
mod workflow;

use std::collections::BTreeMap;
use std::fmt;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::NodeName;
pub use action::{EditLine, ReplaceFile, SetValue, StepAction};
pub use check::UnsoundStep;
pub use edit::FileEdits;
pub use file::check_version;
pub use guard::{never_touch, one_way};
pub use rollout::{Intention, is_slurm_conf};
pub use sense::Sense;
pub use workflow::WorkflowPart;

/// Which cluster a plan was made for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub kind: OriginKind,
    pub cluster: String,
}

/// A plan applies only to the kind of cluster that it was made for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OriginKind {
    Live,
    Demo,
    Replay,
}

/// Unknown fields are refused throughout: one that is ignored could be a safeguard.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Plan {
    #[serde(default)]
    kilter: String,
    #[serde(default)]
    version: u64,
    /// The [digest](Self::digest) of the rest, unless it is a name of another form.
    pub id: String,
    pub title: String,
    pub created: Timestamp,
    pub origin: Origin,
    /// Where each node's name led when the plan was made.
    pub addresses: BTreeMap<NodeName, String>,
    /// Which Slurm its steps for the controller are for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub controller: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    workflow: Option<WorkflowPart>,
    /// What a rollout makes the norm on the nodes that it reaches.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    intends: Vec<Intention>,
    pub steps: Vec<Step>,
    #[serde(default)]
    pub advice: Vec<Advice>,
    /// The id in its file, if the rest of the file has been edited since that was given.
    #[serde(skip)]
    pub edited_from: Option<String>,
}

/// One change on one target, which can be verified, skipped and undone alone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Step {
    /// Unique in the plan.
    pub id: String,
    pub target: Target,
    /// What it is about: for a fix, the finding's key.
    pub subject: String,
    pub action: StepAction,
    /// Earlier steps that must have been verified first.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<String>,
    /// High risk: only on a drained or idle node.
    #[serde(default)]
    pub needs_idle: bool,
    pub survives_reboot: bool,
    /// What else the preview should say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
}

/// Where a step is carried out: on a node, or by Slurm's controller.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Target {
    Node(NodeName),
    Controller,
}

/// What a plan leaves to a person, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Advice {
    pub subject: String,
    pub nodes: Vec<NodeName>,
    pub text: String,
}

impl Plan {
    pub fn new(id: String, title: &str, created: Timestamp, origin: Origin) -> Self {
        Self {
            kilter: file::FORMAT.to_owned(),
            version: 1,
            id,
            title: title.to_owned(),
            created,
            origin,
            addresses: BTreeMap::new(),
            controller: None,
            workflow: None,
            intends: Vec::new(),
            steps: Vec::new(),
            advice: Vec::new(),
            edited_from: None,
        }
    }

    /// The nodes that it would change, in name order.
    pub fn nodes(&self) -> Vec<NodeName> {
        nodes_of(&self.steps)
    }
}

pub fn nodes_of<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Vec<NodeName> {
    let mut nodes: Vec<_> = steps.into_iter().flat_map(Step::nodes).collect();
    nodes.dedup();
    nodes.sort();
    nodes.dedup();
    nodes.into_iter().cloned().collect()
}

/// The nodes that these steps log in to, in name order.
pub fn targets_of<'a>(steps: impl IntoIterator<Item = &'a Step>) -> Vec<NodeName> {
    nodes_of(steps.into_iter().filter(|step| step.target != Target::Controller))
}

impl Step {
    /// It leaves its node as it was.
    pub fn only_measures(&self) -> bool {
        matches!(self.action, StepAction::Sense(_))
    }

    pub fn reconfigures(&self) -> bool {
        matches!(self.action, StepAction::Reconfigure {})
    }

    /// Its target, or the nodes that it tells the controller about.
    pub fn nodes(&self) -> impl Iterator<Item = &NodeName> {
        self.target
            .node()
            .into_iter()
            .chain(self.action.slurm().into_iter().flat_map(|it| it.nodes()))
    }
}

impl Target {
    pub fn node(&self) -> Option<&NodeName> {
        match self {
            Self::Node(name) => Some(name),
            Self::Controller => None,
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.node().map_or("the controller", |name| name))
    }
}

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind {
            OriginKind::Live => write!(f, "cluster {}", self.cluster),
            OriginKind::Demo => write!(f, "the simulated cluster {}", self.cluster),
            OriginKind::Replay => write!(f, "the recording {}", self.cluster),
        }
    }
}
