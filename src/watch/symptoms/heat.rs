//! Heat incidents as symptoms.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{UNJUDGED, unjudged};
use crate::model::problem::{Clue, Remedy, Severity, Symptom};
use crate::model::{Node, NodeName};
use crate::thermal::{self, Incident, Survey};
use crate::watch::book::{Judgement, Patience};

const PATIENCE: Patience = Patience { opening: 60, opening_if_critical: 0, settling: 45 };
/// A busy share that is lower by more than this could hide the fault.
const LIKE_LOAD: f64 = 0.25;

fn load(node: &Node) -> Option<f64> {
    Some(node.current_busy()? / f64::from(node.cpus.filter(|&cpus| cpus > 0)?))
}

fn symptom(incident: &Incident, survey: &Survey) -> Option<Symptom> {
    let worst = survey.fleet.node(&incident.worst)?;
    let is_strained = thermal::is_near_limit(worst) || !incident.throttling.is_empty();
    let severity = match incident.is_benign() {
        _ if is_strained => Severity::Critical,
        true => return None,
        false if incident.doubt.is_some() => Severity::Note,
        false => Severity::Warning,
    };
    let mut lines = incident.lines();
    let next = lines.pop_if(|(label, _)| *label == "next").map(|(_, next)| next);
    lines.retain(|(label, _)| !matches!(*label, "nodes" | "running"));
    let place = incident.place();
    let headline = incident.headline();
    let words = headline.trim_start_matches(&place).split("  ").filter(|it| !it.is_empty());
    let scope = incident.rack.as_deref().filter(|_| incident.nodes.len() > 1);
    Some(Symptom {
        kind: "heat".into(),
        cause: format!("{} {}", incident.cause.name(), scope.unwrap_or(&incident.worst)),
        severity,
        nodes: incident.nodes.clone(),
        summary: Vec::from_iter(words).join(", "),
        evidence: lines.into_iter().map(|(label, text)| Clue::new(label, text)).collect(),
        next: next.unwrap_or_default(),
        remedy: Some(Remedy::Drain { reason: incident.drain_reason() }),
        unfit: severity > Severity::Note,
        load: load(worst).filter(|_| severity > Severity::Note && !incident.is_benign()),
        ..Symptom::default()
    })
}

pub fn judge(survey: &Arc<Survey>) -> Judgement {
    let mut symptoms: Vec<_> =
        survey.incidents.iter().filter_map(|it| symptom(it, survey)).collect();
    let hot: BTreeSet<NodeName> = symptoms.iter().flat_map(|it| it.nodes.clone()).collect();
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
        let node = &seen.fleet.nodes[at];
        if &*symptom.kind == UNJUDGED {
            return node.is_up();
        }
        let is_tried =
            symptom.load.is_none_or(|then| load(node).is_some_and(|now| now >= then - LIKE_LOAD));
        seen.unknown[at].is_none() && !hot.contains(name) && is_tried
    };
    Judgement { symptoms, ..Judgement::new("heat", survey.fleet.now, PATIENCE, Box::new(is_well)) }
}
