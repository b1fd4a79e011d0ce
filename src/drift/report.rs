//! What one judging of the fleet came to.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use super::gaps::Gap;
use super::keys::KeyChoice;
use super::table::Voter;
use crate::model::finding::{Finding, FindingKind};
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::model::{Fleet, NodeName, Text};

/// A node with this many findings has one story.
const STORY_KEYS: usize = 4;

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
    pub gaps: Vec<Gap>,
    /// Nodes with fewer than two others like them.
    pub few_peers: Vec<NodeName>,
    /// Keys on which two peers differ, and nothing says which is right.
    pub undecided: Vec<(Text, Vec<NodeName>)>,
    /// The places of entries in the intent file that have expired.
    pub lapsed: Vec<String>,
    pub warnings: Vec<String>,
}

/// Nodes that differ from their peers in the same many ways, which suggests a single cause.
#[derive(Clone, Debug)]
pub struct Story {
    pub nodes: Vec<NodeName>,
    /// In the order of the findings.
    pub keys: Vec<Text>,
    /// Whether most of them are changes under way.
    under_way: bool,
}

impl Story {
    pub fn text(&self) -> String {
        let mut families = BTreeMap::<&str, usize>::new();
        for key in &self.keys {
            *families.entry(key.split_once('/').map_or("other", |key| key.0)).or_default() += 1;
        }
        let mut families: Vec<_> = families.into_iter().collect();
        families.sort_by_key(|&(_, number)| std::cmp::Reverse(number));
        let parts: Vec<_> = families.iter().map(|(name, n)| format!("{n} {name}")).collect();
        let cause = match self.under_way {
            true => "a change is under way, such as an upgrade",
            false => "look for one cause, such as an old image or a missed reboot",
        };
        format!(
            "{} {} in {} keys ({}): {cause}",
            fold(&self.nodes),
            if self.nodes.len() == 1 { "differs" } else { "differ" },
            self.keys.len(),
            parts.join(", ")
        )
    }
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

    pub(super) fn tell_stories(&mut self) {
        let mut by_node = BTreeMap::<&NodeName, Vec<(Text, bool)>>::new();
        for finding in self.findings.iter().filter(|finding| finding.kind == FindingKind::Drift) {
            for node in &finding.nodes {
                let row = (finding.key.clone(), finding.under_way.is_some());
                by_node.entry(node).or_default().push(row);
            }
        }
        let mut by_rows = BTreeMap::<_, Vec<NodeName>>::new();
        for (node, rows) in by_node.into_iter().filter(|(_, rows)| rows.len() >= STORY_KEYS) {
            by_rows.entry(rows).or_default().push(node.clone());
        }
        let story = |(rows, nodes): (Vec<(Text, bool)>, _)| Story {
            nodes,
            under_way: 2 * rows.iter().filter(|row| row.1).count() > rows.len(),
            keys: rows.into_iter().map(|row| row.0).collect(),
        };
        self.stories = by_rows.into_iter().map(story).collect();
        self.stories.sort_by_key(|story| std::cmp::Reverse(story.keys.len()));
    }

    /// A node on which some pattern has no key that was judged has then not been judged.
    pub fn keep_keys(&mut self, choice: &KeyChoice, fleet: &Fleet) {
        if choice.is_all() {
            return;
        }
        for findings in [&mut self.findings, &mut self.accepted, &mut self.on_peers] {
            findings.retain(|finding| choice.covers(&finding.key));
        }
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
                let skips = |key: &Text, gap: &Gap| {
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
                    let largest = finding.sides.iter().take(1).flat_map(|side| &side.nodes);
                    finding.nodes = largest.filter(|it| is_chosen(it)).cloned().collect();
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

    /// "4 findings on 17 of 640 nodes; 2 not judged; 1 accepted, hidden".
    pub fn headline(&self) -> String {
        let nodes: BTreeSet<_> = self.findings.iter().flat_map(|finding| &finding.nodes).collect();
        let (findings, unjudged) = (count(self.findings.len(), "finding"), self.unjudged().len());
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
            line += &format!("; {} accepted, hidden", self.accepted.len());
        }
        line
    }
}
