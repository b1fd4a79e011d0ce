//! What is known of each node in a case, besides its value.

use std::collections::BTreeMap;

use super::cases::{Camp, Case, Survey, twin};
use super::past::Past;
use super::values::{Tolerance, alike, amount, in_proportion};

/// A node in a small minority on this many other keys is odd.
const ODD_KEYS: usize = 3;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Signs {
    pub accepted: bool,
    pub changed: bool,
    pub boot_differs: bool,
    pub boot_agrees: bool,
    pub follows_size: bool,
    pub has_more: bool,
    pub shares_place: bool,
    pub odd_elsewhere: bool,
}

/// Nodes of which the same is known, so that one verdict serves them all.
#[derive(Clone)]
pub struct Cohort {
    pub camp: usize,
    pub signs: Signs,
    pub nodes: Vec<usize>,
}

fn is_small(case: &Case, camp: usize) -> bool {
    let size = case.camps[camp].nodes.len();
    camp > 0 && (5 * size <= case.size() || size == 1 && case.camps[0].nodes.len() > 1)
}

/// Whether a camp has more hardware than one that is no smaller.
fn has_more(case: &Case, camp: &Camp) -> bool {
    let has_less = |other: &Camp| amount(other.value.as_ref()) < amount(camp.value.as_ref());
    case.of_sizes && case.camps.iter().any(|it| it.nodes.len() >= camp.nodes.len() && has_less(it))
}

impl Survey<'_> {
    /// For each node, the number of keys on which it is in a small minority for no known reason.
    pub fn oddities(&self, cases: &[Case]) -> Vec<usize> {
        let mut counts = vec![0; self.voters.len()];
        for case in cases {
            for camp in (0..case.camps.len()).filter(|&camp| is_small(case, camp)) {
                for &node in &case.camps[camp].nodes {
                    let voter = &self.voters[node];
                    let value = case.camps[camp].value.as_ref();
                    let accepted = self
                        .intent
                        .accepted_for(case.key)
                        .any(|entry| entry.covers(voter) && entry.allows(value, case.tolerance));
                    counts[node] += usize::from(!accepted && !self.follows_size(case, camp, node));
                }
            }
        }
        counts
    }

    /// Whether a node's value is what its own hardware would give, where the largest camp's differs.
    fn follows_size(&self, case: &Case, camp: usize, node: usize) -> bool {
        let (facts, usual) = (self.voters[node].facts, &case.camps[0]);
        let (Some(value), Some(usual_value)) = (&case.camps[camp].value, &usual.value) else {
            return false;
        };
        let set_in_a_file = twin(case.key).is_some_and(|twin| facts.value(&twin).is_some());
        let is_size = self.peer_keys.sizes.iter().any(|size| *size == **case.key);
        if case.intended.is_some() || set_in_a_file || is_size {
            return false;
        }
        match case.domain.keys.source_of(case.key) {
            Some(source) => {
                let peer = self.voters[usual.nodes[usual.nodes.len() / 2]].facts;
                !alike(facts.value(source), peer.value(source), Tolerance::Jitter)
            }
            None => self.traits.shortfalls.get(&node).is_some_and(|shortfalls| {
                shortfalls.iter().any(|it| in_proportion(value, usual_value, it.size, it.usual))
            }),
        }
    }

    pub fn cohorts(&self, case: &Case, past: &Past, oddities: &[usize]) -> Vec<Cohort> {
        let twin = twin(case.key);
        let acceptances: Vec<_> = self.intent.accepted_for(case.key).collect();
        let mut cohorts = BTreeMap::<(usize, Signs), Vec<usize>>::new();
        for (at, camp) in case.camps.iter().enumerate() {
            let (value, small) = (camp.value.as_ref(), is_small(case, at));
            let shares_place = at > 0
                && camp.nodes.len() >= 3
                && self.traits.share_a_place(&camp.nodes, &case.camps[0].nodes);
            let has_more = has_more(case, camp);
            let acceptances: Vec<_> =
                acceptances.iter().filter(|entry| entry.allows(value, case.tolerance)).collect();
            for &node in &camp.nodes {
                let voter = &self.voters[node];
                let other = twin.as_ref().and_then(|twin| voter.facts.value(twin));
                let agrees = other.and(value).map(|_| alike(other, value, case.tolerance));
                let signs = Signs {
                    accepted: acceptances.iter().any(|entry| entry.covers(voter)),
                    changed: past.changed_last == Some(at) && past.arrivals.contains_key(&node),
                    boot_differs: agrees == Some(false),
                    boot_agrees: agrees == Some(true),
                    follows_size: at > 0 && self.follows_size(case, at, node),
                    has_more,
                    shares_place,
                    odd_elsewhere: oddities[node] >= ODD_KEYS + usize::from(small),
                };
                cohorts.entry((at, signs)).or_default().push(node);
            }
        }
        cohorts.into_iter().map(|((camp, signs), nodes)| Cohort { camp, signs, nodes }).collect()
    }
}
