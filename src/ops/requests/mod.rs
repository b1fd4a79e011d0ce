//! The one place where requests for nodes are changed and served, for every front.

mod limits;
mod reserve;
pub mod store;

use std::sync::{Arc, Mutex};

use anyhow::{Result, ensure};
use tokio::sync::watch;

use super::discover::{NodePools, Supply};
use crate::model::nodeset::fold;
use crate::model::{Control, lock};
use crate::ops;
use crate::ops::allow::{Approval, ApprovalKind};
use crate::org::Ledger;
use crate::resources::discover::{Broker, Offer, RequestBook, StreamEvent};
use crate::slurm::state::Queue;
pub use reserve::ReservationAttempts;

/// How many released requests are remembered after their reservations have gone. One of the latest
/// may have a reservation that Slurm's last answer does not show yet.
const LATELY_RELEASED: usize = 100;

/// Requests, and the nodes that can serve them.
pub struct RequestDesk {
    pub node_pools: NodePools,
    /// Its requests are the stored ones. Otherwise they are its own, and end with it.
    pub is_stored: bool,
    latest: Mutex<Option<Arc<Prospect>>>,
    broker: Mutex<Option<Broker>>,
    book: watch::Sender<Arc<RequestBook>>,
}

/// All that a search goes by.
struct Prospect {
    supply: Supply,
    /// The organization's limits with nothing charged, or why they are unknown.
    ledger: Arc<Result<Ledger, String>>,
    /// The standing approval under which a watcher reserves for stored requests.
    approval: Option<Approval>,
}

impl RequestDesk {
    pub fn new(node_pools: NodePools, is_stored: bool) -> Arc<Self> {
        let (latest, broker, book) = Default::default();
        Arc::new(Self { node_pools, is_stored, latest, broker, book })
    }

    pub fn book(&self) -> Arc<RequestBook> {
        self.book.borrow().clone()
    }

    /// Hears of each change to the book or to what the nodes offer.
    pub fn changes(&self) -> watch::Receiver<Arc<RequestBook>> {
        self.book.subscribe()
    }

    /// Shows the stored requests as someone else has left them.
    pub async fn reread(self: &Arc<Self>) -> Result<()> {
        let desk = self.clone();
        let reread = move || {
            let mut broker = lock(&desk.broker);
            let stored = store::read(&desk.node_pools.home().state)?;
            if stored != *desk.book() {
                *broker = None;
                desk.book.send_replace(stored.into());
            }
            Ok(())
        };
        tokio::task::spawn_blocking(reread).await?
    }

    /// Takes in the nodes and Slurm as they were last seen. Asks no node.
    pub async fn look(&self, control: &Control) -> Result<()> {
        let (mut supply, home) = (self.node_pools.supply().await?, self.node_pools.home().clone());
        let known = lock(&self.latest).clone();
        let ledger = match known.filter(|it| Arc::ptr_eq(&it.supply.queue, &supply.queue)) {
            Some(known) => known.ledger.clone(),
            None if supply.queue.nodes.is_empty() => Arc::new(Ok(Ledger::default())),
            None => {
                let ledger = ops::org::ledger(&home, None, &Queue::default(), control).await;
                Arc::new(ledger.map_err(|error| format!("{error:#}")))
            }
        };
        let mut approval = None;
        if self.is_stored {
            let read = move || ops::allow::in_force(&home, ApprovalKind::Reservations);
            approval = tokio::task::spawn_blocking(read).await??;
            supply.offers = approved_first(supply.offers, approval.as_ref());
        } else if !home.is_recorded() {
            let stored = tokio::task::spawn_blocking(move || store::read(&home.state)).await??;
            supply.offers = less_promised(&supply.offers, &stored);
        }
        *lock(&self.latest) = Some(Arc::new(Prospect { supply, ledger, approval }));
        Ok(())
    }

    /// As of the last look.
    pub fn approval(&self) -> Option<Approval> {
        lock(&self.latest).as_ref()?.approval.clone()
    }

    /// Slurm's answer at the last look, unless Slurm had stopped answering.
    fn fresh_queue(&self) -> Option<Arc<Queue>> {
        let latest = lock(&self.latest).clone()?;
        (!latest.supply.is_stale).then(|| latest.supply.queue.clone())
    }

