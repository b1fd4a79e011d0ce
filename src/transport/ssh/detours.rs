//! Hosts where the built-in client connected and failed, and ssh then got in.
//!
//! sshd holds even a connection that ends before its login against our address. A note on disk
//! spares the host that failure in the commands that follow.

use std::fs;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::time::Duration;

use super::config::SshSettings;
use crate::model::file::{private_folder, replace_input};
use crate::model::text::sha256;

const KEPT: Duration = Duration::from_secs(3600);

/// Until it is given a folder, it keeps nothing.
#[derive(Default)]
pub struct Detours(pub OnceLock<PathBuf>);

impl Detours {
    fn note(&self, settings: &SshSettings) -> Option<PathBuf> {
        // In a team's folder, each member has keys of their own.
        let login = format!("{} {}", rustix::process::getuid().as_raw(), settings.address());
        Some(self.0.get()?.join(&sha256(login.as_bytes())[..32]))
    }

    /// Why the built-in client failed there, if it did so lately.
    pub fn recall(&self, settings: &SshSettings) -> Option<String> {
        let note = self.note(settings)?;
        if note.metadata().ok()?.modified().ok()?.elapsed().is_ok_and(|age| age < KEPT) {
            return fs::read_to_string(note).ok().filter(|why| !why.is_empty());
        }
        let _ = fs::remove_file(note);
        None
    }

    /// Without the note the next command only tries again, so a failure here is not reported.
    pub fn keep(&self, settings: &SshSettings, why: &str) {
        if let Some((folder, note)) = self.0.get().zip(self.note(settings)) {
            let _ =
                private_folder(folder).and_then(|()| replace_input(&note, 0o600, why.as_bytes()));
        }
    }
}
