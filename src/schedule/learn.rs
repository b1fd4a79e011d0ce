//! Task times from what earlier runs took.

use rustc_hash::FxHashMap;

use super::{Workflow, duration};
use crate::model::text::{count, some_of};
use crate::slurm::state::{FinishedJob, JobState};

/// Of each task, the latest.
const RUNS: usize = 5;
/// Accounting keeps whole seconds, so a job of none took about this long.
const LEAST_SECONDS: f64 = 0.5;
/// A time that moves by more than this factor may be another program's, and is named.
const SURPRISE: f64 = 4.0;

/// Gives each task that has `work` the median of its latest good runs, at speed 1. `past` has
/// jobs with the names of their tasks. Says how many have learned, and which took far more or less.
pub fn learn(workflow: &mut Workflow, mut past: Vec<(String, FinishedJob)>) -> Option<String> {
    past.retain(|(_, job)| job.state == JobState::Completed);
    past.sort_by_key(|(_, job)| std::cmp::Reverse(job.end));
    let speeds: FxHashMap<_, _> =
        workflow.machines.iter().map(|it| (&*it.name, it.speed)).collect();
    let mut works = FxHashMap::<&str, Vec<f64>>::default();
    for (task, job) in &past {
        let (Some(start), Some(end), [node]) = (job.start, job.end, &job.nodes[..]) else {
            continue;
        };
        let seconds = end.duration_since(start).as_secs_f64().max(LEAST_SECONDS);
        works.entry(task).or_default().push(seconds * speeds.get(&**node).unwrap_or(&1.0));
    }
    let (mut learned, mut surprises) = (0, Vec::new());
    for task in workflow.tasks.iter_mut().filter(|task| task.times.is_none()) {
        let own = works.get(&*task.name).into_iter().flatten().take(RUNS);
        if let Some(work) = crate::model::median(own.copied()) {
            if work.max(task.work) > SURPRISE * work.min(task.work).max(LEAST_SECONDS) {
                let (took, stated) = (duration(work), duration(task.work));
                surprises.push(format!("{} took {took}, not {stated}", task.name));
            }
            (task.work, learned) = (work, learned + 1);
        }
    }
    let all = count(workflow.tasks.len(), "task");
    let note = format!(
        "times     {learned} of {all} learned from earlier runs; {}",
        some_of(surprises, 3)
    );
    (learned > 0).then(|| note.trim_end_matches("; ").to_owned())
}
