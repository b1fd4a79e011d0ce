//! A recording, and the moment of it that is shown.

use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock};

use anyhow::Result;
use jiff::Timestamp;

use crate::cluster::lock;
use crate::model::{Host, Node};
use crate::probe::facts::Masker;
use crate::store::recording::Recording;

/// Stands in for history on disk, and for the clock, while a recording is open.
pub struct Replay {
    recording: Mutex<Recording>,
    steps: OnceLock<Vec<Timestamp>>,
    pub(super) warning: Option<String>,
    now: Mutex<Timestamp>,
}

impl Replay {
    pub fn read(path: &Path, masker: Masker) -> Result<Self> {
        let mut recording = Recording::read(path, masker)?;
        let (end, warning) = (recording.end, recording.warning.take());
        Ok(Self { recording: recording.into(), steps: OnceLock::new(), warning, now: end.into() })
    }

    pub(super) fn recording(&self) -> MutexGuard<'_, Recording> {
        lock(&self.recording)
    }

    pub fn hosts(&self) -> Vec<Host> {
        self.recording().hosts()
    }

    pub(super) fn now(&self) -> Timestamp {
        *lock(&self.now)
    }

    /// Without room for an index there are none, and the end is still shown.
    pub(super) fn steps(&self) -> &[Timestamp] {
        self.steps.get_or_init(|| self.recording().steps().unwrap_or_default())
    }

    /// `nodes` as of `time`, which becomes the present.
    pub(super) fn seek(&self, time: Option<Timestamp>, nodes: &[Arc<Node>]) -> Vec<Arc<Node>> {
        let mut recording = self.recording();
        let time = time.map_or(recording.end, |time| time.min(recording.end));
        *lock(&self.now) = time;
        let then = |node: &Arc<Node>| {
            let error = match recording.node_at(&node.name, time) {
                Ok(Some(then)) => return Arc::new(then),
                Ok(None) => "not in the recording".to_owned(),
                Err(error) => error.to_string(),
            };
            let mut unknown = Node::clone(node);
            unknown.error = Some(error.into());
            Arc::new(unknown)
        };
        nodes.iter().map(then).collect()
    }
}
