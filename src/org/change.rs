//! An edit that has not been saved, with all that would follow from it.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::{Edit, OrgError, OrgFinding, Organization, Resolved};
use crate::model::text::count;
use crate::model::{Control, RuleFiles, Text, TextFile};

/// The organization before and after some edits, and how the two differ.
pub struct OrgChange {
    pub before: Arc<Organization>,
    pub after: Arc<Organization>,
    /// Every value that differs, parents first.
    pub effects: Vec<ValueChange>,
    /// The findings that the edit brings.
    pub new_findings: Vec<String>,
    /// Those that it ends.
    pub ended_findings: Vec<String>,
}

/// One value that an edit changes, in its own unit or by inheritance.
pub struct ValueChange {
    pub unit: Text,
    pub property: Text,
    /// `None` is no such property.
    pub from: Option<String>,
    pub to: Option<String>,
}

impl OrgChange {
    /// Fails, as reading would, if the file would no longer be sound.
    pub fn new(
        before: Arc<Organization>,
        unit: Option<&str>,
        edits: &[Edit],
        rules: &RuleFiles,
        control: &Control,
    ) -> Result<Self, OrgError> {
        let file = TextFile::new(&before.file.path, before.edited(unit, edits)?);
        let after = Arc::new(Organization::read(&file, rules, control)?);
        let properties = before.properties.iter().chain(&after.properties);
        let names: BTreeSet<_> = properties.map(|property| &property.name).collect();
        let pairs =
            names.into_iter().map(|it| (it, before.find_property(it), after.find_property(it)));
        let pairs: Vec<_> = pairs.collect();
        let mut effects = Vec::new();
        for &unit in &after.order {
            let old_unit = before.find_unit(after.name(unit));
            for &(property, old, new) in &pairs {
                let from = old_unit.zip(old).and_then(|(unit, old)| before.resolved(unit, old));
                let to = new.and_then(|new| after.resolved(unit, new));
                if from.map(|it| it.value()) != to.map(|it| it.value()) {
                    let [from, to] = [from, to].map(|it| it.as_ref().map(Resolved::text));
                    let (unit, property) = (after.units[unit].name.clone(), property.clone());
                    effects.push(ValueChange { unit, property, from, to });
                }
            }
        }
        let (old, new) = (before.findings(), after.findings());
        let new_findings = only_in((&after, &new), (&before, &old));
        let ended_findings = only_in((&before, &old), (&after, &new));
        Ok(Self { before, after, effects, new_findings, ended_findings })
    }

    pub fn is_empty(&self) -> bool {
        self.before.file.text == self.after.file.text
    }

    pub fn headline(&self) -> String {
        let units = self.effects.chunk_by(|a, b| a.unit == b.unit).count();
        format!("changes {} in {}", count(self.effects.len(), "value"), count(units, "unit"))
    }
}

type Found<'a> = (&'a Organization, &'a [OrgFinding]);

/// Lines move in an edit, so findings are matched by what they are about.
fn only_in((org, findings): Found, (other, others): Found) -> Vec<String> {
    let subject = |org: &Organization, it: &OrgFinding| {
        (
            it.kind(),
            org.units[it.unit].name.clone(),
            it.property.map(|id| org.properties[id].name.clone()),
        )
    };
    let known: BTreeSet<_> = others.iter().map(|it| subject(other, it)).collect();
    findings.iter().filter(|it| !known.contains(&subject(org, it))).map(|it| it.text(org)).collect()
}

impl fmt::Display for OrgChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.after.file.path)?;
        let diff = similar::TextDiff::from_lines(&self.before.file.text, &self.after.file.text);
        for line in diff.iter_all_changes().filter(|line| line.tag() != similar::ChangeTag::Equal) {
            writeln!(f, "  {} {}", line.tag(), line.value().trim_end())?;
        }
        self.new_findings.iter().try_for_each(|text| writeln!(f, "\nNew finding: {text}"))?;
        self.ended_findings.iter().try_for_each(|text| writeln!(f, "\nNo longer so: {text}"))?;
        writeln!(f, "\nThis {}.", self.headline())?;
        let width =
            self.effects.iter().map(|it| it.unit.chars().count()).max().unwrap_or(0).min(30);
        self.effects.iter().try_for_each(|ValueChange { unit, property, from, to }| {
            let [from, to] = [from, to].map(|value| value.as_deref().unwrap_or("none"));
            writeln!(f, "  {unit:width$}  {property}: {from} -> {to}")
        })
    }
}
