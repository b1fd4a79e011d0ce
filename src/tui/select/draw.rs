//! Drawing the clusters. Each has a letter, which is a capital where a node was drawn.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::{Found, SELECTING};
use crate::model::nodeset::{fold, fold_last_axis};
use crate::model::text::count;
use crate::model::{Fleet, NodeName};
use crate::tui::app::App;
use crate::tui::fleet::layout::Map;
use crate::tui::paint::{Page, Table, fit, plain, prose, styled};

/// Rows that the map leaves for the draw, the list of clusters and the notes.
const AROUND_MAP: usize = 12;

fn letter(rank: usize, drawn: bool) -> char {
    let letter = ('a'..='z').nth(rank).unwrap_or(if drawn { '#' } else { '+' });
    if drawn { letter.to_ascii_uppercase() } else { letter }
}

pub fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (working, sense) = (app.is(SELECTING), app.keymap.press("sense"));
    let (state, fleet) = (&mut app.select, &app.situation.fleet);
    let mut page = Page::new(area, buffer, &app.theme);
    let needs: String = state.wish.needs.iter().map(|need| format!(", {need}")).collect();
    let busy = if state.wish.takes_busy { ", busy or not" } else { "" };
    page.rule(&format!(
        "{} for {}{needs}{busy}",
        count(state.count, "node"),
        state.wish.preference
    ));
    let Some(found) = &state.found else {
        return page.text(&match state.failure.as_ref().filter(|_| !working) {
            Some(failure) => {
                format!("{failure}\n\nPress {sense} to plan a measurement of the nodes.")
            }
            None => "Reading the nodes...".to_owned(),
        });
    };
    let (candidates, clusters) = (&found.field.candidates, &found.clustering.clusters);
    page.row(match &state.drawn[..] {
        [] => styled(format!(" Only {} can serve.", candidates.nodes.len()), page.theme.warning),
        drawn => {
            styled(fit(&format!(" -w {}", fold_last_axis(drawn)), page.width()), page.theme.good)
        }
    });

    let room = (page.width(), page.rows_left().saturating_sub(AROUND_MAP - 2).max(2));
    let map = state.map.fitted(fleet, room);
    let merged =
        map.merged.as_ref().map(|it| format!("; a cell is the {}", it.replace("worst", "best")));
    page.rule(&format!(
        "letters are clusters, capitals chosen, - left out{}",
        merged.unwrap_or_default()
    ));
    draw_map(&mut page, map, fleet, found, &state.drawn, state.cursor.at);

    let found_text = count(clusters.len(), "cluster");
    page.rule(&format!(
        "{found_text} by {}, cut at {:.3}",
        candidates.weights, found.clustering.lambda
    ));
    let current = clusters.get(state.cursor.at).map(|it| {
        format!("{}: {}", letter(state.cursor.at, false), it.describe(&candidates.weights))
    });
    let notes = Vec::from_iter(current.into_iter().chain(found.field.notes())).join("\n");
    let notes = prose(&notes, page.width(), page.theme);
    let height = page.rows_left().saturating_sub(1 + notes.len().min(3)).min(clusters.len());
    let window = state.cursor.window(clusters.len(), height);
    let rows = window.clone().map(|rank| {
        let it = &clusters[rank];
        let [score, spread] = [it.score, it.spread].map(|value| format!("{value:.2}"));
        let (name, size) = (letter(rank, false).to_string(), it.nodes.len().to_string());
        [name, score, spread, it.apart.clone(), size, fold(&it.nodes)]
    });
    let rows: Vec<_> = rows.collect();
    let header = ["", "SCORE", "SPREAD", "STANDS OUT BY", "SIZE", "NODES"];
    let table = Table::new(header, &rows, page.width().saturating_sub(1));
    page.row(table.header(page.theme));
    page.list(&mut state.cursor, clusters.len(), height, |rank| {
        let cells = rows.get(rank.wrapping_sub(window.start));
        plain(cells.map(|cells| table.line(cells)).unwrap_or_default()).into()
    });
    page.rows(notes);
}

fn draw_map(
    page: &mut Page,
    map: &Map,
    fleet: &Fleet,
    found: &Found,
    drawn: &[NodeName],
    current: usize,
) {
    let theme = page.theme;
    let passed_over = |at: usize| drawn.binary_search(&fleet.nodes[at].name).is_err();
    map.draw_cells(page, |cell| {
        let best = cell.iter().filter_map(|&at| Some((found.ranks[at]?, at)));
        let (glyph, style) = match best.map(|(rank, at)| (passed_over(at), rank)).min() {
            None => (if cell.is_empty() { ' ' } else { '-' }, theme.faint),
            Some((false, rank)) => (letter(rank, true), theme.good.patch(theme.marked)),
            Some((true, rank)) if rank == current => (letter(rank, false), theme.title),
            Some((true, rank)) => (letter(rank, false), theme.faint),
        };
        styled(format!("{glyph:^0$}", map.cell_width), style)
    });
}
