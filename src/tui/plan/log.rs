//! Past runs: who changed what, and when.

use anyhow::{Context, Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{is_running, offer, toned};
use crate::apply::{Preview, Run, journal};
use crate::engine::Engine;
use crate::tui::app::App;
use crate::tui::dialog;
use crate::tui::keys::action;
use crate::tui::paint::{Page, plain};
use crate::tui::view::{Cursor, View};

const LATEST: usize = 100;

pub static LOG: View = View {
    name: "Log",
    actions: &[&[
        action("undo", "U", "undo", "preview taking this run back", |app| {
            follow_up(app, Engine::preview_undo)
        }),
        action("resume", "R", "resume", "preview finishing this run", |app| {
            follow_up(app, Engine::preview_resume)
        }),
        action("open", "enter", "read all", "read the run, with its diffs", read),
    ]],
    draw,
    steer: |app, step| app.plan.log.cursor.steer(step, app.plan.log.runs.len()),
    shown: load,
    nodes: |app| current(app).map(|run| run.plan.nodes()).unwrap_or_default(),
    list: |app| Some(app.plan.log.cursor),
    hinted: |app, _| !app.plan.log.runs.is_empty(),
    ..View::BLANK
};

#[derive(Default)]
pub struct State {
    runs: Vec<Run>,
    cursor: Cursor,
}

fn load(app: &mut App) -> Result<()> {
    let read = |engine: &Engine, _: &_| {
        Ok(journal::list([engine.state.clone()])?
            .iter()
            .take(LATEST)
            .map(|path| journal::read(path))
            .collect())
    };
    app.start_blocking("reading the log", read, |app, read: Vec<_>| {
        let (runs, damaged): (Vec<_>, Vec<_>) = read.into_iter().partition(Result::is_ok);
        app.plan.log = State { runs: runs.into_iter().flatten().collect(), ..State::default() };
        Ok(damaged.into_iter().try_for_each(|run| run.map(drop))?)
    });
    Ok(())
}

fn current(app: &App) -> Result<&Run> {
    app.plan.log.runs.get(app.plan.log.cursor.at).context("no run is on record")
}

fn follow_up(app: &mut App, see: fn(&Engine, Run) -> Preview) -> Result<()> {
    let run = current(app)?.id.clone();
    reopen(app, &run, see)
}

/// Reads the journal anew, since another console may have worked on the run.
pub fn reopen(
    app: &mut App,
    run: &str,
    see: impl FnOnce(&Engine, Run) -> Preview + Send + 'static,
) -> Result<()> {
    ensure!(
        !is_running(app),
        "wait for the run to end, or stop it with {}",
        app.keymap.press("stop")
    );
    let path = journal::path(&app.engine.state, run);
    let read = move |engine: &Engine, _: &_| {
        let preview = see(engine, journal::reopen(&path)?);
        ensure!(
            !preview.changes().is_empty(),
            "{}: nothing is left to do on these nodes",
            preview.verb()
        );
        Ok(preview)
    };
    app.start_blocking("reading the journal", read, offer);
    Ok(())
}

fn read(app: &mut App) -> Result<()> {
    let text =
        current(app)?.story(&|_| true, true).into_iter().map(|(_, line)| line + "\n").collect();
    dialog::read(app, "Run", text);
    Ok(())
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (State { runs, cursor }, mut page) =
        (&mut app.plan.log, Page::new(area, buffer, &app.theme));
    page.rule("runs on this cluster, latest first");
    page.list(cursor, runs.len(), runs.len().min(page.rows_left() / 3), |at| {
        let (run, last) = (&runs[at], runs[at].sittings.len().checked_sub(1));
        let state = last.map(|last| format!("{} {}", run.verb(last), run.ending(last)));
        plain(format!("{}  {:18}  {}", run.id, state.unwrap_or_default(), run.plan.title)).into()
    });
    let Some(run) = runs.get(cursor.at) else {
        let back = app.keymap.press("back");
        return page.text(&format!(
            "No run is on record. A plan that you apply is listed here; {back} goes back."
        ));
    };
    page.rule("");
    page.rows(toned(&run.story(&|_| true, false), page.width(), &app.theme));
}
