//! What is worth a look in an organization that is otherwise sound.

use std::sync::Arc;

use indexmap::IndexMap;
use rustc_hash::FxBuildHasher;

use super::limit::Limit;
use super::overdraft::{Overdraft, PromisedAmount, overdrafts};
use super::policy::{BuiltIn, Policy};
use super::{AccountTree, Organization, PropertyId, UnitId, Value, ValueKind, some_of};

/// A conflict or an over-promise, at the unit where it begins.
#[derive(Clone, Debug)]
pub struct OrgFinding {
    /// Where the conflict begins, or the parent that is short.
    pub unit: UnitId,
    /// `None` if it is about the unit as a whole.
    pub property: Option<PropertyId>,
    problem: Flaw,
}

#[derive(Clone, Debug)]
enum Flaw {
    Conflict,
    /// A plan would refuse the unit, for this reason.
    Refused(String),
    /// One of Slurm's limits is not of this kind, as it must be.
    Unfit(ValueKind),
    /// It looks like this one of Slurm's limits, but Slurm would never hear of it.
    Misspelt(&'static str),
    /// The policy chosen at this offset is for a property that no unit states.
    Unused(usize),
    /// Between them, `children` are promised `total`, and `parents` have only `supply`.
    Overpromised {
        parents: Vec<UnitId>,
        children: Vec<UnitId>,
        total: f64,
        supply: f64,
    },
}

/// How a property binds children.
#[derive(PartialEq)]
enum Bound {
    /// They share it, as they do CPUs.
    Pool,
    /// Each may have as much, as with the length of a job.
    Ceiling,
}

/// Sets of parents, each with the children that have just those.
type Families = IndexMap<Vec<UnitId>, Vec<UnitId>, FxBuildHasher>;

impl OrgFinding {
    pub fn kind(&self) -> &'static str {
        match self.problem {
            Flaw::Conflict => "conflict",
            Flaw::Refused(_) => "refused",
            Flaw::Unfit(_) => "unfit",
            Flaw::Misspelt(_) => "misspelt",
            Flaw::Unused(_) => "unused",
            Flaw::Overpromised { .. } => "overpromised",
        }
    }

    /// The sources in a conflict, or the children who are promised too much.
    pub fn others(&self, org: &Organization) -> Vec<UnitId> {
        match (&self.problem, self.property) {
            (Flaw::Conflict, Some(property)) => {
                org.resolved(self.unit, property).iter().flat_map(|it| it.sources()).collect()
            }
            (Flaw::Overpromised { children, .. }, _) => children.clone(),
            _ => Vec::new(),
        }
    }

    pub fn place(&self, org: &Organization) -> String {
        match (&self.problem, self.property) {
            (Flaw::Conflict, _) | (_, None) => org.place_of(self.unit),
            (Flaw::Unused(at), _) => org.place(*at),
            (_, Some(property)) => org.place_of_value(self.unit, property),
        }
    }

    pub fn text(&self, org: &Organization) -> String {
        match (&self.problem, self.property) {
            (Flaw::Refused(why), _) => {
                format!("{} cannot go into Slurm: {why}", org.name(self.unit))
            }
            (_, property) => property.map(|id| self.text_of(org, id)).unwrap_or_default(),
        }
    }

    fn text_of(&self, org: &Organization, id: PropertyId) -> String {
        let property = &org.properties[id];
        let name = &property.name;
        let (parents, children, total, supply) = match &self.problem {
            Flaw::Overpromised { parents, children, total, supply } => {
                (parents, children, total, supply)
            }
            Flaw::Conflict => {
                let why = org.conflict(self.unit, id).unwrap_or_default();
                let unit = org.name(self.unit);
                return format!(
                    "{unit} has {name} unsettled: {why}; choose a policy, or set it there"
                );
            }
            Flaw::Refused(why) => return why.clone(),
            Flaw::Unfit(kind) => {
                return format!(
                    "Slurm needs {name} to be {}, not {}",
                    kind.noun(),
                    property.kind.noun()
                );
            }
            Flaw::Misspelt(limit) => {
                return format!("{name} will not reach Slurm; its limit is spelt {limit}");
            }
            Flaw::Unused(_) => {
                return format!("{name} has a policy, but no unit states it; is it misspelt?");
            }
        };
        let [total, supply] = [total, supply].map(|amount| Value::Amount(property.kind, *amount));
        let promises = children.iter().filter_map(|&child| {
            Some(format!("{} {}", org.name(child), org.stated(child, id)?.value))
        });
        let (parents, has) = (
            org.names(parents.iter().copied()),
            if parents.len() == 1 { "has" } else { "together have" },
        );
        format!("{parents} {has} {name} = {supply}, but promised {total}: {}", some_of(promises))
    }
}

