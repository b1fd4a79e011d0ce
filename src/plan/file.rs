//! A plan as a file: JSON, with one step to a line.

use std::io::{self, Write};
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::Plan;
use crate::model::file::ReadError;
use crate::model::{Diagnostic, TextFile};

pub(super) const FORMAT: &str = "plan";
/// The newest that can be read. A plan is written in the oldest that holds it.
const VERSION: u64 = 3;

/// Room for a million steps.
const LIMIT_MB: u64 = 512;

/// Why a plan's file could not be read or written.
#[derive(Debug, thiserror::Error)]
pub enum PlanError {
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Wrong(#[from] Diagnostic),
    #[error("cannot write {path}: {cause}")]
    Write { path: String, cause: io::Error },
}

/// Refuses a document that is not a `format` of at most `version`, before its body can confuse.
pub fn check_version(file: &TextFile, format: &str, version: u64) -> Result<(), Diagnostic> {
    #[derive(Deserialize)]
    #[serde(expecting = "a JSON object")]
    struct Head {
        kilter: Option<String>,
        version: Option<u64>,
    }
    let head: Head = file.json()?;
    match (head.kilter.as_deref() == Some(format), head.version) {
        (true, Some(found)) if (1..=version).contains(&found) => Ok(()),
        (true, Some(found)) if found > version => {
            let at = file.text.find("\"version\"").unwrap_or(0);
            let message =
                format!("this {format} has version {found}, and this Kilter reads up to {version}");
            Err(file.error(at..at + 9, &message, "use a newer Kilter"))
        }
        _ => Err(file.error(
            0..1,
            &format!("this is not a Kilter {format}"),
            &format!("one begins {{\"kilter\": \"{format}\", \"version\": {version}"),
        )),
    }
}

impl Plan {
    pub fn read(path: &Path) -> Result<Self, PlanError> {
        Ok(Self::parse(&TextFile::read_up_to(path, LIMIT_MB)?)?)
    }

    pub fn parse(file: &TextFile) -> Result<Self, Diagnostic> {
        check_version(file, FORMAT, VERSION)?;
        let mut plan: Self = file.json()?;
        plan.check().map_err(|fault| {
            let at = step_offset(file, fault.step).unwrap_or(0);
            file.error(at..at + 1, &fault.to_string(), "the whole plan is refused")
        })?;
        let stated = plan.id.clone();
        plan.id = plan.true_id();
        plan.edited_from = (stated != plan.id).then_some(stated);
        Ok(plan)
    }

    /// A new file is private, since a plan quotes files that on the nodes only root may read.
    pub fn save(&self, path: &Path) -> Result<(), PlanError> {
        let mut text = Vec::new();
        (self.write(&mut text).and_then(|()| crate::model::file::replace(path, 0o600, &text)))
            .map_err(|cause| PlanError::Write { path: path.display().to_string(), cause })
    }

    /// The oldest version of the format that holds all of it.
    fn version_needed(&self) -> u64 {
        self.steps.iter().map(|step| step.action.since_version()).fold(self.version, u64::max)
    }

    /// Lines suit `grep` and `diff`, and keep a plan for thousands of nodes small.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        let head = Self {
            version: self.version_needed(),
            workflow: self.workflow.clone(),
            intends: self.intends.clone(),
            addresses: self.addresses.clone(),
            controller: self.controller.clone(),
            advice: self.advice.clone(),
            ..Self::new(self.true_id(), &self.title, self.created, self.origin.clone())
        };
        let head = serde_json::to_string_pretty(&head)?;
        // A string holds no raw newline, so this can only be the plan's own field.
        let (above, below) = head.split_once("\n  \"steps\": []").unwrap_or_default();
        write!(out, "{above}\n  \"steps\": [")?;
        for (at, step) in self.steps.iter().enumerate() {
            write!(out, "{}\n    ", if at == 0 { "" } else { "," })?;
            serde_json::to_writer(&mut out, step)?;
        }
        writeln!(out, "\n  ]{below}")?;
        out.flush()
    }
}

fn step_offset(file: &TextFile, step: usize) -> Option<usize> {
    #[derive(Deserialize)]
    struct Steps<'a> {
        #[serde(borrow)]
        steps: Vec<&'a RawValue>,
    }
    let Steps { steps } = serde_json::from_str(&file.text).ok()?;
    Some(steps.get(step)?.get().as_ptr().addr() - file.text.as_ptr().addr())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const FIRST: &str = include_str!("../../tests/fixtures/plan-v1.json");

    fn refusal(from: &str, to: &str) -> String {
        assert!(FIRST.contains(from), "{from}");
        Plan::parse(&TextFile::new("p.json", FIRST.replacen(from, to, 1))).unwrap_err().to_string()
    }

    #[test]
    fn version_1_is_read_and_written_back_unchanged() {
        let mut written = Vec::new();
        Plan::parse(&TextFile::new("p.json", FIRST)).unwrap().write(&mut written).unwrap();
        assert_eq!(String::from_utf8(written).unwrap(), FIRST);
    }

    #[test]
    fn a_fault_refuses_the_whole_plan_at_its_line() {
        let swappiness = "/proc/sys/vm/swappiness";
        for (from, to, words, line) in [
            ("\"version\": 1", "\"version\": 4", "newer Kilter", 3),
            ("\"plan\"", "\"recording\"", "not a Kilter plan", 1),
            ("set-value", "run-shell", "unknown variant `run-shell`", 16),
            ("\"needs_idle\"", "\"needs_idel\"", "unknown field", 16),
            (swappiness, "/proc/sys/../../etc/shadow", "plain absolute path", 16),
            (swappiness, "/proc/sys/vm/*", "plain absolute path", 16),
            (swappiness, "/etc/motd", "/proc/sys or /sys", 16),
            (swappiness, "/proc/sys/kernel/modules_disabled", "never", 16),
            ("/etc/sysctl.conf", "/proc/1/root/etc/motd", "not a file on a disk", 17),
            ("/etc/sysctl.conf", "/etc/ssh/sshd_config", "never", 17),
            ("\"line\":2", "\"line\":9", "no line 9", 17),
            ("vm.swappiness = 10", "a\\nb", "one line", 17),
            ("\"id\":\"2\"", "\"id\":\"1\"", "same id", 17),
            ("\"after\":[\"1\"]", "\"after\":[\"3\"]", "no earlier step", 17),
            ("\"line\":null", "\"line\":2", "same line", 18),
            ("{\"node\":\"node0001\"}", "\"controller\"", "needs a node", 16),
            ("{\"node\":\"node0001\"}", "{\"node\":\"node0009\"}", "no address", 16),
            ("{\"node\":\"node0001\"}", "{\"node\":\"-oProxy\"}", "not a node name", 16),
        ] {
            let shown = refusal(from, to);
            assert!(shown.contains(words) && shown.contains(&format!("p.json:{line}:")), "{shown}");
        }
    }

    proptest! {
        #[test]
        fn damage_never_panics(at in 0..FIRST.len(), cut in 0..30usize, noise in "(?s).{0,8}") {
            let text = format!("{}{noise}{}", &FIRST[..at], FIRST.get(at + cut..).unwrap_or(""));
            if let Ok(plan) = Plan::parse(&TextFile::new("p.json", text)) {
                prop_assert!(plan.check().is_ok());
            }
        }
    }
}
