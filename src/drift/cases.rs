//! What there is to judge: each key among each group of peers that does not simply agree.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::Domain;
use super::intent::{Entry, Intent};
use super::keys::PeerKeys;
use super::peers::{self, Tally};
use super::table::{Column, Voter};
use super::traits::Traits;
use super::values::{Tolerance, alike, classify};
use crate::model::Text;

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
fn camps<'a>(votes: impl Iterator<Item = (usize, usize, Option<&'a Text>)>) -> Vec<Camp> {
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

pub struct Survey<'a> {
    pub voters: &'a [Voter<'a>],
    pub traits: &'a Traits,
    pub intent: &'a Intent,
    pub peer_keys: &'a PeerKeys,
}

type Ballot<'a> = (usize, Option<&'a Text>);

impl<'a> Survey<'a> {
    pub fn cases(&self, column: &Column<'a>, domain: &'a Domain) -> Vec<Case<'a>> {
        let key = column.key;
        let intentions = self.intent.intended_for(key);
        // A rule that names a key may find fault with it though every node agrees.
        let named = domain.model.names(key);
        if column.is_unanimous(self.voters.len()) && intentions.is_empty() && !named
            || domain.keys.never_flag.cover(key)
        {
            return Vec::new();
        }
        let mut ballots = column.votes(self.voters);
        let tolerance = self.tolerance(key, domain, &ballots);
        let mut cases = Vec::new();
        let case =
            |peers, camps, tolerance| Case { key, domain, peers, camps, tolerance, intended: None };

        for entry in intentions {
            let bound = ballots.extract_if(.., |(node, value)| {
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
        let (classes, tolerance) = classify(ballots.iter().map(|ballot| ballot.1), tolerance);
        let votes: Vec<_> = ballots.iter().zip(classes).map(|(b, class)| (b.0, class)).collect();
        let uniform = named || domain.keys.uniform.cover(key);
        let held = votes.iter().zip(&ballots).filter(|(_, ballot)| ballot.1.is_some());
        let held: Vec<_> = held.map(|(vote, _)| *vote).collect();
        if (!uniform || !named && held.len() >= PLAINLY_PER_HOST) && Tally::of(&held).is_identity()
        {
            return cases;
        }

        let groups = peers::find(votes, &self.traits.all, !uniform).into_iter();
        let (scattered, comparable): (Vec<_>, Vec<_>) =
            groups.partition(|peers| !uniform && Tally::of(&peers.votes).is_scattered());
        // If most nodes have values of their own, a few that happen to agree are no norm.
        if 2 * scattered.iter().map(|peers| peers.votes.len()).sum::<usize>() > ballots.len() {
            return cases;
        }
        let mut values = vec![None; self.voters.len()];
        ballots.iter().for_each(|&(node, value)| values[node] = value);
        for peers in comparable {
            if named || peers.votes.windows(2).any(|pair| pair[0].1 != pair[1].1) {
                let camps = camps(peers.votes.iter().map(|&(node, c)| (node, c, values[node])));
                cases.push(case(peers.describe(&self.traits.all), camps, tolerance));
            }
        }
        cases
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
