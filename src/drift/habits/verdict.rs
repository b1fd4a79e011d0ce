//! What an admin made of a finding, with the evidence that the model had for it.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::drift::Report;
use crate::drift::intent::Intent;
use crate::drift::table::Voter;
use crate::model::finding::{ABSENT, Finding, Harm};
use crate::model::rules::{GroundAtom, Inference, Transcript};
use crate::model::{Fleet, NodeName, Text};
use crate::probe::logic::Lesson;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum VerdictKind {
    /// A fix was planned, which says nothing until it is applied.
    Planned,
    Accepted,
    /// Another value is intended.
    Intended,
    /// The value of these few nodes is the intended one.
    Upheld,
    Fixed,
    Undone,
}

/// One ruling, kept with what is needed to learn from it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AdminVerdict {
    pub ruling: VerdictKind,
    pub time: Timestamp,
    pub key: Text,
    pub found: Option<Text>,
    /// Sorted.
    pub nodes: Vec<NodeName>,
    /// Those of them on which the fix is in effect.
    pub fixed: Vec<NodeName>,
    pub is_split: bool,
    pub is_harmful: bool,
}

/// The evidence for a verdict's finding, and the model that weighed it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Grounds {
    pub model: String,
    pub lesson: Lesson,
}

impl VerdictKind {
    /// Whether the finding was a fault.
    pub fn is_fault(self) -> Option<bool> {
        match self {
            Self::Planned => None,
            Self::Intended | Self::Fixed => Some(true),
            Self::Accepted | Self::Upheld | Self::Undone => Some(false),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Planned => "planned",
            Self::Accepted => "accepted",
            Self::Intended => "against an intention",
            Self::Upheld => "as intended",
            Self::Fixed => "fixed",
            Self::Undone => "fixed and undone",
        }
    }
}

impl AdminVerdict {
    pub fn on(finding: &Finding, ruling: VerdictKind, time: Timestamp) -> Self {
        let mut nodes = finding.nodes.clone();
        nodes.sort();
        Self {
            ruling,
            time,
            key: finding.key.clone(),
            found: finding.found.clone(),
            nodes,
            fixed: Vec::new(),
            is_split: finding.is_split(),
            is_harmful: finding.harm == Harm::High,
        }
    }

    /// What the intent file says of a report's findings: each entry is one verdict, though one row
    /// may show many. A fall in hardware is found without a model.
    pub fn declared(report: &Report, intent: &Intent, fleet: &Fleet) -> Vec<Self> {
        let mut verdicts = Vec::new();
        for finding in report.accepted.iter().filter(|finding| !finding.fell) {
            let mut by_entries = BTreeMap::<Vec<_>, Vec<_>>::new();
            for name in &finding.nodes {
                let Some(voter) = fleet.node(name).and_then(|node| Voter::of(node)) else {
                    continue;
                };
                let entries =
                    intent.accepted_for(&finding.key).filter(|entry| entry.covers(&voter));
                by_entries
                    .entry(entries.map(|it| &it.place).collect())
                    .or_default()
                    .push(name.clone());
            }
            let whole = Self::on(finding, VerdictKind::Accepted, report.time);
            verdicts.extend(by_entries.into_values().map(|mut nodes| {
                nodes.sort();
                Self { nodes, ..whole.clone() }
            }));
        }
        let is_intended =
            |it: &&Finding| it.asked && intent.intended_keys().any(|key| **key == *it.key);
        for finding in report.findings.iter().filter(is_intended) {
            verdicts.push(Self::on(finding, VerdictKind::Intended, report.time));
            let mut sides = finding.sides.iter();
            let few = sides
                .find(|it| it.value == finding.expected && it.nodes.len() < finding.nodes.len());
            verdicts.extend(few.map(|side| Self {
                found: side.value.clone(),
                nodes: side.nodes.clone(),
                ..Self::on(finding, VerdictKind::Upheld, report.time)
            }));
        }
        verdicts
    }

    pub fn is_on(&self, node: &NodeName) -> bool {
        self.nodes.binary_search(node).is_ok()
    }

