//! What a probe reads, and how that falls into records.

use regex::Regex;

use super::command::{NO_SUCH_PROGRAM, complaint};
use super::process::Process;
use super::shown::{Place, Record, Shown, numbered_lines};
use super::{Pattern, boot, cpus, includes, limits, mounts, secrets, sysctl};
use crate::model::Text;
use crate::model::change::setting;
use crate::model::request::{Answer, FileEntry, Source};
use crate::probe::readings::Builtin;

/// Where a probe's text comes from.
#[derive(Debug)]
pub enum Input {
    /// With `lines`, each match in each line is a record; without, each file is.
    Files {
        paths: Vec<Pattern>,
        lines: Option<Regex>,
    },
    /// A file under /proc/PID.
    Process {
        process: Process,
        lines: Option<Regex>,
    },
    Hashes(Vec<Pattern>),
    Links(Vec<Pattern>),
    Command {
        words: Vec<Text>,
        /// Those after which its records count. `None` is any.
        statuses: Option<Vec<i32>>,
        lines: Option<Regex>,
    },
    Sysctl {
        skip: Vec<Text>,
    },
    SysctlBoot {
        skip: Vec<Text>,
    },
    Mounts,
    Limits,
    SlurmIncludes,
    /// `probe::readings` asks for these, and reads them.
    Measured(Builtin),
}

pub(super) fn texts(patterns: &[Pattern]) -> Vec<Text> {
    patterns.iter().map(|pattern| pattern.as_str().into()).collect()
}

pub fn is_kernel_file(path: &str) -> bool {
    path.starts_with("/sys/") || path.starts_with("/proc/")
}

impl Input {
    pub fn paths(&self) -> &[Pattern] {
        match self {
            Self::Files { paths, .. } | Self::Hashes(paths) | Self::Links(paths) => paths,
            _ => &[],
        }
    }

    /// What is allowed here, but was more likely written for a shell.
    pub fn slip(&self) -> Option<String> {
        if let Self::Command { words, .. } = self {
            // After an option it is that option's value, as in `cut -d |`.
            let mut operands =
                words.windows(2).filter(|it| !it[0].starts_with('-')).map(|it| &*it[1]);
            let sign = operands.find(|word| ["|", ">", "&&", "||"].contains(word))?;
            return Some(format!("passes `{sign}` to {} as it is; no shell runs it", words[0]));
        }
        let is_odd =
            |path: &&str| path.trim() != *path || path.contains(" /") || path.contains('{');
        let path = self.paths().iter().map(Pattern::as_str).find(is_odd)?;
        Some(format!("reads the one path `{path}`; write several as a list, without spaces"))
    }

    /// The names that templates may use.
    pub fn fields(&self) -> Vec<&str> {
        let lines = match self {
            Self::Sysctl { .. } | Self::SysctlBoot { .. } => return sysctl::FIELDS.into(),
            Self::Mounts => return mounts::FIELDS.into(),
            Self::Limits => return limits::FIELDS.into(),
            Self::SlurmIncludes => return includes::FIELDS.into(),
            Self::Measured(builtin) => return builtin.fields(),
            Self::Hashes(_) | Self::Links(_) => &None,
            Self::Files { lines, .. }
            | Self::Process { lines, .. }
            | Self::Command { lines, .. } => lines,
        };
        let mut fields = vec!["value"];
        fields.extend(lines.iter().flat_map(|lines| lines.capture_names().flatten()));
        if let [first, rest @ ..] = self.paths() {
            let everywhere = |name: &&str| rest.iter().all(|path| path.names().any(|n| n == *name));
            fields.extend(first.names().filter(everywhere).chain(["path"]));
        }
        fields
    }

    /// What to ask, given the answers so far.
    pub fn sources(&self, shown: &Shown) -> Vec<Source> {
        vec![match self {
            Self::Files { paths, lines: None }
                if paths.iter().all(|p| is_kernel_file(p.stem())) =>
            {
                return [Source::Files(texts(paths))]
                    .into_iter()
                    .chain(cpus::source(paths))
                    .collect();
            }
            Self::Files { paths, .. } => Source::Contents(texts(paths)),
            Self::Process { process, .. } => return process.sources(shown),
            Self::Hashes(paths) => Source::Hashes(texts(paths)),
            Self::Links(paths) => Source::Paths(texts(paths)),
            Self::Command { words, .. } => Source::Command(words.clone()),
            Self::Sysctl { skip } => sysctl::source(skip),
            Self::SysctlBoot { .. } => return boot::sources(shown),
            Self::Mounts => mounts::source(),
            Self::Limits => limits::source(),
            Self::SlurmIncludes => return includes::sources(shown),
            Self::Measured(_) => return Vec::new(),
        }]
    }

