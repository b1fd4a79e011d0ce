//! One node's gauges and counters, those at fault first, over a chart of the one at the cursor.

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::app::App;
use super::chart;
use super::keys::action;
use super::paint::{Page, Table, plain, styled};
use super::view::{Age, Cursor, Move, View};
use crate::health::HealthFault;
use crate::model::problem::Severity;
use crate::model::readings::Reading;
use crate::model::text::{age, beside, count};
use crate::model::{Node, Text};

const RANGES: [i64; 4] = [7_200, 86_400, 604_800, 1_800];
const FEWEST_LISTED: usize = 4;
/// A value stands until the next, and is repeated so often for the chart.
const POINTS: i64 = 400;

pub static VIEW: View = View {
    name: "Readings",
    actions: &[&[action("time-range", "t", "time range", "chart 30 minutes to a week", range)]],
    draw,
    steer,
    shown,
    refreshed: follow_cursor,
    nodes: |app| vec![opened(app).name.clone()],
    list: |app| Some(app.node.readings.cursor),
    age: |app| Age::Of("read", opened(app).last_readings().map(|it| it.time)),
    ..View::BLANK
};

/// The cursor among a node's readings, and the charted one's past.
#[derive(Default)]
pub struct State {
    cursor: Cursor,
    range: usize,
    /// The key whose values history was asked for, and those values.
    charted: Option<Text>,
    kept: Vec<(Timestamp, f64)>,
}

fn opened(app: &App) -> &Node {
    &app.situation.fleet.nodes[app.fleet.cursor()]
}

fn faults(app: &App) -> Vec<&HealthFault> {
    let all = app.situation.health.iter().flat_map(|report| &report.faults);
    all.filter(|fault| fault.node == opened(app).name).collect()
}

/// Each reading with its fault: those first, and counters that have counted nothing last.
fn listed(app: &App) -> Vec<(&Reading, Option<&HealthFault>)> {
    let (faults, all) =
        (faults(app), opened(app).last_readings().into_iter().flat_map(|it| &it.values));
    let rank = |it: &Reading| faults.iter().position(|fault| fault.keys.contains(&it.key));
    let mut all: Vec<_> = all.map(|it| (it, rank(it))).collect();
    all.sort_by_key(|(it, rank)| (rank.unwrap_or(usize::MAX), it.is_counter && it.total() == 0.0));
    all.into_iter().map(|(it, rank)| (it, rank.map(|at| faults[at]))).collect()
}

fn shown(app: &mut App) -> Result<()> {
    app.node.readings = State { range: app.node.readings.range, ..State::default() };
    follow_cursor(app);
    Ok(())
}

fn range(app: &mut App) -> Result<()> {
    app.node.readings.range = (app.node.readings.range + 1) % RANGES.len();
    Ok(())
}

fn steer(app: &mut App, step: Move) {
    let length = listed(app).len();
    app.node.readings.cursor.steer(step, length);
    follow_cursor(app);
}

fn follow_cursor(app: &mut App) {
    let key = listed(app).get(app.node.readings.cursor.at).map(|(it, _)| it.key.clone());
    let Some(key) = key.filter(|key| app.node.readings.charted.as_ref() != Some(key)) else {
        return;
    };
    (app.node.readings.charted, app.node.readings.kept) = (Some(key.clone()), Vec::new());
    let node = opened(app).name.clone();
    app.start_blocking(
        "reading history",
        move |cluster, _| cluster.history.reading_values(&node, &key),
        |app, values| {
            app.node.readings.kept = values;
            Ok(())
        },
    );
}

/// The total as it was last seen at even times up to `read`, from when it was first seen.
fn points(
    reading: &Reading,
    kept: &[(Timestamp, f64)],
    read: Timestamp,
    seconds: i64,
) -> Vec<(Timestamp, f64)> {
    let mut seen = [kept, &reading.trail(), &[(read, reading.total())]].concat();
    seen.sort_by_key(|point| point.0);
    let first = reading.since.map_or(seen[0].0, |since| since.min(seen[0].0));
    let time = |nth: i64| {
        read.checked_sub(SignedDuration::from_secs(seconds * (POINTS - nth) / POINTS)).ok()
    };
    let value = |time| seen[seen.partition_point(|point| point.0 <= time).saturating_sub(1)].1;
    (0..=POINTS)
        .filter_map(time)
        .filter(|time| *time >= first)
        .map(|time| (time, value(time)))
        .collect()
}

