//! Standing requests for nodes, kept served while their clusters are watched.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Watch;
use crate::model::Control;
use crate::ops::discover::Scout;
use crate::resources::discover::{BadEvent, Broker, Event, Offer};

/// How often the nodes' latest state is held against the requests.
const LOOK: Duration = Duration::from_secs(1);

/// Standing requests on a fleet that is being watched. The watching ends with it.
pub struct Discovery {
    pub broker: Broker,
    pub scout: Arc<Scout>,
    sights: watch::Receiver<Arc<[Offer]>>,
    watchers: JoinSet<Result<()>>,
}

impl Discovery {
    pub async fn open(scout: Scout, control: &Control) -> Result<Self> {
        let (scout, mut watchers) = (Arc::new(scout), JoinSet::new());
        for cluster in scout.clusters().filter(|it| !it.is_recorded()) {
            let watch = Watch::new(cluster.clone());
            watch.look(control).await?;
            watchers.spawn(watch.run().map(Ok));
        }
        let offers = scout.offers().await?;
        let (seen, sights) = watch::channel(offers.clone());
        if !watchers.is_empty() {
            let scout = scout.clone();
            watchers.spawn(async move {
                loop {
                    tokio::time::sleep(LOOK).await;
                    seen.send_replace(scout.offers().await?);
                }
            });
        }
        Ok(Self { broker: Broker::new(offers), scout, sights, watchers })
    }

    /// Takes a line of the stream, and brings the answers up to date.
    pub fn tell(&mut self, line: &[u8]) -> Result<(), BadEvent> {
        if !line.trim_ascii().is_empty() {
            self.broker.apply(Event::parse(line)?)?;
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
