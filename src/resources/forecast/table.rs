//! One column of a CSV file, as people and spreadsheets save it.

use crate::model::diagnostic::did_you_mean;
use crate::model::sheet::{self, Row, Sheet};
use crate::model::text::some_of;
use crate::model::{Diagnostic, TextFile};

/// Sums of errors must stay finite.
const LARGEST: f64 = 1e100;
const SUMMARIES: [&str; 8] =
    ["mean", "average", "avg", "median", "min", "max", "minimum", "maximum"];
const MISSING: [&str; 7] = ["", "na", "n/a", "#n/a", "nan", "null", "-"];
/// The headings of a column that says whose value a row has.
const OWNERS: [&str; 7] = ["node", "host", "hostname", "instance", "server", "metric", "series"];

/// Whether a cell has a comma that cannot be parting thousands, as that of `1,200` could.
fn proves_decimal_comma(cell: &str) -> bool {
    cell.trim_end_matches(['%', ' ']).split_once(',').is_some_and(|(whole, rest)| {
        let whole = whole.trim_start_matches('-');
        !rest.contains([',', '.']) && (rest.len() != 3 || whole.len() > 3 || whole.starts_with('0'))
    })
}

/// `1.050` beside `950`, in a file of semicolons, is from a land that parts thousands with points.
fn may_part_thousands(cell: &str) -> bool {
    let is_grouped = |(left, right): (&str, &str)| left.len() == 1 && right.len() == 3;
    !cell.starts_with('0') && cell.split_once('.').is_some_and(is_grouped)
}

fn has_digit(row: &Row) -> bool {
    row.as_slice().contains(|c: char| c.is_ascii_digit())
}

/// How many empty lines the reader passed over to reach a row.
fn empty_lines_before(text: &str, row: &Row) -> usize {
    let start = row.position().map_or(0, |position| position.byte() as usize);
    let end = text.get(..start).map_or(0, |above| above.trim_end_matches(['\r', '\n']).len());
    let gap = text[end..].chars().take_while(|c| matches!(c, '\r' | '\n'));
    gap.filter(|&c| c == '\n').count().saturating_sub(1)
}

/// The values under the heading `name`, in the file's order. A cell without one is `None`.
pub fn column(file: &TextFile, name: &str) -> Result<Vec<Option<f64>>, Diagnostic> {
    let wanted = name.trim().to_lowercase();
    let is_wanted = |cell: &str| cell.to_lowercase() == wanted;
    let sheet = Sheet::find(file, |row| row.iter().any(is_wanted));
    let sheet = sheet.ok_or_else(|| no_column(file, name))?;
    let header = &sheet.header;
    let at = header.iter().position(is_wanted).unwrap_or(0);
    if header.iter().filter(|cell| is_wanted(cell)).count() > 1 {
        let message = format!("two columns are called `{name}`");
        return Err(sheet.error(header, &header[at], &message, "rename one"));
    }
    let is_dated = require_one_series(&sheet, at)?;
    let any = |test: &dyn Fn(&str) -> bool| {
        sheet.body().flatten().any(|row| row.get(at).is_some_and(test))
    };
    let decimal_comma = any(&proves_decimal_comma);
    let points_in_doubt = sheet.separator == b';'
        && any(&|cell| cell.len() == 3 && cell.parse::<u16>().is_ok())
        && !any(&|cell| cell.contains('.') && !may_part_thousands(cell));
    let has_percent = any(&|cell| cell.ends_with('%'));
    // Where rows begin with names, `max` may be one.
    let first = sheet.body().flatten().next().unwrap_or_default();
    let has_names = first.as_slice().starts_with(char::is_alphabetic);
    let value = |row: Row| {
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
        if MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word)) {
            return Ok(None);
        }
        let digits = cell.trim_end_matches(['%', ' ']);
        let digits = match decimal_comma || points_in_doubt {
            true => digits.replace('.', "?").replace(',', "."),
            false => digits.into(),
        };
        let number = digits.parse::<f64>().ok().filter(|number| number.abs() < LARGEST);
        if has_percent && !cell.ends_with('%') && number.is_some_and(|it| it > 0.0 && it < 1.0) {
            let hint = "other rows have a % sign; write all of them with it, or none";
            return Err(sheet.error(&row, cell, "this may be a fraction or a percentage", hint));
        }
        number.map(Some).ok_or_else(|| {
            let hint =
                "write the whole column as in 1234.5, with no unit and no mark for thousands";
            sheet.error(&row, cell, &format!("`{name}` is not a number here"), hint)
        })
    };
    let (mut values, mut filled) = (Vec::new(), 0);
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
        match value(row)? {
            None if is_aside => continue,
            value => values.push(value),
        }
        filled = if is_filled { values.len() } else { filled };
    }
    values.truncate(filled);
    Ok(values)
}

