//! Who has which value of a key, folded by node set.

mod key;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Result, bail};
use indexmap::IndexMap;
use rayon::prelude::*;
use rustc_hash::{FxBuildHasher, FxHashSet};

use crate::cluster::{Cluster, Nodes, Options, clusters_folder, compute};
use crate::drift::KeyChoice;
use crate::model::compared::ComparedValues;
use crate::model::diagnostic::did_you_mean;
use crate::model::text::some_of;
use crate::model::{Control, Fleet, NodeName, Text};
use crate::ops::file_diff::FileVersions;
use crate::probe::facts::{Pattern, Probe, Probes};
use crate::probe::readings::Extent;
use crate::store::history::stored_keys;
use key::{FIGURES, LABELS};
pub use key::{KeyReader, KeyTest, KeyValue, NumberSign, SIGNS};

/// One key's values, each with its nodes. Unknown ones come last.
#[derive(Clone, Debug)]
pub struct FoldedKey {
    pub key: Text,
    /// Readings from the highest down; other values from the commonest.
    pub values: Vec<(KeyValue, Vec<NodeName>)>,
}

impl FoldedKey {
    /// Its values for people, each in about `most` letters.
    pub fn shown(&self, most: usize) -> Vec<String> {
        let compared = ComparedValues::new(self.values.iter().map(|(value, _)| value.text()));
        let shown = |value: &KeyValue| match value.text() {
            None => value.shown(),
            text => compared.within(text, most),
        };
        self.values.iter().map(|(value, _)| shown(value)).collect()
    }

    /// Of a watched file: its commonest version, and the one at this place among the values.
    pub fn versions(&self, at: usize) -> Option<FileVersions> {
        let (value, nodes) = self.values.get(at).filter(|it| it.0.is_known())?;
        let usual = self.values.iter().find_map(|(value, _)| value.text());
        FileVersions::of(&self.key, [usual, value.text()], nodes)
    }
}

/// The answer to `get`.
#[derive(Debug)]
pub struct KeyAnswers {
    pub keys: Vec<FoldedKey>,
    /// Of keys that every node lacks, since a slip of the finger looks the same.
    pub warnings: Vec<String>,
}

impl KeyReader {
    /// When the oldest value of a node that answers was read, unless the key is polled.
    pub fn oldest_read(&self, fleet: &Fleet) -> Option<jiff::Timestamp> {
        let answering = fleet.nodes.iter().filter(|node| node.error.is_none());
        answering.filter_map(|node| self.read_at(node)).min()
    }

    pub fn fold(&self, fleet: &Fleet) -> FoldedKey {
        let mut values = IndexMap::<_, Vec<_>, FxBuildHasher>::default();
        for node in &fleet.nodes {
            values.entry(self.on(node)).or_default().push(node.name.clone());
        }
        let mut values = Vec::from_iter(values);
        values.sort_by_key(|(value, nodes)| (!value.is_known(), Reverse(nodes.len())));
        let height = |value: &KeyValue| match value {
            KeyValue::Number(bits, _) => f64::from_bits(*bits),
            _ => f64::NEG_INFINITY,
        };
        values.sort_by(|a, b| height(&b.0).total_cmp(&height(&a.0)));
        FoldedKey { key: self.key.clone(), values }
    }
}

/// Every key that one of these nodes has, in order.
pub fn keys(fleet: &Fleet) -> Vec<Text> {
    let (mut keys, mut labels) = (FxHashSet::default(), FxHashSet::default());
    for node in &fleet.nodes {
        keys.extend(node.facts().iter().flat_map(|it| it.values()).map(|(key, _)| key));
        keys.extend(node.readings().iter().flat_map(|it| &it.values).map(|it| &it.key));
        labels.extend(node.labels.keys());
    }
    let labels = labels.into_iter().map(|name| format!("{LABELS}{name}").into());
    let figures = FIGURES.iter().filter(|(.., of)| fleet.nodes.iter().any(|it| of(it).is_some()));
    let mut keys: Vec<Text> =
        keys.into_iter().cloned().chain(labels).chain(figures.map(|it| it.0.into())).collect();
    keys.sort_unstable();
    keys.dedup();
    keys
}

/// What to try in place of a key that no node has.
fn hint(typed: &str, known: &[Text]) -> String {
    let part = typed.trim_matches(['*', '/']).to_lowercase();
    let mut holding = Vec::from_iter(known.iter().filter(|key| key.to_lowercase().contains(&part)));
    holding.sort_by_key(|key| key.len());
    match did_you_mean(typed, known.iter().map(|key| &**key)) {
        _ if !holding.is_empty() => format!("did you mean {}?", some_of(holding, 4)),
        Some(hint) => hint,
        None => "`kilter get --keys` lists the keys".to_owned(),
    }
}

fn is_pattern(typed: &str) -> bool {
    // In `limits/*/hard/memlock` the star is the key's own, and still matches itself.
    typed.contains(['*', '?'])
}

/// Whether a key that begins with `stem` may be one that was asked for.
fn may_begin(typed: &str, stem: &str) -> bool {
    let own = typed.split(['*', '?']).next().unwrap_or_default();
    own.starts_with(stem) || is_pattern(typed) && stem.starts_with(own)
}

fn may_yield(probe: &Probe, typed: &str) -> bool {
    let fits = |keys: &Pattern| match is_pattern(typed) {
        true => may_begin(typed, keys.stem()),
        false => keys.matches(typed),
    };
    probe.keys.iter().any(fits)
}

