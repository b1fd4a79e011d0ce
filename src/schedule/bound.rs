//! A makespan that no schedule can beat, with or without duplicates.

use super::problem::TaskGraph;

/// How many of the tails are tried as thresholds.
const THRESHOLDS: usize = 64;

/// The longest path at the best speeds or, if more, a crowd's time: the tasks that cannot start
/// before `head` and leave `tail` to do need `head`, their work spread over all machines, and `tail`.
pub fn lower_bound(problem: &TaskGraph) -> f64 {
    let tasks = || 0..problem.tasks;
    let least: Vec<_> = tasks().map(|task| problem.least_time(task)).collect();
    let tails = problem.tails(|task| least[task], 0.0);
    let after = |task: usize| tails[task] - least[task];
    let first_free = problem.free_at.iter().copied().fold(f64::INFINITY, f64::min);
    let mut heads = vec![0.0; problem.tasks];
    for &task in &problem.order {
        let inputs = problem.parents[task].iter().map(|&(parent, _)| heads[parent] + least[parent]);
        heads[task] = inputs.fold(problem.not_before[task].max(first_free), f64::max);
    }
    let mut bound = tasks().map(|task| heads[task] + tails[task]).fold(0.0, f64::max);

    // Any weights on the machines give a bound; their speeds give the best where they have speeds.
    let total = |machine| tasks().map(|task| problem.time(task, machine)).sum::<f64>();
    let speeds: Vec<_> =
        (0..problem.machines).map(|machine| 1.0 / total(machine).max(1e-9)).collect();
    let capacity: f64 = speeds.iter().sum();
    let share = |task| {
        let weighed = problem.times(task).iter().zip(&speeds).map(|(time, speed)| time * speed);
        weighed.fold(f64::INFINITY, f64::min) / capacity
    };
    let shares: Vec<_> = tasks().map(share).collect();
    let mut latest_first: Vec<_> = tasks().collect();
    latest_first.sort_by(|&a, &b| heads[b].total_cmp(&heads[a]));
    let mut thresholds: Vec<_> = tasks().map(after).collect();
    thresholds.sort_by(f64::total_cmp);
    for &tail in thresholds.iter().step_by(problem.tasks.div_ceil(THRESHOLDS)) {
        let mut load = 0.0;
        for &task in latest_first.iter().filter(|&&task| after(task) >= tail) {
            load += shares[task];
            bound = bound.max(heads[task] + load + tail);
        }
    }
    bound
}
