//! Organizations whose units may have several parents, and the limits that they inherit.
//!
//! A unit's *sources* for a property are itself if it states the property, and otherwise its
//! parents' sources, each counted once. A policy settles their values into one.

mod account;
mod billing;
mod build;
mod change;
mod dot;
mod edit;
mod explain;
mod export;
mod file;
mod findings;
mod hoist;
mod import;
mod layout;
mod ledger;
mod limit;
mod overdraft;
mod policy;
mod resolve;
mod sandbox;
mod script;
mod shares;
mod sheet;
#[cfg(test)]
mod tests;
mod value;

use rustc_hash::FxHashMap;

use crate::model::diagnostic::did_you_mean;
use crate::model::{Cancelled, Control, Diagnostic, RuleFiles, Text, TextFile};
pub use billing::{Billing, BillingSum, JobTotals, PartitionRates};
pub use change::OrgChange;
pub use edit::{Edit, assignment};
pub use explain::ValueExplanation;
pub use export::Pruning;
pub use findings::OrgFinding;
pub use import::{Imported, from_slurm};
pub use layout::{AccountTree, Export};
pub use ledger::Ledger;
use policy::Policy;
pub use policy::policies;
pub use resolve::Resolved;
pub use script::check_scripts;
pub use sheet::from_sheet;
pub use value::{Value, ValueKind};

/// A position in [`Organization::units`].
pub type UnitId = usize;
/// A position in [`Organization::properties`].
pub type PropertyId = usize;

/// Why an organization could not be read or changed.
#[derive(Debug, thiserror::Error)]
pub enum OrgError {
    #[error(transparent)]
    File(#[from] Diagnostic),
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    #[error("{0}")]
    Refused(String),
}

/// A department, group or project. It becomes one or more accounts in Slurm.
#[derive(Default)]
pub struct Unit {
    pub name: Text,
    pub parents: Vec<UnitId>,
    pub children: Vec<UnitId>,
    pub users: Vec<Text>,
    /// Its name in Slurm, where that is not made from its own.
    account: Option<Text>,
    export: Option<Export>,
    /// Like every `at`, a byte offset in the file.
    at: usize,
}

/// Something that units inherit, with all that the file says about it.
pub struct Property {
    pub name: Text,
    pub kind: ValueKind,
    /// The file's policy.
    policy: Option<Choice>,
    /// The units' own policies, in unit order.
    choices: Vec<(UnitId, Choice)>,
    /// In unit order, a unit's `set` before its `local`.
    statements: Vec<Statement>,
}

/// A policy, and where it was chosen.
struct Choice {
    policy: Policy,
    at: usize,
}

/// A value that one unit sets itself.
pub struct Statement {
    unit: UnitId,
    value: Value,
    /// It holds for the unit, and is not passed on.
    pub local: bool,
    at: usize,
}

impl Property {
    fn has_script(&self) -> bool {
        let mut choices = self.policy.iter().chain(self.choices.iter().map(|(_, choice)| choice));
        choices.any(|choice| matches!(choice.policy, Policy::Script(_)))
    }

    fn statement(&self, unit: UnitId, local: bool) -> Option<&Statement> {
        let found = self.statements.binary_search_by_key(&(unit, local), |it| (it.unit, it.local));
        found.ok().map(|at| &self.statements[at])
    }

    /// What the unit says of itself.
    pub fn stated(&self, unit: UnitId) -> Option<&Statement> {
        self.statement(unit, true).or_else(|| self.statement(unit, false))
    }

    fn choice(&self, unit: UnitId) -> Option<&Choice> {
        let found = self.choices.binary_search_by_key(&unit, |(unit, _)| *unit);
        found.ok().map(|at| &self.choices[at].1)
    }

    /// The name of the policy that holds at a unit.
    pub fn policy_at(&self, unit: UnitId) -> &str {
        self.choice(unit).or(self.policy.as_ref()).map_or("agree", |choice| choice.policy.name())
    }
}

/// A file that has been read, found sound and resolved.
pub struct Organization {
    pub file: TextFile,
    /// In the file's order.
    pub units: Vec<Unit>,
    /// In name order.
    pub properties: Vec<Property>,
    /// How units with several parents go into Slurm, unless they say otherwise.
    pub export: Export,
    by_name: FxHashMap<Text, UnitId>,
    /// Parents before their children.
    order: Vec<UnitId>,
    line_ends: Vec<usize>,
    /// One for each property.
    columns: Vec<resolve::PropertyColumn>,
}

impl Organization {
    pub fn read(file: &TextFile, rules: &RuleFiles, control: &Control) -> Result<Self, OrgError> {
        let mut organization = file::parse(file, rules)?;
        organization.columns = resolve::columns(&organization, control)?;
        Ok(organization)
    }

    pub fn find_unit(&self, name: &str) -> Option<UnitId> {
        self.by_name.get(name).copied()
    }

    pub fn find_property(&self, name: &str) -> Option<PropertyId> {
        self.properties.binary_search_by(|property| (*property.name).cmp(name)).ok()
    }

    pub fn unit(&self, name: &str) -> Result<UnitId, OrgError> {
        let known = self.units.iter().map(|unit| &*unit.name);
        self.find_unit(name).ok_or_else(|| self.lacks("unit", name, known))
    }

    pub fn property(&self, name: &str) -> Result<PropertyId, OrgError> {
        let known = self.properties.iter().map(|property| &*property.name);
        self.find_property(name).ok_or_else(|| self.lacks("property", name, known))
    }

    fn lacks<'a>(&self, what: &str, name: &str, known: impl Iterator<Item = &'a str>) -> OrgError {
        let hint = did_you_mean(name, known).unwrap_or("`kilter org show` lists them".to_owned());
        OrgError::Refused(format!("{} has no {what} `{name}`; {hint}", self.file.path))
    }

    pub fn name(&self, unit: UnitId) -> &str {
        &self.units[unit].name
    }

    /// "a, b, c", and of a long list the first few.
    pub fn names(&self, units: impl IntoIterator<Item = UnitId>) -> String {
        some_of(units.into_iter().map(|unit| self.name(unit)))
    }

    /// `path:line` of a unit's table.
    pub fn place_of(&self, unit: UnitId) -> String {
        self.place(self.units[unit].at)
    }

    fn place(&self, at: usize) -> String {
        format!("{}:{}", self.file.path, 1 + self.line_ends.partition_point(|&end| end < at))
    }
}

fn some_of<T: ToString>(items: impl IntoIterator<Item = T>) -> String {
    crate::model::text::some_of(items, 8)
}
