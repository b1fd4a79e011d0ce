//! Past runs: who changed what, and when.

use std::cmp::Reverse;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{is_running, offer, toned};
use crate::apply::index::ListedJournal;
use crate::apply::journal;
use crate::cluster::Cluster;
use crate::model::{Control, NodeName, nodeset};
use crate::ops;
use crate::ops::exec::CommandRecord;
use crate::ops::runs::{Unattended, journals_of};
use crate::plan::changes::{Direction, TonedLine};
use crate::tui::app::App;
use crate::tui::dialog;
use crate::tui::keys::action;
use crate::tui::paint::{Page, plain};
use crate::tui::view::{Cursor, View};

const LATEST: usize = 100;

const READING: &str = "reading the log";

pub static LOG: View = View {
    name: "Log",
    actions: &[&[
        action("undo", "U", "undo", "preview taking this run back", |app| {
            follow_up(app, Direction::Undo)
        }),
        action("resume", "R", "resume", "preview finishing this run", |app| {
            follow_up(app, Direction::Apply)
        }),
        action("open", "enter", "read all", "read the run, with its diffs", read),
    ]],
    draw,
    steer: |app, step| {
        app.plan.log.cursor.steer(step, app.plan.log.runs.len());
        tell(app);
    },
    shown: load,
    nodes: |app| current(app).map(Listing::nodes).unwrap_or_default(),
    list: |app| Some(app.plan.log.cursor),
    hinted: |app, _| !app.plan.log.runs.is_empty(),
    age: |app| app.age_of(READING, "read"),
    ..View::BLANK
};

/// The runs on record, and the story of the one at the cursor.
#[derive(Default)]
pub struct State {
    runs: Vec<Listing>,
    cursor: Cursor,
    /// Of the run under the cursor, once it has been read. A large run takes megabytes.
    story: Vec<TonedLine>,
}

/// What a row of the log stands for.
#[derive(Clone)]
enum Logged {
    Run(ListedJournal),
    Command(Box<CommandRecord>),
}

impl Logged {
    fn order(&self) -> Timestamp {
        match self {
            Self::Run(journal) => journal.order,
            Self::Command(record) => record.begun.time,
        }
    }

    fn story(&self, with_diffs: bool) -> Result<Vec<TonedLine>> {
        Ok(match self {
            Self::Run(journal) => journal::read(&journal.path)?.story(&|_| true, with_diffs),
            Self::Command(record) => record.story(&|_| true),
        })
    }
}

struct Listing {
    logged: Logged,
    row: String,
    nodes: String,
}

impl Listing {
    fn new(journal: ListedJournal) -> Result<Self> {
        let summary = journal.summary()?;
        let state = if journal::is_running(&journal.path) { "running" } else { &summary.state };
        let row = format!("{}  {state:18}  {}", journal.run(), summary.title);
        Ok(Self { logged: Logged::Run(journal), row, nodes: summary.nodes })
    }

    fn of_command(record: CommandRecord) -> Self {
        let (state, nodes) = (format!("exec {}", record.state()), nodeset::fold(&record.nodes()));
        let row = format!("{}  {state:18}  {}", record.begun.id, record.begun.command);
        Self { logged: Logged::Command(record.into()), row, nodes }
    }

    fn nodes(&self) -> Vec<NodeName> {
        nodeset::expand(&self.nodes).unwrap_or_default()
    }
}

fn load(app: &mut App) -> Result<()> {
    let read = |cluster: &Cluster, _: &_| {
        let (mut all, mut unattended) =
            (journals_of(vec![cluster.state.clone()])?, Unattended::default());
        all.retain(|journal| {
            let is_shown = !unattended.hides(journal);
            unattended.show(journal);
            is_shown
        });
        let commands = ops::exec::records(&cluster.state).into_iter();
        let runs = all.into_iter().take(LATEST).map(Listing::new);
        let mut all = Vec::from_iter(runs.chain(commands.map(|it| it.map(Listing::of_command))));
        all.sort_by_key(|it| Reverse(it.as_ref().map_or(Timestamp::MAX, |it| it.logged.order())));
        all.truncate(LATEST);
        Ok(all)
    };
    app.start_blocking(READING, read, |app, read: Vec<_>| {
        let (runs, damaged): (Vec<_>, Vec<_>) = read.into_iter().partition(Result::is_ok);
        app.plan.log = State { runs: runs.into_iter().flatten().collect(), ..State::default() };
        tell(app);
        damaged.into_iter().try_for_each(|run| run.map(drop))
    });
    Ok(())
}

fn tell(app: &mut App) {
    app.plan.log.story.clear();
    let Ok(logged) = current(app).map(|run| run.logged.clone()) else { return };
    let read = move |_: &Cluster, control: &Control| match control.is_cancelled() {
        true => Ok(Vec::new()),
        false => logged.story(false),
    };
    app.start_blocking("reading the run", read, |app, story| {
        app.plan.log.story = story;
        Ok(())
    });
}

fn current(app: &App) -> Result<&Listing> {
    app.plan.log.runs.get(app.plan.log.cursor.at).context("no run is on record")
}

fn follow_up(app: &mut App, direction: Direction) -> Result<()> {
    let Logged::Run(journal) = &current(app)?.logged else {
        bail!("a command cannot be undone or resumed")
    };
    let run = journal.run().to_owned();
    reopen(app, &run, direction, Vec::new())
}

/// Previews a resume or, going the other way, an undo. It reads the journal anew,
/// since another console may have worked on the run.
pub fn reopen(app: &mut App, run: &str, direction: Direction, leave: Vec<NodeName>) -> Result<()> {
    ensure!(
        !is_running(app),
        "wait for the run to end, or stop it with {}",
        app.keymap.press("stop")
    );
    let mut states = ops::allow::folders(&app.cluster.state)?.into_iter();
    let state = states.find(|state| journal::path(state, run).exists());
    let path = journal::path(state.as_ref().unwrap_or(&app.cluster.state), run);
    let read = move |cluster: Arc<Cluster>, _| async move {
        let run = tokio::task::spawn_blocking(move || journal::reopen(&path)).await??;
        let preview = match direction {
            Direction::Apply => ops::runs::preview_resume(&cluster, run, &leave).await?,
            Direction::Undo => ops::runs::preview_undo(&cluster, run),
        };
        ensure!(
            !preview.is_idle() || preview.has_warnings(),
            "{}: nothing is left to do on these nodes",
            preview.verb()
        );
        Ok(preview)
    };
    app.start("reading the journal", read, offer);
    Ok(())
}

pub fn show_story(app: &mut App, story: Vec<TonedLine>) -> Result<()> {
    dialog::read(app, "Run", story.into_iter().map(|(_, line)| line + "\n").collect());
    Ok(())
}

fn read(app: &mut App) -> Result<()> {
    let logged = current(app)?.logged.clone();
    let read = move |_: &Cluster, _: &_| logged.story(true);
    app.start_blocking("reading the journal", read, show_story);
    Ok(())
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (State { runs, cursor, story }, mut page) =
        (&mut app.plan.log, Page::new(area, buffer, &app.theme));
    page.rule("runs on this cluster, latest first");
    page.list(cursor, runs.len(), runs.len().min(page.rows_left() / 3), |at| {
        plain(&runs[at].row).into()
    });
    if runs.is_empty() {
        let back = app.keymap.press("back");
        return page.text(&format!(
            "No run is on record. A plan that you apply is listed here; {back} goes back."
        ));
    }
    page.rule("");
    page.rows(toned(story, page.width(), &app.theme));
}
