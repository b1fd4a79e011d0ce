//! What plans have told the simulated controller, and when their jobs run as a result.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::crowd;
use super::waits::{Never, note_end, ready};
use crate::demo::faults::PlantedFault;
use crate::demo::layout::DemoMachine;
use crate::demo::load::{self, Bookings};
use crate::model::NodeName;
use crate::slurm::state::{
    Association, Dependency, Holder, Job, JobId, JobState, Order, Reservation, Submission,
};

pub const VERSION: u32 = 1;
const FIRST_ID: u32 = 5_001;
/// Of a submitted job that does not say.
const USUAL_SECONDS: i64 = 120;
/// A pinned job starts after this long, which leaves time to try its undo.
const PIN_SECONDS: i64 = 60;

/// The simulated machines, by name.
pub type Machines = BTreeMap<NodeName, Arc<DemoMachine>>;

/// Times are in seconds since 1970.
#[derive(Default, Serialize, Deserialize)]
pub struct OrderBook {
    pub version: u32,
    pub drained: BTreeMap<NodeName, (i64, String)>,
    /// Each node's latest drain that is over.
    lifted: BTreeMap<NodeName, Range<i64>>,
    pub weights: BTreeMap<NodeName, u32>,
    /// In order of arrival, so each comes after those that it waits for.
    pub jobs: Vec<Booked>,
    pub reservations: Vec<Reservation>,
    /// Where the accounts differ from the first ones.
    pub associations: Vec<(Holder, Option<Association>)>,
    submissions: u32,
}

/// A job that a plan submitted, and what has become of it.
#[derive(Serialize, Deserialize)]
pub struct Booked {
    /// As it waits, but for `nodes`.
    pub job: Job,
    pub waits: Dependency,
    seconds: i64,
    /// From when it may start. Unset while it is held.
    released: Option<i64>,
    run: Option<Range<i64>>,
    cancelled: Option<i64>,
    /// It runs on the first of these that has room soonest.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    among: Vec<NodeName>,
    #[serde(default)]
    begin: i64,
}

impl Booked {
    fn new(job: Job, seconds: i64) -> Self {
        let waits = Dependency::All { succeeded: Vec::new(), ended: Vec::new() };
        Self {
            job,
            waits,
            seconds,
            released: None,
            run: None,
            cancelled: None,
            among: Vec::new(),
            begin: 0,
        }
    }

    pub fn end(&self) -> Option<i64> {
        self.cancelled.or(self.run.as_ref().map(|run| run.end))
    }

    pub fn at(&self, now: i64) -> Job {
        let run = self.run.as_ref().filter(|run| run.start <= now);
        let state = match self.end().filter(|&end| end <= now) {
            Some(_) if self.cancelled.is_some() => JobState::Cancelled,
            Some(_) => JobState::Completed,
            None if run.is_some() => JobState::Running,
            None => JobState::Pending,
        };
        let reason = match self.released {
            None if self.job.reason.is_some() => self.job.reason.as_deref().unwrap_or_default(),
            None => "JobHeldUser",
            _ if self.begin > now => "BeginTime",
            _ if self.waits.jobs().next().is_some() => "Dependency",
            _ if self.run.is_none() => "ReqNodeNotAvail",
            _ => "Resources",
        };
        Job {
            state,
            reason: (state == JobState::Pending).then(|| reason.to_owned()),
            nodes: run.map(|_| self.job.nodes.clone()).unwrap_or_default(),
            start: self.run.as_ref().and_then(|run| crowd::at(run.start)),
            end: self.end().and_then(crowd::at),
            ..self.job.clone()
        }
    }

    /// Of one of its machines.
    fn share(&self, machine: &DemoMachine) -> f64 {
        let cpus = f64::from(self.job.cpus_per_node()) / machine.model.cpus() as f64;
        if self.job.exclusive { 1.0 } else { cpus }
    }
}

