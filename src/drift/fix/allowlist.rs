//! Which findings may be fixed, and how. Deciding asks no node.

use std::fmt;
use std::sync::Arc;

use serde::Deserialize;
use toml::Spanned;

use super::{language, never};
use crate::model::finding::{Finding, FindingKind};
use crate::model::{Diagnostic, RuleFiles};
use crate::probe::facts::{
    Input, Masker, Pattern, Probe, Probes, Repeats, Template, is_kernel_file, secrets, sysctl,
};

/// How much care a fix needs, which decides when it may be applied.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Risk {
    Low,
    Medium,
    /// Only on a drained or idle node.
    High,
}

impl fmt::Display for Risk {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Low => "low",
            Self::Medium => "medium",
            Self::High => "high",
        })
    }
}

/// An entry of fixes.toml: the keys that it covers, and what to do about them.
#[derive(Debug)]
pub(super) struct FixRule {
    pub keys: Vec<Spanned<Pattern>>,
    pub ruling: FixRuling,
}

/// Whether Kilter may fix a key, or only tell a person how to.
#[derive(Debug)]
pub(super) enum FixRuling {
    Fix(FixTerms),
    Advice(String),
}

/// The terms on which a key may be fixed.
#[derive(Debug)]
pub(super) struct FixTerms {
    pub risk: Risk,
    pub note: Option<String>,
    pub add: Option<Addition>,
}

/// The line to add when no file of the node's own has one to edit.
#[derive(Debug)]
pub(super) struct Addition {
    pub file: String,
    pub line: Template,
}

/// How a key is put right follows from how it is read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Method {
    Sysctl,
    KernelFiles,
    Line,
    Restore,
}

impl Method {
    pub fn of(probe: &Probe) -> Option<Self> {
        let as_read = probe.facts.iter().all(|(_, value)| value.is_only("value"));
        let kernel = probe.input.paths().iter().any(|path| is_kernel_file(path.stem()));
        match &probe.input {
            _ if !as_read || probe.repeats == Repeats::Count => None,
            Input::Sysctl { .. } => Some(Self::Sysctl),
            Input::SysctlBoot { .. } | Input::Limits => Some(Self::Line),
            Input::Files { lines: None, .. } if kernel => Some(Self::KernelFiles),
            Input::Files { lines: Some(_), .. } if !kernel => Some(Self::Line),
            Input::Hashes(_) if !kernel => Some(Self::Restore),
            _ => None,
        }
    }
}

/// Leave to change one key.
#[derive(Clone, Copy, Debug)]
pub(super) struct Allowed<'a> {
    pub key: &'a str,
    pub probe: &'a Probe,
    pub method: Method,
    pub remedy: &'a FixTerms,
    pub pattern: &'a Pattern,
}

impl<'a> Allowed<'a> {
    /// For a sysctl, running or at boot, its name.
    pub fn sysctl(&self) -> Option<&'a str> {
        sysctl_name(self.probe, self.key)
    }
}

fn sysctl_name<'a>(probe: &Probe, key: &'a str) -> Option<&'a str> {
    let is_sysctl = matches!(probe.input, Input::Sysctl { .. } | Input::SysctlBoot { .. });
    key.strip_prefix(probe.keys.first()?.stem()).filter(|_| is_sysctl)
}

/// A finding that may be fixed.
#[derive(Clone, Debug)]
pub struct Fix<'a> {
    pub finding: &'a Finding,
    pub(super) allowed: Allowed<'a>,
    pub(super) masker: &'a Masker,
    /// For a watched file: an agreeing peer's text.
    pub(super) model: Option<super::watched::WantedVersion>,
}

/// The rules of every fixes.toml. The last that matches a key decides.
#[derive(Debug)]
pub struct Allowlist {
    pub(super) probes: Arc<Probes>,
    rules: Vec<FixRule>,
    /// Fixes that can never take effect.
    pub warnings: Vec<Diagnostic>,
}

impl Allowlist {
    pub fn over(probes: Arc<Probes>, files: &RuleFiles) -> Result<Self, Diagnostic> {
        let (mut rules, mut warnings) = (Vec::new(), Vec::new());
        for (_, file) in files.all_of("fixes") {
            let own = language::read(file)?;
            let fixes = own.iter().filter(|rule| matches!(rule.ruling, FixRuling::Fix(_)));
            let mut keys: Vec<_> = fixes.flat_map(|rule| &rule.keys).collect();
            keys.dedup_by_key(|key| key.span());
            warnings.extend(keys.into_iter().filter_map(|key| {
                let why = in_vain(&probes, key.get_ref())?;
                Some(file.error(key.span(), "this fix will never be offered", &why))
            }));
            rules.extend(own);
        }
        Ok(Self { probes, rules, warnings })
    }

