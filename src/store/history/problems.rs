//! Problems, open and cleared.

use jiff::Timestamp;
use rusqlite::types::Type;
use rusqlite::{Error, TransactionBehavior, params};

use super::heat::{COARSE, FINE};
use super::{History, HistoryError, time_of};
use crate::model::problem::Problem;

/// The latest so many of the cleared ones are kept.
const CLEARED_KEPT: i64 = 10_000;

impl History {
    /// The open ones, and those that have cleared since then.
    pub fn problems(&self, since: Timestamp) -> Result<Vec<Problem>, HistoryError> {
        self.read(|| self.select_problems(since))
    }

    fn select_problems(&self, since: Timestamp) -> rusqlite::Result<Vec<Problem>> {
        let sql = "SELECT problem FROM problems WHERE cleared IS NULL OR cleared >= ?";
        let mut select = self.db.prepare_cached(sql)?;
        let rows = select.query_map([since.as_millisecond()], |row| {
            serde_json::from_str(row.get_ref(0)?.as_str()?)
                .map_err(|error| Error::FromSqlConversionFailure(0, Type::Text, error.into()))
        })?;
        rows.collect()
    }

    /// Gives `change` what `problems` would, and stores its answer before anyone else can write.
    pub fn change_problems(
        &self,
        since: Timestamp,
        change: impl FnOnce(Vec<Problem>) -> Vec<Problem>,
    ) -> Result<(), HistoryError> {
        self.transaction(TransactionBehavior::Immediate, || {
            let mut before = self.select_problems(since)?;
            before.sort_by(|a, b| a.id.cmp(&b.id));
            let mut after = change(before.clone());
            let is_stored = |it: &Problem| {
                before.binary_search_by(|old| old.id.cmp(&it.id)).is_ok_and(|at| before[at] == *it)
            };
            after.retain(|it| !is_stored(it));
            let mut insert = self.db.prepare_cached("REPLACE INTO problems VALUES (?, ?, ?)")?;
            for problem in &after {
                let json = serde_json::to_string(problem)
                    .map_err(|error| Error::ToSqlConversionFailure(error.into()))?;
                insert.execute(params![
                    problem.id,
                    problem.cleared.map(|it| it.as_millisecond()),
                    json
                ])?;
            }
            if after.iter().any(|it| !it.is_open()) {
                let sql = "DELETE FROM problems WHERE id IN (SELECT id FROM problems \
                           WHERE cleared IS NOT NULL ORDER BY cleared DESC LIMIT -1 OFFSET ?)";
                self.db.execute(sql, [CLEARED_KEPT])?;
            }
            Ok(())
        })
    }

    /// When any node was last sampled before this time, to the nearest slot.
    pub fn last_polled(&self, before: Timestamp) -> Result<Option<Timestamp>, HistoryError> {
        self.read(|| {
            let sql = "SELECT max(slot) FROM samples WHERE step = ? AND slot < ?";
            let slot: Option<i64> =
                self.db.query_row(sql, [FINE.step, FINE.slot(before)], |row| row.get(0))?;
            slot.map(|slot| time_of(slot * FINE.step)).transpose()
        })
    }

    /// The stretches of this time in which no node was sampled, to the nearest slot.
    pub fn gaps(
        &self,
        from: Timestamp,
        to: Timestamp,
    ) -> Result<Vec<(Timestamp, Timestamp)>, HistoryError> {
        self.read(|| {
            let sql = "SELECT min(slot) FROM samples WHERE step = ? AND slot > ?";
            let (mut next, step) = (self.db.prepare_cached(sql)?, COARSE.step);
            let (mut gaps, mut slot, last) = (Vec::new(), COARSE.slot(from) - 1, COARSE.slot(to));
            while slot < last {
                let found: Option<i64> = next.query_row([step, slot], |row| row.get(0))?;
                let found = found.unwrap_or(last).min(last);
                if found > slot + 1 {
                    gaps.push((time_of((slot + 1) * step)?.max(from), time_of(found * step)?));
                }
                slot = found;
            }
            Ok(gaps)
        })
    }
}
