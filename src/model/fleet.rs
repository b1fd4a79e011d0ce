//! What nodes showed, and what is known of them as a result.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use super::power::RecentPower;
use super::readings::Readings;
use super::sensor::Cooling;
use super::{Celsius, Facts, Host, Labels, NodeName, Power, Sensor, SensorKind, Text};

/// Measurements of which more is better.
pub type Metrics = BTreeMap<String, f64>;

/// What one node showed at one time: a line of a recording. It supersedes the fields it carries.
#[derive(Clone, Debug)]
pub struct Observation {
    pub node: NodeName,
    pub time: Timestamp,
    /// Why the node could not be reached.
    pub error: Option<Text>,
    pub labels: Option<Labels>,
    pub facts: Option<Arc<Facts>>,
    pub readings: Option<Arc<Readings>>,
    pub cpus: Option<u32>,
    /// Busy logical CPUs.
    pub busy: Option<f64>,
    pub metrics: Option<Metrics>,
    pub sensors: Option<Vec<Sensor>>,
    pub cooling: Option<Cooling>,
    pub power: Power,
}

impl Observation {
    pub fn new(node: NodeName, time: Timestamp) -> Self {
        Self {
            node,
            time,
            error: None,
            labels: None,
            facts: None,
            readings: None,
            cpus: None,
            busy: None,
            metrics: None,
            sensors: None,
            cooling: None,
            power: Power::default(),
        }
    }

    /// Whether it is a reading of heat, of load or of an outage.
    pub fn tells_of_heat(&self) -> bool {
        self.error.is_some()
            || self.busy.is_some()
            || self.sensors.iter().flatten().any(|sensor| sensor.kind.is_cpu())
    }
}

/// The share of the CPUs that are busy, from 0 to 1.
pub fn busy_share(busy: Option<f64>, cpus: Option<u32>) -> Option<f64> {
    let (busy, cpus) = busy.zip(cpus).filter(|&(busy, cpus)| cpus > 0 && busy.is_finite())?;
    Some((busy / f64::from(cpus)).clamp(0.0, 1.0))
}

/// All that is known of one node now.
#[derive(Clone, Debug)]
pub struct Node {
    pub name: NodeName,
    pub labels: Arc<Labels>,
    /// Why the latest attempt failed.
    pub error: Option<Text>,
    /// When it last answered.
    pub answered: Option<Timestamp>,
    facts: Option<Arc<Facts>>,
    pub facts_time: Option<Timestamp>,
    readings: Option<Arc<Readings>>,
    pub cpus: Option<u32>,
    pub busy: Option<f64>,
    pub metrics: Metrics,
    sensors: Vec<Sensor>,
    /// The place of the hottest CPU sensor, and when any was last read. Every frame asks for these.
    heat: (Option<usize>, Option<Timestamp>),
    /// The place of the hottest GPU, and whether there is any, read or not.
    gpus: (Option<usize>, bool),
    pub cooling: Option<Cooling>,
    power: RecentPower,
    /// How often it has been seen to restart.
    pub restarts: u32,
}

impl Node {
    pub fn new(host: &Host) -> Self {
        Self {
            name: host.name.clone(),
            labels: Arc::new(host.labels.clone()),
            error: None,
            answered: None,
            facts: None,
            facts_time: None,
            readings: None,
            cpus: None,
            busy: None,
            metrics: Metrics::new(),
            sensors: Vec::new(),
            heat: (None, None),
            gpus: (None, false),
            cooling: None,
            power: RecentPower::default(),
            restarts: 0,
        }
    }

    pub fn observe(&mut self, seen: Observation) {
        if seen.error.is_some() {
            self.power = RecentPower::default();
        } else if seen.tells_of_heat() || !seen.power.is_empty() {
            self.power.update(seen.power, seen.time);
        }
        if let Some(labels) = seen.labels.filter(|labels| *labels != *self.labels) {
            self.labels = Arc::new(labels);
        }
        self.error = seen.error;
        if self.error.is_none() {
            self.answered = Some(seen.time);
        }
        if seen.facts.is_some() {
            (self.facts, self.facts_time) = (seen.facts, Some(seen.time));
        }
        self.readings = seen.readings.or(self.readings.take());
        self.cpus = seen.cpus.or(self.cpus);
        self.busy = seen.busy.or(self.busy);
        self.cooling = seen.cooling.or(self.cooling.take());
        if let Some(metrics) = seen.metrics {
            self.metrics = metrics;
        }
        if let Some(sensors) = seen.sensors {
            self.supersede(sensors);
            let on_cpus = self.sensors.iter().filter(|sensor| sensor.kind.is_cpu());
            self.heat = (self.hottest_of(SensorKind::is_cpu), on_cpus.map(|it| it.time).max());
            let is_gpu = |kind| kind == SensorKind::Gpu;
            let has_any = self.sensors.iter().any(|it| is_gpu(it.kind));
            self.gpus = (has_any.then(|| self.hottest_of(is_gpu)).flatten(), has_any);
        }
    }

