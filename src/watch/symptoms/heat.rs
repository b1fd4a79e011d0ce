//! Heat incidents as symptoms.

use std::sync::Arc;

use super::{UNJUDGED, unjudged};
use crate::model::NodeName;
use crate::model::problem::{Clue, Remedy, Severity, Symptom};
use crate::thermal::{self, Cause, Incident, Survey};
use crate::watch::book::{Judgement, Patience};

const PATIENCE: Patience = Patience { opening: 60, opening_if_critical: 0, settling: 45 };

fn severity(incident: &Incident, survey: &Survey) -> Severity {
    let mut nodes = incident.nodes.iter().filter_map(|name| survey.fleet.node(name));
    let is_strained = !incident.throttling.is_empty()
        || nodes.any(|it| thermal::is_near_limit(it) || thermal::unknown::is_gpu_at_limit(it));
    match incident.cause {
        // A room without cooling has minutes, however cool its nodes still are.
        Cause::Room => Severity::Critical,
        _ if is_strained => Severity::Critical,
        Cause::Busy => Severity::Note,
        _ => Severity::Warning,
    }
}

fn symptom(incident: &Incident, survey: &Survey) -> Symptom {
    let mut lines = incident.lines();
    let next = lines.pop_if(|(label, _)| *label == "next").map(|(_, next)| next);
    lines.retain(|(label, _)| !matches!(*label, "nodes" | "running"));
    let words = incident.gist().into_iter().filter(|it| !it.is_empty());
    let fitness = survey.fleet.position(&incident.worst).and_then(|at| survey.fitness(at));
    let severity = severity(incident, survey);
    Symptom {
        kind: "heat".into(),
        cause: format!("{} {}", incident.cause.name(), incident.scope()),
        severity,
        nodes: incident.nodes.clone(),
        summary: Vec::from_iter(words).join(", "),
        evidence: lines.into_iter().map(|(label, text)| Clue::new(label, text)).collect(),
        next: next.unwrap_or_default(),
        remedy: Some(Remedy::Drain { reason: incident.drain_reason() }),
        unfit: severity == Severity::Critical || fitness < Some(0.5),
        load: incident.drive,
        since: incident.last_shown,
        ..Symptom::default()
    }
}

pub fn judge(survey: &Arc<Survey>) -> Judgement {
    let mut symptoms: Vec<_> = survey.faults().map(|it| symptom(it, survey)).collect();
    for (why, nodes) in survey.unknown_nodes() {
        // A node that does not answer is an outage.
        let is_up = |name: &&NodeName| survey.fleet.node(name).is_some_and(|it| it.is_up());
        let nodes: Vec<_> = nodes.into_iter().filter(is_up).cloned().collect();
        let Some(at) = nodes.first().and_then(|first| survey.fleet.position(first)) else {
            continue;
        };
        let is_unread = survey.unknown[at] == Some(why)
            || thermal::unknown::of_gpus(&survey.fleet.nodes[at]) == Some(why);
        let severity = if is_unread { Severity::Warning } else { Severity::Note };
        let next = "kilter hot and kilter doctor say what is missing";
        symptoms.push(Symptom { severity, ..unjudged("heat", why, nodes, next) });
    }
    let seen = survey.clone();
    let is_well = move |symptom: &Symptom, name: &NodeName| {
        let Some(at) = seen.fleet.position(name) else { return false };
        if &*symptom.kind == UNJUDGED {
            return seen.fleet.nodes[at].is_up();
        }
        let cause = symptom.cause.split(' ').next().and_then(Cause::named);
        seen.is_well(at, cause.unwrap_or(Cause::Cooling), symptom.load)
    };
    Judgement { symptoms, ..Judgement::new("heat", survey.fleet.now, PATIENCE, Box::new(is_well)) }
}
