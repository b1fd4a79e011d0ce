//! A workflow laid out for the solvers, and the schedules that they return.

use std::collections::BinaryHeap;

use indexmap::IndexSet;

use super::Workflow;
use super::room::{MachineLane, MachineRoom, TaskAsk};

/// Finding room for a task takes about this many times as long as putting it after the last.
const ROOM_STEPS: usize = 12;

/// Where and when one copy of a task runs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TaskPlacement {
    pub task: usize,
    pub machine: usize,
    pub start: f64,
    pub finish: f64,
}

/// Placements by start, each after those that feed it. A task may be placed more than once.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Schedule {
    pub placements: Vec<TaskPlacement>,
    pub makespan: f64,
}

/// The task at the other end of an edge, and the data on it.
pub type Neighbour = (usize, f64);

/// A workflow as dense tables, with tasks and machines known by number.
#[derive(Clone)]
pub struct TaskGraph {
    pub tasks: usize,
    pub machines: usize,
    pub edges: usize,
    /// Infinite where the task may not run.
    times: Vec<f64>,
    /// Seconds a byte, between each two machines.
    delays: Vec<f64>,
    pub parents: Vec<Vec<Neighbour>>,
    pub children: Vec<Vec<Neighbour>>,
    /// Parents first.
    pub order: Vec<usize>,
    /// Each task's place in `order`.
    depth: Vec<usize>,
    pub may_copy: Vec<bool>,
    pub not_before: Vec<f64>,
    pub free_at: Vec<f64>,
    pub asks: Vec<TaskAsk>,
    pub rooms: Vec<Option<MachineRoom>>,
    /// No machine is shared or held.
    pub is_plain: bool,
    pub switch: Vec<usize>,
    /// Failures a second: of the machines, then of their links, then of the switches' uplinks.
    pub rates: Vec<f64>,
}

impl TaskGraph {
    pub fn new(workflow: &Workflow) -> Self {
        let (tasks, machines) = (workflow.tasks.len(), workflow.machines.len());
        let (mut parents, mut children) = (vec![Vec::new(); tasks], vec![Vec::new(); tasks]);
        for edge in &workflow.edges {
            parents[edge.to].push((edge.from, edge.data));
            children[edge.from].push((edge.to, edge.data));
        }
        let mut switches = IndexSet::new();
        let switch: Vec<_> =
            workflow.machines.iter().map(|it| switches.insert_full(&it.switch).0).collect();
        let network = workflow.network;
        let delay = |(a, b): (usize, usize)| match (a == b, switch[a] == switch[b]) {
            (true, _) => 0.0,
            (_, true) => 1.0 / network.bandwidth,
            _ => 1.0 / network.uplink_bandwidth,
        };
        let pairs = |rows| (0..rows).flat_map(|row| (0..machines).map(move |column| (row, column)));
        let links = std::iter::repeat_n(network.failure_rate, machines + switches.len());
        let hourly = workflow.machines.iter().map(|machine| machine.failure_rate).chain(links);
        let times = workflow.tasks.iter().enumerate().flat_map(|(task, own)| {
            let eligible = workflow.eligible(own, workflow.machines.iter()).into_iter().enumerate();
            eligible.map(move |(at, may)| if may { workflow.time(task, at) } else { f64::INFINITY })
        });
        let rooms: Vec<_> = workflow.machines.iter().map(MachineRoom::of).collect();
        let mut problem = Self {
            tasks,
            machines,
            edges: workflow.edges.len(),
            times: times.collect(),
            delays: pairs(machines).map(delay).collect(),
            parents,
            children,
            order: Vec::new(),
            depth: vec![0; tasks],
            may_copy: workflow.tasks.iter().map(|task| task.may_run_twice()).collect(),
            not_before: workflow.tasks.iter().map(|task| task.not_before).collect(),
            free_at: workflow.machines.iter().map(|machine| machine.free_at).collect(),
            asks: workflow.tasks.iter().map(TaskAsk::of).collect(),
            is_plain: rooms.iter().all(Option::is_none),
            rooms,
            switch,
            rates: hourly.map(|rate| rate / 3600.0).collect(),
        };
        problem.order = problem.by_priority(&vec![0.0; tasks]);
        problem.order.iter().enumerate().for_each(|(at, &task)| problem.depth[task] = at);
        problem
    }

