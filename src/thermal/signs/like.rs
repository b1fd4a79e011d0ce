//! Signs that show only beside like nodes.

use std::collections::BTreeMap;

use super::{Sign, Signs};
use crate::model::{Fleet, Node, Text};
use crate::thermal::median;
use crate::thermal::peers::FEWEST_PEERS;
use crate::thermal::trace::Trace;

/// In seconds.
const OLDEST_CORES: i64 = 120;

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

/// How far the hottest sensor is above the others of its socket, if there are two.
fn lead_in_socket(node: &Node, trace: &Trace) -> Option<f64> {
    let hottest = node.hottest()?;
    let others = node.sensors().iter().filter(|it| it.kind.is_cpu() && !std::ptr::eq(*it, hottest));
    let others = others.filter(|it| it.socket == hottest.socket && it.celsius.is_some());
    let next = others.clone().filter_map(|it| Some(it.celsius?.0)).reduce(f64::max)?;
    // Cores are read less often than packages, and contradict only what was read with them.
    let read = others.clone().map(|it| it.time).min().filter(|_| others.count() >= 2)?;
    let then = match read >= hottest.time {
        true => hottest.celsius?.0,
        false if hottest.time.duration_since(read).as_secs() > OLDEST_CORES => return None,
        false => trace.socket_before(hottest.socket.unwrap_or(0) as usize, read)?,
    };
    Some(then.min(hottest.celsius?.0) - next)
}

/// Adds what shows only beside like nodes: a slow fan, a hotter setting, or a sensor that its own
/// socket contradicts.
pub fn among_peers(fleet: &Fleet, traces: &[Trace], group: &[usize], signs: &mut [Option<Signs>]) {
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
    let leads: Vec<_> =
        group.iter().map(|&at| lead_in_socket(&fleet.nodes[at], &traces[at])).collect();
    let usual_lead = median(leads.iter().flatten().copied())
        .filter(|_| leads.iter().flatten().count() >= FEWEST_PEERS);
    // Some processors report a package temperature with an offset, and then all their like do.
    let lone_from = usual_lead.map_or(25.0, |usual| (usual + 10.0).max(12.0));
    speeds.retain(|_, speeds| speeds.len() >= FEWEST_PEERS);
    let speeds: BTreeMap<_, _> = speeds.into_iter().map(|(fan, all)| (fan, median(all))).collect();
    let norms = settings.into_iter().filter_map(|(key, values)| {
        let all: usize = values.values().sum();
        Some((key, values.into_iter().find(|&(_, holders)| 3 * holders >= 2 * all)?.0))
    });
    let norms: BTreeMap<_, _> = norms.collect();
    for (&at, lead) in group.iter().zip(leads) {
        let Some(signs) = &mut signs[at] else { continue };
        let lone = lead.filter(|&lead| lead >= lone_from).zip(fleet.nodes[at].hottest());
        let lone =
            lone.map(|(by, it)| format!("{} is {by:.0}°C above the rest of its socket", it.name()));
        signs.tell(Sign::Lone, lone);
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
