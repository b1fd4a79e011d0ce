//! Slurm's tree of accounts and users, with their limits.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use super::Word;
use super::amount::{megabytes, minutes};

/// The keys of [`Association::others`]. All but the last five are columns of `show assoc`.
pub const OTHER_SETTINGS: [&str; 20] = [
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
    "MaxTRESRunMins",
    "MinPrioThresh",
    "Priority",
    "DefaultQOS",
    "DefaultAccount",
    "Organization",
    "Description",
    "Flags",
    "Comment",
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

/// An account, or a user in one, as Slurm's database has it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Association {
    /// The account above an account. Root and users have none.
    pub parent: Option<Word>,
    pub limits: AssociationLimits,
    /// Settings that Kilter gives only to an association that it adds, by sacctmgr's names.
    pub others: BTreeMap<String, String>,
}

impl Association {
    /// Whether they agree in all that Kilter changes.
    pub fn matches(&self, other: &Self) -> bool {
        self.parent == other.parent && self.limits == other.limits
    }

    /// Every limit of its own that is an amount, by setting and resource: `("GrpTRES", "cpu")`,
    /// `("MaxJobs", "")`.
    pub fn caps(&self) -> BTreeMap<(&str, &str), u64> {
        let AssociationLimits { grp_tres, max_jobs, max_wall_minutes, .. } = &self.limits;
        let mut caps: BTreeMap<_, _> =
            grp_tres.iter().map(|(name, &cap)| (("GrpTRES", &**name), cap)).collect();
        caps.extend(max_jobs.map(|jobs| (("MaxJobs", ""), jobs.into())));
        caps.extend(max_wall_minutes.map(|minutes| (("MaxWall", ""), minutes.into())));
        let is_cap = |name: &str| name.starts_with("Grp") || name.starts_with("Max");
        for (setting, list) in self.others.iter().filter(|(name, _)| is_cap(name)) {
            let items = list.split(',').map(|item| item.split_once('=').unwrap_or(("", item)));
            // A stored plan may spell them as sacctmgr does: `10:00:00`, `mem=4G`.
            let amount = |cap: &str| megabytes(cap).or_else(|| minutes(cap).map(u64::from));
            let items = items.filter(|(_, cap)| *cap != "-1");
            caps.extend(items.filter_map(|(it, cap)| Some(((&**setting, it), amount(cap)?))));
        }
        caps
    }

    /// Gives it one of [`Self::caps`]. Of the `others`, it must be one that it lacks.
    pub fn set_cap(&mut self, (setting, resource): (&str, &str), cap: u64) {
        match setting {
            "GrpTRES" => self.limits.grp_tres.extend(resource.parse().map(|name| (name, cap))),
            "MaxJobs" => self.limits.max_jobs = cap.try_into().ok(),
            "MaxWall" => self.limits.max_wall_minutes = cap.try_into().ok(),
            _ => {
                let list = self.others.entry(setting.to_owned()).or_default();
                let comma = if list.is_empty() { "" } else { "," };
                let equals = if resource.is_empty() { "" } else { "=" };
                *list += &format!("{comma}{resource}{equals}{cap}");
            }
        }
    }
}

impl fmt::Display for Association {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parent = self.parent.iter().map(|parent| format!("Parent={parent}"));
        let settings: Vec<_> =
            parent.chain(self.limits.changes(&AssociationLimits::default())).collect();
        if settings.is_empty() { f.pad("no limits of its own") } else { f.pad(&settings.join(" ")) }
    }
}

/// What an association sets itself. Whatever is unset, it inherits.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct AssociationLimits {
    pub fairshare: Fairshare,
    /// Caps on all that runs at or below it, by resource: `cpu`, `mem` (MB), `node`, `gres/gpu`.
    pub grp_tres: BTreeMap<Word, u64>,
    /// For each user below it.
    pub max_jobs: Option<u32>,
    pub max_wall_minutes: Option<u32>,
    pub qos: BTreeSet<Word>,
    /// In place of a list of its own, it may add to its parent's and take from it.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub qos_added: BTreeSet<Word>,
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub qos_removed: BTreeSet<Word>,
}

impl AssociationLimits {
    /// What holds for it of the limits that Slurm passes down, where `above` holds for its parent.
    pub fn under(&self, above: &Self) -> Self {
        let list = if self.qos.is_empty() { &above.qos } else { &self.qos };
        Self {
            max_jobs: self.max_jobs.or(above.max_jobs),
            max_wall_minutes: self.max_wall_minutes.or(above.max_wall_minutes),
            qos: &(list | &self.qos_added) - &self.qos_removed,
            ..Self::default()
        }
    }

    pub fn has_relative_qos(&self) -> bool {
        !self.qos_added.is_empty() || !self.qos_removed.is_empty()
    }