/// Reads from the chosen nodes only the rounds that these keys come from.
async fn read(cluster: &Arc<Cluster>, patterns: &[String], control: &Control) -> Result<()> {
    let probes = cluster.probes()?;
    let nodes = cluster.chosen();
    let is_measured = |it: &String| probes.measuring().any(|(probe, _)| may_yield(probe, it));
    let is_figure = |it: &String| FIGURES.iter().any(|figure| may_begin(it, figure.0));
    let is_fact = |it: &String| {
        probes.iter().any(|probe| may_yield(probe, it))
            || !(is_measured(it) || is_figure(it) || it.starts_with(LABELS))
    };
    // The fans' readings come from the sensors' round.
    if patterns.iter().any(|it| is_figure(it) || is_measured(it)) {
        cluster.read_temps(control).await;
    }
    if patterns.iter().any(is_measured) {
        cluster.read_readings(&nodes, Extent::All, control).await?;
    }
    if patterns.iter().any(is_fact) {
        cluster.read_facts(&nodes, control).await?;
    }
    Ok(control.check()?)
}

/// Reads the chosen nodes, and folds each key that a pattern matches.
pub async fn find(
    cluster: &Arc<Cluster>,
    patterns: Vec<String>,
    control: &Control,
) -> Result<KeyAnswers> {
    read(cluster, &patterns, control).await?;
    let (probes, fleet) = (cluster.probes()?, cluster.snapshot());
    compute(move || answer(&probes, &fleet, &patterns)).await?
}

fn answer(probes: &Probes, fleet: &Fleet, patterns: &[String]) -> Result<KeyAnswers> {
    let (known, mut chosen, mut warnings) = (keys(fleet), indexmap::IndexSet::new(), Vec::new());
    let hint = |typed: &str| {
        let all: BTreeSet<_> = known.iter().cloned().chain(named_keys(probes)).collect();
        hint(typed, &Vec::from_iter(all.into_iter().filter(|key| **key != *typed)))
    };
    for typed in patterns {
        let choice = KeyChoice::new(std::slice::from_ref(typed));
        let matching = Vec::from_iter(known.iter().filter(|key| choice.covers(key)).cloned());
        let reader = KeyReader::new(probes, typed.as_str().into());
        let answers = || fleet.nodes.iter().map(|node| reader.on(node));
        if !matching.is_empty() {
            chosen.extend(matching);
        } else if answers().all(|it| matches!(it, KeyValue::Unreachable(_))) {
            chosen.insert(reader.key.clone());
        } else if is_pattern(typed) {
            // What no node could read is no less an answer.
            let facts = fleet.nodes.iter().filter_map(|node| node.facts());
            let facts = facts.flat_map(|it| &it.unread).map(|(name, _)| name);
            let readings = fleet.nodes.iter().filter_map(|node| node.readings());
            let unread = facts.chain(readings.flat_map(|it| &it.unread).map(|it| &it.name));
            let unread: BTreeSet<_> = unread.filter(|name| choice.reaches(name)).cloned().collect();
            if unread.is_empty() {
                bail!("no node that answered has a key that matches {typed}; {}", hint(typed));
            }
            chosen.extend(unread);
        } else if reader.is_sought() {
            if answers().any(|it| it == KeyValue::Absent) {
                warnings.push(format!("no node has {typed}; {}", hint(typed)));
            }
            chosen.insert(reader.key.clone());
        } else {
            bail!("no probe looks for the key {typed}; {}", hint(typed));
        }
    }
    let keys = Vec::from_iter(chosen).into_par_iter();
    let keys = keys.map(|key| KeyReader::new(probes, key).fold(fleet)).collect();
    Ok(KeyAnswers { keys, warnings })
}

/// The keys that the probes spell out, and the beginnings of those that only nodes can.
fn named_keys(probes: &Probes) -> impl Iterator<Item = Text> {
    let all = probes.iter().chain(probes.measuring().map(|(probe, _)| probe));
    let stems = all.flat_map(|probe| &probe.keys).map(Pattern::stem);
    stems.chain(FIGURES.map(|it| it.0)).chain([LABELS]).filter(|it| !it.is_empty()).map(Text::from)
}

/// The keys that the rules and any cluster's history name, for a shell to complete. It opens no
/// cluster, since even an inventory may have to be asked of another machine.
pub fn remembered_keys(options: &Options) -> Result<BTreeSet<Text>> {
    let mut keys = BTreeSet::from_iter(named_keys(&Probes::load(&options.rules()?)?));
    let of = |is_demo| {
        let folders = clusters_folder(&options.state, is_demo).read_dir();
        Vec::from_iter(
            folders.into_iter().flatten().flatten().flat_map(|it| stored_keys(&it.path())),
        )
    };
    let is_demo = matches!(options.nodes, Nodes::Demo(_));
    keys.extend(Some(of(is_demo)).filter(|it| !it.is_empty()).unwrap_or_else(|| of(true)));
    // A beginning is offered only while no key is known to go on from it.
    let pairs = keys.iter().zip(keys.iter().skip(1));
    let begun = pairs.filter(|(key, next)| key.ends_with('/') && next.starts_with(&***key));
    let begun = BTreeSet::from_iter(begun.map(|(key, _)| key.clone()));
    Ok(&keys - &begun)
}
