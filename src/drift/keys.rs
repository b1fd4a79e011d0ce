//! A domain's `keys.toml`: what is known of keys before any node is read.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};

use serde::Deserialize;
use wildmatch::WildMatch;

use super::devices::DeviceKind;
use super::names::{is_among, words};
use super::values::{Tolerance, looks_like_a_version, version_order};
use crate::model::Text;
use crate::model::finding::{Harm, VersionStanding, shown};
use crate::probe::facts::spelling;

/// Key patterns, of which any one may match.
#[derive(Debug, Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Patterns(Vec<WildMatch>);

impl From<Vec<String>> for Patterns {
    fn from(patterns: Vec<String>) -> Self {
        Self(
            patterns
                .iter()
                .flat_map(|it| spelling::keys(it))
                .map(|it| WildMatch::new(&it))
                .collect(),
        )
    }
}

impl Patterns {
    pub fn cover(&self, key: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(key))
    }
}

/// How a domain's keys are to be compared, and how much each matters.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Keys {
    #[serde(rename = "version")]
    _version: u32,
    pub never_flag: Patterns,
    pub only_if_present: Patterns,
    pub uniform: Patterns,
    pub exact: Patterns,
    pub versions: Patterns,
    pub hardware: Patterns,
    symptoms: Patterns,
    pub falls: Patterns,
    harm: Harms,
    pub peers: PeerKeys,
    derived: BTreeMap<String, Patterns>,
    parts: BTreeMap<String, Patterns>,
    pub healthy: BTreeMap<String, String>,
    #[serde(rename = "device")]
    pub devices: Vec<DeviceKind>,
    #[serde(rename = "cause")]
    pub causes: Vec<KeyCause>,
}

/// What to suspect when a node differs in many of these keys.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct KeyCause {
    pub keys: Patterns,
    pub text: String,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Harms {
    high: Patterns,
    low: Patterns,
}

/// The keys and labels that decide which nodes are alike.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PeerKeys {
    /// Keys that only say what a node is.
    pub kinds: Vec<String>,
    /// Keys that tell variants apart, and that fall when a part fails.
    pub sizes: Vec<String>,
    /// Labels that say where a node stands.
    pub places: Vec<String>,
}

impl PeerKeys {
    /// One word of the label, as in rack_id, will do.
    pub fn is_place(&self, label: &str) -> bool {
        is_among(label, &self.places) || words(label).any(|word| is_among(word, &self.places))
    }
}

impl Keys {
    /// How one version of a key stands to another, if they are versions and not the same.
    pub fn standing(
        &self,
        key: &str,
        own: Option<&Text>,
        other: Option<&Text>,
    ) -> Option<VersionStanding> {
        let (own, other) = own.zip(other)?;
        let are_versions = looks_like_a_version(own) && looks_like_a_version(other);
        if !self.versions.cover(key) && !are_versions {
            return None;
        }
        match version_order(own, other)? {
            Ordering::Less => Some(VersionStanding::Behind),
            Ordering::Equal => None,
            Ordering::Greater => Some(VersionStanding::Ahead),
        }
    }

    /// The hardware keys from which the kernel works others out.
    pub fn sources(&self) -> impl Iterator<Item = &str> {
        self.derived.keys().map(|key| &**key)
    }

    pub fn harm(&self, key: &str) -> Harm {
        match key {
            _ if self.harm.high.cover(key) => Harm::High,
            _ if self.harm.low.cover(key) => Harm::Low,
            _ => Harm::Medium,
        }
    }

    /// The hardware key from which the kernel works this one out.
    pub fn source_of(&self, key: &str) -> Option<&str> {
        self.derived.iter().find(|(_, keys)| keys.cover(key)).map(|(source, _)| &**source)
    }

    /// For comparing two values alone: jitter is forgiven where the hardware causes it.
    pub fn tolerance(&self, key: &str) -> Tolerance {
        self.source_of(key).map_or(Tolerance::Exact, |_| Tolerance::Jitter)
    }

    /// The hardware key that counts the parts of which this key describes one.
    pub fn counted_by(&self, key: &str) -> Option<&str> {
        self.parts.iter().find(|(_, keys)| keys.cover(key)).map(|(count, _)| &**count)
    }

    /// The keys that say how much hardware a node has.
    pub fn amounts(&self) -> BTreeSet<&str> {
        self.peers.sizes.iter().chain(self.derived.keys()).map(|key| &**key).collect()
    }

    /// Whether a node comes to this value by breaking, so that nobody rolls it out.
    pub fn is_symptom(&self, key: &str, value: Option<&Text>) -> bool {
        self.amounts().contains(key)
            || self.symptoms.cover(key)
            || self.symptoms.cover(&format!("{key}={}", shown(value)))
    }
}

/// The keys that `--key` asks for. Without a pattern, all are.
pub struct KeyChoice(Vec<(String, WildMatch)>);

impl KeyChoice {
    pub fn new(patterns: &[String]) -> Self {
        let texts = patterns.iter().flat_map(|text| spelling::keys(text));
        Self(texts.map(|text| (text.clone(), WildMatch::new(&text))).collect())
    }

    /// Each pattern as a choice of its own.
    pub fn each(&self) -> impl Iterator<Item = Self> {
        self.0.iter().map(|pattern| Self(vec![pattern.clone()]))
    }

    pub fn is_all(&self) -> bool {
        self.0.is_empty()
    }

    pub fn covers(&self, key: &str) -> bool {
        self.is_all() || self.0.iter().any(|(_, pattern)| pattern.matches(key))
    }

    /// Whether it picks the key out, which a bare `*` does not.
    pub fn names(&self, key: &str) -> bool {
        self.0.iter().any(|(text, it)| text.contains(char::is_alphanumeric) && it.matches(key))
    }

    /// Whether a key that it covers may lie under `name`: a key, or a prefix that ends in `/`.
    pub fn reaches(&self, name: &str) -> bool {
        let enters = |(text, _): &(String, _)| {
            let stem = text.split_once(['*', '?']).map(|(stem, _)| stem);
            text.starts_with(name) || stem.is_some_and(|stem| name.starts_with(stem))
        };
        self.covers(name) || name.ends_with('/') && self.0.iter().any(enters)
    }
}
