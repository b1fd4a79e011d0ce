//! The list heuristics: HEFT, DLS and LDBS, each with RDLS's cost of failure on request, and BDLS.

use super::board::Board;
use super::problem::{Schedule, TaskGraph, TaskPlacement};
use super::reliability::{Exposure, failure_probability};
use super::sequence::{SequenceTimer, runs};
use crate::model::{Cancelled, Control};

/// DLS and BDLS weigh at most this many pairs of a ready task and a machine in a step, those of the
/// most urgent tasks, so that a wide workflow does not take cubic time.
const DLS_PAIRS: usize = 16_384;
const BDLS_PAIRS: usize = 1_024;

/// Places tasks one at a time, each where it finishes first once risk is counted as time.
pub struct Greedy<'a> {
    pub board: Board<'a>,
    exposure: Exposure,
    /// The seconds that a certain failure is held to cost.
    stake: f64,
    pub copying: bool,
}

impl<'a> Greedy<'a> {
    pub fn new(problem: &'a TaskGraph, stake: f64, copying: bool) -> Self {
        Self { board: Board::new(problem), exposure: Exposure::new(problem), stake, copying }
    }

    /// RDLS's incremental cost.
    fn penalty(&self, placed: &TaskPlacement) -> f64 {
        match self.stake > 0.0 {
            true => self.stake * failure_probability(self.exposure.increase(&self.board, placed)),
            false => 0.0,
        }
    }

    fn commit(&mut self, placed: TaskPlacement) {
        if self.stake > 0.0 {
            self.exposure.add(&self.board, &placed);
        }
        self.board.place(placed);
    }

    pub fn best_machine(&mut self, task: usize) -> usize {
        let (kept, mut best) = (self.board.placed(), (f64::INFINITY, 0));
        let problem = self.board.problem;
        for machine in 0..problem.machines {
            if problem.time(task, machine) >= best.0 {
                continue;
            }
            let placed = self.board.offer(task, machine, self.copying);
            let cost = placed.finish + self.penalty(&placed);
            self.board.rewind(kept);
            if cost < best.0 {
                best = (cost, machine);
            }
        }
        best.1
    }

    pub fn place_on(&mut self, task: usize, machine: usize) {
        let placed = self.board.offer(task, machine, self.copying);
        self.commit(placed);
    }

    fn place_all(mut self, order: &[usize], control: &Control) -> Result<Schedule, Cancelled> {
        for &task in order {
            control.check()?;
            let machine = self.best_machine(task);
            self.place_on(task, machine);
        }
        let schedule = self.board.schedule();
        Ok(if self.copying {
            SequenceTimer::new(self.board.problem).tidy(&runs(&schedule))
        } else {
            schedule
        })
    }
}

/// Topcuoglu, Hariri and Wu's Heterogeneous Earliest Finish Time.
pub fn heft(problem: &TaskGraph, stake: f64, control: &Control) -> Result<Schedule, Cancelled> {
    Greedy::new(problem, stake, false).place_all(&problem.by_priority(&problem.ranks()), control)
}

/// Levelized duplication: the best of going level by level, going by rank, and plain HEFT.
pub fn ldbs(problem: &TaskGraph, stake: f64, control: &Control) -> Result<Schedule, Cancelled> {
    let by_rank = problem.by_priority(&problem.ranks());
    let mut levels = vec![0; problem.tasks];
    for &task in &problem.order {
        let above = problem.parents[task].iter().map(|&(parent, _)| levels[parent] + 1);
        levels[task] = above.max().unwrap_or(0);
    }
    let mut by_level = by_rank.clone();
    by_level.sort_by_key(|&task| levels[task]);
    let cost = |it: &Schedule| {
        it.makespan + stake * failure_probability(super::reliability::hazard(problem, it))
    };
    let mut best = heft(problem, stake, control)?;
    for order in [by_level, by_rank] {
        let copied = Greedy::new(problem, stake, true).place_all(&order, control)?;
        if cost(&copied) < cost(&best) {
            best = copied;
        }
    }
    Ok(best)
}

