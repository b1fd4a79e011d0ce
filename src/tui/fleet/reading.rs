//! What the Fleet screen makes of each node: its numbers, and the band that gives its glyph.

use jiff::{SignedDuration, Timestamp};

use super::band::{Band, Metric};
use super::health::NodeHealth;
use crate::model::text::age;
use crate::model::{Fleet, Node, Power};
use crate::probe::facts::command::GPU_COUNT;
use crate::thermal::{USUAL_LIMIT, median, peer_groups, unknown};
use crate::tui::app::App;

/// A recording may go on without its GPUs.
const GPU_STANDS_FOR: SignedDuration = SignedDuration::from_mins(10);

/// `None` is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeFigures {
    pub celsius: Option<f64>,
    pub limit: Option<f64>,
    pub above_peers: Option<f64>,
    pub load: Option<f64>,
    pub gpu_celsius: Option<f64>,
    pub gpu_limit: Option<f64>,
    pub watts: Option<f64>,
    pub chip_watts: Option<f64>,
    pub health: Option<NodeHealth>,
    pub findings: Option<usize>,
    /// The place of its value in the legend, while the map is coloured by a key.
    pub class: Option<usize>,
    pub stale: bool,
    pub band: Band,
    /// Whether the filter lets it through.
    pub admitted: bool,
}

impl NodeFigures {
    pub fn value(&self, metric: Metric) -> Option<f64> {
        match metric {
            Metric::Heat => self.celsius,
            Metric::AbovePeers => self.above_peers,
            Metric::Drift => self.findings.map(|count| count as f64),
            Metric::Load => self.load,
            Metric::GpuHeat => self.gpu_celsius,
            Metric::Watts => self.watts,
            Metric::ChipWatts => self.chip_watts,
            Metric::Health => self.health.map(|it| f64::from(it as u8)),
            Metric::Key => self.class.map(|at| at as f64 + 1.0),
        }
    }

    /// Greater is worse.
    pub fn concern(&self, metric: Metric) -> (bool, Band, i64) {
        (
            self.admitted,
            self.band,
            self.value(metric).map_or(i64::MIN, |value| value.round() as i64),
        )
    }
}

/// What any node has been seen to measure.
#[derive(Clone, Copy, Default)]
pub struct Meters {
    pub has_gpus: bool,
    /// The most that a node has drawn, rounded up. They never fall, so that the bands hold still.
    pub watts: Option<f64>,
    pub chip_watts: Option<f64>,
}

impl Meters {
    fn take_in(&mut self, node: &Node, reading: &NodeFigures) {
        let raise = |most: &mut Option<f64>, watts: Option<f64>| {
            if watts > *most {
                *most = watts.map(|it| (it / 200.0).ceil() * 200.0);
            }
        };
        self.has_gpus |= node.has_gpu_sensors();
        raise(&mut self.watts, reading.watts);
        raise(&mut self.chip_watts, reading.chip_watts);
    }

    /// What a node's bands are set against.
    pub fn limit(&self, reading: &NodeFigures, metric: Metric) -> f64 {
        let own = match metric {
            Metric::GpuHeat => reading.gpu_limit,
            Metric::Watts => self.watts,
            Metric::ChipWatts => self.chip_watts,
            _ => reading.limit,
        };
        own.unwrap_or(USUAL_LIMIT)
    }
}

/// Unknown unless every socket's and every GPU's is known.
pub fn chip_watts(power: &Power, has_gpus: bool) -> Option<f64> {
    let gpus = if has_gpus || !power.gpu_watts.is_empty() { power.of_all_gpus()?.0 } else { 0.0 };
    Some(power.of_all_packages()?.0 + gpus)
}

/// Only a count of its devices says so: a GPU without a driver has no sensor either.
pub fn lacks_gpu(node: &Node) -> bool {
    let count = node.facts().and_then(|facts| facts.value(GPU_COUNT));
    !node.has_gpu_sensors() && count.is_some_and(|it| &**it == "0")
}

pub fn is_throttling(node: &Node) -> bool {
    node.is_up() && node.cooling.as_ref().is_some_and(|cooling| cooling.throttling)
}

/// What is unusual about a node, in words; nothing when all is as usual.
pub fn condition(app: &App, at: usize) -> String {
    let (node, reading) = (&app.situation.fleet.nodes[at], &app.fleet.readings[at]);
    let silent =
        node.answered.map(|time| age(app.situation.fleet.now.as_second() - time.as_second()));
    match (&node.error, silent) {
        (Some(error), Some(silent)) => format!("down, last seen {silent} ago: {error}"),
        (Some(error), None) => format!("down: {error}"),
        (None, None) => "no answer yet".to_owned(),
        (None, Some(silent)) if reading.stale => format!("stale: last seen {silent} ago"),
        _ if is_throttling(node) => "THROTTLING".to_owned(),
        _ if reading.celsius.is_none() => "no CPU temperature".to_owned(),
        _ => {
            unknown::of_cpus(node, false).or(unknown::of_gpus(node)).unwrap_or_default().to_owned()
        }
    }
}