impl Organization {
    /// By kind, conflicts first, and then in the file's order.
    pub fn findings(self: &Arc<Self>) -> Vec<OrgFinding> {
        let mut families = Families::default();
        for (child, unit) in self.units.iter().enumerate().filter(|(_, it)| it.parents.len() > 1) {
            let mut parents = unit.parents.clone();
            parents.sort_unstable();
            families.entry(parents).or_default().push(child);
        }
        let refused =
            |(unit, why)| OrgFinding { unit, property: None, problem: Flaw::Refused(why) };
        let mut findings: Vec<_> = AccountTree::refusals(self).into_iter().map(refused).collect();
        for property in 0..self.properties.len() {
            findings.extend(self.conflicts(property).chain(self.misuse(property)));
            match self.bound(property) {
                Some(Bound::Pool) => self.check_pool(property, &families, &mut findings),
                Some(Bound::Ceiling) => findings.extend(self.above_ceilings(property)),
                None => {}
            }
        }
        findings.sort_by_key(|it| (it.kind(), it.unit, it.property));
        findings
    }

    /// A conflict is reported where it begins, and not again for each descendant.
    fn conflicts(&self, property: PropertyId) -> impl Iterator<Item = OrgFinding> {
        let is_unsettled = move |unit: UnitId| {
            self.resolved(unit, property).is_some_and(|it| it.value().is_none())
        };
        let begins = move |&unit: &UnitId| {
            is_unsettled(unit) && !self.units[unit].parents.iter().copied().any(is_unsettled)
        };
        let units = (0..self.units.len()).filter(begins);
        units.map(move |unit| OrgFinding {
            unit,
            property: Some(property),
            problem: Flaw::Conflict,
        })
    }

    /// The limits that are not of the type that Slurm needs.
    pub(super) fn findings_of_type(&self) -> impl Iterator<Item = OrgFinding> {
        let all = (0..self.properties.len()).filter_map(|id| self.misuse(id));
        all.filter(|it| matches!(it.problem, Flaw::Unfit(_)))
    }

    fn misuse(&self, id: PropertyId) -> Option<OrgFinding> {
        let property = &self.properties[id];
        let (unit, problem) = match property.statements.first() {
            Some(first) if let Some(limit) = Limit::meant_by(&property.name) => {
                (first.unit, Flaw::Misspelt(limit))
            }
            Some(first) => {
                let kinds = Limit::of(&property.name)?.kinds();
                (!kinds.contains(&property.kind)).then_some((first.unit, Flaw::Unfit(kinds[0])))?
            }
            None => {
                let own = property.choices.first().map(|(unit, choice)| (*unit, choice));
                let (unit, choice) =
                    own.or(self.order.first().copied().zip(property.policy.as_ref()))?;
                (unit, Flaw::Unused(choice.at))
            }
        };
        Some(OrgFinding { unit, property: Some(id), problem })
    }

    fn bound(&self, property: PropertyId) -> Option<Bound> {
        let property = &self.properties[property];
        let policy = property.policy.as_ref().map(|choice| &choice.policy);
        match (Limit::of(&property.name), policy) {
            _ if !property.kind.is_amount() || &*property.name == "priority" => None,
            (Some(Limit::Fairshare), _) => None,
            (Some(Limit::Resource(_)), _) | (_, Some(Policy::BuiltIn(BuiltIn::Sum))) => {
                Some(Bound::Pool)
            }
            (_, Some(Policy::BuiltIn(BuiltIn::Min))) => Some(Bound::Ceiling),
            _ if property.name.starts_with("max_") => Some(Bound::Ceiling),
            (_, None | Some(Policy::Script(_))) if property.kind != ValueKind::Duration => {
                Some(Bound::Pool)
            }
            _ => None,
        }
    }

    fn supply(&self, unit: UnitId, property: PropertyId) -> Option<f64> {
        self.value(unit, property)?.amount()
    }

