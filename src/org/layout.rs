//! The tree of accounts that stands for an organization in Slurm, where each has one parent.

use std::ops::Range;
use std::str::FromStr;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::{Kind, OrgError, Organization, PropertyId, UnitId};
use crate::model::queue::Word;

/// Splitting doubles the accounts at every stacked diamond.
const ACCOUNTS_PER_UNIT: usize = 64;
pub const UNLIMITED: u64 = u64::MAX;
pub const FAIRSHARE_PARENT: &str = "fairshare_parent";
const RESOURCES: [(&str, &str); 4] =
    [("cpus", "cpu"), ("memory", "mem"), ("gpus", "gres/gpu"), ("nodes", "node")];

pub const LIMIT_NAMES: [&str; 8] =
    ["cpus", "memory", "gpus", "nodes", "max_jobs", "max_wall", "fairshare", "qos"];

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

/// What a property means to Slurm.
#[derive(Clone, Debug, PartialEq)]
pub enum Limit {
    /// One entry of GrpTRES.
    Resource(Word),
    MaxJobs,
    MaxWall,
    Fairshare,
    FairshareParent,
    Qos,
}

impl Limit {
    pub fn of(property: &str) -> Option<Self> {
        Some(match property {
            "max_jobs" => Self::MaxJobs,
            "max_wall" => Self::MaxWall,
            "fairshare" => Self::Fairshare,
            FAIRSHARE_PARENT => Self::FairshareParent,
            "qos" => Self::Qos,
            _ => {
                let named = RESOURCES.iter().find(|(name, _)| *name == property).map(|it| it.1);
                Self::Resource(named.or(property.strip_prefix("tres."))?.parse().ok()?)
            }
        })
    }

    /// The limit from which a name differs only in case and punctuation, as `MaxJobs` does.
    pub fn meant_by(name: &str) -> Option<&'static str> {
        let letters = |name: &str| name.replace(['_', '-', ' '], "").to_lowercase();
        LIMIT_NAMES.into_iter().find(|limit| *limit != name && letters(limit) == letters(name))
    }

    pub fn kinds(&self) -> &'static [Kind] {
        match self {
            Self::Resource(name) if &**name == "mem" => &[Kind::Size, Kind::Number],
            Self::Resource(_) | Self::MaxJobs | Self::Fairshare => &[Kind::Number],
            Self::MaxWall => &[Kind::Duration, Kind::Number],
            Self::FairshareParent => &[Kind::Boolean],
            Self::Qos => &[Kind::List, Kind::Text],
        }
    }
}

pub fn property_of(resource: &str) -> String {
    let named = RESOURCES.iter().find(|(_, name)| *name == resource);
    named.map_or_else(|| format!("tres.{resource}"), |(property, _)| (*property).to_owned())
}

pub struct Account {
    pub name: Word,
    pub unit: UnitId,
    /// `None` at the top.
    pub parent: Option<usize>,
    depth: usize,
    /// What tells it from the unit's other accounts.
    suffix: String,
    /// Its part of each of [`Layout::limits`] that is an amount, in Slurm's units.
    pub amounts: Vec<Option<u64>>,
    /// The least of each amount here and above.
    pub binding: Vec<u64>,
}

pub struct Layout {
    pub(super) org: Arc<Organization>,
    pub(super) limits: Vec<(PropertyId, Limit)>,
    /// Parents first.
    pub(super) accounts: Vec<Account>,
    pub(super) of_unit: Vec<Range<usize>>,
    pub(super) by_name: FxHashMap<Word, usize>,
}

