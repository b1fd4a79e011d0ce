//! What a cluster's journals hold, kept beside them so that an old run is read only once.
//!
//! The journals are the truth. A journal only grows, so whatever is kept of one is good for as long
//! as its length is the same. Each file here is replaced whole and needs no lock, which suits NFS;
//! one that is missing, torn or unwritable only costs time.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use rustc_hash::FxHashMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Run;
use super::journal::{self, JournalError, at};
use super::summary::{RunSummary, Writes};
use crate::model::change::Written;
use crate::model::file::private_draft;
use crate::model::{NodeName, nodeset};

/// Raise the number when what is kept changes.
const FOLDER: &str = "index-2";
const LIST: &str = "list.json";
/// How many of the latest runs of a kind are searched for a workflow's, and for writes.
const FOR_JOBS: usize = 500;
const FOR_WRITES: usize = 200;

/// The runs that a question is about.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Holding {
    Settings,
    Weights,
    Jobs,
    /// What rollouts have made the norm.
    Intentions,
}

impl Holding {
    /// What gives each away in a plan's text.
    const WORDS: [(Self, &str); 6] = [
        (Self::Settings, "\"set-value\""),
        (Self::Settings, "\"edit-line\""),
        (Self::Settings, "\"replace-file\""),
        (Self::Weights, "\"set-weight\""),
        (Self::Jobs, "\"submit\""),
        (Self::Intentions, "\"intends\":["),
    ];

    /// Searching a plan's text takes a hundredth of the time that parsing it does.
    fn of(journal: &Path) -> io::Result<Vec<Self>> {
        let mut head = Vec::new();
        BufReader::with_capacity(1 << 16, File::open(journal)?).read_until(b'\n', &mut head)?;
        let is_there = |word: &str| memchr::memmem::find(&head, word.as_bytes()).is_some();
        Ok(Self::WORDS.into_iter().filter(|(_, word)| is_there(word)).map(|it| it.0).collect())
    }
}

/// A journal, unread.
#[derive(Clone, Debug)]
pub struct ListedJournal {
    pub path: PathBuf,
    /// That of its last entry.
    pub order: Timestamp,
    length: u64,
}

/// A journal's length, its order and, once that has been asked, what it holds.
#[derive(Serialize, Deserialize)]
struct Known(u64, Timestamp, Option<Vec<Holding>>);

struct Index {
    runs: PathBuf,
    known: BTreeMap<String, Known>,
    changed: bool,
}

impl Index {
    fn open(state: &Path) -> Result<Self, JournalError> {
        let runs = state.join("runs");
        let kept = fs::read(runs.join(FOLDER).join(LIST)).unwrap_or_default();
        let mut kept: BTreeMap<String, Known> = serde_json::from_slice(&kept).unwrap_or_default();
        let (mut known, mut changed) = (BTreeMap::new(), false);
        let files = runs.is_dir().then(|| runs.read_dir()).transpose().map_err(at(&runs))?;
        for file in files.into_iter().flatten() {
            let file = file.map_err(at(&runs))?;
            let name = file.file_name().into_string().unwrap_or_default();
            if !name.ends_with(".jsonl") {
                continue;
            }
            let path = file.path();
            let about = path.metadata().map_err(at(&path))?;
            let entry = kept.remove(&name).filter(|it| it.0 == about.len()).unwrap_or_else(|| {
                changed = true;
                // One that tells no time still needs a place, or its damage would go unseen.
                let touched = || about.modified().ok()?.try_into().ok();
                let order = journal::last_order(&path).or_else(touched);
                Known(about.len(), order.unwrap_or_default(), None)
            });
            known.insert(name, entry);
        }
        for gone in kept.keys() {
            let _ = fs::remove_file(summary_path(&runs.join(gone)));
        }
        Ok(Self { runs, known, changed: changed || !kept.is_empty() })
    }