    pub fn times(&self, task: usize) -> &[f64] {
        &self.times[task * self.machines..][..self.machines]
    }

    pub fn time(&self, task: usize, machine: usize) -> f64 {
        self.times[task * self.machines + machine]
    }

    pub fn may_run(&self, task: usize, machine: usize) -> bool {
        self.time(task, machine).is_finite()
    }

    /// On the machines that may run it.
    pub fn possible_times(&self, task: usize) -> impl Iterator<Item = f64> {
        self.times(task).iter().copied().filter(|time| time.is_finite())
    }

    pub fn lane(&self, machine: usize) -> MachineLane<'_> {
        MachineLane::new(self.rooms[machine].as_ref(), self.free_at[machine])
    }

    pub fn lanes(&self) -> Vec<MachineLane<'_>> {
        (0..self.machines).map(|machine| self.lane(machine)).collect()
    }

    pub fn least_time(&self, task: usize) -> f64 {
        self.times(task).iter().copied().fold(f64::INFINITY, f64::min)
    }

    /// Seconds a byte to this machine from each.
    pub fn delays(&self, machine: usize) -> &[f64] {
        &self.delays[machine * self.machines..][..self.machines]
    }

    /// The steps in one pass over the graph, by which searches scale their effort.
    pub fn size(&self) -> usize {
        let weight = if self.is_plain { 1 } else { ROOM_STEPS };
        weight * (self.tasks + self.machines) + self.edges + 30
    }

    /// The longest path from each task to an exit, the task included.
    pub fn tails(&self, time: impl Fn(usize) -> f64, delay: f64) -> Vec<f64> {
        let mut tails = vec![0.0; self.tasks];
        for &task in self.order.iter().rev() {
            let onward =
                self.children[task].iter().map(|&(child, data)| data * delay + tails[child]);
            tails[task] = time(task) + onward.fold(0.0, f64::max);
        }
        tails
    }

    /// HEFT's upward ranks: tails at mean times and the mean delay between machines.
    pub fn ranks(&self) -> Vec<f64> {
        let pairs = (self.machines * (self.machines - 1)).max(1);
        let mean = |task| {
            self.possible_times(task).sum::<f64>() / self.possible_times(task).count() as f64
        };
        self.tails(mean, self.delays.iter().sum::<f64>() / pairs as f64)
    }

    /// Parents first, and otherwise by falling priority. Priorities are not negative.
    pub fn by_priority(&self, priority: &[f64]) -> Vec<usize> {
        let entry = |task: usize| (priority[task].abs().to_bits(), std::cmp::Reverse(task));
        let mut waiting: Vec<_> = self.parents.iter().map(Vec::len).collect();
        let mut ready: BinaryHeap<_> =
            (0..self.tasks).filter(|&task| waiting[task] == 0).map(entry).collect();
        let mut order = Vec::with_capacity(self.tasks);
        while let Some((_, std::cmp::Reverse(task))) = ready.pop() {
            order.push(task);
            for &(child, _) in &self.children[task] {
                waiting[child] -= 1;
                ready.extend((waiting[child] == 0).then(|| entry(child)));
            }
        }
        order
    }

    pub fn schedule(&self, mut placements: Vec<TaskPlacement>) -> Schedule {
        // Tasks that take no time tie with their children.
        placements.sort_by(|a, b| {
            let by_time = a.start.total_cmp(&b.start).then(a.finish.total_cmp(&b.finish));
            by_time.then(self.depth[a.task].cmp(&self.depth[b.task]))
        });
        let makespan = placements.iter().map(|placed| placed.finish).fold(0.0, f64::max);
        Schedule { placements, makespan }
    }
}

impl Schedule {
    /// The shorter of the two; of equals, this one.
    pub fn or_shorter(self, other: Self) -> Self {
        if other.makespan < self.makespan { other } else { self }
    }

    /// For each placement, whether its task is also placed before it.
    pub fn duplicates(&self) -> Vec<bool> {
        let mut seen = rustc_hash::FxHashSet::default();
        self.placements.iter().map(|placed| !seen.insert(placed.task)).collect()
    }
}
