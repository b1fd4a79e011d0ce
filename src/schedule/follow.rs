//! A submitted workflow against its plan, and what is left of it.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Arc;

use super::chart::{Bar, BarKind, Chart};
use super::submit::{Underway, Unsubmittable};
use super::workflow::Edge;
use super::{Workflow, duration, fleet};
use crate::model::text::some_of;
use crate::model::{NodeName, nodeset};
use crate::slurm::state::{HeldBy, JobId, JobState, Queue};

/// One copy of a task. Times are seconds since the workflow was first submitted.
#[derive(Clone, Debug)]
pub struct TaskJob {
    pub task: String,
    /// Where it is planned, until it starts.
    pub node: NodeName,
    /// The nodes of which Slurm may choose. None, if it is pinned.
    pub among: Arc<[NodeName]>,
    pub deadline: Option<f64>,
    pub job: JobId,
    /// Unknown once Slurm has forgotten it.
    pub state: Option<JobState>,
    pub planned: Range<f64>,
    pub start: Option<f64>,
    pub end: Option<f64>,
}

/// All of a workflow's jobs, over its first run and those that took over from it.
#[derive(Clone, Debug)]
pub struct WorkflowProgress {
    /// The latest run of the workflow.
    pub run: String,
    pub now: f64,
    pub jobs: Vec<TaskJob>,
    /// The nodes that take no work now.
    pub lost: BTreeSet<NodeName>,
    pub queue: Arc<Queue>,
}

/// How a task stands, by its best copy; from worst to best.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TaskStatus {
    Cancelled,
    Failed,
    /// Waits for a lost node.
    Stranded,
    Waiting,
    Unknown,
    Running,
    Done,
}

impl TaskStatus {
    pub fn word(self) -> &'static str {
        ["cancelled", "failed", "stranded", "waiting", "unknown", "running", "done"][self as usize]
    }
}

/// The tasks that must still be started, as a workflow that begins now.
#[derive(Clone, Debug)]
pub struct Rest {
    pub run: String,
    pub workflow: Workflow,
    pub underway: Underway,
    /// The waiting jobs that it replaces, last first.
    pub replaced: Vec<JobId>,
}

impl WorkflowProgress {
    pub fn standing(&self, job: &TaskJob) -> TaskStatus {
        let mut nodes = job.among.iter().chain([&job.node]);
        let is_stuck = nodes.all(|node| self.lost.contains(node));
        match job.state {
            None => TaskStatus::Unknown,
            Some(JobState::Completed) => TaskStatus::Done,
            // Until Slurm gives its node up, it may well be running still.
            Some(JobState::Running) => TaskStatus::Running,
            Some(JobState::Pending) if is_stuck => TaskStatus::Stranded,
            Some(JobState::Pending) => TaskStatus::Waiting,
            Some(JobState::NodeFailed) => TaskStatus::Stranded,
            Some(JobState::Failed) => TaskStatus::Failed,
            Some(JobState::Cancelled) => TaskStatus::Cancelled,
        }
    }

    pub fn tasks(&self) -> BTreeMap<&str, TaskStatus> {
        let mut tasks = BTreeMap::new();
        for job in &self.jobs {
            let best = tasks.entry(&*job.task).or_insert(TaskStatus::Cancelled);
            *best = self.standing(job).max(*best);
        }
        tasks
    }

    /// The nodes that hold the run up. A spare copy does not: one of the others will do.
    pub fn stranded_on(&self) -> BTreeSet<&NodeName> {
        let tasks = self.tasks();
        let holds_up = |job: &&TaskJob| {
            self.standing(job) == TaskStatus::Stranded && tasks[&*job.task] <= TaskStatus::Waiting
        };
        self.jobs.iter().filter(holds_up).map(|job| &job.node).collect()
    }