    /// Rounds list sensors in one order, so a search that goes on from the last match ends at once.
    fn supersede(&mut self, readings: Vec<Sensor>) {
        let mut next = 0;
        for reading in readings {
            let mut places = (next..self.sensors.len()).chain(0..next);
            match (places.find(|&at| self.sensors[at].is(&reading)), reading.is_gone()) {
                (Some(at), false) => (self.sensors[at], next) = (reading, at + 1),
                (Some(at), true) => {
                    self.sensors.remove(at);
                    next = at;
                }
                (None, false) => self.sensors.push(reading),
                (None, true) => {}
            }
        }
    }

    pub fn is_up(&self) -> bool {
        self.error.is_none() && self.answered.is_some()
    }

    /// The facts that may vote: none while the node is unreachable.
    pub fn facts(&self) -> Option<&Arc<Facts>> {
        self.facts.as_ref().filter(|_| self.is_up())
    }

    /// Its gauges and counters: none while the node is unreachable.
    pub fn readings(&self) -> Option<&Readings> {
        self.readings.as_deref().filter(|_| self.is_up())
    }

    /// The latest, however old.
    pub fn last_readings(&self) -> Option<&Arc<Readings>> {
        self.readings.as_ref()
    }

    /// The labels that say where it stands are found in any letter case.
    pub fn label(&self, name: &str) -> Option<&str> {
        let is_usual = matches!(name, "rack" | "slot" | "switch");
        let respelt =
            || self.labels.iter().find(|(own, _)| is_usual && own.eq_ignore_ascii_case(name));
        self.labels.get(name).or_else(|| Some(respelt()?.1)).map(String::as_str)
    }

    /// The hottest CPU sensor; none while the node is unreachable.
    pub fn hottest(&self) -> Option<&Sensor> {
        self.current_sensors().get(self.heat.0?)
    }

    pub fn hottest_gpu(&self) -> Option<&Sensor> {
        self.current_sensors().get(self.gpus.0?)
    }

    pub fn has_gpu_sensors(&self) -> bool {
        self.gpus.1
    }

    fn hottest_of(&self, wanted: impl Fn(SensorKind) -> bool) -> Option<usize> {
        let readings = self.sensors.iter().enumerate().filter(|(_, sensor)| wanted(sensor.kind));
        let readings = readings.filter_map(|(at, sensor)| Some((sensor.celsius?.0, at)));
        readings.max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, at)| at)
    }

    /// The latest reading of each sensor, however old.
    pub fn sensors(&self) -> &[Sensor] {
        &self.sensors
    }

    /// The sensors that speak for the node now: none while it is unreachable.
    pub fn current_sensors(&self) -> &[Sensor] {
        if self.is_up() { &self.sensors } else { &[] }
    }

    pub fn current_busy(&self) -> Option<f64> {
        self.busy.filter(|_| self.is_up())
    }

    pub fn current_cooling(&self) -> Option<&Cooling> {
        self.cooling.as_ref().filter(|_| self.is_up())
    }

    /// What was measured with its latest temperatures, or shortly before. An outage ends it.
    pub fn power(&self) -> &Power {
        self.power.get()
    }

    /// When its CPU sensors were last read or, if it has none, when it last answered.
    pub fn heat_time(&self) -> Option<Timestamp> {
        self.heat.1.or(self.answered)
    }

    pub fn celsius(&self) -> Option<Celsius> {
        self.hottest()?.celsius
    }
}

/// An immutable snapshot of the chosen nodes, in name order.
#[derive(Clone, Debug, Default)]
pub struct Fleet {
    /// The wall clock, or the time that a replay has reached.
    pub now: Timestamp,
    pub nodes: Vec<Arc<Node>>,
}

impl Fleet {
    pub fn position(&self, name: &NodeName) -> Option<usize> {
        self.nodes.binary_search_by(|node| node.name.cmp(name)).ok()
    }

    pub fn node(&self, name: &NodeName) -> Option<&Arc<Node>> {
        self.position(name).map(|at| &self.nodes[at])
    }
}
