//! Putting an organization together from a file of any format, and finding its mistakes.

use std::ops::Range;
use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};

use super::policy::{BuiltIn, Policy, policies};
use super::script::{self, Script};
use super::value::is_unlimited;
use super::{Choice, Export, Organization, Property, Statement, Unit, UnitId, Value, ValueKind};
use crate::model::diagnostic::did_you_mean;
use crate::model::{Diagnostic, RuleFiles, Text, TextFile};

/// Units times properties.
const VALUE_LIMIT: usize = 50_000_000;

/// Where something is written, in bytes from the start of the file.
pub type Span = Range<usize>;

struct NamedParent {
    child: UnitId,
    name: Box<str>,
    span: Span,
}

/// Takes units and values in any order, and checks them once all are in.
pub struct OrgBuilder<'a> {
    file: &'a TextFile,
    rules: &'a RuleFiles,
    pub units: Vec<Unit>,
    pub export: Export,
    by_name: FxHashMap<Text, UnitId>,
    /// Children with the names of their parents, which may come later in the file.
    edges: Vec<NamedParent>,
    properties: FxHashMap<Text, Draft>,
    scripts: FxHashMap<Box<str>, Arc<Script>>,
}

/// A property whose values are still as they were written.
#[derive(Default)]
struct Draft {
    declared: Option<ValueKind>,
    policy: Option<Choice>,
    choices: Vec<(UnitId, Choice)>,
    statements: Vec<Statement>,
}

impl<'a> OrgBuilder<'a> {
    pub fn new(file: &'a TextFile, rules: &'a RuleFiles) -> Self {
        Self {
            file,
            rules,
            units: Vec::new(),
            export: Export::default(),
            by_name: FxHashMap::default(),
            edges: Vec::new(),
            properties: FxHashMap::default(),
            scripts: FxHashMap::default(),
        }
    }

    pub fn unit(&mut self, name: &str, span: Span) -> Result<UnitId, Diagnostic> {
        if name.trim().is_empty() {
            return Err(self.file.error(span, "a unit needs a name", ""));
        }
        let (name, id) = (Text::from(name), self.units.len());
        if let Some(earlier) = self.by_name.insert(name.clone(), id) {
            let hint = format!("it is also at {}", self.file.place(self.units[earlier].at));
            return Err(self.file.error(span, &format!("duplicate unit `{name}`"), &hint));
        }
        self.units.push(Unit { name, at: span.start, ..Unit::default() });
        Ok(id)
    }

    pub fn parent(&mut self, unit: UnitId, name: &str, span: Span) {
        self.edges.push(NamedParent { child: unit, name: name.into(), span });
    }

    fn with_draft(&mut self, property: &str, change: impl FnOnce(&mut Draft)) {
        match self.properties.get_mut(property) {
            Some(draft) => change(draft),
            None => change(self.properties.entry(property.into()).or_default()),
        }
    }

    pub fn declare(&mut self, property: &str, kind: ValueKind) {
        self.with_draft(property, |draft| draft.declared = Some(kind));
    }

    pub fn state(&mut self, unit: UnitId, property: &str, value: Value, local: bool, at: usize) {
        self.with_draft(property, |it| it.statements.push(Statement { unit, value, local, at }));
    }

    /// Chooses a policy for one unit, or for the file.
    pub fn choose(
        &mut self,
        unit: Option<UnitId>,
        property: &str,
        name: &str,
        span: Span,
    ) -> Result<(), Diagnostic> {
        let choice = Choice { at: span.start, policy: self.policy(name, span)? };
        self.with_draft(property, |draft| match unit {
            Some(unit) => draft.choices.push((unit, choice)),
            None => draft.policy = Some(choice),
        });
        Ok(())
    }

