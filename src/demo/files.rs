//! The file tree that the simulated nodes of one model share.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use glob::{MatchOptions, Pattern};

use super::hardware::{self, ServerModel};
use super::{health, software};
use crate::model::{Text, lock};

/// A file whose text depends on the node and the time.
#[derive(Clone, Copy, Debug)]
pub enum Gauge {
    /// A socket's package, or one of its cores or chiplets.
    Heat {
        socket: usize,
        part: Option<usize>,
    },
    Inlet,
    /// A socket's RAPL counter.
    Energy(usize),
    /// Of a socket, or of the whole node.
    Watts(Option<usize>),
    Uptime,
    Fan(usize),
    Frequency(usize),
    Throttles(usize),
    Ticks,
    LoadAverage,
}

/// Fixed text, or text that is worked out when it is read.
#[derive(Debug)]
pub enum SimulatedFile {
    Text(String),
    Gauge(Gauge),
}

/// The files that a model's nodes have, before faults and writes.
#[derive(Debug, Default)]
pub struct Image {
    files: BTreeMap<String, SimulatedFile>,
    /// Thousands of nodes are asked for the same patterns.
    matches: Mutex<HashMap<Text, Arc<BTreeSet<String>>>>,
}

impl Image {
    pub fn of(model: &ServerModel) -> Self {
        let mut image = Self::default();
        hardware::install(model, &mut image);
        software::install(model, &mut image);
        health::install(&mut image);
        image
    }

    pub fn set(&mut self, path: impl Into<String>, text: impl AsRef<str>) {
        self.files
            .insert(path.into(), SimulatedFile::Text(format!("{}\n", text.as_ref().trim_end())));
    }

    pub fn folder(&mut self, folder: &str, files: &[(&str, &str)]) {
        files.iter().for_each(|(name, text)| self.set(format!("{folder}/{name}"), text));
    }

    pub fn gauge(&mut self, path: impl Into<String>, gauge: Gauge) {
        self.files.insert(path.into(), SimulatedFile::Gauge(gauge));
    }

    pub fn get(&self, path: &str) -> Option<&SimulatedFile> {
        self.files.get(path)
    }

    pub fn paths(&self) -> impl Iterator<Item = &String> {
        self.files.keys()
    }

    pub fn under<'a>(&'a self, folder: &'a str) -> impl Iterator<Item = &'a String> {
        self.files
            .range(folder.to_owned()..)
            .map(|(path, _)| path)
            .take_while(move |path| path.starts_with(folder))
    }

    pub fn matching(&self, pattern: &Text) -> Arc<BTreeSet<String>> {
        let mut known = lock(&self.matches);
        known
            .entry(pattern.clone())
            .or_insert_with(|| Arc::new(matching(pattern, self.paths())))
            .clone()
    }
}

/// The files, and the folders above them, that a shell would expand the pattern to.
pub fn matching<'a>(pattern: &str, paths: impl Iterator<Item = &'a String>) -> BTreeSet<String> {
    let literal = &pattern[..pattern.find(['*', '?', '[']).unwrap_or(pattern.len())];
    let depth = pattern.matches('/').count();
    let options = MatchOptions { require_literal_separator: true, ..MatchOptions::new() };
    let cut = |path: &'a String| {
        &path[..path.match_indices('/').nth(depth).map_or(path.len(), |(at, _)| at)]
    };
    let candidates = paths.filter(|path| path.starts_with(literal)).map(cut);
    candidates
        .filter(|path| {
            Pattern::new(pattern).is_ok_and(|pattern| pattern.matches_with(path, options))
        })
        .map(str::to_owned)
        .collect()
}
