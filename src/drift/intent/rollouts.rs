//! What rollouts have made the norm. The intent file outranks them.

use std::collections::{BTreeMap, BTreeSet};

use wildmatch::WildMatch;

use super::{Intent, IntentEntry};
use crate::drift::table::Voter;
use crate::drift::values::Tolerance;
use crate::model::change::Written;
use crate::model::{Node, Text};

impl Intent {
    /// `rolled_out` has at most one value for each node and key.
    pub fn with_rollouts(mut self, rolled_out: &[Written]) -> Self {
        let mut alike: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for Written { node, subject, value, run, .. } in rolled_out {
            alike.entry((run, subject, value)).or_default().insert(node.clone());
        }
        let entries = alike.into_iter().map(|((run, key, value), nodes)| IntentEntry {
            key: key.as_str().into(),
            pattern: WildMatch::new(key),
            values: vec![value.as_deref().map(Text::from)],
            nodes: Some(nodes),
            conditions: Vec::new(),
            reason: "rolled out on purpose".to_owned(),
            until: None,
            place: format!("run {run}"),
        });
        self.intended.splice(..0, entries);
        self
    }

    /// The entry by which this value would be drift on the node.
    pub fn against(&self, key: &str, value: &Text, node: &Node) -> Option<&IntentEntry> {
        let voter = Voter::of(node)?;
        let ranges = self.intended.iter().rev();
        let ranges = ranges.filter(|it| it.range().is_some() && it.pattern.matches(key));
        let deciding =
            self.intended_for(key).into_iter().chain(ranges).find(|it| it.covers(&voter));
        deciding.filter(|entry| !entry.allows(Some(value), Tolerance::Exact))
    }
}
