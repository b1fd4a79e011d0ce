//! The limits of one account: what the file gives it, and what stays of Slurm's.

use std::collections::BTreeSet;

use super::export::AccountChanges;
use super::hoist::Allowance;
use super::layout::{Account, UNLIMITED};
use super::limit::{FAIRSHARE_PARENT, Limit, property_of, qos_names};
use super::shares::AccountShare;
use super::{AccountTree, OrgError, Pruning, some_of};
use crate::slurm::state::{Accounts, Association, AssociationLimits, Fairshare, Word};

/// An account cannot clear a limit that it inherits, so "unlimited" below one is a large number.
const MANY_JOBS: u32 = 1_000_000_000;
const TEN_YEARS: u32 = 3650 * 24 * 60;

impl AccountTree {
    /// Clears or names the limits that an account has in Slurm and its unit does not, and gives it
    /// its fairshare. `shares` are those without pruning and with it.
    pub(super) fn prune(
        &self,
        account: &Account,
        limits: &mut AssociationLimits,
        allowance: Option<&Allowance>,
        shares: [&AccountShare; 2],
        pruning: &Pruning,
        comparison: &mut AccountChanges,
    ) {
        let is_given = |name: &str| {
            let property = self.org.find_property(name);
            &*account.name == "root"
                || property.is_some_and(|it| self.org.resolved(account.unit, it).is_some())
        };
        // A hoisted account has these from its parents, so they are not left over.
        let usual = allowance.map(Allowance::usual).unwrap_or_default();
        let resources =
            limits.grp_tres.iter().filter(|(it, cap)| usual.grp_tres.get(*it) != Some(cap));
        let others = [
            ("max_jobs", limits.max_jobs.is_some() && limits.max_jobs != usual.max_jobs),
            (
                "max_wall",
                limits.max_wall_minutes.is_some()
                    && limits.max_wall_minutes != usual.max_wall_minutes,
            ),
            ("qos", !["", &usual.qos_text()].contains(&&*limits.qos_text())),
        ];
        let others = others.into_iter().filter(|(_, is_set)| *is_set).map(|it| it.0.to_owned());
        let names = resources.map(|(resource, _)| property_of(resource)).chain(others);
        let mut unknown: Vec<_> = names.filter(|name| !is_given(name)).collect();
        if shares[0].value != shares[1].value && limits.fairshare == shares[0].value {
            let is_parents = limits.fairshare == Fairshare::Parent;
            unknown.push(if is_parents { FAIRSHARE_PARENT } else { "fairshare" }.to_owned());
        }
        limits.fairshare = shares[usize::from(pruning.unlisted)].value;
        if let Some(fraction) = shares[usize::from(pruning.unlisted)].rounded {
            let text = format!(
                "Its fairshare {fraction} is rounded to {}, since the file does not give every \
                 account beside it one.",
                limits.fairshare
            );
            comparison.advise(account, text);
        }
        if pruning.unlisted {
            unknown.iter().filter_map(|it| Limit::of(it)).for_each(|it| clear(limits, &it));
        } else if !unknown.is_empty() {
            let unknown = some_of(unknown);
            let text =
                format!("The file gives it no {unknown}, so Slurm's stays. --prune clears it.");
            comparison.advise(account, text);
        }
    }

