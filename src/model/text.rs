//! Text on its way in from users' files, and on its way out to a terminal.

use std::borrow::Cow;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use super::Diagnostic;

/// Text that thousands of nodes may share.
pub type Text = Arc<str>;

/// The most that a file which people write may hold.
pub const FILE_LIMIT_MB: u64 = 64;

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {path}: {cause}")]
    Io { path: String, cause: io::Error },
    #[error("{path} is not UTF-8 text; save it as UTF-8")]
    NotText { path: String },
    #[error("{path} is larger than the limit of {limit_mb} MB")]
    TooLarge { path: String, limit_mb: u64 },
}

/// A file's text, with the name that errors call it by.
#[derive(Clone, Debug)]
pub struct TextFile {
    pub path: String,
    pub text: String,
}

/// Opens a file as a stream of UTF-8, honouring a byte-order mark.
pub fn open(path: &Path) -> Result<impl Read + use<>, ReadError> {
    let file = File::open(path)
        .map_err(|cause| ReadError::Io { path: path.display().to_string(), cause })?;
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

impl TextFile {
    pub fn new(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Self::read_up_to(path, FILE_LIMIT_MB)
    }

    pub fn read_up_to(file: &Path, limit_mb: u64) -> Result<Self, ReadError> {
        let (path, limit) = (file.display().to_string(), limit_mb << 20);
        let mut text = String::new();
        match open(file)?.take(limit + 1).read_to_string(&mut text) {
            Ok(length) if length as u64 > limit => Err(ReadError::TooLarge { path, limit_mb }),
            Ok(_) => Ok(Self { path, text }),
            Err(cause) if cause.kind() == io::ErrorKind::InvalidData => {
                Err(ReadError::NotText { path })
            }
            Err(cause) => Err(ReadError::Io { path, cause }),
        }
    }

    pub fn error(&self, span: Range<usize>, message: &str, hint: &str) -> Diagnostic {
        Diagnostic::new(&self.path, &self.text, span, message, hint)
    }

    /// `path:line` of a byte offset.
    pub fn place(&self, offset: usize) -> String {
        format!("{}:{}", self.path, line_of(&self.text, offset))
    }

    pub fn toml<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        toml::from_str(&self.text)
            .map_err(|error| self.error(error.span().unwrap_or(0..0), error.message(), ""))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        serde_json::from_str(&self.text).map_err(|error| {
            let lines = self.text.split_inclusive('\n').take(error.line().saturating_sub(1));
            let at = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
            let message = error.to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
            self.error(at..at + 1, message, "")
        })
    }
}

/// The line, counted from 1, that holds a byte offset.
pub fn line_of(text: &str, offset: usize) -> usize {
    1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..offset.min(text.len())]).count()
}

/// Controls move the cursor or start escapes; direction marks reorder what follows them.
fn steers_terminal(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line that a terminal only displays. What could steer it is spelled out, as `\n` or `\u{1b}`,
/// so that two different values never look the same.
pub fn inert(text: &str) -> Cow<'_, str> {
    if !text.contains(steers_terminal) {
        return text.into();
    }
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '\t' => shown.push(' '),
            c if steers_terminal(c) => shown.extend(c.escape_default()),
            c => shown.push(c),
        }
    }
    shown.into()
}

/// In hex, as `sha256sum` prints it.
pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// "1 node", "2 nodes".
pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A length of time in its largest unit: "45s", "3m", "2h", "41d".
pub fn age(seconds: i64) -> String {
    match seconds.max(0) {
        s @ ..120 => format!("{s}s"),
        s @ ..7_200 => format!("{}m", s / 60),
        s @ ..172_800 => format!("{}h", s / 3_600),
        s => format!("{}d", s / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(bytes: &[u8], limit_mb: u64) -> Result<String, ReadError> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        TextFile::read_up_to(file.path(), limit_mb).map(|file| file.text)
    }

    #[test]
    fn byte_order_marks_are_honoured() {
        assert_eq!(read(b"\xef\xbb\xbfn1", 1).unwrap(), "n1");
        assert_eq!(read(b"\xff\xfen\x001\x00", 1).unwrap(), "n1");
    }

    #[test]
    fn other_encodings_and_huge_files_are_refused_by_name() {
        assert!(matches!(read(b"caf\xe9", 1), Err(ReadError::NotText { .. })));
        assert!(matches!(read(&vec![b'x'; (1 << 20) + 1], 1), Err(ReadError::TooLarge { .. })));
    }

    #[test]
    fn escapes_are_spelled_out() {
        assert_eq!(inert("a\x1b[2J\nb\tc\u{202e}"), "a\\u{1b}[2J\\nb c\\u{202e}");
    }
}
