//! Inheritance, one property at a time and parents first.
//!
//! Sources are sets, never paths, so diamonds cost nothing. Units with the same sources share one
//! cell, so a chain costs four bytes a unit.

use std::collections::TryReserveError;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;
use smallvec::SmallVec;

use super::policy::{BuiltIn, Policy, Settlement, Unsettled};
use super::{OrgError, Organization, Property, PropertyId, Statement, UnitId, Value, script};
use crate::model::{Control, room};

/// Entries in all the lists of sources. A ladder that gains a source at each rung needs n²/2.
const SOURCE_LIMIT: usize = 200_000_000;
/// In bytes: how much is stored between two looks at the memory that is left, and what must be.
const BETWEEN_LOOKS: usize = 32 << 20;
const HEADROOM: usize = 256 << 20;
const NO_CELL: u32 = u32::MAX;

struct Cell {
    /// A stretch of [`PropertyColumn::sources`].
    sources: Range<u32>,
    outcome: Settlement,
}

/// One property's values for all units. Units with the same sources share a cell.
pub(super) struct PropertyColumn {
    /// For each unit, the cell with its value.
    own: Vec<u32>,
    /// For each unit, the cell whose sources its children take.
    offered: Vec<u32>,
    cells: Vec<Cell>,
    sources: Vec<u32>,
}

/// What one unit has of one property.
#[derive(Clone, Copy)]
pub struct Resolved<'a> {
    pub(super) outcome: &'a Settlement,
    sources: &'a [u32],
}

impl<'a> Resolved<'a> {
    /// `None` while it is unsettled.
    pub fn value(&self) -> Option<&'a Value> {
        self.outcome.as_ref().ok()
    }

    pub fn text(&self) -> String {
        self.value().map_or("unsettled".to_owned(), Value::to_string)
    }

    pub fn sources(&self) -> impl ExactSizeIterator<Item = UnitId> + use<'a> {
        self.sources.iter().map(|&unit| unit as UnitId)
    }
}

impl Organization {
    /// `None` if neither the unit nor an ancestor gives it the property.
    pub fn resolved(&self, unit: UnitId, property: PropertyId) -> Option<Resolved<'_>> {
        let column = &self.columns[property];
        column.cell(column.own[unit])
    }

    pub fn value(&self, unit: UnitId, property: PropertyId) -> Option<&Value> {
        self.resolved(unit, property)?.value()
    }

    /// All that a unit has, in name order.
    pub fn values(&self, unit: UnitId) -> impl Iterator<Item = (PropertyId, Resolved<'_>)> {
        (0..self.properties.len()).filter_map(move |it| Some((it, self.resolved(unit, it)?)))
    }

    /// What a unit says of itself. A column's first cells are those of its statements, in order.
    pub fn stated(&self, unit: UnitId, property: PropertyId) -> Option<&Statement> {
        self.properties[property]
            .statements
            .get(self.columns[property].own[unit] as usize)
            .filter(|statement| statement.unit == unit)
    }

    /// Whether the unit states its value or a policy picks it there, so that it is not just
    /// handed down.
    pub(super) fn is_chosen(&self, unit: UnitId, id: PropertyId) -> bool {
        let property = &self.properties[id];
        let own = property.choice(unit);
        let is_picked = match own.or(property.policy.as_ref()).map(|it| &it.policy) {
            None | Some(Policy::BuiltIn(BuiltIn::Agree)) => false,
            Some(Policy::Script(_)) => true,
            Some(Policy::BuiltIn(_)) => {
                (own.is_some() || self.units[unit].parents.len() > 1)
                    && self.resolved(unit, id).is_some_and(|it| it.sources.len() > 1)
            }
        };
        is_picked || self.stated(unit, id).is_some()
    }

    /// What it passes on, if it states that.
    pub(super) fn set(&self, unit: UnitId, property: PropertyId) -> Option<&Statement> {
        let statement =
            self.properties[property].statements.get(self.columns[property].offered[unit] as usize);
        statement.filter(|statement| statement.unit == unit)
    }

    /// What a source gives its descendants.
    pub(super) fn offer(&self, source: UnitId, property: PropertyId) -> Option<&Value> {
        let column = &self.columns[property];
        column.cell(column.offered[source])?.value()
    }
}

pub(super) fn columns(
    org: &Organization,
    control: &Control,
) -> Result<Vec<PropertyColumn>, OrgError> {
    control.begin(org.properties.len());
    let (descent, priorities) = (Descent::of(org), vec![0.0; org.units.len()]);
    let [sources, bytes] = Default::default();
    let mut pass = Pass { org, descent, priorities, sources, bytes, control };
    if let Some(priority) = org.find_property("priority").map(|it| &org.properties[it]) {
        // Priority may itself be settled by priority, for which only what is stated can serve.
        for statement in &priority.statements {
            pass.priorities[statement.unit] = statement.value.amount().unwrap_or(0.0);
        }
        let column = pass.column(priority)?;
        let priority = |&cell: &u32| column.cell(cell)?.value()?.amount();
        pass.priorities = column.own.iter().map(|cell| priority(cell).unwrap_or(0.0)).collect();
    }
    let columns = org.properties.par_iter().map(|property| pass.column(property));
    columns.inspect(|_| control.advance(1)).collect()
}

