//! Programs that probes run, and what it means when one fails.

use regex::Regex;

use super::shown::{Shown, tokens};
use super::{Pattern, secrets};
use crate::model::request::{FileEntry, Output, Source};
use crate::model::{Facts, Text};

/// A shell's status for a program that it cannot find.
pub const NO_SUCH_PROGRAM: i32 = 127;

/// The outcome of a program that succeeded, and printed nothing but records.
pub const OK: &str = "ok";

pub const GPU_STATUS: &str = "gpu/status";
pub const GPU_COUNT: &str = "hw/gpus";

/// What went wrong, in the program's own words. Lines that `lines` reads are records, and no message.
pub fn complaint(words: &[Text], output: &Output, lines: Option<&Regex>) -> Option<String> {
    // After a success, what is on standard error is a wrapper's or the shell's.
    let errors = output.stderr.lines().filter(|_| output.status != 0);
    let is_stray = |line: &&str| lines.map_or(output.status != 0, |lines| !lines.is_match(line));
    let mut said = errors.chain(output.stdout.lines().filter(is_stray)).map(str::trim);
    // Cut short, a secret might no longer be known for one.
    let said = said.find(|line| !line.is_empty()).map(secrets::hidden);
    match (output.status, said) {
        (0, said) => said.map(|said| format!("{} warns: {said:.200}", words[0])),
        (status, said) => {
            let said = said.unwrap_or("no message".into());
            Some(format!("{} exited {status}: {said:.200}", words[0]))
        }
    }
}

/// How a program fared, as a fact's value. `None` if the node has no such program.
pub fn outcome(shown: &Shown, words: &[Text], lines: Option<&Regex>) -> Option<String> {
    match shown.output(&Source::Command(words.to_vec())) {
        Ok(output) if output.status == NO_SUCH_PROGRAM => None,
        Ok(output) => Some(complaint(words, output, lines).map_or(OK.into(), |it| tokens(&it))),
        Err(why) => Some(format!("{}: {why}", words[0])),
    }
}

/// Why a node's NVIDIA GPUs cannot be relied on, if they cannot.
pub fn gpu_fault(facts: &Facts) -> Option<&Text> {
    facts.value(GPU_STATUS).filter(|status| &***status != OK)
}

pub fn pci_bus() -> Source {
    Source::Files(vec!["/sys/bus/pci/devices/*/modalias".into()])
}

/// Whether the PCI bus was read, and has no device of this kind.
pub fn lacks_device(shown: &Shown, kind: &Pattern) -> bool {
    let devices = shown.entries(&pci_bus()).unwrap_or_default();
    let is_other = |device: &FileEntry| device.text.as_ref().is_ok_and(|it| !kind.matches(it));
    !devices.is_empty() && devices.iter().all(is_other)
}
