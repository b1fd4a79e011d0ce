//! Sorting the fleet into families: nodes of one model, processor, GPU, name and role.
//!
//! A node is judged among its family alone. Each step below looks only at nodes that the steps
//! before it found alike, so other hardware or other names cannot change a family.

use std::collections::{BTreeMap, BTreeSet};

use super::keys::Keys;
use super::names::{FamilyName, NameKind, name_shape, name_stem, speaks_of_a_role};
use super::table::Voter;
use super::traits::{Shortfall, Traits, is_role, number};
use super::values::{Tolerance, alike, amount};
use crate::model::Text;

/// It takes this many like nodes, most with a name of their own, to show that names follow no scheme.
const WITHOUT_A_SCHEME: usize = 5;
/// Nodes are bought, and numbered, at least this many at a time.
const BATCH: usize = 4;

/// Nodes that were bought and set up alike, and so are each other's peers.
pub struct Family {
    /// In name order.
    pub nodes: Vec<usize>,
    /// What they have in common: "cn*, PowerEdge R650, Xeon 8380, role=compute".
    pub about: String,
    /// Whether their names say that they are one cluster.
    pub is_named: bool,
    /// Families of one model and processor share this number.
    pub model: usize,
    pub traits: Traits,
}

/// Every node's family, found once for all keys.
pub struct Families {
    pub all: Vec<Family>,
    /// Each node's family.
    pub of: Vec<usize>,
    /// Each node's place in its family's `nodes`, by which `Traits` knows it.
    pub seat: Vec<usize>,
}

/// The values of the keys that say what machine a node is. `None` is unknown.
type Model<'a> = Vec<Option<&'a Text>>;

struct Sorting<'a> {
    voters: &'a [Voter<'a>],
    keys: &'a Keys,
}

fn grouped<K: Ord>(nodes: &[usize], key: impl Fn(usize) -> K) -> BTreeMap<K, Vec<usize>> {
    let mut groups = BTreeMap::<K, Vec<usize>>::new();
    nodes.iter().for_each(|&node| groups.entry(key(node)).or_default().push(node));
    groups
}

impl Families {
    pub fn of(voters: &[Voter], keys: &Keys) -> Self {
        let sorting = Sorting { voters, keys };
        let batches = sorting.by_name_and_model();
        let (models, _) = number(batches.keys().map(|(_, model)| model));
        let mut all = Vec::new();
        for (((name, model), nodes), model_number) in batches.iter().zip(models) {
            let is_named = name.kind != NameKind::Common;
            for (roles, nodes) in sorting.by_role(nodes) {
                // A cluster's own name says more than a GPU's: some of its nodes may have another.
                let parts = if is_named { vec![(vec![], nodes)] } else { sorting.by_parts(nodes) };
                let apart = parts.into_iter().flat_map(|(parts, nodes)| {
                    let size = if sorting.were_bought_unlike(&nodes) { 1 } else { nodes.len() };
                    Vec::from_iter(nodes.chunks(size).map(|it| (parts.clone(), it.to_vec())))
                });
                for (parts, nodes) in apart {
                    let hardware =
                        model.iter().flatten().copied().chain(parts).map(|it| it.to_string());
                    let name = sorting.pattern(name, &nodes);
                    let about: Vec<_> =
                        name.into_iter().chain(hardware).chain(roles.clone()).collect();
                    let members: Vec<_> = nodes.iter().map(|&node| voters[node]).collect();
                    let traits = Traits::of(&members, keys);
                    let about =
                        if about.is_empty() { "like nodes".into() } else { about.join(", ") };
                    all.push(Family { nodes, about, is_named, model: model_number, traits });
                }
            }
        }
        all.sort_by_key(|family| family.nodes[0]);
        let (mut of, mut seat) = (vec![0; voters.len()], vec![0; voters.len()]);
        for (at, family) in all.iter().enumerate() {
            for (place, &node) in family.nodes.iter().enumerate() {
                (of[node], seat[node]) = (at, place);
            }
        }
        Self { all, of, seat }
    }

    pub fn traits_of(&self, node: usize) -> &Traits {
        &self.all[self.of[node]].traits
    }

