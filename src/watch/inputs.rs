//! Taking up changed settings, inventory, rules and intent without a restart.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use anyhow::{Result, anyhow};
use tokio::time::Instant;

use super::{Duty, Watch};
use crate::cluster::{Cluster, Options, settings};
use crate::model::{file, lock};
use crate::ops;

/// Sooner than a failure becomes a problem, so that one missed answer pages nobody.
const RETRY_SECONDS: u64 = 30;

/// Reads the settings afresh, with the command line's over them.
pub type Resolve = Arc<dyn Fn() -> Result<Options> + Send + Sync>;

/// Each file's time and length.
type Stamps = BTreeMap<PathBuf, (SystemTime, u64)>;

/// The files that a watcher was started with, as it last saw them.
pub struct FollowedFiles {
    resolve: Resolve,
    seen: Mutex<Seen>,
}

struct Seen {
    /// As they were when they were last read.
    taken: Stamps,
    /// As they were a moment ago. A file is left alone while it is still being written.
    latest: Stamps,
    read: Instant,
    failure: Option<String>,
}

/// Every file that was read, and every file that would be if it appeared.
fn stamps(cluster: &Cluster) -> Stamps {
    let within = |folder: &Path| {
        Vec::from_iter(folder.read_dir().into_iter().flatten().flatten().map(|it| it.path()))
    };
    let mut paths = file::inputs();
    // History is an input too, and changes all the time.
    paths.retain(|path| !path.starts_with(&cluster.state));
    paths.extend(
        settings::config_folder()
            .iter()
            .flat_map(|it| ["config.toml", "intent.toml"].map(|name| it.join(name))),
    );
    // It is first read a while after the start, which must not pass for a change.
    paths.extend(cluster.settings.org.clone());
    let folders = cluster.settings.rules.as_deref().into_iter().chain([cluster.models_folder()]);
    paths.extend(folders.flat_map(within).flat_map(|it| within(&it)));
    let stamp = |path: PathBuf| {
        let about = path.metadata().ok()?;
        Some((path, (about.modified().ok()?, about.len())))
    };
    paths.into_iter().filter_map(stamp).collect()
}

fn same_hosts(a: &Cluster, b: &Cluster) -> bool {
    let [a, b] =
        [a, b].map(|it| it.hosts.iter().map(|host| (&host.name, &host.labels, &host.login)));
    a.eq(b)
}

impl FollowedFiles {
    pub fn new(resolve: Resolve, cluster: &Cluster) -> Self {
        let taken = stamps(cluster);
        let seen = Seen { latest: taken.clone(), taken, read: Instant::now(), failure: None };
        Self { resolve, seen: seen.into() }
    }

    /// The cluster as its files now have it, if they have changed or are due to be read again.
    /// Blocks on the disk and on Slurm.
    fn reopen(&self, old: &Cluster) -> Result<Option<Arc<Cluster>>> {
        let (now, mut seen) = (stamps(old), lock(&self.seen));
        let is_still = std::mem::replace(&mut seen.latest, now.clone()) == now;
        // Slurm's nodes, and those of an inventory that is a program, change without a file.
        let is_due = seen.read.elapsed() >= old.settings.polling.facts.0;
        let is_retry = seen.failure.is_some() && seen.read.elapsed().as_secs() >= RETRY_SECONDS;
        if !is_still || now == seen.taken && !is_due && !is_retry {
            return seen.failure.clone().map_or(Ok(None), |why| Err(anyhow!(why)));
        }
        let has_changed = |path: &PathBuf| now.get(path) != seen.taken.get(path);
        let keeps_logins = !old.settings.ssh_config.as_ref().is_some_and(has_changed);
        let new = (self.resolve)().and_then(|options| old.reopen(&options, keeps_logins));
        let new = new.and_then(|new| ops::check_rules(&new).map(|()| new));
        let is_same = now == seen.taken && seen.failure.is_none();
        (seen.taken, seen.read) = (now, Instant::now());
        seen.failure = new.as_ref().err().map(|error| format!("{error:#}"));
        if is_due {
            // Nobody is here to ask for it, and a refused login may have been mended.
            old.poll_now();
        }
        Ok(Some(new?).filter(|new| !is_same || !same_hosts(new, old)))
    }
}

impl Watch {
    /// Files that are wrong leave the watch as it was, and are a problem until they are mended.
    pub(super) async fn follow_inputs(self: &Arc<Self>) -> Result<()> {
        let (watch, old) = (self.clone(), self.cluster());
        let reopen = move || watch.inputs.as_ref().map_or(Ok(None), |it| it.reopen(&old));
        if let Some(new) = tokio::task::spawn_blocking(reopen).await?? {
            tracing::info!(nodes = new.hosts.len(), "took up changed files");
            *lock(&self.cluster) = new;
            *lock(&self.rereads) = Default::default();
            Duty::ALL.into_iter().for_each(|duty| self.hurry(duty));
            self.replaced.notify_one();
        }
        Ok(())
    }
}
