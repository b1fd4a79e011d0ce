//! Scheduling workflows: on their own machines, or on the fleet's nodes.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::{SignedDuration, Timestamp};

use super::fitness::Fitness;
use crate::cluster::{Cluster, compute};
use crate::model::text::{count, number_up_to};
use crate::model::{Control, Node, NodeName, TextFile};
use crate::ops;
use crate::resources::Preference;
use crate::schedule::fleet::{self, OfferedMachine, Sighting};
use crate::schedule::learn::learn;
use crate::schedule::{self, Algorithm, Machine, ScheduleOutcome, SolveRequest, Workflow};
use crate::slurm::state::{JobRules, Queue};

/// How many of the fleet's nodes a workflow is offered, unless the admin says.
const USUAL_MACHINES: usize = 32;
/// The metric that is a node's speed.
const SPEED: &str = "flops";
/// The label that is a node's level of security.
const SECURITY: &str = "security";
/// How far back outages, heat and speeds are looked for.
const LOOK_BACK: SignedDuration = SignedDuration::from_hours(30 * 24);
/// The most that `--caution` may be.
pub const MOST_CAUTION: f64 = 1e12;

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
    request: SolveRequest,
    time_limit: Option<Duration>,
    control: &Control,
) -> Result<ScheduleOutcome> {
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
    request: SolveRequest,
    time_limit: Option<Duration>,
    control: &Control,
) -> Result<Vec<ScheduleOutcome>> {
    let mut algorithms: Vec<_> = Algorithm::suited_to(&workflow).collect();
    // Where none suits, the default says why.
    algorithms.extend(algorithms.is_empty().then(Algorithm::default));
    let mut outcomes = Vec::new();
    for algorithm in algorithms {
        outcomes.push(
            solve(workflow.clone(), SolveRequest { algorithm, ..request }, time_limit, control)
                .await?,
        );
    }
    Ok(outcomes)
}

/// A workflow with machines of its own is not offered the fleet's.
pub fn refuse_choice(most: Option<usize>, prefer: Option<&Preference>) -> Result<()> {
    ensure!(
        most.is_none() && prefer.is_none(),
        "--machines and --prefer choose among the fleet's nodes, and this workflow has its own"
    );
    Ok(())
}

/// How a workflow is fitted to the cluster.
#[derive(Clone, Copy)]
pub struct Fitting<'a> {
    /// Of the fleet's nodes.
    pub most: Option<usize>,
    pub prefer: Option<&'a Preference>,
    /// Whether times from earlier runs replace the file's.
    pub learns: bool,
}

/// Lends a workflow the fleet's nodes if it has no machines. Of its own, it keeps those that -w and
/// -x leave. Adds what Slurm knows of them and of earlier runs, and says what the figures rest on.
pub async fn fit_machines(
    cluster: &Arc<Cluster>,
    workflow: &mut Workflow,
    Fitting { most, prefer, learns }: Fitting<'_>,
    control: &Control,
) -> Result<Option<String>> {
    let mut notes = Vec::new();
    if workflow.needs_machines() {
        let offered = most.unwrap_or(USUAL_MACHINES);
        notes.push(lend_machines(cluster, workflow, offered, prefer, control).await?);
        // An admin who says how many or which means those alone.
        workflow.spares.retain(|_| most.is_none() && prefer.is_none());
    } else {
        refuse_choice(most, prefer)?;
        if cluster.is_narrowed {
            keep_chosen_machines(cluster, workflow)?;
        }
        // Its own machines are enough for a preview.
        if let Err(error) = describe_machines(cluster, workflow).await {
            return Ok(Some(unasked(&error)));
        }
    }
    if learns {
        match ops::workflow::past_jobs(cluster, workflow).await.map(|it| learn(workflow, it)) {
            Ok(note) => notes.extend(note),
            Err(error) => {
                notes.push(format!("times     as written; earlier runs are unread: {error:#}"))
            }
        }
    }
    Ok((!notes.is_empty()).then(|| notes.join("\n")))
}

/// The note on a schedule that was made without Slurm's word.
pub fn unasked(error: &anyhow::Error) -> String {
    format!("busy      unknown, so other people's jobs are not counted: {error:#}")
}

/// The file's word on a machine's security goes before its node's label.
async fn describe_machines(cluster: &Cluster, workflow: &mut Workflow) -> Result<()> {
    let (queue, nodes) = (cluster.queue_or_empty().await?, cluster.snapshot().nodes);
    let rules = cluster.slurm.driver.job_rules().await?;
    fleet::describe(&mut workflow.machines, workflow.owner.partition.as_ref(), &queue, &rules);
    let levels: BTreeMap<_, _> = nodes.iter().map(|it| (&*it.name, security(it))).collect();
    for machine in workflow.machines.iter_mut().filter(|it| it.security == 0.0) {
        machine.security = levels.get(&*machine.name).copied().unwrap_or(0.0);
    }
    Ok(())
}

