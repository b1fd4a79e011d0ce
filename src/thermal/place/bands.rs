//! Node weights that follow heat: a prediction for each node, its band, and that band's weight.
//!
//! Busy nodes go by their predicted temperature. Idle ones go before most of them, and among
//! themselves by how steeply they warm. Where jobs take nodes whole, the gentlest go first. Where
//! jobs share nodes, the steepest do: the next job is then likely to be small, and holding a steep
//! node at a light load keeps the whole-node jobs, which make the peak, on the gentle ones.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::thermal::{Profile, median, quantile};

pub const BANDS: u32 = 14;
/// A band is this share of a usual node's rise, within these degrees.
const WIDTH: (f64, [f64; 2]) = (0.11, [2.0, 5.0]);
/// These four are in bands. A node keeps its band until it is this far outside it.
const HYSTERESIS: f64 = 0.33;
/// Where the coolest nodes would lie if they were busy and drew no power.
const COOLEST: f64 = 4.7;
/// How far a node moves ahead for being idle, and the most that its steepness then moves it.
const IDLE_AHEAD: f64 = 2.0;
const MOST_LEAN: f64 = 3.3;
/// With this share of the busy nodes only partly taken, steepness counts neither way.
const EVEN_SHARING: f64 = 0.25;
/// The first band holds at least one node in this many, or all of a turn's jobs would go to one.
const FIRST_OF: usize = 80;
/// A reading within this many degrees of the profile is partly noise and lag, and counts half.
const DOUBT: f64 = 8.0;
/// After the bands come the nodes of unknown heat, and then the unfit, again by band.
const LEVELS: u32 = 2 * BANDS + 1;
/// Slurm gives the numbers from here on meanings of their own.
const CEILING: u32 = u32::MAX - 1;

/// How warm a node will be with the jobs that it has, in °C.
#[derive(Clone, Copy, Debug)]
pub struct PredictedHeat {
    celsius: f64,
    idle: f64,
    rise: f64,
    /// The share of it that Slurm has given out.
    allocated: f64,
}

impl PredictedHeat {
    /// `load` is what it did at its reading, which a job that has just started is not yet part of.
    pub fn of(profile: &Profile, reading: f64, [load, below]: [f64; 2], allocated: f64) -> Self {
        let surprise = reading - profile.at([load, below]);
        let surprise = surprise - 0.5 * surprise.clamp(-DOUBT, DOUBT);
        let celsius = profile.at([allocated.max(load), below]) + surprise;
        Self { celsius, idle: profile.curve.idle, rise: profile.rise(), allocated }
    }
}

/// What places the nodes of one tier in bands. One node's job hardly moves it.
struct BandScale {
    coolest: f64,
    usual_rise: f64,
    width: f64,
    /// From 1, where the gentlest idle nodes go first, to -1.
    lean: f64,
    /// Nodes that lie before this are put here.
    first: f64,
}

impl BandScale {
    fn of(all: &[PredictedHeat]) -> Option<Self> {
        let usual_rise = median(all.iter().map(|it| it.rise))?;
        let busy = all.iter().filter(|it| it.allocated > 0.0);
        let shared = busy.clone().filter(|it| it.allocated < 1.0).count() as f64;
        let mut scale = Self {
            coolest: quantile(all.iter().map(|it| it.idle), 0.05)?,
            usual_rise,
            width: (WIDTH.0 * usual_rise).clamp(WIDTH.1[0], WIDTH.1[1]),
            lean: (1.0 - shared / busy.count().max(1) as f64 / EVEN_SHARING).max(-1.0),
            first: 0.0,
        };
        let mut places = Vec::from_iter(all.iter().map(|it| scale.place(it)));
        scale.first = *places.select_nth_unstable_by(all.len() / FIRST_OF, f64::total_cmp).1;
        Some(scale)
    }

    /// In bands.
    fn place(&self, heat: &PredictedHeat) -> f64 {
        let steepness = ((heat.rise - self.usual_rise) / self.width).clamp(-MOST_LEAN, MOST_LEAN);
        let ahead = if heat.allocated > 0.0 { 0.0 } else { IDLE_AHEAD - self.lean * steepness };
        (COOLEST + (heat.celsius - self.coolest) / self.width - ahead).max(self.first)
    }
}

/// A node whose weight may be changed.
#[derive(Clone, Copy, Debug)]
pub struct WeighedNode {
    /// The weight that the site gave it.
    pub own: u32,
    pub weight: u32,
    pub heat: Option<PredictedHeat>,
    pub is_unfit: bool,
}

/// The first and last weight that the nodes of each of the site's weights may get.
///
/// A tier moves up to make room for the bands of those below it, as far as `others` let it. Those
/// are the weights of other nodes, which stay and must not be passed.
pub fn tiers(own: impl Iterator<Item = u32>, others: &[u32]) -> BTreeMap<u32, [u32; 2]> {
    let mut sizes = BTreeMap::<u32, usize>::new();
    own.for_each(|own| *sizes.entry(own).or_default() += 1);
    let (mut tiers, mut free) = (BTreeMap::new(), 0);
    for (&own, &size) in &sizes {
        let first = own.max(free);
        let heavier = others.iter().copied().filter(|&other| other > own).min().unwrap_or(CEILING);
        let below = sizes.range(own..heavier.max(own)).map(|(own, _)| *own);
        let has_room = first.saturating_add(LEVELS * below.clone().count() as u32) <= heavier;
        let ceiling = below.clone().nth(1).filter(|_| !has_room).unwrap_or(heavier);
        // A node alone in its tier has none to be put before or after.
        let levels = if size > 1 || others.contains(&own) { LEVELS } else { 1 };
        free = first.saturating_add(levels).min(ceiling).max(first.saturating_add(1));
        tiers.insert(own, [first, free - 1]);
    }
    tiers
}

