//! Submitting jobs that wait for one another: all are submitted held, and released together.

use std::collections::BTreeSet;

use super::{Awaited, Draft, DraftError, SlurmAction};
use crate::slurm::state::{Dependency, Submission};

/// A job, with the jobs that it must wait for.
#[derive(Clone, Debug)]
pub struct JobToSubmit {
    /// Becomes its step's id, by which `ops::slurm::submitted` reports on it. Unique in the plan.
    pub id: String,
    pub job: Submission,
    /// It starts once one job of each list has succeeded, and is cancelled if none of a list can.
    pub needs: Vec<Vec<Awaited>>,
    /// It starts once these have ended, well or not.
    pub follows: Vec<Awaited>,
}

impl JobToSubmit {
    pub fn new(id: String, job: Submission) -> Self {
        Self { id, job, needs: Vec::new(), follows: Vec::new() }
    }
}

impl Draft<'_> {
    /// Releases all of these, or if one is refused cancels all. A task comes after those it awaits.
    pub fn submit(&mut self, tasks: Vec<JobToSubmit>) -> Result<(), DraftError> {
        let first = self.steps.len();
        for JobToSubmit { id, job, needs, follows } in tasks {
            let waits = match &needs[..] {
                [copies] if copies.len() > 1 && follows.is_empty() => {
                    Dependency::Any(copies.clone())
                }
                _ => {
                    let each = needs.into_iter().map(|copies| self.one_of(copies, &job));
                    Dependency::All { succeeded: each.collect::<Result<_, _>>()?, ended: follows }
                }
            };
            self.hold(id, job, waits)?;
        }
        let held: Vec<_> = self.steps[first..].iter().map(|step| step.id.clone()).collect();
        if held.is_empty() {
            return Ok(());
        }
        self.push(self.next_id(), "release".to_owned(), SlurmAction::Release {}, held)
    }

    /// Slurm cannot wait for (A or B) and C, so a job that does nothing stands for (A or B).
    fn one_of(&mut self, copies: Vec<Awaited>, next: &Submission) -> Result<Awaited, DraftError> {
        if let [only] = &copies[..] {
            return Ok(only.clone());
        }
        let (user, account) = (next.user.clone(), next.account.clone());
        let script = "#!/bin/sh\n#SBATCH --output=/dev/null\n".to_owned();
        let join = Submission {
            partition: next.partition.clone(),
            // Where the next job has to find room anyway.
            nodes: next.nodes.iter().take(1).cloned().collect(),
            among: next.among.clone(),
            memory_mb: Some(64),
            limit_minutes: Some(1),
            expected_seconds: Some(0),
            ..Submission::new("join".to_owned(), user, account, script)
        };
        let id = self.next_id();
        self.hold(id.clone(), join, Dependency::Any(copies))?;
        Ok(Awaited::Step(id))
    }

    fn hold(
        &mut self,
        id: String,
        mut job: Submission,
        waits: Dependency<Awaited>,
    ) -> Result<(), DraftError> {
        job.nodes.sort();
        job.nodes.dedup();
        job.partition = job.partition.take().or_else(|| self.partition_for(&job));
        let steps = waits.jobs().filter_map(|awaited| match awaited {
            Awaited::Step(id) => Some(id.clone()),
            Awaited::Job(_) => None,
        });
        let after = steps.collect::<BTreeSet<_>>().into_iter().collect();
        let subject = format!("submit {} as {}", job.name, job.user);
        self.push(id, subject, SlurmAction::Submit { job: Box::new(job), waits }, after)
    }

    /// A partition that has all the job's nodes, if the default one has not.
    fn partition_for(&self, job: &Submission) -> Option<crate::slurm::state::Word> {
        let nodes: Vec<_> = job.nodes.iter().filter_map(|name| self.queue.node(name)).collect();
        let has_all =
            |partition: &&_| nodes.iter().all(|node| node.partitions.contains(*partition));
        if self.queue.default_partition.iter().any(|default| has_all(&default)) {
            return None;
        }
        nodes.first()?.partitions.iter().find(has_all)?.parse().ok()
    }
}
