//! The Values screen: every key, and who has which value of the one at the cursor.

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use rayon::prelude::*;

use super::app::App;
use super::keys::action;
use super::paint::{Page, Table, plain, styled};
use super::view::{Age, Cursor, Move, View};
use super::{dialog, file_diff, fleet, global};
use crate::cluster::compute;
use crate::drift::KeyChoice;
use crate::model::compared::is_hash;
use crate::model::text::{clipped_in, count};
use crate::model::{Fleet, NodeName, nodeset};
use crate::ops::file_diff::FileVersions;
use crate::ops::get::{self, FoldedKey, KeyReader, KeyTest, KeyValue};

const LISTING: &str = "listing keys";
/// While nodes' first answers come in, the list is made again no sooner than this.
const PAUSE: SignedDuration = SignedDuration::from_secs(3);

pub static VIEW: View = View {
    name: "Values",
    actions: &[&[
        action(
            "find-key",
            "/",
            "find",
            "list only the keys that hold a word or match a pattern",
            ask,
        ),
        action(
            "open",
            "enter",
            "choose",
            "go to the key's values; on a value, filter the map",
            enter,
        ),
        action("colour-by-key", "m", "colour", "colour the map by this key", |app| {
            fleet::by_key::colour_by(app, reader(app)?)
        }),
        action("group-by-key", "b", "group", "group the map by this key", |app| {
            fleet::by_key::group_by(app, reader(app)?)
        }),
        action(
            "differing",
            "d",
            "differing",
            "list all keys, or those that nodes differ in",
            |app| {
                app.values.only_differing = !app.values.only_differing;
                narrow(app);
                Ok(())
            },
        ),
        action("read-diff", "D", "", "read all of a file's diff", |app| {
            let file = app.values.versions().context("this key has no two versions of a file")?;
            dialog::read(app, "Diff", app.file_diff.text(&file).to_owned());
            Ok(())
        }),
        action("refresh", "r", "", "read this key from the nodes again", reread),
    ]],
    draw,
    steer,
    shown: load,
    refreshed,
    nodes: |app| app.values.chosen(),
    list: |app| {
        Some(if app.values.on_values { app.values.value_cursor } else { app.values.cursor })
    },
    age: |app| {
        app.values.read_at.map_or_else(|| Age::of_fleet(app), |time| Age::Of("read", Some(time)))
    },
    ..View::BLANK
};

/// The keys, and the values of one.
#[derive(Default)]
pub struct State {
    /// A key, how many values it has, and the commonest.
    rows: Vec<[String; 3]>,
    /// The rows that the search lets through.
    listed: Vec<usize>,
    search: String,
    only_differing: bool,
    cursor: Cursor,
    folded: Option<FoldedKey>,
    /// Each value, with its count and nodes. A key may have one for each node, so no frame makes them.
    value_rows: Vec<[String; 3]>,
    sorted_values: Vec<String>,
    /// When the oldest of its values was read, unless they are polled.
    read_at: Option<Timestamp>,
    value_cursor: Cursor,
    /// Whether the keys move the lower cursor.
    on_values: bool,
    /// When the rows were made, and from how many answers.
    made_from: (Timestamp, usize),
}

impl State {
    fn key(&self) -> Option<&str> {
        Some(&self.rows[*self.listed.get(self.cursor.at)?][0])
    }

    /// Of a watched file: the version at the cursor, or else the second commonest, beside the commonest.
    fn versions(&self) -> Option<FileVersions> {
        self.folded.as_ref()?.versions(if self.on_values { self.value_cursor.at.max(1) } else { 1 })
    }

    fn chosen(&self) -> Vec<NodeName> {
        let values = self.folded.as_ref().filter(|_| self.on_values).map(|it| &it.values);
        values.and_then(|it| it.get(self.value_cursor.at)).map_or(Vec::new(), |it| it.1.clone())
    }
}

pub fn open(app: &mut App) -> Result<()> {
    app.values.on_values = false;
    app.show(&VIEW)
}

fn answers(fleet: &Fleet) -> usize {
    let parts = fleet.nodes.iter().flat_map(|it| [it.facts().is_some(), it.readings().is_some()]);
    parts.filter(|is_there| *is_there).count()
}

fn row(folded: &FoldedKey) -> [String; 3] {
    let known = || folded.values.iter().filter(|(value, _)| value.is_known());
    let commonest = known().rev().max_by_key(|(_, nodes)| nodes.len());
    let shown = |value: &KeyValue| match value.text() {
        Some(text) if is_hash(text) => "version A".to_owned(),
        _ => value.shown(),
    };
    let commonest = commonest.map(|(value, _)| shown(value)).unwrap_or_default();
    [folded.key.to_string(), known().count().to_string(), commonest]
}

