//! A schedule as Slurm's jobs: each pinned to its node, after its inputs and its turn.

use std::collections::{BTreeMap, BTreeSet};

use rustc_hash::FxHashMap;

use super::ScheduleOutcome;
use super::outcome::UnmetDemand;
use crate::model::NodeName;
use crate::slurm::plan::{Awaited, JobToSubmit};
use crate::slurm::state::{JobId, Submission, Word};

/// Slurm's default MaxJobCount.
const JOB_LIMIT: usize = 10_000;

/// Why a schedule cannot be handed to Slurm.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Unsubmittable(pub(super) String);

/// Jobs of an earlier run that are still going.
#[derive(Clone, Debug, Default)]
pub struct Underway {
    /// By task: for each unfinished parent, the jobs of which one must succeed.
    pub inputs: FxHashMap<usize, Vec<Vec<JobId>>>,
    /// By node.
    pub occupants: FxHashMap<String, Vec<JobId>>,
}

fn step_id(nth: usize) -> String {
    format!("task/{}", nth + 1)
}

/// When each of [`jobs`] should start, to a tenth of a second, by its step's id.
pub fn planned_starts(outcome: &ScheduleOutcome) -> BTreeMap<String, f64> {
    let placements = outcome.solution().schedule.placements.iter().enumerate();
    placements.map(|(nth, placed)| (step_id(nth), (placed.start * 10.0).round() / 10.0)).collect()
}

fn script(command: &str) -> String {
    let command = command.replace("\r\n", "\n");
    if command.starts_with("#!") {
        command
    } else {
        format!("#!/bin/sh\nset -e\n{}\n", command.trim_end())
    }
}

pub fn jobs(
    outcome: &ScheduleOutcome,
    underway: &Underway,
) -> Result<Vec<JobToSubmit>, Unsubmittable> {
    let (workflow, placements) = (&outcome.workflow, &outcome.solution().schedule.placements);
    if workflow.is_record {
        return Err(Unsubmittable("WfFormat records commands as another system ran them, so it can only be previewed; to run it, write it in Kilter's own form".to_owned()));
    }
    if let Some(UnmetDemand { task, .. }) =
        outcome.unmet().iter().find(|it| it.demand == "security")
    {
        return Err(Unsubmittable(format!(
            "`{task}` is placed below the security that it demands; use --algorithm qos, or only machines that meet it"
        )));
    }
    if placements.len() > JOB_LIMIT {
        return Err(Unsubmittable(format!(
            "a plan submits at most {JOB_LIMIT} jobs; split the workflow"
        )));
    }
    let word =
        |text: &String| text.parse::<Word>().map_err(|error| Unsubmittable(error.to_string()));
    let named = |text: &Option<String>, what: &str| {
        let missing = || {
            Unsubmittable(format!(
                "a plan names its {what}: set `{what}` in the workflow, or give --{what}"
            ))
        };
        word(text.as_ref().ok_or_else(missing)?)
    };
    let owner = &workflow.owner;
    let (user, account) = (named(&owner.user, "user")?, named(&owner.account, "account")?);
    let partition = owner.partition.as_ref().map(word).transpose()?;
    let mut parents = vec![BTreeSet::new(); workflow.tasks.len()];
    workflow.edges.iter().for_each(|edge| _ = parents[edge.to].insert(edge.from));
    let earlier = |jobs: &Vec<JobId>| jobs.iter().cloned().map(Awaited::Job).collect::<Vec<_>>();
    let occupants = workflow.machines.iter().map(|it| underway.occupants.get(&it.name));
    let mut last: Vec<_> = occupants.map(|jobs| jobs.map(earlier).unwrap_or_default()).collect();
    // Only copies that come earlier are awaited, so the jobs cannot wait for each other.
    let mut copies = vec![Vec::new(); workflow.tasks.len()];

    let mut jobs = Vec::new();
    for (nth, placed) in placements.iter().enumerate() {
        let task = &workflow.tasks[placed.task];
        let version =
            outcome.service.as_ref().and_then(|it| task.versions.get(it.versions[placed.task]?));
        let Some(command) = version.map_or(&task.command, |version| &version.command) else {
            let which = if version.is_some() { "the chosen version of " } else { "" };
            return Err(Unsubmittable(format!(
                "{which}task `{}` has no command, so it can only be previewed",
                task.name
            )));
        };
        let node = workflow.machines[placed.machine].name.parse::<NodeName>();
        let job = Submission {
            partition: partition.clone(),
            nodes: vec![node.map_err(|error| Unsubmittable(error.to_string()))?],
            cpus: task.cpus,
            memory_mb: task.memory_mb,
            gpus: task.gpus,
            limit_minutes: task.limit_minutes,
            directory: owner.directory.clone(),
            expected_seconds: Some((placed.finish - placed.start).ceil() as u32),
            ..Submission::new(task.name.clone(), user.clone(), account.clone(), script(command))
        };
        let id = step_id(nth);
        let running = underway.inputs.get(&placed.task).into_iter().flatten().map(earlier);
        let needs: Vec<Vec<_>> =
            parents[placed.task].iter().map(|&it| Vec::clone(&copies[it])).chain(running).collect();
        let mut follows =
            std::mem::replace(&mut last[placed.machine], vec![Awaited::Step(id.clone())]);
        follows.retain(|before| !needs.iter().any(|copies| copies == std::slice::from_ref(before)));
        copies[placed.task].push(Awaited::Step(id.clone()));
        jobs.push(JobToSubmit { needs, follows, ..JobToSubmit::new(id, job) });
    }
    Ok(jobs)
}
