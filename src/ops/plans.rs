//! Making steps into a plan for this cluster.

use crate::cluster::Cluster;
use crate::model::request::{Answer, Source, Unreachable};
use crate::model::{NodeName, Text};
use crate::ops;
use crate::plan::{Advice, Plan, Step, StepAction, nodes_of, targets_of};
use crate::transport::Lane;
use anyhow::{Context, Result};
use futures_util::{StreamExt, stream};
use indexmap::IndexMap;
use jiff::Timestamp;
use std::collections::BTreeMap;

/// Resolving an address may start an `ssh -G`.
const AT_ONCE: usize = 32;

/// Makes steps into a plan for this cluster, recording where each node's name leads. A step
/// that no plan may hold becomes advice, and so does whatever has to follow it.
pub async fn make(
    cluster: &Cluster,
    title: &str,
    steps: Vec<Step>,
    advice: Vec<Advice>,
) -> Result<Plan> {
    cluster.refuse_slip()?;
    let mut plan = Plan::new(String::new(), title, Timestamp::now(), cluster.origin.clone());
    plan.advice = advice;
    let mut dropped = BTreeMap::new();
    let mut refusals: IndexMap<(String, String), Vec<Step>> = IndexMap::new();
    for step in steps {
        let inherited = step.after.iter().find_map(|id| dropped.get(id)).cloned();
        match step.check().err().or(inherited) {
            None => plan.steps.push(step),
            Some(why) => {
                dropped.insert(step.id.clone(), why.clone());
                refusals.entry((step.subject.clone(), why)).or_default().push(step);
            }
        }
    }
    for ((subject, text), steps) in refusals {
        plan.advice.push(Advice { subject, nodes: nodes_of(&steps), text });
    }
    if !cluster.is_recorded() {
        for (node, address) in addresses(cluster, targets_of(&plan.steps)).await? {
            let address = address.with_context(|| format!("cannot tell where {node} leads"))?;
            plan.addresses.insert(node, address);
        }
        note_links(cluster, &mut plan.steps).await?;
        plan.controller = ops::slurm::controller_address(cluster, &plan).await?;
    }
    plan.check()?;
    plan.id = plan.digest();
    Ok(plan)
}

pub(super) async fn addresses(
    cluster: &Cluster,
    nodes: Vec<NodeName>,
) -> Result<Vec<(NodeName, Result<String, Unreachable>)>> {
    let mut asked = Vec::new();
    for node in nodes {
        let address = cluster.link(&node)?.address();
        asked.push(async move { (node, address.await) });
    }
    Ok(stream::iter(asked).buffer_unordered(AT_ONCE).collect().await)
}

/// A file is written through its link, and the preview should say where that leads.
async fn note_links(cluster: &Cluster, steps: &mut [Step]) -> Result<()> {
    let mut files: BTreeMap<NodeName, Vec<&mut Step>> = BTreeMap::new();
    for step in steps.iter_mut().filter(|step| !matches!(step.action, StepAction::SetValue(_))) {
        if let Some((node, _)) = step.target.node().zip(step.action.path()) {
            files.entry(node.clone()).or_default().push(step);
        }
    }
    let mut asked = Vec::new();
    for (node, steps) in files {
        let link = cluster.link(&node)?;
        let paths = steps.iter().filter_map(|step| step.action.path()).map(Text::from).collect();
        asked.push(async move {
            // A node that does not answer now gets no note; the run looks again.
            let answers = link.read(Lane::Slow, &[Source::Paths(paths)]).await;
            let Ok([Answer::Files(entries)]) = answers.as_deref() else { return };
            for step in steps {
                let entry = entries.iter().find(|entry| Some(&*entry.path) == step.action.path());
                let target = entry.and_then(|e| e.text.as_ref().ok().filter(|to| **to != e.path));
                if let Some(target) = target {
                    let others = step.note.take().map_or_else(String::new, |note| note + " ");
                    step.note = Some(format!("{others}It is written through a link, to {target}."));
                }
            }
        });
    }
    stream::iter(asked).buffer_unordered(8 * AT_ONCE).count().await;
    Ok(())
}
