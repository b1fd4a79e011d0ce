//! A schedule as Slurm's jobs and arrays, each after its inputs and, where need be, its turn.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use super::dispatch::{JobGroup, groups};
use super::outcome::UnmetDemand;
use super::problem::{TaskGraph, TaskPlacement};
use super::room::{Amounts, least_of};
use super::{Machine, ScheduleOutcome};
use crate::model::NodeName;
use crate::plan::changes::quoted;
use crate::slurm::plan::{Awaited, JobToSubmit};
use crate::slurm::state::{ArrayTask, JobId, Submission, Word};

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
    /// By task: its own `not_before`, where the schedule's is later because a parent still runs.
    pub not_before: FxHashMap<usize, f64>,
}

/// A schedule as it goes to Slurm.
#[derive(Default)]
pub struct WorkflowJobs {
    pub jobs: Vec<JobToSubmit>,
    /// When each job or array's task should start, to a tenth of a second, by its step.
    pub starts: BTreeMap<String, f64>,
}

fn script(command: &str) -> String {
    let command = command.replace("\r\n", "\n");
    if command.starts_with("#!") {
        command
    } else {
        format!("#!/bin/sh\nset -e\n{}\n", command.trim_end())
    }
}

/// `eval` keeps one task's slip of syntax from the others.
fn array_line(index: usize, command: &str) -> String {
    format!("\n{index}) eval {} ;;", quoted(command.replace("\r\n", "\n").trim_end()))
}

fn array_script<'a>(commands: impl Iterator<Item = &'a str>) -> String {
    let lines: String = commands.enumerate().map(|(at, it)| array_line(at, it)).collect();
    format!("#!/bin/sh\nset -e\ncase $SLURM_ARRAY_TASK_ID in{lines}\nesac\n")
}

/// Whether a job, or the task of an array that has this index, ran this command.
pub fn ran(job: &Submission, index: Option<usize>, command: &str) -> bool {
    match index {
        Some(index) => job.script.contains(&array_line(index, command)),
        None => job.script == script(command),
    }
}

/// `align-*`, for `align-a` and `align-b`; `align[sample=*]`, for a rule of Snakemake's.
fn array_name(workflow: &str, tasks: &[ArrayTask]) -> String {
    let mut stem = tasks[0].name.clone();
    while !tasks.iter().all(|it| it.name.starts_with(&stem)) {
        stem.pop();
    }
    let end =
        if tasks.iter().all(|it| it.name.ends_with(']')) && stem.contains('[') { "]" } else { "" };
    format!("{}*{end}", if stem.is_empty() { workflow } else { &stem })
}

/// The parts of a machine that the workflow may have, each with the jobs that have it last and
/// until when. Slurm would hand out more than that, so jobs wait for those whose part they take.
struct Turns(Vec<(f64, Vec<Awaited>, Amounts)>);

impl Turns {
    fn take(&mut self, need: Amounts, finish: f64, job: Awaited) -> Vec<Awaited> {
        let (mut wanted, mut before) = (need, IndexSet::new());
        for (_, jobs, part) in &mut self.0 {
            let taken = least_of(wanted, *part);
            before.extend(jobs.iter().filter(|_| taken != [0; 4]).cloned());
            (0..4).for_each(|at| {
                (wanted[at], part[at]) = (wanted[at] - taken[at], part[at] - taken[at])
            });
        }
        self.0.retain(|it| it.2 != [0; 4]);
        self.0.insert(self.0.partition_point(|it| it.0 <= finish), (finish, vec![job], need));
        before.into_iter().collect()
    }
}

