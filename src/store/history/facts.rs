//! Facts through time: each node's last known facts, and the changes that led to them.
//!
//! A key that could not be read keeps its last known value, so a failed read is no change and
//! hides none.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Error, OptionalExtension, params};
use serde::{Deserialize, Serialize};

use super::{FactChange, History, HistoryError, time_of};
use crate::model::{Fact, Facts, NodeName, Text};

/// A key that changes by itself must not push out the changes that matter.
pub const CHANGES_OF_A_KEY: i64 = 16;
pub const CHANGES_OF_A_NODE: i64 = 4_000;

#[derive(Serialize, Deserialize)]
struct Packed {
    values: Vec<(i64, Text)>,
    /// What has never been read.
    unread: Vec<(Text, Text)>,
    scope: Option<Vec<Text>>,
}

struct Known {
    since: i64,
    time: i64,
    facts: Facts,
}

impl History {
    pub(super) fn add_facts(
        &self,
        node: &NodeName,
        time: Timestamp,
        seen: &Facts,
    ) -> rusqlite::Result<()> {
        let (node, time) = (self.id(node)?, time.as_millisecond());
        let Some(known) = self.known(node)? else { return self.set_known(node, time, time, seen) };
        // Another process has a later reading.
        if time <= known.time {
            return Ok(());
        }
        let (mut values, mut changed) = (Vec::with_capacity(seen.values().len()), false);
        for (key, old, new) in known.facts.beside(seen) {
            if let Some(new) = new.known().filter(|&new| old.known() != Some(new)) {
                self.add_change(self.id(key)?, node, time, old, new)?;
                changed = true;
            }
            let value = new.known().or(old.known()).flatten();
            values.extend(value.map(|value| (key.clone(), value.clone())));
        }
        let facts = still_unknown(Facts::new(values), &known.facts, seen);
        // Unmarked, what is first found to be absent would seem to have been absent all along.
        for gap in closed_gaps(&known.facts, &facts) {
            self.add_change(self.id(gap)?, node, time, Fact::Unknown, None)?;
            changed = true;
        }
        let since = if changed { self.trim_changes(node)? } else { None };
        self.set_known(node, since.unwrap_or(known.since), time, &facts)
    }

