//! Reading the nodes' gauges and counters. Each round goes on from the last, here or in history.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use jiff::Timestamp;
use rustc_hash::FxHashMap;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::attach::wire::Reread;
use super::facts::together;
use super::history::HistorySource;
use super::{Cluster, compute};
use crate::model::readings::Readings;
use crate::model::sensor::Fan;
use crate::model::{Control, Node, NodeName, Observation};
use crate::probe::facts::Probes;
use crate::probe::readings::{Exchange, Extent, HealthRound};

/// Of the nodes that -w left out, so many are read for comparison.
const PEERS: usize = 48;
/// One round in so many runs every probe, and so asks sudo again after a refusal.
const ALL_EVERY: usize = 60;
/// How often a node that is down is looked at again.
const GLANCE: Duration = Duration::from_secs(1);

/// What a round knows of a node before it asks.
struct Start {
    probes: Arc<Probes>,
    extent: Extent,
    earlier: Option<Arc<Readings>>,
    may_sudo: bool,
    fans: Vec<Fan>,
}

impl Start {
    fn round(&self) -> HealthRound<'_> {
        let Self { probes, extent, earlier, may_sudo, fans } = self;
        HealthRound {
            probes,
            extent: *extent,
            earlier: earlier.as_deref(),
            may_sudo: *may_sudo,
            fans,
        }
    }
}

impl Cluster {
    /// The chosen nodes, and a sample of the others: their neighbours by name, who are most often
    /// their like, and some from all over.
    pub fn with_some_peers(&self) -> Vec<NodeName> {
        let all = &self.peers;
        let first =
            self.hosts.first().map_or(0, |host| all.partition_point(|it| it.name < host.name));
        let near = first.saturating_sub(PEERS / 4)..first + PEERS / 4;
        let is_read = |at: &usize| {
            all.len() <= PEERS
                || near.contains(at)
                || at.is_multiple_of(all.len().div_ceil(PEERS / 2))
        };
        let peers = (0..all.len()).filter(is_read).map(|at| &all[at]);
        self.hosts.iter().chain(peers).map(|host| host.name.clone()).collect()
    }

    /// Whether enough nodes have been asked for their readings to serve as each other's peers.
    pub fn has_most_readings(&self) -> bool {
        let is_awaited = |it: &Arc<Node>| it.last_readings().is_none() && it.error.is_none();
        let nodes = self.with_some_peers();
        let awaited = nodes.iter().filter_map(|it| self.node(it)).filter(is_awaited).count();
        self.is_recorded() || 10 * awaited < nodes.len()
    }

    /// Reads each node in its turn until the future is dropped. No node waits for another.
    pub async fn watch_readings(self: Arc<Self>) {
        let nodes = if self.is_recorded() { Vec::new() } else { self.with_some_peers() };
        let mut kept = self.kept_readings(&nodes).await;
        let turn = |(at, node): (usize, &NodeName)| {
            let phase = (at + 1) as f64 / nodes.len() as f64;
            self.clone().keep_reading(node.clone(), phase, kept.remove(node))
        };
        let _nodes: JoinSet<()> = nodes.iter().enumerate().map(turn).collect();
        std::future::pending().await
    }

    /// All nodes begin at once. `phase`, from 0 to 1, spreads their later rounds over the period.
    async fn keep_reading(self: Arc<Self>, node: NodeName, phase: f64, mut kept: Option<Readings>) {
        let period = self.settings.polling.readings();
        for round in 0_usize.. {
            // The sensors' rounds find out when a node is back, at a pace that spares it.
            while self.node(&node).is_none_or(|it| !it.is_up()) || self.is_probed_by_watcher(&node)
            {
                match self.attachment.attached().filter(|_| self.is_probed_by_watcher(&node)) {
                    Some(watcher) => watcher.ended().await,
                    None => sleep(GLANCE).await,
                }
                self.attachment.watcher().await;
            }
            let extent = match round {
                _ if round.is_multiple_of(ALL_EVERY) => Extent::All,
                _ => Extent::Turn(round),
            };
            let next =
                Instant::now() + if round == 0 { period.mul_f64(0.5 + phase) } else { period };
            // Bad rules are told by the judgement.
            _ = self.readings_of(&node, extent, kept.take()).await;
            sleep_until(next).await;
        }
    }