impl Layout {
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
        let mut layout = Self {
            limits: limits(&org)?,
            of_unit: vec![0..0; org.units.len()],
            org: org.clone(),
            accounts: Vec::new(),
            by_name: FxHashMap::default(),
        };
        for &unit in &org.order {
            layout.add(unit, choose(org.units[unit].export)).map_err(|why| {
                OrgError::Refused(format!("{} ({}): {why}", org.name(unit), org.place_of(unit)))
            })?;
        }
        Ok(layout)
    }

    fn add(&mut self, unit: UnitId, export: Export) -> Result<(), String> {
        let (org, first) = (self.org.clone(), self.accounts.len());
        let parents = &org.units[unit].parents;
        let candidates = parents.iter().flat_map(|&parent| self.of_unit[parent].clone()).map(Some);
        let above: Vec<_> = match parents.len() {
            0 => vec![None],
            2.. if export == Export::Hoist => {
                Vec::from_iter(candidates.reduce(|a, b| self.common(a, b)))
            }
            _ => candidates.collect(),
        };
        if above.len() > ACCOUNTS_PER_UNIT {
            return Err(format!(
                "it would need over {ACCOUNTS_PER_UNIT} accounts; give it export = \"hoist\""
            ));
        }
        let shares = self.limits.iter().enumerate().map(|(nth, _)| self.shares(unit, nth, &above));
        let shares: Vec<_> = shares.collect::<Result<_, _>>()?;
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
            if let Some(other) = self.by_name.insert(name.clone(), self.accounts.len()) {
                let other = org.name(self.accounts[other].unit);
                return Err(format!("{other} has the account {name} too; {advice}"));
            }
            if &*name == "root" && parent.is_some() {
                return Err(format!("Slurm's root account can have no parent; {advice}"));
            }
            let amounts: Vec<_> = shares.iter().map(|shares| shares.get(nth).copied()).collect();
            let binding = amounts.iter().enumerate().map(|(limit, amount)| {
                amount.unwrap_or(UNLIMITED).min(over.map_or(UNLIMITED, |over| over.binding[limit]))
            });
            let (binding, depth) = (binding.collect(), over.map_or(0, |over| over.depth + 1));
            self.accounts.push(Account { name, unit, parent, depth, suffix, amounts, binding });
        }
        self.of_unit[unit] = first..self.accounts.len();
        Ok(())
    }

    /// The nearest account that is, or is above, both.
    fn common(&self, mut a: Option<usize>, mut b: Option<usize>) -> Option<usize> {
        while a != b {
            let (left, right) = (&self.accounts[a?], &self.accounts[b?]);
            if left.depth >= right.depth { a = left.parent } else { b = right.parent }
        }
        a
    }

    /// A unit's amount for each of its accounts, or nothing if it has none. What could be used in
    /// all of them at once is divided, so that together they allow the unit's limit and no more.
    fn shares(
        &self,
        unit: UnitId,
        nth: usize,
        above: &[Option<usize>],
    ) -> Result<Vec<u64>, String> {
        let (property, limit) = &self.limits[nth];
        let Some(amount) = self.org.value(unit, *property).and_then(|it| it.in_slurm_units())
        else {
            return Ok(Vec::new());
        };
        if amount < 0.0 {
            return Err(format!(
                "its {} is negative; for no limit write \"unlimited\"",
                self.org.properties[*property].name
            ));
        }
        // Slurm rounds seconds up to a minute. Any other fraction is more than was granted.
        let total =
            if *limit == Limit::MaxWall { (amount - 1e-6).ceil() } else { amount + 1e-6 } as u64;
        let room = |over: &Option<usize>| {
            over.map_or(total, |it| self.accounts[it].binding[nth].min(total))
        };
        Ok(match limit {
            Limit::Resource(_) | Limit::MaxJobs if total != UNLIMITED => {
                divide(total, &above.iter().map(room).collect::<Vec<_>>())
            }
            _ => vec![total; above.len()],
        })
    }

    /// An account and those above it.
    pub(super) fn lineage(&self, account: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(account), |&account| self.accounts[account].parent)
    }
}

fn limits(org: &Organization) -> Result<Vec<(PropertyId, Limit)>, OrgError> {
    let mut limits = Vec::new();
    for (id, property) in org.properties.iter().enumerate() {
        let Some(limit) = Limit::of(&property.name) else { continue };
        if let Some(first) =
            property.statements.first().filter(|_| !limit.kinds().contains(&property.kind))
        {
            let (name, wanted) = (&property.name, limit.kinds()[0].noun());
            let message =
                format!("Slurm needs `{name}` to be {wanted}, not {}", property.kind.noun());
            return Err(org.file.error(first.at..first.at + 1, &message, "").into());
        }
        limits.push((id, limit));
    }
    Ok(limits)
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
