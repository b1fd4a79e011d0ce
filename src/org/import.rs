//! Writing an organization file from Slurm's accounts, or from a spreadsheet's rows.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;

use toml_edit::{Array, InlineTable, Key, Value as Toml};

use super::file::VERSION;
use super::limit::{FAIRSHARE_PARENT, property_of};
use super::value::MINUTE;
use super::{Value, ValueKind, some_of};
use crate::model::text::inert;
use crate::slurm::state::amount::MB;
use crate::slurm::state::{Accounts, AssociationLimits, Fairshare, Word};

/// A unit on its way into a file.
#[derive(Default)]
pub(super) struct ImportedUnit {
    pub name: String,
    pub parents: Vec<String>,
    pub users: Vec<String>,
    pub set: Vec<(String, Value)>,
    pub local: Vec<(String, Value)>,
}

fn toml(value: &Value) -> Toml {
    match *value {
        Value::Amount(ValueKind::Number, whole) if whole.fract() == 0.0 && whole.abs() < 9e18 => {
            (whole as i64).into()
        }
        Value::Amount(ValueKind::Number, number) if number.is_finite() => number.into(),
        Value::Boolean(truth) => truth.into(),
        Value::List(_) => value.items().map(toml).collect(),
        _ => value.to_string().into(),
    }
}

/// `texts` are the properties to declare as text, since some of their values look like more.
pub(super) fn write(heading: &str, texts: &[&str], entries: &[ImportedUnit]) -> String {
    let mut file = format!("# {heading}\nversion = {VERSION}\n");
    if !texts.is_empty() {
        file += "\n[type]\n";
        texts.iter().for_each(|name| _ = writeln!(file, "{} = \"text\"", Key::new(*name)));
    }
    for ImportedUnit { name, parents, users, set, local } in entries {
        _ = writeln!(file, "\n[unit.{}]", Key::new(name));
        for (key, names) in [("parents", parents), ("users", users)] {
            if !names.is_empty() {
                _ = writeln!(file, "{key} = {}", Array::from_iter(names));
            }
        }
        for (key, values) in [("set", set), ("local", local)] {
            if !values.is_empty() {
                let values = values.iter().map(|(name, value)| (name, toml(value)));
                _ = writeln!(file, "{key} = {}", InlineTable::from_iter(values));
            }
        }
    }
    file
}

/// The text of an organization file, and the warnings that also head it.
pub struct Imported {
    pub text: String,
    pub warnings: Vec<String>,
}

/// Every account but root, each after its parent, with warnings of what the file does not hold.
/// Planning from the result changes nothing.
pub fn from_slurm(accounts: &Accounts) -> Imported {
    let (mut others, mut baseless) = (BTreeSet::new(), Vec::new());
    let mut entries = BTreeMap::<_, ImportedUnit>::new();
    for (holder, association) in
        accounts.associations.iter().filter(|(it, _)| &*it.account != "root")
    {
        let entry = entries.entry(&holder.account).or_default();
        entry.name = holder.account.to_string();
        match &holder.user {
            Some(user) => entry.users.push(user.to_string()),
            None => {
                let is_unit = |it: &&Word| &***it != "root" && accounts.account(it).is_some();
                let parent = association.parent.iter().filter(is_unit);
                entry.parents = parent.map(ToString::to_string).collect();
                let limits = &association.limits;
                let has_list =
                    |it| accounts.account(it).is_some_and(|it| !it.limits.qos.is_empty());
                let qos = match limits.has_relative_qos() {
                    true if !accounts.lineage(&holder.account).any(has_list) => {
                        baseless.push(&holder.account);
                        None
                    }
                    true => Some(accounts.in_force(&holder.account).qos),
                    false => Some(limits.qos.clone()).filter(|qos| !qos.is_empty()),
                };
                state(limits, qos, entry);
                let settings = association.caps().into_keys().map(|(setting, _)| setting);
                others.extend(settings.filter(|it| association.others.contains_key(*it)));
            }
        }
    }
    let mut entries: Vec<_> = entries.into_iter().collect();
    entries.sort_by_cached_key(|(account, _)| {
        let mut path: Vec<_> = accounts.lineage(account).collect();
        path.reverse();
        path
    });
    let entries: Vec<_> = entries.into_iter().map(|(_, entry)| entry).collect();
    let others = (!others.is_empty()).then(|| {
        format!("the file does not hold {}, which plans leave as they are", some_of(others))
    });
    let baseless = (!baseless.is_empty()).then(|| {
        format!(
            "the file does not hold the QOS of {}: each changes a list that no account above \
             it states",
            some_of(baseless)
        )
    });
    let warnings: Vec<_> =
        accounts.warnings.iter().cloned().chain(others).chain(baseless).collect();
    let comments =
        warnings.iter().map(|it| format!("\n# Warning: {}", inert(it).replace('\n', " ")));
    let heading = format!("Imported from Slurm's accounts.{}", String::from_iter(comments));
    Imported { text: write(&heading, &[], &entries), warnings }
}

/// Slurm passes its Max limits and QOS on to sub-accounts, but not group limits or fairshare.
fn state(limits: &AssociationLimits, qos: Option<BTreeSet<Word>>, entry: &mut ImportedUnit) {
    for (resource, &cap) in &limits.grp_tres {
        let value = match &**resource {
            "mem" => Value::Amount(ValueKind::Size, cap as f64 * MB),
            _ => Value::number(cap as f64),
        };
        entry.local.push((property_of(resource), value));
    }
    entry.local.extend(match limits.fairshare {
        Fairshare::Shares(1) => None,
        Fairshare::Shares(shares) => Some(("fairshare".to_owned(), Value::number(shares.into()))),
        Fairshare::Parent => Some((FAIRSHARE_PARENT.to_owned(), Value::Boolean(true))),
    });
    let wall = |minutes| Value::Amount(ValueKind::Duration, f64::from(minutes) * MINUTE);
    let passed_on = [
        ("max_jobs", limits.max_jobs.map(|jobs| Value::number(jobs.into()))),
        ("max_wall", limits.max_wall_minutes.map(wall)),
        ("qos", qos.map(|qos| Value::words(qos.iter().map(|name| &**name)))),
    ];
    entry.set.extend(passed_on.into_iter().filter_map(|(it, value)| Some((it.to_owned(), value?))));
}
