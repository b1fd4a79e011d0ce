//! The intent file: values that the operator intends, and findings that they accept.

mod edit;
mod ranges;
mod rollouts;
mod slips;
mod spelling;

use std::collections::{BTreeMap, BTreeSet};

use jiff::civil::{Date, DateTime};
use jiff::tz::TimeZone;
use jiff::{Span, Timestamp};
use serde::Deserialize;
use toml::{Spanned, Value};
use wildmatch::WildMatch;

use super::cases::twin;
use super::table::Voter;
use super::values::{Tolerance, alike};
use crate::model::{Diagnostic, NodeName, Text, TextFile, nodeset};
pub use edit::{Declaration, Verb};

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Document {
    #[serde(rename = "version")]
    _version: u32,
    intend: Vec<Written>,
    accept: Vec<Written>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Written {
    key: Spanned<String>,
    value: Option<Spanned<Value>>,
    #[serde(default)]
    absent: bool,
    nodes: Option<Spanned<String>>,
    #[serde(default, rename = "where")]
    conditions: BTreeMap<String, Spanned<Value>>,
    reason: Spanned<String>,
    until: Option<Spanned<Value>>,
}

/// One intention or acceptance, with the keys and nodes that it covers.
#[derive(Debug)]
pub struct IntentEntry {
    pub key: Text,
    pattern: WildMatch,
    /// One if intended. An acceptance with none is of any value.
    values: Vec<Option<Text>>,
    nodes: Option<BTreeSet<NodeName>>,
    /// Labels or keys, with the values that a node must have.
    conditions: Vec<(String, Text)>,
    pub reason: String,
    until: Option<Timestamp>,
    /// `file:line`.
    pub place: String,
}

/// The entries in force.
#[derive(Debug, Default)]
pub struct Intent {
    intended: Vec<IntentEntry>,
    accepted: Vec<IntentEntry>,
    /// The places of those that have expired.
    pub lapsed: Vec<String>,
    /// The places of those whose masks were made with another key.
    foreign: Vec<String>,
}

/// Why a typed time or expiry was refused.
#[derive(Debug, thiserror::Error)]
pub enum BadTime {
    #[error(
        "{0:?} is not a time: give a date (2027-03-01), a UTC time (2027-03-01T08:00) or a length (12h, 30d)"
    )]
    Unread(String),
    #[error("{0} is already past; nothing was written")]
    Past(String),
}

/// A time as typed. A bare date stands for `time_of_day` on that date; no zone means UTC.
fn moment(text: &str, time_of_day: jiff::civil::Time) -> Result<Timestamp, BadTime> {
    let civil = match text.contains(':') {
        true => text.parse::<DateTime>(),
        false => text.parse::<Date>().map(|date| date.to_datetime(time_of_day)),
    };
    let time = text.parse().or_else(|_| TimeZone::UTC.to_timestamp(civil?));
    time.map_err(|_| BadTime::Unread(text.to_owned()))
}

/// A length of time such as `30d`, counted from `now` in a direction.
fn shifted(text: &str, now: Timestamp, forwards: bool) -> Option<Timestamp> {
    let span = text.parse::<Span>().ok()?.abs();
    let then = now
        .to_zoned_datetime(TimeZone::UTC)
        .checked_add(if forwards { span } else { -span })
        .ok()?;
    Timestamp::from_second(then.timestamp().as_second()).ok()
}

const END_OF_DAY: jiff::civil::Time = jiff::civil::time(23, 59, 59, 0);

/// When an entry ends: after a length of time, or at the end of a day.
pub fn expiry(text: &str, now: Timestamp) -> Result<Timestamp, BadTime> {
    let text = text.trim();
    let end = shifted(text, now, true).map_or_else(|| moment(text, END_OF_DAY), Ok)?;
    if end > now { Ok(end) } else { Err(BadTime::Past(text.to_owned())) }
}

/// An earlier time: a length of time ago, or the start of a day.
pub fn past(text: &str, now: Timestamp) -> Result<Timestamp, BadTime> {
    let midnight = jiff::civil::Time::midnight();
    shifted(text.trim(), now, false).map_or_else(|| moment(text.trim(), midnight), Ok)
}

