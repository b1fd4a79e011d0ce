//! Measurements of performance. They are rare, so each series keeps its newest values however old.

use jiff::Timestamp;
use rusqlite::params;

use super::{History, HistoryError, horizon, time_of};
use crate::model::NodeName;
use crate::model::fleet::Metrics;

/// For each node and metric.
pub const VALUES_KEPT: i64 = 500;

impl History {
    pub(super) fn add_metrics(
        &self,
        all: &[(NodeName, Timestamp, Metrics)],
    ) -> rusqlite::Result<()> {
        let mut insert =
            self.db.prepare_cached("INSERT OR REPLACE INTO metrics VALUES (?, ?, ?, ?)")?;
        let mut trim = self.db.prepare_cached(
            "DELETE FROM metrics WHERE node = ?1 AND name = ?2 AND time <= (
                SELECT time FROM metrics WHERE node = ?1 AND name = ?2 AND time <= ?4
                ORDER BY time DESC LIMIT 1 OFFSET ?3)",
        )?;
        for (node, time, metrics) in all {
            for (name, value) in metrics.iter().filter(|(_, value)| value.is_finite()) {
                let (node, name) = (self.id(node)?, self.id(name)?);
                insert.execute(params![node, name, time.as_millisecond(), value])?;
                trim.execute([node, name, VALUES_KEPT, time.as_millisecond()])?;
            }
        }
        Ok(())
    }

    /// Oldest first.
    pub fn metric(
        &self,
        node: &NodeName,
        name: &str,
        since: Timestamp,
    ) -> Result<Vec<(Timestamp, f64)>, HistoryError> {
        self.read(|| {
            let mut select = self.db.prepare_cached(
                "SELECT time, value FROM metrics WHERE node = ? AND name = ? AND time BETWEEN ? AND ?
                 ORDER BY time",
            )?;
            let wanted = params![self.find_id(node)?, self.find_id(name)?, since.as_millisecond(), horizon()];
            select.query_map(wanted, |row| Ok((time_of(row.get(0)?)?, row.get(1)?)))?.collect()
        })
    }
}
