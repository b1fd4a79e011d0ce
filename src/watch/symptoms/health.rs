//! Faults in the nodes' readings as symptoms, of the kind that their domain is named.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{UNJUDGED, staleness, unjudged};
use crate::cluster::Cluster;
use crate::health::{HealthFault, HealthReport};
use crate::model::problem::{Remedy, Severity, Symptom};
use crate::model::text::some_of;
use crate::model::{Fleet, NodeName, Text};
use crate::watch::book::{Judgement, Patience};

/// `faults` have one cause, and the worst comes first.
fn symptom(faults: &[&HealthFault]) -> Symptom {
    let worst = faults[0];
    let nodes: BTreeSet<_> = faults.iter().map(|it| it.node.clone()).collect();
    // A fault that is widespread, or a note, stays one problem as nodes join it and leave it.
    let place = match worst.severity {
        Severity::Note => "notes",
        _ if faults.len() > 1 => "many",
        _ => &worst.node,
    };
    let subject =
        format!("{}{}", worst.check, if worst.severity == Severity::Note { " (note)" } else { "" });
    Symptom {
        kind: worst.domain.clone(),
        cause: format!("{} on {place}", worst.check),
        subjects: vec![subject.into()],
        severity: worst.severity,
        nodes: nodes.into_iter().collect(),
        summary: HealthFault::headline(faults),
        evidence: HealthFault::clues(faults),
        next: worst.next.clone(),
        remedy: faults
            .iter()
            .any(|it| it.drain)
            .then(|| Remedy::Drain { reason: worst.drain_reason() }),
        unfit: faults.iter().any(|it| it.drain || it.severity == Severity::Critical),
        ..Symptom::default()
    }
}

fn blind_spots(report: &HealthReport, stale: Vec<NodeName>) -> Vec<Symptom> {
    let why = "the readings are not being read";
    let mut found = Vec::from_iter(
        (!stale.is_empty()).then(|| unjudged("health", why, stale, "kilter health tries now")),
    );
    if !report.unread.is_empty() {
        let nodes = report.unread.iter().map(|gap| gap.node.clone()).collect();
        let names: BTreeSet<&Text> = report.unread.iter().map(|gap| &gap.name).collect();
        found.push(Symptom {
            severity: Severity::Note,
            summary: format!("health is judged without {}", some_of(names, 3)),
            evidence: report.gap_clues(),
            ..unjudged("health", "unread readings", nodes, "mend what the evidence names")
        });
    }
    found
}

pub fn judge(report: &Arc<HealthReport>, fleet: Fleet, cluster: &Cluster) -> Judgement {
    let period = cluster.settings.polling.readings();
    let is_old = staleness(cluster, &fleet, period, |it| Some(it.readings()?.time));
    let stale = fleet.nodes.iter().filter(|node| node.readings().is_some_and(|it| is_old(it.time)));
    let stale: Vec<_> = stale.map(|it| it.name.clone()).collect();
    let seen: BTreeSet<_> =
        report.judged.iter().filter(|it| stale.binary_search(it).is_err()).cloned().collect();
    // A reading that can no longer be read keeps its fault, so a node that was read and shows none is well.
    let is_well =
        move |symptom: &Symptom, node: &NodeName| &*symptom.kind == UNJUDGED || seen.contains(node);
    let faults = report.by_cause().into_iter().map(|faults| symptom(&faults));
    let symptoms = faults.chain(blind_spots(report, stale)).collect();
    // It takes two rounds to open, and three to clear.
    let round = period.as_secs() as i64 + 1;
    let patience = Patience { opening: round, opening_if_critical: 0, settling: 3 * round };
    Judgement { symptoms, ..Judgement::new("health", report.time, patience, Box::new(is_well)) }
}
