//! What one judging of the fleet came to.

use std::collections::BTreeSet;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::devices::{self, FindingRow};
use super::elsewhere::FamilyDifference;
use super::gaps::UnjudgedKeys;
use super::keys::KeyChoice;
use super::stories::{self, Story};
use super::table::Voter;
use crate::model::finding::Finding;
use crate::model::text::count;
use crate::model::{Fleet, NodeName, Text};

/// The findings of one judgement, and all that it could not judge.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// Of the snapshot that was judged.
    pub time: Timestamp,
    /// Worst first.
    pub findings: Vec<Finding>,
    /// Findings that the intent file accepts.
    pub accepted: Vec<Finding>,
    /// Changes under way on peers alone, which the admin may want to carry on to the chosen nodes.
    pub on_peers: Vec<Finding>,
    /// The lower tier, which has no fix and leaves the status as it is. Worst first.
    pub family_differences: Vec<FamilyDifference>,
    /// Longest first.
    pub stories: Vec<Story>,
    /// The one node that was judged, if the others only served as its peers.
    pub subject: Option<NodeName>,
    /// The nodes contacted.
    pub polled: Vec<NodeName>,
    /// How many of the nodes reported on had facts to vote with.
    pub judged: usize,
    /// How many others voted.
    pub peers: usize,
    /// Each with the reason.
    pub unreachable: Vec<(NodeName, Text)>,
    /// Nodes that are not down, but of which no facts are known.
    pub unread: Vec<NodeName>,
    /// Nodes on which too little of what was asked could be compared.
    pub barely_read: Vec<NodeName>,
    pub gaps: Vec<UnjudgedKeys>,
    /// Nodes with fewer than two others like them.
    pub few_peers: Vec<NodeName>,
    /// Keys on which two peers differ, and nothing says which is right.
    pub undecided: Vec<(Text, Vec<NodeName>)>,
    /// The places of entries in the intent file that have expired.
    pub lapsed: Vec<String>,
    pub warnings: Vec<String>,
}

impl Report {
    pub(super) fn of(fleet: &Fleet) -> Self {
        let mut report = Self { time: fleet.now, ..Self::default() };
        for node in &fleet.nodes {
            report.polled.push(node.name.clone());
            match (&node.error, Voter::of(node)) {
                (Some(reason), _) => report.unreachable.push((node.name.clone(), reason.clone())),
                (None, None) => report.unread.push(node.name.clone()),
                (None, Some(_)) => report.judged += 1,
            }
        }
        report
    }

