//! A table whose header says which column holds the names.

use super::plain::is_prose;
use super::{Names, is_heading};
use crate::inventory::{InventoryError, Listed, USUAL_LABELS};
use crate::model::sheet::{Row, Sheet, is_missing, is_total};
use crate::model::{Host, TextFile};

/// `hostname` is surer than `name`.
fn name_columns(header: &Row) -> Vec<usize> {
    let among = |is_likely| (0..header.len()).filter(move |&at| is_heading(&header[at], is_likely));
    among(among(false).next().is_none()).collect()
}

pub fn find(file: &TextFile) -> Option<Sheet<'_>> {
    let is_header = |row: &Row| {
        row.iter().filter(|cell| !cell.is_empty()).count() > 1
            && !row.as_slice().contains(|c: char| c == '#' || c.is_ascii_digit())
            && !name_columns(row).is_empty()
    };
    // What is too large for a table may still be a list.
    Sheet::find(file, is_header).ok().flatten()
}

pub fn read(sheet: &Sheet, names: &mut Names, listed: &mut Listed) -> Result<(), InventoryError> {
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
