//! Slurm's queue, counted for the Schedule screen.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use crate::model::nodeset::fold;
use crate::model::text::{age, count, some_of};
use crate::slurm::state::{Job, JobState, Queue, QueueNode};

/// No pane is taller than this.
const MOST_LISTED: usize = 80;

/// How much of some nodes is given to jobs.
#[derive(Default)]
pub struct NodeUse {
    pub nodes: usize,
    /// They take jobs and have none.
    pub idle: usize,
    /// Those that are allocated, and all.
    pub cpus: (u64, u64),
    pub gpus: (u64, u64),
}

impl NodeUse {
    fn of<'a>(nodes: impl IntoIterator<Item = &'a QueueNode>) -> Self {
        let add = |(used, all): (u64, u64), more: [u32; 2]| {
            (used + u64::from(more[0]), all + u64::from(more[1]))
        };
        nodes.into_iter().fold(Self::default(), |sum, node| Self {
            nodes: sum.nodes + 1,
            idle: sum.idle + usize::from(node.takes_jobs() && !node.has_jobs()),
            cpus: add(sum.cpus, [node.cpus_allocated, node.cpus]),
            gpus: add(sum.gpus, [node.gpus_allocated, node.gpus]),
        })
    }
}

/// The first of a list as a table's cells, and how long the whole list is.
pub type FirstCells = (Vec<[String; 5]>, usize);

/// Times in it are as of Slurm's answer, so that they stand still until the next.
pub struct QueueDigest {
    pub all: NodeUse,
    pub partitions: Vec<(String, NodeUse)>,
    pub states: String,
    pub reasons: String,
    pub weights: String,
    /// The most urgent first.
    pub pending: FirstCells,
    /// The first to reach its limit first.
    pub running: FirstCells,
    /// The plans of Kilter's that still have jobs to run.
    pub plans: FirstCells,
}

/// "7 idle, 2 down", the commonest first.
fn tally<'a>(words: impl Iterator<Item = &'a str>) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    words.for_each(|word| *counts.entry(word).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|it| Reverse(it.1));
    Vec::from_iter(counts.iter().map(|(word, number)| format!("{number} {word}"))).join(", ")
}

fn weights(queue: &Queue) -> String {
    let mut nodes = BTreeMap::<_, usize>::new();
    queue.nodes.iter().for_each(|node| *nodes.entry(node.weight).or_default() += 1);
    match nodes.first_key_value() {
        Some((weight, _)) if nodes.len() == 1 => format!("{weight} on every node"),
        _ => some_of(nodes.iter().map(|(it, all)| format!("{it} on {}", count(*all, "node"))), 6),
    }
}

fn listed(jobs: Vec<&Job>, state: impl Fn(&Job) -> String) -> FirstCells {
    let cells = |job: &&Job| {
        let (id, name) = (format!("job {}", job.id), format!("{:.16}", job.name));
        [id, name, job.user.clone(), count(job.cpus as usize, "CPU"), state(job)]
    };
    (jobs.iter().take(MOST_LISTED).map(cells).collect(), jobs.len())
}

fn plans(queue: &Queue) -> FirstCells {
    let mut plans = BTreeMap::<_, Vec<_>>::new();
    for job in &queue.jobs {
        job.plan().into_iter().for_each(|plan| plans.entry(plan).or_default().push(job));
    }
    plans.retain(|_, jobs| jobs.iter().any(|it| !it.state.has_ended()));
    let cells = |(plan, jobs): (&&str, &Vec<&Job>)| {
        let of = |state| jobs.iter().filter(move |it| it.state == state);
        let nodes = BTreeSet::from_iter(of(JobState::Running).flat_map(|it| &it.nodes));
        [
            format!("plan {plan:.8}"),
            jobs[0].user.clone(),
            format!("{} running", count(of(JobState::Running).count(), "job")),
            format!("{} pending", of(JobState::Pending).count()),
            fold(nodes),
        ]
    };
    (plans.iter().take(MOST_LISTED).map(cells).collect(), plans.len())
}

fn reason(job: &Job) -> &str {
    job.reason.as_deref().unwrap_or("None")
}

impl QueueDigest {
    pub fn of(queue: &Queue) -> Self {
        let partitions = queue.partitions().into_iter();
        let mut running = Vec::from_iter(queue.running());
        running.sort_by_key(|job| (job.end.is_none(), job.end));
        let waits = |job: &Job| match job.submitted {
            Some(it) => {
                format!("waits {} ({})", age(queue.time.duration_since(it).as_secs()), reason(job))
            }
            None => format!("waits ({})", reason(job)),
        };
        let runs = |job: &Job| {
            let left = job.end.map(|it| age(it.duration_since(queue.time).as_secs()) + " left");
            format!("{:9} {}", left.as_deref().unwrap_or("no limit"), fold(&job.nodes))
        };
        Self {
            all: NodeUse::of(&queue.nodes),
            partitions: partitions.map(|(name, it)| (name.to_owned(), NodeUse::of(it))).collect(),
            states: tally(queue.nodes.iter().map(|node| -> &str { node.status() })),
            reasons: tally(queue.pending().map(reason)),
            weights: weights(queue),
            pending: listed(queue.pending().collect(), waits),
            running: listed(running, runs),
            plans: plans(queue),
        }
    }
}
