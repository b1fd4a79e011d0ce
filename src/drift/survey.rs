//! Going through one key's values, family by family, for the cases that the model must judge.

use std::collections::{BTreeMap, BTreeSet};

use super::Domain;
use super::cases::{Case, ValueGroup, by_class, by_value, twin};
use super::elsewhere::{Custom, Elsewhere};
use super::falls::Falls;
use super::families::{Families, Family};
use super::gaps::{Skipped, Unjudged};
use super::intent::Intent;
use super::keys::PeerKeys;
use super::peers::{self, Places, Tally, Vote};
use super::table::{Ballot, KeyColumn, Voter};
use super::values::{
    Tolerance, alike, amount, classify, looks_like_a_version, looks_like_an_address,
};
use super::verdicts::FEWEST_PEERS;
use crate::model::{Fact, Text};

/// This many nodes with a value each are per-host, even on a key that should be uniform.
const PLAINLY_PER_HOST: usize = 10;

/// All that is needed to divide a key's nodes into cases.
pub struct KeySurvey<'a> {
    pub voters: &'a [Voter<'a>],
    pub families: &'a Families,
    pub intent: &'a Intent,
    pub peer_keys: &'a PeerKeys,
    pub falls: &'a Falls<'a>,
}

/// What one key's values came to.
pub struct Surveyed<'a> {
    pub key: &'a Text,
    pub domain: &'a Domain,
    pub cases: Vec<Case<'a>>,
    pub skipped: Vec<Skipped<'a>>,
    /// One for each family in which the key could be judged.
    pub customs: Vec<Custom>,
}

impl Surveyed<'_> {
    fn skip(&mut self, why: Unjudged, nodes: impl IntoIterator<Item = usize>) {
        self.skipped.push(Skipped { key: self.key, why, nodes: nodes.into_iter().collect() });
    }
}

/// A dead socket takes half of a node's memory. No failure takes much more from most nodes, so a
/// few that have that much more than the rest were bought so.
fn drop_big_memory(key: &str, sides: &mut Vec<ValueGroup>) {
    let size = |side: &ValueGroup| amount(side.value.as_ref());
    if let ("hw/memory_kb", Some(usual)) = (key, sides.first().and_then(size)) {
        sides.retain(|side| size(side).is_none_or(|own| own / 5 <= usual / 2));
    }
}

/// Whether over two thirds of the values pass the test.
fn mostly(ballots: &[Ballot], test: fn(&str) -> bool) -> bool {
    3 * ballots.iter().filter(|it| it.value.is_some_and(|it| test(it))).count() > 2 * ballots.len()
}

fn differ(votes: &[Vote]) -> bool {
    votes.windows(2).any(|pair| pair[0].class != pair[1].class)
}

impl<'a> KeySurvey<'a> {
    pub fn of(&self, column: &KeyColumn<'a>, domain: &'a Domain) -> Surveyed<'a> {
        let key = column.key;
        let mut found = Surveyed { key, domain, cases: vec![], skipped: vec![], customs: vec![] };
        let is_bound = !self.intent.intended_for(key).is_empty()
            || domain.healthy.iter().any(|entry| entry.key == *key);
        // A rule that names a key may find fault with it though every node agrees.
        let named = domain.model.names(key);
        if column.is_unanimous(self.voters.len()) && !is_bound && !named
            || domain.keys.never_flag.cover(key)
        {
            return found;
        }
        let mut ballots = column.ballots(self.voters);
        if ballots.len() < self.voters.len() {
            let unknown = |&node: &usize| self.voters[node].facts.get(key) == Fact::Unknown;
            found.skip(Unjudged::NotLookedFor, (0..self.voters.len()).filter(unknown));
        }
        if is_bound {
            self.against_intentions(&mut ballots, &mut found);
        }
        if self.peer_keys.kinds.iter().any(|kind| *kind == **key) {
            return found;
        }

        if domain.keys.only_if_present.cover(key) {
            ballots.retain(|ballot| ballot.value.is_some());
        }
        // A fall is a finding already.
        if let Some(fallen) = self.falls.of(key) {
            ballots.retain(|ballot| !fallen.contains_key(&ballot.node));
        }
        if let Some(count) = domain.keys.counted_by(key) {
            let is_told = |node| self.says_what_is_lost(count, node, &found);
            ballots.retain(|ballot| ballot.value.is_some() || !is_told(ballot.node));
        }

