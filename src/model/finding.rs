//! A difference that is worth an admin's look.

use jiff::Timestamp;

use super::text::inert;
use super::{NodeName, Text};

/// Stands for the value of a key that a node lacks, on the screen and in models.
pub const ABSENT: &str = "(absent)";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FindingKind {
    /// These nodes differ from a norm.
    #[default]
    Drift,
    /// Peers disagree, and no side is the norm.
    Split,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    Low,
    #[default]
    Medium,
    High,
}

/// One distinct difference. A value of `None` is an absent key.
#[derive(Clone, Debug, Default)]
pub struct Finding {
    pub kind: FindingKind,
    /// The folder of `rules/` that judged it.
    pub domain: String,
    pub key: Text,
    pub nodes: Vec<NodeName>,
    pub found: Option<Text>,
    /// Always `None` in a split, where no side is preselected.
    pub expected: Option<Text>,
    pub probability: f64,
    pub harm: Harm,
    /// Who the peers are, in words: "hw/product=R650".
    pub peers: String,
    /// Each value among the peers, most common first.
    pub sides: Vec<Side>,
    pub since: Option<Timestamp>,
    pub because: Vec<Reason>,
}

#[derive(Clone, Debug)]
pub struct Side {
    pub value: Option<Text>,
    pub nodes: Vec<NodeName>,
    /// Whether history shows nodes moving to this value.
    pub newer: bool,
}

/// A rule's part in a finding.
#[derive(Clone, Debug)]
pub struct Reason {
    /// `file:line` of the rule.
    pub source: String,
    /// Its share of the log-odds: above zero it speaks for the finding, below against.
    pub weight: f64,
    /// What the rule says, in words.
    pub text: String,
}

/// A value as people read it, where absent and empty are two things.
pub fn shown(value: Option<&Text>) -> String {
    match value.map(|value| value.trim()) {
        None => ABSENT.to_owned(),
        Some("") => "(empty)".to_owned(),
        Some(value) => inert(value).into_owned(),
    }
}

impl FindingKind {
    pub fn name(self) -> &'static str {
        match self {
            Self::Drift => "drift",
            Self::Split => "split",
        }
    }
}

impl Harm {
    pub fn name(self) -> &'static str {
        match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        }
    }
}

impl Finding {
    pub fn is_split(&self) -> bool {
        self.kind == FindingKind::Split
    }

    pub fn found_text(&self) -> String {
        match self.kind {
            FindingKind::Drift => shown(self.found.as_ref()),
            FindingKind::Split => {
                let values = self.sides.iter().take(3).map(|side| shown(side.value.as_ref()));
                let more = (self.sides.len() > 3).then(|| "...".to_owned());
                values.chain(more).collect::<Vec<_>>().join(" | ")
            }
        }
    }

    pub fn expected_text(&self) -> String {
        match self.kind {
            FindingKind::Drift if self.expected == self.found => "(another)".to_owned(),
            FindingKind::Drift => shown(self.expected.as_ref()),
            FindingKind::Split => "(split)".to_owned(),
        }
    }

    /// How many of the peers hold the expected value, or stand on the largest side: "627/640".
    pub fn agreement(&self) -> String {
        let agrees = |side: &&Side| self.kind == FindingKind::Split || side.value == self.expected;
        let agreeing = self.sides.iter().find(agrees).map_or(0, |side| side.nodes.len());
        format!("{agreeing}/{}", self.sides.iter().map(|side| side.nodes.len()).sum::<usize>())
    }

    /// One line, without the nodes: "sysctl/vm.swappiness is 60, not 10 (627/640 peers)".
    pub fn summary(&self) -> String {
        let (key, found, peers) = (inert(&self.key), self.found_text(), self.agreement());
        match self.kind {
            FindingKind::Drift => {
                format!("{key} is {found}, not {} ({peers} peers)", self.expected_text())
            }
            FindingKind::Split => format!("{key} is split: {found} ({peers} on the first side)"),
        }
    }
}
