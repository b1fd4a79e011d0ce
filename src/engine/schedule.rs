//! Scheduling workflows: on the fleet's nodes, into plans for Slurm, and following their runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::{SignedDuration, Timestamp};

use super::{Engine, compute};
use crate::apply::{Run, journal};
use crate::model::queue::{JobState, Queue};
use crate::model::text::count;
use crate::model::{Control, Node, NodeName, TextFile, nodeset};
use crate::plan::Plan;
use crate::plan::slurm::{Draft, SlurmAction};
use crate::resources::Preference;
use crate::schedule::fleet::{self, Candidate, Sighting};
use crate::schedule::follow::{Following, Rest, Tracked};
use crate::schedule::submit::{self, Underway};
use crate::schedule::{self, Algorithm, Machine, Outcome, Request, Workflow};

/// How many of the fleet's nodes a workflow is offered, unless the admin says.
pub const USUAL_MACHINES: usize = 32;
/// The metric that is a node's speed.
const SPEED: &str = "flops";
/// How far back outages, heat and speeds are looked for.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(30 * 24);
/// How many of the latest runs are searched for a workflow's.
const RUNS_SEARCHED: usize = 500;
/// In a plan's title, before the id of the run that it takes over from.
const CONTINUES: &str = ": the rest of run ";

pub fn read(path: &Path) -> Result<Workflow> {
    Ok(schedule::read(&TextFile::read(path)?)?)
}

/// A workflow whose user and account the simulated cluster has.
pub fn example() -> Result<Workflow> {
    Ok(schedule::read(&TextFile::new("workflow.toml", include_str!("../../hosts/workflow.toml")))?)
}

/// With a time limit, a search may end before its iterations are spent.
pub async fn solve(
    workflow: Arc<Workflow>,
    request: Request,
    time_limit: Option<Duration>,
    control: &Control,
) -> Result<Outcome> {
    let (control, enough) = (control.clone(), Control::default());
    let timer = time_limit.map(|limit| {
        let enough = enough.clone();
        tokio::spawn(async move {
            tokio::time::sleep(limit).await;
            enough.cancel();
        })
    });
    let solved = compute(move || schedule::solve(workflow, request, &control, &enough)).await;
    timer.inspect(|timer| timer.abort());
    Ok(solved??)
}

/// The outcome of each algorithm that suits the workflow.
pub async fn compare(
    workflow: Arc<Workflow>,
    request: Request,
    time_limit: Option<Duration>,
    control: &Control,
) -> Result<Vec<Outcome>> {
    let mut algorithms: Vec<_> = Algorithm::suited_to(&workflow).collect();
    // Where none suits, the default says why.
    algorithms.extend(algorithms.is_empty().then(Algorithm::default));
    let mut outcomes = Vec::new();
    for algorithm in algorithms {
        outcomes.push(
            solve(workflow.clone(), Request { algorithm, ..request }, time_limit, control).await?,
        );
    }
    Ok(outcomes)
}

fn title(workflow: &Workflow) -> String {
    format!("workflow {}", workflow.name)
}

/// The id of the run that this one takes over from.
fn predecessor(run: &Run) -> Option<&str> {
    run.plan.title.rsplit_once(CONTINUES).map(|(_, id)| id)
}

impl Engine {
    /// Gives a workflow the best `most` of the chosen nodes that can take work, and says on what
    /// their figures rest.
    pub async fn lend_machines(
        self: &Arc<Self>,
        workflow: &mut Workflow,
        most: usize,
        prefer: Option<&Preference>,
        control: &Control,
    ) -> Result<String> {
        let queue = self.queue_or_empty().await?;
        let has_slurm = !queue.nodes.is_empty();
        let is_unasked = |node: &Arc<Node>| node.answered.is_none() && node.error.is_none();
        if !has_slurm && self.snapshot().nodes.iter().all(is_unasked) {
            self.read_temps(control).await;
        }
        let mut nodes = self.snapshot().nodes;
        let can_run = fleet::can_run(workflow);
        nodes.retain(|node| match has_slurm {
            true => node.error.is_none() && queue.node(&node.name).is_some_and(&can_run),
            false => node.is_up(),
        });
        ensure!(
            !nodes.is_empty(),
            "no chosen node is up, in the workflow's partition and large enough for its tasks; choose others with -w"
        );
        let scores = match prefer {
            Some(preference) => self.preference_scores(preference, control).await?,
            None => BTreeMap::new(),
        };
        let (engine, control, usable) = (self.clone(), control.clone(), nodes.len());
        let (known, watched) =
            compute(move || engine.as_machines(&nodes, &queue, &scores, &control)).await??;
        let measured = known.iter().filter(|it| it.speed.is_some()).count();
        workflow.machines = fleet::choose(known, most);
        workflow.machines_are_past = false;
        Ok(format!(
            "machines  the best {} of {}; {measured} have a measured speed, {watched} a history",
            workflow.machines.len(),
            count(usable, "node")
        ))
    }

