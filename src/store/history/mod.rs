//! What nodes showed before now, in one SQLite file for each cluster.
//!
//! Every write is a transaction in WAL mode: a killed process loses its last seconds and nothing
//! else, and several processes may read and write at once.

mod facts;
mod heat;
mod metrics;
mod recorder;
mod sample;
#[cfg(test)]
mod size_tests;
#[cfg(test)]
mod tests;

use std::cell::RefCell;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior};
use rustc_hash::FxHashMap;

use crate::model::Text;
pub use crate::model::facts::FactChange;
pub use heat::thin;
pub use recorder::Recorder;
pub use sample::{CoreSample, Sample};

const VERSION: i64 = 1;

/// How long to wait for another process to finish its write.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("cannot create {0}: {1}; name another state directory with --state")]
    Folder(PathBuf, std::io::Error),
    #[error("{0} is history of version {1}, and this Kilter reads up to {VERSION}; upgrade Kilter")]
    Newer(PathBuf, i64),
    #[error("{0} is damaged ({1}); move it away, and history will start afresh")]
    Damaged(PathBuf, rusqlite::Error),
    #[error("cannot use {0}: {1}; check its disk and permissions, or use --state")]
    Unusable(PathBuf, rusqlite::Error),
    #[error("the disk is too slow for history, so some samples were dropped")]
    Behind,
}

impl HistoryError {
    fn at(path: &Path, cause: rusqlite::Error) -> Self {
        match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
                Self::Damaged(path.to_owned(), cause)
            }
            Some(_) => Self::Unusable(path.to_owned(), cause),
        }
    }
}

pub struct History {
    path: PathBuf,
    db: Connection,
    ids: RefCell<FxHashMap<Text, i64>>,
    names: RefCell<FxHashMap<i64, Text>>,
}

impl History {
    fn open(path: &Path) -> Result<Self, HistoryError> {
        if let Some(folder) = path.parent() {
            std::fs::create_dir_all(folder)
                .map_err(|cause| HistoryError::Folder(folder.to_owned(), cause))?;
        }
        let (db, version) = connect(path).map_err(|cause| HistoryError::at(path, cause))?;
        if version > VERSION {
            return Err(HistoryError::Newer(path.to_owned(), version));
        }
        Ok(Self { path: path.to_owned(), db, ids: RefCell::default(), names: RefCell::default() })
    }

    /// Runs `work` on one consistent view.
    fn read<T>(&self, work: impl FnOnce() -> rusqlite::Result<T>) -> Result<T, HistoryError> {
        self.transaction(TransactionBehavior::Deferred, work)
    }

    fn write(&self, work: impl FnOnce() -> rusqlite::Result<()>) -> Result<(), HistoryError> {
        self.transaction(TransactionBehavior::Immediate, work)
    }

    fn transaction<T>(
        &self,
        behavior: TransactionBehavior,
        work: impl FnOnce() -> rusqlite::Result<T>,
    ) -> Result<T, HistoryError> {
        let done = Transaction::new_unchecked(&self.db, behavior)
            .and_then(|transaction| work().and_then(|value| transaction.commit().map(|()| value)));
        done.map_err(|cause| {
            // Ids that were rolled back may be given to other names.
            self.ids.take();
            self.names.take();
            HistoryError::at(&self.path, cause)
        })
    }

    fn find_id(&self, name: &str) -> rusqlite::Result<Option<i64>> {
        if let Some(&id) = self.ids.borrow().get(name) {
            return Ok(Some(id));
        }
        let mut select = self.db.prepare_cached("SELECT id FROM names WHERE name = ?")?;
        let id = select.query_row([name], |row| row.get(0)).optional()?;
        self.ids.borrow_mut().extend(id.map(|id| (name.into(), id)));
        Ok(id)
    }

    /// Only within a write.
    fn id(&self, name: &str) -> rusqlite::Result<i64> {
        match self.find_id(name)? {
            Some(id) => Ok(id),
            None => self.db.prepare_cached("INSERT INTO names (name) VALUES (?)")?.insert([name]),
        }
    }

    fn name(&self, id: i64) -> rusqlite::Result<Text> {
        if let Some(name) = self.names.borrow().get(&id) {
            return Ok(name.clone());
        }
        let mut select = self.db.prepare_cached("SELECT name FROM names WHERE id = ?")?;
        let name: Text = select.query_row([id], |row| row.get(0))?;
        self.names.borrow_mut().insert(id, name.clone());
        Ok(name)
    }
}

/// The connection, and the version of its schema. A new file gets the schema.
fn connect(path: &Path) -> rusqlite::Result<(Connection, i64)> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(PATIENCE)?;
    db.set_prepared_statement_cache_capacity(32);
    db.execute_batch("PRAGMA synchronous = NORMAL; PRAGMA journal_size_limit = 8000000")?;
    let version = |db: &Connection| db.pragma_query_value(None, "user_version", |row| row.get(0));
    if version(&db)? == 0 {
        use_wal(&db)?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have been quicker.
        if version(&transaction)? == 0 {
            transaction.execute_batch(include_str!("schema.sql"))?;
            transaction.pragma_update(None, "user_version", VERSION)?;
        }
        transaction.commit()?;
    }
    version(&db).map(|version| (db, version))
}

/// When two processes switch at once, SQLite fails one of them without waiting, to avoid a deadlock.
fn use_wal(db: &Connection) -> rusqlite::Result<()> {
    let switch = || db.pragma_update(None, "journal_mode", "WAL");
    for _ in 0..2 {
        match switch() {
            Err(error) if error.sqlite_error_code() == Some(ErrorCode::DatabaseBusy) => {
                std::thread::sleep(Duration::from_millis(100));
            }
            done => return done,
        }
    }
    switch()
}

fn time_of(milliseconds: i64) -> rusqlite::Result<Timestamp> {
    Timestamp::from_millisecond(milliseconds)
        .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(0, milliseconds))
}