/// The units with their parents, parents first. Every pass reads it from end to end, which is
/// several times quicker than following each unit to its own list.
struct Descent {
    /// Each with its number of parents.
    units: Vec<(u32, u32)>,
    parents: Vec<u32>,
}

impl Descent {
    fn of(org: &Organization) -> Self {
        let all = || org.order.iter().map(|&unit| (unit, &org.units[unit].parents));
        Self {
            units: all().map(|(unit, parents)| (unit as u32, parents.len() as u32)).collect(),
            parents: all().flat_map(|it| it.1).map(|&parent| parent as u32).collect(),
        }
    }

    fn iter(&self) -> impl Iterator<Item = (UnitId, &[u32])> {
        self.units.iter().scan(&self.parents[..], |rest, &(unit, count)| {
            Some((unit as UnitId, rest.split_off(..count as usize)?))
        })
    }
}

struct Pass<'a> {
    org: &'a Organization,
    descent: Descent,
    priorities: Vec<f64>,
    /// What all the columns hold so far.
    sources: AtomicUsize,
    bytes: AtomicUsize,
    control: &'a Control,
}

impl Pass<'_> {
    fn column(&self, property: &Property) -> Result<PropertyColumn, OrgError> {
        match property.has_script() {
            true => script::with_deep_stack(|| self.resolve(property))?,
            false => self.resolve(property),
        }
    }

    fn resolve(&self, property: &Property) -> Result<PropertyColumn, OrgError> {
        let size = self.org.units.len();
        let (own, offered) = (vec![NO_CELL; size], vec![NO_CELL; size]);
        let mut column = PropertyColumn { own, offered, cells: Vec::new(), sources: Vec::new() };
        // What each source offers if that is an amount, and otherwise NaN.
        let mut amounts = vec![f64::NAN; size];
        for statement in &property.statements {
            let cell = column.add_source(statement.unit, Ok(statement.value.clone()));
            column.own[statement.unit] = cell;
            if !statement.local {
                column.offered[statement.unit] = cell;
                amounts[statement.unit] = statement.value.amount().unwrap_or(f64::NAN);
            }
        }
        let agree = Policy::BuiltIn(BuiltIn::Agree);
        let usual = property.policy.as_ref().map_or(&agree, |choice| &choice.policy);
        // Of the column's sources, how many have been counted; and the bytes of all else that has not.
        let (mut met_by, mut counted, mut bytes) = (vec![u32::MAX; size], 0, 8 * size);
        for (unit, parents) in self.descent.iter() {
            self.control.check()?;
            if column.offered[unit] != NO_CELL {
                continue;
            }
            let merged = column.merge(unit, parents, &mut met_by);
            let Some((sources, shared)) = merged.map_err(|_| self.out_of_memory(property))? else {
                continue;
            };
            let chosen = property.choice(unit).map(|choice| &choice.policy);
            // A script may give two units with the same sources different values.
            let shared = shared.filter(|_| chosen.is_none() && matches!(usual, Policy::BuiltIn(_)));
            let cell = shared.unwrap_or_else(|| {
                let policy = chosen.unwrap_or(usual);
                let offers = column.stretch(&sources).iter().map(|&it| amounts[it as usize]);
                let outcome = match policy.combine(offers) {
                    Some(amount) => Ok(Value::Amount(property.kind, amount)),
                    None => self.settle(&column, property, unit, policy, &sources),
                };
                bytes += 2 * size_of::<Cell>() + held(&outcome);
                column.add(sources, outcome)
            });
            column.offered[unit] = match chosen {
                Some(_) => {
                    let outcome = column.cells[cell as usize].outcome.clone();
                    amounts[unit] =
                        outcome.as_ref().ok().and_then(Value::amount).unwrap_or(f64::NAN);
                    column.add_source(unit, outcome)
                }
                None => cell,
            };
            if column.own[unit] == NO_CELL {
                column.own[unit] = cell;
            }
            if column.sources.len() - counted > 1 << 16 || bytes > 1 << 20 {
                self.count(column.sources.len() - counted, bytes, property)?;
                (counted, bytes) = (column.sources.len(), 0);
            }
        }
        self.count(column.sources.len() - counted, bytes, property)?;
        Ok(column)
    }

    /// Takes in more sources, and the bytes of what is stored besides.
    fn count(&self, sources: usize, bytes: usize, property: &Property) -> Result<(), OrgError> {
        if self.sources.fetch_add(sources, Relaxed) + sources > SOURCE_LIMIT {
            return Err(self.too_large(&format!("have over {SOURCE_LIMIT} sources"), property));
        }
        let more = bytes + 2 * sources * size_of::<u32>();
        let is_due = self.bytes.fetch_add(more, Relaxed) % BETWEEN_LOOKS + more >= BETWEEN_LOOKS;
        room::need(if is_due { HEADROOM } else { 0 }, "resolve")
            .map_err(|_| self.out_of_memory(property))
    }

    fn out_of_memory(&self, property: &Property) -> OrgError {
        self.too_large("and their sources need more memory than Kilter may have", property)
    }

    fn too_large(&self, how: &str, property: &Property) -> OrgError {
        OrgError::Refused(format!(
            "the values in {} {how}; settle `{}` with a policy in the units where many lines of \
             descent meet",
            self.org.file.path, property.name
        ))
    }

    fn settle(
        &self,
        column: &PropertyColumn,
        property: &Property,
        unit: UnitId,
        policy: &Policy,
        sources: &Range<u32>,
    ) -> Settlement {
        let mut offers = SmallVec::<[_; 32]>::with_capacity(sources.len());
        for source in column.stretch(sources).iter().map(|&source| source as UnitId) {
            let offer = column.cells[column.offered[source] as usize].outcome.as_ref();
            offers.push((source, offer.map_err(|_| Unsettled::Above(source))?));
        }
        match policy {
            Policy::BuiltIn(policy) => policy.settle(&offers, &self.priorities),
            Policy::Script(script) => script.settle(self.org, property, unit, &offers),
        }
    }
}

