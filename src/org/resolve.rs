//! Inheritance, one property at a time and parents first.
//!
//! Sources are sets, never paths, so diamonds cost nothing. Units with the same sources share one
//! cell, so a chain costs four bytes a unit.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use rayon::prelude::*;
use smallvec::SmallVec;

use super::policy::{BuiltIn, Outcome, Policy, Unsettled};
use super::{OrgError, Organization, Property, PropertyId, UnitId, Value};
use crate::model::Control;

/// Entries in all the lists of sources. A ladder that gains a source at each rung needs n²/2.
const SOURCE_LIMIT: usize = 200_000_000;
const NO_CELL: u32 = u32::MAX;

struct Cell {
    /// A stretch of [`Column::sources`].
    sources: Range<u32>,
    outcome: Outcome,
}

pub(super) struct Column {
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
    pub(super) outcome: &'a Outcome,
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

    /// What a source gives its descendants.
    pub(super) fn offer(&self, source: UnitId, property: PropertyId) -> Option<&Value> {
        let column = &self.columns[property];
        column.cell(column.offered[source])?.value()
    }
}

pub(super) fn columns(org: &Organization, control: &Control) -> Result<Vec<Column>, OrgError> {
    control.begin(org.properties.len());
    let used = AtomicUsize::new(0);
    let mut pass = Pass { org, priorities: vec![0.0; org.units.len()], used: &used, control };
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

struct Pass<'a> {
    org: &'a Organization,
    priorities: Vec<f64>,
    /// Counts towards [`SOURCE_LIMIT`].
    used: &'a AtomicUsize,
    control: &'a Control,
}

impl Pass<'_> {
    fn column(&self, property: &Property) -> Result<Column, OrgError> {
        let size = self.org.units.len();
        let (own, offered) = (vec![NO_CELL; size], vec![NO_CELL; size]);
        let mut column = Column { own, offered, cells: Vec::new(), sources: Vec::new() };
        for statement in &property.statements {
            let cell = column.add_source(statement.unit, Ok(statement.value.clone()));
            column.own[statement.unit] = cell;
            if !statement.local {
                column.offered[statement.unit] = cell;
            }
        }
        let agree = Policy::BuiltIn(BuiltIn::Agree);
        let usual = property.policy.as_ref().map_or(&agree, |choice| &choice.policy);
        let (mut met_by, mut counted) = (vec![u32::MAX; size], 0);
        for &unit in &self.org.order {
            self.control.check()?;
            if column.offered[unit] != NO_CELL {
                continue;
            }
            let parents = &self.org.units[unit].parents;
            let Some((sources, shared)) = column.merge(unit, parents, &mut met_by) else {
                continue;
            };
            let chosen = property.choice(unit).map(|choice| &choice.policy);
            // A script may give two units with the same sources different values.
            let shared = shared.filter(|_| chosen.is_none() && matches!(usual, Policy::BuiltIn(_)));
            let cell = shared.unwrap_or_else(|| {
                let outcome =
                    self.settle(&column, property, unit, chosen.unwrap_or(usual), &sources);
                column.add(sources, outcome)
            });
            column.offered[unit] = match chosen {
                Some(_) => column.add_source(unit, column.cells[cell as usize].outcome.clone()),
                None => cell,
            };
            if column.own[unit] == NO_CELL {
                column.own[unit] = cell;
            }
            if column.sources.len() - counted > 1 << 16 {
                self.count(column.sources.len() - counted, property)?;
                counted = column.sources.len();
            }
        }
        Ok(column)
    }

    fn count(&self, more: usize, property: &Property) -> Result<(), OrgError> {
        if self.used.fetch_add(more, Relaxed) <= SOURCE_LIMIT {
            return Ok(());
        }
        Err(OrgError::Refused(format!(
            "the values in {} have over {SOURCE_LIMIT} sources between them; settle `{}` with a \
             policy in the units where many lines of descent meet",
            self.org.file.path, property.name
        )))
    }

    fn settle(
        &self,
        column: &Column,
        property: &Property,
        unit: UnitId,
        policy: &Policy,
        sources: &Range<u32>,
    ) -> Outcome {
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

impl Column {
    fn stretch(&self, sources: &Range<u32>) -> &[u32] {
        &self.sources[sources.start as usize..sources.end as usize]
    }

    fn cell(&self, cell: u32) -> Option<Resolved<'_>> {
        let Cell { sources, outcome } = self.cells.get(cell as usize)?;
        Some(Resolved { outcome, sources: self.stretch(sources) })
    }

    fn add(&mut self, sources: Range<u32>, outcome: Outcome) -> u32 {
        self.cells.push(Cell { sources, outcome });
        self.cells.len() as u32 - 1
    }

    fn add_source(&mut self, unit: UnitId, outcome: Outcome) -> u32 {
        let at = self.sources.len() as u32;
        self.sources.push(unit as u32);
        self.add(at..at + 1, outcome)
    }

    /// The union of the parents' sources, and a cell that has just those already if one is at hand.
    /// `met_by` holds for each source the last unit that took it in.
    fn merge(
        &mut self,
        unit: UnitId,
        parents: &[UnitId],
        met_by: &mut [u32],
    ) -> Option<(Range<u32>, Option<u32>)> {
        let cells = parents.iter().map(|&parent| self.offered[parent]).filter(|&it| it != NO_CELL);
        let first = cells.clone().next()?;
        let (of_first, start) = (self.cells[first as usize].sources.clone(), self.sources.len());
        if cells.clone().all(|cell| cell == first) {
            return Some((of_first, Some(first)));
        }
        for at in cells.flat_map(|cell| self.cells[cell as usize].sources.clone()) {
            let source = self.sources[at as usize];
            if std::mem::replace(&mut met_by[source as usize], unit as u32) != unit as u32 {
                self.sources.push(source);
            }
        }
        if self.sources.len() - start == of_first.len() {
            self.sources.truncate(start);
            return Some((of_first, Some(first)));
        }
        Some((start as u32..self.sources.len() as u32, None))
    }
}
