//! The ways in which the nodes of one family still differ: in size, in place, and in their GPUs'
//! model if they bear a cluster's name. Here a node's number is its seat in the family.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use indexmap::IndexSet;

use super::keys::{Keys, PeerKeys};
use super::names::{name_shape, name_stem, speaks_of_a_role};
use super::table::Voter;
use super::values::{Tolerance, classify};
use crate::model::Text;

/// A label with more values than this is taken for a place, unless its name speaks of a role.
const MOST_ROLES: usize = 16;

/// One way to sort a family's nodes into groups.
pub struct Trait {
    pub name: String,
    /// Says where a node stands, not what it is.
    pub is_place: bool,
    /// If it names the model of a part, the key that counts such parts.
    pub of_part: Option<String>,
    /// Each node's group.
    pub group: Vec<usize>,
    /// Each group's name.
    pub names: Vec<String>,
}

impl Trait {
    fn new<T: AsRef<str>>(
        name: &str,
        is_place: bool,
        values: impl Iterator<Item = Option<T>>,
    ) -> Self {
        let named = |value: Option<T>| value.as_ref().map_or("unknown", T::as_ref).to_owned();
        let (group, names) = number(values.map(named));
        Self { name: name.to_owned(), is_place, of_part: None, group, names }
    }

    /// Whether it names nodes rather than grouping them.
    fn is_per_host(&self) -> bool {
        2 * sizes(&self.group).iter().filter(|&&size| size == 1).count() > self.group.len()
    }
}

/// Whether a label, with these values on like nodes, says what they are for.
pub fn is_role<T: AsRef<str>>(
    label: &str,
    values: impl Iterator<Item = Option<T>>,
    keys: &PeerKeys,
) -> bool {
    let sort = Trait::new(label, false, values);
    !keys.is_place(label)
        && (speaks_of_a_role(label) || sort.names.len() <= MOST_ROLES && !sort.is_per_host())
}

/// Numbers the values in the order in which they first come, and lists each once.
pub fn number<T: Hash + Eq>(values: impl Iterator<Item = T>) -> (Vec<usize>, Vec<T>) {
    let mut known = IndexSet::new();
    let numbers = values.map(|value| known.insert_full(value).0).collect();
    (numbers, known.into_iter().collect())
}

fn sizes(groups: &[usize]) -> Vec<usize> {
    let mut sizes = vec![0; groups.iter().max().map_or(0, |last| last + 1)];
    groups.iter().for_each(|&group| sizes[group] += 1);
    sizes
}

/// Numbers the nodes so that those alike in everything but place share a number.
fn variants<'a>(traits: impl Iterator<Item = &'a Trait> + Clone, nodes: usize) -> Vec<usize> {
    let kinds = || traits.clone().filter(|sort| !sort.is_place);
    number((0..nodes).map(|node| kinds().map(|sort| sort.group[node]).collect::<Vec<_>>())).0
}

/// What tells a family's nodes apart, and the sizes that each ought to have.
pub struct Traits {
    pub all: Vec<Trait>,
    /// The nodes that seem to have lost a part.
    pub shortfalls: BTreeMap<usize, Vec<Shortfall>>,
    /// By each of the `sizes`, a number that the nodes which should agree on it share.
    pub sized_alike: BTreeMap<String, Vec<usize>>,
    /// For each node, how many nodes are like it in everything but place, itself included.
    pub like: Vec<usize>,
}

/// Hardware of which a node has less than its family.
pub struct Shortfall {
    pub key: String,
    pub size: f64,
    pub usual: f64,
}