impl OrderBook {
    /// `others` are the jobs of the crowd that are waiting now.
    pub fn take(
        &mut self,
        order: &Order,
        machines: &Machines,
        others: &[Job],
        time: Timestamp,
    ) -> Result<Option<JobId>, String> {
        let (now, mut answer) = (time.as_second(), None);
        match order {
            Order::Drain { nodes, reason, .. } => {
                self.drained.extend(nodes.iter().map(|node| (node.clone(), (now, reason.clone()))));
            }
            Order::Undrain { nodes, .. } => {
                let lifted = nodes.iter().filter_map(|node| self.drained.remove_entry(node));
                self.lifted.extend(lifted.map(|(node, (since, _))| (node, since..now)));
            }
            Order::Weigh { nodes, weight } => {
                self.weights.extend(nodes.iter().map(|node| (node.clone(), *weight)));
            }
            Order::Pin { job, nodes, .. } => {
                let booked = self.booked(job, others)?;
                booked.job.pins.clone_from(nodes);
                if booked.job.reason.is_some() {
                    booked.released = (!nodes.is_empty()).then_some(now + PIN_SECONDS);
                }
            }
            Order::Submit { job, dependency, comment, .. } => {
                let id = JobId::from(FIRST_ID + self.submissions);
                let asked = request(id.clone(), job, machines, time)?;
                for part in job.parts("") {
                    let seconds = part.expected_seconds.map_or(USUAL_SECONDS, i64::from);
                    let own =
                        Job { id: part.id(&id), comment: Some(comment.clone()), ..asked.clone() };
                    let expected = part.node.filter(|_| !job.among.is_empty());
                    self.jobs.push(Booked {
                        waits: dependency.clone(),
                        among: expected.into_iter().chain(&job.among).cloned().collect(),
                        begin: job.begin_seconds.map_or(0, |it| now + i64::from(it)),
                        ..Booked::new(own, seconds)
                    });
                }
                answer = Some(id);
                self.submissions += 1;
            }
            Order::Release { jobs } => {
                for job in &self.with_tasks(jobs) {
                    self.booked(job, others)?.released.get_or_insert(now);
                }
            }
            Order::Cancel { jobs } => {
                for job in &self.with_tasks(jobs) {
                    let booked = self.booked(job, others)?;
                    if booked.end().is_none_or(|end| end > now) {
                        booked.cancelled = Some(now);
                        let begun = booked.run.take().filter(|run| run.start <= now);
                        booked.run = begun.map(|run| run.start..now);
                    }
                }
            }
            Order::Add { holder, association: to } | Order::Modify { holder, to, .. } => {
                self.associations.retain(|(other, _)| other != holder);
                self.associations.push((holder.clone(), Some(to.clone())));
            }
            Order::Delete { holder, .. } => self.associations.push((holder.clone(), None)),
            Order::Reserve { reservation, .. } => {
                self.reservations.retain(|other| other.name != reservation.name);
                if self.reservations.iter().any(|other| {
                    let meet =
                        other.start < reservation.end && reservation.start.max(time) < other.end;
                    meet && !other.nodes.is_disjoint(&reservation.nodes)
                }) {
                    return Err("the reservation overlaps another".into());
                }
                let start = reservation.start.max(time);
                self.reservations.push(Reservation { start, ..reservation.clone() });
            }
            Order::Reconfigure => self.weights.clear(),
            Order::Unreserve { name } => self.reservations.retain(|other| other.name != *name),
        }
        self.jobs.retain(|booked| booked.end().is_none_or(|end| end > now - 7 * 86_400));
        self.schedule(machines, time);
        Ok(answer)
    }

    /// An array's id stands for those of its tasks.
    fn with_tasks(&self, ids: &[JobId]) -> Vec<JobId> {
        let mut arrays = BTreeMap::<_, Vec<_>>::new();
        let booked = self.jobs.iter().map(|it| &it.job.id);
        booked.for_each(|id| arrays.entry(id.whole()).or_default().push(id.clone()));
        ids.iter().flat_map(|id| arrays.remove(id).unwrap_or_else(|| vec![id.clone()])).collect()
    }

