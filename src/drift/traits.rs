//! The ways in which nodes can be alike: hardware, names and labels.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use indexmap::IndexSet;

use super::keys::PeerKeys;
use super::table::Voter;
use super::values::{Tolerance, classify};
use crate::model::Text;

/// A label with more values than this is taken for a place, whatever it is called.
const MOST_ROLES: usize = 16;

/// One way to sort the nodes into groups.
pub struct Trait {
    pub name: String,
    /// Says where a node stands, not what it is.
    pub is_place: bool,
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
        Self { name: name.to_owned(), is_place, group, names }
    }

    /// Whether it names nodes rather than grouping them.
    fn is_per_host(&self) -> bool {
        2 * sizes(&self.group).iter().filter(|&&size| size == 1).count() > self.group.len()
    }
}

fn number<T: Hash + Eq>(values: impl Iterator<Item = T>) -> (Vec<usize>, Vec<T>) {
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
fn families<'a>(traits: impl Iterator<Item = &'a Trait> + Clone, nodes: usize) -> Vec<usize> {
    let kinds = || traits.clone().filter(|sort| !sort.is_place);
    number((0..nodes).map(|node| kinds().map(|sort| sort.group[node]).collect::<Vec<_>>())).0
}

/// A name with `*` for each number: `r*n*`.
pub fn name_shape(name: &str) -> String {
    let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    runs.map(|run| if run[0].is_ascii_digit() { "*".into() } else { String::from_utf8_lossy(run) })
        .collect()
}

/// A name up to its last number, if it has an earlier one: `r17n*`.
fn name_stem(name: &str) -> Option<String> {
    let digit = |c: char| c.is_ascii_digit();
    let stem = name[..name.rfind(digit)?].trim_end_matches(digit);
    stem.contains(digit).then(|| format!("{stem}*"))
}

/// What makes one node like another, and the sizes that each node ought to have.
pub struct Traits {
    pub all: Vec<Trait>,
    /// The nodes that seem to have lost a part.
    pub shortfalls: BTreeMap<usize, Vec<Shortfall>>,
    /// Numbers the nodes so that those alike in everything but place and size share a number.
    pub family: Vec<usize>,
    /// For each node, how many nodes are like it in everything but place, itself included.
    pub like: Vec<usize>,
}

pub struct Shortfall {
    pub key: String,
    pub size: f64,
    pub usual: f64,
}

