//! The chance that a schedule meets a failure, after Dogan and Ozguner.
//!
//! Machines and links fail independently at constant rates, and each must survive until it last
//! serves the workflow: R = exp(-sum of rate * last use). Routes in a tree are unique, so this is
//! exact. Every duplicate is counted as needed, which can only overstate the risk.

use smallvec::SmallVec;

use super::board::{Board, DataArrival};
use super::problem::{Schedule, TaskGraph, TaskPlacement};
use super::workflow::Workflow;
use crate::model::{Cancelled, Control};

pub const MODEL: &str = "each machine and link must survive until its last use";

/// Until when each of `Problem::rates` is needed.
pub struct Exposure(Vec<f64>);

impl Exposure {
    /// A machine that is busy with earlier tasks is needed until then already.
    pub fn new(problem: &TaskGraph) -> Self {
        let mut until = problem.free_at.clone();
        until.resize(problem.rates.len(), 0.0);
        Self(until)
    }

    /// What a placement needs for longer than it is needed so far, and until when.
    fn extensions(&self, board: &Board, placed: &TaskPlacement) -> SmallVec<[(usize, f64); 8]> {
        let TaskGraph { machines, switch, parents, .. } = board.problem;
        let mut longer = SmallVec::<[(usize, f64); 8]>::new();
        let mut need = |part: usize, time: f64| {
            if time > self.0[part] {
                match longer.iter_mut().find(|(known, _)| *known == part) {
                    Some((_, until)) => *until = until.max(time),
                    None => longer.push((part, time)),
                }
            }
        };
        need(placed.machine, placed.finish);
        for &(parent, data) in parents[placed.task].iter().filter(|(_, data)| *data > 0.0) {
            let DataArrival { time: arrival, source } = board.arrival(parent, data, placed.machine);
            for end in [source, placed.machine].into_iter().filter(|_| source != placed.machine) {
                need(machines + end, arrival);
                if switch[source] != switch[placed.machine] {
                    need(2 * machines + switch[end], arrival);
                }
            }
        }
        longer
    }

    /// How much a placement would add to -ln R.
    pub fn increase(&self, board: &Board, placed: &TaskPlacement) -> f64 {
        let added =
            |&(part, until): &(usize, f64)| board.problem.rates[part] * (until - self.0[part]);
        self.extensions(board, placed).iter().map(added).sum()
    }

    pub fn add(&mut self, board: &Board, placed: &TaskPlacement) {
        self.extensions(board, placed).into_iter().for_each(|(part, until)| self.0[part] = until);
    }

    /// -ln R.
    pub fn hazard(&self, problem: &TaskGraph) -> f64 {
        self.0.iter().zip(&problem.rates).map(|(until, rate)| until * rate).sum()
    }
}

/// -ln R of a whole schedule.
pub fn hazard(problem: &TaskGraph, schedule: &Schedule) -> f64 {
    hazard_of(problem, Exposure::new(problem), &schedule.placements)
}

fn hazard_of<'a>(
    problem: &TaskGraph,
    mut exposure: Exposure,
    placements: impl IntoIterator<Item = &'a TaskPlacement>,
) -> f64 {
    let mut board = Board::new(problem);
    for placed in placements {
        exposure.add(&board, placed);
        board.place(*placed);
    }
    exposure.hazard(problem)
}

/// For each placement, whether it misses its task's demand. The measure is the whole schedule's,
/// over the task and its ancestors.
pub fn unreliable(
    workflow: &Workflow,
    problem: &TaskGraph,
    schedule: &Schedule,
    control: &Control,
) -> Result<Vec<bool>, Cancelled> {
    let (placements, whole) = (&schedule.placements, hazard(problem, schedule));
    let misses = |(at, placed): (usize, &TaskPlacement)| {
        let demand = workflow.tasks[placed.task].demands.reliability;
        let most = demand.map_or(f64::INFINITY, |it| -it.ln() * (1.0 + 1e-9));
        let own = problem.rates[placed.machine] * placed.finish;
        if whole <= most || own > most || problem.parents[placed.task].is_empty() {
            return Ok(own > most);
        }
        control.check()?;
        let mut feeds = vec![false; problem.tasks];
        let mut next = vec![placed.task];
        while let Some(task) = next.pop() {
            let parents = problem.parents[task].iter().map(|it| it.0);
            next.extend(parents.filter(|&parent| !std::mem::replace(&mut feeds[parent], true)));
        }
        let part = placements[..at].iter().filter(|it| feeds[it.task]).chain([placed]);
        Ok(hazard_of(problem, Exposure(vec![0.0; problem.rates.len()]), part) > most)
    };
    placements.iter().enumerate().map(misses).collect()
}

/// 1 - R, without losing a small one to rounding.
pub fn failure_probability(hazard: f64) -> f64 {
    -(-hazard).exp_m1()
}
