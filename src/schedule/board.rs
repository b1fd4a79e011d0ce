//! A schedule being built: each machine's lane, and where each task's result is to be had.

use smallvec::SmallVec;

use super::problem::{Schedule, TaskGraph, TaskPlacement};
use super::room::{FreeRoom, NoRoomBefore};

/// How many generations of ancestors may be copied for one task.
const COPY_DEPTH: usize = 4;

/// Tasks placed so far, which can be taken back in reverse order.
pub struct Board<'a> {
    pub problem: &'a TaskGraph,
    /// Starts and finishes, in order.
    lanes: Vec<Vec<(f64, f64)>>,
    /// Of the machines that are shared or held.
    free: Vec<FreeRoom>,
    full: Vec<NoRoomBefore>,
    /// Of each task: machine and finish.
    copies: Vec<SmallVec<[(usize, f64); 2]>>,
    /// In the order made, with each one's place in its lane then.
    trail: Vec<(TaskPlacement, usize)>,
    /// The work done so far, in the units of `Problem::size`.
    pub steps: usize,
}

/// When a task's data can first be on a machine, and from which machine.
pub struct DataArrival {
    pub time: f64,
    pub source: usize,
}

/// When a task has all its inputs on a machine, and the parent that it waits for longest.
pub struct Readiness {
    pub time: f64,
    pub awaited: Option<usize>,
}

impl<'a> Board<'a> {
    pub fn new(problem: &'a TaskGraph) -> Self {
        let idle = problem.rooms.iter().map(|room| room.as_ref().map(|room| room.idle.clone()));
        Self {
            problem,
            free: idle.map(Option::unwrap_or_default).collect(),
            full: vec![NoRoomBefore::default(); problem.machines],
            lanes: vec![Vec::new(); problem.machines],
            copies: vec![SmallVec::new(); problem.tasks],
            trail: Vec::new(),
            steps: 0,
        }
    }

    pub fn placed(&self) -> usize {
        self.trail.len()
    }

    pub fn place(&mut self, placed: TaskPlacement) {
        let (lane, slot) = (&mut self.lanes[placed.machine], (placed.start, placed.finish));
        let at = lane.partition_point(|other| *other <= slot);
        lane.insert(at, slot);
        self.copies[placed.task].push((placed.machine, placed.finish));
        self.trail.push((placed, at));
        take_room(self.problem, &mut self.free, placed, 1);
    }

    /// Takes back all but the first `kept` placements.
    pub fn rewind(&mut self, kept: usize) {
        for (placed, at) in self.trail.drain(kept..).rev() {
            self.lanes[placed.machine].remove(at);
            self.copies[placed.task].pop();
            take_room(self.problem, &mut self.free, placed, -1);
            self.full[placed.machine].forget();
        }
    }

    pub fn arrival(&self, task: usize, data: f64, machine: usize) -> DataArrival {
        let delays = self.problem.delays(machine);
        let mut best = DataArrival { time: f64::INFINITY, source: machine };
        for &(source, finish) in &self.copies[task] {
            let time = finish + data * delays[source];
            if time < best.time {
                best = DataArrival { time, source };
            }
        }
        best
    }

    pub fn ready(&self, task: usize, machine: usize) -> Readiness {
        let time = self.problem.not_before[task].max(self.problem.free_at[machine]);
        let mut last = Readiness { time, awaited: None };
        for &(parent, data) in &self.problem.parents[task] {
            let time = self.arrival(parent, data, machine).time;
            if time > last.time {
                last = Readiness { time, awaited: Some(parent) };
            }
        }
        last
    }

    /// After all that the machine has or, on a shared one, after all of that has started.
    pub fn appended(&self, task: usize, machine: usize, ready: f64) -> TaskPlacement {
        let (problem, last) = (self.problem, self.lanes[machine].last());
        let time = problem.time(task, machine);
        let start = match &problem.rooms[machine] {
            None => last.map_or(ready, |last| last.1.max(ready)),
            Some(room) => {
                let ready = last.map_or(ready, |last| last.0.max(ready));
                room.fit(&self.free[machine], &problem.asks[task], ready, time).0
            }
        };
        TaskPlacement { task, machine, start, finish: start + time }
    }

    /// In the first gap that fits. Also gives the parent that it waits for.
    fn inserted(&mut self, task: usize, machine: usize) -> (TaskPlacement, Option<usize>) {
        let Readiness { time: mut start, awaited } = self.ready(task, machine);
        let (lane, time) = (&self.lanes[machine], self.problem.time(task, machine));
        if let Some(room) = &self.problem.rooms[machine] {
            let (ask, free) = (&self.problem.asks[task], &self.free[machine]);
            let from = self.full[machine].skip(free, room.need(ask), start, time);
            let (fit, passed) = room.fit(free, ask, from, time);
            self.steps += 10 + self.problem.parents[task].len() + passed / 2;
            let placed = TaskPlacement { task, machine, start: fit, finish: fit + time };
            return (placed, awaited.filter(|_| fit == start));
        }
        let later = &lane[lane.partition_point(|slot| slot.1 <= start)..];
        let mut passed = 0;
        while let Some(slot) = later.get(passed).filter(|slot| start + time > slot.0) {
            (start, passed) = (slot.1, passed + 1);
        }
        self.steps += 4 + self.problem.parents[task].len() + passed / 4;
        (
            TaskPlacement { task, machine, start, finish: start + time },
            awaited.filter(|_| passed == 0),
        )
    }

    /// Where a task would go on a machine. With `copying`, ancestors whose copies there bring it
    /// forward are left on the board.
    pub fn offer(&mut self, task: usize, machine: usize, copying: bool) -> TaskPlacement {
        self.offer_within(task, machine, if copying { COPY_DEPTH } else { 0 })
    }

    fn offer_within(&mut self, task: usize, machine: usize, depth: usize) -> TaskPlacement {
        let (mut best, mut awaited) = self.inserted(task, machine);
        while let Some(parent) =
            awaited.filter(|&parent| depth > 0 && self.problem.may_copy[parent])
        {
            let is_here = self.copies[parent].iter().any(|copy| copy.0 == machine);
            if is_here || !self.problem.may_run(parent, machine) {
                break;
            }
            let kept = self.placed();
            let copy = self.offer_within(parent, machine, depth - 1);
            if copy.finish < best.start {
                self.place(copy);
                let (sooner, next) = self.inserted(task, machine);
                if sooner.finish < best.finish {
                    (best, awaited) = (sooner, next);
                    continue;
                }
            }
            self.rewind(kept);
            break;
        }
        best
    }

    pub fn schedule(&self) -> Schedule {
        self.problem.schedule(self.trail.iter().map(|(placed, _)| *placed).collect())
    }
}

#[inline]
fn take_room(problem: &TaskGraph, free: &mut [FreeRoom], placed: TaskPlacement, sign: i64) {
    if let Some(room) = &problem.rooms[placed.machine] {
        let need = room.need(&problem.asks[placed.task]);
        free[placed.machine].take(placed.start, placed.finish, need, sign);
    }
}
