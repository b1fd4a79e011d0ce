//! Checks a schedule against the workflow as it was read, sharing no code with the solvers.

use super::problem::{Schedule, TaskPlacement};
use super::qos::Service;
use super::workflow::Workflow;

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
                .is_none_or(|it| no_later(machine.failure_rate * time / 3600.0, -it.ln()));
        let rules = [
            (
                end.is_finite() && no_later(end, placed.finish) && no_later(placed.finish, end),
                "has the wrong length",
            ),
            (no_later(task.not_before.max(machine.free_at), placed.start), "starts too early"),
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
    for lane in &mut lanes {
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
