//! Values that stand side by side, in words that tell them apart however little room there is.

use std::collections::BTreeSet;

use super::Text;
use super::finding::shown;
use super::text::{clipped_in, is_sha256};

/// Whether a value stands for a file's text: as `sha256sum` prints it, or masked.
pub fn is_hash(value: &str) -> bool {
    is_sha256(value) || value.starts_with("<hash:") && value.ends_with('>')
}

/// The values of one key, with the usual or the earlier one first. `None` is absent.
pub struct ComparedValues<'a> {
    hashes: indexmap::IndexSet<&'a Text>,
    others: Vec<String>,
}

impl<'a> ComparedValues<'a> {
    pub fn new(values: impl IntoIterator<Item = Option<&'a Text>>) -> Self {
        let (hashes, others): (Vec<_>, Vec<_>) =
            values.into_iter().flatten().partition(|value| is_hash(value));
        let others = BTreeSet::from_iter(others.into_iter().map(|value| shown(Some(value))));
        Self { hashes: hashes.into_iter().collect(), others: Vec::from_iter(others) }
    }

    /// In at most `most` letters. A hash tells a reader nothing, so it is "version A" or "version B".
    pub fn within(&self, value: Option<&Text>, most: usize) -> String {
        let Some(nth) = value.and_then(|value| self.hashes.get_index_of(&value)) else {
            return clipped_in(&shown(value), &self.others, most);
        };
        let name = ('A'..='Z').nth(nth).map_or_else(|| (nth + 1).to_string(), String::from);
        let whole = format!("version {name}");
        if whole.len() <= most { whole } else { name }
    }

    pub fn whole(&self, value: Option<&Text>) -> String {
        self.within(value, usize::MAX)
    }
}

/// Two values, each in at most `most` letters.
pub fn pair(values: [&Option<Text>; 2], most: usize) -> [String; 2] {
    let values = values.map(Option::as_ref);
    let compared = ComparedValues::new(values);
    values.map(|value| compared.within(value, most))
}
