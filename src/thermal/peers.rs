//! Which nodes are alike, which are neighbours, and which of them serve as the yardstick.

use std::collections::BTreeMap;

use super::median;
use super::signs::{NEAR_MARGIN, WARM_MARGIN};
use super::trace::Trace;
use crate::model::{Fleet, Node, SensorKind};

/// Fewer like nodes than this cannot say what is usual.
pub(super) const FEWEST_PEERS: usize = 5;
/// Slots may be rack units, and a node may be this many high.
const TALLEST_NODE: i64 = 4;
/// Like nodes at equal load do not leave so wide a band of degrees empty.
const EMPTY_BAND: f64 = 12.0;

fn fact<'a>(node: &'a Node, key: &str) -> Option<&'a str> {
    node.facts()?.value(key).map(|value| &**value)
}

/// Like nodes, by their place in the fleet: one product or, where that is unknown, one stem of the
/// name; and one number of CPUs.
pub fn peer_groups(fleet: &Fleet) -> Vec<Vec<usize>> {
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (at, node) in fleet.nodes.iter().enumerate() {
        let stem = || node.name.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
        let product = fact(node, "hw/product").unwrap_or_else(stem);
        groups.entry((product, fact(node, "hw/cpu_model"), node.cpus)).or_default().push(at);
    }
    groups.into_values().collect()
}

/// Like nodes, and how their load is counted.
#[derive(Debug)]
pub(super) struct Group {
    pub members: Vec<usize>,
    pub threads_per_core: f64,
    /// The highest load at which any of them was seen.
    pub most_load: f64,
}

impl Group {
    pub fn all(fleet: &Fleet, traces: &[Trace]) -> Vec<Self> {
        let group = |members: Vec<usize>| {
            let stated = members.iter().find_map(|&at| stated_threads(&fleet.nodes[at]));
            let seen = Heating::of(members.iter().map(|&at| &traces[at]));
            let threads_per_core = match seen.is_full_at_half() {
                _ if stated == Some(1.0) => 1.0,
                Some(true) => 2.0,
                Some(false) => 1.0,
                None => stated.unwrap_or(1.0),
            };
            let most_load = (seen.most_busy * threads_per_core).min(1.0);
            Self { members, threads_per_core, most_load }
        };
        peer_groups(fleet).into_iter().map(group).collect()
    }
}

fn stated_threads(node: &Node) -> Option<f64> {
    let core = node.sensors().iter().find(|it| it.kind == SensorKind::Core);
    let of_core = core.and_then(|it| Some(it.cpus.as_ref()?.len() as f64)).filter(|&it| it >= 1.0);
    of_core.or(match fact(node, "cpu/smt") {
        Some("on") => Some(2.0),
        Some("off" | "forceoff") => Some(1.0),
        _ => None,
    })
}

/// The mean heat of a group's sockets when no, half and all threads are busy.
#[derive(Default)]
struct Heating {
    sums: [f64; 3],
    counts: [f64; 3],
    most_busy: f64,
}

impl Heating {
    fn of<'a>(traces: impl Iterator<Item = &'a Trace>) -> Self {
        let mut heating = Self::default();
        for point in traces.flat_map(|trace| &trace.points) {
            let Some(busy) = point.busy.get() else { continue };
            heating.most_busy = heating.most_busy.max(busy);
            let level = match busy {
                ..0.1 => 0,
                0.45..0.55 => 1,
                0.8.. => 2,
                _ => continue,
            };
            for celsius in (0..point.sockets.len().max(1)).filter_map(|it| point.socket_celsius(it))
            {
                heating.sums[level] += celsius;
                heating.counts[level] += 1.0;
            }
        }
        heating
    }

    /// Whether half the threads fill every core. A recording does not state its cores, and a site
    /// may give each job both threads of a core, so what was seen comes first.
    fn is_full_at_half(&self) -> Option<bool> {
        let [idle, half, full] = [0, 1, 2].map(|level| self.sums[level] / self.counts[level]);
        let is_known = self.counts.iter().all(|&count| count >= 10.0) && half - idle >= 5.0;
        is_known.then_some(full - half < 0.3 * (half - idle))
    }
}

/// The node under each node, by the labels `rack` and `slot`. None is under two.
pub(super) fn nodes_below(fleet: &Fleet) -> Vec<Option<usize>> {
    let placed = fleet.nodes.iter().enumerate().filter_map(|(at, node)| {
        Some((node.label("rack")?, i64::from(node.label("slot")?.trim().parse::<u32>().ok()?), at))
    });
    let mut placed: Vec<_> = placed.collect();
    placed.sort_unstable();
    let mut below = vec![None; fleet.nodes.len()];
    for (lower, upper) in placed.iter().zip(placed.iter().skip(1)) {
        if lower.0 == upper.0 && (1..=TALLEST_NODE).contains(&(upper.1 - lower.1)) {
            below[upper.2] = Some(lower.2);
        }
    }
    below
}

/// The nodes of each rack. Those without the label are under `None`.
pub(super) fn racks(fleet: &Fleet) -> BTreeMap<Option<&str>, Vec<usize>> {
    let mut racks: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (at, node) in fleet.nodes.iter().enumerate() {
        racks.entry(node.label("rack")).or_default().push(at);
    }
    racks
}

/// A part against its group's curve.
#[derive(Clone, Copy)]
pub(super) struct Offset {
    pub degrees: f64,
    /// How widely like parts spread at its load, as a share of their spread at full load.
    pub scale: f64,
    /// To its limit.
    pub margin: f64,
}

/// Where like parts stand now.
#[derive(Clone, Copy, Debug)]
pub(super) struct Yardstick {
    pub middle: f64,
    /// At full load.
    pub deviation: f64,
    /// From this offset on, a part is with most of its like, but a few are far cooler.
    pub doubted_from: Option<f64>,
}

impl Yardstick {
    pub fn of(mut all: Vec<Offset>) -> Option<Self> {
        let doubted_from = keep_cool_side(&mut all);
        let middle =
            median(all.iter().map(|it| it.degrees)).filter(|_| all.len() >= FEWEST_PEERS)?;
        let deviations = all.iter().map(|it| (it.degrees - middle).abs() / it.scale);
        // A few nodes often lie close together by chance.
        let deviation = 1.4826 * median(deviations)? * (1.0 + 4.0 / all.len() as f64);
        Some(Self { middle, deviation, doubted_from })
    }
}

/// Where like parts fall into a cool and a hot side, keeps only the cool one if it is the larger, or
/// the other is near its limit. Otherwise the cool ones may as well have lighter work as the hot
/// ones a fault, and this gives the degrees from which parts are in that doubt.
fn keep_cool_side(all: &mut Vec<Offset>) -> Option<f64> {
    all.sort_by(|a, b| a.degrees.total_cmp(&b.degrees));
    let is_band = |at: &usize| all[*at].degrees - all[at - 1].degrees >= EMPTY_BAND;
    let bands: Vec<_> = ((all.len() / 10).max(2)..all.len()).filter(is_band).collect();
    let margin = |from: usize| median(all[from..].iter().map(|it| it.margin));
    let is_clear = |&at: &usize| {
        at >= FEWEST_PEERS && (2 * at >= all.len() || margin(at) <= Some(NEAR_MARGIN))
    };
    if let Some(at) = bands.iter().copied().find(is_clear) {
        all.truncate(at);
        return None;
    }
    let doubtful =
        bands.into_iter().find(|&at| 2 * at < all.len() && margin(at) <= Some(WARM_MARGIN));
    doubtful.map(|at| all[at].degrees)
}
