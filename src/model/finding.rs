//! A difference that is worth an admin's look.

use jiff::Timestamp;

use super::{NodeName, Text};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FindingKind {
    /// These nodes differ from a norm.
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
#[derive(Clone, Debug)]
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
