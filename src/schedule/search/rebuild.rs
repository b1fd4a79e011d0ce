//! Hill climbing over what the list heuristic is told: priorities, and machines forced on it.

use rand::prelude::*;
use rand_pcg::Pcg64Mcg;

use super::Effort;
use crate::schedule::list::Greedy;
use crate::schedule::problem::{Schedule, TaskGraph};
use crate::schedule::sequence::{SequenceTimer, runs};

#[derive(Clone)]
struct Hints {
    priority: Vec<f64>,
    machine: Vec<Option<usize>>,
    copying: Vec<bool>,
}

impl Hints {
    fn change(
        &mut self,
        problem: &TaskGraph,
        current: &Schedule,
        critical: &[usize],
        random: &mut Pcg64Mcg,
    ) {
        let at = match critical.choose(random) {
            Some(&at) if random.random_bool(0.7) => at,
            _ => random.random_range(0..current.placements.len()),
        };
        let (task, machine) = (current.placements[at].task, current.placements[at].machine);
        match random.random_range(0..20) {
            0 => self.priority.iter_mut().for_each(|it| *it *= random.random_range(0.95..1.05)),
            1..6 => self.priority[task] *= random.random_range(0.6..1.6),
            6..8 => self.machine[task] = None,
            8 => self.copying[task] ^= true,
            9..13 => {
                // A greedy choice cannot see that a task belongs where its data is wanted.
                for &(parent, _) in problem.parents[task].sample(random, 2) {
                    self.machine[parent] = Some(machine);
                }
            }
            _ => self.machine[task] = Some(random.random_range(0..problem.machines)),
        }
    }
}

/// A task, and what it was told of its machine and of copies.
#[derive(Clone, Copy, PartialEq)]
struct Told {
    task: usize,
    forced: Option<usize>,
    copying: bool,
}

/// Builds on a board that it keeps, redoing only the tasks from the first that is told otherwise.
struct Builder<'a> {
    greedy: Greedy<'a>,
    /// Each task placed, what it was told, and how full the board was before it.
    done: Vec<(Told, usize)>,
}

impl Builder<'_> {
    fn build(&mut self, hints: &Hints) -> Schedule {
        let order = self.greedy.board.problem.by_priority(&hints.priority);
        let told = |&task: &usize| Told {
            task,
            forced: hints.machine[task],
            copying: hints.copying[task],
        };
        let same =
            order.iter().zip(&self.done).take_while(|(task, done)| told(task) == done.0).count();
        if let Some(&(_, placed)) = self.done.get(same) {
            self.greedy.board.rewind(placed);
            self.done.truncate(same);
        }
        for step @ Told { task, forced, copying } in order[same..].iter().map(told) {
            self.done.push((step, self.greedy.board.placed()));
            self.greedy.copying = copying;
            let forced = forced.filter(|&it| self.greedy.board.problem.may_run(task, it));
            let machine = forced.unwrap_or_else(|| self.greedy.best_machine(task));
            self.greedy.place_on(task, machine);
        }
        self.greedy.board.schedule()
    }
}

pub fn improve(problem: &TaskGraph, effort: Effort, random: &mut Pcg64Mcg) -> Schedule {
    let mut hints = Hints {
        priority: problem.ranks(),
        machine: vec![None; problem.tasks],
        copying: vec![true; problem.tasks],
    };
    let mut builder = Builder { greedy: Greedy::new(problem, 0.0, true), done: Vec::new() };
    let mut replay = SequenceTimer::new(problem);
    let mut current = replay.tidy(&runs(&builder.build(&hints)));
    let mut critical = replay.critical_path(&runs(&current));
    let mut spent = 0;
    while spent < effort.iterations && !effort.is_over() {
        let mut changed = hints.clone();
        for _ in 0..random.random_range(1..=2) {
            changed.change(problem, &current, &critical, random);
        }
        let built = replay.tidy(&runs(&builder.build(&changed)));
        if built.makespan <= current.makespan {
            critical = replay.critical_path(&runs(&built));
            (hints, current) = (changed, built);
        }
        // A build is charged the iterations that would take as long.
        let cost = 12 + 2 * std::mem::take(&mut builder.greedy.board.steps) / problem.size();
        effort.control.advance(cost);
        spent += cost;
    }
    current
}