    /// The latest `most` journals, or of those that hold a kind of step.
    fn latest(mut self, holding: Option<Holding>, most: usize) -> Vec<ListedJournal> {
        let mut all = Vec::from_iter(&mut self.known);
        all.sort_by_key(|(_, Known(_, order, _))| std::cmp::Reverse(*order));
        let wanted = all.into_iter().filter_map(|(name, Known(length, order, holds))| {
            let path = self.runs.join(name);
            if let Some(kind) = holding {
                if holds.is_none() {
                    *holds = Holding::of(&path).ok();
                    self.changed = true;
                }
                holds.as_ref()?.contains(&kind).then_some(())?;
            }
            Some(ListedJournal { path, order: *order, length: *length })
        });
        let listed = wanted.take(most).collect();
        if let Some(Ok(list)) = self.changed.then(|| serde_json::to_vec(&self.known)) {
            let _ = keep(&self.runs.join(FOLDER).join(LIST), &list);
        }
        listed
    }
}

/// Replaces a file, without waiting for the disk.
pub(super) fn keep(path: &Path, contents: &[u8]) -> io::Result<()> {
    let mut draft = private_draft(path.parent().unwrap_or(path))?;
    draft.write_all(contents)?;
    Ok(draft.persist(path).map(drop)?)
}

fn summary_path(journal: &Path) -> PathBuf {
    let name = journal.file_name().unwrap_or_default();
    journal.with_file_name(FOLDER).join(name).with_extension("summary")
}

/// Keeps three lines: the journal's length, the run's summary, and its writes.
pub(super) fn summarize(journal: &Path, length: u64, run: &Run) -> (RunSummary, Vec<Writes>) {
    let (summary, writes) = (run.summary(), run.writes());
    if let (Ok(first), Ok(second)) =
        (serde_json::to_string(&summary), serde_json::to_string(&writes))
    {
        let _ = keep(&summary_path(journal), format!("{length}\n{first}\n{second}\n").as_bytes());
    }
    (summary, writes)
}

impl ListedJournal {
    pub fn run(&self) -> &str {
        self.path.file_stem().and_then(|name| name.to_str()).unwrap_or_default()
    }

    fn kept<T: DeserializeOwned>(&self, line: usize) -> Option<T> {
        let mut lines = BufReader::new(File::open(summary_path(&self.path)).ok()?).lines();
        (lines.next()?.ok()?.parse() == Ok(self.length)).then_some(())?;
        serde_json::from_str(&lines.nth(line)?.ok()?).ok()
    }

    fn read(&self) -> Result<(RunSummary, Vec<Writes>), JournalError> {
        Ok(summarize(&self.path, self.length, &journal::read(&self.path)?))
    }

    pub fn summary(&self) -> Result<RunSummary, JournalError> {
        self.kept(0).map_or_else(|| Ok(self.read()?.0), Ok)
    }

    fn writes(&self) -> Result<Vec<Writes>, JournalError> {
        self.kept(1).map_or_else(|| Ok(self.read()?.1), Ok)
    }
}

/// The journals in these clusters' state folders, the one last worked on first.
pub fn list(states: impl IntoIterator<Item = PathBuf>) -> Result<Vec<ListedJournal>, JournalError> {
    let mut journals = Vec::new();
    for state in states {
        journals.extend(Index::open(&state)?.latest(None, usize::MAX));
    }
    journals.sort_by_key(|journal| std::cmp::Reverse(journal.order));
    Ok(journals)
}

/// A cluster's latest runs of one workflow. Here and below, damaged
/// journals are left out: `kilter log` reports them.
pub fn workflow_runs(state: &Path, name: &str) -> Result<Vec<Run>, JournalError> {
    let journals = Index::open(state)?.latest(Some(Holding::Jobs), FOR_JOBS).into_iter();
    let journals =
        journals.filter(|it| it.summary().is_ok_and(|run| run.workflow.as_deref() == Some(name)));
    Ok(journals.filter_map(|it| journal::read(&it.path).ok()).collect())
}

