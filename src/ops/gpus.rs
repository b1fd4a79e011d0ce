//! Finding nodes whose GPUs do not answer, without the cost of reading all their configuration.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use crate::cluster::Cluster;
use crate::cluster::facts::together;
use crate::model::{Control, Node, NodeName};
use crate::probe::facts::command::{GPU_COUNT, GPU_STATUS, gpu_fault};
use crate::probe::facts::{Shown, Texts};

/// By what the node last showed.
fn has_failing_gpu(node: &Node) -> bool {
    node.facts().is_some_and(|facts| gpu_fault(facts).is_some())
}

/// Live nodes are asked afresh. For a recording, its facts decide.
pub(super) async fn failing(cluster: &Cluster, control: &Control) -> Result<BTreeSet<NodeName>> {
    let (probes, fleet) = (cluster.probes()?, cluster.snapshot());
    let own: Vec<_> = [GPU_STATUS, GPU_COUNT].iter().filter_map(|key| probes.of(key)).collect();
    let wanted = |shown: &Shown| own.iter().flat_map(|it| it.input.sources(shown)).collect();
    let (probes, wanted) = (&probes, &wanted);
    let mut jobs = Vec::new();
    for node in fleet.nodes.iter().filter(|node| node.is_up()) {
        let node = Arc::clone(node);
        jobs.push(async move {
            let shown = match cluster.link(&node.name) {
                Ok(link) => cluster.gathering.ask(&**link, wanted).await.ok(),
                Err(_) => None,
            };
            let facts = shown.map(|shown| probes.facts(&shown, &Texts::default()));
            let fails = facts.map_or_else(|| has_failing_gpu(&node), |it| gpu_fault(&it).is_some());
            Ok(fails.then(|| node.name.clone()))
        });
    }
    Ok(together(jobs, control).await?.into_iter().flatten().collect())
}
