//! Who may use what Kilter keeps: its user alone or, in a team's state folder, that folder's group.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{
    DirBuilderExt, FileTypeExt, MetadataExt, OpenOptionsExt, PermissionsExt, chown, fchown,
};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::{Mode, OFlags};
use tempfile::NamedTempFile;

use crate::model::lock;

/// The state folders that belong to a team, each with its group.
static TEAMS: Mutex<Vec<(PathBuf, u32)>> = Mutex::new(Vec::new());

/// A state folder is a team's if its group may write to it and others may not. What lies above it
/// does not count: a project's folder is often open to users who are no admins.
pub fn note_state_folder(path: &Path) {
    let about = fs::metadata(path).ok().filter(|about| about.mode() & 0o032 == 0o030);
    let mut teams = lock(&TEAMS);
    teams.retain(|(known, _)| known != path);
    teams.extend(about.map(|about| (path.to_owned(), about.gid())));
}

/// The group that shares this path, if one does.
pub(super) fn team_of(path: &Path) -> Option<u32> {
    lock(&TEAMS).iter().find(|(folder, _)| path.starts_with(folder)).map(|(_, group)| *group)
}

/// Opens to the team, whatever the umask, a file or folder that was just made at `path`. Nothing
/// older is ever opened, since it may be a link that another member has put there.
pub(super) fn admit_team(new: &File, path: &Path) -> io::Result<()> {
    let Some(group) = team_of(path) else { return Ok(()) };
    let about = new.metadata()?;
    // One who is not in the group must not open it to a group of their own.
    if about.gid() != group && fchown(new, None, Some(group)).is_err() {
        return Ok(());
    }
    new.set_permissions(Permissions::from_mode(if about.is_dir() { 0o2770 } else { 0o660 }))
}

/// Makes a folder, and those above it, for this user or team alone.
pub fn private_folder(path: &Path) -> io::Result<()> {
    let missing = path.ancestors().take_while(|it| !it.as_os_str().is_empty() && !it.is_dir());
    for folder in Vec::from_iter(missing).into_iter().rev() {
        match DirBuilder::new().mode(0o700).create(folder) {
            Ok(()) => {
                let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
                admit_team(&rustix::fs::open(folder, flags, Mode::empty())?.into(), folder)?;
            }
            Err(_) if folder.is_dir() => {}
            Err(error) => return Err(error),
        }
    }
    make_private(path);
    Ok(())
}

/// Makes a file for this user or team alone. It is an error if there is one.
pub fn private_file(path: &Path) -> io::Result<File> {
    let file = File::options().read(true).write(true).create_new(true).mode(0o600).open(path)?;
    admit_team(&file, path).map(|()| file)
}

/// A file for this user or team alone, to be given its name once it is whole. Makes the folder too.
pub fn private_draft(folder: &Path) -> io::Result<NamedTempFile> {
    private_folder(folder)?;
    let draft = NamedTempFile::new_in(folder)?;
    admit_team(draft.as_file(), folder).map(|()| draft)
}

/// Stores a file for this user or team, all of it or none, so that it outlasts a crash.
pub fn store_whole(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let folder = path.parent().ok_or(io::ErrorKind::InvalidInput)?;
    let draft = private_draft(folder)?;
    let mut out = BufWriter::new(draft.as_file());
    write(&mut out)?;
    out.into_inner()?.sync_all()?;
    draft.persist(path)?;
    File::open(folder)?.sync_all()
}

/// Opens a file to be locked, which is made for this user or team if it is new.
pub fn lock_file(path: &Path) -> io::Result<File> {
    drop(private_file(path));
    File::options().append(true).open(path)
}

/// Gives a socket that was just bound to this user or team alone, whatever the umask.
pub fn private_socket(path: &Path) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let socket = File::from(rustix::fs::open(path, flags, Mode::empty())?);
    if !socket.metadata()?.file_type().is_socket() {
        return Err(io::ErrorKind::AlreadyExists.into());
    }
    // A socket's file cannot be opened, and this name cannot be made to lead elsewhere.
    let same = format!("/proc/self/fd/{}", socket.as_raw_fd());
    let is_shared = team_of(path).is_some_and(|group| chown(&same, None, Some(group)).is_ok());
    fs::set_permissions(&same, Permissions::from_mode(if is_shared { 0o660 } else { 0o600 }))
}

/// Closes one's own file or folder to others. A group that may write to it was let in on purpose.
pub fn make_private(path: &Path) {
    let Ok(mode) = fs::metadata(path).map(|about| about.mode()) else { return };
    let others = if mode & 0o020 == 0 { 0o077 } else { 0o007 };
    if mode & others != 0 {
        _ = fs::set_permissions(path, Permissions::from_mode(mode & !others));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Of a folder and a file made in `state`, under a folder with this mode.
    fn modes(outer_mode: u32, state: &str) -> [u32; 2] {
        let outer = tempfile::tempdir().unwrap();
        fs::set_permissions(&outer, Permissions::from_mode(outer_mode)).unwrap();
        let state = outer.path().join(state);
        note_state_folder(&state);
        let draft = private_draft(&state.join("clusters/a")).unwrap();
        [&*state.join("clusters"), draft.path()].map(|it| it.metadata().unwrap().mode() & 0o777)
    }

    #[test]
    fn only_a_state_folder_that_its_group_may_write_to_is_shared() {
        for mode in [0o2770, 0o770, 0o2775] {
            assert_eq!(modes(mode, ""), [0o770, 0o660], "{mode:o}");
        }
        for (mode, state) in [(0o700, ""), (0o2750, ""), (0o1777, ""), (0o2770, "own")] {
            assert_eq!(modes(mode, state), [0o700, 0o600], "{mode:o}");
        }
    }
}
