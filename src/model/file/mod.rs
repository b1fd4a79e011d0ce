//! Reading the files that people write.

mod state;
mod write;

use std::fs::{self, File};
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use encoding_rs_io::DecodeReaderBytesBuilder;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::Diagnostic;
pub use state::{
    lock_file, make_private, note_state_folder, private_draft, private_file, private_folder,
    private_socket, store_whole,
};
pub use write::{
    forget_inputs_but, has_contents, inputs, note_input, refuse_input, replace, replace_input,
};

/// The most that a file which people write may hold.
pub const FILE_LIMIT_MB: u64 = 64;

/// Why a file gave no text.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("cannot read {path}: {cause}")]
    Io { path: String, cause: io::Error },
    #[error(
        "{path}:{line} is not UTF-8 text; save the file as UTF-8, or a spreadsheet as \"CSV UTF-8\""
    )]
    NotText { path: String, line: usize },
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
    note_input(path);
    let file = File::open(path)
        .map_err(|cause| ReadError::Io { path: path.display().to_string(), cause })?;
    Ok(DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file))
}

pub fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

impl TextFile {
    pub fn new(path: impl Into<String>, text: impl Into<String>) -> Self {
        Self { path: path.into(), text: text.into() }
    }

    /// One of Kilter's own files, if it is there. It is no input, which a watcher would follow.
    pub fn stored(file: &Path) -> Result<Option<Self>, ReadError> {
        let path = file.display().to_string();
        match fs::read_to_string(file) {
            Ok(text) => Ok(Some(Self { path, text })),
            Err(cause) if is_absent(&cause) => Ok(None),
            Err(cause) => Err(ReadError::Io { path, cause }),
        }
    }

    pub fn read(path: &Path) -> Result<Self, ReadError> {
        Self::read_up_to(path, FILE_LIMIT_MB)
    }

    pub fn read_up_to(file: &Path, limit_mb: u64) -> Result<Self, ReadError> {
        let (path, limit) = (file.display().to_string(), limit_mb << 20);
        let mut bytes = Vec::new();
        // A pipe has no length to refuse it by, so it is read as far as the limit.
        let length = match fs::metadata(file) {
            Ok(about) if about.len() > limit => Ok(about.len()),
            _ => open(file)?.take(limit + 1).read_to_end(&mut bytes).map(|length| length as u64),
        };
        match (length, String::from_utf8(bytes)) {
            (Err(cause), _) => Err(ReadError::Io { path, cause }),
            (Ok(length), _) if length > limit => Err(ReadError::TooLarge { path, limit_mb }),
            (_, Ok(text)) => Ok(Self { path, text }),
            (_, Err(bad)) => {
                let line = line_of(bad.as_bytes(), bad.utf8_error().valid_up_to());
                Err(ReadError::NotText { path, line })
            }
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
        self.need_room_for_toml()?;
        toml::from_str(&self.text).map_err(|error| self.toml_error(&error))
    }

    pub fn toml_error(&self, error: &toml::de::Error) -> Diagnostic {
        let span = error.span().unwrap_or(0..0);
        let line = self.text.split('\n').nth(line_of(&self.text, span.start) - 1).unwrap_or("");
        let hint = match error.message() {
            _ if line.contains(['“', '”', '‘', '’']) => {
                "these quotes are curly; type \" or '"
            }
            _ if line.contains('\u{a0}') => "this line has a no-break space; type it again",
            said => type_hint(said),
        };
        self.error(span, error.message(), hint)
    }

    pub fn is_json(&self) -> bool {
        self.text.trim_start().starts_with('{')
    }

    pub fn toml_or_json<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        if self.is_json() {
            self.need_room_for_json().and_then(|()| self.json())
        } else {
            self.toml()
        }
    }