impl Traits {
    pub fn of(family: &[Voter], keys: &Keys) -> Self {
        // A label that is a role has divided the families already.
        let labels: BTreeSet<&String> = family.iter().flat_map(|v| v.node.labels.keys()).collect();
        let place = |label: &String| {
            Trait::new(label, true, family.iter().map(|voter| voter.node.label(label)))
        };
        let mut all: Vec<_> = labels.into_iter().map(place).collect();
        let mut names =
            Trait::new("name", false, family.iter().map(|v| Some(name_shape(&v.node.name))));
        // Racks may go by letters, as in a01 to j16. A few roles may each fill a rack by chance.
        names.is_place = names.names.len() > 3 && all.iter().any(|sort| sort.group == names.group);
        all.push(names);
        all.push(Trait::new("name", true, family.iter().map(|v| name_stem(&v.node.name))));
        all.retain(|sort| !sort.is_per_host());

        let values = |key: &str| family.iter().map(|it| it.facts.value(key)).collect::<Vec<_>>();
        for key in &keys.peers.kinds {
            let Some(count) = keys.counted_by(key) else { continue };
            let models = filled_in(values(key), &vec![0; family.len()]).into_iter();
            let of_part = Some(count.to_owned());
            all.insert(0, Trait { of_part, ..Trait::new(key, false, models) });
        }

        let (mut shortfalls, mut sized_alike) = (BTreeMap::new(), BTreeMap::new());
        let mut by_size = Vec::new();
        for key in &keys.peers.sizes {
            let bearing = all.iter().filter(|it| it.of_part.as_ref().is_none_or(|it| it == key));
            let alike = variants(bearing, family.len());
            let built = as_built(key, &filled_in(values(key), &alike), &alike, &mut shortfalls);
            by_size.push(Trait::new(key, false, built.into_iter()));
            sized_alike.insert(key.clone(), alike);
        }
        all.extend(by_size);

        all.sort_by_key(|sort| sort.is_place);
        let mut known = BTreeSet::new();
        all.retain(|it| it.names.len() > 1 && known.insert((it.group.clone(), it.of_part.clone())));
        let variant = variants(all.iter(), family.len());
        let sizes = sizes(&variant);
        Self { all, shortfalls, sized_alike, like: variant.iter().map(|&it| sizes[it]).collect() }
    }

    /// Whether the nodes all stand in one rack or the like, and some of `among` do not.
    pub fn share_a_place(&self, nodes: &[usize], among: &[usize]) -> bool {
        let together = |sort: &Trait, nodes: &[usize]| {
            nodes.windows(2).all(|pair| sort.group[pair[0]] == sort.group[pair[1]])
        };
        let mut places = self.all.iter().filter(|sort| sort.is_place && sort.name != "slot");
        places.any(|sort| together(sort, nodes) && !together(sort, among))
    }
}

/// A node that does not show a value is taken to have the one that is usual in its group.
fn filled_in<'a>(mut values: Vec<Option<&'a Text>>, groups: &[usize]) -> Vec<Option<&'a Text>> {
    let mut seen = BTreeMap::<usize, BTreeMap<&Text, usize>>::new();
    for (&group, value) in groups.iter().zip(&values) {
        let counts = seen.entry(group).or_default();
        value.iter().for_each(|value| *counts.entry(value).or_default() += 1);
    }
    for (value, group) in values.iter_mut().zip(groups).filter(|(value, _)| value.is_none()) {
        *value = seen[group].iter().max_by_key(|(_, count)| **count).map(|(usual, _)| *usual);
    }
    values
}

/// The size by which each node finds its peers: its own, unless it is one of a few with less.
fn as_built<'a>(
    key: &str,
    sizes: &[Option<&'a Text>],
    alike: &[usize],
    shortfalls: &mut BTreeMap<usize, Vec<Shortfall>>,
) -> Vec<Option<&'a Text>> {
    let (class, _) = classify(sizes.iter().copied(), Tolerance::Jitter);
    let mut example = BTreeMap::new();
    let mut counted = BTreeMap::<usize, BTreeMap<usize, usize>>::new();
    for (node, &class) in class.iter().enumerate() {
        example.entry(class).or_insert(sizes[node]);
        *counted.entry(alike[node]).or_default().entry(class).or_default() += 1;
    }
    let amount = |class: usize| example[&class]?.trim().parse::<f64>().ok();
    let mut whole = BTreeMap::new();
    for (&group, counts) in &counted {
        let measured = || counts.iter().filter_map(|(&class, &n)| Some((class, amount(class)?, n)));
        let mut descending: Vec<_> = measured().collect();
        descending.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (class, size, count) in descending {
            let sound = measured().filter(|other| !whole.contains_key(&(group, other.0)));
            let larger = sound.filter(|&(_, usual, usual_count)| {
                // Many nodes with much less may have been bought so, with settings of their own.
                let rare = count <= 2 || 100 * count <= usual_count;
                let slight = size > 0.8 * usual && 4 * count <= usual_count
                    || size > 0.74 * usual && 20 * count <= usual_count;
                usual > size && 2 * count <= usual_count && (rare || slight)
            });
            if let Some((built, usual, _)) = larger.min_by(|a, b| a.1.total_cmp(&b.1)) {
                whole.insert((group, class), (built, size, usual));
            }
        }
    }
    let built = |node: usize| match whole.get(&(alike[node], class[node])) {
        Some(&(built, size, usual)) => {
            shortfalls.entry(node).or_default().push(Shortfall {
                key: key.to_owned(),
                size,
                usual,
            });
            example[&built]
        }
        None => example[&class[node]],
    };
    (0..sizes.len()).map(built).collect()
}
