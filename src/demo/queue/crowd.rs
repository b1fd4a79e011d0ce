//! Other people's jobs: running, waiting and long finished. They follow from the time alone.

use std::sync::Arc;

use jiff::Timestamp;

use super::people::{self, Application, PROGRAMS};
use crate::demo::faults::PlantedFault;
use crate::demo::layout::{DemoMachine, chance};
use crate::demo::load::{self, NODES_A_JOB};
use crate::slurm::state::{FinishedJob, Job, JobId, JobState};

const MB_A_CPU: u64 = 4_000;
/// How long a job waits before another takes its place in the queue.
const WAIT_SECONDS: i64 = 6 * 3_600;
/// Where each kind of job's ids begin. Those of plans begin lower.
const WAITING_IDS: i64 = 2_000_000;
const RUNNING_IDS: i64 = 3_000_000;
/// A running job's id holds its turn, of so many, and its first node's place.
pub const TURNS_NUMBERED: i64 = 100;
const PLACES: i64 = 20_000;

pub fn at(second: i64) -> Option<Timestamp> {
    Timestamp::from_second(second).ok()
}

pub fn job(id: JobId, name: &str, user: &str, account: &str, partition: &str) -> Job {
    Job {
        id,
        name: name.to_owned(),
        user: user.to_owned(),
        account: account.to_owned(),
        state: JobState::Pending,
        ending: false,
        reason: None,
        partitions: vec![partition.to_owned()],
        node_count: 1,
        cpus: 1,
        memory_mb: MB_A_CPU,
        gpus: 0,
        exclusive: false,
        constraint: None,
        left_to_slurm: None,
        nodes: Vec::new(),
        pins: Vec::new(),
        excluded: Default::default(),
        submitted: None,
        start: None,
        end: None,
        limit_minutes: None,
        restarts: 0,
        comment: None,
    }
}

/// A job on `nodes` machines like this one, with a share of each.
fn sized(id: i64, machine: &DemoMachine, nodes: usize, share: f64) -> Job {
    let Application { name, user, account, .. } = people::program_for(machine.model.gpus > 0, id);
    let part = |of: usize| (of as f64 * share).ceil() as u32 * nodes as u32;
    let cpus = part(machine.model.cpus());
    Job {
        node_count: nodes as u32,
        cpus,
        memory_mb: u64::from(cpus) * MB_A_CPU,
        gpus: part(machine.model.gpus),
        ..job((id as u32).into(), name, user, account, machine.role)
    }
}

/// The jobs behind the heat model's load. `machines` are in order of place.
pub fn running(machines: &[Arc<DemoMachine>], now: Timestamp) -> Vec<Job> {
    let kind = |it: &DemoMachine| {
        (it.place / NODES_A_JOB, it.role, it.model.product, it.has(PlantedFault::FailingFan))
    };
    let job = |group: &[Arc<DemoMachine>]| {
        let loads = group.iter().map(|machine| (machine, load::background(machine, now)));
        let busy: Vec<_> = loads.filter(|(_, share)| *share > 0.0).collect();
        let (place, turn) = (group[0].place, load::turn(group[0].place, now));
        let number = turn.start / (turn.end - turn.start) % TURNS_NUMBERED;
        let id = RUNNING_IDS + number * PLACES + place as i64;
        Some(Job {
            state: JobState::Running,
            nodes: busy.iter().map(|(machine, _)| machine.name.clone()).collect(),
            submitted: at(turn.start - (3_000.0 * chance(("waited", id))) as i64),
            start: at(turn.start),
            end: at(turn.end),
            limit_minutes: Some(((turn.end - turn.start) / 60) as u32),
            ..sized(id, &group[0], busy.len(), busy.first()?.1)
        })
    };
    machines.chunk_by(|a, b| kind(a) == kind(b)).filter_map(job).collect()
}

/// Where a job of `running` begins.
pub fn place_of(id: &JobId) -> Option<usize> {
    usize::try_from((id.parse::<i64>().ok()? - RUNNING_IDS) % PLACES).ok()
}

/// Jobs that wait until a plan pins them.
pub fn waiting(machines: &[Arc<DemoMachine>], now: Timestamp) -> Vec<Job> {
    let job = |place: usize| {
        let offset = (chance(("wait", place)) * WAIT_SECONDS as f64) as i64;
        let round = (now.as_second() + offset) / WAIT_SECONDS;
        let id = WAITING_IDS + round % 400 * 2_500 + place as i64;
        let pick = |what: &str, among: usize| (chance((what, id)) * among as f64) as usize;
        let machine = &machines[pick("partition", machines.len())];
        let nodes = [1, 1, 1, 2, 4][pick("nodes", 5)].min(machines.len().div_ceil(24));
        Job {
            reason: Some("Priority".to_owned()),
            submitted: at(round * WAIT_SECONDS - offset),
            limit_minutes: Some([30, 60, 240][pick("limit", 3)]),
            ..sized(id, machine, nodes, [0.25, 0.5, 0.5, 1.0][pick("size", 4)])
        }
    };
    let mut jobs: Vec<_> = (0..(machines.len() / 12).max(3)).map(job).collect();
    jobs.sort_by_key(|job| job.submitted);
    jobs
}

/// A run a day of a program that the simulated users know.
pub fn past(
    machines: &[Arc<DemoMachine>],
    name: &str,
    days: u32,
    now: Timestamp,
) -> Vec<FinishedJob> {
    let Some(program) = PROGRAMS.iter().find(|program| program.name == name) else {
        return Vec::new();
    };
    let today = now.as_second() / 86_400;
    let run = |day: i64| {
        let about = |what: &str| 0.9 + 0.1 * chance((what, name, day));
        let machine = &machines[(chance((name, day)) * machines.len() as f64) as usize];
        let (cpus, seconds) = (machine.model.cpus() as u32, (3_600.0 * about("time")).round());
        let memory_mb = u64::from(cpus) * MB_A_CPU;
        FinishedJob {
            id: (1_000_000 + day as u32).into(),
            name: name.to_owned(),
            user: program.user.to_owned(),
            account: program.account.to_owned(),
            state: JobState::Completed,
            nodes: vec![machine.name.clone()],
            cpus,
            memory_mb,
            start: at(day * 86_400),
            end: at(day * 86_400 + seconds as i64),
            cpu_seconds: Some(seconds * f64::from(cpus) * program.cpu * about("cpu")),
            peak_memory_mb: Some(memory_mb as f64 * program.memory * about("memory")),
            io_mb: Some(seconds * program.io_mb_per_second * about("io")),
        }
    };
    (today - i64::from(days.min(90).saturating_sub(1))..today).map(run).collect()
}