/// A ready task on a machine, with its dynamic level.
struct Pair {
    placed: TaskPlacement,
    level: f64,
}

/// Sih and Lee's Dynamic Level Scheduling; with a stake, RDLS.
pub fn dls(problem: &TaskGraph, stake: f64, control: &Control) -> Result<Schedule, Cancelled> {
    by_levels(problem, DLS_PAIRS, control, |greedy, pairs| {
        let cost = |pair: &Pair| stake * risk_of(greedy, pair, stake > 0.0) - pair.level;
        least(pairs.iter().map(cost))
    })
}

/// Ranks the pairs by level and by risk, and takes the best mean rank. `haste` weighs the first.
pub fn bdls(problem: &TaskGraph, haste: f64, control: &Control) -> Result<Schedule, Cancelled> {
    by_levels(problem, BDLS_PAIRS, control, |greedy, pairs| {
        pairs.sort_by(|a, b| b.level.total_cmp(&a.level));
        let mut by_risk: Vec<_> =
            pairs.iter().enumerate().map(|(at, pair)| (risk_of(greedy, pair, true), at)).collect();
        by_risk.sort_by(|a, b| a.0.total_cmp(&b.0));
        let mut scores = vec![0.0; pairs.len()];
        for (rank, (_, at)) in by_risk.into_iter().enumerate() {
            scores[at] = haste * at as f64 + (1.0 - haste) * rank as f64;
        }
        least(scores)
    })
}

fn risk_of(greedy: &Greedy, pair: &Pair, counted: bool) -> f64 {
    if counted {
        failure_probability(greedy.exposure.increase(&greedy.board, &pair.placed))
    } else {
        0.0
    }
}

/// The place of the first of the least.
pub fn least(costs: impl IntoIterator<Item = f64>) -> usize {
    costs.into_iter().enumerate().min_by(|a, b| a.1.total_cmp(&b.1)).map_or(0, |(at, _)| at)
}

fn by_levels(
    problem: &TaskGraph,
    most_pairs: usize,
    control: &Control,
    choose: impl Fn(&Greedy, &mut [Pair]) -> usize,
) -> Result<Schedule, Cancelled> {
    let median = |task| crate::model::median(problem.possible_times(task)).unwrap_or(0.0);
    let medians: Vec<f64> = (0..problem.tasks).map(median).collect();
    let levels = problem.tails(|task| medians[task], 0.0);
    // Any stake makes it keep the exposure; the choice is not its own.
    let mut greedy = Greedy::new(problem, 1.0, false);
    let mut waiting: Vec<_> = problem.parents.iter().map(Vec::len).collect();
    let mut freed: Vec<_> = (0..problem.tasks).filter(|&task| waiting[task] == 0).collect();
    // The most urgent last, each with when its inputs reach each machine.
    let mut ready: Vec<(usize, Vec<f64>)> = Vec::new();
    let mut pairs = Vec::new();
    for _ in 0..problem.tasks {
        control.check()?;
        for task in freed.drain(..) {
            let times = (0..problem.machines).map(|machine| greedy.board.ready(task, machine).time);
            let at = ready.partition_point(|(other, _)| levels[*other] < levels[task]);
            ready.insert(at, (task, times.collect()));
        }
        pairs.clear();
        for (task, times) in ready.iter().rev().take(most_pairs.div_ceil(problem.machines)) {
            let possible = times.iter().enumerate().filter(|it| problem.may_run(*task, it.0));
            pairs.extend(possible.map(|(machine, &time)| {
                let placed = greedy.board.appended(*task, machine, time);
                Pair { placed, level: levels[*task] + medians[*task] - placed.finish }
            }));
        }
        let chosen = choose(&greedy, &mut pairs);
        let placed = pairs[chosen].placed;
        greedy.commit(placed);
        if let Some(at) = ready.iter().rposition(|(task, _)| *task == placed.task) {
            ready.remove(at);
        }
        for &(child, _) in &problem.children[placed.task] {
            waiting[child] -= 1;
            freed.extend((waiting[child] == 0).then_some(child));
        }
    }
    Ok(greedy.board.schedule())
}
