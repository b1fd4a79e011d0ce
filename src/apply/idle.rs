//! Whether a node may take a high-risk step.

use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::kinds::{TargetNode, Trouble};
use crate::model::NodeName;
use crate::model::request::{Answer, Source};
use crate::slurm::state::Queue;
use crate::slurm::{Slurm, SlurmError};
use crate::transport::Lane;

/// The nodes of a wave share one reading of the queue.
const FRESH: Duration = Duration::from_secs(2);

/// Asks Slurm whether a node is idle or drained, and shares a recent answer among the nodes.
pub struct Idleness<'a> {
    slurm: &'a dyn Slurm,
    latest: Mutex<Option<(Instant, Result<Queue, SlurmError>)>>,
}

impl<'a> Idleness<'a> {
    pub fn new(slurm: &'a dyn Slurm) -> Self {
        Self { slurm, latest: Mutex::new(None) }
    }

    /// Slurm's word counts first: a job may be between bursts, and a drained node may still show
    /// the load of its last job. Otherwise the node's load decides, unless it belongs to a Slurm
    /// that was not asked.
    pub async fn require(&self, name: &NodeName, node: TargetNode<'_>) -> Result<(), Trouble> {
        let mut latest = self.latest.lock().await;
        let (_, queue) = match latest.take().filter(|(time, _)| time.elapsed() < FRESH) {
            Some(fresh) => latest.insert(fresh),
            None => {
                let queue = self.slurm.queue().await;
                latest.insert((Instant::now(), queue))
            }
        };
        let refuse = |why: &str| Err(Trouble::Moved(format!("high risk, and {why}")));
        if queue.as_ref().is_ok_and(|queue| queue.is_unsure(name)) {
            return refuse("Kilter cannot read Slurm's line about the node");
        }
        let unasked = match queue.as_ref().map(|queue| queue.node(name)) {
            Ok(Some(known)) if known.has_jobs() => {
                return refuse(
                    "the node is busy with Slurm's jobs; drain it, and resume once they end",
                );
            }
            Ok(Some(known)) if known.drained => return Ok(()),
            Ok(Some(_)) => None,
            Ok(None) => Some("Slurm has no node of this name; call it as Slurm does"),
            Err(SlurmError::Missing(_)) => Some(
                "Kilter has no Slurm to ask about its jobs; name the host that has Slurm's commands \
                 with `slurm = \"HOST\"` in the inventory, or with -i slurm:HOST",
            ),
            Err(error) => {
                return refuse(&format!("Slurm cannot say whether the node has jobs: {error}"));
            }
        };
        drop(latest);
        node.require_idle().await?;
        match unasked {
            Some(why) if runs_slurm(node).await? => {
                refuse(&format!("the node runs slurmd, but {why}"))
            }
            _ => Ok(()),
        }
    }
}

async fn runs_slurm(node: TargetNode<'_>) -> Result<bool, Trouble> {
    // Where /proc hides other users' processes, systemd's cgroup still tells.
    let script = "grep -qsxE 'slurmd|slurmstepd' /proc/[0-9]*/comm || \
                  test -d /sys/fs/cgroup/system.slice/slurmd.service";
    let command = Source::Command(["sh", "-c", script].map(Into::into).into());
    let answers = node.link.read(Lane::Slow, &[command]).await;
    match answers.map_err(|why| Trouble::Unreachable(format!("unreachable: {why}")))?.pop() {
        Some(Answer::Unread(why)) => Err(Trouble::Moved(format!(
            "high risk, and looking for slurmd on the node failed: {why}"
        ))),
        answer => Ok(matches!(answer, Some(Answer::Output(output)) if output.status == 0)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::demo::DemoRoom;
    use crate::model::request::{Output, Unreachable};
    use crate::slurm::Absent;
    use crate::slurm::state::{NodeState, QueueNode};
    use crate::transport::{Invocation, Link, Permit, WriteError};
    use futures_util::future::BoxFuture;

    /// A node with no load, on which a command ends with this status.
    struct Quiet(i32);

    impl Link for Quiet {
        fn address(&self) -> BoxFuture<'_, Result<String, Unreachable>> {
            unreachable!()
        }

        fn read<'a>(
            &'a self,
            _: Lane,
            sources: &'a [Source],
        ) -> BoxFuture<'a, Result<Vec<Answer>, Unreachable>> {
            let status = if matches!(sources, [Source::Command(_)]) { self.0 } else { 0 };
            let output = Output { status, stdout: "0.00".into(), ..Output::default() };
            Box::pin(async { Ok(vec![Answer::Output(output)]) })
        }

        fn run(&self, _: Permit, _: Invocation) -> BoxFuture<'_, Result<Output, WriteError>> {
            unreachable!()
        }
    }

    #[tokio::test]
    async fn a_node_of_a_slurm_that_was_not_asked_waits() {
        let (name, permit) = ("n1".parse().unwrap(), Permit::unless(false).unwrap());
        for (status, expected) in [(0, "runs slurmd"), (1, "Ok")] {
            let node = TargetNode { link: &Quiet(status), permit };
            let verdict = format!("{:?}", Idleness::new(&Absent("")).require(&name, node).await);
            assert!(verdict.contains(expected), "{verdict}");
        }
    }

    #[tokio::test]
    async fn slurms_word_counts_before_the_nodes_load() {
        let (room, state) = (DemoRoom::new(240).unwrap(), tempfile::tempdir().unwrap());
        let queue = room.slurm(state.path()).queue().await.unwrap();
        // It cannot show its load, so only Slurm can vouch for it.
        let down = queue.nodes.iter().find(|node| node.state == NodeState::Down).unwrap();
        let link = room.link(&down.name, state.path()).unwrap();
        let node = TargetNode { link: &*link, permit: Permit::unless(false).unwrap() };
        let shown = |state, drained| {
            let nodes = vec![QueueNode { state, drained, ..down.clone() }];
            Ok(Queue { nodes, ..Queue::default() })
        };
        for (answer, expected) in [
            (shown(NodeState::Idle, true), "Ok"),
            (shown(NodeState::Busy, true), "Slurm's jobs"),
            (shown(NodeState::Unknown, true), "cannot read"),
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
