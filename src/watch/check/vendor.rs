//! The report for a vendor, who has no Kilter: which machines, what was seen, and no talk of rules.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::cluster::Cluster;
use crate::cluster::facts::together;
use crate::model::nodeset::fold;
use crate::model::problem::Symptom;
use crate::model::text::{beside, clock, count, inert};
use crate::model::{Control, Facts, NodeName};
use crate::probe::parts;

const WIDTH: usize = 100;
/// Parts are listed for so many nodes, and only models for the rest.
const MOST_LISTED: usize = 64;
/// The labels of evidence that is about Kilter's reasoning or the site's users, not the machine.
const PRIVATE: [&str; 7] = ["for", "against", "because", "to fix", "next", "running", "hit"];

fn described(facts: Option<&Facts>) -> String {
    let value = |key| facts?.value(key).map(ToString::to_string);
    let kernel = value("kernel/release").map(|release| format!("Linux {release}"));
    let known = ["hw/product", "hw/cpu_model"].into_iter().filter_map(value).chain(kernel);
    known.reduce(|a, b| format!("{a}, {b}")).unwrap_or("model unknown".to_owned())
}

/// A node that does not answer is described as it was last seen.
fn model(cluster: &Cluster, node: &NodeName, present: Option<&Facts>) -> String {
    let past = || cluster.history.facts_at(node, cluster.now()).ok().flatten();
    present.map_or_else(|| described(past().as_ref()), |facts| described(Some(facts)))
}

async fn parts_of(cluster: &Cluster, node: &NodeName) -> Result<Vec<String>> {
    let unread = |why: &str| Ok(vec![format!("  serial numbers unread: {why}")]);
    if cluster.is_recorded() {
        return unread("a recording has none");
    }
    let host = cluster.hosts.iter().find(|host| host.name == *node);
    let may_sudo = host.is_some_and(|host| host.login.sudo == Some(true));
    let asked =
        cluster.gathering.ask(&**cluster.link(node)?, |shown| parts::sources(shown, may_sudo));
    let parts = match asked.await {
        Ok(shown) => parts::parts(&shown, may_sudo),
        Err(unreachable) => return unread(&unreachable.reason),
    };
    let width = parts.iter().map(|it| it.place.chars().count()).max().unwrap_or(0);
    let line = |it: &parts::HardwarePart| {
        let comma = if it.model.is_empty() { "" } else { ", " };
        format!("  {:width$}  {}{comma}{}", it.place, it.model, it.identity)
    };
    Ok(parts.iter().map(line).collect())
}

fn section(symptom: &Symptom) -> Vec<String> {
    let mut lines = beside("", 0, &format!("{}: {}", fold(&symptom.nodes), symptom.summary), WIDTH);
    let since = symptom.since.map(clock);
    lines.extend(since.iter().flat_map(|time| beside("  first seen", 13, time, WIDTH)));
    let mut is_shown = true;
    for clue in &symptom.evidence {
        // A line without a label goes on from the one above.
        is_shown = if clue.label.is_empty() { is_shown } else { !PRIVATE.contains(&&*clue.label) };
        let texts = clue.text.lines().filter(|_| is_shown);
        lines.extend(texts.flat_map(|text| beside(&format!("  {} ", clue.label), 13, text, WIDTH)));
    }
    lines
}

/// Asks the nodes for their parts now. Only chosen nodes are asked.
pub async fn report(
    cluster: &Cluster,
    nodes: &[NodeName],
    symptoms: &[Symptom],
    control: &Control,
) -> Result<String> {
    let nodes =
        Vec::from_iter(BTreeSet::from_iter(nodes.iter().filter(|it| cluster.is_chosen(it))));
    let (listed, rest) = nodes.split_at(nodes.len().min(MOST_LISTED));
    let parts =
        together(listed.iter().map(|node| parts_of(cluster, node)).collect(), control).await?;

    let fleet = cluster.snapshot();
    let facts = |node: &NodeName| fleet.node(node).and_then(|it| it.facts()).map(|it| &**it);
    let time = clock(fleet.now);
    let mut lines = vec![format!("Fault report for {}, {time}", fold(nodes.iter().copied()))];
    for symptom in symptoms {
        lines.push(String::new());
        lines.extend(section(symptom));
    }
    lines.extend(symptoms.is_empty().then(|| "No fault was seen.".to_owned()));
    for (node, parts) in listed.iter().zip(parts) {
        lines.extend([String::new(), format!("{node}  {}", model(cluster, node, facts(node)))]);
        lines.extend(parts);
    }
    let mut kinds = BTreeMap::<_, Vec<_>>::new();
    rest.iter().for_each(|&node| kinds.entry(described(facts(node))).or_default().push(node));
    if !rest.is_empty() {
        lines.extend([
            String::new(),
            format!("The parts of {} are not listed:", count(rest.len(), "more node")),
        ]);
        lines.extend(kinds.into_iter().map(|(kind, nodes)| format!("{}  {kind}", fold(nodes))));
    }
    Ok(lines.iter().map(|line| format!("{}\n", inert(line))).collect())
}
