//! What a node can be asked to show. Answering changes nothing on it.

use std::fmt;

use super::Text;

/// One thing to read. Each has its own answer, and one that hangs does not cost the others.
///
/// Patterns are absolute paths in which `*`, `?` and `[...]` match within one component.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Source {
    /// Small text files, as in /sys and /proc, without their last newline.
    Files(Vec<Text>),
    /// Plain paths, of which only the first line is wanted. Alone in a request this costs far less
    /// than `Files`, if each file has a line. Otherwise it may be answered as `Files`.
    FirstLines(Vec<Text>),
    /// As `Files`, for every file under `root`, but for write-only ones. A file or folder whose
    /// own name matches a pattern in `skip` is never opened.
    Tree { root: Text, skip: Vec<Text> },
    /// Text files, byte for byte. One that is not UTF-8 is unread.
    Contents(Vec<Text>),
    /// The SHA-256 of files, in hex.
    Hashes(Vec<Text>),
    /// Where paths lead once all links are followed. Opens nothing, so it also lists safely.
    Paths(Vec<Text>),
    /// A program and its arguments.
    Command(Vec<Text>),
}

impl Source {
    /// See [`as_root`].
    pub fn as_root(words: impl IntoIterator<Item = Text>, may_sudo: bool) -> Self {
        Self::Command(as_root(words, may_sudo))
    }
}

/// A command that only root can run: through `sudo -n` if `may_sudo`, unless the login is root.
pub fn as_root(words: impl IntoIterator<Item = Text>, may_sudo: bool) -> Vec<Text> {
    let script = r#"[ "$(id -u)" = 0 ] || set -- sudo -n -- "$@"; exec "$@""#;
    let before = ["sh", "-c", script, "sh"].into_iter().filter(|_| may_sudo);
    before.map(Text::from).chain(words).collect()
}

/// What a node showed for one [`Source`].
#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    /// By path as asked. A file that does not exist has no entry.
    Files(Vec<FileEntry>),
    /// For `FirstLines`: a line for each path, in their order.
    Lines(String),
    Output(Output),
    /// The source as a whole could not be read.
    Unread(Unread),
}

/// One file that matched, with its text or why there is none.
#[derive(Clone, Debug, PartialEq)]
pub struct FileEntry {
    pub path: String,
    pub text: Result<String, Unread>,
}

/// Status 127 means that the node has no such program.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Output {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

/// Why something that may exist could not be read. It is unknown, not absent.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unread {
    #[error("denied")]
    Denied,
    #[error("timed out")]
    TimedOut,
    #[error("too large")]
    TooLarge,
    /// In the node's words, such as "Input/output error".
    #[error("{0}")]
    Failed(String),
}

/// Why a node gave no answer at all.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub struct Unreachable {
    /// Free of the node's name and address, so that nodes with one fault fold into one line.
    pub reason: String,
    /// What to try.
    pub advice: String,
    /// Trying again unasked could lock us out, or cannot help: a refused login or host key.
    pub needs_user: bool,
}

impl Unreachable {
    /// A fault that may pass by itself.
    pub fn new(reason: impl Into<String>, advice: impl Into<String>) -> Self {
        Self { reason: reason.into(), advice: advice.into(), needs_user: false }
    }

    pub fn needing_user(self) -> Self {
        Self { needs_user: true, ..self }
    }
}

impl fmt::Display for Unreachable {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.reason)
    }
}
