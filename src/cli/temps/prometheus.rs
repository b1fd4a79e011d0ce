//! Temperatures in Prometheus's text format. What is unknown has no sample, never a zero.

use std::io::{self, Write};

use crate::model::readings::Reading;
use crate::model::text::inert;
use crate::model::{Fleet, Node, Sensor, Watts};

/// Each with its labels besides `node`.
type Samples = Vec<(String, f64)>;

struct Metric {
    name: &'static str,
    help: &'static str,
    samples: fn(&Node) -> Samples,
}

const METRICS: &[Metric] = &[
    Metric {
        name: "node_up",
        help: "Whether the node answered.",
        samples: |node| one(Some(node.is_up().into())),
    },
    Metric {
        name: "node_read_timestamp_seconds",
        help: "When the node's CPU sensors were last read.",
        samples: |node| one(node.heat_time().map(|time| time.as_second() as f64)),
    },
    Metric {
        name: "node_temperature_celsius",
        help: "The hottest CPU sensor.",
        samples: |node| one(node.celsius().map(|celsius| celsius.0)),
    },
    Metric {
        name: "node_cpus",
        help: "Logical CPUs.",
        samples: |node| one(node.cpus.map(f64::from)),
    },
    Metric {
        name: "node_busy_cpus",
        help: "Busy logical CPUs.",
        samples: |node| one(node.current_busy()),
    },
    Metric {
        name: "node_frequency_hertz",
        help: "The mean frequency of a sample of the CPUs.",
        samples: |node| one(node.current_cooling().and_then(|cooling| Some(cooling.mhz? * 1e6))),
    },
    Metric {
        name: "node_throttles_total",
        help: "Thermal throttling events since boot.",
        samples: |node| {
            one(node.current_cooling().and_then(|cooling| Some(cooling.throttles? as f64)))
        },
    },
    Metric {
        name: "node_power_watts",
        help: "What the whole node draws.",
        samples: |node| one(node.power().watts.map(|watts| watts.0)),
    },
    Metric {
        name: "node_inlet_celsius",
        help: "The air that the node takes in.",
        samples: |node| one(node.power().inlet.map(|celsius| celsius.0)),
    },
    Metric {
        name: "package_power_watts",
        help: "What a CPU package draws.",
        samples: |node| per_part("socket", &node.power().package_watts),
    },
    Metric {
        name: "gpu_power_watts",
        help: "What a GPU draws.",
        samples: |node| per_part("index", &node.power().gpu_watts),
    },
    Metric {
        name: "fan_rpm",
        help: "A fan's revolutions a minute.",
        samples: |node| {
            let fans = node.current_cooling().into_iter().flat_map(|cooling| &cooling.fans);
            fans.map(|fan| (label("fan", Some(&fan.name)), fan.rpm.into())).collect()
        },
    },
    Metric {
        name: "sensor_up",
        help: "Whether the sensor gave a temperature.",
        samples: |node| per_sensor(node, |sensor| Some(sensor.celsius.is_some().into())),
    },
    Metric {
        name: "sensor_temperature_celsius",
        help: "A sensor's temperature.",
        samples: |node| per_sensor(node, |sensor| Some(sensor.celsius?.0)),
    },
    Metric {
        name: "sensor_critical_celsius",
        help: "A sensor's critical limit.",
        samples: |node| per_sensor(node, |sensor| Some(sensor.crit?.0)),
    },
    Metric {
        name: "reading",
        help: "A gauge that a probe declares.",
        samples: |node| readings(node, false),
    },
    Metric {
        name: "reading_total",
        help: "All that a probe's counter has counted, through resets, wraps and reboots.",
        samples: |node| readings(node, true),
    },
];

pub fn write(out: &mut dyn Write, fleet: &Fleet) -> io::Result<()> {
    write_some(out, fleet, "")
}

/// Without each sensor's and fan's series, which are far more.
pub fn write_nodes(out: &mut dyn Write, fleet: &Fleet) -> io::Result<()> {
    write_some(out, fleet, "node_")
}

pub fn heading(out: &mut dyn Write, name: &str, help: &str) -> io::Result<()> {
    let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
    writeln!(out, "# HELP kilter_{name} {help}\n# TYPE kilter_{name} {kind}")
}

fn write_some(out: &mut dyn Write, fleet: &Fleet, prefix: &str) -> io::Result<()> {
    for Metric { name, help, samples } in METRICS.iter().filter(|it| it.name.starts_with(prefix)) {
        heading(out, name, help)?;
        for node in &fleet.nodes {
            for (labels, value) in samples(node) {
                writeln!(out, "kilter_{name}{{node=\"{}\"{labels}}} {value}", node.name)?;
            }
        }
    }
    Ok(())
}

fn one(value: Option<f64>) -> Samples {
    value.map(|value| (String::new(), value)).into_iter().collect()
}

fn readings(node: &Node, counters: bool) -> Samples {
    let all = node.readings().into_iter().flat_map(|it| it.current());
    let sample = |it: &Reading| {
        ([label("key", Some(&it.key)), label("unit", Some(&it.unit))].concat(), it.total())
    };
    all.filter(|it| it.is_counter == counters).map(sample).collect()
}

fn per_part(name: &str, parts: &[Option<Watts>]) -> Samples {
    let sample = |(at, watts): (usize, &Option<Watts>)| Some((label(name, Some(at)), (*watts)?.0));
    parts.iter().enumerate().filter_map(sample).collect()
}

fn per_sensor(node: &Node, value: fn(&Sensor) -> Option<f64>) -> Samples {
    let sample = |sensor: &Sensor| {
        let labels = [
            label("kind", Some(sensor.kind.word())),
            label("socket", sensor.socket),
            label("index", sensor.index),
            label("label", sensor.label.as_ref()),
            label("source", sensor.source.as_ref()),
        ];
        Some((labels.concat(), value(sensor)?))
    };
    node.current_sensors().iter().filter_map(sample).collect()
}

/// With a comma before it, or nothing without a value.
pub fn label(name: &str, value: Option<impl ToString>) -> String {
    let quoted = |text: String| inert(&text).replace('\\', "\\\\").replace('"', "\\\"");
    value.map(|value| format!(",{name}=\"{}\"", quoted(value.to_string()))).unwrap_or_default()
}
