//! What one node showed of its configuration.

use jiff::Timestamp;

use super::{NodeName, Text};

/// One key on one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fact<'a> {
    Value(&'a Text),
    /// Looked for, and not there.
    Absent,
    /// Could not be read, for this reason.
    Unread(&'a str),
    /// Not looked for.
    Unknown,
}

impl<'a> Fact<'a> {
    /// The value or its absence, when the node gave a definite answer.
    pub fn known(self) -> Option<Option<&'a Text>> {
        match self {
            Self::Value(value) => Some(Some(value)),
            Self::Absent => Some(None),
            Self::Unread(_) | Self::Unknown => None,
        }
    }
}

/// Keys and values, with what could not be read, so that unread is never taken for absent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Facts {
    /// Sorted by key, without repeats. A slice costs a third of a map at 5 million facts.
    values: Vec<(Text, Text)>,
    /// Keys, or prefixes ending in `/`, with the reason.
    pub unread: Vec<(Text, Text)>,
    /// The prefixes that were looked at; `None` means everything.
    pub scope: Option<Vec<Text>>,
    /// For a key that a file sets, the `path:line` that wins.
    pub origins: Vec<(Text, Text)>,
}

/// Whether an unread `name`, which is a key or a prefix ending in `/`, stands for `key`.
pub fn covers(name: &str, key: &str) -> bool {
    name == key || name.ends_with('/') && key.starts_with(name)
}

impl Facts {
    /// Of two values for one key, the later stands.
    pub fn new(mut values: Vec<(Text, Text)>) -> Self {
        if !values.is_sorted_by(|a, b| a.0 < b.0) {
            values.reverse();
            values.sort_by(|a, b| a.0.cmp(&b.0));
            values.dedup_by(|a, b| a.0 == b.0);
        }
        Self { values, ..Self::default() }
    }

    /// In key order.
    pub fn values(&self) -> &[(Text, Text)] {
        &self.values
    }

    pub fn value(&self, key: &str) -> Option<&Text> {
        let at = self.values.binary_search_by(|(name, _)| (**name).cmp(key)).ok()?;
        Some(&self.values[at].1)
    }

    pub fn get(&self, key: &str) -> Fact<'_> {
        self.value(key).map_or_else(|| self.missing(key), Fact::Value)
    }

    /// Each key that has a value here or in `other`, in order, with what both say of it.
    pub fn beside<'a>(
        &'a self,
        other: &'a Self,
    ) -> impl Iterator<Item = (&'a Text, Fact<'a>, Fact<'a>)> {
        let (mut mine, mut theirs) =
            (self.values.iter().peekable(), other.values.iter().peekable());
        std::iter::from_fn(move || {
            let key = mine
                .peek()
                .copied()
                .into_iter()
                .chain(theirs.peek().copied())
                .map(|it| &it.0)
                .min()?;
            let fact = |facts: &'a Self, pair: Option<&'a (Text, Text)>| {
                pair.map_or_else(|| facts.missing(key), |(_, value)| Fact::Value(value))
            };
            let is_key = |pair: &&(Text, Text)| pair.0 == *key;
            Some((key, fact(self, mine.next_if(is_key)), fact(other, theirs.next_if(is_key))))
        })
    }

    /// What it means that `key` has no value.
    pub fn missing(&self, key: &str) -> Fact<'_> {
        let looked = |scope: &Vec<Text>| scope.iter().any(|prefix| key.starts_with(&**prefix));
        match self.unread.iter().find(|(name, _)| covers(name, key)) {
            Some((_, reason)) => Fact::Unread(reason),
            None if self.scope.as_ref().is_none_or(looked) => Fact::Absent,
            None => Fact::Unknown,
        }
    }
}

/// A key took another value. `None` is absent.
#[derive(Clone, Debug, PartialEq)]
pub struct FactChange {
    pub node: NodeName,
    pub key: Text,
    /// When the new value was first seen.
    pub time: Timestamp,
    /// When the old value was last seen, if that is known.
    pub after: Option<Timestamp>,
    pub from: Option<Text>,
    pub to: Option<Text>,
}
