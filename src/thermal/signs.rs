//! What can be said of each node's heat. The rules decide what it means.

use std::collections::BTreeMap;

use super::profile::{FEWEST_PEERS, Profile};
use super::trace::{Trace, share};
use super::{USUAL_LIMIT, median};
use crate::model::{Fleet, Node, Sensor, Text};

/// A node this close to its limit is hot, as on the heat map.
const HOT_MARGIN: f64 = 20.0;
/// And this close, it is an alarm there.
pub(super) const NEAR_MARGIN: f64 = 10.0;
/// Further from its limit than this, a node is well enough without anything to compare it with.
pub(super) const WARM_MARGIN: f64 = 25.0;
/// Fewer warm neighbours than this may be chance.
const FEWEST_NEIGHBOURS: usize = 3;

macro_rules! signs {
    ($($sign:ident),*) => {
        /// Each is the predicate of that name. docs/heat.md gives their thresholds.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    Impossible
);

#[derive(Clone, Debug, Default)]
pub struct Signs {
    held: u32,
    /// The figures behind some of them, in words.
    pub details: Vec<String>,
}

impl Signs {
    pub fn has(&self, sign: Sign) -> bool {
        self.held >> sign as u32 & 1 == 1
    }

    fn set(&mut self, sign: Sign, holds: bool) {
        self.held |= u32::from(holds) << sign as u32;
    }

    fn tell(&mut self, sign: Sign, detail: Option<String>) {
        self.set(sign, detail.is_some());
        self.details.extend(detail);
    }

    pub fn is_hot(&self) -> bool {
        self.has(Sign::Hot) || self.has(Sign::Throttling)
    }

    /// No load excuses this.
    pub fn is_strained(&self) -> bool {
        self.has(Sign::NearLimit) || self.has(Sign::Throttling)
    }

    /// Hot, or well on its way for no good reason.
    pub fn is_suspect(&self) -> bool {
        let early = [Sign::FarAbovePeers, Sign::FarAbovePast, Sign::RackRose, Sign::RackAbovePeers];
        self.is_hot() || early.into_iter().any(|sign| self.has(sign))
    }
}

/// The temperature and limit of the CPU sensor that is nearest its own limit.
pub fn nearest_limit(node: &Node) -> Option<(f64, f64)> {
    let sensors = node.current_sensors().iter().filter(|sensor| sensor.kind.is_cpu());
    let readings =
        sensors.filter_map(|it| Some((it.celsius?.0, it.crit.map_or(USUAL_LIMIT, |crit| crit.0))));
    readings.min_by(|a, b| (a.1 - a.0).total_cmp(&(b.1 - b.0)))
}

pub fn margin(node: &Node) -> Option<f64> {
    nearest_limit(node).map(|(celsius, limit)| limit - celsius)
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

/// The signs that a node shows by itself, at `celsius`.
pub fn own(node: &Node, celsius: f64, trace: &Trace, profile: Option<&Profile>) -> Signs {
    let mut signs = Signs::default();
    let (cooling, load) = (node.current_cooling(), share(node.busy, node.cpus));
    let throttling = cooling.is_some_and(|cooling| cooling.throttling);
    signs.set(Sign::Hot, is_hot(node));
    signs.set(Sign::NearLimit, is_near_limit(node));
    signs.set(Sign::Throttling, throttling);
    signs.set(Sign::Loaded, load.is_some_and(|load| load >= 0.7));
    signs.set(Sign::Idle, load.is_some_and(|load| load < 0.2));
    signs.set(Sign::Unlearned, profile.is_none_or(|profile| !profile.learned));
    if let Some(excess) = profile.and_then(|profile| profile.above_peers) {
        signs.set(Sign::LikePeers, !excess.is_over(5.0, 2.0));
        signs.set(Sign::AbovePeers, excess.is_over(8.0, 3.0));
        signs.set(Sign::FarAbovePeers, excess.is_over(15.0, 5.0));
    }
    if let Some(excess) = profile.and_then(|profile| profile.above_past) {
        let above = excess.is_change() && excess.degrees > 0.0;
        signs.set(if above { Sign::AbovePast } else { Sign::LikePast }, true);
        signs.set(Sign::FarAbovePast, excess.is_over(12.0, 5.0));
    }
    signs.set(Sign::Stuck, !throttling && trace.is_stuck());
    signs.set(Sign::Jumpy, trace.is_jumpy());
    let never_throttled = cooling.is_some_and(|cooling| cooling.throttles == Some(0));
    signs.set(Sign::Impossible, celsius >= limit(node) + if never_throttled { 3.0 } else { 15.0 });

    let Some(hottest) = node.hottest() else { return signs };
    let others = node.sensors().iter().filter(|it| it.kind.is_cpu() && !std::ptr::eq(*it, hottest));
    // Cores are read less often than packages, and an old reading contradicts nothing.
    let others = others.filter(|it| hottest.time.duration_since(it.time).as_secs() <= 10);
    let (near, far): (Vec<_>, Vec<_>) = others.partition(|it| it.socket == hottest.socket);
    let lead = |sensors: &[&Sensor]| {
        sensors.iter().filter_map(|it| Some(celsius - it.celsius?.0)).reduce(f64::min)
    };
    let lone = lead(&near).filter(|&lead| lead >= 25.0 && near.len() >= 2);
    let name = || hottest.name();
    signs.tell(
        Sign::Lone,
        lone.map(|by| format!("{} is {by:.0}°C above the rest of its socket", name())),
    );
    let apart = lead(&far).filter(|&lead| lead >= 15.0 && lone.is_none());
    signs.tell(
        Sign::SocketsApart,
        apart.map(|by| format!("{} is {by:.0}°C above the other sockets", name())),
    );
    signs
}

/// Whether `own` is a setting of `key` that makes more heat than `usual` does.
fn heats(key: &str, own: &str, usual: &str) -> bool {
    const COOL_TO_HOT: [&str; 8] = [
        "power",
        "powersave",
        "balance_power",
        "conservative",
        "schedutil",
        "ondemand",
        "balance_performance",
        "performance",
    ];
    let rank = |value: &str| {
        let word = || COOL_TO_HOT.iter().position(|word| *word == value).map(|at| at as f64);
        value.parse::<f64>().ok().or_else(word)
    };
    match (rank(own), rank(usual)) {
        // These two count towards saving power.
        (Some(own), Some(was))
            if key == "cpu/no_turbo" || key == "cpu/epp" && usual.parse::<u8>().is_ok() =>
        {
            own < was
        }
        (Some(own), Some(was)) => own > was,
        _ => own != usual,
    }
}

fn power_settings(node: &Node) -> impl Iterator<Item = &(Text, Text)> {
    const KEYS: [&str; 7] = [
        "cpu/governor",
        "cpu/epp",
        "cpu/no_turbo",
        "cpu/boost",
        "cpu/max_khz",
        "cpu/idle/",
        "power/",
    ];
    let all = node.facts().map_or(&[][..], |facts| facts.values());
    KEYS.into_iter().flat_map(move |key| {
        let from = all.partition_point(|(name, _)| **name < *key);
        all[from..].iter().take_while(move |(name, _)| name.starts_with(key))
    })
}

/// Adds what shows only beside like nodes: a slow fan, or a hotter setting.
pub fn among_peers(fleet: &Fleet, group: &[usize], signs: &mut [Option<Signs>]) {
    let mut speeds: BTreeMap<(usize, &str), Vec<f64>> = BTreeMap::new();
    let mut settings: BTreeMap<&str, BTreeMap<&str, usize>> = BTreeMap::new();
    let fans = |at: usize| {
        let fans = fleet.nodes[at].current_cooling().into_iter().flat_map(|it| &it.fans);
        fans.enumerate().map(|(nth, fan)| ((nth, &*fan.name), f64::from(fan.rpm)))
    };
    for &at in group {
        fans(at).for_each(|(fan, rpm)| speeds.entry(fan).or_default().push(rpm));
        for (key, value) in power_settings(&fleet.nodes[at]) {
            *settings.entry(key).or_default().entry(value).or_default() += 1;
        }
    }
    speeds.retain(|_, speeds| speeds.len() >= FEWEST_PEERS);
    let speeds: BTreeMap<_, _> = speeds.into_iter().map(|(fan, all)| (fan, median(all))).collect();
    let norms = settings.into_iter().filter_map(|(key, values)| {
        let all: usize = values.values().sum();
        Some((key, values.into_iter().find(|&(_, holders)| 3 * holders >= 2 * all)?.0))
    });
    let norms: BTreeMap<_, _> = norms.collect();
    for &at in group {
        let Some(signs) = &mut signs[at] else { continue };
        let slow = fans(at).find_map(|(fan, rpm)| {
            let usual = (*speeds.get(&fan)?).filter(|usual| rpm < usual / 2.0)?;
            Some(format!("{} turns at {rpm:.0} rpm, and at {usual:.0} on its peers", fan.1))
        });
        signs.tell(Sign::FanSlow, slow);
        let hotter = power_settings(&fleet.nodes[at]).find_map(|(key, own)| {
            let usual = norms.get(&**key).filter(|usual| heats(key, own, usual))?;
            Some(format!("{key} is {own}, and {usual} on its peers"))
        });
        signs.tell(Sign::SettingDiffers, hotter);
    }
}

/// Adds what shows only beside a node's neighbours.
pub fn among_neighbours(
    fleet: &Fleet,
    (profiles, below): (&[Option<Profile>], &[Option<usize>]),
    signs: &mut [Option<Signs>],
) {
    let mut racks: BTreeMap<&str, Vec<(&mut Signs, Option<f64>)>> = BTreeMap::new();
    let hot = |at: &usize| signs[*at].as_ref().is_some_and(Signs::is_hot);
    let under_hot: Vec<_> = (0..below.len()).filter(hot).filter_map(|at| below[at]).collect();
    for at in under_hot {
        signs[at].iter_mut().for_each(|signs| signs.set(Sign::UnderHot, true));
    }
    for ((node, profile), signs) in fleet.nodes.iter().zip(profiles).zip(signs) {
        let Some((rack, signs)) = node.label("rack").zip(signs.as_mut()) else { continue };
        let excess = profile.as_ref().and_then(|it| match signs.has(Sign::AbovePast) {
            true => it.above_past,
            false => it.above_peers,
        });
        racks.entry(rack).or_default().push((signs, excess.map(|excess| excess.degrees)));
    }
    // A rack's middle node is a far steadier figure than any one node's.
    let middles: Vec<_> =
        racks.values().map(|rack| median(rack.iter().filter_map(|it| it.1))).collect();
    let usual_rack = median(middles.iter().flatten().copied());
    for (rack, middle) in racks.values_mut().zip(middles) {
        let lead = middle.zip(usual_rack).map(|(own, usual)| own - usual);
        if rack.len() >= 2 * FEWEST_NEIGHBOURS && lead.is_some_and(|lead| lead >= 9.0) {
            rack.iter_mut().for_each(|(signs, _)| signs.set(Sign::RackAbovePeers, true));
        }
        for (own, shared) in
            [(Sign::AbovePast, Sign::RackRose), (Sign::AbovePeers, Sign::RackAbovePeers)]
        {
            let warm = || rack.iter().filter(|(signs, _)| signs.has(own) || signs.has(shared));
            let (count, size) = (warm().count(), rack.len());
            if count < FEWEST_NEIGHBOURS.max(size / 4) {
                continue;
            }
            let differs = 2 * warm().filter(|it| it.0.has(Sign::SettingDiffers)).count() > count;
            let usual = median(warm().filter_map(|it| it.1));
            // Once most of a rack is warm, the rest breathes the same air.
            for (signs, excess) in rack.iter_mut().filter(|it| it.0.has(own) || 2 * count > size) {
                signs.set(shared, true);
                signs.set(Sign::RackDiffers, differs);
                signs.set(
                    Sign::AboveRack,
                    excess.zip(usual).is_some_and(|(it, usual)| it >= usual + 12.0),
                );
            }
        }
    }
}

/// Adds what shows only in the whole room: half of it is at its limit, and not in one rack alone.
pub fn across_room(fleet: &Fleet, signs: &mut [Option<Signs>]) {
    let strained = fleet.nodes.iter().zip(&*signs);
    let strained = strained.filter(|(_, signs)| signs.as_ref().is_some_and(Signs::is_strained));
    let mut racks: BTreeMap<&str, usize> = BTreeMap::new();
    for rack in strained.clone().filter_map(|(node, _)| node.label("rack")) {
        *racks.entry(rack).or_default() += 1;
    }
    let (count, in_one_rack) = (strained.count(), racks.into_values().max().unwrap_or(0));
    let holds = count >= FEWEST_PEERS
        && 2 * count >= signs.iter().flatten().count()
        && 4 * in_one_rack <= 3 * count;
    signs.iter_mut().flatten().for_each(|signs| signs.set(Sign::RoomNearLimit, holds));
}