    /// Whether both are about one finding, which may have gained or lost nodes.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.key, &self.found) == (&other.key, &other.found)
            && other.nodes.iter().any(|it| self.is_on(it))
    }

    /// Whether it adds to those on record, which are oldest first.
    pub fn is_news<'a>(&self, known: impl DoubleEndedIterator<Item = &'a Self>) -> bool {
        let counts =
            |it: &&Self| it.ruling != VerdictKind::Planned || self.ruling == VerdictKind::Planned;
        let latest = known.filter(counts).rfind(|it| it.is_like(self));
        latest.is_none_or(|it| it.ruling != self.ruling)
    }

    /// Takes in that a fix was written to some of its nodes, or taken back from them.
    pub fn follow(&mut self, nodes: &[NodeName], is_undo: bool, time: Timestamp) {
        let was_fixed = !self.fixed.is_empty();
        self.fixed.retain(|node| !nodes.contains(node));
        if !is_undo {
            let own: Vec<_> = nodes.iter().filter(|node| self.is_on(node)).cloned().collect();
            self.fixed.extend(own);
        }
        match self.fixed.is_empty() {
            false => (self.ruling, self.time) = (VerdictKind::Fixed, time),
            true if was_fixed => (self.ruling, self.time) = (VerdictKind::Undone, time),
            true => {}
        }
    }

    /// The evidence as it was before the admin spoke, from the inference that decides who is listed.
    pub fn grounds(&self, cases: &[Hearing]) -> Option<Grounds> {
        cases.iter().filter(|case| case.key == self.key).find_map(|case| {
            let inference = case.inferences.iter().find(|it| !states(it, "Accepted"))?;
            let members = || inference.premises.claims().filter(|it| &*it.predicate == "In");
            let is_own =
                |it: &GroundAtom| it.arguments[0].parse().is_ok_and(|node| self.is_on(&node));
            // A large side is shown to the model by a sample of its nodes.
            let stand_in = || {
                let mut heard = case.inferences.iter().flat_map(|it| it.premises.claims());
                heard.find(|it| &*it.predicate == "In" && is_own(it))?;
                let found = self.found.as_deref().unwrap_or(ABSENT);
                let mut claims = inference.premises.claims();
                let alike =
                    claims.find(|it| &*it.predicate == "Reads" && *it.arguments[2] == *found)?;
                members().find(|it| it.arguments[0] == alike.arguments[0])
            };
            let member = members().find(is_own).or_else(stand_in)?;
            let [node, group, key] = member.words()[..] else { return None };
            let claims = vec![
                GroundAtom::new("Drifted", [node, key]),
                GroundAtom::new("Split", [group, key]),
            ];
            let premises = inference.premises.clone().without("Intended");
            Some(Grounds { model: inference.model.clone(), lesson: Lesson { premises, claims } })
        })
    }
}

/// The inferences on one key among one family. It is judged again with what other families show,
/// and again without what is accepted.
pub struct Hearing<'a> {
    key: Text,
    inferences: Vec<&'a Inference>,
}

fn states(inference: &Inference, predicate: &str) -> bool {
    let premises = &inference.premises;
    premises
        .atoms()
        .iter()
        .any(|atom| !atom.is_supposed && **premises.word(atom.predicate) == *predicate)
}

impl<'a> Hearing<'a> {
    pub fn all(transcript: &'a Transcript) -> Vec<Self> {
        let mut cases = BTreeMap::<_, Vec<_>>::new();
        for inference in &transcript.inferences {
            let members = inference.premises.claims().filter(|it| &*it.predicate == "In");
            let first = members.filter_map(|it| match &it.arguments[..] {
                [node, group, key] => {
                    Some((key.clone(), group.clone(), node.parse::<NodeName>().ok()?))
                }
                _ => None,
            });
            first.min().into_iter().for_each(|case| cases.entry(case).or_default().push(inference));
        }
        cases.into_iter().map(|((key, ..), inferences)| Self { key, inferences }).collect()
    }

    /// The inference that had all the evidence.
    pub fn fullest(&self) -> Option<&'a Inference> {
        let accepted = self.inferences.iter().rfind(|it| states(it, "Accepted"));
        accepted.or(self.inferences.last()).copied()
    }
}
