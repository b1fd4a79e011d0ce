//! The tree of accounts that stands for an organization in Slurm, where each has one parent.

use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::hoist::together;
pub use super::limit::{LIMIT_NAMES, Limit};
use super::limit::{qos_names, word};
use super::{OrgError, Organization, PropertyId, UnitId, Value};
use crate::slurm::state::Word;

/// Splitting doubles the accounts at every stacked diamond.
const ACCOUNTS_PER_UNIT: usize = 64;
/// Accounts times the properties that are limits.
const AMOUNT_LIMIT: usize = 10_000_000;
pub const UNLIMITED: u64 = u64::MAX;

/// What becomes of a unit with several parents.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Export {
    /// One account, under the parents' common ancestor. The parents are not charged.
    #[default]
    Hoist,
    /// A sub-account under each parent, which is charged for what runs there.
    Split,
}

impl Export {
    pub const ALL: [Self; 2] = [Self::Hoist, Self::Split];

    pub fn name(self) -> &'static str {
        match self {
            Self::Hoist => "hoist",
            Self::Split => "split",
        }
    }
}

impl FromStr for Export {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Self::ALL.into_iter().find(|it| it.name() == name).ok_or("it is hoist or split")
    }
}

/// A unit's place in Slurm's tree. A unit that is split has several.
pub struct Account {
    pub name: Word,
    pub unit: UnitId,
    /// `None` at the top.
    pub parent: Option<usize>,
    depth: usize,
    /// What tells it from the unit's other accounts.
    suffix: String,
    /// Its part of each of [`AccountTree::limits`] that is an amount, in Slurm's units.
    pub amounts: Vec<Option<u64>>,
    /// The least of each amount here and above, and of what a hoisted unit's parents allow.
    pub binding: Vec<u64>,
}

/// An organization's accounts, found by unit or by name.
pub struct AccountTree {
    pub(super) org: Arc<Organization>,
    pub(super) limits: Vec<(PropertyId, Limit)>,
    /// Parents first.
    pub(super) accounts: Vec<Account>,
    pub(super) of_unit: Vec<Range<usize>>,
    pub(super) by_name: FxHashMap<Word, usize>,
}

/// Why a unit cannot go into Slurm.
pub(super) type ExportRefusal = (UnitId, String);

impl AccountTree {
    /// `export` is for the units that choose none themselves.
    pub fn new(org: Arc<Organization>, export: Export) -> Result<Self, OrgError> {
        Self::with(org, |own| own.unwrap_or(export))
    }

    /// As if every unit had chosen `export`.
    pub(super) fn forced(org: Arc<Organization>, export: Export) -> Result<Self, OrgError> {
        Self::with(org, |_| export)
    }

    fn with(
        org: Arc<Organization>,
        choose: impl Fn(Option<Export>) -> Export,
    ) -> Result<Self, OrgError> {
        if let Some(unfit) = org.findings_of_type().next() {
            return Err(OrgError::Refused(format!("{}: {}", unfit.place(&org), unfit.text(&org))));
        }
        let (layout, refusals) = Self::as_far_as_possible(org, choose);
        match refusals.first() {
            Some(first) => Err(layout.refuse(first)),
            None => Ok(layout),
        }
    }

    /// All that stands in the way of a plan, whatever Slurm holds.
    pub(super) fn refusals(org: &Arc<Organization>) -> Vec<ExportRefusal> {
        let (layout, mut refusals) =
            Self::as_far_as_possible(org.clone(), |own| own.unwrap_or(org.export));
        refusals.extend(layout.bad_names());
        refusals
    }

    pub(super) fn refuse(&self, (unit, why): &ExportRefusal) -> OrgError {
        OrgError::Refused(format!("{} ({}): {why}", self.org.name(*unit), self.org.place_of(*unit)))
    }

    /// The users and QOS that Slurm could not be told of.
    pub(super) fn bad_names(&self) -> impl Iterator<Item = ExportRefusal> {
        let qos = self.limits.iter().find(|(_, limit)| *limit == Limit::Qos).map(|it| it.0);
        self.org.units.iter().enumerate().filter_map(move |(id, unit)| {
            let stated = qos.iter().flat_map(|&it| [self.org.stated(id, it), self.org.set(id, it)]);
            let qos = stated.flatten().find_map(|it| qos_names(&it.value).err());
            Some((id, unit.users.iter().find_map(|user| word(user).err()).or(qos)?))
        })
    }

