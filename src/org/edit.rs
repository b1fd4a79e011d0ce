//! Changing the file's text, and leaving its comments and layout as they are.

use toml_edit::{
    Array, DocumentMut, InlineTable, Item, RawString, Table, TableLike, Value as Toml,
};

use super::{Export, OrgError, Organization, ValueKind};
use crate::model::toml_edit::{put, with_line_ends_of};

/// A change to one unit or, for a policy or an export, to the whole file.
#[derive(Clone, Debug)]
pub enum Edit {
    /// Adds the unit.
    Add,
    /// `value` is as typed. With `local` unknown, it stays where the unit has it, or else is set.
    State {
        property: String,
        value: String,
        local: Option<bool>,
    },
    Unset {
        property: String,
    },
    /// `None` takes the policy away.
    Policy {
        property: String,
        policy: Option<String>,
    },
    Parents(Vec<String>),
    Users(Vec<String>),
    Export(Export),
}

impl Edit {
    /// From names with commas between them. A unit's name may hold spaces.
    pub fn parents(typed: &str) -> Self {
        let names = typed.split(',').map(str::trim).filter(|name| !name.is_empty());
        Self::Parents(names.map(String::from).collect())
    }

    pub fn users(typed: &str) -> Self {
        Self::Users(typed.split(',').flat_map(str::split_whitespace).map(String::from).collect())
    }
}

/// The two sides of `NAME=VALUE`.
pub fn assignment(typed: &str) -> Result<(String, String), String> {
    let sides = typed.split_once('=').map(|(name, value)| (name.trim(), value.trim()));
    let sides = sides.filter(|(name, _)| !name.is_empty());
    let (name, value) = sides.ok_or("write a name, = and a value, as in cpus=400")?;
    Ok((name.to_owned(), value.to_owned()))
}

fn refused(why: impl Into<String>) -> OrgError {
    OrgError::Refused(why.into())
}

impl Organization {
    /// The file's text after these edits. It has yet to be read, and may not be sound.
    pub(super) fn edited(&self, unit: Option<&str>, edits: &[Edit]) -> Result<String, OrgError> {
        let mut document: DocumentMut =
            self.file.text.parse().map_err(|error| refused(format!("{error}")))?;
        let table = match unit {
            None => document.as_table_mut(),
            Some(name) => self.table_of(name, matches!(edits, [Edit::Add, ..]), &mut document)?,
        };
        edits.iter().try_for_each(|edit| self.apply(edit, unit, table))?;
        let text = with_comments_of(&self.file.text.replace("\r\n", "\n"), &document.to_string());
        Ok(with_line_ends_of(&self.file.text, text))
    }

    fn table_of<'d>(
        &self,
        name: &str,
        is_new: bool,
        document: &'d mut DocumentMut,
    ) -> Result<&'d mut dyn TableLike, OrgError> {
        match is_new {
            true if self.find_unit(name).is_some() => {
                return Err(refused(format!("there is a unit `{name}` already")));
            }
            true => {}
            false => drop(self.unit(name)?),
        }
        let mut headless = Table::new();
        headless.set_implicit(true);
        let units = document.entry("unit").or_insert(Item::Table(headless));
        let blank = if units.is_table() { toml_edit::table() } else { InlineTable::new().into() };
        let unit = units.as_table_like_mut().map(|units| units.entry(name).or_insert(blank));
        unit.and_then(Item::as_table_like_mut)
            .ok_or_else(|| refused(format!("`{name}` is no table")))
    }

    fn apply(
        &self,
        edit: &Edit,
        unit: Option<&str>,
        table: &mut dyn TableLike,
    ) -> Result<(), OrgError> {
        match (edit, unit) {
            (Edit::Policy { property, policy }, _) => {
                if unit.is_none() && policy.is_some() {
                    table.entry("policy").or_insert(toml_edit::table());
                }
                put_in(table, "policy", property, policy.as_deref().map(Toml::from));
            }
            (Edit::Export(export), _) => put(table, "export", Some(export.name().into())),
            (_, None) => return Err(refused("name the unit to change")),
            (Edit::Add, _) => {}
            (Edit::Parents(names), _) => put_names(table, "parents", names),
            (Edit::Users(names), _) => put_names(table, "users", names),
            (Edit::State { property, value, local }, Some(unit)) => {
                if value.is_empty() {
                    return Err(refused(format!("give {property} a value, or unset it")));
                }
                let known = self.find_property(property).map(|it| &self.properties[it]);
                let stated = known.zip(self.find_unit(unit)).and_then(|(it, unit)| it.stated(unit));
                let kind = known.filter(|it| !it.statements.is_empty()).map(|it| it.kind);
                let (value, was_local) = (typed(value, kind), stated.is_some_and(|it| it.local));
                match local.unwrap_or(was_local) {
                    true if property == "priority" && table.contains_key("priority") => {
                        put(table, "priority", Some(value))
                    }
                    true => put_in(table, "local", property, Some(value)),
                    false => {
                        // It would hide the new value from the unit itself.
                        put_in(table, "local", property, None);
                        put_in(table, "set", property, Some(value));
                    }
                }
            }
            (Edit::Unset { property }, Some(unit)) => {
                if self.properties[self.property(property)?].stated(self.unit(unit)?).is_none() {
                    return Err(refused(format!("{unit} states no {property} of its own")));
                }
                if property == "priority" {
                    put(table, "priority", None);
                }
                ["set", "local"].iter().for_each(|section| put_in(table, section, property, None));
            }
        }
        Ok(())
    }
}