    fn add_change(
        &self,
        key: i64,
        node: i64,
        time: i64,
        old: Fact,
        new: Option<&Text>,
    ) -> rusqlite::Result<()> {
        let old = old.known();
        let mut insert = self.db.prepare_cached("INSERT INTO changes VALUES (?, ?, ?, ?, ?, ?)")?;
        insert.execute(params![key, node, time, old.is_some(), old.flatten(), new])?;
        // The newest change that is not kept stays as a mark that nothing is known before it.
        let mut mark = self.db.prepare_cached(
            "UPDATE changes SET old_known = 0, old = NULL WHERE key = ?1 AND node = ?2 AND time = (
                SELECT time FROM changes WHERE key = ?1 AND node = ?2
                ORDER BY time DESC LIMIT 1 OFFSET ?3)
             RETURNING time",
        )?;
        if let Some(time) =
            mark.query_row([key, node, CHANGES_OF_A_KEY], |row| row.get(0)).optional()?
        {
            let delete = "DELETE FROM changes WHERE key = ? AND node = ? AND time < ?";
            self.db.prepare_cached(delete)?.execute([key, node, time])?;
        }
        Ok(())
    }

    /// Gives the time from which the node's past is whole, if that has moved.
    fn trim_changes(&self, node: i64) -> rusqlite::Result<Option<i64>> {
        let select = "SELECT time FROM changes WHERE node = ? ORDER BY time DESC LIMIT 1 OFFSET ?";
        let mut select = self.db.prepare_cached(select)?;
        let since = select.query_row([node, CHANGES_OF_A_NODE], |row| row.get(0)).optional()?;
        if let Some(since) = since {
            self.db.execute("DELETE FROM changes WHERE node = ? AND time <= ?", [node, since])?;
        }
        Ok(since)
    }

    fn known(&self, node: i64) -> rusqlite::Result<Option<Known>> {
        let mut select =
            self.db.prepare_cached("SELECT since, time, facts FROM facts WHERE node = ?")?;
        let mut rows = select.query([node])?;
        let Some(row) = rows.next()? else { return Ok(None) };
        let Packed { values, unread, scope } = serde_json::from_str(row.get_ref(2)?.as_str()?)
            .map_err(|error| Error::FromSqlConversionFailure(2, Type::Text, error.into()))?;
        let values = values.into_iter().map(|(key, value)| Ok((self.name(key)?, value)));
        let mut facts = Facts::new(values.collect::<rusqlite::Result<_>>()?);
        (facts.unread, facts.scope) = (unread, scope);
        Ok(Some(Known { since: row.get(0)?, time: row.get(1)?, facts }))
    }

    fn set_known(&self, node: i64, since: i64, time: i64, facts: &Facts) -> rusqlite::Result<()> {
        let values = facts.values().iter().map(|(key, value)| Ok((self.id(key)?, value.clone())));
        let values = values.collect::<rusqlite::Result<_>>()?;
        let packed = Packed { values, unread: facts.unread.clone(), scope: facts.scope.clone() };
        let json = serde_json::to_string(&packed)
            .map_err(|error| Error::ToSqlConversionFailure(error.into()))?;
        let mut insert = self.db.prepare_cached(
            "INSERT INTO facts VALUES (?, ?, ?, ?)
             ON CONFLICT DO UPDATE SET since = ?2, time = ?3, facts = ?4",
        )?;
        insert.execute(params![node, since, time, json]).map(drop)
    }

    /// What was known of a node at a time; `None` before its history begins.
    pub fn facts_at(
        &self,
        node: &NodeName,
        time: Timestamp,
    ) -> Result<Option<Facts>, HistoryError> {
        let time = time.as_millisecond();
        self.read(|| {
            let Some(node) = self.find_id(node)? else { return Ok(None) };
            let Some(Known { facts, .. }) = self.known(node)?.filter(|it| it.since <= time) else {
                return Ok(None);
            };
            let mut values: BTreeMap<Text, Text> = facts.values().iter().cloned().collect();
            let mut unread = facts.unread;
            let mut select = self.db.prepare_cached(
                "SELECT key, old_known, old FROM changes WHERE node = ? AND time > ? ORDER BY time DESC",
            )?;
            let mut rows = select.query([node, time])?;
            while let Some(row) = rows.next()? {
                let key = self.name(row.get(0)?)?;
                values.remove(&key);
                match row.get(2)? {
                    Some(old) => _ = values.insert(key, old),
                    None if row.get(1)? => {}
                    None => unread.push((key, "not in history".into())),
                }
            }
            let mut then = Facts::new(values.into_iter().collect());
            (then.unread, then.scope) = (unread, facts.scope);
            Ok(Some(then))
        })
    }

    /// The changes of these keys on the nodes that `chosen` admits, in no set order.
    pub fn fact_changes(
        &self,
        keys: &[Text],
        chosen: impl Fn(&NodeName) -> bool,
    ) -> Result<Vec<FactChange>, HistoryError> {
        self.read(|| {
            let select = "SELECT node, time, old, new FROM changes WHERE key = ? AND old_known";
            let (mut select, mut changes) = (self.db.prepare_cached(select)?, Vec::new());
            for key in keys {
                let mut rows = select.query([self.find_id(key)?])?;
                while let Some(row) = rows.next()? {
                    if let Some(node) = self.name(row.get(0)?)?.parse().ok().filter(&chosen) {
                        let (time, from, to) = (time_of(row.get(1)?)?, row.get(2)?, row.get(3)?);
                        changes.push(FactChange {
                            node,
                            key: key.clone(),
                            time,
                            after: None,
                            from,
                            to,
                        });
                    }
                }
            }
            Ok(changes)
        })
    }
}

/// The keys and prefixes that were unknown in `old`, and have no value in `merged`.
fn closed_gaps<'a>(old: &'a Facts, merged: &'a Facts) -> BTreeSet<&'a Text> {
    let names = old.unread.iter().map(|(name, _)| name).chain(merged.scope.iter().flatten());
    names
        .filter(|name| old.get(name).known().is_none() && merged.get(name) == Fact::Absent)
        .collect()
}

/// Gives `merged` the gaps that both readings have.
fn still_unknown(mut merged: Facts, old: &Facts, new: &Facts) -> Facts {
    let gaps = [(old, new), (new, old)].into_iter().flat_map(|(one, other)| {
        one.unread.iter().filter(|(name, _)| other.get(name).known().is_none())
    });
    merged.unread = gaps.cloned().collect::<BTreeMap<_, _>>().into_iter().collect();
    merged.scope = old.scope.as_ref().zip(new.scope.as_ref()).map(|(old, new)| {
        old.iter().chain(new.iter().filter(|prefix| !old.contains(prefix))).cloned().collect()
    });
    merged
}
