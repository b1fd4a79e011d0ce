//! The lock that keeps two runs from changing one node at once.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant};

use super::journal::{self, JournalError};
use super::kinds::{TargetNode, Trouble};
use crate::model::change::{Change, LOCK_SECONDS};
use crate::model::{NodeName, lock, nodeset};

/// Soon enough that a step which takes its whole deadline still ends under the lock.
const RENEWAL: Duration = Duration::from_secs(LOCK_SECONDS / 10);

const RUN: &str = ", run ";

fn list_path(journal: &Path) -> PathBuf {
    journal.with_extension("locks")
}

/// The nodes on which the run with this journal may have left its lock.
pub(super) fn read_list(journal: &Path) -> BTreeSet<NodeName> {
    let text = std::fs::read_to_string(list_path(journal)).unwrap_or_default();
    nodeset::expand(text.trim()).into_iter().flatten().collect()
}

/// The nodes that a run may have locked. They are written down beside its journal before they are
/// locked, so that whoever finishes the run can unlock those on which it never wrote.
pub struct Locked {
    path: PathBuf,
    nodes: Mutex<BTreeSet<NodeName>>,
}

impl Locked {
    pub fn of(journal: &Path) -> Self {
        Self { path: list_path(journal), nodes: Mutex::new(read_list(journal)) }
    }

    pub fn nodes(&self) -> BTreeSet<NodeName> {
        lock(&self.nodes).clone()
    }

    pub fn note(&self, node: &NodeName, locked: bool) {
        let mut nodes = lock(&self.nodes);
        if locked {
            nodes.insert(node.clone())
        } else {
            nodes.remove(node)
        };
    }

    pub fn has(&self, node: &NodeName) -> bool {
        lock(&self.nodes).contains(node)
    }

    /// Writes them down, with those that are about to be locked.
    pub fn save<'a>(&self, next: impl Iterator<Item = &'a NodeName>) -> Result<(), JournalError> {
        let mut nodes = self.nodes();
        nodes.extend(next.cloned());
        match (nodes.is_empty(), self.path.exists()) {
            (true, true) => std::fs::remove_file(&self.path),
            (true, false) => Ok(()),
            (false, _) => super::index::keep(&self.path, nodeset::fold(&nodes).as_bytes()),
        }
        .map_err(journal::at(&self.path))
    }
}

/// One run's hold on a node, from its first write there until its last.
pub struct NodeLock<'a> {
    node: TargetNode<'a>,
    run: &'a str,
    user: &'a str,
    state: &'a Path,
    taken: Option<Instant>,
    /// The node has this run's lock, or may have.
    pub is_left: bool,
}

impl<'a> NodeLock<'a> {
    pub fn new(
        node: TargetNode<'a>,
        run: &'a str,
        user: &'a str,
        state: &'a Path,
        is_left: bool,
    ) -> Self {
        Self { node, run, user, state, taken: None, is_left }
    }

    /// Takes the lock, or renews it when that is due.
    pub async fn hold(&mut self) -> Result<(), Trouble> {
        if self.taken.is_some_and(|taken| taken.elapsed() < RENEWAL) {
            return Ok(());
        }
        let holder = format!("{}{RUN}{}", self.user, self.run);
        let lock = Change::Lock { token: self.run.to_owned(), holder };
        let mut taken = self.node.change(&lock).await;
        if let Err(Trouble::Moved(holder)) = &taken
            && let Some(token) = self.dead_run(holder)
        {
            self.unlock(token, Vec::new()).await;
            taken = self.node.change(&lock).await;
        }
        self.is_left = match taken {
            Ok(()) | Err(Trouble::Lost(_)) => true,
            Err(Trouble::Moved(_) | Trouble::Failed(_) | Trouble::Unreachable(_)) => self.is_left,
        };
        taken.map_err(|trouble| match trouble {
            Trouble::Moved(holder) => Trouble::Failed(format!(
                "locked by {holder}; the lock of a run that died lapses in {} minutes",
                LOCK_SECONDS / 60
            )),
            // Whatever became of the lock, no step was sent.
            Trouble::Lost(why) => Trouble::Unreachable(why),
            other => other,
        })?;
        self.taken = Some(Instant::now());
        Ok(())
    }

    /// The holder's run, if its journal is here and no process is writing it.
    fn dead_run(&self, holder: &str) -> Option<String> {
        let (_, run) = holder.rsplit_once(RUN)?;
        let named = run.bytes().all(|byte| byte.is_ascii_alphanumeric()).then_some(run)?;
        let path = journal::path(self.state, named);
        (std::fs::File::open(&path).is_ok() && !journal::is_running(&path)).then(|| run.to_owned())
    }

    async fn unlock(&self, token: String, files: Vec<String>) -> bool {
        self.node.change(&Change::Unlock { token, files }).await.is_ok()
    }

    pub fn is_taken(&self) -> bool {
        self.taken.is_some()
    }

    /// Gives the lock back, and removes what a write that was cut off left beside these files.
    pub async fn release(&mut self, files: Vec<String>) {
        self.is_left = !self.unlock(self.run.to_owned(), files).await;
    }
}
