//! The stored requests: one file in a cluster's state folder. All of this blocks on the disk.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::model::TextFile;
use crate::model::file::{private_file, private_folder, replace_input};
use crate::resources::discover::RequestBook;

const FILE: &str = "requests.json";
const LOCK: &str = "requests.lock";

pub fn read(state: &Path) -> Result<RequestBook> {
    let path = state.join(FILE);
    // `TextFile::read` would make it one of the inputs that a watcher starts afresh for.
    match fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(RequestBook::default()),
        text => {
            let text = text.with_context(|| format!("cannot read {}", path.display()))?;
            Ok(TextFile::new(path.display().to_string(), text).first_version()?)
        }
    }
}

/// Keeps other Kilters from changing the requests for as long as the file is open.
pub(super) fn take_turn(state: &Path) -> Result<File> {
    let path = state.join(LOCK);
    let lock = || {
        private_folder(state)?;
        drop(private_file(&path));
        let file = File::options().append(true).open(&path)?;
        file.lock().map(|()| file)
    };
    lock().with_context(|| format!("cannot lock {}", path.display()))
}

pub(super) fn write(state: &Path, book: &RequestBook) -> Result<()> {
    #[derive(Serialize)]
    struct Versioned<'a> {
        version: u32,
        #[serde(flatten)]
        book: &'a RequestBook,
    }
    let (path, text) = (state.join(FILE), serde_json::to_vec(&Versioned { version: 1, book })?);
    replace_input(&path, 0o600, &text).with_context(|| format!("cannot write {}", path.display()))
}
