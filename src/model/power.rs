//! What explains a node's heat: the power that it draws, and the air that it takes in.

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::Celsius;

/// How long a reading goes on explaining temperatures that come without one.
const STANDS_FOR: SignedDuration = SignedDuration::from_mins(2);

/// More sockets or GPUs than any machine has; a larger number from a node must not size a list.
pub const MOST_PARTS: usize = 64;

/// Power drawn, typed so that it is not mixed up with the kernel's microwatts.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Watts(pub f64);

impl Watts {
    /// A meter with nothing wired to it shows 0, or the top of its range.
    pub fn plausible(watts: f64) -> Option<Self> {
        (watts > 0.0 && watts < 30_000.0).then_some(Self(watts))
    }
}

/// No room that holds working machines is outside this range.
pub fn plausible_inlet(degrees: f64) -> Option<Celsius> {
    (degrees > 0.0 && degrees < 90.0).then_some(Celsius(degrees))
}

/// By socket or GPU number. Empty where there are no meters.
pub type WattsByPart = SmallVec<[Option<Watts>; 2]>;

/// Each field is unknown unless it was measured.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Power {
    /// Of the whole node.
    pub watts: Option<Watts>,
    pub package_watts: WattsByPart,
    /// By the `index` of each GPU's sensors.
    pub gpu_watts: WattsByPart,
    pub inlet: Option<Celsius>,
}

impl Power {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    pub fn of_socket(&self, socket: usize) -> Option<Watts> {
        *self.package_watts.get(socket)?
    }

    pub fn set_socket(&mut self, socket: usize, watts: Option<Watts>) {
        set(&mut self.package_watts, socket, watts);
    }

    pub fn set_gpu(&mut self, gpu: usize, watts: Option<Watts>) {
        set(&mut self.gpu_watts, gpu, watts);
    }

    pub fn of_all_packages(&self) -> Option<Watts> {
        total(&self.package_watts)
    }

    pub fn of_all_gpus(&self) -> Option<Watts> {
        total(&self.gpu_watts)
    }
}

fn set(parts: &mut WattsByPart, at: usize, watts: Option<Watts>) {
    if at < MOST_PARTS {
        parts.resize(parts.len().max(at + 1), None);
        parts[at] = watts;
    }
}

/// Unknown if any part is.
fn total(parts: &[Option<Watts>]) -> Option<Watts> {
    let sum = parts.iter().map(|part| Some(part.as_ref()?.0)).sum::<Option<f64>>();
    sum.filter(|_| !parts.is_empty()).map(Watts)
}

/// The latest of each reading. They may come on lines of their own, as from a BMC.
#[derive(Clone, Debug, Default)]
pub struct RecentPower {
    power: Power,
    /// When each field was last given.
    times: [Timestamp; 4],
}

impl RecentPower {
    /// Takes the fields that `seen` carries, and forgets the others once they are old.
    pub fn update(&mut self, seen: Power, now: Timestamp) {
        fn hold<T: Default + PartialEq>(
            held: &mut T,
            time: &mut Timestamp,
            new: T,
            now: Timestamp,
        ) {
            if new != T::default() || now.duration_since(*time).abs() > STANDS_FOR {
                (*held, *time) = (new, now);
            }
        }
        let Self { power, times: [node, packages, gpus, inlet] } = self;
        hold(&mut power.watts, node, seen.watts, now);
        hold(&mut power.package_watts, packages, seen.package_watts, now);
        hold(&mut power.gpu_watts, gpus, seen.gpu_watts, now);
        hold(&mut power.inlet, inlet, seen.inlet, now);
    }

    pub fn get(&self) -> &Power {
        &self.power
    }
}
