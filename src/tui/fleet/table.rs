//! Nodes as rows: the whole screen when zoomed in, and the highest of them under the map.

use std::cmp::Reverse;

use ratatui::text::{Line, Span};
use unicode_width::UnicodeWidthStr;

use super::health::NodeHealth;
use super::reading::{condition, lacks_gpu};
use super::{Band, Metric, State, detail, trends};
use crate::model::Fleet;
use crate::model::finding::Finding;
use crate::model::text::{age, clipped_in, count};
use crate::tui::app::App;
use crate::tui::paint::{Page, Row, fit, plain, styled};
use crate::tui::view::Move;

/// The nodes that the filter admits: by name, or with the metric's greatest first.
fn ranked(app: &App, by_name: bool) -> Vec<usize> {
    let state = &app.fleet;
    let mut nodes: Vec<_> =
        (0..state.readings.len()).filter(|&at| state.readings[at].admitted).collect();
    if !by_name {
        nodes.sort_by_cached_key(|&at| {
            Reverse(state.readings[at].value(state.metric).map(|value| value.round() as i64))
        });
    }
    if state.reversed {
        // What is unknown is not the lowest, so it stays last.
        let known = |at: &usize| by_name || state.readings[*at].value(state.metric).is_some();
        let end = nodes.partition_point(known);
        nodes[..end].reverse();
    }
    nodes
}

/// Jobs keep to this many columns where a finding follows them.
const JOBS_WIDTH: usize = 56;

/// Of the names, and of the values that they are grouped by. Among 10,000 nodes, finding these
/// takes as long as the rest of a frame.
#[derive(Default)]
pub struct Longest {
    name: usize,
    group: Option<usize>,
    /// Those values, in order.
    groups: Vec<String>,
}

impl Longest {
    pub fn of(fleet: &Fleet, state: &State) -> Self {
        let values = (0..fleet.nodes.len()).filter_map(|at| group_of(state, fleet, at));
        let values = std::collections::BTreeSet::from_iter(values);
        let widest = |label| values.iter().copied().chain([label]).map(str::width).max();
        Self {
            name: fleet.nodes.iter().map(|node| node.name.len()).max().unwrap_or(0),
            group: state.group_by.as_deref().and_then(widest),
            groups: values.into_iter().map(String::from).collect(),
        }
    }
}

fn group_of<'a>(state: &'a State, fleet: &'a Fleet, at: usize) -> Option<&'a str> {
    match state.key_groups() {
        Some(names) => Some(&names[at]),
        None => fleet.nodes[at].label(state.group_by.as_ref()?),
    }
}

/// A metric's heading, with the gap before it.
fn heading(metric: Metric) -> &'static str {
    match metric {
        Metric::Heat => "  °C",
        Metric::AbovePeers => "  VS PEERS",
        Metric::Load => "  LOAD",
        Metric::Drift => "  DRIFT",
        Metric::GpuHeat => "  GPU",
        Metric::Watts => "  WATTS",
        Metric::ChipWatts => "  CHIP W",
        Metric::Health => "     HEALTH",
        Metric::Key => "",
    }
}

/// The columns that a page has room for.
pub struct NodeColumns {
    name: usize,
    metrics: Vec<Metric>,
    trend: usize,
    /// With the gap after it; none without a label to group by.
    group: usize,
    has_finding: bool,
}

impl NodeColumns {
    pub fn of(state: &State, width: usize) -> Self {
        let Longest { name, group, .. } = state.longest;
        let group = group.map_or(0, |it| 2 + it.min(width / 5).max(4));
        let (name, mut metrics) = (
            name.clamp(4, 24),
            vec![Metric::Heat, Metric::AbovePeers, Metric::Load, Metric::Drift],
        );
        let taken =
            |metrics: &[Metric]| metrics.iter().map(|it| heading(*it).width()).sum::<usize>();
        let left = |metrics: &[Metric]| width.saturating_sub(name + 5 + group + taken(metrics));
        let watts = if state.offers(Metric::Watts) { Metric::Watts } else { Metric::ChipWatts };
        let is_roomy = left(&metrics) >= 76;
        metrics.extend(Metric::ORDER[4..].iter().filter(|&&it| {
            let is_usual = state.offers(it) && (it == watts || !it.is_watts());
            it == state.metric || is_roomy && is_usual
        }));
        // The state and the jobs keep enough to be read.
        let trend = [(15, 50), (8, 30)].into_iter().find(|it| left(&metrics) >= it.1);
        let trend = trend.map_or(0, |it| it.0);
        let has_finding = left(&metrics) >= trend + JOBS_WIDTH + 30;
        Self { name, metrics, trend, group, has_finding }
    }

    fn group(&self, text: &str, among: &[String]) -> String {
        fit(&clipped_in(text, among, self.group.max(6) - 2), self.group)
    }
}

