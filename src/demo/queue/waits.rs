//! When the simulated jobs' dependencies are met.

use std::collections::BTreeMap;

use crate::slurm::state::{Dependency, JobId};

/// An array ends with the last of its tasks, and succeeds if they all do.
pub fn note_end(
    ends: &mut BTreeMap<JobId, Option<(i64, bool)>>,
    id: &JobId,
    end: Option<(i64, bool)>,
) {
    ends.insert(id.clone(), end);
    let whole = ends.entry(id.whole()).or_insert(end);
    *whole = whole.zip(end).map(|(a, b)| (a.0.max(b.0), a.1 && b.1));
}

/// A dependency that can no longer be met.
pub struct Never;

/// When a dependency is met, if that is known yet. As in Slurm, an unknown job is not waited for.
pub fn ready(
    waits: &Dependency,
    ends: &BTreeMap<JobId, Option<(i64, bool)>>,
) -> Result<Option<i64>, Never> {
    let end = |id: &JobId| ends.get(id).copied().unwrap_or(Some((0, true)));
    let failed = |id: &JobId| end(id).is_some_and(|(_, well)| !well);
    match waits {
        Dependency::All { succeeded, .. } if succeeded.iter().any(failed) => Err(Never),
        Dependency::All { .. } => {
            Ok(waits.jobs().try_fold(0, |last, id| Some(end(id)?.0.max(last))))
        }
        Dependency::Any(jobs) if jobs.iter().all(failed) => Err(Never),
        Dependency::Any(jobs) => {
            Ok(jobs.iter().filter(|id| !failed(id)).filter_map(|id| Some(end(id)?.0)).min())
        }
    }
}
