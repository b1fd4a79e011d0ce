//! Whether a node may take a high-risk step.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::kinds::{Node, Trouble};
use crate::model::NodeName;
use crate::model::queue::Queue;
use crate::slurm::{Slurm, SlurmError};

/// The nodes of a wave share one reading of the queue.
const FRESH: Duration = Duration::from_secs(2);

pub struct Idleness<'a> {
    slurm: &'a dyn Slurm,
    latest: Mutex<Option<(Instant, Result<Queue, SlurmError>)>>,
}

impl<'a> Idleness<'a> {
    pub fn new(slurm: &'a dyn Slurm) -> Self {
        Self { slurm, latest: Mutex::new(None) }
    }

    /// Slurm's word counts first: a job may be between bursts, and a drained node may still show
    /// the load of its last job. Otherwise the node's load decides.
    pub async fn require(&self, name: &NodeName, node: Node<'_>) -> Result<(), Trouble> {
        let mut latest = self.latest.lock().await;
        let (_, queue) = match latest.take().filter(|(time, _)| time.elapsed() < FRESH) {
            Some(fresh) => latest.insert(fresh),
            None => {
                let queue = self.slurm.queue().await;
                latest.insert((Instant::now(), queue))
            }
        };
        let refuse = |why: &str| Err(Trouble::Moved(format!("high risk, and {why}")));
        match queue.as_ref().map(|queue| queue.node(name)) {
            Ok(Some(known)) if known.has_jobs() => {
                refuse("the node is busy with Slurm's jobs; drain it, and resume once they end")
            }
            Ok(Some(known)) if known.drained => Ok(()),
            Ok(_) | Err(SlurmError::Missing(_)) => {
                drop(latest);
                node.require_idle().await
            }
            Err(error) => refuse(&format!("Slurm cannot say whether the node has jobs: {error}")),
        }
    }
}
