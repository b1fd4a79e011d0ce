//! Drawing findings.

use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::text::Line;

use super::{Entry, INFERRING};
use crate::drift::{FindingRow, Hold};
use crate::model::NodeName;
use crate::model::nodeset::fold;
use crate::model::text::{clipped, clipped_among, count};
use crate::ops::file_diff::FileVersions;
use crate::tui::app::App;
use crate::tui::paint::{Page, Row, Table, fit, plain, prose, rule, styled, wrap};
use crate::tui::theme::Theme;

const HEADER: [&str; 7] = ["   P", "SETTING", "FOUND", "EXPECTED", "AGREE", "NODES", "FIX"];
const NEARBY: usize = 20;
const LABEL: usize = 10;

pub fn cells(row: &FindingRow, accepted: bool, hold: Option<Hold>) -> [String; 7] {
    let finding = row.first();
    let fix = match hold {
        _ if accepted => "accepted",
        None => "auto",
        Some(Hold::Side) => "choose",
        Some(Hold::WholeFile) => "if asked",
        Some(Hold::ByHand) => "manual",
    };
    let nodes =
        if finding.is_split() { count(finding.nodes.len(), "node") } else { fold(&finding.nodes) };
    [
        finding.strength(),
        row.subject(),
        row.found_text(usize::MAX),
        row.expected_text(usize::MAX),
        finding.agreement(),
        nodes,
        fix.to_owned(),
    ]
}

pub fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let (state, mut cursor) = (&app.drift, app.drift.cursor);
    let mut page = Page::new(area, buffer, &app.theme);
    let failure = prose(state.failure.as_deref().unwrap_or_default(), page.width(), &app.theme);
    page.rows(
        failure.into_iter().take(page.rows_left() / 2).map(|row| row.style(app.theme.danger)),
    );
    let Some(report) = &state.report else {
        page.rule("drift");
        return page.text(&match app.is(INFERRING) || state.failure.is_none() {
            true => "Reading the nodes' settings and comparing each with its peers…".to_owned(),
            false => format!(
                "No inference has finished. Press {} to run one.",
                app.keymap.press("refresh")
            ),
        });
    };
    page.rule(&match app.filter.is_empty() {
        true => state.headline.clone(),
        false => {
            let all = count(report.rows().len(), "finding");
            format!("the filter leaves {} of {all}", state.shown.len())
        }
    });

    let stories = report.stories.iter().map(|story| story.text());
    let notes: Vec<_> = stories.chain(state.notes.iter().cloned()).collect();
    if state.shown.is_empty() {
        page.text(&match app.filter.is_empty() {
            true => {
                let well = !report.needs_a_look();
                let verdict =
                    if well { "Nothing to look at." } else { "Not every node was judged." };
                format!("{verdict} {} runs the inference again.", app.keymap.press("refresh"))
            }
            false => {
                format!("No finding matches the filter; {} clears it.", app.keymap.press("back"))
            }
        });
        return page.text(&notes.join("\n"));
    }

    let rows = || state.shown.iter().map(|&at| &state.rows[at]);
    // A value that is cut short reads as another, so what the evidence repeats goes first.
    let dropped: &[usize] = match page.width() {
        ..60 => &[0, 4, 6],
        60..100 => &[4],
        _ => &[],
    };
    let table = Table::new(HEADER, rows().map(|entry| &entry.cells), page.width() - 2);
    let table = table.without(dropped).favouring(1);
    page.row(Line::from(vec![plain(" "), table.header(&app.theme).spans.remove(0)]));
    let height = state.shown.len().min((page.rows_left() * 2 / 5).max(3));
    page.list(&mut cursor, state.shown.len(), height, |nth| {
        let (at, entry) = (state.shown[nth], &state.rows[state.shown[nth]]);
        let mut cells = entry.cells.clone();
        // A key's end names it, unless a row nearby has the same end.
        let short = |key: &str| clipped(key, table.width(1).max(4));
        let nearby = rows().skip(nth.saturating_sub(NEARBY)).take(2 * NEARBY);
        let nearby = nearby.map(|it| &it.cells[1]).filter(|key| **key != cells[1]);
        let alike = Vec::from_iter(nearby.filter(|key| short(key) == short(&cells[1])));
        cells[1] = match alike.is_empty() {
            true => short(&cells[1]),
            false => clipped_among(&cells[1], &alike, table.width(1)),
        };
        cells[2] = entry.row().found_text(table.width(2));
        cells[3] = entry.row().expected_text(table.width(3));
        let line =
            format!("{}{}", if state.marked.contains(&at) { "*" } else { " " }, table.line(&cells));
        if entry.accepted { styled(line, app.theme.faint) } else { plain(line) }.into()
    });
    let width = page.width();
    let (mut notes, room) = (notes, (page.rows_left() / 4).max(1));
    if notes.len() > room {
        let more = count(notes.split_off(room - 1).len(), "note");
        notes.push(format!("{more} more; {} shows all", app.keymap.press("notes")));
    }
    page.rows(
        notes
            .iter()
            .map(|note| styled(format!(" {}", fit(note, width - 1)), app.theme.warning).into()),
    );

    let entry = &state.rows[state.shown[cursor.at]];
    page.rule(&format!("{} of {}: {}", cursor.at + 1, state.shown.len(), entry.cells[1]));
    let diff = app.file_diff.rows(FileVersions::of_finding(&entry.finding), width, &app.theme);
    let rows = |most| {
        [diff.clone(), evidence(entry, app.situation.fleet.now, (width, most), &app.theme)].concat()
    };
    // Long node sets must not push the reasons off the screen.
    let rows = Some(rows(usize::MAX))
        .filter(|all| all.len() <= page.rows_left())
        .unwrap_or_else(|| rows(2));
    page.beginning(rows, &app.keymap.press("open"));
    app.drift.cursor = cursor;
}

