//! What is known of a case besides its values: of each node, of each side, and of the peers.

use std::collections::BTreeMap;

use super::cases::{Case, ValueGroup, twin};
use super::past::CasePast;
use super::survey::KeySurvey;
use super::values::{Tolerance, alike, amount, in_proportion};
use crate::model::finding::VersionStanding;

/// A node in a small minority on this many other keys is odd.
const ODD_KEYS: usize = 3;
/// How many nodes on the largest side are few, at most, and many, at least.
const FEW: usize = 3;
const MANY: usize = 16;

/// What speaks for or against one node's value being drift.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct NodeSigns {
    pub accepted: bool,
    pub changed: bool,
    pub left_norm: bool,
    pub flapping: bool,
    pub boot_differs: bool,
    pub boot_agrees: bool,
    pub follows_size: bool,
    pub odd_elsewhere: bool,
    pub built_unlike: bool,
    pub odd_hardware: bool,
}

/// How a side stands to the largest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct SideSigns {
    pub alone: bool,
    pub in_batch: bool,
    pub numbered_last: bool,
    pub shares_place: bool,
    pub standing: Option<VersionStanding>,
    pub lacks: bool,
    pub extra: bool,
    pub has_less: bool,
    pub a_little_less: bool,
    pub has_more: bool,
    pub usual_elsewhere: bool,
}

/// How far a group of peers can be trusted to show a norm.
#[derive(Clone, Copy, Debug, Default)]
pub struct PeerSigns {
    pub few: bool,
    pub many: bool,
    pub loose: bool,
    pub named: bool,
    pub uniform: bool,
    pub hardware: bool,
    pub has_norm: bool,
    pub same_elsewhere: bool,
    pub steady_elsewhere: bool,
    pub varies_elsewhere: bool,
    pub split_elsewhere: bool,
}

/// Nodes of which the same is known, so that one verdict serves them all.
#[derive(Clone)]
pub struct Cohort {
    pub side: usize,
    pub signs: NodeSigns,
    pub nodes: Vec<usize>,
}

/// All that the model is told of one case.
#[derive(Clone)]
pub struct CaseEvidence<'a> {
    pub case: &'a Case<'a>,
    pub past: &'a CasePast,
    pub cohorts: Vec<Cohort>,
    /// One for each of the case's.
    pub sides: Vec<SideSigns>,
    pub peers: PeerSigns,
}

impl CaseEvidence<'_> {
    /// What decides who is listed. A hint of another purchase may lower a finding's rank, but a
    /// node that is odd in many ways must not be the one to go unreported.
    pub fn for_listing(&self) -> Self {
        let mut own = self.clone();
        own.sides.iter_mut().for_each(|side| side.numbered_last = false);
        for cohort in &mut own.cohorts {
            (cohort.signs.built_unlike, cohort.signs.odd_hardware) = (false, false);
        }
        own
    }

    /// Adds what other families say, once the family's own evidence has said whether it is split.
    pub fn with_other_families(mut self, is_split: bool) -> Self {
        let elsewhere = &self.case.elsewhere;
        self.peers.has_norm = !is_split && !elsewhere.split;
        self.peers.same_elsewhere = elsewhere.same;
        self.peers.steady_elsewhere = elsewhere.steady;
        self.peers.varies_elsewhere = elsewhere.varies;
        self.peers.split_elsewhere = elsewhere.split;
        for (side, &usual) in self.sides.iter_mut().zip(&elsewhere.usual).skip(1) {
            side.usual_elsewhere = usual;
        }
        self
    }
}

/// In how many keys one node stands out, for no known reason.
#[derive(Clone, Copy, Default)]
pub struct Oddity {
    /// It is in a small minority.
    small: usize,
    /// It has hardware that most of its peers lack, which no failure explains.
    surplus: usize,
    /// It has other hardware or firmware than most of its peers. Losses do not count.
    hardware: usize,
}

