//! Serving every request that the free nodes can serve, in order of arrival.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::{Answer, Broker, Groups, RequestDemand, StandingRequest};
use crate::model::text::count;

/// An answer for each open request, and the versions that they rest on.
pub struct ProposedAnswers {
    pub(super) fleet_version: u64,
    pub(super) entries: Vec<RequestAnswer>,
}

/// The answer found for one version of a request.
pub(super) struct RequestAnswer {
    pub version: u64,
    pub groups: Groups,
    pub answer: Answer,
}

impl RequestAnswer {
    pub fn held(&self) -> &[usize] {
        if let Answer::Served(places) = &self.answer { places } else { &[] }
    }
}

/// What a search needs of a node, packed, since each waiting request goes over all of them.
#[derive(Clone, Copy)]
struct Slot {
    outside: bool,
    usable: bool,
    is_stale: bool,
    /// Requests are numbered in order of arrival.
    holder: Option<u32>,
    reserved_for: Option<u32>,
}

impl Slot {
    fn is_open_to(self, request: u32) -> bool {
        let allows = |owner: Option<u32>| owner.is_none_or(|owner| owner == request);
        let is_known = !self.is_stale || self.holder.is_some();
        self.usable && is_known && allows(self.holder) && allows(self.reserved_for)
    }

    /// Of a slot that is open to a request: whether choosing it saves a swap.
    fn is_kept(self) -> bool {
        self.holder.or(self.reserved_for).is_some()
    }
}

impl Broker {
    /// Changes nothing: see [`Broker::commit`].
    pub fn search(&self) -> ProposedAnswers {
        let mut slots = self.slots();
        let entry = |request: &StandingRequest| RequestAnswer {
            version: request.version,
            groups: request.groups.clone().unwrap_or_else(|| self.groups(&request.demand)),
            answer: request.answer.clone(),
        };
        let mut entries: Vec<_> = self.requests.values().map(entry).collect();
        for (request, entry) in self.requests.values().zip(&mut entries) {
            if let Some(why) = &request.barred {
                entry.held().iter().for_each(|&place| slots[place].holder = None);
                entry.answer = Answer::Waiting(why.clone());
            }
        }
        let mut at = 0;
        while let Some((_, request)) = self.requests.get_index(at) {
            let (entry, number) = (&mut entries[at], at as u32);
            at += 1;
            let unchanged = request.answered == request.version && request.groups.is_some();
            let stays = |&place: &usize| slots[place].is_open_to(number) && !slots[place].outside;
            let is_served = unchanged && !entry.held().is_empty() && entry.held().iter().all(stays);
            if is_served || request.barred.is_some() {
                continue;
            }
            let answer = match choose(&entry.groups, request.demand.nodes, number, &slots) {
                Ok(places) => Answer::Served(places.into()),
                Err(most) => Answer::Waiting(
                    self.why(&request.demand, &entry.groups, most, number, &slots).into(),
                ),
            };
            let before = entry.held().to_vec();
            entry.answer = answer;
            before.iter().for_each(|&place| slots[place].holder = None);
            entry.held().iter().for_each(|&place| slots[place].holder = Some(number));
            // What it gave up is offered to the earliest requests first.
            if before.iter().any(|&place| slots[place].holder.is_none() && slots[place].usable) {
                at = 0;
            }
        }
        ProposedAnswers { fleet_version: self.fleet_version, entries }
    }

    fn slots(&self) -> Vec<Slot> {
        let number =
            |name: &String| self.requests.get_index_of(name).map_or(u32::MAX, |at| at as u32);
        let slots = self.offers.iter().zip(&self.reported).map(|(offer, reported)| Slot {
            outside: offer.pool.is_some(),
            usable: offer.hindrance.or(*reported).is_none(),
            is_stale: offer.is_stale,
            holder: None,
            reserved_for: offer.reserved_for.as_ref().map(number),
        });
        let mut slots: Vec<_> = slots.collect();
        for (request, number) in self.requests.values().zip(0..) {
            request.held().iter().for_each(|&place| slots[place].holder = Some(number));
        }
        slots
    }

