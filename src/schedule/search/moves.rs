//! Small changes to a sequence. One may put a run before its inputs, which a replay refuses.

use rand::prelude::*;
use rand_pcg::Pcg64Mcg;
use smallvec::{SmallVec, smallvec};

use crate::schedule::problem::TaskGraph;
use crate::schedule::sequence::TaskRun;

/// The most runs that move together.
const GROUP: usize = 12;

type Group = SmallVec<[usize; GROUP]>;

/// Draws random changes to a sequence.
pub struct Mover<'a> {
    pub problem: &'a TaskGraph,
    pub random: Pcg64Mcg,
}

impl Mover<'_> {
    /// Changes `runs`, most often at one of the `critical` ones. No task loses its last run.
    pub fn change(&mut self, runs: &mut Vec<TaskRun>, critical: &[TaskRun]) {
        let focus = critical.choose(&mut self.random).filter(|_| self.random.random_bool(0.6));
        let at = focus.and_then(|focus| find(runs, *focus));
        let at = at.unwrap_or_else(|| self.random.random_range(0..runs.len()));
        let (from, to) = (runs[at].machine, self.target(runs, at));
        match self.random.random_range(0..100) {
            _ if from == to => self.shift(runs, at),
            0..10 => self.shift(runs, at),
            10..20 => {
                runs[at].machine = to;
                self.shift(runs, at);
            }
            20..42 => {
                let group = self.group(runs, at);
                self.relocate(runs, &[(group, to)]);
            }
            42..80 => self.exchange(runs, at, to),
            80..83 => {
                let first = if self.random.random() { at } else { 0 };
                for run in runs[first..].iter_mut().filter(|run| [from, to].contains(&run.machine))
                {
                    run.machine = from + to - run.machine;
                }
            }
            83..89 if runs.iter().filter(|run| run.task == runs[at].task).count() > 1 => {
                runs.remove(at);
            }
            _ => {
                let run = runs[at];
                if !self.copy_input(runs, run, 3) {
                    self.exchange(runs, at, to);
                }
            }
        }
    }

    /// Any machine, or one that has a parent or a child.
    fn target(&mut self, runs: &[TaskRun], at: usize) -> usize {
        let TaskGraph { parents, children, machines, .. } = self.problem;
        let relatives = match self.random.random_range(0..8) {
            0 => &parents[runs[at].task][..],
            1 => &children[runs[at].task][..],
            _ => &[],
        };
        let relative = relatives.choose(&mut self.random);
        let near = relative.and_then(|(task, _)| runs.iter().find(|run| run.task == *task));
        near.map_or_else(|| self.random.random_range(0..*machines), |run| run.machine)
    }

    /// Moves a run to another place between its inputs and its first child.
    pub fn shift(&mut self, runs: &mut [TaskRun], at: usize) {
        let task = runs[at].task;
        let reach = 1 + (runs.len() as f64 * self.random.random::<f64>().powi(2)) as usize;
        let among =
            |relatives: &[(usize, f64)], run: &TaskRun| relatives.iter().any(|it| it.0 == run.task);
        if self.random.random() {
            let passed = runs[..at].iter().rev().take(reach);
            let by = passed.take_while(|run| !among(&self.problem.parents[task], run)).count();
            runs[at - by..=at].rotate_right(1);
        } else {
            let passed = runs[at + 1..].iter().take(reach);
            let by = passed.take_while(|run| !among(&self.problem.children[task], run)).count();
            runs[at..=at + by].rotate_left(1);
        }
    }

    /// A run with relatives on its machine: the fewer others they have, the likelier they come.
    fn group(&mut self, runs: &[TaskRun], at: usize) -> Group {
        let TaskGraph { parents, children, .. } = self.problem;
        let mut group: Group = smallvec![at];
        let mut next = usize::from(self.random.random_bool(0.3));
        while let Some(&member) = group.get(next).filter(|_| group.len() < GROUP) {
            let TaskRun { task, machine } = runs[member];
            for (near, far) in [(parents, children), (children, parents)] {
                for &(relative, _) in near[task].iter().filter(|_| near[task].len() <= 4) {
                    let ties = near[task].len().min(2) * far[relative].len();
                    if self.random.random_range(0..ties + 1) <= 1 {
                        let found = find(runs, TaskRun { task: relative, machine });
                        group.extend(found.filter(|found| !group.contains(found)));
                    }
                }
            }
            next += 1;
        }
        group
    }

    /// Swaps the machines of a run and of one at about its time on another.
    fn exchange(&mut self, runs: &mut Vec<TaskRun>, at: usize, to: usize) {
        let spread = runs.len() as f64 * self.random.random_range(-1.0..1.0f64).powi(3);
        let aim = at.saturating_add_signed(spread as isize).min(runs.len() - 1);
        let is_there = |run: &TaskRun| run.machine == to;
        let after = runs[aim..].iter().position(is_there).map(|by| aim + by);
        let before = runs[..aim].iter().rposition(is_there);
        let other = if self.random.random() { after.or(before) } else { before.or(after) };
        let (from, ours) = (runs[at].machine, self.group(runs, at));
        let theirs = other.map_or_else(Group::new, |other| self.group(runs, other));
        if let ([ours], [theirs], true) = (&ours[..], &theirs[..], self.random.random()) {
            (runs[*ours].task, runs[*theirs].task) = (runs[*theirs].task, runs[*ours].task);
        } else {
            self.relocate(runs, &[(ours, to), (theirs, from)]);
        }
    }

    fn relocate(&mut self, runs: &mut Vec<TaskRun>, groups: &[(Group, usize)]) {
        let mut heads = SmallVec::<[TaskRun; 2]>::new();
        for (group, to) in groups {
            group.iter().for_each(|&at| runs[at].machine = *to);
            heads.extend(group.iter().min().map(|&at| runs[at]));
        }
        if self.random.random_bool(0.3) {
            heads.into_iter().for_each(|head| _ = self.copy_input(runs, head, 3));
        }
    }

    /// Runs a parent on this run's machine too, and perhaps that one's parents.
    fn copy_input(&mut self, runs: &mut Vec<TaskRun>, run: TaskRun, depth: usize) -> bool {
        let Some(&(task, _)) = self.problem.parents[run.task].choose(&mut self.random) else {
            return false;
        };
        let copy = TaskRun { task, ..run };
        if !self.problem.may_copy[task] || runs.contains(&copy) {
            return false;
        }
        let beside_first = runs.iter().position(|run| run.task == task);
        let at = if self.random.random() { beside_first } else { find(runs, run) };
        runs.insert(at.unwrap_or(0), copy);
        while depth > 0 && self.random.random_bool(0.6) && self.copy_input(runs, copy, depth - 1) {}
        true
    }
}

fn find(runs: &[TaskRun], wanted: TaskRun) -> Option<usize> {
    runs.iter().position(|run| *run == wanted)
}
