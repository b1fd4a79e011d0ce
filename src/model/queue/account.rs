//! Slurm's tree of accounts and users, with their limits.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Word;

/// The keys of [`Association::others`]. All but the last three are columns of `show assoc`.
pub const OTHER_SETTINGS: [&str; 17] = [
    "GrpJobs",
    "GrpJobsAccrue",
    "GrpSubmit",
    "GrpWall",
    "GrpTRESMins",
    "GrpTRESRunMins",
    "MaxJobsAccrue",
    "MaxSubmit",
    "MaxTRES",
    "MaxTRESPerNode",
    "MaxTRESMins",
    "MinPrioThresh",
    "Priority",
    "DefaultQOS",
    "DefaultAccount",
    "Organization",
    "Description",
];

/// An account, or one user within it. Slurm keeps these names in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Holder {
    pub account: Word,
    pub user: Option<Word>,
}

impl Holder {
    pub fn account(account: Word) -> Self {
        Self { account, user: None }
    }
}

impl fmt::Display for Holder {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.user {
            Some(user) => write!(f, "user {user} in {}", self.account),
            None => write!(f, "account {}", self.account),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Association {
    /// The account above an account. Root and users have none.
    pub parent: Option<Word>,
    pub limits: Limits,
    /// Settings that Kilter never changes, by sacctmgr's names. Undoing a deletion restores them.
    pub others: BTreeMap<String, String>,
}

impl Association {
    /// Whether they agree in all that Kilter changes.
    pub fn matches(&self, other: &Self) -> bool {
        self.parent == other.parent && self.limits == other.limits
    }
}

impl fmt::Display for Association {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parent = self.parent.iter().map(|parent| format!("Parent={parent}"));
        let settings: Vec<_> = parent.chain(self.limits.changes(&Limits::default())).collect();
        if settings.is_empty() { f.pad("no limits of its own") } else { f.pad(&settings.join(" ")) }
    }
}

/// What an association sets itself. Whatever is unset, it inherits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub fairshare: Fairshare,
    /// Caps on all that runs at or below it, by resource: `cpu`, `mem` (MB), `node`, `gres/gpu`.
    pub grp_tres: BTreeMap<Word, u64>,
    /// For each user below it.
    pub max_jobs: Option<u32>,
    pub max_wall_minutes: Option<u32>,
    pub qos: BTreeSet<Word>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Fairshare {
    Shares(u32),
    Parent,
}

impl Default for Fairshare {
    fn default() -> Self {
        Self::Shares(1)
    }
}

impl fmt::Display for Fairshare {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Shares(shares) => shares.fmt(f),
            Self::Parent => f.pad("parent"),
        }
    }
}

/// This cluster's associations, but for those that hold in one partition only.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Accounts {
    pub associations: BTreeMap<Holder, Association>,
    /// Those who also have an association for one partition, which Kilter leaves alone.
    pub by_partition: BTreeSet<Holder>,
    /// The QOS that are defined.
    pub qos: BTreeSet<Word>,
}

impl Accounts {
    pub fn account(&self, name: &Word) -> Option<&Association> {
        self.associations.get(&Holder::account(name.clone()))
    }

    /// The account itself, its parent, and so on up to root.
    pub fn lineage<'a>(&'a self, account: &'a Word) -> impl Iterator<Item = &'a Word> {
        std::iter::successors(Some(account), |name| self.account(name)?.parent.as_ref())
            .take(self.associations.len() + 1)
    }

    pub fn set(&mut self, holder: Holder, association: Option<Association>) {
        match association {
            Some(association) => self.associations.insert(holder, association),
            None => self.associations.remove(&holder),
        };
    }

    /// Why an association may not become `to`, or with `None` be deleted.
    pub fn admits(&self, holder: &Holder, to: Option<&Association>) -> Result<(), String> {
        let Some(to) = to else {
            // Slurm would delete all that is below with it.
            return match self.below(&holder.account).next().filter(|_| holder.user.is_none()) {
                Some(other) => Err(format!("it still holds {other}")),
                None => Ok(()),
            };
        };
        let above = to.parent.as_ref().unwrap_or(&holder.account);
        if &**above != "root" && self.account(above).is_none() {
            return Err(format!("there is no account {above}"));
        }
        // Slurm would make the move, and lift the descendant out from under it.
        if to.parent.is_some() && self.lineage(above).any(|name| *name == holder.account) {
            return Err(format!("it cannot go under {above}, which is below it"));
        }
        match to.limits.qos.difference(&self.qos).next().filter(|_| !self.qos.is_empty()) {
            Some(qos) => {
                Err(format!("there is no QOS {qos}; add it with `sacctmgr add qos {qos}`"))
            }
            None => Ok(()),
        }
    }

    /// The accounts and users directly below an account.
    fn below<'a>(&'a self, account: &'a Word) -> impl Iterator<Item = &'a Holder> {
        let holders = self.associations.iter().map(|(holder, it)| (holder, it.parent.as_ref()));
        holders
            .chain(self.by_partition.iter().map(|holder| (holder, None)))
            .filter(move |(holder, parent)| match holder.user {
                Some(_) => holder.account == *account,
                None => *parent == Some(account),
            })
            .map(|(holder, _)| holder)
    }
}