    fn groups(&self, demand: &RequestDemand) -> Groups {
        let mut groups = IndexMap::<_, Vec<usize>, rustc_hash::FxBuildHasher>::default();
        for (place, node) in self.offers.iter().map(|offer| &offer.node).enumerate() {
            if demand.needs.iter().all(|need| need.holds(node, &node.metrics)) {
                let shared: Option<smallvec::SmallVec<[&str; 2]>> =
                    demand.same.iter().map(|label| node.label(label)).collect();
                shared.into_iter().for_each(|shared| groups.entry(shared).or_default().push(place));
            }
        }
        groups.into_values().collect()
    }

    fn why(
        &self,
        demand: &RequestDemand,
        groups: &Groups,
        most: usize,
        number: u32,
        slots: &[Slot],
    ) -> String {
        let (mut fitting, mut promised, mut hindered) = (0, 0, BTreeMap::<&str, usize>::new());
        for &place in groups.iter().flatten() {
            fitting += 1;
            if slots[place].usable && slots[place].is_stale && slots[place].holder.is_none() {
                *hindered.entry("unknown while Slurm does not answer").or_default() += 1;
            } else if slots[place].usable {
                promised += usize::from(!slots[place].is_open_to(number));
            } else if let Some(why) = self.reported[place].or(self.offers[place].hindrance) {
                *hindered.entry(why).or_default() += 1;
            }
        }
        if fitting == 0 {
            let needs = demand.needs.iter().map(ToString::to_string);
            let labels = demand.same.iter().map(|label| format!("a label {label}"));
            return format!("no node has {}", Vec::from_iter(needs.chain(labels)).join(" and "));
        }
        let mut text = match &demand.same[..] {
            [] => format!("needs {}, with {most} free", count(demand.nodes, "node")),
            same => format!(
                "needs {} on one {}, with at most {most} free on any",
                count(demand.nodes, "node"),
                same.join(" and ")
            ),
        };
        text += &format!("; {fitting} would fit");
        hindered.extend((promised > 0).then_some(("promised", promised)));
        hindered.iter().for_each(|(why, nodes)| text += &format!(", {nodes} {why}"));
        text
    }
}

/// The nodes for one request, or the most that any group has for it.
///
/// Home alone comes first, then the fewest swaps, then the fewest nodes from outside, and then the
/// smallest group that will do, which leaves the large ones for large requests.
fn choose(
    groups: &Groups,
    wanted: usize,
    request: u32,
    slots: &[Slot],
) -> Result<Vec<usize>, usize> {
    let (mut most, mut best) = (0, None);
    for group in groups.iter() {
        // Open nodes, by whether they are outside and whether they are kept.
        let mut open = [[0; 2]; 2];
        for slot in group.iter().map(|&place| slots[place]).filter(|it| it.is_open_to(request)) {
            open[usize::from(slot.outside)][usize::from(slot.is_kept())] += 1;
        }
        let (home, all) = (open[0][0] + open[0][1], open.as_flattened().iter().sum::<usize>());
        let widened = home < wanted;
        let kept = wanted.min(open[0][1] + if widened { open[1][1] } else { 0 });
        let cost = (widened, Reverse(kept), wanted.saturating_sub(home), all);
        most = most.max(all);
        if all >= wanted && best.is_none_or(|(least, _)| cost < least) {
            best = Some((cost, group));
        }
    }
    let ((widened, ..), group) = best.ok_or(most)?;
    let open =
        |&place: &usize| slots[place].is_open_to(request) && (widened || !slots[place].outside);
    let mut places: Vec<_> = group.iter().copied().filter(open).collect();
    places.sort_by_key(|&at| (slots[at].holder.is_none(), !slots[at].is_kept(), slots[at].outside));
    places.truncate(wanted);
    places.sort_unstable();
    Ok(places)
}
