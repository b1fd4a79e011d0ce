//! What makes a probe a gauge or a counter, and how its records become numbers.

use std::collections::BTreeMap;

use regex::Regex;

use super::Yield;
use crate::model::Text;
use crate::model::readings::{Cleared, Reading};
use crate::model::request::Source;
use crate::probe::facts::{
    Input, Pattern, Probe, Record, Repeats, Shown, Template, secrets, tokens,
};

/// The most of a node's words that a reading keeps.
const DETAIL: usize = 200;

/// The settings of a probe that yields readings. docs/rules.md describes them.
#[derive(Debug)]
pub struct Measure {
    pub unit: Text,
    pub is_counter: bool,
    pub scale: f64,
    pub wraps_at: Option<f64>,
    pub is_slow: bool,
    pub as_root: bool,
    pub is_indented: bool,
    /// Values and failures which mean that the node has no such thing.
    pub absent: Vec<Pattern>,
    /// One of these must exist.
    pub when: Vec<Text>,
    /// A file beside each of the probe's own, which names the device.
    pub label: Option<String>,
    pub detail: Option<Template>,
}

/// Sources that take more than a file or a program, and yield only readings.
#[derive(Debug)]
pub enum Builtin {
    KernelLog(Regex),
    Filesystems,
    SharedMounts,
    Fans,
    Clock,
    StuckProcesses,
}

impl Builtin {
    /// The names that templates may use.
    pub fn fields(&self) -> Vec<&str> {
        match self {
            Self::KernelLog(lines) => lines.capture_names().flatten().chain(["value"]).collect(),
            Self::Filesystems => {
                vec!["point", "name", "type", "used", "inodes", "writable", "forced_read_only"]
            }
            Self::SharedMounts => vec!["point", "name", "type", "value", "trouble"],
            Self::Fans => vec!["name", "value"],
            Self::Clock => vec!["value", "way"],
            Self::StuckProcesses => vec!["name", "pid", "value"],
        }
    }
}

/// What to call a probe that could not be read at all.
pub fn source_name(probe: &Probe) -> String {
    match &probe.input {
        Input::Measured(Builtin::KernelLog(_)) => "the kernel's log".to_owned(),
        _ => probe.keys.first().map_or("", Pattern::as_str).to_owned(),
    }
}

pub fn detail(text: &str) -> Option<Text> {
    let text = tokens(text);
    // Cut short, a secret might no longer be known for one.
    let text =
        if text.len() > DETAIL { format!("{:.DETAIL$}", secrets::hidden(&text)) } else { text };
    (!text.is_empty()).then(|| text.into())
}

fn number(text: &str) -> Option<f64> {
    let is = |words: [&str; 4]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    match text.parse::<f64>() {
        Ok(number) => Some(number).filter(|it| it.abs() < 1e30),
        Err(_) if is(["yes", "true", "on", "active"]) => Some(1.0),
        Err(_) => is(["no", "false", "off", "not active"]).then_some(0.0),
    }
}

fn beside(path: &str, name: &str) -> String {
    format!("{}/{name}", path.rsplit_once('/').map_or("", |(folder, _)| folder))
}

impl Measure {
    fn labels(&self, probe: &Probe) -> Option<Source> {
        let name = self.label.as_deref()?;
        Some(Source::Files(
            probe.input.paths().iter().map(|it| beside(it.as_str(), name).into()).collect(),
        ))
    }

    fn conditions(&self) -> Option<Source> {
        (!self.when.is_empty()).then(|| Source::Files(self.when.clone()))
    }

    pub(super) fn other_sources(&self, probe: &Probe) -> impl Iterator<Item = Source> {
        self.labels(probe).into_iter().chain(self.conditions())
    }

    pub(super) fn applies(&self, shown: &Shown) -> bool {
        let exists = |paths| shown.entries(&paths).map_or(true, |all| !all.is_empty());
        self.conditions().is_none_or(exists)
    }

    pub(super) fn means_absent(&self, text: &str) -> bool {
        self.absent.iter().any(|pattern| pattern.matches(text))
    }