    /// The findings as people read them, with each device's keys folded into one row.
    pub fn rows(&self) -> Vec<FindingRow<'_>> {
        devices::rows(&self.findings)
    }

    pub(super) fn tell_stories(&mut self) {
        self.stories = stories::told(&self.rows());
    }

    /// A node on which some pattern has no key that was judged has then not been judged.
    pub fn keep_keys(&mut self, choice: &KeyChoice, fleet: &Fleet) {
        if choice.is_all() {
            return;
        }
        for findings in [&mut self.findings, &mut self.accepted, &mut self.on_peers] {
            findings.retain(|finding| choice.covers(&finding.key));
        }
        self.family_differences.retain(|difference| choice.covers(&difference.key));
        self.undecided.retain(|(key, _)| choice.covers(key));
        self.gaps.retain_mut(|gap| {
            gap.keys.retain(|key| choice.reaches(key));
            !gap.keys.is_empty()
        });
        let mut unjudged = BTreeSet::new();
        for pattern in choice.each() {
            let gaps =
                self.gaps.iter().filter(|gap| gap.keys.iter().any(|key| pattern.reaches(key)));
            let gaps: Vec<_> = gaps.collect();
            let judged_none = |name: &&NodeName| {
                let skips = |key: &Text, gap: &UnjudgedKeys| {
                    gap.keys.contains(key) && gap.nodes.binary_search(*name).is_ok()
                };
                let facts = fleet.node(name).and_then(|node| node.facts());
                let mut keys = facts.into_iter().flat_map(|facts| facts.values()).map(|it| &it.0);
                !keys.any(|key| pattern.covers(key) && !gaps.iter().any(|gap| skips(key, gap)))
            };
            unjudged.extend(gaps.iter().flat_map(|gap| &gap.nodes).filter(judged_none).cloned());
        }
        self.barely_read = unjudged.into_iter().collect();
        self.tell_stories();
    }

    /// Keeps what concerns the chosen nodes. The others have served as their peers.
    pub fn keep_nodes(&mut self, is_chosen: impl Fn(&NodeName) -> bool) {
        // A split concerns every side, and the largest is spoken of only for want of another.
        let concerned = |finding: &mut Finding| {
            finding.nodes.retain(&is_chosen);
            if finding.is_split() {
                if finding.nodes.is_empty() && !finding.of_amount {
                    let others = finding.sides.iter().flat_map(|side| &side.nodes);
                    finding.nodes = others.filter(|it| is_chosen(it)).cloned().collect();
                    finding.nodes.sort();
                }
                let named: BTreeSet<_> = finding.nodes.iter().collect();
                let mut sides = finding.sides.iter();
                let side = sides.find(|side| side.nodes.iter().any(|it| named.contains(it)));
                finding.found = side.and_then(|side| side.value.clone());
            }
            !finding.nodes.is_empty()
        };
        let others = self.findings.extract_if(.., |finding| !concerned(finding));
        self.on_peers = others.filter(|finding| finding.under_way.is_some()).collect();
        self.accepted.retain_mut(concerned);
        self.family_differences.retain(|it| it.nodes.nodes.iter().any(&is_chosen));

        let keeps_some = |nodes: &mut Vec<NodeName>| {
            nodes.retain(&is_chosen);
            !nodes.is_empty()
        };
        self.gaps.retain_mut(|gap| keeps_some(&mut gap.nodes));
        self.undecided.retain_mut(|(_, nodes)| keeps_some(nodes));
        for nodes in [&mut self.unread, &mut self.barely_read, &mut self.few_peers] {
            nodes.retain(&is_chosen);
        }
        self.unreachable.retain(|(node, _)| is_chosen(node));
        let chosen = self.polled.iter().filter(|node| is_chosen(node)).count();
        let judged = chosen - self.unreachable.len() - self.unread.len();
        (self.judged, self.peers) = (judged, self.judged + self.peers - judged);
        self.tell_stories();
    }

    /// Keeps what concerns one node, and which of its peers were silent.
    pub fn narrow_to(&mut self, node: &NodeName) {
        let silent = self.unreachable.clone();
        self.keep_nodes(|name| name == node);
        (self.subject, self.unreachable) = (Some(node.clone()), silent);
    }

    /// Whether there is a finding, or a node that could not be judged.
    pub fn needs_a_look(&self) -> bool {
        !self.findings.is_empty() || !self.unjudged().is_empty()
    }

    /// That there is a lower tier: "12 differences between families, with no fix".
    pub fn family_note(&self) -> Option<String> {
        let number = Some(self.family_differences.len()).filter(|&number| number > 0)?;
        Some(format!("{} between families, with no fix", count(number, "difference")))
    }

    /// The lower tier, under a heading for each two groups of nodes that differ.
    pub fn family_lines(&self) -> Vec<String> {
        let mut groups = IndexMap::<_, Vec<_>>::new();
        for difference in &self.family_differences {
            let pair = (&difference.nodes.set, &difference.others.set);
            groups.entry(pair).or_default().push(format!("  {}", difference.summary()));
        }
        let lines = groups.into_iter().flat_map(|((nodes, others), lines)| {
            std::iter::once(format!("{nodes}, beside {others}")).chain(lines)
        });
        self.family_note().map(|note| note + ":").into_iter().chain(lines).collect()
    }

    /// "4 findings on 17 of 640 nodes; 2 not judged; 1 accepted, hidden".
    pub fn headline(&self) -> String {
        let nodes: BTreeSet<_> = self.findings.iter().flat_map(|finding| &finding.nodes).collect();
        let (findings, unjudged) = (count(self.rows().len(), "finding"), self.unjudged().len());
        let whole = match self.subject {
            Some(_) => self.judged.saturating_sub(unjudged),
            None => self.judged + self.unreachable.len() + self.unread.len() - unjudged,
        };
        let judged = count(self.judged, "node");
        let who = self.subject.as_ref().map_or(judged.clone(), NodeName::to_string);
        let mut line = match (self.findings.len(), &self.subject) {
            _ if self.judged == 0 => "Nothing was judged: no node showed its configuration".into(),
            (0, _) if self.few_peers.len() == self.judged => {
                format!("Too few peers to judge {who}")
            }
            (0, _) if whole == 0 => format!("Could not judge {who}"),
            (0, None) => format!("No drift among {}", count(whole, "node")),
            (0, Some(node)) => format!("No drift on {node}"),
            (_, None) => format!("{findings} on {} of {judged}", nodes.len()),
            (_, Some(node)) => format!("{findings} on {node}"),
        };
        if whole > 0 || !self.findings.is_empty() {
            if self.peers > 0 {
                line += &format!(", against {}", count(self.peers, "peer"));
            }
            if unjudged > 0 {
                line += &format!("; {unjudged} not judged");
            }
        }
        if !self.accepted.is_empty() {
            line += &format!("; {} accepted, hidden", devices::rows(&self.accepted).len());
        }
        line
    }
}
