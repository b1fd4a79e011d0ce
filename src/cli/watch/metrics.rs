//! A watcher's nodes, problems and own health in Prometheus's text format.

use std::io::{self, Write};

use anyhow::Result;
use jiff::Timestamp;

use crate::cli::temps::prometheus::{self, label};
use crate::model::problem::{Problem, Severity};
use crate::watch::tell::Deliveries;
use crate::watch::{Duty, Situation, Watch};

/// Each sample has its labels as `label` writes them.
fn family(
    out: &mut dyn Write,
    name: &str,
    help: &str,
    samples: impl IntoIterator<Item = (String, f64)>,
) -> io::Result<()> {
    prometheus::heading(out, name, help)?;
    samples.into_iter().try_for_each(|(labels, value)| match labels.strip_prefix(',') {
        Some(labels) => writeln!(out, "kilter_{name}{{{labels}}} {value}"),
        None => writeln!(out, "kilter_{name} {value}"),
    })
}

fn problems(out: &mut dyn Write, situation: &Situation) -> io::Result<()> {
    let open = || situation.open_problems();
    let counts = [Severity::Critical, Severity::Warning, Severity::Note].map(|severity| {
        let count = open().filter(|it| it.symptom.severity == severity).count();
        (label("severity", Some(severity.name())), count as f64)
    });
    // Until everything has been judged once, none is no comfort.
    let counts =
        counts.into_iter().filter(|(_, count)| *count > 0.0 || situation.awaited().is_empty());
    family(out, "problems_open", "Open problems.", counts)?;

    let labels = |it: &Problem| {
        let (kind, severity) = (Some(&it.symptom.kind), Some(it.symptom.severity.name()));
        [label("problem", Some(&it.id)), label("kind", kind), label("severity", severity)].concat()
    };
    let now = situation.fleet.now;
    let each =
        |value: fn(&Problem, Timestamp) -> f64| open().map(move |it| (labels(it), value(it, now)));
    family(
        out,
        "problem_nodes",
        "The nodes of an open problem.",
        each(|it, _| it.symptom.nodes.len() as f64),
    )?;
    family(
        out,
        "problem_since_timestamp_seconds",
        "When it began.",
        each(|it, _| it.since.as_second() as f64),
    )?;
    family(
        out,
        "problem_silenced",
        "Whether it is silenced.",
        each(|it, now| it.is_silenced(now).into()),
    )?;
    let nodes = open().filter(|it| it.needs_a_look()).flat_map(|it| {
        it.symptom
            .nodes
            .iter()
            .map(move |node| (label("node", Some(node)) + labels(it).as_str(), 1.0))
    });
    family(
        out,
        "problem_on_node",
        "1 for each node of an open problem that is more than a note.",
        nodes,
    )
}

fn duties(out: &mut dyn Write, situation: &Situation, start: Timestamp) -> io::Result<()> {
    let named = Duty::ALL.map(|duty| (label("duty", Some(duty.name())), duty));
    let age = |duty| situation.fleet.now.duration_since(situation.done(duty).unwrap_or(start));
    let ages = named.clone().map(|(labels, duty)| (labels, age(duty).as_secs().max(0) as f64));
    family(
        out,
        "watch_duty_age_seconds",
        "Time since a duty last succeeded, or else since the start.",
        ages,
    )?;
    let failing = named.map(|(labels, duty)| (labels, situation.failure(duty).is_some().into()));
    family(out, "watch_duty_failing", "Whether a duty's latest attempt failed.", failing)?;
    let started = [(String::new(), start.as_second() as f64)];
    family(out, "watch_start_timestamp_seconds", "When the watcher started.", started)
}

fn receivers(out: &mut dyn Write, all: &[Deliveries]) -> io::Result<()> {
    let each = |value: fn(&Deliveries) -> f64| {
        all.iter().map(move |it| (label("receiver", Some(&it.receiver)), value(it)))
    };
    family(
        out,
        "receiver_failing",
        "Whether the latest attempt to tell it failed.",
        each(|it| it.failure.is_some().into()),
    )?;
    family(
        out,
        "receiver_waiting",
        "Problems of which it has yet to hear.",
        each(|it| it.waiting as f64),
    )?;
    family(out, "receiver_sent_total", "Attempts that succeeded.", each(|it| it.sent as f64))?;
    family(out, "receiver_failures_total", "Attempts that failed.", each(|it| it.failures as f64))
}

pub fn page(watch: &Watch, deliveries: &[Deliveries], start: Timestamp) -> Result<String> {
    let (cluster, situation, mut out) = (watch.cluster(), watch.situation(), Vec::new());
    // A scrape stamps each sample with the present, so a node whose polling has stalled has none.
    let mut fleet = situation.fleet.clone();
    fleet.nodes.retain(|it| it.error.is_some() || it.is_up() && !cluster.is_stale(it, fleet.now));
    prometheus::write_nodes(&mut out, &fleet)?;
    let unknown = [(String::new(), (situation.fleet.nodes.len() - fleet.nodes.len()) as f64)];
    family(
        &mut out,
        "watch_unknown_nodes",
        "Nodes that are neither down nor freshly read.",
        unknown,
    )?;
    problems(&mut out, &situation)?;
    duties(&mut out, &situation, start)?;
    receivers(&mut out, deliveries)?;
    Ok(String::from_utf8(out)?)
}
