//! Finding sick nodes by their readings, and the drains that their domains propose.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::cluster::{Cluster, compute};
pub use crate::health::HealthReport;
use crate::health::HealthRules;
use crate::model::{Control, Fleet, NodeName, RuleFiles};
use crate::ops;
use crate::plan::Plan;
use crate::probe::readings::Extent;
use crate::slurm::plan::Draft;

/// Runs every probe of readings on the chosen nodes and a sample of their peers.
pub async fn read(cluster: &Arc<Cluster>, control: &Control) -> Result<()> {
    read_nodes(cluster, &cluster.with_some_peers(), control).await
}

pub(super) async fn read_nodes(
    cluster: &Arc<Cluster>,
    nodes: &[NodeName],
    control: &Control,
) -> Result<()> {
    cluster.read_sensors_of(nodes, control).await?;
    cluster.read_readings(nodes, Extent::All, control).await.map(drop)
}

/// Judges what is already known, without asking any node.
pub async fn judge(cluster: &Arc<Cluster>, control: &Control) -> Result<HealthReport> {
    let (shared, fleet) = (cluster.clone(), cluster.snapshot_with_peers());
    judge_with(cluster, cluster.models(), fleet, move |node| shared.is_chosen(node), control).await
}

pub(super) async fn judge_with(
    cluster: &Cluster,
    rules: Arc<RuleFiles>,
    fleet: Fleet,
    is_chosen: impl Fn(&NodeName) -> bool + Send + 'static,
    control: &Control,
) -> Result<HealthReport> {
    let intent = ops::drift::intent_file(cluster)?.read(cluster.now())?;
    let (seed, control) = (cluster.seed, control.clone());
    compute(move || {
        Ok(HealthRules::read(&rules)?.judge(&fleet, is_chosen, &intent, seed, &control)?)
    })
    .await?
}

/// Reads, and judges the chosen nodes.
pub async fn find(cluster: &Arc<Cluster>, control: &Control) -> Result<HealthReport> {
    // Bad rules are told before any node is asked.
    HealthRules::read(&cluster.models())?;
    read(cluster, control).await?;
    judge(cluster, control).await
}

/// Drains each node for which a domain proposes it, with its worst fault as the reason.
pub async fn plan_drains(cluster: &Cluster, report: &HealthReport) -> Result<Plan> {
    let mut reasons = BTreeMap::new();
    for fault in report.faults.iter().filter(|fault| fault.drain) {
        reasons.entry(&fault.node).or_insert_with(|| fault.drain_reason());
    }
    ensure!(!reasons.is_empty(), "no fault calls for a drain, so no plan was made");
    let mut by_reason = BTreeMap::<_, Vec<_>>::new();
    reasons
        .into_iter()
        .for_each(|(node, why)| by_reason.entry(why).or_default().push(node.clone()));
    cluster.slurm.expire().await;
    let queue = cluster.queue_or_empty().await?;
    let mut draft = Draft::new(&queue);
    by_reason.iter().try_for_each(|(reason, nodes)| draft.drain(nodes, reason))?;
    ops::slurm::plan(cluster, "drain sick nodes", draft).await
}