    /// Takes an event, if there is one, and brings the answers up to date with the last look. A
    /// refused event is a `BadEvent`, and changes nothing.
    pub async fn serve(
        self: &Arc<Self>,
        event: Option<StreamEvent>,
        follows_jobs: bool,
    ) -> Result<Arc<RequestBook>> {
        let desk = self.clone();
        tokio::task::spawn_blocking(move || desk.revise(event, follows_jobs)).await?
    }

    /// The nodes of stored requests that -w or -x left out. Without them, none can be served.
    pub fn unseen_nodes(&self, book: &RequestBook) -> Option<String> {
        let home = self.node_pools.home();
        let held = book.requests.iter().flat_map(|it| &it.nodes);
        let unseen = Vec::from_iter(held.filter(|it| home.is_narrowed && !home.is_chosen(it)));
        (!unseen.is_empty()).then(|| fold(unseen))
    }

    fn revise(&self, event: Option<StreamEvent>, follows_jobs: bool) -> Result<Arc<RequestBook>> {
        let mut broker = lock(&self.broker);
        let Some(prospect) = lock(&self.latest).clone() else { return Ok(self.book()) };
        let Prospect { supply: Supply { offers, queue, is_stale }, ledger, approval } = &*prospect;
        let state = &self.node_pools.home().state;
        let _turn = self.is_stored.then(|| store::take_turn(state)).transpose()?;
        let before = if self.is_stored { store::read(state)?.into() } else { self.book() };
        if let Some(unseen) = self.unseen_nodes(&before).filter(|_| self.is_stored) {
            ensure!(event.is_none(), "stored requests hold {unseen}; leave out -w and -x");
        }
        // It is put back only with a book that matches it, so no failure leaves the two apart.
        let known = broker.take().filter(|_| !self.is_stored || before == self.book());
        let mut current = known.unwrap_or_else(|| {
            let mut new = Broker::new(offers.clone());
            new.adopt(&before);
            new
        });
        let offers_changed = current.observe(offers.clone());
        if let Some(Err(refusal)) = event.map(|event| current.apply(event)) {
            *broker = Some(current);
            self.book.send_replace(before);
            return Err(refusal.into());
        }
        // Without Slurm, this Kilter cannot tell that a job has ended.
        if self.is_stored && !is_stale && !queue.nodes.is_empty() {
            if follows_jobs {
                current.follow_jobs(queue);
            }
            current
                .forget_released(LATELY_RELEASED, |name| limits::reserved(queue, name).is_none());
        }
        current.settle(|broker| limits::exceeded(broker, queue, ledger, approval.as_ref()));
        let book = Arc::new(current.book());
        if self.is_stored && book != before {
            store::write(state, &book)?;
        }
        *broker = Some(current);
        if offers_changed || book != self.book() {
            self.book.send_replace(book.clone());
        }
        Ok(book)
    }
}

/// Nodes that an approval does not cover are the last resort, as an outside pool is.
fn approved_first(offers: Arc<[Offer]>, approval: Option<&Approval>) -> Arc<[Offer]> {
    let Some(approval) = approval else { return offers };
    let offer = |offer: &Offer| {
        let is_covered = offer.reserved_for.is_some() || approval.nodes.contains(&offer.node.name);
        let pool = offer.pool.clone().or_else(|| (!is_covered).then(|| "unapproved".to_owned()));
        Offer { pool, ..offer.clone() }
    };
    offers.iter().map(offer).collect()
}

/// No node serves both a stored request and a stream's own.
fn less_promised(offers: &[Offer], stored: &RequestBook) -> Arc<[Offer]> {
    let held = stored.requests.iter().flat_map(|it| it.nodes.iter().map(|node| (node, &it.name)));
    let held: rustc_hash::FxHashMap<_, _> = held.collect();
    let offer = |offer: &Offer| {
        let holder = held.get(&offer.node.name).map(|&name| name.clone());
        Offer { reserved_for: offer.reserved_for.clone().or(holder), ..offer.clone() }
    };
    offers.iter().map(offer).collect()
}
