//! What -w and -x choose, and the peers that the chosen nodes are judged by.

use std::collections::{BTreeSet, HashMap};

use super::groups::GroupResolver;
use super::{Inventory, InventoryError, find};
use crate::model::diagnostic::did_you_mean;
use crate::model::nodeset::{self, NODE_LIMIT};
use crate::model::text::sha256;
use crate::model::{Host, NodeName};

/// Up to this many peers are all asked.
const FEW_PEERS: usize = 128;
/// Of more, this many for each kind of name and each label that a chosen node has.
const PEERS_OF_A_GROUP: usize = 32;
/// And this many on each side of it in name order, since hardware is bought and numbered in batches.
const NEIGHBOURS: usize = 4;

/// Both lists are in name order.
#[derive(Debug)]
pub struct ChosenHosts {
    pub hosts: Vec<Host>,
    /// The inventory's hosts that -w did not take and -x did not leave out.
    pub peers: Vec<Host>,
    /// What is wrong with the first word of -x that misses the nodes it must have meant.
    pub slip: Option<String>,
}

impl Inventory {
    /// The hosts that `take` names (all, if it is empty) and `leave` does not.
    pub fn choose(&self, take: &[String], leave: &[String]) -> Result<ChosenHosts, InventoryError> {
        let mut resolver = GroupResolver::new(self);
        let listed = || self.hosts.iter().map(|host| &host.name);
        let mut taken = BTreeSet::new();
        if take.is_empty() {
            taken.extend(listed().cloned());
        }
        for expression in take {
            taken.extend(resolver.expand(expression)?);
            if taken.len() > NODE_LIMIT {
                return Err(InventoryError::TooMany);
            }
        }
        let (mut left, mut slip) = (BTreeSet::new(), None);
        for expression in leave {
            left.extend(resolver.expand(expression)?);
        }
        if !leave.is_empty() {
            let known = Known::new(listed().chain(&taken), &left);
            for word in leave.iter().flat_map(|expression| nodeset::added_words(expression)) {
                // A group has been checked by its name, and may well hold none of these nodes.
                if slip.is_none() && !word.starts_with('@') {
                    slip = known.slip(word, &resolver.expand(word)?);
                }
            }
        }
        let is_peer = |host: &&Host| !taken.contains(&host.name) && !left.contains(&host.name);
        let peers = self.hosts.iter().filter(is_peer).cloned().collect();
        let hosts = taken.difference(&left).map(|name| self.host(name.clone())).collect();
        Ok(ChosenHosts { hosts, peers, slip })
    }

    pub(super) fn host(&self, name: NodeName) -> Host {
        find(&self.hosts, &name).cloned().unwrap_or_else(|| self.defaults.host(name))
    }
}

/// The nodes that -x could have meant.
struct Known<'a> {
    names: BTreeSet<&'a NodeName>,
    /// Those that stay in, by their loose spelling.
    kept: HashMap<String, &'a NodeName>,
}

/// Without padding, capitals or a domain: what people leave out of a name, or add to it.
fn loosely(name: &str) -> String {
    let is_address = name.starts_with(|c: char| c.is_ascii_digit());
    let short = name.split_once('.').filter(|_| !is_address).map_or(name, |(short, _)| short);
    let runs = short.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| String::from_utf8_lossy(run).trim_start_matches('0').to_lowercase() + " ")
        .collect()
}

impl<'a> Known<'a> {
    fn new(names: impl Iterator<Item = &'a NodeName>, left: &BTreeSet<NodeName>) -> Self {
        let names: BTreeSet<_> = names.collect();
        let kept = names.iter().filter(|name| !left.contains(name));
        Self { kept: kept.map(|&name| (loosely(name), name)).collect(), names }
    }

    fn slip(&self, word: &str, named: &[NodeName]) -> Option<String> {
        let unknown: Vec<_> = named.iter().filter(|name| !self.names.contains(name)).collect();
        let missed: BTreeSet<_> =
            unknown.iter().filter_map(|name| self.kept.get(&loosely(name)).copied()).collect();
        if !missed.is_empty() {
            let missed = nodeset::fold(missed);
            return Some(format!("-x {word} does not match {missed}; write -x '{missed}'"));
        }
        if unknown.len() < named.len() {
            return None;
        }
        let hint = self.range_meant(word).map(|range| format!("did you mean -x '{range}'?"));
        let hint = hint.or_else(|| did_you_mean(word, self.names.iter().map(|name| &***name)));
        let hint = hint.unwrap_or_else(|| "correct it, or leave it out".to_owned());
        Some(format!("-x {word} matches none of the nodes; {hint}"))
    }

