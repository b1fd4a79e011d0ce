//! Nodes, jobs and reservations, from sinfo, squeue and scontrol.
//!
//! Their `--json` changes shape from one release to the next, so the fields are asked for by name.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use jiff::Timestamp;

use super::SlurmError;
use super::fields::{self, Mark, given};
use crate::model::queue::{Job, JobId, JobState, NodeState, Queue, QueueNode, Reservation};

const NODE_FIELDS: [&str; 14] = [
    "NodeList",
    "Partition",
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

const JOB_FIELDS: [&str; 23] = [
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

/// Of the waiting tasks of one array.
const ARRAY_LIMIT: usize = 1_000;

/// sinfo cuts a weight short after seven digits.
pub const DOUBTFUL_WEIGHT: u32 = 1_000_000;

pub fn commands(mark: &Mark) -> [Vec<String>; 4] {
    let (nodes, jobs) = (mark.format(&NODE_FIELDS), mark.format(&JOB_FIELDS));
    // Before 23.02, --Format has no name for the nodes that a job excludes.
    let excluded = format!("--format=%i{0}%x{0}", mark.0);
    [
        &["sinfo", "--noheader", "--all", "--Node", &nodes][..],
        &["squeue", "--noheader", "--all", "--noconvert", "--states=all", &jobs],
        &["squeue", "--noheader", "--all", "--states=pending", &excluded],
        &["scontrol", "--oneliner", "show", "reservations"],
    ]
    .map(|words| words.iter().map(|&word| word.to_owned()).collect())
}

pub fn read(mark: &Mark, printed: &[String; 4], time: Timestamp) -> Result<Queue, SlurmError> {
    let [nodes, jobs, excluded, reservations] = printed;
    let mut queue = Queue { time, ..Queue::default() };

    let mut rows = mark.records("sinfo", nodes, node)?;
    rows.sort_by(|a, b| a.0.name.cmp(&b.0.name));
    for (node, is_default) in rows {
        if is_default {
            queue.default_partition = node.partitions.first().cloned();
        }
        match queue.nodes.last_mut() {
            Some(last) if last.name == node.name => last.partitions.extend(node.partitions),
            _ => queue.nodes.push(node),
        }
    }

    let excluded = mark.records("squeue", excluded, |[id, nodes]| Some((id, nodes)))?;
    let excluded: BTreeMap<_, _> = excluded.into_iter().collect();
    let rows = mark.records("squeue", jobs, |fields: [&str; 23]| {
        let ids = tasks(fields[0])?;
        let (priority, job) = job(ids.first()?, fields, excluded.get(fields[0]).unwrap_or(&""))?;
        Some(ids.into_iter().map(move |id| (priority, Job { id, ..job.clone() })))
    })?;
    let mut rows: Vec<_> = rows.into_iter().flatten().collect();
    rows.sort_by_key(|(priority, job)| (Reverse(*priority), job.submitted, job.id.len()));
    queue.jobs = rows.into_iter().map(|(_, job)| job).collect();

    let lines = reservations.lines().filter(|line| line.starts_with("ReservationName="));
    let reservations =
        lines.map(|line| reservation(line).ok_or_else(|| fields::garbled("scontrol", &[line])));
    queue.reservations = reservations.collect::<Result<_, _>>()?;
    Ok(queue)
}

/// A node in one partition, and whether that is the default.
fn node(fields: [&str; 14]) -> Option<(QueueNode, bool)> {
    let [name, partition, state, cpus, sockets, cores, threads, rest @ ..] = fields;
    let [memory, memory_allocated, gres, gres_used, features, weight, reason] = rest;
    let state = state.to_lowercase();
    let has = |flags: &[&str]| state.split('+').any(|flag| flags.contains(&flag));
    let node = QueueNode {
        name: name.parse().ok()?,
        state: match () {
            _ if has(&["down"]) => NodeState::Down,
            _ if has(&["reboot_issued", "invalid_reg"]) => NodeState::Unavailable,
            _ if has(&["powered_down", "powering_down", "powering_up"]) => NodeState::Asleep,
            _ if has(&["not_responding"]) => NodeState::Unavailable,
            _ if has(&["allocated", "mixed", "completing"]) => NodeState::Busy,
            _ if has(&["idle"]) => NodeState::Idle,
            _ => NodeState::Unavailable,
        },
        drained: has(&["drain", "fail"]),
        reserved: has(&["reserved", "maintenance"]),
        reason: Some(reason).filter(|reason| !["", "none"].contains(reason)).map(str::to_owned),
        weight: weight.trim().parse().ok()?,
        cpus: cpus.rsplit('/').next()?.parse().ok()?,
        cpus_allocated: cpus.split('/').next()?.parse().ok()?,
        sockets: sockets.parse().ok()?,
        cores_per_socket: cores.parse().ok()?,
        threads_per_core: threads.parse().ok()?,
        memory_mb: memory.parse().ok()?,
        memory_allocated_mb: memory_allocated.parse().ok()?,
        gpus: fields::gpus(gres),
        gpus_allocated: fields::gpus(gres_used),
        partitions: vec![partition.trim_end_matches('*').into()],
        features: fields::list(features).map(Into::into).collect(),
    };
    Some((node, partition.ends_with('*')))
}

/// The first tasks of a waiting array, `7_[1-9:2,20%4]`, or else the one job.
fn tasks(id: &str) -> Option<Vec<JobId>> {
    let Some((array, list)) = id.split_once("_[") else { return Some(vec![id.parse().ok()?]) };
    let range = |item: &str| {
        let (range, step) = item.split_once(':').unwrap_or((item, "1"));
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let step: NonZeroUsize = step.parse().ok()?;
        Some((first.parse::<u32>().ok()?..=last.parse().ok()?).step_by(step.get()))
    };
    let numbers = list.split(['%', ']']).next()?.split(',').filter_map(range).flatten();
    numbers.take(ARRAY_LIMIT).map(|task| format!("{array}_{task}").parse().ok()).collect()
}

fn job(id: &JobId, fields: [&str; 23], excluded: &str) -> Option<(u64, Job)> {
    let [_, user, account, state, reason, partitions, cpus, node_count, rest @ ..] = fields;
    let [tres, per_node, per_job, sharing, constraint, nodes, pins, rest @ ..] = rest;
    let [submitted, start, end, limit, restarts, priority, comment, name] = rest;
    let (ending, state) = (state == "COMPLETING", fields::job_state(state));
    let node_count = fields::amount(node_count.split('-').next()?)? as u32;
    // Only the resources that accounting tracks are in the job's total.
    let gpus = fields::resource(tres, "gres/gpu").and_then(|gpus| gpus.parse().ok());
    let asked = fields::gpus(per_node).saturating_mul(node_count).max(fields::gpus(per_job));
    let job = Job {
        id: id.clone(),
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
        exclusive: sharing == "NO",
        constraint: given(constraint).map(str::to_owned),
        nodes: fields::nodes(nodes)?,
        // Users write these two, and one odd list must not hide the whole queue.
        pins: fields::nodes(pins).unwrap_or_default(),
        excluded: fields::nodes(excluded).unwrap_or_default(),
        submitted: fields::time(submitted),
        start: fields::time(start),
        end: fields::time(end),
        limit_minutes: fields::minutes(limit),
        restarts: restarts.parse().ok()?,
        comment: given(comment).map(str::to_owned),
    };
    Some((priority.parse().ok()?, job))
}

/// The first `name=value` on one of scontrol's lines.
fn setting<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    line.split(' ').find_map(|word| word.strip_prefix(name)?.strip_prefix('='))
}

fn reservation(line: &str) -> Option<Reservation> {
    let (name, _) = line.strip_prefix("ReservationName=")?.split_once(" StartTime=")?;
    let names = |name| Some(fields::list(setting(line, name)?).map(str::to_owned).collect());
    Some(Reservation {
        name: name.to_owned(),
        nodes: fields::nodes(setting(line, "Nodes")?)?.into_iter().collect(),
        users: names("Users")?,
        accounts: names("Accounts")?,
        start: fields::time(setting(line, "StartTime")?)?,
        end: fields::time(setting(line, "EndTime")?)?,
    })
}

/// Takes whole weights from `scontrol --oneliner show nodes`.
pub fn read_weights(queue: &mut Queue, printed: &str) {
    let weight = |line| Some((setting(line, "NodeName")?, setting(line, "Weight")?.parse().ok()?));
    let weights: BTreeMap<&str, u32> = printed.lines().filter_map(weight).collect();
    for node in &mut queue.nodes {
        node.weight = weights.get(&*node.name).copied().unwrap_or(node.weight);
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    const NODES: &str = "\
        n2~main*~mixed+drain~3/0/5/8~2~4~1~1000~300~gpu:2~gpu:1~a100,ib~7~fan\n2~\n\
        n2~gpu~mixed+drain~3/0/5/8~2~4~1~1000~300~gpu:2~gpu:1~a100,ib~7~fan\n2~\n\
        n10~main*~idle+not_responding~0/8/0/8~2~4~1~1000~0~(null)~gpu:0~(null)~1~none~\n";
    const JOB: &str = "3_1~ann~bio~PENDING~Priority~main,gpu~6~2-4~cpu=6,mem=1.50G~gres:gpu:2~N/A~\
        OK~(null)~~n[1-2]~1798204604~N/A~N/A~1-00:00:00~0~10~(null)~";

    fn parse(nodes: &str, jobs: &str, reservations: &str) -> Result<Queue, SlurmError> {
        let printed = [nodes, jobs, "3_1~n9~\n", reservations].map(str::to_owned);
        read(&Mark("~".into()), &printed, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn a_node_that_saves_power_is_not_lost() {
        for (state, is_usable) in [
            ("idle+powered_down", true),
            ("allocated+not_responding+powering_up", true),
            ("idle+drain+powered_down", false),
            ("down+powered_down", false),
            ("idle+not_responding", false),
        ] {
            let queue = parse(&NODES.replace("idle+not_responding", state), "", "").unwrap();
            let node = &queue.nodes[1];
            assert_eq!(
                (node.can_be_given_jobs(), node.takes_jobs()),
                (is_usable, false),
                "{state}"
            );
        }
    }

    #[test]
    fn a_node_in_two_partitions_is_one_node() {
        let queue = parse(NODES, "", "No reservations in the system").unwrap();
        let [two, ten] = &queue.nodes[..] else { panic!("{queue:?}") };
        assert_eq!((two.status(), two.reason.as_deref()), ("draining", Some("fan\n2")));
        assert_eq!((two.free_cpus(), two.free_memory_mb(), two.free_gpus()), (5, 700, 1));
        assert_eq!(two.partitions, ["main".into(), "gpu".into()]);
        assert_eq!((ten.takes_jobs(), queue.default_partition.as_deref()), (false, Some("main")));
    }

    #[test]
    fn a_waiting_array_is_its_first_tasks() {
        assert_eq!(
            tasks("7_[1-5:2,9%4]").unwrap(),
            ["7_1", "7_3", "7_5", "7_9"].map(|id| id.parse().unwrap())
        );
        assert_eq!(tasks("7_[0-3999999]").unwrap().len(), ARRAY_LIMIT);
    }

    proptest! {
        #[test]
        fn any_name_comes_through_whole(name in "(?s)[^~]{0,30}") {
            let queue = parse("", &format!("{JOB}{name}~\n{JOB}next~\n"), "").unwrap();
            let [job, next] = &queue.jobs[..] else { panic!("{queue:?}") };
            prop_assert_eq!((&job.name, &*next.name), (&name, "next"));
            prop_assert_eq!((job.cpus_per_node(), job.memory_mb, job.gpus), (3, 1536, 4));
            prop_assert_eq!((job.pins.len(), &*job.excluded[0]), (2, "n9"));
        }

        #[test]
        fn damage_never_panics(at in 0..200usize, noise in "(?s).{0,8}") {
            let damage = |text: &str| {
                let (head, tail) = text.split_at(at % text.len());
                format!("{head}{noise}{tail}")
            };
            let reservation = "ReservationName=r StartTime=1 EndTime=2 Nodes=n1 Users=a Accounts=b";
            let _ = parse(&damage(NODES), "", "");
            let _ = parse("", &damage(&format!("{JOB}x~")), "");
            let _ = parse("", "", &damage(reservation));
        }
    }
}