/// Like nodes. Finding them among 10,000 takes as long as a frame, so it is not done for each.
#[derive(Default)]
pub struct LikeNodes {
    groups: Vec<Vec<usize>>,
    /// For each node, what its group was found from.
    known: Vec<(Option<Timestamp>, Option<u32>)>,
    found: Option<Timestamp>,
}

impl LikeNodes {
    pub fn keep_up(&mut self, fleet: &Fleet) {
        let known = || fleet.nodes.iter().map(|it| (it.facts().and(it.facts_time), it.cpus));
        // While a large fleet's facts come in, there is news at every refresh.
        let pause = SignedDuration::from_millis(fleet.nodes.len() as i64 / 1_000 * 300);
        let is_due = self.found.is_none_or(|then| fleet.now.duration_since(then).abs() >= pause);
        if is_due && !known().eq(self.known.iter().copied()) {
            *self = Self {
                groups: peer_groups(fleet),
                known: known().collect(),
                found: Some(fleet.now),
            };
        }
    }
}

/// Reads every node of the snapshot, starting from the bands that they were in.
pub fn read_all(app: &App) -> (Vec<NodeFigures>, Meters) {
    let (fleet, metric) = (&app.situation.fleet, app.fleet.metric);
    let mut meters = app.fleet.meters;
    let read = |(at, node): (usize, &std::sync::Arc<Node>)| {
        let stale = app.cluster.is_stale(node, fleet.now);
        let hottest = node.hottest().filter(|_| !stale);
        let is_live = node.is_up() && !stale;
        let load = node.busy.zip(node.cpus).filter(|(_, cpus)| is_live && *cpus > 0);
        let gpu = node.hottest_gpu().filter(|_| is_live);
        let gpu = gpu.filter(|it| fleet.now.duration_since(it.time) <= GPU_STANDS_FOR);
        let power = Some(node.power()).filter(|_| is_live);
        let reading = NodeFigures {
            gpu_celsius: gpu.and_then(|sensor| sensor.celsius).map(|celsius| celsius.0),
            gpu_limit: gpu.and_then(|sensor| sensor.crit).map(|celsius| celsius.0),
            watts: power.and_then(|it| it.watts).map(|it| it.0),
            chip_watts: power.and_then(|it| chip_watts(it, node.has_gpu_sensors())),
            health: app.fleet.health.of(at).filter(|_| is_live),
            celsius: hottest.and_then(|sensor| sensor.celsius).map(|celsius| celsius.0),
            limit: hottest.and_then(|sensor| sensor.crit).map(|celsius| celsius.0),
            load: load.map(|(busy, cpus)| 100.0 * busy / f64::from(cpus)),
            findings: app.drift.count_on(at).filter(|_| node.facts().is_some()),
            class: app.fleet.coloured.as_ref().and_then(|it| it.classes[at]),
            stale,
            band: app.fleet.readings.get(at).map(|before| before.band).unwrap_or_default(),
            ..NodeFigures::default()
        };
        meters.take_in(node, &reading);
        reading
    };
    let mut readings: Vec<_> = fleet.nodes.iter().enumerate().map(read).collect();

    for peers in &app.fleet.peers.groups {
        let known: Vec<_> = peers.iter().filter_map(|&at| readings[at].celsius).collect();
        let Some(usual) = Some(known).filter(|it| it.len() >= 3).and_then(median) else { continue };
        for &at in peers {
            readings[at].above_peers = readings[at].celsius.map(|celsius| celsius - usual);
        }
    }

    for (node, reading) in fleet.nodes.iter().zip(&mut readings) {
        reading.admitted = app.filter.admits(node, reading, "");
        reading.band = match (reading.value(metric), metric) {
            _ if node.error.is_some() => Band::Down,
            _ if node.answered.is_none() => Band::Waiting,
            (None, Metric::GpuHeat) if lacks_gpu(node) => Band::Absent,
            (None, _) => Band::Unknown,
            (_, Metric::Key) => {
                let class = app.fleet.coloured.as_ref().zip(reading.class);
                class.map_or(Band::Unknown, |(colours, at)| colours.legend[at].0)
            }
            (_, Metric::Heat) if is_throttling(node) => Band::Alarm,
            (Some(value), _) => metric.band(value, meters.limit(reading, metric), reading.band),
        };
        // The GPU that was not read may be the hot one.
        if metric == Metric::GpuHeat && node.has_gpu_sensors() && unknown::of_gpus(node).is_some() {
            reading.band = reading.band.max(Band::Unknown);
        }
    }
    (readings, meters)
}
