//! Signs of a rack and of the room: heat that neighbours share.

use super::{Sign, Signs};
use crate::model::text::{count, some_of};
use crate::model::{Fleet, Text};
use crate::thermal::compare::Comparison;
use crate::thermal::median;
use crate::thermal::peers::{FEWEST_PEERS, racks};
use crate::thermal::series::Basis;
use crate::thermal::standing::Excess;
use crate::thermal::trace::Inlet;

/// Fewer warm neighbours than this may be chance.
const FEWEST_NEIGHBOURS: usize = 3;
/// By this much must the median inlet rise, of one rack and of the whole room.
const RACK_INLET_RISE: f64 = 6.0;
const ROOM_INLET_RISE: f64 = 4.0;
/// Most servers are rated for air up to 35 °C, and real racks do run at that.
const RATED_INLET: f64 = 35.0;
const HIGH_INLET: f64 = 38.0;
/// Up to this load, no job can add much more heat than another.
const LIGHT_LOAD: f64 = 0.55;
/// The most that a change of job was seen to add to a real node at one load.
const BEYOND_ANY_JOB: f64 = 22.0;

/// Each list has an entry for each node.
pub struct Surroundings<'a> {
    pub fleet: &'a Fleet,
    pub comparisons: &'a [Option<Comparison>],
    pub inlets: &'a [Option<Inlet>],
    pub below: &'a [Option<usize>],
}

/// The medians of some nodes. A rack's middle node is a far steadier figure than any one node's.
#[derive(Default)]
struct Medians {
    inlet: Option<f64>,
    inlet_rise: Option<f64>,
    inlet_above_peers: Option<f64>,
    above_past: Option<f64>,
    above_peers: Option<f64>,
    /// Above their past, of the nodes whose rise a hotter job would not explain.
    proven: Option<Excess>,
    is_metered: bool,
}

struct Rack<'a> {
    name: Option<&'a str>,
    /// Those with a present reading.
    nodes: Vec<usize>,
    medians: Medians,
}

impl Surroundings<'_> {
    /// How far a node is above its past, if its watts are known or it has little to do.
    fn proven(&self, at: usize) -> Option<Excess> {
        let Comparison { basis, now, .. } = self.comparisons[at].as_ref()?;
        now.whole_above_past.filter(|_| *basis != Basis::Load || now.load <= Some(LIGHT_LOAD))
    }

    fn medians(&self, nodes: &[usize]) -> Medians {
        let of = |figure: &dyn Fn(usize) -> Option<f64>| {
            let all: Vec<_> = nodes.iter().filter_map(|&at| figure(at)).collect();
            let is_enough = all.len() >= FEWEST_NEIGHBOURS.max(nodes.len() / 4);
            median(all).filter(|_| is_enough)
        };
        let compared = |at: usize| self.comparisons[at].as_ref();
        let proven = || nodes.iter().filter_map(|&at| self.proven(at));
        let proven = median(proven().map(|it| it.degrees)).zip(median(proven().map(|it| it.usual)));
        let metered =
            nodes.iter().filter_map(|&at| compared(at)).filter(|it| it.basis != Basis::Load);
        Medians {
            inlet: of(&|at| Some(self.inlets[at]?.celsius)),
            inlet_rise: of(&|at| self.inlets[at]?.rise),
            inlet_above_peers: of(&|at| compared(at)?.inlet_above_peers),
            above_past: of(&|at| Some(compared(at)?.now.whole_above_past?.degrees)),
            above_peers: of(&|at| Some(compared(at)?.now.whole_above_peers?.degrees)),
            proven: proven.map(|(degrees, usual)| Excess { degrees, usual }),
            is_metered: 2 * metered.count() > nodes.len(),
        }
    }
}

impl Medians {
    /// Its processors rose together, and not for a change of job.
    fn has_risen(&self) -> bool {
        match self.proven {
            Some(proven) => self.above_past >= Some(5.0) && proven.is_over(7.0, 2.2),
            None => self.above_past >= Some(BEYOND_ANY_JOB),
        }
    }

    /// Not enough to blame it alone, but enough to share the blame with a rack that is.
    fn is_warm(&self) -> bool {
        let has_crept = match self.proven {
            Some(proven) => self.above_past >= Some(4.0) && proven.is_over(5.0, 1.5),
            None => self.above_past >= Some(8.0),
        };
        let is_over_rating = self.inlet >= Some(RATED_INLET) && self.inlet_rise.is_none();
        has_crept || is_over_rating || self.inlet_rise >= Some(ROOM_INLET_RISE - 1.0)
    }