/// A label that is no level promises nothing.
fn security(node: &Node) -> f64 {
    let level = node.label(SECURITY).and_then(|it| number_up_to(it.trim(), 1e18).ok());
    level.unwrap_or(0.0)
}

pub fn keep_chosen_machines(cluster: &Cluster, workflow: &mut Workflow) -> Result<()> {
    workflow.keep_machines(|it| it.name.parse().is_ok_and(|node| cluster.is_chosen(&node)));
    ensure!(
        !workflow.machines.is_empty(),
        "none of the workflow's machines is among the chosen nodes; check -w and -x"
    );
    Ok(())
}

/// Gives a workflow the best `most` of the chosen nodes that can take work, and says on what
/// their figures rest.
async fn lend_machines(
    cluster: &Arc<Cluster>,
    workflow: &mut Workflow,
    most: usize,
    prefer: Option<&Preference>,
    control: &Control,
) -> Result<String> {
    let queue = cluster.queue_or_empty().await?;
    let has_slurm = !queue.nodes.is_empty();
    let is_unasked = |node: &Arc<Node>| node.answered.is_none() && node.error.is_none();
    if !has_slurm && cluster.snapshot().nodes.iter().all(is_unasked) {
        cluster.read_temps(control).await;
    }
    let mut nodes = cluster.snapshot().nodes;
    let fitness = Fitness::of(cluster, queue.clone()).await?;
    nodes.retain(|node| fitness.fault(node).is_none());
    nodes.retain(|node| match has_slurm {
        true => queue.node(&node.name).is_some_and(fleet::will_take_jobs),
        false => node.is_up(),
    });
    ensure!(!nodes.is_empty(), "no chosen node is up and free of problems; choose others with -w");
    let scores = match prefer {
        Some(preference) => ops::select::preference_scores(cluster, preference, control).await?,
        None => BTreeMap::new(),
    };
    let rules = cluster.slurm.driver.job_rules().await?;
    let (cluster, control, lent) = (cluster.clone(), control.clone(), workflow.clone());
    let choose = move || {
        let (mut known, watched) = as_machines(&cluster, &nodes, &queue, &scores, &control)?;
        size_machines(&mut known, &lent, &queue, &rules);
        let (usable, measured) =
            (known.len(), known.iter().filter(|it| it.speed.is_some()).count());
        anyhow::Ok((fleet::choose(&lent, known, most), usable, measured, watched))
    };
    let (machines, usable, measured, watched) = compute(choose).await??;
    (workflow.machines, workflow.spares) = machines;
    workflow.machines_are_past = false;
    Ok(format!(
        "machines  the best {} of {}; {measured} have a measured speed, {watched} a history",
        workflow.machines.len(),
        count(usable, "node")
    ))
}

/// Tasks may share all of a node that Slurm has.
fn size_machines(
    known: &mut [OfferedMachine],
    workflow: &Workflow,
    queue: &Queue,
    rules: &JobRules,
) {
    let machines = known.iter_mut().map(|it| &mut it.machine);
    fleet::describe(machines, workflow.owner.partition.as_ref(), queue, rules);
    for OfferedMachine { machine, .. } in known {
        if let Some(size) = machine.node.as_ref().map(|node| node.size) {
            (machine.cpus, machine.memory_mb) = (Some(size.cpus), Some(size.memory_mb));
            machine.gpus = Some(size.gpus);
        }
    }
}

/// Each node with its speed, and how many of them have a history. Blocks on the disk.
fn as_machines(
    cluster: &Cluster,
    nodes: &[Arc<Node>],
    queue: &Queue,
    scores: &BTreeMap<NodeName, f64>,
    control: &Control,
) -> Result<(Vec<OfferedMachine>, usize)> {
    let since = cluster.now().checked_sub(LOOK_BACK).unwrap_or(Timestamp::MIN);
    let mut rates = BTreeMap::new();
    cluster.fleet_samples(since, control, |node, samples| {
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
            None => cluster
                .history
                .metric_samples(&node.name, SPEED, since)?
                .last()
                .map(|&(_, speed)| speed),
        };
        let machine = Machine {
            name: node.name.to_string(),
            switch: queue.labelled(node).label("switch").map(str::to_owned),
            security: security(node),
            failure_rate: rates
                .get(&node.name)
                .copied()
                .unwrap_or_else(|| fleet::failure_rate(&[])),
            ..Machine::default()
        };
        let speed = speed.filter(|speed| speed.is_normal() && *speed > 0.0);
        Ok(OfferedMachine { machine, speed, score: scores.get(&node.name).copied() })
    };
    let watched = nodes.iter().filter(|node| rates.contains_key(&node.name)).count();
    Ok((nodes.iter().map(machine).collect::<Result<_>>()?, watched))
}
