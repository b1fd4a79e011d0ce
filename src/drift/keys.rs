//! A domain's `keys.toml`: what is known of keys before any node is read.

use std::collections::BTreeMap;

use serde::Deserialize;
use wildmatch::WildMatch;

use crate::model::finding::Harm;

#[derive(Debug, Default, Deserialize)]
#[serde(from = "Vec<String>")]
pub struct Patterns(Vec<WildMatch>);

impl From<Vec<String>> for Patterns {
    fn from(patterns: Vec<String>) -> Self {
        Self(patterns.iter().map(|pattern| WildMatch::new(pattern)).collect())
    }
}

impl Patterns {
    pub fn cover(&self, key: &str) -> bool {
        self.0.iter().any(|pattern| pattern.matches(key))
    }
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Keys {
    #[serde(rename = "version")]
    _version: u32,
    pub never_flag: Patterns,
    pub only_if_present: Patterns,
    pub uniform: Patterns,
    pub exact: Patterns,
    harm: Harms,
    pub peers: PeerKeys,
    derived: BTreeMap<String, Patterns>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Harms {
    high: Patterns,
    low: Patterns,
}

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

impl Keys {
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
}
