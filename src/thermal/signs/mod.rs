//! What can be said of each node's heat. The rules decide what it means.

mod like;
mod own;
mod shared;

pub(super) use like::among_peers;
pub(super) use own::Subject;
pub(super) use shared::{Surroundings, among_neighbours};

use super::USUAL_LIMIT;
use crate::model::{Node, Sensor, SensorKind, Text};

/// A node this close to its limit is hot, as on the heat map.
const HOT_MARGIN: f64 = 20.0;
/// And this close, it is an alarm there.
pub(super) const NEAR_MARGIN: f64 = 10.0;
/// Further from its limit than this, a node is well enough without anything to compare it with.
pub(super) const WARM_MARGIN: f64 = 25.0;
/// GPUs are built to work nearer their limit than processors are.
const GPU_NEAR_MARGIN: f64 = 5.0;

macro_rules! signs {
    ($($sign:ident),*) => {
        /// Each is the predicate of that name. docs/heat.md gives their thresholds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd)]
        pub enum Sign { $($sign),* }

        pub const SIGNS: &[(Sign, &str)] = &[$((Sign::$sign, stringify!($sign))),*];
    };
}

signs!(
    Hot,
    NearLimit,
    Throttling,
    Loaded,
    Idle,
    Unlearned,
    UnderHot,
    LikePeers,
    AbovePeers,
    FarAbovePeers,
    LikePast,
    AbovePast,
    FarAbovePast,
    RackRose,
    RackAbovePeers,
    RackDiffers,
    AboveRack,
    RoomNearLimit,
    FanSlow,
    SocketsApart,
    SettingDiffers,
    Stuck,
    Jumpy,
    Lone,
    Impossible,
    Warm,
    Unmetered,
    Untested,
    Outlier,
    SocketRose,
    WarmForLoad,
    RackWarm,
    RackInletRose,
    RackInletHigh,
    RoomWarm,
    GpuNearLimit,
    GpuAbovePeers,
    GpuAbovePast
);

impl Sign {
    /// A site's stored rules may be older than this sign.
    pub fn is_added(self) -> bool {
        self >= Self::Warm
    }
}

/// The signs that hold of one node.
#[derive(Clone, Debug, Default)]
pub struct Signs {
    held: u64,
    /// The figures behind some of them, in words.
    pub details: Vec<Text>,
}

impl Signs {
    pub fn has(&self, sign: Sign) -> bool {
        self.held >> sign as u32 & 1 == 1
    }

    pub fn has_any(&self, signs: &[Sign]) -> bool {
        signs.iter().any(|&sign| self.has(sign))
    }

    pub fn names(&self) -> impl Iterator<Item = &'static str> {
        SIGNS.iter().filter(|sign| self.has(sign.0)).map(|sign| sign.1)
    }

    fn set(&mut self, sign: Sign, holds: bool) {
        self.held |= u64::from(holds) << sign as u32;
    }

    fn tell(&mut self, sign: Sign, detail: Option<impl Into<Text>>) {
        self.set(sign, detail.is_some());
        self.details.extend(detail.map(Into::into));
    }

    pub fn is_hot(&self) -> bool {
        self.has(Sign::Hot) || self.has(Sign::Throttling)
    }

    /// No load excuses this.
    pub fn is_strained(&self) -> bool {
        self.has(Sign::NearLimit) || self.has(Sign::Throttling)
    }

    /// Hot, or well on its way for no good reason. These nodes are put to the rules.
    pub fn is_suspect(&self) -> bool {
        use Sign::*;
        let is_raised = self.has(AbovePast) || self.has(WarmForLoad) && !self.has(LikePeers);
        self.is_hot()
            || self.has_any(&[FarAbovePeers, FarAbovePast, SocketsApart, SocketRose])
            || self.has_any(&[RackRose, RackAbovePeers, RackInletHigh])
            || self.has_any(&[GpuNearLimit, GpuAbovePeers, GpuAbovePast])
            || self.has(AbovePeers) && self.has(AbovePast)
            || self.has(RoomWarm) && self.has(RackWarm)
            || self.has(Warm) && self.has_any(&[Jumpy, Lone])
            || self.has_any(&[FanSlow, Stuck]) && is_raised
            || self.has(SettingDiffers) && self.has(WarmForLoad)
    }
}

/// A sensor's temperature beside the one at which its part slows itself.
#[derive(Clone, Copy, Debug)]
pub struct Headroom {
    pub celsius: f64,
    pub limit: f64,
}

impl Headroom {
    pub fn margin(self) -> f64 {
        self.limit - self.celsius
    }

    fn least<'a>(sensors: impl Iterator<Item = &'a Sensor>) -> Option<Self> {
        let all = sensors.filter_map(|it| {
            Some(Self { celsius: it.celsius?.0, limit: it.crit.map_or(USUAL_LIMIT, |crit| crit.0) })
        });
        all.min_by(|a, b| a.margin().total_cmp(&b.margin()))
    }

    /// Of the CPU sensor that is nearest its own limit.
    pub fn of_cpus(node: &Node) -> Option<Self> {
        Self::least(node.current_sensors().iter().filter(|it| it.kind.is_cpu()))
    }

    pub fn of_gpus(node: &Node) -> Option<Self> {
        Self::least(node.current_sensors().iter().filter(|it| it.kind == SensorKind::Gpu))
    }
}

pub fn margin(node: &Node) -> Option<f64> {
    Headroom::of_cpus(node).map(Headroom::margin)
}

pub fn is_hot(node: &Node) -> bool {
    margin(node).is_some_and(|margin| margin <= HOT_MARGIN)
}

pub fn is_near_limit(node: &Node) -> bool {
    margin(node).is_some_and(|margin| margin <= NEAR_MARGIN)
}

pub fn limit(node: &Node) -> f64 {
    node.hottest().and_then(|sensor| sensor.crit).map_or(USUAL_LIMIT, |crit| crit.0)
}

fn is_throttling(node: &Node) -> bool {
    node.current_cooling().is_some_and(|cooling| cooling.throttling)
}

pub(super) fn is_strained(node: &Node) -> bool {
    is_near_limit(node) || is_throttling(node)
}
