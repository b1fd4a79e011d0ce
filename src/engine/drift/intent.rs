//! Where the intent file is, and writing to it.

use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use jiff::Timestamp;

use crate::drift::intent::{Declaration, Intent};
use crate::engine::Engine;
use crate::engine::settings::{Settings, config_folder};
use crate::model::finding::Finding;
use crate::model::{Text, TextFile};
use crate::plan::OriginKind;

const NAME: &str = "intent.toml";

pub struct IntentFile {
    path: PathBuf,
    /// A file that was named must exist to be read: a slip in its name would drop every intention.
    named: bool,
}

impl IntentFile {
    /// The one for real nodes, live or recorded.
    pub fn of_site(settings: &Settings) -> Result<Self> {
        Ok(match &settings.intent {
            Some(path) => Self { path: path.clone(), named: true },
            None => Self { path: config_folder()?.join(NAME), named: false },
        })
    }

    fn text(&self, must_exist: bool) -> Result<TextFile> {
        Ok(match must_exist || self.path.exists() {
            true => TextFile::read(&self.path)?,
            false => TextFile::new(self.path.display().to_string(), ""),
        })
    }

    pub(super) fn read(&self, now: Timestamp) -> Result<Intent> {
        Ok(Intent::read(&self.text(self.named)?, now)?)
    }

    /// Writes an entry, and returns its place. The file is replaced whole, through any link.
    pub fn declare(&self, declaration: &Declaration) -> Result<String> {
        let cannot = || format!("cannot write {}", self.path.display());
        let target = self.path.canonicalize().or_else(|_| std::path::absolute(&self.path));
        let target = target.with_context(cannot)?;
        let folder = target.parent().with_context(cannot)?;
        fs::create_dir_all(folder).with_context(cannot)?;
        // Two admins at once must not lose an entry. Some network file systems cannot lock.
        let turn = File::open(folder).with_context(cannot)?;
        let _ = turn.lock();
        let (text, place) = declaration.written_into(&self.text(false)?)?;
        replace(&target, folder, &text).with_context(cannot)?;
        Ok(place)
    }
}

fn replace(target: &Path, folder: &Path, text: &str) -> io::Result<()> {
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    let mode = fs::metadata(target).map_or(Permissions::from_mode(0o644), |old| old.permissions());
    file.as_file().set_permissions(mode)?;
    file.as_file().sync_all()?;
    file.persist(target).map(drop).map_err(|error| error.error)
}

impl Engine {
    pub fn intent_file(&self) -> Result<IntentFile> {
        match self.origin.kind == OriginKind::Demo && self.settings.intent.is_none() {
            true => Ok(IntentFile { path: self.state.join(NAME), named: false }),
            false => IntentFile::of_site(&self.settings),
        }
    }

    /// Accepts a finding as it stands, and returns the entry's place. No node is changed.
    pub fn accept(
        &self,
        finding: &Finding,
        reason: &str,
        until: Option<Timestamp>,
    ) -> Result<String> {
        self.intent_file()?.declare(&Declaration::accepting(finding, reason, until))
    }

    /// Intends a value for a finding's nodes and their peers, and returns the entry's place.
    pub fn intend(
        &self,
        finding: &Finding,
        value: Option<&Text>,
        reason: &str,
        until: Option<Timestamp>,
    ) -> Result<String> {
        self.intent_file()?.declare(&Declaration::intending(finding, value, reason, until))
    }
}
