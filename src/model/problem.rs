//! Heat, drift, ill health and outages as one type, with an identity and a life of its own.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{NodeName, Text};

/// How soon someone must look. Notes page nobody, and leave the exit status 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Note,
    #[default]
    Warning,
    Critical,
}

/// The plan that would deal with a problem.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Remedy {
    Drain {
        reason: String,
    },
    /// The fixes for the keys that are its subjects.
    Fix,
}

/// What one judgement sees of a problem.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Symptom {
    /// `heat`, `drift`, `down`, `unjudged`, or a domain of readings such as `health`.
    pub kind: Text,
    /// Symptoms of one kind and one cause are one problem, on whichever nodes they show.
    pub cause: String,
    /// The keys or readings that it is about, sorted. Without any it is about the whole node.
    pub subjects: Vec<Text>,
    pub severity: Severity,
    /// Sorted.
    pub nodes: Vec<NodeName>,
    /// One sentence, without the nodes.
    pub summary: String,
    pub evidence: Vec<Clue>,
    /// What to do about it.
    pub next: String,
    pub remedy: Option<Remedy>,
    /// Its nodes should be given no new work.
    pub unfit: bool,
    /// The share of full power or load at which it showed, if less could hide it.
    pub load: Option<f64>,
    /// When it was first seen, if that was before this judgement.
    pub since: Option<Timestamp>,
    /// When its nodes were last seen without it.
    pub after: Option<Timestamp>,
}

/// A labelled line of evidence.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Clue {
    pub label: String,
    pub text: String,
}

/// An admin's word on a problem, which the whole team sees.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mark {
    pub kind: MarkKind,
    pub by: String,
    pub time: Timestamp,
    pub note: String,
    pub until: Option<Timestamp>,
}

/// What an admin can say of a problem.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum MarkKind {
    /// Someone is on it.
    Acknowledged,
    /// Nobody is to be told of it.
    Silenced,
    /// It is over, though Kilter cannot see that.
    Closed,
}

/// A job that ran on a problem's nodes while it was open.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct HitJob {
    pub user: String,
    pub job: String,
    pub name: String,
}

/// A symptom that has lasted, from its onset until its nodes are seen well. History stores it as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Problem {
    pub id: String,
    /// The judgement that found it, which alone can see it clear.
    pub source: String,
    /// As it was last seen, but with every node that has not yet been seen well.
    pub symptom: Symptom,
    pub since: Timestamp,
    /// It began between this and `since`. Only given where nobody looked in between.
    pub after: Option<Timestamp>,
    /// When it last showed.
    pub seen: Timestamp,
    pub cleared: Option<Timestamp>,
    /// The problem that it turned out to be part of.
    pub part_of: Option<String>,
    /// Rises with each change that is worth telling: it spread, its severity changed, or it cleared.
    pub revision: u32,
    /// Nodes that had it and are well again.
    pub recovered: Vec<NodeName>,
    /// How often it has come back soon after it cleared.
    pub relapses: u32,
    /// Oldest first. The last is in force until it expires or the problem gets worse.
    pub marks: Vec<Mark>,
    /// When it last spread or became more severe.
    pub worsened: Option<Timestamp>,
    /// Unknown without Slurm.
    pub jobs: Option<Vec<HitJob>>,
}

impl Severity {
    pub fn name(self) -> &'static str {
        match self {
            Self::Note => "note",
            Self::Warning => "warning",
            Self::Critical => "critical",
        }
    }
}

impl MarkKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Acknowledged => "acknowledged",
            Self::Silenced => "silenced",
            Self::Closed => "closed",
        }
    }
}

impl Clue {
    pub fn new(label: &str, text: impl Into<String>) -> Self {
        Self { label: label.to_owned(), text: text.into() }
    }
}

impl Symptom {
    pub fn is_on(&self, node: &NodeName) -> bool {
        self.nodes.binary_search(node).is_ok()
    }
}

impl Problem {
    pub fn is_open(&self) -> bool {
        self.cleared.is_none()
    }

    /// Ends it. It then names every node that it was ever on.
    pub fn clear(&mut self, time: Timestamp) {
        let nodes = &mut self.symptom.nodes;
        nodes.append(&mut self.recovered);
        nodes.sort();
        nodes.dedup();
        (self.cleared, self.revision) = (Some(time), self.revision + 1);
    }

    /// Whether it makes the exit status 1.
    pub fn needs_a_look(&self) -> bool {
        self.is_open() && self.symptom.severity > Severity::Note
    }

    /// The mark that is in force.
    pub fn mark(&self, now: Timestamp) -> Option<&Mark> {
        let holds = |it: &&Mark| it.until.is_none_or(|until| now < until);
        self.marks.last().filter(holds).filter(|it| self.worsened <= Some(it.time))
    }

    pub fn is_silenced(&self, now: Timestamp) -> bool {
        self.mark(now).is_some_and(|it| it.kind == MarkKind::Silenced)
    }
}
