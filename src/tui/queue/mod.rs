//! The Jobs screen: Slurm's queue, running jobs first.

mod job;
pub mod notice;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::Context;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;

use super::app::App;
use super::keys::{Action, action};
use super::paint::{Page, Row, Table, styled};
use super::theme::Theme;
use super::view::{Age, Cursor, View};
use super::{fleet, global};
use crate::model::text::count;
use crate::ops::job::{QUEUE_HEADER, queue_row};
use crate::slurm::state::{Job, JobId, JobState, Queue};
use crate::watch::Duty;
pub use job::JOB;

pub static VIEW: View = View {
    name: "Jobs",
    actions: &[ACTIONS],
    draw,
    steer: |app, step| {
        let state = &mut app.queue;
        state.cursor.steer(step, state.shown.len());
        state.held = state.current().map(|job| job.id.clone());
    },
    shown: |app| {
        refilter(app);
        Ok(())
    },
    refreshed: refresh,
    nodes: |app| {
        let job = app.queue.current().into_iter();
        job.flat_map(|it| if it.nodes.is_empty() { &it.pins } else { &it.nodes }).cloned().collect()
    },
    list: |app| Some(app.queue.cursor),
    age: |app| Age::Of("read", app.queue.queue.as_ref().map(|it| it.time)),
    ..View::BLANK
};

const ACTIONS: &[Action] = &[
    action("open", "enter", "explain", "say why it waits, or how its nodes fared", |app| {
        let id = app.queue.current().context("there is no job here")?.id.clone();
        job::explain(app, id);
        Ok(())
    }),
    job::FIND,
    action("drain", "D", "drain", "plan to drain its nodes; runs nothing", |app| {
        let nodes = app.chosen()?;
        fleet::incidents::ask_drain(app, nodes, "", None);
        Ok(())
    }),
    action("filter", "/", "filter", "filter by user, job, state or node", global::ask_filter),
    action("refresh", "r", "", "ask Slurm and poll every node now", fleet::poll),
];

/// Which jobs are listed, and which one the cursor is on.
#[derive(Default)]
pub struct State {
    queue: Option<Arc<Queue>>,
    /// Places in the queue's jobs. They are chosen once for each answer, and never for a frame.
    shown: Vec<usize>,
    running: usize,
    cursor: Cursor,
    /// The cursor stays on its job while the list changes around it.
    held: Option<JobId>,
    opened: Option<job::OpenedJob>,
}

impl State {
    fn current(&self) -> Option<&Job> {
        self.queue.as_ref()?.jobs.get(*self.shown.get(self.cursor.at)?)
    }
}

fn refresh(app: &mut App) {
    if app.queue.queue.as_ref().map(Arc::as_ptr) != app.situation.queue.as_ref().map(Arc::as_ptr) {
        refilter(app);
    }
}

pub fn refilter(app: &mut App) {
    let Some(queue) = app.situation.queue.clone().filter(|_| app.is_showing(&VIEW)) else { return };
    let mut shown = app.filter.jobs(&queue, &app.situation.fleet, &app.fleet.readings);
    shown.sort_by_key(|&at| match queue.jobs[at].state {
        JobState::Running => 0,
        JobState::Pending => 1,
        _ => 2,
    });
    let state = &mut app.queue;
    let held = shown.iter().position(|&at| Some(&queue.jobs[at].id) == state.held.as_ref());
    state.cursor.at = held.unwrap_or(state.cursor.at).min(shown.len().saturating_sub(1));
    state.running = shown.partition_point(|&at| queue.jobs[at].state == JobState::Running);
    (state.shown, state.queue) = (shown, Some(queue));
    state.held = state.current().map(|job| job.id.clone());
}

pub fn missing_jobs(queue: &Queue, theme: &Theme) -> Option<Row> {
    let lines = (!queue.unread.is_empty()).then(|| count(queue.unread.len(), "line"))?;
    let text = format!(" Jobs may be missing: {lines} of Slurm's could not be read");
    Some(styled(text, theme.warning).into())
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (mut page, theme) = (Page::new(area, buffer, &app.theme), &app.theme);
    let failure = app.situation.failure(Duty::Slurm);
    let State { queue, shown, running, cursor, .. } = &mut app.queue;
    let Some(queue) = queue.as_ref().filter(|it| !it.nodes.is_empty()) else {
        page.rule("no queue");
        let why = app.cluster.slurm.known_queue().and_then(Result::err).map(|it| it.to_string());
        return page.text(why.as_deref().or(failure).unwrap_or("Slurm has not answered yet."));
    };
    let live = shown.partition_point(|&at| !queue.jobs[at].state.has_ended());
    let mut title = format!("{} running, {} pending", count(*running, "job"), live - *running);
    if live < shown.len() {
        title += &format!(", {} just ended", shown.len() - live);
    }
    page.rule(&title);
    if let Some(why) = failure {
        page.row(styled(format!(" This list is out of date: {why}"), theme.warning));
    }
    page.rows(missing_jobs(queue, theme));
    if shown.is_empty() {
        return page.text(&match app.filter.is_empty() {
            true => "The queue is empty.".to_owned(),
            false => format!("No job matches the filter; {} clears it.", app.keymap.press("back")),
        });
    }
    let height = page.rows_left().saturating_sub(1);
    let window = cursor.window(shown.len(), height);
    let jobs: Vec<_> = shown[window.clone()].iter().map(|&at| &queue.jobs[at]).collect();
    let rows: Vec<_> = jobs.iter().map(|job| queue_row(job, queue.time)).collect();
    let table = Table::new(QUEUE_HEADER, &rows, page.width() - 1);
    page.row(table.header(theme));
    page.list(cursor, shown.len(), height, |at| {
        let at = at - window.start;
        let style = if jobs[at].state.has_ended() { theme.faint } else { Style::new() };
        styled(table.line(&rows[at]), style).into()
    });
}
