//! Reading the peers that -w left out. They are only compared with, so they are read less.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::poller::Round;
use crate::cluster::facts::together;
use crate::cluster::{Cluster, lock};
use crate::model::{Control, Node, NodeName};

/// As often as the console judges heat.
pub(super) const PERIOD: Duration = Duration::from_secs(15);
/// Once half have answered, the rest are given up after so long a silence.
const PATIENCE: Duration = Duration::from_secs(3);
/// How long one look at a peer waits for sudo and its BMC.
const SLOW_PATIENCE: Duration = Duration::from_millis(1_500);

impl Cluster {
    fn peer_slots(&self) -> std::ops::Range<usize> {
        self.slots().len()..self.slots_with_peers().len()
    }

    /// Reads the peers' facts, which say what is like what, and their temperatures.
    pub async fn read_peers(self: &Arc<Self>) -> Result<()> {
        let read = async |at: usize| {
            let name = std::slice::from_ref(&self.peers[at - self.hosts.len()].name);
            if self.read_facts(name, &Control::default()).await?.iter().all(|it| it.error.is_none())
            {
                self.read_node(at, Round::Peer { patience: SLOW_PATIENCE }).await;
            }
            anyhow::Ok(())
        };
        let mut awaited: FuturesUnordered<_> = self.peer_slots().map(read).collect();
        loop {
            let is_enough = 2 * awaited.len() <= self.peers.len();
            match timeout(if is_enough { PATIENCE } else { Duration::MAX }, awaited.next()).await {
                Ok(Some(read)) => read?,
                _ => return Ok(()),
            }
        }
    }

    /// Reads the sensors and fans of these nodes, chosen or not.
    pub async fn read_sensors_of(&self, nodes: &[NodeName], control: &Control) -> Result<()> {
        let read = async |at: usize| {
            self.read_node(at, Round::Peer { patience: SLOW_PATIENCE }).await;
            Ok(())
        };
        let places = nodes.iter().filter_map(|node| self.position_with_peers(node));
        together(places.filter(|_| !self.is_recorded()).map(read).collect(), control)
            .await
            .map(drop)
    }

    /// Polls each peer until the future is dropped.
    pub async fn watch_peers(self: Arc<Self>) {
        let _peers: JoinSet<()> = self.peer_slots().map(|at| self.clone().watch_node(at)).collect();
        std::future::pending().await
    }

    /// How many peers have both facts and a temperature.
    pub fn peers_heard(&self) -> usize {
        let is_heard = |node: &&Arc<Node>| node.facts().is_some() && node.celsius().is_some();
        lock(&self.nodes)[self.hosts.len()..].iter().filter(is_heard).count()
    }
}
