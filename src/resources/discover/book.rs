//! The requests and their answers by name, as they are shown and stored.

use std::collections::BTreeMap;
use std::sync::Arc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::event::HINDRANCES;
use super::{Answer, Broker, RequestDemand, ReservationOwner, StandingRequest};
use crate::model::NodeName;

/// All that a [`Broker`] has been told and has answered.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RequestBook {
    /// In order of arrival.
    pub requests: Vec<BookedRequest>,
    /// Those whose reservations may remain, oldest first.
    pub released: IndexMap<String, ReservationOwner>,
    /// What events have said against nodes.
    pub reported: BTreeMap<NodeName, String>,
}

/// An open request, with its latest answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct BookedRequest {
    pub name: String,
    pub demand: RequestDemand,
    pub owner: ReservationOwner,
    /// Empty while it waits.
    pub nodes: Vec<NodeName>,
    /// Those of its nodes that are of an outside pool, with that pool.
    pub outside: IndexMap<NodeName, String>,
    /// Why it waits, if it does.
    pub reason: Option<String>,
    pub swaps: usize,
}

impl RequestBook {
    pub fn request(&self, name: &str) -> Option<&BookedRequest> {
        self.requests.iter().find(|it| it.name == name)
    }

    pub fn is_any_waiting(&self) -> bool {
        self.requests.iter().any(|it| it.reason.is_some())
    }

    /// Whether a request that was in the earlier book has other nodes now.
    pub fn has_moved_since(&self, earlier: &Self) -> bool {
        let had: BTreeMap<_, _> = earlier.requests.iter().map(|it| (&it.name, &it.nodes)).collect();
        self.requests.iter().any(|it| had.get(&it.name).is_some_and(|had| **had != it.nodes))
    }
}

impl Broker {
    pub fn book(&self) -> RequestBook {
        let booked = |(name, request): (&String, &StandingRequest)| BookedRequest {
            name: name.clone(),
            demand: request.demand.clone(),
            owner: request.owner.clone(),
            nodes: self.serving(request).map(|it| it.node.name.clone()).collect(),
            outside: (self.serving(request))
                .filter_map(|it| Some((it.node.name.clone(), it.pool.clone()?)))
                .collect(),
            reason: request.reason().map(String::from),
            swaps: request.swaps,
        };
        let reported = self.offers.iter().zip(&self.reported);
        let reported = reported.filter_map(|(it, why)| Some(((*why)?, it)));
        RequestBook {
            requests: self.requests.iter().map(booked).collect(),
            released: self.released.clone(),
            reported: reported.map(|(why, it)| (it.node.name.clone(), why.to_owned())).collect(),
        }
    }

    /// Goes on from a stored book. The next search holds each answer against the nodes again.
    pub fn adopt(&mut self, book: &RequestBook) {
        let mut is_free = vec![true; self.offers.len()];
        self.requests.clear();
        for booked in &book.requests {
            let places = booked.nodes.iter().filter_map(|node| self.places.get(node).copied());
            let mut places = Vec::from_iter(places.filter(|&at| std::mem::take(&mut is_free[at])));
            places.sort_unstable();
            self.versions_given += 1;
            let (demand, owner) = (booked.demand.clone(), booked.owner.clone());
            let request = StandingRequest {
                swaps: booked.swaps,
                answer: match &booked.reason {
                    Some(reason) => Answer::Waiting(Arc::from(&**reason)),
                    None => Answer::Served(places.into()),
                },
                ..StandingRequest::new(demand, owner, self.versions_given)
            };
            self.requests.insert(booked.name.clone(), request);
        }
        self.released = book.released.clone();
        for (offer, reported) in self.offers.iter().zip(&mut self.reported) {
            let said = book.reported.get(&offer.node.name);
            *reported = said.and_then(|said| HINDRANCES.into_iter().find(|it| it == said));
        }
        self.fleet_version += 1;
    }
}
