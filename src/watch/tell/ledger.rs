//! What one receiver is owed: the problems as they stand, less what it has been told.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::event::Happening;
use crate::model::problem::{Problem, Severity};
use crate::store::history::{Heard, ToldRecord};

/// One receiver's account. It has no clock and no disk of its own.
pub struct ToldLedger {
    /// Notes and silenced problems are kept from it.
    pages: bool,
    heard: Heard,
    problems: BTreeMap<String, Problem>,
    /// What history has yet to be given.
    pub unsaved: BTreeMap<String, ToldRecord>,
}

impl ToldLedger {
    pub fn new(pages: bool, heard: Heard) -> Self {
        Self { pages, heard, problems: BTreeMap::new(), unsaved: BTreeMap::new() }
    }

    /// Takes in the watch's list. An end that is still owed outlasts its place there.
    pub fn update(&mut self, problems: &[Problem], now: Timestamp) {
        let mut kept = std::mem::take(&mut self.problems);
        kept.retain(|_, it| !it.is_open() && self.news(it, now).is_some());
        kept.extend(problems.iter().map(|it| (it.id.clone(), it.clone())));
        self.problems = kept;
    }

    /// So that a watcher that runs for years does not grow. Only after an `update` with the whole list.
    pub fn forget_ended(&mut self) {
        self.heard
            .told
            .retain(|id, told| told.severity.is_some() || self.problems.contains_key(id));
    }

    pub fn problems(&self) -> impl Iterator<Item = &Problem> {
        self.problems.values()
    }

    /// The severity at which the receiver takes a problem to be open, if it does.
    pub fn open_as(&self, problem: &Problem) -> Option<Severity> {
        self.heard.told.get(&problem.id)?.severity
    }

    fn news(&self, problem: &Problem, now: Timestamp) -> Option<Happening> {
        let told = self.heard.told.get(&problem.id);
        let is_new = told.is_none_or(|told| told.revision < problem.revision);
        let is_silenced = self.pages && problem.is_silenced(problem.cleared.unwrap_or(now));
        let is_quiet = is_silenced || self.pages && problem.symptom.severity == Severity::Note;
        match (self.open_as(problem), problem.cleared) {
            (None, None) => (is_new && !is_quiet).then_some(Happening::Opened),
            (Some(_), None) => (is_new && !is_silenced).then_some(Happening::Changed),
            (Some(_), Some(_)) => Some(Happening::Cleared),
            // It came and went while the receiver heard nothing. To say that it opened would be a false alarm.
            (None, Some(end)) => (told.is_none() && !is_quiet && end >= self.heard.since)
                .then_some(Happening::Cleared),
        }
    }

    pub fn owed(&self, now: Timestamp) -> impl Iterator<Item = (Happening, &Problem)> {
        self.problems().filter_map(move |it| Some((self.news(it, now)?, it)))
    }

    pub fn note_told(&mut self, problem: &Problem, time: Timestamp) {
        let severity = problem.is_open().then_some(problem.symptom.severity);
        let told = ToldRecord { revision: problem.revision, severity, time };
        self.heard.told.insert(problem.id.clone(), told);
        self.unsaved.insert(problem.id.clone(), told);
    }
}
