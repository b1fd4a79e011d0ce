//! Discovery on live nodes: what can serve now, and the reservations that would hold the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::gpus::has_failing_gpu;
use crate::cluster::Cluster;
use crate::model::finding::Harm;
use crate::model::nodeset::fold;
use crate::model::{Control, Fleet, Node, NodeName, lock};
use crate::ops;
use crate::plan::{Advice, Plan};
use crate::resources::discover::{BadEvent, Broker, Event, Offer, Owner};
use crate::slurm::SlurmError;
use crate::slurm::plan::{Draft, RESERVATION_PREFIX};
use crate::slurm::state::{Queue, QueueNode, Reservation};

/// How often live nodes are looked over, and how often their facts are read again.
pub const LOOK: Duration = Duration::from_secs(1);
const REREAD: Duration = Duration::from_secs(300);
/// How long Slurm may take to answer before its last answer counts as stale.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a new reservation lasts, unless the admin says.
pub const HOURS: u16 = 24;
/// Someone else's reservation takes its nodes once it is this near.
const NEAR: SignedDuration = SignedDuration::from_hours(HOURS as i64);

/// The nodes of one inventory.
struct Source {
    cluster: Arc<Cluster>,
    pool: Option<String>,
    /// The nodes that have drifted, as of the facts of that time.
    drifted: Mutex<(Option<Timestamp>, BTreeSet<NodeName>)>,
    slurm: tokio::sync::Mutex<Asking>,
}

#[derive(Default)]
struct Asking {
    latest: Option<Arc<Queue>>,
    /// At most one.
    question: JoinSet<Result<Arc<Queue>, SlurmError>>,
}

/// Looks over the home nodes and the outside pools.
pub struct Scout {
    /// Home comes first.
    sources: Vec<Source>,
    /// If set, Slurm's other partitions are outside.
    partition: Option<String>,
}

impl Source {
    fn is_live(&self) -> bool {
        !self.cluster.is_recorded()
    }

    async fn read_facts(&self, control: &Control) -> Result<()> {
        let hosts = self.cluster.hosts.iter().chain(&self.cluster.peers);
        let names: Vec<_> = hosts.map(|host| host.name.clone()).collect();
        self.cluster.read_facts(&names, control).await.map(drop)
    }

    /// Slurm's last answer, and whether it is stale. A controller that is silent moves no request,
    /// nor does it hold up what the nodes show: the question goes on in the background.
    async fn queue(&self) -> Result<(Arc<Queue>, bool)> {
        let mut slurm = self.slurm.lock().await;
        let Asking { latest, question } = &mut *slurm;
        // A question that is still open from an earlier look has had its time.
        let patience = if question.is_empty() { PATIENCE } else { Duration::ZERO };
        if question.is_empty() {
            let cluster = self.cluster.clone();
            question.spawn(async move { cluster.queue_or_empty().await });
        }
        let answer = match latest {
            Some(_) => tokio::time::timeout(patience, question.join_next()).await.ok().flatten(),
            None => question.join_next().await,
        };
        match (answer.transpose()?, latest.clone()) {
            (Some(Ok(queue)), _) => Ok((latest.insert(queue).clone(), false)),
            (_, Some(queue)) => Ok((queue, true)),
            (Some(Err(error)), None) => Err(error.into()),
            (None, None) => bail!("Slurm was not asked"),
        }
    }

    async fn drifted(&self, fleet: &Fleet, control: &Control) -> Result<BTreeSet<NodeName>> {
        let read = fleet.nodes.iter().filter_map(|node| node.facts_time).max();
        if self.is_live() && lock(&self.drifted).0 != read {
            let mut findings = ops::drift::report(&self.cluster, control).await?.findings;
            findings.retain(|finding| !finding.is_split() && finding.harm > Harm::Low);
            *lock(&self.drifted) = (read, findings.into_iter().flat_map(|it| it.nodes).collect());
        }
        Ok(lock(&self.drifted).1.clone())
    }

    async fn offers(&self, partition: Option<&str>, control: &Control) -> Result<Vec<Offer>> {
        let ((queue, is_stale), fleet) = (self.queue().await?, self.cluster.snapshot());
        if let Some(name) = partition {
            let known = queue.partitions();
            ensure!(
                known.contains_key(name),
                "Slurm has no partition {name}; see `kilter queue --nodes`"
            );
        }
        let drifted = self.drifted(&fleet, control).await?;
        let mut reserved = BTreeMap::new();
        for it in queue.reservations.iter().filter(|it| it.start.duration_since(queue.time) < NEAR)
        {
            let request = it.name.strip_prefix(RESERVATION_PREFIX).filter(|_| self.pool.is_none());
            reserved.extend(it.nodes.iter().map(|node| (node, request)));
        }
        let offer = |node: &Arc<Node>| {
            let (known, reservation) = (queue.node(&node.name), reserved.get(&node.name).copied());
            let reserved_for = reservation.flatten();
            let is_taken = |it: &QueueNode| it.has_jobs() || !it.takes_jobs();
            let hindrance = match known.map(|known| (known.status(), is_taken(known))) {
                _ if !node.is_up() => Some("lost"),
                _ if queue.is_unsure(&node.name) => Some("unknown"),
                Some((status @ ("down" | "drained" | "draining" | "unavailable"), _)) => {
                    Some(status)
                }
                _ if self.cluster.is_hot(node) => Some("hot"),
                _ if drifted.contains(&node.name) || has_failing_gpu(node) => Some("drifted"),
                // The jobs in a request's reservation are its own.
                Some((_, busy)) if reserved_for.is_none() && (busy || reservation.is_some()) => {
                    Some("taken")
                }
                _ => None,
            };
            let theirs = known.map_or(&[][..], |known| &known.partitions);
            let elsewhere = partition.filter(|home| !theirs.iter().any(|it| &**it == *home));
            let elsewhere = elsewhere.map(|_| theirs.first().map_or("no partition", |it| it));
            let pool = self.pool.as_deref().or(node.label("pool")).or(elsewhere).map(String::from);
            Offer {
                node: queue.labelled(node),
                pool,
                hindrance,
                is_stale,
                reserved_for: reserved_for.map(String::from),
            }
        };
        Ok(fleet.nodes.iter().map(offer).collect())
    }
}