impl Traits {
    pub fn of(voters: &[Voter], keys: &PeerKeys) -> Self {
        let labels: BTreeSet<&String> = voters.iter().flat_map(|v| v.node.labels.keys()).collect();
        let mut all = Vec::new();
        for label in labels {
            let mut sort = Trait::new(label, false, voters.iter().map(|v| v.node.label(label)));
            let mut words = label.split(|c: char| !c.is_ascii_alphabetic());
            sort.is_place = sort.names.len() > MOST_ROLES
                || keys.places.iter().any(|place| place.eq_ignore_ascii_case(label))
                || words
                    .any(|word| keys.places.iter().any(|place| place.eq_ignore_ascii_case(word)));
            all.push(sort);
        }
        let mut names =
            Trait::new("name", false, voters.iter().map(|v| Some(name_shape(&v.node.name))));
        // Racks may go by letters, as in a01 to j16. A few roles may each fill a rack by chance.
        names.is_place = names.names.len() > 3
            && all.iter().any(|sort| sort.is_place && sort.group == names.group);
        all.push(names);
        all.push(Trait::new("name", true, voters.iter().map(|v| name_stem(&v.node.name))));
        all.retain(|sort| !sort.is_per_host());
        // However many nodes have lost all their GPUs, that makes no other family of them.
        let filled_in = hardware(voters, keys, |value| value.is_some());
        let family = families(filled_in.iter().chain(&all), voters.len());
        all.splice(0..0, hardware(voters, keys, |_| true));

        let (kind, mut shortfalls) = (families(all.iter(), voters.len()), BTreeMap::new());
        for key in &keys.sizes {
            let sizes = voters.iter().map(|voter| voter.facts.value(key)).collect();
            let sizes =
                as_built(key, &as_its_family(sizes, &kind, |_| true), &kind, &mut shortfalls);
            all.push(Trait::new(key, false, sizes.into_iter()));
        }

        all.sort_by_key(|sort| sort.is_place);
        let mut partitions = BTreeSet::new();
        all.retain(|sort| sort.names.len() > 1 && partitions.insert(sort.group.clone()));
        let variant = families(all.iter(), voters.len());
        let sizes = sizes(&variant);
        Self { all, shortfalls, family, like: variant.iter().map(|&it| sizes[it]).collect() }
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

/// Which values may be the usual one of a family.
type Eligible = fn(Option<&Text>) -> bool;

/// A trait for each key that says what a node is.
fn hardware(voters: &[Voter], keys: &PeerKeys, eligible: Eligible) -> Vec<Trait> {
    let mut hardware: Vec<Trait> = Vec::new();
    for key in &keys.kinds {
        let mut kinds = voters.iter().map(|voter| voter.facts.value(key)).collect();
        if !hardware.is_empty() {
            kinds = as_its_family(kinds, &families(hardware.iter(), voters.len()), eligible);
        }
        hardware.push(Trait::new(key, false, kinds.into_iter()));
    }
    hardware
}

/// A node that does not show a part, as when a driver has failed, is taken to have the one that is
/// usual in its family. Were it a kind of its own, that would excuse the failure.
fn as_its_family<'a>(
    mut values: Vec<Option<&'a Text>>,
    family: &[usize],
    eligible: Eligible,
) -> Vec<Option<&'a Text>> {
    let mut seen = BTreeMap::<usize, BTreeMap<Option<&Text>, usize>>::new();
    for (&family, &value) in family.iter().zip(&values) {
        *seen.entry(family).or_default().entry(value).or_default() += usize::from(eligible(value));
    }
    for (value, family) in values.iter_mut().zip(family).filter(|(value, _)| value.is_none()) {
        *value = seen[family].iter().max_by_key(|(_, count)| **count).and_then(|(usual, _)| *usual);
    }
    values
}

/// The size by which each node finds its peers: its own, unless it is one of a few with less.
fn as_built<'a>(
    key: &str,
    sizes: &[Option<&'a Text>],
    family: &[usize],
    shortfalls: &mut BTreeMap<usize, Vec<Shortfall>>,
) -> Vec<Option<&'a Text>> {
    let (class, _) = classify(sizes.iter().copied(), Tolerance::Jitter);
    let mut example = BTreeMap::new();
    let mut variants = BTreeMap::<usize, BTreeMap<usize, usize>>::new();
    for (node, &class) in class.iter().enumerate() {
        example.entry(class).or_insert(sizes[node]);
        *variants.entry(family[node]).or_default().entry(class).or_default() += 1;
    }
    let amount = |class: usize| example[&class]?.trim().parse::<f64>().ok();
    let mut whole = BTreeMap::new();
    for (&family, counts) in &variants {
        let measured = || counts.iter().filter_map(|(&class, &n)| Some((class, amount(class)?, n)));
        let mut descending: Vec<_> = measured().collect();
        descending.sort_by(|a, b| b.1.total_cmp(&a.1));
        for (class, size, count) in descending {
            let sound = measured().filter(|other| !whole.contains_key(&(family, other.0)));
            let larger = sound.filter(|&(_, usual, usual_count)| {
                // Many nodes with much less may have been bought so, with settings of their own.
                let rare = count <= 2 || 100 * count <= usual_count;
                let slight = size > 0.8 * usual && 4 * count <= usual_count
                    || size > 0.74 * usual && 20 * count <= usual_count;
                usual > size && 2 * count <= usual_count && (rare || slight)
            });
            if let Some((built, usual, _)) = larger.min_by(|a, b| a.1.total_cmp(&b.1)) {
                whole.insert((family, class), (built, size, usual));
            }
        }
    }
    let built = |node: usize| match whole.get(&(family[node], class[node])) {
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_a_role_and_a_place() {
        assert_eq!(name_shape("r17-gpu08.hpc"), "r*-gpu*.hpc");
        assert_eq!(name_stem("r17n08.hpc").as_deref(), Some("r17n*"));
        assert_eq!(name_stem("cn001"), None);
        assert_eq!(name_stem("head"), None);
    }
}
