//! Entries that miss by a slip of the hand. One for nodes that -w left out is no mistake, so only
//! near misses are told.

use std::cell::LazyCell;
use std::collections::{BTreeMap, BTreeSet};

use super::{Intent, IntentEntry};
use crate::model::{Fleet, NodeName, Text};

/// Without case, punctuation and leading zeros.
fn bare(text: &str) -> String {
    let mut bare = String::new();
    for c in text.to_lowercase().chars().filter(|c| c.is_alphanumeric()) {
        if c != '0' || bare.ends_with(|before: char| before.is_ascii_digit()) {
            bare.push(c);
        }
    }
    bare
}

/// The same, or but for a letter more or less inside it. At an end that makes another thing: nfsd, vgpu.
fn is_near(typed: &str, known: &str) -> bool {
    if typed.len().abs_diff(known.len()) > 4 {
        return false;
    }
    let (typed, known) = (bare(typed), bare(known));
    let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).count();
    let ends = |text: &str| (text.chars().next(), text.chars().last());
    typed == known
        || letters(&typed).abs_diff(letters(&known)) == 1
            && typed.len() != known.len()
            && ends(&typed) == ends(&known)
            && strsim::levenshtein(&typed, &known) == 1
}

/// The fleet's labels, and its names by their bare spellings.
struct Spellings<'a> {
    labels: BTreeSet<(&'a str, &'a str)>,
    nodes: BTreeMap<String, &'a NodeName>,
}

impl IntentEntry {
    fn label_meant(&self, known: &Spellings) -> Option<String> {
        let mut unmet =
            self.conditions.iter().filter(|(name, wanted)| !known.labels.contains(&(name, wanted)));
        unmet.find_map(|(name, wanted)| {
            let near = |it: &&(&str, &str)| is_near(name, it.0) && is_near(wanted, it.1);
            known.labels.iter().find(near).map(|(name, value)| format!("{name}={value}"))
        })
    }

    fn node_meant(&self, fleet: &Fleet, known: &Spellings) -> Option<String> {
        let unknown = |nodes: &&BTreeSet<_>| nodes.iter().all(|it| fleet.position(it).is_none());
        let typed = self.nodes.as_ref().filter(unknown)?.first()?;
        known.nodes.get(&bare(typed)).map(ToString::to_string)
    }

    fn slip(&self, fleet: &Fleet, known: &Spellings) -> Option<String> {
        let facts = || fleet.nodes.iter().filter_map(|node| node.facts());
        let held: BTreeSet<&Text> = facts().filter_map(|facts| facts.value(&self.key)).collect();
        if let Some(meant) = self.label_meant(known).or_else(|| self.node_meant(fleet, known)) {
            Some(format!("covers no node; did you mean {meant}?"))
        } else if self.nodes.as_ref().is_some_and(BTreeSet::is_empty) {
            Some("covers no node; leave `nodes` out to cover them all".to_owned())
        } else if held.is_empty() {
            let mut keys = facts().next()?.values().iter().map(|(key, _)| key);
            let meant = keys.find(|key| !self.key.contains('*') && is_near(&self.key, key))?;
            Some(format!("has a key that no node has; did you mean {meant}?"))
        } else {
            let typed = self.value().filter(|value| !held.contains(value))?;
            let number = |text: &str| text.strip_suffix(".0").unwrap_or(text).parse::<i128>().ok();
            let is_same = |it: &&&Text| {
                it.eq_ignore_ascii_case(typed)
                    || number(it).is_some() && number(it) == number(typed)
            };
            Some(format!("has the value {typed}, which nodes spell {}", held.iter().find(is_same)?))
        }
    }
}

impl Intent {
    pub(in crate::drift) fn slips(&self, fleet: &Fleet) -> Vec<String> {
        let labels = fleet.nodes.iter().flat_map(|node| node.labels.iter());
        let known = LazyCell::new(|| Spellings {
            labels: labels.map(|(name, value)| (&**name, &**value)).collect(),
            nodes: fleet.nodes.iter().map(|node| (bare(&node.name), &node.name)).collect(),
        });
        let entries = self.intended.iter().chain(&self.accepted);
        let slips = entries.filter_map(|it| Some((&it.place, it.slip(fleet, &known)?)));
        let foreign = self.foreign.iter().map(|place| {
            (place, "was masked on another machine than the facts, so it is not in force".into())
        });
        slips.chain(foreign).map(|(place, slip)| format!("{place} {slip}")).collect()
    }
}
