//! What jobs use of each unit's limits, counted as Slurm counts it once the plan is applied.

use std::fmt;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use super::billing::{Billing, JobTotals, TOTALLED};
use super::layout::UNLIMITED;
use super::limit::Limit;
use super::{AccountTree, PropertyId, UnitId, Value, ValueKind};
use crate::slurm::state::Job;

/// The limit that holds a job back.
#[derive(Clone, Debug, PartialEq)]
pub struct Held {
    pub unit: String,
    pub property: String,
    /// The line that sets it.
    pub place: String,
    limit: String,
    why: String,
}

impl fmt::Display for Held {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { unit, property, place, limit, why } = self;
        write!(f, "{unit}'s {property} limit is {limit} ({place}); {why}")
    }
}

/// The default stands for no organization, and admits every job.
#[derive(Clone, Default)]
pub struct Ledger {
    layout: Option<Arc<AccountTree>>,
    billing: Arc<Billing>,
    /// `None` for a user of several units.
    homes: FxHashMap<String, Option<UnitId>>,
    /// By account and limit, for all that runs at or below the account.
    used: FxHashMap<(usize, usize), u64>,
    /// By account and user.
    jobs: FxHashMap<(usize, String), u64>,
}

impl Ledger {
    /// Whether there is a limit that only Slurm's [`Billing`] can tell the use of.
    pub fn needs_billing(layout: &AccountTree) -> bool {
        let is_beyond = |name: &str| name == "mem" || !TOTALLED.contains(&name);
        layout.limits.iter().any(|it| matches!(&it.1, Limit::Resource(name) if is_beyond(name)))
    }

    pub fn new<'a>(
        layout: Arc<AccountTree>,
        billing: Billing,
        running: impl IntoIterator<Item = &'a Job>,
    ) -> Self {
        let mut ledger = Self { billing: billing.into(), ..Self::default() };
        for (id, unit) in layout.org.units.iter().enumerate() {
            for user in &unit.users {
                let home = ledger.homes.entry(user.to_lowercase()).or_insert(Some(id));
                *home = home.filter(|&home| home == id);
            }
        }
        ledger.layout = Some(layout);
        running.into_iter().for_each(|job| ledger.charge(&job.into()));
        ledger
    }

    /// Whether the job could start now. One that belongs to no unit always could.
    pub fn admits(&self, demand: &JobTotals) -> Result<(), Held> {
        self.account_for(demand).map_or(Ok(()), |(_, verdict)| verdict)
    }

    /// Counts the job as running, whether or not it fits.
    pub fn charge(&mut self, demand: &JobTotals) {
        let Some(((account, _), layout)) = self.account_for(demand).zip(self.layout.clone()) else {
            return;
        };
        for (nth, (_, limit)) in layout.limits.iter().enumerate() {
            let Some(amount) = self.amount(demand, limit) else { continue };
            for account in layout.lineage(account) {
                let used = self.used.entry((account, nth)).or_default();
                *used = used.saturating_add(amount);
            }
        }
        *self.jobs.entry((account, user_of(demand))).or_default() +=
            u64::from(!demand.is_reservation);
    }

    fn amount(&self, demand: &JobTotals, limit: &Limit) -> Option<u64> {
        let Limit::Resource(resource) = limit else { return None };
        self.billing.amount(demand, resource)
    }

    /// How much of a property the unit's jobs use, if it is one that jobs use up.
    pub fn in_use(&self, unit: UnitId, property: PropertyId) -> Option<Value> {
        let layout = self.layout.as_ref()?;
        let nth = layout.limits.iter().position(|(it, _)| *it == property)?;
        // Of a resource that only Slurm counts, its running jobs tell.
        let any = JobTotals { id: self.billing.running.keys().next(), ..JobTotals::default() };
        self.amount(&any, &layout.limits[nth].1)?;
        let used =
            layout.of_unit[unit].clone().filter_map(|account| self.used.get(&(account, nth)));
        Some(from_slurm_units(used.sum(), layout.org.properties[property].kind))
    }

    /// The job's account, and whether it fits there. Of a split unit's, the first in which it does.
    fn account_for(&self, demand: &JobTotals) -> Option<(usize, Result<(), Held>)> {
        let layout = self.layout.as_ref()?;
        let accounts = match demand.account.filter(|name| !name.is_empty()) {
            Some(name) => match layout.by_name.get(&*name.to_lowercase()) {
                Some(&account) => account..account + 1,
                None => layout.of_unit[layout.org.find_unit(name)?].clone(),
            },
            None => layout.of_unit[(*self.homes.get(&user_of(demand))?)?].clone(),
        };
        let verdicts = accounts.map(|account| (account, self.check(layout, account, demand)));
        verdicts.min_by_key(|(_, verdict)| verdict.is_err())
    }

    fn check(&self, layout: &AccountTree, account: usize, demand: &JobTotals) -> Result<(), Held> {
        for (nth, (property, limit)) in layout.limits.iter().enumerate() {
            let kind = layout.org.properties[*property].kind;
            let shown = |amount: u64| from_slurm_units(amount, kind);
            // Group limits bind all that is below; of the others, the nearest holds.
            let caps = layout.lineage(account).filter_map(|it| Some((it, layout.cap(it, nth)?)));
            let reach = if matches!(limit, Limit::Resource(_)) { usize::MAX } else { 1 };
            for (at, cap) in caps.take(reach).filter(|(_, cap)| *cap != UNLIMITED) {
                let why = match (limit, self.amount(demand, limit)) {
                    (_, Some(needed @ 1..)) => {
                        let used = self.used.get(&(at, nth)).copied().unwrap_or(0);
                        (used.saturating_add(needed) > cap).then(|| {
                            format!("{} in use, and it needs {}", shown(used), shown(needed))
                        })
                    }
                    (Limit::MaxJobs, _) if !demand.is_reservation => {
                        let running =
                            self.jobs.get(&(account, user_of(demand))).copied().unwrap_or(0);
                        (running >= cap).then(|| {
                            format!("{} has {running} running", demand.user.unwrap_or("its user"))
                        })
                    }
                    (Limit::MaxWall, _) => (demand.minutes.map(u64::from).filter(|&it| it > cap))
                        .map(|minutes| format!("it asks for {}", shown(minutes))),
                    _ => None,
                };
                let Some(why) = why else { continue };
                let (org, holder) = (&layout.org, &layout.accounts[at]);
                let is_split = layout.of_unit[holder.unit].len() > 1;
                let share = if is_split { format!(" in {}", holder.name) } else { String::new() };
                return Err(Held {
                    unit: org.name(holder.unit).to_owned(),
                    property: org.properties[*property].name.to_string(),
                    place: org.place_of_value(holder.unit, *property),
                    limit: format!("{}{share}", shown(cap)),
                    why,
                });
            }
        }
        Ok(())
    }
}

fn user_of(demand: &JobTotals) -> String {
    demand.user.unwrap_or_default().to_lowercase()
}

fn from_slurm_units(amount: u64, kind: ValueKind) -> Value {
    kind.read(&Value::number(amount as f64)).unwrap_or(Value::number(amount as f64))
}