    /// Each node with its speed, and how many of them have a history. Blocks on the disk.
    fn as_machines(
        &self,
        nodes: &[Arc<Node>],
        queue: &Queue,
        scores: &BTreeMap<NodeName, f64>,
        control: &Control,
    ) -> Result<(Vec<Candidate>, usize)> {
        let since = self.now().checked_sub(LOOK_BACK).unwrap_or(Timestamp::MIN);
        let mut rates = BTreeMap::new();
        self.fleet_samples(since, control, |node, samples| {
            let sightings = samples.iter().map(|sample| Sighting {
                second: sample.time.as_second() as f64,
                reached: sample.reached,
                celsius: sample.celsius.map(|celsius| celsius.0),
            });
            rates.insert(node.clone(), fleet::failure_rate(&sightings.collect::<Vec<_>>()));
        })?;
        let machine = |node: &Arc<Node>| {
            let speed = match node.metrics.get(SPEED) {
                Some(&speed) => Some(speed),
                None => {
                    self.metric_samples(&node.name, SPEED, since)?.last().map(|&(_, speed)| speed)
                }
            };
            let machine = Machine {
                name: node.name.to_string(),
                switch: node.label("switch").map(str::to_owned),
                failure_rate: rates
                    .get(&node.name)
                    .copied()
                    .unwrap_or_else(|| fleet::failure_rate(&[])),
                ..Machine::default()
            };
            let speed = speed.filter(|speed| speed.is_normal() && *speed > 0.0);
            let is_full = queue.node(&node.name).is_some_and(|it| it.free_cpus() == 0);
            Ok(Candidate { machine, speed, is_full, score: scores.get(&node.name).copied() })
        };
        let watched = nodes.iter().filter(|node| rates.contains_key(&node.name)).count();
        Ok((nodes.iter().map(machine).collect::<Result<_>>()?, watched))
    }

    /// The plan that submits a schedule. For the rest of a run, it first cancels what that replaces.
    pub async fn workflow_plan(&self, outcome: &Outcome, rest: Option<&Rest>) -> Result<Plan> {
        let jobs = submit::jobs(outcome, rest.map_or(&Underway::default(), |rest| &rest.underway))?;
        ensure!(!jobs.is_empty(), "every task was refused, so there is nothing to submit");
        self.expire_slurm().await;
        let queue = self.queue_or_empty().await?;
        let is_unfit = |node: &&NodeName| {
            !queue.nodes.is_empty() && queue.node(node).is_none_or(|it| !it.takes_jobs())
        };
        let unfit: BTreeSet<_> =
            jobs.iter().flat_map(|it| &it.job.nodes).filter(is_unfit).collect();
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
                job.with_context(|| {
                    format!("job {id} has started meanwhile; plan the rest again")
                })?,
                true,
            )?;
        }
        let cancels: Vec<_> = draft.steps.iter().map(|step| step.id.clone()).collect();
        draft.submit(jobs)?;
        // No task may be in the queue twice, and without its first job nothing is released.
        if let Some(first) = draft.steps.get_mut(cancels.len()) {
            first.after.extend(cancels);
        }
        let continued = rest.map_or_else(String::new, |rest| format!("{CONTINUES}{}", rest.run));
        self.slurm_plan(&(title(&outcome.workflow) + continued.as_str()), draft).await
    }

    /// How a run of a workflow stands, with the runs that it took over from and those that took
    /// over from it. `id` begins a run's id or is a plan's; without one, it is the latest run.
    pub async fn follow(&self, workflow: &Workflow, id: Option<&str>) -> Result<Option<Following>> {
        let (state, title) = (self.state.clone(), title(workflow));
        let runs = compute(move || {
            let paths = journal::list([state])?.into_iter().take(RUNS_SEARCHED);
            let is_ours = |run: &Run| {
                run.plan.title.rsplit_once(CONTINUES).map_or(&*run.plan.title, |it| it.0) == title
            };
            // `kilter log` reports a damaged journal.
            anyhow::Ok(
                paths
                    .filter_map(|path| journal::read(&path).ok())
                    .filter(is_ours)
                    .collect::<Vec<_>>(),
            )
        })
        .await??;
        let named =
            runs.iter().find(|run| id.is_none_or(|id| run.id.starts_with(id) || run.plan.id == id));
        let before = |run: &Run| runs.iter().find(|it| predecessor(run) == Some(&it.id));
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

        let queue = self.queue().await?;
        let since_start =
            |time: Timestamp| time.duration_since(released(family[0])).as_secs_f64().max(0.0);
        let mut jobs: Vec<Tracked> = Vec::new();
        for run in &family {
            let submitted = self.submitted(run).await?;
            let own = run.plan.steps.iter().filter_map(|step| {
                let SlurmAction::Submit { job, .. } = step.action.slurm()? else { return None };
                let start = since_start(released(run)) + submit::planned_start(&step.id)?;
                let seen = submitted.get(&step.id)?;
                Some(Tracked {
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
            let counts = |job: &Tracked| {
                matches!(
                    job.state,
                    Some(JobState::Completed | JobState::Running | JobState::Pending)
                )
            };
            jobs.retain(|job| counts(job) || !again.contains(&job.task));
            jobs.extend(own);
        }
        let lost =
            queue.nodes.iter().filter(|node| !node.takes_jobs()).map(|node| node.name.clone());
        let run = family[family.len() - 1].id.clone();
        ensure!(!jobs.is_empty(), "run {run} submitted no job; `kilter log {run}` says why");
        Ok(Some(Following { run, now: since_start(self.now()), jobs, lost: lost.collect() }))
    }
}

/// When a run's jobs could begin: its last step is their release.
fn released(run: &Run) -> Timestamp {
    let steps = run.sittings.first().into_iter().flat_map(|sitting| sitting.results.values());
    steps.map(|(time, _)| *time).max().unwrap_or(run.plan.created)
}
