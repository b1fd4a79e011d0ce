//! What must change in Slurm's accounts for them to be the organization's.

use std::collections::{BTreeMap, BTreeSet};

use super::layout::{Account, FAIRSHARE_PARENT, Limit, UNLIMITED, property_of};
use super::{Export, Layout, OrgError, UnitId, Value, some_of};
use crate::model::queue::{Accounts, Association, Fairshare, Holder, Limits, Word};

/// An account cannot clear a limit that it inherits, so "unlimited" below one is a large number.
const MANY_JOBS: u32 = 1_000_000_000;
const TEN_YEARS: u32 = 3650 * 24 * 60;

/// What the admin has asked to have deleted.
#[derive(Clone, Debug, Default)]
pub struct Pruning {
    /// In the file's accounts, the users and limits that it does not have; and the accounts that
    /// its units had under the other export.
    pub unlisted: bool,
    /// These accounts, with their users.
    pub accounts: Vec<String>,
}

#[derive(Default)]
pub struct Comparison {
    /// `None` is to be deleted.
    pub wanted: BTreeMap<Holder, Option<Association>>,
    /// Who is charged, and what else to know before changing an account.
    pub notes: BTreeMap<Holder, String>,
    /// What is left as it is, by subject.
    pub advice: Vec<(String, String)>,
    /// Some limit has no value that Slurm could be given.
    pub is_incomplete: bool,
    /// For each unit, how Slurm differs now.
    pub differences: BTreeMap<UnitId, Vec<String>>,
}

impl Layout {
    pub fn compare(&self, slurm: &Accounts, pruning: &Pruning) -> Result<Comparison, OrgError> {
        let mut comparison = Comparison::default();
        let doomed = self.doomed(slurm, pruning, &mut comparison)?;
        let root = word("root")?;
        // For each account, what Slurm will pass on to those below it.
        let mut passed: Vec<Limits> = Vec::new();
        for (at, account) in self.accounts.iter().enumerate() {
            let found = slurm.account(&account.name);
            // The file may describe one branch of a larger tree.
            let is_foreign =
                |name: &&Word| !self.by_name.contains_key(*name) && !doomed.contains(*name);
            let parent = match account.parent {
                Some(parent) => &self.accounts[parent].name,
                None => found.and_then(|it| it.parent.as_ref()).filter(is_foreign).unwrap_or(&root),
            };
            let inherited = match account.parent {
                Some(parent) => passed[parent].clone(),
                None if account.name == root => Limits::default(),
                None => (slurm.lineage(parent).filter_map(|name| slurm.account(name)))
                    .fold(Limits::default(), |own, above| inheriting(&own, &above.limits)),
            };
            let found_limits = found.map(|it| it.limits.clone()).unwrap_or_default();
            let limits =
                self.limits_for(account, found_limits, &inherited, pruning, &mut comparison)?;
            passed.push(inheriting(&limits, &inherited));
            let parent = Some(parent.clone()).filter(|_| account.name != root);
            let holder = Holder::account(account.name.clone());
            comparison.notes.extend(self.note(at).map(|note| (holder.clone(), note)));
            let wanted = Association { parent, limits, ..Association::default() };
            comparison.differ(account.unit, difference(&account.name, found, &wanted));
            comparison.wanted.insert(holder, Some(wanted));
            self.enrol(account, slurm, pruning, &mut comparison)?;
        }
        Ok(comparison)
    }

