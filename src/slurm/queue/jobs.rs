//! Jobs from squeue, and what they ask for that placement does not model.

use std::cmp::Reverse;

use rustc_hash::FxHashMap;

use crate::slurm::SlurmError;
use crate::slurm::fields::{self, FieldEnd, Sets, given};
use crate::slurm::state::{ARRAY_LIMIT, Job, JobId, JobState, NodeState, Queue};

/// Slurm 26.05 moved exclusiveness here from `OverSubscribe`. Earlier ones print nothing for it.
pub const EXCLUSIVE: &str = "Exclusive";

pub const FIELDS: [&str; 24] = [
    "JobArrayID",
    "UserName",
    "Account",
    "State",
    "Reason",
    "Partition",
    "NumCPUs",
    "NumNodes",
    "tres-alloc",
    "tres-per-node",
    "tres-per-job",
    "OverSubscribe",
    EXCLUSIVE,
    "Feature",
    "NodeList",
    "ReqNodes",
    "SubmitTime",
    "StartTime",
    "EndTime",
    "TimeLimit",
    "RestartCnt",
    "PriorityLong",
    "Comment",
    "Name",
];

/// Fields that are empty for an ordinary job, and what one that is not asks for.
const UNMODELLED: [(&str, &str); 17] = [
    ("Reservation", "a reservation"),
    ("Licenses", "licences"),
    ("BurstBuffer", "a burst buffer"),
    ("Network", "network options"),
    ("ClusterFeature", "a kind of cluster"),
    ("Prefer", "preferred features"),
    ("MinTmpDisk", "temporary disk"),
    ("Contiguous", "contiguous nodes"),
    ("ReqSwitch", "few switches"),
    ("Reboot", "a reboot"),
    ("CoreSpec", "specialized cores"),
    ("SCT", "a layout of sockets, cores or threads"),
    ("NTPerCore", "a number of tasks on each core"),
    ("NTPerSocket", "a number of tasks on each socket"),
    ("tres-per-socket", "resources for each socket"),
    ("cpus-per-tres", "CPUs for each GPU"),
    ("mem-per-tres", "memory for each GPU"),
];
const SHAPE: [&str; 6] =
    ["JobArrayID", "tres-per-task", "MaxNodes", "MinCpus", "cpus-per-task", "MinMemory"];
type Request<'a> = [&'a str; SHAPE.len() + UNMODELLED.len()];

/// The memory for all arrays' tasks after their first: some 70,000 of them.
const ARRAY_BYTES: usize = 64 << 20;

/// What is asked of waiting jobs alone.
pub fn request_fields() -> Vec<&'static str> {
    SHAPE.into_iter().chain(UNMODELLED.map(|(field, _)| field)).collect()
}

/// `printed` has every job, then the requests and the exclusions of those that wait.
pub fn read<'a>(
    mark: &FieldEnd,
    [jobs, requests, excluded]: [&'a str; 3],
    may_span: bool,
    sets: &mut Sets<'a>,
    queue: &mut Queue,
) -> Result<(), SlurmError> {
    let unread = &mut queue.unread;
    let requests = mark.records("squeue", requests, unread, |it: Request| Some((it[0], it)))?;
    let excluded = mark.records("squeue", excluded, unread, |[id, nodes]| Some((id, nodes)))?;
    let (requests, excluded) = (FxHashMap::from_iter(requests), FxHashMap::from_iter(excluded));
    // Exclusions may each name most of the cluster, and must not use up the room for running jobs.
    let (mut dedicated, mut exclusions) = (Vec::new(), Sets::default());
    let mut rows = mark.records("squeue", jobs, unread, |fields: [&'a str; 24]| {
        let [id, .., per_node, per_job, sharing, exclusive, _, _, pins] =
            *fields.first_chunk::<16>()?;
        let (priority, mut job) = job(JobId::each(id)?.next()?, fields, sets)?;
        // A node of such a job is closed to other users' jobs, however many CPUs it has left.
        let dedicates =
            [sharing, exclusive].iter().any(|it| matches!(*it, "USER" | "MCS" | "TOPO"));
        if job.state.holds_nodes() && dedicates {
            dedicated.extend(job.nodes.iter().cloned());
        }
        let pins = sets.copy(pins);
        let excluded = excluded.get(id).and_then(|nodes| exclusions.nodes(nodes));
        let is_read = pins.is_some() && excluded.is_some();
        (job.pins, job.excluded) = (pins.unwrap_or_default(), excluded.unwrap_or_default());
        if job.state == JobState::Pending {
            let odd_gres = [per_node, per_job].into_iter().flat_map(fields::gres);
            let odd_gres = odd_gres.map(|it| it.kind()).find(|kind| kind != "gpu");
            job.left_to_slurm = match (requests.get(id).filter(|_| is_read), odd_gres) {
                (None, _) => Some("Kilter could not read all that it asks for".to_owned()),
                (_, Some(kind)) => Some(format!("it asks for {kind}")),
                _ if dedicates => Some("it shares nodes only with some jobs".to_owned()),
                _ if job.node_count > 1 && !may_span => {
                    Some("Slurm's topology may limit which nodes go together".to_owned())
                }
                (Some(request), None) => unmodelled(&job, request),
            };
        }
        Some((priority, id, job))
    })?;
    rows.sort_by_key(|(priority, _, job)| (Reverse(*priority), job.submitted, job.id.len()));

    let mut room = ARRAY_BYTES;
    for (_, id, job) in rows {
        let texts = [&job.comment, &job.constraint, &job.reason].into_iter().flatten();
        let texts = texts.chain([&job.name, &job.user, &job.account]).chain(&job.partitions);
        let bytes = size_of::<Job>()
            + texts.map(|text| 64 + text.len()).sum::<usize>()
            + size_of_val(&job.pins[..])
            + size_of_val(&job.nodes[..]);
        let more =
            JobId::each(id).into_iter().flatten().take(ARRAY_LIMIT).skip(1).take(room / bytes);
        let more: Vec<_> = more.map(|id| Job { id, ..job.clone() }).collect();
        room -= more.len() * bytes;
        queue.jobs.push(job);
        queue.jobs.extend(more);
    }

    // sinfo calls a node idle if its jobs are suspended, or began just after it was asked.
    let Queue { nodes, jobs, .. } = queue;
    let held = jobs.iter().filter(|job| job.state.holds_nodes()).flat_map(|job| &job.nodes);
    let held: rustc_hash::FxHashSet<_> = held.collect();
    dedicated.sort();
    for node in nodes.iter_mut().filter(|node| held.contains(&node.name)) {
        if node.state == NodeState::Idle {
            node.state = NodeState::Busy;
        }
        if dedicated.binary_search(&node.name).is_ok() {
            node.withheld = Some("dedicated");
        }
    }
    Ok(())
}