fn load(app: &mut App) -> Result<()> {
    let (fleet, probes) = (app.situation.fleet.clone(), app.cluster.probes()?);
    app.values.made_from = (fleet.now, answers(&fleet));
    let list = move || {
        let keys = get::keys(&fleet).into_par_iter();
        keys.map(|key| row(&KeyReader::new(&probes, key).fold(&fleet))).collect()
    };
    app.start(
        LISTING,
        |_, _| compute(list),
        |app, rows: Vec<_>| {
            let key = app.values.key().map(str::to_owned);
            app.values.rows = rows;
            list_rows(app, key);
            Ok(())
        },
    );
    Ok(())
}

fn refreshed(app: &mut App) {
    let (fleet, (then, answered)) = (&app.situation.fleet, app.values.made_from);
    let is_due = answered == 0 || fleet.now.duration_since(then) >= PAUSE;
    if is_due && answers(fleet) != answered && !app.is(LISTING) {
        app.attempt(load);
    }
    fold(app);
    file_diff::follow(app, app.values.versions());
}

fn reader(app: &App) -> Result<KeyReader> {
    let key = app.values.key().context("no key is chosen")?;
    Ok(KeyReader::new(&*app.cluster.probes()?, key.into()))
}

fn fold(app: &mut App) {
    let (reader, fleet) = (reader(app).ok(), &app.situation.fleet);
    let (folded, state) = (reader.as_ref().map(|it| it.fold(fleet)), &mut app.values);
    state.read_at = reader.and_then(|it| it.oldest_read(fleet));
    if let Some((folded, &at)) = folded.as_ref().zip(state.listed.get(state.cursor.at)) {
        state.rows[at] = row(folded);
    }
    let values = folded.iter().flat_map(|it| it.values.iter().zip(it.shown(usize::MAX)));
    state.value_rows = values
        .map(|((_, nodes), it)| [it, nodes.len().to_string(), nodeset::fold(nodes)])
        .collect();
    state.sorted_values = state.value_rows.iter().map(|it| it[0].clone()).collect();
    state.sorted_values.sort_unstable();
    state.on_values &= folded.is_some();
    state.folded = folded;
}

fn narrow(app: &mut App) {
    app.values.on_values = false;
    list_rows(app, app.values.key().map(str::to_owned));
}

/// The cursor stays on `key` if that is listed.
fn list_rows(app: &mut App, key: Option<String>) {
    let state = &mut app.values;
    let choice = KeyChoice::new(&[format!("*{}*", state.search.to_lowercase())]);
    let is_listed = |[key, values, _]: &[String; 3]| {
        choice.covers(&key.to_lowercase()) && !(state.only_differing && values == "1")
    };
    state.listed = (0..state.rows.len()).filter(|&at| is_listed(&state.rows[at])).collect();
    let is_same = |&at: &usize| Some(&state.rows[at][0]) == key.as_ref();
    state.cursor.at = state.listed.iter().position(is_same).unwrap_or(0);
    fold(app);
}

fn ask(app: &mut App) -> Result<()> {
    let help = "Part of a key; * stands for any text. Nothing lists them all.";
    dialog::ask(app, "Find", help, "", |app, typed| {
        typed.clone_into(&mut app.values.search);
        narrow(app);
        Ok(())
    });
    Ok(())
}

fn enter(app: &mut App) -> Result<()> {
    let state = &mut app.values;
    let folded = state.folded.as_ref().context("no key is chosen")?;
    if !std::mem::replace(&mut state.on_values, true) {
        return Ok(());
    }
    let (value, nodes) = folded.values.get(state.value_cursor.at).context("no value is chosen")?;
    // A star in a value would match more than it.
    let word = KeyTest::word(&folded.key, value).filter(|it| !it.contains(['*', '?', ' ']));
    let word = word.unwrap_or_else(|| nodeset::fold(nodes));
    global::set_filter(app, &word)?;
    app.show(&fleet::VIEW)
}

fn reread(app: &mut App) -> Result<()> {
    let key = reader(app)?.key.to_string();
    let read = |cluster, control| async move { get::find(&cluster, vec![key], &control).await };
    app.start("reading", read, |app, _| load(app));
    Ok(())
}

