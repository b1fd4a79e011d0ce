//! Polling temperatures. No node waits for another.

mod backoff;
mod bmc;
mod energy;
mod gather;
mod gpu;
mod pace;
mod peers;
mod poller;
mod slow;
#[cfg(test)]
mod tests;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::Notify;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout_at};

use super::attach::wire::{BEAT, Reread};
use super::facts::together;
use super::{Cluster, lock, panics};
use crate::model::sensor::Cooling;
use crate::model::{Control, Host, Node, NodeName};
use crate::thermal;
use crate::transport::Link;
pub use gather::{Gather, Gathered};
pub use pace::Pace;
pub use poller::{Poller, Round};

/// A recording does not say how often it was meant to be written.
const STALE_IN_REPLAY: Duration = Duration::from_secs(600);

const THROTTLE_WATCH: Duration = Duration::from_secs(1);

/// Every node's poller, and the node that a screen has open.
#[derive(Default)]
pub(super) struct Polling {
    /// One for each link.
    slots: OnceLock<Vec<Slot>>,
}

struct Slot {
    poller: tokio::sync::Mutex<Poller>,
    /// Ends the wait between two rounds.
    wake: Notify,
    /// The user asked for a round, backoff or not.
    hurried: AtomicBool,
    /// How many attached consoles have the node open.
    opened: AtomicUsize,
}

/// While this lives, a chosen node's cores are read every round, for a console that is attached.
pub struct OpenedNode(Arc<Cluster>, usize);

impl OpenedNode {
    pub fn new(cluster: &Arc<Cluster>, at: usize) -> Self {
        cluster.slots()[at].opened.fetch_add(1, Relaxed);
        cluster.slots()[at].wake.notify_one();
        Self(cluster.clone(), at)
    }
}

impl Drop for OpenedNode {
    fn drop(&mut self) {
        self.0.slots()[self.1].opened.fetch_sub(1, Relaxed);
    }
}

impl Cluster {
    /// The chosen nodes'.
    fn slots(&self) -> &[Slot] {
        &self.slots_with_peers()[..self.links.len().min(self.hosts.len())]
    }

    fn slots_with_peers(&self) -> &[Slot] {
        self.polling.slots.get_or_init(|| {
            let slot = |(at, (host, link)): (usize, (&Host, &Arc<dyn Link>))| {
                let poller = self.poller(host, link, self.seed ^ at as u64).into();
                Slot { poller, wake: Notify::new(), hurried: false.into(), opened: 0.into() }
            };
            self.hosts.iter().chain(&self.peers).zip(&self.links).enumerate().map(slot).collect()
        })
    }

    /// One that knows nothing of the node yet.
    pub fn poller(&self, host: &Host, link: &Arc<dyn Link>, seed: u64) -> Poller {
        Poller::new(host, link.clone(), self.settings.polling.clone(), &self.state, seed)
    }

    /// Reads every sensor of every node. A replay is left as it is.
    pub async fn read_temps(self: &Arc<Self>, control: &Control) {
        let read = async |at: usize| {
            self.read_temps_of(at).await;
            Ok(())
        };
        // The only error is that the work was cancelled, which `control` tells.
        _ = together((0..self.slots().len()).map(read).collect(), control).await;
    }

    /// Of the chosen node at this place.
    pub async fn read_temps_of(&self, at: usize) {
        self.read_node(at, Round::Whole { patience: Duration::MAX }).await;
    }

    async fn read_node(&self, at: usize, round: Round) {
        let name = lock(&self.nodes)[at].name.clone();
        if self.reread_by_watcher(&name, Reread::Temps).await.is_some() {
            return;
        }
        let mut poller = self.slots_with_peers()[at].poller.lock().await;
        self.observe(poller.round(round).await);
        // Throttling shows only as a count that rises.
        if self.may_be_throttling(at) {
            tokio::time::sleep(THROTTLE_WATCH).await;
            self.observe(poller.round(round).await);
        }
    }

