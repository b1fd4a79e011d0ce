//! The files of `rules/`: built in, with a site's own laid over them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use include_dir::{Dir, include_dir};

use super::text::{ReadError, TextFile};

static BUILT_IN: Dir = include_dir!("$CARGO_MANIFEST_DIR/rules");

/// Editors' backups and a site's notes may lie beside the rules.
const KINDS: [&str; 3] = ["toml", "mln", "rhai"];

/// Rule files by their path inside the folder: `DOMAIN/FILE`.
#[derive(Clone, Debug)]
pub struct RuleFiles(BTreeMap<String, TextFile>);

impl RuleFiles {
    pub fn built_in() -> Self {
        let files = BUILT_IN.dirs().flat_map(Dir::files).filter_map(|file| {
            let name = file.path().to_str()?;
            Some((name.to_owned(), TextFile::new(format!("rules/{name}"), file.contents_utf8()?)))
        });
        Self(files.collect())
    }

    /// The built-in files, replaced or added to by those in `folder`.
    pub fn with_site(folder: &Path) -> Result<Self, ReadError> {
        let mut rules = Self::built_in();
        for domain in visible_entries(folder)?.iter().filter(|name| folder.join(name).is_dir()) {
            for name in visible_entries(&folder.join(domain))? {
                if name.rsplit_once('.').is_some_and(|(_, kind)| KINDS.contains(&kind)) {
                    let file = TextFile::read(&folder.join(domain).join(&name))?;
                    rules.0.insert(format!("{domain}/{name}"), file);
                }
            }
        }
        Ok(rules)
    }

    pub fn get(&self, domain: &str, name: &str) -> Option<&TextFile> {
        self.0.get(&format!("{domain}/{name}"))
    }

    pub fn domains(&self) -> BTreeSet<&str> {
        self.0.keys().filter_map(|name| Some(name.split_once('/')?.0)).collect()
    }

    /// A domain's files with their names, in name order.
    pub fn files<'a>(&'a self, domain: &'a str) -> impl Iterator<Item = (&'a str, &'a TextFile)> {
        self.0.iter().filter_map(move |(path, file)| {
            Some((path.strip_prefix(domain)?.strip_prefix('/')?, file))
        })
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
