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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::demo::Room;
    use crate::model::queue::{NodeState, QueueNode};
    use crate::slurm::Absent;
    use crate::transport::Permit;

    #[tokio::test]
    async fn slurms_word_counts_before_the_nodes_load() {
        let (room, state) = (Room::new(240).unwrap(), tempfile::tempdir().unwrap());
        let queue = room.slurm(state.path()).queue().await.unwrap();
        // It cannot show its load, so only Slurm can vouch for it.
        let down = queue.nodes.iter().find(|node| node.state == NodeState::Down).unwrap();
        let link = room.link(&down.name, state.path()).unwrap();
        let node = Node { link: &*link, permit: Permit::unless(false).unwrap() };
        let shown = |state, drained| {
            let nodes = vec![QueueNode { state, drained, ..down.clone() }];
            Ok(Queue { nodes, ..Queue::default() })
        };
        for (answer, expected) in [
            (shown(NodeState::Idle, true), "Ok"),
            (shown(NodeState::Busy, true), "Slurm's jobs"),
            (shown(NodeState::Idle, false), "Unreachable"),
            (Err(SlurmError::Missing(String::new())), "Unreachable"),
            (Err(SlurmError::Failed(String::new())), "cannot say"),
        ] {
            let idleness = Idleness::new(&Absent(""));
            let fresh = Instant::now() + Duration::from_secs(3_600);
            *idleness.latest.lock().await = Some((fresh, answer));
            let verdict = format!("{:?}", idleness.require(&down.name, node).await);
            assert!(verdict.contains(expected), "{verdict}");
        }
    }
}
