//! Nodes as rows: the whole screen when zoomed in, and the summary under the map.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::reading::{Metric, NodeFigures, condition};
use super::{State, incidents};
use crate::model::finding::Finding;
use crate::model::nodeset::fold;
use crate::model::text::{clipped, count};
use crate::model::{Fleet, NodeName};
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

/// The first few of those ranked by the metric, without sorting the rest.
fn highest(app: &App, most: usize) -> Vec<usize> {
    let admitted = app.fleet.readings.iter().enumerate().filter(|(_, reading)| reading.admitted);
    let rank = |(at, it): (_, &NodeFigures)| {
        Some((Reverse(it.value(app.fleet.metric)?.round() as i64), at))
    };
    let mut nodes: Vec<_> = admitted.filter_map(rank).collect();
    if nodes.len() > most {
        nodes.select_nth_unstable(most);
        nodes.truncate(most);
    }
    nodes.sort_unstable();
    nodes.into_iter().map(|(_, at)| at).collect()
}

/// Jobs keep to this many columns where a finding follows them.
const JOBS_WIDTH: usize = 56;

/// Of the names, and of the values that they are grouped by. Among 10,000 nodes, finding these
/// takes as long as the rest of a frame.
#[derive(Clone, Copy, Default)]
pub struct Longest {
    name: usize,
    group: Option<usize>,
}

impl Longest {
    pub fn of(fleet: &Fleet, state: &State) -> Self {
        let group = state.group_by.as_deref().and_then(|label| {
            let values = (0..fleet.nodes.len()).filter_map(|at| group_of(state, fleet, at));
            values.chain([label]).map(str::width).max()
        });
        Self { name: fleet.nodes.iter().map(|node| node.name.len()).max().unwrap_or(0), group }
    }
}

fn group_of<'a>(state: &'a State, fleet: &'a Fleet, at: usize) -> Option<&'a str> {
    match state.key_groups() {
        Some(names) => Some(&names[at]),
        None => fleet.nodes[at].label(state.group_by.as_ref()?),
    }
}

#[derive(Clone, Copy)]
struct Widths {
    name: usize,
    /// With the gap after it; none without a label to group by.
    group: usize,
    has_finding: bool,
}

impl Widths {
    fn of(app: &App, page: &Page) -> Self {
        let Longest { name, group } = app.fleet.longest;
        let group = group.map_or(0, |width| 2 + width.min(page.width() / 5).max(4));
        Self { name: name.clamp(4, 24), group, has_finding: page.width() >= 140 }
    }

    fn group(self, text: &str) -> String {
        fit(&clipped(text, self.group.max(6) - 2), self.group)
    }
}

fn header(app: &App, widths: Widths) -> Row {
    let group = widths.group(&app.fleet.group_by.as_deref().unwrap_or_default().to_uppercase());
    let jobs = if app.fleet.heat.jobs_on(0).is_some() { "STATE AND JOBS" } else { "STATE" };
    let (name, finding) =
        (fit("NODE", widths.name), if widths.has_finding { "FINDING" } else { "" });
    let text = format!("  {name}   °C  VS PEERS  LOAD  DRIFT  {group}{jobs:JOBS_WIDTH$}{finding}");
    styled(text.trim_end(), app.theme.faint).into()
}

fn row(app: &App, at: usize, widths: Widths) -> Row {
    let (state, node, reading) =
        (&app.fleet, &app.situation.fleet.nodes[at], &app.fleet.readings[at]);
    let shown = |value: Option<f64>, show: fn(i64) -> String| {
        value.map_or("?".to_owned(), |value| show(value.round() as i64))
    };
    let group = group_of(state, &app.situation.fleet, at);
    let group = widths.group(group.unwrap_or("-"));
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
    Line::from(vec![
        plain(format!(
            "{}{} ",
            if state.marked.contains(&at) { "*" } else { " " },
            fit(&node.name, widths.name)
        )),
        styled(
            format!("{:>4}", shown(reading.celsius, |celsius| celsius.to_string())),
            reading.band.style(&app.theme),
        ),
        plain(format!(
            "{:>10}{:>6}{:>7}  {group}",
            shown(reading.above_peers, |degrees| format!("{degrees:+}")),
            shown(reading.load, |percent| format!("{percent}%")),
            shown(reading.value(Metric::Drift), |findings| findings.to_string()),
        )),
        styled(trouble, app.theme.warning),
        plain(running),
        match finding {
            Some(it) if it.is_split() => styled(format!("split in {}", it.key), app.theme.faint),
            it => plain(it.map(Finding::summary).unwrap_or_default()),
        },
    ])
}

