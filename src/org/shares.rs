//! Fairshare. A share means something only beside those of the other accounts under one parent.

use std::collections::BTreeMap;

use super::limit::FAIRSHARE_PARENT;
use super::{AccountTree, Value};
use crate::slurm::state::{Accounts, Association, Fairshare, Holder, Word};

/// Slurm keeps the next number to mean "parent".
const MOST: f64 = (i32::MAX - 1) as f64;

/// The fairshare that an account is to have in Slurm.
#[derive(Clone, Default)]
pub struct AccountShare {
    pub value: Fairshare,
    /// Where it comes from, if neither the file nor Slurm has that number.
    why: Option<String>,
    /// The fraction that the file gives, if it had to be rounded.
    pub rounded: Option<f64>,
}

impl AccountShare {
    fn of(amount: f64, why: Option<String>) -> Self {
        let whole = amount.round().clamp(if amount > 0.0 { 1.0 } else { 0.0 }, MOST);
        Self { value: Fairshare::Shares(whole as u32), why, rounded: None }
    }

    /// For an account that is to be given it.
    pub fn note(&self, found: Option<&Association>) -> Option<String> {
        let before = found.map(|it| it.limits.fairshare).unwrap_or_default();
        self.why.clone().filter(|_| self.value != before)
    }
}

fn amount(share: Fairshare) -> Option<f64> {
    if let Fairshare::Shares(shares) = share { Some(shares.into()) } else { None }
}

/// The least power of ten that brings each amount within a hundredth of a whole number.
fn scale(amounts: &[f64]) -> f64 {
    let is_whole = |amount: f64| (amount - amount.round()).abs() <= amount / 100.0;
    let largest = amounts.iter().copied().fold(1.0, f64::max);
    let mut scale = 1.0;
    while largest * scale * 10.0 <= MOST && !amounts.iter().all(|amount| is_whole(amount * scale)) {
        scale *= 10.0;
    }
    scale
}

