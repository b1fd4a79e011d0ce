//! Which node most likely slowed a job. A parallel job goes at the pace of its slowest node, so
//! what counts is what one node has and the others have not.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{JobCourse, NodeCourse};
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::model::problem::{Problem, Severity};
use crate::model::text::{clock, length};
use crate::thermal::USUAL_LIMIT;

/// How the keys and health checks that bear on speed begin. A wrong clock or sshd slows no job.
const OF_SPEED: [&str; 24] = [
    "cpu/",
    "gpu",
    "hw/",
    "ib/",
    "mitigation/",
    "net/",
    "numa/",
    "pcie",
    "performance/",
    "power/",
    "thp/",
    "kernel/clocksource",
    "sysctl/kernel.numa_balancing",
    "sysctl/vm.nr_hugepages",
    "sysctl/vm.zone_reclaim_mode",
    "ethernet-",
    "hung-tasks",
    "infiniband-",
    "machine-check",
    "memory-",
    "nvlink-",
    "out-of-memory",
    "shared-mount",
    "stuck-processes",
];

// The weights only order the signs. Throttling is slowness itself, so a fifth of the run outweighs
// any one sign that slowness is likely.
const THROTTLED_AT_ALL: f64 = 30.0;
const THROTTLED_THROUGHOUT: f64 = 230.0;
const LOST: f64 = 65.0;
const CRITICAL: f64 = 60.0;
const WARNING: f64 = 50.0;
const AT_LIMIT: f64 = 40.0;
const OUTAGE: f64 = 30.0;
const CHANGED: f64 = 30.0;
const STANDS_OUT: f64 = 25.0;
const ALIKE: f64 = 1.0;

/// Some CPUs slow down this close to their limit, and count no throttling.
const LIMIT_MARGIN: f64 = 5.0;

/// A node that may have slowed a job.
#[derive(Debug)]
pub struct JobSuspect {
    pub node: NodeName,
    /// The weightiest first.
    pub reasons: Vec<String>,
}

/// Weights and words, by what they are signs of.
type Signs = BTreeMap<String, (f64, String)>;

fn is_of_speed(subject: &str) -> bool {
    OF_SPEED.iter().any(|it| subject.starts_with(it))
}

fn own_signs(node: &NodeCourse) -> Signs {
    let mut signs = Signs::new();
    let limit = node.limit.unwrap_or(USUAL_LIMIT);
    let peak = node.celsius.map(|it| format!(", at up to {it:.0} °C")).unwrap_or_default();
    if node.throttled > 0.0 {
        let more = (THROTTLED_THROUGHOUT - THROTTLED_AT_ALL) * node.throttled / node.seen;
        let [throttled, seen] = [node.throttled, node.seen].map(|it| length(it.max(1.0) as i64));
        let text = format!("throttled for about {throttled} of the {seen} that it was seen{peak}");
        signs.insert("throttled".into(), (THROTTLED_AT_ALL + more, text));
    } else if node.celsius.is_some_and(|it| it >= limit - LIMIT_MARGIN) {
        signs.insert("hot".into(), (AT_LIMIT, format!("ran close to its limit of heat{peak}")));
    }
    if let Some(time) = node.lost {
        let text = format!("stopped answering at {}", clock(time));
        signs.insert("lost".into(), (LOST, text));
    }
    if let Some(time) = node.outage {
        let text = format!("did not answer for a while from {}", clock(time));
        signs.insert("outage".into(), (OUTAGE, text));
    }
    signs
}

fn weight(problem: &Problem, node: &Signs) -> Option<f64> {
    let symptom = &problem.symptom;
    let weight = match symptom.severity {
        Severity::Critical => CRITICAL,
        Severity::Warning => WARNING,
        Severity::Note => return None,
    };
    match &*symptom.kind {
        // The samples say better what its heat did. Only a GPU's limit is not in them.
        "heat" => {
            let is_told = node.contains_key("throttled") || node.contains_key("hot");
            let is_gpu = symptom.cause.starts_with("gpu") && symptom.severity == Severity::Critical;
            (is_gpu && !is_told).then_some(AT_LIMIT)
        }
        "down" | "unjudged" => None,
        _ if symptom.subjects.iter().any(|it| is_of_speed(it)) => Some(weight),
        _ => None,
    }
}

