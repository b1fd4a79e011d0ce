//! One simulated job, and the accounts' limits on CPUs.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::book::OrderBook;
use super::{SimulatedSlurm, crowd, people};
use crate::demo::load::NODES_A_JOB;
use crate::slurm::SlurmError;
use crate::slurm::inquiry::{CapOwner, JobLimits, JobRecord, JobRecords, SlurmCap};
use crate::slurm::state::{Accounts, Dependency, Holder, Job, JobId, JobState};

impl SimulatedSlurm {
    pub(super) fn records_at(&self, id: &JobId, now: Timestamp) -> Result<JobRecords, SlurmError> {
        let book = self.open()?;
        let booked = book.jobs.iter().find(|it| it.job.id == *id);
        let queued = self.queue_at(now)?.jobs.into_iter().find(|job| job.id == *id);
        let job = queued.or(booked.map(|it| it.at(now.as_second()))).or_else(|| self.gone(id, now));
        let mut job = job.map(JobRecord::from);
        if let Some((wait, booked)) = job.as_mut().and_then(|it| it.wait.as_mut()).zip(booked) {
            wait.dependency = Some(as_shown(&booked.waits)).filter(|it| !it.is_empty());
        }
        Ok(JobRecords { parts: Vec::from_iter(job), unaccounted: None })
    }

    /// Someone else's job that has ended, for as long as its id is not used again.
    fn gone(&self, id: &JobId, now: Timestamp) -> Option<Job> {
        let first = crowd::place_of(id)? / NODES_A_JOB * NODES_A_JOB;
        let group = self.by_place.get(first..self.by_place.len().min(first + NODES_A_JOB))?;
        let turn = crate::demo::load::turn(first, now);
        let earlier = (1..crowd::TURNS_NUMBERED)
            .map(|turns| now - SignedDuration::from_secs(turns * (turn.end - turn.start)));
        let job = earlier.flat_map(|time| crowd::running(group, time)).find(|it| it.id == *id)?;
        Some(Job { state: JobState::Completed, ..job })
    }

    pub(super) fn limits_at(
        &self,
        job: &JobRecord,
        now: Timestamp,
    ) -> Result<JobLimits, SlurmError> {
        let mut caps = cpu_caps(&accounts(&self.open()?), &self.queue_at(now)?.jobs);
        Ok(JobLimits {
            caps: caps.remove(&job.account).unwrap_or_default(),
            ..JobLimits::default()
        })
    }
}

/// As squeue shows it, one job at a time.
fn as_shown(waits: &Dependency) -> String {
    let each =
        |kind: &str, jobs: &[JobId]| Vec::from_iter(jobs.iter().map(|it| format!("{kind}:{it}")));
    match waits {
        Dependency::All { succeeded, ended } => {
            [each("afterok", succeeded), each("afterany", ended)].concat().join(",")
        }
        Dependency::Any(jobs) => each("afterok", jobs).join("?"),
    }
}

pub fn accounts(book: &OrderBook) -> Accounts {
    let mut accounts = people::accounts();
    book.associations.iter().cloned().for_each(|(holder, to)| accounts.set(holder, to));
    accounts
}

/// Other people's waiting jobs say so if an account above them has no room for their CPUs.
pub fn mark_limited(jobs: &mut [Job], book: &OrderBook) {
    if book.associations.is_empty() {
        return;
    }
    let caps = cpu_caps(&accounts(book), jobs);
    for job in jobs.iter_mut().filter(|job| job.reason.as_deref() == Some("Priority")) {
        let is_full = |cap: &SlurmCap| cap.used.unwrap_or(0.0) + f64::from(job.cpus) > cap.limit;
        if caps.get(&job.account).into_iter().flatten().any(is_full) {
            job.reason = Some("AssocGrpCpuLimit".to_owned());
        }
    }
}

/// For each account that has a job, the limits on CPUs from it upwards.
fn cpu_caps(accounts: &Accounts, jobs: &[Job]) -> BTreeMap<String, Vec<SlurmCap>> {
    let upwards = |name: &str| {
        let find = |name| accounts.associations.get_key_value(&Holder::account(name));
        let chain = std::iter::successors(name.parse().ok().and_then(find), move |(_, it)| {
            find(it.parent.clone()?)
        });
        chain.take(accounts.associations.len())
    };
    let mut used = BTreeMap::<_, f64>::new();
    for job in jobs.iter().filter(|job| job.state.holds_nodes()) {
        upwards(&job.account).for_each(|it| *used.entry(it.0).or_default() += f64::from(job.cpus));
    }
    let caps_over = |name: &str| {
        let caps = upwards(name).filter_map(|(holder, it)| {
            Some(SlurmCap {
                owner: CapOwner::Account(holder.account.to_string()),
                setting: "GrpTRES".to_owned(),
                resource: "cpu".to_owned(),
                limit: *it.caps().get(&("GrpTRES", "cpu"))? as f64,
                used: Some(used.get(holder).copied().unwrap_or(0.0)),
            })
        });
        caps.collect()
    };
    let mut caps = BTreeMap::new();
    for job in jobs {
        caps.entry(job.account.clone()).or_insert_with(|| caps_over(&job.account));
    }
    caps
}
