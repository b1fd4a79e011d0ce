//! The simulated room's heat: a function of place and time alone.

use jiff::{SignedDuration, Timestamp};

use super::faults::Fault;
use super::layout::{Machine, chance};
use super::load;

/// Above this a simulated socket slows itself down.
pub const THROTTLES_AT: f64 = 92.0;
const LAG_SECONDS: f64 = 45.0;
const FAILING_FAN: usize = 2;

/// The load of the last minutes, as a heat sink smooths it.
fn felt(share: impl Fn(Timestamp) -> f64, now: Timestamp) -> f64 {
    let weighed = (0..8).map(|step| {
        let weight = (-20.0 * step as f64 / LAG_SECONDS).exp();
        (weight * share(now - SignedDuration::from_secs(20 * step)), weight)
    });
    let (sum, weights) = weighed.fold((0.0, 0.0), |sums, each| (sums.0 + each.0, sums.1 + each.1));
    sum / weights
}

fn inlet(machine: &Machine, now: Timestamp) -> f64 {
    let below = if machine.slot() > 1 {
        felt(|time| load::share_at(machine.place - 1, time), now)
    } else {
        0.0
    };
    let fault = if machine.has(Fault::WarmAir) { 17.0 } else { 0.0 };
    32.0 + 3.0 * chance(("inlet", machine.place))
        + 0.06 * machine.slot() as f64
        + 2.0 * below
        + fault
}

/// A socket's package temperature. The second sits in the first one's exhaust.
pub fn package(machine: &Machine, socket: usize, now: Timestamp) -> f64 {
    let fan = if machine.has(Fault::FailingFan) { [2.25, 1.5][socket % 2] } else { 1.0 };
    let rise = machine.model.rise * (0.9 + 0.15 * chance(("sink", machine.place, socket))) * fan;
    let noise = chance(("noise", machine.place, socket, now.as_second() / 2)) - 0.5;
    let free =
        inlet(machine, now) + socket as f64 + rise * felt(|time| load::share(machine, time), now);
    (if fan > 2.0 { free.clamp(94.0, 96.0) } else { free }) + noise
}

/// A core or a chiplet, which is never hotter than its package.
pub fn part(machine: &Machine, package: f64, socket: usize, part: usize) -> f64 {
    package - 6.0 * chance(("part", machine.place, socket, part))
}

pub fn gpu(machine: &Machine, gpu: usize, now: Timestamp) -> f64 {
    inlet(machine, now) + 2.0 * gpu as f64 + 28.0 * felt(|time| load::share(machine, time), now)
}

pub fn fan_rpm(machine: &Machine, fan: usize, package: f64) -> f64 {
    if fan == FAILING_FAN && machine.has(Fault::FailingFan) {
        1_200.0
    } else {
        3_000.0 + 90.0 * package
    }
}
