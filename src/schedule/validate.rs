//! Checks a schedule against the workflow as it was read, sharing no code with the solvers.

use super::problem::{Schedule, TaskPlacement};
use super::qos::Service;
use super::workflow::{Machine, Task, Workflow};
use crate::slurm::state::{HeldBy, UsualMemory};

fn no_later(a: f64, b: f64) -> bool {
    a <= b + 1e-9 * (1.0 + b.abs())
}

/// The first fault. With a `service`, refused tasks are absent and the others' demands are met.
pub fn validate(
    workflow: &Workflow,
    schedule: &Schedule,
    service: Option<&Service>,
) -> Result<(), String> {
    let Workflow { tasks, machines, edges, network, .. } = workflow;
    let mut copies: Vec<Vec<&TaskPlacement>> = vec![Vec::new(); tasks.len()];
    let mut lanes: Vec<Vec<&TaskPlacement>> = vec![Vec::new(); machines.len()];
    for placed in &schedule.placements {
        let (Some(task), Some(machine)) = (tasks.get(placed.task), machines.get(placed.machine))
        else {
            return Err("a placement is of no known task or machine".to_owned());
        };
        let version = service.and_then(|it| task.versions.get(it.versions[placed.task]?));
        let full = task.times.as_ref().map_or(task.work / machine.speed, |it| it[placed.machine]);
        let time = full * version.map_or(1.0, |version| version.scale);
        let (end, demands) = (placed.start + time, task.demands);
        let demands_met = demands.deadline.is_none_or(|it| no_later(placed.finish, it))
            && demands.security.is_none_or(|it| machine.security >= it)
            && demands
                .accuracy
                .is_none_or(|it| version.is_none_or(|version| version.accuracy >= it))
            && demands
                .reliability
                .is_none_or(|it| no_later(machine.failure_rate * placed.finish / 3600.0, -it.ln()));
        let rules = [
            (
                end.is_finite() && no_later(end, placed.finish) && no_later(placed.finish, end),
                "has the wrong length",
            ),
            (no_later(task.not_before.max(machine.free_at), placed.start), "starts too early"),
            (suits(workflow, task, machine), "is on a machine that does not suit it"),
            (keeps_clear(task, machine, placed.start), "may run into a reservation"),
            (service.is_none() || demands_met, "misses a demand"),
        ];
        if let Some((_, fault)) = rules.iter().find(|(holds, _)| !holds) {
            return Err(format!("{} on {} {fault}", task.name, machine.name));
        }
        copies[placed.task].push(placed);
        lanes[placed.machine].push(placed);
    }
    for (at, (task, own)) in tasks.iter().zip(&copies).enumerate() {
        let refused = service.is_some_and(|it| it.refused.iter().any(|refusal| refusal.task == at));
        if own.is_empty() != refused {
            return Err(format!("{} must be either placed or refused", task.name));
        }
        if own.len() > 1 && task.command.is_some() && !task.safe_twice {
            return Err(format!("{} is placed twice, which is not safe", task.name));
        }
    }
    for (lane, machine) in lanes.iter_mut().zip(machines) {
        if let Some(task) = overfull(tasks, machine, lane) {
            return Err(format!("{} has no room for {}", machine.name, task.name));
        }
        if machine.is_shared() || !machine.held().is_empty() {
            continue;
        }
        lane.sort_by(|a, b| a.start.total_cmp(&b.start).then(a.finish.total_cmp(&b.finish)));
        if let Some(pair) = lane.windows(2).find(|pair| !no_later(pair[0].finish, pair[1].start)) {
            return Err(format!(
                "{} overlaps {}",
                tasks[pair[0].task].name, tasks[pair[1].task].name
            ));
        }
    }
    for edge in edges {
        let feeds = |parent: &TaskPlacement, child: &TaskPlacement| {
            let transfer = match machines[parent.machine].switch == machines[child.machine].switch {
                _ if parent.machine == child.machine => 0.0,
                true => edge.data / network.bandwidth,
                false => edge.data / network.uplink_bandwidth,
            };
            no_later(parent.finish + transfer, child.start)
        };
        if !copies[edge.to].iter().all(|child| copies[edge.from].iter().any(|it| feeds(it, child)))
        {
            let (from, to) = (&tasks[edge.from].name, &tasks[edge.to].name);
            return Err(format!("{to} starts before the data of {from} arrives"));
        }
    }
    let last = schedule.placements.iter().map(|placed| placed.finish).fold(0.0, f64::max);
    if last == schedule.makespan {
        Ok(())
    } else {
        Err("the makespan is not the last finish".to_owned())
    }
}

