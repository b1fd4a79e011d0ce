//! The file that a recording is written to.
//!
//! It can be read as it grows, so it has its name from the start. A file that had that name waits
//! beside it until the new one is known to be worth more.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::write_header;
use crate::model::file::{has_contents, make_private, refuse_input};

/// A new recording, and the old file that it replaces once it has something to show.
pub struct RecordingFile {
    file: File,
    /// The file's real path, and where the old one waits.
    old: Option<(PathBuf, PathBuf)>,
}

/// A name that is free, so that what an earlier, killed run left there is not lost either.
fn beside(path: &Path, ending: &str) -> PathBuf {
    let mut name = path.with_added_extension(ending);
    while name.exists() {
        name.add_extension(ending);
    }
    name
}

impl RecordingFile {
    pub fn create(path: &Path) -> io::Result<Self> {
        refuse_input(path)?;
        let open = |path: &Path| File::options().append(true).create(true).mode(0o600).open(path);
        let mut output = Self { file: open(path)?, old: None };
        if has_contents(path) {
            let (path, permissions) = (path.canonicalize()?, output.file.metadata()?.permissions());
            let aside = beside(&path, "old");
            fs::rename(&path, &aside).map_err(|why| {
                io::Error::other(format!(
                    "the old file cannot wait beside it ({why}); empty it first"
                ))
            })?;
            output.old = Some((path.clone(), aside));
            output.file = open(&path)?;
            _ = output.file.set_permissions(permissions);
            make_private(&path);
        }
        write_header(&mut output.file)?;
        Ok(output)
    }

    /// Only whole lines.
    pub fn append(&mut self, lines: &[u8]) -> io::Result<()> {
        self.file.write_all(lines)
    }

    /// Lets the old file go.
    pub fn keep(mut self) -> io::Result<()> {
        if self.old.is_some() {
            self.file.sync_all()?;
        }
        self.old.take().map_or(Ok(()), |(_, aside)| fs::remove_file(aside))
    }

    /// Gives the old file its name back, and says where the new lines are then.
    pub fn set_aside(&mut self) -> Option<PathBuf> {
        let (path, aside) = self.old.take()?;
        let partial = beside(&path, "partial");
        let moved = fs::rename(&path, &partial);
        fs::rename(aside, path).and(moved).ok().map(|()| partial)
    }

    pub fn replaces_a_file(&self) -> bool {
        self.old.is_some()
    }
}

impl Drop for RecordingFile {
    fn drop(&mut self) {
        if let Some((path, aside)) = self.old.take() {
            _ = fs::rename(aside, path);
        }
    }
}