impl AccountTree {
    /// Each account's share once it is under its one of `parents`. One that has none from the file
    /// or from Slurm would get 1, which beside 20 and 40 is next to nothing.
    pub(super) fn fairshares(
        &self,
        slurm: &Accounts,
        parents: &[Option<&Word>],
        is_foreign: impl Fn(&Word) -> bool,
        prune: bool,
    ) -> Vec<AccountShare> {
        let resolved = |at: usize, name: &str| {
            self.org.resolved(self.accounts[at].unit, self.org.find_property(name)?)
        };
        let stated = |at: usize| resolved(at, "fairshare")?.value().and_then(Value::amount);
        let mut families = BTreeMap::<_, (Vec<usize>, Vec<f64>)>::new();
        parents.iter().enumerate().for_each(|(at, &it)| families.entry(it).or_default().0.push(at));
        for (holder, other) in &slurm.associations {
            if holder.user.is_none() && is_foreign(&holder.account) {
                let (_, others) = families.entry(other.parent.as_ref()).or_default();
                others.extend(amount(other.limits.fairshare));
            }
        }
        let mut shares = vec![None; self.accounts.len()];
        // Under each parent, the middle share and the sum of them all.
        let mut beside = BTreeMap::new();
        for (parent, (members, mut amounts)) in families {
            // Scaling would change the worth of every share that the file does not give.
            let is_written = |&at: &usize| {
                let follows = resolved(at, FAIRSHARE_PARENT).and_then(|it| it.value());
                (stated(at).is_some() || follows == Some(&Value::Boolean(true)))
                    && !slurm.unread.contains(&Holder::account(self.accounts[at].name.clone()))
            };
            let factor = match members.iter().all(is_written) && amounts.iter().all(|&it| it == 0.0)
            {
                true => scale(&Vec::from_iter(members.iter().filter_map(|&at| stated(at)))),
                false => 1.0,
            };
            let scaled = |amount: f64| {
                let why = || {
                    format!("Slurm takes whole shares, so those here are multiplied by {factor}.")
                };
                let rounded = (factor == 1.0 && scale(&[amount]) > 1.0).then_some(amount);
                AccountShare {
                    rounded,
                    ..AccountShare::of(amount * factor, (factor > 1.0).then(why))
                }
            };
            for &at in &members {
                let follows = resolved(at, FAIRSHARE_PARENT).map(|it| it.value());
                let found = slurm.account(&self.accounts[at].name);
                let is_in_place =
                    found.is_some_and(|it| it.parent.as_ref() == parent) && !self.is_hoisted(at);
                let keeps = |name| !prune || parent.is_none() || resolved(at, name).is_some();
                let same = |value| Some(AccountShare { value, ..AccountShare::default() });
                shares[at] = match (stated(at), found.map(|it| it.limits.fairshare)) {
                    _ if follows == Some(Some(&Value::Boolean(true))) => same(Fairshare::Parent),
                    (Some(amount), _) => Some(scaled(amount)),
                    (_, Some(Fairshare::Parent)) if follows.flatten().is_some() => None,
                    (_, Some(Fairshare::Parent)) => same(Fairshare::Parent)
                        .filter(|_| keeps(FAIRSHARE_PARENT) || keeps("fairshare")),
                    (_, Some(own @ Fairshare::Shares(1))) if is_in_place => same(own),
                    (_, Some(own)) if own != Fairshare::default() && keeps("fairshare") => {
                        same(own)
                    }
                    _ => None,
                };
            }
            let plain = || members.iter().copied().filter(|&at| !self.is_hoisted(at));
            amounts.extend(plain().filter_map(|at| amount(shares[at].as_ref()?.value)));
            amounts.retain(|&amount| amount > 0.0);
            amounts.sort_by(f64::total_cmp);
            let middle = amounts.get(amounts.len().saturating_sub(1) / 2).copied().unwrap_or(1.0);
            let lacking = plain().filter(|&at| shares[at].is_none()).count();
            let sum = amounts.iter().sum::<f64>() + middle * lacking as f64;
            beside.insert(parent, (middle, sum));
        }
        let mut settled: Vec<AccountShare> = Vec::new();
        // An account's parent is that of the plan if the file has the account, or else Slurm's.
        let above = |name: &Word| match self.by_name.get(name) {
            Some(&at) => parents[at],
            None => slurm.account(name)?.parent.as_ref(),
        };
        for (at, share) in shares.iter().enumerate() {
            let share_of = |name: &Word| match self.by_name.get(name) {
                Some(&it) => (settled.get(it).or(shares[it].as_ref()))
                    .map_or(Some(beside[&parents[it]].0), |share| amount(share.value)),
                None => amount(slurm.account(name)?.limits.fairshare),
            };
            // What a parent's share is worth among the accounts that this one stands beside.
            let worth = |parent: usize| {
                let (mut name, mut part) = (&self.accounts[parent].name, 1.0);
                for _ in 0..self.accounts.len() + slurm.associations.len() {
                    let over = above(name);
                    if over == parents[at] {
                        return Some(share_of(name)? * part);
                    }
                    if let Some(share) = share_of(name) {
                        part *= share / beside.get(&over)?.1.max(share).max(1.0);
                    }
                    name = over?;
                }
                None
            };
            let least = || {
                let unit = self.is_hoisted(at).then_some(self.accounts[at].unit)?;
                let worths: Vec<_> = self.of_parents(unit).map(worth).collect();
                let least =
                    worths.iter().flatten().copied().filter(|&it| it > 0.0).reduce(f64::min);
                least.or(worths.iter().all(Option::is_some).then_some(0.0))
            };
            let share = share.clone().unwrap_or_else(|| {
                let (amount, like) = match least() {
                    Some(least) => (least, "the least of its parents"),
                    None => (beside[&parents[at]].0, "the middle one of the accounts beside it"),
                };
                AccountShare::of(
                    amount,
                    Some(format!("The file gives it no fairshare, so it has as much as {like}.")),
                )
            });
            settled.push(share);
        }
        settled
    }
}
