//! What a plan's steps mean for the cluster as it is now.

use std::collections::{BTreeMap, BTreeSet};

use super::SlurmAction;
use crate::model::NodeName;
use crate::plan::changes::Direction;
use crate::slurm::state::{NodeState, Queue, QueueNode};

/// A line for each partition of which these steps would leave more than `share` drained.
///
/// Nodes that are drained already count, or many small drains would slip past.
pub fn large_drains<'a>(
    actions: impl Iterator<Item = &'a SlurmAction>,
    direction: Direction,
    queue: &Queue,
    share: f64,
) -> Vec<String> {
    let draining: BTreeSet<_> = actions.filter_map(|action| action.drained(direction)).collect();
    let large = |(name, nodes): (&str, Vec<&QueueNode>)| {
        let serving = |node: &&&QueueNode| !node.drained && node.state != NodeState::Down;
        let new = nodes.iter().filter(serving).filter(|node| draining.contains(&node.name)).count();
        let (all, size) = (new + nodes.iter().filter(|node| node.drained).count(), nodes.len());
        // One node is the least that can be drained, so it is large only if it is the whole.
        let large = new > 0 && all as f64 > share * size as f64 && (all > 1 || size == 1);
        large.then(|| format!("{all} of the {size} nodes of partition {name} would be drained"))
    };
    queue.partitions().into_iter().filter_map(large).collect()
}

/// Of the weights that Kilter gave to nodes, those that the nodes no longer have.
pub fn erased_weights(
    weights: impl Iterator<Item = (NodeName, u32)>,
    queue: &Queue,
) -> BTreeMap<NodeName, u32> {
    let mut weights: BTreeMap<_, _> = weights.collect();
    weights.retain(|name, _| !queue.is_unsure(name));
    weights.retain(|name, weight| queue.node(name).is_some_and(|node| node.weight != *weight));
    weights
}
