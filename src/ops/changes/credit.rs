//! Which of Kilter's runs made a change: the latest to write that key on that node, if it wrote
//! that value, at a time when the change can have happened.

use std::path::Path;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use crate::apply::{Run, StepStatus, index, journal};
use crate::drift::twin;
use crate::model::change::{reads_as, setting};
use crate::model::text::sha256;
use crate::model::{Facts, NodeName, Text};
use crate::plan::changes::Direction;
use crate::plan::{EditLine, FileEdits, StepAction};
use crate::probe::facts::{Masker, spelling};

/// A reading is timed at its end, so it may have seen the old value this long before.
pub const READING: SignedDuration = SignedDuration::from_secs(20);

/// The apply, resume or undo that made a change.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct RunCredit {
    pub run: String,
    pub action: &'static str,
    pub user: String,
}

/// A step that a pass carried out, or may have.
#[derive(Clone, Copy)]
struct Write {
    run: usize,
    pass: usize,
    step: usize,
    time: Timestamp,
}

/// What the journals say was written on each node since some time.
pub struct Journalled {
    runs: Vec<Run>,
    /// Oldest first.
    writes: FxHashMap<NodeName, Vec<Write>>,
    masker: Masker,
}

/// A key's new value on a node, with the times between which it came.
pub struct Arrived<'a> {
    pub node: &'a NodeName,
    pub key: &'a str,
    pub value: Option<&'a Text>,
    pub between: (Timestamp, Timestamp),
    /// The node's present facts, which know the file that sets a key.
    pub facts: &'a Facts,
}

/// Whether a line or a file spells a value.
fn holds(text: &str, key: &str, value: &str) -> bool {
    let words = |text: &str| format!(" {} ", setting(&text.replace(['=', '"'], " ")));
    let set = text.split_once('=').map(|(_, own)| spelling::value(key, own.trim()));
    words(text).contains(&words(value)) || set.is_some_and(|own| own == value)
}

impl Journalled {
    /// A journal that cannot be read becomes a warning.
    pub fn read(
        state: &Path,
        since: Timestamp,
        masker: Masker,
        warnings: &mut Vec<String>,
    ) -> Result<Self> {
        let mut runs = Vec::new();
        for listed in index::list([state.to_owned()])?.iter().filter(|it| it.order >= since) {
            match journal::read(&listed.path) {
                Ok(run) => runs.push(run),
                Err(error) => warnings.push(format!("a run's changes are not credited: {error}")),
            }
        }
        let mut writes = FxHashMap::<_, Vec<_>>::default();
        for (run, whole) in runs.iter().enumerate() {
            for (pass, results) in whole.passes.iter().map(|it| &it.results).enumerate() {
                for (&step, result) in results {
                    let is_made = matches!(
                        result.standing.status,
                        StepStatus::Verified | StepStatus::Unknown
                    );
                    if let Some(node) = whole.plan.steps[step].target.node().filter(|_| is_made) {
                        let write = Write { run, pass, step, time: result.time };
                        writes.entry(node.clone()).or_default().push(write);
                    }
                }
            }
        }
        writes.values_mut().for_each(|own| own.sort_by_key(|write| write.time));
        Ok(Self { runs, writes, masker })
    }

    pub fn credit(&self, change: &Arrived) -> Option<RunCredit> {
        let (earliest, seen) = change.between;
        let began = |write: &&Write| self.runs[write.run].passes[write.pass].time;
        // History keeps milliseconds.
        let in_time = |write: &&Write| began(write).as_millisecond() <= seen.as_millisecond();
        let mut own = self.writes.get(change.node)?.iter().rev().filter(in_time);
        let (write, is_same) = own.find_map(|write| Some((write, self.gave(write, change)?)))?;
        let run = &self.runs[write.run];
        (is_same && write.time >= earliest).then(|| RunCredit {
            run: run.id.clone(),
            action: run.verb(write.pass),
            user: run.passes[write.pass].user.clone(),
        })
    }

    /// Whether a write gave the key its new value. None if it is not about that key.
    fn gave(&self, write: &Write, change: &Arrived) -> Option<bool> {
        let Arrived { key, value, facts, .. } = *change;
        let run = &self.runs[write.run];
        let (step, is_undo) =
            (&run.plan.steps[write.step], run.passes[write.pass].direction == Direction::Undo);
        let path = step.action.path()?;
        let is_hash = key.strip_prefix("file") == Some(path);
        let has_hash = |text: Option<&str>| {
            let hash = text.map(|it| self.masker.value(key, &sha256(it.as_bytes())).into_owned());
            hash.as_deref() == value.map(|it| &**it)
        };
        let is_set_there = || {
            let origin = facts.origins.iter().find(|(own, _)| **own == *key);
            origin.and_then(|(_, place)| place.rsplit_once(':')).is_some_and(|it| it.0 == path)
        };
        match &step.action {
            StepAction::SetValue(set) => {
                let written = if is_undo { &set.from } else { &set.to };
                let is_about = match step.subject.starts_with("sysctl-boot/") {
                    true => twin(&step.subject).as_deref() == Some(key),
                    false => step.subject == key,
                };
                is_about.then(|| value.is_some_and(|it| reads_as(it, written)))
            }
            StepAction::EditLine(edit) if is_hash => {
                let steps =
                    run.plan.steps.iter().enumerate().filter(|it| it.1.target == step.target);
                let results = &run.passes[write.pass].results;
                let (edits, made): (Vec<&EditLine>, Vec<bool>) = steps
                    .filter_map(|(at, it)| match &it.action {
                        StepAction::EditLine(own) if own.path == edit.path => {
                            let is_done = results.get(&at).is_some_and(|it| it.standing.in_effect);
                            Some((own, is_done))
                        }
                        _ => None,
                    })
                    .unzip();
                Some(has_hash(FileEdits(edits).render(&made).as_deref()))
            }
            StepAction::EditLine(edit) => {
                let boot = twin(&step.subject).filter(|it| it.starts_with("sysctl-boot/"));
                let line = if is_undo { edit.old_line() } else { Some(&*edit.to) };
                let line = line.filter(|line| !line.trim_start().starts_with('#'));
                (boot.as_ref().unwrap_or(&step.subject) == key).then(|| match line {
                    Some(line) => value.is_some_and(|it| holds(line, key, it)),
                    // With the line gone, the key has no value or that of some other file.
                    None => !is_set_there(),
                })
            }
            StepAction::ReplaceFile(file) => {
                let text = if is_undo { file.from.as_deref() } else { Some(&*file.to) };
                let spells = |value: &Text| {
                    text.is_some_and(|text| text.lines().any(|line| holds(line, key, value)))
                };
                match is_hash {
                    true => Some(has_hash(text)),
                    false if is_set_there() => Some(value.is_some_and(spells)),
                    false => (step.subject == key).then(|| value.is_none_or(spells)),
                }
            }
            _ => None,
        }
    }
}