    /// A job of the crowd enters the book when a plan first touches it.
    fn booked(&mut self, id: &JobId, others: &[Job]) -> Result<&mut Booked, String> {
        let at = self.jobs.iter().position(|booked| booked.job.id == *id).or_else(|| {
            let job = others.iter().find(|job| job.id == *id)?.clone();
            let seconds = i64::from(job.limit_minutes?) * 60;
            self.jobs.push(Booked::new(job, seconds));
            Some(self.jobs.len() - 1)
        });
        Ok(&mut self.jobs[at.ok_or("the demo cannot change other people's running jobs")?])
    }

    /// Works out the whole future: every job that has not started gets its earliest time.
    fn schedule(&mut self, machines: &Machines, time: Timestamp) {
        let now = time.as_second();
        let mut runs: BTreeMap<NodeName, Bookings> = BTreeMap::new();
        for booked in &mut self.jobs {
            booked.run = booked.run.take().filter(|run| run.start <= now);
            note_run(&mut runs, booked, machines);
        }
        // When each job ends, and whether it succeeds.
        let mut ends: BTreeMap<JobId, Option<(i64, bool)>> = BTreeMap::new();
        for at in 0..self.jobs.len() {
            let booked = &self.jobs[at];
            if booked.end().is_none() {
                match (ready(&booked.waits, &ends), booked.released) {
                    (Err(Never), _) => self.jobs[at].cancelled = Some(now),
                    (Ok(Some(ready)), Some(released)) => {
                        let from = ready.max(released).max(now).max(booked.begin);
                        let nodes = match booked.among.is_empty() || !booked.job.pins.is_empty() {
                            true => self.choose(&booked.job, machines, &runs, time),
                            false => self.soonest(booked, machines, &runs, from),
                        };
                        let Some(nodes) = nodes else {
                            note_end(&mut ends, &booked.job.id, None);
                            continue;
                        };
                        let start = earliest(booked, &nodes, &runs, from);
                        let booked = &mut self.jobs[at];
                        booked.job.nodes = nodes.iter().map(|it| it.name.clone()).collect();
                        booked.run = Some(start..start + booked.seconds);
                        note_run(&mut runs, booked, machines);
                    }
                    _ => {}
                }
            }
            let booked = &self.jobs[at];
            let end = booked.end().map(|end| (end, booked.cancelled.is_none()));
            note_end(&mut ends, &booked.job.id, end);
        }
    }

    fn is_open(&self, machine: &DemoMachine) -> bool {
        !self.drained.contains_key(&machine.name) && !machine.has(PlantedFault::Down)
    }

    /// The one of its choice of nodes on which it can start first.
    fn soonest<'a>(
        &self,
        booked: &Booked,
        machines: &'a Machines,
        runs: &BTreeMap<NodeName, Bookings>,
        from: i64,
    ) -> Option<Vec<&'a DemoMachine>> {
        let open = booked.among.iter().filter_map(|name| Some(&**machines.get(name)?));
        let open = open.filter(|it| self.is_open(it));
        open.min_by_key(|&it| earliest(booked, &[it], runs, from)).map(|it| vec![it])
    }

    /// Its pins, and then the least busy of the lightest nodes.
    fn choose<'a>(
        &self,
        job: &Job,
        machines: &'a Machines,
        runs: &BTreeMap<NodeName, Bookings>,
        time: Timestamp,
    ) -> Option<Vec<&'a DemoMachine>> {
        let open = |it: &&DemoMachine| self.is_open(it);
        let pins = job.pins.iter().map(|name| machines.get(name).map(|it| &**it).filter(open));
        let mut nodes = pins.collect::<Option<Vec<_>>>()?;
        let missing = (job.node_count as usize).saturating_sub(nodes.len());
        if missing > 0 {
            let fits =
                |it: &&DemoMachine| job.partitions[0] == it.role && !job.pins.contains(&it.name);
            let mut rest: Vec<_> =
                machines.values().map(|it| &**it).filter(open).filter(fits).collect();
            rest.sort_by_cached_key(|it| {
                let booked = runs.get(&it.name).map_or(0, |bookings| bookings.runs.len());
                let busy = load::share_at(it.place, time) > 0.0;
                (booked, busy, self.weights.get(&it.name).copied().unwrap_or(1))
            });
            nodes.extend(rest.get(..missing)?);
        }
        nodes.sort_by_key(|machine| &machine.name);
        Some(nodes)
    }

    pub fn bookings(&self, machines: &Machines) -> BTreeMap<NodeName, Bookings> {
        let mut all = BTreeMap::new();
        self.jobs.iter().for_each(|booked| note_run(&mut all, booked, machines));
        let drained = self.drained.iter().map(|(node, (since, _))| (node, *since..i64::MAX));
        let lifted = self.lifted.iter().map(|(node, span)| (node, span.clone()));
        let reserved = self.reservations.iter().flat_map(|it| {
            it.nodes.iter().map(|node| (node, it.start.as_second()..it.end.as_second()))
        });
        for (node, span) in drained.chain(lifted).chain(reserved) {
            all.entry(node.clone()).or_default().closed.push(span);
        }
        all
    }
}

