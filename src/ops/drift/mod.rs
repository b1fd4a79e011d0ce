//! Finding drift: in the whole fleet, in one node among a few peers, or between two nodes.

mod intent;
mod verdicts;

use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use crate::cluster::{Cluster, compute};
pub use crate::drift::Report;
use crate::drift::{FactsDiff, Judge};
use crate::model::{Control, Facts, Fleet, NodeName, RuleFiles};
use crate::ops;
use crate::ops::sample::PeerSample;
pub use intent::{IntentFile, accept, accept_few_peers, declared_value, intend, intent_file};
pub(super) use verdicts::{note_planned, note_run, standing};

pub(super) fn judge(cluster: &Cluster) -> Result<Judge> {
    judge_by(cluster, &cluster.models())
}

/// As [`check_rules`], for rules that are not yet in force.
pub(super) fn check_other_rules(
    cluster: &Cluster,
    rules: &RuleFiles,
    probes: Arc<crate::probe::facts::Probes>,
) -> Result<()> {
    Judge::new(rules, probes, intent_file(cluster)?.read_for(cluster)?, cluster.seed)?;
    Ok(())
}

/// The intent file is read anew each time, since people edit it while the console runs.
fn judge_by(cluster: &Cluster, rules: &RuleFiles) -> Result<Judge> {
    let intent = intent_file(cluster)?.read_for(cluster)?;
    Ok(Judge::new(rules, cluster.probes()?, intent, cluster.seed)?)
}

/// Fails on a bad probe, model, key list or intent file. Contacts no node.
pub fn check_rules(cluster: &Cluster) -> Result<()> {
    judge(cluster).map(drop)
}

/// Gathers facts from the chosen nodes and their peers, and judges the chosen.
pub async fn find(cluster: &Arc<Cluster>, control: &Control) -> Result<Report> {
    check_rules(cluster)?;
    let names = cluster.hosts.iter().chain(&cluster.peers).map(|host| host.name.clone());
    cluster.read_facts(&Vec::from_iter(names), control).await?;
    report(cluster, control).await
}

/// Judges what is already known, without asking any node.
pub async fn report(cluster: &Arc<Cluster>, control: &Control) -> Result<Report> {
    let report =
        report_with(cluster, cluster.models(), cluster.snapshot_with_peers(), control).await?;
    verdicts::note_declared(cluster, &report, control).await;
    Ok(report)
}

/// On the chosen nodes of `fleet`. Records nothing.
pub(super) async fn report_with(
    cluster: &Arc<Cluster>,
    rules: Arc<RuleFiles>,
    fleet: Fleet,
    control: &Control,
) -> Result<Report> {
    let mut report = judge_fleet(cluster, rules, fleet, control).await?;
    if !cluster.peers.is_empty() {
        report.keep_nodes(|node| cluster.is_chosen(node));
    }
    Ok(report)
}

pub(super) async fn judge_fleet(
    cluster: &Arc<Cluster>,
    rules: Arc<RuleFiles>,
    fleet: Fleet,
    control: &Control,
) -> Result<Report> {
    let (cluster, control) = (cluster.clone(), control.clone());
    compute(move || {
        let judge = judge_by(&cluster, &rules)?;
        let mut warning = None;
        let writes = ops::runs::writes_in_effect(&cluster).unwrap_or_else(|error| {
            warning = Some(format!("Judged without Kilter's own runs: {error:#}"));
            Vec::new()
        });
        let history = |keys: &[&str]| {
            cluster.history.fact_changes(keys).unwrap_or_else(|error| {
                warning = Some(format!("Judged without history: {error:#}"));
                Vec::new()
            })
        };
        let mut report = judge.judge(&fleet, history, &writes, &control)?;
        match ops::sense::slow_nodes(&cluster, &rules, &fleet, &control) {
            Ok(slow) => judge.include(&mut report, slow, &fleet),
            Err(error) => _ = warning.get_or_insert(format!("Speed was not judged: {error:#}")),
        }
        report.warnings.extend(warning);
        Ok(report)
    })
    .await?
}

/// A node's place in `snapshot_with_peers`.
pub(super) fn known(cluster: &Cluster, node: &NodeName) -> Result<usize> {
    cluster.snapshot_with_peers().position(node).with_context(|| {
        format!("{node} is not among the chosen nodes; check its name, -w, -x and -i")
    })
}

/// Judges one node against a sample of `peers` like it, and against more while in doubt.
pub async fn find_on(
    cluster: &Arc<Cluster>,
    node: &NodeName,
    peers: usize,
    control: &Control,
) -> Result<Report> {
    PeerSample::of(cluster, node, peers)?.drift(control).await
}

async fn present_facts<const N: usize>(
    cluster: &Arc<Cluster>,
    nodes: [&NodeName; N],
    control: &Control,
) -> Result<Vec<Arc<Facts>>> {
    let places = nodes.iter().map(|node| known(cluster, node)).collect::<Result<Vec<_>>>()?;
    cluster.read_facts(&nodes.map(NodeName::clone), control).await?;
    let fleet = cluster.snapshot_with_peers();
    let facts = places.into_iter().map(|at| &fleet.nodes[at]).map(|node| {
        match (node.facts(), &node.error) {
            (Some(facts), _) => Ok(facts.clone()),
            (None, Some(reason)) => bail!("{} is unreachable: {reason}", node.name),
            (None, None) => bail!("no configuration is known of {}", node.name),
        }
    });
    facts.collect()
}

/// Reads two nodes, and compares them.
pub async fn diff_nodes(
    cluster: &Arc<Cluster>,
    a: &NodeName,
    b: &NodeName,
    control: &Control,
) -> Result<FactsDiff> {
    let judge = judge(cluster)?;
    let facts = present_facts(cluster, [a, b], control).await?;
    Ok(judge.compare([a.to_string(), b.to_string()], [&facts[0], &facts[1]]))
}

/// Reads a node, and compares it with what it showed at an earlier time.
pub async fn diff_past(
    cluster: &Arc<Cluster>,
    node: &NodeName,
    time: Timestamp,
    control: &Control,
) -> Result<FactsDiff> {
    let judge = judge(cluster)?;
    known(cluster, node)?;
    let (shared, name) = (cluster.clone(), node.clone());
    let when = time.strftime("%F %H:%M UTC").to_string();
    let then = compute(move || shared.history.facts_at(&name, time))
        .await??
        .with_context(|| format!("history knows nothing of {node} at {when}; try a later time"))?;
    let now = present_facts(cluster, [node], control).await?;
    Ok(judge.compare([when, "now".to_owned()], [&then, &now[0]]))
}