    fn may_be_throttling(&self, at: usize) -> bool {
        let node = lock(&self.nodes)[at].clone();
        let has_throttled = |it: &Cooling| it.throttles > Some(0) && !it.throttling;
        (self.is_hot(&node) || thermal::is_hot(&node))
            && node.current_cooling().is_some_and(has_throttled)
    }

    /// Polls each node at its own pace until the future is dropped.
    pub async fn watch_temps(self: Arc<Self>) {
        let _nodes: JoinSet<()> =
            (0..self.slots().len()).map(|at| self.clone().watch_node(at)).collect();
        std::future::pending().await
    }

    async fn watch_node(self: Arc<Self>, at: usize) {
        let (slot, is_peer) = (&self.slots_with_peers()[at], at >= self.hosts.len());
        loop {
            self.attachment.follow(at).await;
            let started = Instant::now();
            let mut poller = slot.poller.lock().await;
            if slot.hurried.swap(false, Relaxed) {
                poller.hurry();
            }
            // A node that has since answered for its facts is back, whatever its backoff says.
            if poller.backoff.holds(started).is_none() || lock(&self.nodes)[at].is_up() {
                let focused = self.attachment.is_focus(at) || slot.opened.load(Relaxed) > 0;
                let round = if is_peer {
                    Round::Peer { patience: Duration::ZERO }
                } else {
                    Round::Paced { focused }
                };
                // After a bug the node's readings go stale, and so show as unknown, until a round works.
                match panics::catch_async(poller.round(round)).await {
                    Ok(seen) => self.observe(seen),
                    Err(_) => poller.hurry(),
                }
                if std::mem::take(&mut poller.has_restarted) {
                    Arc::make_mut(&mut lock(&self.nodes)[at]).restarts += 1;
                }
            }
            drop(poller);
            let next = started + self.period(is_peer);
            let _woken_or_due = timeout_at(next, slot.wake.notified()).await;
        }
    }

    fn period(&self, is_peer: bool) -> Duration {
        self.settings.polling.round.0.max(if is_peer { peers::PERIOD } else { Duration::ZERO })
    }

    /// The node that the user has opened, whose cores are read every round.
    pub fn focus(&self, node: Option<&NodeName>) {
        let at = node.and_then(|node| self.position(node));
        let before = self.attachment.focus(at);
        if let Some(slot) = at.filter(|_| at != before).and_then(|at| self.slots().get(at)) {
            slot.wake.notify_one();
        }
    }

    /// Polls every node now, even those that are waiting out a backoff or a refused login.
    pub fn poll_now(&self) {
        self.attachment.hurry();
        for (slot, link) in self.slots_with_peers().iter().zip(&self.links) {
            link.retry();
            slot.hurried.store(true, Relaxed);
            slot.wake.notify_one();
        }
    }

    /// Whether a node's temperature is too old to pass for the present: it has missed three rounds
    /// and a deadline. [`Node::heat_time`] gives its age.
    pub fn is_stale(&self, node: &Node, now: Timestamp) -> bool {
        let limit = match self.links.is_empty() {
            true => STALE_IN_REPLAY.as_secs_f64(),
            false => {
                let is_peer = !self.peers.is_empty() && self.position(&node.name).is_none();
                let watchers = self.attachment.attached().map(|it| it.round + BEAT);
                let period = self.period(is_peer).max(watchers.unwrap_or_default());
                3.0 * period.as_secs_f64() + self.settings.timeouts.sensor_seconds
            }
        };
        // A recording may have stopped renewing the very sensor that would speak for the node.
        let hottest = node.hottest().filter(|_| self.links.is_empty()).map(|sensor| sensor.time);
        hottest
            .or(node.heat_time())
            .is_some_and(|time| now.duration_since(time).as_secs_f64() > limit)
    }

    pub fn is_hot(&self, node: &Node) -> bool {
        node.celsius().is_some_and(|celsius| celsius.0 >= self.settings.polling.hot_celsius)
    }
}
