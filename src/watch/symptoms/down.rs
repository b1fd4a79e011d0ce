//! Outages as symptoms. Nodes that fall silent together have one problem.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::model::problem::{Clue, Remedy, Severity, Symptom};
use crate::model::text::count;
use crate::model::{Node, NodeName, nodeset};
use crate::slurm::state::{NodeState, Queue};
use crate::watch::Situation;
use crate::watch::book::{Judgement, Patience};

/// Even a wide outage must last, or a hiccup of the watcher's own network would page.
const PATIENCE: Patience = Patience { opening: 20, opening_if_critical: 20, settling: 20 };
/// Silences that begin within this time of each other may have one cause.
const TOGETHER: SignedDuration = SignedDuration::from_mins(3);
/// So many at once are no coincidence, wherever they stand.
const MANY: usize = 4;
const KIND: &str = "down";
/// The subject of a node that answers Kilter, but that Slurm has given up.
const IN_SLURM: &str = "slurm";
const REASONS_SHOWN: usize = 5;

struct Outage<'a> {
    cause: String,
    began: Timestamp,
    nodes: Vec<&'a Node>,
}

/// The switch, or else the rack, that all these nodes are on.
fn shared_place<'a>(
    nodes: impl Iterator<Item = &'a Node> + Clone,
    queue: Option<&Queue>,
) -> Option<String> {
    ["switch", "rack"].into_iter().find_map(|label| {
        let in_slurm =
            |node: &Node| queue?.node(&node.name)?.switch.as_deref().filter(|_| label == "switch");
        let places: BTreeSet<_> =
            nodes.clone().map(|it| it.label(label).or_else(|| in_slurm(it))).collect();
        let only = places.first().copied().flatten().filter(|_| places.len() == 1);
        only.map(|name| format!("{label} {name}"))
    })
}

fn outages<'a>(
    situation: &'a Situation,
    silent: Vec<&'a Node>,
    queue: Option<&Queue>,
) -> Vec<Outage<'a>> {
    let is_outage = |it: &Symptom| &*it.kind == KIND && it.subjects.is_empty();
    let open: Vec<_> = situation.open_problems().filter(|it| is_outage(&it.symptom)).collect();
    let known = open.iter().map(|it| Outage {
        cause: it.symptom.cause.clone(),
        began: it.since,
        nodes: Vec::new(),
    });
    let (mut outages, mut new): (Vec<_>, _) = (known.collect(), Vec::new());
    for node in silent {
        match open.iter().position(|it| it.symptom.is_on(&node.name)) {
            Some(at) => outages[at].nodes.push(node),
            None => new.push((node.answered.unwrap_or(situation.fleet.now), node)),
        }
    }
    new.sort_by_key(|(time, _)| *time);
    for wave in new.chunk_by(|a, b| b.0.duration_since(a.0) <= TOGETHER) {
        let began = wave[0].0;
        let is_recent = |it: &Outage| began.duration_since(it.began).abs() <= TOGETHER;
        let earlier: usize =
            outages.iter().filter(|it| is_recent(it)).map(|it| it.nodes.len()).sum();
        let is_wide = earlier + wave.len() >= MANY;
        for &(_, node) in wave {
            let takes = |it: &&mut Outage| {
                let all = it.nodes.iter().copied().chain([node]);
                is_recent(it)
                    && !it.nodes.is_empty()
                    && (is_wide || shared_place(all, queue).is_some())
            };
            match outages.iter_mut().find(takes) {
                Some(outage) => outage.nodes.push(node),
                None => outages.push(Outage {
                    cause: format!("{} {began}", node.name),
                    began,
                    nodes: vec![node],
                }),
            }
        }
    }
    outages.retain(|it| !it.nodes.is_empty());
    outages
}

