//! ClusterShell node sets: `cn[001-200]!cn017`.

mod expand;
mod fold;
mod pattern;
#[cfg(test)]
mod tests;

use std::fmt;
use std::ops::Range;

use super::{Diagnostic, TextFile};
pub use expand::{Reference, added_words, expand, expand_with, mentions};
pub use fold::{fold, fold_last_axis};

/// The most names in a set: several times the largest clusters, and a fraction of a second's work.
pub const NODE_LIMIT: usize = 200_000;

/// What is wrong, and what to try.
#[derive(Clone, Debug)]
pub struct SyntaxFault {
    pub message: String,
    pub hint: String,
}

impl SyntaxFault {
    pub fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }
}

/// Displays the expression with the faulty part marked.
#[derive(Clone, Debug, thiserror::Error)]
pub struct BadNodeSet {
    expression: String,
    span: Range<usize>,
    pub fault: SyntaxFault,
}

impl BadNodeSet {
    /// The same error, for an expression that stands within `place` in a file.
    pub fn in_file(&self, file: &TextFile, place: Range<usize>) -> Diagnostic {
        let found = file.text.get(place.clone()).and_then(|text| text.find(&self.expression));
        let start = found.map(|at| place.start + at);
        let span = start.map_or(place, |at| at + self.span.start..at + self.span.end);
        file.error(span, &self.fault.message, &self.fault.hint)
    }
}

impl fmt::Display for BadNodeSet {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let SyntaxFault { message, hint } = &self.fault;
        Diagnostic::new("node set", &self.expression, self.span.clone(), message, hint).fmt(f)
    }
}
