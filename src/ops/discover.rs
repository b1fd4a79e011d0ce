//! Discovery on live nodes: what can serve now, and the reservations that would hold the answers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use jiff::{SignedDuration, Timestamp};
use tokio::task::JoinSet;

use super::fitness::{Fitness, Unfit};
use crate::cluster::Cluster;
use crate::model::nodeset::fold;
use crate::model::{Node, NodeName};
use crate::ops;
use crate::plan::{Advice, Plan, Step};
use crate::resources::as_slurm_has;
use crate::resources::discover::{BookedRequest, Offer, RequestBook, ReservationOwner};
use crate::slurm::SlurmError;
use crate::slurm::plan::{Draft, RESERVATION_PREFIX, reservation_name};
use crate::slurm::state::{Queue, QueueNode, Reservation};

/// How long Slurm may take to answer before its last answer counts as stale.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long a new reservation lasts, unless the admin says.
pub const HOURS: u16 = 24;
/// Someone else's reservation takes its nodes once it is this near.
pub const NEAR: SignedDuration = SignedDuration::from_hours(HOURS as i64);

/// What is left to a released reservation that cannot be deleted.
const LAST_MINUTE: SignedDuration = SignedDuration::from_mins(1);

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

/// What the nodes offer, and the answer of the home nodes' Slurm on which that rests.
pub struct Supply {
    /// Every node as it was last seen, always in one order.
    pub offers: Arc<[Offer]>,
    pub queue: Arc<Queue>,
    pub is_stale: bool,
}

/// How the reservations of a plan are made.
#[derive(Clone, Default)]
pub struct ReservationTerms {
    /// Who may use the reservation of a request that names nobody.
    pub usual: ReservationOwner,
    pub hours: u16,
    /// One that is over half gone is made to last that long again.
    pub renews: bool,
    /// None is made to last beyond this.
    pub until: Option<Timestamp>,
    /// The reservations that Slurm has refused to change, by name.
    pub refused: BTreeSet<String>,
}

impl ReservationTerms {
    /// For stored requests, which may stay open for longer than any reservation.
    pub fn renewing(hours: u16) -> Self {
        Self { hours, renews: true, ..Self::default() }
    }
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
    async fn queue(&self, afresh: bool) -> Result<(Arc<Queue>, bool)> {
        let mut slurm = self.slurm.lock().await;
        let Asking { latest, question } = &mut *slurm;
        // A question that is still open from an earlier look has had its time.
        let patience = if question.is_empty() { PATIENCE } else { Duration::ZERO };
        if question.is_empty() {
            let cluster = self.cluster.clone();
            question.spawn(async move {
                if afresh {
                    cluster.slurm.expire().await;
                }
                cluster.queue_or_empty().await
            });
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

    async fn offers(&self, partition: Option<&str>) -> Result<Supply> {
        let ((queue, is_stale), fleet) = (self.queue(false).await?, self.cluster.snapshot());
        if let Some(name) = partition {
            let known = queue.partitions();
            ensure!(
                known.contains_key(name),
                "Slurm has no partition {name}; see `kilter queue --nodes`"
            );
        }
        let fitness = Fitness::of(&self.cluster, queue.clone()).await?;
        let mut reserved = BTreeMap::new();
        for it in queue.reservations_within(NEAR) {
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
                node: as_slurm_has(node, &queue),
                pool,
                hindrance,
                is_stale,
                reserved_for: reserved_for.map(String::from),
            }
        };
        Ok(Supply {
            offers: fleet.nodes.iter().map(offer).collect(),
            queue: queue.clone(),
            is_stale,
        })
    }
}

impl NodePools {
    /// The nodes of one inventory.
    pub fn of(cluster: Arc<Cluster>) -> Self {
        let home = Source { cluster, pool: None, slurm: Default::default() };
        Self { sources: vec![home], partition: None }
    }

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

    pub fn home(&self) -> &Arc<Cluster> {
        &self.sources[0].cluster
    }

    pub fn clusters(&self) -> impl Iterator<Item = &Arc<Cluster>> {
        self.sources.iter().map(|source| &source.cluster)
    }

    /// Asks no node.
    pub async fn supply(&self) -> Result<Supply> {
        let mut supply = self.sources[0].offers(self.partition.as_deref()).await?;
        for source in &self.sources[1..] {
            supply.offers = [supply.offers, source.offers(None).await?.offers].concat().into();
        }
        Ok(supply)
    }

    /// The plan for [`NodePools::steps`]. Without `afresh`, it goes by an answer of Slurm's that
    /// may be older than the last plan's run, and then it cannot be applied.
    pub async fn plan(
        &self,
        book: &RequestBook,
        terms: &ReservationTerms,
        afresh: bool,
    ) -> Result<Plan> {
        let (queue, _) = self.sources[0].queue(afresh).await?;
        let (steps, advice) = self.steps(book, terms, &queue)?;
        ops::plans::make(self.home(), "reserve nodes for standing requests", steps, advice).await
    }

