//! The kinds of step. Each is typed data: a plan never stores shell text.

use serde::{Deserialize, Serialize};

use super::Sense;
use crate::slurm::plan::SlurmAction;

/// What a step does, with the value that it expects to find.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum StepAction {
    SetValue(SetValue),
    EditLine(EditLine),
    ReplaceFile(ReplaceFile),
    Slurm(SlurmAction),
    Sense(Sense),
    /// Has Slurm read its files again. It comes last, in an undo too.
    Reconfigure {},
}

/// Sets a running value: one file of /proc/sys or /sys.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct SetValue {
    pub path: String,
    pub from: String,
    pub to: String,
}

/// Replaces or adds one line. The edits of one file share a `before`, and any of them can be
/// applied, skipped or undone without the others.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct EditLine {
    pub path: String,
    /// The whole file when the plan was made. `None` is no file.
    pub before: Option<String>,
    /// The line of `before` to replace, counted from 1. `None` adds one at the end.
    pub line: Option<usize>,
    /// The new line, without its ending.
    pub to: String,
}

/// Replaces a whole file.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReplaceFile {
    pub path: String,
    /// `None` is no file.
    pub from: Option<String>,
    pub to: String,
}

impl StepAction {
    /// The node's file that it writes.
    pub fn path(&self) -> Option<&str> {
        match self {
            Self::SetValue(SetValue { path, .. })
            | Self::EditLine(EditLine { path, .. })
            | Self::ReplaceFile(ReplaceFile { path, .. }) => Some(path),
            Self::Slurm(_) | Self::Sense(_) | Self::Reconfigure {} => None,
        }
    }

    /// The oldest version of the plan format that can hold it.
    pub(super) fn since_version(&self) -> u64 {
        match self {
            Self::SetValue(_) | Self::EditLine(_) | Self::ReplaceFile(_) | Self::Sense(_) => 1,
            Self::Slurm(action) => action.since_version(),
            Self::Reconfigure {} => 3,
        }
    }

    pub fn slurm(&self) -> Option<&SlurmAction> {
        if let Self::Slurm(action) = self { Some(action) } else { None }
    }
}

impl EditLine {
    /// The line that it replaces, without its ending.
    pub fn old_line(&self) -> Option<&str> {
        self.before.as_deref()?.lines().nth(self.line?.checked_sub(1)?)
    }
}
