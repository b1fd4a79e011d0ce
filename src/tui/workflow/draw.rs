//! Drawing the Workflow screen's panes.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::gantt::{self, Scale};
use super::{Pane, SCHEDULING, State};
use crate::schedule::{ScheduleOutcome, chance, duration};
use crate::tui::app::App;
use crate::tui::paint::{Page, Table, fit, plain, prose, styled};

pub fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let job = app.jobs.iter().find(|job| job.doing == SCHEDULING);
    let mut page = Page::new(area, buffer, &app.theme);
    if let Some((done, total)) = job.map(|job| job.control.progress()) {
        let filled = (30 * done / total.max(1)).min(30) as usize;
        let (bar, stop) =
            ("█".repeat(filled) + "░".repeat(30 - filled).as_str(), app.keymap.press("stop"));
        page.row(plain(format!(" scheduling {bar}  {stop} cancels")));
    }
    let (state, enter) = (&mut app.workflow, app.keymap.press("open"));
    let Some(outcome) = &state.outcome else {
        page.rule("no workflow is open");
        page.text(&format!(
            "A workflow is tasks that feed each other. Kilter finds where and when each should run \
             on unlike nodes, and makes that a plan for Slurm.\n\n{} opens a file: Kilter's TOML \
             or JSON, or WfFormat.",
            app.keymap.press("open-file")
        ));
        if app.cluster.demo.is_some() {
            page.text(&format!("{enter} opens an example, which this cluster can run."));
        }
        return;
    };
    let below = prose(&summary(state).join("\n"), page.width(), page.theme);
    let height = page.rows_left().saturating_sub(1 + below.len().min(page.rows_left() / 3));
    match state.pane {
        Pane::Algorithms => return side_by_side(&mut page, state, &enter),
        Pane::TradeOff => {
            plot(&mut page, outcome, height);
            page.rule(&format!(
                "point {} of {}; {enter} shows it",
                outcome.chosen + 1,
                outcome.front.len()
            ));
        }
        Pane::Schedule | Pane::Run => {
            let standing = match &state.rest {
                _ if state.pane == Pane::Run => "",
                Some(_) => ": the rest, not submitted",
                None => ", not submitted",
            };
            let title = format!("{}{standing}", state.gantt.chart.title);
            state.gantt.draw(&mut page, &title, height);
            page.rule(&state.gantt.caption());
        }
    }
    page.beginning(below, &enter);
}

pub fn summary(state: &State) -> Vec<String> {
    let run = state.following.iter().filter(|_| state.pane == Pane::Run || state.rest.is_some());
    let mut lines: Vec<_> = run.flat_map(|following| following.summary()).collect();
    if state.pane != Pane::Run {
        lines.extend(
            state.outcome.iter().flat_map(ScheduleOutcome::summary).chain(state.machines.clone()),
        );
    }
    lines
}

/// The figures of each algorithm, over the chosen one's chart on a scale that all share.
fn side_by_side(page: &mut Page, state: &mut State, enter: &str) {
    let (rivals, theme) = (&state.rivals, page.theme);
    let cells: Vec<_> =
        rivals.iter().map(|it| it.cells(it.request.algorithm, it.solution())).collect();
    let table = Table::new(ScheduleOutcome::COLUMNS, &cells, page.width().saturating_sub(2));
    let length = |outcome: &ScheduleOutcome| outcome.solution().schedule.makespan;
    let longest = rivals.iter().map(length).fold(1e-3, f64::max);
    page.rule("the algorithms side by side");
    page.row(table.header(theme));
    let room = page.width().saturating_sub(table.line(&ScheduleOutcome::COLUMNS).len() + 3);
    page.list(&mut state.rival, cells.len(), cells.len(), |at| {
        let bar = "█".repeat((length(&rivals[at]) / longest * room as f64).round() as usize);
        Line::from(vec![plain(table.line(&cells[at]) + " "), styled(bar, theme.cool)])
    });
    let Some(chart) = rivals.get(state.rival.at).map(ScheduleOutcome::chart) else { return };
    page.rule(&format!("{}; {enter} takes it", chart.title));
    let width = page.width().saturating_sub(12).max(1);
    page.rows(chart.lanes.iter().map(|(name, bars)| {
        let mut row = gantt::lane(bars, None, Scale(0.0, longest / width as f64, width), theme);
        row.spans.insert(0, plain(format!(" {} ", fit(name, 9))));
        row
    }));
}

/// The front, with makespan to the right and failure probability upwards.
fn plot(page: &mut Page, outcome: &ScheduleOutcome, height: usize) {
    const MARGIN: usize = 14;
    let (front, theme) = (&outcome.front, page.theme);
    let (rows, columns) =
        (height.saturating_sub(3).max(1), page.width().saturating_sub(MARGIN + 3).max(1));
    let (fastest, safest) = (&front[0], &front[front.len() - 1]);
    let cell = |value: f64, from: f64, to: f64, cells: usize| {
        (((value - from) / (to - from) * (cells - 1) as f64).round() as usize).min(cells - 1)
    };
    let mut grid = vec![vec![plain(" "); columns]; rows];
    for at in (0..front.len()).chain([outcome.chosen]) {
        let row = cell(front[at].failure, fastest.failure, safest.failure, rows);
        let column = cell(
            front[at].schedule.makespan,
            fastest.schedule.makespan,
            safest.schedule.makespan,
            columns,
        );
        grid[row][column] =
            if at == outcome.chosen { styled("@", theme.cursor) } else { styled("o", theme.cool) };
    }
    page.rule(&format!(
        "{} by {}: chance of failure against makespan",
        outcome.workflow.name, outcome.request.algorithm
    ));
    for (row, mut spans) in grid.into_iter().enumerate() {
        let end = [(0, fastest), (rows - 1, safest)].into_iter().find(|(at, _)| *at == row);
        let label = end.map(|(_, solution)| chance(solution.failure)).unwrap_or_default();
        spans.insert(0, styled(format!("{label:>MARGIN$} │"), theme.faint));
        page.row(Line::from(spans));
    }
    page.row(styled(format!("{:MARGIN$} └{}", "", "─".repeat(columns)), theme.faint));
    let (low, high) = (duration(fastest.schedule.makespan), duration(safest.schedule.makespan));
    let rest = columns.saturating_sub(low.len());
    page.row(styled(format!("{:MARGIN$}  {low}{high:>rest$}", ""), theme.faint));
}
