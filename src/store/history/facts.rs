//! Facts through time: each node's last known facts, and the changes that led to them.
//!
//! A key that could not be read keeps its last known value, so a failed read is no change and
//! hides none.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use jiff::Timestamp;
use rusqlite::types::{Assign, FromSql, FromSqlError, FromSqlResult, ValueRef};
use rusqlite::{Error, OptionalExtension, ToSql, params};
use serde::{Deserialize, Serialize};

use super::{CLOCK_SLACK, FactChange, History, HistoryError, time_of};
use crate::model::facts::covers;
use crate::model::{Fact, Facts, NodeName, Text};

/// A key that changes by itself must not push out the changes that matter.
pub const CHANGES_OF_A_KEY: i64 = 16;
pub const CHANGES_OF_A_NODE: i64 = 4_000;

/// A node's facts as they are stored, with each key as a number.
#[derive(Serialize, Deserialize)]
pub(super) struct Packed {
    pub values: Vec<(i64, Text)>,
    /// What has never been read.
    pub unread: Vec<(Text, Text)>,
    scope: Option<Vec<Text>>,
    #[serde(default)]
    last_read: Vec<(Text, i64)>,
}

/// When a node's facts were first and last read, and how they changed.
type SeenChanges = (RangeInclusive<Timestamp>, Vec<FactChange>);

impl FromSql for Packed {
    fn column_result(value: ValueRef) -> FromSqlResult<Self> {
        serde_json::from_str(value.as_str()?).map_err(FromSqlError::other)
    }
}

impl ToSql for Packed {
    fn to_sql(&self, to: Assign) -> rusqlite::Result<()> {
        let json = serde_json::to_string(self);
        json.map_err(|error| Error::ToSqlConversionFailure(error.into()))?.into_sql(to)
    }
}

struct Known {
    since: i64,
    time: i64,
    facts: Facts,
    /// The keys and prefixes that the latest reading missed, and when each was last read.
    last_read: Vec<(Text, i64)>,
}

impl Known {
    fn last_seen(&self, key: &str) -> i64 {
        let missed = self.last_read.iter().filter(|(name, _)| covers(name, key));
        missed.map(|(_, time)| *time).fold(self.time, i64::min)
    }
}

impl History {
    /// `now` is what the clock reads as they are saved.
    pub(super) fn add_facts(
        &self,
        node: &NodeName,
        (time, now): (Timestamp, Timestamp),
        seen: &Facts,
    ) -> rusqlite::Result<()> {
        let (node, time) = (self.id(node)?, time.as_millisecond());
        let Some(known) = self.known(node)? else {
            return self.set_known(node, time, seen, Vec::new());
        };
        if known.time > (now + CLOCK_SLACK).as_millisecond() {
            self.move_back(node, time)?;
        } else if known.time >= time {
            // Another process has a later reading, or a clock that is a little ahead.
            return Ok(());
        } else {
            self.put_back(node, known.time, time)?;
        }
        let (mut values, mut changed) = (Vec::with_capacity(seen.values().len()), false);
        for (key, old, new) in known.facts.beside(seen) {
            // Under another key, the same secret has another mask.
            let is_foreign = matches!(old, Fact::Value(old) if Fact::Value(old) != new && self.masker.is_foreign(old));
            let old = if is_foreign && new.known().is_some() { Fact::Unknown } else { old };
            if let Some(new) = new.known().filter(|&new| old.known() != Some(new)) {
                self.add_change(self.id(key)?, node, (known.last_seen(key), time), old, new)?;
                changed = true;
            }
            let value = new.known().or(old.known()).flatten();
            values.extend(value.map(|value| (key.clone(), value.clone())));
        }
        let facts = still_unknown(Facts::new(values), &known.facts, seen);
        // Unmarked, what is first found to be absent would seem to have been absent all along.
        for gap in closed_gaps(&known.facts, &facts) {
            self.add_change(self.id(gap)?, node, (time, time), Fact::Unknown, None)?;
            changed = true;
        }
        if changed {
            self.trim_changes(node)?;
        }
        let last_read = seen.unread.iter().map(|(name, _)| (name.clone(), known.last_seen(name)));
        self.set_known(node, time, &facts, last_read.collect())
    }

