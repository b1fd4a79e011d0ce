//! Steps as an admin reads them: one change, with all the nodes that get it.

use std::time::Duration;

use indexmap::{IndexMap, IndexSet};
use similar::{ChangeTag, TextDiff};

use super::{Plan, Step, StepAction, nodes_of};
use crate::model::text::{count, inert};
use crate::model::{NodeName, nodeset};
use crate::probe::facts::secrets;
use crate::slurm::plan::Description;

/// Whether steps are being carried out or taken back.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    Apply,
    Undo,
}

impl Direction {
    /// A step's two states, as (left, reached).
    pub fn order<T>(self, old: T, new: T) -> (T, T) {
        match self {
            Self::Apply => (old, new),
            Self::Undo => (new, old),
        }
    }
}

/// What a line of a preview is, for a front that has colours.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Heading,
    Plain,
    Removed,
    Added,
    Warning,
}

/// Text that is safe to show, and its tone.
pub type TonedLine = (Tone, String);

/// A note may differ on every node.
const NOTES: usize = 4;

/// A line of a preview, wrapped for 80 columns.
pub fn labelled(label: &str, indent: usize, text: &str) -> impl Iterator<Item = String> + use<> {
    crate::model::text::beside(label, indent, text, 78).into_iter()
}

/// The steps that do the same thing for the same reason.
#[derive(Clone, Debug)]
pub struct PlannedChange {
    pub subject: String,
    pub nodes: Vec<NodeName>,
    /// Positions in the plan.
    pub steps: Vec<usize>,
    pub paths: Vec<String>,
    /// Each line begins with `-`, `+`, `@` or a space.
    pub diff: Vec<String>,
    pub command: String,
    /// `None` if it cannot be taken back.
    pub undo: Option<String>,
    pub notes: Vec<String>,
    pub on_controller: bool,
    pub only_measures: bool,
    pub needs_idle: bool,
    pub survives_reboot: bool,
    /// It is of a running sysctl, whose value other changes give to the boot files of all its nodes.
    pub is_set_at_boot: bool,
    /// The admin left it out.
    pub skipped: bool,
}

/// What steps must share to read as one.
#[derive(PartialEq, Eq, Hash)]
struct Essence<'a> {
    /// `None` where there is a file for each CPU or device.
    file: Option<&'a str>,
    old: Option<&'a str>,
    new: &'a str,
}

fn essence(action: &StepAction) -> Essence<'_> {
    match action {
        StepAction::SetValue(set) => Essence { file: None, old: Some(&set.from), new: &set.to },
        StepAction::EditLine(edit) => {
            Essence { file: Some(&edit.path), old: edit.old_line(), new: &edit.to }
        }
        StepAction::ReplaceFile(file) => {
            Essence { file: Some(&file.path), old: file.from.as_deref(), new: &file.to }
        }
        StepAction::Slurm(_) | StepAction::Reconfigure {} => {
            Essence { file: None, old: None, new: "" }
        }
        StepAction::Sense(it) => {
            let options = ["", "busy", "link", "busy link"];
            let options = options[usize::from(it.busy) + 2 * usize::from(it.link)];
            Essence { file: it.program.as_deref(), old: Some(options), new: &it.scratch }
        }
    }
}

/// Folds the `chosen` steps of a plan, keeping the order in which changes first appear.
pub fn fold(plan: &Plan, chosen: &[usize], direction: Direction) -> Vec<PlannedChange> {
    let mut alike: IndexMap<_, Vec<usize>> = IndexMap::new();
    for &at in chosen {
        let Step { subject, action, needs_idle, survives_reboot, .. } = &plan.steps[at];
        let kind = std::mem::discriminant(action);
        let likeness = action.slurm().map(|action| action.likeness().ok_or(at));
        let key = (subject, kind, essence(action), likeness, needs_idle, survives_reboot);
        alike.entry(key).or_default().push(at);
    }
    alike.into_values().map(|steps| PlannedChange::of(plan, steps, direction)).collect()
}

/// The note on a step that sets a running sysctl, for which the boot files have a value.
pub fn boot_remark(value: &str) -> String {
    format!("Before this plan, the boot files set {value}.")
}

