//! The room on a machine over time, where tasks share it or other people hold a part of it.

use rustc_hash::FxHashMap;

use super::workflow::{Machine, MachineNode, Task};
use crate::slurm::state::{HeldBy, NodeShare, UsualMemory};

/// CPUs, memory, GPUs and turns. Each task takes a turn, and a machine without a size has one.
pub type Amounts = [i64; 4];

/// Of what is not counted.
pub const PLENTY: i64 = 1 << 56;

fn amounts(share: NodeShare, turns: i64) -> Amounts {
    [share.cpus.into(), share.memory_mb.min(1 << 40) as i64, share.gpus.into(), turns]
}

pub fn least_of(a: Amounts, b: Amounts) -> Amounts {
    std::array::from_fn(|at| a[at].min(b[at]))
}

/// What a task asks of any machine.
#[derive(Clone, Copy)]
pub struct TaskAsk {
    amounts: Amounts,
    limit: Option<f64>,
}

impl TaskAsk {
    pub fn of(task: &Task) -> Self {
        let share = NodeShare {
            cpus: task.cpus.unwrap_or(1).max(1),
            memory_mb: task.memory_mb.unwrap_or(0),
            gpus: task.gpus.unwrap_or(0),
        };
        Self {
            amounts: amounts(share, 1),
            limit: task.limit_minutes.map(|it| 60.0 * f64::from(it)),
        }
    }

    fn given(&self, Handout { threads, memory, most_mb }: Handout) -> Amounts {
        let mut need = self.amounts;
        if threads > 1 {
            need[0] = (need[0] as u64).next_multiple_of(threads.into()) as i64;
        }
        if need[1] == 0 {
            let mb = match memory {
                UsualMemory::Uncounted => 0,
                UsualMemory::PerCpu(mb) => mb.saturating_mul(need[0] as u64),
                UsualMemory::PerNode(mb) => mb,
                UsualMemory::All => u64::MAX,
            };
            need[1] = mb.min(most_mb as u64) as i64;
        }
        need
    }
}

/// How Slurm rounds up what a job asks of a machine.
#[derive(Clone, Copy)]
struct Handout {
    threads: u32,
    memory: UsualMemory,
    most_mb: i64,
}

impl Machine {
    fn handout(&self) -> Handout {
        let node = self.node.as_ref().map(|it| (it.threads_per_core, it.usual_memory));
        let (threads, memory) = node.unwrap_or_default();
        Handout { threads, memory, most_mb: self.capacity()[1] }
    }

    pub(super) fn need(&self, task: &Task) -> Amounts {
        TaskAsk::of(task).given(self.handout())
    }

    fn node_size(&self) -> Amounts {
        let size = |it: &MachineNode| amounts(it.size, if it.is_exclusive { 1 } else { PLENTY });
        self.node.as_ref().map_or([PLENTY; 4], size)
    }

    /// The most that the workflow's tasks may take of it at once.
    pub(super) fn capacity(&self) -> Amounts {
        let unstated_gpus = if self.is_shared() && self.node.is_none() { 0 } else { PLENTY };
        let stated = [
            self.cpus.map_or(PLENTY, i64::from),
            self.memory_mb.map_or(PLENTY, |mb| mb.min(1 << 40) as i64),
            self.gpus.map_or(unstated_gpus, i64::from),
            if self.is_shared() { PLENTY } else { 1 },
        ];
        least_of(stated, self.node_size())
    }

    /// Whether Slurm, left to itself, would keep to its capacity.
    pub(super) fn is_whole_node(&self) -> bool {
        self.node.is_some() && self.is_shared() && self.capacity() == self.node_size()
    }
}

/// What is free from each time until the next. Neighbours differ, so a full stretch is one step.
#[derive(Clone, Default)]
pub struct FreeRoom(Vec<(f64, Amounts)>);

impl FreeRoom {
    pub fn steps(&self) -> &[(f64, Amounts)] {
        &self.0
    }

    /// The first start from `ready` with room throughout, and the steps that were looked at.
    fn earliest(&self, ready: f64, time: f64, need: Amounts) -> (f64, usize) {
        let first = self.0.partition_point(|step| step.0 <= ready) - 1;
        let mut start = ready;
        for (at, (_, free)) in self.0.iter().enumerate().skip(first) {
            let end = self.0.get(at + 1).map_or(f64::INFINITY, |next| next.0);
            if free.iter().zip(need).any(|(&free, need)| free < need) {
                start = end;
            } else if start + time <= end {
                return (start, at - first);
            }
        }
        (start, self.0.len() - first)
    }

    fn split(&mut self, time: f64) -> usize {
        let at = self.0.partition_point(|step| step.0 < time);
        if self.0.get(at).is_none_or(|step| step.0 != time) {
            self.0.insert(at, (time, self.0[at - 1].1));
        }
        at
    }

    /// Takes `need`, or with a `sign` of -1 gives it back.
    pub fn take(&mut self, start: f64, finish: f64, need: Amounts, sign: i64) {
        if start >= finish {
            return;
        }
        let (first, last) = (self.split(start), self.split(finish));
        for (_, free) in &mut self.0[first..last] {
            free.iter_mut().zip(need).for_each(|(free, need)| *free -= sign * need);
        }
        for at in [last, first] {
            if self.0[at].1 == self.0[at - 1].1 {
                self.0.remove(at);
            }
        }
    }
}

