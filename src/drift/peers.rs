//! Finding a key's peers within a family: the grouping that describes its values most briefly.
//!
//! Starting from the whole family, each trait proposes to set apart those of its groups that have
//! values of their own. The proposal with the shortest description wins, and each part is divided
//! again, so a key may depend on several traits. Groups that agree stay together, which gives a
//! small group the votes of the large ones.

use std::collections::{BTreeMap, BTreeSet};

use super::traits::Trait;

/// What it costs to state one more group and its value.
const BITS_PER_GROUP: f64 = 8.0;
/// A difference between groups that chance gives about once in 400,000 tries.
const SIGNIFICANT_BITS: f64 = 16.0;

/// One node's value, as peers are found by.
#[derive(Clone, Copy)]
pub struct Vote {
    /// The node's seat in its family.
    pub seat: usize,
    /// Values that count as the same share this number.
    pub class: usize,
}

/// Nodes that should agree on one key.
pub struct Peers {
    pub votes: Vec<Vote>,
    /// The traits that set them apart.
    by: BTreeSet<usize>,
}

impl Peers {
    /// What sets them apart, as `rack=r7`.
    pub fn conditions(&self, traits: &[&Trait]) -> Vec<String> {
        let condition = |sort: &Trait| {
            let here: BTreeSet<_> = self.votes.iter().map(|vote| sort.group[vote.seat]).collect();
            let named = here.iter().take(3).map(|&group| &*sort.names[group]);
            let more =
                if here.len() > 3 { format!(" or {} more", here.len() - 3) } else { "".into() };
            format!("{}={}{more}", sort.name, named.collect::<Vec<_>>().join(" or "))
        };
        self.by.iter().map(|&at| condition(traits[at])).collect()
    }
}

/// How many nodes hold each value.
#[derive(Default)]
pub struct Tally {
    counts: BTreeMap<usize, usize>,
    total: usize,
}

impl Tally {
    pub fn of(votes: &[Vote]) -> Self {
        let mut tally = Self::default();
        votes
            .chunk_by(|a, b| a.class == b.class)
            .for_each(|run| tally.add(run[0].class, run.len()));
        tally
    }

    fn add(&mut self, value: usize, count: usize) {
        *self.counts.entry(value).or_default() += count;
        self.total += count;
    }

    fn merged<'a>(tallies: impl Iterator<Item = &'a Self>) -> Self {
        let mut all = Self::default();
        tallies.flat_map(|tally| &tally.counts).for_each(|(&value, &count)| all.add(value, count));
        all
    }

    fn count(&self, value: usize) -> usize {
        self.counts.get(&value).copied().unwrap_or(0)
    }

    fn commonest(&self) -> usize {
        self.counts.iter().rev().max_by_key(|(_, count)| **count).map_or(0, |(&value, _)| value)
    }

    fn bits(&self) -> f64 {
        bits(self.counts.values().copied())
    }

    /// Whether hardly any two nodes share a value.
    pub fn is_identity(&self) -> bool {
        self.total >= 3 && 10 * self.counts.len() > 9 * self.total
    }

    /// Whether the nodes have values of their own, so that none could be the norm.
    pub fn is_scattered(&self) -> bool {
        let lone = self.counts.values().filter(|&&count| count == 1).count();
        self.total >= 3 && 2 * lone > self.total
            || self.counts.len() >= 5 && 3 * self.count(self.commonest()) <= self.total
    }
}

/// The length of a list with these counts, in the best code for it.
fn bits(counts: impl Iterator<Item = usize> + Clone) -> f64 {
    let total = counts.clone().sum::<usize>() as f64;
    counts
        .filter(|&count| count > 0)
        .map(|count| count as f64 * (total / count as f64).log2())
        .sum()
}

/// A division: the groups that each become a part. The others stay together as one more.
struct Proposal {
    apart: BTreeSet<usize>,
    bits: f64,
}

/// How far where nodes stand may explain a key's values.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Places {
    Never,
    /// If it varies over three places or more. One of two racks may simply be wrong.
    Several,
    EvenTwo,
}

