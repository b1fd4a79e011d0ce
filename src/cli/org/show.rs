//! Printing values, explanations and findings.

use std::sync::Arc;

use anyhow::Result;
use serde::{Serialize, Serializer};

use crate::cli::{Context, Status, output};
use crate::model::text::{count, inert};
use crate::org::{Organization, PropertyId, UnitId, Value, ValueExplanation, ValueKind};

/// Durations are in seconds and sizes in bytes. Null is unsettled.
struct Json<'a>(Option<&'a Value>);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            None => to.serialize_none(),
            Some(&Value::Amount(_, amount)) if amount.is_infinite() => {
                to.serialize_str("unlimited")
            }
            Some(&Value::Amount(_, whole)) if whole.fract() == 0.0 && whole.abs() < 9e18 => {
                to.serialize_i64(whole as i64)
            }
            Some(&Value::Amount(_, amount)) => to.serialize_f64(amount),
            Some(&Value::Boolean(truth)) => to.serialize_bool(truth),
            Some(Value::Text(text)) => to.serialize_str(text),
            Some(Value::List(items)) => to.collect_seq(items.iter().map(|item| Json(Some(item)))),
        }
    }
}

#[derive(Serialize)]
struct Cell<'a> {
    value: Json<'a>,
    sources: Vec<&'a str>,
    /// Of a duration or a size, as people write it.
    #[serde(skip_serializing_if = "Option::is_none")]
    text: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    conflict: Option<String>,
}

/// A map that is written as it is made, since there may be millions of values.
struct Streamed<I>(I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Streamed<I> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        to.collect_map(self.0.clone())
    }
}

#[derive(Serialize)]
struct Shown<U, T> {
    units: U,
    types: T,
}

pub fn values(
    cx: &Context,
    org: &Organization,
    units: &[UnitId],
    shown: &[PropertyId],
) -> Result<Status> {
    let of = |unit: UnitId| shown.iter().filter_map(move |&it| Some((it, org.resolved(unit, it)?)));
    if cx.global.json {
        let cells = |unit: UnitId| {
            of(unit).map(move |(id, resolved)| {
                let property = &org.properties[id];
                let cell = Cell {
                    value: Json(resolved.value()),
                    sources: resolved.sources().map(|source| org.name(source)).collect(),
                    text: matches!(property.kind, ValueKind::Duration | ValueKind::Size)
                        .then(|| resolved.text()),
                    conflict: org.conflict(unit, id),
                };
                (&property.name, cell)
            })
        };
        let properties = shown.iter().map(|&id| &org.properties[id]);
        output::json(&Shown {
            units: Streamed(units.iter().map(|&unit| (org.name(unit), Streamed(cells(unit))))),
            types: Streamed(properties.map(|property| (&property.name, property.kind.name()))),
        })?;
    } else {
        let names = shown.iter().map(|&id| org.properties[id].name.chars().count());
        let width = names.max().unwrap_or(0).min(24);
        let lines = |unit: UnitId| {
            let own = &org.units[unit];
            let parents = (!own.parents.is_empty()).then(|| org.names(own.parents.iter().copied()));
            let heading = format!(
                "{}{}",
                own.name,
                parents.map(|it| format!("  (in {it})")).unwrap_or_default()
            );
            let users = (!own.users.is_empty())
                .then(|| format!("  {:width$}  {}", "users", own.users.join(", ")));
            let values = of(unit).map(move |(id, resolved)| {
                let (name, why) = (&org.properties[id].name, org.provenance(unit, id));
                format!("  {name:width$}  {:10}  {why}", resolved.text())
            });
            [heading].into_iter().chain(users).chain(values)
        };
        let mut lines = units.iter().flat_map(|&unit| lines(unit));
        output::raw(|out| lines.try_for_each(|line| writeln!(out, "{}", inert(&line))))?;
    }
    let mut all = units.iter().flat_map(|&unit| of(unit));
    Ok(Status::look_if(all.any(|(_, resolved)| resolved.value().is_none())))
}

#[derive(Serialize)]
struct ExplanationJson<'a> {
    unit: &'a str,
    property: &'a str,
    value: Json<'a>,
    conflict: Option<&'a str>,
    policy: Option<PolicyJson<'a>>,
    sources: Vec<SourceJson<'a>>,
}

#[derive(Serialize)]
struct PolicyJson<'a> {
    name: &'a str,
    chosen_by: &'static str,
    place: Option<&'a str>,
    script: Option<&'a str>,
}

#[derive(Serialize)]
struct SourceJson<'a> {
    unit: &'a str,
    value: Json<'a>,
    how: &'a str,
    place: &'a str,
    paths: &'a [Vec<&'a str>],
    path_count: u64,
}

pub fn explanation(cx: &Context, explanation: &ValueExplanation) -> Result<Status> {
    let ValueExplanation { unit, property, value, conflict, policy, sources } = explanation;
    if cx.global.json {
        let policy = policy.as_ref().map(|it| PolicyJson {
            name: it.name,
            chosen_by: it.by,
            place: it.place.as_deref(),
            script: it.script,
        });
        let sources = sources.iter().map(|it| SourceJson {
            unit: it.unit,
            value: Json(it.value),
            how: &it.how,
            place: &it.place,
            paths: &it.paths,
            path_count: it.path_count,
        });
        output::json(&ExplanationJson {
            unit,
            property,
            value: Json(*value),
            conflict: conflict.as_deref(),
            policy,
            sources: sources.collect(),
        })?;
    } else {
        output::print(explanation)?;
    }
    Ok(Status::look_if(conflict.is_some()))
}

#[derive(Serialize)]
struct CheckJson<'a> {
    units: usize,
    findings: Vec<FindingJson<'a>>,
}

#[derive(Serialize)]
struct FindingJson<'a> {
    kind: &'static str,
    unit: &'a str,
    property: Option<&'a str>,
    others: Vec<&'a str>,
    place: String,
    text: String,
}

pub fn findings(cx: &Context, org: &Arc<Organization>) -> Result<Status> {
    let findings = org.findings();
    if cx.global.json {
        let findings = findings.iter().map(|it| FindingJson {
            kind: it.kind(),
            unit: org.name(it.unit),
            property: it.property.map(|id| &*org.properties[id].name),
            others: it.others(org).into_iter().map(|unit| org.name(unit)).collect(),
            place: it.place(org),
            text: it.text(org),
        });
        output::json(&CheckJson { units: org.units.len(), findings: findings.collect() })?;
    } else {
        let lines =
            findings.iter().map(|it| format!("{}: {}\n", it.place(org), inert(&it.text(org))));
        let (units, found) = (count(org.units.len(), "unit"), count(findings.len(), "finding"));
        output::print(format!("{}{units}, {found}", lines.collect::<String>()))?;
    }
    Ok(Status::look_if(!findings.is_empty()))
}
