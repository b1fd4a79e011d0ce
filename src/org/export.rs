//! What must change in Slurm's accounts for them to be the organization's.

use std::collections::{BTreeMap, BTreeSet};

use super::hoist::Allowance;
use super::layout::{Account, UNLIMITED};
use super::limit::{Limit, property_of, word};
use super::{AccountTree, Export, OrgError, UnitId, some_of};
use crate::slurm::state::{Accounts, Association, AssociationLimits, Holder, Word};

/// What the admin has asked to have deleted.
#[derive(Clone, Debug, Default)]
pub struct Pruning {
    /// In the file's accounts, the users and limits that it does not have; and the accounts that
    /// its units had under the other export.
    pub unlisted: bool,
    /// These accounts, with their users.
    pub accounts: Vec<String>,
}

/// The associations to add, change or delete, and what is left to a person.
#[derive(Default)]
pub struct AccountChanges {
    /// `None` is to be deleted.
    pub wanted: BTreeMap<Holder, Option<Association>>,
    /// Who is charged, and what else to know before changing an account.
    pub notes: BTreeMap<Holder, String>,
    /// What is left as it is, by subject.
    pub advice: Vec<(String, String)>,
    /// Some limit cannot be written as the file has it.
    pub is_incomplete: bool,
    /// For each unit, how Slurm differs now.
    pub differences: BTreeMap<UnitId, Vec<String>>,
    /// What the file names and Slurm lacks.
    pub(super) untracked: BTreeSet<Word>,
    pub(super) undefined: BTreeSet<Word>,
}

impl AccountTree {
    pub fn compare(&self, slurm: &Accounts, pruning: &Pruning) -> Result<AccountChanges, OrgError> {
        if let Some(refusal) = self.bad_names().next() {
            return Err(self.refuse(&refusal));
        }
        let mut comparison = AccountChanges::default();
        let doomed = self.doomed(slurm, pruning, &mut comparison)?;
        let root = word("root").map_err(OrgError::Refused)?;
        // The file may describe one branch of a larger tree.
        let is_foreign = |name: &Word| !self.by_name.contains_key(name) && !doomed.contains(name);
        let parents = self.accounts.iter().map(|account| match account.parent {
            Some(parent) => Some(&self.accounts[parent].name),
            None if account.name == root => None,
            None => (slurm.account(&account.name).and_then(|it| it.parent.as_ref()))
                .filter(|it| is_foreign(it))
                .or(Some(&root)),
        });
        let parents: Vec<_> = parents.collect();
        let [kept, pruned] =
            [false, true].map(|prune| self.fairshares(slurm, &parents, is_foreign, prune));
        // Slurm as the plan leaves it, and for each account what it will pass on to those below.
        let (mut end, mut passed) = (slurm.clone(), Vec::<AssociationLimits>::new());
        for (at, account) in self.accounts.iter().enumerate() {
            let (holder, found) =
                (Holder::account(account.name.clone()), slurm.account(&account.name));
            let inherited = match account.parent {
                Some(parent) => passed[parent].clone(),
                None => parents[at].map(|parent| end.in_force(parent)).unwrap_or_default(),
            };
            let mut wanted =
                Association { parent: parents[at].cloned(), ..found.cloned().unwrap_or_default() };
            let allowance = parents[at]
                .filter(|_| self.is_hoisted(at))
                .map(|top| Allowance::new(self, account, top, &end));
            let shares = [&kept[at], &pruned[at]];
            let mut notes = self.notes(at);
            self.prune(
                account,
                &mut wanted.limits,
                allowance.as_ref(),
                shares,
                pruning,
                &mut comparison,
            );
            notes.extend(shares[usize::from(pruning.unlisted)].note(found));
            self.state(at, &mut wanted, &inherited, slurm, &mut comparison)?;
            if let Some(allowance) = allowance {
                notes.extend(allowance.bind(&mut wanted, found, &mut comparison)?);
            }
            if found.is_none() {
                notes.extend(self.choose_default_qos(account, &mut wanted, &inherited, &end));
            }
            comparison.differ(account.unit, difference(&account.name, found, &wanted));
            if let Some(found) = found.filter(|_| slurm.unread.contains(&holder)) {
                comparison.is_incomplete |= found.limits != wanted.limits;
                wanted = found.clone();
            }
            passed.push(wanted.limits.under(&inherited));
            end.set(holder.clone(), Some(wanted.clone()));
            comparison.notes.extend((!notes.is_empty()).then(|| (holder.clone(), notes.join(" "))));
            comparison.wanted.insert(holder, Some(wanted));
            self.enrol(account, slurm, pruning, &mut comparison);
        }
        self.advise_on_slurm(slurm, &mut comparison);
        Ok(comparison)
    }

