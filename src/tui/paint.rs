//! Putting text on the screen. All of it is made inert here, whoever wrote it.

use ratatui::buffer::Buffer;
use ratatui::layout::Rect;
use ratatui::style::Style;
use ratatui::text::{Line, Span};
use ratatui::widgets::Widget;
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use super::theme::Theme;
use super::view::{Cursor, Scroll};
use crate::model::text::inert;

/// One line of a screen, with its styles.
pub type Row = Line<'static>;

pub fn styled(text: impl AsRef<str>, style: Style) -> Span<'static> {
    Span::styled(inert(text.as_ref()).into_owned(), style)
}

pub fn plain(text: impl AsRef<str>) -> Span<'static> {
    styled(text, Style::new())
}

/// Exactly `width` columns: padded, or cut with a mark.
pub fn fit(text: &str, width: usize) -> String {
    let mut text = inert(text).into_owned();
    if text.width() > width {
        let mut used = 0;
        text = text
            .chars()
            .take_while(|c| {
                used += c.width().unwrap_or(0);
                used < width
            })
            .collect();
        text.extend((width > 0).then_some('…'));
    }
    let padding = width.saturating_sub(text.width());
    format!("{text}{:padding$}", "")
}

/// Breaks a text into lines of at most `width` columns. Continuations line up after their
/// line's indent, or after a label that two spaces set off.
pub fn wrap(text: &str, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    for line in text.lines().map(inert) {
        let margin = line.len() - line.trim_start().len();
        let label =
            line[margin..].find("  ").map(|at| line.len() - line[margin + at..].trim_start().len());
        let indent = " ".repeat(label.filter(|&end| end <= 22).unwrap_or(margin).min(width / 2));
        let options = textwrap::Options::new(width.max(1)).subsequent_indent(&indent);
        lines.extend(
            textwrap::wrap(&line, options.word_splitter(textwrap::WordSplitter::NoHyphenation))
                .into_iter()
                .map(String::from),
        );
    }
    lines
}

/// Wrapped text, with the lines of a diff in colour.
pub fn prose(text: &str, width: usize, theme: &Theme) -> Vec<Row> {
    let row = |line: String| {
        let style = match line.trim_start().get(..2) {
            Some("- ") => theme.warning,
            Some("+ ") => theme.good,
            _ => Style::new(),
        };
        styled(format!(" {line}"), style).into()
    };
    wrap(text, width.saturating_sub(2)).into_iter().map(row).collect()
}

/// Writes rows from the top of an area down, and drops those that do not fit.
pub struct Page<'a> {
    /// What is still free.
    pub area: Rect,
    pub buffer: &'a mut Buffer,
    pub theme: &'a Theme,
}

impl<'a> Page<'a> {
    pub fn new(area: Rect, buffer: &'a mut Buffer, theme: &'a Theme) -> Self {
        Self { area, buffer, theme }
    }

    pub fn width(&self) -> usize {
        self.area.width.into()
    }

    pub fn rows_left(&self) -> usize {
        self.area.height.into()
    }

    /// Hands over the next rows, for the caller to fill.
    pub fn take(&mut self, rows: usize) -> Rect {
        let height = rows.min(self.rows_left()) as u16;
        let taken = Rect { height, ..self.area };
        self.area =
            Rect { y: self.area.y + height, height: self.area.height - height, ..self.area };
        taken
    }

    pub fn row(&mut self, row: impl Into<Row>) {
        let area = self.take(1);
        self.put(&row.into(), area);
    }

    /// A job's number or a name that is cut off must not pass for whole.
    fn put(&mut self, row: &Row, line: Rect) {
        row.render(line, self.buffer);
        let width = usize::from(line.width);
        if !line.is_empty() && row.width() > width && row.to_string().trim_end().width() > width {
            self.buffer.cell_mut((line.right() - 1, line.y)).map(|cell| cell.set_char('…'));
        }
    }

    pub fn rows(&mut self, rows: impl IntoIterator<Item = Row>) {
        rows.into_iter().take(self.rows_left()).for_each(|row| self.row(row));
    }

    /// As many rows as fit and, if that is not all, the key that shows the rest.
    pub fn beginning(&mut self, mut rows: Vec<Row>, key: &str) {
        if rows.len() > self.rows_left() {
            rows.truncate(self.rows_left().saturating_sub(1));
            rows.push(styled(format!(" … {key} shows it all"), self.theme.faint).into());
        }
        self.rows(rows);
    }

    pub fn text(&mut self, text: &str) {
        self.rows(prose(text, self.width(), self.theme));
    }

    pub fn rule(&mut self, title: &str) {
        self.row(rule(title, self.width(), self.theme));
    }

    /// `height` rows of a list, with a bar on the cursor's.
    pub fn list(
        &mut self,
        cursor: &mut Cursor,
        length: usize,
        height: usize,
        mut row: impl FnMut(usize) -> Row,
    ) {
        let area = self.take(height);
        let window = cursor.window(length, area.height.into());
        cursor.area = Rect { height: window.len() as u16, ..area };
        for (at, line) in window.zip(area.rows()) {
            let mut row = row(at);
            row.spans.insert(0, plain(if at == cursor.at { ">" } else { " " }));
            if at == cursor.at {
                // One even bar reads better than each colour reversed.
                row.spans.iter_mut().for_each(|span| span.style = Style::new());
                row.style = self.theme.cursor;
            }
            self.put(&row, line);
        }
    }

