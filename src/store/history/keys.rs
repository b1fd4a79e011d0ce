//! The keys that a history knows, for completing them as they are typed.

use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, OpenFlags};

use super::file::{VERSION, path_in};
use crate::model::Text;
use crate::model::readings::Readings;

/// Someone is waiting with a finger on the tab key.
const PATIENCE: Duration = Duration::from_millis(200);
/// Readings are stored whole, so only so many nodes' are opened.
const SAMPLED: i64 = 32;

/// Of the cluster with this state folder, with repeats. It changes nothing, and any failure gives none.
pub fn stored_keys(folder: &Path) -> Vec<Text> {
    let read = || {
        let db = Connection::open_with_flags(path_in(folder), OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        db.busy_timeout(PATIENCE)?;
        // An older file has yet to have its secrets masked.
        if db.query_row("PRAGMA user_version", [], |row| row.get::<_, i64>(0))? != VERSION {
            return Ok(Vec::new());
        }
        let mut names = db.prepare("SELECT name FROM names WHERE name LIKE '%/%'")?;
        let mut keys = names.query_map([], |row| row.get(0))?.collect::<Result<Vec<Text>, _>>()?;
        let mut sample = db.prepare(
            "SELECT readings FROM readings
             WHERE node IN (SELECT node FROM readings ORDER BY node * 7919 % 1009 LIMIT ?)",
        )?;
        for json in sample.query_map([SAMPLED], |row| row.get::<_, String>(0))? {
            let readings: Readings = serde_json::from_str(&json?).unwrap_or_default();
            keys.extend(readings.values.into_iter().map(|it| it.key));
        }
        Ok::<_, rusqlite::Error>(keys)
    };
    read().unwrap_or_default()
}
