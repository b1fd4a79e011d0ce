//! A node's answers, and the records that probes make of them.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use crate::model::request::{Answer, FileEntry, Output, Source};

/// What one node has answered so far.
#[derive(Clone, Debug, Default)]
pub struct Shown(FxHashMap<Source, Answer>);

const NO_ANSWER: &str = "no answer";

impl Shown {
    /// Has `ask` fetch what `wanted`, which sees the answers so far, wants, until that is nothing new.
    pub async fn gather<E, F: Future<Output = Result<Vec<Answer>, E>>>(
        wanted: impl Fn(&Self) -> Vec<Source>,
        ask: impl Fn(Vec<Source>) -> F,
    ) -> Result<Self, E> {
        let mut shown = Self::default();
        for _ in 0..super::ROUNDS {
            let sources = shown.lacks(wanted(&shown));
            if sources.is_empty() {
                break;
            }
            let answers = ask(sources.clone()).await?;
            shown.add(sources, answers);
        }
        Ok(shown)
    }

    pub fn add(&mut self, sources: Vec<Source>, answers: Vec<Answer>) {
        self.0.extend(sources.into_iter().zip(answers));
    }

    /// Those of `wanted` that have no answer yet, each once.
    pub fn lacks(&self, wanted: impl IntoIterator<Item = Source>) -> Vec<Source> {
        let wanted = wanted.into_iter().filter(|source| !self.0.contains_key(source));
        wanted.collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }

    pub fn entries(&self, source: &Source) -> Result<&[FileEntry], String> {
        match self.0.get(source) {
            Some(Answer::Files(entries)) => Ok(entries),
            Some(Answer::Unread(why)) => Err(why.to_string()),
            _ => Err(NO_ANSWER.to_owned()),
        }
    }

    /// One file's answer; `None` if there is no such file.
    pub fn text(&self, source: &Source, path: &str) -> Result<Option<&str>, String> {
        let entry = self.entries(source)?.iter().find(|entry| entry.path == path);
        entry.map(|entry| entry.text.as_deref().map_err(ToString::to_string)).transpose()
    }

    pub fn output(&self, source: &Source) -> Result<&Output, String> {
        match self.0.get(source) {
            Some(Answer::Output(output)) => Ok(output),
            Some(Answer::Unread(why)) => Err(why.to_string()),
            _ => Err(NO_ANSWER.to_owned()),
        }
    }

    /// Has every source that reads the contents of `path` show `text`, to try out an edit.
    pub fn suppose(&mut self, path: &str, text: &str) {
        let names = |pattern: &str| super::Pattern::new(pattern).capture_path(path).is_some();
        for (source, answer) in &mut self.0 {
            if let (Source::Contents(patterns), Answer::Files(entries)) = (source, answer)
                && patterns.iter().any(|pattern| names(pattern))
            {
                entries.retain(|entry| entry.path != path);
                entries.push(FileEntry { path: path.to_owned(), text: Ok(text.to_owned()) });
            }
        }
    }
}

/// Where a value was read.
#[derive(Clone, Debug, PartialEq)]
pub struct Place<'a> {
    pub path: &'a str,
    /// Counted from 1; none when the value is the whole file.
    pub line: Option<usize>,
    /// The bytes that hold this value and no other key's.
    pub span: Option<Range<usize>>,
}

impl<'a> Place<'a> {
    pub fn file(path: &'a str) -> Self {
        Self { path, line: None, span: None }
    }
}

impl fmt::Display for Place<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.path)?;
        self.line.map_or(Ok(()), |line| write!(f, ":{line}"))
    }
}

/// Named pieces of text from one file, line or mount.
#[derive(Clone, Debug, Default)]
pub struct Record<'a> {
    pub fields: SmallVec<[(&'a str, Cow<'a, str>); 4]>,
    pub place: Option<Place<'a>>,
    /// Why the fields that are missing could not be read.
    pub failure: Option<String>,
    /// It stands for files that could not be listed, so its fields are patterns.
    pub is_pattern: bool,
}

impl<'a> Record<'a> {
    pub fn with(mut self, name: &'a str, text: impl Into<Cow<'a, str>>) -> Self {
        self.fields.push((name, text.into()));
        self
    }

    pub fn at(self, place: Place<'a>) -> Self {
        Self { place: Some(place), ..self }
    }

    pub fn failed(self, why: &impl ToString) -> Self {
        Self { failure: Some(why.to_string()), ..self }
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields.iter().find(|(own, _)| *own == name).map(|(_, text)| &**text)
    }
}

/// Each line without its ending, with its number and the offset at which it begins.
pub fn numbered_lines(text: &str) -> impl Iterator<Item = (usize, usize, &str)> {
    text.split_inclusive('\n').zip(1..).scan(0, |offset, (line, number)| {
        let start = std::mem::replace(offset, *offset + line.len());
        Some((number, start, line.trim_end_matches(['\n', '\r'])))
    })
}

/// Words with one space between them, since the kernel answers in tabs what was written in spaces.
pub fn tokens(text: &str) -> String {
    let mut joined = String::with_capacity(text.len());
    for word in text.split_ascii_whitespace() {
        if !joined.is_empty() {
            joined.push(' ');
        }
        joined.push_str(word);
    }
    joined
}
