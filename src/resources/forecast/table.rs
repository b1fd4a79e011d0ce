//! One column of a CSV file, as people and spreadsheets save it.

use super::times::RowOrder;
use crate::model::diagnostic::did_you_mean;
use crate::model::sheet::{self, Notation, Sheet, SheetRow, TwoReadings};
use crate::model::text::some_of;
use crate::model::{Diagnostic, TextFile};

/// Sums of errors must stay finite.
const LARGEST: f64 = 1e100;
const SUMMARIES: [&str; 8] =
    ["mean", "average", "avg", "median", "min", "max", "minimum", "maximum"];
/// The headings of a column that says whose value a row has.
const OWNERS: [&str; 7] = ["node", "host", "hostname", "instance", "server", "metric", "series"];

fn digits(cell: &str) -> &str {
    cell.trim_end_matches(['%', ' ', '\u{a0}', '\u{202f}'])
}

/// How a column's numbers are written, and whether some have a % sign.
fn notation(sheet: &Sheet, at: usize) -> (Notation, bool) {
    let (mut notation, mut has_percent, mut largest) = (sheet.notation(), false, [0.0_f64; 2]);
    for row in sheet.body().flatten() {
        let cell = row.get(at).unwrap_or_default();
        notation.learn(digits(cell));
        has_percent |= cell.ends_with('%');
        let largest = &mut largest[usize::from(cell.contains('.'))];
        *largest = largest.max(digits(cell).parse().unwrap_or(0.0));
    }
    // Measurements have fractions, so `1.050` is in doubt only beside the likes of `950`.
    let [whole, with_point] = largest;
    notation.trusts_points |= whole < (10.0 * with_point).max(100.0);
    (notation, has_percent)
}

fn has_digit(row: &SheetRow) -> bool {
    row.as_slice().contains(|c: char| c.is_ascii_digit())
}

/// How many empty lines the reader passed over to reach a row.
fn empty_lines_before(text: &str, row: &SheetRow) -> usize {
    let start = row.position().map_or(0, |position| position.byte() as usize);
    let end = text.get(..start).map_or(0, |above| above.trim_end_matches(['\r', '\n']).len());
    let gap = text[end..].chars().take_while(|c| matches!(c, '\r' | '\n'));
    gap.filter(|&c| c == '\n').count().saturating_sub(1)
}

/// A value and a time for each row, in the file's order. A cell without one is `None`.
#[derive(Debug)]
pub struct TimedColumn {
    pub values: Vec<Option<f64>>,
    pub seconds: Vec<Option<f64>>,
}

