//! A simulated day of arriving jobs: the watcher's weights beside what Slurm does without them.
//!
//! Kilter's side is the code that a watcher runs. It learns its profiles from the simulated
//! sensors, decides on readings that are a turn old, and changes no more weights than its cap.

mod air;
mod scheduler;

use std::collections::BTreeMap;

use jiff::Timestamp;
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use super::bands::{self, PredictedHeat, WeighedNode};
use super::{Room, TURN_SECONDS, usual_cap};
use crate::model::{Cancelled, Celsius, Control, Power};
use crate::thermal::peers::Group;
use crate::thermal::profile::{self, Past};
use crate::thermal::{HeatReading, Profile, Trace};
use air::{Air, SimulatedNode};
use scheduler::{ArrivingJob, PARTS, SimulatedQueue};

/// A larger fleet is simulated by this many of its nodes.
const MOST_NODES: usize = 1_024;
const STEP_SECONDS: usize = TURN_SECONDS as usize;
const HOUR: usize = 3_600 / STEP_SECONDS;
/// The room fills, and Kilter begins to learn, before the day is measured.
const WARM_UP: usize = 4 * HOUR;
const DAY: usize = 24 * HOUR;
/// A watcher learns at every look, from more readings. That would take too long here.
const LEARNS_EVERY: usize = 4 * HOUR;
const REMEMBERS_EVERY: usize = 7;

/// How Slurm orders the nodes that a job fits on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DayPolicy {
    /// The watcher's weights. Among equals, Slurm fills the first node.
    Weights,
    /// The same in a partition with `LLN=YES`, where the least loaded of equals goes first.
    WeightsAndLeastLoaded,
    LeastLoaded,
    /// By the latest readings, job by job, which no setting of Slurm's does.
    CoolestFirst,
    FirstFit,
}

impl DayPolicy {
    const ALL: [Self; 5] = [
        Self::Weights,
        Self::WeightsAndLeastLoaded,
        Self::LeastLoaded,
        Self::CoolestFirst,
        Self::FirstFit,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Weights => "kilter",
            Self::WeightsAndLeastLoaded => "kilter-with-lln",
            Self::LeastLoaded => "least-loaded",
            Self::CoolestFirst => "coolest-first",
            Self::FirstFit => "first-fit",
        }
    }
}

/// How hot and how uneven the room was under one policy, and what that cost.
#[derive(Clone, Copy, Debug, Default)]
pub struct DayFigures {
    /// Of the nodes' true temperatures, averaged over the day.
    pub variance: f64,
    /// The hottest node's temperature: its average over the day, and its highest.
    pub mean_peak: f64,
    pub peak: f64,
    /// A job that never started counts until the day's end.
    pub mean_wait_minutes: f64,
    pub started: usize,
    /// The nodes with no job at all, on average.
    pub free_nodes: f64,
    /// Changes to one node's weight.
    pub writes: usize,
}

/// The same arrivals, run under each policy.
#[derive(Debug)]
pub struct Day {
    pub nodes: usize,
    pub jobs: usize,
    pub figures: Vec<(DayPolicy, DayFigures)>,
}

impl Day {
    pub fn simulate(room: &Room, seed: u64, control: &Control) -> Result<Self, Cancelled> {
        let sites = &room.sites[..room.sites.len().min(MOST_NODES)];
        let truth = Vec::from_iter(sites.iter().enumerate().map(|(at, site)| SimulatedNode {
            cpus: site.cpus,
            idle: site.idle,
            rise: site.warms * f64::from(site.cpus),
            below: sites.iter().position(|it| it.above.is_some_and(|above| above.0 == at)),
        }));
        let mut random = Pcg64Mcg::seed_from_u64(seed);
        let arrivals = scheduler::arrivals(truth.len(), WARM_UP + DAY, &mut random);
        let air = Air::new(&truth, random);
        control.begin(DayPolicy::ALL.len() * (WARM_UP + DAY));
        let figures = DayPolicy::ALL.into_par_iter().map(|policy| {
            let watcher = SimulatedWatcher::new(&truth);
            Ok((policy, run(policy, air.clone(), watcher, &arrivals, control)?))
        });
        let jobs = arrivals.iter().filter(|job| job.step >= WARM_UP).count();
        Ok(Self { nodes: truth.len(), jobs, figures: figures.collect::<Result<_, _>>()? })
    }
}

