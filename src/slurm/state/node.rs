//! A node as the scheduler sees it.

use std::collections::{BTreeMap, BTreeSet};

use crate::model::{Labels, NodeName, Text};

/// A node's state and resources, as Slurm reports them.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueNode {
    pub name: NodeName,
    pub state: NodeState,
    /// Takes no new jobs; those that it has may still be running.
    pub drained: bool,
    /// Drained with `State=FAIL`.
    pub failing: bool,
    /// Being powered up for a job, which a drain would put back in the queue.
    pub waking_for_job: bool,
    /// Inside a reservation that has begun.
    pub reserved: bool,
    /// What else keeps ordinary jobs off it for now, in a word: `closed` if none of its partitions
    /// is up, `dedicated` to one user's jobs, or `blocked` by some other flag.
    pub withheld: Option<&'static str>,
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
    /// The kinds of its generic resources, such as `gpu:a100`.
    pub gres: Vec<Text>,
    /// How many it has of each of those kinds.
    pub gres_counts: BTreeMap<Text, u32>,
    /// Its leaf switch or its block in Slurm's topology.
    pub switch: Option<Text>,
}

/// What a node is doing. Being drained is apart from this.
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
    /// Its line could not be read, so nothing but its name holds.
    Unknown,
}

impl QueueNode {
    /// Every word of `status`.
    pub const STATUSES: [&'static str; 8] =
        ["idle", "mixed", "allocated", "reserved", "draining", "drained", "down", "unavailable"];

    pub fn unknown(name: NodeName) -> Self {
        Self {
            name,
            state: NodeState::Unknown,
            drained: false,
            failing: false,
            waking_for_job: false,
            reserved: false,
            withheld: None,
            reason: Some("Kilter cannot read its line".to_owned()),
            weight: 0,
            cpus: 0,
            cpus_allocated: 0,
            sockets: 0,
            cores_per_socket: 0,
            threads_per_core: 0,
            memory_mb: 0,
            memory_allocated_mb: 0,
            gpus: 0,
            gpus_allocated: 0,
            partitions: Vec::new(),
            features: Vec::new(),
            gres: Vec::new(),
            gres_counts: BTreeMap::new(),
            switch: None,
        }
    }

    /// Whether Slurm would start an ordinary job here, given room.
    pub fn takes_jobs(&self) -> bool {
        self.hindrance().is_none()
    }

    /// Why it takes no jobs, in a word.
    pub fn hindrance(&self) -> Option<&'static str> {
        match self.state {
            _ if self.reserved => Some("reserved"),
            NodeState::Idle | NodeState::Busy if !self.drained => self.withheld,
            _ => Some(self.status()),
        }
    }

    /// As `takes_jobs`, but Slurm may first have to wake it, or wait while it is withheld.
    pub fn can_be_given_jobs(&self) -> bool {
        let is_up = matches!(self.state, NodeState::Idle | NodeState::Busy | NodeState::Asleep);
        is_up && !self.drained && !self.reserved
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

    /// What Slurm says of it that lasts. Counts are left out: a node that has lost a GPU, and has
    /// been configured so, is still of its kind.
    pub fn labels(&self) -> Labels {
        let switch = self.switch.as_deref().unwrap_or_default().to_owned();
        let labels = [
            ("switch", switch),
            ("feature", self.features.join(",")),
            ("gres", self.gres.join(",")),
        ];
        labels
            .into_iter()
            .filter(|it| !it.1.is_empty())
            .map(|(name, value)| (name.into(), value))
            .collect()
    }

    /// What a need may ask of it beside its labels. `gres:KIND` is how many it has of a kind.
    pub fn sizes(&self) -> Labels {
        let mut counts = BTreeMap::<&str, u64>::new();
        for (kind, &count) in &self.gres_counts {
            for kind in [Some(&**kind), kind.split_once(':').map(|it| it.0)].into_iter().flatten() {
                *counts.entry(kind).or_default() += u64::from(count);
            }
        }
        counts.insert("gpu", self.gpus.into());
        let own =
            [("cpus", self.cpus.into()), ("memory_mb", self.memory_mb), ("gpus", self.gpus.into())];
        let counts = counts.into_iter().map(|(kind, count)| (format!("gres:{kind}"), count));
        let all = counts.chain(own.map(|(name, count)| (name.to_owned(), count)));
        let all = all.map(|(name, count)| (name, count.to_string()));
        all.chain([("partition".to_owned(), self.partitions.join(","))]).collect()
    }

    /// Every word that holds: a node that is down may be drained too, and a busy one reserved.
    pub fn statuses(&self) -> BTreeSet<&'static str> {
        let drain = self.drained.then(|| if self.has_jobs() { "draining" } else { "drained" });
        [Some(self.status()), drain, self.reserved.then_some("reserved")]
            .into_iter()
            .flatten()
            .collect()
    }

    /// One word, as sinfo would put it.
    pub fn status(&self) -> &'static str {
        match self.state {
            NodeState::Down => "down",
            _ if self.drained && self.has_jobs() => "draining",
            _ if self.drained => "drained",
            NodeState::Asleep | NodeState::Unavailable | NodeState::Unknown => "unavailable",
            NodeState::Busy if self.free_cpus() == 0 => "allocated",
            NodeState::Busy => "mixed",
            NodeState::Idle if self.reserved => "reserved",
            NodeState::Idle => "idle",
        }
    }
}

/// Whether a label has a value. Slurm's lists have each of their items, and `gpu:a100` is a `gpu`.
pub fn label_has(label: &str, value: &str, wanted: &str) -> bool {
    let is = |item: &str| item == wanted || item.split_once(':').is_some_and(|it| it.0 == wanted);
    value == wanted || matches!(label, "feature" | "gres" | "partition") && value.split(',').any(is)
}
