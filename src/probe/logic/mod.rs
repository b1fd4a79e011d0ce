//! What every domain needs to use the Markov Logic engine, which knows none of our types.

mod around;
mod binder;
mod draft;
mod export;
mod fit;
#[cfg(test)]
mod tests;
mod vocabulary;

use crate::mln::{self, Evidence, Mistake, Program};
use crate::model::rules::GroundAtom;
pub use crate::model::rules::Premises;
use crate::model::{Cancelled, Control, Diagnostic, TextFile, diagnostic::did_you_mean};
pub use around::evidence_around;
pub use binder::{Beliefs, Model};
pub use draft::{DraftRule, ModelDraft};
pub use export::{ExportedEvidence, export, spell};
pub use fit::{Freedom, Lesson, log_loss};
pub use vocabulary::Vocabulary;

/// Why a domain's model gave no verdict.
#[derive(Debug, thiserror::Error)]
pub enum LogicError {
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    #[error(transparent)]
    Diagnostic(#[from] Diagnostic),
    #[error(transparent)]
    Other(mln::Error),
}

impl mln::Progress for Control {
    fn begin(&self, total: usize) {
        Control::begin(self, total);
    }

    fn advance(&self, units: usize) {
        Control::advance(self, units);
    }

    fn is_cancelled(&self) -> bool {
        Control::is_cancelled(self)
    }
}

pub fn parse(model: &TextFile) -> Result<Program, Diagnostic> {
    Program::parse(&model.path, &model.text).map_err(|mistake| diagnostic(model, &mistake))
}

/// Atoms as a `.db` file has them, each with its truth.
pub fn read_claims(
    model: &TextFile,
    typed: &TextFile,
) -> Result<Vec<(GroundAtom, bool)>, Diagnostic> {
    let program = parse(model)?;
    let mut evidence = Evidence::new(&program);
    let undeclared = evidence.read(&typed.text).map_err(|mistake| diagnostic(typed, &mistake))?;
    if let Some(mistake) = undeclared.first() {
        return Err(diagnostic(typed, mistake));
    }
    let atoms = evidence.settled();
    Ok(atoms.map(|(name, arguments, holds)| (GroundAtom::new(name, arguments), holds)).collect())
}

/// The known name that a mistake is likely a misspelling of, as a question.
pub fn suggestion(file: &TextFile, mistake: &Mistake) -> Option<String> {
    did_you_mean(file.text.get(mistake.span.clone())?, mistake.known.iter().map(String::as_str))
}

pub fn diagnostic(file: &TextFile, mistake: &Mistake) -> Diagnostic {
    let hint = suggestion(file, mistake);
    file.error(mistake.span.clone(), &mistake.message, hint.as_ref().unwrap_or(&mistake.hint))
}

/// An error of inference on the program that was parsed from `model`.
pub fn error(model: &TextFile, error: mln::Error) -> LogicError {
    match error {
        mln::Error::Cancelled => Cancelled.into(),
        mln::Error::Model(mistake) => diagnostic(model, &mistake).into(),
        other => LogicError::Other(other),
    }
}
