//! The one reader of tables, for hosts, organizations and forecasts. It takes any usual separator,
//! a title above the header, and numbers in any usual notation.

mod number;

use std::ops::Range;

use csv::{ReaderBuilder, StringRecord, Trim};

use super::{Diagnostic, TextFile};
pub use number::{Notation, TwoReadings};

const SEPARATORS: [u8; 4] = *b",;\t|";
/// How many rows a title and notes may take above the header.
const PREAMBLE: usize = 50;
/// A row or a cell takes many times its size in memory.
const ROW_LIMIT: usize = 5_000_000;
const LINE_LIMIT_MB: usize = 4;
const MISSING: [&str; 7] = ["", "na", "n/a", "#n/a", "nan", "null", "-"];
const TOTALS: [&str; 4] = ["total", "totals", "grand total", "sum"];

/// Its cells are trimmed.
pub type SheetRow = StringRecord;

/// A table whose separator and header have been found.
pub struct Sheet<'a> {
    pub file: &'a TextFile,
    pub separator: u8,
    pub header: SheetRow,
    /// How many rows the header and what is above it take.
    above: usize,
}

fn rows(text: &str, separator: u8) -> impl Iterator<Item = SheetRow> {
    let mut builder = ReaderBuilder::new();
    builder.delimiter(separator).has_headers(false).flexible(true).trim(Trim::All);
    // Reading text from memory into rows of any length cannot fail.
    builder.from_reader(text.as_bytes()).into_records().flatten()
}

fn check_size(file: &TextFile) -> Result<(), Diagnostic> {
    let bytes = file.text.as_bytes();
    let ends = memchr::memchr2_iter(b'\n', b'\r', bytes).chain([bytes.len()]);
    let (mut start, mut rows) = (0, 0);
    for end in ends {
        // The two characters that end a line on Windows count once.
        let is_half = start == end && (end == bytes.len() || bytes[..=end].ends_with(b"\r\n"));
        rows += usize::from(!is_half);
        if end - start > LINE_LIMIT_MB << 20 || rows > ROW_LIMIT {
            let message =
                format!("a table may have at most {ROW_LIMIT} lines, of {LINE_LIMIT_MB} MB each");
            return Err(file.error(start..start, &message, "keep the part that is needed"));
        }
        start = end + 1;
    }
    Ok(())
}

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether a row that begins so sums up the others.
pub fn is_total(label: &str) -> bool {
    TOTALS.contains(&&*label.trim_end_matches(':').replace('_', " ").to_lowercase())
}

/// What is most likely the header of a file in which none was found.
pub fn first_row(file: &TextFile) -> SheetRow {
    let firsts = SEPARATORS.into_iter().filter_map(|separator| rows(&file.text, separator).next());
    firsts.max_by_key(SheetRow::len).unwrap_or_default()
}

impl<'a> Sheet<'a> {
    pub fn find(
        file: &'a TextFile,
        is_header: impl Fn(&SheetRow) -> bool,
    ) -> Result<Option<Self>, Diagnostic> {
        check_size(file)?;
        Ok(SEPARATORS.into_iter().find_map(|separator| {
            let mut top = rows(&file.text, separator).take(PREAMBLE).zip(1..);
            let (header, above) = top.find(|(row, _)| is_header(row))?;
            Some(Self { file, separator, header, above })
        }))
    }

    /// Where points part thousands, commas mark decimals, and so do not part the columns.
    pub fn notation(&self) -> Notation {
        let mut notation = Notation::default();
        notation.trusts_points = self.separator == b',';
        notation
    }

    /// The rows below the header. A quote that is never closed would swallow those after it.
    pub fn body(&self) -> impl Iterator<Item = Result<SheetRow, Diagnostic>> {
        let mut rows = rows(&self.file.text, self.separator).skip(self.above).peekable();
        std::iter::from_fn(move || {
            let row = rows.next()?;
            let end = rows.peek().map_or(self.file.text.len(), |next| self.span(next).start);
            let quotes =
                || self.file.text[self.span(&row).start.min(end)..end].matches('"').count();
            Some(match row.as_slice().contains('\n') && quotes() % 2 == 1 {
                true => Err(self.error(&row, "\"", "this quote is not closed", "close it")),
                false => Ok(row),
            })
        })
    }

    /// From the row's first character on.
    pub fn span(&self, row: &SheetRow) -> Range<usize> {
        let (text, start) = (&self.file.text, row.position().map_or(0, |it| it.byte() as usize));
        text.len() - text.get(start..).unwrap_or("").trim_start().len()..text.len()
    }

    pub fn error(&self, row: &SheetRow, cell: &str, message: &str, hint: &str) -> Diagnostic {
        let span = self.span(row);
        let start = span.start + self.file.text[span].find(cell).unwrap_or(0);
        self.file.error(start..start + cell.len(), message, hint)
    }
}
