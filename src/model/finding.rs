//! A difference that is worth an admin's look.

use jiff::Timestamp;

use super::compared::{ComparedValues, is_hash};
use super::text::{count, inert};
use super::{NodeName, Text};

/// Stands for the value of a key that a node lacks, on the screen and in models.
pub const ABSENT: &str = "(absent)";

/// A value is not cut to fewer letters than this.
const SHORTEST: usize = 5;

/// Whether there is a norm to go back to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FindingKind {
    /// These nodes differ from a norm.
    #[default]
    Drift,
    /// Peers disagree, and no side is the norm.
    Split,
}

/// How much a key's differing matters, as the rules rate it.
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
    /// The nodes that were compared, as a node set, or in words what else the nodes were held to.
    pub peers: String,
    /// What the peers have in common: "cn*, PowerEdge R650". It stays when one of them goes down.
    pub family: String,
    /// How a version that was found stands to the expected one.
    pub standing: Option<VersionStanding>,
    pub device: Option<Device>,
    /// What to suspect if the nodes differ in many such keys.
    pub cause: Option<String>,
    /// Each value among the peers, most common first.
    pub sides: Vec<Side>,
    /// When the value was first seen.
    pub since: Option<Timestamp>,
    /// When the value before it was last seen.
    pub after: Option<Timestamp>,
    /// The nodes have less than they once had, and `expected` is what they had.
    pub fell: bool,
    /// In a split of how much hardware nodes have: `nodes` are those with less, and it concerns no other.
    pub of_amount: bool,
    pub under_way: Option<UnderWay>,
    /// The admin asked for `expected`: by an intention, or by picking this finding out.
    pub asked: bool,
    pub because: Vec<Reason>,
    /// The model's predicates that are true of most of the nodes, or of their peers.
    pub evidence: Vec<&'static str>,
}

/// Whether a version is lower or higher than the peers'.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum VersionStanding {
    Behind,
    Ahead,
}

/// The GPU, adapter or the like that a key describes.
#[derive(Clone, Debug)]
pub struct Device {
    /// "GPU".
    pub kind: String,
    /// "3", or nothing where the key counts the devices.
    pub id: String,
    pub state: DeviceState,
}

/// How a whole device compares with the peers'.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum DeviceState {
    Missing {
        advice: String,
    },
    /// The peers have no such device.
    Extra,
    Differs,
    Counted,
}

impl Device {
    pub fn came_or_went(&self) -> bool {
        matches!(self.state, DeviceState::Missing { .. } | DeviceState::Extra)
    }
}

impl VersionStanding {
    pub fn is_ahead(self) -> bool {
        self == Self::Ahead
    }

    pub fn name(self) -> &'static str {
        if self.is_ahead() { "ahead" } else { "behind" }
    }

    /// As it stands before the other version.
    pub fn words(self) -> &'static str {
        if self.is_ahead() { "ahead of" } else { "behind" }
    }
}

/// The nodes that hold one of the values in a split.
#[derive(Clone, Debug)]
pub struct Side {
    pub value: Option<Text>,
    pub nodes: Vec<NodeName>,
    /// Whether history shows nodes moving to this value last.
    pub changed_last: bool,
}

/// A difference that someone seems to be making on purpose.
#[derive(Clone, Debug)]
pub struct UnderWay {
    pub to: Option<Text>,
    pub sign: RolloutSign,
}

/// What suggests that a difference is being made on purpose.
#[derive(Clone, Debug)]
pub enum RolloutSign {
    /// Kilter's run with this id wrote the value.
    Run(String),
    /// This many nodes moved to it lately.
    Moved(usize),
    HigherVersion,
}

impl UnderWay {
    pub fn text(&self) -> String {
        let is_file = self.to.as_deref().is_some_and(is_hash);
        let to = if is_file { "another version".to_owned() } else { shown(self.to.as_ref()) };
        match &self.sign {
            RolloutSign::Run(run) => format!("run {run} wrote {to}"),
            RolloutSign::Moved(nodes) => format!("{} moved to {to} lately", count(*nodes, "node")),
            RolloutSign::HigherVersion => format!("{to} is the higher version"),
        }
    }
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

    /// Whether the labelled cases that the model was fitted on have the like. They have no split,
    /// no pair, and nothing that an intention or a node's own past settles.
    pub fn has_probability(&self) -> bool {
        let peers: usize = self.sides.iter().map(|side| side.nodes.len()).sum();
        !self.is_split() && !self.fell && !self.asked && peers > 2
    }

