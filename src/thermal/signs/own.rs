//! Signs of one node: its limits, its sensors, and how it stands beside its peers and its past.

use jiff::Timestamp;

use super::{GPU_NEAR_MARGIN, Headroom, Sign, Signs, WARM_MARGIN};
use crate::model::Node;
use crate::model::text::age;
use crate::thermal::compare::Comparison;
use crate::thermal::profile::Profile;
use crate::thermal::series::Basis;
use crate::thermal::standing::{Excess, Standing};
use crate::thermal::trace::Trace;

/// A node with a present reading, and all that was worked out for it.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    pub node: &'a Node,
    pub trace: &'a Trace,
    pub profile: Option<&'a Profile>,
    pub cpus: Option<&'a Comparison>,
    pub gpus: Option<&'a Comparison>,
}

fn is_over(excess: Option<Excess>, degrees: f64, deviations: f64) -> bool {
    excess.is_some_and(|it| it.is_over(degrees, deviations))
}

/// "socket 1 read 92°C at 165 W".
fn reading(comparison: &Comparison) -> String {
    let Standing { part, celsius, drawn, .. } = *comparison.worst();
    match comparison.basis {
        Basis::PackageWatts => format!("socket {part} read {celsius:.0}°C at {drawn:.0} W"),
        Basis::NodeWatts => format!("socket {part} read {celsius:.0}°C, the node {drawn:.0} W"),
        Basis::Load => format!("socket {part} read {celsius:.0}°C at {:.0}% load", 100.0 * drawn),
        Basis::GpuWatts => format!("its hottest GPU read {celsius:.0}°C at {drawn:.0} W"),
    }
}

impl Subject<'_> {
    pub fn signs(&self, now: Timestamp) -> Signs {
        let (Self { node, trace, profile, .. }, mut signs) = (*self, Signs::default());
        let (throttling, load) = (super::is_throttling(node), profile.and_then(|it| it.load(node)));
        signs.set(Sign::Hot, super::is_hot(node));
        signs.set(Sign::NearLimit, super::is_near_limit(node));
        signs.set(Sign::Warm, super::margin(node).is_some_and(|margin| margin <= WARM_MARGIN));
        signs.set(Sign::Throttling, throttling);
        signs.set(Sign::Loaded, load.is_some_and(|load| load >= 0.7));
        signs.set(Sign::Idle, load.is_some_and(|load| load < 0.2));
        signs.set(Sign::Unlearned, profile.is_none_or(|profile| !profile.learned));
        signs.set(Sign::Unmetered, self.cpus.is_none_or(|it| it.basis == Basis::Load));
        signs.set(Sign::WarmForLoad, profile.and_then(|it| it.above_like_load) >= Some(4.0));
        signs.set(Sign::Stuck, !throttling && trace.is_stuck());
        signs.set(Sign::Jumpy, trace.is_jumpy());
        let never_throttled = node.current_cooling().is_some_and(|it| it.throttles == Some(0));
        let impossible = super::limit(node) + if never_throttled { 3.0 } else { 15.0 };
        signs.set(Sign::Impossible, node.celsius().is_some_and(|it| it.0 >= impossible));
        let gpu_margin = Headroom::of_gpus(node).map(Headroom::margin);
        signs.set(Sign::GpuNearLimit, gpu_margin.is_some_and(|it| it <= GPU_NEAR_MARGIN));

        let mut tell_of = |comparison: Option<&Comparison>,
                           add: &dyn Fn(&mut Signs, &Standing) -> bool| {
            let Some(comparison) = comparison else { return };
            if add(&mut signs, comparison.worst()) {
                let when = comparison
                    .earlier
                    .map(|it| format!(", {} ago", age(now.as_second() - it.second)));
                signs.set(Sign::Untested, when.is_some());
                signs.details.push((reading(comparison) + when.as_deref().unwrap_or("")).into());
            }
        };
        tell_of(self.cpus, &|signs, standing| self.of_sockets(signs, standing));
        tell_of(self.gpus, &of_gpus);
        signs
    }

    /// Says whether a socket stands out.
    fn of_sockets(&self, signs: &mut Signs, standing: &Standing) -> bool {
        let Standing { above_peers, above_past, apart, moved_apart, part, celsius, .. } = *standing;
        signs.set(Sign::Warm, super::limit(self.node) - celsius <= WARM_MARGIN);
        signs.set(Sign::LikePeers, above_peers.is_some_and(|it| !it.is_over(5.0, 2.0)));
        signs.set(Sign::AbovePeers, is_over(above_peers, 8.0, 3.0));
        signs.set(Sign::FarAbovePeers, is_over(above_peers, 15.0, 5.0));
        signs.set(Sign::Outlier, is_over(above_peers, 20.0, 7.0) || is_over(apart, 20.0, 7.0));
        signs.set(Sign::LikePast, above_past.is_some_and(|it| !it.is_over(5.0, 3.5)));
        signs.set(Sign::AbovePast, is_over(above_past, 5.0, 3.5));
        signs.set(Sign::FarAbovePast, is_over(above_past, 12.0, 5.0));
        // A socket that is unusually cool leaves the other ahead, and is no fault.
        let is_raised = |of: Option<Excess>| is_over(of, 4.0, 0.0);
        let apart = apart.filter(|it| it.is_over(12.0, 5.0) && is_raised(above_peers));
        let moved = moved_apart.filter(|it| it.is_over(10.0, 4.0) && is_raised(above_past));
        let lead = |by: Excess, than: &str| {
            format!("socket {part} is {:.0}°C further above the others than {than}", by.degrees)
        };
        signs.tell(Sign::SocketsApart, apart.map(|by| lead(by, "on its peers")));
        signs.set(Sign::SocketRose, moved.is_some());
        signs.details.extend(moved.filter(|_| apart.is_none()).map(|by| lead(by, "it was").into()));
        signs.has_any(&[Sign::AbovePeers, Sign::AbovePast, Sign::SocketsApart, Sign::SocketRose])
    }
}

/// Says whether a GPU stands out.
fn of_gpus(signs: &mut Signs, standing: &Standing) -> bool {
    signs.set(Sign::GpuAbovePeers, is_over(standing.above_peers, 15.0, 5.0));
    signs.set(Sign::GpuAbovePast, is_over(standing.above_past, 12.0, 5.0));
    signs.has_any(&[Sign::GpuAbovePeers, Sign::GpuAbovePast])
}
