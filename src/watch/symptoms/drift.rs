//! Drift findings as symptoms. Nodes that differ in the same ways have one problem.
//! Differences between families are none.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{UNJUDGED, staleness, unjudged};
use crate::cluster::Cluster;
use crate::drift::{FEW_PEERS, FindingRow, Report};
use crate::model::finding::{DeviceState, Finding, Harm, VersionStanding};
use crate::model::problem::{Clue, Remedy, Severity, Symptom};
use crate::model::text::{count, some_of};
use crate::model::{Fleet, NodeName, Text};
use crate::watch::book::{Judgement, Patience};

/// A finding counts once every node has been read since it first showed.
const PATIENCE: Patience = Patience { opening: 0, opening_if_critical: 0, settling: 0 };
const FINDINGS_SHOWN: usize = 40;
const NEXT: &str = "kilter fix plans the fix; if it is meant, kilter accept says so";

/// Whether to tell someone. Other firmware or links that were likelier bought so can wait.
fn is_harmful(finding: &Finding) -> bool {
    let is_unlikely = finding.has_probability() && finding.probability < 0.5;
    match finding.harm {
        Harm::Low => false,
        Harm::Medium => !(is_unlikely && finding.evidence.contains(&"Hardware")),
        Harm::High => true,
    }
}

/// `rows` are worst first.
fn symptom(rows: &[&FindingRow], nodes: Vec<NodeName>) -> Option<Symptom> {
    let (first, more) = rows.split_first()?;
    let findings = || rows.iter().flat_map(|row| row.findings.iter().copied());
    let subjects: BTreeSet<_> = findings().map(|it| it.key.clone()).collect();
    let (mut summary, mut evidence) = (first.summary(), Vec::new());
    if more.is_empty() {
        let parts = first.explain(None).into_iter();
        evidence.extend(parts.map(|(label, text)| Clue::new(label, text)));
    } else {
        summary += &match subjects.len().saturating_sub(first.findings.len()) {
            0 => format!(", and {}", count(more.len(), "more value")),
            keys => format!(", and {}", count(keys, "more key")),
        };
        let shown = rows.iter().take(FINDINGS_SHOWN);
        evidence.extend(shown.map(|it| Clue::new("differs", it.summary())));
    }
    let earliest = findings().filter(|it| it.since.is_some()).min_by_key(|it| it.since);
    let missing = match first.typical().device.as_ref().map(|device| &device.state) {
        Some(DeviceState::Missing { advice }) => Some(advice.clone()),
        _ => None,
    };
    Some(Symptom {
        kind: "drift".into(),
        cause: format!("{:?} {:?} {}", subjects, first.first().expected, first.first().family),
        subjects: subjects.into_iter().collect(),
        severity: if findings().any(is_harmful) { Severity::Warning } else { Severity::Note },
        nodes,
        summary,
        evidence,
        next: missing.unwrap_or_else(|| NEXT.to_owned()),
        remedy: Some(Remedy::Fix),
        unfit: findings().any(|it| is_harmful(it) && !it.is_split()),
        since: earliest.and_then(|it| it.since),
        after: earliest.and_then(|it| it.after),
        ..Symptom::default()
    })
}

fn differences(report: &Report) -> Vec<Symptom> {
    let stories = report.stories.iter().enumerate();
    let story_of: BTreeMap<_, _> =
        stories.flat_map(|(at, story)| story.nodes.iter().map(move |node| (node, at))).collect();
    let rows = report.rows();
    // Nodes that lag behind one version have missed one update, whichever version each is on.
    let lags = |it: &Finding| it.standing == Some(VersionStanding::Behind);
    let mut alike = BTreeMap::<(bool, Vec<NodeName>), Vec<&FindingRow>>::new();
    for row in &rows {
        let finding = row.first();
        let story = |node: &NodeName| story_of.get(node).filter(|_| !finding.is_split());
        let told: BTreeSet<_> = finding.nodes.iter().filter_map(story).collect();
        let lags_too = |it: &&Finding| {
            lags(finding) && lags(it) && it.key == finding.key && it.expected == finding.expected
        };
        let laggards = report.findings.iter().filter(lags_too).flat_map(|it| &it.nodes);
        let untold = finding.nodes.iter().any(|it| story(it).is_none());
        let rest = finding.nodes.iter().chain(laggards).filter(|it| untold && story(it).is_none());
        let rest = Vec::from_iter(BTreeSet::from_iter(rest.cloned()));
        let groups = told.into_iter().map(|&at| report.stories[at].nodes.clone()).chain([rest]);
        for nodes in groups.filter(|nodes| !nodes.is_empty()) {
            alike.entry((finding.is_split(), nodes)).or_default().push(row);
        }
    }
    alike.into_iter().filter_map(|((_, nodes), all)| symptom(&all, nodes)).collect()
}

fn blind_spots(report: &Report, stale: Vec<NodeName>) -> Vec<Symptom> {
    let accept = format!("if they have no more, say so: kilter accept {FEW_PEERS} -w NODES");
    let undecided = report.undecided.iter().flat_map(|it| it.1.clone()).collect();
    let reasons = [
        ("the configuration could not be read", stale, "kilter doctor says why"),
        ("too little could be compared", report.barely_read.clone(), "kilter drift says what"),
        ("too few peers", report.few_peers.clone(), &*accept),
        ("one node against one", undecided, "kilter diff compares them"),
    ];
    let reasons = reasons.into_iter().filter(|(_, nodes, _)| !nodes.is_empty());
    let mut found: Vec<_> =
        reasons.map(|(why, nodes, next)| unjudged("drift", why, nodes, next)).collect();
    let unread: Vec<_> = report.gaps.iter().filter(|gap| gap.is_unread()).collect();
    if !unread.is_empty() {
        let nodes = unread.iter().flat_map(|gap| gap.nodes.clone()).collect();
        let keys: BTreeSet<&Text> = unread.iter().flat_map(|gap| &gap.keys).collect();
        found.push(Symptom {
            severity: Severity::Note,
            summary: format!("some keys could not be read: {}", some_of(keys, 3)),
            ..unjudged("drift", "unread keys", nodes, "kilter drift --explain lists them")
        });
    }
    found
}

pub fn judge(report: &Arc<Report>, fleet: Fleet, cluster: &Cluster) -> Judgement {
    let is_old = staleness(cluster, &fleet, cluster.settings.polling.facts.0, |it| it.facts_time);
    let stale = fleet.nodes.iter().filter(|it| it.is_up() && it.facts_time.is_none_or(&is_old));
    let stale: Vec<_> = stale.map(|it| it.name.clone()).collect();
    let unseen: BTreeSet<_> = report.unjudged().into_iter().chain(&stale).cloned().collect();
    let symptoms = [differences(report), blind_spots(report, stale)].concat();
    let seen = report.clone();
    let is_well = move |symptom: &Symptom, name: &NodeName| {
        let Some(facts) = fleet.node(name).and_then(|node| node.facts()) else { return false };
        let is_about = |key: &Text| symptom.subjects.binary_search(key).is_ok();
        let shows = |it: &Finding| is_about(&it.key) && it.nodes.contains(name);
        let is_read = || symptom.subjects.iter().all(|key| facts.get(key).known().is_some());
        &*symptom.kind == UNJUDGED
            || !unseen.contains(name) && is_read() && !seen.findings.iter().any(shows)
    };
    Judgement { symptoms, ..Judgement::new("drift", report.time, PATIENCE, Box::new(is_well)) }
}
