//! Acknowledging, silencing and closing problems. These change history, and no node.

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};

use super::Watch;
use crate::model::problem::{Mark, MarkKind, Problem};
use crate::model::text::clock;
use crate::ops;

/// A silence must end, or it would be forgotten.
const USUAL_SILENCE: SignedDuration = SignedDuration::from_hours(8);
const LONGEST_NOTE: usize = 2_000;
const MOST_MARKS: usize = 100;

/// The place of the one problem whose id begins so.
pub fn find(problems: &[Problem], id: &str) -> Result<usize> {
    let id = id.trim().to_lowercase();
    let mut found =
        (0..problems.len()).filter(|&at| !id.is_empty() && problems[at].id.starts_with(&id));
    let first = found
        .next()
        .with_context(|| format!("there is no problem {id:?}; kilter status lists them"))?;
    ensure!(found.next().is_none(), "several problems begin with {id}; type more of the id");
    Ok(first)
}

impl Watch {
    /// Any problem that history has, by the beginning of its id. Blocks on the disk.
    pub fn problem(&self, id: &str) -> Result<Problem> {
        let mut all = self.problems_since(Timestamp::MIN)?;
        Ok(all.swap_remove(find(&all, id)?))
    }

    /// Marks an open problem for the whole team, and returns it. Blocks on the disk.
    pub fn mark(
        &self,
        id: &str,
        kind: MarkKind,
        note: &str,
        until: Option<Timestamp>,
    ) -> Result<Problem> {
        let (cluster, note) = (self.cluster(), note.trim().to_owned());
        ensure!(!cluster.is_recorded(), "the problems of a recording are not kept");
        ensure!(!note.is_empty(), "give a note: the next admin will want it");
        ensure!(
            note.chars().count() <= LONGEST_NOTE,
            "a note has at most {LONGEST_NOTE} characters"
        );
        let time = cluster.now();
        let until = until.or((kind == MarkKind::Silenced).then(|| time + USUAL_SILENCE));
        let mark = |problems: &mut [Problem]| {
            let problem = &mut problems[find(problems, id)?];
            if let Some(cleared) = problem.cleared {
                bail!("problem {} cleared at {}", problem.id, clock(cleared));
            }
            // The watcher's clock may be ahead of this machine's.
            let time = problem.worsened.map_or(time, |worsened| worsened.max(time));
            problem.marks.push(Mark { kind, by: ops::runs::who(), time, note, until });
            problem.marks.drain(..problem.marks.len().saturating_sub(MOST_MARKS));
            if kind == MarkKind::Closed {
                problem.clear(time);
            }
            Ok(problem.clone())
        };
        let mut marked = None;
        self.revise(|book| marked = Some(mark(&mut book.problems)))
            .context("the mark was not saved")?;
        cluster.attachment.attached().inspect(|watcher| watcher.ask_for_problems(true));
        marked.context("the mark was not saved")?
    }
}
