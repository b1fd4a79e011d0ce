//! Standing requests for nodes, kept served while their clusters are watched.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Watch;
use crate::model::Control;
use crate::ops::discover::NodePools;
use crate::resources::discover::{BadEvent, Broker, Offer, StreamEvent};

/// How often the nodes' latest state is held against the requests.
const LOOK: Duration = Duration::from_secs(1);

/// Standing requests on a fleet that is being watched. The watching ends with it.
pub struct Discovery {
    pub broker: Broker,
    pub node_pools: Arc<NodePools>,
    sights: watch::Receiver<Arc<[Offer]>>,
    watchers: JoinSet<Result<()>>,
}

impl Discovery {
    pub async fn open(node_pools: NodePools, control: &Control) -> Result<Self> {
        let (node_pools, mut watchers) = (Arc::new(node_pools), JoinSet::new());
        for cluster in node_pools.clusters().filter(|it| !it.is_recorded()) {
            let watch = Watch::new(cluster.clone());
            watch.look(control).await?;
            watchers.spawn(watch.run().map(Ok));
        }
        let offers = node_pools.offers().await?;
        let (seen, sights) = watch::channel(offers.clone());
        if !watchers.is_empty() {
            let node_pools = node_pools.clone();
            watchers.spawn(async move {
                loop {
                    tokio::time::sleep(LOOK).await;
                    seen.send_replace(node_pools.offers().await?);
                }
            });
        }
        Ok(Self { broker: Broker::new(offers), node_pools, sights, watchers })
    }

    /// Takes a line of the stream, and brings the answers up to date.
    pub fn tell(&mut self, line: &[u8]) -> Result<(), BadEvent> {
        if !line.trim_ascii().is_empty() {
            self.broker.apply(StreamEvent::parse(line)?)?;
        }
        self.settle();
        Ok(())
    }

    /// Waits until the fleet's own changes move a request. Dropping the future loses nothing.
    pub async fn moved(&mut self) -> Result<()> {
        loop {
            tokio::select! {
                Ok(()) = self.sights.changed() => {
                    let offers = self.sights.borrow_and_update().clone();
                    if self.broker.observe(offers) && self.settle() {
                        return Ok(());
                    }
                }
                Some(ended) = self.watchers.join_next() => {
                    ended?.context("cannot go on watching the nodes")?;
                    bail!("the watching of the nodes has ended");
                }
                else => std::future::pending().await,
            }
        }
    }

    /// Searches until an answer is ready for the fleet as it is by then. Says whether nodes moved.
    fn settle(&mut self) -> bool {
        loop {
            let proposal = self.broker.search();
            if self.sights.has_changed().unwrap_or(false) {
                self.broker.observe(self.sights.borrow_and_update().clone());
            }
            if let Ok(changed) = self.broker.commit(proposal) {
                return changed;
            }
        }
    }
}