    /// A unit that is refused gets no account, nor do its descendants.
    fn as_far_as_possible(
        org: Arc<Organization>,
        choose: impl Fn(Option<Export>) -> Export,
    ) -> (Self, Vec<ExportRefusal>) {
        let limits = org.properties.iter().enumerate().filter_map(|(id, property)| {
            Some((id, Limit::of(&property.name).filter(|it| it.kinds().contains(&property.kind))?))
        });
        let mut layout = Self {
            limits: limits.collect(),
            of_unit: vec![0..0; org.units.len()],
            org: org.clone(),
            accounts: Vec::new(),
            by_name: FxHashMap::default(),
        };
        let mut refusals = Vec::new();
        for &unit in &org.order {
            if layout.accounts.len() * layout.limits.len() > AMOUNT_LIMIT {
                refusals.push((
                    unit,
                    format!("accounts times limits may be {AMOUNT_LIMIT} at the most"),
                ));
                break;
            }
            if org.units[unit].parents.iter().all(|&parent| !layout.of_unit[parent].is_empty()) {
                let refusal = layout.add(unit, choose(org.units[unit].export)).err();
                refusals.extend(refusal.map(|why| (unit, why)));
            }
        }
        (layout, refusals)
    }

    fn add(&mut self, unit: UnitId, export: Export) -> Result<(), String> {
        let (org, first) = (self.org.clone(), self.accounts.len());
        let parents = &org.units[unit].parents;
        let candidates: Vec<_> = self.of_parents(unit).map(Some).collect();
        let above: Vec<_> = match parents.len() {
            0 => vec![None],
            2.. if export == Export::Hoist => {
                Vec::from_iter(candidates.into_iter().reduce(|a, b| self.common(a, b)))
            }
            _ => candidates,
        };
        if above.len() > ACCOUNTS_PER_UNIT {
            return Err(format!(
                "it would need over {ACCOUNTS_PER_UNIT} accounts; give it export = \"hoist\""
            ));
        }
        let shares = self.shares(unit, &above)?;
        let own = &org.units[unit];
        let base = account_name(own.account.as_ref().unwrap_or(&own.name));
        for (nth, &parent) in above.iter().enumerate() {
            let over = parent.map(|parent| &self.accounts[parent]);
            let suffix = match over.filter(|_| above.len() > 1) {
                Some(over) if parents.len() > 1 => format!("-{}", over.name),
                Some(over) => over.suffix.clone(),
                None => String::new(),
            };
            let advice = "name another with account = \"NAME\"";
            let name: Word =
                format!("{base}{suffix}").parse().map_err(|why| format!("{why}; {advice}"))?;
            if let Some(&other) = self.by_name.get(&name) {
                let other = org.name(self.accounts[other].unit);
                return Err(format!("{other} has the account {name} too; {advice}"));
            }
            if &*name == "root" && parent.is_some() {
                return Err(format!("Slurm's root account can have no parent; {advice}"));
            }
            let amounts: Vec<_> = shares.iter().map(|shares| shares.get(nth).copied()).collect();
            let is_hoisted = parents.len() > above.len();
            let binding = amounts.iter().enumerate().map(|(limit, amount)| {
                let allowed =
                    if is_hoisted { self.allowed(unit, limit, parent) } else { UNLIMITED };
                amount.unwrap_or(UNLIMITED).min(self.binding(parent, limit)).min(allowed)
            });
            let (binding, depth) = (binding.collect(), over.map_or(0, |over| over.depth + 1));
            self.by_name.insert(name.clone(), self.accounts.len());
            self.accounts.push(Account { name, unit, parent, depth, suffix, amounts, binding });
        }
        self.of_unit[unit] = first..self.accounts.len();
        Ok(())
    }

    /// The accounts of a unit's parents.
    pub(super) fn of_parents(&self, unit: UnitId) -> impl Iterator<Item = usize> {
        self.org.units[unit].parents.iter().flat_map(|&parent| self.of_unit[parent].clone())
    }

    pub(super) fn is_hoisted(&self, account: usize) -> bool {
        let unit = self.accounts[account].unit;
        self.org.units[unit].parents.len() > self.of_unit[unit].len()
    }

    /// For each of a unit's parents' accounts, the way from it up to `top`, which is left out.
    pub(super) fn paths(&self, unit: UnitId, top: Option<usize>) -> Vec<Vec<usize>> {
        let path = |from| self.lineage(from).take_while(|&it| Some(it) != top).collect();
        self.of_parents(unit).map(path).collect()
    }

    pub(super) fn binding(&self, account: Option<usize>, nth: usize) -> u64 {
        account.map_or(UNLIMITED, |it| self.accounts[it].binding[nth])
    }

    /// The limit that an account is to have itself, as far as the file shows.
    pub(super) fn cap(&self, account: usize, nth: usize) -> Option<u64> {
        let Account { parent, amounts, binding, .. } = &self.accounts[account];
        Some(binding[nth]).filter(|&it| it < self.binding(*parent, nth)).or(amounts[nth])
    }

