//! A hoisted account is not under its parents, so Slurm does not hold it to their limits. It is
//! given limits of its own that do, unless the file says otherwise.

use std::collections::{BTreeMap, BTreeSet};

use super::export::AccountChanges;
use super::layout::{Account, UNLIMITED};
use super::limit::{Limit, property_of, qos_names};
use super::{AccountTree, OrgError, PropertyId, Value, some_of};
use crate::slurm::state::{Accounts, Association, AssociationLimits, Holder, Word};

/// The most that could run through all of `paths` at once. Each leads up a tree to the same top,
/// which it leaves out, and an account that several share counts once.
pub fn together<K: Copy + Ord>(paths: &[Vec<K>], cap: impl Fn(K) -> Option<u64>) -> u64 {
    // By depth and account: the account above it, and what reaches it from below.
    let mut flows = BTreeMap::new();
    for path in paths {
        if path.iter().all(|&account| cap(account).is_none()) {
            return UNLIMITED;
        }
        for (up, &account) in path.iter().enumerate() {
            let flow = flows.entry((path.len() - up, account)).or_insert((path.get(up + 1), 0));
            flow.1 = if up == 0 { UNLIMITED } else { flow.1 };
        }
    }
    let mut total = 0;
    while let Some(((depth, account), (above, flow))) = flows.pop_last() {
        let above = above.and_then(|&above| flows.get_mut(&(depth - 1, above)));
        let sum: &mut u64 = above.map_or(&mut total, |it| &mut it.1);
        *sum = sum.saturating_add(flow.min(cap(account).unwrap_or(UNLIMITED)));
    }
    total
}

/// Of one limit.
struct Bounds<T> {
    /// What the account has if it sets nothing.
    inherited: T,
    /// What the parents allow between them.
    most: T,
    /// What it gets where nobody has chosen.
    usual: T,
}

/// What the parents of a hoisted account allow it, by the limits that the plan leaves them with.
pub struct Allowance<'a> {
    layout: &'a AccountTree,
    account: &'a Account,
    /// Those of [`Association::caps`] that hoisting would change.
    caps: BTreeMap<(&'a str, &'a str), Bounds<u64>>,
    qos: Bounds<BTreeSet<Word>>,
    /// An account on the way whose limits are not all known.
    unread: Option<&'a Word>,
}

impl<'a> Allowance<'a> {
    pub fn new(
        layout: &'a AccountTree,
        account: &'a Account,
        top: &'a Word,
        end: &'a Accounts,
    ) -> Self {
        let kept: Vec<_> = end.lineage(top).collect();
        let is_passed = |name: &&Word| &***name != "root" && !kept.contains(name);
        let parents = || layout.of_parents(account.unit).map(|it| &layout.accounts[it].name);
        let paths: Vec<Vec<_>> =
            parents().map(|it| end.lineage(it).take_while(is_passed).collect()).collect();
        let all = paths.iter().flatten().chain(&kept);
        let own: BTreeMap<_, _> =
            all.filter_map(|&it| Some((it, end.account(it)?.caps()))).collect();
        let passed = paths.iter().flatten().filter_map(|it| own.get(it));
        let mut keys: BTreeSet<_> = passed.flat_map(BTreeMap::keys).copied().collect();
        // The file may hand down more of these than the accounts above allow.
        keys.extend([("MaxJobs", ""), ("MaxWall", "")]);
        let bounds = |key: (&'a str, &'a str)| {
            let cap = |name: &Word| own.get(name)?.get(&key).copied();
            if key.0.starts_with("Grp") {
                let most = together(&paths, cap);
                return Bounds { inherited: UNLIMITED, most, usual: most };
            }
            // Of a limit on each job or user, the nearest holds.
            let nearest = |path: &[&Word]| path.iter().find_map(|it| cap(it));
            let inherited = nearest(&kept).unwrap_or(UNLIMITED);
            let each = || paths.iter().map(|path| nearest(path).unwrap_or(inherited));
            let usual = each().filter(|&cap| cap > 0).min().unwrap_or(0);
            Bounds { inherited, most: each().max().unwrap_or(inherited), usual }
        };
        let caps = keys.into_iter().map(|key| (key, bounds(key)));
        let lists: Vec<_> =
            parents().map(|it| end.in_force(it).qos).filter(|it| !it.is_empty()).collect();
        let shared = lists.iter().cloned().reduce(|a, b| &a & &b).filter(|it| !it.is_empty());
        let qos = Bounds {
            inherited: end.in_force(top).qos,
            most: lists.iter().flatten().cloned().collect(),
            usual: shared.or(lists.first().cloned()).unwrap_or_default(),
        };
        let is_unread = |name: &&Word| end.unread.contains(&Holder::account((*name).clone()));
        let unread = paths.iter().flatten().copied().find(is_unread);
        Self {
            layout,
            account,
            caps: caps.filter(|(_, it)| it.usual != UNLIMITED).collect(),
            qos,
            unread,
        }
    }

