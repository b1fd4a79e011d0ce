//! The files of `rules/`: built in, with a site's own laid over them.

mod inquiry;
mod premises;

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use include_dir::{Dir, include_dir};
use serde::Deserialize;

use super::file::{ReadError, TextFile};
pub use inquiry::{Inference, Inquiry, ModelReply, Supposition, Transcript};
pub use premises::{GroundAtom, Premises};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/rules");

/// Editors' backups and a site's notes may lie beside the rules.
const KINDS: [&str; 3] = [".toml", ".mln", ".rhai"];

/// The files of a domain that is judged for drift.
pub const DRIFT_FILES: [&str; 4] = ["probes.toml", "fixes.toml", "keys.toml", "model.mln"];

/// Rule files by their path inside the folder: `DOMAIN/FILE`.
#[derive(Clone, Debug)]
pub struct RuleFiles {
    files: BTreeMap<String, TextFile>,
    /// The paths of rule files to which an editor has added `.txt`. They are not read.
    pub saved_as_text: Vec<String>,
    pub inquiry: Option<Arc<Inquiry>>,
}

impl RuleFiles {
    pub fn built_in() -> Self {
        let files = BUILT_IN.dirs().flat_map(Dir::files).filter_map(|file| {
            let name = file.path().to_str()?;
            Some((name.to_owned(), TextFile::new(format!("rules/{name}"), file.contents_utf8()?)))
        });
        Self { files: files.collect(), saved_as_text: Vec::new(), inquiry: None }
    }

    /// The built-in files, replaced or added to by those in `folder`.
    pub fn with_site(folder: &Path) -> Result<Self, ReadError> {
        Self::built_in().under(folder)
    }

    /// These files, replaced or added to by those in `folder`.
    pub fn under(self, folder: &Path) -> Result<Self, ReadError> {
        let mut rules = self;
        let entries = visible_entries(folder)?;
        // Passing over these would look like a site's rules at work.
        if let Some(name) = entries.iter().find(|name| DRIFT_FILES.contains(&name.as_str())) {
            let cause = io::Error::other(format!(
                "{name} belongs in a folder for its domain, as in config/{name}; \
                 if this is a domain's folder, name the one above it"
            ));
            return Err(ReadError::Io { path: folder.display().to_string(), cause });
        }
        for domain in entries.iter().filter(|name| folder.join(name).is_dir()) {
            for name in visible_entries(&folder.join(domain))? {
                let (path, lower) = (folder.join(domain).join(&name), name.to_lowercase());
                if KINDS.iter().any(|kind| lower.ends_with(kind)) {
                    rules.insert(&format!("{domain}/{name}"), TextFile::read(&path)?);
                } else if KINDS.iter().any(|kind| lower.ends_with(&format!("{kind}.txt"))) {
                    rules.saved_as_text.push(path.display().to_string());
                }
            }
        }
        Ok(rules)
    }

    /// Whether they have the same files, with the same texts.
    pub fn is_same(&self, other: &Self) -> bool {
        let [own, others] =
            [self, other].map(|it| it.files.iter().map(|(name, it)| (name, &it.text)));
        own.eq(others)
    }

    pub fn with_inquiry(self, inquiry: Arc<Inquiry>) -> Self {
        Self { inquiry: Some(inquiry), ..self }
    }

    /// Adds or replaces the file `DOMAIN/FILE`.
    pub fn insert(&mut self, name: &str, file: TextFile) {
        self.files.insert(name.to_owned(), file);
    }

    pub fn get(&self, domain: &str, name: &str) -> Option<&TextFile> {
        self.files.get(&format!("{domain}/{name}"))
    }

    /// The Markov Logic models, each by its `DOMAIN/FILE`.
    pub fn models(&self) -> impl Iterator<Item = (&str, &TextFile)> {
        self.files.iter().map(|(name, file)| (&**name, file)).filter(|it| it.0.ends_with(".mln"))
    }

    pub fn domains(&self) -> BTreeSet<&str> {
        self.files.keys().filter_map(|name| Some(name.split_once('/')?.0)).collect()
    }

    /// A domain's files with their names, in name order.
    pub fn files<'a>(&'a self, domain: &'a str) -> impl Iterator<Item = (&'a str, &'a TextFile)> {
        self.files.iter().filter_map(move |(path, file)| {
            Some((path.strip_prefix(domain)?.strip_prefix('/')?, file))
        })
    }

    /// Each domain's `KIND.toml` and then its `KIND-NAME.toml`s, with the domain. What a site adds
    /// comes after what is built in, so that it can have the last word.
    pub fn all_of(&self, kind: &str) -> Vec<(&str, &TextFile)> {
        let files = self.files.iter().filter_map(|(path, file)| {
            let (domain, name) = path.split_once('/')?;
            let suffix = name.strip_prefix(kind)?.strip_suffix(".toml")?;
            (suffix.is_empty() || suffix.starts_with('-')).then_some((domain, suffix, file))
        });
        let mut files: Vec<_> = files.collect();
        files.sort_by_key(|&(domain, suffix, _)| {
            (BUILT_IN.get_dir(domain).is_none(), domain, suffix)
        });
        files.into_iter().map(|(domain, _, file)| (domain, file)).collect()
    }
}

/// In a rule file, one string or a list of them.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "OneOrMore")]
pub struct Words(pub Vec<String>);

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a string, or a list of strings")]
enum OneOrMore {
    One(String),
    More(Vec<String>),
}

impl From<OneOrMore> for Words {
    fn from(written: OneOrMore) -> Self {
        match written {
            OneOrMore::One(word) => Self(vec![word]),
            OneOrMore::More(words) => Self(words),
        }
    }
}

fn visible_entries(folder: &Path) -> Result<Vec<String>, ReadError> {
    let failed = |cause| ReadError::Io { path: folder.display().to_string(), cause };
    let mut names = Vec::new();
    for entry in folder.read_dir().map_err(failed)? {
        names.push(entry.map_err(failed)?.file_name().to_string_lossy().into_owned());
    }
    names.retain(|name| !name.starts_with('.'));
    Ok(names)
}
