//! The organization file. It is read from TOML's own tree, which has the places of things and is
//! quick enough for 100,000 units.

use toml::Spanned;
use toml::de::{DeString, DeTable, DeValue};

use super::build::OrgBuilder;
use super::{Export, Organization, Value, ValueKind};
use crate::model::diagnostic::did_you_mean;
use crate::model::{Diagnostic, RuleFiles, TextFile};

pub const VERSION: u32 = 1;

const FILE_KEYS: [&str; 5] = ["version", "export", "policy", "type", "unit"];
const UNIT_KEYS: [&str; 8] =
    ["parents", "set", "local", "policy", "users", "priority", "account", "export"];

type Key<'a> = Spanned<DeString<'a>>;
type Item<'a> = Spanned<DeValue<'a>>;
type Read<T = ()> = Result<T, Diagnostic>;

struct Reader<'a> {
    file: &'a TextFile,
    builder: OrgBuilder<'a>,
}

pub fn parse(file: &TextFile, rules: &RuleFiles) -> Read<Organization> {
    file.need_room_for_toml()?;
    let root = DeTable::parse(&file.text).map_err(|error| {
        match file.path.to_lowercase().ends_with(".csv") {
            true => file.error(
                0..0,
                "this is a spreadsheet",
                "`kilter org import` makes it a file of units",
            ),
            false => file.toml_error(&error),
        }
    })?;
    let mut reader = Reader { file, builder: OrgBuilder::new(file, rules) };
    reader.root(root.get_ref())?;
    drop(root);
    reader.builder.finish()
}

