//! The Fleet screen: every node at a glance.

mod band;
pub mod by_key;
pub mod check;
mod detail;
mod health;
pub mod incidents;
pub mod layout;
mod map;
mod reading;
mod summary;
mod table;
#[cfg(test)]
mod tests;
mod trends;

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::app::App;
use super::keys::action;
use super::paint::Page;
use super::view::{Age, Cursor, Move, View};
use super::{dialog, node};
use crate::model::{Labels, NodeName};
use crate::watch::Duty;
pub use band::Band;
use band::Metric;
pub use reading::{NodeFigures, condition, is_throttling};

pub static VIEW: View = View {
    name: "Fleet",
    actions: &[
        &[
            action("open", "enter", "node", "open the node", |app| app.show(&node::VIEW)),
            action(
                "next-incident",
                "i",
                "incident",
                "mark the next heat incident, and say its cause",
                incidents::next,
            ),
        ],
        incidents::ACTIONS,
        check::ACTIONS,
        &[
            action(
                "filter",
                "/",
                "filter",
                "filter by node set, label or condition",
                super::global::ask_filter,
            ),
            action("zoom", "z", "zoom", "zoom: all nodes, a cell for each, a table", zoom),
            action("sort", "s", "sort", "sort the table by its next column", sort),
            action(
                "next-problem",
                "n",
                "problem",
                "move to the next hot, silent or unknown node",
                |app| problem(app, 1),
            ),
            action("previous-problem", "N", "", "move to the previous problem", |app| {
                problem(app, -1)
            }),
            action("mark", "space", "mark", "mark or unmark the node", |app| {
                mark(app, vec![app.fleet.cursor()])
            }),
            action("mark-strip", "v", "", "mark or unmark the node's rack or strip", |app| {
                mark(app, map::strip_nodes(&app.fleet))
            }),
            action("mark-all", "V", "", "mark or unmark all that the filter admits", |app| {
                mark(app, (0..app.situation.fleet.nodes.len()).collect())
            }),
            action(
                "metric",
                "m",
                "metric",
                "show heat, drift, load, GPU heat, watts or health",
                metric,
            ),
            action("group", "b", "group by", "group the map by a label", group),
            action("reverse", "S", "", "turn the table's order round", |app| {
                (app.fleet.reversed, app.fleet.zoom) = (!app.fleet.reversed, Zoom::Table);
                Ok(())
            }),
            action("refresh", "r", "", "poll now, and try refused logins again", poll),
        ],
        super::drift::COMPARE,
    ],
    draw,
    steer,
    nodes,
    list: |app| (app.fleet.zoom == Zoom::Table).then_some(app.fleet.list),
    hinted: |app, name| {
        let is_apt = match (app.fleet.marked.is_empty(), app.fleet.zoom) {
            // With nodes marked, the line is for what can be done with them.
            (false, _) => {
                matches!(name, "next-incident" | "incidents" | "drain" | "undrain" | "mark")
            }
            (true, Zoom::Table) => !matches!(name, "incidents" | "next-incident" | "next-problem"),
            (true, _) => !matches!(name, "incidents" | "sort"),
        };
        is_apt && incidents::suits(app, name)
    },
    age,
    ..View::BLANK
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Zoom {
    #[default]
    Fit,
    Cells,
    Table,
}

/// Nodes are known by their place in the snapshot, which never changes.
#[derive(Default)]
pub struct State {
    pub readings: Vec<NodeFigures>,
    /// Until the user moves it, the cursor is on the worst node.
    pub cursor: Option<usize>,
    worst: usize,
    pub marked: BTreeSet<usize>,
    metric: Metric,
    /// While the metric is a key.
    coloured: Option<by_key::KeyColours>,
    /// A label or, with `grouped`, a key.
    group_by: Option<String>,
    grouped: Option<by_key::KeyGroups>,
    zoom: Zoom,
    by_name: bool,
    reversed: bool,
    drawn: map::Drawn,
    longest: table::Longest,
    labels: Vec<Arc<Labels>>,
    peers: reading::LikeNodes,
    meters: reading::Meters,
    health: health::HealthByNode,
    trends: trends::Trends,
    pub schedule: super::schedule::State,
    list: Cursor,
    pub heat: incidents::State,
}

impl State {
    pub fn cursor(&self) -> usize {
        self.cursor.unwrap_or(self.worst)
    }

    /// Each node's group, where a key decides it.
    fn key_groups(&self) -> Option<&[String]> {
        self.grouped.as_ref().map(|it| &*it.names)
    }

    fn metric_title(&self) -> &str {
        self.coloured.as_ref().map_or(self.metric.title(), |it| &it.reader.key)
    }

    /// Whether any node has something to show for it.
    fn offers(&self, metric: Metric) -> bool {
        match metric {
            Metric::GpuHeat => self.meters.has_gpus,
            Metric::Watts => self.meters.watts.is_some(),
            Metric::ChipWatts => self.meters.chip_watts.is_some(),
            Metric::Health => self.health.is_judged(),
            _ => true,
        }
    }

    fn next_metric(&self) -> Metric {
        let mut later = Metric::ORDER.into_iter().skip_while(|it| *it != self.metric).skip(1);
        later.find(|it| self.offers(*it)).unwrap_or_default()
    }

    fn limit(&self, node: usize, metric: Metric) -> f64 {
        self.meters.limit(&self.readings[node], metric)
    }

    fn worst(&self, nodes: impl Iterator<Item = usize>) -> Option<usize> {
        nodes.min_by_key(|&at| Reverse(self.readings[at].concern(self.metric)))
    }
}

pub fn refresh(app: &mut App) {
    let labels: Vec<_> = app.situation.fleet.nodes.iter().map(|node| node.labels.clone()).collect();
    if app.fleet.labels.is_empty() {
        app.fleet.group_by = layout::usual_label(&app.situation.fleet).map(String::from);
    }
    if by_key::keep_up(app) || app.fleet.labels != labels {
        app.fleet.labels = labels;
        regroup(app);
    }
    app.fleet.peers.keep_up(&app.situation.fleet);
    app.fleet.health.keep_up(&app.situation);
    (app.fleet.readings, app.fleet.meters) = reading::read_all(app);
    trends::keep_up(app);
    incidents::refresh(app);
    let state = &mut app.fleet;
    let worst = state.worst(0..state.readings.len()).unwrap_or(0);
    // A cursor that hopped with every degree would be hard to catch.
    let concern = |at: usize| state.readings.get(at).map(|reading| reading.concern(state.metric));
    if concern(worst)
        > concern(state.worst)
            .map(|(admitted, band, value)| (admitted, band, value.saturating_add(2)))
    {
        state.worst = worst;
    }
    state.cursor =
        state.cursor.filter(|&at| state.readings[at].admitted || !state.readings[worst].admitted);
}

fn regroup(app: &mut App) {
    app.fleet.drawn.forget();
    app.fleet.longest = table::Longest::of(&app.situation.fleet, &app.fleet);
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let theme = app.theme.clone();
    let mut page = Page::new(area, buffer, &theme);
    if app.fleet.zoom == Zoom::Table {
        return table::draw(app, &mut page);
    }
    map::lay_out(app, (page.width(), page.rows_left().saturating_sub(1 + map::BELOW)));
    let has_chart = map::draw(&mut app.fleet, &mut page);
    summary::draw(app, &mut page, has_chart);
}

fn age(app: &App) -> Age {
    let oldest = |it: &by_key::KeyColours| it.reader.oldest_read(&app.situation.fleet);
    match (app.fleet.metric, app.fleet.coloured.as_ref().and_then(oldest)) {
        (Metric::Drift, _) => Age::Of("judged", app.situation.done(Duty::Drift)),
        (Metric::Health, _) => Age::Of("judged", app.situation.done(Duty::Health)),
        (Metric::Key, time @ Some(_)) => Age::Of("read", time),
        _ => Age::of_fleet(app),
    }
}

fn steer(app: &mut App, step: Move) {
    match app.fleet.zoom {
        Zoom::Table => table::steer(app, step),
        _ => map::steer(&mut app.fleet, step),
    }
}

/// Opens one node, or marks several on the map.
pub fn show_nodes(app: &mut App, nodes: &[NodeName]) -> Result<()> {
    let places = Vec::from_iter(nodes.iter().filter_map(|it| app.situation.fleet.position(it)));
    app.fleet.cursor = Some(*places.first().context("its nodes are not among those shown here")?);
    if places.len() == 1 {
        return app.show(&node::VIEW);
    }
    app.fleet.marked = places.into_iter().collect();
    app.show(&VIEW)
}

/// A first click on the map moves the cursor, and a second opens the node.
pub fn click(app: &mut App, point: Position) -> Result<()> {
    let on_map = app.is_showing(&VIEW) && app.fleet.zoom != Zoom::Table;
    match map::node_at(&app.fleet, point).filter(|_| on_map) {
        Some(at) if app.fleet.cursor.replace(at) == Some(at) => app.show(&node::VIEW),
        _ => Ok(()),
    }
}

fn nodes(app: &App) -> Vec<NodeName> {
    let cursor = app.fleet.marked.is_empty().then(|| app.fleet.cursor());
    app.fleet
        .marked
        .iter()
        .copied()
        .chain(cursor)
        .map(|at| app.situation.fleet.nodes[at].name.clone())
        .collect()
}

fn problem(app: &mut App, direction: isize) -> Result<()> {
    let state = &mut app.fleet;
    let troubled =
        |at: &usize| state.readings[*at].admitted && state.readings[*at].band >= Band::Unknown;
    let mut problems: Vec<_> = (0..state.readings.len()).filter(troubled).collect();
    ensure!(!problems.is_empty(), "no node is hot, down or unknown");
    problems.sort_by_key(|&at| Reverse(state.readings[at].band));
    let next = problems
        .iter()
        .position(|&at| at == state.cursor())
        .map_or(0, |at| at as isize + direction);
    state.cursor = Some(problems[next.rem_euclid(problems.len() as isize) as usize]);
    Ok(())
}

fn mark(app: &mut App, mut nodes: Vec<usize>) -> Result<()> {
    let state = &mut app.fleet;
    nodes.retain(|&at| state.readings[at].admitted);
    ensure!(!nodes.is_empty(), "there is nothing here to mark");
    state.cursor = Some(state.cursor());
    if nodes.iter().all(|at| state.marked.contains(at)) {
        state.marked = &state.marked - &nodes.into_iter().collect();
    } else {
        state.marked.extend(nodes);
    }
    Ok(())
}

fn zoom(app: &mut App) -> Result<()> {
    app.fleet.zoom = match app.fleet.zoom {
        Zoom::Fit if app.fleet.drawn.map.merged.is_some() => Zoom::Cells,
        Zoom::Fit | Zoom::Cells => Zoom::Table,
        Zoom::Table => Zoom::Fit,
    };
    Ok(())
}

fn metric(app: &mut App) -> Result<()> {
    app.fleet.metric = app.fleet.next_metric();
    app.fleet.readings.clear();
    refresh(app);
    Ok(())
}

fn group(app: &mut App) -> Result<()> {
    let labels: BTreeSet<_> =
        app.fleet.labels.iter().flat_map(|labels| labels.keys().cloned()).collect();
    let choices: Vec<_> = labels.into_iter().map(Some).chain([None]).collect();
    let shown = choices
        .iter()
        .map(|label| [label.clone().unwrap_or("name".into()), String::new(), String::new()]);
    let key = ["a key", "such as the kernel or a package", ""].map(String::from);
    dialog::pick(app, "Group by", shown.chain([key]).collect(), move |app, at| {
        let Some(label) = choices.get(at) else {
            app.say(format!("choose a key, and press {}", app.keymap.press("group-by-key")));
            return super::values::open(app);
        };
        (app.fleet.group_by, app.fleet.grouped) = (label.clone(), None);
        regroup(app);
        Ok(())
    });
    Ok(())
}

fn sort(app: &mut App) -> Result<()> {
    if std::mem::replace(&mut app.fleet.zoom, Zoom::Table) != Zoom::Table {
        return Ok(());
    }
    // The names come after the last metric.
    app.fleet.by_name = !app.fleet.by_name && app.fleet.next_metric() == Metric::default();
    if app.fleet.by_name { Ok(()) } else { metric(app) }
}

pub fn poll(app: &mut App) -> Result<()> {
    incidents::renew(app);
    app.say("polling every node now");
    Ok(())
}