fn job<'a>(id: JobId, fields: [&'a str; 24], sets: &mut Sets<'a>) -> Option<(u64, Job)> {
    let [_, user, account, state, reason, partitions, cpus, node_count, rest @ ..] = fields;
    let [tres, per_node, per_job, sharing, exclusive, constraint, nodes, _, rest @ ..] = rest;
    let [submitted, start, end, limit, restarts, priority, comment, name] = rest;
    let (ending, state) = (state == "COMPLETING", fields::job_state(state));
    let node_count = fields::amount(node_count.split('-').next()?)? as u32;
    // Only the resources that accounting tracks are in the job's total.
    let gpus = fields::resource(tres, "gres/gpu").and_then(|gpus| gpus.parse().ok());
    let asked = fields::gpus(per_node).saturating_mul(node_count).max(fields::gpus(per_job));
    let job = Job {
        id,
        name: name.to_owned(),
        user: user.to_owned(),
        account: given(account).unwrap_or_default().to_owned(),
        state,
        ending,
        reason: given(reason).filter(|_| state == JobState::Pending).map(str::to_owned),
        partitions: fields::list(partitions).map(str::to_owned).collect(),
        node_count,
        cpus: fields::amount(cpus)? as u32,
        memory_mb: fields::resource(tres, "mem").and_then(fields::megabytes).unwrap_or(0),
        gpus: gpus.unwrap_or(asked),
        exclusive: if exclusive.is_empty() { sharing == "NO" } else { exclusive == "NODE" },
        constraint: given(constraint).map(str::to_owned),
        left_to_slurm: None,
        nodes: sets.copy(nodes)?,
        pins: Vec::new(),
        excluded: Default::default(),
        submitted: fields::time(submitted),
        start: fields::time(start),
        end: fields::time(end),
        limit_minutes: fields::minutes(limit),
        restarts: restarts.parse().ok()?,
        comment: given(comment).map(str::to_owned),
    };
    Some((priority.parse().ok()?, job))
}

/// Placement knows a job as so many like nodes of one partition. Slurm would take a pin that does
/// not suit any other, and leave it waiting for ever.
fn unmodelled(job: &Job, request: &Request) -> Option<String> {
    let [_, per_task, most_nodes, least_cpus, cpus_per_task, least_memory, rest @ ..] = *request;
    let is_set = |value: &str| given(value).is_some_and(|it| !matches!(it, "0" | "0M" | "*:*:*"));
    if let Some((_, (_, what))) = rest.into_iter().zip(UNMODELLED).find(|it| is_set(it.0)) {
        return Some(format!("it asks for {what}"));
    }
    let number = |field: &str| field.parse::<u32>().unwrap_or(0);
    let is_even = number(least_cpus) <= job.cpus_per_node()
        && job.cpus_per_node().is_multiple_of(number(cpus_per_task).max(1))
        && fields::megabytes(least_memory).is_none_or(|least| least <= job.memory_per_node_mb());
    let why = match () {
        _ if job.id.contains('+') => "it is part of a heterogeneous job",
        // Its time or its account may suit only one of them.
        _ if job.partitions.len() > 1 => "it names several partitions",
        _ if fields::gres(per_task).any(|it| it.name != "cpu") => {
            "it asks for resources for each task"
        }
        _ if number(most_nodes) > job.node_count => "its number of nodes is a range",
        _ if !is_even => "a node must have more than an even share of its total",
        _ => return None,
    };
    Some(why.to_owned())
}