    /// Fills the page with rows, saying so when there are more below.
    pub fn scrolled(&mut self, scroll: &mut Scroll, rows: &[Row]) {
        let height = self.rows_left().saturating_sub(usize::from(rows.len() > self.rows_left()));
        let window = scroll.window(rows.len(), height);
        let below = rows.len() - window.end;
        self.rows(rows[window].iter().cloned());
        if below > 0 {
            self.row(styled(format!(" … {below} more below"), self.theme.faint));
        }
    }
}

pub fn rule(title: &str, width: usize, theme: &Theme) -> Row {
    let title =
        if title.is_empty() { plain("") } else { styled(format!(" {title} "), theme.title) };
    let rest = "─".repeat(width.saturating_sub(1 + title.width()));
    Line::from(vec![styled("─", theme.faint), title, styled(rest, theme.faint)])
}

/// A table whose columns are as wide as their contents. Short of room, the widest give way first.
pub struct Table<const N: usize> {
    header: [&'static str; N],
    wanted: [usize; N],
    widths: [usize; N],
    /// For the columns, without the gaps between them.
    room: usize,
}

impl<const N: usize> Table<N> {
    pub fn new<'a>(
        header: [&'static str; N],
        rows: impl IntoIterator<Item = &'a [String; N]>,
        room: usize,
    ) -> Self {
        let room = room.saturating_sub(2 * (N - 1));
        let mut wanted = header.map(UnicodeWidthStr::width);
        for row in rows {
            wanted
                .iter_mut()
                .zip(row)
                .for_each(|(width, cell)| *width = cell.width().max(*width).min(room));
        }
        Self { header, wanted, widths: share(wanted, room, N), room }
    }

    /// Leaves columns out, and gives their room to the others.
    pub fn without(mut self, columns: &[usize]) -> Self {
        columns.iter().for_each(|&column| self.wanted[column] = 0);
        self.room += 2 * columns.len();
        self.favouring(N)
    }

    /// Lets one column be twice as wide as the others before it gives way.
    pub fn favouring(self, column: usize) -> Self {
        Self { widths: share(self.wanted, self.room, column), ..self }
    }

    pub fn width(&self, column: usize) -> usize {
        self.widths[column]
    }

    /// Indented as the rows of [`Page::list`] are.
    pub fn header(&self, theme: &Theme) -> Row {
        styled(format!(" {}", self.line(&self.header)), theme.faint).into()
    }

    pub fn line(&self, cells: &[impl AsRef<str>; N]) -> String {
        let cells = cells.iter().zip(self.widths).filter(|(_, width)| *width > 0);
        Vec::from_iter(cells.map(|(cell, width)| fit(cell.as_ref(), width))).join("  ")
    }
}

fn share<const N: usize>(mut widths: [usize; N], room: usize, favoured: usize) -> [usize; N] {
    for _ in room..widths.iter().sum() {
        if let Some(widest) =
            (0..N).max_by_key(|&at| widths[at] * if at == favoured { 1 } else { 2 })
        {
            widths[widest] -= 1;
        }
    }
    widths
}

/// Replaces all that is not ASCII, for terminals and fonts that lack it.
pub fn to_ascii(buffer: &mut Buffer) {
    let mut is_before_line = false;
    for cell in buffer.content.iter_mut().rev() {
        let is_box = std::mem::replace(&mut is_before_line, cell.symbol() == "─");
        let Some(symbol) = cell.symbol().chars().next().filter(|_| !cell.symbol().is_ascii())
        else {
            continue;
        };
        cell.set_char(match symbol {
            '▁' | '▂' => '_',
            '▃' | '▄' | '▅' => 'o',
            '▆' | '▇' | '█' => '#',
            '░' | '·' | '\u{2801}'..='\u{28ff}' => ':',
            '─' | '┄' => '-',
            '│' | '┤' | '├' => '|',
            // In a tree, a plus marks what is folded.
            '└' if !is_box => '`',
            '┌' | '┐' | '└' | '┘' | '±' => '+',
            '…' => '~',
            '°' | '\u{2800}' => ' ',
            other if other.is_ascii() => other,
            _ => '?',
        });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wide_and_combining_characters_align() {
        assert_eq!(fit("物理学", 4), "物… ");
        assert_eq!(fit("e\u{301}x", 4), "e\u{301}x  ");
    }

    proptest::proptest! {
        #[test]
        fn fitted_text_has_its_width_and_no_controls(text in "[a-z 物\u{301}\x1b\n\t]{0,20}", width in 0..12usize) {
            let fitted = fit(&text, width);
            proptest::prop_assert_eq!(fitted.width(), width);
            proptest::prop_assert!(!fitted.contains(char::is_control));
        }
    }
}