/// Works out `is_set_at_boot` from the changes that are not skipped, and from the steps' remarks.
pub fn link_to_boot(plan: &Plan, changes: &mut [PlannedChange]) {
    let sysctl = |change: &PlannedChange, family| {
        let step = &plan.steps[change.steps[0]];
        let written = essence(&step.action).new;
        Some((step.subject.strip_prefix(family)?, written.rsplit('=').next()?.trim()))
    };
    let mut at_boot: IndexSet<_> = IndexSet::new();
    for change in changes.iter().filter(|it| it.survives_reboot && !it.skipped) {
        let Some(setting) = sysctl(change, "sysctl-boot/") else { continue };
        at_boot.extend(change.nodes.iter().map(|node| (setting, node.clone())));
    }
    for change in changes {
        let is_set = |setting @ (_, value)| {
            let (remark, steps) = (boot_remark(value), change.steps.iter());
            let mut notes = steps.map(|&at| plan.steps[at].note.as_deref().unwrap_or_default());
            notes.all(|note| note.contains(&remark))
                || change.nodes.iter().all(|it| at_boot.contains(&(setting, it.clone())))
        };
        change.is_set_at_boot = sysctl(change, "sysctl/").is_some_and(is_set);
    }
}

fn distinct<'a>(texts: impl Iterator<Item = &'a str>) -> Vec<String> {
    texts.collect::<IndexSet<_>>().into_iter().map(str::to_owned).collect()
}

pub fn signed<T: std::fmt::Display>(from: Option<T>, to: Option<T>) -> Vec<String> {
    let lines = [("-", from), ("+", to)].into_iter();
    lines.filter_map(|(sign, text)| Some(format!("{sign} {}", text?))).collect()
}

pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), Into::into)
}

fn file_diff(from: &str, to: &str) -> Vec<String> {
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(from, to);
    let mut lines = Vec::new();
    for hunk in diff.grouped_ops(2) {
        lines.extend(hunk.first().map(|op| format!("@ line {}", op.old_range().start + 1)));
        for change in hunk.iter().flat_map(|op| diff.iter_changes(op)) {
            let sign = match change.tag() {
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
                ChangeTag::Equal => ' ',
            };
            lines.push(match change.value().strip_suffix('\n') {
                Some(line) => format!("{sign} {line}"),
                None => format!("{sign} {} (no newline at the end)", change.value()),
            });
        }
    }
    lines
}

/// The diff, the command and the undo of an action.
fn describe(step: &Step, nodes: &[NodeName], paths: usize, direction: Direction) -> Description {
    let action = &step.action;
    let Essence { old, new, .. } = essence(action);
    let (from, to) = direction.order(old, Some(new));
    // No new plan holds a secret, but an old or an edited one may.
    let (from, to) = (from.map(secrets::hidden), to.map(secrets::hidden));
    let (from, to) = (from.as_deref(), to.as_deref());
    let diff = signed(from, to);
    let rename = "in a copy, then rename the copy over the file";
    match action {
        StepAction::Slurm(action) => action.describe(nodes, step.after.len(), direction),
        StepAction::Reconfigure {} => Description {
            diff: Vec::new(),
            command: "scontrol reconfigure, after the last file".to_owned(),
            undo: Some("the same, once the old files are back".to_owned()),
        },
        StepAction::Sense(sense) => {
            let words = sense.words(sense.program.as_deref().unwrap_or("kilter")).map(quoted);
            let (command, _) = direction.order(words.join(" "), "remove Kilter's copy".to_owned());
            let undo = Some("none is needed: nothing stays on the node".to_owned());
            Description { diff: Vec::new(), command, undo }
        }
        StepAction::SetValue(set) => {
            let file = if paths == 1 { quoted(&set.path) } else { "FILE".to_owned() };
            let echo =
                |value: Option<&str>| format!("echo {} > {file}", quoted(value.unwrap_or("")));
            Description { diff, command: echo(to), undo: Some(echo(from)) }
        }
        StepAction::EditLine(_) => {
            let (verb, undo) = match (from, to) {
                (None, _) => ("add that line", "remove that line"),
                (_, None) => ("remove that line", "add that line"),
                _ => ("replace that line", "put the old line back"),
            };
            Description { diff, command: format!("{verb} {rename}"), undo: Some(undo.to_owned()) }
        }
        StepAction::ReplaceFile(_) => {
            let put =
                |text: Option<&str>, how: &str| text.map_or("remove the file", |_| how).into();
            let diff = file_diff(from.unwrap_or(""), to.unwrap_or(""));
            Description {
                diff,
                command: put(to, &format!("write that text {rename}")),
                undo: Some(put(from, "put the old text back")),
            }
        }
    }
}