    /// Marks the accounts to delete, and their users.
    fn doomed(
        &self,
        slurm: &Accounts,
        pruning: &Pruning,
        comparison: &mut Comparison,
    ) -> Result<BTreeSet<Word>, OrgError> {
        let mut doomed = BTreeSet::new();
        for name in &pruning.accounts {
            let name = word(name)?;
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
            Export::ALL.into_iter().filter_map(|it| Layout::forced(self.org.clone(), it).ok());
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

    fn limits_for(
        &self,
        account: &Account,
        found: Limits,
        inherited: &Limits,
        pruning: &Pruning,
        comparison: &mut Comparison,
    ) -> Result<Limits, OrgError> {
        let (org, is_root) = (&self.org, &*account.name == "root");
        let subject = || format!("account {}", account.name);
        let mut limits = found.clone();
        let unknown = self.unstated(account.unit, &found);
        if !is_root && !unknown.is_empty() {
            match pruning.unlisted {
                true => unknown
                    .iter()
                    .filter_map(|it| Limit::of(it))
                    .for_each(|it| clear(&mut limits, &it)),
                false => {
                    let text = format!(
                        "The file gives it no {}, so Slurm's stays. --prune clears it.",
                        some_of(unknown)
                    );
                    comparison.advice.push((subject(), text));
                }
            }
        }
        for ((property, limit), amount) in self.limits.iter().zip(&account.amounts) {
            let (name, resolved) =
                (&org.properties[*property].name, org.resolved(account.unit, *property));
            let Some(resolved) = resolved else { continue };
            // To Slurm, no QOS means those of the parent.
            let is_usable = |value: &&Value| *limit != Limit::Qos || qos(value).next().is_some();
            let Some(value) = resolved.value().filter(is_usable) else {
                let why =
                    org.conflict(account.unit, *property).unwrap_or("the list is empty".to_owned());
                comparison.advice.push((subject(), format!("Its {name} is not written: {why}.")));
                comparison.is_incomplete = true;
                continue;
            };
            let is_stated = org.properties[*property].stated(account.unit).is_some();
            if *amount == Some(0) && value.in_slurm_units() >= Some(1.0) {
                let text = format!(
                    "Its share of {name} = {value} is 0, so no job that needs any will start in it. \
                     Raise the limit, or hoist the unit."
                );
                comparison.advice.push((subject(), text));
            }
            let amount = amount.filter(|&amount| amount != UNLIMITED);
            let maximum = |found, inherited: Option<u32>, large: u32| {
                let amount = amount.map(|amount| amount.min(u64::from(i32::MAX as u32)) as u32);
                own(amount.or(inherited.map(|_| large)), found, inherited, is_stated)
            };
            match limit {
                Limit::Resource(name) => match amount {
                    Some(amount) => drop(limits.grp_tres.insert(name.clone(), amount)),
                    None => clear(&mut limits, limit),
                },
                Limit::MaxJobs => {
                    limits.max_jobs = maximum(found.max_jobs, inherited.max_jobs, MANY_JOBS)
                }
                Limit::MaxWall => {
                    limits.max_wall_minutes =
                        maximum(found.max_wall_minutes, inherited.max_wall_minutes, TEN_YEARS)
                }
                // Slurm keeps the largest of its numbers to mean "parent".
                Limit::Fairshare => {
                    limits.fairshare = Fairshare::Shares(
                        amount.unwrap_or(UNLIMITED).min(i32::MAX as u64 - 1) as u32,
                    )
                }
                Limit::FairshareParent if *value == Value::Boolean(true) => {
                    limits.fairshare = Fairshare::Parent
                }
                Limit::FairshareParent => clear(&mut limits, limit),
                Limit::Qos => {
                    let wanted = qos(value).map(|name| word(&name)).collect::<Result<_, _>>()?;
                    limits.qos = own(wanted, found.qos.clone(), inherited.qos.clone(), is_stated);
                }
            }
        }
        Ok(limits)
    }

    /// The properties that an account has in Slurm, and its unit does not.
    fn unstated(&self, unit: UnitId, found: &Limits) -> Vec<String> {
        let has = |name: &str| {
            self.org.find_property(name).is_some_and(|it| self.org.resolved(unit, it).is_some())
        };
        let others = [
            (FAIRSHARE_PARENT, found.fairshare == Fairshare::Parent && !has("fairshare")),
            ("max_jobs", found.max_jobs.is_some()),
            ("max_wall", found.max_wall_minutes.is_some()),
            ("qos", !found.qos.is_empty()),
            ("fairshare", !matches!(found.fairshare, Fairshare::Shares(1) | Fairshare::Parent)),
        ];
        let others =
            others.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name.to_owned());
        let names = found.grp_tres.keys().map(|resource| property_of(resource)).chain(others);
        names.filter(|name| !has(name)).collect()
    }

    /// Adds the unit's users. Limits that Slurm has for single users are never changed.
    fn enrol(
        &self,
        account: &Account,
        slurm: &Accounts,
        pruning: &Pruning,
        comparison: &mut Comparison,
    ) -> Result<(), OrgError> {
        let users = self.org.units[account.unit].users.iter();
        let placed = |why| OrgError::Refused(format!("{}: {why}", self.org.place_of(account.unit)));
        let listed: BTreeSet<_> =
            users.map(|user| word(user)).collect::<Result<_, _>>().map_err(placed)?;
        let mut missing = listed.clone();
        let holder =
            |user: &Word| Holder { account: account.name.clone(), user: Some(user.clone()) };
        let found =
            slurm.associations.range(Holder::account(account.name.clone())..).map(|it| it.0);
        let found =
            found.take_while(|it| it.account == account.name).filter_map(|it| it.user.as_ref());
        let mut unlisted = Vec::new();
        for user in found {
            // With PreserveCaseUser, Slurm keeps a login's capitals.
            let name = word(user)?;
            missing.remove(&name);
            unlisted.extend((!listed.contains(&name) && &*account.name != "root").then_some(user));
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
            comparison.advice.push((format!("account {}", account.name), text));
        }
        Ok(())
    }

    fn note(&self, at: usize) -> Option<String> {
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
            if matches!(limit, Limit::Resource(_)) && amount > Some(account.binding[nth]) {
                let (name, binding) = (&org.properties[*property].name, account.binding[nth]);
                sentences.push(format!("An account above it allows only {name} = {binding}."));
            }
        }
        Some(sentences.join(" ")).filter(|note| !note.is_empty())
    }
}

