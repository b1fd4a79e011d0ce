//! What there is to judge: each key among each group of peers that does not simply agree.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::Domain;
use super::falls::Falls;
use super::gaps::Unjudged;
use super::intent::{Entry, Intent};
use super::keys::PeerKeys;
use super::peers::{self, Places, Tally, Vote};
use super::table::{Column, Voter};
use super::traits::Traits;
use super::values::{Tolerance, alike, amount, classify, looks_like_an_address};
use crate::model::nodeset::fold;
use crate::model::{Fact, Text};

/// This many nodes with a value each are per-host, even on a key that should be uniform.
const PLAINLY_PER_HOST: usize = 10;

/// The nodes that hold one value, jitter aside.
pub struct Camp {
    pub value: Option<Text>,
    pub nodes: Vec<usize>,
}

/// One key among one group of peers.
pub struct Case<'a> {
    pub key: &'a Text,
    pub domain: &'a Domain,
    pub peers: String,
    /// Largest first.
    pub camps: Vec<Camp>,
    pub tolerance: Tolerance,
    pub intended: Option<&'a Entry>,
    /// The camps are the sizes of nodes that are alike in all else.
    pub of_sizes: bool,
}

impl Case<'_> {
    pub fn size(&self) -> usize {
        self.camps.iter().map(|camp| camp.nodes.len()).sum()
    }

    /// The intended value, if that is what the camp holds, however it spells it.
    pub fn intended_value(&self, camp: &Camp) -> Option<Option<&Text>> {
        let intended = self.intended?.value();
        alike(camp.value.as_ref(), intended, self.tolerance).then_some(intended)
    }
}

/// The boot value's key for a running value's, and the other way round.
pub fn twin(key: &str) -> Option<String> {
    match key.split_once('/')? {
        ("sysctl", name) => Some(format!("sysctl-boot/{name}")),
        ("sysctl-boot", name) => Some(format!("sysctl/{name}")),
        _ => None,
    }
}

/// Each camp goes by the commonest spelling of its value.
pub fn camps<'a>(votes: impl Iterator<Item = (usize, usize, Option<&'a Text>)>) -> Vec<Camp> {
    let mut classes = BTreeMap::<usize, Vec<_>>::new();
    votes.for_each(|(node, class, value)| classes.entry(class).or_default().push((node, value)));
    let camp = |members: Vec<(usize, Option<&Text>)>| {
        let mut spellings = BTreeMap::<_, usize>::new();
        for run in members.chunk_by(|a, b| a.1.map(Text::as_ptr) == b.1.map(Text::as_ptr)) {
            *spellings.entry(run[0].1).or_default() += run.len();
        }
        let value = spellings.into_iter().max_by_key(|(_, count)| *count).and_then(|most| most.0);
        Camp { value: value.cloned(), nodes: members.iter().map(|member| member.0).collect() }
    };
    let mut camps: Vec<_> = classes.into_values().map(camp).collect();
    camps.sort_by_key(|camp| (Reverse(camp.nodes.len()), camp.nodes[0]));
    camps
}

/// A dead socket takes half of a node's memory. No failure takes much more from most nodes, so a
/// few that have that much more than the rest were bought so.
fn drop_big_memory(key: &str, camps: &mut Vec<Camp>) {
    let size = |camp: &Camp| amount(camp.value.as_ref());
    if let ("hw/memory_kb", Some(usual)) = (key, camps.first().and_then(size)) {
        camps.retain(|camp| size(camp).is_none_or(|own| own / 5 <= usual / 2));
    }
}

pub struct Survey<'a> {
    pub voters: &'a [Voter<'a>],
    pub traits: &'a Traits,
    pub intent: &'a Intent,
    pub peer_keys: &'a PeerKeys,
    pub falls: &'a Falls<'a>,
}

type Ballot<'a> = (usize, Option<&'a Text>);

impl<'a> Survey<'a> {
    /// `skip` is told of the nodes on which the key cannot be judged.
    pub fn cases(
        &self,
        column: &Column<'a>,
        domain: &'a Domain,
        mut skip: impl FnMut(Unjudged, Vec<usize>),
    ) -> Vec<Case<'a>> {
        let key = column.key;
        let mut intentions =
            Vec::from_iter(self.intent.intended_for(key).into_iter().map(|it| (it, false)));
        intentions.extend(domain.healthy.iter().filter(|it| it.key == *key).map(|it| (it, true)));
        // A rule that names a key may find fault with it though every node agrees.
        let named = domain.model.names(key);
        if column.is_unanimous(self.voters.len()) && intentions.is_empty() && !named
            || domain.keys.never_flag.cover(key)
        {
            return Vec::new();
        }
        let mut ballots = column.votes(self.voters);
        if ballots.len() < self.voters.len() {
            let unknown = |&node: &usize| self.voters[node].facts.get(key) == Fact::Unknown;
            skip(Unjudged::NotLookedFor, (0..self.voters.len()).filter(unknown).collect());
        }
        let tolerance = self.tolerance(key, domain, &ballots);
        let mut cases = Vec::new();
        let case = |peers, camps, tolerance| Case {
            key,
            domain,
            peers,
            camps,
            tolerance,
            intended: None,
            of_sizes: false,
        };

