//! The stored requests: one file in a cluster's state folder. All of this blocks on the disk.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::model::TextFile;
use crate::model::file::{lock_file, private_folder, store_whole};
use crate::resources::discover::RequestBook;

const FILE: &str = "requests.json";
const LOCK: &str = "requests.lock";

pub fn read(state: &Path) -> Result<RequestBook> {
    let Some(file) = TextFile::stored(&state.join(FILE))? else {
        return Ok(RequestBook::default());
    };
    Ok(file.first_version()?)
}

/// Keeps other Kilters from changing the requests for as long as the file is open.
pub(super) fn take_turn(state: &Path) -> Result<File> {
    let path = state.join(LOCK);
    let lock = || {
        private_folder(state)?;
        let file = lock_file(&path)?;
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
    store_whole(&path, |out| out.write_all(&text))
        .with_context(|| format!("cannot write {}", path.display()))
}
