//! The Changes screen: what has changed in the fleet since a time, and who changed it.

use anyhow::{Context, Result};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use unicode_width::UnicodeWidthStr;

use super::app::App;
use super::keys::action;
use super::paint::{Page, Table, plain, prose, styled};
use super::view::{Cursor, View};
use super::{dialog, file_diff};
use crate::drift::intent::past;
use crate::model::{NodeName, nodeset};
use crate::ops;
use crate::ops::changes::{FleetChange, FleetChanges};

const USUAL: &str = "1d";
const COMPARING: &str = "finding changes";

pub static VIEW: View = View {
    name: "Changes",
    actions: &[&[
        action("since", "t", "since", "compare with another time", ask),
        action(
            "open",
            "enter",
            "read all",
            "read the whole report, with long values in full",
            read,
        ),
        action("refresh", "r", "again", "read the nodes, and compare again", load),
    ]],
    draw,
    steer: |app, step| app.changes.cursor.steer(step, app.changes.rows.len()),
    // A replay's present moves with each step.
    shown: |app| match app.changes.found.is_none() || app.cluster.is_recorded() {
        true => load(app),
        false => Ok(()),
    },
    refreshed: |app| file_diff::follow(app, app.changes.current().and_then(FleetChange::versions)),
    nodes: |app| {
        app.changes.rows.get(app.changes.cursor.at).map_or(Vec::new(), |it| it.nodes.clone())
    },
    list: |app| Some(app.changes.cursor),
    age: |app| app.age_of(COMPARING, "compared"),
    ..View::BLANK
};

/// The time as it was typed, and what has changed since.
#[derive(Default)]
pub struct State {
    since: Option<String>,
    found: Option<FleetChanges>,
    rows: Vec<Listed>,
    cursor: Cursor,
}

impl State {
    /// The changes are the first rows.
    fn current(&self) -> Option<&FleetChange> {
        self.found.as_ref()?.changes.get(self.cursor.at)
    }
}

/// A change, or some nodes that could not be compared.
struct Listed {
    cells: [String; 4],
    nodes: Vec<NodeName>,
    detail: String,
    is_gap: bool,
}

pub fn open(app: &mut App) -> Result<()> {
    (app.changes.found, app.changes.rows) = (None, Vec::new());
    app.show(&VIEW)
}

fn rows(found: &FleetChanges) -> Vec<Listed> {
    let changes = found.changes.iter().map(|it| {
        let (set, by) = (nodeset::fold(&it.nodes), it.by.as_ref().map_or("-", |by| &by.run));
        let detail = format!(
            "{}  {}\n{}, {} UTC\n{set} ({})",
            it.key,
            it.movement(200),
            it.cause(),
            it.when(),
            it.nodes.len()
        );
        let cells = [it.key.to_string(), it.movement(40), set, by.to_owned()];
        Listed { cells, nodes: it.nodes.clone(), detail, is_gap: false }
    });
    let gaps = found.gaps().into_iter().map(|(why, nodes)| {
        let set = nodeset::fold(nodes);
        let detail = format!("{why}\n{set} ({})", nodes.len());
        let cells = ["not compared".to_owned(), why, set, String::new()];
        Listed { cells, nodes: nodes.to_vec(), detail, is_gap: true }
    });
    changes.chain(gaps).collect()
}

fn load(app: &mut App) -> Result<()> {
    let since = past(app.changes.since.as_deref().unwrap_or(USUAL), app.cluster.now())?;
    app.start(
        COMPARING,
        |cluster, control| async move { ops::changes::find(&cluster, since, vec![], &control).await },
        |app, found| {
            app.changes.rows = rows(&found);
            app.changes.found = Some(found);
            Ok(())
        },
    );
    Ok(())
}

fn ask(app: &mut App) -> Result<()> {
    let help = "A length of time, a date, or a UTC time: 8h, 3d, 2027-03-01T08:00";
    dialog::ask(app, "Since", help, "", |app, typed| {
        past(typed, app.cluster.now())?;
        app.changes.since = Some(typed.to_owned());
        load(app)
    });
    Ok(())
}

fn read(app: &mut App) -> Result<()> {
    let file = app.changes.current().and_then(FleetChange::versions);
    let diff =
        file.map(|it| format!("{}\n\n", app.file_diff.text(&it).trim_end())).unwrap_or_default();
    let text =
        format!("{diff}{:#}", app.changes.found.as_ref().context("nothing has been compared yet")?);
    dialog::read(app, "Changes", text);
    Ok(())
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let file = app.changes.current().and_then(FleetChange::versions);
    let (is_comparing, theme) = (app.is(COMPARING), &app.theme);
    let (State { found, rows, cursor, .. }, mut page) =
        (&mut app.changes, Page::new(area, buffer, theme));
    let Some(found) = found else {
        return page.text(&match is_comparing {
            true => "Reading the nodes, to compare each with its past.".to_owned(),
            false => {
                format!("Nothing has been compared; {} tries again.", app.keymap.press("refresh"))
            }
        });
    };
    page.text(&found.headline());
    if !rows.is_empty() {
        let (cells, room) = (rows.iter().map(|it| &it.cells), page.width().saturating_sub(1));
        let table = Table::new(["KEY", "CHANGE", "NODES", "RUN"], cells, room).favouring(0);
        page.row(table.header(theme));
        page.list(cursor, rows.len(), rows.len().min(page.rows_left() * 3 / 5), |at| {
            let mut cells = rows[at].cells.clone();
            let each = (table.width(1).saturating_sub(" -> ".len()) / 2).max(3);
            if let Some(change) =
                found.changes.get(at).filter(|_| cells[1].width() > table.width(1))
            {
                cells[1] = change.movement(each);
            }
            let line = table.line(&cells);
            if rows[at].is_gap { styled(line, theme.warning).into() } else { plain(line).into() }
        });
    }
    page.rule("");
    let detail = rows.get(cursor.at).map(|it| it.detail.clone() + "\n");
    let text = Vec::from_iter(detail.into_iter().chain(found.notes())).join("\n");
    let diff = app.file_diff.rows(file, page.width(), theme);
    page.beginning([prose(&text, page.width(), theme), diff].concat(), &app.keymap.press("open"));
}