/// A number stands for the characters that were typed: 5.10 is not 5.1, nor 0x10 16.
fn scalar(file: &TextFile, value: &Spanned<Value>) -> Result<Text, Diagnostic> {
    match value.get_ref() {
        Value::String(text) => Ok(text.as_str().into()),
        Value::Array(_) | Value::Table(_) => {
            Err(file.error(value.span(), "expected one value", "write it in quotes: \"10\""))
        }
        _ => Ok(file.text[value.span()].into()),
    }
}

impl Written {
    fn values(&self, file: &TextFile, verb: Verb) -> Result<Vec<Option<Text>>, Diagnostic> {
        let mut values = Vec::new();
        match self.value.as_ref().map(|value| (value, value.get_ref())) {
            Some((list, Value::Array(items))) if verb == Verb::Accept => {
                let texts = items.iter().map(|item| item.as_str().map(|text| Some(text.into())));
                values = texts.collect::<Option<_>>().filter(|_| !items.is_empty()).ok_or_else(
                    || {
                        file.error(
                            list.span(),
                            "expected values in quotes",
                            "as in [\"10\", \"60\"]",
                        )
                    },
                )?;
            }
            Some((value, _)) => values.push(Some(scalar(file, value)?)),
            None => {}
        }
        values.extend(self.absent.then_some(None));
        if verb == Verb::Intend && values.len() != 1 {
            let hint = "give either `value = \"...\"` or `absent = true`";
            return Err(file.error(self.key.span(), "an intention needs exactly one value", hint));
        }
        Ok(values)
    }

    fn entry(&self, file: &TextFile, verb: Verb) -> Result<IntentEntry, Diagnostic> {
        let key = self.key.get_ref().trim();
        if !key.contains('/') && !key.contains('*') {
            let hint = format!("write it as `kilter drift` does, such as sysctl/{key}");
            return Err(file.error(self.key.span(), "a key begins with its family", &hint));
        }
        // In limits.conf, `*` is a name: that of everyone.
        let is_pattern = key.trim_start_matches("limits/*/").contains('*');
        let values = self.values(file, verb)?;
        let range = values.iter().flatten().find_map(|value| ranges::parse(value));
        if let Some(value) =
            self.value.as_ref().filter(|_| range.as_ref().is_some_and(|it| it.is_empty()))
        {
            return Err(file.error(
                value.span(),
                "this range is empty",
                "write its lower end first",
            ));
        }
        if verb == Verb::Intend && is_pattern && range.is_none() {
            let hint = "only [[accept]] and ranges take a pattern";
            return Err(file.error(self.key.span(), "an intended value is for one key", hint));
        }
        if self.reason.get_ref().trim().is_empty() {
            let hint = "say why, for whoever finds this in a year";
            return Err(file.error(self.reason.span(), "the reason is empty", hint));
        }
        let nodes = self.nodes.as_ref().map(|nodes| {
            nodeset::expand(nodes.get_ref())
                .map(BTreeSet::from_iter)
                .map_err(|error| error.in_file(file, nodes.span()))
        });
        let until = self.until.as_ref().map(|until| {
            moment(&scalar(file, until)?, END_OF_DAY).map_err(|_| {
                file.error(until.span(), "this is not a date", "write it as 2027-03-01")
            })
        });
        let conditions = self.conditions.iter();
        let conditions = conditions.map(|(name, value)| Ok((name.clone(), scalar(file, value)?)));
        Ok(IntentEntry {
            key: key.into(),
            pattern: WildMatch::new(key),
            values,
            nodes: nodes.transpose()?,
            conditions: conditions.collect::<Result<_, Diagnostic>>()?,
            reason: self.reason.get_ref().clone(),
            until: until.transpose()?,
            place: file.place(self.key.span().start),
        })
    }
}

impl IntentEntry {
    /// A value that a domain's `keys.toml` calls healthy.
    pub(super) fn healthy(key: &str, value: &str, domain: &str) -> Self {
        Self {
            key: key.into(),
            pattern: WildMatch::new(key),
            values: vec![Some(value.into())],
            nodes: None,
            conditions: Vec::new(),
            reason: "any other value is a fault".to_owned(),
            until: None,
            place: format!("rules/{domain}/keys.toml"),
        }
    }

    /// The intended value.
    pub fn value(&self) -> Option<&Text> {
        self.values.first()?.as_ref()
    }

