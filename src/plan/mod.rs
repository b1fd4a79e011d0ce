//! Plans: changes as data, to preview, store and apply.

mod action;

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::model::NodeName;
pub use action::{Action, EditLine, ReplaceFile, SetValue};

/// Which cluster a plan was made for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Origin {
    pub kind: OriginKind,
    pub cluster: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum OriginKind {
    Live,
    Demo,
    Replay,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub id: String,
    pub title: String,
    pub created: Timestamp,
    pub origin: Origin,
    pub addresses: BTreeMap<NodeName, String>,
    pub steps: Vec<Step>,
    pub advice: Vec<Advice>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Unique in the plan.
    pub id: String,
    pub target: Target,
    /// What it is about: for a fix, the finding's key.
    pub subject: String,
    pub action: Action,
    /// Steps that must have been verified first.
    pub after: Vec<String>,
    /// High risk: only on a drained or idle node.
    pub needs_idle: bool,
    pub survives_reboot: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Target {
    Node(NodeName),
    Controller,
}

/// What a plan leaves to a person, and why.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Advice {
    pub subject: String,
    pub nodes: Vec<NodeName>,
    pub text: String,
}

impl Plan {
    pub fn save(&self, path: &std::path::Path) -> std::io::Result<()> {
        std::fs::write(path, serde_json::to_vec_pretty(self)?)
    }
}
