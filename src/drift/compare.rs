//! Two sets of facts side by side. Nothing is judged: there are no peers to ask.

use std::collections::BTreeSet;

use super::Judge;
use super::values::{Tolerance, alike};
use crate::model::{Fact, Facts, Text};

#[derive(Clone, Debug, Default)]
pub struct Comparison {
    /// What the two sides are called.
    pub names: [String; 2],
    /// In key order.
    pub differences: Vec<Difference>,
    pub same: usize,
    /// Keys that one side has and the other could not read.
    pub unknown: Vec<Text>,
}

#[derive(Clone, Debug)]
pub struct Difference {
    pub key: Text,
    /// `None` is absent.
    pub values: [Option<Text>; 2],
}

impl Judge {
    /// Leaves out the keys that are never flagged, and forgives jitter where hardware causes it.
    pub fn compare(&self, names: [String; 2], sides: [&Facts; 2]) -> Comparison {
        let keys: BTreeSet<_> = sides.iter().flat_map(|s| s.values()).map(|(key, _)| key).collect();
        let mut comparison = Comparison { names, ..Comparison::default() };
        for key in keys {
            let known = self.keys_for(key);
            if known.never_flag.cover(key) {
                continue;
            }
            let values = sides.map(|side| match side.get(key) {
                Fact::Value(value) => Some(Some(value)),
                Fact::Absent => Some(None),
                Fact::Unread(_) | Fact::Unknown => None,
            });
            let tolerance = known.source_of(key).map_or(Tolerance::Exact, |_| Tolerance::Jitter);
            match values {
                [Some(a), Some(b)] if alike(a, b, tolerance) => comparison.same += 1,
                [Some(a), Some(b)] => {
                    let values = [a.cloned(), b.cloned()];
                    comparison.differences.push(Difference { key: key.clone(), values });
                }
                _ => comparison.unknown.push(key.clone()),
            }
        }
        comparison
    }
}