impl Scout {
    /// `pools` are other inventories, by name.
    pub fn new(
        home: Arc<Cluster>,
        partition: Option<String>,
        pools: Vec<(String, Arc<Cluster>)>,
    ) -> Result<Self> {
        let pools = pools.into_iter().map(|(name, cluster)| (Some(name), cluster));
        let sources: Vec<_> = std::iter::once((None, home))
            .chain(pools)
            .map(|(pool, cluster)| Source {
                cluster,
                pool,
                drifted: Mutex::default(),
                slurm: Default::default(),
            })
            .collect();
        let mut names = rustc_hash::FxHashSet::default();
        let all = sources.iter().flat_map(|source| &source.cluster.hosts).map(|host| &host.name);
        let twice: Vec<_> = all.filter(|&name| !names.insert(name)).collect();
        ensure!(twice.is_empty(), "two inventories name {}; take it out of one", fold(twice));
        Ok(Self { sources, partition })
    }

    /// Every node as it was last seen, always in one order. Asks no node.
    pub async fn offers(&self, control: &Control) -> Result<Arc<[Offer]>> {
        let mut offers = Vec::new();
        for source in &self.sources {
            let partition = self.partition.as_deref().filter(|_| source.pool.is_none());
            offers.extend(source.offers(partition, control).await?);
        }
        Ok(offers.into())
    }

    /// Makes or updates a reservation for each served request, and deletes those of released ones.
    /// That of a waiting request is left alone, since its jobs may still be running.
    pub async fn plan(&self, broker: &Broker, usual: &Owner, hours: u16) -> Result<Plan> {
        let home = self.sources.first().context("there are no home nodes")?;
        let (queue, _) = home.queue().await?;
        let (mut draft, mut advice) = (Draft::new(&queue), Vec::new());
        for request in broker.released() {
            draft.reserve(&format!("{RESERVATION_PREFIX}{request}"), None)?;
        }
        let end = queue.time.checked_add(SignedDuration::from_hours(hours.into()))?;
        for (name, request) in broker.requests().iter().filter(|(_, it)| it.reason().is_none()) {
            let name = format!("{RESERVATION_PREFIX}{name}");
            let mut leave = |nodes: &BTreeSet<NodeName>, text: String| {
                let nodes = nodes.iter().cloned().collect();
                advice.push(Advice { subject: format!("reservation {name}"), nodes, text });
            };
            let is_ours = |node: &NodeName| {
                home.cluster.is_chosen(node)
                    && (queue.nodes.is_empty() || queue.node(node).is_some())
            };
            let (nodes, foreign): (BTreeSet<_>, _) =
                broker.serving(request).map(|offer| offer.node.name.clone()).partition(is_ours);
            if !foreign.is_empty() {
                leave(&foreign, "These are not this Slurm's to reserve; ask their owner.".into());
            }
            let owners = [&request.owner, usual];
            let owner = owners.into_iter().find(|it| **it != Owner::default());
            let found = queue.reservation(&name);
            let (users, accounts) = match (owner, found) {
                (Some(it), _) => {
                    (it.user.iter().cloned().collect(), it.account.iter().cloned().collect())
                }
                (None, Some(found)) => (found.users.clone(), found.accounts.clone()),
                (None, None) => Default::default(),
            };
            let (start, end) = found.map_or((queue.time, end), |it| (it.start, it.end));
            let wanted = Reservation {
                name: name.clone(),
                nodes: nodes.clone(),
                users,
                accounts,
                start,
                end,
            };
            if !nodes.is_empty()
                && let Err(why) = draft.reserve(&name, Some(wanted))
            {
                leave(&nodes, why.to_string());
            }
        }
        ops::plans::make(
            &home.cluster,
            "reserve nodes for standing requests",
            draft.finish().0,
            advice,
        )
        .await
    }
}

/// Standing requests on a fleet that is being watched. The watching ends with it.
pub struct Discovery {
    pub broker: Broker,
    pub scout: Arc<Scout>,
    sights: watch::Receiver<Arc<[Offer]>>,
    watchers: JoinSet<Result<()>>,
}

impl Discovery {
    pub async fn open(scout: Scout, control: &Control) -> Result<Self> {
        for source in &scout.sources {
            source.cluster.read_temps(control).await;
            source.read_facts(control).await?;
        }
        let (scout, mut watchers) = (Arc::new(scout), JoinSet::new());
        let offers = scout.offers(control).await?;
        let (seen, sights) = watch::channel(offers.clone());
        for (at, source) in scout.sources.iter().enumerate().filter(|(_, it)| it.is_live()) {
            let (cluster, scout) = (source.cluster.clone(), scout.clone());
            watchers.spawn(async move {
                cluster.watch_temps().await;
                Ok(())
            });
            watchers.spawn(async move {
                loop {
                    tokio::time::sleep(REREAD).await;
                    scout.sources[at].read_facts(&Control::default()).await?;
                }
            });
        }
        if !watchers.is_empty() {
            let scout = scout.clone();
            watchers.spawn(async move {
                loop {
                    tokio::time::sleep(LOOK).await;
                    seen.send_replace(scout.offers(&Control::default()).await?);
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
