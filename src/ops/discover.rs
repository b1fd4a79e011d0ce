//! Discovery on live nodes: what can serve now, and the reservations that would hold the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use jiff::SignedDuration;
use tokio::task::JoinSet;

use super::fitness::{Fitness, Unfit};
use crate::cluster::Cluster;
use crate::model::nodeset::fold;
use crate::model::{Node, NodeName};
use crate::ops;
use crate::plan::{Advice, Plan};
use crate::resources::discover::{Broker, Offer, ReservationOwner};
use crate::slurm::SlurmError;
use crate::slurm::plan::{Draft, RESERVATION_PREFIX};
use crate::slurm::state::{Queue, QueueNode, Reservation};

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
    slurm: tokio::sync::Mutex<Asking>,
}

#[derive(Default)]
struct Asking {
    latest: Option<Arc<Queue>>,
    /// At most one.
    question: JoinSet<Result<Arc<Queue>, SlurmError>>,
}

/// Looks over the home nodes and the outside pools.
pub struct NodePools {
    /// Home comes first.
    sources: Vec<Source>,
    /// If set, Slurm's other partitions are outside.
    partition: Option<String>,
}

/// As the answers to requests spell it.
fn word(unfit: &Unfit) -> &'static str {
    match unfit {
        Unfit::Unreachable => "lost",
        Unfit::InSlurm(state) => state,
        Unfit::AtItsLimit => "hot",
        Unfit::FailingGpu => "drifted",
        Unfit::Problem(problem) => match &*problem.symptom.kind {
            "down" => "lost",
            "heat" => "hot",
            "drift" => "drifted",
            _ => "sick",
        },
    }
}

impl Source {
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

    async fn offers(&self, partition: Option<&str>) -> Result<Vec<Offer>> {
        let ((queue, is_stale), fleet) = (self.queue().await?, self.cluster.snapshot());
        if let Some(name) = partition {
            let known = queue.partitions();
            ensure!(
                known.contains_key(name),
                "Slurm has no partition {name}; see `kilter queue --nodes`"
            );
        }
        let fitness = Fitness::of(&self.cluster, queue.clone()).await?;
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
            let closed = known.map(QueueNode::status);
            let closed =
                closed.filter(|it| matches!(*it, "down" | "drained" | "draining" | "unavailable"));
            let hindrance = match (known.map(is_taken), fitness.fault(node)) {
                _ if !node.is_up() => Some("lost"),
                _ if queue.is_unsure(&node.name) => Some("unknown"),
                _ if closed.is_some() => closed,
                _ if self.cluster.is_hot(node) => Some("hot"),
                (_, Some(unfit)) => Some(word(&unfit)),
                // The jobs in a request's reservation are its own.
                (Some(busy), _) if reserved_for.is_none() && (busy || reservation.is_some()) => {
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

impl NodePools {
    /// `pools` are other inventories, by name.
    pub fn new(
        home: Arc<Cluster>,
        partition: Option<String>,
        pools: Vec<(String, Arc<Cluster>)>,
    ) -> Result<Self> {
        let pools = pools.into_iter().map(|(name, cluster)| (Some(name), cluster));
        let sources: Vec<_> = std::iter::once((None, home))
            .chain(pools)
            .map(|(pool, cluster)| Source { cluster, pool, slurm: Default::default() })
            .collect();
        let mut names = rustc_hash::FxHashSet::default();
        let all = sources.iter().flat_map(|source| &source.cluster.hosts).map(|host| &host.name);
        let twice: Vec<_> = all.filter(|&name| !names.insert(name)).collect();
        ensure!(twice.is_empty(), "two inventories name {}; take it out of one", fold(twice));
        Ok(Self { sources, partition })
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.sources.iter().map(|source| &source.cluster)
    }

    /// Every node as it was last seen, always in one order. Asks no node.
    pub async fn offers(&self) -> Result<Arc<[Offer]>> {
        let mut offers = Vec::new();
        for source in &self.sources {
            let partition = self.partition.as_deref().filter(|_| source.pool.is_none());
            offers.extend(source.offers(partition).await?);
        }
        Ok(offers.into())
    }

    /// Makes or updates a reservation for each served request, and deletes those of released ones.
    /// That of a waiting request is left alone, since its jobs may still be running.
    pub async fn plan(
        &self,
        broker: &Broker,
        usual: &ReservationOwner,
        hours: u16,
    ) -> Result<Plan> {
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
            let owner = owners.into_iter().find(|it| **it != ReservationOwner::default());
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
