//! Drift findings as symptoms. Nodes that differ in the same ways have one problem.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::Timestamp;

use super::{UNJUDGED, unjudged};
use crate::cluster::temps::Pace;
use crate::drift::{self, FEW_PEERS, Report};
use crate::model::finding::{Finding, Harm};
use crate::model::problem::{Clue, Remedy, Severity, Symptom};
use crate::model::text::{count, some_of};
use crate::model::{Fleet, NodeName, Text};
use crate::watch::book::{Judgement, Patience};

/// A finding counts once every node has been read since it first showed.
const PATIENCE: Patience = Patience { opening: 0, opening_if_critical: 0, settling: 0 };
/// Facts that have missed this many rereadings no longer speak for a node.
const STALE_PERIODS: f64 = 3.0;
const FINDINGS_SHOWN: usize = 40;

/// `findings` are worst first.
fn symptom(findings: &[&Finding], nodes: Vec<NodeName>, now: Timestamp) -> Option<Symptom> {
    let (first, more) = findings.split_first()?;
    let is_harmful = |it: &&Finding| it.harm > Harm::Low;
    let subjects: BTreeSet<_> = findings.iter().map(|it| it.key.clone()).collect();
    let (mut summary, mut evidence) = (first.summary(), Vec::new());
    if more.is_empty() {
        let parts = drift::explain(first, now).into_iter();
        evidence.extend(parts.map(|(label, text)| Clue::new(&label.to_string(), text)));
    } else {
        summary += &format!(", and {}", count(more.len(), "more key"));
        let shown = findings.iter().take(FINDINGS_SHOWN);
        evidence.extend(shown.map(|it| Clue::new("differs", it.summary())));
    }
    let earliest = findings.iter().filter(|it| it.since.is_some()).min_by_key(|it| it.since);
    Some(Symptom {
        kind: "drift".into(),
        cause: format!("{:?} {:?} {}", subjects, first.expected, first.peers),
        subjects: subjects.into_iter().collect(),
        severity: if findings.iter().any(is_harmful) { Severity::Warning } else { Severity::Note },
        nodes,
        summary,
        evidence,
        next: "kilter fix plans the fix; if it is meant, kilter accept says so".to_owned(),
        remedy: Some(Remedy::Fix),
        unfit: findings.iter().any(|it| is_harmful(it) && !it.is_split()),
        since: earliest.and_then(|it| it.since),
        after: earliest.and_then(|it| it.after),
        ..Symptom::default()
    })
}

fn differences(report: &Report) -> Vec<Symptom> {
    let stories = report.stories.iter().enumerate();
    let story_of: BTreeMap<_, _> =
        stories.flat_map(|(at, story)| story.nodes.iter().map(move |node| (node, at))).collect();
    let mut alike = BTreeMap::<(bool, Vec<NodeName>), Vec<&Finding>>::new();
    for finding in &report.findings {
        let story = |node| story_of.get(node).filter(|_| !finding.is_split());
        let told: BTreeSet<_> = finding.nodes.iter().filter_map(story).collect();
        let rest: Vec<_> = finding.nodes.iter().filter(|it| story(it).is_none()).cloned().collect();
        let groups = told.into_iter().map(|&at| report.stories[at].nodes.clone()).chain([rest]);
        for mut nodes in groups.filter(|nodes| !nodes.is_empty()) {
            nodes.sort();
            alike.entry((finding.is_split(), nodes)).or_default().push(finding);
        }
    }
    alike.into_iter().filter_map(|((_, nodes), all)| symptom(&all, nodes, report.time)).collect()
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
    let unread: Vec<_> =
        report.gaps.iter().filter(|gap| gap.why.to_string().starts_with("not read")).collect();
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

pub fn judge(report: &Arc<Report>, fleet: Fleet, pace: &Pace) -> Judgement {
    let limit = STALE_PERIODS * pace.facts.0.as_secs_f64() + 120.0;
    let newest = fleet.nodes.iter().filter_map(|it| it.facts_time).max().unwrap_or(fleet.now);
    let is_old = |time: Timestamp| newest.duration_since(time).as_secs_f64() > limit;
    let stale = fleet.nodes.iter().filter(|it| it.is_up() && it.facts_time.is_none_or(is_old));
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
