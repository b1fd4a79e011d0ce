//! Entries that miss by a slip of the hand. One for nodes that -w left out is no mistake, so only
//! near misses are told.

use std::collections::BTreeSet;

use super::{Entry, Intent};
use crate::model::{Fleet, Text};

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

/// The same but for a letter more or less. Another letter or digit is another thing: cpu, gpu.
fn is_near(typed: &str, known: &str) -> bool {
    if typed.len().abs_diff(known.len()) > 4 {
        return false;
    }
    let (typed, known) = (bare(typed), bare(known));
    let letters = |text: &str| text.chars().filter(|c| c.is_alphabetic()).count();
    typed == known
        || letters(&typed).abs_diff(letters(&known)) == 1
            && typed.len() != known.len()
            && strsim::levenshtein(&typed, &known) == 1
}

impl Entry {
    fn label_meant(&self, fleet: &Fleet) -> Option<String> {
        self.conditions.iter().find_map(|(name, wanted)| {
            let labels = || fleet.nodes.iter().flat_map(|node| node.labels.iter());
            let is_met = fleet.nodes.iter().any(|node| node.label(name) == Some(wanted));
            let near = |it: &(&String, &String)| is_near(name, it.0) && is_near(wanted, it.1);
            let (name, value) = labels().filter(|_| !is_met).find(near)?;
            Some(format!("{name}={value}"))
        })
    }

    fn node_meant(&self, fleet: &Fleet) -> Option<String> {
        let unknown = |nodes: &&BTreeSet<_>| nodes.iter().all(|it| fleet.position(it).is_none());
        let typed = bare(self.nodes.as_ref().filter(unknown)?.first()?);
        fleet.nodes.iter().find(|node| bare(&node.name) == typed).map(|it| it.name.to_string())
    }

    fn slip(&self, fleet: &Fleet) -> Option<String> {
        let facts = || fleet.nodes.iter().filter_map(|node| node.facts());
        let held: BTreeSet<&Text> = facts().filter_map(|facts| facts.value(&self.key)).collect();
        if let Some(meant) = self.label_meant(fleet).or_else(|| self.node_meant(fleet)) {
            Some(format!("covers no node; did you mean {meant}?"))
        } else if self.nodes.as_ref().is_some_and(BTreeSet::is_empty) {
            Some("covers no node; leave `nodes` out to cover them all".to_owned())
        } else if held.is_empty() {
            let mut keys = facts().next()?.values().iter().map(|(key, _)| key);
            let meant = keys.find(|key| !self.key.contains('*') && is_near(&self.key, key))?;
            Some(format!("has a key that no node has; did you mean {meant}?"))
        } else {
            let typed = self.value().filter(|value| !held.contains(value))?;
            let number = |text: &str| text.parse::<f64>().ok().filter(|it| it.fract() == 0.0);
            let is_same = |it: &&&Text| {
                it.eq_ignore_ascii_case(typed)
                    || number(it).is_some() && number(it) == number(typed)
            };
            Some(format!("has the value {typed}, which nodes spell {}", held.iter().find(is_same)?))
        }
    }
}

impl Intent {
    pub(in crate::drift) fn slips(&self, fleet: &Fleet) -> impl Iterator<Item = String> {
        let entries = self.intended.iter().chain(&self.accepted);
        entries.filter_map(|entry| Some(format!("{} {}", entry.place, entry.slip(fleet)?)))
    }
}