    /// What holds for the whole plan comes first.
    fn advise_on_slurm(&self, slurm: &Accounts, comparison: &mut AccountChanges) {
        let commas =
            |names: &BTreeSet<Word>| Vec::from_iter(names.iter().map(|it| &**it)).join(",");
        let (untracked, undefined) = (&comparison.untracked, &comparison.undefined);
        let mut texts = Vec::new();
        if !untracked.is_empty() {
            texts.push(format!(
                "No limit on {} is written. Add {} to AccountingStorageTRES in slurm.conf, restart \
                 slurmctld, and plan again.",
                some_of(untracked.iter().map(|it| property_of(it))),
                commas(untracked)
            ));
        }
        if !undefined.is_empty() {
            texts.push(format!(
                "There is no QOS {}, so new and moved accounts go without and the others keep \
                 their lists. Run `sacctmgr add qos {}`, and plan again.",
                some_of(undefined),
                commas(undefined)
            ));
        }
        comparison.is_incomplete |= !texts.is_empty();
        let is_cap = |(_, limit): &(_, Limit)| {
            matches!(limit, Limit::Resource(_) | Limit::MaxJobs | Limit::MaxWall)
        };
        if slurm.ignores_limits && self.limits.iter().any(is_cap) {
            texts.push(
                "It enforces none of these limits until AccountingStorageEnforce has `limits`."
                    .into(),
            );
        }
        texts.extend(slurm.warnings.iter().map(|it| format!("Warning: {it}.")));
        comparison.advice.splice(..0, texts.into_iter().map(|text| ("Slurm".to_owned(), text)));
    }

    /// Marks the accounts to delete, and their users.
    fn doomed(
        &self,
        slurm: &Accounts,
        pruning: &Pruning,
        comparison: &mut AccountChanges,
    ) -> Result<BTreeSet<Word>, OrgError> {
        let mut doomed = BTreeSet::new();
        for name in &pruning.accounts {
            let name = word(name).map_err(OrgError::Refused)?;
            let why = match slurm.account(&name) {
                None => "Slurm has no such account",
                Some(_) if &*name == "root" => "it is Slurm's own",
                Some(_) if self.by_name.contains_key(&name) => {
                    "take its unit out of the file first"
                }
                Some(_) => {
                    doomed.insert(name);
                    continue;
                }
            };
            return Err(OrgError::Refused(format!("cannot delete {name}: {why}")));
        }
        // An export that is impossible can have left nothing behind.
        let others =
            Export::ALL.into_iter().filter_map(|it| AccountTree::forced(self.org.clone(), it).ok());
        let names = others.flat_map(|other| other.accounts).map(|it| (it.name, it.unit));
        let left = names
            .filter(|(name, _)| !self.by_name.contains_key(name) && slurm.account(name).is_some());
        for (name, unit) in left.collect::<BTreeMap<_, _>>() {
            if pruning.unlisted || doomed.contains(&name) {
                doomed.insert(name);
                continue;
            }
            let text = format!(
                "It is {}'s under the other export, and its jobs do not count against the new \
                 limits. --prune deletes it.",
                self.org.name(unit)
            );
            comparison.advice.push((format!("account {name}"), text));
            comparison.differ(unit, Some(format!("it still has the account {name}")));
        }
        let holders = slurm.associations.keys().filter(|holder| doomed.contains(&holder.account));
        comparison.wanted.extend(holders.map(|holder| (holder.clone(), None)));
        Ok(doomed)
    }

