//! What `kilter schedule --json` prints.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::cli::runs::PreviewJson;
use crate::model::NodeName;
use crate::schedule::follow::WorkflowProgress;
use crate::schedule::{RELIABILITY_MODEL, ScheduleOutcome};

/// The chosen schedule, with the others that trade time against risk.
#[derive(Serialize)]
pub struct ScheduleJson<'a> {
    workflow: &'a str,
    algorithm: String,
    seed: u64,
    makespan: f64,
    lower_bound: f64,
    gap: f64,
    failure_probability: f64,
    reliability_model: &'static str,
    front: Vec<PointJson>,
    pick: usize,
    unmet: Vec<UnmetJson<'a>>,
    machines: Vec<MachineJson<'a>>,
    placements: Vec<PlacementJson<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    service: Option<Vec<ScoreJson>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    refused: Option<Vec<RefusedJson<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    forecast: Option<ForecastJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    plan: Option<PreviewJson<'a>>,
}

#[derive(Serialize)]
struct PointJson {
    makespan: f64,
    failure_probability: f64,
}

#[derive(Serialize)]
struct UnmetJson<'a> {
    task: &'a str,
    demand: &'static str,
}

#[derive(Serialize)]
struct MachineJson<'a> {
    name: &'a str,
    speed: f64,
    switch: Option<&'a str>,
    failure_rate: f64,
    security: f64,
    cpus: Option<u32>,
    memory_mb: Option<u64>,
    gpus: Option<u32>,
    /// When the last job or reservation of other people's ends.
    held_until: Option<f64>,
}

#[derive(Serialize)]
struct PlacementJson<'a> {
    task: &'a str,
    machine: &'a str,
    start: f64,
    finish: f64,
    critical: bool,
    duplicate: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    accuracy: Option<f64>,
}

#[derive(Serialize)]
struct ScoreJson {
    method: &'static str,
    success_ratio: f64,
    net_utility: f64,
}

#[derive(Serialize)]
struct RefusedJson<'a> {
    task: &'a str,
    demand: &'static str,
    why: &'a str,
}

#[derive(Serialize)]
struct ForecastJson {
    mean: f64,
    p95: f64,
    quantile: Option<f64>,
    gain: f64,
    on_means: SpreadJson,
}

#[derive(Serialize)]
struct SpreadJson {
    mean: f64,
    p95: f64,
}

impl<'a> ScheduleJson<'a> {
    pub fn new(outcome: &'a ScheduleOutcome, plan: Option<PreviewJson<'a>>) -> Self {
        let (ScheduleOutcome { workflow, request, .. }, solution) = (outcome, outcome.solution());
        let service = outcome.service.as_ref();
        let placements = solution.schedule.placements.iter().enumerate().map(|(at, placed)| {
            let task = &workflow.tasks[placed.task];
            let version = service.map(|service| service.versions[placed.task]);
            PlacementJson {
                task: &task.name,
                machine: &workflow.machines[placed.machine].name,
                start: placed.start,
                finish: placed.finish,
                critical: solution.critical[at],
                duplicate: solution.duplicate[at],
                accuracy: version.map(|it| it.map_or(1.0, |at| task.versions[at].accuracy)),
            }
        });
        let machines = workflow.machines.iter().map(|it| MachineJson {
            name: &it.name,
            speed: it.speed,
            switch: it.switch.as_deref(),
            failure_rate: it.failure_rate,
            security: it.security,
            cpus: it.cpus,
            memory_mb: it.memory_mb,
            gpus: it.gpus,
            held_until: it.held().iter().map(|span| span.end).reduce(f64::max),
        });
        let front = outcome.front.iter().map(|it| PointJson {
            makespan: it.schedule.makespan,
            failure_probability: it.failure,
        });
        let unmet =
            outcome.unmet().into_iter().map(|it| UnmetJson { task: it.task, demand: it.demand });
        let scores = service.map(|service| {
            service.scores.iter().map(|it| ScoreJson {
                method: it.method,
                success_ratio: it.success_ratio,
                net_utility: it.net_utility,
            })
        });
        let refused = service.map(|service| {
            service.refused.iter().map(|it| RefusedJson {
                task: &workflow.tasks[it.task].name,
                demand: it.demand,
                why: &it.why,
            })
        });
        let forecast = outcome.forecast.map(|it| ForecastJson {
            mean: it.ours.mean,
            p95: it.ours.p95,
            quantile: request.quantile,
            gain: it.gain(),
            on_means: SpreadJson { mean: it.on_means.mean, p95: it.on_means.p95 },
        });
        Self {
            workflow: &workflow.name,
            algorithm: request.algorithm.to_string(),
            seed: request.seed,
            makespan: solution.schedule.makespan,
            lower_bound: outcome.lower_bound,
            gap: outcome.gap(solution),
            failure_probability: solution.failure,
            reliability_model: RELIABILITY_MODEL,
            front: front.collect(),
            pick: outcome.chosen + 1,
            unmet: unmet.collect(),
            machines: machines.collect(),
            placements: placements.collect(),
            service: scores.map(Iterator::collect),
            refused: refused.map(Iterator::collect),
            forecast,
            plan,
        }
    }
}

/// Each algorithm's schedule, for `--compare`.
#[derive(Serialize)]
pub struct ComparisonJson<'a> {
    algorithms: Vec<ScheduleJson<'a>>,
}

impl<'a> ComparisonJson<'a> {
    pub fn new(outcomes: &'a [ScheduleOutcome]) -> Self {
        Self { algorithms: outcomes.iter().map(|it| ScheduleJson::new(it, None)).collect() }
    }
}

/// A run against its plan, for `--follow`.
#[derive(Serialize)]
pub struct FollowJson<'a> {
    run: &'a str,
    late: Option<f64>,
    lost: BTreeSet<&'a NodeName>,
    missed: BTreeSet<&'a str>,
    jobs: Vec<JobJson<'a>>,
}

#[derive(Serialize)]
struct JobJson<'a> {
    task: &'a str,
    machine: &'a str,
    pinned: bool,
    job: String,
    state: &'static str,
    planned_start: f64,
    planned_finish: f64,
    deadline: Option<f64>,
    start: Option<f64>,
    finish: Option<f64>,
}

impl<'a> FollowJson<'a> {
    pub fn new(following: &'a WorkflowProgress) -> Self {
        let jobs = following.jobs.iter().map(|job| JobJson {
            task: &job.task,
            machine: &job.node,
            pinned: job.among.is_empty(),
            deadline: job.deadline,
            job: job.job.to_string(),
            state: following.standing(job).word(),
            planned_start: job.planned.start,
            planned_finish: job.planned.end,
            start: job.start,
            finish: job.end,
        });
        Self {
            run: &following.run,
            late: following.lateness(),
            lost: following.stranded_on(),
            missed: following.missed(),
            jobs: jobs.collect(),
        }
    }
}
