//! The watch with nobody there. A cluster's state folder has at most one.

use std::fs::{self, File, TryLockError};
use std::io::Write;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};

use super::Watch;
use super::inputs::{FollowedFiles, Resolve};
use super::socket::WatcherSocket;
use crate::cluster::Cluster;
use crate::cluster::attach::wire::LOCK;
use crate::model::file::{lock_file, private_folder};
use crate::ops;

/// A watch that follows its files, and holds the state folder for as long as this lives.
pub struct Watcher {
    pub watch: Arc<Watch>,
    /// Paging matters more than attaching, so a watcher runs without it too.
    pub socket: Result<WatcherSocket>,
    /// The kernel lets go of it however the process ends.
    _lock: File,
}

impl Watcher {
    /// Contacts no node.
    pub fn start(cluster: Arc<Cluster>, resolve: Resolve) -> Result<Self> {
        ensure!(!cluster.is_recorded(), "a recording does not change; kilter status judges it");
        ops::check_rules(&cluster)?;
        let path = cluster.state.join(LOCK);
        let cannot = || format!("cannot lock {}; name another folder with --state", path.display());
        private_folder(&cluster.state).with_context(cannot)?;
        let mut lock = lock_file(&path).with_context(cannot)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => bail!(
                "{} already has a watcher ({}); kilter status asks it",
                cluster.origin,
                fs::read_to_string(&path).unwrap_or_default().trim()
            ),
            Err(TryLockError::Error(error)) => return Err(error).with_context(cannot),
        }
        // It only names the holder, so a full disk must not stop the watch.
        _ = lock
            .set_len(0)
            .and_then(|()| writeln!(lock, "{}, process {}", ops::runs::who(), std::process::id()));
        let inputs = FollowedFiles::new(resolve, &cluster);
        cluster.attachment.forbid();
        let watch = Watch::following(cluster.clone(), Some(inputs));
        Ok(Self { socket: WatcherSocket::open(&cluster.state, watch.clone()), watch, _lock: lock })
    }
}
