//! The Exec screen: one command on the chosen nodes, with like outputs folded as they arrive.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use tokio::sync::watch;

use super::app::App;
use super::dialog;
use super::keys::action;
use super::paint::{Page, Table, plain, prose, styled};
use super::view::{Age, Cursor, View};
use crate::model::text::{clipped, count};
use crate::model::{NodeName, nodeset};
use crate::ops::exec::{self, ExecPreview, ExecRequest, ExecResults, OutputGroup};

const RUNNING: &str = "running the command";

pub static VIEW: View = View {
    name: "Exec",
    actions: &[&[
        action("open", "enter", "read all", "read all that these nodes printed", read),
        action(
            "diff-outputs",
            "d",
            "diff",
            "show outputs whole, or against the first group's",
            |app| {
                app.exec.shows_diff = !app.exec.shows_diff;
                Ok(())
            },
        ),
        action("run-again", "r", "again", "type a command for the same nodes", ask),
        action("deadline", "t", "deadline", "set how long the next command may take", ask_deadline),
        action("sudo", "s", "sudo", "run the next command as root, or as the login", |app| {
            app.exec.request.command.as_root ^= true;
            ask(app)
        }),
    ]],
    draw,
    steer: |app, step| {
        let groups = app.exec.results.borrow().groups().count();
        app.exec.cursor.steer(step, groups);
    },
    nodes: |app| {
        let results = app.exec.results.borrow();
        let group = listed(&results).get(app.exec.cursor.at).map(|it| it.nodes.to_vec());
        group.unwrap_or_default()
    },
    list: |app| Some(app.exec.cursor),
    age: |app| if is_running(app) { Age::Live } else { app.age_of(RUNNING, "run") },
    ..View::BLANK
};

/// The next command, and what came of the last.
pub struct State {
    nodes: Vec<NodeName>,
    request: ExecRequest,
    /// The text of the command that `results` are of.
    ran: String,
    results: watch::Receiver<ExecResults>,
    cursor: Cursor,
    shows_diff: bool,
    /// The lower pane's text, for the first nodes of its group and of the one it is compared with.
    detail: Option<((NodeName, Option<NodeName>), String)>,
}

impl Default for State {
    fn default() -> Self {
        Self {
            nodes: Vec::new(),
            request: ExecRequest::new(String::new()),
            ran: String::new(),
            results: watch::channel(ExecResults::default()).1,
            cursor: Cursor::default(),
            shows_diff: false,
            detail: None,
        }
    }
}

pub fn is_running(app: &App) -> bool {
    app.is(RUNNING)
}

/// For the nodes that the present screen points at.
pub fn open(app: &mut App) -> Result<()> {
    if is_running(app) {
        return app.show(&VIEW);
    }
    exec::admit(&app.cluster)?;
    // A row that has no nodes, as a waiting job's, must not come to mean all of them.
    app.exec.nodes = app.chosen().with_context(|| {
        format!("mark nodes on the map, where {} marks all", app.keymap.press("mark-all"))
    })?;
    app.show(&VIEW)?;
    ask(app)
}

fn ask(app: &mut App) -> Result<()> {
    exec::admit(&app.cluster)?;
    ensure!(!is_running(app), "a command is running; {} stops it", app.keymap.press("stop"));
    let State { nodes, request: ExecRequest { command, .. }, .. } = &app.exec;
    ensure!(!nodes.is_empty(), "choose nodes first, and press {}", app.keymap.press("exec"));
    let text = format!(
        "On {} ({}){}, for up to {} s.\nTo choose others, mark them on the map; {} there marks all.",
        clipped(&nodeset::fold(nodes), 200),
        count(nodes.len(), "node"),
        if command.as_root { ", as root" } else { "" },
        command.deadline.as_secs(),
        app.keymap.press("mark-all"),
    );
    dialog::ask(app, "Command", text, "", |app, typed| {
        ensure!(!typed.is_empty(), "type a command for the nodes' shell");
        typed.clone_into(&mut app.exec.request.command.text);
        if !exec::needs_approval(&app.cluster) {
            return preview(app, None);
        }
        let text = "Plans need a second admin's approval here, and a command cannot get one.\n\
            To run it on your own word, give a reason for the log.";
        dialog::ask(app, "Without approval", text, "", |app, why| {
            ensure!(!why.is_empty(), "give a reason");
            preview(app, Some(why.to_owned()))
        });
        Ok(())
    });
    Ok(())
}

fn ask_deadline(app: &mut App) -> Result<()> {
    dialog::ask(app, "Deadline", "In seconds, from 1 to 86400.", "", |app, typed| {
        let seconds = typed.parse().ok().filter(|it| (1..=86_400).contains(it));
        let seconds = seconds.context("give a whole number from 1 to 86400")?;
        app.exec.request.command.deadline = Duration::from_secs(seconds);
        app.say(format!("the next command may take {seconds} s"));
        Ok(())
    });
    Ok(())
}

