//! The outline. A unit is listed under each of its parents, and its own children under the first
//! of those only, so that there are never more rows than links.

use crate::org::{Organization, UnitId};
use crate::tui::view::{Cursor, Move};

/// A larger organization opens with all but its roots folded.
const OPENS_UNFOLDED: usize = 500;

/// One row of the outline.
pub struct Branch {
    pub unit: UnitId,
    /// The row of the parent that it is listed under.
    pub under: Option<usize>,
    pub depth: usize,
    pub is_last: bool,
    /// It has a row above this one.
    pub is_repeat: bool,
}

/// The rows that show, and which units are folded.
pub struct Outline {
    pub rows: Vec<Branch>,
    pub cursor: Cursor,
    folded: Vec<bool>,
    /// Part of the name of a unit or of a user. Only those that match and their ancestors show.
    pub sought: String,
}

impl Outline {
    pub fn new(org: &Organization, before: Option<(&Self, &Organization)>) -> Self {
        let folded = org.units.iter().map(|unit| {
            let was = before.and_then(|(tree, old)| Some(tree.folded[old.find_unit(&unit.name)?]));
            was.unwrap_or(org.units.len() > OPENS_UNFOLDED && !unit.parents.is_empty())
        });
        let (cursor, sought) =
            before.map(|(it, _)| (it.cursor, it.sought.clone())).unwrap_or_default();
        let mut tree = Self { rows: Vec::new(), cursor, folded: folded.collect(), sought };
        let pointed = before.and_then(|(tree, old)| {
            let (unit, parent) = tree.pointed()?;
            Some((
                org.find_unit(old.name(unit))?,
                parent.and_then(|it| org.find_unit(old.name(it))),
            ))
        });
        tree.lay_out(org, pointed);
        tree
    }

    pub fn unit(&self) -> Option<UnitId> {
        Some(self.pointed()?.0)
    }

    /// The cursor's unit, and the parent that it is under there.
    fn pointed(&self) -> Option<(UnitId, Option<UnitId>)> {
        self.rows.get(self.cursor.at).map(|row| self.link(row))
    }

    fn link(&self, row: &Branch) -> (UnitId, Option<UnitId>) {
        (row.unit, row.under.map(|at| self.rows[at].unit))
    }

    pub fn is_folded(&self, unit: UnitId) -> bool {
        self.folded[unit] && self.sought.is_empty()
    }

    fn matches(&self, org: &Organization, unit: UnitId) -> bool {
        let mut names = [&org.units[unit].name].into_iter().chain(&org.units[unit].users);
        self.sought.is_empty() || names.any(|name| name.to_lowercase().contains(&self.sought))
    }

    fn lay_out(&mut self, org: &Organization, point_at: Option<(UnitId, Option<UnitId>)>) {
        let all = 0..org.units.len();
        let shown =
            with_ancestors(org, all.clone().filter(|&unit| self.matches(org, unit)).collect());
        let branches = |units: &[UnitId], under, depth| {
            let units = units.iter().rev().filter(|&&unit| shown[unit]).enumerate();
            let branch =
                |(nth, &unit)| Branch { unit, under, depth, is_last: nth == 0, is_repeat: false };
            units.map(branch).collect::<Vec<_>>()
        };
        let roots: Vec<_> = all.filter(|&unit| org.units[unit].parents.is_empty()).collect();
        let (mut ahead, mut listed) = (branches(&roots, None, 0), vec![false; org.units.len()]);
        self.rows.clear();
        while let Some(mut row) = ahead.pop() {
            row.is_repeat = std::mem::replace(&mut listed[row.unit], true);
            if !row.is_repeat && !self.is_folded(row.unit) {
                let children = &org.units[row.unit].children;
                ahead.extend(branches(children, Some(self.rows.len()), row.depth + 1));
            }
            self.rows.push(row);
        }
        let exact = self.rows.iter().position(|row| Some(self.link(row)) == point_at);
        let any = || self.rows.iter().position(|row| Some(row.unit) == point_at.map(|it| it.0));
        self.cursor.at = exact.or_else(any).unwrap_or(0);
    }

    pub fn steer(&mut self, org: &Organization, step: Move) {
        let Some(row) = self.rows.get(self.cursor.at) else { return };
        let is_open = self.rows.get(self.cursor.at + 1).is_some_and(|next| next.depth > row.depth);
        match step {
            Move::Left if is_open && self.sought.is_empty() => self.toggle(org),
            Move::Left => self.cursor.at = row.under.unwrap_or(self.cursor.at),
            Move::Right if row.is_repeat => self.lay_out(org, Some((row.unit, None))),
            Move::Right if is_open => self.cursor.at += 1,
            Move::Right if self.is_folded(row.unit) => self.toggle(org),
            _ => self.cursor.steer(step, self.rows.len()),
        }
    }

    pub fn toggle(&mut self, org: &Organization) {
        if let Some(unit) = self.unit() {
            self.folded[unit] ^= true;
            self.lay_out(org, self.pointed());
        }
    }

    /// Unfolds everything or, if that is so already, folds all but the roots.
    pub fn toggle_all(&mut self, org: &Organization) {
        let fold = !self.folded.contains(&true);
        self.folded = org.units.iter().map(|unit| fold && !unit.parents.is_empty()).collect();
        self.lay_out(org, self.pointed());
    }

    /// Goes to the first match. With nothing to seek, the cursor's unit stays in sight.
    pub fn seek(&mut self, org: &Organization, typed: &str) {
        match self.pointed().filter(|_| typed.is_empty()) {
            Some((unit, parent)) => self.reveal(org, unit, parent),
            None => {
                self.sought = typed.to_lowercase();
                self.lay_out(org, None);
                self.cursor.at =
                    self.rows.iter().position(|it| self.matches(org, it.unit)).unwrap_or(0);
            }
        }
    }

    /// Ends any search, and unfolds what hides the unit.
    pub fn reveal(&mut self, org: &Organization, unit: UnitId, under: Option<UnitId>) {
        let above = with_ancestors(org, org.units[unit].parents.clone());
        self.folded.iter_mut().zip(above).for_each(|(folded, is_above)| *folded &= !is_above);
        self.sought.clear();
        self.lay_out(org, Some((unit, under)));
    }

    /// Goes to the unit's row under its next parent, or its previous one.
    pub fn other_parent(&mut self, org: &Organization, forwards: bool) -> Option<()> {
        let (unit, under) = self.pointed()?;
        let parents = Some(&org.units[unit].parents).filter(|parents| parents.len() > 1)?;
        let at = parents.iter().position(|&parent| Some(parent) == under)?;
        let next = (at + if forwards { 1 } else { parents.len() - 1 }) % parents.len();
        self.reveal(org, unit, Some(parents[next]));
        Some(())
    }
}

/// For each unit, whether it is one of these or above one.
fn with_ancestors(org: &Organization, mut ahead: Vec<UnitId>) -> Vec<bool> {
    let mut marked = vec![false; org.units.len()];
    while let Some(unit) = ahead.pop() {
        if !std::mem::replace(&mut marked[unit], true) {
            ahead.extend(&org.units[unit].parents);
        }
    }
    marked
}
