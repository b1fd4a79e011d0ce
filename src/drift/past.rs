//! What history says of a case: since when, and which side changed last.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use super::cases::{Case, ValueGroup};
use super::table::Voter;
use super::values::{Tolerance, alike};
use crate::model::NodeName;
use crate::model::facts::FactChange;

/// A key that changes this often in a day, on most nodes, does so by itself.
const RESTLESS_CHANGES: usize = 5;

/// How a node came to its present value.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrival {
    /// When the value was first seen.
    pub since: Timestamp,
    /// When the one before it was last seen.
    pub after: Option<Timestamp>,
    pub left_largest_side: bool,
    /// It has had this value before, and lost it.
    pub is_a_return: bool,
}

/// Changes by their key, oldest first.
pub struct Moves<'a>(BTreeMap<&'a str, Vec<&'a FactChange>>);

impl<'a> Moves<'a> {
    pub fn new(history: &'a [FactChange]) -> Self {
        let mut moves = BTreeMap::<&str, Vec<_>>::new();
        history.iter().for_each(|step| moves.entry(&step.key).or_default().push(step));
        Self(moves)
    }

    /// Each node's changes of a key, jitter aside.
    pub fn of(
        &self,
        key: &str,
        tolerance: Tolerance,
    ) -> FxHashMap<&'a NodeName, Vec<&'a FactChange>> {
        let mut by_node = FxHashMap::<_, Vec<_>>::default();
        let steps = self.0.get(key).into_iter().flatten();
        for &step in steps.filter(|it| !alike(it.from.as_ref(), it.to.as_ref(), tolerance)) {
            by_node.entry(&step.node).or_default().push(step);
        }
        by_node
    }
}

/// How a case's values came to be, as far as history knows.
#[derive(Default)]
pub struct CasePast {
    /// When each node took its present value, where that is known.
    pub arrivals: BTreeMap<usize, Arrival>,
    /// The side that nodes have been moving to.
    pub changed_last: Option<usize>,
    pub restless: bool,
}

impl CasePast {
    pub fn of(case: &Case, moves: &Moves, voters: &[Voter], now: Timestamp) -> Self {
        let by_node = moves.of(case.key, case.tolerance);
        let mut past = Self::default();
        if by_node.is_empty() {
            return past;
        }
        let (mut restless, mut ages) = (0, Vec::new());
        for (at, side) in case.sides.iter().enumerate() {
            let mut times = Vec::new();
            for &node in &side.nodes {
                let steps = by_node.get(&voters[node].node.name).map_or(&[][..], Vec::as_slice);
                let today =
                    |m: &&&FactChange| now.duration_since(m.time) < SignedDuration::from_hours(24);
                restless += usize::from(steps.iter().filter(today).count() >= RESTLESS_CHANGES);
                let here =
                    |m: &&&FactChange| alike(m.to.as_ref(), side.value.as_ref(), case.tolerance);
                let arrival = steps.last().filter(here);
                if let Some(step) = arrival {
                    let left = |step: &FactChange, side: &ValueGroup| {
                        alike(step.from.as_ref(), side.value.as_ref(), case.tolerance)
                    };
                    let arrival = Arrival {
                        since: step.time,
                        after: step.after,
                        left_largest_side: left(step, &case.sides[0]),
                        is_a_return: steps.iter().any(|step| left(step, side)),
                    };
                    past.arrivals.insert(node, arrival);
                }
                times.push(arrival.map(|step| step.time));
            }
            // The median speaks first, so that one repaired node does not make the old value new.
            times.sort();
            ages.push(((times[times.len() / 2], times[times.len() - 1]), at));
        }
        ages.sort();
        past.changed_last = match ages[..] {
            [.., (before, _), (last, side)] if before < last => Some(side),
            [((_, Some(_)), side)] => Some(side),
            _ => None,
        };
        // A link that flaps is a fault, on however many nodes.
        let keys = &case.domain.keys;
        let breaks = case.sides.iter().any(|side| keys.is_symptom(case.key, side.value.as_ref()));
        past.restless =
            case.intended.is_none() && !breaks && restless >= 2 && 2 * restless >= case.size();
        past
    }

    /// The earliest arrival among these nodes.
    pub fn began(&self, nodes: &[usize]) -> Option<&Arrival> {
        nodes.iter().filter_map(|node| self.arrivals.get(node)).min()
    }
}
