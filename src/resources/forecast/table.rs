//! One column of a CSV file, as people and spreadsheets save it.

use csv::{ReaderBuilder, StringRecord, Trim};

use crate::model::diagnostic::did_you_mean;
use crate::model::{Diagnostic, TextFile};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows a title and notes may take above the header.
const PREAMBLE: usize = 20;
/// Sums of errors must stay finite.
const LARGEST: f64 = 1e100;
const TOTALS: [&str; 5] = ["total", "grand total", "sum", "mean", "average"];
const MISSING: [&str; 7] = ["", "na", "n/a", "#n/a", "nan", "null", "-"];

fn rows(text: &str, separator: u8) -> impl Iterator<Item = StringRecord> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    // Reading text from memory into rows of any length cannot fail.
    builder.from_reader(text.as_bytes()).into_records().flatten()
}

/// Whether a cell has a comma that cannot be parting thousands, as that of `1,200` could.
fn proves_decimal_comma(cell: &str) -> bool {
    cell.trim_end_matches(['%', ' ']).split_once(',').is_some_and(|(whole, rest)| {
        let whole = whole.trim_start_matches('-');
        !rest.contains([',', '.']) && (rest.len() != 3 || whole.len() > 3 || whole.starts_with('0'))
    })
}

/// How many empty lines the reader passed over to reach a row.
fn empty_lines_before(text: &str, row: &StringRecord) -> usize {
    let start = row.position().map_or(0, |position| position.byte() as usize);
    let end = text.get(..start).map_or(0, |above| above.trim_end_matches(['\r', '\n']).len());
    let gap = text[end..].chars().take_while(|c| matches!(c, '\r' | '\n'));
    gap.filter(|&c| c == '\n').count().saturating_sub(1)
}

/// The values under the heading `name`, in the file's order. A cell without one is `None`.
pub fn column(file: &TextFile, name: &str) -> Result<Vec<Option<f64>>, Diagnostic> {
    let wanted = name.trim().to_lowercase();
    let is_wanted = |cell: &str| cell.to_lowercase() == wanted;
    let header = SEPARATORS.into_iter().find_map(|separator| {
        let mut top = rows(&file.text, separator).take(PREAMBLE).enumerate();
        top.find_map(|(nth, row)| Some((separator, nth, row.iter().position(is_wanted)?, row)))
    });
    let (separator, nth, at, header) = header.ok_or_else(|| no_column(file, name))?;
    let mistake = |row: &StringRecord, cell: &str, message: &str, hint: &str| {
        let start = row.position().map_or(0, |position| position.byte() as usize);
        let start = start + file.text.get(start..).and_then(|rest| rest.find(cell)).unwrap_or(0);
        file.error(start..start + cell.len(), message, hint)
    };
    if header.iter().filter(|cell| is_wanted(cell)).count() > 1 {
        let message = format!("two columns are called `{name}`");
        return Err(mistake(&header, &header[at], &message, "rename one"));
    }
    let body = || rows(&file.text, separator).skip(nth + 1);
    let decimal_comma = body().any(|row| row.get(at).is_some_and(proves_decimal_comma));
    let value = |row: StringRecord| {
        if let Some(extra) = row.iter().skip(header.len()).find(|cell| !cell.is_empty()) {
            let hint = "write decimals with a point, and quote cells that hold the separator";
            return Err(mistake(&row, extra, "this row has more cells than the header", hint));
        }
        let label = row.iter().find(|cell| !cell.is_empty()).unwrap_or_default();
        if TOTALS.iter().any(|word| label.trim_end_matches(':').eq_ignore_ascii_case(word)) {
            return Err(mistake(&row, label, "this row sums up the others", "take it out"));
        }
        let cell = row.get(at).unwrap_or_default();
        if MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word)) {
            return Ok(None);
        }
        let digits = cell.trim_end_matches(['%', ' ']);
        let digits =
            if decimal_comma { digits.replace('.', "?").replace(',', ".") } else { digits.into() };
        let number = digits.parse::<f64>().ok().filter(|number| number.abs() < LARGEST);
        number.map(Some).ok_or_else(|| {
            let hint = "write the whole column as in 1234.5, with no mark for thousands";
            mistake(&row, cell, &format!("`{name}` is not a number here"), hint)
        })
    };
    let (mut values, mut filled) = (Vec::new(), 0);
    for row in body() {
        // In a table of one column, an empty line is an empty cell.
        if header.len() == 1 {
            values.resize(values.len() + empty_lines_before(&file.text, &row), None);
        }
        let is_filled = row.iter().any(|cell| !cell.is_empty());
        values.push(value(row)?);
        filled = if is_filled { values.len() } else { filled };
    }
    values.truncate(filled);
    Ok(values)
}

fn no_column(file: &TextFile, name: &str) -> Diagnostic {
    let firsts = SEPARATORS.into_iter().filter_map(|separator| rows(&file.text, separator).next());
    let header = firsts.max_by_key(StringRecord::len).unwrap_or_default();
    let hint = did_you_mean(name, &header)
        .unwrap_or("begin the file with a header, and name the column with --column".into());
    file.error(0..0, &format!("there is no column `{name}`"), &hint)
}
