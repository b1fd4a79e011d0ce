//! Readings from programs. One whose failure is itself a reading is asked alone first, so that a
//! driver that hangs is waited for once.

use std::borrow::Cow;

use super::measure::{self, Measure};
use super::{HealthRound, Yield};
use crate::model::readings::Reading;
use crate::model::request::{Output, Source};
use crate::probe::facts::command::{NO_SUCH_PROGRAM, complaint, lacks_device, pci_bus};
use crate::probe::facts::{Input, Probe, Record, Shown, split};

/// How a program fared.
enum Fared<'a> {
    Well(&'a Output),
    /// The node has no such program, or nothing for it to read.
    Absent,
    Failed(String),
}

fn source(round: &HealthRound, probe: &Probe, measure: &Measure) -> Option<Source> {
    let Input::Command { words, .. } = &probe.input else { return None };
    Some(match measure.as_root {
        true => Source::as_root(words.iter().cloned(), round.may_sudo),
        false => Source::Command(words.clone()),
    })
}

/// The probe that has an `outcome` for the same program, which may be this one.
fn leader<'a>(
    round: &HealthRound<'a>,
    probe: &Probe,
    measure: &Measure,
) -> Option<(&'a Probe, &'a Measure)> {
    let program = |probe: &Probe| match &probe.input {
        Input::Command { words, .. } => words.first().cloned(),
        _ => None,
    };
    round.probes.measuring().find(|(other, its)| {
        other.outcome.is_some()
            && its.is_slow == measure.is_slow
            && program(other) == program(probe)
    })
}

fn fared<'a>(round: &HealthRound, probe: &Probe, measure: &Measure, shown: &'a Shown) -> Fared<'a> {
    let (Input::Command { words, statuses, lines }, Some(source)) =
        (&probe.input, source(round, probe, measure))
    else {
        return Fared::Absent;
    };
    let why = match shown.output(&source) {
        Ok(output) if statuses.as_deref().unwrap_or(&[0]).contains(&output.status) => {
            return Fared::Well(output);
        }
        Ok(output) if output.status == NO_SUCH_PROGRAM => return Fared::Absent,
        Ok(output) => {
            complaint(words, output, lines.as_ref()).unwrap_or(format!("{} exited 0", words[0]))
        }
        Err(why) => format!("{}: {why}", words[0]),
    };
    let device = probe.outcome.as_ref().and_then(|outcome| outcome.device.as_ref());
    match measure.means_absent(&why) || device.is_some_and(|kind| lacks_device(shown, kind)) {
        true => Fared::Absent,
        false => Fared::Failed(why),
    }
}

pub fn sources(
    round: &HealthRound,
    probe: &Probe,
    measure: &Measure,
    shown: &Shown,
) -> Vec<Source> {
    let Some((first, its)) = leader(round, probe, measure) else {
        return Vec::from_iter(source(round, probe, measure));
    };
    let unasked = shown.lacks(source(round, first, its));
    match fared(round, first, its, shown) {
        _ if !unasked.is_empty() => unasked,
        Fared::Well(_) => Vec::from_iter(source(round, probe, measure)),
        Fared::Absent => Vec::new(),
        Fared::Failed(_) => vec![pci_bus()],
    }
}

/// Puts in front of each indented line the last one that was not.
fn unfolded(text: &str) -> String {
    let (mut heading, mut all) = ("", String::new());
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        // nvidia-smi does not indent what its library says of a GPU.
        match line.starts_with([' ', '\t']) || line.starts_with("NVML:") {
            true => all.extend([heading, " ", line.trim_start(), "\n"]),
            false => heading = line,
        }
    }
    all
}

pub fn read(
    round: &HealthRound,
    probe: &Probe,
    measure: &Measure,
    shown: &Shown,
) -> Result<Yield, String> {
    let first = leader(round, probe, measure).map(|(first, its)| fared(round, first, its, shown));
    let fared = match first {
        Some(Fared::Well(_)) | None => fared(round, probe, measure, shown),
        Some(other) => other,
    };
    let (mut read, failure) = match (fared, &probe.input) {
        (Fared::Well(output), Input::Command { lines, .. }) => {
            let text: Cow<str> = if measure.is_indented {
                unfolded(&output.stdout).into()
            } else {
                (&output.stdout).into()
            };
            let read = measure.read(probe, split(Record::default(), &text, lines.as_ref()), shown);
            let faults = probe.outcome.iter().flat_map(|outcome| &outcome.faults);
            let fault = faults.flat_map(|it| text.lines().find(|line| it.matches(line))).next();
            (read, fault.map(str::to_owned))
        }
        (Fared::Failed(why), _) if probe.outcome.is_some() => {
            let unread = vec![(measure::source_name(probe), why.clone())];
            (Yield { unread, ..Yield::default() }, Some(why))
        }
        (Fared::Failed(why), _) => return Err(why),
        _ => return Ok(Yield::default()),
    };
    read.values.extend(probe.outcome.as_ref().map(|outcome| Reading {
        key: outcome.key.as_str().into(),
        value: failure.is_some().into(),
        detail: failure.as_deref().and_then(measure::detail),
        ..Reading::default()
    }));
    Ok(read)
}