    /// The same, with the QOS of `other`.
    pub fn with_qos_of(&self, other: &Self) -> Self {
        let Self { qos, qos_added, qos_removed, .. } = other.clone();
        Self { qos, qos_added, qos_removed, ..self.clone() }
    }

    /// As sacctmgr takes it: `high,normal` or `+high,-long`.
    pub fn qos_text(&self) -> String {
        let lists = [("", &self.qos), ("+", &self.qos_added), ("-", &self.qos_removed)];
        let signed = lists.map(|(sign, list)| list.iter().map(move |it| format!("{sign}{it}")));
        signed.into_iter().flatten().collect::<Vec<_>>().join(",")
    }

    /// What an association must be left with on its way from these to `to`, if anything: Slurm
    /// would work a relative list into the list that is there.
    pub fn on_the_way_to(&self, to: &Self) -> Option<Self> {
        let own = self.qos_text();
        (to.has_relative_qos() && !own.is_empty() && own != to.qos_text())
            .then(|| self.with_qos_of(&Self::default()))
    }
}

/// An association's weight among its siblings, or Slurm's word for using its parent's.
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
    /// Those of them that were read only in part, and so are never changed.
    pub unread: BTreeSet<Holder>,
    /// For an account, something in it that is not among the associations.
    pub unlisted: BTreeMap<Word, String>,
    /// What else goes with an association when it is deleted, and no undo brings back.
    pub privileges: BTreeMap<Holder, String>,
    /// What could not be read.
    pub warnings: Vec<String>,
    /// AccountingStorageTRES: what there can be limits on. Empty if it is not known.
    pub resources: BTreeSet<String>,
    /// AccountingStorageEnforce lacks `limits`.
    pub ignores_limits: bool,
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

    /// What holds for an account of the limits that Slurm passes down.
    pub fn in_force(&self, account: &Word) -> AssociationLimits {
        let line: Vec<_> = self.lineage(account).filter_map(|name| self.account(name)).collect();
        line.iter().rfold(AssociationLimits::default(), |above, it| it.limits.under(&above))
    }

    /// That of an account, which it may have inherited.
    pub fn default_qos<'a>(&'a self, account: &'a Word) -> Option<&'a String> {
        self.lineage(account).find_map(|name| self.account(name)?.others.get("DefaultQOS"))
    }

    /// An account's users.
    pub fn users(&self, account: &Word) -> impl Iterator<Item = (&Holder, &Association)> {
        let all = self.associations.range(Holder::account(account.clone())..);
        all.take_while(move |(it, _)| it.account == *account).filter(|(it, _)| it.user.is_some())
    }

    pub fn set(&mut self, holder: Holder, association: Option<Association>) {
        match association {
            Some(association) => self.associations.insert(holder, association),
            None => self.associations.remove(&holder),
        };
    }

    /// Why an association may not become `to`, or with `None` be deleted.
    pub fn admits(&self, holder: &Holder, to: Option<&Association>) -> Result<(), String> {
        if self.unread.contains(holder) {
            return Err("Kilter cannot read all its settings, and so leaves it alone".to_owned());
        }
        let Some(to) = to else {
            // Slurm would delete all that is below with it.
            return match self.below(&holder.account).filter(|_| holder.user.is_none()) {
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
        let mut named = to.limits.qos.iter().chain(&to.limits.qos_added);
        if let Some(qos) = named.find(|it| !self.qos.is_empty() && !self.qos.contains(*it)) {
            return Err(format!("there is no QOS {qos}; add it with `sacctmgr add qos {qos}`"));
        }
        match self.associations.get(holder) {
            Some(found) if found.limits.qos_text() != to.limits.qos_text() => {
                self.keeps_defaults(holder, found, &to.limits.under(&self.in_force(above)))
            }
            _ => Ok(()),
        }
    }

    /// Slurm refuses a list of QOS that lacks the default of the association or of its users.
    fn keeps_defaults(
        &self,
        holder: &Holder,
        found: &Association,
        to: &AssociationLimits,
    ) -> Result<(), String> {
        let usual = self.default_qos(&holder.account);
        let users = self.users(&holder.account).filter(|_| holder.user.is_none());
        let users = users.map(|(user, it)| (user, it, it.limits.under(to)));
        for (holder, it, limits) in [(holder, found, to.clone())].into_iter().chain(users) {
            if let Some(default) = it.others.get("DefaultQOS").or(usual)
                && !limits.qos.contains(&**default)
            {
                return Err(format!(
                    "{holder} would lose {default}, its default QOS; give it another DefaultQOS \
                     with sacctmgr first"
                ));
            }
        }
        Ok(())
    }

    /// An account or a user directly below an account.
    fn below(&self, account: &Word) -> Option<String> {
        let mut accounts = self.associations.iter();
        let found = accounts.find(|(_, it)| it.parent.as_ref() == Some(account));
        let found = self.users(account).next().or(found).map(|(holder, _)| holder.to_string());
        found.or_else(|| self.unlisted.get(account).cloned())
    }
}
