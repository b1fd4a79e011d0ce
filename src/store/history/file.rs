//! Opening the history file: its mode, its journal and its version.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rusqlite::{Connection, TransactionBehavior};

use super::HistoryError;
use super::scrub::scrub;
use crate::model::file::{make_private, private_file, private_folder};
use crate::probe::facts::Masker;

/// Each brings the file from the version before to its own.
pub(super) const VERSIONS: [&str; 3] =
    [include_str!("version-1.sql"), include_str!("version-2.sql"), include_str!("version-3.sql")];
pub(super) const VERSION: i64 = VERSIONS.len() as i64;

/// How long to wait for another process to finish with the file.
const PATIENCE: Duration = Duration::from_secs(10);

const SHARED: &str = "history.sqlite";

/// Options of NFS and Lustre under which a lock keeps out no other machine.
const LOCAL_LOCKS: [&str; 3] = ["local_lock=all", "local_lock=posix", "localflock"];

/// Where machines cannot take turns with one file, each has its own.
pub(super) fn path_in(folder: &Path) -> PathBuf {
    let device = folder.ancestors().find_map(|it| it.metadata().ok()).map(|about| about.dev());
    let mounts = std::fs::read("/proc/self/mountinfo").unwrap_or_default();
    if device.is_some_and(|device| has_local_locks(&String::from_utf8_lossy(&mounts), device)) {
        let machine = rustix::system::uname().nodename().to_string_lossy().into_owned();
        return folder.join(format!("history-{machine}.sqlite"));
    }
    folder.join(SHARED)
}

fn has_local_locks(mountinfo: &str, device: u64) -> bool {
    let device = format!("{}:{}", rustix::fs::major(device), rustix::fs::minor(device));
    let mounts = mountinfo.lines().filter(|mount| mount.split(' ').nth(2) == Some(&device));
    mounts.flat_map(|mount| mount.split([' ', ','])).any(|option| LOCAL_LOCKS.contains(&option))
}

pub(super) fn exists(path: &Path) -> bool {
    path.exists() || path.with_file_name(SHARED).exists()
}

/// A machine's own file begins as a copy of the shared one.
fn inherit(path: &Path, masker: &Masker) -> Result<(), HistoryError> {
    let shared = path.with_file_name(SHARED);
    if !path.exists() && shared.exists() {
        let shared = open(&shared, masker)?;
        _ = private_file(path);
        shared.execute("VACUUM INTO ?", [path.to_string_lossy()]).map_err(|cause| {
            _ = path.metadata().map(|it| it.len() == 0 && std::fs::remove_file(path).is_ok());
            HistoryError::at(path, cause)
        })?;
    }
    Ok(())
}

pub(super) fn open(path: &Path, masker: &Masker) -> Result<Connection, HistoryError> {
    if let Some(folder) = path.parent() {
        private_folder(folder).map_err(|cause| HistoryError::Folder(folder.to_owned(), cause))?;
    }
    inherit(path, masker)?;
    // SQLite gives its journal the file's mode, and reports a file that cannot be made.
    // Only a new file is opened here: closing an old one would drop this process's locks on it.
    _ = private_file(path);
    make_private(path);
    match connect(path, masker).map_err(|cause| HistoryError::at(path, cause))? {
        (db, VERSION) => Ok(db),
        (_, newer) => Err(HistoryError::Newer(path.to_owned(), newer)),
    }
}

/// Brings the history of the other clusters up to date too: a retired one's would keep its secrets.
/// What is wrong with one is told when it is used.
pub(super) fn upgrade_beside(path: &Path, masker: &Masker) {
    let Some(clusters) = path.ancestors().nth(2) else { return };
    let others =
        clusters.read_dir().into_iter().flatten().flatten().map(|it| it.path().join(SHARED));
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_mount_whose_locks_stay_on_this_machine_gets_a_file_for_each() {
        let mounts = "\
            40 1 0:51 / /home rw - nfs4 head:/home rw,vers=4.2,local_lock=none\n\
            41 1 0:52 / /old rw - nfs head:/old rw,vers=3,nolock,local_lock=all,addr=10.0.0.1\n\
            42 1 0:53 / /work rw - lustre 10.0.0.2@tcp:/work rw,localflock\n";
        let found = [51, 52, 53].map(|it| has_local_locks(mounts, rustix::fs::makedev(0, it)));
        assert_eq!(found, [false, true, true]);
    }

    #[test]
    fn a_machines_own_file_begins_with_what_was_shared() {
        let (folder, masker) = (tempfile::tempdir().unwrap(), Masker::default());
        let shared = open(&folder.path().join(SHARED), &masker).unwrap();
        shared.execute("INSERT INTO names VALUES (7, 'cn1')", []).unwrap();
        let own = open(&folder.path().join("history-login1.sqlite"), &masker).unwrap();
        assert_eq!(own.query_row("SELECT id FROM names", [], |row| row.get(0)), Ok(7));
    }
}
