//! The simulated room's heat: a function of place and time alone.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::faults::Fault;
use super::hardware::SOCKETS;
use super::layout::{Machine, chance};
use super::{Room, load};
use crate::model::{Celsius, NodeName};
use crate::store::history::Sample;

/// Above this a simulated socket slows itself down.
pub const THROTTLES_AT: f64 = 92.0;
const LAG_SECONDS: f64 = 45.0;
const FAILING_FAN: usize = 2;
/// How long the simulated past is, and how long before its end the faults began.
const PAST_SECONDS: i64 = 3 * 3_600;
const FAULTS_BEGAN_SECONDS: i64 = 1_500;

/// The load of the last minutes, as a heat sink smooths it.
fn felt(share: impl Fn(Timestamp) -> f64, now: Timestamp) -> f64 {
    let weighed = (0..8).map(|step| {
        let weight = (-20.0 * step as f64 / LAG_SECONDS).exp();
        (weight * share(now - SignedDuration::from_secs(20 * step)), weight)
    });
    let (sum, weights) = weighed.fold((0.0, 0.0), |sums, each| (sums.0 + each.0, sums.1 + each.1));
    sum / weights
}

fn load_below(machine: &Machine, time: Timestamp) -> f64 {
    if machine.slot() > 1 { load::share_at(machine.place - 1, time) } else { 0.0 }
}

/// `faulty` runs from 0, before the machine's faults set in, to 1.
fn inlet(machine: &Machine, felt_below: f64, faulty: f64) -> f64 {
    let fault = if machine.has(Fault::WarmAir) { 17.0 * faulty } else { 0.0 };
    32.0 + 3.0 * chance(("inlet", machine.place))
        + 0.06 * machine.slot() as f64
        + 2.0 * felt_below
        + fault
}

/// A socket's package temperature. The second sits in the first one's exhaust.
pub fn package(machine: &Machine, socket: usize, now: Timestamp) -> f64 {
    let inlet = inlet(machine, felt(|time| load_below(machine, time), now), 1.0);
    warmed(machine, socket, inlet, (felt(|time| load::share(machine, time), now), 1.0), now)
}

fn warmed(
    machine: &Machine,
    socket: usize,
    inlet: f64,
    (load, faulty): (f64, f64),
    now: Timestamp,
) -> f64 {
    let worse = if machine.has(Fault::FailingFan) { [1.25, 0.5][socket % 2] * faulty } else { 0.0 };
    let rise = machine.model.rise * (0.9 + 0.15 * chance(("sink", machine.place, socket)));
    let noise = chance(("noise", machine.place, socket, now.as_second() / 2)) - 0.5;
    let free = inlet + socket as f64 + rise * (1.0 + worse) * load;
    (if worse > 1.2 { free.clamp(94.0, 96.0) } else { free }) + noise
}

impl Room {
    /// What polling would have seen of a node at the end of `span`, in about `most` samples. Its
    /// faults set in during that time.
    pub fn past(&self, name: &NodeName, span: Range<Timestamp>, most: usize) -> Vec<Sample> {
        let Some(machine) = self.machines.get(name).filter(|it| !it.has(Fault::Down)) else {
            return Vec::new();
        };
        let step = match most {
            ..200 => 180,
            200..=1_000 => 90,
            _ => 10,
        };
        let kept = (-step as f64 / LAG_SECONDS).exp();
        let (cpus, mut felt) = (machine.model.cpus() as u32, None::<[f64; 2]>);
        let sample = |ago: i64| {
            let time = span.end - SignedDuration::from_secs(ago);
            let loads = [load::share(machine, time), load_below(machine, time)];
            let before = felt.unwrap_or(loads);
            let [own, below] =
                *felt.insert([0, 1].map(|of| loads[of] + (before[of] - loads[of]) * kept));
            let faulty = ((FAULTS_BEGAN_SECONDS - ago) as f64 / 600.0).clamp(0.0, 1.0);
            let inlet = inlet(machine, below, faulty);
            let sockets =
                (0..SOCKETS).map(|at| warmed(machine, at, inlet, (own, faulty), time).round());
            let sockets: Vec<_> = sockets.collect();
            let hottest = sockets.iter().copied().fold(0.0, f64::max);
            Sample {
                time,
                celsius: Some(Celsius(hottest)),
                sockets: sockets.into_iter().map(|celsius| Some(Celsius(celsius))).collect(),
                busy: Some(loads[0] * f64::from(cpus)),
                cpus: Some(cpus),
                throttling: hottest > THROTTLES_AT,
                reached: true,
                ..Sample::default()
            }
        };
        let seconds = PAST_SECONDS.min(span.end.as_second() - span.start.as_second());
        (1..=seconds / step).rev().map(|steps| steps * step).map(sample).collect()
    }
}

/// A core or a chiplet, which is never hotter than its package.
pub fn part(machine: &Machine, package: f64, socket: usize, part: usize) -> f64 {
    package - 6.0 * chance(("part", machine.place, socket, part))
}

pub fn gpu(machine: &Machine, gpu: usize, now: Timestamp) -> f64 {
    let inlet = inlet(machine, felt(|time| load_below(machine, time), now), 1.0);
    inlet + 2.0 * gpu as f64 + 28.0 * felt(|time| load::share(machine, time), now)
}

pub fn fan_rpm(machine: &Machine, fan: usize, package: f64) -> f64 {
    if fan == FAILING_FAN && machine.has(Fault::FailingFan) {
        1_200.0
    } else {
        3_000.0 + 90.0 * package
    }
}