pub fn draw(app: &mut App, page: &mut Page) {
    let (nodes, width) = (ranked(app, app.fleet.by_name), Widths::of(app, page));
    let order = if app.fleet.by_name { "name" } else { app.fleet.metric_title() };
    let reversed = if app.fleet.reversed { ", in reverse" } else { "" };
    page.rule(&format!("{}, by {order}{reversed}", count(nodes.len(), "node")));
    page.row(header(app, width));
    let mut list = app.fleet.list;
    list.at = nodes.iter().position(|&at| at == app.fleet.cursor()).unwrap_or(0);
    page.list(&mut list, nodes.len(), usize::MAX, |nth| row(app, nodes[nth], width));
    app.fleet.list = list;
}

pub fn steer(app: &mut App, step: Move) {
    let nodes = ranked(app, app.fleet.by_name);
    app.fleet.list.steer(step, nodes.len());
    app.fleet.cursor = nodes.get(app.fleet.list.at).copied();
}

/// The cursor's node, the incidents, the nodes that are down, and the hottest by name.
pub fn summary(app: &App, page: &mut Page) {
    let (state, theme) = (&app.fleet, &app.theme);
    let marked =
        (!state.marked.is_empty()).then(|| format!("{} marked", count(state.marked.len(), "node")));
    page.rule(&marked.unwrap_or_default());
    page.row(cursor_row(app));
    incidents::summary(app, page);

    let mut down: BTreeMap<&str, Vec<&NodeName>> = BTreeMap::new();
    for node in &app.situation.fleet.nodes {
        node.error.iter().for_each(|error| down.entry(error).or_default().push(&node.name));
    }
    for (reason, nodes) in down.into_iter().take(page.rows_left().saturating_sub(1).clamp(1, 3)) {
        let names = fold(nodes);
        let names = fit(&names, names.width().min(page.width() / 2));
        page.row(Line::from(vec![
            styled(" down     ", theme.danger),
            plain(format!("{names}: {reason}")),
        ]));
    }

    let nodes = highest(app, page.rows_left().max(page.width() / 4));
    if nodes.is_empty() && !app.filter.is_empty() {
        page.text(&format!(
            "No node with a reading matches the filter; {} clears it.",
            app.keymap.press("back")
        ));
    } else if page.rows_left() >= 4 {
        let width = Widths::of(app, page);
        page.row(header(app, width));
        page.rows(nodes.iter().map(|&at| {
            let mut row = row(app, at, width);
            row.spans.insert(0, plain(" "));
            row
        }));
    } else {
        let mut line = Line::from(styled(
            if state.metric == Metric::Heat { " hottest " } else { " highest " },
            theme.faint,
        ));
        for (at, value) in
            nodes.iter().filter_map(|&at| Some((at, state.readings[at].value(state.metric)?)))
        {
            let name = plain(format!(" {} ", app.situation.fleet.nodes[at].name));
            let value = styled(format!("{value:.0}"), state.readings[at].band.style(theme));
            if line.width() + name.width() + value.width() > page.width() {
                break;
            }
            line.extend([name, value, plain(" ")]);
        }
        page.row(line);
    }
}

fn cursor_row(app: &App) -> Row {
    let at = app.fleet.cursor();
    let reading = &app.fleet.readings[at];
    let node = &app.situation.fleet.nodes[at];
    let facts = [
        app.fleet.coloured.as_ref().filter(|_| node.is_up()).map(|it| it.reader.on(node).shown()),
        reading.celsius.map(|celsius| format!("{celsius:.0}°C")),
        reading.above_peers.map(|degrees| format!("{:+} vs peers", degrees.round() as i64)),
        reading.load.map(|percent| format!("load {percent:.0}%")),
        reading
            .findings
            .filter(|findings| *findings > 0)
            .map(|findings| count(findings, "finding")),
    ];
    Line::from(vec![
        styled(format!(" {}  ", app.situation.fleet.nodes[at].name), app.theme.title),
        plain(facts.into_iter().flatten().map(|fact| fact + "  ").collect::<String>()),
        styled(condition(app, at), app.theme.warning),
        plain(
            incidents::in_slurm(app, &app.situation.fleet.nodes[at].name)
                .map(|text| format!(" {text}"))
                .unwrap_or_default(),
        ),
    ])
}
