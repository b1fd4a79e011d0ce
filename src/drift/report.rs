//! What one judging of the fleet came to.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;

use crate::model::finding::{Finding, FindingKind};
use crate::model::nodeset::fold;
use crate::model::request::Unread;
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
    /// Longest first.
    pub stories: Vec<Story>,
    /// The one node that was judged, if the others only served as its peers.
    pub subject: Option<NodeName>,
    /// The nodes contacted.
    pub polled: Vec<NodeName>,
    /// How many nodes had facts to vote with.
    pub judged: usize,
    /// Each with the reason.
    pub unreachable: Vec<(NodeName, Text)>,
    /// Nodes that are not down, but of which no facts are known.
    pub unread: Vec<NodeName>,
    /// Keys or prefixes that a few nodes could not read, or that met a deadline or a limit.
    pub blind_spots: Vec<(Text, Vec<NodeName>)>,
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
        format!(
            "{} {} in {} keys ({}): look for one cause, such as an old image or a missed reboot",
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
            match (&node.error, node.facts()) {
                (Some(reason), _) => report.unreachable.push((node.name.clone(), reason.clone())),
                (None, None) => report.unread.push(node.name.clone()),
                (None, Some(_)) => report.judged += 1,
            }
        }
        // What most nodes refuse is their nature, but a deadline or a limit is nobody's.
        let mishaps = [Unread::TimedOut, Unread::TooLarge].map(|why| why.to_string());
        let (mut blind, mut by_mishap) = (BTreeMap::<&Text, Vec<NodeName>>::new(), BTreeSet::new());
        for node in &fleet.nodes {
            for (key, why) in node.facts().iter().flat_map(|facts| &facts.unread) {
                blind.entry(key).or_default().push(node.name.clone());
                by_mishap.extend(mishaps.iter().any(|it| *it == **why).then_some(key));
            }
        }
        blind.retain(|key, nodes| 2 * nodes.len() < report.judged || by_mishap.contains(key));
        report.blind_spots = blind.into_iter().map(|(key, nodes)| (key.clone(), nodes)).collect();
        report
    }

    pub(super) fn tell_stories(&mut self) {
        let mut by_node = BTreeMap::<&NodeName, Vec<Text>>::new();
        for finding in self.findings.iter().filter(|finding| finding.kind == FindingKind::Drift) {
            for node in &finding.nodes {
                by_node.entry(node).or_default().push(finding.key.clone());
            }
        }
        let mut by_keys = BTreeMap::<Vec<Text>, Vec<NodeName>>::new();
        for (node, keys) in by_node.into_iter().filter(|(_, keys)| keys.len() >= STORY_KEYS) {
            by_keys.entry(keys).or_default().push(node.clone());
        }
        self.stories = by_keys.into_iter().map(|(keys, nodes)| Story { nodes, keys }).collect();
        self.stories.sort_by_key(|story| std::cmp::Reverse(story.keys.len()));
    }

    pub fn keep_keys(&mut self, wanted: impl Fn(&str) -> bool) {
        self.findings.retain(|finding| wanted(&finding.key));
        self.accepted.retain(|finding| wanted(&finding.key));
        self.undecided.retain(|(key, _)| wanted(key));
        self.blind_spots.retain(|(key, _)| wanted(key));
        self.tell_stories();
    }

    /// Keeps only what concerns one node.
    pub fn narrow_to(&mut self, node: &NodeName) {
        for findings in [&mut self.findings, &mut self.accepted] {
            findings.retain_mut(|finding| {
                let side = finding.sides.iter().find(|side| side.nodes.contains(node));
                let concerned = match (finding.kind, side) {
                    (FindingKind::Split, Some(side)) => {
                        finding.found = side.value.clone();
                        true
                    }
                    _ => finding.nodes.contains(node),
                };
                finding.nodes = vec![node.clone()];
                concerned
            });
        }
        self.subject = Some(node.clone());
        self.blind_spots.retain_mut(|(_, nodes)| {
            nodes.retain(|name| name == node);
            !nodes.is_empty()
        });
        self.few_peers.retain(|name| name == node);
        self.undecided.retain(|(_, nodes)| nodes.contains(node));
        self.tell_stories();
    }

    /// "4 findings on 17 of 640 nodes; 1 accepted, hidden".
    pub fn headline(&self) -> String {
        let nodes: BTreeSet<_> = self.findings.iter().flat_map(|finding| &finding.nodes).collect();
        let judged = count(self.judged, "node");
        let peers = count(self.judged.saturating_sub(1), "peer");
        let mut line = match (self.findings.len(), &self.subject) {
            _ if self.judged == 0 => "Nothing was judged: no node showed its configuration".into(),
            (0, None) if self.few_peers.len() == self.judged => {
                format!("Too few peers to judge {judged}")
            }
            (0, Some(node)) if !self.few_peers.is_empty() => {
                format!("Too few peers to judge {node}")
            }
            (0, None) => format!("No drift among {judged}"),
            (0, Some(node)) => format!("No drift on {node}, against {peers}"),
            (n, None) => format!("{} on {} of {judged}", count(n, "finding"), nodes.len()),
            (n, Some(node)) => format!("{} on {node}, against {peers}", count(n, "finding")),
        };
        if !self.accepted.is_empty() {
            line += &format!("; {} accepted, hidden", self.accepted.len());
        }
        line
    }

    /// What was left unjudged, and why.
    pub fn notes(&self) -> Vec<String> {
        let mut by_reason = BTreeMap::<&str, Vec<&NodeName>>::new();
        for (node, reason) in &self.unreachable {
            by_reason.entry(reason).or_default().push(node);
        }
        let mut notes = Vec::new();
        let mut reasons = by_reason.into_iter();
        for (reason, nodes) in reasons.by_ref().take(5) {
            notes.push(format!("Unreachable: {}: {reason}", fold(nodes)));
        }
        let rest: Vec<_> = reasons.flat_map(|(_, nodes)| nodes).collect();
        if !rest.is_empty() {
            notes.push(format!("Unreachable for other reasons: {}", fold(rest)));
        }
        if !self.unread.is_empty() {
            notes.push(format!("No configuration is known of {}", fold(&self.unread)));
        }
        if !self.blind_spots.is_empty() {
            let nodes: BTreeSet<_> = self.blind_spots.iter().flat_map(|spot| &spot.1).collect();
            let keys = crate::model::text::some_of(self.blind_spots.iter().map(|spot| &spot.0), 1);
            notes.push(format!("Not read, so not judged, on {}: {keys}", fold(nodes)));
        }
        if !self.few_peers.is_empty() {
            notes.push(format!(
                "Too few peers: {}. It takes three like nodes to outvote one, so what is \
                 particular to these is judged only against intended values",
                fold(&self.few_peers)
            ));
        }
        let mut pairs = BTreeMap::<String, Vec<&Text>>::new();
        for (key, nodes) in &self.undecided {
            pairs.entry(fold(nodes)).or_default().push(key);
        }
        for (nodes, keys) in pairs {
            let what =
                if let [key] = keys[..] { key.to_string() } else { count(keys.len(), "key") };
            notes.push(format!(
                "{nodes} differ in {what}, and neither has peers to back it; see `kilter diff`"
            ));
        }
        if !self.lapsed.is_empty() {
            notes.push(format!("Expired, and no longer in force: {}", self.lapsed.join(", ")));
        }
        notes.extend(self.warnings.iter().cloned());
        notes
    }
}
