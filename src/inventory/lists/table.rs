//! A table whose header says which column holds the names.

use std::ops::Range;

use super::plain::is_prose;
use super::{Names, is_heading, is_titled, lines};
use crate::inventory::{InventoryError, ListedHosts, USUAL_LABELS};
use crate::model::sheet::{Sheet, SheetRow, is_missing, is_total};
use crate::model::{Host, TextFile};

/// `hostname` is surer than `name`.
fn name_columns(header: &SheetRow) -> Vec<usize> {
    let among = |is_likely| (0..header.len()).filter(move |&at| is_heading(&header[at], is_likely));
    among(among(false).next().is_none()).collect()
}

fn is_sure(header: &SheetRow) -> bool {
    header.iter().any(|cell| is_heading(cell, false))
}

/// The first line above the header that is no title.
fn nodes_above(sheet: &Sheet) -> Option<Range<usize>> {
    let is_title = |line: &str| {
        let first = line.split(|c: char| !c.is_alphanumeric()).find(|word| !word.is_empty());
        is_prose(line) || first.is_none_or(is_titled)
    };
    let above = &sheet.file.text[..sheet.span(&sheet.header).start];
    lines(above).find(|(_, line)| !is_title(line)).map(|(place, _)| place)
}

pub fn find(file: &TextFile) -> Option<Sheet<'_>> {
    let is_header = |row: &SheetRow| {
        let text = row.as_slice();
        row.iter().filter(|cell| !cell.is_empty()).count() > 1
            && !(text.starts_with('#') || text.contains("# "))
            && (is_sure(row) || !text.contains(|c: char| c == '#' || c.is_ascii_digit()))
            && !name_columns(row).is_empty()
    };
    // What is too large for a table may still be a list, and so is `host,gateway` below nodes.
    let sheet = Sheet::find(file, is_header).ok().flatten();
    sheet.filter(|sheet| is_sure(&sheet.header) || nodes_above(sheet).is_none())
}

pub fn read(
    sheet: &Sheet,
    names: &mut Names,
    listed: &mut ListedHosts,
) -> Result<(), InventoryError> {
    if let Some(place) = nodes_above(sheet) {
        let hint = "move nodes below the header, or begin a title with #";
        return Err(sheet
            .file
            .error(place, "this line stands above a table's header", hint)
            .into());
    }
    let header = &sheet.header;
    names.doubts_titles = false;
    let [at] = name_columns(header)[..] else {
        let (message, hint) = ("several columns could hold the names", "call one of them hostname");
        return Err(sheet.error(header, "", message, hint).into());
    };
    let column = |label| header.iter().position(|it| it.eq_ignore_ascii_case(label));
    let labels: Vec<_> =
        USUAL_LABELS.into_iter().filter_map(|it| Some((it, column(it)?))).collect();
    for row in sheet.body() {
        let row = row?;
        let nodes = row.get(at).unwrap_or_default();
        let refuse = |message: &str, hint| Err(sheet.error(&row, nodes, message, hint).into());
        if row.as_slice().is_empty() || row.as_slice().starts_with('#') || is_heading(nodes, false)
        {
            continue;
        } else if nodes.is_empty() || is_prose(nodes) || is_total(nodes) || is_total(&row[0]) {
            return refuse("this row names no node", "take it out, or begin it with #");
        } else if row.iter().skip(header.len()).any(|cell| !cell.is_empty()) {
            return refuse(
                "this row has more cells than the header",
                "quote cells that hold the separator",
            );
        }
        for name in names.read(nodes, &sheet.span(&row), listed)? {
            let cells = labels.iter().filter_map(|&(label, at)| Some((label, row.get(at)?)));
            listed.host(name.clone(), Host::from)?;
            for (label, value) in cells.filter(|(_, value)| !is_missing(value)) {
                // A program that saves a column with gaps writes slot 7 as 7.0.
                let value = value.strip_suffix(".0").filter(|_| label == "slot").unwrap_or(value);
                if let Some(message) = listed.label(&name, label, value)? {
                    return refuse(&message, "keep one of the values");
                }
            }
        }
    }
    Ok(())
}
