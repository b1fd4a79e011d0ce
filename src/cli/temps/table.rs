//! Temperatures for people. The summary comes last, where a long table leaves the eye.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::cli::output;
use crate::cluster::Cluster;
use crate::model::sensor::unread;
use crate::model::text::{age, count};
use crate::model::{Celsius, Fleet, Node, NodeName, Power, Sensor, SensorKind, nodeset};
use crate::plan::OriginKind;
use crate::thermal::is_near_limit;

pub fn print(
    cluster: &Cluster,
    fleet: &Fleet,
    by_sensor: bool,
    (is_stale, gaps): (impl Fn(&Node) -> bool, &[String]),
) -> Result<()> {
    let up: Vec<&Node> =
        fleet.nodes.iter().map(|node| &**node).filter(|node| node.is_up()).collect();
    if by_sensor && !up.is_empty() {
        let rows = up.iter().flat_map(|node| {
            node.sensors().iter().map(|sensor| sensor_row(node, sensor)).chain(power_rows(node))
        });
        output::table(["NODE", "SENSOR", "°C", "CRIT", "CPUS", "NOTE"], rows)?;
    } else if !up.is_empty() {
        let rows = up.iter().map(|node| {
            let old = node.heat_time().filter(|_| is_stale(node));
            node_row(
                node,
                cluster.is_hot(node),
                old.map(|time| fleet.now.as_second() - time.as_second()),
            )
        });
        if up.iter().any(|node| is_metered(node)) {
            let rows = rows.zip(&up).map(|([name, cpu, hottest, gpu, busy, note], node)| {
                let inlet = node.power().inlet.map_or("-".to_owned(), |it| format!("{:.0}", it.0));
                [name, cpu, hottest, gpu, busy, watts(node.power()), inlet, note]
            });
            let header = ["NODE", "CPU °C", "HOTTEST", "GPU °C", "BUSY", "WATTS", "INLET", "NOTE"];
            output::table(header, rows)?;
        } else {
            output::table(["NODE", "CPU °C", "HOTTEST", "GPU °C", "BUSY", "NOTE"], rows)?;
        }
    }
    output::print([&summary(cluster, fleet, &up), gaps].concat().join("\n"))
}

fn degrees(celsius: Option<Celsius>) -> String {
    celsius.map_or("-".to_owned(), |celsius| format!("{:.1}", celsius.0))
}

fn is_metered(node: &Node) -> bool {
    let power = node.power();
    power.watts.or(power.of_all_packages()).is_some() || power.inlet.is_some()
}

/// The whole node's, or else its packages'.
fn watts(power: &Power) -> String {
    match (power.watts, power.of_all_packages()) {
        (Some(node), _) => format!("{:.0}", node.0),
        (None, Some(packages)) => format!("{:.0} CPU", packages.0),
        (None, None) => "-".to_owned(),
    }
}

fn power_rows(node: &Node) -> impl Iterator<Item = [String; 6]> {
    let row = |name: String, celsius, note| {
        [node.name.to_string(), name, degrees(celsius), "-".into(), "-".into(), note]
    };
    let power = node.power();
    let sockets =
        power.package_watts.iter().enumerate().map(|(at, it)| (format!("socket {at}"), *it));
    let gpus = power.gpu_watts.iter().enumerate().map(|(at, it)| (format!("GPU {at}"), *it));
    let meters = sockets.chain(gpus).chain([("node".to_owned(), power.watts)]);
    let meters = meters.filter_map(move |(name, watts)| {
        Some(row(name + " power", None, format!("{:.0} W", watts?.0)))
    });
    meters.chain(power.inlet.map(|_| row("inlet".to_owned(), power.inlet, String::new())))
}

fn is_critical(sensor: &Sensor) -> bool {
    sensor.celsius.zip(sensor.crit).is_some_and(|(now, crit)| now >= crit)
}

fn node_row(node: &Node, hot: bool, stale_seconds: Option<i64>) -> [String; 6] {
    // Boards are full of unwired inputs; only a processor's failed sensor is news.
    let processors = || node.sensors().iter().filter(|sensor| sensor.kind != SensorKind::Other);
    let failed = processors().filter(|sensor| sensor.celsius.is_none()).count();
    let notes = [
        stale_seconds.map(|seconds| format!("{} old", age(seconds))),
        processors()
            .any(is_critical)
            .then_some("critical")
            .or(is_near_limit(node).then_some("near its limit"))
            .or(hot.then_some("hot"))
            .map(str::to_owned),
        node.cooling.as_ref().filter(|cooling| cooling.throttling).map(|_| "throttling".to_owned()),
        (failed > 0).then(|| format!("{} failed", count(failed, "sensor"))),
        (!processors().any(|sensor| sensor.kind.is_cpu())).then(|| "no CPU sensor".to_owned()),
    ];
    let of = node.cpus.map(|cpus| format!("/{cpus}")).unwrap_or_default();
    let is_gpu_unread = unread(node.sensors()).any(|sensor| sensor.kind == SensorKind::Gpu);
    let gpu = match (node.hottest_gpu().and_then(|gpu| gpu.celsius), is_gpu_unread) {
        (None, true) => "?".to_owned(),
        (hottest, true) => degrees(hottest) + " ?",
        (hottest, false) => degrees(hottest),
    };
    [
        node.name.to_string(),
        degrees(node.celsius()),
        node.hottest().map_or("-".to_owned(), Sensor::name),
        gpu,
        node.busy.map_or("-".to_owned(), |busy| format!("{busy:.0}{of}")),
        notes.into_iter().flatten().collect::<Vec<_>>().join(", "),
    ]
}