    /// A counter near its limit that is now small has wrapped. Any other fall is a reset.
    pub(super) fn cleared(&self, probe: &Probe, old: f64, new: f64, has_rebooted: bool) -> Cleared {
        match self.wraps_at {
            _ if has_rebooted => Cleared::Reset,
            _ if new >= old => Cleared::No,
            _ if probe.repeats == Repeats::Sum => Cleared::InPart,
            Some(limit) if (0.75 * limit..limit).contains(&old) && new < 0.25 * limit => {
                Cleared::WrappedAt(limit)
            }
            _ => Cleared::Reset,
        }
    }

    pub(super) fn reading(&self, key: &str, value: f64, detail: Option<Text>) -> Reading {
        let value = if self.is_counter { (value * self.scale).floor() } else { value * self.scale };
        let (key, unit, is_counter) = (key.into(), self.unit.clone(), self.is_counter);
        Reading { key, value, unit, is_counter, detail, ..Reading::default() }
    }

    /// The keys of a probe that has `otherwise`, with that value.
    pub(super) fn defaults(&self, probe: &Probe) -> Vec<Reading> {
        let Some(value) = probe.otherwise.as_deref().and_then(number) else { return Vec::new() };
        probe.facts.iter().map(|(key, _)| self.reading(&key.fill(|_| None), value, None)).collect()
    }

    pub(super) fn read(&self, probe: &Probe, mut records: Vec<Record>, shown: &Shown) -> Yield {
        probe.lower(&mut records);
        let labels = self.labels(probe);
        let detail_of = |record: &Record| match (&self.detail, &labels, &self.label, &record.place)
        {
            (Some(template), ..) => detail(&template.fill(|name| record.field(name))),
            (_, Some(labels), Some(name), Some(place)) => {
                detail(shown.text(labels, &beside(place.path, name)).ok()??)
            }
            _ => None,
        };
        let (mut found, mut read) = (BTreeMap::<String, Vec<_>>::new(), Yield::default());
        for record in records.iter().filter(|record| record.is_pattern || probe.admits(record)) {
            for (key, value) in &probe.facts {
                let Ok(key) =
                    key.try_fill(|name| record.field(name).filter(|_| !record.is_pattern))
                else {
                    read.unread.extend(record.failure.clone().map(|why| (source_name(probe), why)));
                    continue;
                };
                let text = value.try_fill(|name| record.field(name)).ok().map(|it| tokens(&it));
                let value = match text.or_else(|| record.failure.clone()) {
                    None => continue,
                    Some(text) if self.means_absent(&text) => continue,
                    Some(_) if probe.repeats == Repeats::Count && record.failure.is_none() => {
                        Ok(1.0)
                    }
                    Some(text) if text.is_empty() && probe.repeats == Repeats::Sum => Ok(0.0),
                    Some(text) if probe.unknown.iter().any(|it| it.matches(&text)) => Err(text),
                    Some(text) => number(&text).ok_or_else(|| {
                        let shown =
                            || format!("reads \"{:.40}\", not a number", secrets::hidden(&text));
                        record.failure.clone().unwrap_or_else(shown)
                    }),
                };
                match value {
                    Ok(value) => found.entry(key).or_default().push((value, record)),
                    Err(why) => read.unread.push((key, why)),
                }
            }
        }
        // A sum that is known only in part would seem to fall, and then to rise.
        found.retain(|key, _| read.unread.iter().all(|(name, _)| name != key));
        for (key, same) in &found {
            let largest = same.iter().rev().max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or(&same[0]);
            let (value, record) = match probe.repeats {
                Repeats::First => same[0],
                Repeats::Last => same[same.len() - 1],
                Repeats::Distinct => *largest,
                Repeats::Count | Repeats::Sum => (same.iter().map(|it| it.0).sum(), largest.1),
            };
            let is_telling = value != 0.0 || probe.repeats != Repeats::Sum;
            read.values.push(self.reading(key, value, detail_of(record).filter(|_| is_telling)));
        }
        if read.values.is_empty() && read.unread.is_empty() {
            read.values = self.defaults(probe);
        }
        read
    }
}
