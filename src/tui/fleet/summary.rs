//! What stands under the map.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use super::reading::{condition, lacks_gpu};
use super::table::{self, NodeColumns};
use super::{Metric, NodeFigures, detail, incidents, trends};
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::tui::app::App;
use crate::tui::paint::{Page, Row, fit, plain, styled};

/// The first few of those that the filter admits, by the metric, without sorting the rest.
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

/// The cursor's node, the incidents, the nodes that are down, and the hottest by name.
pub fn draw(app: &App, page: &mut Page, has_chart: bool) {
    let (state, theme) = (&app.fleet, &app.theme);
    let marked =
        (!state.marked.is_empty()).then(|| format!("{} marked", count(state.marked.len(), "node")));
    match has_chart {
        true => page.rule(&marked.unwrap_or_default()),
        false => trends::rule_with_fleet(state, &marked.unwrap_or_default(), page),
    }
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
        if let Some(area) = detail::make_room(page, nodes.len() + 1, true) {
            detail::draw(app, &mut Page::new(area, page.buffer, page.theme));
        }
        let columns = NodeColumns::of(state, page.width());
        page.row(table::header(app, &columns));
        page.rows(nodes.iter().map(|&at| {
            let mut row = table::row(app, at, &columns);
            row.spans.insert(0, plain(if at == state.cursor() { ">" } else { " " }));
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
            let value = styled(state.metric.shown(value), state.readings[at].band.style(theme));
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
    let metric = app.fleet.metric;
    // The line would be too long at 80 columns with every metric.
    let own = Metric::ORDER[4..].contains(&metric).then(|| match reading.value(metric) {
        Some(value) => format!("{} {}", metric.name(), metric.shown(value)),
        None if metric == Metric::GpuHeat && lacks_gpu(node) => "no GPU".to_owned(),
        None => format!("{} unknown", metric.name()),
    });
    let facts = [
        own,
        app.fleet
            .coloured
            .as_ref()
            .filter(|_| node.is_up())
            .map(|it| it.shown(&app.situation.fleet, app.fleet.cursor())),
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
