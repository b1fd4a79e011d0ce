//! From a workflow and a choice of algorithm to validated schedules.

use std::fmt;
use std::sync::Arc;

use super::outcome::{ScheduleOutcome, Solution};
use super::problem::{Schedule, TaskGraph};
use super::reliability::{failure_probability, hazard, unreliable};
use super::search::{Effort, search};
use super::sequence::{SequenceTimer, runs};
use super::validate::validate;
use super::{Workflow, bound, list, pareto, qos, stochastic};
use crate::model::{Cancelled, Control};

const MACHINE_LIMIT: usize = 2_500;
/// Tasks times machines.
const PAIR_LIMIT: usize = 20_000_000;
/// For `qos` and `stochastic`, which take far more for each task.
const SLOW_TASK_LIMIT: usize = 10_000;
const SLOW_PAIR_LIMIT: usize = 1_000_000;
/// A failure costs more than the time to run again: someone has to notice it first.
const RDLS_CAUTION: f64 = 10.0;

/// A way to schedule. docs/schedules.md says what each is for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Algorithm {
    #[default]
    Search,
    Heft,
    Dls,
    Ldbs,
    Rdls,
    Bdls,
    Bga,
    Qos,
    Stochastic,
}

impl Algorithm {
    pub const ALL: [(Self, &str, &str); 9] = [
        (Self::Search, "search", "shortest: duplication and local search"),
        (Self::Heft, "heft", "earliest finish, by rank"),
        (Self::Dls, "dls", "dynamic levels"),
        (Self::Ldbs, "ldbs", "levels, with duplication"),
        (Self::Rdls, "rdls", "dynamic levels, counting the cost of failure"),
        (Self::Bdls, "bdls", "length against risk, by a list heuristic"),
        (Self::Bga, "bga", "length against risk, by a genetic algorithm"),
        (Self::Qos, "qos", "independent tasks with demands"),
        (Self::Stochastic, "stochastic", "times that vary"),
    ];

    /// Those worth comparing on a workflow.
    pub fn suited_to(workflow: &Workflow) -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().map(|it| it.0).filter(|it| it.objection(workflow).is_none())
    }

    fn objection(self, workflow: &Workflow) -> Option<String> {
        let (tasks, machines) = (workflow.tasks.len(), workflow.machines.len());
        let (task_limit, pair_limit) = match self {
            Self::Qos | Self::Stochastic => (SLOW_TASK_LIMIT, SLOW_PAIR_LIMIT),
            _ => (PAIR_LIMIT, PAIR_LIMIT),
        };
        Some(match workflow.edges.first() {
            _ if machines == 0 => "there is no machine to run the workflow on".to_owned(),
            _ if machines > MACHINE_LIMIT => {
                format!("the limit is {MACHINE_LIMIT} machines; use fewer")
            }
            _ if tasks > task_limit => format!("{self} takes at most {task_limit} tasks"),
            _ if tasks * machines > pair_limit => {
                format!(
                    "{self} takes at most {pair_limit} tasks times machines; use fewer machines"
                )
            }
            Some(edge) if self == Self::Qos => {
                let (from, to) = (&workflow.tasks[edge.from].name, &workflow.tasks[edge.to].name);
                format!(
                    "qos is for independent tasks, and `{to}` waits for `{from}`; choose another algorithm"
                )
            }
            _ => return None,
        })
    }

    pub fn takes_caution(self) -> bool {
        matches!(self, Self::Heft | Self::Dls | Self::Ldbs | Self::Rdls)
    }
}

impl fmt::Display for Algorithm {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(Self::ALL[*self as usize].1)
    }
}

/// An algorithm with its settings. The same request gives the same schedule.
#[derive(Clone, Copy, Debug, Default)]
pub struct SolveRequest {
    pub algorithm: Algorithm,
    pub seed: u64,
    /// Unset, as many as take about a CPU-second.
    pub iterations: Option<usize>,
    /// For a list heuristic: how many makespans a failure is held to cost.
    pub caution: Option<f64>,
    /// For `stochastic`: minimise this quantile in place of the mean.
    pub quantile: Option<f64>,
}