/// What a submission asks for, if some machine could give it.
fn request(
    id: JobId,
    job: &Submission,
    machines: &Machines,
    time: Timestamp,
) -> Result<Job, String> {
    let gpus = job.gpus.unwrap_or(0);
    let fits = |it: &&Arc<DemoMachine>| {
        job.partition.as_ref().is_none_or(|partition| **partition == *it.role)
            && job.cpus.unwrap_or(1) as usize <= it.model.cpus()
            && job.memory_mb.unwrap_or(0) <= it.model.memory_kb / 1024
            && gpus as usize <= it.model.gpus
    };
    let machine = match job.nodes.first() {
        None => machines.values().filter(fits).min_by_key(|machine| machine.place),
        Some(_) if job.nodes.iter().any(|node| machines.get(node).filter(fits).is_none()) => None,
        Some(first) => machines.get(first),
    };
    let machine = machine.ok_or("no such nodes can give the job what it asks for")?;
    let cpus = if job.exclusive { machine.model.cpus() as u32 } else { job.cpus.unwrap_or(1) };
    let node_count = job.nodes.len().max(1) as u32;
    Ok(Job {
        node_count,
        cpus: cpus * node_count,
        memory_mb: job.memory_mb.unwrap_or(1_000 * u64::from(cpus)) * u64::from(node_count),
        gpus: gpus * node_count,
        exclusive: job.exclusive,
        pins: job.nodes.clone(),
        submitted: Some(time),
        limit_minutes: job.limit_minutes,
        ..crowd::job(id, &job.name, &job.user, &job.account, machine.role)
    })
}

fn note_run(runs: &mut BTreeMap<NodeName, Bookings>, booked: &Booked, machines: &Machines) {
    let Some(run) = &booked.run else { return };
    for machine in booked.job.nodes.iter().filter_map(|name| machines.get(name)) {
        runs.entry(machine.name.clone())
            .or_default()
            .runs
            .push((run.clone(), booked.share(machine)));
    }
}

/// The first time at which each of its nodes has room for the whole of its run.
fn earliest(
    booked: &Booked,
    nodes: &[&DemoMachine],
    runs: &BTreeMap<NodeName, Bookings>,
    from: i64,
) -> i64 {
    let runs_on =
        |machine: &DemoMachine| runs.get(&machine.name).into_iter().flat_map(|it| &it.runs);
    let mut start = from;
    loop {
        let blocked = nodes.iter().filter_map(|machine| {
            let met = runs_on(machine)
                .filter(|(run, _)| run.start < start + booked.seconds && start < run.end);
            let taken: f64 = met.clone().map(|(_, share)| share).sum();
            met.map(|(run, _)| run.end).min().filter(|_| taken + booked.share(machine) > 1.0 + 1e-9)
        });
        match blocked.max() {
            Some(end) => start = end,
            None => return start,
        }
    }
}
