//! A makespan that no schedule can beat, with or without duplicates.

use super::problem::TaskGraph;
use super::room::PLENTY;

/// How many of the tails are tried as thresholds.
const THRESHOLDS: usize = 64;

/// The longest path at the best speeds or, if more, a crowd's time: the tasks that cannot start
/// before `head` and leave `tail` to do need `head`, their work spread over all machines, and `tail`.
/// On shared machines that holds for each of CPUs, memory and GPUs.
pub fn lower_bound(problem: &TaskGraph) -> f64 {
    let tasks = || 0..problem.tasks;
    let least: Vec<_> = tasks().map(|task| problem.least_time(task)).collect();
    let tails = problem.tails(|task| least[task], 0.0);
    let after = |task: usize| tails[task] - least[task];
    let first_free = problem.free_at.iter().copied().fold(f64::INFINITY, f64::min);
    let (mut heads, mut ends) = (vec![0.0; problem.tasks], vec![0.0; problem.tasks]);
    let idle = problem.lanes();
    for &task in &problem.order {
        let inputs = problem.parents[task].iter().map(|&(parent, _)| ends[parent]);
        let ready = inputs.fold(problem.not_before[task].max(first_free), f64::max);
        (heads[task], ends[task]) = (ready, ready + least[task]);
        if !problem.is_plain && least[task] > 0.0 {
            let times = idle.iter().zip(problem.times(task)).filter(|it| it.1.is_finite());
            let runs =
                times.map(|(lane, &time)| (lane.start(&problem.asks[task], ready, time), time));
            (heads[task], ends[task]) = runs.fold((f64::INFINITY, f64::INFINITY), |best, run| {
                (best.0.min(run.0), best.1.min(run.0 + run.1))
            });
        }
    }
    let mut bound = tasks().map(|task| ends[task] + after(task)).fold(0.0, f64::max);

    let mut latest_first: Vec<_> = tasks().collect();
    latest_first.sort_by(|&a, &b| heads[b].total_cmp(&heads[a]));
    let mut thresholds: Vec<_> = tasks().map(after).collect();
    thresholds.sort_by(f64::total_cmp);
    for resource in 0..if problem.is_plain { 1 } else { 3 } {
        let Some(supply) = Supply::of(problem, resource) else { continue };
        for &tail in thresholds.iter().step_by(problem.tasks.div_ceil(THRESHOLDS)) {
            let mut load = 0.0;
            for &task in latest_first.iter().filter(|&&task| after(task) >= tail) {
                load += supply.shares[task];
                bound = bound.max(supply.end(heads[task], load) + tail);
            }
        }
    }
    bound
}

/// One resource of all the machines together, in units of which they give 1 a second when idle.
struct Supply {
    /// The least that each task uses up.
    shares: Vec<f64>,
    /// From each time: the rate, and all that was given before.
    steps: Vec<(f64, f64, f64)>,
}

impl Supply {
    /// `None` if no task uses it.
    fn of(problem: &TaskGraph, resource: usize) -> Option<Self> {
        // On a machine that is not shared, turns stand for every resource.
        let counted = |machine: usize| {
            let room = problem.rooms[machine].as_ref()?;
            Some((room, if room.capacity[3] < PLENTY { 3 } else { resource }))
        };
        let used = |task: usize, machine: usize| {
            let part = counted(machine).map_or(1.0, |(room, at)| match room.capacity[at] {
                0 | PLENTY => 0.0,
                all => room.need(&problem.asks[task])[at] as f64 / all as f64,
            });
            problem.may_run(task, machine).then(|| problem.time(task, machine) * part)
        };
        // Any weights on the machines give a bound; their speeds give the best where they have speeds.
        let speed = |machine| {
            let uses = || (0..problem.tasks).filter_map(move |task| used(task, machine));
            let total: f64 = uses().sum();
            if total > 0.0 { uses().count() as f64 / total.max(1e-9) } else { 0.0 }
        };
        let speeds: Vec<_> = (0..problem.machines).map(speed).collect();
        let whole = Some(speeds.iter().sum::<f64>()).filter(|&it| it > 0.0)?;
        let share = |task| {
            let weighed =
                speeds.iter().enumerate().filter_map(|(at, it)| Some(used(task, at)? * it));
            weighed.fold(f64::INFINITY, f64::min) / whole
        };

        let mut changes = Vec::new();
        for (machine, speed) in speeds.iter().enumerate().filter(|it| *it.1 > 0.0) {
            let Some((room, at)) = counted(machine) else { continue };
            let unit = speed / whole / room.capacity[at] as f64;
            let steps = room.idle.steps().windows(2);
            changes.extend(steps.map(|it| (it[1].0, unit * (it[1].1[at] - it[0].1[at]) as f64)));
        }
        changes.sort_by(|a, b| a.0.total_cmp(&b.0));
        let (mut steps, mut rate) = (vec![(0.0, 1.0, 0.0)], 1.0);
        for (time, change) in changes {
            let (since, before, given) = steps[steps.len() - 1];
            rate += change;
            steps.push((time, f64::max(rate, 0.0), given + before * (time - since)));
        }
        Some(Self { shares: (0..problem.tasks).map(share).collect(), steps })
    }

    /// When `load` has been given, counting from `head`.
    fn end(&self, head: f64, load: f64) -> f64 {
        if self.steps.len() == 1 {
            return head + load;
        }
        let (since, rate, given) = self.steps[self.steps.partition_point(|it| it.0 <= head) - 1];
        // Rounding must not push a load that just fits beyond a long hold.
        let wanted = (given + rate * (head - since) + load) * (1.0 - 1e-12);
        let at = self.steps.partition_point(|it| it.2 < wanted).saturating_sub(1);
        let (since, rate, given) = self.steps[at];
        head.max(since + (wanted - given) / rate.max(1e-300))
    }
}