    /// The answers of a node that has this file and no other.
    pub fn shown_alone(&self, path: &str, text: &str) -> Shown {
        let mut shown = Shown::default();
        let sources = self.sources(&shown);
        let mut file = Some(FileEntry { path: path.to_owned(), text: Ok(text.to_owned()) });
        let answers = sources.iter().map(|_| Answer::Files(Vec::from_iter(file.take()))).collect();
        shown.add(sources, answers);
        shown
    }

    /// `None` when there was nothing to look at, as with a process that does not run.
    pub fn records<'a>(&'a self, shown: &'a Shown) -> Result<Option<Vec<Record<'a>>>, String> {
        Ok(Some(match self {
            Self::Sysctl { skip } => sysctl::records(shown, skip)?,
            Self::SysctlBoot { skip } => boot::records(shown, skip)?,
            Self::Mounts => mounts::records(shown)?,
            Self::Files { lines, .. } => self.file_records(shown, lines.as_ref())?,
            Self::Hashes(_) | Self::Links(_) => self.file_records(shown, None)?,
            Self::Limits => limits::records(shown)?,
            Self::SlurmIncludes => includes::records(shown),
            Self::Measured(_) => return Ok(None),
            Self::Process { process, lines } => {
                let Some(text) = process.text(shown)? else { return Ok(None) };
                split(Record::default(), text, lines.as_ref())
            }
            Self::Command { words, statuses, lines } => {
                let output = shown.output(&Source::Command(words.clone()))?;
                match statuses {
                    Some(good) if good.contains(&output.status) => {}
                    _ if output.status == NO_SUCH_PROGRAM => return Ok(Some(Vec::new())),
                    Some(_) => {
                        let failure = complaint(words, output, None);
                        return Err(failure.unwrap_or(format!("{} exited 0", words[0])));
                    }
                    None => {}
                }
                split(Record::default(), &output.stdout, lines.as_ref())
            }
        }))
    }

    /// In the order of the patterns, then of the names.
    fn file_records<'a>(
        &'a self,
        shown: &'a Shown,
        lines: Option<&'a Regex>,
    ) -> Result<Vec<Record<'a>>, String> {
        let entries = shown.entries(&self.sources(shown)[0])?;
        let matched = |entry: &'a FileEntry| {
            let mut paths = self.paths().iter().enumerate();
            paths.find_map(|(rank, path)| Some((rank, entry, path.capture_path(&entry.path)?)))
        };
        // Most files are devices' attributes, and matching each would be most of the work.
        let is_open = |path: &str| path.starts_with("/sys/devices/") || !secrets::is_secret(path);
        let is_offline = cpus::is_offline(shown);
        let open = entries.iter().filter(|entry| {
            is_open(&entry.path) && !is_offline(entry) && self.unlisted(entry).is_none()
        });
        let mut files: Vec<_> = open.filter_map(matched).collect();
        files.sort_by_key(|(rank, entry, _)| (*rank, &entry.path));
        let records = files.into_iter().flat_map(|(_, entry, names)| {
            let file = Record::default().at(Place::file(&entry.path));
            let file = file.with("path", entry.path.trim_start_matches('/'));
            let file = names.into_iter().fold(file, |file, (name, text)| file.with(name, text));
            match &entry.text {
                Err(why) => vec![file.failed(why)],
                Ok(text) if lines.is_none() && entry.path.starts_with("/sys/") => {
                    vec![file.with("value", setting(text))]
                }
                Ok(text) => split(file, text, lines),
            }
        });
        Ok(records.chain(entries.iter().filter_map(|entry| self.unlisted(entry))).collect())
    }

    /// A pattern that could not be listed comes back as a file of that name.
    fn unlisted<'a>(&'a self, entry: &'a FileEntry) -> Option<Record<'a>> {
        let why = entry.text.as_ref().err()?;
        let pattern =
            self.paths().iter().find(|it| it.as_str() == entry.path && it.stem() != entry.path)?;
        let all = Record { is_pattern: true, ..Record::default() };
        let all = all.with("path", entry.path.trim_start_matches('/'));
        Some(pattern.names().fold(all, |all, name| all.with(name, "*")).failed(why))
    }
}

/// A record for each match in each line or, without `lines`, one for the whole text.
pub fn split<'a>(whole: Record<'a>, text: &'a str, lines: Option<&'a Regex>) -> Vec<Record<'a>> {
    let Some(lines) = lines else { return vec![whole.with("value", text)] };
    let mut records = Vec::new();
    for (number, offset, line) in numbered_lines(text).filter(|(.., line)| lines.is_match(line)) {
        for captures in lines.captures_iter(line) {
            let mut record = whole.clone();
            for name in lines.capture_names().flatten() {
                record = record.with(name, captures.name(name).map_or("", |part| part.as_str()));
            }
            if let Some(place) = &mut record.place {
                place.line = Some(number);
                place.span = captures.name("value").map(|v| offset + v.start()..offset + v.end());
            }
            // Stands only where the expression has no group of this name.
            records.push(record.with("value", captures.get_match().as_str()));
        }
    }
    records
}
