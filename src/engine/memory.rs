//! The engine's past: history on disk, or the recording that it replays.

use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;

use super::Engine;
use crate::model::{Facts, Host, NodeName, Observation};
use crate::store::history::{FactChange, Sample};

pub(super) struct Replay {}

impl Replay {
    pub fn read(path: &Path) -> Result<Self> {
        todo!()
    }

    pub fn hosts(&self) -> Vec<Host> {
        todo!()
    }
}

pub(super) struct Memory {}

impl Memory {
    /// Touches the disk only once there is something to keep or to look up.
    pub fn on_disk(folder: &Path) -> Self {
        Self {}
    }

    pub fn replaying(replay: Replay) -> Self {
        Self {}
    }

    /// Never blocks.
    pub fn note(&self, seen: &Observation) {}
}

impl Engine {
    /// The wall clock, or the time that a replay has reached.
    pub fn now(&self) -> Timestamp {
        Timestamp::now()
    }

    /// The distinct times in the recording, in order; none for live nodes.
    pub fn replay_times(&self) -> &[Timestamp] {
        &[]
    }

    /// Shows the recording as of a time, or of its end. Live nodes are unaffected.
    pub fn seek(&self, time: Option<Timestamp>) {}

    /// A node's heat and load from `since` to now, oldest first. Blocks on the disk.
    pub fn samples(&self, node: &NodeName, since: Timestamp) -> Result<Vec<Sample>> {
        Ok(Vec::new())
    }

    /// Every change of these keys up to now, oldest first. Blocks on the disk.
    pub fn fact_changes(&self, keys: &[&str]) -> Result<Vec<FactChange>> {
        Ok(Vec::new())
    }

    /// A node's facts as they were at a time. Blocks on the disk.
    pub fn facts_at(&self, node: &NodeName, time: Timestamp) -> Result<Option<Facts>> {
        Ok(None)
    }

    /// Waits until all that was seen is on disk. An error means that history has a gap.
    pub fn flush_history(&self) -> Result<()> {
        Ok(())
    }
}
