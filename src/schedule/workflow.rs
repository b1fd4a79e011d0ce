//! A workflow and its machines, as the admin describes them. Times are seconds, data is bytes.

use serde::Deserialize;

use crate::slurm::state::{HeldBy, NodeShare, UsualMemory};

/// Failures an hour of a machine or a link of which nothing is known: about one a year, and one
/// in ten years.
pub const MACHINE_FAILURE_RATE: f64 = 1e-4;
pub const LINK_FAILURE_RATE: f64 = 1e-5;

/// Tasks, the data that flows between them, and the machines that may run them.
#[derive(Clone, Debug, Default)]
pub struct Workflow {
    pub name: String,
    pub tasks: Vec<Task>,
    /// Without a cycle.
    pub edges: Vec<Edge>,
    pub machines: Vec<Machine>,
    /// Further nodes of the fleet. Nothing is planned on them, but Slurm may start tasks there.
    pub spares: Vec<Machine>,
    /// The machines only say where it once ran, so any that the admin names are better.
    pub machines_are_past: bool,
    /// Its commands are a record of what another system ran, and are not fit for a shell.
    pub is_record: bool,
    pub network: Interconnect,
    pub owner: JobOwner,
}

/// Whose jobs the tasks become.
#[derive(Clone, Debug, Default)]
pub struct JobOwner {
    pub user: Option<String>,
    pub account: Option<String>,
    pub partition: Option<String>,
    pub directory: Option<String>,
}

/// One job of a workflow, with its time and what it asks Slurm for.
#[derive(Clone, Debug, Default)]
pub struct Task {
    pub name: String,
    /// Its time on a machine of speed 1, unless it has `times`.
    pub work: f64,
    /// Its time on each machine.
    pub times: Option<Vec<f64>>,
    pub command: Option<String>,
    /// Two copies may run at once.
    pub safe_twice: bool,
    pub not_before: f64,
    pub cpus: Option<u32>,
    pub memory_mb: Option<u64>,
    pub gpus: Option<u32>,
    pub limit_minutes: Option<u32>,
    /// In place of the workflow's.
    pub partition: Option<String>,
    /// Slurm's features, all of which its node must have.
    pub features: Vec<String>,
    pub distribution: Option<Distribution>,
    pub demands: Demands,
    /// Cheaper, rougher ways to do it.
    pub versions: Vec<TaskVersion>,
}

/// `to` starts once `from` has ended and its data has arrived.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    pub from: usize,
    pub to: usize,
    pub data: f64,
}

/// Somewhere to run tasks: without a size, one at a time. To be submitted, it must be Slurm's node.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Machine {
    pub name: String,
    pub speed: f64,
    pub switch: Option<String>,
    /// Failures an hour.
    pub failure_rate: f64,
    pub security: f64,
    /// Of an hour, in units of priority.
    pub price: f64,
    /// It is busy until then.
    pub free_at: f64,
    /// With any of these three, tasks share it as far as they fit.
    pub cpus: Option<u32>,
    pub memory_mb: Option<u64>,
    pub gpus: Option<u32>,
    #[serde(skip)]
    pub node: Option<MachineNode>,
}

/// What Slurm says of the node that a machine is.
#[derive(Clone, Debug, Default)]
pub struct MachineNode {
    pub size: NodeShare,
    /// Slurm hands out whole cores.
    pub threads_per_core: u32,
    /// The default one first.
    pub partitions: Vec<String>,
    pub features: Vec<String>,
    /// The seconds that a job which states no limit is given.
    pub usual_limit: f64,
    pub usual_memory: UsualMemory,
    /// Slurm gives it one job at a time.
    pub is_exclusive: bool,
    pub held: Vec<HeldSpan>,
}

/// What a job or a reservation holds of a node, in seconds from now.
#[derive(Clone, Debug)]
pub struct HeldSpan {
    pub by: HeldBy,
    pub start: f64,
    pub end: f64,
    pub share: NodeShare,
}

/// A tree: each machine has a link to its switch, and each switch an uplink.
#[derive(Clone, Copy, Debug)]
pub struct Interconnect {
    /// Bytes a second under one switch.
    pub bandwidth: f64,
    /// Between switches.
    pub uplink_bandwidth: f64,
    /// Failures an hour of each link.
    pub failure_rate: f64,
}

