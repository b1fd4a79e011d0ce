//! A stream of requests for nodes, kept served while their clusters are watched.

use std::sync::Arc;

use anyhow::{Result, bail};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::{Duty, Watch};
use crate::model::Control;
use crate::ops::discover::NodePools;
use crate::ops::requests::RequestDesk;
use crate::resources::discover::{RequestBook, StreamEvent};

/// Standing requests on a fleet that is being watched. The watching ends with it.
pub struct Discovery {
    pub desk: Arc<RequestDesk>,
    home: Arc<Watch>,
    changes: watch::Receiver<Arc<RequestBook>>,
    watches: JoinSet<()>,
}

impl Discovery {
    pub async fn open(node_pools: NodePools, is_stored: bool, control: &Control) -> Result<Self> {
        let desk = RequestDesk::new(node_pools, is_stored);
        let (home, mut watches) = (Watch::new(desk.node_pools.home().clone()), JoinSet::new());
        let outside = desk.node_pools.clusters().skip(1).cloned().map(Watch::new);
        for watch in Vec::from_iter(outside).into_iter().chain([home.clone()]) {
            if !watch.cluster().is_recorded() {
                watch.look(control).await?;
                watches.spawn(watch.run());
            }
        }
        desk.look(control).await?;
        if is_stored {
            desk.reread().await?;
        }
        home.serve(desk.clone());
        Ok(Self { changes: desk.changes(), desk, home, watches })
    }

    /// Takes a line of the stream, and brings the answers up to date. A line that is refused is a
    /// `BadEvent`.
    pub async fn tell(&self, line: &[u8]) -> Result<Arc<RequestBook>> {
        if !self.watches.is_empty()
            && let Some(why) = self.home.situation().failure(Duty::Requests)
        {
            bail!("cannot go on serving the requests: {why}");
        }
        if line.trim_ascii().is_empty() {
            return Ok(self.desk.book());
        }
        let event = StreamEvent::parse(line)?;
        match self.desk.is_stored {
            true => self.home.change_request(event, &Control::default()).await,
            false => self.desk.serve(Some(event), false).await,
        }
    }

    /// Waits until the requests or their nodes change. Dropping the future loses nothing.
    pub async fn changed(&mut self) -> Result<Arc<RequestBook>> {
        tokio::select! {
            changed = self.changes.changed() => changed?,
            Some(ended) = self.watches.join_next() => {
                ended?;
                bail!("the watching of the nodes has ended");
            }
        }
        Ok(self.changes.borrow_and_update().clone())
    }
}