/// Each part of the evidence under its label.
pub fn parts(entry: &Entry, now: Timestamp) -> Vec<(String, String)> {
    let explained = entry.row().explain(Some(now));
    let explained = explained.into_iter().map(|(label, text)| (label.to_string(), text));
    explained.chain(entry.hold.clone().map(|(_, advice)| ("to fix".to_owned(), advice))).collect()
}

/// A part that would take more than `most` rows is cut to one.
fn evidence(
    entry: &Entry,
    now: Timestamp,
    (width, most): (usize, usize),
    theme: &Theme,
) -> Vec<Row> {
    let rows = parts(entry, now).into_iter().flat_map(|(label, text)| {
        let mut lines = wrap(&text, width - LABEL - 2);
        if lines.len() > most {
            lines = vec![fit(&text, width - LABEL - 2)];
        }
        lines.into_iter().enumerate().map(move |(nth, line)| {
            let label = fit(if nth == 0 { &label } else { "" }, LABEL);
            Line::from(vec![styled(format!(" {label}"), theme.faint), plain(line)])
        })
    });
    rows.collect()
}

/// A node's findings, for its own screen.
pub fn about_node(app: &App, node: &NodeName, width: usize) -> Vec<Row> {
    let entries = app.drift.rows.iter().filter(|it| !it.accepted && it.within.is_none());
    let own = entries.filter(|it| !it.finding.is_split() && it.finding.nodes.contains(node));
    let lines = own.map(|entry| {
        let (finding, [strength, key, found, expected, agree, _, fix]) =
            (&entry.finding, &entry.cells);
        let is_plain = !finding.fell && finding.under_way.is_none() && finding.standing.is_none();
        match is_plain && entry.folded.is_empty() {
            true => {
                format!("{strength}  {key} is {found}; {agree} peers have {expected}; fix: {fix}")
            }
            false => format!("{strength}  {}; fix: {fix}", entry.row().summary()),
        }
    });
    let lines: Vec<_> = lines.collect();
    let notes = app.drift.report.as_ref().map(|report| report.notes_on(node)).unwrap_or_default();
    let parts = [(count(lines.len(), "finding"), lines), ("not judged".to_owned(), notes)];
    let rows =
        parts.into_iter().filter(|(_, lines)| !lines.is_empty()).flat_map(|(title, lines)| {
            let text = prose(&lines.join("\n"), width, &app.theme);
            std::iter::once(rule(&title, width, &app.theme)).chain(text)
        });
    rows.collect()
}