/// CPUs in whole cores, memory, GPUs, and the task itself.
fn taken(task: &Task, machine: &Machine) -> [f64; 4] {
    let threads = f64::from(machine.node.as_ref().map_or(1, |it| it.threads_per_core).max(1));
    let cpus = (f64::from(task.cpus.unwrap_or(1).max(1)) / threads).ceil() * threads;
    let usual = machine.node.as_ref().map_or(0.0, |node| {
        let all = node.size.memory_mb.min(machine.memory_mb.unwrap_or(u64::MAX)) as f64;
        all.min(match node.usual_memory {
            UsualMemory::Uncounted => 0.0,
            UsualMemory::PerCpu(mb) => mb as f64 * cpus,
            UsualMemory::PerNode(mb) => mb as f64,
            UsualMemory::All => all,
        })
    });
    [
        cpus,
        task.memory_mb.filter(|&mb| mb > 0).map_or(usual, |mb| mb as f64),
        task.gpus.unwrap_or(0).into(),
        1.0,
    ]
}

/// Whether the workflow may have `ours` of a machine while others have `theirs`.
fn has_room(machine: &Machine, ours: [f64; 4], theirs: [f64; 4]) -> bool {
    let gpus = machine.gpus.or((machine.is_shared() && machine.node.is_none()).then_some(0));
    let stated = [
        machine.cpus.map(f64::from),
        machine.memory_mb.map(|it| it as f64),
        gpus.map(f64::from),
        (!machine.is_shared() || machine.node.as_ref().is_some_and(|it| it.is_exclusive))
            .then_some(1.0),
    ];
    let size = machine.node.as_ref().map(|it| it.size);
    let size = size.map(|it| [it.cpus.into(), it.memory_mb as f64, it.gpus.into()]);
    (0..4).all(|at| stated[at].is_none_or(|most| ours[at] <= most))
        && (0..3).all(|at| ours[at] == 0.0 || size.is_none_or(|it| ours[at] + theirs[at] <= it[at]))
}

fn suits(workflow: &Workflow, task: &Task, machine: &Machine) -> bool {
    let partition = task.partition.as_ref().or(workflow.owner.partition.as_ref());
    has_room(machine, taken(task, machine), [0.0; 4])
        && machine.node.as_ref().is_none_or(|node| {
            partition.is_none_or(|it| node.partitions.contains(it))
                && task.features.iter().all(|it| node.features.contains(it))
        })
}

fn keeps_clear(task: &Task, machine: &Machine, start: f64) -> bool {
    machine.node.as_ref().is_none_or(|node| {
        let end = start + task.limit_minutes.map_or(node.usual_limit, |it| f64::from(it) * 60.0);
        let mut reservations =
            node.held.iter().filter(|it| matches!(it.by, HeldBy::Reservation(_)));
        reservations.all(|it| no_later(end, it.start) || no_later(it.end, start))
    })
}

/// A task that runs while its machine has more than it can hold.
fn overfull<'a>(tasks: &'a [Task], machine: &Machine, lane: &[&TaskPlacement]) -> Option<&'a Task> {
    let ours = lane.iter().map(|it| {
        let task = &tasks[it.task];
        (it.start, it.finish, taken(task, machine), Some(task))
    });
    let theirs = machine.held().iter().map(|it| {
        let share = [it.share.cpus.into(), it.share.memory_mb as f64, it.share.gpus.into(), 0.0];
        (it.start, it.end, share, None)
    });
    let mut events = Vec::new();
    for (start, end, amounts, task) in ours.chain(theirs).filter(|it| it.0 < it.1) {
        events.extend([(start, 1.0, amounts, task), (end, -1.0, amounts, task)]);
    }
    events.sort_by(|a, b| a.0.total_cmp(&b.0).then(f64::total_cmp(&a.1, &b.1)));
    let (mut sums, mut latest) = ([[0.0; 4]; 2], None);
    for (_, sign, amounts, task) in events {
        let sum = &mut sums[usize::from(task.is_none())];
        sum.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += sign * amount);
        if sign > 0.0 {
            latest = task.or(latest);
            if !has_room(machine, sums[0], sums[1]) {
                return latest;
            }
        }
    }
    None
}