/// The nodes that stand out, and the signs that all the nodes share.
pub fn rank(course: &JobCourse) -> (Vec<JobSuspect>, Vec<String>) {
    let mut nodes: BTreeMap<_, _> = course.nodes.iter().map(|it| (it.0, own_signs(it.1))).collect();
    for (problem, names) in &course.problems {
        // One that was first seen after the run may have begun after it.
        let until = problem.cleared.unwrap_or(Timestamp::MAX);
        for name in names.iter().filter(|it| course.nodes[*it].meets(problem.since, until)) {
            let Some(signs) = nodes.get_mut(name) else { continue };
            let Some(weight) = weight(problem, signs) else { continue };
            let text =
                format!("had a {} problem: {}", problem.symptom.kind, problem.symptom.summary);
            signs.insert(problem.id.clone(), (weight, text));
        }
    }
    for change in course.changes.iter().filter(|it| is_of_speed(&it.key)) {
        let from = change.after.unwrap_or(change.time);
        let saw = course.nodes.get(&change.node).is_some_and(|it| it.likely_saw(from, change.time));
        let Some(signs) = nodes.get_mut(&change.node).filter(|_| saw) else { continue };
        signs.insert(change.key.to_string(), (CHANGED, format!("had {} changed", change.key)));
    }

    // That an unseen node shows no sign says nothing of it.
    nodes.retain(|name, signs| course.nodes[*name].samples > 0 || !signs.is_empty());

    let least = |sign: &String| {
        let weights = nodes.values().map(|signs| signs.get(sign).map_or(0.0, |it| it.0));
        weights.fold(f64::INFINITY, f64::min)
    };
    let first = nodes.values().next().filter(|_| nodes.len() > 1);
    let common: BTreeMap<_, _> =
        first.into_iter().flatten().map(|it| (it.0, least(it.0))).collect();
    let shared = first.into_iter().flatten().filter(|it| common[it.0] > 0.0);
    let mut shared: Vec<_> = shared.map(|(sign, (_, text))| in_general(sign, text)).collect();
    if let Some(text) = shared.first_mut().filter(|_| nodes.len() < course.nodes.len()) {
        *text = format!("that was seen {text}");
    }

    let suspect = |(name, signs): (&&NodeName, &Signs)| {
        let own =
            signs.iter().map(|(sign, it)| (it.0 - common.get(sign).unwrap_or(&0.0), sign, &it.1));
        let mut own: Vec<_> = own.filter(|it| it.0 >= STANDS_OUT).collect();
        own.sort_by(|a, b| b.0.total_cmp(&a.0));
        // Many small signs must not outweigh one that is plain.
        let &(most, sign, text) = own.first()?;
        let score = most + own[1..].iter().take(3).map(|it| it.0 / 10.0).sum::<f64>();
        let reasons = own.iter().map(|it| it.2.clone()).collect();
        Some((score, in_general(sign, text), JobSuspect { node: (*name).clone(), reasons }))
    };
    let mut suspects: Vec<_> = nodes.iter().filter_map(suspect).collect();
    suspects.sort_by(|a, b| b.0.total_cmp(&a.0));
    // Among equals, only the order of their names could choose one.
    let tied = &suspects[..suspects.partition_point(|it| suspects[0].0 - it.0 < ALIKE)];
    if tied.len() > 1 {
        let mut signs: Vec<_> = tied.iter().map(|it| &*it.1).collect();
        signs.sort_unstable();
        signs.dedup();
        let (names, signs) =
            (fold(tied.iter().map(|it| &it.2.node)), signs[..signs.len().min(3)].join(", or "));
        return (Vec::new(), vec![format!("of {names} {signs}")]);
    }
    (suspects.into_iter().map(|it| it.2).collect(), shared)
}

/// A sign without one node's figures.
fn in_general(sign: &str, text: &str) -> String {
    let general = match sign {
        "throttled" => "throttled",
        "hot" => "ran close to its limit of heat",
        "lost" => "stopped answering",
        "outage" => "did not answer for a while",
        _ => text,
    };
    general.to_owned()
}