    pub(super) fn covers(&self, voter: &Voter) -> bool {
        let holds = |(name, wanted): &(String, Text)| {
            voter.node.label(name) == Some(wanted)
                || alike(voter.facts.value(name), Some(wanted), Tolerance::Exact)
        };
        self.nodes.as_ref().is_none_or(|nodes| nodes.contains(&voter.node.name))
            && self.conditions.iter().all(holds)
    }

    pub(super) fn allows(&self, value: Option<&Text>, tolerance: Tolerance) -> bool {
        self.values.is_empty()
            || self.values.iter().any(|v| alike(v.as_ref(), value, tolerance))
            || value.is_some_and(|value| self.has_in_range(value))
    }
}

impl Intent {
    pub fn read(file: &TextFile, now: Timestamp) -> Result<Self, Diagnostic> {
        let document: Document = file.first_version()?;
        // Each entry keeps its own copy of the names in its node set.
        let sets =
            document.intend.iter().chain(&document.accept).filter_map(|it| it.nodes.as_ref());
        file.need_room(sets.map(|set| 64 * nodeset::mentions(set.get_ref())).sum())?;
        let mut intent = Self::default();
        for (verb, written, entries) in [
            (Verb::Intend, &document.intend, &mut intent.intended),
            (Verb::Accept, &document.accept, &mut intent.accepted),
        ] {
            for written in written {
                match written.entry(file, verb)? {
                    entry if entry.until.is_some_and(|end| end < now) => {
                        intent.lapsed.push(entry.place)
                    }
                    entry => entries.push(entry),
                }
            }
        }
        Ok(intent)
    }

    pub(super) fn intended_keys(&self) -> impl Iterator<Item = &Text> {
        self.intended.iter().filter(|entry| entry.range().is_none()).map(|entry| &entry.key)
    }

    /// In order of precedence: the last in the file first, and for a boot value, after its own
    /// entries, those of the running value.
    pub(super) fn intended_for(&self, key: &str) -> Vec<&IntentEntry> {
        let running = twin(key).filter(|_| key.starts_with("sysctl-boot/"));
        let keys = std::iter::once(key).chain(running.as_deref());
        let entries =
            keys.flat_map(|key| self.intended.iter().rev().filter(move |e| *e.key == *key));
        entries.filter(|entry| entry.range().is_none()).collect()
    }

    pub(super) fn accepted_for<'a>(
        &'a self,
        key: &'a str,
    ) -> impl Iterator<Item = &'a IntentEntry> {
        let running = twin(key).filter(|_| key.starts_with("sysctl-boot/"));
        let covers = move |entry: &&IntentEntry| {
            entry.pattern.matches(key)
                || running.as_ref().is_some_and(|key| entry.pattern.matches(key))
        };
        // Whatever lies in an intended range is no drift.
        let ranges = self.intended.iter().filter(|entry| entry.range().is_some());
        self.accepted.iter().chain(ranges).filter(covers)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_expiry_is_a_length_a_day_or_a_time() {
        let now = "2027-01-30T10:00:00.5Z".parse().unwrap();
        let end = |text| expiry(text, now).map(|time| time.to_string()).ok();
        assert_eq!(end("30d").unwrap(), "2027-03-01T10:00:00Z");
        assert_eq!(end("2027-03-01").unwrap(), "2027-03-01T23:59:59Z");
        assert_eq!(end("2027-03-01 08:00").unwrap(), "2027-03-01T08:00:00Z");
        assert_eq!(end("2027-03-01T08:00:00+02:00").unwrap(), "2027-03-01T06:00:00Z");
        assert_eq!((end("01/02/2027"), end("30"), end("99999y")), (None, None, None));
    }

    proptest::proptest! {
        #[test]
        fn no_text_panics(junk in "(?s).{0,24}", field in 0..6usize) {
            let field = ["key", "value", "nodes", "where", "until", "version"][field];
            for text in [
                junk.clone(),
                format!("[[accept]]\nreason = 'r'\nkey = 'a/b'\n{field} = {junk}"),
                format!("[[intend]]\nreason = 'r'\nkey = 'a/b'\nabsent = true\n{field} = {junk:?}"),
            ] {
                let file = TextFile::new("intent.toml", text);
                if let Err(error) = Intent::read(&file, Timestamp::UNIX_EPOCH) {
                    proptest::prop_assert!(error.to_string().contains("intent.toml:"));
                }
                let _ = file.first_version::<crate::drift::keys::Keys>();
            }
        }
    }
}