/// An array has at most `most_in_array` tasks. Without that, every task is pinned.
pub fn jobs(
    outcome: &ScheduleOutcome,
    underway: &Underway,
    most_in_array: Option<usize>,
) -> Result<WorkflowJobs, Unsubmittable> {
    let (workflow, placements) = (&outcome.workflow, &outcome.solution().schedule.placements);
    if workflow.is_record {
        return Err(Unsubmittable("WfFormat records commands as another system ran them, so it can only be previewed; to run it, write it in Kilter's own form".to_owned()));
    }
    if let Some(UnmetDemand { task, .. }) =
        outcome.unmet().iter().find(|it| it.demand == "security")
    {
        return Err(Unsubmittable(format!(
            "no machine has the security that `{task}` demands; give nodes the label `security`, or machines that field"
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
    let command = |at: usize| {
        let task = &workflow.tasks[at];
        let version = outcome.service.as_ref().and_then(|it| task.versions.get(it.versions[at]?));
        version.map_or(&task.command, |version| &version.command).as_deref().ok_or_else(|| {
            let which = if version.is_some() { "the chosen version of " } else { "" };
            let name = &task.name;
            Unsubmittable(format!(
                "{which}task `{name}` has no command, so it can only be previewed"
            ))
        })
    };
    let begin = |task: usize| {
        let seconds = underway.not_before.get(&task).unwrap_or(&workflow.tasks[task].not_before);
        (*seconds > 0.0).then_some(seconds.ceil() as u32)
    };
    let node = |machine: &Machine| {
        let name = machine.name.parse::<NodeName>();
        name.map_err(|error| Unsubmittable(error.to_string()))
    };
    let seconds = |placed: &TaskPlacement| (placed.finish - placed.start).ceil() as u32;
    let in_array = |task: usize| {
        // A script of its own may have directives, or be in another language.
        let command =
            command(task).ok().filter(|it| !it.starts_with("#!") && !it.contains('\0'))?;
        Some((command, (begin(task), underway.inputs.get(&task))))
    };
    let earlier = |jobs: &Vec<JobId>| jobs.iter().cloned().map(Awaited::Job).collect::<Vec<_>>();
    let turns = workflow.machines.iter().map(|it| {
        let occupants = underway.occupants.get(&it.name).map(earlier).unwrap_or_default();
        (!it.is_whole_node()).then(|| Turns(vec![(0.0, occupants, it.capacity())]))
    });
    let (mut turns, problem): (Vec<_>, _) = (turns.collect(), TaskGraph::new(workflow));
    // Only copies that come earlier are awaited, so the jobs cannot wait for each other.
    let mut copies = vec![Vec::new(); workflow.tasks.len()];

    let mut all = WorkflowJobs::default();
    for JobGroup { placements: own, machines, partition } in
        groups(outcome, &problem, most_in_array, in_array)
    {
        let own: Vec<_> = own.into_iter().map(|at| &placements[at]).collect();
        let (id, placed) = (format!("task/{}", all.jobs.len() + 1), own[0]);
        let (task, step) = (&workflow.tasks[placed.task], Awaited::Step(id.clone()));
        let script = script(command(placed.task)?);
        let mut job = Submission {
            partition: partition.map(word).transpose()?,
            nodes: if machines.is_empty() {
                vec![node(&workflow.machines[placed.machine])?]
            } else {
                Vec::new()
            },
            among: machines.into_iter().map(node).collect::<Result<_, _>>()?,
            features: task.features.iter().map(word).collect::<Result<_, _>>()?,
            cpus: task.cpus,
            memory_mb: task.memory_mb,
            gpus: task.gpus,
            limit_minutes: task.limit_minutes,
            directory: owner.directory.clone(),
            begin_seconds: begin(placed.task),
            expected_seconds: Some(seconds(placed)),
            ..Submission::new(task.name.clone(), user.clone(), account.clone(), script)
        };
        if own.len() > 1 {
            for placed in &own {
                let (name, node) = (
                    workflow.tasks[placed.task].name.clone(),
                    node(&workflow.machines[placed.machine])?,
                );
                job.array.push(ArrayTask { name, node, expected_seconds: seconds(placed) });
            }
            job.script = array_script(own.iter().filter_map(|it| command(it.task).ok()));
            (job.name, job.expected_seconds) = (array_name(&workflow.name, &job.array), None);
        }
        for (part, placed) in job.parts(&id).zip(&own) {
            all.starts.insert(part.key, (placed.start * 10.0).round() / 10.0);
        }

        let parents = BTreeSet::from_iter(problem.parents[placed.task].iter().map(|it| it.0));
        let running = underway.inputs.get(&placed.task).into_iter().flatten().map(earlier);
        let needs: IndexSet<Vec<_>> =
            parents.into_iter().map(|it| Vec::clone(&copies[it])).chain(running).collect();
        let need = workflow.machines[placed.machine].need(task);
        let turn =
            turns[placed.machine].as_mut().map(|it| it.take(need, placed.finish, step.clone()));
        let mut follows = turn.unwrap_or_default();
        follows.retain(|before| !needs.contains(std::slice::from_ref(before)));
        own.iter().for_each(|placed| copies[placed.task].push(step.clone()));
        let needs = needs.into_iter().collect();
        all.jobs.push(JobToSubmit { needs, follows, ..JobToSubmit::new(id, job) });
    }
    Ok(all)
}
