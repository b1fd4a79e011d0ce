//! How much of each resource a job is charged for, `billing` among them.

use std::collections::BTreeMap;

use crate::slurm::state::{Job, JobId, Queue, QueueNode};

/// What a job asks for, over all its nodes.
#[derive(Clone, Copy, Debug, Default)]
pub struct JobTotals<'a> {
    /// An account or a unit. Without one, that of a user who is in only one unit.
    pub account: Option<&'a str>,
    pub user: Option<&'a str>,
    /// Without one, the default.
    pub partition: Option<&'a str>,
    /// Of a job that Slurm has.
    pub id: Option<&'a JobId>,
    /// It stands for reserved nodes, which count as no job.
    pub is_reservation: bool,
    pub cpus: u64,
    /// With none, a job gets its partition's default.
    pub memory_mb: u64,
    pub gpus: u64,
    pub nodes: u64,
    pub minutes: Option<u32>,
}

impl<'a> From<&'a Job> for JobTotals<'a> {
    fn from(job: &'a Job) -> Self {
        Self {
            account: Some(&job.account),
            user: Some(&job.user),
            partition: job.partitions.first().map(String::as_str),
            id: Some(&job.id),
            is_reservation: false,
            cpus: job.cpus.into(),
            memory_mb: job.memory_mb,
            gpus: job.gpus.into(),
            nodes: job.node_count.into(),
            minutes: job.limit_minutes,
        }
    }
}

impl<'a> JobTotals<'a> {
    /// All that these nodes have, in the default partition if that has the first of them.
    pub fn of_whole_nodes(nodes: &[&'a QueueNode], queue: &Queue) -> Self {
        let sum =
            |of: fn(&QueueNode) -> u64| nodes.iter().map(|it| of(it)).fold(0, u64::saturating_add);
        let partitions = nodes.first().map_or(&[][..], |&node| &node.partitions);
        let usual = partitions.iter().find(|&it| Some(it) == queue.default_partition.as_ref());
        Self {
            partition: usual.or(partitions.first()).map(|it| &**it),
            is_reservation: true,
            cpus: sum(|node| node.cpus.into()),
            memory_mb: sum(|node| node.memory_mb),
            gpus: sum(|node| node.gpus.into()),
            nodes: nodes.len() as u64,
            ..Self::default()
        }
    }

    /// What it has more than the other.
    pub fn beyond(self, other: &Self) -> Self {
        Self {
            cpus: self.cpus.saturating_sub(other.cpus),
            memory_mb: self.memory_mb.saturating_sub(other.memory_mb),
            gpus: self.gpus.saturating_sub(other.gpus),
            nodes: self.nodes.saturating_sub(other.nodes),
            ..self
        }
    }
}

/// The resources of which a job's totals tell.
pub const TOTALLED: [&str; 4] = ["cpu", "mem", "gres/gpu", "node"];

/// How a job's weighted resources make up its billing, by Slurm's PriorityFlags.
#[derive(Clone, Copy, Debug, Default)]
pub enum BillingSum {
    #[default]
    All,
    /// MAX_TRES.
    Largest,
    /// MAX_TRES_GRES.
    LargestAndGres,
}

/// What one partition bills for.
#[derive(Clone, Debug, Default)]
pub struct PartitionRates {
    /// For one unit of each resource. With none, a job is billed its CPUs.
    pub weights: BTreeMap<String, f64>,
    /// The memory of a job that asks for none.
    pub mb_a_cpu: Option<u64>,
    pub mb_a_node: Option<u64>,
}

/// What Slurm says of billing. The default is that of a site with no weights.
#[derive(Clone, Debug, Default)]
pub struct Billing {
    pub partitions: BTreeMap<String, PartitionRates>,
    pub default_partition: Option<String>,
    pub sum: BillingSum,
    /// What each running job has been given, by Slurm's names in lower case.
    pub running: BTreeMap<JobId, BTreeMap<String, u64>>,
}

impl Billing {
    /// `None` for a resource that no job is known to have.
    pub fn amount(&self, job: &JobTotals, resource: &str) -> Option<u64> {
        let given = job.id.and_then(|id| self.running.get(id));
        let given = given.map(|it| it.get(&resource.to_lowercase()).copied().unwrap_or(0));
        match resource {
            "cpu" => Some(job.cpus),
            "mem" if job.memory_mb > 0 || job.is_reservation => Some(job.memory_mb),
            "mem" => {
                Some(self.rates(job).map_or(0, |rates| match (rates.mb_a_cpu, rates.mb_a_node) {
                    (Some(each), _) => each.saturating_mul(job.cpus),
                    (_, each) => each.unwrap_or(0).saturating_mul(job.nodes),
                }))
            }
            "gres/gpu" => Some(job.gpus),
            "node" => Some(job.nodes),
            "billing" => Some(given.unwrap_or_else(|| self.billed(job))),
            _ => given,
        }
    }

    fn rates(&self, job: &JobTotals) -> Option<&PartitionRates> {
        self.partitions.get(job.partition.or(self.default_partition.as_deref())?)
    }

    /// Slurm drops the fraction.
    fn billed(&self, job: &JobTotals) -> u64 {
        let Some(weights) = self.rates(job).map(|it| &it.weights).filter(|it| !it.is_empty())
        else {
            return job.cpus;
        };
        let [cpus, memory, gpus, nodes] = TOTALLED.map(|resource| {
            weights.get(resource).unwrap_or(&0.0) * self.amount(job, resource).unwrap_or(0) as f64
        });
        // Which kind of GPU it will get is not known yet, so it is billed for the dearest.
        let kinds = weights.iter().filter(|(name, _)| name.starts_with("gres/gpu:"));
        let kind = kinds.map(|(_, weight)| weight * job.gpus as f64).fold(0.0, f64::max);
        let largest = cpus.max(memory).max(nodes);
        let billed = match self.sum {
            BillingSum::All => cpus + memory + nodes + gpus + kind,
            BillingSum::Largest => largest.max(gpus).max(kind),
            BillingSum::LargestAndGres => largest + gpus + kind,
        };
        billed as u64
    }
}