fn is_small(case: &Case, side: usize) -> bool {
    let size = case.sides[side].nodes.len();
    side > 0 && (5 * size <= case.size() || size == 1 && case.sides[0].nodes.len() > 1)
}

/// How a side's amount of some hardware, or a link's rate, compares with the largest side's.
fn hardware_order(case: &Case, side: usize) -> Option<std::cmp::Ordering> {
    let keys = &case.domain.keys;
    let is_measure = keys.hardware.cover(case.key) && !keys.versions.cover(case.key);
    let [own, usual] = [side, 0].map(|at| amount(case.sides[at].value.as_ref()));
    Some(own?.cmp(&usual?)).filter(|_| is_measure)
}

/// What half of the peers differ in sets nobody apart, and a loss may be a failure.
fn has_other_hardware(case: &Case, side: usize) -> bool {
    let own = &case.sides[side];
    let is_minority = side > 0 && 3 * own.nodes.len() <= case.size();
    is_minority
        && own.value.is_some()
        && !is_less(case, side)
        && case.domain.keys.hardware.cover(case.key)
}

fn is_less(case: &Case, side: usize) -> bool {
    case.sides[side].value.is_some() && hardware_order(case, side).is_some_and(|it| it.is_lt())
}

/// Whether a side has less by as much as one module or lane of many would make.
fn has_a_little_less(case: &Case, side: usize) -> bool {
    let [own, usual] = [side, 0].map(|at| amount(case.sides[at].value.as_ref()));
    own.zip(usual).is_some_and(|(own, usual)| own as f64 > 0.8 * usual as f64)
}

fn has_surplus(case: &Case, side: usize) -> bool {
    let is_more = hardware_order(case, side).is_some_and(|order| order.is_gt());
    has_other_hardware(case, side) && (is_more || case.sides[0].value.is_none())
}

/// Whether a side has more hardware than one that is no smaller.
fn has_more(case: &Case, side: &ValueGroup) -> bool {
    let has_less = |other: &ValueGroup| amount(other.value.as_ref()) < amount(side.value.as_ref());
    case.of_sizes && case.sides.iter().any(|it| it.nodes.len() >= side.nodes.len() && has_less(it))
}

