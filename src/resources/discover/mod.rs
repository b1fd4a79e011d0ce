//! Standing requests for nodes, kept validly served under change, after ExaRD.
//!
//! Events change the [`Broker`]. A search reads it and proposes answers, and may take its time: the
//! proposal names the versions of the fleet and of each request that it saw, and is committed only
//! if those still stand.

mod book;
mod event;
mod job;
mod search;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxHashMap;

use crate::model::{Node, NodeName};
pub use book::{BookedRequest, RequestBook};
pub use event::{BadEvent, RequestDemand, ReservationOwner, StreamEvent};
pub use job::{COMMENT_LIMIT, JobRequest};
pub use search::ProposedAnswers;

const REQUEST_LIMIT: usize = 10_000;

/// A node, as the engine sees it.
#[derive(Clone, Debug)]
pub struct Offer {
    pub node: Arc<Node>,
    /// The outside pool that it belongs to.
    pub pool: Option<String>,
    /// Why it cannot serve, in a word.
    pub hindrance: Option<&'static str>,
    /// It may be out of date, so a request that has the node keeps it, and no other gets it.
    pub is_stale: bool,
    /// The request whose reservation in Slurm holds it.
    pub reserved_for: Option<String>,
}

impl Offer {
    /// Whether it meets the same needs. Temperatures and load change all the time, and meet none.
    fn looks_like(&self, other: &Self) -> bool {
        let (a, b) = (&self.node, &other.node);
        let same_facts = a.facts().map(Arc::as_ptr) == b.facts().map(Arc::as_ptr);
        same_facts && a.labels == b.labels && a.metrics == b.metrics
    }

    fn standing(&self) -> impl PartialEq {
        (&self.pool, self.hindrance, self.is_stale, &self.reserved_for)
    }
}

#[derive(Clone, Debug, PartialEq)]
enum Answer {
    /// Places among the offers, in order.
    Served(Arc<[usize]>),
    Waiting(Arc<str>),
}

/// The places of the nodes that meet a demand's needs, grouped by the labels that it must share.
type Groups = Arc<[Vec<usize>]>;

/// A request for nodes that stays open, with its latest answer.
#[derive(Clone, Debug)]
pub struct StandingRequest {
    pub demand: RequestDemand,
    pub owner: ReservationOwner,
    /// Never the same for two requests, or for two states of one.
    version: u64,
    groups: Option<Groups>,
    answer: Answer,
    /// The version that `answer` is for.
    answered: u64,
    /// How many nodes it has had to give up while it was served.
    pub swaps: usize,
    /// Why it may not have the nodes that would serve it.
    barred: Option<Arc<str>>,
}

impl StandingRequest {
    fn new(demand: RequestDemand, owner: ReservationOwner, version: u64) -> Self {
        let answer = Answer::Waiting("searching".into());
        Self { demand, owner, version, groups: None, answer, answered: 0, swaps: 0, barred: None }
    }

    fn held(&self) -> &[usize] {
        if let Answer::Served(places) = &self.answer { places } else { &[] }
    }

    /// Why it waits, if it does.
    pub fn reason(&self) -> Option<&str> {
        if let Answer::Waiting(reason) = &self.answer { Some(reason) } else { None }
    }
}

/// Something changed during the search; search again.
#[derive(Debug, PartialEq)]
pub struct Stale;

/// Keeps the open requests served as they and the fleet change. No node serves two.
#[derive(Clone, Debug, Default)]
pub struct Broker {
    offers: Arc<[Offer]>,
    places: Arc<FxHashMap<NodeName, usize>>,
    /// For each node, what an event has said against it. That stands until it is said to be back.
    reported: Vec<Option<&'static str>>,
    fleet_version: u64,
    /// In order of arrival.
    requests: IndexMap<String, StandingRequest>,
    /// Oldest first.
    released: IndexMap<String, ReservationOwner>,
    versions_given: u64,
}

impl Broker {
    /// `offers` name each node once.
    pub fn new(offers: Arc<[Offer]>) -> Self {
        let places = offers.iter().map(|offer| offer.node.name.clone()).zip(0..).collect();
        let reported = vec![None; offers.len()];
        Self { offers, places: Arc::new(places), reported, ..Self::default() }
    }

    /// Takes in a later sight of the same nodes, and says whether an answer could depend on it.
    pub fn observe(&mut self, offers: Arc<[Offer]>) -> bool {
        if Arc::ptr_eq(&self.offers, &offers) {
            return false;
        }
        let pairs = || self.offers.iter().zip(offers.iter());
        let reshaped = pairs().any(|(old, new)| !old.looks_like(new));
        let changed = reshaped || pairs().any(|(old, new)| old.standing() != new.standing());
        if reshaped {
            self.requests.values_mut().for_each(|request| request.groups = None);
        }
        self.fleet_version += u64::from(changed);
        self.offers = offers;
        changed
    }

