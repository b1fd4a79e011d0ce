//! Saving a change to a file that people also edit.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

/// Replaces a file that people edit, whole and through any link, with the text that `edit` gives.
pub(super) fn rewrite<T>(path: &Path, edit: impl FnOnce() -> Result<(String, T)>) -> Result<T> {
    let cannot = || format!("cannot write {}", path.display());
    let target = path.canonicalize().or_else(|_| std::path::absolute(path)).with_context(cannot)?;
    let folder = target.parent().with_context(cannot)?;
    fs::create_dir_all(folder).with_context(cannot)?;
    // Two admins at once must not lose an edit. Some network file systems cannot lock.
    let turn = File::open(folder).with_context(cannot)?;
    let _ = turn.lock();
    let (text, result) = edit()?;
    replace(&target, folder, &text).with_context(cannot)?;
    Ok(result)
}

fn replace(target: &Path, folder: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    let mode = fs::metadata(target).map_or(Permissions::from_mode(0o644), |old| old.permissions());
    file.as_file().set_permissions(mode)?;
    file.as_file().sync_all()?;
    file.persist(target).map(drop).map_err(|error| error.error)
}