    /// Reads version 1 of a format. The version is looked at first, as a later one may have any shape.
    pub fn first_version<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        #[derive(Deserialize)]
        struct Head {
            version: Option<u64>,
        }
        self.check_version(self.toml_or_json::<Head>()?.version)?;
        self.toml_or_json()
    }

    pub fn check_version(&self, version: Option<u64>) -> Result<(), Diagnostic> {
        let Some(newer @ 2..) = version else { return Ok(()) };
        let (number, key) = (newer.to_string(), self.text.find("version").unwrap_or(0));
        let at = key + self.text[key..].find(&number).unwrap_or(0);
        let message =
            format!("this file has version {newer}, and this Kilter reads only version 1");
        Err(self.error(at..at + number.len(), &message, "upgrade: use a newer Kilter"))
    }

    pub fn json<T: DeserializeOwned>(&self) -> Result<T, Diagnostic> {
        serde_json::from_str(&self.text).map_err(|error| {
            let lines = self.text.split_inclusive('\n').take(error.line().saturating_sub(1));
            let at = lines.map(str::len).sum::<usize>() + error.column().saturating_sub(1);
            let message = error.to_string();
            let message = message.rsplit_once(" at line ").map_or(&*message, |(what, _)| what);
            self.error(at..at + 1, message, type_hint(message))
        })
    }
}

/// What to write, where serde speaks of Rust's types.
fn type_hint(said: &str) -> &'static str {
    let wrong = said.strip_prefix("invalid type: ").and_then(|it| it.rsplit_once(", expected "));
    let Some((found, wanted)) = wrong else { return "" };
    match wanted {
        "a sequence" if found == "map" => "begin each entry with [[...]]",
        "a sequence" => "write a list, as in [\"a\", \"b\"]",
        "a string" => "write one text, in quotes",
        "a boolean" => "write true or false, without quotes",
        _ if wanted == "a map" || wanted.starts_with("struct ") => {
            "write a table, as in { name = value }"
        }
        _ if ["8", "16", "32", "64", "size"].iter().any(|bits| wanted.ends_with(bits)) => {
            "write a number, without quotes or a unit"
        }
        _ => "",
    }
}

/// The line, counted from 1, that holds a byte offset.
pub fn line_of(text: impl AsRef<[u8]>, offset: usize) -> usize {
    let text = text.as_ref();
    1 + memchr::memchr_iter(b'\n', &text[..offset.min(text.len())]).count()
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
        assert!(matches!(read(b"a\ncaf\xe9", 1), Err(ReadError::NotText { line: 2, .. })));
        assert!(matches!(read(&vec![b'x'; (1 << 20) + 1], 1), Err(ReadError::TooLarge { .. })));
    }

    #[test]
    fn what_a_word_processor_does_to_toml_is_named() {
        for (text, hint) in
            [("a = “x”", "curly"), ("a\u{a0}= 1", "no-break"), ("a = '2G'", "a unit")]
        {
            let read = TextFile::new("f", text).toml::<std::collections::BTreeMap<String, u64>>();
            assert!(read.unwrap_err().to_string().contains(hint), "{text}");
        }
    }

    #[test]
    fn a_value_of_the_wrong_type_gets_a_hint_in_plain_words() {
        fn said<T: DeserializeOwned + std::fmt::Debug>(text: &str) -> String {
            let read =
                TextFile::new("f", text).toml_or_json::<std::collections::BTreeMap<String, T>>();
            read.unwrap_err().to_string()
        }
        assert!(said::<std::num::NonZeroU32>("a = '8'").contains("write a number"));
        assert!(said::<u16>(r#"{"a": "22"}"#).contains("write a number"));
        assert!(said::<Vec<String>>("a = 'b'").contains("write a list"));
        assert!(said::<String>("a = ['b']").contains("one text"));
    }

    #[test]
    fn a_newer_version_is_refused_whatever_its_shape() {
        for text in ["version = 2\nnew = true", r#"{"new": true, "version": 2}"#] {
            let refusal = TextFile::new("f", text).first_version::<Vec<u8>>().unwrap_err();
            assert!(refusal.to_string().contains("newer Kilter"), "{refusal}");
        }
    }
}
