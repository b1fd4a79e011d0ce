//! Placing jobs so that heat is even.

mod assign;
mod bands;
mod cores;
mod day;
mod jobs;
mod room;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};

use super::{CoreCurve, Survey};
use crate::model::text::count;
use crate::model::{Cancelled, Control, Node, NodeName, nodeset};
use crate::slurm::state::Queue;
pub use assign::PlacementPolicy;
use assign::{Assignment, PlacementSearch};
pub use bands::{BANDS, PredictedHeat, WeighedNode, reweigh, tiers};
pub use cores::Seat;
use cores::Seats;
pub use day::Day;
pub use jobs::Wanted;
pub use room::{Evenness, Room};
use room::{NodeDemand, Occupancy};

/// Steps of search for each node of each job.
const EFFORT: usize = 6_000;
/// Slurm's weights for nodes that should be filled last.
const UNKNOWN_WEIGHT: u32 = 500;
const UNFIT_WEIGHT: u32 = 1_000;

/// How often a watcher changes weights.
pub const TURN_SECONDS: u64 = 30;

/// A job with its nodes, and its CPUs on each.
#[derive(Clone, Debug)]
pub struct Placed {
    pub job: Wanted,
    /// In name order, as are their seats.
    pub nodes: Vec<NodeName>,
    pub seats: Vec<Seat>,
    /// The predicted temperature of the hottest of them.
    pub celsius: f64,
}

/// The room's predicted steady state.
#[derive(Clone, Debug)]
pub struct RoomOutlook {
    /// "before", or the policy.
    pub name: &'static str,
    pub evenness: Evenness,
    pub placed: usize,
    /// For each node of the fleet; none for those left out.
    pub celsius: Vec<Option<f64>>,
}

/// Where the jobs would go, and how the room would fare.
#[derive(Clone, Debug)]
pub struct Placement {
    pub placed: Vec<Placed>,
    pub unplaced: Vec<Unplaced>,
    /// Before, then each policy, Kilter's first.
    pub outlooks: [RoomOutlook; 4],
    pub left_out: BTreeMap<String, Vec<NodeName>>,
    pub notes: Vec<String>,
}

impl Placement {
    /// `cores` gives the curves of a node's cores, and is asked only about nodes that get a job.
    pub fn find(
        (survey, queue, room): (&Survey, &Queue, Room),
        jobs: Vec<Wanted>,
        cores: impl Fn(usize) -> Vec<CoreCurve>,
        seed: u64,
        control: &Control,
    ) -> Result<Self, Cancelled> {
        let (start, demands) = (Occupancy::new(&room.sites), room.demands(survey, queue, &jobs));
        let problem = PlacementSearch { start: &start, demands: &demands, control };
        let (coolest, first) = (problem.coolest_first()?, problem.first_fit()?);
        let even = problem.even([&coolest, &first], EFFORT, seed)?;
        let before = Assignment { sites: Vec::new(), layout: start.clone() };
        let [ours, simple, packed] = PlacementPolicy::ALL.map(PlacementPolicy::name);
        let all = [("before", &before), (ours, &even), (simple, &coolest), (packed, &first)];
        let nodes = &survey.fleet.nodes;
        let outlooks = all.map(|(name, Assignment { sites, layout })| RoomOutlook {
            name,
            evenness: layout.evenness(),
            placed: sites.iter().filter(|sites| !sites.is_empty()).count(),
            celsius: (0..nodes.len()).map(|at| Some(layout.celsius[room.site_of(at)?])).collect(),
        });

        let (mut placed, mut unplaced, mut seats) = (Vec::new(), Vec::new(), BTreeMap::new());
        let (mut too_hot, mut unseen) = (BTreeSet::new(), BTreeSet::new());
        for ((job, demand), mut sites) in jobs.into_iter().zip(&demands).zip(even.sites) {
            if sites.is_empty() {
                let why = job.held.clone().unwrap_or_else(|| hindrance(&start, demand));
                unplaced.push(Unplaced { job, why });
                continue;
            }
            sites.sort_unstable();
            let mut own = Placed { job, nodes: Vec::new(), seats: Vec::new(), celsius: f64::MIN };
            for site in sites {
                let (at, celsius) = (room.sites[site].node, even.layout.celsius[site]);
                let seat = survey.profiles[at].as_ref().map(|profile| {
                    let seats = seats
                        .entry(at)
                        .or_insert_with(|| Seats::of(&nodes[at], profile, &cores(at)));
                    seats.take(demand.amount.cpus as usize)
                });
                too_hot.extend(
                    (celsius >= super::signs::limit(&nodes[at])).then_some(&nodes[at].name),
                );
                let is_unseen =
                    survey.profiles[at].as_ref().is_some_and(|it| !it.has_seen(celsius));
                unseen.extend(is_unseen.then_some(&nodes[at].name));
                own.nodes.push(nodes[at].name.clone());
                own.seats.push(seat.unwrap_or_default());
                own.celsius = own.celsius.max(celsius);
            }
            placed.push(own);
        }
        let mut notes = Vec::from_iter(survey.room_warning().into_iter().chain(survey.notes()));
        if !unseen.is_empty() {
            let nodes = nodeset::fold(unseen);
            notes.push(format!("Never seen at such a load, so their °C are a guess: {nodes}"));
        }
        if !too_hot.is_empty() {
            notes.push(format!(
                "Expected to reach their limit and throttle: {}",
                nodeset::fold(too_hot)
            ));
        }
        Ok(Self { placed, unplaced, outlooks, left_out: room.left_out, notes })
    }