        ballots.sort_by_key(|ballot| self.families.of[ballot.node]);
        let is_per_host = std::cell::LazyCell::new(|| {
            let held = ballots.iter().filter_map(|ballot| ballot.value).collect::<Vec<_>>();
            let distinct = held.iter().collect::<BTreeSet<_>>().len();
            held.len() >= PLAINLY_PER_HOST && 10 * distinct > 9 * held.len()
        });
        let mut per_host = Vec::new();
        for ballots in ballots.chunk_by(|a, b| self.families.of[a.node] == self.families.of[b.node])
        {
            let (family, value) = (self.families.of[ballots[0].node], ballots[0].value);
            if !named && ballots.iter().all(|it| alike(it.value, value, Tolerance::Exact)) {
                let (agreeing, voters) = (ballots.len(), ballots.len());
                found.customs.push(Custom { family, value: value.cloned(), agreeing, voters });
            } else if ballots.len() < FEWEST_PEERS && !found.is_uniform(ballots) && *is_per_host {
                // Two nodes cannot show that a key is per-host.
                per_host.extend(ballots.iter().map(|ballot| ballot.node));
            } else {
                per_host.extend(self.within(&self.families.all[family], ballots, &mut found));
            }
        }
        found.skip(Unjudged::PerHost, per_host);
        let elsewhere: Vec<_> =
            found.cases.iter().map(|it| Elsewhere::of(it, &found, self)).collect();
        found.cases.iter_mut().zip(elsewhere).for_each(|(case, it)| case.elsewhere = it);
        found
    }

    /// Takes out the ballots that an intention or a healthy value binds, whatever their family.
    fn against_intentions(&self, ballots: &mut Vec<Ballot>, found: &mut Surveyed<'a>) {
        let (key, domain) = (found.key, found.domain);
        let tolerance = match self.tolerance(found, ballots) {
            Tolerance::Jitter => Tolerance::Jitter,
            _ => Tolerance::Exact,
        };
        let intended = self.intent.intended_for(key).into_iter().map(|entry| (entry, false));
        let healthy = domain.healthy.iter().filter(|it| it.key == *key).map(|entry| (entry, true));
        for (entry, of_health) in intended.chain(healthy) {
            let bound = ballots.extract_if(.., |&mut Ballot { node, value }| {
                if of_health {
                    return value.is_some() && self.has_part(domain, key, node);
                }
                // An intended running value binds a boot value only where one is set.
                entry.covers(&self.voters[node]) && (entry.key == *key || value.is_some())
            });
            let sides = by_value(&Vec::from_iter(bound), tolerance);
            if sides.iter().any(|side| !alike(side.value.as_ref(), entry.value(), tolerance)) {
                let about = format!("intended at {}: {}", entry.place, entry.reason);
                let case = Case::new(key, domain, about, sides, tolerance);
                found.cases.push(Case { intended: Some(entry), ..case });
            }
        }
    }

    /// Adds one family's cases. Returns the nodes on which the key is per-host.
    fn within(&self, family: &Family, ballots: &[Ballot], found: &mut Surveyed<'a>) -> Vec<usize> {
        let (key, domain) = (found.key, found.domain);
        let all = || ballots.iter().map(|ballot| ballot.node).collect();
        let values = ballots.iter().map(|ballot| ballot.value);
        let (classes, tolerance) = classify(values, self.tolerance(found, ballots));
        let vote =
            |(it, class): (&Ballot, usize)| Vote { seat: self.families.seat[it.node], class };
        let votes: Vec<_> = ballots.iter().zip(classes).map(vote).collect();
        let (named, uniform) = (domain.model.names(key), found.is_uniform(ballots));
        let held = votes.iter().zip(ballots).filter(|(_, ballot)| ballot.value.is_some());
        let held: Vec<_> = held.map(|(vote, _)| *vote).collect();
        let may_be_per_host =
            !uniform || !named && !found.holds_versions(ballots) && held.len() >= PLAINLY_PER_HOST;
        if may_be_per_host && Tally::of(&held).is_identity() {
            return all();
        }

        let places = match uniform {
            true => Places::Never,
            false if !domain.keys.exact.cover(key) && mostly(ballots, looks_like_an_address) => {
                Places::EvenTwo
            }
            false => Places::Several,
        };
        // Another GPU explains the GPU's own keys, and not a BIOS.
        let bears =
            |count: &str| !uniform || count == &**key || domain.keys.counted_by(key) == Some(count);
        let traits = family.traits.all.iter().filter(|it| it.of_part.as_deref().is_none_or(bears));
        let traits: Vec<_> = traits.collect();
        let groups = peers::find(votes.clone(), &traits, places).into_iter();
        let (scattered, comparable): (Vec<_>, Vec<_>) =
            groups.partition(|peers| !uniform && Tally::of(&peers.votes).is_scattered());
        let scattered = scattered.iter().flat_map(|peers| &peers.votes);
        let scattered: Vec<_> = scattered.map(|vote| family.nodes[vote.seat]).collect();
        // If most nodes have values of their own, a few that happen to agree are no norm.
        if 2 * scattered.len() > ballots.len() {
            return all();
        }

        let mut by_seat = vec![None; family.nodes.len()];
        votes.iter().zip(ballots).for_each(|(vote, ballot)| by_seat[vote.seat] = Some(*ballot));
        let sides = |votes: &[Vote]| {
            by_class(votes.iter().filter_map(|it| Some((it.class, by_seat[it.seat]?))))
        };
        let case = |conditions: Vec<String>, sides| {
            let about = std::iter::once(family.about.clone()).chain(conditions);
            Case::new(key, domain, Vec::from_iter(about).join(", "), sides, tolerance)
        };
        let disputed = comparable.iter().filter(|peers| named || differ(&peers.votes));
        let mut cases: Vec<_> =
            disputed.map(|peers| case(peers.conditions(&traits), sides(&peers.votes))).collect();

        // A size excuses the settings that go with it, but never itself.
        if let Some(sized_alike) = family.traits.sized_alike.get(&**key) {
            let outvoted = cases.iter().flat_map(|case| &case.sides[1..]);
            let outvoted: BTreeSet<_> = outvoted.flat_map(|side| &side.nodes).copied().collect();
            let mut groups = BTreeMap::<usize, Vec<Vote>>::new();
            for vote in votes.iter().filter(|it| !outvoted.contains(&family.nodes[it.seat])) {
                groups.entry(sized_alike[vote.seat]).or_default().push(*vote);
            }
            for votes in groups.values().filter(|votes| differ(votes)) {
                let mut sides = sides(votes);
                drop_big_memory(key, &mut sides);
                if sides.len() > 1 {
                    let case = case(vec!["alike in all but size".into()], sides);
                    cases.push(Case { of_sizes: true, ..case });
                }
            }
        }

        let ValueGroup { value, nodes } = sides(&votes).swap_remove(0);
        let (family, agreeing) = (self.families.of[nodes[0]], nodes.len());
        found.customs.push(Custom { family, value, agreeing, voters: ballots.len() });
        found.cases.extend(cases);
        scattered
    }

    /// A node without GPUs may well have the GPU's tools, and they fail there.
    fn has_part(&self, domain: &Domain, key: &str, node: usize) -> bool {
        let count = domain.keys.counted_by(key);
        count.is_none_or(|count| amount(self.voters[node].facts.value(count)) != Some(0))
    }

    /// Whether the count of a node's parts says all there is to say of a key that it lacks: the
    /// admin knows of the loss, or the key would be a row of its own beside the count's.
    fn says_what_is_lost(&self, count: &str, node: usize, found: &Surveyed) -> bool {
        let voter = &self.voters[node];
        let is_known = || {
            let mut accepted = self.intent.accepted_for(count).filter(|it| it.covers(voter));
            accepted.any(|entry| entry.allows(voter.facts.value(count), Tolerance::Exact))
                || self.intent.intended_for(count).iter().any(|entry| entry.covers(voter))
        };
        let folds = || found.domain.keys.devices.iter().any(|it| it.id_in(found.key).is_some());
        self.families.shortfalls(node).iter().any(|it| it.key == count) && (!folds() || is_known())
    }

    fn tolerance(&self, found: &Surveyed, ballots: &[Ballot]) -> Tolerance {
        if found.domain.keys.exact.cover(found.key) {
            return Tolerance::Exact;
        }
        if found.domain.keys.source_of(found.key).is_none() {
            return Tolerance::Learned;
        }
        let twin = twin(found.key).unwrap_or_default();
        let set = ballots.iter().filter(|it| self.voters[it.node].facts.value(&twin).is_some());
        if 2 * set.count() > ballots.len() { Tolerance::Exact } else { Tolerance::Jitter }
    }
}

impl Surveyed<'_> {
    fn holds_versions(&self, ballots: &[Ballot]) -> bool {
        self.domain.keys.versions.cover(self.key) || mostly(ballots, looks_like_a_version)
    }

    /// Whether like nodes should agree on the key, wherever they stand.
    fn is_uniform(&self, ballots: &[Ballot]) -> bool {
        let Self { key, domain, .. } = self;
        domain.model.names(key) || domain.keys.uniform.cover(key) || self.holds_versions(ballots)
    }
}
