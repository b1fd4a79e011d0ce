//! What `kilter queue --json` prints.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde::Serialize;

use crate::model::{NodeName, Text};
use crate::slurm::state::{Job, NodeState, Queue, QueueNode};

/// The chosen nodes and their jobs, with all reservations.
#[derive(Serialize)]
pub struct QueueJson<'a> {
    time: Timestamp,
    nodes: Vec<NodeJson<'a>>,
    jobs: Vec<JobJson<'a>>,
    reservations: Vec<ReservationJson<'a>>,
    erased_weights: &'a BTreeMap<NodeName, u32>,
    unread: Vec<&'a str>,
}

/// The numbers are null for a node whose line could not be read.
#[derive(Serialize)]
struct NodeJson<'a> {
    node: &'a str,
    state: &'static str,
    reason: Option<&'a str>,
    weight: Option<u32>,
    partitions: &'a [Text],
    features: &'a [Text],
    gres: &'a [Text],
    switch: Option<&'a str>,
    cpus: Option<u32>,
    free_cpus: Option<u32>,
    sockets: Option<u32>,
    cores_per_socket: Option<u32>,
    threads_per_core: Option<u32>,
    memory_mb: Option<u64>,
    free_memory_mb: Option<u64>,
    gpus: Option<u32>,
    free_gpus: Option<u32>,
}

#[derive(Serialize)]
struct JobJson<'a> {
    job: String,
    name: &'a str,
    user: &'a str,
    account: &'a str,
    state: String,
    reason: Option<&'a str>,
    partitions: &'a [String],
    node_count: u32,
    cpus: u32,
    memory_mb: u64,
    gpus: u32,
    nodes: &'a [NodeName],
    pins: &'a [NodeName],
    excluded: &'a [NodeName],
    submitted: Option<Timestamp>,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    limit_minutes: Option<u32>,
    exclusive: bool,
    left_to_slurm: Option<&'a str>,
}

#[derive(Serialize)]
struct ReservationJson<'a> {
    name: &'a str,
    nodes: &'a BTreeSet<NodeName>,
    users: &'a BTreeSet<String>,
    accounts: &'a BTreeSet<String>,
    start: Timestamp,
    end: Timestamp,
}

impl<'a> QueueJson<'a> {
    pub fn new(
        queue: &'a Queue,
        nodes: &[&'a QueueNode],
        jobs: &[&'a Job],
        erased_weights: &'a BTreeMap<NodeName, u32>,
    ) -> Self {
        let reservations = queue.reservations.iter().map(|it| ReservationJson {
            name: &it.name,
            nodes: &it.nodes,
            users: &it.users,
            accounts: &it.accounts,
            start: it.start,
            end: it.end,
        });
        Self {
            time: queue.time,
            nodes: nodes.iter().copied().map(node).collect(),
            jobs: jobs.iter().copied().map(job).collect(),
            reservations: reservations.collect(),
            erased_weights,
            unread: queue.unread.iter().map(|it| &*it.line).collect(),
        }
    }
}

fn node(node: &QueueNode) -> NodeJson<'_> {
    let known = Some(node).filter(|it| it.state != NodeState::Unknown);
    NodeJson {
        node: &node.name,
        state: node.status(),
        reason: node.reason.as_deref(),
        weight: known.map(|it| it.weight),
        partitions: &node.partitions,
        features: &node.features,
        gres: &node.gres,
        switch: node.switch.as_deref(),
        cpus: known.map(|it| it.cpus),
        free_cpus: known.map(QueueNode::free_cpus),
        sockets: known.map(|it| it.sockets),
        cores_per_socket: known.map(|it| it.cores_per_socket),
        threads_per_core: known.map(|it| it.threads_per_core),
        memory_mb: known.map(|it| it.memory_mb),
        free_memory_mb: known.map(QueueNode::free_memory_mb),
        gpus: known.map(|it| it.gpus),
        free_gpus: known.map(QueueNode::free_gpus),
    }
}

fn job(job: &Job) -> JobJson<'_> {
    JobJson {
        job: job.id.to_string(),
        name: &job.name,
        user: &job.user,
        account: &job.account,
        state: job.state.to_string(),
        reason: job.reason.as_deref(),
        partitions: &job.partitions,
        node_count: job.node_count,
        cpus: job.cpus,
        memory_mb: job.memory_mb,
        gpus: job.gpus,
        nodes: &job.nodes,
        pins: &job.pins,
        excluded: &job.excluded,
        submitted: job.submitted,
        start: job.start,
        end: job.end,
        limit_minutes: job.limit_minutes,
        exclusive: job.exclusive,
        left_to_slurm: job.left_to_slurm.as_deref(),
    }
}
