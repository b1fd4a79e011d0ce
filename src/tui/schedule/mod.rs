//! The Schedule screen: where work runs now, and the way in to each kind of deciding that.

mod digest;
mod panes;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::Result;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};
use ratatui::text::Line;

use super::app::{App, renewed};
use super::keys::action;
use super::paint::{Page, Row, plain, rule, styled};
use super::view::{Age, Cursor, View};
use super::{discover, fleet, place, select, workflow};
use crate::ops::allow::{self, ListedApproval};
use crate::slurm::state::Queue;
use digest::QueueDigest;
use panes::{PaneTitle, SchedulePane};

/// From this width on, the panes stand in two columns.
const WIDE: usize = 140;

const PLACE: &str = "place jobs so that heat is even";
const WORKFLOW: &str = "schedule a workflow across unlike nodes";
const SELECT: &str = "choose nodes by what an application prefers";
const REQUESTS: &str = "keep standing requests for nodes served";

/// Each with its action, and what it is for.
static WAYS: [(&View, &str, &str); 4] = [
    (&place::VIEW, "place", PLACE),
    (&workflow::VIEW, "workflow", WORKFLOW),
    (&select::VIEW, "select", SELECT),
    (&discover::VIEW, "requests", REQUESTS),
];

pub static VIEW: View = View {
    name: "Schedule",
    actions: &[&[
        action("open", "enter", "open", "open the chosen one", |app| {
            open(app, app.fleet.schedule.cursor.at)
        }),
        action("place", "p", "place", PLACE, |app| open(app, 0)),
        action("workflow", "w", "workflow", WORKFLOW, |app| open(app, 1)),
        action("select", "s", "select", SELECT, |app| open(app, 2)),
        action("requests", "R", "requests", REQUESTS, |app| open(app, 3)),
        action("refresh", "r", "", "ask Slurm and poll every node now", fleet::poll),
    ]],
    draw,
    steer: |app, step| app.fleet.schedule.cursor.steer(step, WAYS.len()),
    shown: |app| {
        take_queue(app);
        read_approvals(app);
        Ok(())
    },
    refreshed: |app| {
        if take_queue(app) {
            read_approvals(app);
        }
    },
    hinted: |_, name| name != "open",
    age: |app| match app.fleet.schedule.queue.as_ref().filter(|it| !it.nodes.is_empty()) {
        Some(queue) => Age::Of("read", Some(queue.time)),
        None => Age::of_fleet(app),
    },
    ..View::BLANK
};

/// What the panes show, and which way in is chosen.
#[derive(Default)]
pub struct State {
    cursor: Cursor,
    /// Where each way's pane was last drawn.
    areas: [Rect; 4],
    queue: Option<Arc<Queue>>,
    /// Made once for each answer of Slurm's, and never for a frame.
    digest: Option<QueueDigest>,
    /// Or why they cannot be read. `None` until they have been.
    approvals: Option<Result<Vec<ListedApproval>, String>>,
}

fn open(app: &mut App, way: usize) -> Result<()> {
    app.fleet.schedule.cursor.at = way;
    app.show(WAYS[way].0)
}

/// A first click chooses a pane, and a second opens it.
pub fn click(app: &mut App, point: Position) -> Result<()> {
    let state = &mut app.fleet.schedule;
    match state.areas.iter().position(|area| area.contains(point)) {
        Some(way) if std::mem::replace(&mut state.cursor.at, way) == way => open(app, way),
        _ => Ok(()),
    }
}

/// Says whether it was new.
fn take_queue(app: &mut App) -> bool {
    let state = &mut app.fleet.schedule;
    let Some(queue) = renewed(&mut state.queue, &app.situation.queue) else { return false };
    state.digest = (!queue.nodes.is_empty()).then(|| QueueDigest::of(queue));
    true
}

fn read_approvals(app: &mut App) {
    app.start_blocking(
        "reading the approvals",
        |cluster, _| {
            let states = std::slice::from_ref(&cluster.state);
            Ok(allow::list(states, cluster.settings.require_approval))
        },
        |app, listed| {
            app.fleet.schedule.approvals = Some(listed.map_err(|error| format!("{error:#}")));
            Ok(())
        },
    );
}

/// Hands out rows in turn, so that a long list does not crowd out a short one.
fn share(panes: &[SchedulePane], rows: usize) -> Vec<usize> {
    let (mut heights, mut left) = (vec![0; panes.len()], rows.saturating_sub(panes.len()));
    for row in 0..rows {
        for (height, _) in heights.iter_mut().zip(panes).filter(|(_, it)| it.rows.len() > row) {
            if left > 0 {
                (*height, left) = (*height + 1, left - 1);
            }
        }
    }
    heights
}

fn title(app: &App, way: usize, width: usize) -> Row {
    let ((view, action, purpose), theme) = (WAYS[way], &app.theme);
    let is_chosen = way == app.fleet.schedule.cursor.at;
    let style = if is_chosen { theme.title.patch(theme.cursor) } else { theme.title };
    let mut row = Line::from(vec![
        if is_chosen { styled(">", style) } else { styled("─", theme.faint) },
        styled(format!(" {} ", view.name), style),
        styled(format!(" {} ", app.keymap.press(action)), theme.key),
        plain(format!("{purpose} ")),
    ]);
    row.push_span(styled("─".repeat(width.saturating_sub(row.width())), theme.faint));
    row
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let half = area.width / 2;
    let columns = match usize::from(area.width) >= WIDE {
        true => {
            let left = Rect { width: half - 1, ..area };
            let right = Rect { x: area.x + half, width: area.width - half, ..area };
            vec![(left, panes::LEFT.to_vec()), (right, panes::RIGHT.to_vec())]
        }
        false => vec![(area, [&panes::LEFT[..], &panes::RIGHT[..3]].concat())],
    };
    for (area, makers) in columns {
        let (mut page, width) = (Page::new(area, buffer, &app.theme), usize::from(area.width));
        let panes = Vec::from_iter(makers.iter().filter_map(|make| make(app, width)));
        for (height, pane) in share(&panes, page.rows_left()).into_iter().zip(panes) {
            let top = page.area;
            match pane.title {
                PaneTitle::Way(way) => {
                    page.row(title(app, way, width));
                    app.fleet.schedule.areas[way] = Rect { height: height as u16 + 1, ..top };
                }
                PaneTitle::Text(text) => page.row(rule(&text, width, &app.theme)),
            }
            let (all, mut rows) = (pane.rows.len() + pane.unlisted, pane.rows);
            rows.truncate(height);
            if all > height && height > 1 {
                rows[height - 1] =
                    styled(format!(" … {} more", all + 1 - height), app.theme.faint).into();
            }
            page.rows(rows);
        }
    }
}
