//! Opening the history file: its mode, its journal and its version.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};

use super::HistoryError;
use super::scrub::scrub;
use crate::model::file::{make_private, private_folder};
use crate::probe::facts::Masker;

/// Each brings the file from the version before to its own.
pub(super) const VERSIONS: [&str; 2] =
    [include_str!("version-1.sql"), include_str!("version-2.sql")];
pub(super) const VERSION: i64 = VERSIONS.len() as i64;

/// How long to wait for another process to finish with the file.
const PATIENCE: Duration = Duration::from_secs(10);

pub(super) fn open(path: &Path, masker: &Masker) -> Result<Connection, HistoryError> {
    if let Some(folder) = path.parent() {
        private_folder(folder).map_err(|cause| HistoryError::Folder(folder.to_owned(), cause))?;
    }
    // SQLite gives its journal the file's mode, and reports a file that cannot be made.
    // Only a new file is opened here: closing an old one would drop this process's locks on it.
    _ = File::options().write(true).create_new(true).mode(0o600).open(path);
    make_private(path);
    match connect(path, masker).map_err(|cause| HistoryError::at(path, cause))? {
        (db, VERSION) => Ok(db),
        (_, newer) => Err(HistoryError::Newer(path.to_owned(), newer)),
    }
}

/// Brings the history of the other clusters up to date too: a retired one's would keep its secrets.
/// What is wrong with one is told when it is used.
pub(super) fn upgrade_beside(path: &Path, masker: &Masker) {
    let (Some(name), Some(clusters)) = (path.file_name(), path.ancestors().nth(2)) else { return };
    let others = clusters.read_dir().into_iter().flatten().flatten().map(|it| it.path().join(name));
    others
        .filter(|other| other != path && other.is_file())
        .for_each(|other| _ = open(&other, masker));
}

/// The connection, and the version of its schema once an older one has been brought up to date.
fn connect(path: &Path, masker: &Masker) -> rusqlite::Result<(Connection, i64)> {
    let mut db = Connection::open(path)?;
    db.busy_timeout(PATIENCE)?;
    db.set_prepared_statement_cache_capacity(32);
    let version = |db: &Connection| db.pragma_query_value(None, "user_version", |row| row.get(0));
    if version(&db)? < VERSION {
        // Version 1 had a write-ahead log, which needs memory that two machines cannot share.
        // Even a local disk may be another machine's NFS home, so it is never used.
        db.pragma_update(None, "journal_mode", "DELETE")?;
        // Secrets may lie in space that is free now, or that the scrub frees.
        db.execute_batch("VACUUM; PRAGMA secure_delete = ON")?;
        let transaction = db.transaction_with_behavior(TransactionBehavior::Immediate)?;
        // Another process may have been quicker.
        let found: i64 = version(&transaction)?;
        for (schema, number) in VERSIONS.iter().zip(1..).filter(|(_, number)| *number > found) {
            transaction.execute_batch(schema)?;
            transaction.pragma_update(None, "user_version", number)?;
        }
        if found == 1 {
            scrub(&transaction, masker)?;
        }
        transaction.commit()?;
    }
    version(&db).map(|version| (db, version))
}
