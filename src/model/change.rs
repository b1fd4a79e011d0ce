//! What a node can be asked to change. Each change checks its precondition on the node itself.

use serde::{Deserialize, Serialize};

use super::request::Output;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Change {
    /// Writes a file of /proc/sys or /sys, if it still reads `from`.
    SetValue { path: String, from: String, to: String },
    /// Replaces a file atomically and through links, if it still holds `from`. `None` is no file.
    ReplaceFile { path: String, from: Option<String>, to: Option<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// The precondition no longer holds, so nothing was written.
    Moved {
        found: String,
    },
    /// Nothing was written.
    Failed {
        reason: String,
    },
}
