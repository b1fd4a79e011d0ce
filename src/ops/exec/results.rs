//! A command's outcomes, with like ones folded, and their words.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use indexmap::IndexMap;
use similar::{ChangeTag, TextDiff};

use crate::model::text::count;
use crate::model::{NodeName, nodeset};
use crate::transport::{CommandEnding, CommandOutcome};

/// Of all the different outputs together, in bytes.
const MOST_KEPT: usize = 64 << 20;
/// After this a diff is still right, and longer than it need be.
const DIFF_TIME: Duration = Duration::from_millis(100);
const CONTEXT: usize = 2;

/// What has come of a command so far.
#[derive(Debug, Default)]
pub struct ExecResults {
    /// As the log names it. Empty until it is on record.
    pub id: String,
    pub awaited: BTreeSet<NodeName>,
    pub warning: Option<String>,
    /// In the order of their first arrival, as are the nodes of each.
    groups: IndexMap<CommandOutcome, Vec<NodeName>>,
    kept_bytes: usize,
}

/// Nodes with one outcome.
#[derive(Clone, Copy, Debug)]
pub struct OutputGroup<'a> {
    pub outcome: &'a CommandOutcome,
    pub nodes: &'a [NodeName],
}

/// As scripts and the journal read it.
pub fn ending_name(ending: &CommandEnding) -> &'static str {
    match ending {
        CommandEnding::Exited(_) => "exited",
        CommandEnding::TimedOut => "timed-out",
        CommandEnding::Stopped => "stopped",
        CommandEnding::Unknown(_) => "unknown",
        CommandEnding::NotRun(_) => "not-run",
    }
}

/// The status, or else why there is none.
pub fn ending_reason(ending: &CommandEnding) -> (Option<i32>, Option<&str>) {
    match ending {
        CommandEnding::Exited(status) => (Some(*status), None),
        CommandEnding::Unknown(why) | CommandEnding::NotRun(why) => (None, Some(why)),
        CommandEnding::TimedOut | CommandEnding::Stopped => (None, None),
    }
}

/// For people, from what the two functions above give.
pub(super) fn ending_words(name: &str, (status, why): (Option<i32>, Option<&str>)) -> String {
    let words = match (name, status) {
        (_, Some(status)) => format!("exit {status}"),
        ("timed-out", _) => "ended at the deadline".to_owned(),
        ("unknown", _) => "MAY STILL BE RUNNING".to_owned(),
        (name, _) => name.replace('-', " "),
    };
    why.map_or(words.clone(), |why| format!("{words}: {why}"))
}

impl ExecResults {
    pub(super) fn new(id: String, nodes: &[NodeName]) -> Self {
        Self { id, awaited: nodes.iter().cloned().collect(), ..Self::default() }
    }

    pub(super) fn add(&mut self, node: NodeName, mut outcome: CommandOutcome) {
        if !self.groups.contains_key(&outcome) {
            match self.kept_bytes + outcome.stdout.len() + outcome.stderr.len() {
                all @ ..=MOST_KEPT => self.kept_bytes = all,
                _ => outcome = CommandOutcome { is_cut: true, ..outcome.ending.into() },
            }
            outcome.stdout.shrink_to_fit();
        }
        self.awaited.remove(&node);
        self.groups.entry(outcome).or_default().push(node);
    }

    /// In the order of arrival.
    pub fn groups(&self) -> impl Iterator<Item = OutputGroup<'_>> {
        self.groups.iter().map(|(outcome, nodes)| OutputGroup { outcome, nodes })
    }

    /// Those that ran to their end first, and of those the largest.
    pub fn largest_first(&self) -> Vec<OutputGroup<'_>> {
        let mut groups = Vec::from_iter(self.groups());
        groups.sort_by_cached_key(|it| {
            let is_unfinished = !matches!(it.outcome.ending, CommandEnding::Exited(_));
            (is_unfinished, std::cmp::Reverse(it.nodes.len()), it.nodes.iter().min())
        });
        groups
    }

    pub(super) fn endings(&self) -> BTreeMap<CommandEnding, Vec<NodeName>> {
        let mut endings = BTreeMap::<_, Vec<_>>::new();
        for OutputGroup { outcome, nodes } in self.groups() {
            endings.entry(outcome.ending.clone()).or_default().extend_from_slice(nodes);
        }
        endings
    }

    /// Whether it succeeded everywhere, and all that it printed is here.
    pub fn is_well(&self) -> bool {
        self.awaited.is_empty() && self.warning.is_none() && self.groups().all(|it| it.is_well())
    }

    /// "exit 0 on 198 nodes, not run on 2 nodes".
    pub fn tally(&self) -> String {
        let mut numbers = IndexMap::<_, usize>::new();
        for (ending, nodes) in self.endings() {
            let words = ending_words(ending_name(&ending), (ending_reason(&ending).0, None));
            *numbers.entry(words).or_default() += nodes.len();
        }
        numbers.extend((!self.awaited.is_empty()).then(|| ("running".into(), self.awaited.len())));
        let parts =
            numbers.iter().map(|(words, all)| format!("{words} on {}", count(*all, "node")));
        Vec::from_iter(parts).join(", ")
    }
}

impl OutputGroup<'_> {
    pub fn is_well(&self) -> bool {
        self.outcome.ending == CommandEnding::Exited(0) && !self.outcome.is_cut
    }

    /// How it ended, and what is missing of its output.
    pub fn ending(&self) -> String {
        let CommandOutcome { ending, stdout, stderr, is_cut } = self.outcome;
        let missing = match (is_cut, stdout.is_empty() && stderr.is_empty()) {
            (true, true) => format!("; output dropped, as {} MB is kept in all", MOST_KEPT >> 20),
            (true, false) => "; output cut, so the rest may differ".to_owned(),
            (false, _) => String::new(),
        };
        ending_words(ending_name(ending), ending_reason(ending)) + &*missing
    }

    pub fn heading(&self) -> String {
        format!("{} ({}): {}", nodeset::fold(self.nodes), self.nodes.len(), self.ending())
    }

    /// Both outputs, with each line of standard error marked.
    pub fn text(&self) -> String {
        let stdout = String::from_utf8_lossy(&self.outcome.stdout);
        let errors = self.outcome.stderr.lines().flat_map(|line| ["stderr: ", line, "\n"]);
        stdout.lines().flat_map(|line| [line, "\n"]).chain(errors).collect()
    }

    /// Its text against another group's. None for a group that has no output to compare.
    pub fn diff(&self, other: &Self) -> Option<String> {
        let is_heard = |it: &Self| ending_reason(&it.outcome.ending).1.is_none();
        (is_heard(self) && is_heard(other) && self.outcome != other.outcome).then_some(())?;
        let (old, new) = (other.text(), self.text());
        let diff = TextDiff::configure().timeout(DIFF_TIME).diff_lines(&*old, &*new);
        let hunks = diff.grouped_ops(CONTEXT).into_iter().map(|hunk| {
            let lines = hunk.iter().flat_map(|it| diff.iter_changes(it)).map(|change| {
                let sign = match change.tag() {
                    ChangeTag::Delete => '-',
                    ChangeTag::Insert => '+',
                    ChangeTag::Equal => ' ',
                };
                format!("{sign} {}", change.value())
            });
            lines.collect::<String>()
        });
        Some(Vec::from_iter(hunks).join("...\n"))
    }
}