pub fn header(app: &App, widths: &NodeColumns) -> Row {
    let group =
        widths.group(&app.fleet.group_by.as_deref().unwrap_or_default().to_uppercase(), &[]);
    let jobs = if app.fleet.heat.jobs_on(0).is_some() { "STATE AND JOBS" } else { "STATE" };
    let (name, finding) =
        (fit("NODE", widths.name), if widths.has_finding { "FINDING" } else { "" });
    let metrics = String::from_iter(widths.metrics.iter().map(|it| heading(*it)));
    let (trended, span) = (trends::trended(app.fleet.metric), age(trends::SECONDS));
    let trend = match (widths.trend, format!("{} {span}", heading(trended).trim())) {
        (0, _) => String::new(),
        (width, text) => fit(if text.width() > width { &span } else { &text }, width) + "  ",
    };
    let text = format!("  {name} {metrics}  {trend}{group}{jobs:JOBS_WIDTH$}{finding}");
    styled(text.trim_end(), app.theme.faint).into()
}

/// The map's metric is filled as its cell is. Heat and ill health have their colour in any case.
fn figure(app: &App, at: usize, metric: Metric) -> [Span<'static>; 2] {
    let (state, theme, reading) = (&app.fleet, &app.theme, &app.fleet.readings[at]);
    let (text, band) = match reading.value(metric) {
        Some(value) => (metric.shown(value), metric.level(value, state.limit(at, metric))),
        None if metric == Metric::GpuHeat && lacks_gpu(&app.situation.fleet.nodes[at]) => {
            (Band::Absent.glyph().to_owned(), Band::Absent)
        }
        None => (Band::Unknown.glyph().to_owned(), Band::Unknown),
    };
    let style = match metric {
        _ if metric == state.metric => reading.band.cell(theme),
        Metric::Health if reading.health.is_some_and(|it| it < NodeHealth::Note) => theme.faint,
        Metric::Heat | Metric::GpuHeat | Metric::Health => band.line(theme),
        _ => Default::default(),
    };
    let width = heading(metric).width() - 1;
    [plain(" "), styled(format!("{text:>width$}"), style)]
}

pub fn row(app: &App, at: usize, widths: &NodeColumns) -> Row {
    let (state, node) = (&app.fleet, &app.situation.fleet.nodes[at]);
    let group = group_of(state, &app.situation.fleet, at);
    let group = widths.group(group.unwrap_or("-"), &state.longest.groups);
    let jobs = state.heat.jobs_on(at);
    let closed = jobs.and_then(|it| it.closed).map(String::from);
    let trouble = closed.into_iter().chain([condition(app, at)]).filter(|text| !text.is_empty());
    let trouble: String = trouble.map(|text| text + "  ").collect();
    let (running, finding) = (jobs.map_or("", |it| &it.running), app.drift.first_on(at));
    let finding = finding.filter(|_| widths.has_finding);
    let running = match finding {
        Some(_) => fit(running, JOBS_WIDTH.saturating_sub(trouble.width() + 2)) + "  ",
        None => running.to_owned(),
    };
    let mark = if state.marked.contains(&at) { "*" } else { " " };
    let mut row = Line::from(plain(format!("{mark}{} ", fit(&node.name, widths.name))));
    row.extend(widths.metrics.iter().flat_map(|metric| figure(app, at, *metric)));
    if widths.trend > 0 {
        let past = state.trends.of_node(at, state.metric);
        row.push_span("  ");
        row.extend(trends::sparkline(state, at, (&past[..], widths.trend), &app.theme));
    }
    row.extend([
        plain(format!("  {group}")),
        styled(trouble, app.theme.warning),
        plain(running),
        match finding {
            Some(it) if it.is_split() => styled(format!("split in {}", it.key), app.theme.faint),
            it => plain(it.map(Finding::summary).unwrap_or_default()),
        },
    ]);
    row
}

pub fn draw(app: &mut App, page: &mut Page) {
    let (nodes, width) =
        (ranked(app, app.fleet.by_name), NodeColumns::of(&app.fleet, page.width()));
    let order = if app.fleet.by_name { "name" } else { app.fleet.metric_title() };
    let reversed = if app.fleet.reversed { ", in reverse" } else { "" };
    let title = format!("{}, by {order}{reversed}", count(nodes.len(), "node"));
    trends::rule_with_fleet(&app.fleet, &title, page);
    page.row(header(app, &width));
    if let Some(area) = detail::make_room(page, nodes.len(), false).filter(|_| !nodes.is_empty()) {
        detail::draw(app, &mut Page::new(area, page.buffer, page.theme));
    }
    let mut list = app.fleet.list;
    list.at = nodes.iter().position(|&at| at == app.fleet.cursor()).unwrap_or(0);
    page.list(&mut list, nodes.len(), usize::MAX, |nth| row(app, nodes[nth], &width));
    app.fleet.list = list;
}

pub fn steer(app: &mut App, step: Move) {
    let nodes = ranked(app, app.fleet.by_name);
    app.fleet.list.steer(step, nodes.len());
    app.fleet.cursor = nodes.get(app.fleet.list.at).copied();
}