    /// The risk of fixing a finding or, if it is left to a person, what to tell them.
    pub fn verdict(&self, finding: &Finding) -> Result<Risk, String> {
        Ok(self.fix(finding)?.allowed.remedy.risk)
    }

    pub fn fix<'a>(&'a self, finding: &'a Finding) -> Result<Fix<'a>, String> {
        if finding.kind == FindingKind::Split {
            return Err(SPLIT.to_owned());
        }
        let allowed = self.allow(&finding.key)?;
        let (found, expected) = (finding.found.as_deref(), finding.expected.as_deref());
        if let Some(why) =
            allowed.sysctl().and_then(|name| never::sysctl_change(name, found, expected))
        {
            return Err(format!("Never applied: {why}."));
        }
        match (allowed.method, found, expected) {
            (Method::Sysctl | Method::KernelFiles, None, _)
            | (Method::Sysctl | Method::KernelFiles, _, None) => Err(NO_SUCH_SETTING.to_owned()),
            (Method::Restore, _, None) => {
                Err("Peers have no such file. Kilter deletes none: remove it by hand.".to_owned())
            }
            (Method::Line, None, _)
                if allowed.sysctl().is_none() && allowed.remedy.add.is_none() =>
            {
                Err(NO_ADDITION.to_owned())
            }
            (Method::Restore, _, Some(_)) => Ok(()),
            _ if found.is_some_and(secrets::is_masked) => {
                Err("Its value holds a secret, which a plan would copy. Set it by hand.".to_owned())
            }
            (method, _, Some(value)) => never::check_value(method, value),
            (Method::Line, _, None) if allowed.sysctl().is_some() => Ok(()),
            // Peers may get the same by default, or through a line for another group of users.
            (Method::Line, _, None) => Err(
                "Peers have no such line, but may say the same in another way. Edit it by hand."
                    .to_owned(),
            ),
        }?;
        Ok(Fix { finding, allowed, masker: &self.probes.masker, model: None })
    }

    pub(super) fn allow<'a>(&'a self, key: &'a str) -> Result<Allowed<'a>, String> {
        let rule = self.rules.iter().rev().find_map(|rule| {
            let pattern = rule.keys.iter().map(Spanned::get_ref).find(|own| own.matches(key))?;
            Some((&rule.ruling, pattern))
        });
        let probe = self.probes.of(key);
        match (rule, never(key, probe)) {
            (Some((FixRuling::Advice(text), _)), _) => Err(text.clone()),
            (_, Some(why)) => Err(format!("Never applied: {why}.")),
            (None, None) => {
                Err("Not on the allowlist. To allow it, add it to a fixes.toml.".to_owned())
            }
            (Some((FixRuling::Fix(remedy), pattern)), None) => {
                let probe = probe
                    .ok_or("No probe reads this key, so Kilter cannot tell where it is set.")?;
                let method =
                    Method::of(probe).ok_or("It is not read from a file that Kilter can write.")?;
                Ok(Allowed { key, probe, method, remedy, pattern })
            }
        }
    }
}

const SPLIT: &str = "Peers are split, so there is no value to restore. Declare one intended, and \
                     the nodes that lack it become drift.";
const NO_SUCH_SETTING: &str = "Only some of these nodes have this setting at all. Compare their \
                               kernels, modules and BIOS settings.";
pub(super) const NO_ADDITION: &str = "The node has no line of its own to edit, and the fix's rule has no `add` to say where one goes.";

fn never(key: &str, probe: Option<&Probe>) -> Option<&'static str> {
    let by_path = || {
        let probe = probe?;
        if let Some(name) = sysctl_name(probe, key) {
            return never::path(&format!("{}{}", sysctl::ROOT, sysctl::swap_separators(name)));
        }
        // A key that holds its path names one file. Others may be set in any of the probe's.
        let mut paths = probe.input.paths().iter();
        let own = paths.clone().find_map(|path| {
            let at = key.find(&path.stem()[1..]).filter(|at| *at > 0)?;
            Some(format!("/{}", &key[at..])).filter(|own| path.capture_path(own).is_some())
        });
        match own {
            Some(path) => never::path(&path),
            None => paths.try_fold(None, |_, path| never::path(path.as_str()).map(Some))?,
        }
    };
    never::key(key).or_else(by_path)
}

/// Why no key that a fix names could be fixed.
fn in_vain(probes: &Probes, keys: &Pattern) -> Option<String> {
    let probe = probes.of(keys.as_str());
    if let Some(why) = never(keys.as_str(), probe) {
        return Some(why.to_owned());
    }
    let wider =
        || probes.iter().flat_map(|probe| &probe.keys).any(|own| keys.matches(own.as_str()));
    match probe {
        Some(probe) => {
            Method::of(probe).is_none().then(|| "its probe reads no file to write".to_owned())
        }
        None => (keys.stem() == keys.as_str() || !wider() && probes.of(keys.stem()).is_none())
            .then(|| "no probe yields this key".to_owned()),
    }
}
