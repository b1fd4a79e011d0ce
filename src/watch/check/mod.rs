//! May this node go back into service? One fresh look at its health, its drift and its heat.
//!
//! A check opens and clears no problem: it sees one node, and a problem may have hundreds.

#[cfg(test)]
mod tests;
pub mod vendor;
mod verdict;

use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::cluster::Cluster;
use crate::health::HealthReport;
use crate::model::fleet::busy_share;
use crate::model::nodeset::fold;
use crate::model::problem::{Clue, Problem};
use crate::model::text::{count, some_of};
use crate::model::{Control, Fleet, Node, NodeName, Text};
use crate::ops::sample::PeerSample;

use super::{Watch, symptoms};
use crate::slurm::SlurmError;
pub use verdict::{CheckVerdict, NodeCheck};

/// Each is checked in turn, against peers of its own.
const MOST_NODES: usize = 64;
const PEERS: usize = 8;

impl Watch {
    /// Reads each of these chosen nodes now, with a sample of its peers.
    pub async fn check(&self, nodes: &[NodeName], control: &Control) -> Result<Vec<NodeCheck>> {
        ensure!(
            nodes.len() <= MOST_NODES,
            "a check takes up to {MOST_NODES} nodes, not {}; `kilter status` looks at any number",
            nodes.len()
        );
        let (cluster, mut checks) = (self.cluster(), Vec::new());
        let shared = cluster.clone();
        let problems = tokio::task::spawn_blocking(move || shared.open_problems()).await?;
        for node in nodes {
            let mut check =
                look(&cluster, node, problems.as_deref().unwrap_or_default(), control).await?;
            let unread = problems.as_ref().err();
            check.unseen.extend(unread.map(|error| Clue::new("problems", format!("{error:#}"))));
            check.in_slurm = in_slurm(&cluster, node).await;
            checks.push(check);
        }
        Ok(checks)
    }

    /// The vendor's report on all that these checks found.
    pub async fn report_checks(&self, checks: &[NodeCheck], control: &Control) -> Result<String> {
        let nodes: Vec<_> = checks.iter().map(|it| it.node.clone()).collect();
        let symptoms: Vec<_> = checks.iter().flat_map(NodeCheck::symptoms).collect();
        vendor::report(&self.cluster(), &nodes, &symptoms, control).await
    }
}

async fn look(
    cluster: &Arc<Cluster>,
    name: &NodeName,
    problems: &[Problem],
    control: &Control,
) -> Result<NodeCheck> {
    let mut sample = PeerSample::of(cluster, name, PEERS)?;
    let drift = Arc::new(sample.drift(control).await?);
    let known = || cluster.snapshot().node(name).cloned().context("the node is not a chosen one");
    if let Some(why) = &known()?.error {
        return Ok(NodeCheck::unanswered(name, why, problems));
    }
    let (heat, health) = (sample.heat(control).await?, Arc::new(sample.health(control).await?));
    let node = known()?;
    if let Some(why) = &node.error {
        return Ok(NodeCheck::unanswered(name, why, problems));
    }
    let alone = || Fleet { now: cluster.now(), nodes: vec![node.clone()] };
    let judgements = [
        symptoms::health::judge(&health, alone(), cluster),
        symptoms::drift::judge(&drift, alone(), cluster),
        symptoms::heat::judge(&heat),
    ];
    let mut check = NodeCheck::new(name, &judgements, problems);
    let peers: Vec<_> = sample.peers().cloned().collect();
    health_gaps(&mut check, &node, &health);
    drift_gaps(&mut check, &node, &cluster.snapshot_with_peers(), &peers);
    check.basis.extend(heat_basis(&node));
    check.basis.push(Clue::new(
        "peers",
        if peers.is_empty() { "none".to_owned() } else { fold(&peers).replace(',', ", ") },
    ));
    Ok(check)
}

fn health_gaps(check: &mut NodeCheck, node: &Node, report: &HealthReport) {
    let readings = node.readings().map_or(0, |it| it.values.len());
    if readings == 0 || !report.judged.contains(&check.node) {
        check.unseen.push(Clue::new("health", "it gave no readings"));
    }
    check.unseen.extend(report.gap_clues().into_iter().map(|it| Clue::new("health", it.text)));
    let fans = node.readings().map_or(&[][..], |it| it.under("fan/"));
    let lost: Vec<_> = fans.iter().filter(|it| it.is_stale).map(|it| &it.key).collect();
    if !lost.is_empty() {
        check.unseen.push(Clue::new("health", format!("no longer read: {}", some_of(lost, 3))));
    }
    let mut text = count(readings, "reading");
    if report.first_look.contains(&check.node) {
        text += "; at this first look, counters are judged by their totals alone";
    }
    check.basis.push(Clue::new("health", text));
}

/// A key that no peer shows either has no norm, so reading it here would settle nothing.
fn drift_gaps(check: &mut NodeCheck, node: &Node, fleet: &Fleet, peers: &[NodeName]) {
    let Some(facts) = node.facts() else {
        return check.unseen.push(Clue::new("drift", "its configuration is not known"));
    };
    let peers: Vec<_> = peers.iter().filter_map(|it| fleet.node(it)?.facts()).collect();
    let is_hidden_everywhere =
        |key: &Text| peers.iter().all(|it| it.unread.iter().any(|it| it.0 == *key));
    let (everywhere, here): (Vec<_>, Vec<_>) =
        facts.unread.iter().partition(|(key, _)| is_hidden_everywhere(key));
    let named = |unread: Vec<&(Text, Text)>| {
        some_of(unread.iter().map(|(key, why)| format!("{key} ({why})")), 4)
    };
    if !here.is_empty() {
        check.unseen.push(Clue::new(
            "drift",
            format!("unread here, though peers show it: {}", named(here)),
        ));
    }
    let mut text = format!("{} read", count(facts.values().len(), "key"));
    text.extend(
        (!everywhere.is_empty())
            .then(|| format!("; unread on every node, so not compared: {}", named(everywhere))),
    );
    check.basis.push(Clue::new("drift", text));
}

/// An idle node shows little of its cooling, so the load is part of the answer.
fn heat_basis(node: &Node) -> Option<Clue> {
    let share = busy_share(node.current_busy(), node.cpus);
    let load = share.map_or("an unknown".to_owned(), |share| format!("{:.0}%", 100.0 * share));
    Some(Clue::new("heat", format!("{:.0} °C at {load} load", node.celsius()?.0)))
}

/// Slurm's view is shown and not judged: a node that is to return is out of service there.
async fn in_slurm(cluster: &Cluster, name: &NodeName) -> Option<String> {
    match cluster.slurm.queue().await {
        Ok(queue) => queue.node(name).map(|node| match &node.reason {
            Some(reason) => format!("{} ({reason})", node.status()),
            None => node.status().to_owned(),
        }),
        Err(SlurmError::Missing(_)) => None,
        Err(error) => Some(format!("unknown: {error}")),
    }
}
