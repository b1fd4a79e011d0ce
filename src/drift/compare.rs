//! Two sets of facts side by side. Nothing is judged: there are no peers to ask.

use std::collections::BTreeSet;
use std::fmt;

use unicode_width::UnicodeWidthStr;

use super::values::alike;
use super::{BRIEF, Judge};
use crate::model::compared::pair;
use crate::model::facts::covers;
use crate::model::text::{count, inert, some_of};
use crate::model::{Facts, Text};

/// How two nodes differ, or one node and its past.
#[derive(Clone, Debug, Default)]
pub struct FactsDiff {
    /// What the two sides are called.
    pub names: [String; 2],
    /// In key order.
    pub differences: Vec<Difference>,
    pub same: usize,
    /// Keys that one side could not read, and prefixes under which neither showed any.
    pub unknown: Vec<Text>,
}

/// A key with its value on each side.
#[derive(Clone, Debug)]
pub struct Difference {
    pub key: Text,
    /// `None` is absent.
    pub values: [Option<Text>; 2],
}

/// A table with long values cut short; in the alternate form, `{:#}`, they are whole.
impl fmt::Display for FactsDiff {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let most = if f.alternate() { usize::MAX } else { 22 };
        let mut rows = vec![("KEY".into(), self.names.clone())];
        rows.extend(
            self.differences.iter().map(|difference| {
                (inert(&difference.key), pair(difference.values.each_ref(), most))
            }),
        );
        if rows.len() > 1 {
            let keys = rows.iter().map(|row| row.0.width()).max().unwrap_or(0);
            let values = rows.iter().map(|row| row.1[0].width()).max().unwrap_or(0);
            for (key, [a, b]) in &rows {
                let gaps = [keys - key.width(), values - a.width()].map(|gap| " ".repeat(gap + 2));
                writeln!(f, "{key}{}{a}{}{b}", gaps[0], gaps[1])?;
            }
            writeln!(f)?;
        }
        let (differences, same) = (self.differences.len(), count(self.same, "key"));
        write!(f, "{}; {same} the same", count(differences, "difference"))?;
        match self.unknown.len() {
            0 => Ok(()),
            _ => {
                let most = if f.alternate() { usize::MAX } else { BRIEF };
                write!(f, "\nNot read, so not compared: {}", inert(&some_of(&self.unknown, most)))
            }
        }
    }
}

impl Judge {
    /// Leaves out the keys that are never flagged, and forgives jitter where hardware causes it.
    pub fn compare(&self, names: [String; 2], sides: [&Facts; 2]) -> FactsDiff {
        let mut comparison = FactsDiff { names, ..FactsDiff::default() };
        for (key, a, b) in sides[0].beside(sides[1]) {
            let known = self.keys_for(key);
            if known.never_flag.cover(key) {
                continue;
            }
            let tolerance = known.tolerance(key);
            match [a.known(), b.known()] {
                [Some(a), Some(b)] if alike(a, b, tolerance) => comparison.same += 1,
                [Some(a), Some(b)] => {
                    let values = [a.cloned(), b.cloned()];
                    comparison.differences.push(Difference { key: key.clone(), values });
                }
                _ => comparison.unknown.push(key.clone()),
            }
        }
        let unread = sides.iter().flat_map(|side| &side.unread).map(|(name, _)| name);
        let unseen = unread.filter(|name| {
            !self.keys_for(name).never_flag.cover(name)
                && !comparison.unknown.iter().any(|key| covers(name, key))
        });
        comparison.unknown.extend(unseen.cloned().collect::<BTreeSet<_>>());
        comparison
    }
}
