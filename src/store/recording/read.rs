//! Reading a recording, line by line.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use serde::Deserialize;

use super::VERSION;
use super::intern::Interner;
use super::line::Line;
use crate::model::Observation;
use crate::model::file::{ReadError, open};

/// A replay holds the whole recording in memory, in about as many bytes as the file has.
const FILE_LIMIT_MB: u64 = 8 << 10;
const LINE_LIMIT_MB: u64 = 16;

const LINE_SHAPE: &str = r#"each line of a recording is one object, such as {"node":"cn001","time":"2026-01-05T03:00:00Z"}"#;

#[derive(Debug, thiserror::Error)]
pub enum RecordingError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error("{path}:{line}:{column}: {message}\n{LINE_SHAPE}")]
    BadLine { path: String, line: usize, column: usize, message: String },
    #[error("{path}:{line}: the line is longer than the limit of {LINE_LIMIT_MB} MB\n{LINE_SHAPE}")]
    LongLine { path: String, line: usize },
    #[error(
        "{path} is a recording of version {version}, and this Kilter reads up to {VERSION}; upgrade Kilter"
    )]
    Newer { path: String, version: u64 },
    #[error("{path} records no node; make a recording with `kilter gather -o FILE`")]
    Empty { path: String },
}

#[derive(Debug)]
pub struct Recording {
    /// In the file's order. Equal strings share one allocation.
    pub lines: Vec<Observation>,
    /// Says so, when the file ends in the middle of a line.
    pub warning: Option<String>,
}

#[derive(Deserialize)]
struct Header {
    kilter: String,
    version: u64,
}

impl Recording {
    pub fn read(file: &Path) -> Result<Self, RecordingError> {
        let path = file.display().to_string();
        if file.metadata().is_ok_and(|about| about.len() > FILE_LIMIT_MB << 20) {
            return Err(ReadError::TooLarge { path, limit_mb: FILE_LIMIT_MB }.into());
        }
        Self::parse(path, BufReader::with_capacity(1 << 18, open(file)?))
    }

    pub(super) fn parse(path: String, mut input: impl BufRead) -> Result<Self, RecordingError> {
        let mut recording = Self { lines: Vec::new(), warning: None };
        let (mut shared, mut bytes) = (Interner::default(), Vec::new());
        for line in 1.. {
            bytes.clear();
            match input.by_ref().take(LINE_LIMIT_MB << 20).read_until(b'\n', &mut bytes) {
                Ok(0) => break,
                Ok(length) if length as u64 == LINE_LIMIT_MB << 20 => {
                    return Err(RecordingError::LongLine { path, line });
                }
                Ok(_) => {}
                Err(cause) => return Err(ReadError::Io { path, cause }.into()),
            }
            if bytes.trim_ascii().is_empty() {
                continue;
            }
            // Checking the whole line as UTF-8 is quicker than checking each string in it.
            let parsed = match std::str::from_utf8(bytes.trim_ascii_end()) {
                Ok(text) => serde_json::from_str::<Line>(text),
                Err(_) => serde_json::from_slice(&bytes),
            };
            match parsed {
                Ok(parsed) => recording.lines.push(parsed.into_observation(&mut shared)),
                Err(error) if error.is_eof() && !bytes.ends_with(b"\n") => {
                    let warning =
                        format!("{path}:{line}: the last line is cut short, and is left out");
                    recording.warning = Some(warning);
                }
                Err(error) => expect_header(&bytes, &error, &path, line)?,
            }
        }
        if recording.lines.is_empty() { Err(RecordingError::Empty { path }) } else { Ok(recording) }
    }
}

/// A header may stand on any line, so that recordings can be joined with `cat`.
fn expect_header(
    bytes: &[u8],
    error: &serde_json::Error,
    path: &str,
    line: usize,
) -> Result<(), RecordingError> {
    let path = path.to_owned();
    match serde_json::from_slice::<Header>(bytes).ok().filter(|it| it.kilter == "recording") {
        Some(Header { version: ..=VERSION, .. }) => Ok(()),
        Some(Header { version, .. }) => Err(RecordingError::Newer { path, version }),
        None => {
            let message = error.to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
            let message = message.chars().take(400).collect();
            Err(RecordingError::BadLine { path, line, column: error.column().max(1), message })
        }
    }
}
