//! The cluster's problems in history. A recording's are kept nowhere.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use jiff::Timestamp;

use super::HistorySource;
use crate::cluster::Cluster;
use crate::model::lock;
use crate::model::problem::Problem;
use crate::store::history::{Heard, ToldRecord};

impl HistorySource {
    /// The open ones, and those that have cleared since then. Blocks on the disk.
    pub fn problems(&self, since: Timestamp) -> Result<Vec<Problem>> {
        let Self::Disk(recorder, _) = self else { return Ok(Vec::new()) };
        Ok(recorder.look_up(|it| it.problems(since))?)
    }

    /// Stores what `change` makes of them, with no other writer in between. Blocks on the disk.
    pub fn change_problems(
        &self,
        since: Timestamp,
        change: impl FnOnce(Vec<Problem>) -> Vec<Problem>,
    ) -> Result<()> {
        let Self::Disk(recorder, _) = self else { return Ok(()) };
        Ok(recorder.keep(|it| it.change_problems(since, change))?)
    }

    /// What a receiver has been told. Blocks on the disk.
    pub fn heard(&self, receiver: &str, now: Timestamp) -> Result<Heard> {
        let Self::Disk(recorder, _) = self else { return Ok(Heard::since(now)) };
        Ok(recorder.keep(|it| it.heard(receiver, now))?)
    }

    /// Blocks on the disk.
    pub fn add_told(&self, receiver: &str, all: &BTreeMap<String, ToldRecord>) -> Result<()> {
        let Self::Disk(recorder, _) = self else { return Ok(()) };
        Ok(recorder.keep(|it| it.add_told(receiver, all))?)
    }

    /// When the nodes were last polled before this time. Blocks on the disk.
    pub fn last_polled(&self, before: Timestamp) -> Result<Option<Timestamp>> {
        let Self::Disk(recorder, _) = self else { return Ok(None) };
        Ok(recorder.look_up(|it| it.last_polled(before))?)
    }

    /// When, in this time, nobody polled the nodes. Blocks on the disk.
    pub fn gaps(&self, from: Timestamp, to: Timestamp) -> Result<Vec<(Timestamp, Timestamp)>> {
        let Self::Disk(recorder, _) = self else { return Ok(Vec::new()) };
        Ok(recorder.look_up(|it| it.gaps(from, to))?)
    }

    /// Why the latest samples could not be saved.
    pub fn failure(&self) -> Option<String> {
        let Self::Disk(recorder, _) = self else { return None };
        recorder.trouble().map(|it| it.to_string())
    }
}

impl Cluster {
    /// The watch's list, which is newer than history's whenever that cannot be written.
    pub fn know_problems(&self, problems: Arc<Vec<Problem>>) {
        *lock(&self.problems) = Some(problems);
    }

    /// As this process's watch has them, or else as history does. Blocks on the disk.
    pub fn open_problems(&self) -> Result<Vec<Problem>> {
        let known = lock(&self.problems).clone();
        match known {
            Some(all) => Ok(all.iter().filter(|it| it.is_open()).cloned().collect()),
            None => self.history.problems(Timestamp::MAX),
        }
    }
}
