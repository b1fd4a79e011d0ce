//! Holding a finished step to the allowlist. A plan is a file that anyone can edit, so only what
//! the step would do counts, never what it says it is about.

use std::ops::Range;

use super::allowlist::{Allowed, Method, Risk};
use super::{Allowlist, lines, never};
use crate::plan::{EditLine, Step, StepAction};
use crate::probe::facts::{Probe, secrets};

/// A key that a probe finds in one file.
struct Found {
    key: String,
    value: String,
    span: Option<Range<usize>>,
}

/// What a probe would find on a node that had this file and no other.
fn found_in(probe: &Probe, path: &str, text: &str) -> Vec<Found> {
    let paths = probe.input.paths();
    if !paths.is_empty() && !paths.iter().any(|own| path.starts_with(own.stem())) {
        return Vec::new();
    }
    let shown = probe.input.shown_alone(path, text);
    let readings = probe.read(&shown).unwrap_or_default().values.into_iter();
    let found = readings.filter_map(|reading| {
        let span = reading.places.first()?.0.span.clone();
        Some(Found { key: reading.key, value: reading.value, span })
    });
    found.collect()
}

impl Allowlist {
    /// Steps that write no file are not the allowlist's to judge.
    pub fn permits(&self, step: &Step) -> Result<(), String> {
        let Some(path) = step.action.path() else { return Ok(()) };
        let (methods, text): (&[Method], &str) = match &step.action {
            StepAction::SetValue(set) => (&[Method::Sysctl, Method::KernelFiles], &set.to),
            StepAction::EditLine(edit) => (&[Method::Line], edit.old_line().unwrap_or(&edit.to)),
            _ => (&[Method::Restore], ""),
        };
        let mut refusal = format!("no rule in a fixes.toml allows this write to {path}");
        let probes =
            self.probes.iter().filter(|p| Method::of(p).is_some_and(|m| methods.contains(&m)));
        for probe in probes {
            for found in found_in(probe, path, text) {
                match self.permits_key(step, probe, &found) {
                    Ok(()) => return Ok(()),
                    Err(why) => refusal = format!("{}: {why}", found.key),
                }
            }
        }
        Err(refusal)
    }

    fn permits_key(&self, step: &Step, probe: &Probe, found: &Found) -> Result<(), String> {
        let allowed = self.allow(&found.key)?;
        if !std::ptr::eq(allowed.probe, probe) || step.action.path().and_then(never::path).is_some()
        {
            return Err("This is not a file in which it may be fixed.".to_owned());
        }
        if allowed.remedy.risk == Risk::High && !step.needs_idle {
            return Err("It is of high risk, so its step must wait for an idle node.".to_owned());
        }
        let (from, to) = match &step.action {
            StepAction::SetValue(set) => (Some(&*set.from), Some(&*set.to)),
            StepAction::EditLine(edit) => line_change(&allowed, edit, found)
                .ok_or("The new line does more than give this key a value.")?,
            // Whoever may read the file on this node would learn it.
            StepAction::ReplaceFile(file)
                if secrets::is_in(&file.to) || secrets::is_masked(&file.to) =>
            {
                return Err("The new text holds a secret. Copy the file by hand.".to_owned());
            }
            _ => return Ok(()),
        };
        match allowed.sysctl().and_then(|name| never::sysctl_change(name, from, to)) {
            Some(why) => Err(format!("Never applied: {why}.")),
            None => to.map_or(Ok(()), |to| never::check_value(allowed.method, to)),
        }
    }
}

/// The key's value before and after, if the edit is of a kind that Kilter plans.
fn line_change<'a>(
    allowed: &Allowed,
    edit: &'a EditLine,
    found: &'a Found,
) -> Option<(Option<&'a str>, Option<&'a str>)> {
    let (value, span) = (Some(&*found.value), found.span.clone()?);
    match edit.old_line() {
        None => lines::additions(allowed, edit.to.get(span)?)
            .contains(&(&edit.path, edit.to.clone()))
            .then_some((None, value)),
        Some(old) if edit.to == lines::commented(old) => Some((value, None)),
        Some(old) => {
            let new = edit.to.strip_prefix(&old[..span.start])?.strip_suffix(&old[span.end..])?;
            Some((value, Some(new)))
        }
    }
}
