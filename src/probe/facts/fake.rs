//! A node made of a few files, for tests.

use std::collections::BTreeMap;

use super::{Pattern, Probes, Shown, Texts};
use crate::model::request::{Answer, FileEntry, Output, Source, Unread};
use crate::model::text::sha256;
use crate::model::{Facts, RuleFiles, Text, TextFile};

/// Answers requests from maps, with no shell.
#[derive(Clone, Debug, Default)]
pub struct FakeNode {
    pub files: BTreeMap<String, Result<String, Unread>>,
    links: BTreeMap<String, String>,
    programs: BTreeMap<String, Answer>,
}

/// The built-in rules, with these files laid over them.
pub fn rules(site: &[(&str, &str)]) -> RuleFiles {
    let mut rules = RuleFiles::built_in();
    site.iter().for_each(|&(name, text)| rules.insert(name, TextFile::new(name, text)));
    rules
}

impl FakeNode {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let files = files.iter().map(|&(path, text)| (path.to_owned(), Ok(text.to_owned())));
        Self { files: files.collect(), ..Self::default() }
    }

    pub fn failing(mut self, path: &str, why: Unread) -> Self {
        self.files.insert(path.to_owned(), Err(why));
        self
    }

    pub fn link(mut self, path: &str, target: &str) -> Self {
        self.links.insert(path.to_owned(), target.to_owned());
        self
    }

    pub fn program(self, name: &str, status: i32, stdout: &str) -> Self {
        self.answering(
            name,
            Answer::Output(Output { status, stdout: stdout.into(), stderr: String::new() }),
        )
    }

    pub fn answering(mut self, program: &str, answer: Answer) -> Self {
        self.programs.insert(program.to_owned(), answer);
        self
    }

    pub fn target<'a>(&'a self, path: &'a str) -> &'a str {
        self.links.get(path).map_or(path, |target| target)
    }

    fn matching(&self, patterns: &[Text]) -> impl Iterator<Item = &String> {
        let patterns: Vec<_> = patterns.iter().map(|text| Pattern::new(text)).collect();
        let paths = self.files.keys().chain(self.links.keys());
        let names =
            |own: &Pattern, path: &str| own.as_str() == path || own.capture_path(path).is_some();
        paths.filter(move |path| patterns.iter().any(|own| names(own, path)))
    }

    fn read<'a>(
        &self,
        paths: impl Iterator<Item = &'a String>,
        show: fn(&str) -> String,
    ) -> Answer {
        let entries = paths.filter_map(|path| {
            let text = self.files.get(self.target(path))?.clone().map(|text| show(&text));
            Some(FileEntry { path: path.clone(), text })
        });
        Answer::Files(entries.collect())
    }

    fn answer(&self, source: &Source) -> Answer {
        let trimmed = |text: &str| text.trim_end_matches('\n').to_owned();
        match source {
            Source::Files(patterns) => self.read(self.matching(patterns), trimmed),
            Source::FirstLines(_) => panic!("no probe asks for {source:?}"),
            Source::Contents(patterns) => self.read(self.matching(patterns), str::to_owned),
            Source::Hashes(patterns) => {
                self.read(self.matching(patterns), |text| sha256(text.as_bytes()))
            }
            Source::Tree { root, skip } => {
                let skipped = |part| skip.iter().any(|name| Pattern::new(name).matches(part));
                let under = self.files.keys().filter(|path| path.starts_with(&**root));
                self.read(under.filter(|path| !path.split('/').any(skipped)), trimmed)
            }
            Source::Paths(patterns) => {
                let entry = |path: &String| FileEntry {
                    path: path.clone(),
                    text: Ok(self.target(path).into()),
                };
                Answer::Files(self.matching(patterns).map(entry).collect())
            }
            Source::Command(words) => {
                let missing = Answer::Output(Output { status: 127, ..Output::default() });
                self.programs.get(&*words[0]).cloned().unwrap_or(missing)
            }
        }
    }

    pub fn ask(&self, wanted: impl Fn(&Shown) -> Vec<Source>) -> Shown {
        let mut shown = Shown::default();
        for _ in 0..super::ROUNDS {
            let sources = shown.lacks(wanted(&shown));
            let answers = sources.iter().map(|source| self.answer(source)).collect();
            shown.add(sources, answers);
        }
        shown
    }

    pub fn facts(&self, probes: &Probes) -> Facts {
        probes.facts(&self.ask(|shown| probes.sources(shown)), &Texts::default())
    }
}
