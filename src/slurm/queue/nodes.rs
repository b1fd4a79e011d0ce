//! Nodes from sinfo, and their switches from `scontrol show topology`.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{NodeName, Text};
use crate::slurm::SlurmError;
use crate::slurm::fields::{self, FieldEnd, Sets, setting};
use crate::slurm::state::{NodeState, Queue, QueueNode};

pub const FIELDS: [&str; 15] = [
    "NodeList",
    "Partition",
    "Available",
    "StateComplete",
    "CPUsState",
    "Sockets",
    "Cores",
    "Threads",
    "Memory",
    "AllocMem",
    "Gres",
    "GresUsed",
    "Features",
    "Weight",
    "Reason",
];

/// sinfo cuts a weight short after seven digits.
pub const DOUBTFUL_WEIGHT: u32 = 1_000_000;

/// The words of a state under which Slurm may start a job. Any other, known or not, keeps jobs off.
const WORKING: [&str; 15] = [
    "idle",
    "mixed",
    "allocated",
    "completing",
    "planned",
    "cloud",
    "dynamic_future",
    "dynamic_norm",
    "power_up",
    "power_down",
    "reboot_requested",
    // These four are judged apart.
    "drain",
    "fail",
    "reserved",
    "maintenance",
];

/// A node in one of its partitions.
struct Row {
    node: QueueNode,
    is_default: bool,
    is_up: bool,
}

/// Fills in the queue's nodes. One whose line cannot be read is there, and `Unknown`.
pub fn read(mark: &FieldEnd, printed: &str, queue: &mut Queue) -> Result<(), SlurmError> {
    let mut unread = Vec::new();
    let mut rows = mark.records("sinfo", printed, &mut unread, row)?;
    // A queue without nodes stands for a cluster without Slurm.
    if let (None, Some(first)) = (rows.first(), unread.first()) {
        return Err(fields::garbled("sinfo", &[&first.line]));
    }
    // The rest of a reason that has newlines, or a wrapper's greeting, names no node.
    let named = unread.iter().filter(|it| it.line.matches('|').count() > 2);
    let named = named.filter_map(|it| it.line.split_once('|')?.0.parse().ok());
    let unknown = named.map(QueueNode::unknown);
    rows.extend(unknown.map(|node| Row { node, is_default: false, is_up: true }));
    rows.sort_by(|a, b| a.node.name.cmp(&b.node.name));
    for rows in rows.chunk_by(|a, b| a.node.name == b.node.name) {
        let unknown = rows.iter().find(|row| row.node.state == NodeState::Unknown);
        let mut node = unknown.unwrap_or(&rows[0]).node.clone();
        node.partitions = rows.iter().flat_map(|row| row.node.partitions.clone()).collect();
        if !rows.iter().any(|row| row.is_up) {
            node.withheld = Some("closed");
        }
        if let Some(row) = rows.iter().find(|row| row.is_default) {
            queue.default_partition = row.node.partitions.first().cloned();
        }
        queue.nodes.push(node);
    }
    queue.unread.extend(unread);
    Ok(())
}

