//! A workflow's run: the plan that hands it to Slurm, and how it stands.

use crate::apply::{Run, index, journal};
use crate::cluster::{Cluster, compute};
use crate::model::{NodeName, nodeset};
use crate::ops;
use crate::plan::{Plan, WorkflowPart};
use crate::schedule::fleet::{self};
use crate::schedule::follow::{Rest, TaskJob, WorkflowProgress};
use crate::schedule::submit::{self, Underway};
use crate::schedule::{ScheduleOutcome, Workflow};
use crate::slurm::plan::{Draft, SlurmAction};
use crate::slurm::state::JobState;
use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use std::collections::{BTreeMap, BTreeSet};

/// The id of the run that this one takes over from.
fn predecessor(run: &Run) -> Option<String> {
    run.plan.workflow()?.continues.clone()
}

/// The plan that submits a schedule. For the rest of a run, it first cancels what that replaces.
pub async fn plan(
    cluster: &Cluster,
    outcome: &ScheduleOutcome,
    rest: Option<&Rest>,
) -> Result<Plan> {
    let jobs = submit::jobs(outcome, rest.map_or(&Underway::default(), |rest| &rest.underway))?;
    ensure!(!jobs.is_empty(), "every task was refused, so there is nothing to submit");
    cluster.slurm.expire().await;
    let queue = cluster.queue_or_empty().await?;
    let is_unfit = |node: &&NodeName| {
        !queue.nodes.is_empty() && queue.node(node).is_none_or(|it| !it.can_be_given_jobs())
    };
    let unfit: BTreeSet<_> = jobs.iter().flat_map(|it| &it.job.nodes).filter(is_unfit).collect();
    ensure!(
        unfit.is_empty(),
        "Slurm would start no job on {}; a workflow's machines must be its nodes, up and not drained",
        nodeset::fold(unfit)
    );
    for placed in &outcome.solution().schedule.placements {
        let Workflow { tasks, machines, owner, .. } = &*outcome.workflow;
        let (task, machine) = (&tasks[placed.task], &machines[placed.machine].name);
        let alone =
            Workflow { tasks: vec![task.clone()], owner: owner.clone(), ..Workflow::default() };
        ensure!(
            queue.node(&machine.parse()?).is_none_or(fleet::can_run(&alone)),
            "{machine} lacks the CPUs, GPUs, memory or partition that `{}` asks for; leave it out of the machines",
            task.name
        );
    }
    let mut draft = Draft::new(&queue);
    let queued: BTreeMap<_, _> = queue.jobs.iter().map(|job| (&job.id, job)).collect();
    for id in rest.iter().flat_map(|rest| &rest.replaced) {
        let job = queued
            .get(id)
            .filter(|job| matches!(job.state, JobState::Pending | JobState::Cancelled));
        draft.cancel(
            job.with_context(|| format!("job {id} has started meanwhile; plan the rest again"))?,
            true,
        )?;
    }
    let cancels: Vec<_> = draft.steps.iter().map(|step| step.id.clone()).collect();
    draft.submit(jobs)?;
    // No task may be in the queue twice, and without its first job nothing is released.
    if let Some(first) = draft.steps.get_mut(cancels.len()) {
        first.after.extend(cancels);
    }
    let part = WorkflowPart {
        name: outcome.workflow.name.clone(),
        continues: rest.map(|rest| rest.run.clone()),
        starts: submit::planned_starts(outcome),
    };
    Ok(ops::slurm::plan(cluster, &part.title(), draft).await?.for_workflow(part))
}

/// How a run of a workflow stands, with the runs that it took over from and those that took
/// over from it. `id` begins a run's id or is a plan's; without one, it is the latest run.
pub async fn follow(
    cluster: &Cluster,
    workflow: &Workflow,
    id: Option<&str>,
) -> Result<Option<WorkflowProgress>> {
    let (state, name) = (cluster.state.clone(), workflow.name.clone());

    let runs = compute(move || index::workflow_runs(&state, &name)).await??;

    let named =
        runs.iter().find(|run| id.is_none_or(|id| run.id.starts_with(id) || run.plan.id == id));
    let before = |run: &Run| predecessor(run).and_then(|id| runs.iter().find(|it| it.id == id));
    let root = |run| {
        std::iter::successors(Some(run), |run: &&Run| before(run))
            .take(runs.len())
            .last()
            .map(|it| &it.id)
    };
    let Some(named) = named else { return Ok(None) };
    let mut family: Vec<_> = runs.iter().filter(|run| root(run) == root(named)).collect();
    family.sort_by_key(|run| released(run));
    if let Some(busy) = family.iter().find(|run| run.running) {
        return Err(journal::JournalError::Busy(busy.id.clone()).into());
    }

    let queue = cluster.slurm.queue().await?;
    let since_start =
        |time: Timestamp| time.duration_since(released(family[0])).as_secs_f64().max(0.0);
    let mut jobs: Vec<TaskJob> = Vec::new();
    for run in &family {
        let submitted = ops::slurm::submitted(cluster, run).await?;
        let Some(part) = run.plan.workflow() else { continue };
        let own = run.plan.steps.iter().filter_map(|step| {
            let SlurmAction::Submit { job, .. } = step.action.slurm()? else { return None };
            let start = since_start(released(run)) + part.starts.get(&step.id)?;
            let seen = submitted.get(&step.id)?;
            Some(TaskJob {
                task: job.name.clone(),
                node: job.nodes.first()?.clone(),
                job: seen.id.clone(),
                state: seen.state,
                planned: start..start + f64::from(job.expected_seconds.unwrap_or(0)),
                start: seen.start.filter(|_| !seen.nodes.is_empty()).map(since_start),
                end: seen.end.map(since_start),
            })
        });
        let own: Vec<_> = own.collect();
        let again: BTreeSet<_> = own.iter().map(|job| &job.task).collect();
        let counts = |job: &TaskJob| {
            matches!(job.state, Some(JobState::Completed | JobState::Running | JobState::Pending))
        };
        jobs.retain(|job| counts(job) || !again.contains(&job.task));
        jobs.extend(own);
    }
    let lost =
        queue.nodes.iter().filter(|node| !node.can_be_given_jobs()).map(|node| node.name.clone());
    let run = family[family.len() - 1].id.clone();
    ensure!(!jobs.is_empty(), "run {run} submitted no job; `kilter log {run}` says why");
    Ok(Some(WorkflowProgress { run, now: since_start(cluster.now()), jobs, lost: lost.collect() }))
}

/// When a run's jobs could begin: its last step is their release.
fn released(run: &Run) -> Timestamp {
    let steps = run.passes.first().into_iter().flat_map(|pass| pass.results.values());
    steps.map(|it| it.time).max().unwrap_or(run.plan.created)
}