    fn add_change(
        &self,
        key: i64,
        node: i64,
        (after, time): (i64, i64),
        old: Fact,
        new: Option<&Text>,
    ) -> rusqlite::Result<()> {
        let old = old.known();
        let mut insert = self.db.prepare_cached(
            "INSERT INTO changes (key, node, time, old_known, old, new, after)
             VALUES (?, ?, ?, ?, ?, ?, ?)",
        )?;
        insert.execute(params![key, node, time, old.is_some(), old.flatten(), new, after])?;
        // The newest change that is not kept stays as a mark that nothing is known before it.
        let mut mark = self.db.prepare_cached(
            "UPDATE changes SET old_known = 0, old = NULL WHERE id = (
                SELECT id FROM changes WHERE key = ? AND node = ? ORDER BY id DESC LIMIT 1 OFFSET ?)
             RETURNING id",
        )?;
        if let Some(id) =
            mark.query_row([key, node, CHANGES_OF_A_KEY], |row| row.get(0)).optional()?
        {
            let delete = "DELETE FROM changes WHERE key = ? AND node = ? AND id < ?";
            self.db.prepare_cached(delete)?.execute([key, node, id])?;
        }
        Ok(())
    }

    /// Moves the time from which the node's past is whole.
    fn trim_changes(&self, node: i64) -> rusqlite::Result<()> {
        let select =
            "SELECT id, time FROM changes WHERE node = ? ORDER BY id DESC LIMIT 1 OFFSET ?";
        let mut select = self.db.prepare_cached(select)?;
        let last = select.query_row([node, CHANGES_OF_A_NODE], |row| row.try_into()).optional()?;
        if let Some((id, since)) = last {
            self.db.execute("DELETE FROM changes WHERE node = ? AND id <= ?", [node, id])?;
            let update = "UPDATE facts SET since = ?, claimed = NULL WHERE node = ?";
            self.db.execute(update, [since, node])?;
        }
        Ok(())
    }

    fn known(&self, node: i64) -> rusqlite::Result<Option<Known>> {
        let mut select =
            self.db.prepare_cached("SELECT since, time, facts FROM facts WHERE node = ?")?;
        let mut rows = select.query([node])?;
        let Some(row) = rows.next()? else { return Ok(None) };
        let Packed { values, unread, scope, last_read } = row.get(2)?;
        let values = values.into_iter().map(|(key, value)| Ok((self.name(key)?, value)));
        let mut facts = Facts::new(values.collect::<rusqlite::Result<_>>()?);
        (facts.unread, facts.scope) = (unread, scope);
        Ok(Some(Known { since: row.get(0)?, time: row.get(1)?, facts, last_read }))
    }

    fn set_known(
        &self,
        node: i64,
        time: i64,
        facts: &Facts,
        last_read: Vec<(Text, i64)>,
    ) -> rusqlite::Result<()> {
        let values = facts.values().iter().map(|(key, value)| Ok((self.id(key)?, value.clone())));
        let values = values.collect::<rusqlite::Result<_>>()?;
        let packed =
            Packed { values, unread: facts.unread.clone(), scope: facts.scope.clone(), last_read };
        let mut insert = self.db.prepare_cached(
            "INSERT INTO facts (node, since, time, facts) VALUES (?1, ?2, ?2, ?3)
             ON CONFLICT DO UPDATE SET time = ?2, facts = ?3",
        )?;
        insert.execute(params![node, time, packed]).map(drop)
    }

    /// The earliest time for which a node's facts are known.
    pub fn facts_begin(&self, node: &NodeName) -> Result<Option<Timestamp>, HistoryError> {
        self.read(|| {
            let mut select = self.db.prepare_cached("SELECT since FROM facts WHERE node = ?")?;
            let since = select.query_row([self.find_id(node)?], |row| row.get(0)).optional()?;
            since.map(time_of).transpose()
        })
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
                "SELECT key, old_known, old FROM changes WHERE node = ? AND time > ? ORDER BY id DESC",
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

    /// Those that were seen from `since` on.
    pub fn changes_after(
        &self,
        node: &NodeName,
        since: Timestamp,
    ) -> Result<Option<SeenChanges>, HistoryError> {
        self.read(|| {
            let id = self.find_id(node)?;
            let mut select =
                self.db.prepare_cached("SELECT since, time FROM facts WHERE node = ?")?;
            let read =
                select.query_row([id], |row| Ok(time_of(row.get(0)?)?..=time_of(row.get(1)?)?));
            let Some(read) = read.optional()? else { return Ok(None) };
            let mut select = self.db.prepare_cached(
                "SELECT key, time, old, new, iif(after < time, after, NULL) FROM changes
                 WHERE node = ? AND time >= ? AND old_known ORDER BY id",
            )?;
            let changes = select.query_map(params![id, since.as_millisecond()], |row| {
                change(node.clone(), self.name(row.get(0)?)?, row)
            })?;
            Ok(Some((read, changes.collect::<Result<_, _>>()?)))
        })
    }

    /// The changes of these keys on every node, those of a key and node in the order in which they were seen.
    pub fn fact_changes(&self, keys: &[Text]) -> Result<Vec<FactChange>, HistoryError> {
        self.read(|| {
            let select = "SELECT node, time, old, new, iif(after < time, after, NULL) FROM changes
                          WHERE key = ? AND old_known ORDER BY node, id";
            let (mut select, mut changes) = (self.db.prepare_cached(select)?, Vec::new());
            for key in keys {
                let mut rows = select.query([self.find_id(key)?])?;
                while let Some(row) = rows.next()? {
                    if let Ok(node) = self.name(row.get(0)?)?.parse() {
                        changes.push(change(node, key.clone(), row)?);
                    }
                }
            }
            Ok(changes)
        })
    }
}

fn change(node: NodeName, key: Text, row: &rusqlite::Row) -> rusqlite::Result<FactChange> {
    let (time, from, to) = (time_of(row.get(1)?)?, row.get(2)?, row.get(3)?);
    let after = row.get::<_, Option<i64>>(4)?.map(time_of).transpose()?;
    Ok(FactChange { node, key, time, after, from, to })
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