    fn describe(&self, whose: &str) -> Option<Text> {
        let rise = self.inlet_rise.filter(|&it| it >= 2.0).map(|it| format!(", up {it:.0}°C"));
        let is_telling = rise.is_some()
            || self.inlet >= Some(RATED_INLET)
            || self.inlet_above_peers >= Some(5.0);
        let text = match (self.inlet.filter(|_| is_telling), self.above_past, self.above_peers) {
            (Some(inlet), ..) => format!("inlet is {inlet:.0}°C{}", rise.unwrap_or_default()),
            (_, Some(by @ 4.0..), _) => format!("node is {by:.0}°C above its past"),
            (.., Some(by @ 4.0..)) => format!("node is {by:.0}°C above its peers"),
            _ => return None,
        };
        Some(format!("{whose} median {text}").into())
    }
}

fn holders(
    nodes: &[usize],
    signs: &[Option<Signs>],
    holds: impl Fn(usize, &Signs) -> bool,
) -> Vec<usize> {
    nodes.iter().copied().filter(|&at| signs[at].as_ref().is_some_and(|it| holds(at, it))).collect()
}

fn set(nodes: &[usize], signs: &mut [Option<Signs>], sign: Sign) {
    nodes.iter().for_each(|&at| signs[at].iter_mut().for_each(|it| it.set(sign, true)));
}

impl Rack<'_> {
    /// Those of its nodes that have each of the signs of a rack. `usual` is the usual rack's lead.
    fn faults(
        &self,
        around: &Surroundings,
        signs: &[Option<Signs>],
        usual: Option<f64>,
    ) -> [(Sign, Vec<usize>); 4] {
        let Self { nodes, medians, .. } = self;
        let all = |holds: bool| if holds { nodes.clone() } else { Vec::new() };
        // Part of a rack may be warm alone. Once most of it is, the rest breathes the same air.
        let all_or_part = |holds: bool, own: &dyn Fn(usize, &Signs) -> bool| {
            let part = holders(nodes, signs, |at, it| !it.has(Sign::Untested) && own(at, it));
            let is_shared = part.len() >= FEWEST_NEIGHBOURS.max(nodes.len() / 4);
            if holds || !is_shared || 2 * part.len() > nodes.len() {
                all(holds || is_shared)
            } else {
                part
            }
        };
        let inlet_rose = all_or_part(medians.inlet_rise >= Some(RACK_INLET_RISE), &|at, _| {
            around.inlets[at].and_then(|it| it.rise) >= Some(1.5 * RACK_INLET_RISE)
        });
        // A few nodes that have only caught up with their peers say nothing of the rack.
        let mut rose = all_or_part(medians.has_risen(), &|at, it| {
            around.proven(at).is_some_and(|it| it.is_over(8.0, 3.5)) && !it.has(Sign::LikePeers)
        });
        rose.extend(&inlet_rose);
        let lead = medians.above_peers.zip(usual).map(|(own, usual)| own - usual);
        let least = match () {
            () if medians.inlet_above_peers >= Some(8.0) => 4.0,
            () if medians.is_metered => 9.0,
            () => 12.0,
        };
        let leads = nodes.len() >= 2 * FEWEST_NEIGHBOURS && lead >= Some(least);
        let own = if medians.is_metered { Sign::AbovePeers } else { Sign::FarAbovePeers };
        [
            (Sign::RackRose, rose),
            (Sign::RackInletRose, inlet_rose),
            (Sign::RackInletHigh, all(medians.inlet >= Some(HIGH_INLET))),
            (Sign::RackAbovePeers, all_or_part(leads, &|_, it| it.has(own))),
        ]
    }
}

