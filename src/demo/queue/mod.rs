//! The simulated Slurm. What plans tell it is kept in the state folder; the rest follows the clock.

mod book;
mod crowd;
mod inquiry;
mod people;
#[cfg(test)]
mod tests;
mod waits;

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use jiff::Timestamp;

use super::DemoRoom;
use super::faults::PlantedFault;
use super::hardware::SOCKETS;
use super::layout::DemoMachine;
use crate::model::lock;
use crate::slurm::inquiry::{JobLimits, JobRecord, JobRecords};
use crate::slurm::state::{
    Accounts, FinishedFilter, FinishedJob, Job, JobId, NodeState, Order, Queue, QueueNode,
};
use crate::slurm::{Slurm, SlurmError, SlurmReply};
use crate::transport::Permit;
use book::{Machines, OrderBook, VERSION};

/// Slurm's MinJobAge.
const LINGER_SECONDS: i64 = 300;

/// A controller that answers from the clock and from what plans have told it.
pub struct SimulatedSlurm {
    machines: Machines,
    by_place: Vec<Arc<DemoMachine>>,
    path: PathBuf,
}

impl DemoRoom {
    pub fn slurm(&self, state: &Path) -> SimulatedSlurm {
        let mut by_place: Vec<_> = self.machines.values().cloned().collect();
        by_place.sort_by_key(|machine| machine.place);
        let slurm = SimulatedSlurm {
            machines: self.machines.clone(),
            by_place,
            path: state.join("slurm.json"),
        };
        // The nodes feel what was booked. Whoever asks for the queue hears of a damaged book.
        drop(slurm.open());
        slurm
    }
}

impl SimulatedSlurm {
    fn trouble(&self, cause: impl std::fmt::Display) -> SlurmError {
        let path = self.path.display();
        SlurmError::Failed(format!(
            "cannot use the simulated queue: {cause}; delete {path} to start afresh"
        ))
    }

    fn open(&self) -> Result<OrderBook, SlurmError> {
        #[derive(serde::Deserialize)]
        struct Head {
            version: u32,
        }
        let book = match fs::read(&self.path) {
            Ok(bytes)
                if serde_json::from_slice(&bytes)
                    .is_ok_and(|head: Head| head.version > VERSION) =>
            {
                return Err(self.trouble("a newer Kilter wrote it"));
            }
            Ok(bytes) => serde_json::from_slice(&bytes).map_err(|error| self.trouble(error))?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => OrderBook::default(),
            Err(error) => return Err(self.trouble(error)),
        };
        self.publish(&book);
        Ok(book)
    }

    fn publish(&self, book: &OrderBook) {
        let mut bookings = book.bookings(&self.machines);
        for machine in &self.by_place {
            *lock(&machine.bookings) = bookings.remove(&machine.name).unwrap_or_default();
        }
    }

    fn take(&self, order: &Order, now: Timestamp) -> Result<Option<JobId>, SlurmError> {
        let folder = self.path.parent().unwrap_or(&self.path);
        let turn = crate::model::file::private_folder(folder).and_then(|()| File::open(folder));
        let _turn =
            turn.and_then(|it| it.lock().map(|()| it)).map_err(|error| self.trouble(error))?;
        let mut book = self.open()?;
        let waiting = crowd::waiting(&self.by_place, now);
        let answer = book.take(order, &self.machines, &waiting, now).map_err(SlurmError::Failed)?;
        book.version = VERSION;
        let save =
            || crate::model::file::replace_input(&self.path, 0o600, &serde_json::to_vec(&book)?);
        save().map_err(|error| self.trouble(error))?;
        self.publish(&book);
        Ok(answer)
    }

    fn queue_at(&self, time: Timestamp) -> Result<Queue, SlurmError> {
        let (book, now) = (self.open()?, time.as_second());
        let booked: BTreeSet<_> = book.jobs.iter().map(|booked| &booked.job.id).collect();
        let recent =
            book.jobs.iter().filter(|it| it.end().is_none_or(|end| end > now - LINGER_SECONDS));
        let mut jobs = crowd::running(&self.by_place, time);
        jobs.extend(recent.map(|booked| booked.at(now)));
        jobs.extend(
            crowd::waiting(&self.by_place, time)
                .into_iter()
                .filter(|job| !booked.contains(&job.id)),
        );
        inquiry::mark_limited(&mut jobs, &book);
        let reservations = book.reservations.iter().filter(|it| it.end > time).cloned().collect();
        let default_partition = self.by_place.first().map(|machine| machine.role.into());
        let mut queue = Queue { time, jobs, reservations, default_partition, ..Queue::default() };
        let by_node = queue.jobs_by_node();
        let node = |machine: &Arc<DemoMachine>| {
            node(machine, by_node.get(&machine.name).map_or(&[], Vec::as_slice), &book, time)
        };
        queue.nodes = self.machines.values().map(node).collect();
        Ok(queue)
    }

