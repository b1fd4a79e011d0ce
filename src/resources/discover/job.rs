//! A running job's request, which travels at the end of its comment in Slurm.
//!
//! The job's owner writes the comment, so it says only how many nodes are wanted and of what kind.
//! Whose request it is, in which partition and for how long, is what Slurm says of the job.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Broker, RequestDemand, ReservationOwner, StreamEvent};
use crate::resources::Need;
use crate::slurm::state::{Job, JobId, Queue};

const MARK: &str = "kilter-request=";
/// Of one user's jobs, so that no array fills the book. The others are heard as these end.
const OPEN_FOR_A_USER: usize = 16;
/// Slurm refuses a longer comment, unless its site says otherwise.
pub const COMMENT_LIMIT: usize = 1_024;

/// What a job asks for in all, so that reading it twice or missing a change does no harm.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct JobRequest {
    /// Counts the job's requests, so that none is mistaken for served by an earlier one's nodes.
    pub number: u32,
    /// How often the job had been requeued. Its comment outlives a run, and its request does not.
    pub restarts: u32,
    /// Of no nodes once it is released.
    #[serde(flatten)]
    pub demand: RequestDemand,
}

impl JobRequest {
    /// The rest of a comment, and the request at its end.
    pub fn split(comment: &str) -> (&str, Option<Self>) {
        let read = |(rest, text): (_, &str)| {
            let fits = text.len() <= COMMENT_LIMIT;
            Some((str::trim_end(rest), Some(serde_json::from_str(text).ok().filter(|_| fits)?)))
        };
        comment.rsplit_once(MARK).and_then(read).unwrap_or((comment, None))
    }

    pub fn comment(&self, rest: &str) -> serde_json::Result<String> {
        let space = if rest.is_empty() { "" } else { " " };
        Ok(format!("{rest}{space}{MARK}{}", serde_json::to_string(self)?))
    }

    pub fn name(&self, job: &JobId) -> String {
        format!("job-{job}-{}", self.number)
    }

    pub fn is_open(&self, restarts: u32) -> bool {
        self.demand.nodes > 0 && self.restarts == restarts
    }

    /// The open requests of the jobs that run now.
    pub fn all(queue: &Queue) -> impl Iterator<Item = (&Job, Self)> {
        queue.running().filter(|job| !job.ending).filter_map(|job| {
            let request = Self::split(job.comment.as_deref()?).1?;
            request.is_open(job.restarts).then_some((job, request))
        })
    }
}

impl Broker {
    /// Opens, changes and releases the jobs' requests, as the queue has them.
    pub fn follow_jobs(&mut self, queue: &Queue) {
        let (mut asked, mut counts) = (BTreeSet::new(), BTreeMap::<&str, usize>::new());
        let mut all = Vec::from_iter(JobRequest::all(queue));
        all.sort_by_cached_key(|(job, request)| {
            !self.requests.contains_key(&request.name(&job.id))
        });
        for (job, request) in all {
            let count = counts.entry(&job.user).or_default();
            if *count == OPEN_FOR_A_USER {
                continue;
            }
            *count += 1;
            let name = request.name(&job.id);
            // A reservation must not lead into a partition that the job's owner is kept out of.
            let partition = job.partitions.first().and_then(|it| Need::new("partition", it).ok());
            let mut demand = request.demand;
            demand.needs.extend(partition);
            let Ok(demand) = RequestDemand::default().with(demand) else { continue };
            let owner = ReservationOwner {
                user: Some(job.user.clone()),
                account: Some(job.account.clone()).filter(|it| !it.is_empty()),
                job: Some(job.id.clone()),
            };
            let known = self.requests.get(&name);
            if known.is_some_and(|it| it.owner.job.is_none()) {
                // An admin's request of that name is not the job's to take over.
                continue;
            }
            if known.is_none_or(|it| (&it.demand, &it.owner) != (&demand, &owner)) {
                // With too many open, it is tried again at the next look.
                _ = self.put(name.clone(), demand, owner);
            }
            asked.insert(name);
        }
        let ended = self.requests.iter().filter(|(name, it)| {
            let job = it.owner.job.as_ref();
            job.is_some_and(|job| !asked.contains(*name) && !queue.is_unsure_of(job))
        });
        for name in Vec::from_iter(ended.map(|(name, _)| name.clone())) {
            self.release(&name);
        }
    }

    /// The job whose request an event is about. Only that job changes it.
    pub(super) fn job_behind(&self, event: &StreamEvent) -> Option<&JobId> {
        let (StreamEvent::Grow(name, _) | StreamEvent::Release(name)) = event else { return None };
        self.requests.get(name)?.owner.job.as_ref()
    }
}
