//! Writing files, so that a failure or a slip of the user's costs no old one.

use std::collections::BTreeSet;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{FileExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use tempfile::{Builder, NamedTempFile};

use super::state::{admit_team, team_of};
use crate::model::lock;

/// The files that this process has taken as input. They are noted where files are opened, so that
/// one which another file names is covered too. Paths, since a deleted file's inode is used again.
static INPUTS: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().filter(Metadata::is_file).map(|about| (about.dev(), about.ino()))
}

pub fn note_input(path: &Path) {
    lock(&INPUTS).insert(path.to_owned());
}

pub fn inputs() -> Vec<PathBuf> {
    lock(&INPUTS).iter().cloned().collect()
}

/// For a process that goes on after a command has ended.
pub fn forget_inputs_but(kept: Vec<PathBuf>) {
    *lock(&INPUTS) = kept.into_iter().collect();
}

pub fn refuse_input(path: &Path) -> io::Result<()> {
    let is_input = |file| lock(&INPUTS).iter().any(|input| identity(input) == Some(file));
    match identity(path).is_some_and(is_input) {
        true => Err(io::Error::other("it is one of this command's inputs; name another file")),
        false => Ok(()),
    }
}

/// A descriptor that the shell has opened, perhaps to append to a file.
fn is_stream(path: &Path) -> bool {
    ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc/self/fd"].iter().any(|it| path.starts_with(it))
}

/// Whether writing here would take the place of something.
pub fn has_contents(path: &Path) -> bool {
    !is_stream(path) && fs::metadata(path).is_ok_and(|about| about.is_file() && about.len() > 0)
}

/// Writes a command's output, as [`replace_input`] does, unless the file is one of its inputs.
pub fn replace(path: &Path, mode: u32, contents: &[u8]) -> io::Result<()> {
    refuse_input(path)?;
    replace_input(path, mode, contents)
}

/// Replaces a file through any link, so that a reader sees the old one or the new. It keeps its
/// mode, and a new one gets `mode` less the umask. Where a new file would not be the same to others (a pipe or
/// descriptor, a hard link, someone else's file), the old one is written over.
pub fn replace_input(path: &Path, mode: u32, contents: &[u8]) -> io::Result<()> {
    let target = path.canonicalize().or_else(|_| std::path::absolute(path))?;
    let old = fs::symlink_metadata(&target).ok();
    let stands_in = |new: &NamedTempFile| {
        let owner = new.as_file().metadata().map(|new| (new.uid(), new.gid())).ok();
        let is_alike = |old: &Metadata| {
            // In a team's folder it does not matter which member owns a file.
            let is_teams = team_of(path) == Some(old.gid()) && old.mode() & 0o060 == 0o060;
            let is_same = |(user, group)| group == old.gid() && (is_teams || user == old.uid());
            old.is_file() && old.nlink() == 1 && owner.is_some_and(is_same)
        };
        old.as_ref().is_none_or(is_alike) && !path.starts_with("/dev") && !path.starts_with("/proc")
    };
    // Until it is whole, a copy of an old file is nobody else's to read.
    let at_first = Permissions::from_mode(if old.is_some() { 0o600 } else { mode });
    let create = |folder| Builder::new().permissions(at_first).tempfile_in(folder).ok();
    let Some(mut new) = target.parent().and_then(create).filter(stands_in) else {
        return write_over(path, mode, contents);
    };
    new.write_all(contents)?;
    match old {
        Some(old) => new.as_file().set_permissions(old.permissions())?,
        None => admit_team(new.as_file(), path)?,
    }
    new.as_file().sync_all()?;
    Ok(new.persist(target).map(drop)?)
}

/// What the file grows by goes in first, so that a full disk leaves the old text as it was.
fn write_over(path: &Path, mode: u32, contents: &[u8]) -> io::Result<()> {
    let mut file = File::options();
    let mut file = file.write(true).append(is_stream(path)).create(true).mode(mode).open(path)?;
    let old = file.metadata()?;
    if !old.is_file() || is_stream(path) {
        return file.write_all(contents);
    }
    let growth = contents.get(old.len() as usize..).unwrap_or_default();
    file.write_all_at(growth, old.len()).inspect_err(|_| _ = file.set_len(old.len()))?;
    file.write_all(contents)?;
    file.set_len(contents.len() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_that_has_the_inode_of_a_former_input_is_no_input() {
        let folder = tempfile::tempdir().unwrap();
        let (input, output) = (folder.path().join("input"), folder.path().join("output"));
        fs::write(&input, "old").unwrap();
        note_input(&input);
        fs::hard_link(&input, &output).unwrap();
        assert!(replace(&output, 0o600, b"new").is_err());
        fs::remove_file(&input).unwrap();
        replace(&output, 0o600, b"new").unwrap();
    }

    #[test]
    fn a_reader_of_a_replaced_file_keeps_all_of_the_old_one() {
        let folder = tempfile::tempdir().unwrap();
        let (path, link) = (folder.path().join("plan"), folder.path().join("link"));
        replace(&path, 0o600, b"old").unwrap();
        std::os::unix::fs::symlink(&path, &link).unwrap();
        let reader = File::open(&path).unwrap();
        replace(&link, 0o644, b"new").unwrap();
        assert_eq!(io::read_to_string(reader).unwrap(), "old");
        assert_eq!(fs::read_to_string(&path).unwrap(), "new");
        assert_eq!(fs::metadata(&path).unwrap().permissions().mode() & 0o777, 0o600);

        fs::remove_file(&path).unwrap();
        replace(&link, 0o600, b"through a dangling link").unwrap();
        let twin = folder.path().join("twin");
        fs::hard_link(&path, &twin).unwrap();
        replace(&path, 0o600, b"both").unwrap();
        assert_eq!(fs::read_to_string(&twin).unwrap(), "both");
        replace(&path, 0o600, b"both, and longer").unwrap();
        assert_eq!(fs::read_to_string(&twin).unwrap(), "both, and longer");
    }
}
