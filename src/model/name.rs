//! What a node is called, and how to reach it.

use std::cmp::Ordering;
use std::fmt;
use std::ops::Deref;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

use super::{Labels, Text};

/// A name that is safe as a word of any command. Names sort as people count: n2 before n10.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct NodeName(Text);

#[derive(Debug, thiserror::Error)]
#[error(
    "{0:?} is not a node name: use up to 253 letters, digits and . _ - : @, and do not begin with -"
)]
/// Text that is no node's name, such as one that ssh would take for an option.
pub struct BadName(String);

impl FromStr for NodeName {
    type Err = BadName;

    fn from_str(name: &str) -> Result<Self, BadName> {
        let plain = |c: char| c.is_ascii_alphanumeric() || "._-:@".contains(c);
        let sound = (1..=253).contains(&name.len())
            && name.chars().all(plain)
            && name.contains(|c: char| c.is_ascii_alphanumeric())
            && name.split('@').all(|part| !part.is_empty() && !part.starts_with('-'));
        if sound { Ok(Self(name.into())) } else { Err(BadName(name.chars().take(300).collect())) }
    }
}

impl TryFrom<String> for NodeName {
    type Error = BadName;

    fn try_from(name: String) -> Result<Self, BadName> {
        name.parse()
    }
}

impl Deref for NodeName {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for NodeName {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self)
    }
}

impl Ord for NodeName {
    fn cmp(&self, other: &Self) -> Ordering {
        natural_order(self, other)
    }
}

impl PartialOrd for NodeName {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// Runs of digits compare by length first, as ClusterShell has it: padding is part of a name.
pub fn natural_order(a: &str, b: &str) -> Ordering {
    fn runs(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
        let runs = text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
        runs.map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run))
    }
    // Names share long beginnings, which decide nothing up to their last letter.
    let (a, b) = (a.as_bytes(), b.as_bytes());
    let same = a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let from = a[..same].iter().rposition(|it| !it.is_ascii_digit()).unwrap_or(0);
    runs(&a[from..]).cmp(runs(&b[from..]))
}

/// A node as the inventory describes it.
#[derive(Clone, Debug)]
pub struct Host {
    pub name: NodeName,
    pub labels: Labels,
    pub login: Login,
}

/// What an inventory says about logging in. Whatever it leaves out comes from ssh's configuration.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Login {
    pub address: Option<String>,
    pub user: Option<String>,
    pub port: Option<u16>,
    pub identity_file: Option<String>,
    pub jump: Option<String>,
    /// Further arguments of ssh, each one word: `-oNAME=VALUE` or `-FFILE`.
    pub ssh_options: Vec<String>,
    /// Whether writes go through `sudo -n`. Unset, they do unless the login is root.
    /// Reads that need root do only where it is set.
    pub sudo: Option<bool>,
}

impl Login {
    /// The values are left out, as a command among them may hold a secret.
    pub fn ssh_option_names(&self) -> impl Iterator<Item = &str> {
        self.ssh_options.iter().map(|word| match word.strip_prefix("-o") {
            Some(option) => option.split('=').next().unwrap_or(option),
            None => "-F",
        })
    }
}

impl From<NodeName> for Host {
    fn from(name: NodeName) -> Self {
        Self { name, labels: Labels::new(), login: Login::default() }
    }
}

#[cfg(test)]
mod tests {
    proptest::proptest! {
        #[test]
        fn names_sort_by_their_runs(a in "[ab019-]{0,6}", b in "[ab019-]{0,6}") {
            let runs = |name: &str| -> Vec<_> {
                let runs = name.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
                runs.map(|run| (usize::from(run[0].is_ascii_digit()) * run.len(), run.to_vec())).collect()
            };
            for start in ["", "n", "n1", "r1n"] {
                let (a, b) = (format!("{start}{a}"), format!("{start}{b}"));
                proptest::prop_assert_eq!(super::natural_order(&a, &b), runs(&a).cmp(&runs(&b)));
            }
        }
    }
}
