//! The last half hour of every node and of the fleet, in memory, so that no frame reads history.

use std::collections::BTreeMap;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use ratatui::text::Span;
use ratatui::widgets::Widget;

use super::reading::chip_watts;
use super::{Metric, NodeFigures, State};
use crate::cluster::history::Sample;
use crate::cluster::{Cluster, compute};
use crate::model::fleet::busy_share;
use crate::model::text::age;
use crate::model::{Control, Fleet};
use crate::thermal::median;
use crate::tui::app::App;
use crate::tui::chart;
use crate::tui::paint::{Page, Row, plain, rule, styled};
use crate::tui::theme::Theme;

pub const SECONDS: i64 = 1_800;
const SLOTS: i64 = 60;
/// The metrics that history has. The others are shown with the trend of heat.
const KEPT: [Metric; 5] =
    [Metric::Heat, Metric::Load, Metric::GpuHeat, Metric::Watts, Metric::ChipWatts];
/// Lower than any value, so that the peak of a slot needs no special case.
const UNKNOWN: i16 = i16::MIN;

/// The peaks of half a minute.
struct Slot {
    nodes: Vec<[i16; KEPT.len()]>,
    /// Their median, and the highest of them.
    fleet: [Option<[f64; 2]>; KEPT.len()],
}

impl Slot {
    fn new(nodes: usize) -> Self {
        Self { nodes: vec![[UNKNOWN; KEPT.len()]; nodes], fleet: Default::default() }
    }

    fn raise(&mut self, node: usize, series: usize, value: Option<f64>) {
        let peak = &mut self.nodes[node][series];
        *peak = value.map_or(UNKNOWN, |it| it.round() as i16).max(*peak);
    }

    fn sum_up(&mut self) {
        self.fleet = std::array::from_fn(|series| {
            let all = || self.nodes.iter().filter_map(|peaks| known(peaks[series]));
            Some([median(all())?, all().reduce(f64::max)?])
        });
    }
}

fn known(peak: i16) -> Option<f64> {
    (peak != UNKNOWN).then(|| peak.into())
}

fn slot_of(time: Timestamp) -> i64 {
    time.as_second() / (SECONDS / SLOTS)
}

fn series_of(metric: Metric) -> usize {
    KEPT.iter().position(|it| *it == metric).unwrap_or(0)
}

/// The metric whose trend stands beside this one.
pub fn trended(metric: Metric) -> Metric {
    KEPT[series_of(metric)]
}

/// Slots by their number. One that is missing is a gap.
#[derive(Default)]
pub struct Trends {
    slots: BTreeMap<i64, Slot>,
    noted: Option<Timestamp>,
}

impl Trends {
    /// Takes in the present, once a second. Says whether the time before it went unseen.
    fn note(&mut self, now: Timestamp, readings: &[NodeFigures]) -> bool {
        let (slot, before) = (slot_of(now), self.noted);
        if before.is_some_and(|it| it.as_second() == now.as_second()) {
            return false;
        }
        // After a step back in a replay, the present slot may hold peaks that are yet to come.
        let end = slot + i64::from(before < Some(now));
        self.slots.retain(|at, _| (slot + 1 - SLOTS..end).contains(at));
        let present = self.slots.entry(slot).or_insert_with(|| Slot::new(readings.len()));
        for (node, reading) in readings.iter().enumerate() {
            for (series, metric) in KEPT.into_iter().enumerate() {
                present.raise(node, series, reading.value(metric));
            }
        }
        present.sum_up();
        self.noted = Some(now);
        before.is_none_or(|it| !(0..=1).contains(&(slot - slot_of(it))))
    }

    fn series(&self, value: impl Fn(&Slot) -> Option<f64>) -> Vec<Option<f64>> {
        let last = self.noted.map_or(0, slot_of);
        (last + 1 - SLOTS..=last).map(|at| value(self.slots.get(&at)?)).collect()
    }

    /// Oldest first.
    pub fn of_node(&self, node: usize, metric: Metric) -> Vec<Option<f64>> {
        self.series(|slot| known(slot.nodes[node][series_of(metric)]))
    }

    /// The median, and the highest.
    pub fn of_fleet(&self, metric: Metric) -> [Vec<Option<f64>>; 2] {
        [0, 1].map(|which| self.series(|slot| Some(slot.fleet[series_of(metric)]?[which])))
    }
}

