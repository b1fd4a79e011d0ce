//! The Job screen: why one job waits, or how its nodes fared.

use anyhow::{Context, Result};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Line;

use crate::model::problem::Clue;
use crate::ops::job::{self, JobReport};
use crate::slurm::state::JobId;
use crate::tui::app::{App, Effect};
use crate::tui::keys::{Action, action};
use crate::tui::paint::{Page, fit, styled, wrap};
use crate::tui::view::{Scroll, View};
use crate::tui::{dialog, fleet};

const EXPLAINING: &str = "explaining";
const LABEL: usize = 10;

pub static JOB: View = View {
    name: "Job",
    actions: &[&[
        action("nodes", "n", "nodes", "open the node that slowed it, or mark its nodes", nodes),
        action("drain", "D", "drain", "plan to drain the node that slowed it, or all", drain),
        action("copy-report", "c", "copy text", "copy all of this, as for its user", copy),
        action("refresh", "r", "refresh", "ask again", |app| {
            let id = opened(app)?.report.id.clone();
            explain(app, id);
            Ok(())
        }),
        FIND,
    ]],
    draw,
    steer: |app, step| app.queue.opened.iter_mut().for_each(|it| it.scroll.steer(step)),
    nodes: |app| app.queue.opened.as_ref().map(|it| it.report.nodes()).unwrap_or_default(),
    hinted: |app, name| {
        let has_run = app.queue.opened.as_ref().is_some_and(|it| it.report.course.is_some());
        has_run || !matches!(name, "nodes" | "drain")
    },
    age: |app| app.age_of(EXPLAINING, "read"),
    ..View::BLANK
};

pub const FIND: Action = action("find-job", "J", "by id", "explain any job, by its id", |app| {
    let question = "Which job? It may have finished. Write 4711, 4711_3 or 4711+1.";
    dialog::ask(app, "Job", question, "", |app, typed| {
        explain(app, job::job_id(typed)?);
        Ok(())
    });
    Ok(())
});

/// A report, as of when it was asked for.
pub struct OpenedJob {
    report: JobReport,
    title: String,
    lines: Vec<Clue>,
    scroll: Scroll,
}

fn opened(app: &App) -> Result<&OpenedJob> {
    app.queue.opened.as_ref().context("no job is open")
}

pub fn explain(app: &mut App, id: JobId) {
    let from = app.breadcrumb();
    app.start(
        EXPLAINING,
        |cluster, _| async move {
            let records = job::find(&cluster, &id).await?;
            job::explain(&cluster, &id, records).await
        },
        move |app, report| {
            // Whoever has gone on to something else is not pulled back.
            if app.breadcrumb() != from {
                return Ok(());
            }
            let now = app.cluster.now();
            let title = format!("{}, at {}", report.title(), now.strftime("%T UTC"));
            let (lines, scroll) = (report.lines(now), Scroll::default());
            app.queue.opened = Some(OpenedJob { report, title, lines, scroll });
            app.show(&JOB)
        },
    );
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (mut page, theme) = (Page::new(area, buffer, &app.theme), &app.theme);
    let Some(OpenedJob { report, title, lines, scroll }) = &mut app.queue.opened else {
        return page.text(&format!("{} asks for a job by its id.", app.keymap.press("find-job")));
    };
    page.rule(title);
    let width = page.width().saturating_sub(LABEL + 2);
    let rows = lines.iter().flat_map(|clue| {
        let style = match &*clue.label {
            "verdict" if report.suspect().is_some() => theme.danger,
            "verdict" | "why" => theme.title,
            "unseen" | "warning" => theme.warning,
            _ => Style::new(),
        };
        wrap(&crate::model::text::inert(&clue.text), width).into_iter().enumerate().map(
            move |(nth, line)| {
                let label = fit(if nth == 0 { &clue.label } else { "" }, LABEL);
                Line::from(vec![styled(format!(" {label}"), theme.faint), styled(line, style)])
            },
        )
    });
    page.scrolled(scroll, &Vec::from_iter(rows));
}

fn nodes(app: &mut App) -> Result<()> {
    let suspect = opened(app)?.report.suspect().map(|it| vec![it.node.clone()]);
    let nodes = suspect.map_or_else(|| app.chosen(), Ok)?;
    fleet::show_nodes(app, &nodes)
}

fn drain(app: &mut App) -> Result<()> {
    let report = &opened(app)?.report;
    let (nodes, reason) = match report.suspect() {
        Some(it) => (vec![it.node.clone()], format!("slowed job {}", report.id)),
        None => (app.chosen()?, String::new()),
    };
    fleet::incidents::ask_drain(app, nodes, &reason, None);
    Ok(())
}

fn copy(app: &mut App) -> Result<()> {
    let text = opened(app)?.report.text(app.cluster.now());
    app.say("copied the report");
    app.effects.push(Effect::Copy(text));
    Ok(())
}
