//! Keeping Slurm's node weights following the predicted heat, and putting the site's own back.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{File, TryLockError};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail};

use super::allow::{self, Approval, ApprovalKind, ChangedWeight, ChangedWeights};
use super::fitness::Fitness;
use crate::cluster::Cluster;
use crate::model::file::lock_file;
use crate::model::{Control, NodeName};
use crate::ops;
use crate::slurm::plan::Draft;
use crate::slurm::state::{Queue, QueueNode};
use crate::thermal::place::{self, WeighedNode};
use crate::thermal::{Survey, unknown};

/// How long to wait for another Kilter's turn to end.
const PATIENCE: Duration = Duration::from_secs(20);

/// Writes the weights that the heat calls for, as far as the approval's cap. It also puts back those
/// of nodes that the approval does not cover.
pub async fn follow_heat(
    cluster: &Arc<Cluster>,
    approval: &Approval,
    survey: &Survey,
    control: &Control,
) -> Result<()> {
    let (_turn, mut changed, queue) = begin(cluster).await?;
    let is_covered = |name: &NodeName| approval.nodes.contains(name) && cluster.is_chosen(name);
    for node in known(&queue).filter(|node| is_covered(&node.name)) {
        let unchanged = || ChangedWeight { own: node.weight, given: vec![node.weight] };
        changed.nodes.entry(node.name.clone()).or_insert_with(unchanged);
    }
    changed.nodes.retain(|name, it| is_covered(name) || it.is_changed());
    let (fitness, fleet) = (Fitness::of(cluster, queue.clone()).await?, cluster.snapshot());
    let (mut names, mut nodes) = (Vec::new(), Vec::new());
    for known in known(&queue).filter(|node| is_covered(&node.name)) {
        let weight = changed.nodes.get(&known.name).filter(|it| !it.is_left_alone());
        let Some((weight, node)) = weight.zip(fleet.node(&known.name)) else { continue };
        let is_read = unknown::of_cpus(node, cluster.is_stale(node, fleet.now)).is_none();
        let allocated = f64::from(known.cpus_allocated) / f64::from(known.cpus.max(1));
        let (heat, is_unfit) = place::heat_of(survey, node, allocated);
        names.push(&known.name);
        nodes.push(WeighedNode {
            own: weight.own,
            weight: known.weight,
            heat: heat.filter(|_| is_read),
            is_unfit: is_unfit || fitness.fault(node).is_some(),
        });
    }
    let others = other_weights(&queue, &changed, is_covered);
    let mut wanted = own_weights(&changed, |name| !is_covered(name));
    let changes = place::reweigh(&nodes, &others, approval.cap);
    wanted.extend(changes.into_iter().map(|(at, weight)| (names[at].clone(), weight)));
    changed.approval.clone_from(&approval.id);
    write(cluster, approval, "weigh nodes by heat", (&queue, changed), wanted, control).await
}

/// The weights that stay, in the partitions of covered nodes: the site's for nodes that are not
/// covered, and those that an admin has set.
pub(super) fn other_weights(
    queue: &Queue,
    changed: &ChangedWeights,
    is_covered: impl Fn(&NodeName) -> bool,
) -> Vec<u32> {
    let is_covered = |name: &NodeName| {
        is_covered(name) && changed.nodes.get(name).is_none_or(|it| !it.is_left_alone())
    };
    let (covered, others): (Vec<_>, Vec<_>) = known(queue).partition(|it| is_covered(&it.name));
    let partitions = BTreeSet::from_iter(covered.iter().flat_map(|node| &node.partitions));
    let rivals =
        others.iter().filter(|node| node.partitions.iter().any(|it| partitions.contains(it)));
    BTreeSet::from_iter(rivals.map(|node| changed.own(node))).into_iter().collect()
}

/// Puts back every weight that is still Kilter's, unless an approval is in force. Returns their nodes.
pub async fn put_back(cluster: &Cluster, control: &Control) -> Result<Vec<NodeName>> {
    let (_turn, mut changed, queue) = begin(cluster).await?;
    if changed.nodes.is_empty() || allow::in_force(cluster, ApprovalKind::Weights)?.is_some() {
        return Ok(Vec::new());
    }
    let approval = allow::find(cluster, &changed.approval)?;
    changed.nodes.retain(|_, weight| weight.is_changed());
    let wanted = own_weights(&changed, |_| true);
    let nodes = wanted.keys().cloned().collect();
    write(cluster, &approval, "put weights back", (&queue, changed), wanted, control).await?;
    // Those whose lines could not be read are left for the next turn.
    let mut changed = ChangedWeights::read(&cluster.state)?;
    changed.nodes.retain(|name, _| queue.is_unsure(name));
    changed.save(&cluster.state).map(|()| nodes)
}

fn known(queue: &Queue) -> impl Iterator<Item = &QueueNode> {
    queue.nodes.iter().filter(|node| !queue.is_unsure(&node.name))
}

fn own_weights(
    changed: &ChangedWeights,
    of: impl Fn(&NodeName) -> bool,
) -> BTreeMap<NodeName, u32> {
    let ours = changed.nodes.iter().filter(|(name, weight)| weight.is_changed() && of(name));
    ours.map(|(name, weight)| (name.clone(), weight.own)).collect()
}