fn run(
    policy: DayPolicy,
    mut air: Air,
    mut watcher: SimulatedWatcher,
    arrivals: &[ArrivingJob],
    control: &Control,
) -> Result<DayFigures, Cancelled> {
    let (size, mut coming) = (air.celsius.len(), arrivals.iter().peekable());
    let (mut queue, mut day, mut jobs) = (SimulatedQueue::new(size), DayFigures::default(), 0);
    let (mut readings, mut used) = (air.readings(), vec![0; size]);
    for now in 0..WARM_UP + DAY {
        control.check()?;
        let before = queue.waiting.len();
        queue.waiting.extend(std::iter::from_fn(|| coming.next_if(|job| job.step == now)));
        let arrived = queue.waiting.len() - before;
        let started = queue.step(now, |at, used| {
            let (weight, used) = (i64::from(watcher.nodes[at].weight), used as i64);
            match policy {
                DayPolicy::Weights | DayPolicy::FirstFit => (weight, 0),
                DayPolicy::WeightsAndLeastLoaded | DayPolicy::LeastLoaded => (weight, used),
                DayPolicy::CoolestFirst => (readings[at] as i64, used),
            }
        });
        air.step(now as f64 / DAY as f64, &queue.power());
        let writes = match policy {
            DayPolicy::Weights | DayPolicy::WeightsAndLeastLoaded => {
                watcher.turn(now, &readings, [&used, &queue.used], control)?
            }
            _ => 0,
        };
        (readings, used) = (air.readings(), queue.used.clone());
        control.advance(1);
        if now < WARM_UP {
            continue;
        }
        let mean = air.celsius.iter().sum::<f64>() / size as f64;
        let peak = air.celsius.iter().copied().fold(f64::MIN, f64::max);
        day.variance +=
            air.celsius.iter().map(|it| (it - mean).powi(2)).sum::<f64>() / (size * DAY) as f64;
        (day.mean_peak, day.peak) = (day.mean_peak + peak / DAY as f64, day.peak.max(peak));
        day.mean_wait_minutes += (queue.waiting.len() * STEP_SECONDS) as f64 / 60.0;
        day.started += started.iter().filter(|job| job.step >= WARM_UP).count();
        day.free_nodes += used.iter().filter(|&&used| used == 0).count() as f64 / DAY as f64;
        (day.writes, jobs) = (day.writes + writes, jobs + arrived);
    }
    Ok(DayFigures { mean_wait_minutes: day.mean_wait_minutes / jobs.max(1) as f64, ..day })
}

/// All that Kilter knows of the room. It begins knowing nothing.
struct SimulatedWatcher {
    cpus: Vec<u32>,
    below: Vec<Option<usize>>,
    traces: Vec<Trace>,
    profiles: Vec<Option<Profile>>,
    nodes: Vec<WeighedNode>,
}

impl SimulatedWatcher {
    fn new(truth: &[SimulatedNode]) -> Self {
        let (cpus, below) = truth.iter().map(|it| (it.cpus, it.below)).unzip();
        let (size, node) =
            (truth.len(), WeighedNode { own: 1, weight: 1, heat: None, is_unfit: false });
        let (traces, profiles) = (vec![Trace::default(); size], vec![None; size]);
        Self { cpus, below, traces, profiles, nodes: vec![node; size] }
    }

    /// Nodes of one size are taken to be alike.
    fn groups(&self) -> Vec<Group> {
        let mut sizes = BTreeMap::<_, Vec<_>>::new();
        self.cpus.iter().enumerate().for_each(|(at, cpus)| sizes.entry(cpus).or_default().push(at));
        let group = |members: Vec<usize>| {
            let points = members.iter().flat_map(|&at| &self.traces[at].points);
            let most_load = points.filter_map(|it| it.load(1.0)).fold(0.0, f64::max);
            Group { members, threads_per_core: 1.0, most_load }
        };
        sizes.into_values().map(group).collect()
    }

    /// `used` were the parts in use at the readings, and `allocated` are now. Returns its writes.
    fn turn(
        &mut self,
        now: usize,
        readings: &[f64],
        [used, allocated]: [&[usize]; 2],
        control: &Control,
    ) -> Result<usize, Cancelled> {
        let share = |parts: usize| parts as f64 / PARTS as f64;
        let time = Timestamp::from_second((now * STEP_SECONDS) as i64).unwrap_or_default();
        for (at, trace) in
            self.traces.iter_mut().enumerate().filter(|_| now.is_multiple_of(REMEMBERS_EVERY))
        {
            trace.push(HeatReading {
                time,
                busy: Some(share(used[at]) * f64::from(self.cpus[at])),
                cpus: Some(self.cpus[at]),
                celsius: Some(Celsius(readings[at])),
                sockets: &[],
                gpu: None,
                power: &Power::default(),
            });
        }
        if now.is_multiple_of(LEARNS_EVERY) {
            let (groups, is_present) = (self.groups(), vec![true; used.len()]);
            let (traces, below) = (&self.traces, &self.below);
            let past = Past { traces, is_present: &is_present, groups: &groups, below };
            self.profiles = profile::learn(&past, control)?;
        }
        for (at, (node, profile)) in self.nodes.iter_mut().zip(&self.profiles).enumerate() {
            node.heat = profile.as_ref().map(|profile| {
                let loads = [share(used[at]), self.below[at].map_or(0.0, |it| share(used[it]))];
                PredictedHeat::of(profile, readings[at], loads, share(allocated[at]))
            });
        }
        let changes = bands::reweigh(&self.nodes, &[], usual_cap(self.nodes.len()));
        changes.iter().for_each(|&(at, weight)| self.nodes[at].weight = weight);
        Ok(changes.len())
    }
}
