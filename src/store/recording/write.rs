//! Writing a recording. A line leaves out what its observation does not carry.

use std::io::{self, Write};

use jiff::Timestamp;
use serde::{Serialize, Serializer};

use super::VERSION;
use crate::model::fleet::Metrics;
use crate::model::readings::Readings;
use crate::model::sensor::Cooling;
use crate::model::{Celsius, Labels, Observation, Sensor, SensorKind, Text, Watts};

pub fn write_header(out: &mut impl Write) -> io::Result<()> {
    writeln!(out, r#"{{"kilter":"recording","version":{VERSION}}}"#)
}

/// Makes many small writes, so `out` should be buffered.
pub fn write_line(out: &mut impl Write, seen: &Observation) -> io::Result<()> {
    let facts = seen.facts.as_deref();
    let line = Line {
        node: &seen.node,
        time: seen.time,
        error: seen.error.as_deref(),
        labels: seen.labels.as_ref(),
        facts: facts.map(|facts| Pairs(facts.values())),
        unread: facts.and_then(|facts| Pairs::if_any(&facts.unread)),
        scope: facts.and_then(|facts| facts.scope.as_deref()),
        origins: facts.and_then(|facts| Pairs::if_any(&facts.origins)),
        readings: seen.readings.as_deref(),
        cpus: seen.cpus,
        busy: seen.busy,
        metrics: seen.metrics.as_ref(),
        sensors: (seen.sensors.as_ref())
            .map(|all| all.iter().map(|sensor| Reading::new(sensor, seen.time)).collect()),
        cooling: seen.cooling.as_ref(),
        watts: seen.power.watts,
        package_watts: &seen.power.package_watts,
        gpu_watts: &seen.power.gpu_watts,
        inlet: seen.power.inlet,
    };
    serde_json::to_writer(&mut *out, &line)?;
    out.write_all(b"\n")
}

#[derive(Serialize)]
struct Line<'a> {
    node: &'a str,
    time: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    labels: Option<&'a Labels>,
    #[serde(skip_serializing_if = "Option::is_none")]
    facts: Option<Pairs<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    unread: Option<Pairs<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<&'a [Text]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    origins: Option<Pairs<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    readings: Option<&'a Readings>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpus: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    busy: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    metrics: Option<&'a Metrics>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sensors: Option<Vec<Reading<'a>>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cooling: Option<&'a Cooling>,
    #[serde(skip_serializing_if = "Option::is_none")]
    watts: Option<Watts>,
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    package_watts: &'a [Option<Watts>],
    #[serde(skip_serializing_if = "<[_]>::is_empty")]
    gpu_watts: &'a [Option<Watts>],
    #[serde(skip_serializing_if = "Option::is_none")]
    inlet: Option<Celsius>,
}

#[derive(Serialize)]
struct Reading<'a> {
    kind: SensorKind,
    #[serde(skip_serializing_if = "Option::is_none")]
    socket: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    index: Option<u32>,
    celsius: Option<Celsius>,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    crit: Option<Celsius>,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cpus: Option<&'a [u32]>,
    #[serde(skip_serializing_if = "Option::is_none")]
    time: Option<Timestamp>,
}

impl<'a> Reading<'a> {
    fn new(sensor: &'a Sensor, line_time: Timestamp) -> Self {
        Self {
            kind: sensor.kind,
            socket: sensor.socket,
            index: sensor.index,
            celsius: sensor.celsius,
            fault: sensor.fault.as_deref(),
            crit: sensor.crit,
            source: sensor.source.as_deref(),
            label: sensor.label.as_deref(),
            cpus: sensor.cpus.as_deref(),
            time: (sensor.time != line_time).then_some(sensor.time),
        }
    }
}

/// Written as an object.
struct Pairs<'a>(&'a [(Text, Text)]);

impl<'a> Pairs<'a> {
    fn if_any(pairs: &'a [(Text, Text)]) -> Option<Self> {
        (!pairs.is_empty()).then_some(Self(pairs))
    }
}

impl Serialize for Pairs<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}
