//! The JSON of `temps` and `gather`.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;
use jiff::Timestamp;
use serde::Serialize;

use crate::cli::output;
use crate::cluster::temps::Gathered;
use crate::model::{Fleet, Labels, Node, NodeName, Sensor, Watts};
use crate::plan::{Origin, OriginKind};

#[derive(Serialize)]
struct Temps<'a> {
    origin: OriginJson<'a>,
    time: Timestamp,
    nodes: Vec<NodeTemps<'a>>,
}

#[derive(Serialize)]
struct OriginJson<'a> {
    kind: &'static str,
    cluster: &'a str,
}

#[derive(Serialize)]
struct NodeTemps<'a> {
    node: &'a str,
    labels: &'a Labels,
    error: Option<&'a str>,
    time: Option<Timestamp>,
    celsius: Option<f64>,
    cpus: Option<u32>,
    busy: Option<f64>,
    mhz: Option<f64>,
    throttles: Option<u64>,
    fans: Vec<Fan<'a>>,
    watts: Option<f64>,
    package_watts: Vec<Option<f64>>,
    gpu_watts: Vec<Option<f64>>,
    inlet: Option<f64>,
    /// Each has a temperature, so that a script may compute with them unchecked.
    sensors: Vec<Reading<'a>>,
    failed_sensors: Vec<Reading<'a>>,
}

#[derive(Serialize)]
struct Fan<'a> {
    name: &'a str,
    rpm: u32,
}

#[derive(Serialize)]
struct Reading<'a> {
    kind: &'static str,
    socket: Option<u32>,
    index: Option<u32>,
    celsius: Option<f64>,
    crit: Option<f64>,
    label: Option<&'a str>,
    source: Option<&'a str>,
    time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpus: Option<&'a [u32]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<&'a str>,
}

fn reading(sensor: &Sensor) -> Reading<'_> {
    Reading {
        kind: sensor.kind.word(),
        socket: sensor.socket,
        index: sensor.index,
        celsius: sensor.celsius.map(|celsius| celsius.0),
        crit: sensor.crit.map(|crit| crit.0),
        label: sensor.label.as_deref(),
        source: sensor.source.as_deref(),
        time: sensor.time,
        cpus: sensor.cpus.as_deref(),
        fault: sensor.fault.as_deref(),
    }
}

fn node_temps(node: &Node) -> NodeTemps<'_> {
    let readings = node.current_sensors().iter().map(reading);
    let (sensors, failed_sensors) = readings.partition(|reading| reading.celsius.is_some());
    let cooling = node.current_cooling();
    let fans = cooling.into_iter().flat_map(|cooling| &cooling.fans);
    let power = node.power();
    let by_part = |parts: &[Option<Watts>]| parts.iter().map(|it| Some(it.as_ref()?.0)).collect();
    NodeTemps {
        node: &node.name,
        labels: &node.labels,
        error: node.error.as_deref(),
        time: node.heat_time(),
        celsius: node.celsius().map(|celsius| celsius.0),
        cpus: node.cpus,
        busy: node.current_busy(),
        mhz: cooling.and_then(|cooling| cooling.mhz),
        throttles: cooling.and_then(|cooling| cooling.throttles),
        fans: fans.map(|fan| Fan { name: &fan.name, rpm: fan.rpm }).collect(),
        watts: power.watts.map(|watts| watts.0),
        package_watts: by_part(&power.package_watts),
        gpu_watts: by_part(&power.gpu_watts),
        inlet: power.inlet.map(|celsius| celsius.0),
        sensors,
        failed_sensors,
    }
}

pub fn temps(fleet: &Fleet, origin: &Origin) -> Result<()> {
    let nodes = fleet.nodes.iter().map(|node| node_temps(node)).collect();
    let kind = match origin.kind {
        OriginKind::Live => "live",
        OriginKind::Demo => "demo",
        OriginKind::Replay => "replay",
    };
    let origin = OriginJson { kind, cluster: &origin.cluster };
    output::json(&Temps { origin, time: fleet.now, nodes })
}

#[derive(Serialize)]
struct Recorded<'a> {
    file: Cow<'a, str>,
    lines: u64,
    interrupted: bool,
    unreachable: Vec<Lost<'a>>,
}

#[derive(Serialize)]
struct Lost<'a> {
    error: &'a str,
    nodes: &'a BTreeSet<NodeName>,
}

pub fn gathered(gathered: &Gathered, file: &Path, interrupted: bool) -> Result<()> {
    let unreachable =
        gathered.unreachable.iter().map(|(error, nodes)| Lost { error, nodes }).collect();
    let (file, lines) = (file.to_string_lossy(), gathered.lines);
    output::json(&Recorded { file, lines, interrupted, unreachable })
}
