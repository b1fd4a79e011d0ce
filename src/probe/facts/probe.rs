//! One probe: from records to facts.

use std::borrow::Cow;
use std::collections::BTreeSet;

use serde::Deserialize;

use super::input::Input;
use super::shown::{Place, Record, Shown, tokens};
use super::{Pattern, Template, command, includes, spelling};
use crate::model::facts::covers;
use crate::probe::readings::Measure;

/// A rule for turning what a node shows into keys and values.
#[derive(Debug)]
pub struct Probe {
    pub domain: String,
    pub input: Input,
    /// Templates of a key and of its value.
    pub facts: Vec<(Template, Template)>,
    /// All the keys that it can yield.
    pub keys: Vec<Pattern>,
    pub only: Vec<(String, Vec<Pattern>)>,
    pub skip: Vec<(String, Vec<Pattern>)>,
    /// Values that mean "could not be read".
    pub unknown: Vec<Pattern>,
    pub repeats: Repeats,
    /// The value when no record gives one.
    pub otherwise: Option<String>,
    /// Fields that count in lower case.
    pub lowercase: Vec<String>,
    pub outcome: Option<StatusKey>,
    /// With one, it yields readings.
    pub measure: Option<Box<Measure>>,
}

/// A key that tells how a command fared, so that its failing is itself a difference.
#[derive(Debug)]
pub struct StatusKey {
    pub key: String,
    /// Those of the `unknown` values that tell of a fault.
    pub faults: Vec<Pattern>,
    /// The PCI devices that the command is for. Nodes without one may share an image that has it.
    pub device: Option<Pattern>,
}

/// What several records for one key amount to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Repeats {
    /// The different values, sorted.
    #[default]
    Distinct,
    First,
    Last,
    Count,
    /// Only for readings.
    Sum,
}

/// A key's value, and the lines that a fix would have to change.
#[derive(Debug, PartialEq)]
pub struct ProbedValue<'a> {
    pub key: String,
    pub value: String,
    /// The places that decide the value, with what each holds.
    pub places: Vec<(Place<'a>, String)>,
}

/// What a probe made of one node.
#[derive(Debug, Default)]
pub struct ProbedValues<'a> {
    /// In key order.
    pub values: Vec<ProbedValue<'a>>,
    /// Keys, or prefixes ending in `/`, with the reason.
    pub unread: Vec<(String, String)>,
}

impl<'a> ProbedValues<'a> {
    /// `None` is an absent key; the error says why it is not known.
    pub fn get(&self, key: &str) -> Result<Option<&ProbedValue<'a>>, String> {
        match self.unread.iter().find(|(name, _)| covers(name, key)) {
            Some((_, why)) => Err(why.clone()),
            None => Ok(self.values.iter().find(|reading| reading.key == key)),
        }
    }
}

/// The narrowest name under which keys that begin with `stem` can be declared unread.
fn folder_of(stem: &str) -> String {
    stem[..stem.rfind('/').map_or(0, |at| at + 1)].to_owned()
}

/// The narrowest name that covers all that a pattern matches.
fn name_of(keys: &Pattern) -> String {
    match keys.stem() {
        key if key == keys.as_str() => key.to_owned(),
        stem => folder_of(stem),
    }
}

impl Probe {
    /// `None` when there was nothing to look at, so that its keys are unknown and not absent.
    pub fn read<'a>(&'a self, shown: &'a Shown) -> Option<ProbedValues<'a>> {
        let mut readings = match self.input.records(shown) {
            Ok(records) => self.readings(records?),
            Err(why) => self.all_unread(&why),
        };
        self.add_outcome(shown, &mut readings);
        Some(readings)
    }