    /// A child may have what its most generous parent has.
    fn above_ceilings(&self, id: PropertyId) -> impl Iterator<Item = OrgFinding> {
        let property = &self.properties[id];
        let stating = property.statements.chunk_by(|a, b| a.unit == b.unit).map(|all| all[0].unit);
        stating.filter_map(move |child| {
            let parents = self.units[child].parents.iter();
            let supplies = parents.filter_map(|&parent| Some((self.supply(parent, id)?, parent)));
            let (supply, unit) = supplies.max_by(|a, b| a.0.total_cmp(&b.0))?;
            let total = self.supply(child, id).filter(|&total| exceeds(total, supply))?;
            let (parents, children) = (vec![unit], vec![child]);
            let problem = Flaw::Overpromised { parents, children, total, supply };
            Some(OrgFinding { unit, property: Some(id), problem })
        })
    }

    /// A child of several parents may draw on any of them, so it counts against them together.
    fn check_pool(&self, id: PropertyId, families: &Families, findings: &mut Vec<OrgFinding>) {
        let mut stated = vec![None; self.units.len()];
        for statement in &self.properties[id].statements {
            stated[statement.unit] = statement.value.amount();
        }
        // What was promised below each unit, and can come from nowhere else.
        let mut owed = vec![0.0; self.units.len()];
        // An unlimited child takes what there is, which is no promise.
        let claim = |unit: UnitId, owed: &[f64]| {
            stated[unit].filter(|amount: &f64| amount.is_finite()).unwrap_or(owed[unit])
        };
        let mut report = |parents: &[UnitId], shared: &[UnitId], total, supply, owed: &[f64]| {
            let only_children = |unit: UnitId| {
                let children = self.units[unit].children.iter().copied();
                children.filter(|&child| self.units[child].parents.len() == 1)
            };
            let mut ahead: Vec<_> = shared.to_vec();
            ahead.extend(
                parents.iter().filter(|&&it| owed[it] > 0.0).flat_map(|&it| only_children(it)),
            );
            let mut children = Vec::new();
            while let Some(unit) = ahead.pop() {
                match stated[unit].filter(|amount| amount.is_finite()) {
                    Some(_) => children.push(unit),
                    None if owed[unit] > 0.0 => ahead.extend(only_children(unit)),
                    None => {}
                }
            }
            children.sort_unstable();
            let problem = Flaw::Overpromised { parents: parents.to_vec(), children, total, supply };
            findings.push(OrgFinding { unit: parents[0], property: Some(id), problem });
        };
        for &unit in self.order.iter().rev() {
            let total = owed[unit];
            if total > 0.0
                && let Some(supply) = self.supply(unit, id).filter(|&it| exceeds(total, it))
            {
                report(&[unit], &[], total, supply, &owed);
                // Said once is enough.
                owed[unit] = 0.0;
            }
            if let [parent] = self.units[unit].parents[..] {
                owed[parent] += claim(unit, &owed);
            }
        }
        let supplies = (0..self.units.len()).map(|unit| self.supply(unit, id));
        let supplies: Vec<_> = supplies.map(|supply| supply.unwrap_or(f64::INFINITY)).collect();
        // Says whether there was too little.
        let mut weigh = |parents: &[UnitId], children: &[UnitId], shared: f64| {
            let total = shared + parents.iter().map(|&parent| owed[parent]).sum::<f64>();
            let supply = parents.iter().map(|&parent| supplies[parent]).sum();
            exceeds(total, supply)
                .then(|| report(parents, children, total, supply, &owed))
                .is_some()
        };
        let (mut claims, mut claimants) = (Vec::new(), Vec::new());
        let mut closed = vec![false; self.units.len()];
        for (parents, children) in families {
            let amount: f64 = children.iter().map(|&child| claim(child, &owed)).sum();
            if amount > 0.0 && weigh(parents, children, amount) {
                parents.iter().for_each(|&parent| closed[parent] = true);
            } else if amount > 0.0 {
                claims.push(PromisedAmount { parents, amount });
                claimants.push(children);
            }
        }
        let spare = supplies.iter().zip(&owed).map(|(supply, owed)| supply - owed).collect();
        for Overdraft { parents, claims: among } in overdrafts(&claims, spare, closed) {
            let children: Vec<_> = among.iter().flat_map(|&at| claimants[at]).copied().collect();
            weigh(&parents, &children, among.iter().map(|&at| claims[at].amount).sum());
        }
    }
}

/// By more than rounding could account for.
fn exceeds(amount: f64, limit: f64) -> bool {
    amount > limit + limit.abs() * 1e-9
}