/// The most bytes that an outcome may have to itself.
fn held(outcome: &Settlement) -> usize {
    let text = |value: &Value| if let Value::Text(text) = value { text.len() } else { 0 };
    match outcome {
        Ok(value) => {
            value.items().map(|it| 4 * size_of::<Value>() + text(it)).sum::<usize>() + text(value)
        }
        Err(Unsettled::Script(why)) => why.len(),
        Err(_) => 0,
    }
}

/// A stretch of [`PropertyColumn::sources`], and a cell that has just those already if one is at hand.
type Merged = (Range<u32>, Option<u32>);

impl PropertyColumn {
    fn stretch(&self, sources: &Range<u32>) -> &[u32] {
        &self.sources[sources.start as usize..sources.end as usize]
    }

    fn cell(&self, cell: u32) -> Option<Resolved<'_>> {
        let Cell { sources, outcome } = self.cells.get(cell as usize)?;
        Some(Resolved { outcome, sources: self.stretch(sources) })
    }

    fn add(&mut self, sources: Range<u32>, outcome: Settlement) -> u32 {
        self.cells.push(Cell { sources, outcome });
        self.cells.len() as u32 - 1
    }

    fn add_source(&mut self, unit: UnitId, outcome: Settlement) -> u32 {
        let at = self.sources.len() as u32;
        self.sources.push(unit as u32);
        self.add(at..at + 1, outcome)
    }

    /// The union of the parents' sources. `met_by` holds for each source the last unit that took it in.
    fn merge(
        &mut self,
        unit: UnitId,
        parents: &[u32],
        met_by: &mut [u32],
    ) -> Result<Option<Merged>, TryReserveError> {
        let cells =
            parents.iter().map(|&parent| self.offered[parent as usize]).filter(|&it| it != NO_CELL);
        let Some(first) = cells.clone().next() else { return Ok(None) };
        let (of_first, start) = (self.cells[first as usize].sources.clone(), self.sources.len());
        if cells.clone().all(|cell| cell == first) {
            return Ok(Some((of_first, Some(first))));
        }
        for cell in cells {
            // Copied whole and then thinned without a branch, as repeats come at random.
            let (theirs, from) = (&self.cells[cell as usize].sources, self.sources.len());
            // One more, which the unit takes if it becomes a source itself.
            self.sources.try_reserve(theirs.len() + 1)?;
            self.sources.extend_from_within(theirs.start as usize..theirs.end as usize);
            let (taken, mut kept) = (&mut self.sources[from..], 0);
            for at in 0..taken.len() {
                let source = taken[at];
                taken[kept] = source;
                let last = std::mem::replace(&mut met_by[source as usize], unit as u32);
                kept += usize::from(last != unit as u32);
            }
            self.sources.truncate(from + kept);
        }
        if self.sources.len() - start == of_first.len() {
            self.sources.truncate(start);
            return Ok(Some((of_first, Some(first))));
        }
        Ok(Some((start as u32..self.sources.len() as u32, None)))
    }
}
