//! Thermal profiles, and how far each node now is from its own past and from its peers.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::fit::{ANY_SERVER, Curve, Digest, Fit, Gap, Prior, Sums, USUAL_LAG};
use super::median;
use super::signs::{NEAR_MARGIN, WARM_MARGIN};
use super::trace::{Trace, share};
use crate::model::text::count;
use crate::model::{Cancelled, Control, Fleet, Node};

/// Fewer like nodes than this cannot say what is usual.
pub(super) const FEWEST_PEERS: usize = 5;
/// Slots may be rack units, and a node may be this many high.
const TALLEST_NODE: i64 = 4;
/// Less of a change than this is the room breathing.
const LEAST_CHANGE: f64 = 5.0;
/// The largest standard error, in degrees, at which a group's curve is used as a yardstick.
const MOST_DOUBT: f64 = 5.0;
/// Like nodes at equal load do not leave so wide a band of degrees empty.
const RIFT: f64 = 12.0;

#[derive(Clone, Debug)]
pub struct Profile {
    /// Of the hottest CPU sensor.
    pub curve: Curve,
    /// Seconds to cover 63% of a step in load.
    pub lag: f64,
    pub sockets: Vec<(u32, Curve)>,
    pub samples: usize,
    /// Its own history fixes the curve. Otherwise it leans on its peers.
    pub learned: bool,
    /// The other like nodes that have readings.
    pub peers: usize,
    /// Degrees above what its older history predicts.
    pub above_past: Option<Excess>,
    /// Degrees above like nodes at equal load.
    pub above_peers: Option<Excess>,
    /// It is with most like nodes, but they are warm, and a few are far cooler at the same load.
    pub is_in_hot_camp: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Excess {
    pub degrees: f64,
    /// The standard deviation of that figure on a healthy node.
    pub usual: f64,
}

impl Excess {
    pub(super) fn is_over(&self, degrees: f64, deviations: f64) -> bool {
        self.degrees >= degrees.max(deviations * self.usual)
    }