/// A place explains a key that varies from place to place, such as a gateway. It does not excuse
/// a few racks that differ from all the others.
fn by_place(groups: &BTreeMap<usize, Tally>, all: &Tally, two_will_do: bool) -> BTreeSet<usize> {
    let (mut norms, mut agreeing) = (Tally::default(), 0);
    for tally in groups.values() {
        norms.add(tally.commonest(), 1);
        agreeing += tally.count(tally.commonest());
    }
    let each_its_own = two_will_do && norms.counts.len() == groups.len();
    let varied = norms.counts.len() >= 3 && 2 * norms.count(norms.commonest()) <= groups.len();
    // Once a third of the nodes share one wrong value, the key no longer looks per-host.
    let explains = (each_its_own || varied) && 3 * agreeing >= 2 * all.total;
    groups.keys().copied().filter(|_| explains).collect()
}

/// The kinds of node that have values of their own.
fn by_kind(groups: &BTreeMap<usize, Tally>, all: &Tally) -> BTreeSet<usize> {
    let usual = all.commonest();
    let shuns_usual = |tally: &Tally| 3 * tally.count(usual) <= tally.total;
    let rest = Tally::merged(groups.values().filter(|tally| !shuns_usual(tally)));
    let stands_apart = |tally: &Tally| {
        // A kind that is of one mind keeps its value for as long as the others' strays are drift.
        let one_in = if tally.counts.len() == 1 { 5 } else { 10 };
        let strays = if rest.total >= 3 { (rest.total / one_in).max(1) } else { 0 };
        if shuns_usual(tally) && rest.count(tally.commonest()) <= strays {
            return true;
        }
        // Otherwise it takes numbers: in a rollout, some small group is all on one side by chance.
        let inside = [tally.count(usual), tally.total - tally.count(usual)];
        let overall = [all.count(usual), all.total - all.count(usual)];
        let outside = [overall[0] - inside[0], overall[1] - inside[1]];
        let [overall_bits, inside_bits, outside_bits] =
            [overall, inside, outside].map(|counts| bits(counts.into_iter()));
        inside[1] >= 5
            && 5 * inside[1] > tally.total
            && inside[1] * all.total > overall[1] * tally.total
            && overall_bits - inside_bits - outside_bits >= SIGNIFICANT_BITS
    };
    groups.iter().filter(|(_, tally)| stands_apart(tally)).map(|(&group, _)| group).collect()
}

fn propose(sort: &Trait, peers: &Peers, all: &Tally, places: Places) -> Option<Proposal> {
    let mut groups = BTreeMap::<usize, Tally>::new();
    for run in
        peers.votes.chunk_by(|a, b| a.class == b.class && sort.group[a.seat] == sort.group[b.seat])
    {
        groups.entry(sort.group[run[0].seat]).or_default().add(run[0].class, run.len());
    }
    let apart = match sort.is_place {
        true => by_place(&groups, all, places == Places::EvenTwo && peers.by.is_empty()),
        false => by_kind(&groups, all),
    };
    if groups.len() < 2 || apart.is_empty() {
        return None;
    }
    let rest = groups.iter().filter(|(group, _)| !apart.contains(group));
    let rest = Tally::merged(rest.map(|(_, tally)| tally));
    let parts = apart.iter().map(|group| &groups[group]).chain([&rest]);
    let bits = parts.filter(|part| part.total > 0).map(|part| part.bits() + BITS_PER_GROUP).sum();
    Some(Proposal { apart, bits })
}

/// Divides a family's voters on a key into groups of peers.
pub fn find(votes: Vec<Vote>, traits: &[&Trait], places: Places) -> Vec<Peers> {
    let (mut open, mut found) = (vec![Peers { votes, by: BTreeSet::new() }], Vec::new());
    while let Some(peers) = open.pop() {
        let all = Tally::of(&peers.votes);
        let usable =
            |sort: &Trait| all.counts.len() > 1 && (places != Places::Never || !sort.is_place);
        let usable = traits.iter().enumerate().filter(|(_, sort)| usable(sort));
        let proposals =
            usable.filter_map(|(at, sort)| Some((at, propose(sort, &peers, &all, places)?)));
        let Some((at, best)) = proposals.min_by(|a, b| a.1.bits.total_cmp(&b.1.bits)) else {
            found.push(peers);
            continue;
        };
        let mut parts = BTreeMap::<Option<usize>, Vec<Vote>>::new();
        for &vote in &peers.votes {
            parts
                .entry(best.apart.get(&traits[at].group[vote.seat]).copied())
                .or_default()
                .push(vote);
        }
        let by: BTreeSet<_> = peers.by.iter().copied().chain([at]).collect();
        open.extend(parts.into_values().rev().map(|votes| Peers { votes, by: by.clone() }));
    }
    found
}