    /// The nodes that were left out, and then the notes.
    pub fn remarks(&self) -> Vec<String> {
        let left_out = self.left_out.iter();
        let left_out =
            left_out.map(|(why, nodes)| format!("Left out {}: {why}", nodeset::fold(nodes)));
        left_out.chain(self.notes.iter().cloned()).collect()
    }
}

/// A job that no nodes were found for, with the reason.
#[derive(Clone, Debug)]
pub struct Unplaced {
    pub job: Wanted,
    pub why: String,
}

impl Placed {
    pub const HEADER: [&'static str; 6] = ["JOB", "USER", "SIZE", "NODES", "°C", "SOCKET"];

    pub fn cells(&self) -> [String; 6] {
        let sockets = self
            .seats
            .iter()
            .map(|seat| seat.sockets.iter().map(u32::to_string).collect::<Vec<_>>().join("+"));
        let mut sockets: Vec<_> = sockets.collect();
        if sockets.iter().all(|it| *it == sockets[0]) {
            sockets.truncate(1);
        }
        let user = self.job.user.as_ref().map_or("-".to_owned(), ToString::to_string);
        let (nodes, celsius) = (nodeset::fold(&self.nodes), format!("{:.0}", self.celsius));
        [self.job.title(), user, self.job.size(), nodes, celsius, sockets.join(",")]
    }

    /// The CPUs to bind it to, if it has its nodes whole. Slurm takes one choice for all its nodes,
    /// so the first node's stands, provided that the others have as many CPUs.
    pub fn binding(&self) -> Vec<u32> {
        let known = self.seats.iter().all(|seat| !seat.cpus.is_empty());
        let alike = self.seats.iter().all(|seat| seat.among == self.seats[0].among);
        let seat = self.seats.first().filter(|_| self.job.exclusive && known && alike);
        seat.map(|seat| seat.cpus.clone()).unwrap_or_default()
    }
}

impl RoomOutlook {
    pub const HEADER: [&'static str; 5] =
        ["PREDICTED", "SPREAD °C", "PEAK °C", "MEAN °C", "PLACED"];

    pub fn cells(&self) -> [String; 5] {
        let Evenness { spread, peak, mean } = self.evenness;
        let [spread, peak, mean] = [spread, peak, mean].map(|degrees| format!("{degrees:.1}"));
        [self.name.to_owned(), spread, peak, mean, self.placed.to_string()]
    }
}

/// Why a job found no room.
fn hindrance(start: &Occupancy, demand: &NodeDemand) -> String {
    let allowed = || (0..start.sites.len()).filter(|&site| demand.allowed[site]);
    let (need, nodes) = (demand.amount, demand.nodes);
    let lacking = |has: &dyn Fn(usize) -> bool| allowed().filter(|&site| has(site)).count() < nodes;
    let needs = match () {
        () if lacking(&|_| true) => "that it may use".to_owned(),
        () if lacking(&|at| start.free[at].cpus >= need.cpus) => {
            format!("with {} free", count(need.cpus as usize, "CPU"))
        }
        () if lacking(&|at| start.free[at].gpus >= need.gpus) => {
            format!("with {} free", count(need.gpus as usize, "GPU"))
        }
        () if lacking(&|at| start.free[at].memory_mb >= need.memory_mb) => {
            format!("known to have {} MB free", need.memory_mb)
        }
        () if lacking(&|at| start.fits(demand, at)) => "with all that it asks for".to_owned(),
        () => return "more urgent jobs take the room".to_owned(),
    };
    match nodes {
        1 => format!("there is no usable node {needs}"),
        _ => format!("there are not {nodes} usable nodes {needs}"),
    }
}

/// Slurm fills the lowest weights first, so a node's is its predicted temperature at full load.
/// Steps of two degrees keep noise from changing it.
pub fn weights(
    survey: &Survey,
    has_fault: impl Fn(&Node) -> bool,
) -> impl Iterator<Item = (&NodeName, u32)> {
    survey.fleet.nodes.iter().enumerate().map(move |(at, node)| {
        let weight = match survey.profiles[at].as_ref().zip(survey.fitness[at].as_ref()) {
            None => UNKNOWN_WEIGHT,
            Some((_, fitness)) if fitness.unfit.is_some() || has_fault(node) => UNFIT_WEIGHT,
            Some((profile, _)) => {
                2 * (profile.at([1.0, 0.5]) / 2.0).round().clamp(1.0, 200.0) as u32
            }
        };
        (&node.name, weight)
    })
}

/// How many of this many nodes' weights a watcher changes in a turn, unless it is told otherwise.
pub fn usual_cap(nodes: usize) -> usize {
    (nodes / 10).max(32)
}

/// What its jobs will bring a node to, by a reading that may be later than the survey, and
/// whether the survey found it unfit. `allocated` is the share of it that Slurm has given out.
pub fn heat_of(survey: &Survey, node: &Node, allocated: f64) -> (Option<PredictedHeat>, bool) {
    let Some(at) = survey.fleet.position(&node.name) else { return (None, false) };
    let heat = survey.profiles[at].as_ref().and_then(|profile| {
        let loads = [profile.load(node)?, survey.load_below[at]];
        Some(PredictedHeat::of(profile, node.celsius()?.0, loads, allocated))
    });
    (heat, survey.fitness[at].as_ref().is_some_and(|it| it.unfit.is_some()))
}
