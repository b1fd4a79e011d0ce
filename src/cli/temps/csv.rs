//! Temperatures as CSV. What is unknown is an empty cell, never zero.

use std::io::{self, Write};

use crate::model::text::inert;
use crate::model::{Fleet, Node, Sensor, Watts};

const NODE_HEADER: &str = "node,time,celsius,sensor,gpu_celsius,cpus,busy,mhz,throttles,error,\
    watts,package_watts,gpu_watts,inlet";
const SENSOR_HEADER: &str = "node,time,kind,socket,index,label,celsius,crit,source,error";

pub fn write(out: &mut dyn Write, fleet: &Fleet, by_sensor: bool) -> io::Result<()> {
    // Through a buffer, so that a closed pipe stays an error that the caller knows.
    let mut rows = csv::Writer::from_writer(Vec::new());
    rows.write_record(if by_sensor { SENSOR_HEADER } else { NODE_HEADER }.split(','))?;
    for node in &fleet.nodes {
        match node.current_sensors() {
            _ if !by_sensor => rows.write_record(node_row(node))?,
            [] => rows.write_record(sensor_row(node, None))?,
            all => all.iter().try_for_each(|one| rows.write_record(sensor_row(node, Some(one))))?,
        }
    }
    rows.flush()?;
    out.write_all(rows.get_ref())
}

fn node_row(node: &Node) -> [String; 14] {
    let (cooling, power) = (node.current_cooling(), node.power());
    let watts = |watts: Option<Watts>| value(watts.map(|it| (it.0 * 100.0).round() / 100.0));
    [
        node.name.to_string(),
        value(node.heat_time()),
        value(node.celsius().map(|celsius| celsius.0)),
        text(node.hottest().map(Sensor::name).as_deref()),
        value(node.hottest_gpu().and_then(|gpu| Some(gpu.celsius?.0))),
        value(node.cpus),
        value(node.current_busy()),
        value(cooling.and_then(|cooling| cooling.mhz)),
        value(cooling.and_then(|cooling| cooling.throttles)),
        text(node.error.as_deref()),
        watts(power.watts),
        watts(power.of_all_packages()),
        watts(power.of_all_gpus()),
        value(power.inlet.map(|celsius| celsius.0)),
    ]
}

fn sensor_row(node: &Node, sensor: Option<&Sensor>) -> [String; 10] {
    [
        node.name.to_string(),
        value(sensor.map(|sensor| sensor.time)),
        value(sensor.map(|sensor| sensor.kind.word())),
        value(sensor.and_then(|sensor| sensor.socket)),
        value(sensor.and_then(|sensor| sensor.index)),
        text(sensor.and_then(|sensor| sensor.label.as_deref())),
        value(sensor.and_then(|sensor| Some(sensor.celsius?.0))),
        value(sensor.and_then(|sensor| Some(sensor.crit?.0))),
        text(sensor.and_then(|sensor| sensor.source.as_deref())),
        text(sensor.map_or(node.error.as_deref(), |sensor| sensor.fault.as_deref())),
    ]
}

fn value(value: Option<impl ToString>) -> String {
    value.map(|value| value.to_string()).unwrap_or_default()
}

/// Text from a node must not become a spreadsheet's formula.
fn text(text: Option<&str>) -> String {
    let text = inert(text.unwrap_or(""));
    let formula = text.trim_start().starts_with(['=', '+', '-', '@']);
    format!("{}{text}", if formula { "'" } else { "" })
}