        for (entry, of_health) in intentions {
            let bound = ballots.extract_if(.., |(node, value)| {
                if of_health {
                    return value.is_some() && self.has_part(domain, key, *node);
                }
                // An intended running value binds a boot value only where one is set.
                entry.covers(&self.voters[*node]) && (entry.key == *key || value.is_some())
            });
            let bound: Vec<_> = bound.collect();
            let tolerance =
                if tolerance == Tolerance::Jitter { tolerance } else { Tolerance::Exact };
            let (classes, _) = classify(bound.iter().map(|ballot| ballot.1), tolerance);
            let camps = camps(bound.iter().zip(classes).map(|(b, class)| (b.0, class, b.1)));
            if camps.iter().any(|camp| !alike(camp.value.as_ref(), entry.value(), tolerance)) {
                let peers = format!("intended at {}: {}", entry.place, entry.reason);
                cases.push(Case { intended: Some(entry), ..case(peers, camps, tolerance) });
            }
        }
        if self.peer_keys.kinds.iter().any(|kind| *kind == **key) {
            return cases;
        }

        if domain.keys.only_if_present.cover(key) {
            ballots.retain(|ballot| ballot.1.is_some());
        }
        // One finding says that a node has lost a part, and none need say what went with it.
        if let Some(fallen) = self.falls.of(key) {
            ballots.retain(|ballot| !fallen.contains_key(&ballot.0));
        }
        if let Some(count) = domain.keys.counted_by(key) {
            ballots.retain(|&(node, value)| value.is_some() || !self.is_short_of(count, node));
        }
        let (classes, tolerance) = classify(ballots.iter().map(|ballot| ballot.1), tolerance);
        let votes: Vec<_> = ballots.iter().zip(classes).map(|(b, class)| (b.0, class)).collect();
        let uniform = named || domain.keys.uniform.cover(key);
        let held = votes.iter().zip(&ballots).filter(|(_, ballot)| ballot.1.is_some());
        let held: Vec<_> = held.map(|(vote, _)| *vote).collect();
        if (!uniform || !named && held.len() >= PLAINLY_PER_HOST) && Tally::of(&held).is_identity()
        {
            skip(Unjudged::PerHost, ballots.iter().map(|ballot| ballot.0).collect());
            return cases;
        }

        let are_addresses = || {
            let addresses =
                ballots.iter().filter_map(|it| it.1.filter(|it| looks_like_an_address(it)));
            3 * addresses.count() > 2 * ballots.len()
        };
        let places = match uniform {
            true => Places::Never,
            false if !domain.keys.exact.cover(key) && are_addresses() => Places::EvenTwo,
            false => Places::Several,
        };
        let groups = peers::find(votes.clone(), &self.traits.all, places).into_iter();
        let (scattered, comparable): (Vec<_>, Vec<_>) =
            groups.partition(|peers| !uniform && Tally::of(&peers.votes).is_scattered());
        // If most nodes have values of their own, a few that happen to agree are no norm.
        let scattered = scattered.iter().flat_map(|peers| &peers.votes).map(|vote| vote.0);
        if 2 * scattered.clone().count() > ballots.len() {
            skip(Unjudged::PerHost, ballots.iter().map(|ballot| ballot.0).collect());
            return cases;
        }
        skip(Unjudged::PerHost, scattered.collect());
        let mut values = vec![None; self.voters.len()];
        ballots.iter().for_each(|&(node, value)| values[node] = value);
        let camps = |votes: &[Vote]| camps(votes.iter().map(|&(node, c)| (node, c, values[node])));
        let differ = |votes: &[Vote]| votes.windows(2).any(|pair| pair[0].1 != pair[1].1);
        for peers in comparable.iter().filter(|peers| named || differ(&peers.votes)) {
            cases.push(case(peers.describe(&self.traits.all), camps(&peers.votes), tolerance));
        }

        // A size excuses the settings that go with it, but never itself.
        if self.peer_keys.sizes.iter().any(|size| *size == **key) {
            let outvoted = cases.iter().flat_map(|case| &case.camps[1..]);
            let outvoted: BTreeSet<_> = outvoted.flat_map(|camp| &camp.nodes).copied().collect();
            let mut families = BTreeMap::<usize, Vec<Vote>>::new();
            for vote in votes.into_iter().filter(|vote| !outvoted.contains(&vote.0)) {
                families.entry(self.traits.family[vote.0]).or_default().push(vote);
            }
            for votes in families.values().filter(|votes| differ(votes)) {
                let mut camps = camps(votes);
                drop_big_memory(key, &mut camps);
                if camps.len() > 1 {
                    let nodes = camps.iter().flat_map(|camp| &camp.nodes);
                    let names = fold(nodes.map(|&node| &self.voters[node].node.name));
                    let peers = format!("{names}, alike in all but size");
                    cases.push(Case { of_sizes: true, ..case(peers, camps, tolerance) });
                }
            }
        }
        cases
    }

    /// A node without GPUs may well have the GPU's tools, and they fail there.
    fn has_part(&self, domain: &Domain, key: &str, node: usize) -> bool {
        let count = domain.keys.counted_by(key);
        count.is_none_or(|count| amount(self.voters[node].facts.value(count)) != Some(0))
    }

    fn is_short_of(&self, size: &str, node: usize) -> bool {
        self.traits.shortfalls.get(&node).into_iter().flatten().any(|it| it.key == size)
    }

    fn tolerance(&self, key: &str, domain: &Domain, ballots: &[Ballot]) -> Tolerance {
        if domain.keys.exact.cover(key) {
            return Tolerance::Exact;
        }
        if domain.keys.source_of(key).is_none() {
            return Tolerance::Learned;
        }
        let twin = twin(key).unwrap_or_default();
        let set =
            ballots.iter().filter(|ballot| self.voters[ballot.0].facts.value(&twin).is_some());
        if 2 * set.count() > ballots.len() { Tolerance::Exact } else { Tolerance::Jitter }
    }
}