    /// The probability or, where there is none to trust, the agreement.
    pub fn strength(&self) -> String {
        if self.has_probability() { format!("{:.2}", self.probability) } else { self.agreement() }
    }

    /// The sides between which the admin must choose: none where one is plainly right.
    pub fn choices(&self) -> impl Iterator<Item = &Side> {
        let in_rollout = |side: &Side| [&self.found, &self.expected].contains(&&side.value);
        let sides = self.sides.iter();
        sides.filter(move |side| self.is_split() || self.under_way.is_some() && in_rollout(side))
    }

    /// The drift that remains once the admin has chosen a side: one finding for each other side.
    pub fn toward<'a>(&'a self, chosen: &'a Side) -> impl Iterator<Item = Self> {
        self.choices().filter(|side| side.value != chosen.value).map(|side| Self {
            domain: self.domain.clone(),
            key: self.key.clone(),
            nodes: side.nodes.clone(),
            found: side.value.clone(),
            expected: chosen.value.clone(),
            harm: self.harm,
            sides: vec![chosen.clone(), side.clone()],
            asked: true,
            ..Self::default()
        })
    }

    /// One of its values in GiB, if they are sizes of memory.
    pub fn gib(&self, value: Option<&Text>) -> Option<f64> {
        let kb = value.filter(|_| self.key.ends_with("memory_kb"))?;
        Some(kb.parse::<f64>().ok()? / f64::from(1 << 20))
    }

    pub fn values(&self) -> ComparedValues<'_> {
        let sides = self.sides.iter().map(|side| &side.value);
        let found = [&self.found].into_iter().filter(|_| !self.is_split());
        ComparedValues::new(
            [&self.expected].into_iter().chain(found).chain(sides).map(Option::as_ref),
        )
    }

    /// In about `most` letters.
    pub fn found_text(&self, most: usize) -> String {
        let values = self.values();
        match self.kind {
            FindingKind::Drift => values.within(self.found.as_ref(), most),
            FindingKind::Split => {
                let sides = if self.sides.len() > 3 { 2 } else { self.sides.len().max(1) };
                let most = (most.saturating_sub(3 * (sides - 1)) / sides).max(SHORTEST);
                // Sizes in kB would not fit side by side.
                let short = |value| {
                    self.gib(value)
                        .map_or_else(|| values.within(value, most), |gib| format!("{gib:.0}G"))
                };
                match &self.sides[..] {
                    [first, others @ ..] if others.len() > 2 => {
                        format!("{} | {} more", short(first.value.as_ref()), others.len())
                    }
                    all => {
                        Vec::from_iter(all.iter().map(|it| short(it.value.as_ref()))).join(" | ")
                    }
                }
            }
        }
    }

    /// An older version that nodes are being taken back to is a change under way above all.
    fn plain_standing(&self) -> Option<VersionStanding> {
        self.standing.filter(|standing| standing.is_ahead() || self.under_way.is_none())
    }

    /// In about `most` letters.
    pub fn expected_text(&self, most: usize) -> String {
        let after = |words: &str| {
            let most = most.saturating_sub(words.len()).max(SHORTEST);
            format!("{words}{}", self.values().within(self.expected.as_ref(), most))
        };
        if let Some(standing) = self.plain_standing() {
            return after(&format!("{} ", standing.words()));
        }
        match self.kind {
            _ if self.under_way.is_some() => "(under way)".to_owned(),
            FindingKind::Drift if self.fell => after("was "),
            FindingKind::Drift if self.expected == self.found => "(another)".to_owned(),
            FindingKind::Drift => after(""),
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
        self.summary_of(&inert(&self.key))
    }

    /// The same line, with other words for the key.
    pub fn summary_of(&self, key: &str) -> String {
        let (found, peers) = (self.found_text(usize::MAX), self.agreement());
        let (expected, norm) =
            (self.values().whole(self.expected.as_ref()), self.expected_text(usize::MAX));
        match self.kind {
            FindingKind::Drift if self.fell => format!("{key} fell from {expected} to {found}"),
            FindingKind::Drift if self.plain_standing().is_some() => {
                format!("{key} is {found}, {norm} ({peers} peers)")
            }
            FindingKind::Drift if self.under_way.is_some() => {
                format!("{key} is {found}, a change under way from {expected} ({peers} peers)")
            }
            FindingKind::Drift => {
                format!("{key} is {found}, not {norm} ({peers} peers)")
            }
            FindingKind::Split => format!("{key} is split: {found} ({peers} on the first side)"),
        }
    }
}