fn steer(app: &mut App, step: Move) {
    let state = &mut app.values;
    match (step, &state.folded) {
        (Move::Left, _) => state.on_values = false,
        (Move::Right, folded) => state.on_values = folded.is_some(),
        (_, Some(folded)) if state.on_values => state.value_cursor.steer(step, folded.values.len()),
        _ => {
            state.cursor.steer(step, state.listed.len());
            state.value_cursor.at = 0;
            fold(app);
        }
    }
}

fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (is_loading, find) = (app.is(LISTING), app.keymap.press("find-key"));
    let diff = app.file_diff.rows(app.values.versions(), area.width.into(), &app.theme);
    let (state, theme) = (&mut app.values, &app.theme);
    let mut page = Page::new(area, buffer, theme);
    let differing = if state.only_differing { " in which nodes differ" } else { "" };
    let search =
        if state.search.is_empty() { String::new() } else { format!(" with {}", state.search) };
    page.rule(&format!("{}{search}{differing}", count(state.listed.len(), "key")));
    let Some(folded) = &state.folded else {
        return page.text(&match state.rows.is_empty() {
            true if is_loading => "Listing the keys.".to_owned(),
            true => "No node has answered yet.".to_owned(),
            false => format!("No key is left; {find} changes the search."),
        });
    };
    let (room, listed) =
        (page.width().saturating_sub(1), state.listed.iter().map(|&at| &state.rows[at]));
    let table = Table::new(["KEY", "VALUES", "COMMONEST"], listed, room).favouring(0);
    page.row(table.header(theme));
    let height = state.listed.len().min(page.rows_left() * if diff.is_empty() { 3 } else { 1 } / 5);
    page.list(&mut state.cursor, state.listed.len(), height, |at| {
        plain(table.line(&state.rows[state.listed[at]])).into()
    });

    let back = if state.on_values {
        format!("; {} goes back", app.keymap.press("left"))
    } else {
        String::new()
    };
    page.rule(&format!("{}{back}", folded.key));
    let cells = &state.value_rows;
    let table = Table::new([""; 3], cells, room);
    let line = |margin: &str, at: usize| {
        let style = if folded.values[at].0.is_known() { Default::default() } else { theme.warning };
        let mut row = cells[at].clone();
        row[0] = clipped_in(&row[0], &state.sorted_values, table.width(0));
        styled(format!("{margin}{}", table.line(&row)), style).into()
    };
    if state.on_values {
        let most = if diff.is_empty() { usize::MAX } else { page.rows_left() / 3 };
        page.list(&mut state.value_cursor, cells.len(), cells.len().min(most), |at| line("", at));
    } else {
        let rows = (0..cells.len().min(page.rows_left() + 1)).map(|at| line(" ", at));
        page.beginning(rows.collect(), &app.keymap.press("open"));
    }
    page.beginning(diff, &app.keymap.press("read-diff"));
}

#[cfg(test)]
mod tests {
    use crate::tui::tests::{Console, night};

    #[test]
    fn a_key_colours_groups_and_filters_the_map() {
        let mut console = Console::replay(&night(), Default::default());
        console.keys("B / SWAP enter").shows("1 key with SWAP");
        console.shows("46  n[01-04,06-29,31-48]").shows(r"60\u{1b}[2J").shows("(unreachable: conn");
        console.keys("m").shows("sysctl/vm.swappiness, by rack").shows("1=10").shows("2=60");
        console.keys("B b").shows("by sysctl/vm.swappiness").shows("(down)");
        console.keys("B enter enter").shows("/sysctl/vm.swappiness=10");
        let admitted = |it: &Console| it.app.fleet.readings.iter().filter(|it| it.admitted).count();
        assert_eq!(admitted(&console), 46);
        // The node that is down has neither this value nor another.
        for (word, nodes) in [("!sysctl/vm.swappiness=10", 1), ("sensor/cpu>90", 1)] {
            crate::tui::global::set_filter(&mut console.app, word).unwrap();
            assert_eq!(admitted(&console), nodes, "{word}");
        }
        console.keys("m").shows("hottest CPU sensor");
    }

    #[test]
    fn the_demo_runs_a_command_and_lists_it_with_the_changes() {
        let mut console = Console::demo(4);
        console.keys("V E hostname enter").shows("Run on 4 nodes?");
        console.keys("3 enter").shows("that is not 4").hides("exit 0");
        console.keys("backspace 4 enter").shows("exit 0 on 3 nodes, not run on 1");
        console.keys("down d").shows("- cn01").shows("+ cn03");
        console.keys("T").shows("4 not fully compared").shows("on cn[01-04]: hostname");
        console.app.show(&crate::tui::plan::LOG).unwrap();
        console.settle();
        console.shows("exec finished").keys("U").shows("cannot be undone");
    }
}
