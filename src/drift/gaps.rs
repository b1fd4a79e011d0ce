//! What could not be judged. Silence must mean that Kilter looked, so all of it is named.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use super::report::Report;
use super::table::Voter;
use crate::model::nodeset::fold;
use crate::model::text::{count, some_of};
use crate::model::{Facts, NodeName, Text};

/// To accept this key on a node is to say that it has no peers, and needs none.
pub const FEW_PEERS: &str = "peers/few";

/// How much of each list the notes show, unless all is asked for.
pub const BRIEF: usize = 5;

/// Why a key was not judged on some nodes.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unjudged {
    /// With the node's reason.
    Unread(Text),
    NotLookedFor,
    PerHost,
    Restless,
}

impl fmt::Display for Unjudged {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unread(why) => write!(f, "not read: {why}"),
            Self::NotLookedFor => f.write_str("not looked for"),
            Self::PerHost => f.write_str("too many values for one to be the norm"),
            Self::Restless => f.write_str("it keeps changing by itself"),
        }
    }
}

/// Keys, or prefixes that end in `/`, which were not judged on these nodes.
#[derive(Clone, Debug)]
pub struct UnjudgedKeys {
    pub why: Unjudged,
    pub keys: Vec<Text>,
    pub nodes: Vec<NodeName>,
}

impl UnjudgedKeys {
    pub fn is_unread(&self) -> bool {
        matches!(self.why, Unjudged::Unread(_))
    }

    fn is_unseen(&self) -> bool {
        matches!(self.why, Unjudged::Unread(_) | Unjudged::NotLookedFor)
    }
}

/// A key, and the nodes on which it was not judged.
pub struct Skipped<'a> {
    pub key: &'a Text,
    pub why: Unjudged,
    pub nodes: Vec<usize>,
}

pub fn unread<'a>(voters: &[Voter<'a>]) -> impl Iterator<Item = Skipped<'a>> {
    let mut nodes = BTreeMap::<&(Text, Text), Vec<usize>>::new();
    for (node, voter) in voters.iter().enumerate() {
        voter.facts.unread.iter().for_each(|unread| nodes.entry(unread).or_default().push(node));
    }
    nodes.into_iter().map(|((key, why), nodes)| Skipped {
        key,
        why: Unjudged::Unread(why.clone()),
        nodes,
    })
}

/// Keys with the same reason and nodes share a gap. What a few nodes lack comes first, since
/// what all lack is more often their nature than a fault.
pub fn gathered<'a>(
    skipped: impl Iterator<Item = Skipped<'a>>,
    voters: &[Voter],
) -> Vec<UnjudgedKeys> {
    let mut keys = BTreeMap::<_, Vec<Text>>::new();
    for Skipped { key, why, mut nodes } in skipped.filter(|it| !it.nodes.is_empty()) {
        nodes.sort_unstable();
        keys.entry((why, nodes)).or_default().push(key.clone());
    }
    let gap = |((why, nodes), keys): ((_, Vec<usize>), _)| UnjudgedKeys {
        why,
        keys,
        nodes: nodes.iter().map(|&node| voters[node].node.name.clone()).collect(),
    };
    let mut gaps: Vec<_> = keys.into_iter().map(gap).collect();
    gaps.sort_by_key(|gap| (!gap.is_unseen(), gap.nodes.len()));
    gaps
}

/// The nodes that failed to show more than they showed.
pub fn barely_read(voters: &[Voter]) -> Vec<NodeName> {
    let all = voters.iter().map(|voter| voter.facts.values());
    let fullest = all.max_by_key(|values| values.len()).unwrap_or_default();
    let barely = |voter: &&Voter| {
        let (facts, shown) = (voter.facts, voter.facts.values().len());
        let hidden = || fullest.iter().filter(|(key, _)| facts.get(key).known().is_none()).count();
        2 * shown < fullest.len() && hidden() > shown || lacks_most_families(facts)
    };
    voters.iter().filter(barely).map(|voter| voter.node.name.clone()).collect()
}

/// Holds even where every node failed alike. The sysctls alone are about half of a node's keys.
fn lacks_most_families(facts: &Facts) -> bool {
    let unread = facts.unread.iter().filter_map(|(name, _)| name.strip_suffix('/'));
    let unread: BTreeSet<_> = unread.filter(|name| !name.contains('/')).collect();
    let shown = || {
        let families = facts.values().iter().filter_map(|(key, _)| key.split('/').next());
        families.collect::<BTreeSet<_>>()
    };
    unread.contains("sysctl") && !shown().contains("sysctl")
        || unread.len() >= 2 && unread.len() >= shown().len()
}

