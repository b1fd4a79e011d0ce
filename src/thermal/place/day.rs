//! A simulated day of arriving jobs, on the fleet's own profiles, under each policy.

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use super::assign::{PlacementPolicy, PlacementSearch};
use super::room::{Amount, NodeDemand, Occupancy, Room, Site};
use crate::model::{Cancelled, Control};

/// A larger fleet is simulated by this many of its nodes.
const MOST_SITES: usize = 256;
const TICK_MINUTES: usize = 5;
const TICKS: usize = 24 * 60 / TICK_MINUTES;
/// The share of all CPU time that the day's jobs ask for.
const DEMAND: f64 = 0.6;
const EFFORT: usize = 100;

/// How hot and how uneven the room was under one policy, and how long jobs waited.
#[derive(Clone, Copy, Debug)]
pub struct DayFigures {
    pub policy: PlacementPolicy,
    /// Of the nodes' temperatures, averaged over the day.
    pub variance: f64,
    /// The hottest node's temperature: its average over the day, and its highest.
    pub mean_peak: f64,
    pub peak: f64,
    /// A job that never started counts until the day's end.
    pub mean_wait_minutes: f64,
    pub started: usize,
}

/// The same arrivals, run under each policy.
#[derive(Debug)]
pub struct Day {
    pub nodes: usize,
    pub jobs: usize,
    pub figures: Vec<DayFigures>,
}

struct Arrival {
    tick: usize,
    ticks: usize,
    demand: NodeDemand,
}

/// From an eighth of a node to four whole ones, for 20 minutes to four hours.
fn arrivals(sites: &[Site], seed: u64) -> Vec<Arrival> {
    const SHAPES: [(usize, u32); 8] =
        [(1, 1), (1, 2), (1, 2), (1, 4), (1, 4), (1, 8), (2, 4), (4, 8)];
    let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(seed);
    let node_cpus =
        crate::thermal::median(sites.iter().map(|site| site.cpus.into())).unwrap_or(1.0);
    let allowed: std::sync::Arc<[bool]> = vec![true; sites.len()].into();
    let (mut arrivals, mut wanted) = (Vec::new(), DEMAND * (sites.len() * TICKS) as f64);
    while let Some(&(nodes, eighths)) = SHAPES.choose(&mut random).filter(|_| wanted > 0.0) {
        let (nodes, cpus) = (nodes.min(sites.len()), (node_cpus * f64::from(eighths) / 8.0).ceil());
        let (tick, ticks) = (random.random_range(0..TICKS), random.random_range(4..=48));
        wanted -= (nodes * ticks) as f64 * cpus / node_cpus;
        let amount = Amount { cpus: cpus as u32, ..Amount::default() };
        let demand = NodeDemand { nodes, amount, exclusive: false, allowed: allowed.clone() };
        arrivals.push(Arrival { tick, ticks, demand });
    }
    arrivals.sort_by_key(|arrival| arrival.tick);
    arrivals
}

impl Day {
    /// The room starts empty. At each tick, every waiting job that fits starts, oldest first.
    pub fn simulate(room: &Room, seed: u64, control: &Control) -> Result<Self, Cancelled> {
        let emptied = room.sites.iter().take(MOST_SITES).map(|site| Site {
            celsius: site.idle,
            free: Amount { cpus: site.cpus, ..Amount::default() },
            above: site.above.filter(|&(above, _)| above < MOST_SITES),
            ..site.clone()
        });
        let sites: Vec<_> = emptied.collect();
        let arrivals = arrivals(&sites, seed);
        control.begin(PlacementPolicy::ALL.len() * TICKS);
        let figures =
            PlacementPolicy::ALL.into_iter().map(|it| run(it, &sites, &arrivals, seed, control));
        Ok(Self {
            nodes: sites.len(),
            jobs: arrivals.len(),
            figures: figures.collect::<Result<_, _>>()?,
        })
    }
}

fn run(
    policy: PlacementPolicy,
    sites: &[Site],
    arrivals: &[Arrival],
    seed: u64,
    control: &Control,
) -> Result<DayFigures, Cancelled> {
    let (mut layout, mut coming) = (Occupancy::new(sites), arrivals.iter().peekable());
    let mut waiting: Vec<&Arrival> = Vec::new();
    let mut running: Vec<(usize, &NodeDemand, Vec<usize>)> = Vec::new();
    let mut day = DayFigures {
        policy,
        variance: 0.0,
        mean_peak: 0.0,
        peak: 0.0,
        mean_wait_minutes: 0.0,
        started: 0,
    };
    for tick in 0..TICKS {
        for (_, demand, sites) in running.extract_if(.., |job| job.0 == tick) {
            sites.into_iter().for_each(|site| layout.remove(demand, site));
        }
        waiting.extend(std::iter::from_fn(|| coming.next_if(|job| job.tick == tick)));
        let demands: Vec<_> = waiting.iter().map(|job| job.demand.clone()).collect();
        let problem = PlacementSearch { start: &layout, demands: &demands, control };
        let chosen = match policy {
            PlacementPolicy::FirstFit => problem.first_fit()?,
            PlacementPolicy::CoolestFirst => problem.coolest_first()?,
            PlacementPolicy::Even => {
                problem.even([&problem.coolest_first()?, &problem.first_fit()?], EFFORT, seed)?
            }
        };
        layout = chosen.layout;
        for (job, sites) in std::mem::take(&mut waiting).into_iter().zip(chosen.sites) {
            if sites.is_empty() {
                waiting.push(job);
            } else {
                running.push((tick + job.ticks, &job.demand, sites));
                day.started += 1;
            }
        }
        let now = layout.evenness();
        day.variance += now.spread.powi(2) / TICKS as f64;
        day.mean_peak += now.peak / TICKS as f64;
        day.peak = day.peak.max(now.peak);
        day.mean_wait_minutes +=
            (waiting.len() * TICK_MINUTES) as f64 / arrivals.len().max(1) as f64;
        control.advance(1);
    }
    Ok(day)
}