    pub(super) fn is_change(&self) -> bool {
        Self { degrees: self.degrees.abs(), ..*self }.is_over(LEAST_CHANGE, 3.5)
    }
}

impl Profile {
    /// Where it comes from, in words.
    pub fn basis(&self) -> String {
        match (self.learned, self.peers) {
            (true, _) => format!("learned from {}", count(self.samples, "reading")),
            (false, 0) => "little history and no like nodes: a usual server is assumed".to_owned(),
            (false, peers) => format!("little history: leans on {}", count(peers, "like node")),
        }
    }
}

/// Like nodes, by their place in the fleet: one product or, where that is unknown, one stem of the
/// name; and one number of CPUs.
pub fn peer_groups(fleet: &Fleet) -> Vec<Vec<usize>> {
    let mut groups: BTreeMap<_, Vec<usize>> = BTreeMap::new();
    for (at, node) in fleet.nodes.iter().enumerate() {
        let fact = |key| node.facts().and_then(|facts| facts.value(key)).map(|value| &**value);
        let stem = || node.name.split(|c: char| c.is_ascii_digit()).next().unwrap_or_default();
        let kind = (fact("hw/product").unwrap_or_else(stem), fact("hw/cpu_model"), node.cpus);
        groups.entry(kind).or_default().push(at);
    }
    groups.into_values().collect()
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

/// The curve of a group. Each node has one vote, and one that fits badly has less.
fn usual(digests: &[&Digest]) -> (Prior, Fit) {
    let sums = digests.iter().map(|it| if it.has_past() { it.halves[0] } else { it.whole() });
    let sums: Vec<_> = sums.collect();
    let (mut fit, mut tolerance) = (Sums::default().fit(&ANY_SERVER, 0.0), f64::INFINITY);
    for _ in 0..5 {
        let pooled = sums.iter().fold(Sums::default(), |pooled, own| {
            pooled.plus(own, 1.0 / (1.0 + own.error(&fit.curve) / tolerance) / own.count().max(1.0))
        });
        fit = pooled.fit(&ANY_SERVER, 0.1);
        tolerance = 4.0 * median(sums.iter().map(|own| own.error(&fit.curve))).unwrap_or(0.0) + 4.0;
    }
    let loose = if digests.len() < FEWEST_PEERS { 2.5 } else { 1.0 };
    let spread = [3.0, 1.0 + 0.2 * fit.curve.rise.abs(), 1.0].map(|spread| spread * loose);
    (Prior { curve: fit.curve, spread }, fit)
}

/// A node against its group's curve.
#[derive(Clone, Copy)]
struct Standing {
    degrees: f64,
    /// How widely like nodes spread at its load.
    scale: f64,
    /// To its limit.
    margin: f64,
}

/// Where like nodes fall into a cool and a hot camp, keeps the cool one as the yardstick if it is the
/// larger, or the other is near its limit. Otherwise the cool ones may as well have lighter work as
/// the hot ones a fault, and this gives the degrees from which nodes are in that doubt.
fn choose_yardstick(all: &mut Vec<Standing>) -> Option<f64> {
    all.sort_by(|a, b| a.degrees.total_cmp(&b.degrees));
    let is_rift = |at: &usize| all[*at].degrees - all[at - 1].degrees >= RIFT;
    let rifts: Vec<_> = ((all.len() / 10).max(2)..all.len()).filter(is_rift).collect();
    let margin = |from: usize| median(all[from..].iter().map(|it| it.margin));
    let is_clear = |&at: &usize| {
        at >= FEWEST_PEERS && (2 * at >= all.len() || margin(at) <= Some(NEAR_MARGIN))
    };
    if let Some(at) = rifts.iter().copied().find(is_clear) {
        all.truncate(at);
        return None;
    }
    let doubtful =
        rifts.into_iter().find(|&at| 2 * at < all.len() && margin(at) <= Some(WARM_MARGIN));
    doubtful.map(|at| all[at].degrees)
}

/// One for each node that has readings of both heat and load. `celsius` holds present readings,
/// and `margins` how far they are from their limits.
pub(super) fn learn(
    traces: &[Trace],
    (celsius, margins): (&[Option<f64>], &[Option<f64>]),
    (groups, below): (&[Vec<usize>], &[Option<usize>]),
    control: &Control,
) -> Result<Vec<Option<Profile>>, Cancelled> {
    let digests = traces.par_iter().zip(below).map(|(trace, below)| {
        control.check()?;
        let below = below.map(|below| traces[below].loads_at(&trace.points));
        Ok(Digest::of(&trace.points, &below.unwrap_or_default()))
    });
    let digests = digests.collect::<Result<Vec<_>, Cancelled>>()?;
    let mut profiles = vec![None; traces.len()];
    for group in groups {
        let mut group = group.clone();
        group.retain(|&at| digests[at].whole().count() > 0.0);
        let (prior, pooled) = usual(&group.iter().map(|&at| &digests[at]).collect::<Vec<_>>());
        let lag = median(group.iter().filter_map(|&at| digests[at].lag)).unwrap_or(USUAL_LAG);
        let now = |at: usize| {
            celsius[at].filter(|_| traces[at].points.last().is_some_and(|it| it.load.is_some()))
        };
        // Like nodes differ most in how well they shed heat, so they spread out under load.
        let against_peers = |at: usize| {
            let [_, most] = digests[at].felt;
            // Peers that were never seen at such a load say nothing of it.
            (pooled.doubt(most) <= MOST_DOUBT).then_some(Standing {
                degrees: now(at)? - prior.curve.at(most),
                scale: 0.4 + 0.6 * most[0],
                margin: margins[at]?,
            })
        };
        let mut gaps: Vec<_> = group.iter().filter_map(|&at| against_peers(at)).collect();
        let hot_camp = choose_yardstick(&mut gaps);
        let middle =
            median(gaps.iter().map(|it| it.degrees)).filter(|_| gaps.len() >= FEWEST_PEERS);
        let deviations = gaps.iter().filter_map(|it| Some((it.degrees - middle?).abs() / it.scale));
        let deviation = 1.4826 * median(deviations).unwrap_or(0.0);
        for &at in &group {
            let digest = &digests[at];
            let (curve, above_past) = own_curve(digest, &prior, now(at));
            let sockets = (0..).zip(&traces[at].sockets);
            profiles[at] = Some(Profile {
                curve,
                lag: digest.lag.unwrap_or(lag),
                sockets: sockets.filter_map(|(n, gap)| Some((n, gap.upon(&curve)?))).collect(),
                samples: digest.whole().count() as usize,
                learned: digest.lag.is_some(),
                peers: group.len() - 1,
                above_past,
                above_peers: against_peers(at).zip(middle).map(|(own, middle)| Excess {
                    degrees: own.degrees - middle,
                    usual: deviation * own.scale,
                }),
                is_in_hot_camp: against_peers(at)
                    .zip(hot_camp)
                    .is_some_and(|(own, from)| own.degrees >= from),
            });
        }
    }
    Ok(profiles)
}

/// A node that has changed keeps the shape of its past, moved to where it is now.
fn own_curve(digest: &Digest, prior: &Prior, now: Option<f64>) -> (Curve, Option<Excess>) {
    let (past, [least, most]) = (digest.fit(&digest.halves[0], prior), digest.felt);
    let above_past = now.filter(|_| digest.has_past()).map(|now| Excess {
        degrees: (now - past.curve.at(most)).max(0.0) + (now - past.curve.at(least)).min(0.0),
        usual: past.doubt(most).hypot(digest.halves[0].noise().sqrt()),
    });
    let curve = match above_past.filter(Excess::is_change) {
        Some(change) => Curve { idle: past.curve.idle + change.degrees, ..past.curve },
        None => digest.fit(&digest.whole(), prior).curve,
    };
    // Work never cools a node, whatever noise suggests.
    (Curve { rise: curve.rise.max(1.0), below: curve.below.max(0.0), ..curve }, above_past)
}

#[derive(Clone, Copy, Debug)]
pub struct CoreCurve {
    pub socket: u32,
    pub index: u32,
    pub curve: Curve,
}

/// How far each core of a node lies below the hottest of its socket.
#[derive(Debug, Default)]
pub struct Cores(BTreeMap<(u32, u32), Gap>);

impl Cores {
    /// Each reading is a socket, a core and its temperature.
    pub fn add(&mut self, node: &Node, busy: Option<f64>, readings: &[(u32, u32, f64)]) {
        let Some(load) = share(busy, node.cpus) else { return };
        let mut hottest = BTreeMap::new();
        for &(socket, _, celsius) in readings {
            hottest.entry(socket).and_modify(|it| *it = celsius.max(*it)).or_insert(celsius);
        }
        for &(socket, index, celsius) in readings {
            self.0.entry((socket, index)).or_default().add(load, celsius - hottest[&socket]);
        }
    }

    pub fn curves(&self, profile: &Profile) -> Vec<CoreCurve> {
        let curves = self.0.iter().filter_map(|(&(socket, index), gap)| {
            let whole = profile.sockets.iter().find(|it| it.0 == socket);
            let curve = gap.upon(whole.map_or(&profile.curve, |it| &it.1))?;
            Some(CoreCurve { socket, index, curve })
        });
        curves.collect()
    }
}