/// Why an algorithm gave no schedule.
#[derive(Debug, thiserror::Error)]
pub enum SolveError {
    #[error(transparent)]
    Cancelled(#[from] Cancelled),
    #[error("{0}")]
    Unsuited(String),
    #[error("{0} made a schedule that is not valid, which is a bug in Kilter: {1}")]
    Invalid(Algorithm, String),
}

/// Why no machine may run a task.
fn homeless(workflow: &Workflow, task: usize) -> String {
    let task = &workflow.tasks[task];
    let lacks = workflow.machines.iter().filter_map(|machine| {
        Some(format!("{} lacks the {}", machine.name, machine.lacks(task, &workflow.owner)?))
    });
    let lacks = crate::model::text::some_of(lacks, 3);
    format!("no machine can run `{}`: {lacks}; have it ask for less, or choose others", task.name)
}

/// Once `enough` is cancelled, a search ends with the best that it has.
pub fn solve(
    workflow: Arc<Workflow>,
    request: SolveRequest,
    control: &Control,
    enough: &Control,
) -> Result<ScheduleOutcome, SolveError> {
    let SolveRequest { algorithm, seed, quantile, .. } = request;
    if let Some(objection) = algorithm.objection(&workflow) {
        return Err(SolveError::Unsuited(objection));
    }
    let mut problem = TaskGraph::new(&workflow);
    if let Some(task) = (0..problem.tasks).find(|&task| problem.least_time(task).is_infinite()) {
        return Err(SolveError::Unsuited(homeless(&workflow, task)));
    }
    if algorithm == Algorithm::Stochastic {
        problem.may_copy.fill(false);
    }
    let iterations = request.iterations.unwrap_or_else(|| Effort::default_iterations(&problem));
    let effort = Effort { iterations, seed, control, enough };
    let caution =
        request.caution.unwrap_or(if algorithm == Algorithm::Rdls { RDLS_CAUTION } else { 0.0 });
    let listed = |heuristic: fn(&TaskGraph, f64, &Control) -> Result<Schedule, Cancelled>| {
        let plain = heuristic(&problem, 0.0, control)?;
        if caution > 0.0 {
            heuristic(&problem, caution * plain.makespan, control)
        } else {
            Ok(plain)
        }
    };
    let (mut service, mut forecast) = (None, None);
    let schedules = match algorithm {
        Algorithm::Search => vec![search(&problem, effort)?],
        Algorithm::Heft => vec![listed(list::heft)?],
        Algorithm::Dls | Algorithm::Rdls => vec![listed(list::dls)?],
        Algorithm::Ldbs => vec![listed(list::ldbs)?],
        Algorithm::Bdls => pareto::bdls(&problem, control)?,
        Algorithm::Bga => pareto::bga(&problem, effort)?,
        Algorithm::Qos => {
            let served = qos::serve(&workflow, &problem, control)?;
            service = Some(served.1);
            vec![served.0]
        }
        Algorithm::Stochastic => {
            let planned = stochastic::plan(&workflow, &problem, quantile, effort)?;
            forecast = Some(planned.1);
            vec![planned.0]
        }
    };

    // What qos refuses or cuts short is no part of its bound.
    if let Some(service) = &service {
        let mut served = Workflow::clone(&workflow);
        let mut scales = vec![0.0; problem.tasks];
        for task in schedules[0].placements.iter().map(|placed| placed.task) {
            scales[task] =
                service.versions[task].map_or(1.0, |at| served.tasks[task].versions[at].scale);
        }
        for (task, scale) in served.tasks.iter_mut().zip(scales) {
            task.not_before *= f64::from(scale > 0.0);
            task.times.iter_mut().flatten().chain([&mut task.work]).for_each(|time| *time *= scale);
        }
        problem = TaskGraph::new(&served);
    }
    let mut front = Vec::new();
    for schedule in schedules {
        validate(&workflow, &schedule, service.as_ref())
            .map_err(|fault| SolveError::Invalid(algorithm, fault))?;
        let mut critical = vec![false; schedule.placements.len()];
        SequenceTimer::new(&problem)
            .critical_path(&runs(&schedule))
            .into_iter()
            .for_each(|at| critical[at] = true);
        let failure = failure_probability(hazard(&problem, &schedule));
        let unreliable = unreliable(&workflow, &problem, &schedule, control)?;
        let duplicate = schedule.duplicates();
        front.push(Solution { duplicate, schedule, critical, failure, unreliable });
    }
    let (fastest, safest) = (&front[0], &front[front.len() - 1]);
    let regret = |it: &Solution| {
        it.schedule.makespan / fastest.schedule.makespan + it.failure / safest.failure
    };
    let chosen = list::least(front.iter().map(regret));
    let lower_bound = bound::lower_bound(&problem);
    Ok(ScheduleOutcome { workflow, request, front, chosen, lower_bound, service, forecast })
}
