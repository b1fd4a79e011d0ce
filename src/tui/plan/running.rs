//! The run that is under way, or that ended last.

use std::collections::BTreeMap;

use anyhow::{Context, Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::Span;
use tokio::sync::watch;

use super::{LOG, log};
use crate::apply::{Preview, RunProgress, StepStatus, TargetProgress, journal};
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::ops;
use crate::ops::job::notice::{Drains, drains_of};
use crate::plan::changes::Direction;
use crate::tui::app::App;
use crate::tui::keys::action;
use crate::tui::paint::{Page, Row, styled, wrap};
use crate::tui::queue::notice;
use crate::tui::theme::Theme;
use crate::tui::view::{Age, Scroll, View};
use crate::tui::{dialog, drift, fleet};

const APPLYING: &str = "applying";
const CHANGES_NAMED: usize = 100;

pub static RUN: View = View {
    name: "Run",
    actions: &[&[
        action("undo", "U", "undo", "preview taking this run back", undo),
        action("resume", "R", "resume", "preview finishing this run", resume),
        action("notice", "n", "notice", notice::HELP, |app| {
            let drains = app.plan.latest.as_ref().map(|it| it.drains.clone());
            notice::show(app, drains.unwrap_or_default())
        }),
        action("log", "L", "log", "list past runs, to undo or resume one", |app| app.show(&LOG)),
    ]],
    draw,
    steer: |app, step| app.plan.latest.iter_mut().for_each(|latest| latest.scroll.steer(step)),
    nodes: |app| {
        let Some(latest) = &app.plan.latest else { return Vec::new() };
        let progress = latest.progress.borrow();
        let troubled =
            progress.targets.iter().filter(|target| target.status != StepStatus::Verified);
        let troubled: Vec<_> = troubled.filter_map(|it| it.target.node().cloned()).collect();
        if troubled.is_empty() { latest.nodes.clone() } else { troubled }
    },
    hinted: |app, name| {
        let can_go_on = app.plan.latest.as_ref().is_some_and(|it| it.progress.borrow().can_go_on());
        let drains = app.plan.latest.as_ref().is_some_and(|it| !it.drains.is_empty());
        !is_running(app) && (can_go_on || name != "resume") && (drains || name != "notice")
    },
    age: |app| if is_running(app) { Age::Live } else { app.age_of(APPLYING, "ended") },
    ..View::BLANK
};

/// What the screen keeps of a run while its task carries it out.
pub struct LatestRun {
    id: String,
    title: String,
    /// Those that steps for Slurm are about, too.
    nodes: Vec<NodeName>,
    drains: Drains,
    headings: Vec<String>,
    direction: Direction,
    progress: watch::Receiver<RunProgress>,
    scroll: Scroll,
}

pub fn is_running(app: &App) -> bool {
    app.is(APPLYING)
}

/// Only a confirmed dialog leads here.
pub(super) fn start(app: &mut App, preview: Preview) -> Result<()> {
    ensure!(!is_running(app), "another plan is being applied");
    let (sender, progress) = watch::channel(RunProgress::default());
    let (id, direction) = (preview.run().id.clone(), preview.direction());
    let (title, nodes) = (preview.plan().title.clone(), preview.nodes());
    let taken = preview.changes().iter().filter(|change| !change.skipped);
    let headings = taken.take(CHANGES_NAMED).map(|change| change.heading()).collect();
    app.plan.latest = Some(LatestRun {
        id,
        title,
        nodes,
        drains: drains_of(&preview),
        headings,
        direction,
        progress,
        scroll: Scroll::default(),
    });
    let waiting = app.plan.waiting.take();
    app.start(
        APPLYING,
        |cluster, control| async move {
            let result = ops::runs::apply(&cluster, &preview, &control, &sender).await;
            Ok(result.map(|last| drop(sender.send_replace(last))))
        },
        |app, result| {
            // A run that was refused before it began leaves its plan waiting.
            if app.plan.latest.take_if(|latest| latest.progress.borrow().run.is_empty()).is_some() {
                app.plan.waiting = waiting;
                app.show(&super::VIEW)?;
            }
            fleet::incidents::renew(app);
            drift::infer(app)?;
            result
        },
    );
    app.show(&RUN)
}

fn undo(app: &mut App) -> Result<()> {
    let run = app.plan.latest.as_ref().context("nothing has run")?.id.clone();
    log::reopen(app, &run, Direction::Undo, Vec::new())
}

fn resume(app: &mut App) -> Result<()> {
    let latest = app.plan.latest.as_ref().context("nothing has run")?;
    let (run, progress) = (latest.id.clone(), latest.progress.borrow().clone());
    let stuck = progress
        .targets
        .iter()
        .filter(|target| matches!(target.status, StepStatus::Failed | StepStatus::Unknown));
    let stuck: Vec<_> = stuck.filter_map(|target| target.target.node().cloned()).collect();
    if stuck.is_empty() {
        return log::reopen(app, &run, Direction::Apply, Vec::new());
    }
    let choices = [("all", "rereading and trying again on"), ("the rest", "leaving out")];
    let choices = choices
        .map(|(name, how)| [name.to_owned(), format!("{how} {}", fold(&stuck)), String::new()]);
    dialog::pick(app, "Resume on which nodes?", choices.into(), move |app, at| {
        log::reopen(app, &run, Direction::Apply, if at == 0 { Vec::new() } else { stuck.clone() })
    });
    Ok(())
}

fn look(status: StepStatus, theme: &Theme) -> (&'static str, Style) {
    match status {
        StepStatus::Verified => ("█", theme.good),
        StepStatus::Failed => ("x", theme.danger),
        StepStatus::Unknown => ("?", theme.danger),
        StepStatus::Untouched => (".", theme.faint),
        StepStatus::Partial => ("/", theme.warning),
        _ => ("-", theme.warning),
    }
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (running, theme) = (is_running(app), &app.theme);
    let Some(latest) = &mut app.plan.latest else { return };
    let (progress, mut page) = (latest.progress.borrow().clone(), Page::new(area, buffer, theme));
    let what = if latest.direction == Direction::Undo { "undo of run" } else { "run" };
    let state = if running {
        "under way"
    } else if progress.stopped.is_some() {
        "STOPPED"
    } else {
        "finished"
    };
    page.rule(&format!("{what} {} {state}   {}", latest.id, progress.tally()));

    let mut statuses: Vec<_> = progress.targets.iter().map(|target| target.status).collect();
    statuses.sort_by_key(|&status| (status == StepStatus::Untouched, status));
    let width = page.width() - 2;
    // Rounding must not hide one failure among thousands.
    let cell = |at: usize| {
        let first = at * statuses.len() / width;
        let under = statuses.get(first..((at + 1) * statuses.len() / width).max(first + 1))?;
        let (glyph, style) = look(*under.iter().max()?, theme);
        Some(Span::styled(glyph, style))
    };
    page.row([Span::raw(" ")].into_iter().chain((0..width).filter_map(cell)).collect::<Row>());

    if progress.targets.iter().all(|it| it.target.node().is_none()) {
        page.text(&format!("{}  {}", latest.title, fold(&latest.nodes)));
    }

    let mut alike: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for TargetProgress { target, status, detail, wave, working, .. } in &progress.targets {
        // Waves that went well read as one line, so that trouble stays on the screen.
        let wave =
            wave.map(|wave| if *status == StepStatus::Verified { wave.min(1) } else { wave });
        alike
            .entry((wave.unwrap_or(usize::MAX), *working, *status, detail))
            .or_default()
            .push(target);
    }
    let mut rows: Vec<Row> = Vec::new();
    let mut add = |text: String, style| {
        rows.extend(wrap(&text, width).iter().map(|line| styled(line, style).into()))
    };
    progress.stopped.iter().for_each(|why| add(format!(" stopped {why}"), theme.danger));
    for ((wave, working, status, detail), targets) in alike {
        let wave = match wave {
            _ if targets.iter().all(|target| target.node().is_none()) => "Slurm".to_owned(),
            0 => "canary".to_owned(),
            usize::MAX if status == StepStatus::Untouched => "to come".to_owned(),
            usize::MAX => "earlier".to_owned(),
            _ if status == StepStatus::Verified => "waves".to_owned(),
            wave => format!("wave {wave}"),
        };
        let others =
            targets.iter().filter(|target| target.node().is_none()).map(ToString::to_string);
        let names: Vec<_> =
            others.chain([fold(targets.iter().filter_map(|target| target.node()))]).collect();
        let word = if working { "working" } else { status.word() };
        add(
            format!(" {wave:9}{word:11}{}", names.join(" ")),
            if working { theme.title } else { look(status, theme).1 },
        );
        if !detail.is_empty() && !working {
            add(format!(" {:9}{detail}", ""), Style::new());
        }
    }
    progress.lock_warning().iter().for_each(|why| add(format!(" locked   {why}"), theme.warning));
    if running {
        add(format!(" {} stops after the current step", app.keymap.press("stop")), theme.faint);
    }
    for (at, heading) in latest.headings.iter().enumerate() {
        add(format!(" {:9}{heading}", if at == 0 { "changes" } else { "" }), theme.faint);
    }
    add(
        format!(" journal  {}", journal::path(&app.cluster.state, &latest.id).display()),
        theme.faint,
    );
    page.scrolled(&mut latest.scroll, &rows);
}
