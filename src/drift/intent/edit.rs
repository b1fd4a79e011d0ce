//! Adding to the intent file without disturbing what people wrote in it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, Value};

use super::{Intent, IntentEntry};
use crate::model::finding::{Finding, FindingKind};
use crate::model::toml_edit::{put, with_line_ends_of};
use crate::model::{Diagnostic, NodeName, Text, TextFile, nodeset};

const HEADER: &str = "# Values that are intended, and findings that are accepted. Fit for git.
version = 1
";

/// Whether an entry states a wanted value, or excuses a found one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verb {
    Intend,
    Accept,
}

/// An entry to be written.
#[derive(Clone, Debug)]
pub struct Declaration {
    pub verb: Verb,
    pub key: String,
    /// `None` is absent.
    pub values: Vec<Option<Text>>,
    /// Without any, every node.
    pub nodes: Vec<NodeName>,
    pub conditions: BTreeMap<String, String>,
    pub reason: String,
    pub until: Option<Timestamp>,
}

impl Declaration {
    /// Accepts just this difference: another value, or another node, is a finding again.
    pub fn accepting(finding: &Finding, reason: &str, until: Option<Timestamp>) -> Self {
        let all = Self::intending(finding, None, reason, until);
        let (values, nodes) = match finding.kind {
            FindingKind::Drift => (vec![finding.found.clone()], finding.nodes.clone()),
            FindingKind::Split => {
                (finding.sides.iter().map(|side| side.value.clone()).collect(), all.nodes.clone())
            }
        };
        Self { verb: Verb::Accept, values, nodes, ..all }
    }

    /// Intends a value for the finding's nodes and all their peers.
    pub fn intending(
        finding: &Finding,
        value: Option<&Text>,
        reason: &str,
        until: Option<Timestamp>,
    ) -> Self {
        Self {
            verb: Verb::Intend,
            key: finding.key.to_string(),
            values: vec![value.cloned()],
            nodes: finding.sides.iter().flat_map(|side| &side.nodes).cloned().collect(),
            conditions: BTreeMap::new(),
            reason: reason.to_owned(),
            until,
        }
    }

    fn fill(&self, table: &mut Table) {
        let values: Vec<&str> = self.values.iter().flatten().map(|value| &**value).collect();
        let value = match values[..] {
            [] => None,
            [one] => Some(one.into()),
            _ => Some(Array::from_iter(values).into()),
        };
        let conditions =
            self.conditions.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        let conditions = Some(InlineTable::from_iter(conditions)).filter(|table| !table.is_empty());
        let until = self.until.map(|until| until.strftime("%FT%TZ").to_string());
        let until = until.as_deref().map(|until| until.trim_end_matches("T23:59:59Z"));
        let fields: [(&str, Option<Value>); 7] = [
            ("key", Some(self.key.trim().into())),
            ("value", value),
            ("absent", self.values.contains(&None).then(|| true.into())),
            ("nodes", (!self.nodes.is_empty()).then(|| nodeset::fold(&self.nodes).into())),
            ("where", conditions.map(Value::from)),
            ("reason", Some(self.reason.as_str().into())),
            ("until", until.map(|until| until.parse().unwrap_or_else(|_| until.into()))),
        ];
        for (name, value) in fields {
            // Conditions that were written as a table of their own stay one.
            if value.is_none() || table.get(name).is_none_or(Item::is_value) {
                put(table, name, value);
            }
        }
    }

    fn replaces(&self, entry: &IntentEntry) -> bool {
        let nodes = (!self.nodes.is_empty()).then(|| self.nodes.iter().cloned().collect());
        let conditions = entry.conditions.iter().map(|(name, value)| (name, &**value));
        *entry.key == *self.key.trim()
            && entry.nodes == nodes
            && conditions.eq(self.conditions.iter().map(|(name, value)| (name, &**value)))
            && (self.verb == Verb::Intend || entry.values == self.values)
    }

    /// The file's new text, and the entry's place in it. An entry for the same key and nodes is
    /// brought up to date where it stands.
    pub fn written_into(&self, file: &TextFile) -> Result<(String, String), Diagnostic> {
        let (name, pick): (_, fn(Intent) -> Vec<IntentEntry>) = match self.verb {
            Verb::Intend => ("intend", |intent| intent.intended),
            Verb::Accept => ("accept", |intent| intent.accepted),
        };
        // At the beginning of time nothing has expired, so the entries line up with the tables.
        let entries = |file: &TextFile| Intent::read(file, Timestamp::MIN).map(pick);
        let old = entries(file)?;
        let known = old.iter().rposition(|entry| self.replaces(entry));
        // The last intention wins, so one that is overtaken cannot just be changed in place.
        let overtaken = |at: usize| old[at + 1..].iter().any(|later| later.key == old[at].key);
        let known = known.filter(|&at| self.verb == Verb::Accept || !overtaken(at));

        let mut document = file.text.parse::<DocumentMut>().ok();
        let tables = document.as_mut().and_then(|all| all.get_mut(name)?.as_array_of_tables_mut());
        let crlf = |text| with_line_ends_of(&file.text, text);
        let text = match known.zip(tables).and_then(|(at, tables)| tables.get_mut(at)) {
            Some(table) => {
                self.fill(table);
                crlf(document.map(|document| document.to_string()).unwrap_or_default())
            }
            None => {
                let mut table = Table::new();
                self.fill(&mut table);
                let start = if file.text.is_empty() { HEADER } else { &file.text };
                let ending = if start.ends_with('\n') { "" } else { "\n" };
                [start, &crlf(format!("{ending}\n[[{name}]]\n{table}"))].concat()
            }
        };
        let edited = TextFile::new(&file.path, text);
        let place = entries(&edited)?.into_iter().rfind(|entry| self.replaces(entry));
        Ok((edited.text, place.map_or_else(|| file.path.clone(), |entry| entry.place)))
    }
}