/// How a task's time varies about its mean.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(tag = "kind", rename_all = "lowercase", deny_unknown_fields)]
pub enum Distribution {
    /// `cv` is the standard deviation over the mean.
    Normal {
        cv: f64,
    },
    Lognormal {
        cv: f64,
    },
    Gamma {
        cv: f64,
    },
    Uniform {
        cv: f64,
    },
    Exponential {},
}

/// The least that a task's owner accepts.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Demands {
    pub deadline: Option<f64>,
    pub reliability: Option<f64>,
    pub security: Option<f64>,
    pub accuracy: Option<f64>,
    pub priority: f64,
}

/// A way to run a task that trades accuracy for time.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct TaskVersion {
    pub accuracy: f64,
    /// Its time, as a share of the task's.
    pub scale: f64,
    pub command: Option<String>,
}

impl Default for Machine {
    fn default() -> Self {
        Self {
            name: String::new(),
            speed: 1.0,
            switch: None,
            failure_rate: MACHINE_FAILURE_RATE,
            security: 0.0,
            price: 0.0,
            free_at: 0.0,
            cpus: None,
            memory_mb: None,
            gpus: None,
            node: None,
        }
    }
}

impl Machine {
    /// Whether it may run several tasks at once.
    pub fn is_shared(&self) -> bool {
        self.cpus.is_some() || self.memory_mb.is_some() || self.gpus.is_some()
    }

    pub fn held(&self) -> &[HeldSpan] {
        self.node.as_ref().map_or(&[], |node| &node.held)
    }

    /// What keeps a task off it even when it is idle. What is not known of it keeps nothing off.
    pub fn lacks(&self, task: &Task, owner: &JobOwner) -> Option<&'static str> {
        if self.node.is_none() && !self.is_shared() {
            return None;
        }
        let (need, size) = (self.need(task), self.capacity());
        if let Some(short) = (0..3).find(|&at| need[at] > size[at]) {
            return Some(["CPUs", "memory", "GPUs"][short]);
        }
        let (node, partition) = (self.node.as_ref()?, task.partition(owner));
        if partition.is_some_and(|it| !node.partitions.contains(it)) {
            return Some("partition");
        }
        (!task.features.iter().all(|it| node.features.contains(it))).then_some("features")
    }

    pub fn is_secure_for(&self, task: &Task) -> bool {
        task.demands.security.is_none_or(|level| self.security >= level)
    }
}

impl Interconnect {
    /// Uplinks are commonly shared four to one.
    pub fn of(bandwidth: f64) -> Self {
        Self { bandwidth, uplink_bandwidth: bandwidth / 4.0, failure_rate: LINK_FAILURE_RATE }
    }
}

impl Default for Interconnect {
    /// Ten gigabits a second.
    fn default() -> Self {
        Self::of(1.25e9)
    }
}

impl Default for Demands {
    fn default() -> Self {
        Self { deadline: None, reliability: None, security: None, accuracy: None, priority: 1.0 }
    }
}

impl Task {
    pub fn partition<'a>(&'a self, owner: &'a JobOwner) -> Option<&'a String> {
        self.partition.as_ref().or(owner.partition.as_ref())
    }

    pub fn may_run_twice(&self) -> bool {
        self.safe_twice || self.command.is_none()
    }
}

impl Workflow {
    /// It has none, or only those that it once ran on.
    pub fn needs_machines(&self) -> bool {
        self.machines.is_empty() || self.machines_are_past
    }

    pub fn time(&self, task: usize, machine: usize) -> f64 {
        let Task { work, times, .. } = &self.tasks[task];
        times.as_ref().map_or(work / self.machines[machine].speed, |times| times[machine])
    }

    /// Which of `machines` may run a task. If none of those is secure enough they are all given,
    /// so that there is a schedule in which to report the demand as unmet.
    pub fn eligible<'a>(
        &self,
        task: &Task,
        machines: impl Iterator<Item = &'a Machine> + Clone,
    ) -> Vec<bool> {
        let fits = |it: &Machine| it.lacks(task, &self.owner).is_none();
        let is_choosy = machines.clone().any(|it| it.is_secure_for(task) && fits(it));
        machines.map(|it| fits(it) && (!is_choosy || it.is_secure_for(task))).collect()
    }

    pub fn keep_machines(&mut self, keep: impl Fn(&Machine) -> bool) {
        for times in self.tasks.iter_mut().filter_map(|task| task.times.as_mut()) {
            let mut machines = self.machines.iter();
            times.retain(|_| machines.next().is_some_and(&keep));
        }
        self.spares.retain(&keep);
        self.machines.retain(keep);
    }
}