impl Report {
    /// The nodes that could not be judged, for whatever reason.
    pub fn unjudged(&self) -> BTreeSet<&NodeName> {
        let silent = self.unreachable.iter().map(|it| &it.0).chain(&self.unread);
        let undecided = self.undecided.iter().flat_map(|it| &it.1);
        let all = silent.chain(&self.barely_read).chain(&self.few_peers).chain(undecided);
        // A peer that was silent and has been replaced is no reason to drain this node.
        all.filter(|&node| self.subject.as_ref().is_none_or(|subject| subject == node)).collect()
    }

    /// What was left unjudged on one node that answers. Gaps that all nodes have say nothing of it.
    pub fn notes_on(&self, node: &NodeName) -> Vec<String> {
        let own = |nodes: &[NodeName]| Vec::from_iter(nodes.contains(node).then(|| node.clone()));
        let gaps =
            self.gaps.iter().filter(|it| it.nodes.len() < self.judged && it.nodes.contains(node));
        let report = Self {
            unread: own(&self.unread),
            barely_read: own(&self.barely_read),
            few_peers: own(&self.few_peers),
            undecided: self.undecided.iter().filter(|it| it.1.contains(node)).cloned().collect(),
            gaps: gaps
                .map(|it| UnjudgedKeys {
                    why: it.why.clone(),
                    keys: it.keys.clone(),
                    nodes: vec![node.clone()],
                })
                .collect(),
            ..Self::default()
        };
        report.notes(BRIEF)
    }

    /// What was left unjudged, and why. Each list is cut short after `most`.
    pub fn notes(&self, most: usize) -> Vec<String> {
        let mut by_reason = BTreeMap::<&str, Vec<&NodeName>>::new();
        for (node, reason) in &self.unreachable {
            by_reason.entry(reason).or_default().push(node);
        }
        let mut notes = Vec::new();
        let mut reasons = by_reason.into_iter();
        for (reason, nodes) in reasons.by_ref().take(most) {
            notes.push(format!("Unreachable: {}: {reason}", fold(nodes)));
        }
        let rest: Vec<_> = reasons.flat_map(|(_, nodes)| nodes).collect();
        if !rest.is_empty() {
            notes.push(format!("Unreachable for other reasons: {}", fold(rest)));
        }
        if !self.unread.is_empty() {
            notes.push(format!("No configuration is known of {}", fold(&self.unread)));
        }
        if !self.barely_read.is_empty() {
            notes.push(format!("Too little could be compared on {}", fold(&self.barely_read)));
        }
        if !self.few_peers.is_empty() {
            notes.push(format!(
                "Too few peers: {}. It takes three like nodes to outvote one. If there are no more, \
                 say so: `kilter accept {FEW_PEERS} -w NODES --reason TEXT`",
                fold(&self.few_peers)
            ));
        }
        let mut pairs = BTreeMap::<String, Vec<&Text>>::new();
        for (key, nodes) in &self.undecided {
            pairs.entry(fold(nodes)).or_default().push(key);
        }
        for (nodes, keys) in pairs {
            let keys = some_of(keys, most);
            notes.push(format!(
                "Undecided: {keys} on {nodes} (one node against one; see `kilter diff`)"
            ));
        }
        let (shown, rest) = self.gaps.split_at(most.min(self.gaps.len()));
        for UnjudgedKeys { why, keys, nodes } in shown {
            notes.push(format!("Not judged: {} on {} ({why})", some_of(keys, most), fold(nodes)));
        }
        if !rest.is_empty() {
            let keys: BTreeSet<_> = rest.iter().flat_map(|gap| &gap.keys).collect();
            let nodes: BTreeSet<_> = rest.iter().flat_map(|gap| &gap.nodes).collect();
            notes.push(format!(
                "Not judged: {} more on {} (see `kilter drift --explain`)",
                count(keys.len(), "key"),
                fold(nodes)
            ));
        }
        if !self.lapsed.is_empty() {
            notes.push(format!("Expired, and no longer in force: {}", self.lapsed.join(", ")));
        }
        notes.extend(self.warnings.iter().cloned());
        notes
    }
}