    /// The parts that the node seems to have lost.
    pub fn shortfalls(&self, node: usize) -> &[Shortfall] {
        self.traits_of(node).shortfalls.get(&self.seat[node]).map_or(&[], Vec::as_slice)
    }

    /// How many nodes are like this one in everything but place, itself included.
    pub fn like(&self, node: usize) -> usize {
        self.traits_of(node).like[self.seat[node]]
    }
}

impl<'a> Sorting<'a> {
    fn value(&self, node: usize, key: &str) -> Option<&'a Text> {
        self.voters[node].facts.value(key)
    }

    fn name(&self, node: usize) -> FamilyName {
        self.keys.peers.family_name(self.voters[node].node)
    }

    /// How the nodes' names go, if they all go one way.
    fn pattern(&self, name: &FamilyName, nodes: &[usize]) -> Option<String> {
        let pattern = |&node: &usize| {
            let own = &self.voters[node].node.name;
            name_stem(own).filter(|_| name.kind == NameKind::Numbered).unwrap_or(name_shape(own))
        };
        let first = pattern(&nodes[0]);
        nodes.iter().all(|node| pattern(node) == first).then_some(first)
    }

    fn by_name_and_model(&self) -> BTreeMap<(FamilyName, Model<'a>), Vec<usize>> {
        let kinds = self.keys.peers.kinds.iter().filter(|key| self.keys.counted_by(key).is_none());
        let kinds: Vec<_> = kinds.collect();
        let model = |node| kinds.iter().map(|key| self.value(node, key)).collect::<Model>();
        let mut batches = BTreeMap::new();
        for (model, nodes) in grouped(&Vec::from_iter(0..self.voters.len()), model) {
            for (name, nodes) in self.by_name(&nodes) {
                batches.insert((name, model.clone()), nodes);
            }
        }
        // Were a few nodes whose model is partly unread a family of their own, they would have no peers.
        let unsure = batches.keys().filter(|(_, model)| model.contains(&None));
        for (name, model) in unsure.cloned().collect::<Vec<_>>() {
            let own = (name, model);
            let fits = |other: &Model| {
                *other != own.1 && own.1.iter().zip(other).all(|(a, b)| a.is_none() || a == b)
            };
            let hosts = batches.iter().filter(|((name, model), nodes)| {
                *name == own.0
                    && fits(model)
                    && nodes.len() > batches[&own].len()
                    && self.are_of_a_size(nodes, &batches[&own])
            });
            if let Some((host, _)) = hosts.max_by_key(|(_, nodes)| nodes.len()) {
                let (host, nodes) = (host.clone(), batches.remove(&own).unwrap_or_default());
                let host = batches.entry(host).or_default();
                host.extend(nodes);
                host.sort_unstable();
            }
        }
        batches
    }

    /// Names such as ash, birch and cedar say nothing, and must not leave each node without peers.
    fn by_name(&self, nodes: &[usize]) -> BTreeMap<FamilyName, Vec<usize>> {
        let mut names = grouped(nodes, |node| self.name(node));
        let is_own = |name: &FamilyName, holders: &[usize]| {
            let text = &self.voters[holders[0]].node.name;
            holders.len() == 1
                && name.kind != NameKind::Numbered
                && !speaks_of_a_role(text)
                && (nodes.len() >= WITHOUT_A_SCHEME || !text.contains(char::is_numeric))
        };
        let are_most =
            2 * names.iter().filter(|(name, holders)| is_own(name, holders)).count() > nodes.len();
        // Names without a number stay one family, however many numbered nodes are added.
        let is_own = |name: &FamilyName, holders: &[usize]| {
            is_own(name, holders)
                && (are_most || !self.voters[holders[0]].node.name.contains(char::is_numeric))
        };
        if are_most || names.iter().filter(|(name, holders)| is_own(name, holders)).count() >= 3 {
            let own = names.extract_if(.., |name, holders| is_own(name, holders));
            let own: Vec<_> = own.flat_map(|(_, holders)| holders).collect();
            let nameless = names.entry(FamilyName::default()).or_default();
            nameless.extend(own);
            nameless.sort_unstable();
        }
        names
    }

    /// Each group goes by its labels, as `role=compute`.
    fn by_role(&self, nodes: &[usize]) -> BTreeMap<Vec<String>, Vec<usize>> {
        let of = |node: usize| self.voters[node].node;
        let mut labels: BTreeSet<_> = nodes.iter().flat_map(|&it| of(it).labels.keys()).collect();
        labels.retain(|label| {
            is_role(label, nodes.iter().map(|&node| of(node).label(label)), &self.keys.peers)
        });
        grouped(nodes, |node| {
            let held = labels.iter().filter_map(|it| Some(format!("{it}={}", of(node).label(it)?)));
            held.collect()
        })
    }

    /// Divides nodes by the models of their GPUs and such parts.
    fn by_parts(&self, nodes: Vec<usize>) -> Vec<(Vec<&'a Text>, Vec<usize>)> {
        let mut groups = vec![(Vec::new(), nodes)];
        for key in &self.keys.peers.kinds {
            let Some(count) = self.keys.counted_by(key) else { continue };
            let divide = |(parts, nodes): (Vec<&'a Text>, Vec<usize>)| {
                let divided = self.by_part(&nodes, key, count).into_iter();
                divided
                    .map(move |(part, nodes)| (parts.iter().copied().chain(part).collect(), nodes))
            };
            groups = groups.into_iter().flat_map(divide).collect();
        }
        groups
    }

    /// A node that does not name its part, as when a driver has failed or the part has dropped off
    /// the bus, stays with those that do. Were it a family of its own, that would excuse the failure.
    fn by_part(
        &self,
        nodes: &[usize],
        key: &str,
        count: &str,
    ) -> BTreeMap<Option<&'a Text>, Vec<usize>> {
        let mut groups = grouped(nodes, |node| self.value(node, key));
        let unnamed = groups.remove(&None).unwrap_or_default();
        let has_none = |node| self.value(node, count).is_some_and(|it| amount(Some(it)) == Some(0));
        for (has_none, unnamed) in grouped(&unnamed, has_none) {
            let hosts = groups.iter().filter(|(part, hosts)| {
                part.is_some() && (!has_none || self.may_have_lost(&unnamed, hosts))
            });
            let host = hosts.max_by_key(|(_, hosts)| hosts.len()).and_then(|(part, _)| *part);
            let host = groups.entry(host).or_default();
            host.extend(unnamed);
            host.sort_unstable();
        }
        groups
    }

    /// Whether nodes without a part may once have been like `whole`. Many that are numbered in a
    /// row were bought without it; if they were not, their own past shows the fall.
    fn may_have_lost(&self, without: &[usize], whole: &[usize]) -> bool {
        let rank = |node: &usize| whole.partition_point(|other| other < node);
        let runs = without.chunk_by(|a, b| rank(a) == rank(b)).count();
        let is_a_purchase = 4 * without.len() > whole.len() && without.len() >= BATCH * runs;
        !is_a_purchase && self.are_of_a_size(without, whole)
    }

    /// Whether these are two nodes of which each has more of something, which no one failure explains.
    fn were_bought_unlike(&self, nodes: &[usize]) -> bool {
        let &[a, b] = nodes else { return false };
        let has_more = |a, b| {
            let mut sizes =
                self.keys.sources().filter_map(|key| self.value(a, key).zip(self.value(b, key)));
            sizes.any(|(a, b)| {
                amount(Some(a)) > amount(Some(b)) && !alike(Some(a), Some(b), Tolerance::Jitter)
            })
        };
        has_more(a, b) && has_more(b, a)
    }

    /// Whether two groups typically have the same memory and CPUs, as far as that is known.
    fn are_of_a_size(&self, a: &[usize], b: &[usize]) -> bool {
        let typical = |nodes: &[usize], key| {
            let mut sizes: Vec<_> = nodes.iter().filter_map(|&it| self.value(it, key)).collect();
            sizes.sort_by_cached_key(|size| amount(Some(size)));
            sizes.get(sizes.len() / 2).copied()
        };
        self.keys.sources().all(|key| match (typical(a, key), typical(b, key)) {
            (Some(a), Some(b)) => alike(Some(a), Some(b), Tolerance::Jitter),
            _ => true,
        })
    }
}