impl Comparison {
    fn differ(&mut self, unit: UnitId, how: Option<String>) {
        if let Some(how) = how {
            self.differences.entry(unit).or_default().push(how);
        }
    }
}

/// Slurm keeps names in lower case.
fn word(name: &str) -> Result<Word, OrgError> {
    name.trim().to_lowercase().parse().map_err(|why| OrgError::Refused(format!("{why}")))
}

fn qos(value: &Value) -> impl Iterator<Item = String> {
    let list = super::Kind::List.read(value);
    list.iter().flat_map(Value::items).map(Value::to_string).collect::<Vec<_>>().into_iter()
}

/// What an account must set itself to have `wanted`. Nothing, where it would inherit just that.
fn own<T: Default + PartialEq>(wanted: T, found: T, inherited: T, is_stated: bool) -> T {
    if wanted == inherited && wanted != found && !is_stated { T::default() } else { wanted }
}

/// The limits that Slurm passes down, as an account with `own` has them.
fn inheriting(own: &Limits, above: &Limits) -> Limits {
    Limits {
        max_jobs: own.max_jobs.or(above.max_jobs),
        max_wall_minutes: own.max_wall_minutes.or(above.max_wall_minutes),
        qos: if own.qos.is_empty() { &above.qos } else { &own.qos }.clone(),
        ..Limits::default()
    }
}

fn clear(limits: &mut Limits, limit: &Limit) {
    match (limit, limits.fairshare) {
        (Limit::Resource(name), _) => drop(limits.grp_tres.remove(name)),
        (Limit::MaxJobs, _) => limits.max_jobs = None,
        (Limit::MaxWall, _) => limits.max_wall_minutes = None,
        (Limit::Qos, _) => limits.qos.clear(),
        (Limit::Fairshare, Fairshare::Shares(_)) | (Limit::FairshareParent, Fairshare::Parent) => {
            limits.fairshare = Fairshare::default()
        }
        (Limit::Fairshare | Limit::FairshareParent, _) => {}
    }
}

fn difference(name: &Word, found: Option<&Association>, wanted: &Association) -> Option<String> {
    match found {
        None => Some(format!("it has no account {name}")),
        Some(found) => (!found.matches(wanted)).then(|| format!("{name} has {found}")),
    }
}
