//! What an algorithm found, and how it is told.

use std::sync::Arc;

use super::problem::Schedule;
use super::qos::Service;
use super::stochastic::MakespanForecast;
use super::{SolveRequest, Workflow};
use crate::model::text::count;

/// The schedules that one algorithm found, with the bound that they are measured against.
#[derive(Clone, Debug)]
pub struct ScheduleOutcome {
    pub workflow: Arc<Workflow>,
    pub request: SolveRequest,
    /// Fastest first. Only `bdls` and `bga` give more than one.
    pub front: Vec<Solution>,
    /// At first the one that gives up least of both.
    pub chosen: usize,
    pub lower_bound: f64,
    pub service: Option<Service>,
    pub forecast: Option<MakespanForecast>,
}

/// A validated schedule, with its risk and its critical path.
#[derive(Clone, Debug)]
pub struct Solution {
    pub schedule: Schedule,
    /// The probability that a machine or a link fails while it is needed.
    pub failure: f64,
    /// For each placement.
    pub critical: Vec<bool>,
    pub duplicate: Vec<bool>,
    /// It is less likely to succeed than its task demands.
    pub unreliable: Vec<bool>,
}

/// Something that a task asked for, and that its place in the schedule does not give it.
pub struct UnmetDemand<'a> {
    pub task: &'a str,
    pub demand: &'static str,
}

impl Solution {
    pub fn machines_used(&self) -> usize {
        let machines = self.schedule.placements.iter().map(|placed| placed.machine);
        machines.collect::<rustc_hash::FxHashSet<_>>().len()
    }

    pub fn duplicates(&self) -> usize {
        self.duplicate.iter().filter(|&&it| it).count()
    }
}

impl ScheduleOutcome {
    pub const COLUMNS: [&str; 6] =
        ["ALGORITHM", "MAKESPAN", "OVER BOUND", "FAILS", "MACHINES", "DUPLICATES"];

    pub fn solution(&self) -> &Solution {
        &self.front[self.chosen]
    }

    /// How far a solution is above the lower bound, as a share of it.
    pub fn gap(&self, solution: &Solution) -> f64 {
        if self.lower_bound > 0.0 {
            (solution.schedule.makespan / self.lower_bound - 1.0).max(0.0)
        } else {
            0.0
        }
    }

    /// A row under `COLUMNS`.
    pub fn cells(&self, label: impl ToString, solution: &Solution) -> [String; 6] {
        [
            label.to_string(),
            duration(solution.schedule.makespan),
            format!("{:.1}%", 100.0 * self.gap(solution)),
            chance(solution.failure),
            solution.machines_used().to_string(),
            solution.duplicates().to_string(),
        ]
    }

    /// The tasks whose demands the chosen solution misses, and which. Only `qos` plans for them.
    pub fn unmet(&self) -> Vec<UnmetDemand<'_>> {
        let mut unmet = Vec::new();
        let placements = self.solution().schedule.placements.iter().zip(&self.solution().duplicate);
        let placements = placements.zip(&self.solution().unreliable);
        for ((placed, &is_spare), &is_unreliable) in placements.filter(|_| self.service.is_none()) {
            let (task, machine) =
                (&self.workflow.tasks[placed.task], &self.workflow.machines[placed.machine]);
            let missed = [
                ("security", !machine.is_secure_for(task)),
                (
                    "deadline",
                    !is_spare && task.demands.deadline.is_some_and(|it| placed.finish > it + 1e-9),
                ),
                ("reliability", !is_spare && is_unreliable),
            ];
            unmet.extend(
                missed
                    .into_iter()
                    .filter(|it| it.1)
                    .map(|it| UnmetDemand { task: &task.name, demand: it.0 }),
            );
        }
        unmet
    }

    /// What other people hold, and the task that waits longest for them.
    fn others(&self) -> Option<String> {
        let machines = &self.workflow.machines;
        let held = machines.iter().filter(|it| !it.held().is_empty()).count();
        let mut awaited = self.solution().schedule.placements.iter().filter(|placed| {
            placed.start > 0.0
                && machines[placed.machine].held().iter().any(|it| it.end == placed.start)
        });
        let wait = awaited.next_back().map_or_else(String::new, |placed| {
            let name = &self.workflow.tasks[placed.task].name;
            format!("; {name} waits {} for one to end", duration(placed.start))
        });
        (held > 0).then(|| {
            let all = count(machines.len(), "machine");
            format!("busy      jobs or reservations hold part of {held} of {all}{wait}")
        })
    }

    /// Labelled lines on the chosen solution.
    pub fn summary(&self) -> Vec<String> {
        let (solution, SolveRequest { algorithm, seed, quantile, .. }) =
            (self.solution(), self.request);
        let [_, makespan, gap, failure, ..] = self.cells("", solution);
        let mut lines = vec![
            format!(
                "makespan  {makespan}, within {gap} of the lower bound of {}",
                duration(self.lower_bound)
            ),
            format!("failure   {failure}, if {}", super::RELIABILITY_MODEL),
            format!(
                "solver    {algorithm}, seed {seed}, validated: {} and {} on {}",
                count(solution.schedule.placements.len() - solution.duplicates(), "task"),
                count(solution.duplicates(), "duplicate"),
                count(solution.machines_used(), "machine"),
            ),
        ];
        lines.extend(self.others());
        lines.extend(self.unmet().into_iter().map(|UnmetDemand { task, demand }| match demand {
            "security" => {
                format!("unmet     {task} misses its security; no machine has that level")
            }
            _ => format!("unmet     {task} misses its {demand}; only qos plans for demands"),
        }));
        if let Some(forecast) = self.forecast {
            for (label, spread) in [("sampled ", forecast.ours), ("on means", forecast.on_means)] {
                lines.push(format!(
                    "{label}  mean {}, 95th percentile {}",
                    duration(spread.mean),
                    duration(spread.p95)
                ));
            }
            let objective = quantile.map_or("mean".to_owned(), |it| format!("{it} quantile"));
            lines.push(format!(
                "gain      {:.1}% of the {objective}, over planning on means",
                100.0 * forecast.gain()
            ));
        }
        if let Some(service) = &self.service {
            lines.extend(service.scores.iter().map(|score| {
                let share = 100.0 * score.success_ratio;
                format!(
                    "served    {share:.0}%, net utility {:.2}, by {}",
                    score.net_utility, score.method
                )
            }));
            lines.extend(service.refused.iter().map(|refusal| {
                let name = &self.workflow.tasks[refusal.task].name;
                format!("refused   {name}, for {}: {}", refusal.demand, refusal.why)
            }));
        }
        lines
    }
}

/// "0.25s", "41.5s", "3m20s", "2h05m".
pub fn duration(seconds: f64) -> String {
    match seconds.round() as u64 {
        _ if seconds == 0.0 => "0s".to_owned(),
        ..10 => format!("{seconds:.2}s"),
        10..100 => format!("{seconds:.1}s"),
        whole @ 100..3_600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3_600, whole / 60 % 60),
    }
}

/// "12.5%", or for a small one "1 in 4800".
pub fn chance(probability: f64) -> String {
    match probability {
        ..=0.0 => "never".to_owned(),
        ..0.01 => format!("1 in {:.0}", 1.0 / probability),
        _ => format!("{:.1}%", 100.0 * probability),
    }
}
