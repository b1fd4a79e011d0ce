//! A note that the caller set out to change something, and that no run has come of it.
//!
//! A refused apply leaves no journal, so without this the `undo last` that a script runs next would
//! take back whatever came before. The note is made first, so that it also outlasts a kill.

use std::fs;
use std::path::{Path, PathBuf};

use super::{find, login, who};
use crate::cluster::clusters_folder;
use crate::cluster::{Cluster, Options};
use crate::model::file::private_folder;
use crate::model::text::sha256;

/// A file that keeps `last` from meaning an older run after a change that never began.
pub struct Attempt(PathBuf);

impl Attempt {
    pub(super) fn in_folder(folder: &Path) -> Self {
        Self(folder.join(format!(".attempt-{}", &sha256(login(&who()).as_bytes())[..16])))
    }

    /// For a command that may fail before it knows its cluster.
    pub fn anywhere(options: &Options) -> Self {
        Self::in_folder(&clusters_folder(&options.state, find::is_demo(options)))
    }

    pub fn on(cluster: &Cluster) -> Self {
        Self::in_folder(&cluster.state)
    }

    /// Where this cannot be written, neither can the journal of an undo.
    pub fn note(&self) {
        let folder = self.0.parent().unwrap_or(&self.0);
        let _ = private_folder(folder).and_then(|()| fs::write(&self.0, ""));
    }

    pub(super) fn is_noted(&self) -> bool {
        self.0.exists()
    }

    /// The caller has started a run on the cluster with this state folder.
    pub(super) fn clear(state: &Path) {
        for folder in state.ancestors().take(2) {
            let _ = fs::remove_file(Self::in_folder(folder).0);
        }
    }
}