/// Takes the turn to change weights, and sets what Kilter gave beside what Slurm has now.
async fn begin(cluster: &Cluster) -> Result<(File, ChangedWeights, Arc<Queue>)> {
    let path = ChangedWeights::lock_path(&cluster.state);
    let cannot = || format!("cannot lock {}", path.display());
    let lock = lock_file(&path).with_context(cannot)?;
    let begun = tokio::time::Instant::now();
    while let Err(error) = lock.try_lock() {
        match error {
            TryLockError::Error(error) => return Err(error).with_context(cannot),
            _ if begun.elapsed() > PATIENCE => bail!("another Kilter is changing the weights"),
            _ => tokio::time::sleep(Duration::from_millis(100)).await,
        }
    }
    let mut changed = ChangedWeights::read(&cluster.state)?;
    if !changed.nodes.is_empty() {
        // Another Slurm's weights would pass for a reconfigure, and the site's own would be forgotten.
        let (theirs, here) = (
            allow::find(cluster, &changed.approval)?.controller,
            cluster.slurm.driver.address().await?,
        );
        if theirs != here {
            bail!("Kilter changed the weights of Slurm's {theirs}, and this is {here}");
        }
    }
    cluster.slurm.expire().await;
    let queue = cluster.slurm.queue().await?;
    take_in(&mut changed, &queue);
    Ok((lock, changed, queue))
}

/// A weight that is neither the site's nor Kilter's is an admin's, and is left alone. But if all of
/// Kilter's have gone at once, Slurm has been reconfigured, and what it has now is the site's.
fn take_in(changed: &mut ChangedWeights, queue: &Queue) {
    changed.nodes.retain(|name, _| queue.node(name).is_some() || queue.is_unsure(name));
    let found = |name: &NodeName| Some(queue.node(name).filter(|_| !queue.is_unsure(name))?.weight);
    let ours =
        changed.nodes.iter().filter(|(_, it)| !it.is_left_alone() && !it.given.contains(&it.own));
    let held = Vec::from_iter(ours.filter_map(|(name, it)| Some(it.given.contains(&found(name)?))));
    let is_reset = held.len() > 1 && !held.contains(&true);
    for (name, weight) in &mut changed.nodes {
        let Some(found) = found(name) else { continue };
        let is_known = weight.given.contains(&found);
        if is_reset && !is_known {
            weight.own = found;
        }
        weight.given = Vec::from_iter((is_known || found == weight.own).then_some(found));
    }
}

/// What is about to be given is on disk first, so that a crash loses no weight of the site's.
async fn write(
    cluster: &Cluster,
    approval: &Approval,
    title: &str,
    (queue, mut changed): (&Queue, ChangedWeights),
    wanted: BTreeMap<NodeName, u32>,
    control: &Control,
) -> Result<()> {
    let (mut draft, mut settled) = (Draft::new(queue), changed.clone());
    for (name, &weight) in wanted.iter().filter(|(name, _)| !queue.is_unsure(name)) {
        draft.weigh(name, weight)?;
        changed.nodes.entry(name.clone()).and_modify(|it| it.given.push(weight));
        settled.nodes.entry(name.clone()).and_modify(|it| it.given = vec![weight]);
    }
    if changed != ChangedWeights::read(&cluster.state)? {
        changed.save(&cluster.state)?;
    }
    if draft.steps.is_empty() {
        return Ok(());
    }
    let plan = ops::slurm::plan(cluster, title, draft).await?;
    allow::require_success(&allow::carry_out(cluster, approval, plan, control).await?)?;
    settled.save(&cluster.state)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::slurm::state::NodeState;

    /// Of nodes whose own weight is 1: what each is then, and whether it is left alone.
    fn after(given: [&[u32]; 3], found: [u32; 3]) -> Vec<(u32, bool)> {
        let (mut changed, mut queue) = (ChangedWeights::default(), Queue::default());
        for (at, (given, weight)) in given.into_iter().zip(found).enumerate() {
            let name: NodeName = format!("n{at}").parse().unwrap();
            changed.nodes.insert(name.clone(), ChangedWeight { own: 1, given: given.to_vec() });
            queue.nodes.push(QueueNode {
                weight,
                state: NodeState::Idle,
                ..QueueNode::unknown(name)
            });
        }
        take_in(&mut changed, &queue);
        changed.nodes.values().map(|it| (it.own, it.is_left_alone())).collect()
    }

    #[test]
    fn an_admins_weight_is_left_alone_and_a_reconfigure_gives_the_sites() {
        let (ours, theirs) = ((1, false), (1, true));
        assert_eq!(after([&[3], &[5], &[1]], [3, 500, 9]), [ours, theirs, theirs]);
        assert_eq!(after([&[3], &[5], &[]], [1, 1, 1]), [ours; 3]);
        assert_eq!(after([&[3], &[5], &[1]], [1, 50, 50]), [ours, (50, false), (50, false)]);
        assert_eq!(after([&[3], &[1], &[1]], [500, 1, 1]), [theirs, ours, ours]);
        assert_eq!(after([&[3, 4], &[5, 6], &[]], [3, 6, 7]), [ours, ours, theirs], "a crash");
    }
}
