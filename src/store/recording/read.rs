//! Reading a recording, line by line.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Write};
use std::os::unix::fs::FileExt;
use std::path::Path;

use serde::Deserialize;

use super::VERSION;
use super::intern::Interner;
use super::line::RecordedLine;
use crate::model::Observation;
use crate::model::file::{ReadError, note_input, open};

const FILE_LIMIT_MB: u64 = 8 << 10;
const LINE_LIMIT_MB: u64 = 16;

const LINE_SHAPE: &str = r#"each line of a recording is one object, such as {"node":"cn001","time":"2026-01-05T03:00:00Z"}"#;

/// Why a recording cannot be read, with the line where there is one.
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
    #[error("{path} has changed since it was opened; open it again")]
    Changed { path: String },
    #[error("cannot index the recording: {0}; make room in /var/tmp, or set TMPDIR")]
    Index(#[from] rusqlite::Error),
}

/// Where a line is in the file.
#[derive(Clone, Copy, Debug)]
pub struct LineSpan {
    pub start: i64,
    pub length: u32,
}

/// Turns a recording's lines into observations, in order or from any place.
pub struct RecordingReader {
    path: String,
    /// UTF-8, and open to reading at any place.
    file: File,
    /// What `file` is to be a copy of, if it is not the recording itself.
    stream: Option<Box<dyn Read + Send>>,
    /// Equal strings share one allocation.
    shared: Interner,
}

#[derive(Deserialize)]
struct Header {
    kilter: String,
    version: u64,
}

impl RecordingReader {
    pub fn open(source: &Path) -> Result<Self, RecordingError> {
        let path = source.display().to_string();
        let failed = |cause| ReadError::Io { path: path.clone(), cause };
        note_input(source);
        let in_place = source.is_file().then(|| File::open(source)).transpose().map_err(failed)?;
        let has_no_mark = |file: &File| {
            let mut first = [0];
            file.read_at(&mut first, 0).is_ok() && first.is_ascii()
        };
        // Lines are read again by their place, which a pipe or another encoding cannot give.
        let (file, stream) = match in_place.filter(has_no_mark) {
            Some(file) => (file, None),
            None => (tempfile::tempfile().map_err(failed)?, Some(Box::new(open(source)?) as _)),
        };
        if source.metadata().is_ok_and(|about| about.len() > FILE_LIMIT_MB << 20) {
            return Err(ReadError::TooLarge { path, limit_mb: FILE_LIMIT_MB }.into());
        }
        Ok(Self { path, file, stream, shared: Interner::default() })
    }

    /// A line that [`Self::each_line`] has given before.
    pub fn line(&mut self, span: LineSpan) -> Result<Observation, RecordingError> {
        let mut bytes = vec![0; span.length as usize];
        let read = self.file.read_exact_at(&mut bytes, span.start.cast_unsigned());
        match read.ok().and_then(|()| parse(&bytes).ok()) {
            Some(line) => Ok(line.into_observation(&mut self.shared)),
            None => Err(RecordingError::Changed { path: self.path.clone() }),
        }
    }

    /// In the file's order. Gives a warning if the file ends in the middle of a line.
    pub fn each_line(
        &mut self,
        mut visit: impl FnMut(LineSpan, Observation) -> Result<(), RecordingError>,
    ) -> Result<Option<String>, RecordingError> {
        let (path, mut copy) = (self.path.clone(), self.stream.is_some().then_some(&self.file));
        let input: Box<dyn Read> = match self.stream.take() {
            Some(stream) => stream,
            None => Box::new(&self.file),
        };
        let mut input = BufReader::with_capacity(1 << 18, input);
        let (mut bytes, mut start, mut warning, mut is_empty) = (Vec::new(), 0, None, true);
        for line in 1.. {
            start += bytes.len() as i64;
            bytes.clear();
            let read = input.by_ref().take(LINE_LIMIT_MB << 20).read_until(b'\n', &mut bytes);
            match copy.as_mut().map_or(Ok(()), |copy| copy.write_all(&bytes)).and(read) {
                Ok(0) => break,
                Ok(length) if length as u64 == LINE_LIMIT_MB << 20 => {
                    return Err(RecordingError::LongLine { path, line });
                }
                Ok(_) if start.cast_unsigned() > FILE_LIMIT_MB << 20 => {
                    return Err(ReadError::TooLarge { path, limit_mb: FILE_LIMIT_MB }.into());
                }
                Ok(_) => {}
                Err(cause) => return Err(ReadError::Io { path, cause }.into()),
            }
            if bytes.trim_ascii().is_empty() {
                continue;
            }
            match parse(&bytes) {
                Ok(parsed) => {
                    is_empty = false;
                    let span = LineSpan { start, length: bytes.len() as u32 };
                    visit(span, parsed.into_observation(&mut self.shared))?;
                }
                Err(error) if error.is_eof() && !bytes.ends_with(b"\n") => {
                    warning =
                        Some(format!("{path}:{line}: the last line is cut short, and is left out"));
                }
                Err(error) => expect_header(&bytes, &error, &path, line)?,
            }
        }
        if is_empty { Err(RecordingError::Empty { path }) } else { Ok(warning) }
    }
}

/// Checking the whole line as UTF-8 is quicker than checking each string in it.
fn parse(bytes: &[u8]) -> serde_json::Result<RecordedLine<'_>> {
    match std::str::from_utf8(bytes.trim_ascii_end()) {
        Ok(text) => serde_json::from_str(text),
        Err(_) => serde_json::from_slice(bytes),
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
