//! Writing an organization file from Slurm's accounts, or from a spreadsheet's rows.

use std::collections::BTreeMap;
use std::fmt::Write;

use toml_edit::{Array, InlineTable, Key, Value as Toml};

use super::file::VERSION;
use super::layout::{FAIRSHARE_PARENT, property_of};
use super::value::MINUTE;
use super::{Kind, Value};
use crate::model::queue::amount::MB;
use crate::model::queue::{Accounts, Fairshare, Limits};

/// A unit on its way into a file.
#[derive(Default)]
pub(super) struct Entry {
    pub name: String,
    pub parents: Vec<String>,
    pub users: Vec<String>,
    pub set: Vec<(String, Value)>,
    pub local: Vec<(String, Value)>,
}

fn toml(value: &Value) -> Toml {
    match *value {
        Value::Amount(Kind::Number, whole) if whole.fract() == 0.0 && whole.abs() < 9e18 => {
            (whole as i64).into()
        }
        Value::Amount(Kind::Number, number) if number.is_finite() => number.into(),
        Value::Boolean(truth) => truth.into(),
        Value::List(_) => value.items().map(toml).collect(),
        _ => value.to_string().into(),
    }
}

/// `texts` are the properties to declare as text, since some of their values look like more.
pub(super) fn write(heading: &str, texts: &[&str], entries: &[Entry]) -> String {
    let mut file = format!("# {heading}\nversion = {VERSION}\n");
    if !texts.is_empty() {
        file += "\n[type]\n";
        texts.iter().for_each(|name| _ = writeln!(file, "{} = \"text\"", Key::new(*name)));
    }
    for Entry { name, parents, users, set, local } in entries {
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

/// Every account but root, each after its parent. Planning from the result changes nothing.
pub fn from_slurm(accounts: &Accounts) -> String {
    let mut entries = BTreeMap::<_, Entry>::new();
    for (holder, association) in
        accounts.associations.iter().filter(|(it, _)| &*it.account != "root")
    {
        let entry = entries.entry(&holder.account).or_default();
        entry.name = holder.account.to_string();
        match &holder.user {
            Some(user) => entry.users.push(user.to_string()),
            None => {
                let parent = association.parent.iter().filter(|parent| &***parent != "root");
                entry.parents = parent.map(ToString::to_string).collect();
                state(&association.limits, entry);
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
    write("Imported from Slurm's accounts.", &[], &entries)
}

/// Slurm passes its Max limits and QOS on to sub-accounts, but not group limits or fairshare.
fn state(limits: &Limits, entry: &mut Entry) {
    for (resource, &cap) in &limits.grp_tres {
        let value = match &**resource {
            "mem" => Value::Amount(Kind::Size, cap as f64 * MB),
            _ => Value::number(cap as f64),
        };
        entry.local.push((property_of(resource), value));
    }
    entry.local.extend(match limits.fairshare {
        Fairshare::Shares(1) => None,
        Fairshare::Shares(shares) => Some(("fairshare".to_owned(), Value::number(shares.into()))),
        Fairshare::Parent => Some((FAIRSHARE_PARENT.to_owned(), Value::Boolean(true))),
    });
    let wall = |minutes| Value::Amount(Kind::Duration, f64::from(minutes) * MINUTE);
    let qos = Some(&limits.qos).filter(|qos| !qos.is_empty());
    let passed_on = [
        ("max_jobs", limits.max_jobs.map(|jobs| Value::number(jobs.into()))),
        ("max_wall", limits.max_wall_minutes.map(wall)),
        ("qos", qos.map(|qos| Value::words(qos.iter().map(|name| &**name)))),
    ];
    entry.set.extend(passed_on.into_iter().filter_map(|(it, value)| Some((it.to_owned(), value?))));
}