fn row(fields: [&str; 15]) -> Option<Row> {
    let [name, partition, available, state, cpus, sockets, cores, threads, rest @ ..] = fields;
    let [memory, memory_allocated, gres, gres_used, features, weight, reason] = rest;
    let state = state.to_lowercase();
    let has = |flags: &[&str]| state.split('+').any(|flag| flags.contains(&flag));
    let has_jobs = has(&["allocated", "mixed", "completing"]);
    let gpus = fields::gpus(gres);
    let node = QueueNode {
        name: name.parse().ok()?,
        state: match () {
            _ if has(&["down"]) => NodeState::Down,
            _ if has(&["reboot_issued", "invalid_reg"]) => NodeState::Unavailable,
            _ if has(&["powered_down", "powering_down", "powering_up"]) => NodeState::Asleep,
            _ if has(&["not_responding", "future"]) => NodeState::Unavailable,
            _ if has_jobs => NodeState::Busy,
            _ if has(&["idle"]) => NodeState::Idle,
            _ => NodeState::Unavailable,
        },
        drained: has(&["drain", "fail"]),
        failing: has(&["fail"]),
        waking_for_job: has_jobs && has(&["powered_down", "powering_up"]),
        reserved: has(&["reserved", "maintenance"]),
        withheld: state.split('+').any(|flag| !WORKING.contains(&flag)).then_some("blocked"),
        reason: Some(reason).filter(|reason| !["", "none"].contains(reason)).map(str::to_owned),
        weight: weight.trim().parse().ok()?,
        cpus: cpus.rsplit('/').next()?.parse().ok()?,
        cpus_allocated: cpus.split('/').next()?.parse().ok()?,
        sockets: sockets.parse().ok()?,
        cores_per_socket: cores.parse().ok()?,
        threads_per_core: threads.parse().ok()?,
        memory_mb: memory.parse().ok()?,
        memory_allocated_mb: memory_allocated.parse().ok()?,
        gpus,
        gpus_allocated: fields::gpus(gres_used).saturating_add(shared_gpus(gres_used)).min(gpus),
        partitions: vec![partition.trim_end_matches('*').into()],
        features: fields::list(features).map(Into::into).collect(),
        gres: Vec::from_iter(BTreeSet::from_iter(fields::gres(gres).map(|it| it.kind().into()))),
        gres_counts: fields::gres(gres).fold(BTreeMap::new(), |mut counts, it| {
            let count: &mut u32 = counts.entry(it.kind().into()).or_default();
            *count = count.saturating_add(it.count);
            counts
        }),
        switch: None,
    };
    Some(Row { node, is_default: partition.ends_with('*'), is_up: available == "up" })
}

/// A GPU of which a job has a share is not free: `shard:a100:3(2/4,1/4,0/4)` takes two. Where
/// Slurm does not say which, each share may be of another.
fn shared_gpus(used: &str) -> u32 {
    let shares = fields::gres(used).filter(|it| matches!(it.name, "shard" | "mps"));
    let gpus = shares.map(|it| match it.count > 0 && it.detail.contains('/') {
        true => it.detail.split(',').filter(|gpu| !gpu.starts_with("0/")).count() as u32,
        false => it.count,
    });
    gpus.fold(0, u32::saturating_add)
}

/// Takes whole weights from `scontrol --oneliner show nodes`.
pub fn read_weights(queue: &mut Queue, printed: &str) {
    let weight = |line| Some((setting(line, "NodeName")?, setting(line, "Weight")?.parse().ok()?));
    let weights: BTreeMap<&str, u32> = printed.lines().filter_map(weight).collect();
    for node in &mut queue.nodes {
        node.weight = weights.get(&*node.name).copied().unwrap_or(node.weight);
    }
}

/// Gives each node its leaf switch or its block, and says whether a job may span any of the nodes.
/// It may not under blocks, rings and tori, nor where the switches have no common root.
pub fn read_topology<'a>(printed: &'a str, sets: &mut Sets<'a>, queue: &mut Queue) -> bool {
    let (mut leaves, mut widest, mut is_tree) = (BTreeMap::<NodeName, Text>::new(), 0, true);
    for line in printed.lines() {
        let Some(nodes) = setting(line, "Nodes") else { continue };
        let (switch, nodes) = (setting(line, "SwitchName"), sets.nodes(nodes));
        is_tree &= switch.is_some() && nodes.is_some();
        let nodes = nodes.unwrap_or_default();
        widest = widest.max(nodes.len());
        let leaf = switch.filter(|_| setting(line, "Level") == Some("0"));
        if let Some(leaf) = leaf.or(setting(line, "BlockName")).map(Text::from) {
            nodes.iter().for_each(|node| _ = leaves.entry(node.clone()).or_insert(leaf.clone()));
        }
    }
    queue.nodes.iter_mut().for_each(|node| node.switch = leaves.get(&node.name).cloned());
    is_tree && widest >= leaves.len()
}
