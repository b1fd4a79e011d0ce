//! The lock that keeps two runs from changing one node at once.

use std::path::Path;
use std::time::{Duration, Instant};

use super::journal;
use super::kinds::{Node, Trouble};
use crate::model::change::{Change, LOCK_SECONDS};

/// Soon enough that a step which takes its whole deadline still ends under the lock.
const RENEWAL: Duration = Duration::from_secs(LOCK_SECONDS / 10);

const RUN: &str = ", run ";

pub struct NodeLock<'a> {
    node: Node<'a>,
    run: &'a str,
    user: &'a str,
    state: &'a Path,
    taken: Option<Instant>,
}

impl<'a> NodeLock<'a> {
    pub fn new(node: Node<'a>, run: &'a str, user: &'a str, state: &'a Path) -> Self {
        Self { node, run, user, state, taken: None }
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
            self.unlock(token).await;
            taken = self.node.change(&lock).await;
        }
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

    async fn unlock(&self, token: String) {
        // A lock that could not be given back lapses by itself.
        let _ = self.node.change(&Change::Unlock { token, files: Vec::new() }).await;
    }

    pub async fn release(self) {
        if self.taken.is_some() {
            self.unlock(self.run.to_owned()).await;
        }
    }
}