fn preview(app: &mut App, without_approval: Option<String>) -> Result<()> {
    let (nodes, request) =
        (app.exec.nodes.clone(), ExecRequest { without_approval, ..app.exec.request.clone() });
    app.start(
        "finding the logins",
        |cluster, _| async move { exec::preview(&cluster, nodes, request).await },
        |app, preview| {
            let number = preview.nodes.len();
            // A scattered node set must not push the command out of the window.
            let lines = String::from_iter(preview.to_string().lines().map(|line| {
                clipped(line, if line.starts_with("on ") { 250 } else { usize::MAX }) + "\n"
            }));
            let text = format!("{lines}\nType the number of nodes to go ahead:");
            let title = format!("Run on {}?", count(number, "node"));
            dialog::confirm(app, &title, text, number.to_string(), move |app| {
                start(app, preview.clone())
            });
            Ok(())
        },
    );
    Ok(())
}

fn start(app: &mut App, preview: ExecPreview) -> Result<()> {
    ensure!(!is_running(app), "a command is running; {} stops it", app.keymap.press("stop"));
    let (results, state) = (watch::Sender::new(ExecResults::default()), &mut app.exec);
    (state.results, state.ran) = (results.subscribe(), preview.request.command.text.clone());
    (state.cursor, state.detail) = (Cursor::default(), None);
    app.start(
        RUNNING,
        |cluster, control| async move { exec::run(&cluster, &preview, &control, &results).await },
        |app, ()| {
            let results = app.exec.results.borrow();
            let (warning, tally) = (results.warning.clone(), results.tally());
            let is_well = results.is_well();
            drop(results);
            ensure!(warning.is_none(), "{}", warning.unwrap_or_default());
            if !app.is_showing(&VIEW) {
                ensure!(is_well, "the command has ended: {tally}");
                app.say(format!("the command has ended: {tally}"));
            }
            Ok(())
        },
    );
    app.show(&VIEW)
}

/// While outputs arrive, rows keep their places.
fn listed(results: &ExecResults) -> Vec<OutputGroup<'_>> {
    if results.awaited.is_empty() { results.largest_first() } else { results.groups().collect() }
}

fn detail(group: &OutputGroup, against: Option<&OutputGroup>) -> String {
    let text = against.and_then(|first| group.diff(first)).unwrap_or_else(|| group.text());
    format!("{}\n{text}", group.heading())
}

fn read(app: &mut App) -> Result<()> {
    let results = app.exec.results.borrow();
    let groups = listed(&results);
    let group = groups.get(app.exec.cursor.at).context("no output has come")?;
    let text = detail(group, groups.first().filter(|_| app.exec.shows_diff));
    drop(results);
    dialog::read(app, "Output", text);
    Ok(())
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (State { ran, results, cursor, shows_diff, detail: kept, .. }, theme) =
        (&mut app.exec, &app.theme);
    let (mut page, results) = (Page::new(area, buffer, theme), results.borrow());
    if results.id.is_empty() {
        let again = app.keymap.press("run-again");
        return page.text(&format!("No command has run yet; {again} asks for one."));
    }
    page.rule(&format!("exec {}: {ran}", results.id));
    page.text(&results.tally());
    if !results.awaited.is_empty() {
        let (stop, set) = (app.keymap.press("stop"), nodeset::fold(&results.awaited));
        page.row(styled(format!(" {stop} stops it; waiting for {set}"), theme.faint));
    }
    let groups = listed(&results);
    let cells = groups.iter().map(|it| {
        let stdout = &it.outcome.stdout[..it.outcome.stdout.len().min(200)];
        let first = String::from_utf8_lossy(stdout);
        let first = first.lines().chain(it.outcome.stderr.lines()).next().unwrap_or_default();
        [
            nodeset::fold(it.nodes),
            it.nodes.len().to_string(),
            it.ending(),
            first.chars().take(200).collect(),
        ]
    });
    let cells = Vec::from_iter(cells);
    let table =
        Table::new(["NODES", "", "ENDING", "OUTPUT"], &cells, page.width().saturating_sub(1));
    page.row(table.header(theme));
    page.list(cursor, cells.len(), cells.len().min(page.rows_left() / 2), |at| {
        let line = table.line(&cells[at]);
        if groups[at].is_well() { plain(line).into() } else { styled(line, theme.warning).into() }
    });
    let Some(group) = groups.get(cursor.at) else { return };
    let against = groups.first().filter(|_| *shows_diff && cursor.at > 0);
    page.rule(if against.is_some() { "against the first group" } else { "" });
    let which = (group.nodes[0].clone(), against.map(|it| it.nodes[0].clone()));
    kept.take_if(|(made_for, _)| *made_for != which);
    let (_, text) = kept.get_or_insert_with(|| (which, detail(group, against)));
    // The heading is made anew, since more nodes may have joined.
    let lines = text.lines().skip(1).take(page.rows_left() + 1).map(|it| clipped(it, 2_000) + "\n");
    let text = format!("{}\n{}", clipped(&group.heading(), 150), lines.collect::<String>());
    page.beginning(prose(&text, page.width(), theme), &app.keymap.press("open"));
}