impl KeySurvey<'_> {
    pub fn oddities(&self, cases: &[Case]) -> Vec<Oddity> {
        let mut oddities = vec![Oddity::default(); self.voters.len()];
        for case in cases {
            for (at, side) in case.sides.iter().enumerate().skip(1) {
                let (small, surplus) = (is_small(case, at), has_surplus(case, at));
                let hardware = has_other_hardware(case, at);
                for &node in side.nodes.iter().filter(|_| small || hardware) {
                    oddities[node].hardware += usize::from(hardware);
                    oddities[node].surplus += usize::from(surplus);
                    let is_odd = small && !self.is_accepted(case, side, node);
                    oddities[node].small +=
                        usize::from(is_odd && !self.follows_size(case, at, node));
                }
            }
        }
        oddities
    }

    fn is_accepted(&self, case: &Case, side: &ValueGroup, node: usize) -> bool {
        self.intent.accepted_for(case.key).any(|entry| {
            entry.covers(&self.voters[node]) && entry.allows(side.value.as_ref(), case.tolerance)
        })
    }

    /// Whether a node's value is what its own hardware would give, where the largest side's differs.
    fn follows_size(&self, case: &Case, side: usize, node: usize) -> bool {
        let (facts, usual) = (self.voters[node].facts, &case.sides[0]);
        let (Some(value), Some(usual_value)) = (&case.sides[side].value, &usual.value) else {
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
            None => (self.families.shortfalls(node).iter())
                .any(|it| in_proportion(value, usual_value, it.size, it.usual)),
        }
    }

    pub fn evidence<'e>(
        &self,
        case: &'e Case,
        past: &'e CasePast,
        oddities: &[Oddity],
    ) -> CaseEvidence<'e> {
        let largest = &case.sides[0].nodes;
        let odd_peers = largest.iter().filter(|&&node| oddities[node].small > 0).count();
        let peers = PeerSigns {
            few: largest.len() <= FEW,
            many: largest.len() >= MANY,
            loose: 4 * odd_peers >= largest.len(),
            named: self.families.all[self.families.of[largest[0]]].is_named,
            uniform: case.domain.keys.uniform.cover(case.key),
            hardware: case.domain.keys.hardware.cover(case.key),
            ..PeerSigns::default()
        };
        // An intention binds nodes of any family, and takes no vote.
        let is_a_vote = case.intended.is_none();
        let signs =
            |side| if is_a_vote { self.side_signs(case, side) } else { SideSigns::default() };
        CaseEvidence {
            case,
            past,
            cohorts: self.cohorts(case, past, oddities),
            sides: (0..case.sides.len()).map(signs).collect(),
            peers: if is_a_vote { peers } else { PeerSigns::default() },
        }
    }

    fn side_signs(&self, case: &Case, at: usize) -> SideSigns {
        let (side, usual) = (&case.sides[at], &case.sides[0]);
        let has_more = has_more(case, side);
        if at == 0 {
            return SideSigns { has_more, ..SideSigns::default() };
        }
        let seats =
            |side: &ValueGroup| Vec::from_iter(side.nodes.iter().map(|&it| self.families.seat[it]));
        let (own, traits) = (seats(side), self.families.traits_of(side.nodes[0]));
        let has_less = is_less(case, at);
        SideSigns {
            numbered_last: own.len() > 1 && side.nodes.first() > usual.nodes.last(),
            a_little_less: has_less && has_a_little_less(case, at),
            alone: own.len() == 1,
            in_batch: own.len() > 1 && own.windows(2).all(|pair| pair[1] == pair[0] + 1),
            shares_place: own.len() >= 3 && traits.share_a_place(&own, &seats(usual)),
            standing: case.domain.keys.standing(
                case.key,
                side.value.as_ref(),
                usual.value.as_ref(),
            ),
            lacks: side.value.is_none(),
            extra: usual.value.is_none() || has_surplus(case, at),
            has_less,
            has_more,
            usual_elsewhere: false,
        }
    }

    fn cohorts(&self, case: &Case, past: &CasePast, oddities: &[Oddity]) -> Vec<Cohort> {
        let twin = twin(case.key);
        let is_accepted_anywhere = self.intent.accepted_for(case.key).next().is_some();
        let mut cohorts = BTreeMap::<(usize, NodeSigns), Vec<usize>>::new();
        for (at, side) in case.sides.iter().enumerate() {
            let (value, small, surplus) =
                (side.value.as_ref(), is_small(case, at), has_surplus(case, at));
            let hardware = has_other_hardware(case, at);
            for &node in &side.nodes {
                let other = twin.as_ref().and_then(|twin| self.voters[node].facts.value(twin));
                let agrees = other.and(value).map(|_| alike(other, value, case.tolerance));
                let arrival = past.arrivals.get(&node);
                let signs = NodeSigns {
                    accepted: is_accepted_anywhere && self.is_accepted(case, side, node),
                    changed: past.changed_last == Some(at) && arrival.is_some(),
                    left_norm: at > 0 && arrival.is_some_and(|it| it.left_largest_side),
                    flapping: arrival.is_some_and(|it| it.is_a_return),
                    boot_differs: agrees == Some(false),
                    boot_agrees: agrees == Some(true),
                    follows_size: at > 0 && self.follows_size(case, at, node),
                    odd_elsewhere: oddities[node].small >= ODD_KEYS + usize::from(small),
                    odd_hardware: oddities[node].hardware > usize::from(hardware),
                    built_unlike: oddities[node].surplus > usize::from(surplus),
                };
                cohorts.entry((at, signs)).or_default().push(node);
            }
        }
        cohorts.into_iter().map(|((side, signs), nodes)| Cohort { side, signs, nodes }).collect()
    }
}