impl Reader<'_> {
    fn root(&mut self, root: &DeTable) -> Read {
        if let Some(version) = root.get("version")
            && self.value(version)? != Value::number(VERSION.into())
        {
            let message = format!("this Kilter reads only version {VERSION}");
            return Err(self.file.error(
                version.span(),
                &message,
                "a higher number needs a newer Kilter",
            ));
        }
        for (key, item) in root {
            match &**key.get_ref() {
                "version" => {}
                "export" => self.builder.export = self.export(item)?,
                "policy" => self.policies(None, item)?,
                "type" => self.leaves("", item, &mut |reader, property, item| {
                    let kinds = ValueKind::ALL.map(|kind| (kind.name(), kind));
                    let kind = reader.one_of(item, &kinds)?;
                    reader.builder.declare(property, kind);
                    Ok(())
                })?,
                "unit" => {
                    let mut units: Vec<_> = self.table(item)?.iter().collect();
                    units.sort_by_key(|(name, _)| name.span().start);
                    units.into_iter().try_for_each(|(name, item)| self.unit(name, item))?;
                }
                _ => return Err(self.unknown(key, &FILE_KEYS, "a unit begins with [unit.NAME]")),
            }
        }
        Ok(())
    }

    fn unit(&mut self, name: &Key, item: &Item) -> Read {
        let unit = self.builder.unit(name.get_ref(), name.span())?;
        for (key, item) in self.table(item)? {
            match &**key.get_ref() {
                "parents" => {
                    for parent in one_or_more(item) {
                        let name = self.text(parent)?;
                        self.builder.parent(unit, name, parent.span());
                    }
                }
                "users" => {
                    let users = one_or_more(item).iter().map(|user| Ok(self.text(user)?.into()));
                    self.builder.units[unit].users = users.collect::<Read<_>>()?;
                }
                section @ ("set" | "local") => {
                    self.leaves("", item, &mut |reader, name, item| {
                        let value = reader.value(item)?;
                        reader.builder.state(
                            unit,
                            name,
                            value,
                            section == "local",
                            item.span().start,
                        );
                        Ok(())
                    })?
                }
                "priority" => {
                    let value = self.value(item)?;
                    self.builder.state(unit, "priority", value, true, item.span().start);
                }
                "policy" => self.policies(Some(unit), item)?,
                "account" => self.builder.units[unit].account = Some(self.text(item)?.into()),
                "export" => self.builder.units[unit].export = Some(self.export(item)?),
                other => {
                    let hint = format!("a property goes in set = {{ {other} = ... }}");
                    return Err(self.unknown(key, &UNIT_KEYS, &hint));
                }
            }
        }
        Ok(())
    }

    fn policies(&mut self, unit: Option<usize>, item: &Item) -> Read {
        self.leaves("", item, &mut |reader, property, item| {
            let name = reader.text(item)?;
            reader.builder.choose(unit, property, name, item.span())
        })
    }

    /// Visits a table's values. Those in tables within it get dotted names; TOML limits the depth.
    fn leaves(
        &mut self,
        prefix: &str,
        item: &Item,
        visit: &mut dyn FnMut(&mut Self, &str, &Item) -> Read,
    ) -> Read {
        self.table(item)?.iter().try_for_each(|(key, item)| match key.get_ref() {
            key if item.get_ref().is_table() => {
                self.leaves(&format!("{prefix}{key}."), item, visit)
            }
            key if prefix.is_empty() => visit(self, key, item),
            key => visit(self, &format!("{prefix}{key}"), item),
        })
    }

    fn value(&self, item: &Item) -> Read<Value> {
        let number = match item.get_ref() {
            DeValue::String(text) => return Ok(Value::Text((**text).into())),
            // TOML takes a bare 12:00:00 for a time of day.
            DeValue::Datetime(_) => return Ok(Value::Text(self.file.text[item.span()].into())),
            DeValue::Boolean(truth) => return Ok(Value::Boolean(*truth)),
            DeValue::Array(items) => {
                let items = items.iter().map(|item| match item.get_ref() {
                    DeValue::Array(_) => Err(self.expected(item, "text or a number")),
                    _ => self.value(item),
                });
                return items.collect::<Read<Vec<_>>>().map(Value::list);
            }
            DeValue::Table(_) => return Err(self.expected(item, "text or a number")),
            DeValue::Integer(whole) => {
                i64::from_str_radix(whole.as_str(), whole.radix()).ok().map(|whole| whole as f64)
            }
            DeValue::Float(number) => number.as_str().parse().ok(),
        };
        let number = number.filter(|&number| number > f64::NEG_INFINITY).map(Value::number);
        number.ok_or_else(|| self.file.error(item.span(), "this is no usable number", ""))
    }

    fn export(&self, item: &Item) -> Read<Export> {
        self.one_of(item, &Export::ALL.map(|export| (export.name(), export)))
    }

    fn one_of<T: Copy>(&self, item: &Item, choices: &[(&str, T)]) -> Read<T> {
        let typed = self.text(item)?;
        let chosen = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(typed));
        chosen.map(|(_, choice)| *choice).ok_or_else(|| {
            let names: Vec<_> = choices.iter().map(|(name, _)| *name).collect();
            self.file.error(item.span(), &format!("expected one of {}", names.join(", ")), "")
        })
    }

    fn table<'t, 'i>(&self, item: &'t Item<'i>) -> Read<&'t DeTable<'i>> {
        item.get_ref().as_table().ok_or_else(|| self.expected(item, "a table"))
    }

    fn text<'t>(&self, item: &'t Item) -> Read<&'t str> {
        item.get_ref().as_str().ok_or_else(|| self.expected(item, "a name in quotes"))
    }

    fn expected(&self, item: &Item, what: &str) -> Diagnostic {
        let hint = format!("found {}", item.get_ref().type_str());
        self.file.error(item.span(), &format!("expected {what}"), &hint)
    }

    fn unknown(&self, key: &Key, known: &[&str], otherwise: &str) -> Diagnostic {
        let hint = did_you_mean(key.get_ref(), known.iter().copied());
        let message = format!("unknown key `{}`", key.get_ref());
        self.file.error(key.span(), &message, hint.as_deref().unwrap_or(otherwise))
    }
}

fn one_or_more<'t, 'i>(item: &'t Item<'i>) -> &'t [Item<'i>] {
    item.get_ref().as_array().map_or(std::slice::from_ref(item), |items| &items[..])
}