/// What to multiply by, so that the axis shows whole numbers of five digits at most.
fn scale(most: f64) -> (f64, &'static str) {
    match most {
        1e14.. => (1e-15, ", times 10^15"),
        1e11.. => (1e-9, ", in billions"),
        1e8.. => (1e-6, ", in millions"),
        1e5.. => (1e-3, ", in thousands"),
        most if most > 0.0 && most < 10.0 && most.fract() != 0.0 => (1e3, ", in thousandths"),
        _ => (1.0, ""),
    }
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (mut cursor, seconds) = (app.node.readings.cursor, RANGES[app.node.readings.range]);
    let (node, theme, all) = (opened(app), &app.theme, listed(app));
    let mut page = Page::new(area, buffer, theme);
    let Some(readings) = node.last_readings().filter(|_| !all.is_empty()) else {
        return page.text(&format!("{} has given no readings yet.", node.name));
    };
    let ago = age(app.situation.fleet.now.duration_since(readings.time).as_secs());
    let unread = readings.unread.first().map(|first| match readings.unread.len() {
        1 => format!("  unread: {}: {}", first.name, first.why),
        all => format!("  {all} unread, as {}: {}", first.name, first.why),
    });
    page.row(vec![
        styled(format!(" {}  ", node.name), theme.title),
        plain(format!("{}, {ago} old", count(all.len(), "reading"))),
        styled(unread.unwrap_or_default(), theme.warning),
    ]);
    let cells = |(it, fault): &(&Reading, Option<&HealthFault>)| {
        let state = fault.map_or(if it.is_stale { "unread" } else { "" }, |it| it.severity.name());
        let detail = it.detail.as_deref().unwrap_or_default();
        [
            it.key.to_string(),
            it.text(),
            it.last_hour(readings.time),
            state.to_owned(),
            detail.to_owned(),
        ]
    };
    let cells: Vec<_> = all.iter().map(cells).collect();
    let table = Table::new(
        ["KEY", "VALUE", "HOUR", "STATE", "DETAIL"],
        &cells,
        page.width().saturating_sub(1),
    )
    .favouring(0);
    page.row(table.header(theme));
    let height = (page.rows_left() * 2 / 5).max(FEWEST_LISTED).min(all.len());
    page.list(&mut cursor, all.len(), height, |at| match all[at].1.map(|fault| fault.severity) {
        None => plain(table.line(&cells[at])).into(),
        Some(Severity::Note) => styled(table.line(&cells[at]), theme.warning).into(),
        Some(_) => styled(table.line(&cells[at]), theme.danger).into(),
    });

    let (reading, fault) = all[cursor.at];
    let points = points(reading, &app.node.readings.kept, readings.time, seconds);
    let (factor, scaled) = scale(points.iter().map(|point| point.1.abs()).fold(0.0, f64::max));
    let kind = if reading.is_counter { "total as last seen" } else { "as last seen" };
    page.rule(&format!("{}: {kind}{scaled}, last {}", reading.key, age(seconds)));
    if let Some(fault) = fault.filter(|fault| fault.key == reading.key) {
        for (label, text) in [(" peers", &fault.peers), (" trend", &fault.trend)] {
            page.rows(
                beside(label, 8, text, page.width()).into_iter().map(|line| plain(line).into()),
            );
        }
    }
    let points: Vec<_> =
        points.into_iter().map(|(time, value)| (time, Some(value * factor))).collect();
    let (height, style) = (page.rows_left(), fault.map_or(Default::default(), |_| theme.warning));
    chart::draw(&mut page, height, &points, (app.situation.fleet.now, seconds), None, |_| style);
    app.node.readings.cursor = cursor;
}

#[cfg(test)]
mod tests {
    use crate::tui::tests::Console;

    #[test]
    fn the_reading_at_fault_comes_first_with_its_peers_and_a_chart() {
        let line = |node: u32| {
            let shifts = [
                ("02:00", "02:01", 200),
                ("02:30", "02:31", 400),
                ("02:58", "02:59", 300),
            ]
            .map(|(from, to, by)| {
                format!(
                    r#"{{"from":"2026-01-05T{from}:00Z","to":"2026-01-05T{to}:00Z","by":{by}}}"#
                )
            });
            let (errors, shifts) =
                if node == 1 { (910, shifts.join(",")) } else { (node, String::new()) };
            format!(
                r#"{{"node":"n{node}","time":"2026-01-05T03:00:00Z","readings":{{"has_past":true,"values":[
                {{"key":"fan/Fan1","value":9000,"unit":"rpm"}},
                {{"key":"memory/mc0/corrected","value":{errors},"unit":"errors","counter":true,
                "since":"2026-01-05T01:30:00Z","past":{{"shifts":[{shifts}]}}}}]}}}}"#
            )
            .replace('\n', "")
                + "\n"
        };
        let lines: String = (1..=4).map(line).collect();
        let recording = format!("{{\"kilter\":\"recording\",\"version\":1}}\n{lines}");
        let mut console = Console::replay(&recording, Default::default());
        console.keys("6").shows("910 errors corrected");
        console
            .keys("1 enter R")
            .shows(">memory/mc0/corrected")
            .shows("2 to 4 errors on 3 like nodes");
        console.shows("up by 900 errors in the last hour").snapshot("readings");
        console.keys("down").shows("fan/Fan1: as last seen").hides("like nodes");
    }
}
