//! What nodes showed before now, in one SQLite file for each cluster.
//!
//! Every write is a transaction: a killed process loses its last seconds and nothing else, and
//! several processes, on one machine or more, take turns. Nothing expires by the clock.

mod clock;
mod facts;
mod file;
mod heat;
mod keys;
mod metrics;
mod problems;
mod readings;
mod recorder;
mod sample;
mod scrub;
#[cfg(test)]
mod size_tests;
#[cfg(test)]
mod tests;
mod told;
mod verdicts;

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use rusqlite::{Connection, ErrorCode, OptionalExtension, Transaction, TransactionBehavior};
use rustc_hash::FxHashMap;

use crate::model::Text;
pub use crate::model::facts::FactChange;
use crate::probe::facts::Masker;
pub use facts::CHANGES_OF_A_KEY;
use file::VERSION;
pub use heat::thin;
pub use keys::stored_keys;
pub use recorder::Recorder;
pub use sample::{CoreSample, Sample};
pub use told::{Heard, ToldRecord};
pub use verdicts::VERDICTS_KEPT;

/// How far ahead another machine's clock may be before what it stored is taken for the future.
const CLOCK_SLACK: SignedDuration = SignedDuration::from_mins(5);

/// Why history could not be opened, read or saved.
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
    #[error("another process is holding {0}; end it if it is stopped, or is an older Kilter")]
    Busy(PathBuf),
    #[error("the disk is too slow for history, so some samples were dropped")]
    Behind,
}

impl HistoryError {
    fn at(path: &Path, cause: rusqlite::Error) -> Self {
        match cause.sqlite_error_code() {
            Some(ErrorCode::DatabaseCorrupt | ErrorCode::NotADatabase) | None => {
                Self::Damaged(path.to_owned(), cause)
            }
            Some(ErrorCode::DatabaseBusy) => Self::Busy(path.to_owned()),
            Some(_) => Self::Unusable(path.to_owned(), cause),
        }
    }
}

/// A connection to the file, with the names that it stores as numbers.
pub struct History {
    path: PathBuf,
    db: Connection,
    masker: Masker,
    ids: RefCell<FxHashMap<Text, i64>>,
    names: RefCell<FxHashMap<i64, Text>>,
}

impl History {
    fn open(path: &Path, masker: &Masker) -> Result<Self, HistoryError> {
        let db = file::open(path, masker)?;
        Ok(Self {
            path: path.to_owned(),
            db,
            masker: masker.clone(),
            ids: RefCell::default(),
            names: RefCell::default(),
        })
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

/// Anything later was stored under a wrong clock, or is being read under one. It is kept, unseen.
fn horizon() -> i64 {
    (Timestamp::now() + CLOCK_SLACK).as_millisecond()
}

fn time_of(milliseconds: i64) -> rusqlite::Result<Timestamp> {
    Timestamp::from_millisecond(milliseconds)
        .map_err(|_| rusqlite::Error::IntegralValueOutOfRange(0, milliseconds))
}
