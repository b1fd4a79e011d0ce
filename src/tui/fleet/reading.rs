//! What the Fleet screen makes of each node: its numbers, and the band that gives its glyph.

use jiff::{SignedDuration, Timestamp};
use ratatui::style::Style;

use crate::model::text::age;
use crate::model::{Fleet, Node};
pub use crate::thermal::USUAL_LIMIT;
use crate::thermal::{median, peer_groups, unknown};
use crate::tui::app::App;
use crate::tui::theme::Theme;

/// In rising order of concern: a cell that stands for several nodes shows the greatest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Band {
    Cool,
    Normal,
    #[default]
    Waiting,
    Unknown,
    Warm,
    Down,
    Hot,
    Alarm,
}

const LEVELS: [Band; 5] = [Band::Cool, Band::Normal, Band::Warm, Band::Hot, Band::Alarm];

impl Band {
    /// Colour only repeats what the glyph says.
    pub fn glyph(self) -> &'static str {
        match self {
            Self::Cool => ".",
            Self::Normal => "▁",
            Self::Waiting => "·",
            Self::Unknown => "?",
            Self::Warm => "▄",
            Self::Down => "x",
            Self::Hot => "█",
            Self::Alarm => "!",
        }
    }

    pub fn style(self, theme: &Theme) -> Style {
        match self {
            Self::Cool => theme.cool,
            Self::Normal => theme.normal,
            Self::Waiting => theme.faint,
            Self::Unknown => theme.warning,
            Self::Warm => theme.warm,
            Self::Down => theme.danger,
            Self::Hot => theme.hot,
            Self::Alarm => theme.alarm,
        }
    }

    pub fn of_heat(celsius: f64, limit: Option<f64>) -> Self {
        Metric::Heat.band(celsius + USUAL_LIMIT - limit.unwrap_or(USUAL_LIMIT), Self::Waiting)
    }
}

/// What the map's cells are coloured by.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Metric {
    #[default]
    Heat,
    AbovePeers,
    Drift,
    Load,
    /// One that was chosen on the Values screen.
    Key,
}

impl Metric {
    pub fn next(self) -> Self {
        match self {
            Self::Heat => Self::AbovePeers,
            Self::AbovePeers => Self::Drift,
            Self::Drift => Self::Load,
            Self::Load | Self::Key => Self::Heat,
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Heat => "hottest CPU sensor, °C",
            Self::AbovePeers => "°C above like nodes",
            Self::Drift => "drift findings",
            Self::Load => "busy CPUs, %",
            Self::Key => "a key",
        }
    }

    /// Where each band above the lowest begins, and how far past its edge a value must go to
    /// leave it. Without that margin, noise at an edge would redraw cells at every poll.
    fn edges(self) -> ([f64; 4], f64) {
        match self {
            Self::Heat => ([50.0, 70.0, 80.0, 90.0], 1.5),
            Self::AbovePeers => ([0.0, 10.0, 18.0, 25.0], 1.5),
            Self::Drift | Self::Key => ([1.0, 2.0, 3.0, 5.0], 0.0),
            Self::Load => ([10.0, 40.0, 90.0, f64::INFINITY], 3.0),
        }
    }

    fn band(self, value: f64, before: Band) -> Band {
        let (edges, margin) = self.edges();
        let at = |value: f64| LEVELS[edges.partition_point(|edge| *edge <= value)];
        let stays =
            LEVELS.contains(&before) && (at(value - margin)..=at(value + margin)).contains(&before);
        if stays && at(value) != Band::Alarm { before } else { at(value) }
    }

    /// Each band with the values that it stands for, on a sensor whose limit is `limit`.
    pub fn legend(self, limit: f64) -> Vec<(Band, String)> {
        let shift = if self == Self::Heat { limit - USUAL_LIMIT } else { 0.0 };
        let edges = self.edges().0.map(|edge| edge + shift);
        let upper = LEVELS[1..].iter().zip(edges).filter(|(_, edge)| edge.is_finite());
        let mut legend = vec![(Band::Cool, format!("<{:.0}", edges[0]))];
        legend.extend(upper.map(|(band, edge)| (*band, format!("{edge:.0}+"))));
        legend
    }
}

/// `None` is unknown.
#[derive(Clone, Copy, Debug, Default)]
pub struct NodeFigures {
    pub celsius: Option<f64>,
    pub limit: Option<f64>,
    pub above_peers: Option<f64>,
    pub load: Option<f64>,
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
pub fn read_all(app: &App) -> Vec<NodeFigures> {
    let (fleet, metric) = (&app.situation.fleet, app.fleet.metric);
    let read = |(at, node): (usize, &std::sync::Arc<Node>)| {
        let stale = app.cluster.is_stale(node, fleet.now);
        let hottest = node.hottest().filter(|_| !stale);
        let load = node.busy.zip(node.cpus).filter(|(_, cpus)| node.is_up() && !stale && *cpus > 0);
        NodeFigures {
            celsius: hottest.and_then(|sensor| sensor.celsius).map(|celsius| celsius.0),
            limit: hottest.and_then(|sensor| sensor.crit).map(|celsius| celsius.0),
            load: load.map(|(busy, cpus)| 100.0 * busy / f64::from(cpus)),
            findings: app.drift.count_on(at).filter(|_| node.facts().is_some()),
            class: app.fleet.coloured.as_ref().and_then(|it| it.classes[at]),
            stale,
            band: app.fleet.readings.get(at).map(|before| before.band).unwrap_or_default(),
            ..NodeFigures::default()
        }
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
            (None, _) => Band::Unknown,
            (_, Metric::Key) => {
                let class = app.fleet.coloured.as_ref().zip(reading.class);
                class.map_or(Band::Unknown, |(colours, at)| colours.legend[at].0)
            }
            (_, Metric::Heat) if is_throttling(node) => Band::Alarm,
            (Some(celsius), Metric::Heat) => metric
                .band(celsius + USUAL_LIMIT - reading.limit.unwrap_or(USUAL_LIMIT), reading.band),
            (Some(value), _) => metric.band(value, reading.band),
        };
    }
    readings
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn noise_at_an_edge_keeps_the_band_but_an_alarm_shows_at_once() {
        assert_eq!(Metric::Heat.band(71.0, Band::Normal), Band::Normal);
        assert_eq!(Metric::Heat.band(69.0, Band::Warm), Band::Warm);
        assert_eq!(Metric::Heat.band(72.0, Band::Normal), Band::Warm);
        assert_eq!(Metric::Heat.band(90.0, Band::Hot), Band::Alarm);
    }

    #[test]
    fn bands_follow_the_sensors_own_limit() {
        assert_eq!(Band::of_heat(76.0, Some(85.0)), Band::Alarm);
        assert_eq!(Band::of_heat(76.0, None), Band::Warm);
    }
}