    /// Writes into `wanted` the limits that the file gives the account, but for its fairshare.
    pub(super) fn state(
        &self,
        at: usize,
        wanted: &mut Association,
        inherited: &AssociationLimits,
        slurm: &Accounts,
        comparison: &mut AccountChanges,
    ) -> Result<(), OrgError> {
        let (org, account, mut lacking) = (&self.org, &self.accounts[at], Vec::new());
        let is_in_place = slurm.account(&account.name).is_some_and(|it| it.parent == wanted.parent);
        let limits = &mut wanted.limits;
        for ((property, limit), amount) in self.limits.iter().zip(&account.amounts) {
            let name = &org.properties[*property].name;
            let Some(resolved) = org.resolved(account.unit, *property) else { continue };
            let mut leave_out = |why: &str| {
                comparison.advise(account, format!("Its {name} is not written: {why}."));
                comparison.is_incomplete = true;
            };
            let Some(value) = resolved.value() else {
                leave_out(&org.conflict(account.unit, *property).unwrap_or_default());
                continue;
            };
            let is_stated = org.stated(account.unit, *property).is_some();
            // A value that is only handed down may have passed a narrower `local` one. A hoisted
            // account is held to its parents by its allowance.
            let is_held = !self.is_hoisted(at) && !org.is_chosen(account.unit, *property);
            let amount = amount.filter(|&amount| amount != UNLIMITED);
            let maximum = |found: Option<u32>, inherited: Option<u32>, large: u32| {
                let amount = amount.map(|amount| amount.min(i32::MAX as u64) as u32);
                let most = inherited.filter(|_| is_held).unwrap_or(u32::MAX);
                let amount = amount.or(inherited.map(|_| large)).map(|it| it.min(most));
                own(amount, found, inherited, is_stated)
            };
            match (limit, amount) {
                (Limit::Resource(_), None) => clear(limits, limit),
                (Limit::Resource(name), Some(amount)) => {
                    let is_tracked = slurm.resources.contains(&name.to_lowercase());
                    if is_tracked
                        || slurm.resources.is_empty()
                        || limits.grp_tres.contains_key(name)
                    {
                        limits.grp_tres.insert(name.clone(), amount);
                    } else {
                        comparison.untracked.insert(name.clone());
                    }
                }
                (Limit::MaxJobs, _) => {
                    limits.max_jobs = maximum(limits.max_jobs, inherited.max_jobs, MANY_JOBS)
                }
                (Limit::MaxWall, _) => {
                    limits.max_wall_minutes =
                        maximum(limits.max_wall_minutes, inherited.max_wall_minutes, TEN_YEARS)
                }
                (Limit::Fairshare | Limit::FairshareParent, _) => continue,
                (Limit::Qos, _) => {
                    let refuse = |why| self.refuse(&(account.unit, why));
                    let mut wanted = qos_names(value).map_err(refuse)?;
                    let stays = limits.has_relative_qos() || wanted.is_empty();
                    let held = |list: &BTreeSet<Word>| match list & &inherited.qos {
                        _ if !is_held || list.is_empty() || inherited.qos.is_empty() => {
                            list.clone()
                        }
                        shared if shared.is_empty() => inherited.qos.clone(),
                        shared => shared,
                    };
                    if stays && limits.under(inherited).qos == held(&wanted) {
                        continue;
                    }
                    // To Slurm, no QOS means those of the parent.
                    if wanted.is_empty() {
                        leave_out("the list is empty");
                        continue;
                    }
                    let undefined = &wanted - &slurm.qos;
                    if !undefined.is_empty() && !slurm.qos.is_empty() {
                        comparison.undefined.extend(undefined.iter().cloned());
                        if is_in_place {
                            continue;
                        }
                        wanted = &wanted - &undefined;
                    }
                    if wanted.is_empty() {
                        let names = Vec::from_iter(undefined.iter().map(|it| &**it)).join(",");
                        return Err(refuse(format!(
                            "there is no QOS {names}; add it with `sacctmgr add qos {names}`"
                        )));
                    }
                    let qos =
                        own(held(&wanted), limits.qos.clone(), inherited.qos.clone(), is_stated);
                    *limits = limits
                        .with_qos_of(&AssociationLimits { qos, ..AssociationLimits::default() });
                }
            }
            let whole = value.in_slurm_units().filter(|&whole| whole > 0.0 && amount == Some(0));
            lacking.extend(whole.map(|whole| (whole, format!("{name} = {value}"))));
        }
        // For lack of the scarcest, it was given none of the others.
        if let Some((_, limit)) = lacking.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)) {
            let text = format!(
                "Its share of {limit} is 0, so no job that needs any will start in it. Raise the \
                 limit, or hoist the unit."
            );
            comparison.advise(account, text);
        }
        Ok(())
    }

    /// Slurm refuses the jobs of an account that inherits a default QOS which it may not use. A
    /// new account then gets a parent's, or else the first that it has.
    pub(super) fn choose_default_qos(
        &self,
        account: &Account,
        wanted: &mut Association,
        inherited: &AssociationLimits,
        end: &Accounts,
    ) -> Option<String> {
        let allowed: BTreeSet<Word> = wanted.limits.under(inherited).qos;
        let usual =
            end.default_qos(wanted.parent.as_ref().filter(|_| allowed != inherited.qos)?)?;
        if allowed.contains(&**usual) {
            return None;
        }
        let of_parents = self.of_parents(account.unit).map(|it| &self.accounts[it].name);
        let mut defaults = of_parents.filter_map(|it| allowed.get(&**end.default_qos(it)?));
        let default = defaults.next().or(allowed.first())?;
        let note = format!("It may not use {usual}, so its default QOS is {default}.");
        wanted.others.insert("DefaultQOS".to_owned(), default.to_string());
        Some(note)
    }
}

/// What an account must set itself to have `wanted`. Nothing, where it would inherit just that.
fn own<T: Default + PartialEq>(wanted: T, found: T, inherited: T, is_stated: bool) -> T {
    if wanted == inherited && wanted != found && !is_stated { T::default() } else { wanted }
}

fn clear(limits: &mut AssociationLimits, limit: &Limit) {
    match limit {
        Limit::Resource(name) => drop(limits.grp_tres.remove(name)),
        Limit::MaxJobs => limits.max_jobs = None,
        Limit::MaxWall => limits.max_wall_minutes = None,
        Limit::Qos => *limits = limits.with_qos_of(&AssociationLimits::default()),
        Limit::Fairshare | Limit::FairshareParent => {}
    }
}
