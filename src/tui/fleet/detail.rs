//! The cursor's node in the room that a large terminal has to spare.

use ratatui::layout::Rect;
use ratatui::text::Line;

use super::{condition, trends};
use crate::model::problem::Severity;
use crate::model::text::{age, count};
use crate::tui::app::App;
use crate::tui::node;
use crate::tui::paint::{Page, Row, plain, rule, styled};
use crate::watch::describe;

const FEWEST_ROWS: usize = 10;
const SMALLEST_CHART: usize = 7;
/// From this width on, two panes stand side by side.
const WIDE: usize = 140;
/// Of problems, and of jobs.
const MOST_LISTED: usize = 4;

/// Takes the detail's room out of a page that is to list so many `rows`. It goes beside the list
/// if `may_narrow` allows, and under it if the page is tall or the list is short.
pub fn make_room(page: &mut Page, rows: usize, may_narrow: bool) -> Option<Rect> {
    let (height, spare) = (page.rows_left(), page.rows_left().saturating_sub(rows));
    let is_beside = may_narrow && page.width() >= WIDE && height >= FEWEST_ROWS;
    let below = spare.max(if height >= 30 && !is_beside { height / 3 } else { 0 }) as u16;
    if usize::from(below) >= FEWEST_ROWS {
        page.area.height -= below;
        return Some(Rect { y: page.area.bottom(), height: below, ..page.area });
    }
    is_beside.then(|| page_end(page, page.width() * 2 / 5 - 2))
}

/// Takes so many columns from the right of a page, and leaves a gap before them.
pub fn page_end(page: &mut Page, width: usize) -> Rect {
    let width = width as u16;
    page.area.width -= width + 1;
    Rect { x: page.area.right() + 1, width, ..page.area }
}

pub fn draw(app: &App, page: &mut Page) {
    let beside = (page.width() >= WIDE).then(|| page_end(page, page.width() / 2));
    let rows = about(app, beside.unwrap_or(page.area).width.into());
    let chart_rows = match beside {
        Some(_) => page.rows_left(),
        None => page.rows_left().saturating_sub(rows.len()).max(SMALLEST_CHART),
    };
    let chart = page.take(chart_rows);
    draw_chart(app, &mut Page::new(chart, page.buffer, page.theme));
    Page::new(beside.unwrap_or(page.area), page.buffer, page.theme)
        .beginning(rows, &app.keymap.press("open"));
}

fn draw_chart(app: &App, page: &mut Page) {
    let (state, at) = (&app.fleet, app.fleet.cursor());
    let (name, metric) = (&app.situation.fleet.nodes[at].name, trends::trended(state.metric));
    page.rule(&format!("{name}: █ {}, ┄ fleet median", metric.title()));
    let [median, _] = state.trends.of_fleet(metric);
    trends::draw(state, at, &state.trends.of_node(at, metric), &median, page);
}

/// What is wrong comes first, since the end may not fit.
fn about(app: &App, width: usize) -> Vec<Row> {
    let (node, theme) = (&app.situation.fleet.nodes[app.fleet.cursor()], &app.theme);
    let mut rows = Vec::new();
    for (noun, mut lines) in [("problem", problems(app)), ("job", jobs(app))] {
        rows.extend((!lines.is_empty()).then(|| rule(&count(lines.len(), noun), width, theme)));
        lines.truncate(MOST_LISTED);
        rows.append(&mut lines);
    }
    if !node.is_up() {
        rows.push(styled(format!(" {}", condition(app, app.fleet.cursor())), theme.danger).into());
    }
    rows.extend(node::sensors(node, !app.cluster.is_recorded(), width, theme));
    rows
}

fn problems(app: &App) -> Vec<Row> {
    let (at, theme) = (app.fleet.cursor(), &app.theme);
    let (name, now) = (&app.situation.fleet.nodes[at].name, app.situation.fleet.now);
    let own = Vec::from_iter(app.situation.open_problems().filter(|it| it.symptom.is_on(name)));
    let line = |kind: &str, style, text| {
        Line::from(vec![styled(format!(" {kind:9}"), style), plain(text)])
    };
    let mut rows = Vec::from_iter(own.iter().map(|it| {
        let style = match it.symptom.severity {
            Severity::Critical => theme.danger,
            Severity::Warning => theme.warning,
            Severity::Note => theme.faint,
        };
        line(&it.symptom.kind, style, describe::headline(it, now))
    }));
    // A finding shows here before it has lasted long enough to open a problem.
    let finding = app.drift.first_on(at).filter(|it| !it.is_split());
    let finding = finding.filter(|_| own.iter().all(|it| &*it.symptom.kind != "drift"));
    rows.extend(finding.map(|it| line("drift", theme.warning, it.summary())));
    rows
}

fn jobs(app: &App) -> Vec<Row> {
    let jobs = app.fleet.heat.running_on(app.fleet.cursor()).map(|(job, now)| {
        let times = [
            job.start.map(|it| format!(", {} in", age(now.duration_since(it).as_secs()))),
            job.end.map(|it| format!(", at most {} left", age(it.duration_since(now).as_secs()))),
        ];
        let (size, times) =
            (count(job.nodes.len(), "node"), String::from_iter(times.into_iter().flatten()));
        Line::from(vec![
            plain(format!(" job {}  {:.20}  {}  ", job.id, job.name, job.user)),
            styled(size + times.as_str(), app.theme.faint),
        ])
    });
    jobs.collect()
}