/// The weights to change, at most `cap`, by place in `nodes`.
pub fn reweigh(nodes: &[WeighedNode], others: &[u32], cap: usize) -> Vec<(usize, u32)> {
    let tiers = tiers(nodes.iter().map(|node| node.own), others);
    let mut heats = BTreeMap::<u32, Vec<_>>::new();
    nodes.iter().for_each(|node| heats.entry(node.own).or_default().extend(node.heat));
    let scales = BTreeMap::from_iter(heats.iter().map(|(own, all)| (own, BandScale::of(all))));
    let mut changes = Vec::new();
    for (at, node) in nodes.iter().enumerate() {
        let [first, last] = tiers[&node.own];
        let place = node.heat.zip(scales[&node.own].as_ref()).map(|(it, scale)| scale.place(&it));
        let weight = |off: f64| {
            let band = place.map(|place| ((place + off) as u32).min(BANDS - 1));
            let level = match node.is_unfit {
                true => BANDS + 1 + band.unwrap_or(0),
                false => band.unwrap_or(BANDS),
            };
            first.saturating_add(level).min(last)
        };
        if !(weight(-HYSTERESIS)..=weight(HYSTERESIS)).contains(&node.weight) {
            changes.push((at, weight(0.0)));
        }
    }
    // Under the cap, the heavier tiers move out of the way first, and then the largest errors go.
    changes.sort_by_key(|&(at, to)| {
        let WeighedNode { own, weight, .. } = nodes[at];
        Reverse(((weight < tiers[&own][0]).then_some(own), weight.abs_diff(to)))
    });
    changes.truncate(cap);
    changes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn node(own: u32, celsius: Option<f64>) -> WeighedNode {
        let heat = celsius.map(|celsius| PredictedHeat {
            celsius,
            idle: 40.0,
            rise: 10.0,
            allocated: 1.0,
        });
        WeighedNode { own, weight: own, heat, is_unfit: false }
    }

    fn settle(nodes: &mut [WeighedNode], others: &[u32], cap: usize) -> usize {
        let changes = reweigh(nodes, others, cap);
        changes.iter().for_each(|&(at, weight)| nodes[at].weight = weight);
        changes.len()
    }

    #[test]
    fn unknown_comes_after_the_hottest_and_unfit_after_that() {
        let mut nodes =
            [Some(40.0), Some(54.0), Some(200.0), None, Some(40.0)].map(|it| node(1, it));
        nodes[4].is_unfit = true;
        assert_eq!(settle(&mut nodes, &[], 9), 5);
        assert!(nodes.is_sorted_by(|a, b| a.weight < b.weight), "{nodes:?}");
    }

    #[test]
    fn a_node_on_the_edge_of_a_band_is_written_once() {
        let edge = 40.0 + 2.0 * (7.0 - COOLEST);
        let mut nodes = [node(1, Some(40.0)), node(1, None)];
        settle(&mut nodes, &[], 9);
        let writes = [0.3, -0.3, 0.6, -0.6, -1.0].map(|off| {
            nodes[1].heat = node(1, Some(edge + off)).heat;
            settle(&mut nodes, &[], 9)
        });
        assert_eq!(writes, [1, 0, 0, 0, 1]);
    }

    #[test]
    fn steep_idle_nodes_go_first_only_where_jobs_share_nodes() {
        let order = |allocated: f64| {
            let heat =
                |(rise, allocated)| PredictedHeat { celsius: 40.0, idle: 40.0, rise, allocated };
            let nodes = [(40.0, 0.0), (20.0, 0.0), (30.0, allocated)];
            let mut nodes = nodes.map(|it| WeighedNode { heat: Some(heat(it)), ..node(1, None) });
            settle(&mut nodes, &[], 9);
            nodes[0].weight.cmp(&nodes[1].weight)
        };
        assert!(order(0.25).is_lt() && order(1.0).is_gt());
    }

    #[test]
    fn tiers_make_room_only_as_far_as_the_other_nodes_let_them() {
        let of =
            |others: &[u32]| Vec::from_iter(tiers([1, 1, 2, 2].into_iter(), others).into_values());
        assert_eq!([of(&[]), of(&[500])], [[[1, 29], [30, 58]]; 2]);
        assert_eq!(of(&[5]), [[1, 1], [2, 4]]);
    }

    proptest! {
        #[test]
        fn the_sites_order_holds_at_every_turn_and_the_writes_end(
            own in prop::collection::vec((0..6usize, prop::option::of(20.0..110.0)), 1..14),
            others in prop::collection::vec(0..6usize, 0..3),
            cap in 1..5usize,
        ) {
            let weights = [0, 1, 2, 10, 100, CEILING - 1];
            let mut nodes = Vec::from_iter(own.iter().map(|&(own, it)| node(weights[own], it)));
            let others = Vec::from_iter(others.iter().map(|&at| weights[at]));
            let mut writes = 0;
            while let changed @ 1.. = settle(&mut nodes, &others, cap) {
                writes += changed;
                prop_assert!(changed <= cap && writes <= nodes.len());
                let all = nodes.iter().map(|it| (it.own, it.weight));
                let all = Vec::from_iter(all.chain(others.iter().map(|&it| (it, it))));
                for (a, b) in all.iter().flat_map(|a| all.iter().map(move |b| (a, b))) {
                    prop_assert!(a.1 < CEILING && (a.0 >= b.0 || a.1 < b.1), "{all:?}");
                }
            }
        }
    }
}
