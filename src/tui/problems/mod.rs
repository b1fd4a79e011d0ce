//! The Problems screen: heat, health, drift and outages in one list, worst first.

mod actions;
#[cfg(test)]
mod tests;

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use super::app::App;
use super::paint::{Page, Row, Table, fit, plain, prose, rule, styled, wrap};
use super::theme::Theme;
use super::view::{Age, Cursor, View};
use crate::model::NodeName;
use crate::model::problem::{Problem, Severity};
use crate::model::text::{age, clipped, count};
use crate::watch::{Duty, describe};

const HEADER: [&str; 5] = ["LEVEL", "KIND", "FOR", "NODES", "PROBLEM"];
const LABEL: usize = 10;

pub static VIEW: View = View {
    name: "Problems",
    actions: &[actions::ACTIONS],
    draw,
    steer: |app, step| {
        let length = shown(app).len();
        app.problems.cursor.steer(step, length);
        app.problems.held = shown(app).get(app.problems.cursor.at).map(|it| it.id.clone());
    },
    nodes: |app| {
        let nodes = current(app).into_iter().flat_map(|it| &it.symptom.nodes);
        nodes.filter(|it| app.cluster.is_chosen(it)).cloned().collect()
    },
    list: |app| Some(app.problems.cursor),
    hinted: |app, name| current(app).is_some() || matches!(name, "cleared" | "handover"),
    age: |app| {
        let judged = Duty::ALL.into_iter().filter(|it| it.judges());
        Age::Of("judged", judged.filter_map(|it| app.situation.done(it)).min())
    },
    ..View::BLANK
};

/// Which problems are listed, and which one the cursor is on.
#[derive(Default)]
pub struct State {
    cursor: Cursor,
    /// The cursor stays on its problem while the list changes around it.
    held: Option<String>,
    with_cleared: bool,
}

fn shown(app: &App) -> Vec<&Problem> {
    let admits = |problem: &Problem| {
        let symptom = &problem.symptom;
        let mut places = symptom.nodes.iter().filter_map(|it| app.situation.fleet.position(it));
        let admits = |at: usize| {
            app.filter.admits(
                &app.situation.fleet.nodes[at],
                &app.fleet.readings[at],
                &symptom.kind,
            )
        };
        app.filter.is_empty() || places.any(admits)
    };
    let all = app.situation.problems.iter();
    all.filter(|it| (it.is_open() || app.problems.with_cleared) && admits(it)).collect()
}

/// The one that was last drawn under the cursor.
fn current(app: &App) -> Option<&Problem> {
    let shown = shown(app);
    let held = shown.iter().find(|it| Some(&it.id) == app.problems.held.as_ref());
    held.or(shown.get(app.problems.cursor.at)).copied()
}

fn style(problem: &Problem, theme: &Theme) -> Style {
    match problem.symptom.severity {
        _ if !problem.is_open() => theme.faint,
        Severity::Critical => theme.danger,
        Severity::Warning => theme.warning,
        Severity::Note => theme.faint,
    }
}

/// The age of each judgement that has not been renewed lately.
fn ages(app: &App) -> String {
    let old = Duty::ALL.into_iter().filter(|it| it.judges()).filter_map(|duty| {
        let seconds = app.situation.fleet.now.duration_since(app.situation.done(duty)?).as_secs();
        (seconds >= 120).then(|| format!("; {} judged {} ago", duty.name(), age(seconds)))
    });
    old.collect()
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (problems, now, mut cursor) = (shown(app), app.situation.fleet.now, app.problems.cursor);
    let (mut page, theme) = (Page::new(area, buffer, &app.theme), &app.theme);
    page.rule(&(describe::tally(&app.situation) + ages(app).as_str()));
    let width = page.width();
    let unconfirmed = describe::unconfirmed(&app.situation).into_iter().take(2);
    page.rows(
        unconfirmed.map(|text| styled(format!(" {}", fit(&text, width - 1)), theme.warning).into()),
    );
    if problems.is_empty() {
        return page.text(&match app.filter.is_empty() {
            true => {
                format!("{} shows those that cleared within a day.", app.keymap.press("cleared"))
            }
            false => {
                format!("No problem matches the filter; {} clears it.", app.keymap.press("back"))
            }
        });
    }
    let held = problems.iter().position(|it| Some(&it.id) == app.problems.held.as_ref());
    cursor.at = held.unwrap_or(cursor.at);
    let cells = |it: &&Problem| {
        let (state, kind) = (describe::state(it).to_owned(), it.symptom.kind.to_string());
        let nodes = clipped(&describe::nodes(it), width / 4);
        [state, kind, describe::lasted(it, now), nodes, describe::headline(it, now)]
    };
    let rows: Vec<_> = problems.iter().map(cells).collect();
    let table = Table::new(HEADER, &rows, width - 1).favouring(4);
    page.row(table.header(theme));
    let height = rows.len().min((page.rows_left() / 2).max(3));
    page.list(&mut cursor, rows.len(), height, |at| {
        styled(table.line(&rows[at]), style(problems[at], theme)).into()
    });
    let problem = problems[cursor.at];
    page.rule(&format!("{} of {}: problem {}", cursor.at + 1, rows.len(), problem.id));
    let clues = describe::clues(problem, now).into_iter().flat_map(|clue| {
        let lines = wrap(&clue.text, width - LABEL - 2).into_iter().take(3).enumerate();
        lines.map(move |(nth, line)| {
            let label = fit(if nth == 0 { &clue.label } else { "" }, LABEL);
            Line::from(vec![styled(format!(" {label}"), theme.faint), plain(line)])
        })
    });
    page.beginning(clues.collect(), &app.keymap.press("open"));
    (app.problems.held, app.problems.cursor) = (Some(problem.id.clone()), cursor);
}

/// For every screen. Until each judgement has been made once, none is no all-clear.
pub fn badge(app: &App) -> (String, Style) {
    let mut open = app.situation.problems.iter().filter(|it| it.needs_a_look()).peekable();
    let worst = open.peek().map(|it| style(it, &app.theme));
    match (worst, app.situation.awaited().is_empty()) {
        (None, true) => ("0 problems".to_owned(), app.theme.good),
        (None, false) => ("not yet judged".to_owned(), app.theme.faint),
        (Some(worst), true) => (count(open.count(), "problem"), worst),
        (Some(worst), false) => (count(open.count(), "problem") + " so far", worst),
    }
}

/// For the Node screen: those of its problems that no longer show there, and those of other kinds.
pub fn about_node(app: &App, node: &NodeName, width: usize) -> Vec<Row> {
    let (now, judged) = (app.situation.fleet.now, app.situation.heat.as_ref());
    let is_shown_there = |it: &Problem| match &*it.symptom.kind {
        "heat" => judged.is_some_and(|survey| survey.incident_of(node).is_some()),
        kind => matches!(kind, "drift" | "unjudged"),
    };
    let own =
        app.situation.open_problems().filter(|it| it.symptom.is_on(node) && !is_shown_there(it));
    let lines: Vec<_> =
        own.map(|it| format!("{}  {}", it.symptom.kind, describe::headline(it, now))).collect();
    let title =
        (!lines.is_empty()).then(|| rule(&count(lines.len(), "problem"), width, &app.theme));
    title.into_iter().chain(prose(&lines.join("\n"), width, &app.theme)).collect()
}