/// Nobody types quotes round 2h, or brackets round the items of what is known to be a list.
fn typed(text: &str, kind: Option<ValueKind>) -> Toml {
    let is_bracketed = text.starts_with('[') && text.ends_with(']');
    match text.parse::<Toml>() {
        Ok(list @ Toml::Array(_)) => list,
        _ if kind == Some(ValueKind::List) || is_bracketed && kind.is_none() => {
            let items = text.trim_matches(['[', ']']).split(',').map(str::trim);
            items.filter(|item| !item.is_empty()).map(|item| typed(item, None)).collect()
        }
        Ok(quoted @ Toml::String(_)) => quoted,
        Ok(plain @ (Toml::Integer(_) | Toml::Float(_) | Toml::Boolean(_)))
            if kind != Some(ValueKind::Text) =>
        {
            plain
        }
        _ => text.into(),
    }
}

/// As [`put`], in a table within this one, which is made or dropped as needed.
fn put_in(table: &mut dyn TableLike, section: &str, key: &str, value: Option<Toml>) {
    if value.is_none() && !table.contains_key(section) {
        return;
    }
    let item = table.entry(section).or_insert(InlineTable::new().into());
    let Some(inner) = item.as_table_like_mut() else { return };
    let size = inner.len();
    let is_nested = |(outer, _): &(&str, &str)| inner.get(outer).is_some_and(Item::is_table_like);
    match key.split_once('.').filter(is_nested).filter(|_| !inner.contains_key(key)) {
        Some((outer, rest)) => put_in(inner, outer, rest, value),
        None => put(inner, key, value),
    }
    let (is_resized, is_empty) = (inner.len() != size, inner.is_empty());
    // Only a table on one line can be respaced without losing a comment.
    let has_comment = item.to_string().contains('#');
    if let Some(inline) = item.as_inline_table_mut().filter(|_| is_resized)
        && !inline.to_string().contains('\n')
    {
        inline.fmt();
    }
    let is_inline = item.is_inline_table();
    let above = table.key(section).and_then(|key| key.leaf_decor().prefix()?.as_str());
    if is_empty && is_inline && !has_comment && !above.is_some_and(|above| above.contains('#')) {
        table.remove(section);
    }
}

/// A list on several lines is written a name to a line, each with the comment that was beside it.
fn put_names(table: &mut dyn TableLike, key: &str, names: &[String]) {
    let old = table.get(key).and_then(Item::as_array);
    let spread = old.filter(|old| old.to_string().contains('\n')).and_then(|old| {
        let raw =
            |space: Option<&RawString>| space.and_then(RawString::as_str).unwrap_or("").to_owned();
        // What follows the bracket, and then what follows each name.
        let before =
            old.iter().map(|name| raw(name.decor().prefix())).chain([raw(Some(old.trailing()))]);
        let after =
            [String::new()].into_iter().chain(old.iter().map(|name| raw(name.decor().suffix())));
        let gaps: Vec<_> =
            after.zip(before).map(|(after, before)| after + before.as_str()).collect();
        let beside = |at: usize| gaps[at].lines().next().unwrap_or("").trim_end();
        let indent = gaps[0].rsplit('\n').next().unwrap_or("");
        let lines = names.iter().map(|name| {
            let at = old.iter().position(|old| old.as_str() == Some(name));
            format!("{indent}{},{}\n", Toml::from(name), at.map_or("", |at| beside(at + 1)))
        });
        format!("[{}\n{}]", beside(0), lines.collect::<String>()).parse().ok()
    });
    put(table, key, Some(spread.unwrap_or_else(|| Array::from_iter(names).into())));
}

/// TOML ties a comment to the key below it, but it may head several, so it outlives that key.
fn with_comments_of(old: &str, new: &str) -> String {
    let new = new.replace("\r\n", "\n");
    let diff = similar::TextDiff::from_lines(old, new.as_str());
    let kept = diff.iter_all_changes().filter(|line| {
        let is_comment = line.value().trim_start().starts_with('#');
        line.tag() != similar::ChangeTag::Delete || is_comment && line.value().ends_with('\n')
    });
    kept.map(|line| line.value()).collect()
}
