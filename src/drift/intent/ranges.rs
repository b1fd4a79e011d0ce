//! Intended ranges, such as `10..90`, and acceptances of numbers.

use std::ops::RangeInclusive;

use super::{Intent, IntentEntry};
use crate::drift::table::Voter;
use crate::model::{Facts, Node};

/// An intention that a number stays between two others, which belong to the range.
pub struct IntendedRange<'a> {
    /// A key, or a pattern for keys.
    pub key: &'a str,
    range: RangeInclusive<f64>,
    entry: &'a IntentEntry,
}

/// `10..90`, `..90` or `10..`.
pub(super) fn parse(text: &str) -> Option<RangeInclusive<f64>> {
    let (least, most) =
        text.split_once("..").filter(|_| text.trim() != ".." && !text.contains("..."))?;
    let end = |text: &str, open: f64| match text.trim() {
        "" => Some(open),
        text => {
            text.strip_suffix('%').unwrap_or(text).parse().ok().filter(|it: &f64| it.is_finite())
        }
    };
    Some(end(least, f64::NEG_INFINITY)?..=end(most, f64::INFINITY)?)
}

impl IntendedRange<'_> {
    pub fn names(&self, key: &str) -> bool {
        self.entry.pattern.matches(key)
    }

    pub fn contains(&self, value: f64) -> bool {
        self.range.contains(&value)
    }

    /// As it was written, with its place.
    pub fn text(&self) -> String {
        format!("{} at {}", self.entry.value().map_or("", |it| it), self.entry.place)
    }
}

impl IntentEntry {
    pub(super) fn range(&self) -> Option<RangeInclusive<f64>> {
        parse(self.value()?)
    }

    pub(super) fn has_in_range(&self, value: &str) -> bool {
        let ranges = self.values.iter().flatten().filter_map(|it| parse(it));
        ranges.into_iter().any(|range| value.parse().is_ok_and(|it| range.contains(&it)))
    }

    fn is_for(&self, node: &Node) -> bool {
        let none = Facts::default();
        self.covers(&Voter { node, facts: node.facts().map_or(&none, |facts| facts) })
    }
}

impl Intent {
    /// Those that hold for a node, the last in the file first.
    pub fn ranges_of(&self, node: &Node) -> Vec<IntendedRange<'_>> {
        let entries = self.intended.iter().rev();
        let ranges = entries.filter_map(|entry| {
            Some(IntendedRange { key: &entry.key, range: entry.range()?, entry })
        });
        ranges.filter(|it| it.entry.is_for(node)).collect()
    }

    /// An acceptance of one value ends when the reading moves on.
    pub fn accepts_number(&self, node: &Node, key: &str, value: f64) -> bool {
        let allows = |entry: &IntentEntry| {
            let mut values = entry.values.iter().flatten();
            entry.values.is_empty()
                || entry.has_in_range(&value.to_string())
                || values.any(|it| it.parse() == Ok(value))
        };
        self.accepted.iter().any(|it| it.pattern.matches(key) && allows(it) && it.is_for(node))
    }
}
