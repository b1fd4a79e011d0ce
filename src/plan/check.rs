//! What makes a plan sound, whoever wrote it.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{
    EditLine, OriginKind, Plan, ReplaceFile, SetValue, Step, StepAction, Target, never_touch,
};
use crate::model::change::reads_as;

/// The kernel takes no more in one write to a setting.
const VALUE_LIMIT: usize = 4095;
const FILE_LIMIT: usize = 1 << 20;

/// The step for which a whole plan is refused.
#[derive(Debug, thiserror::Error)]
#[error("step {id}: {message}")]
pub struct UnsoundStep {
    /// Its position in the plan.
    pub step: usize,
    id: String,
    message: String,
}

fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<(), String> {
    if holds { Ok(()) } else { Err(otherwise()) }
}

impl Plan {
    pub fn check(&self) -> Result<(), UnsoundStep> {
        let mut ids = FxHashSet::default();
        let mut writers: FxHashMap<(&Target, &str), Vec<&Step>> = FxHashMap::default();
        for (at, step) in self.steps.iter().enumerate() {
            let mut check = || {
                step.check()?;
                if let Some(missing) = step.after.iter().find(|id| !ids.contains(id)) {
                    return Err(format!(
                        "it comes after {missing:?}, but no earlier step has that id"
                    ));
                }
                require(ids.insert(&step.id), || "an earlier step has the same id".into())?;
                if let Some(node) = step.target.node() {
                    let recorded = self.origin.kind == OriginKind::Replay;
                    require(recorded || self.addresses.contains_key(node), || {
                        format!("the plan has no address for {node}")
                    })?;
                }
                if let Some(path) = step.action.path() {
                    let earlier = writers.entry((&step.target, path)).or_default();
                    earlier.iter().try_for_each(|earlier| compose(earlier, step))?;
                    earlier.push(step);
                }
                Ok(())
            };
            check().map_err(|message| UnsoundStep { step: at, id: step.id.clone(), message })?;
        }
        Ok(())
    }
}

/// Whether two steps that write one file can each be applied and undone without the other.
fn compose(earlier: &Step, later: &Step) -> Result<(), String> {
    let clash = match (&earlier.action, &later.action) {
        (StepAction::EditLine(a), StepAction::EditLine(b)) if a.before != b.before => {
            "edits the same file, but expects it to hold something else"
        }
        (StepAction::EditLine(a), StepAction::EditLine(b)) => match a.line == b.line {
            true if a.line.is_some() || a.to == b.to => "writes the same line",
            _ => return Ok(()),
        },
        _ => "writes the same file",
    };
    Err(format!("step {} {clash}", earlier.id))
}

impl Step {
    /// What can be said of a step by itself.
    pub fn check(&self) -> Result<(), String> {
        if let Some(path) = self.action.path() {
            require(self.target.node().is_some(), || "this kind of step needs a node".into())?;
            check_path(path)?;
        }
        match &self.action {
            StepAction::SetValue(set) => set.check(),
            StepAction::EditLine(edit) => edit.check(),
            StepAction::ReplaceFile(replace) => replace.check(),
            StepAction::Slurm(action) => action.check(self),
            StepAction::Reconfigure {} => require(self.target.node().is_none(), || {
                "this kind of step is for the controller".into()
            }),
            StepAction::Sense(sense) => {
                require(self.target.node().is_some(), || "this kind of step needs a node".into())?;
                sense.check()
            }
        }
    }
}

/// One spelling for each path, which no pattern or variable can widen, so that rules about paths hold.
pub(super) fn check_path(path: &str) -> Result<(), String> {
    let plain = |name: &str| {
        !matches!(name, "" | "." | "..")
            && !name.contains(|c: char| c.is_control() || "*?[\\$".contains(c))
    };
    let sound =
        path.len() < 4096 && path.strip_prefix('/').is_some_and(|p| p.split('/').all(plain));
    require(sound, || format!("{path:?} is not a plain absolute path"))?;
    match never_touch(path) {
        Some(why) => Err(format!("Kilter never writes {path}: {why}")),
        None => Ok(()),
    }
}

fn check_text(text: &str, limit: usize) -> Result<(), String> {
    require(text.len() <= limit, || format!("its text is over the limit of {limit} bytes"))?;
    // The replacement character marks bytes that were not UTF-8, and could not be put back.
    require(!text.contains(['\0', char::REPLACEMENT_CHARACTER]), || {
        "Kilter writes only UTF-8 text without NUL bytes".into()
    })
}

fn check_file(path: &str, before: Option<&str>, to: &str) -> Result<(), String> {
    let special = ["/proc/", "/sys/", "/dev/"].iter().any(|root| path.starts_with(root));
    require(!special, || format!("{path} is not a file on a disk"))?;
    before.into_iter().chain([to]).try_for_each(|text| check_text(text, FILE_LIMIT))
}

fn changes_something(same: bool) -> Result<(), String> {
    require(!same, || "it would change nothing".into())
}

impl SetValue {
    fn check(&self) -> Result<(), String> {
        let Self { path, from, to } = self;
        require(path.starts_with("/proc/sys/") || path.starts_with("/sys/"), || {
            format!("a running value is under /proc/sys or /sys, and {path} is not")
        })?;
        if let Some(why) = super::guard::one_way(path, to).or(super::guard::one_way(path, from)) {
            return Err(format!("Kilter never writes this to {path}: {why}"));
        }
        [from, to].into_iter().try_for_each(|value| check_text(value, VALUE_LIMIT))?;
        changes_something(reads_as(from, to))
    }
}

impl EditLine {
    fn check(&self) -> Result<(), String> {
        check_file(&self.path, self.before.as_deref(), &self.to)?;
        require(!self.to.is_empty() && !self.to.contains(['\n', '\r']), || {
            "the new text must be exactly one line".into()
        })?;
        if let Some(line) = self.line {
            require(self.old_line().is_some(), || format!("{} has no line {line}", self.path))?;
        }
        if let Some(why) = super::guard::boot_line(&self.to) {
            return Err(format!("Kilter never writes the line {:?}: {why}", self.to));
        }
        changes_something(self.old_line() == Some(&self.to))
    }
}

impl ReplaceFile {
    fn check(&self) -> Result<(), String> {
        check_file(&self.path, self.from.as_deref(), &self.to)?;
        if self.path.contains("/sysctl.") {
            let old: FxHashSet<_> = self.from.iter().flat_map(|text| text.lines()).collect();
            let mut added = self.to.lines().filter(|line| !old.contains(line));
            if let Some(why) = added.find_map(super::guard::boot_line) {
                return Err(format!("Kilter never writes one of its new lines: {why}"));
            }
        }
        changes_something(self.from.as_ref() == Some(&self.to))
    }
}
