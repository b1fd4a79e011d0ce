//! Editing a line of a file, and replacing a whole one.

use super::{Outputs, StepContext, StepKind, TargetState, Trouble};
use crate::model::change::Change;
use crate::model::text::sha256;
use crate::plan::changes::Direction;
use crate::plan::{EditLine, FileEdits, ReplaceFile, StepAction};
use crate::probe::facts::{LineEffect, Shown};
use crate::transport::Lane;

fn elsewhere(path: &str, text: Option<&str>) -> TargetState<Change> {
    let found = format!("{path} {}", if text.is_some() { "holds other text" } else { "is gone" });
    TargetState::Elsewhere { found, outputs: Outputs::new() }
}

/// Leaves the hash of what it wrote, by which an audit can know the file.
async fn replace(site: &StepContext<'_>, write: Change) -> Result<Outputs, Trouble> {
    site.node()?.change(&write).await?;
    Ok(match write {
        Change::ReplaceFile { to: Some(text), .. } => {
            [("sha256".to_owned(), sha256(text.as_bytes()))].into()
        }
        _ => Outputs::new(),
    })
}

impl StepKind for ReplaceFile {
    type Write = Change;

    async fn look(&self, site: &StepContext<'_>) -> Result<TargetState<Change>, Trouble> {
        let shown = site.node()?.read(&self.path).await?;
        let (from, to) = site.direction.order(self.from.clone(), Some(self.to.clone()));
        Ok(if shown == to {
            TargetState::Arrived
        } else if shown == from {
            TargetState::Ready(Change::ReplaceFile { path: self.path.clone(), from, to })
        } else {
            elsewhere(&self.path, shown.as_deref())
        })
    }

    async fn perform(&self, site: &StepContext<'_>, write: Change) -> Result<Outputs, Trouble> {
        replace(site, write).await
    }
}

impl StepKind for EditLine {
    type Write = Change;

    async fn look(&self, site: &StepContext<'_>) -> Result<TargetState<Change>, Trouble> {
        let shown = site.node()?.read(&self.path).await?;
        let others = site.neighbours.iter().filter_map(|step| match &step.action {
            StepAction::EditLine(edit) if edit.path == self.path => Some(edit),
            _ => None,
        });
        let edits = FileEdits(others.collect());
        let own = edits.0.iter().position(|edit| *edit == self);
        let Some((own, mut made)) = own.zip(edits.made_in(shown.as_deref())) else {
            return Ok(elsewhere(&self.path, shown.as_deref()));
        };
        let wanted = site.direction == Direction::Apply;
        if std::mem::replace(&mut made[own], wanted) == wanted {
            let effect =
                LineEffect::of(&self.path, &self.to, &site.step.subject).filter(|_| wanted);
            let Some(effect) = effect else { return Ok(TargetState::Arrived) };
            let link = site.node()?.link;
            let read = |sources: Vec<_>| async move { link.read(Lane::Slow, &sources).await };
            let shown = Shown::gather(|shown| effect.sources(shown), read).await;
            let shown = shown.map_err(|why| Trouble::Unreachable(format!("unreachable: {why}")))?;
            let elsewhere = |found| TargetState::Elsewhere { found, outputs: Outputs::new() };
            return Ok(effect.hindrance(&shown).map_or(TargetState::Arrived, elsewhere));
        }
        let to = edits.render(&made);
        Ok(TargetState::Ready(Change::ReplaceFile { path: self.path.clone(), from: shown, to }))
    }

    async fn perform(&self, site: &StepContext<'_>, write: Change) -> Result<Outputs, Trouble> {
        replace(site, write).await
    }
}
