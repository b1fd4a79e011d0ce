//! The queue as a list.

use jiff::Timestamp;

use crate::model::nodeset;
use crate::model::text::age;
use crate::slurm::state::{Job, JobState};

pub const QUEUE_HEADER: [&str; 7] = ["JOB", "NAME", "USER", "STATE", "FOR", "CPUS", "NODES"];

/// A job's line in the list of the queue.
pub fn queue_row(job: &Job, now: Timestamp) -> [String; 7] {
    let since = match job.state {
        JobState::Pending => job.submitted,
        JobState::Running => job.start,
        _ => job.end,
    };
    let place = match (job.reason.as_deref().unwrap_or("None"), &job.pins[..]) {
        _ if job.state != JobState::Pending => nodeset::fold(&job.nodes),
        (reason, []) => format!("({reason})"),
        (reason, pins) => format!("({reason}) {}", nodeset::fold(pins)),
    };
    [
        job.id.to_string(),
        job.name.chars().take(16).collect(),
        job.user.clone(),
        job.state.to_string(),
        since.map_or_else(String::new, |since| age(now.as_second() - since.as_second())),
        job.cpus.to_string(),
        place,
    ]
}