/// Adds what shows only beside a node's neighbours, and in the whole room.
pub fn among_neighbours(around: &Surroundings, signs: &mut [Option<Signs>]) {
    let everyone = holders(&Vec::from_iter(0..signs.len()), signs, |_, _| true);
    let hot = holders(&everyone, signs, |_, it| it.is_hot());
    set(&Vec::from_iter(hot.iter().filter_map(|&at| around.below[at])), signs, Sign::UnderHot);

    let racks = racks(around.fleet).into_iter().map(|(name, nodes)| {
        let nodes = holders(&nodes, signs, |_, _| true);
        Rack { name, medians: around.medians(&nodes), nodes }
    });
    let racks: Vec<_> = racks.filter(|it| !it.nodes.is_empty()).collect();
    let usual = median(racks.iter().filter_map(|it| it.medians.above_peers));
    let (mut warm, mut has_fault) = (Vec::new(), false);
    for rack in &racks {
        let mut faulty = Vec::new();
        for (sign, nodes) in rack.faults(around, signs, usual) {
            // Nodes without the label are no rack, though they may be the room.
            set(if rack.name.is_some() { &nodes } else { &[] }, signs, sign);
            faulty.extend(nodes);
        }
        faulty.sort_unstable();
        faulty.dedup();
        let differing = holders(&faulty, signs, |_, it| it.has(Sign::SettingDiffers)).len();
        let differs = 2 * differing > faulty.len();
        set(if differs && rack.name.is_some() { &faulty } else { &[] }, signs, Sign::RackDiffers);
        let is_faulty = !differs && 2 * faulty.len() > rack.nodes.len();
        has_fault |= is_faulty;
        if is_faulty || rack.medians.is_warm() {
            set(&rack.nodes, signs, Sign::RackWarm);
            warm.push(rack);
        }
        mark_standouts(
            around,
            if is_faulty || faulty.is_empty() { &rack.nodes } else { &faulty },
            signs,
        );
    }

    let warm_nodes: Vec<_> = warm.iter().flat_map(|it| it.nodes.iter().copied()).collect();
    // Two racks of a large room may fail apart, and so may several that have always run warm.
    let risen = warm
        .iter()
        .filter(|it| it.medians.inlet_rise >= Some(RACK_INLET_RISE) || it.medians.has_risen());
    let is_wide = match warm[..] {
        [] => false,
        [one] => one.name.is_none() && one.nodes.len() >= FEWEST_PEERS.max(everyone.len() / 2),
        _ => 5 * warm_nodes.len() >= everyone.len() || risen.count() >= 3,
    };
    let has_fault = has_fault || around.medians(&everyone).inlet_rise >= Some(ROOM_INLET_RISE);
    let room = (is_wide && has_fault).then(|| {
        set(&everyone, signs, Sign::RoomWarm);
        let names: Vec<_> = warm.iter().filter_map(|it| it.name).collect();
        let racks = format!("{} are warm: {}", count(names.len(), "rack"), some_of(&names, 8));
        [around.medians(&warm_nodes).describe("the"), (names.len() > 1).then(|| racks.into())]
    });
    for rack in &racks {
        let details = room.clone().unwrap_or_else(|| [rack.medians.describe("the rack's"), None]);
        let shared = [Sign::RackRose, Sign::RackAbovePeers, Sign::RackInletHigh];
        let is_told =
            |_, it: &Signs| it.has_any(&shared) || room.is_some() && it.has(Sign::RackWarm);
        for at in holders(&rack.nodes, signs, is_told) {
            signs[at]
                .iter_mut()
                .for_each(|it| drop(it.details.splice(..0, details.iter().flatten().cloned())));
        }
    }
    if is_near_limit(&racks, signs) {
        set(&everyone, signs, Sign::RoomNearLimit);
    }
}

/// Marks the nodes that are far hotter than these neighbours, if those are warm.
fn mark_standouts(around: &Surroundings, nodes: &[usize], signs: &mut [Option<Signs>]) {
    let excess = |at: usize| {
        let now = &around.comparisons[at].as_ref()?.now;
        now.above_past.or(now.above_peers)
    };
    let usual = median(nodes.iter().filter_map(|&at| Some(excess(at)?.degrees))).unwrap_or(0.0);
    let standouts = holders(nodes, signs, |at, signs| {
        let over =
            |it: Excess| Excess { degrees: it.degrees - usual.max(0.0), ..it }.is_over(12.0, 3.5);
        signs.has_any(&[Sign::RackWarm, Sign::RackRose, Sign::RackAbovePeers])
            && excess(at).is_some_and(over)
    });
    set(&standouts, signs, Sign::AboveRack);
}

/// Half the room is at its limit, and not in one rack alone.
fn is_near_limit(racks: &[Rack], signs: &[Option<Signs>]) -> bool {
    let strained = |rack: &Rack| holders(&rack.nodes, signs, |_, it| it.is_strained()).len();
    let count: usize = racks.iter().map(strained).sum();
    let in_one_rack = racks.iter().filter(|it| it.name.is_some()).map(strained).max().unwrap_or(0);
    count >= FEWEST_PEERS
        && 2 * count >= signs.iter().flatten().count()
        && 4 * in_one_rack <= 3 * count
}