    /// The limits of an account that had none.
    pub fn usual(&self) -> AssociationLimits {
        let mut usual = Association::default();
        self.caps.iter().for_each(|(&key, bounds)| usual.set_cap(key, bounds.usual));
        usual.limits.with_qos_of(&self.usual_qos())
    }

    fn usual_qos(&self) -> AssociationLimits {
        let Bounds { inherited, usual, .. } = &self.qos;
        let qos_removed = if usual.is_empty() { inherited.clone() } else { BTreeSet::new() };
        AssociationLimits { qos: usual.clone(), qos_removed, ..AssociationLimits::default() }
    }

    /// The unit's settled value for a limit, and its property.
    fn value(&self, limit: Option<Limit>) -> Option<(&Value, PropertyId)> {
        let (org, unit) = (&self.layout.org, self.account.unit);
        let (property, _) = self.layout.limits.iter().find(|it| Some(&it.1) == limit.as_ref())?;
        Some((org.value(unit, *property)?, *property))
    }

    /// Brings `wanted` within the allowance, and says what that took.
    pub fn bind(
        &self,
        wanted: &mut Association,
        found: Option<&Association>,
        comparison: &mut AccountChanges,
    ) -> Result<Option<String>, OrgError> {
        let (org, unit, before) = (&self.layout.org, self.account.unit, wanted.clone());
        let (own, mut escaped) = (before.caps(), BTreeSet::new());
        for (&key, &Bounds { inherited, most, usual }) in &self.caps {
            let limit = match key {
                ("GrpTRES", resource) => Limit::of(&property_of(resource)),
                ("MaxJobs", _) => Some(Limit::MaxJobs),
                ("MaxWall", _) => Some(Limit::MaxWall),
                _ => None,
            };
            // A policy chooses among the parents' limits on jobs, but it cannot make resources.
            let property = self.value(limit.clone()).map(|it| it.1);
            let is_chosen = property.is_some_and(|it| match key.0 {
                "GrpTRES" => org.stated(unit, it).is_some(),
                _ => org.is_chosen(unit, it),
            });
            let own = own.get(&key).copied().or(property.map(|_| inherited));
            if limit.is_none() && found.is_some() {
                escaped.extend((own.unwrap_or(inherited) > most).then_some(key.0));
            } else if !is_chosen && own.map_or(usual != inherited, |own| own > most) {
                wanted.set_cap(key, usual);
            }
        }
        let Bounds { inherited, most, usual } = &self.qos;
        let is_listed = |it: &(&Value, _)| qos_names(it.0).is_ok_and(|names| !names.is_empty());
        let has = wanted
            .limits
            .under(&AssociationLimits { qos: inherited.clone(), ..AssociationLimits::default() })
            .qos;
        let instead = match self.value(Some(Limit::Qos)).filter(is_listed) {
            Some((_, it)) if org.is_chosen(unit, it) || most.is_empty() => None,
            Some(_) if has.is_subset(most) && !has.is_empty() => None,
            Some(_) if !has.is_disjoint(most) => {
                Some(AssociationLimits { qos: &has & most, ..AssociationLimits::default() })
            }
            Some(_) => Some(self.usual_qos()),
            None if wanted.limits.qos_text().is_empty() => {
                (usual != inherited).then(|| self.usual_qos())
            }
            None => (!has.is_subset(most)).then(|| self.usual_qos()),
        };
        if let Some(instead) = instead {
            wanted.limits = wanted.limits.with_qos_of(&instead);
        }
        let escape = match self.unread {
            Some(name) => Some(format!("the limits of {name}, which Kilter cannot read")),
            None => (!escaped.is_empty()).then(|| {
                format!(
                    "its parents' {}, which Kilter sets only on a new account",
                    some_of(escaped)
                )
            }),
        };
        if let Some(escape) = escape {
            let text = format!(
                "not held to {escape}; set its own with sacctmgr, or give it export = \"split\""
            );
            if found.is_none_or(|found| found.parent != wanted.parent) {
                return Err(self
                    .layout
                    .refuse(&(self.account.unit, format!("if hoisted, it is {text}"))));
            }
            comparison.advise(self.account, format!("It is {text}."));
            comparison.is_incomplete = true;
        }
        let added = wanted.others.iter().filter(|(name, _)| !before.others.contains_key(*name));
        let mut changes = wanted.limits.changes(&before.limits);
        changes.extend(added.map(|(name, value)| format!("{name}={value}")));
        Ok((!changes.is_empty()).then(|| format!("Its parents allow it {}.", changes.join(" "))))
    }
}
