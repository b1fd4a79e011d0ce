//! A workflow's run: the plan that hands it to Slurm, and how it stands.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;

use crate::apply::{Run, StepStatus, index, journal};
use crate::cluster::{Cluster, compute};
use crate::model::{NodeName, nodeset};
use crate::ops;
use crate::plan::{Plan, WorkflowPart};
use crate::schedule::fleet;
use crate::schedule::follow::{Rest, TaskJob, WorkflowProgress};
use crate::schedule::submit::{self, Underway, WorkflowJobs};
use crate::schedule::{ScheduleOutcome, Workflow};
use crate::slurm::SlurmError;
use crate::slurm::plan::{Draft, SlurmAction};
use crate::slurm::state::{FinishedFilter, FinishedJob, JobId, JobState, Queue};

/// The nodes that a job excludes are one argument, which Linux caps at 128 KB.
const EXCLUSION_BYTES: usize = 64 << 10;
/// Times are learned from this many of a workflow's runs.
const PAST_RUNS: usize = 8;
/// Tasks that those lack are looked for by name over this many days, unless they are more than this.
const PAST_DAYS: u32 = 30;
const PAST_NAMES: usize = 1_000;
/// A reservation that ends this soon after a job's planned start is the one that the plan foresaw.
const FORESEEN_SECONDS: f64 = 60.0;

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
    let (nothing, rules) = (Underway::default(), cluster.slurm.driver.job_rules().await?);
    let underway = rest.map_or(&nothing, |rest| &rest.underway);
    cluster.slurm.expire().await;
    let queue = cluster.queue_or_empty().await?;
    let names = nodeset::fold_last_axis(queue.nodes.iter().map(|node| &node.name));
    let most_in_array = (names.len() <= EXCLUSION_BYTES).then_some(rules.most_in_array);
    let WorkflowJobs { jobs, starts } = submit::jobs(outcome, underway, most_in_array)?;
    ensure!(!jobs.is_empty(), "every task was refused, so there is nothing to submit");
    let is_unfit = |node: &&NodeName| {
        !queue.nodes.is_empty() && queue.node(node).is_none_or(|it| !fleet::will_take_jobs(it))
    };
    let unfit: BTreeSet<_> = jobs.iter().flat_map(|it| &it.job.nodes).filter(is_unfit).collect();
    ensure!(
        unfit.is_empty(),
        "Slurm would start no job on {}; a workflow's machines must be its nodes, up and not drained",
        nodeset::fold(unfit)
    );
    // The nodes may have changed since, or Slurm may not have answered then.
    let Workflow { tasks, machines, owner, .. } = &*outcome.workflow;
    let mut machines = machines.clone();
    fleet::describe(&mut machines, owner.partition.as_ref(), &queue, &rules);
    for placed in &outcome.solution().schedule.placements {
        let (task, machine) = (&tasks[placed.task], &machines[placed.machine]);
        if let Some(what) = machine.lacks(task, owner) {
            bail!(
                "{} lacks the {what} that `{}` asks for; schedule it again",
                machine.name,
                task.name
            );
        }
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
        starts,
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
    let deadlines: BTreeMap<_, _> =
        workflow.tasks.iter().map(|task| (&*task.name, task.demands.deadline)).collect();
    let mut jobs: Vec<TaskJob> = Vec::new();
    for run in &family {
        let submitted = ops::slurm::submitted(cluster, run).await?;
        let Some(part) = run.plan.workflow() else { continue };
        // A waiting task of an array leaves Slurm no record when it is cancelled.
        let cancelled = cancelled_by(run);
        for job in jobs.iter_mut().filter(|it| it.state.is_none() && cancelled.contains(&it.job)) {
            job.state = Some(JobState::Cancelled);
        }
        let (begun, mut pools) = (since_start(released(run)), BTreeMap::new());
        let own = ops::slurm::submitted_parts(run).into_iter().filter_map(|(job, task, _)| {
            let (start, seen) = (begun + part.starts.get(&task.key)?, submitted.get(&task.key)?);
            Some(TaskJob {
                task: task.name.to_owned(),
                node: seen.nodes.first().or(task.node)?.clone(),
                among: Arc::clone(pools.entry(&job.among).or_insert_with(|| job.among[..].into())),
                deadline: deadlines.get(task.name).copied().flatten(),
                job: seen.id.clone(),
                state: seen.state,
                planned: start..start + f64::from(task.expected_seconds.unwrap_or(0)),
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
    let lost = lost_nodes(&queue, &jobs, since_start);
    let run = family[family.len() - 1].id.clone();
    ensure!(!jobs.is_empty(), "run {run} submitted no job; `kilter log {run}` says why");
    let now = since_start(cluster.now());
    Ok(Some(WorkflowProgress { run, now, jobs, lost, queue }))
}

/// The waiting jobs that a run has cancelled, to take their place.
fn cancelled_by(run: &Run) -> BTreeSet<&JobId> {
    let results = run.passes.iter().flat_map(|pass| &pass.results);
    let done = results.filter(|(_, it)| it.standing.status == StepStatus::Verified);
    let ids = done.filter_map(|(&at, _)| match run.plan.steps.get(at)?.action.slurm()? {
        SlurmAction::Cancel { job, .. } => Some(&job.id),
        _ => None,
    });
    ids.collect()
}

/// Those that are out of service, and those that are reserved for longer than the plan foresaw.
fn lost_nodes(
    queue: &Queue,
    jobs: &[TaskJob],
    since_start: impl Fn(Timestamp) -> f64,
) -> BTreeSet<NodeName> {
    let is_foreseen = |name: &NodeName| {
        let own = queue
            .reservations
            .iter()
            .filter(|it| it.nodes.contains(name) && it.start <= queue.time);
        let mut waiting =
            jobs.iter().filter(|it| it.state == Some(JobState::Pending) && it.node == *name);
        let end = own.map(|it| it.end).max().map(&since_start);
        end.is_some_and(|end| waiting.all(|job| end <= job.planned.start + FORESEEN_SECONDS))
    };
    let nodes = queue.nodes.iter();
    let lost =
        nodes.filter(|it| !fleet::will_take_jobs(it) || it.reserved && !is_foreseen(&it.name));
    lost.map(|node| node.name.clone()).collect()
}

/// What accounting has of a workflow's tasks, each job with its task's name: those that its latest
/// runs submitted with today's commands or, for a task that is in none, its user's jobs of that name.
pub async fn past_jobs(
    cluster: &Cluster,
    workflow: &Workflow,
) -> Result<Vec<(String, FinishedJob)>> {
    let (state, name) = (cluster.state.clone(), workflow.name.clone());
    let runs = compute(move || index::workflow_runs(&state, &name)).await??;
    let commands: BTreeMap<_, _> =
        workflow.tasks.iter().map(|it| (&*it.name, &it.command)).collect();
    let (mut names, mut own) = (BTreeSet::from_iter(commands.keys().copied()), BTreeMap::new());
    for (job, task, id) in runs.iter().take(PAST_RUNS).flat_map(ops::slurm::submitted_parts) {
        names.remove(task.name);
        let command = commands.get(task.name).and_then(|it| it.as_deref());
        if command.is_some_and(|command| submit::ran(job, task.index, command)) {
            own.entry(id).or_insert((task.name, job));
        }
    }
    let mut past = Vec::new();
    for job in accounted(cluster, FinishedFilter::Jobs(own.keys().cloned().collect())).await? {
        // Ids come round again.
        let known = own.get(&job.id).filter(|(_, it)| it.name == job.name && *it.user == job.user);
        past.extend(known.map(|(task, _)| ((*task).to_owned(), job.clone())));
    }
    let user = workflow.owner.user.as_ref().and_then(|user| user.parse().ok());
    if let Some(user) = user.filter(|_| names.len() <= PAST_NAMES) {
        let names = names.into_iter().map(str::to_owned).collect();
        let jobs =
            accounted(cluster, FinishedFilter::OfUser { user, names, days: PAST_DAYS }).await?;
        let account = workflow.owner.account.as_ref();
        let jobs = jobs.into_iter().filter(|job| account.is_none_or(|it| *it == job.account));
        // A job of another size is another program. Whole cores may have rounded it up.
        let sizes: BTreeMap<_, _> =
            workflow.tasks.iter().map(|it| (&*it.name, it.cpus.unwrap_or(1))).collect();
        let is_like = |job: &FinishedJob| {
            sizes
                .get(&*job.name)
                .is_some_and(|&cpus| job.cpus.checked_sub(cpus).is_some_and(|more| more < 2))
        };
        past.extend(jobs.filter(is_like).map(|job| (job.name.clone(), job)));
    }
    Ok(past)
}

/// A site may do without accounting.
async fn accounted(
    cluster: &Cluster,
    which: FinishedFilter,
) -> Result<Vec<FinishedJob>, SlurmError> {
    match cluster.slurm.finished_jobs(&which).await {
        Err(SlurmError::Missing(_)) => Ok(Vec::new()),
        jobs => jobs,
    }
}

/// When a run's jobs could begin: its last step is their release.
fn released(run: &Run) -> Timestamp {
    let steps = run.passes.first().into_iter().flat_map(|pass| pass.results.values());
    steps.map(|it| it.time).max().unwrap_or(run.plan.created)
}
