//! What can go wrong, as plain data that the caller renders.

use std::ops::Range;

/// A fault at a place in a model or an evidence file.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Mistake {
    /// In bytes.
    pub span: Range<usize>,
    pub message: String,
    pub hint: String,
    /// Names that the marked text may be a misspelling of.
    pub known: Vec<String>,
}

impl Mistake {
    pub(super) fn new(
        span: Range<usize>,
        message: impl Into<String>,
        hint: impl Into<String>,
    ) -> Self {
        Self { span, message: message.into(), hint: hint.into(), known: Vec::new() }
    }
}

/// Why grounding, solving or learning gave no answer.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// Its span is in the model.
    #[error(transparent)]
    Model(#[from] Mistake),
    /// No world satisfies the hard rules and the evidence, or none was found. The text names them.
    #[error("{0}")]
    Contradiction(String),
    /// The evidence denies itself, in these two atoms.
    #[error("{message}")]
    Evidence { message: String, atoms: [String; 2] },
    #[error("cannot learn weights: {0}")]
    Learning(String),
    #[error(
        "there is not enough memory to {0}; make the model smaller, or raise the limit (ulimit -v)"
    )]
    Memory(&'static str),
    #[error("cancelled")]
    Cancelled,
}

/// Whoever waits for long work.
pub trait Progress: Sync {
    /// Starts a stage of `total` units.
    fn begin(&self, total: usize);
    fn advance(&self, units: usize);
    fn is_cancelled(&self) -> bool;

    fn check(&self) -> Result<(), Error> {
        if self.is_cancelled() { Err(Error::Cancelled) } else { Ok(()) }
    }
}
