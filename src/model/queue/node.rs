//! A node as the scheduler sees it.

use crate::model::{NodeName, Text};

#[derive(Clone, Debug, PartialEq)]
pub struct QueueNode {
    pub name: NodeName,
    pub state: NodeState,
    /// Takes no new jobs; those that it has may still be running.
    pub drained: bool,
    /// Inside a reservation that has begun.
    pub reserved: bool,
    /// Why it is drained or down.
    pub reason: Option<String>,
    /// Slurm fills the lowest weights first.
    pub weight: u32,
    pub cpus: u32,
    pub cpus_allocated: u32,
    pub sockets: u32,
    pub cores_per_socket: u32,
    pub threads_per_core: u32,
    pub memory_mb: u64,
    pub memory_allocated_mb: u64,
    pub gpus: u32,
    pub gpus_allocated: u32,
    pub partitions: Vec<Text>,
    pub features: Vec<Text>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NodeState {
    Idle,
    /// Runs jobs, or is cleaning up after them.
    Busy,
    Down,
    /// Switched off to save power, or on its way off or on. A job wakes it.
    Asleep,
    /// Not responding, rebooting, or in a state that Kilter does not know.
    Unavailable,
}

impl QueueNode {
    /// Whether Slurm would start an ordinary job here, given room.
    pub fn takes_jobs(&self) -> bool {
        matches!(self.state, NodeState::Idle | NodeState::Busy) && !self.drained && !self.reserved
    }

    /// As `takes_jobs`, but Slurm may have to wake it first.
    pub fn can_be_given_jobs(&self) -> bool {
        self.takes_jobs() || self.state == NodeState::Asleep && !self.drained && !self.reserved
    }

    pub fn has_jobs(&self) -> bool {
        self.state == NodeState::Busy || self.cpus_allocated > 0
    }

    pub fn free_cpus(&self) -> u32 {
        self.cpus.saturating_sub(self.cpus_allocated)
    }

    pub fn free_memory_mb(&self) -> u64 {
        self.memory_mb.saturating_sub(self.memory_allocated_mb)
    }

    pub fn free_gpus(&self) -> u32 {
        self.gpus.saturating_sub(self.gpus_allocated)
    }

    /// One word, as sinfo would put it.
    pub fn status(&self) -> &'static str {
        match self.state {
            NodeState::Down => "down",
            _ if self.drained && self.has_jobs() => "draining",
            _ if self.drained => "drained",
            NodeState::Asleep | NodeState::Unavailable => "unavailable",
            NodeState::Busy if self.free_cpus() == 0 => "allocated",
            NodeState::Busy => "mixed",
            NodeState::Idle if self.reserved => "reserved",
            NodeState::Idle => "idle",
        }
    }
}
