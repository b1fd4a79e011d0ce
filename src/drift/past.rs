//! What history says of a case: since when, and which side is the newer.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::cases::Case;
use super::table::Voter;
use super::values::alike;
use crate::model::NodeName;
use crate::model::facts::FactChange;

/// A key that changes this often in a day, on most nodes, does so by itself.
const RESTLESS_CHANGES: usize = 5;

#[derive(Default)]
pub struct Past {
    /// When each node took its present value, where that is known.
    pub arrivals: BTreeMap<usize, Timestamp>,
    /// The camp that nodes have been moving to.
    pub newer: Option<usize>,
    pub restless: bool,
}

impl Past {
    /// `moves` are those of the case's key, oldest first.
    pub fn of(case: &Case, moves: &[&FactChange], voters: &[Voter], now: Timestamp) -> Self {
        let mut by_node = rustc_hash::FxHashMap::<&NodeName, Vec<&FactChange>>::default();
        for step in moves.iter().filter(|m| !alike(m.from.as_ref(), m.to.as_ref(), case.tolerance))
        {
            by_node.entry(&step.node).or_default().push(step);
        }
        let mut past = Self::default();
        if by_node.is_empty() {
            return past;
        }
        let (mut restless, mut ages) = (0, Vec::new());
        for (at, camp) in case.camps.iter().enumerate() {
            let mut times = Vec::new();
            for &node in &camp.nodes {
                let steps = by_node.get(&voters[node].node.name).map_or(&[][..], Vec::as_slice);
                let today =
                    |m: &&&FactChange| now.duration_since(m.time) < SignedDuration::from_hours(24);
                restless += usize::from(steps.iter().filter(today).count() >= RESTLESS_CHANGES);
                let here =
                    |m: &&&FactChange| alike(m.to.as_ref(), camp.value.as_ref(), case.tolerance);
                let arrival = steps.last().filter(here).map(|step| step.time);
                past.arrivals.extend(arrival.map(|time| (node, time)));
                times.push(arrival);
            }
            // The median speaks first, so that one repaired node does not make the old value new.
            times.sort();
            ages.push(((times[times.len() / 2], times[times.len() - 1]), at));
        }
        ages.sort();
        past.newer = match ages[..] {
            [.., (before, _), (last, camp)] if before < last => Some(camp),
            [((_, Some(_)), camp)] => Some(camp),
            _ => None,
        };
        past.restless = case.intended.is_none() && restless >= 2 && 2 * restless >= case.size();
        past
    }
}
