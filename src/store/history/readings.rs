//! Each node's latest readings, from which counters go on, and the values that its charts show.

use jiff::{SignedDuration, Timestamp};
use rusqlite::{OptionalExtension, params};

use super::{History, HistoryError, horizon, time_of};
use crate::model::NodeName;
use crate::model::readings::{Reading, Readings};

/// Readings are kept this often, and sooner only when a counter or a state has changed.
const KEEP_EVERY: SignedDuration = SignedDuration::from_mins(15);
/// A counter that never rests is kept no more often than this.
const COUNTERS_EVERY: SignedDuration = SignedDuration::from_mins(5);
/// Of one reading. Past that, every second one of the older half is dropped.
const VALUES_KEPT: i64 = 96;

/// Whether `new` is to be kept, where `kept` was the last that was. A later round can go on from
/// either, since each holds its counts together with the place in the log that they end at.
pub(super) fn is_news(kept: &Readings, new: &Readings) -> bool {
    let waited = new.time.duration_since(kept.time).abs();
    let moved = |it: &&Reading| kept.get(&it.key).is_none_or(|old| old.total() != it.total());
    let is_telling = |it: &Reading| {
        let is_new = kept.get(&it.key).is_none_or(|old| old.shifts().is_empty());
        it.unit.is_empty() || it.is_counter && (is_new || waited >= COUNTERS_EVERY)
    };
    waited >= KEEP_EVERY
        || (&kept.boot_id, &kept.bookmarks.hung) != (&new.boot_id, &new.bookmarks.hung)
        || new.values.iter().filter(moved).any(is_telling)
}

impl History {
    fn latest_of(&self, node: Option<i64>) -> rusqlite::Result<Option<Readings>> {
        let mut select = self.db.prepare_cached("SELECT readings FROM readings WHERE node = ?")?;
        let json: Option<String> = select.query_row([node], |row| row.get(0)).optional()?;
        Ok(json.and_then(|json| serde_json::from_str(&json).ok()))
    }

    /// A reading that never changes has no values of its own.
    pub(super) fn add_readings(&self, node: &NodeName, new: &Readings) -> rusqlite::Result<()> {
        let node = self.id(node)?;
        let old = self.latest_of(Some(node))?.unwrap_or_default();
        let mut insert =
            self.db.prepare_cached("INSERT OR REPLACE INTO reading_values VALUES (?, ?, ?, ?)")?;
        let mut count = self
            .db
            .prepare_cached("SELECT count(*) FROM reading_values WHERE node = ? AND key = ?")?;
        let mut thin = self.db.prepare_cached(
            "DELETE FROM reading_values WHERE node = ?1 AND key = ?2 AND time IN (
                SELECT time FROM (
                    SELECT time, row_number() OVER (ORDER BY time) AS nth FROM reading_values
                    WHERE node = ?1 AND key = ?2)
                WHERE nth <= ?3 AND nth % 2 = 0)",
        )?;
        for reading in &new.values {
            let Some(before) = old.get(&reading.key).filter(|it| it.total() != reading.total())
            else {
                continue;
            };
            let key = self.id(&reading.key)?;
            insert.execute(params![node, key, old.time.as_millisecond(), before.total()])?;
            insert.execute(params![node, key, new.time.as_millisecond(), reading.total()])?;
            if count.query_row([node, key], |row| row.get::<_, i64>(0))? > VALUES_KEPT {
                thin.execute([node, key, VALUES_KEPT / 2])?;
            }
        }
        let json = serde_json::to_string(new).unwrap_or_default();
        let mut replace =
            self.db.prepare_cached("INSERT OR REPLACE INTO readings VALUES (?, ?)")?;
        replace.execute(params![node, json]).map(drop)
    }

    /// For each of these nodes, those that were last kept.
    pub fn latest_readings(
        &self,
        nodes: &[NodeName],
    ) -> Result<Vec<Option<Readings>>, HistoryError> {
        self.read(|| nodes.iter().map(|node| self.latest_of(self.find_id(node)?)).collect())
    }

    /// The totals at which a reading was seen before and after each change, oldest first.
    pub fn reading_values(
        &self,
        node: &NodeName,
        key: &str,
    ) -> Result<Vec<(Timestamp, f64)>, HistoryError> {
        self.read(|| {
            let mut select = self.db.prepare_cached(
                "SELECT time, value FROM reading_values WHERE node = ? AND key = ? AND time <= ? ORDER BY time",
            )?;
            let wanted = params![self.find_id(node)?, self.find_id(key)?, horizon()];
            select.query_map(wanted, |row| Ok((time_of(row.get(0)?)?, row.get(1)?)))?.collect()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::probe::facts::Masker;

    fn round(minute: i64, fan: f64, errors: f64) -> Readings {
        let reading = |key: &str, value, is_counter| Reading {
            key: key.into(),
            value,
            unit: "u".into(),
            is_counter,
            ..Reading::default()
        };
        let values = vec![reading("a/errors", errors, true), reading("b/fan", fan, false)];
        Readings {
            time: Timestamp::UNIX_EPOCH + SignedDuration::from_mins(minute),
            values,
            ..Readings::default()
        }
    }

    #[test]
    fn a_first_error_is_kept_at_once_and_a_fan_in_its_turn() {
        let news = |new| is_news(&round(0, 9.0, 0.0), &new);
        assert_eq!(
            [round(1, 8.0, 0.0), round(1, 9.0, 1.0), round(15, 9.0, 0.0)].map(news),
            [false, true, true]
        );
    }

    #[test]
    fn a_long_past_is_thinned_and_what_never_changed_takes_no_room() {
        let (folder, node) = (tempfile::tempdir().unwrap(), "n1".parse().unwrap());
        let history = History::open(&folder.path().join("history"), &Masker::default()).unwrap();
        let add = |nth: i64| history.add_readings(&node, &round(15 * nth, nth as f64, 0.0));
        history.write(|| (0..700).try_for_each(add)).unwrap();
        let values =
            Vec::from_iter(history.reading_values(&node, "b/fan").unwrap().iter().map(|it| it.1));
        assert!(
            values.len() <= 96 && values[0] < 100.0 && values.ends_with(&[698.0, 699.0]),
            "{values:?}"
        );
        assert_eq!(history.reading_values(&node, "a/errors").unwrap(), []);
        let latest = history.latest_readings(&[node, "n2".parse().unwrap()]).unwrap();
        assert_eq!(latest, [Some(round(15 * 699, 699.0, 0.0)), None]);
    }
}
