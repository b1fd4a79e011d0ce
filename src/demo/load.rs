//! How busy each simulated node is: other people's jobs, which are a function of place and time,
//! and what plans have booked through the simulated queue.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use jiff::Timestamp;

use super::faults::PlantedFault;
use super::layout::{DemoMachine, chance};
use crate::model::lock;

/// Neighbours that run one job together.
pub const NODES_A_JOB: usize = 4;
const JOB_SECONDS: i64 = 1_200;
/// The share of a core's full power that each kind of job draws: one that waits for its messages,
/// one that waits for memory, and dense arithmetic.
const INTENSITIES: [f64; 3] = [0.5, 0.75, 1.0];
const PLANNED_INTENSITY: f64 = 0.85;

/// What the simulated queue has done to one node. Times are in seconds since 1970.
#[derive(Clone, Debug, Default)]
pub struct Bookings {
    /// While it is drained or reserved, nobody else's job starts.
    pub closed: Vec<Range<i64>>,
    /// The jobs of plans, with their shares of its CPUs.
    pub runs: Vec<(Range<i64>, f64)>,
}

/// The simulated Slurm books jobs here, and the node's load follows them.
pub type SharedBookings = Arc<Mutex<Bookings>>;

/// The stretch of time that one job of a place's group has.
pub fn turn(place: usize, time: Timestamp) -> Range<i64> {
    let offset = (chance(("start", place / NODES_A_JOB)) * JOB_SECONDS as f64) as i64;
    let start = (time.as_second() + offset) / JOB_SECONDS * JOB_SECONDS - offset;
    start..start + JOB_SECONDS
}

/// The share of its CPUs that the node at a place has busy, if no plan interferes.
pub fn share_at(place: usize, time: Timestamp) -> f64 {
    match chance(("job", place / NODES_A_JOB, turn(place, time).start)) {
        ..0.25 => 0.0,
        ..0.5 => 0.5,
        _ => 1.0,
    }
}

/// The share that someone else's job has. It gives way to a plan's, so that nobody waits for a demo.
pub fn background(machine: &DemoMachine, time: Timestamp) -> f64 {
    // The failing fan always has something to cool, so that every visitor sees it.
    let wanted =
        if machine.has(PlantedFault::FailingFan) { 1.0 } else { share_at(machine.place, time) };
    let (start, bookings) = (turn(machine.place, time).start, lock(&machine.bookings));
    let since =
        bookings.runs.iter().filter(|(run, _)| run.start <= time.as_second() && run.end > start);
    let crowded = wanted + since.map(|(_, share)| share).sum::<f64>() > 1.0 + 1e-9;
    let closed = bookings.closed.iter().any(|span| span.contains(&start));
    if crowded || closed || machine.has(PlantedFault::Down) { 0.0 } else { wanted }
}

pub fn share(machine: &DemoMachine, time: Timestamp) -> f64 {
    background(machine, time) + planned(machine, time)
}

fn planned(machine: &DemoMachine, time: Timestamp) -> f64 {
    let bookings = lock(&machine.bookings);
    let runs = bookings.runs.iter().filter(|(run, _)| run.contains(&time.as_second()));
    runs.map(|(_, share)| share).sum()
}

fn intensity_at(place: usize, time: Timestamp) -> f64 {
    let kind = chance(("intensity", place / NODES_A_JOB, turn(place, time).start));
    INTENSITIES[(kind * INTENSITIES.len() as f64) as usize]
}

/// How hard its CPUs work, from 0 to 1. Two nodes that are equally busy may differ twofold.
pub fn effort(machine: &DemoMachine, time: Timestamp) -> f64 {
    let is_dense = machine.has(PlantedFault::FailingFan);
    let intensity = if is_dense { 1.0 } else { intensity_at(machine.place, time) };
    background(machine, time) * intensity + planned(machine, time) * PLANNED_INTENSITY
}

/// Of the node below in the rack, as if no plan interfered.
pub fn effort_below(machine: &DemoMachine, time: Timestamp) -> f64 {
    let below = (machine.slot() > 1).then(|| machine.place - 1);
    below.map_or(0.0, |place| share_at(place, time) * intensity_at(place, time))
}