    /// How much of a resource the parents allow a unit that is hoisted to `top`.
    fn allowed(&self, unit: UnitId, nth: usize, top: Option<usize>) -> u64 {
        match &self.limits[nth] {
            (property, Limit::Resource(_)) if self.org.stated(unit, *property).is_none() => {
                together(&self.paths(unit, top), |it| self.cap(it, nth))
            }
            _ => UNLIMITED,
        }
    }

    /// The nearest account that is, or is above, both.
    fn common(&self, mut a: Option<usize>, mut b: Option<usize>) -> Option<usize> {
        while a != b {
            let (left, right) = (&self.accounts[a?], &self.accounts[b?]);
            if left.depth >= right.depth { a = left.parent } else { b = right.parent }
        }
        a
    }

    /// A unit's amount of a limit, in Slurm's units.
    fn total(
        &self,
        unit: UnitId,
        (property, limit): &(PropertyId, Limit),
    ) -> Result<Option<u64>, String> {
        let Some(amount) = self.org.value(unit, *property).and_then(Value::in_slurm_units) else {
            return Ok(None);
        };
        if amount < 0.0 {
            return Err(format!(
                "its {} is negative; for no limit write \"unlimited\"",
                self.org.properties[*property].name
            ));
        }
        // Slurm rounds seconds up to a minute. Any other fraction is more than was granted, but
        // to round a little down to nothing would stop all work.
        let whole = if *limit == Limit::MaxWall { (amount - 1e-6).ceil() } else { amount + 1e-6 };
        Ok(Some((whole as u64).max((amount > 0.0).into())))
    }

    /// For each limit, a unit's amount in each of its accounts, or nothing if it has none. What
    /// could be used in all at once is divided, so that together they allow the unit's and no more.
    fn shares(&self, unit: UnitId, above: &[Option<usize>]) -> Result<Vec<Vec<u64>>, String> {
        let totals = self.limits.iter().map(|limit| self.total(unit, limit));
        let totals: Vec<_> = totals.collect::<Result<_, _>>()?;
        // An account that lacks one vital thing can use nothing else, so the scarcest goes first.
        let is_vital = |nth: &usize| self.limits[*nth].1.is_vital();
        let has_room = |over: &Option<usize>| {
            (0..totals.len()).filter(is_vital).all(|nth| {
                self.binding(*over, nth) > 0
                    || self.limits[nth].1 == Limit::MaxJobs && totals[nth].is_some()
            })
        };
        let mut usable: Vec<_> = above.iter().map(has_room).collect();
        let mut order: Vec<_> =
            (0..totals.len()).filter_map(|nth| Some((nth, totals[nth]?))).collect();
        order.sort_by_key(|(nth, total)| (!is_vital(nth), *total));
        let mut shares = vec![Vec::new(); totals.len()];
        for (nth, total) in order {
            let is_divided = matches!(self.limits[nth].1, Limit::Resource(_) | Limit::MaxJobs);
            if !is_divided || total == UNLIMITED {
                shares[nth] = vec![total; above.len()];
                continue;
            }
            let rooms = above.iter().map(|over| self.binding(*over, nth).min(total));
            let mut weights: Vec<_> =
                rooms.zip(&usable).map(|(room, &it)| room * u64::from(it)).collect();
            if weights.iter().all(|&weight| weight == 0) {
                weights = usable.iter().map(|&it| it.into()).collect();
            }
            shares[nth] = divide(total, &weights);
            if is_vital(&nth) {
                usable.iter_mut().zip(&shares[nth]).for_each(|(it, &share)| *it &= share > 0);
            }
        }
        Ok(shares)
    }

    /// An account and those above it.
    pub(super) fn lineage(&self, account: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(account), |&account| self.accounts[account].parent)
    }
}

/// "Life Sciences" is `life-sciences`.
pub fn account_name(unit: &str) -> String {
    let words = unit.split(|c: char| c.is_whitespace() || "&,'()".contains(c));
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("-").to_lowercase()
}

/// Whole shares of `total` in proportion to `weights`, by largest remainder.
fn divide(total: u64, weights: &[u64]) -> Vec<u64> {
    let even = weights.iter().all(|&weight| weight == 0);
    let weights = weights.iter().map(|&weight| if even { 1 } else { u128::from(weight) });
    let sum: u128 = weights.clone().sum();
    let exact: Vec<_> = weights.map(|weight| weight * u128::from(total)).collect();
    let mut shares: Vec<_> = exact.iter().map(|exact| (exact / sum) as u64).collect();
    let mut order: Vec<_> = (0..shares.len()).collect();
    order.sort_by_key(|&at| std::cmp::Reverse(exact[at] % sum));
    let left = total - shares.iter().sum::<u64>();
    order.iter().take(left as usize).for_each(|&at| shares[at] += 1);
    shares
}