    /// Makes or updates a reservation for each served request, and deletes those of released ones.
    /// That of a waiting request is only renewed, since its jobs may still be running.
    pub fn steps(
        &self,
        book: &RequestBook,
        terms: &ReservationTerms,
        queue: &Queue,
    ) -> Result<(Vec<Step>, Vec<Advice>)> {
        let (mut draft, mut advice) = (Draft::new(queue), Vec::new());
        let mut leave = |name: &str, nodes: &BTreeSet<NodeName>, text: &str| {
            let (subject, nodes) = (format!("reservation {name}"), nodes.iter().cloned().collect());
            advice.push(Advice { subject, nodes, text: text.to_owned() });
        };
        let is_released = |it: &&Reservation| {
            it.name
                .strip_prefix(RESERVATION_PREFIX)
                .is_some_and(|it| book.released.contains_key(it))
        };
        for found in queue.reservations.iter().filter(is_released).filter(|it| it.end > queue.time)
        {
            // Slurm refuses to delete a reservation in which a job runs.
            let mut busy = found.clone();
            busy.nodes.retain(|node| queue.node(node).is_some_and(QueueNode::has_jobs));
            if !busy.nodes.is_empty() {
                leave(&found.name, &busy.nodes, "These stay reserved until their jobs have ended.");
            } else if terms.refused.contains(&found.name)
                && found.end.duration_since(queue.time) > 2 * LAST_MINUTE
            {
                // Nor one for which a job waits, which must not keep the nodes idle.
                busy.nodes.extend(found.nodes.first().cloned());
                busy.end = queue.time.checked_add(LAST_MINUTE)?;
            }
            draft.reserve(&found.name, Some(busy).filter(|it| !it.nodes.is_empty()))?;
        }
        for request in &book.requests {
            if request.reason.is_some() {
                let found = queue.reservation(&reservation_name(&request.name));
                if let Some(found) = found {
                    let end = reservation(request, BTreeSet::new(), terms, queue)?.end;
                    draft.reserve(&found.name, Some(Reservation { end, ..found.clone() }))?;
                }
                continue;
            }
            let is_ours = |node: &NodeName| {
                self.home().is_chosen(node)
                    && (queue.nodes.is_empty() || queue.node(node).is_some())
            };
            let (nodes, foreign): (BTreeSet<_>, _) =
                request.nodes.iter().cloned().partition(is_ours);
            let wanted = reservation(request, nodes, terms, queue)?;
            if !foreign.is_empty() {
                leave(
                    &wanted.name,
                    &foreign,
                    "These are not this Slurm's to reserve; ask their owner.",
                );
            }
            if !wanted.nodes.is_empty()
                && let Err(why) = draft.reserve(&wanted.name, Some(wanted.clone()))
            {
                leave(&wanted.name, &wanted.nodes, &why.to_string());
            }
        }
        Ok((draft.finish().0, advice))
    }
}

/// A job's reservation ends with the job's time limit, even if no watcher is left to delete it.
fn reservation(
    request: &BookedRequest,
    nodes: BTreeSet<NodeName>,
    terms: &ReservationTerms,
    queue: &Queue,
) -> Result<Reservation> {
    let name = reservation_name(&request.name);
    let found = queue.reservation(&name);
    let owners = [&request.owner, &terms.usual];
    let owner = owners.into_iter().find(|it| **it != ReservationOwner::default());
    let (users, accounts) = match (owner, found) {
        (Some(it), _) => (it.user.iter().cloned().collect(), it.account.iter().cloned().collect()),
        (None, Some(found)) => (found.users.clone(), found.accounts.clone()),
        (None, None) => Default::default(),
    };
    let length = SignedDuration::from_hours(terms.hours.into());
    let job = request.owner.job.as_ref().and_then(|id| queue.jobs.iter().find(|it| it.id == *id));
    let latest = queue.time.checked_add(length)?;
    let latest = job.and_then(|job| job.end).into_iter().chain(terms.until).fold(latest, Ord::min);
    // Slurm keeps whole seconds, so a fraction would look like a change for ever.
    let latest = Timestamp::from_second(latest.as_second())?;
    let (start, end) = match found {
        Some(it) if terms.renews && it.end.duration_since(queue.time) < length / 2 => {
            (it.start, it.end.max(latest))
        }
        Some(it) => (it.start, it.end),
        None => (queue.time, latest),
    };
    Ok(Reservation { name, nodes, users, accounts, start, end })
}
