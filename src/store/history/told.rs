//! What each of a watcher's receivers has been told, so that a restart neither repeats nor loses a page.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use rusqlite::{TransactionBehavior, params};

use super::{History, HistoryError, time_of};
use crate::model::problem::Severity;

/// A problem that history does not have, because it could not be saved, is remembered this long.
const UNSAVED: SignedDuration = SignedDuration::from_hours(7 * 24);

/// The last that a receiver heard of a problem.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ToldRecord {
    pub revision: u32,
    /// None once it has heard of the end.
    pub severity: Option<Severity>,
    pub time: Timestamp,
}

/// All that one receiver has heard.
#[derive(Debug)]
pub struct Heard {
    /// When a watcher first had this receiver. What had cleared before is none of its business.
    pub since: Timestamp,
    pub told: BTreeMap<String, ToldRecord>,
}

impl Heard {
    /// Nothing yet.
    pub fn since(since: Timestamp) -> Self {
        Self { since, told: BTreeMap::new() }
    }
}

impl History {
    /// A receiver that is not yet known begins `now`.
    pub fn heard(&self, receiver: &str, now: Timestamp) -> Result<Heard, HistoryError> {
        self.transaction(TransactionBehavior::Immediate, || {
            let sql = "INSERT OR IGNORE INTO receivers VALUES (?, ?)";
            self.db.execute(sql, params![receiver, now.as_millisecond()])?;
            let sql = "SELECT since FROM receivers WHERE receiver = ?";
            let since = time_of(self.db.query_row(sql, [receiver], |row| row.get(0))?)?;
            let sql = "SELECT problem, revision, severity, time FROM told WHERE receiver = ?";
            let mut select = self.db.prepare(sql)?;
            let rows = select.query_map([receiver], |row| {
                let name = row.get_ref(2)?.as_str_or_null()?;
                let all = [Severity::Note, Severity::Warning, Severity::Critical];
                let severity = all.into_iter().find(|it| Some(it.name()) == name);
                let told =
                    ToldRecord { revision: row.get(1)?, severity, time: time_of(row.get(3)?)? };
                Ok((row.get(0)?, told))
            })?;
            Ok(Heard { since, told: rows.collect::<Result<_, _>>()? })
        })
    }

    /// Also forgets the problems that history has forgotten.
    pub fn add_told(
        &self,
        receiver: &str,
        all: &BTreeMap<String, ToldRecord>,
    ) -> Result<(), HistoryError> {
        self.write(|| {
            let mut insert = self.db.prepare_cached("REPLACE INTO told VALUES (?, ?, ?, ?, ?)")?;
            for (id, ToldRecord { revision, severity, time }) in all {
                let severity = severity.map(Severity::name);
                insert.execute(params![receiver, id, revision, severity, time.as_millisecond()])?;
            }
            let sql =
                "DELETE FROM told WHERE time < ? AND problem NOT IN (SELECT id FROM problems)";
            self.db.execute(sql, [(Timestamp::now() - UNSAVED).as_millisecond()]).map(drop)
        })
    }
}