    fn finished_by(
        &self,
        which: &FinishedFilter,
        time: Timestamp,
    ) -> Result<Vec<FinishedJob>, SlurmError> {
        let (mut past, book) = match which {
            FinishedFilter::Named { name, days } => {
                (crowd::past(&self.by_place, name, *days, time), self.open()?)
            }
            FinishedFilter::OfUser { .. } | FinishedFilter::Jobs(_) => (Vec::new(), self.open()?),
        };
        let asked = |job: &Job| match which {
            FinishedFilter::Named { name, .. } => job.name == *name,
            FinishedFilter::OfUser { user, names, .. } => {
                job.user == **user && names.contains(&job.name)
            }
            FinishedFilter::Jobs(ids) => ids.contains(&job.id),
        };
        let jobs = book.jobs.iter().map(|booked| booked.at(time.as_second()));
        past.extend(jobs.filter(|job| job.state.has_ended() && asked(job)).map(|job| {
            let Job { id, name, user, account, state, nodes, cpus, memory_mb, start, end, .. } =
                job;
            let (cpu_seconds, peak_memory_mb, io_mb) = (None, None, None);
            FinishedJob {
                id,
                name,
                user,
                account,
                state,
                nodes,
                cpus,
                memory_mb,
                start,
                end,
                cpu_seconds,
                peak_memory_mb,
                io_mb,
            }
        }));
        Ok(past)
    }
}

fn node(machine: &DemoMachine, jobs: &[&Job], book: &OrderBook, now: Timestamp) -> QueueNode {
    let (name, model, down) = (&machine.name, machine.model, machine.has(PlantedFault::Down));
    let drained = book.drained.get(name).map(|(_, reason)| reason.clone());
    let mut reservations = book.reservations.iter().filter(|it| (it.start..it.end).contains(&now));
    QueueNode {
        state: match jobs {
            _ if down => NodeState::Down,
            [] => NodeState::Idle,
            _ => NodeState::Busy,
        },
        drained: drained.is_some(),
        reserved: reservations.any(|reservation| reservation.nodes.contains(name)),
        reason: drained.or(down.then(|| "Not responding".to_owned())),
        weight: book.weights.get(name).copied().unwrap_or(1),
        cpus: model.cpus() as u32,
        cpus_allocated: jobs.iter().map(|job| job.cpus_per_node()).sum(),
        sockets: SOCKETS as u32,
        cores_per_socket: model.cores as u32,
        threads_per_core: 1,
        memory_mb: model.memory_kb / 1024,
        memory_allocated_mb: jobs.iter().map(|job| job.memory_per_node_mb()).sum(),
        gpus: model.gpus as u32,
        gpus_allocated: jobs.iter().map(|job| job.gpus_per_node()).sum(),
        partitions: vec![machine.role.into()],
        features: model.product.rsplit(' ').take(1).map(|it| it.to_lowercase().into()).collect(),
        gres: (model.gpus > 0).then(|| "gpu".into()).into_iter().collect(),
        ..QueueNode::unknown(name.clone())
    }
}

impl Slurm for SimulatedSlurm {
    fn address(&self) -> SlurmReply<'_, String> {
        Box::pin(async { Ok("the simulated queue".to_owned()) })
    }

    fn queue(&self) -> SlurmReply<'_, Queue> {
        Box::pin(async { self.queue_at(Timestamp::now()) })
    }

    fn accounts(&self) -> SlurmReply<'_, Accounts> {
        Box::pin(async { Ok(inquiry::accounts(&self.open()?)) })
    }

    fn finished<'a>(&'a self, which: &'a FinishedFilter) -> SlurmReply<'a, Vec<FinishedJob>> {
        Box::pin(async { self.finished_by(which, Timestamp::now()) })
    }

    fn job<'a>(&'a self, id: &'a JobId) -> SlurmReply<'a, JobRecords> {
        Box::pin(async { self.records_at(id, Timestamp::now()) })
    }

    fn limits<'a>(&'a self, job: &'a JobRecord) -> SlurmReply<'a, JobLimits> {
        Box::pin(async { self.limits_at(job, Timestamp::now()) })
    }

    fn order<'a>(&'a self, _: Permit, order: &'a Order) -> SlurmReply<'a, Option<JobId>> {
        Box::pin(async { self.take(order, Timestamp::now()) })
    }
}