/// The numbers of a date, the year's first, and of a 24-hour time after a date that is written so.
/// There are two readings, as only with points is the day known to come before the month.
fn moments(cell: &str, heading: &str) -> Option<[Vec<u64>; 2]> {
    let parts = cell.split(|c: char| !c.is_ascii_digit()).filter(|part| !part.is_empty());
    let wanted = if cell.ends_with(['M', 'm']) { 3 } else { 6 };
    let numbers: Vec<u64> = parts.take(wanted).map(|it| it.parse().ok()).collect::<Option<_>>()?;
    let is_time = ["time", "timestamp", "epoch"].iter().any(|it| heading.eq_ignore_ascii_case(it));
    match numbers[..] {
        [1900..2200, 1..=12, 1..=31, ..] => Some([numbers.clone(), numbers]),
        [second, ..] if is_time && second >= 1_000_000_000 => Some([vec![second], vec![second]]),
        [a @ 1..=31, b @ 1..=31, year @ 1900..2200, ..] => {
            let has_points = cell.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('.');
            Some([vec![year, b, a], if has_points { vec![year, b, a] } else { vec![year, a, b] }])
        }
        _ => None,
    }
}

/// The rows must be of one node, and the oldest first as far as their dates tell. Says whether they have dates.
fn require_one_series(sheet: &Sheet, values_at: usize) -> Result<bool, Diagnostic> {
    let mut rows = sheet.body().flatten().filter(has_digit);
    let Some(first) = rows.next() else { return Ok(false) };
    let owner = sheet.header.iter().position(|it| OWNERS.contains(&&*it.to_lowercase()));
    // An instance that is a number counts runs.
    let counts = |at: usize| {
        sheet.header[at].eq_ignore_ascii_case("instance")
            && first.get(at).is_some_and(|it| it.parse::<u64>().is_ok())
    };
    let owner = owner.filter(|&at| at != values_at && !counts(at));
    let when = |row: &Row, at: usize| moments(row.get(at)?, sheet.header.get(at)?);
    let dated = (0..first.len()).find(|&at| at != values_at && when(&first, at).is_some());
    // For each reading of the dates, how many more steps go back than on.
    let (mut before, mut back) = (dated.and_then(|at| when(&first, at)), [0; 2]);
    let (mut last, mut undated) = (first.clone(), 0);
    for row in rows {
        let other =
            |&at: &usize| row.get(at).is_some_and(|it| !it.is_empty() && Some(it) != first.get(at));
        if let Some(at) = owner.filter(other) {
            let message = format!("this row is of another {} than the first", &sheet.header[at]);
            return Err(sheet.error(&row, &row[at], &message, "keep the rows of one"));
        }
        match dated.and_then(|at| when(&row, at)) {
            Some(now) => {
                for (back, (before, now)) in back.iter_mut().zip(before.iter().flatten().zip(&now))
                {
                    *back += before.cmp(now) as i64;
                }
                before = Some(now);
            }
            None => undated += 1,
        }
        last = row;
    }
    let is_blank = |at: usize| last.get(at).is_none_or(str::is_empty);
    if undated == 1 && dated == Some(0) && is_blank(0) && !is_blank(values_at) {
        let message = "this last row has no time, so it may sum up the others";
        return Err(sheet.error(&last, &last[values_at], message, "take it out, or give its time"));
    }
    match dated.filter(|_| back.iter().all(|&back| back > 0)) {
        Some(at) => Err(sheet.error(
            &first,
            &first[at],
            "the newest row is first",
            "sort the rows from the oldest",
        )),
        None => Ok(dated.is_some()),
    }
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