/// For a need and a length, a time before which a machine has no such room. While room is only
/// taken this holds good, and spares each of a wide workflow's tasks a walk past all the others.
#[derive(Clone, Default)]
pub struct NoRoomBefore(FxHashMap<(Amounts, u64), f64>);

impl NoRoomBefore {
    /// With fewer steps, the walk is quicker than looking it up.
    const LEAST_STEPS: usize = 32;

    /// From when to look for room for a task that is `ready` then.
    pub fn skip(&mut self, free: &FreeRoom, need: Amounts, ready: f64, time: f64) -> f64 {
        // A task that is ready late has few steps to pass, however many come before.
        let is_near =
            free.0.len().checked_sub(Self::LEAST_STEPS).is_none_or(|at| free.0[at].0 <= ready);
        if is_near || time == 0.0 {
            return ready;
        }
        // Rounded down to six bits, so that tasks of about one length share it.
        let length = time.to_bits() >> 46 << 46;
        let known = self.0.entry((need, length)).or_default();
        *known = free.earliest(*known, f64::from_bits(length), need).0;
        known.max(ready)
    }

    pub fn forget(&mut self) {
        self.0.clear();
    }
}

/// A machine before any task is placed on it.
#[derive(Clone)]
pub struct MachineRoom {
    pub capacity: Amounts,
    pub idle: FreeRoom,
    handout: Handout,
    reservations: Vec<(f64, f64)>,
    usual_limit: f64,
}

impl MachineRoom {
    /// `None` if it runs one task at a time and nobody else has any of it, which is far quicker.
    pub fn of(machine: &Machine) -> Option<Self> {
        let (capacity, held) = (machine.capacity(), machine.held());
        if !machine.is_shared() && held.is_empty() {
            return None;
        }
        let mut idle = FreeRoom(vec![(f64::NEG_INFINITY, machine.node_size())]);
        held.iter().for_each(|it| idle.take(it.start, it.end, amounts(it.share, 0), 1));
        for (_, free) in &mut idle.0 {
            *free = least_of(free.map(|it| it.max(0)), capacity);
        }
        idle.0.dedup_by_key(|step| step.1);
        let reservations = held.iter().filter(|it| matches!(it.by, HeldBy::Reservation(_)));
        Some(Self {
            capacity,
            idle,
            handout: machine.handout(),
            reservations: reservations.map(|it| (it.start, it.end)).collect(),
            usual_limit: machine.node.as_ref().map_or(0.0, |node| node.usual_limit),
        })
    }

    pub fn need(&self, ask: &TaskAsk) -> Amounts {
        ask.given(self.handout)
    }

    /// When a task can first start in what is `free`, and the work of finding that out.
    pub fn fit(&self, free: &FreeRoom, ask: &TaskAsk, ready: f64, time: f64) -> (f64, usize) {
        // What takes no time takes no room from the workflow's other tasks.
        let free = if time > 0.0 { free } else { &self.idle };
        let (limit, mut start, mut steps) = (ask.limit.unwrap_or(self.usual_limit), ready, 0);
        loop {
            let found = free.earliest(start, time, self.need(ask));
            steps += found.1;
            // Slurm goes by a job's limit, not its length, to keep it out of a reservation.
            match self.reservations.iter().find(|it| it.0 < found.0 + limit && found.0 < it.1) {
                Some(reservation) => start = reservation.1,
                None => return (found.0, steps),
            }
        }
    }
}

/// A machine that starts tasks in the order in which it is given them.
#[derive(Clone)]
pub struct MachineLane<'a> {
    room: Option<&'a MachineRoom>,
    free_at: f64,
    /// No later task starts before this.
    from: f64,
    free: FreeRoom,
}

impl<'a> MachineLane<'a> {
    pub fn new(room: Option<&'a MachineRoom>, free_at: f64) -> Self {
        let free = room.map(|room| room.idle.clone()).unwrap_or_default();
        Self { room, free_at, from: free_at, free }
    }

    pub fn clear(&mut self) {
        self.from = self.free_at;
        self.room.iter().for_each(|room| self.free.0.clone_from(&room.idle.0));
    }

    pub fn start(&self, ask: &TaskAsk, ready: f64, time: f64) -> f64 {
        let ready = ready.max(self.from);
        self.room.map_or(ready, |room| room.fit(&self.free, ask, ready, time).0)
    }

    pub fn take(&mut self, ask: &TaskAsk, start: f64, finish: f64) {
        self.from = if self.room.is_some() { start } else { finish };
        self.room.iter().for_each(|room| self.free.take(start, finish, room.need(ask), 1));
    }

    /// Takes the first room that fits, and gives its start.
    pub fn run(&mut self, ask: &TaskAsk, ready: f64, time: f64) -> f64 {
        let start = self.start(ask, ready, time);
        self.take(ask, start, start + time);
        start
    }
}