    /// The beginnings of the keys that it looks for on this node.
    pub fn scope(&self, shown: &Shown) -> Vec<Cow<'_, str>> {
        let Input::SlurmIncludes = self.input else {
            return self.keys.iter().map(|keys| keys.stem().into()).collect();
        };
        let paths = includes::paths(shown);
        let keys = paths
            .iter()
            .flat_map(|path| self.facts.iter().map(|(key, _)| key.fill(|_| Some(&path[1..]))));
        keys.map(|key| Pattern::new(&key).stem().to_owned().into()).collect()
    }

    fn add_outcome(&self, shown: &Shown, readings: &mut ProbedValues) {
        let (Some(outcome), Input::Command { words, lines, .. }) = (&self.outcome, &self.input)
        else {
            return;
        };
        let is_moot = |kind| command::lacks_device(shown, kind);
        if readings.values.is_empty() && outcome.device.as_ref().is_some_and(is_moot) {
            return readings.unread.clear();
        }
        let Some(mut value) = command::outcome(shown, words, lines.as_ref()) else { return };
        let is_fault = |why: &str| outcome.faults.iter().any(|fault| fault.matches(why));
        match readings.unread.iter().find(|(_, why)| is_fault(why)) {
            // The rows that it gave stand, but one that is missing may be there all the same.
            _ if value != command::OK => {
                readings.unread.extend(self.all_unread(&value).unread);
            }
            Some((key, why)) => value = format!("{key} reads {why}"),
            None => {}
        }
        readings.unread.retain(|(name, _)| *name != outcome.key);
        let at = readings.values.partition_point(|reading| reading.key < outcome.key);
        readings
            .values
            .insert(at, ProbedValue { key: outcome.key.clone(), value, places: Vec::new() });
    }

    /// Puts the fields that `lowercase` names in lower case.
    pub fn lower(&self, records: &mut [Record]) {
        let fields = records.iter_mut().flat_map(|record| &mut record.fields);
        for (_, text) in fields.filter(|(name, _)| self.lowercase.iter().any(|own| own == name)) {
            *text = text.to_lowercase().into();
        }
    }

    fn readings<'a>(&self, mut records: Vec<Record<'a>>) -> ProbedValues<'a> {
        self.lower(&mut records);
        let (mut found, mut unread) = (Vec::new(), Vec::new());
        for record in records.iter().filter(|record| record.is_pattern || self.admits(record)) {
            for (key, value) in &self.facts {
                let key = key.try_fill(|name| record.field(name));
                let key = key.unwrap_or_else(|stem| folder_of(&stem));
                let value = tokens(&value.fill(|name| record.field(name)));
                match &record.failure {
                    Some(why) if record.is_pattern => {
                        unread.push((name_of(&Pattern::new(&key)), why.clone()))
                    }
                    Some(why) => unread.push((key, why.clone())),
                    None if self.unknown.iter().any(|p| p.matches(&value)) => {
                        unread.push((key, value))
                    }
                    // A site's own probe may quote the lines of limits files.
                    None if spelling::is_limit(&key) => {
                        let value = spelling::value(&key, &value);
                        let keys = spelling::keys(&key).into_iter();
                        found
                            .extend(keys.map(|key| (key, value.to_string(), record.place.as_ref())))
                    }
                    None => found.push((key, value, record.place.as_ref())),
                }
            }
        }
        found.sort_by(|a, b| a.0.cmp(&b.0));
        let mut values: Vec<_> =
            found.chunk_by(|a, b| a.0 == b.0).map(|s| self.settle(s)).collect();
        if let Some(value) = self.otherwise.as_ref().filter(|_| values.is_empty()) {
            let keys = self.facts.iter().map(|(key, _)| key.fill(|_| None));
            values.extend(keys.map(|key| ProbedValue {
                key,
                value: value.clone(),
                places: Vec::new(),
            }));
        }
        // A value that is known only in part must not vote.
        values.retain(|reading| !unread.iter().any(|(name, _)| covers(name, &reading.key)));
        ProbedValues { values, unread }
    }

    fn all_unread(&self, why: &str) -> ProbedValues<'static> {
        let unread = self.keys.iter().map(|keys| (name_of(keys), why.to_owned())).collect();
        ProbedValues { values: Vec::new(), unread }
    }

    /// A field that could not be read passes, so that the failure is reported.
    pub fn admits(&self, record: &Record) -> bool {
        let hit = |(name, patterns): &(String, Vec<Pattern>)| {
            record.field(name).map(|text| patterns.iter().any(|pattern| pattern.matches(text)))
        };
        self.only.iter().all(|filter| hit(filter) != Some(false))
            && self.skip.iter().all(|filter| hit(filter) != Some(true))
    }

    /// `same` holds one or more findings of one key, in the order read.
    fn settle<'a>(&self, same: &[(String, String, Option<&Place<'a>>)]) -> ProbedValue<'a> {
        let deciding = match self.repeats {
            Repeats::Distinct => same,
            Repeats::First => &same[..1],
            Repeats::Last => &same[same.len() - 1..],
            Repeats::Count | Repeats::Sum => &[],
        };
        let value = match deciding {
            [] => same.len().to_string(),
            [(_, value, _)] => value.clone(),
            _ => Vec::from_iter(same.iter().map(|one| &*one.1).collect::<BTreeSet<_>>()).join(", "),
        };
        let places =
            deciding.iter().filter_map(|(_, value, at)| Some(((*at)?.clone(), value.clone())));
        ProbedValue { key: same[0].0.clone(), value, places: places.collect() }
    }
}