    fn policy(&mut self, name: &str, span: Span) -> Result<Policy, Diagnostic> {
        if let Some(policy) = BuiltIn::named(name) {
            return Ok(Policy::BuiltIn(policy));
        }
        if let Some(script) = self.scripts.get(name) {
            return Ok(Policy::Script(script.clone()));
        }
        let Some((_, file)) = script::files(self.rules).find(|(own, _)| *own == name) else {
            let known = policies(self.rules, None).into_iter().map(|(name, _)| name);
            let hint = did_you_mean(name, known)
                .unwrap_or(format!("it is not built in, and the rules have no org/{name}.rhai"));
            return Err(self.file.error(span, &format!("unknown policy `{name}`"), &hint));
        };
        let script = Arc::new(Script::compile(name, file)?);
        self.scripts.insert(name.into(), script.clone());
        Ok(Policy::Script(script))
    }

    /// The organization, not yet resolved.
    pub fn finish(mut self) -> Result<Organization, Diagnostic> {
        if self.units.len() * self.properties.len() > VALUE_LIMIT {
            let message = format!("units times properties may be {VALUE_LIMIT} at the most");
            return Err(self.file.error(0..0, &message, ""));
        }
        self.link()?;
        let order = self.order()?;
        let mut drafts: Vec<_> = self.properties.drain().collect();
        drafts.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        let properties = drafts.into_iter().map(|(name, draft)| self.typed(name, draft));
        Ok(Organization {
            properties: properties.collect::<Result<_, _>>()?,
            line_ends: memchr::memchr_iter(b'\n', self.file.text.as_bytes()).collect(),
            file: self.file.clone(),
            units: self.units,
            export: self.export,
            by_name: self.by_name,
            order,
            columns: Vec::new(),
        })
    }

    fn link(&mut self) -> Result<(), Diagnostic> {
        let mut linked = FxHashSet::default();
        for NamedParent { child, name, span } in &self.edges {
            let Some(&parent) = self.by_name.get(&**name) else {
                let others = self.units.iter().enumerate().filter(|(other, _)| other != child);
                let hint = did_you_mean(name, others.map(|(_, unit)| &*unit.name));
                let hint = hint.as_deref().unwrap_or("no unit has that name");
                return Err(self.file.error(
                    span.clone(),
                    &format!("unknown parent `{name}`"),
                    hint,
                ));
            };
            if !linked.insert((*child, parent)) {
                let message = format!("duplicate parent `{name}`");
                return Err(self.file.error(span.clone(), &message, "name it once"));
            }
            self.units[*child].parents.push(parent);
            self.units[parent].children.push(*child);
        }
        Ok(())
    }

    /// Kahn's algorithm, which needs no stack however deep the organization is.
    fn order(&self) -> Result<Vec<UnitId>, Diagnostic> {
        let mut waiting: Vec<_> = self.units.iter().map(|unit| unit.parents.len()).collect();
        let mut order: Vec<_> = (0..waiting.len()).filter(|&unit| waiting[unit] == 0).collect();
        let mut done = 0;
        while let Some(&unit) = order.get(done) {
            done += 1;
            for &child in &self.units[unit].children {
                waiting[child] -= 1;
                order.extend((waiting[child] == 0).then_some(child));
            }
        }
        match waiting.iter().position(|&parents| parents > 0) {
            None => Ok(order),
            Some(start) => Err(self.cycle_above(start, &waiting)),
        }
    }

    /// Whatever still waits has a parent that waits, so going up must come round.
    fn cycle_above(&self, start: UnitId, waiting: &[usize]) -> Diagnostic {
        let up =
            |unit: &UnitId| self.units[*unit].parents.iter().copied().find(|&it| waiting[it] > 0);
        let mut seen = FxHashSet::default();
        let first = std::iter::successors(Some(start), up).find(|unit| !seen.insert(*unit));
        let first = first.unwrap_or(start);
        let rest = std::iter::successors(up(&first), up).take_while(|&unit| unit != first);
        let cycle = [first].into_iter().chain(rest).chain([first]);
        let mut names: Vec<_> = cycle.map(|unit| &*self.units[unit].name).collect();
        let edge = self.edges.iter().find(|it| it.child == first && *it.name == *names[1]);
        let span = edge.map_or(0..0, |it| it.span.clone());
        if names.len() > 100 {
            names.splice(50..names.len() - 50, ["..."]);
        }
        let message = format!("a cycle of parents: {}", names.join(" -> "));
        self.file.error(span, &message, "no unit can be its own ancestor")
    }

