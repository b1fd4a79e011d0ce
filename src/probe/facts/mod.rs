//! A node's configuration: the probes that rule files declare, and the facts that they yield.

pub mod boot;
pub mod command;
mod cpus;
mod effect;
#[cfg(test)]
pub mod fake;
pub mod includes;
mod input;
mod language;
pub mod limits;
pub mod mounts;
mod pattern;
mod probe;
mod process;
pub mod secrets;
mod shown;
pub mod spelling;
pub mod sysctl;
#[cfg(test)]
mod tests;

use super::readings::Measure;
use crate::model::request::Source;
pub use crate::model::text::Texts;
use crate::model::{Diagnostic, Facts, RuleFiles};
pub use effect::LineEffect;
pub use input::{Input, is_kernel_file, split};
pub use pattern::{Pattern, Template};
pub use probe::{Probe, Repeats};
pub use secrets::Masker;
pub use shown::{Place, Record, Shown, numbered_lines, tokens};

/// The domain of keys that no probe knows.
const DEFAULT_DOMAIN: &str = "config";

/// An answer may lead to another question, as a pid file leads to its process, and an included
/// file to those that it includes. A round that has nothing to ask is not sent.
pub const ROUNDS: usize = 4;

/// The probes of every domain. Of two that yield one key, the later stands.
#[derive(Debug, Default)]
pub struct Probes {
    probes: Vec<Probe>,
    /// Those that yield readings, and no facts.
    measuring: Vec<Probe>,
    pub masker: Masker,
}

impl Probes {
    pub fn load(rules: &RuleFiles) -> Result<Self, Diagnostic> {
        let mut probes = Vec::new();
        for (domain, file) in rules.all_of("probes") {
            probes.extend(language::read(domain, file)?);
        }
        let (measuring, probes) = probes.into_iter().partition(|it: &Probe| it.measure.is_some());
        Ok(Self { probes, measuring, masker: Masker::default() })
    }

    pub fn masking(self, masker: Masker) -> Self {
        Self { masker, ..self }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Probe> {
        self.probes.iter()
    }

    pub fn measuring(&self) -> impl Iterator<Item = (&Probe, &Measure)> {
        self.measuring.iter().filter_map(|probe| Some((probe, probe.measure.as_deref()?)))
    }

    /// The probe that names this key most closely. That of included files names none beforehand.
    pub fn of(&self, key: &str) -> Option<&Probe> {
        let naming = self.iter().filter(|probe| !matches!(probe.input, Input::SlurmIncludes));
        let patterns = naming.flat_map(|probe| probe.keys.iter().map(move |p| (probe, p)));
        let matching = patterns.filter(|(_, pattern)| pattern.matches(key));
        matching.max_by_key(|(_, pattern)| pattern.stem().len()).map(|(probe, _)| probe)
    }

    pub fn domain_of(&self, key: &str) -> &str {
        self.of(key).map_or(DEFAULT_DOMAIN, |probe| &probe.domain)
    }

    /// What to ask a node, given its answers so far.
    pub fn sources(&self, shown: &Shown) -> Vec<Source> {
        let mut sources: Vec<_> =
            self.iter().flat_map(|probe| probe.input.sources(shown)).collect();
        let is_for_a_device =
            |probe: &Probe| probe.outcome.as_ref().is_some_and(|it| it.device.is_some());
        sources.extend(self.iter().any(is_for_a_device).then(command::pci_bus));
        // Programs are the likeliest to hang, so files go first.
        sources.sort_by_key(|source| matches!(source, Source::Command(_)));
        sources
    }

    /// No secret gets past this.
    pub fn facts(&self, shown: &Shown, texts: &Texts) -> Facts {
        let read: Vec<_> =
            self.iter().filter_map(|probe| Some((probe, probe.read(shown)?))).collect();
        let mut shared = texts.sharing();
        let mut values = Vec::with_capacity(read.iter().map(|(_, read)| read.values.len()).sum());
        let (mut origins, mut unread, mut scope) = (Vec::new(), Vec::new(), Vec::new());
        for (probe, readings) in &read {
            scope.extend(probe.scope(shown).iter().map(|stem| shared(stem)));
            unread.extend(readings.unread.iter().map(|(name, why)| (shared(name), shared(why))));
            for reading in &readings.values {
                let key = shared(&reading.key);
                if let [(place, _)] = &reading.places[..]
                    && place.line.is_some()
                    && !is_kernel_file(place.path)
                {
                    origins.push((key.clone(), shared(&place.to_string())));
                }
                values.push((key, shared(&reading.value)));
            }
        }
        drop(shared);
        scope.sort();
        scope.dedup_by(|later, earlier| later.starts_with(&**earlier));
        unread.sort();
        unread.dedup_by(|a, b| a.0 == b.0);
        origins.sort();
        let mut facts = Facts::new(values);
        (facts.scope, facts.unread, facts.origins) = (Some(scope), unread, origins);
        self.masker.facts(&facts).unwrap_or(facts)
    }
}