    /// Runs the gauges and counters of every domain on these nodes, takes in what they show and
    /// returns it. Fans are as the sensors' round last read them. A replay is left as it is.
    pub async fn read_readings(
        self: &Arc<Self>,
        nodes: &[NodeName],
        extent: Extent,
        control: &Control,
    ) -> Result<Vec<Observation>> {
        if self.is_recorded() {
            return Ok(Vec::new());
        }
        let mut kept = self.kept_readings(nodes).await;
        let rounds = nodes.iter().map(|node| self.readings_of(node, extent, kept.remove(node)));
        together(rounds.collect(), control).await
    }

    /// What history has of those of these nodes that have not been read yet. History that cannot
    /// be read says so elsewhere, and makes this a first look.
    async fn kept_readings(self: &Arc<Self>, nodes: &[NodeName]) -> FxHashMap<NodeName, Readings> {
        self.attachment.watcher().await;
        let is_new = |name: &&NodeName| {
            !self.is_probed_by_watcher(name)
                && self.node(name).is_some_and(|it| it.last_readings().is_none())
        };
        let (cluster, new) = (self.clone(), Vec::from_iter(nodes.iter().filter(is_new).cloned()));
        let look_up = move || {
            let HistorySource::Disk(recorder, _) = &cluster.history else { return None };
            let found = recorder.look_up(|it| it.latest_readings(&new)).ok()?;
            Some(new.into_iter().zip(found).filter_map(|(node, it)| Some((node, it?))).collect())
        };
        tokio::task::spawn_blocking(look_up).await.ok().flatten().unwrap_or_default()
    }

    async fn readings_of(
        &self,
        node: &NodeName,
        extent: Extent,
        kept: Option<Readings>,
    ) -> Result<Observation> {
        if self.reread_by_watcher(node, Reread::Readings).await.is_some() {
            let readings = self.node(node).and_then(|it| it.last_readings().cloned());
            return Ok(Observation { readings, ..Observation::new(node.clone(), self.now()) });
        }
        let (link, known) = (self.link(node)?, self.node(node));
        let host = self
            .position_with_peers(node)
            .and_then(|at| self.hosts.iter().chain(&self.peers).nth(at));
        let earlier = known.as_ref().and_then(|it| it.last_readings().cloned());
        let start = Start {
            probes: self.probes()?,
            // What history has of the slow probes may be days old.
            extent: if earlier.is_some() { extent } else { Extent::All },
            earlier: earlier.or(kept.map(Arc::new)),
            may_sudo: host.is_some_and(|host| host.login.sudo == Some(true)),
            fans: known.and_then(|it| Some(it.cooling.as_ref()?.fans.clone())).unwrap_or_default(),
        };
        // The first call comes before the first request, and the second after its answer.
        let (asked, answered) = (OnceLock::new(), OnceLock::new());
        let wanted = |shown: &_| {
            _ = asked.set(Timestamp::now()).or_else(|now| answered.set(now));
            start.round().sources(shown)
        };
        let shown = self.gathering.ask(&**link, wanted).await;
        let mut seen = Observation::new(node.clone(), self.now());
        match shown {
            Ok(shown) => {
                let time = |cell: OnceLock<Timestamp>| cell.into_inner().unwrap_or(seen.time);
                let exchange = Exchange { asked: time(asked), answered: time(answered) };
                let (_parsing, texts) =
                    (self.gathering.backlog.acquire().await, self.gathering.texts.clone());
                let readings = compute(move || start.round().readings(&shown, exchange, &texts));
                seen.readings = Some(Arc::new(readings.await?));
            }
            Err(unreachable) => seen.error = Some(unreachable.reason.into()),
        }
        self.observe(seen.clone());
        Ok(seen)
    }
}

impl HistorySource {
    /// A reading's totals around each of its changes, oldest first. Blocks on the disk.
    pub fn reading_values(&self, node: &NodeName, key: &str) -> Result<Vec<(Timestamp, f64)>> {
        Ok(match self {
            Self::Disk(recorder, _) => recorder.look_up(|it| it.reading_values(node, key))?,
            Self::Replay(_) => Vec::new(),
        })
    }
}
