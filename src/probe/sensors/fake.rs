//! A node's /sys and /proc in memory, for tests.

use std::collections::BTreeMap;

use super::survey::{CPU, HWMON};
use crate::model::request::{Answer, FileEntry, Source, Unread};

/// Files by path, each with its text or why it cannot be read.
#[derive(Clone, Default)]
pub struct Tree(pub BTreeMap<String, Result<String, Unread>>);

impl Tree {
    pub fn set(&mut self, path: &str, text: impl ToString) {
        self.0.insert(path.to_owned(), Ok(text.to_string()));
    }

    /// `files` reads `name=text;name=text`.
    pub fn folder(&mut self, folder: &str, files: &str) {
        for (name, text) in files.split(';').map(|file| file.split_once('=').unwrap()) {
            self.set(&format!("{folder}/{name}"), text);
        }
    }

    pub fn cpu(&mut self, number: usize, package: u32, die: u32, core: u32) {
        let files = format!("physical_package_id={package};die_id={die};core_id={core}");
        self.folder(&format!("{CPU}/cpu{number}/topology"), &files);
    }

    /// Inputs are numbered from 1, each with its label and degrees.
    pub fn chip(&mut self, number: usize, driver: &str, inputs: &[(&str, i64)]) {
        let folder = format!("{HWMON}/hwmon{number}");
        self.set(&format!("{folder}/name"), driver);
        for (input, (label, degrees)) in (1..).zip(inputs) {
            self.set(&format!("{folder}/temp{input}_input"), degrees * 1000);
            if !label.is_empty() {
                self.set(&format!("{folder}/temp{input}_label"), label);
            }
        }
    }

    pub fn answer(&self, source: &Source) -> Answer {
        let line =
            |path: &str| Some(format!("{}\n", self.0.get(path)?.as_ref().ok()?.lines().next()?));
        if let Source::FirstLines(paths) = source
            && let Some(lines) = paths.iter().map(|path| line(path)).collect()
        {
            return Answer::Lines(lines);
        }
        let (Source::Files(patterns) | Source::FirstLines(patterns) | Source::Paths(patterns)) =
            source
        else {
            panic!("unexpected {source:?}")
        };
        let options = glob::MatchOptions { require_literal_separator: true, ..Default::default() };
        let mut entries = Vec::new();
        for pattern in patterns.iter().map(|pattern| glob::Pattern::new(pattern).unwrap()) {
            for (path, text) in self.0.iter().filter(|file| pattern.matches_with(file.0, options)) {
                let listed = matches!(source, Source::Paths(_)) && !path.ends_with("/device");
                let text = if listed { Ok(path.clone()) } else { text.clone() };
                entries.push(FileEntry { path: path.clone(), text });
            }
        }
        Answer::Files(entries)
    }

    pub fn answers(&self, sources: &[Source]) -> Vec<Answer> {
        sources.iter().map(|source| self.answer(source)).collect()
    }
}