    /// An event that is refused changes nothing.
    pub fn apply(&mut self, event: StreamEvent) -> Result<(), BadEvent> {
        let unknown = |name| BadEvent(format!("no request `{name}` is open"));
        if let StreamEvent::Open(_, demand, _) | StreamEvent::Grow(_, demand) = &event {
            let nodes = || self.offers.iter().map(|offer| (&*offer.node, &offer.node.metrics));
            let checked = demand.needs.iter().try_for_each(|need| need.check(nodes()));
            checked.map_err(|error| BadEvent(error.to_string()))?;
        }
        if let Some(job) = self.job_behind(&event) {
            return Err(BadEvent(format!(
                "only job {job} changes its request, which ends with it"
            )));
        }
        match event {
            StreamEvent::Open(name, ..) if self.requests.contains_key(&name) => {
                return Err(BadEvent(format!("the request `{name}` is open already")));
            }
            StreamEvent::Open(name, demand, owner) => {
                self.put(name, RequestDemand::default().with(demand)?, owner)?;
            }
            StreamEvent::Grow(name, more) => {
                let request = self.requests.get_mut(&name).ok_or_else(|| unknown(&name))?;
                let narrows = !(more.needs.is_empty() && more.same.is_empty());
                self.versions_given += 1;
                (request.demand, request.version) =
                    (request.demand.with(more)?, self.versions_given);
                request.groups.take_if(|_| narrows);
            }
            StreamEvent::Release(name) => self.release(&name).ok_or_else(|| unknown(&name))?,
            StreamEvent::Out(node, why) => self.report(&node, Some(why))?,
            StreamEvent::Back(node) => self.report(&node, None)?,
        }
        Ok(())
    }

    /// Opens a request, or gives an open one another demand.
    fn put(
        &mut self,
        name: String,
        demand: RequestDemand,
        owner: ReservationOwner,
    ) -> Result<(), BadEvent> {
        self.versions_given += 1;
        let mut request = StandingRequest::new(demand, owner, self.versions_given);
        match self.requests.get(&name) {
            Some(open) => (request.answer, request.swaps) = (open.answer.clone(), open.swaps),
            None if self.requests.len() >= REQUEST_LIMIT => {
                return Err(BadEvent(format!("at most {REQUEST_LIMIT} requests can be open")));
            }
            None => {}
        }
        self.released.shift_remove(&name);
        self.requests.insert(name, request);
        Ok(())
    }

    fn release(&mut self, name: &str) -> Option<()> {
        let (name, request) = self.requests.shift_remove_entry(name)?;
        if self.released.len() >= REQUEST_LIMIT {
            self.released.shift_remove_index(0);
        }
        self.released.insert(name, request.owner);
        Some(())
    }

    fn report(&mut self, node: &NodeName, why: Option<&'static str>) -> Result<(), BadEvent> {
        let unknown = || BadEvent(format!("{node} is not among the chosen nodes"));
        self.reported[*self.places.get(node).ok_or_else(unknown)?] = why;
        self.fleet_version += 1;
        Ok(())
    }

    /// Makes a search's answers the promised ones, and says whether any request's nodes changed.
    pub fn commit(&mut self, proposal: ProposedAnswers) -> Result<bool, Stale> {
        let versions = self.requests.values().map(|request| request.version);
        if proposal.fleet_version != self.fleet_version
            || !versions.eq(proposal.entries.iter().map(|entry| entry.version))
        {
            return Err(Stale);
        }
        let mut changed = false;
        for (request, entry) in self.requests.values_mut().zip(proposal.entries) {
            let nodes = entry.held();
            if nodes != request.held() {
                let gone = request.held().iter().filter(|it| nodes.binary_search(it).is_err());
                request.swaps += if nodes.is_empty() { 0 } else { gone.count() };
                changed = true;
            }
            (request.groups, request.answered) = (Some(entry.groups), entry.version);
            request.answer = entry.answer;
        }
        Ok(changed)
    }

    /// Searches and commits. A request that `refused` names must wait, with the reason that it
    /// gives, and its nodes are offered to the others.
    pub fn settle(&mut self, refused: impl Fn(&Self) -> Vec<(String, String)>) {
        self.requests.values_mut().for_each(|request| request.barred = None);
        while self.commit(self.search()).is_ok() {
            let mut is_settled = true;
            for (name, why) in refused(self) {
                if let Some(request) = self.requests.get_mut(&name) {
                    is_settled &= request.barred.replace(why.into()).is_some();
                }
            }
            if is_settled {
                return;
            }
        }
    }

    /// In order of arrival.
    pub fn requests(&self) -> &IndexMap<String, StandingRequest> {
        &self.requests
    }

    /// The requests that have ended, oldest first.
    pub fn released(&self) -> &IndexMap<String, ReservationOwner> {
        &self.released
    }

    /// Forgets the released requests that are `gone`, but for the latest few.
    pub fn forget_released(&mut self, but: usize, gone: impl Fn(&str) -> bool) {
        let mut older = 0..self.released.len().saturating_sub(but);
        self.released.retain(|name, _| older.next().is_none() || !gone(name));
    }

    /// The nodes that serve a request.
    pub fn serving<'a>(&'a self, request: &'a StandingRequest) -> impl Iterator<Item = &'a Offer> {
        request.held().iter().map(|&place| &self.offers[place])
    }
}