/// What stands under the heading `name`.
pub fn column(file: &TextFile, name: &str) -> Result<TimedColumn, Diagnostic> {
    let wanted = name.trim().to_lowercase();
    let is_wanted = |cell: &str| cell.to_lowercase() == wanted;
    let sheet = Sheet::find(file, |row| row.iter().any(is_wanted))?;
    let sheet = sheet.ok_or_else(|| no_column(file, name))?;
    let header = &sheet.header;
    let at = header.iter().position(is_wanted).unwrap_or(0);
    if header.iter().filter(|cell| is_wanted(cell)).count() > 1 {
        let message = format!("two columns are called `{name}`");
        return Err(sheet.error(header, &header[at], &message, "rename one"));
    }
    let order = require_one_series(&sheet, at)?;
    let is_dated = order.as_ref().is_some_and(|order| !order.is_count);
    let (notation, has_percent) = notation(&sheet, at);
    // Where rows begin with names, `max` may be one.
    let first = sheet.body().flatten().next().unwrap_or_default();
    let has_names = first.as_slice().starts_with(char::is_alphabetic);
    let value = |row: SheetRow| {
        if let Some(extra) = row.iter().skip(header.len()).find(|cell| !cell.is_empty()) {
            let hint = "write decimals with a point, and quote cells that hold the separator";
            return Err(sheet.error(&row, extra, "this row has more cells than the header", hint));
        }
        let label = row.iter().find(|cell| !cell.is_empty()).unwrap_or_default();
        let is_label = |word: &&str| label.trim_end_matches(':').eq_ignore_ascii_case(word);
        if label.starts_with(char::is_alphabetic)
            && (sheet::is_total(label) || !has_names && SUMMARIES.iter().any(is_label))
        {
            return Err(sheet.error(&row, label, "this row sums up the others", "take it out"));
        }
        let cell = row.get(at).unwrap_or_default();
        if sheet::is_missing(cell) {
            return Ok(None);
        }
        let number = notation
            .read(digits(cell))
            .map_err(|two| sheet.error(&row, cell, &two.to_string(), TwoReadings::HINT))?
            .filter(|number| number.abs() < LARGEST);
        if has_percent && !cell.ends_with('%') && number.is_some_and(|it| it > 0.0 && it < 1.0) {
            let hint = "other rows have a % sign; write all of them with it, or none";
            return Err(sheet.error(&row, cell, "this may be a fraction or a percentage", hint));
        }
        number.map(Some).ok_or_else(|| {
            let hint = "write it as in 1234.5, with no unit";
            sheet.error(&row, cell, &format!("`{name}` is not a number here"), hint)
        })
    };
    let (mut values, mut seconds, mut filled) = (Vec::new(), Vec::new(), 0);
    for row in sheet.body() {
        let row = row?;
        // In a table of one column, an empty line is an empty cell.
        if header.len() == 1 {
            values.resize(values.len() + empty_lines_before(&file.text, &row), None);
        }
        let is_filled = row.iter().any(|cell| !cell.is_empty());
        // A line of spaces is no step, nor is a row of units above the first date.
        let is_bare = row.len() == 1 && !row.as_slice().contains(char::is_alphanumeric);
        let is_units = is_dated && values.is_empty() && !has_digit(&row);
        let is_aside = header.len() > 1 && (is_bare || is_units);
        let time = order.as_ref().and_then(|order| order.seconds(&row));
        match value(row)? {
            None if is_aside => continue,
            value => values.push(value),
        }
        seconds.resize(values.len() - 1, None);
        seconds.push(time);
        filled = if is_filled { values.len() } else { filled };
    }
    values.truncate(filled);
    seconds.truncate(filled);
    Ok(TimedColumn { values, seconds })
}

/// The rows must be of one node, and the oldest first as far as their dates tell.
fn require_one_series<'a>(
    sheet: &'a Sheet,
    values_at: usize,
) -> Result<Option<RowOrder<'a>>, Diagnostic> {
    let mut rows = sheet.body().flatten().filter(has_digit);
    let Some(first) = rows.next() else { return Ok(None) };
    let owner = sheet.header.iter().position(|it| OWNERS.contains(&&*it.to_lowercase()));
    // An instance that is a number counts runs.
    let counts = |at: usize| {
        sheet.header[at].eq_ignore_ascii_case("instance")
            && first.get(at).is_some_and(|it| it.parse::<u64>().is_ok())
    };
    let owner = owner.filter(|&at| at != values_at && !counts(at));
    let mut order = RowOrder::of(&sheet.header, &first, values_at);
    let dated = order.as_ref().map(|order| order.column);
    let (mut last, mut undated) = (first.clone(), 0);
    for row in rows {
        let other =
            |&at: &usize| row.get(at).is_some_and(|it| !it.is_empty() && Some(it) != first.get(at));
        if let Some(at) = owner.filter(other) {
            let message = format!("this row is of another {} than the first", &sheet.header[at]);
            return Err(sheet.error(&row, &row[at], &message, "keep the rows of one"));
        }
        if order.as_mut().is_some_and(|order| !order.see(&row)) {
            undated += 1;
        }
        last = row;
    }
    let is_blank = |at: usize| last.get(at).is_none_or(str::is_empty);
    if undated == 1 && dated == Some(0) && is_blank(0) && !is_blank(values_at) {
        let message = "this last row has no time, so it may sum up the others";
        return Err(sheet.error(&last, &last[values_at], message, "take it out, or give its time"));
    }
    if let Some((order, (row, message))) = order.as_ref().and_then(|it| Some((it, it.fault()?))) {
        return Err(sheet.error(row, &row[order.column], message, "sort the rows from the oldest"));
    }
    Ok(order)
}

fn no_column(file: &TextFile, name: &str) -> Diagnostic {
    let header = sheet::first_row(file);
    if header.is_empty() {
        return file.error(0..0, "this file is empty", "it needs a header and a row for each step");
    }
    let hint = did_you_mean(name, &header).unwrap_or_else(|| {
        format!("name a heading with --column; the first row has {}", some_of(&header, 8))
    });
    file.error(0..0, &format!("there is no column `{name}`"), &hint)
}
