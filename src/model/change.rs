//! What a node can be asked to change. Each change checks its precondition on the node itself.

use jiff::Timestamp;

use super::NodeName;

/// How long a node stays locked for a run that never came back to unlock it.
pub const LOCK_SECONDS: u64 = 600;

/// A node is idle below this one-minute load average. A job on a single core brings it to 1.
pub const IDLE_LOAD: f64 = 0.5;

/// A write that a link can carry out, as data.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    /// Writes a file of /proc/sys or /sys, if it still [`reads_as`] `from`.
    SetValue { path: String, from: String, to: String },
    /// Replaces a file atomically and through links, if it still holds `from`. `None` is no file.
    ReplaceFile { path: String, from: Option<String>, to: Option<String> },
    /// Takes or renews the node's lock. Runs that share a `token` may take it from one another;
    /// any other gets `Moved`, with the `holder`.
    Lock { token: String, holder: String },
    /// Gives the lock back, if it is still this token's. Unless another run has it, this also
    /// removes the copies that a power cut left beside these `files`.
    Unlock { token: String, files: Vec<String> },
}

/// What a node said of a write. One that was lost on the way has none.
#[derive(Clone, Debug, PartialEq)]
pub enum Outcome {
    Done,
    /// The precondition no longer holds, so nothing was written.
    Moved {
        found: String,
    },
    /// The node refused, or the script was cut short.
    Failed {
        reason: String,
    },
}

/// What a run wrote on a node, and no undo has taken back. Something else may have, since.
#[derive(Clone, Debug, PartialEq)]
pub struct Written {
    pub node: NodeName,
    /// For a fix, the finding's key.
    pub subject: String,
    /// A running value, a whole line, or a weight. A whole file has none.
    pub value: Option<String>,
    pub run: String,
    pub time: Timestamp,
}

/// A kernel file's value as it would be written: its words, or the one choice in `[brackets]`.
pub fn setting(text: &str) -> String {
    let words = || text.split_ascii_whitespace();
    match words().find_map(|word| word.strip_prefix('[')?.strip_suffix(']')) {
        Some(choice) => choice.to_owned(),
        None => words().collect::<Vec<_>>().join(" "),
    }
}

/// Whether a kernel file that shows `text` is set to `value`.
pub fn reads_as(text: &str, value: &str) -> bool {
    setting(text) == setting(value)
}