/// The latest write of one subject on a node.
#[derive(Serialize, Deserialize)]
struct Effect {
    subject: String,
    value: Option<String>,
    run: String,
    time: Timestamp,
    order: Timestamp,
}

/// The sum of some journals' writes, to which only new journals need be added.
#[derive(Default, Serialize, Deserialize)]
struct Effects {
    /// Of the journals that were added, by run.
    lengths: BTreeMap<String, u64>,
    nodes: FxHashMap<NodeName, Vec<Effect>>,
}

impl Effects {
    fn runs(&self) -> BTreeSet<&String> {
        self.nodes.values().flatten().map(|effect| &effect.run).collect()
    }

    /// An undo brings back an earlier run's write, which only adding them all again can find.
    fn is_current(&self, state: &Path) -> bool {
        let length = |run: &str| Some(journal::path(state, run).metadata().ok()?.len());
        self.runs().into_iter().all(|run| length(run) == self.lengths.get(run).copied())
    }

    /// Whether each of these nodes has been written to since this order.
    fn covers(&self, nodes: &[NodeName], order: Timestamp) -> bool {
        let is_later = |all: &Vec<Effect>| all.iter().all(|effect| effect.order > order);
        !nodes.is_empty() && nodes.iter().all(|node| self.nodes.get(node).is_some_and(is_later))
    }

    fn add(&mut self, journal: &ListedJournal, kind: Holding) {
        let Ok(writes) = journal.writes() else { return };
        for write in writes.iter().filter(|write| write.kind == kind) {
            // A node has one weight, whatever a plan calls it.
            let is_same = |it: &Effect| kind == Holding::Weights || it.subject == write.subject;
            for node in nodeset::expand(&write.nodes).unwrap_or_default() {
                let own = self.nodes.entry(node).or_default();
                own.retain(|it| !is_same(it) || it.order >= write.order);
                if !own.iter().any(is_same) {
                    let (subject, value) = (write.subject.clone(), write.value.clone());
                    let (run, time, order) = (journal.run().to_owned(), write.time, write.order);
                    own.push(Effect { subject, value, run, time, order });
                }
            }
        }
        self.lengths.insert(journal.run().to_owned(), journal.length);
    }
}

/// For each node and subject, the latest setting or weight that a run wrote and no undo took back.
/// If `enough` names nodes, the search ends once it has one for each of them.
pub fn in_effect(
    state: &Path,
    kind: Holding,
    enough: &[NodeName],
) -> Result<Vec<Written>, JournalError> {
    let path = state.join("runs").join(FOLDER).join(format!("{kind:?}.json").to_lowercase());
    let kept = serde_json::from_slice(&fs::read(&path).unwrap_or_default()).ok();
    let mut effects = kept.filter(|it: &Effects| it.is_current(state)).unwrap_or_default();
    let (journals, mut changed) = (Index::open(state)?.latest(Some(kind), FOR_WRITES), false);
    for journal in &journals {
        if effects.lengths.get(journal.run()) != Some(&journal.length) {
            if effects.covers(enough, journal.order) {
                break;
            }
            effects.add(journal, kind);
            changed = true;
        }
    }
    if changed {
        let mut needed: BTreeSet<_> = effects.runs().into_iter().cloned().collect();
        needed.extend(journals.iter().map(|journal| journal.run().to_owned()));
        effects.lengths.retain(|run, _| needed.contains(run));
        let _ = serde_json::to_vec(&effects).map(|text| keep(&path, &text));
    }
    let mut written = Vec::new();
    for (node, own) in effects.nodes {
        written.extend(own.into_iter().map(|Effect { subject, value, run, time, .. }| Written {
            node: node.clone(),
            subject,
            value,
            run,
            time,
        }));
    }
    written.sort_by(|a, b| (&a.node, &a.subject).cmp(&(&b.node, &b.subject)));
    Ok(written)
}