    /// The tasks that ended after their deadlines, or are past them and not done.
    pub fn missed(&self) -> BTreeSet<&str> {
        let is_in_time = |job: &&TaskJob| match (job.state, job.deadline) {
            (Some(JobState::Completed), Some(by)) => job.end.is_none_or(|end| end <= by),
            // What Slurm has forgotten is unknown, not late.
            (Some(_), Some(by)) => self.now <= by,
            _ => true,
        };
        let (good, late): (Vec<_>, Vec<_>) = self.jobs.iter().partition(is_in_time);
        let good: BTreeSet<_> = good.into_iter().map(|job| &*job.task).collect();
        late.into_iter().map(|job| &*job.task).filter(|task| !good.contains(task)).collect()
    }

    pub fn needs_a_new_plan(&self) -> bool {
        !self.stranded_on().is_empty()
            || self.tasks().values().any(|&task| task <= TaskStatus::Failed)
    }

    /// How far behind the plan the latest job to start was.
    pub fn lateness(&self) -> Option<f64> {
        let started = self.jobs.iter().filter_map(|job| Some((job.start?, job.planned.start)));
        started.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(start, planned)| start - planned)
    }

    pub fn summary(&self) -> Vec<String> {
        let mut tally = BTreeMap::new();
        self.tasks().into_values().for_each(|task| *tally.entry(task).or_insert(0) += 1);
        let tally: Vec<_> =
            tally.iter().rev().map(|(task, number)| format!("{number} {}", task.word())).collect();
        let mut lines = vec![format!("run       {}: {}", self.run, tally.join(", "))];
        lines.extend(self.lateness().map(|late| {
            let side = if late < 0.0 { "ahead of" } else { "behind" };
            format!("pace      the latest start was {} {side} the plan", duration(late.abs()))
        }));
        let missed = self.missed();
        if !missed.is_empty() {
            lines.push(format!("missed    the deadline of {}", some_of(missed, 5)));
        }
        let lost = self.stranded_on();
        if !lost.is_empty() {
            lines.push(format!("lost      {}; the rest needs a new plan", nodeset::fold(lost)));
        }
        lines
    }

    /// Each node's plan, over what it has really done.
    pub fn chart(&self, name: &str) -> Chart {
        let (mut nodes, missed) = (BTreeMap::<_, [Vec<Bar>; 2]>::new(), self.missed());
        for job in &self.jobs {
            let [planned, real] = nodes.entry(&job.node).or_default();
            let standing = self.standing(job);
            let late = if missed.contains(&*job.task) { ", past its deadline" } else { "" };
            let detail = format!("job {}, {}{late}", job.job, standing.word());
            let mark = match standing {
                TaskStatus::Done => BarKind::Done,
                TaskStatus::Running => BarKind::Running,
                TaskStatus::Waiting | TaskStatus::Unknown => BarKind::Planned,
                _ => BarKind::Failed,
            };
            let bar = |start, finish, mark| Bar {
                label: job.task.clone(),
                start,
                finish,
                mark,
                detail: detail.clone(),
            };
            planned.push(bar(
                job.planned.start,
                job.planned.end,
                if mark == BarKind::Failed { mark } else { BarKind::Planned },
            ));
            real.extend(
                job.start.map(|start| bar(start, job.end.unwrap_or(self.now).max(start), mark)),
            );
        }
        let lanes = nodes.into_iter().flat_map(|(node, [planned, real])| {
            [(format!("{node} plan"), planned), (format!("{node} ran"), real)]
        });
        // Planned lengths were rounded up to seconds, which is no overlap.
        Chart::new(format!("{name}, run {}", self.run), lanes, 1.1)
    }

    /// What is done or running is left alone; all else, failed tasks included, is to be planned again.
    /// Results are taken to be on a shared file system, and so to outlive their nodes.
    pub fn rest(&self, whole: &Workflow) -> Result<Rest, Unsubmittable> {
        let tasks = self.tasks();
        let names: BTreeSet<_> = whole.tasks.iter().map(|task| &*task.name).collect();
        // A Snakefile that is read again no longer lists what is done.
        let mut undone = tasks.iter().filter(|it| *it.1 != TaskStatus::Done).map(|it| it.0);
        if let Some(name) = undone.find(|name| !names.contains(*name)) {
            return Err(Unsubmittable(format!(
                "run {} has a task `{name}`, which this workflow lacks",
                self.run
            )));
        }
        if let Some((name, _)) = tasks.iter().find(|(_, task)| **task == TaskStatus::Unknown) {
            return Err(Unsubmittable(format!(
                "Slurm has forgotten how `{name}` ended, so it might be run twice; submit what is left as a new workflow"
            )));
        }
        let mut workflow = Workflow { tasks: Vec::new(), edges: Vec::new(), ..whole.clone() };
        let mut places = Vec::new();
        for task in &whole.tasks {
            // One that was never submitted was refused, or its plan stopped short.
            let is_left = tasks.get(&*task.name).is_none_or(|&it| it < TaskStatus::Running);
            places.push(is_left.then_some(workflow.tasks.len()));
            workflow.tasks.extend(is_left.then(|| task.clone()));
        }
        if workflow.tasks.is_empty() {
            return Err(Unsubmittable(
                "every task is done or running: nothing is left to plan".to_owned(),
            ));
        }
        for task in &mut workflow.tasks {
            task.not_before = (task.not_before - self.now).max(0.0);
            task.demands.deadline = task.demands.deadline.map(|it| (it - self.now).max(0.0));
        }

        let running: Vec<_> =
            self.jobs.iter().filter(|job| job.state == Some(JobState::Running)).collect();
        let left = |job: &TaskJob| {
            (job.start.unwrap_or(self.now) + job.planned.end - job.planned.start - self.now)
                .max(0.0)
        };
        let mut underway = Underway::default();
        for &Edge { from, to, data } in &whole.edges {
            let parent = &*whole.tasks[from].name;
            match (places[from], places[to]) {
                (Some(from), Some(to)) => workflow.edges.push(Edge { from, to, data }),
                (None, Some(to)) if tasks.get(parent) == Some(&TaskStatus::Running) => {
                    let copies = || running.iter().filter(|job| job.task == parent);
                    let soonest = copies().map(|job| left(job)).fold(f64::INFINITY, f64::min);
                    underway.not_before.entry(to).or_insert(workflow.tasks[to].not_before);
                    workflow.tasks[to].not_before = workflow.tasks[to].not_before.max(soonest);
                    underway
                        .inputs
                        .entry(to)
                        .or_default()
                        .push(copies().map(|job| job.job.clone()).collect());
                }
                _ => {}
            }
        }
        running.iter().for_each(|job| {
            underway.occupants.entry(job.node.to_string()).or_default().push(job.job.clone())
        });
        // The run's own jobs count by their planned ends, and other people's by their limits.
        let ends: BTreeMap<_, _> = running.iter().map(|job| (&job.job, left(job))).collect();
        let mut held = fleet::held_spans(&self.queue);
        for machine in &mut workflow.machines {
            let takes_turns = !machine.is_whole_node();
            let own = running.iter().filter(|job| takes_turns && *job.node == machine.name);
            let free_at = (machine.free_at - self.now).max(0.0);
            machine.free_at = own.map(|job| left(job)).fold(free_at, f64::max);
            let Some(node) = &mut machine.node else { continue };
            node.held = held.remove(&*machine.name).unwrap_or_default();
            for span in &mut node.held {
                if let HeldBy::Job(id) = &span.by {
                    span.end = ends.get(id).copied().unwrap_or(span.end);
                }
            }
        }
        workflow.keep_machines(|machine| self.lost.iter().all(|node| **node != machine.name));
        let waiting = self.jobs.iter().rev().filter(|job| job.state == Some(JobState::Pending));
        Ok(Rest {
            run: self.run.clone(),
            workflow,
            underway,
            replaced: waiting.map(|job| job.job.clone()).collect(),
        })
    }
}