impl PlannedChange {
    fn of(plan: &Plan, positions: Vec<usize>, direction: Direction) -> Self {
        let steps = || positions.iter().map(|&at| &plan.steps[at]);
        let first = &plan.steps[positions[0]];
        let paths = distinct(steps().filter_map(|step| step.action.path()));
        let nodes = nodes_of(steps());
        let Description { diff, command, undo } = describe(first, &nodes, paths.len(), direction);
        Self {
            subject: first.subject.clone(),
            nodes,
            notes: distinct(steps().filter_map(|step| step.note.as_deref())),
            paths,
            diff,
            command,
            undo,
            on_controller: first.target.node().is_none(),
            only_measures: first.only_measures(),
            needs_idle: first.needs_idle,
            survives_reboot: first.survives_reboot,
            is_set_at_boot: false,
            skipped: false,
            steps: positions,
        }
    }

    /// Its subject and nodes, on one line.
    pub fn heading(&self) -> String {
        let skipped = if self.skipped { "  (skipped)" } else { "" };
        let on = if self.nodes.is_empty() { "" } else { "  on " };
        format!("{}{on}{}{skipped}", inert(&self.subject), nodeset::fold(&self.nodes))
    }

    /// All that goes under the heading.
    pub fn lines(&self, direction: Direction) -> Vec<TonedLine> {
        let field = |tone, name: &str, text: &str| (tone, format!("{name:8}{text}"));
        let mut lines = Vec::new();
        match &self.paths[..] {
            [] => {}
            [path] => lines.push(field(Tone::Plain, "file", path)),
            [path, others @ ..] => {
                lines.push(field(Tone::Plain, "files", path));
                lines.push(field(
                    Tone::Plain,
                    "",
                    &format!("and {}", count(others.len(), "other")),
                ));
            }
        }
        lines.extend(self.diff.iter().map(|line| match line.chars().next() {
            Some('-') => field(Tone::Removed, "", line),
            Some('+') => field(Tone::Added, "", line),
            _ => field(Tone::Plain, "", line),
        }));
        let mut command = |name: &str, text: &str| match self.on_controller {
            true => lines.extend(labelled(name, 8, text).map(|line| (Tone::Plain, line))),
            false => lines.push(field(Tone::Plain, name, text)),
        };
        command("do", &self.command);
        if direction == Direction::Apply {
            match &self.undo {
                Some(undo) => command("undo", undo),
                None => lines.push(field(Tone::Warning, "undo", "none: this cannot be taken back")),
            }
            let lasts = match (self.on_controller, self.survives_reboot) {
                _ if self.only_measures => None,
                (false, true) => Some("survives a reboot"),
                (false, false) if self.is_set_at_boot => {
                    Some("until a reboot, and then through the boot files")
                }
                (false, false) => Some("lost at a reboot"),
                (true, true) => None,
                (true, false) => Some("until Slurm is reconfigured or restarted"),
            };
            lines.extend(lasts.map(|lasts| field(Tone::Plain, "lasts", lasts)));
        }
        if self.needs_idle {
            lines.push(field(Tone::Warning, "risk", "high: done only on a node that is idle"));
        }
        // Notes speak of the cluster as it was when the plan was made.
        let notes = if direction == Direction::Apply { &self.notes[..] } else { &[] };
        for note in notes.iter().take(NOTES) {
            lines.extend(labelled("note", 8, note).map(|line| (Tone::Plain, line)));
        }
        if notes.len() > NOTES {
            let more = format!("and {}, in the plan", count(notes.len() - NOTES, "other note"));
            lines.push(field(Tone::Plain, "", &more));
        }
        lines.into_iter().map(|(tone, text)| (tone, inert(&text).into_owned())).collect()
    }
}