    /// Gives a property one kind, and reads each of its values as that.
    fn typed(&self, name: Text, draft: Draft) -> Result<Property, Diagnostic> {
        let Draft { declared, policy, mut choices, mut statements } = draft;
        let error =
            |at: usize, message: String, hint: &str| self.file.error(at..at + 1, &message, hint);
        statements.sort_by_key(|it| (it.unit, it.local));
        choices.sort_by_key(|(unit, _)| *unit);
        let is_repeat =
            |pair: &&[Statement]| (pair[0].unit, pair[0].local) == (pair[1].unit, pair[1].local);
        if let Some(pair) = statements.windows(2).find(is_repeat) {
            let hint = format!("it is also at {}", self.file.place(pair[0].at));
            return Err(error(pair[1].at, format!("duplicate property `{name}`"), &hint));
        }

        let fixed = declared.or_else(|| customary_kind(&name, &statements));
        let evident = statements.iter().find_map(|it| Some((it.value.evident_kind()?, it.at)));
        let unlimited = |it: &Statement| matches!(&it.value, Value::Text(it) if is_unlimited(it));
        let vague =
            if statements.iter().any(unlimited) { ValueKind::Number } else { ValueKind::Text };
        let kind = fixed.or(evident.map(|(kind, _)| kind)).unwrap_or(vague);
        for statement in &mut statements {
            let own = statement.value.evident_kind();
            let may_be = fixed.is_some() || own.is_none_or(|own| own == kind);
            statement.value = kind.read(&statement.value).filter(|_| may_be).ok_or_else(|| {
                let own = own.unwrap_or(ValueKind::Text).noun();
                let (other, hint) = match evident.filter(|_| fixed.is_none()) {
                    Some((_, at)) => (
                        format!("at {}", self.file.place(at)),
                        "write them alike, or name its type under [type]",
                    ),
                    None => ("elsewhere".to_owned(), spelling(kind)),
                };
                let message =
                    format!("a mix of types: `{name}` is {own} here, but {} {other}", kind.noun());
                error(statement.at, message, hint)
            })?;
        }

        let all = policy.iter().chain(choices.iter().map(|(_, choice)| choice));
        let mut unfit = all.filter(|choice| !statements.is_empty() && !choice.policy.fits(kind));
        if let Some(choice) = unfit.next() {
            let fitting: Vec<_> = policies(self.rules, Some(kind)).iter().map(|it| it.0).collect();
            let policy = choice.policy.name();
            let message = format!("`{policy}` cannot settle `{name}`, which is {}", kind.noun());
            return Err(error(choice.at, message, &format!("choose {}", fitting.join(", "))));
        }
        Ok(Property { name, kind, policy, choices, statements })
    }
}

/// Where one value of a Slurm limit has a unit, those without one are read as Slurm reads them.
fn customary_kind(property: &str, statements: &[Statement]) -> Option<ValueKind> {
    let kind = match property {
        "max_wall" => ValueKind::Duration,
        "memory" => ValueKind::Size,
        _ => return None,
    };
    let spells_it =
        |it: &Statement| it.value.kind() == ValueKind::Text && kind.read(&it.value).is_some();
    statements.iter().any(spells_it).then_some(kind)
}

fn spelling(kind: ValueKind) -> &'static str {
    match kind {
        ValueKind::Duration => "write it as in \"90m\", \"2d\" or \"1-12:00:00\"",
        ValueKind::Size => "write it as in \"500M\" or \"1.5T\"",
        _ => "",
    }
}