    /// `cn03-cn07` and `cn03-07` are ranges without their brackets.
    fn range_meant(&self, word: &str) -> Option<String> {
        word.match_indices('-').find_map(|(at, _)| {
            let (first, last) = (&word[..at], &word[at + 1..]);
            let stem = first.trim_end_matches(|c: char| c.is_ascii_digit());
            let (from, to) = (&first[stem.len()..], last.strip_prefix(stem).unwrap_or(last));
            let range = format!("{stem}[{from}-{to:0>width$}]", width = from.len());
            nodeset::expand(&range).ok()?.iter().any(|it| self.names.contains(it)).then_some(range)
        })
    }
}

impl ChosenHosts {
    /// Keeps enough peers to judge by, so that asking about one node does not ask the whole fleet.
    pub fn sample_peers(&mut self) {
        if self.peers.len() <= FEW_PEERS {
            return;
        }
        fn groups(host: &Host) -> impl Iterator<Item = (Option<&str>, String)> {
            let labels = host.labels.iter().map(|(label, value)| (Some(&**label), value.clone()));
            labels.chain([(None, host.name.replace(char::is_numeric, ""))])
        }
        let mut wanted: HashMap<_, _> =
            self.hosts.iter().flat_map(groups).map(|group| (group, PEERS_OF_A_GROUP)).collect();
        let mut keep = vec![false; self.peers.len()];
        // The draw is the same each time, so that these peers have a history to judge by.
        let mut drawn = Vec::from_iter(0..self.peers.len());
        drawn.sort_by_cached_key(|&at| sha256(self.peers[at].name.as_bytes()));
        for at in drawn {
            for group in groups(&self.peers[at]) {
                if let Some(more @ 1..) = wanted.get_mut(&group) {
                    (*more, keep[at]) = (*more - 1, true);
                }
            }
        }
        for host in &self.hosts {
            let at = self.peers.partition_point(|peer| peer.name < host.name);
            keep[at.saturating_sub(NEIGHBOURS)..(at + NEIGHBOURS).min(self.peers.len())].fill(true);
        }
        let mut keep = keep.into_iter();
        self.peers.retain(|_| keep.next() == Some(true));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(all: &str, take: &[&str], leave: &[&str]) -> ChosenHosts {
        let hosts = nodeset::expand(all).unwrap().into_iter().enumerate().map(|(at, name)| Host {
            labels: [("rack".to_owned(), (at / 40).to_string())].into(),
            ..name.into()
        });
        let owned = |words: &[&str]| Vec::from_iter(words.iter().map(|&word| word.to_owned()));
        Inventory::of(hosts.collect()).choose(&owned(take), &owned(leave)).unwrap()
    }

    fn folded(hosts: &[Host]) -> String {
        nodeset::fold(hosts.iter().map(|host| &host.name))
    }

    #[test]
    fn what_is_not_taken_is_a_peer_unless_it_is_left_out() {
        let choice = choose("cn[01-12]", &["cn[01-03]"], &["cn[03-04]"]);
        assert_eq!([folded(&choice.hosts), folded(&choice.peers)], ["cn[01-02]", "cn[05-12]"]);
        assert!(choose("cn[01-12]", &[], &["cn03"]).peers.is_empty());
    }

    #[test]
    fn a_word_that_misses_its_nodes_is_a_slip() {
        for (leave, said) in [
            ("cn03-cn04", "did you mean -x 'cn[03-04]'?"),
            ("cn03-5", "did you mean -x 'cn[03-05]'?"),
            ("cn01,xn02", "-x xn02 matches none of the nodes; did you mean `cn02`?"),
            ("cn[8-12]", "does not match cn[08-09]"),
            ("CN03", "write -x 'cn03'"),
            ("cn03.example.org", "write -x 'cn03'"),
            ("login", "matches none"),
        ] {
            let slip = choose("cn[01-12]", &[], &[leave]).slip.unwrap_or_default();
            assert!(slip.contains(said), "{leave}: {slip}");
        }
        for leave in ["cn[10-99]", "cn12", "cn[01-05]!cn77", "cn1*", "@rack:0"] {
            assert_eq!(choose("cn[01-12]", &["cn01"], &[leave]).slip, None, "{leave}");
        }
    }

    #[test]
    fn a_sample_holds_the_rack_the_neighbours_and_nodes_of_a_like_name() {
        let mut choice = choose("cn[0001-2000],gpu[1-6]", &["cn0500,gpu1"], &[]);
        choice.sample_peers();
        let among = |set: &str| {
            let names = nodeset::expand(set).unwrap();
            names.iter().filter(|name| find(&choice.peers, name).is_some()).count()
        };
        assert_eq!([among("gpu[2-6]"), among("cn[0496-0504]")], [5, 8]);
        assert!(among("cn[0481-0520]") >= 32 && among("cn[0001-0480,0521-2000]") >= 24);
        assert!(choice.peers.len() <= FEW_PEERS);
    }
}