fn sensor_row(node: &Node, sensor: &Sensor) -> [String; 6] {
    let note = sensor.fault.as_deref().or(is_critical(sensor).then_some("critical"));
    [
        node.name.to_string(),
        sensor.name(),
        degrees(sensor.celsius),
        degrees(sensor.crit),
        sensor.cpus.as_deref().map_or("-".to_owned(), cpu_list),
        note.unwrap_or("").to_owned(),
    ]
}

/// As taskset writes it: `0-3,8`, or `0-62:2` where CPU numbers alternate between sockets.
fn cpu_list(mut cpus: &[u32]) -> String {
    let mut ranges = Vec::new();
    while let Some(&first) = cpus.first() {
        let stride = cpus.get(1).map_or(1, |next| next.wrapping_sub(first));
        let length =
            1 + cpus.windows(2).take_while(|pair| pair[1].wrapping_sub(pair[0]) == stride).count();
        let (range, used) = match (stride, length) {
            (1, 2..) => (format!("{first}-{}", cpus[length - 1]), length),
            (_, 4..) => (format!("{first}-{}:{stride}", cpus[length - 1]), length),
            _ => (first.to_string(), 1),
        };
        ranges.push(range);
        cpus = &cpus[used..];
    }
    ranges.join(",")
}

fn summary(cluster: &Cluster, fleet: &Fleet, up: &[&Node]) -> Vec<String> {
    let mut lines = if up.is_empty() { Vec::new() } else { vec![String::new()] };
    let origin = match cluster.origin.kind {
        OriginKind::Live => String::new(),
        OriginKind::Demo => " (simulated)".to_owned(),
        OriginKind::Replay => format!(" (recorded, as of {:.0})", fleet.now),
    };
    lines.push(format!("{} of {} answered{origin}", up.len(), count(fleet.nodes.len(), "node")));
    let known = up.iter().filter_map(|node| Some((node.celsius()?.0, &node.name)));
    if let Some((most, _)) = known.clone().max_by(|a, b| a.0.total_cmp(&b.0)) {
        let nodes = known.filter(|(celsius, _)| *celsius == most).map(|(_, name)| name);
        lines.push(format!("hottest: {} at {most:.1} °C", nodeset::fold(nodes)));
    }
    let hot: Vec<_> =
        up.iter().filter(|node| cluster.is_hot(node)).map(|node| &node.name).collect();
    if !hot.is_empty() {
        lines.push(format!(
            "{} °C or more: {}",
            cluster.settings.polling.hot_celsius,
            nodeset::fold(hot)
        ));
    }
    let unmetered = Vec::from_iter(up.iter().filter(|it| !is_metered(it)).map(|it| &it.name));
    if !unmetered.is_empty() && !cluster.is_recorded() {
        let nodes = nodeset::fold(unmetered);
        lines.push(format!("no watts or inlet, and `kilter doctor` says why: {nodes}"));
    }
    let mut down: BTreeMap<&str, BTreeSet<NodeName>> = BTreeMap::new();
    for node in fleet.nodes.iter().filter(|node| !node.is_up()) {
        down.entry(node.error.as_deref().unwrap_or("no data"))
            .or_default()
            .insert(node.name.clone());
    }
    lines.extend(down.iter().map(|(why, nodes)| super::unreachable(nodes, why)));
    if !down.is_empty() && cluster.origin.kind == OriginKind::Live {
        lines.push("`kilter doctor` on those nodes says what to try".to_owned());
    }
    lines
}

#[cfg(test)]
mod tests {
    #[test]
    fn cpu_lists_are_short() {
        assert_eq!(super::cpu_list(&[0, 1, 2, 3, 8, 9]), "0-3,8-9");
        assert_eq!(super::cpu_list(&[1, 3, 5, 7, 8]), "1-7:2,8");
        assert_eq!(super::cpu_list(&[4, 68]), "4,68");
    }
}
