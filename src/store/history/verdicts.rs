//! Admins' verdicts on findings, each with its evidence.

use rusqlite::params;

use super::{History, HistoryError};
use crate::drift::habits::{AdminVerdict, Grounds};

/// The newest so many are kept, and as many plans that were never applied.
pub const VERDICTS_KEPT: i64 = 1000;

/// A verdict with its row, by which it is later updated.
pub struct StoredVerdict {
    pub id: i64,
    pub verdict: AdminVerdict,
}

fn json(value: &impl serde::Serialize) -> rusqlite::Result<String> {
    serde_json::to_string(value)
        .map_err(|error| rusqlite::Error::ToSqlConversionFailure(error.into()))
}

impl History {
    /// Oldest first. One that a later Kilter wrote in other words is passed over.
    pub fn verdicts(&self) -> Result<Vec<StoredVerdict>, HistoryError> {
        self.read(|| self.select_verdicts())
    }

    fn select_verdicts(&self) -> rusqlite::Result<Vec<StoredVerdict>> {
        let mut select =
            self.db.prepare_cached("SELECT id, verdict FROM verdicts ORDER BY time, id")?;
        let rows = select.query_map([], |row| {
            let (id, text): (_, String) = (row.get(0)?, row.get(1)?);
            Ok(serde_json::from_str(&text).ok().map(|verdict| StoredVerdict { id, verdict }))
        })?;
        rows.filter_map(Result::transpose).collect()
    }

    /// A finding that no model made has none.
    pub fn grounds(&self, id: i64) -> Result<Option<Grounds>, HistoryError> {
        self.read(|| {
            let mut select =
                self.db.prepare_cached("SELECT evidence FROM verdicts WHERE id = ?")?;
            let text = select.query_map([id], |row| row.get::<_, String>(0))?.next().transpose()?;
            Ok(text.and_then(|text| serde_json::from_str(&text).ok()))
        })
    }

    /// Leaves out those that another process has added meanwhile.
    pub fn add_verdicts(
        &self,
        verdicts: &[(AdminVerdict, Option<Grounds>)],
    ) -> Result<(), HistoryError> {
        self.write(|| {
            let known = self.select_verdicts()?;
            let mut insert = self.db.prepare_cached("INSERT INTO verdicts VALUES (NULL, ?, ?, ?, ?)")?;
            for (verdict, grounds) in verdicts {
                if verdict.is_news(known.iter().map(|it| &it.verdict)) {
                    let (time, is_ruled) = (verdict.time.as_millisecond(), verdict.ruling.is_fault().is_some());
                    insert.execute(params![time, is_ruled, json(verdict)?, json(grounds)?])?;
                }
            }
            let mut trim = self.db.prepare_cached(
                "DELETE FROM verdicts WHERE id IN (
                    SELECT id FROM verdicts WHERE ruled = ? ORDER BY time DESC, id DESC LIMIT -1 OFFSET ?)",
            )?;
            [true, false].iter().try_for_each(|ruled| trim.execute(params![ruled, VERDICTS_KEPT]).map(drop))
        })
    }

    /// Hands `revise` each verdict, newest first, and saves it if it says that it changed.
    pub fn revise_verdicts(
        &self,
        mut revise: impl FnMut(&mut AdminVerdict) -> bool,
    ) -> Result<(), HistoryError> {
        self.write(|| {
            let mut update = self.db.prepare_cached(
                "UPDATE verdicts SET time = ?, ruled = ?, verdict = ? WHERE id = ?",
            )?;
            for StoredVerdict { id, mut verdict } in self.select_verdicts()?.into_iter().rev() {
                if revise(&mut verdict) {
                    let (time, is_ruled) =
                        (verdict.time.as_millisecond(), verdict.ruling.is_fault().is_some());
                    update.execute(params![time, is_ruled, json(&verdict)?, id])?;
                }
            }
            Ok(())
        })
    }
}
