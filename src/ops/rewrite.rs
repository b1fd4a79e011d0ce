//! Saving a change to a file that people also edit.

use std::fs::{self, File};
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
    crate::model::file::replace_input(&target, 0o666, text.as_bytes()).with_context(cannot)?;
    Ok(result)
}
