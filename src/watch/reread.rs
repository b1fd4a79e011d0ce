//! Reading the nodes' configuration again: each in its turn, and at once after a reboot.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::Watch;
use crate::cluster::Cluster;
use crate::model::{Control, Facts, Node, NodeName, lock};

/// A node that keeps coming and going waits this long to be read again, and then twice as long each time.
const REST: Duration = Duration::from_secs(10);
/// Sweeps to confirm a finding are at most this many to a period, which bounds the nodes' cost.
const SWEEPS: u32 = 4;

/// Whose configuration is read next, and which reads are under way.
#[derive(Default)]
pub struct Rereads {
    /// For each chosen node and peer, in name order. Empty until all have been read once.
    turns: Vec<Turn>,
    reading: JoinSet<Read>,
    last_sweep: Option<Instant>,
    /// The last sweep has not been judged.
    is_fresh: bool,
    pub is_sweep_wanted: bool,
    /// Rises whenever there is something new to judge.
    pub news: u64,
}

struct Turn {
    due: Instant,
    begun: Instant,
    rest: Duration,
    /// When its latest finished reading began.
    tried: Timestamp,
    is_reading: bool,
    restarts: u32,
    was_down: bool,
    /// As they last were, while a watcher reads them for us.
    watchers: Option<Arc<Facts>>,
}

impl Turn {
    /// Notes what a watcher has read, and says whether that is news.
    fn follow(&mut self, node: &Node) -> bool {
        let is_same = match (&self.watchers, node.facts()) {
            (Some(old), Some(new)) => Arc::ptr_eq(old, new) || old.values() == new.values(),
            (old, new) => old.is_none() && new.is_none(),
        };
        (self.watchers, self.tried) =
            (node.facts().cloned(), node.facts_time.unwrap_or(self.tried));
        std::mem::take(&mut self.was_down) || !is_same
    }
}

struct Read {
    at: usize,
    begun: Timestamp,
    is_news: bool,
}

/// What a judgement of drift rests on.
pub struct FactsBasis {
    /// Every node has been asked since then.
    pub oldest: Timestamp,
    pub is_one_sweep: bool,
}

impl Rereads {
    pub fn has_swept(&self) -> bool {
        !self.turns.is_empty()
    }

    /// Every node has just been read. Their next turns are spread over one period.
    pub fn swept(&mut self, cluster: &Cluster, is_confirmation: bool) {
        let (fleet, now) = (cluster.snapshot_with_peers(), Instant::now());
        let period = cluster.settings.polling.facts.0;
        let turns = fleet.nodes.iter().zip(1..).map(|(node, nth)| Turn {
            due: now + period.mul_f64(f64::from(nth) / fleet.nodes.len() as f64),
            begun: now,
            rest: REST,
            tried: fleet.now,
            is_reading: false,
            restarts: node.restarts,
            was_down: node.facts().is_none(),
            watchers: node.facts().filter(|_| cluster.is_probed_by_watcher(&node.name)).cloned(),
        });
        *self = Self {
            turns: turns.collect(),
            last_sweep: is_confirmation.then_some(now).or(self.last_sweep),
            is_fresh: true,
            news: self.news + 1,
            ..Self::default()
        };
    }

    pub fn basis(&mut self) -> FactsBasis {
        let asked = self.turns.iter().filter(|it| !it.was_down).map(|it| it.tried);
        let oldest = asked.min().unwrap_or(Timestamp::MAX);
        FactsBasis { oldest, is_one_sweep: std::mem::take(&mut self.is_fresh) }
    }

