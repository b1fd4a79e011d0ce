//! Finding nodes whose GPUs do not answer, without the cost of reading all their configuration.

use std::collections::BTreeSet;

use anyhow::Result;

use crate::cluster::Cluster;
use crate::cluster::attach::wire::{Reread, RereadOutcome};
use crate::cluster::facts::together;
use crate::model::{Control, Node, NodeName};
use crate::probe::facts::command::{GPU_COUNT, GPU_STATUS, gpu_fault};
use crate::probe::facts::{Shown, Texts};

/// By what the node last showed.
pub(super) fn has_failing_gpu(node: &Node) -> bool {
    node.facts().is_some_and(|facts| gpu_fault(facts).is_some())
}

/// Live nodes are asked afresh. For a recording, its facts decide.
pub(super) async fn failing(cluster: &Cluster, control: &Control) -> Result<BTreeSet<NodeName>> {
    let mut jobs = Vec::new();
    for node in cluster.snapshot().nodes.into_iter().filter(|node| node.is_up()) {
        jobs.push(async move {
            let fails = fails(cluster, &node.name).await?.unwrap_or_else(|| has_failing_gpu(&node));
            Ok(fails.then(|| node.name.clone()))
        });
    }
    Ok(together(jobs, control).await?.into_iter().flatten().collect())
}

/// `None` if the node cannot be asked.
pub async fn fails(cluster: &Cluster, node: &NodeName) -> Result<Option<bool>> {
    if let Some(outcome) = cluster.reread_by_watcher(node, Reread::Gpus).await {
        return Ok(Some(outcome == RereadOutcome::GpuFails));
    }
    let probes = cluster.probes()?;
    let Ok(link) = cluster.link(node) else { return Ok(None) };
    let own: Vec<_> = [GPU_STATUS, GPU_COUNT].iter().filter_map(|key| probes.of(key)).collect();
    let wanted = |shown: &Shown| own.iter().flat_map(|it| it.input.sources(shown)).collect();
    let shown = cluster.gathering.ask(&**link, wanted).await.ok();
    Ok(shown.map(|shown| gpu_fault(&probes.facts(&shown, &Texts::default())).is_some()))
}