fn symptom(outage: Outage, fleet: usize, queue: Option<&Queue>) -> Symptom {
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    outage.nodes.iter().for_each(|it| {
        reasons.entry(it.error.as_deref().unwrap_or("")).or_default().push(&it.name)
    });
    let mut reasons = Vec::from_iter(reasons);
    reasons.sort_by_key(|(_, nodes)| std::cmp::Reverse(nodes.len()));
    let (size, why) = (outage.nodes.len(), reasons.first().map_or("", |it| it.0));
    let (who, next) = match shared_place(outage.nodes.iter().copied(), queue) {
        _ if size == 1 => ("it does".to_owned(), "check its power and network".to_owned()),
        _ if size == fleet => {
            (format!("all {size} nodes do"), "check this machine's network and keys".to_owned())
        }
        Some(place) => (
            format!("{} of {place} do", count(size, "node")),
            format!("check {place} and its power"),
        ),
        None => (format!("{size} nodes do"), "look for what they share".to_owned()),
    };
    let said = reasons.iter().take(REASONS_SHOWN);
    let nodes: BTreeSet<_> = outage.nodes.iter().map(|it| it.name.clone()).collect();
    Symptom {
        kind: KIND.into(),
        cause: outage.cause,
        severity: if size >= MANY || size == fleet {
            Severity::Critical
        } else {
            Severity::Warning
        },
        nodes: nodes.into_iter().collect(),
        summary: format!("{who} not answer: {why}"),
        evidence: said
            .map(|(why, nodes)| {
                Clue::new("ssh", format!("{}: {why}", nodeset::fold(nodes.iter().copied())))
            })
            .collect(),
        next: format!("{next}; kilter doctor says how far a login gets"),
        remedy: Some(Remedy::Drain { reason: "does not answer".to_owned() }),
        unfit: true,
        after: outage.nodes.iter().filter_map(|it| it.answered).min(),
        ..Symptom::default()
    }
}

/// The nodes that answer, though Slurm has them down, by Slurm's reason.
fn given_up(situation: &Situation, queue: &Queue) -> Vec<Symptom> {
    let mut reasons = BTreeMap::<_, Vec<_>>::new();
    for node in queue.nodes.iter().filter(|it| it.state == NodeState::Down && !it.drained) {
        if situation.fleet.node(&node.name).is_some_and(|it| it.is_up()) {
            reasons
                .entry(node.reason.as_deref().unwrap_or("no reason"))
                .or_default()
                .push(node.name.clone());
        }
    }
    let symptom = |(why, nodes): (&str, _)| Symptom {
        kind: KIND.into(),
        cause: format!("slurm: {why}"),
        subjects: vec![IN_SLURM.into()],
        nodes,
        summary: format!("it answers, but Slurm has it down: {why}"),
        next: "check slurmd, and resume the node with scontrol".to_owned(),
        ..Symptom::default()
    };
    reasons.into_iter().map(symptom).collect()
}

pub fn judge(situation: &Situation, queue: Option<Arc<Queue>>) -> Judgement {
    let (fleet, slurm) = (situation.fleet.clone(), queue.as_deref());
    let state = |queue: Option<&Queue>, name: &NodeName| Some(queue?.node(name)?.state);
    // A node does not wake because Slurm has missed an answer.
    let last = slurm.or(situation.queue.as_deref());
    let is_silent =
        |it: &&Node| it.error.is_some() && state(last, &it.name) != Some(NodeState::Asleep);
    let silent = situation.fleet.nodes.iter().map(|it| &**it).filter(is_silent).collect();
    let outages = outages(situation, silent, slurm).into_iter();
    let mut symptoms: Vec<_> = outages.map(|it| symptom(it, fleet.nodes.len(), slurm)).collect();
    symptoms.extend(slurm.into_iter().flat_map(|queue| given_up(situation, queue)));
    let is_well = move |symptom: &Symptom, name: &NodeName| match symptom.subjects.is_empty() {
        true => fleet.node(name).is_some_and(|it| it.is_up()),
        false => state(queue.as_deref(), name)
            .is_some_and(|it| !matches!(it, NodeState::Down | NodeState::Unknown)),
    };
    Judgement {
        symptoms,
        ..Judgement::new("outages", situation.fleet.now, PATIENCE, Box::new(is_well))
    }
}