    /// Adds the unit's users. Limits that Slurm has for single users are never changed.
    fn enrol(
        &self,
        account: &Account,
        slurm: &Accounts,
        pruning: &Pruning,
        comparison: &mut AccountChanges,
    ) {
        let users = self.org.units[account.unit].users.iter();
        let listed: BTreeSet<_> = users.filter_map(|user| word(user).ok()).collect();
        let mut missing = listed.clone();
        let holder =
            |user: &Word| Holder { account: account.name.clone(), user: Some(user.clone()) };
        let mut unlisted = Vec::new();
        for (found, _) in slurm.users(&account.name) {
            // With PreserveCaseUser, Slurm keeps a login's capitals.
            let Some(name) = found.user.as_ref().and_then(|user| word(user).ok()) else { continue };
            missing.remove(&name);
            let stays =
                listed.contains(&name) || &*account.name == "root" || slurm.unread.contains(found);
            unlisted.extend(found.user.as_ref().filter(|_| !stays));
        }
        comparison
            .wanted
            .extend(missing.iter().map(|user| (holder(user), Some(Association::default()))));
        if !missing.is_empty() && slurm.account(&account.name).is_some() {
            comparison.differ(
                account.unit,
                Some(format!("{} lacks {}", account.name, some_of(&missing))),
            );
        }
        if pruning.unlisted {
            comparison.wanted.extend(unlisted.into_iter().map(|user| (holder(user), None)));
        } else if !unlisted.is_empty() {
            let text =
                format!("The file does not list {}. --prune takes them out.", some_of(unlisted));
            comparison.advise(account, text);
        }
    }

    fn notes(&self, at: usize) -> Vec<String> {
        let (org, account) = (&self.org, &self.accounts[at]);
        let (unit, parents) = (org.name(account.unit), &org.units[account.unit].parents);
        let above = account.parent.map(|parent| &self.accounts[parent]);
        let charged = above.map_or("root", |above| &above.name);
        let siblings = self.of_unit[account.unit].clone().map(|it| &self.accounts[it].name);
        let mut sentences = Vec::new();
        if siblings.len() > 1 {
            sentences.push(format!(
                "Split: jobs here are charged to {charged}. {unit}'s limits are divided among {}.",
                some_of(siblings)
            ));
        } else if parents.len() > 1 {
            let spared =
                parents.iter().copied().filter(|&it| above.is_none_or(|above| above.unit != it));
            sentences.push(format!(
                "Hoisted: {unit}'s jobs are charged to {charged}, not to {}.",
                org.names(spared)
            ));
        }
        for (nth, (property, limit)) in self.limits.iter().enumerate() {
            let amount = account.amounts[nth].filter(|&amount| amount != UNLIMITED);
            let binding = self.binding(account.parent, nth);
            if matches!(limit, Limit::Resource(_)) && amount > Some(binding) {
                let name = &org.properties[*property].name;
                sentences.push(format!("An account above it allows only {name} = {binding}."));
            }
        }
        sentences
    }
}

impl AccountChanges {
    pub(super) fn advise(&mut self, account: &Account, text: String) {
        self.advice.push((format!("account {}", account.name), text));
    }

    fn differ(&mut self, unit: UnitId, how: Option<String>) {
        if let Some(how) = how {
            self.differences.entry(unit).or_default().push(how);
        }
    }
}

fn difference(name: &Word, found: Option<&Association>, wanted: &Association) -> Option<String> {
    match found {
        None => Some(format!("it has no account {name}")),
        Some(found) => (!found.matches(wanted)).then(|| format!("{name} has {found}")),
    }
}
