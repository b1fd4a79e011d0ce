//! The simulated room's heat: a function of place and time alone.
//!
//! A job's effort sets the watts. A socket stands above its air by its watts times the resistance of
//! its heat sink, which falls as the fans speed up. The fans follow the hotter socket.

use jiff::{SignedDuration, Timestamp};

use super::faults::PlantedFault;
use super::hardware::{FANS, SOCKETS};
use super::layout::{DemoMachine, chance};
use super::load;

/// Above this a simulated socket slows itself down, and it sheds power to stay at `HELD_AT`.
pub const THROTTLES_AT: f64 = 92.0;
const HELD_AT: f64 = 95.0;
/// A die follows its load at once, and this share of its warmth, the heat sink's, lags.
const LAGGING: f64 = 0.25;
pub const LAG_SECONDS: f64 = 45.0;
/// The second socket sits in the first one's exhaust, and gets this share of its warmth.
const DOWNSTREAM: f64 = 0.16;
/// Of the fans: at rest, where a model's resistance holds, and flat out.
const RPM: [f64; 3] = [4_800.0, 7_000.0, 11_000.0];
const FAILING_FAN: usize = 1;

/// How hard a node works, from 0 to 1.
#[derive(Clone, Copy)]
pub struct Exertion {
    pub now: f64,
    /// Over the last minutes, as a heat sink smooths it.
    pub felt: f64,
    /// Likewise of the node below, whose exhaust leaks round to this one's front.
    pub felt_below: f64,
}

impl Exertion {
    pub fn at(machine: &DemoMachine, now: Timestamp) -> Self {
        Self {
            now: load::effort(machine, now),
            felt: felt(|time| load::effort(machine, time), now),
            felt_below: felt(|time| load::effort_below(machine, time), now),
        }
    }
}

fn felt(effort: impl Fn(Timestamp) -> f64, now: Timestamp) -> f64 {
    let weighed = (0..8).map(|step| {
        let weight = (-20.0 * step as f64 / LAG_SECONDS).exp();
        (weight * effort(now - SignedDuration::from_secs(20 * step)), weight)
    });
    let (sum, weights) = weighed.fold((0.0, 0.0), |sums, each| (sums.0 + each.0, sums.1 + each.1));
    sum / weights
}

/// All that a node's sensors and meters would show at one time.
pub struct Warmth {
    pub inlet: f64,
    pub packages: [f64; SOCKETS],
    pub package_watts: [f64; SOCKETS],
    pub fans: [f64; FANS],
    /// Each GPU draws the same.
    pub gpu_watts: f64,
    pub watts: f64,
    first_gpu: f64,
}

impl Warmth {
    pub fn at(machine: &DemoMachine, now: Timestamp) -> Self {
        Self::of(machine, Exertion::at(machine, now), 1.0, now)
    }

    /// `faulty` runs from 0, before the machine's faults set in, to 1.
    pub fn of(machine: &DemoMachine, effort: Exertion, faulty: f64, now: Timestamp) -> Self {
        let (model, place) = (machine.model, machine.place);
        let degree_of = |fault| if machine.has(fault) { faulty } else { 0.0 };
        let inlet = 19.5
            + 2.0 * chance(("inlet", place))
            + 0.06 * machine.slot() as f64
            + 1.5 * effort.felt_below
            + 18.0 * degree_of(PlantedFault::WarmAir);
        let warming = effort.now + LAGGING * (effort.felt - effort.now);
        let draw = |effort: f64| model.idle_watts + (model.most_watts - model.idle_watts) * effort;
        // The air that the sockets' lane loses is not made up for by the other lanes' fans.
        let stalled = degree_of(PlantedFault::FailingFan);
        let sinks: [f64; SOCKETS] = std::array::from_fn(|socket| {
            model.resistance
                * (0.95 + 0.1 * chance(("sink", place, socket)))
                * (1.0 + 1.35 * stalled)
        });
        let (mut rpm, mut free) = (RPM[1], [0.0; SOCKETS]);
        for _ in 0..5 {
            let rises = sinks.map(|sink| draw(warming) * sink * (RPM[1] / rpm).sqrt());
            free = [inlet + rises[0], inlet + DOWNSTREAM * rises[0] + rises[1]];
            rpm = (RPM[0] + 125.0 * (free[0].max(free[1]) - 48.0)).clamp(RPM[0], RPM[2]);
        }
        let shed = free.map(|celsius| ((HELD_AT - inlet) / (celsius - inlet)).min(1.0));
        let package_watts = shed.map(|share| draw(effort.now) * share);
        let noise = |socket: usize| chance(("noise", place, socket, now.as_second() / 2)) - 0.5;
        let mut fans = [rpm; FANS];
        fans[FAILING_FAN] += (1_200.0 - rpm) * stalled;
        let gpu_watts = |effort: f64| 75.0 + 600.0 * effort;
        let board = 70.0 + 40.0 * effort.now + 60.0 * (rpm / RPM[2]).powi(3);
        Self {
            inlet,
            packages: std::array::from_fn(|socket| free[socket].min(HELD_AT) + noise(socket)),
            package_watts,
            fans,
            gpu_watts: gpu_watts(effort.now),
            watts: board
                + package_watts.iter().sum::<f64>()
                + model.gpus as f64 * gpu_watts(effort.now),
            first_gpu: inlet + 4.0 + 0.052 * gpu_watts(warming),
        }
    }

    /// Each is a little further from the fans than the last.
    pub fn gpu(&self, gpu: usize) -> f64 {
        self.first_gpu + 2.0 * gpu as f64
    }
}

/// A core or a chiplet, which is never hotter than its package.
pub fn part(machine: &DemoMachine, package: f64, socket: usize, part: usize) -> f64 {
    package - 6.0 * chance(("part", machine.place, socket, part))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::demo::layout::machines;

    fn steady(machine: &DemoMachine, effort: f64) -> Warmth {
        let effort = Exertion { now: effort, felt: effort, felt_below: 0.0 };
        Warmth::of(machine, effort, 1.0, Timestamp::UNIX_EPOCH)
    }

    #[test]
    fn watts_heat_and_fans_rise_together_and_only_the_failing_fan_throttles() {
        for machine in machines(240) {
            let [light, heavy] = [0.5, 1.0].map(|effort| steady(&machine, effort));
            let is_throttled = heavy.packages[1] > THROTTLES_AT;
            assert_eq!(is_throttled, machine.has(PlantedFault::FailingFan), "{}", machine.name);
            if is_throttled {
                assert!(heavy.package_watts[1] < machine.model.most_watts);
                assert!(heavy.fans[FAILING_FAN] < light.fans[0] / 2.0);
            } else {
                assert!(heavy.watts > light.watts && heavy.fans[0] > light.fans[0]);
                assert!(heavy.packages[0] > light.packages[0] + 5.0);
                assert!(heavy.packages[1] > heavy.packages[0], "{}", machine.name);
            }
        }
    }
}