    /// Starts the readings that are due, and waits for none.
    fn advance(&mut self, cluster: &Arc<Cluster>) {
        while let Some(ended) = self.reading.try_join_next() {
            let Ok(Read { at, begun, is_news }) = ended else { continue };
            (self.turns[at].tried, self.turns[at].is_reading) = (begun, false);
            self.news += u64::from(is_news || self.is_sweep_wanted);
        }
        let (now, period) = (Instant::now(), cluster.settings.polling.facts.0);
        let nodes = cluster.snapshot_with_peers().nodes;
        let count = nodes.len();
        for (at, (turn, node)) in self.turns.iter_mut().zip(nodes).enumerate() {
            // Polling finds out when it is back, at a pace that spares it.
            if node.error.is_some() {
                turn.was_down = true;
                continue;
            }
            if cluster.is_probed_by_watcher(&node.name) {
                self.news += u64::from(turn.follow(&node));
                turn.due = now + period.mul_f64(at as f64 / count as f64);
                continue;
            }
            let has_restarted = turn.was_down || turn.restarts != node.restarts;
            let is_due = now >= turn.due || has_restarted && now >= turn.begun + turn.rest;
            if turn.is_reading || !is_due {
                continue;
            }
            if now >= turn.due {
                (turn.due, turn.rest) = ((turn.due + period).max(now + period / 2), REST);
            } else {
                turn.rest = period.min(2 * turn.rest);
            }
            let was_down = std::mem::take(&mut turn.was_down);
            (turn.begun, turn.is_reading, turn.restarts) = (now, true, node.restarts);
            let cluster = cluster.clone();
            self.reading.spawn(async move {
                let (begun, name) = (cluster.now(), std::slice::from_ref(&node.name));
                let read = cluster.read_facts(name, &Control::default()).await;
                let facts = read.ok().and_then(|mut read| read.pop()?.facts);
                let is_same =
                    facts.as_ref().map(|it| it.values()) == node.facts().map(|it| it.values());
                Read { at, begun, is_news: was_down || !is_same }
            });
        }
    }
}

/// Takes a sweep's progress out of the situation, however it ends.
struct Sweeping<'a>(&'a Watch);

impl Drop for Sweeping<'_> {
    fn drop(&mut self) {
        lock(&self.0.situation).sweep = None;
    }
}

impl Watch {
    pub(super) async fn reread(self: &Arc<Self>) -> Result<()> {
        let cluster = self.cluster();
        let rest = cluster.settings.polling.facts.0 / SWEEPS;
        let (is_first, is_confirmation) = {
            let it = lock(&self.rereads);
            let has_rested = it.last_sweep.is_none_or(|last| last.elapsed() >= rest);
            (!it.has_swept(), it.is_sweep_wanted && has_rested)
        };
        if is_first {
            let (control, _shown) = (Control::default(), Sweeping(self));
            lock(&self.situation).sweep = Some(control.clone());
            self.take_watchers_facts(&control).await?;
            let all = cluster.hosts.iter().chain(&cluster.peers).map(|host| host.name.clone());
            let unread = Vec::from_iter(all.filter(|name| !cluster.is_probed_by_watcher(name)));
            self.sweep_over(unread, false, &control).await
        } else if is_confirmation {
            // Unlike the first, it need not wait for the nodes that are known to be down.
            let mut up = cluster.snapshot_with_peers().nodes;
            up.retain(|node| node.is_up());
            let names = up.iter().map(|it| it.name.clone()).collect();
            self.sweep_over(names, true, &Control::default()).await
        } else {
            if !cluster.is_recorded() {
                lock(&self.rereads).advance(&cluster);
            }
            Ok(())
        }
    }

    pub(super) async fn sweep(&self, control: &Control) -> Result<()> {
        let cluster = self.cluster();
        let all = cluster.hosts.iter().chain(&cluster.peers).map(|host| host.name.clone());
        self.sweep_over(Vec::from_iter(all), false, control).await
    }

    async fn sweep_over(
        &self,
        nodes: Vec<NodeName>,
        is_confirmation: bool,
        control: &Control,
    ) -> Result<()> {
        let cluster = self.cluster();
        cluster.read_facts(&nodes, control).await?;
        lock(&self.rereads).swept(&cluster, is_confirmation);
        Ok(())
    }
}