/// History is read at the start, and again after a freeze, a suspension or a leap in a replay.
pub fn keep_up(app: &mut App) {
    let fleet = &app.situation.fleet;
    let has_begun =
        app.fleet.trends.noted.is_some() || fleet.nodes.iter().any(|it| it.answered.is_some());
    if !has_begun || !app.fleet.trends.note(fleet.now, &app.fleet.readings) {
        return;
    }
    let (fleet, readings) = (fleet.clone(), app.fleet.readings.clone());
    app.start(
        "reading trends",
        |cluster, control| compute(move || past(&cluster, &fleet, &readings, &control)),
        |app, past| {
            // The judgement of heat tells of history that cannot be read.
            for (at, slot) in past.unwrap_or_default() {
                app.fleet.trends.slots.entry(at).or_insert(slot);
            }
            Ok(())
        },
    );
}

/// In the order of `KEPT`.
fn values(sample: &Sample) -> [Option<f64>; KEPT.len()] {
    [
        sample.celsius.map(|it| it.0),
        busy_share(sample.busy, sample.cpus).map(|share| 100.0 * share),
        sample.gpu_celsius.map(|it| it.0),
        sample.power.watts.map(|it| it.0),
        chip_watts(&sample.power, sample.gpu_celsius.is_some()),
    ]
}

fn past(
    cluster: &Cluster,
    fleet: &Fleet,
    readings: &[NodeFigures],
    control: &Control,
) -> Result<Vec<(i64, Slot)>> {
    // A sample from before the first slot may stand for it.
    let since = fleet.now.checked_sub(SignedDuration::from_secs(SECONDS + 300))?;
    let mut slots = Vec::from_iter((0..SLOTS).map(|_| Slot::new(readings.len())));
    cluster.fleet_samples(since, control, |name, samples| {
        let Some(node) = fleet.position(name) else { return };
        let samples = samples.iter().filter(|it| it.time < fleet.now);
        let samples = Vec::from_iter(samples.map(|it| (it.time, it.reached, values(it))));
        for (series, metric) in KEPT.into_iter().enumerate() {
            // GPUs and meters are not read in every round, and only an outage ends their value.
            let own = samples.iter().filter(|it| !it.1 || it.2[series].is_some());
            let own = own.map(|(time, reached, all)| (*time, all[series].filter(|_| *reached)));
            let points = Vec::from_iter(own.chain([(fleet.now, readings[node].value(metric))]));
            let columns = chart::columns(&points, fleet.now, SECONDS, slots.len());
            slots.iter_mut().zip(columns).for_each(|(slot, peak)| slot.raise(node, series, peak));
        }
    })?;
    slots.iter_mut().for_each(Slot::sum_up);
    Ok((slot_of(fleet.now) + 1 - SLOTS..).zip(slots).collect())
}

/// A series of the trended metric, banded as the node at `at` is.
pub fn sparkline(
    state: &State,
    at: usize,
    (values, width): (&[Option<f64>], usize),
    theme: &Theme,
) -> Vec<Span<'static>> {
    let metric = trended(state.metric);
    let limit = state.limit(at, metric);
    chart::sparkline(values, width, metric.span(limit), |it| metric.level(it, limit).line(theme))
}

/// Fills the page with a chart of the trended metric, banded as the node at `at` is.
pub fn draw(state: &State, at: usize, area: &[Option<f64>], line: &[Option<f64>], page: &mut Page) {
    let (metric, theme) = (trended(state.metric), page.theme);
    let band = |value| metric.level(value, state.limit(at, metric));
    chart::area(
        page,
        SECONDS,
        (area, &|it| band(it).area(theme)),
        (line, &|it| band(it).line(theme)),
    );
}

pub fn fleet_chart(state: &State, page: &mut Page) {
    let (name, [median, highest]) =
        (trended(state.metric).name(), state.trends.of_fleet(state.metric));
    page.rule(&format!("fleet {name}: █ median, ┄ highest"));
    draw(state, state.worst, &median, &highest, page);
}

/// A rule with the fleet's trend at its end, where that fits.
pub fn rule_with_fleet(state: &State, title: &str, page: &mut Page) {
    let (area, theme) = (page.take(1), page.theme);
    rule(title, area.width.into(), theme).render(area, page.buffer);
    let [median, highest] = state.trends.of_fleet(state.metric);
    let label = format!(" fleet {}, {}: median ", trended(state.metric).name(), age(SECONDS));
    let room = usize::from(area.width).saturating_sub(plain(title).width() + label.len() + 16);
    let Some(width) = [30, 20, 15, 10].into_iter().find(|it| 2 * it <= room) else { return };
    let mut row = Row::from(styled(label, theme.faint));
    row.extend(sparkline(state, state.worst, (&median[..], width), theme));
    row.push_span(styled(" highest ", theme.faint));
    row.extend(sparkline(state, state.worst, (&highest[..], width), theme));
    row.push_span(styled(" ─", theme.faint));
    row.right_aligned().render(area, page.buffer);
}
