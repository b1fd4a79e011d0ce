//! Values over time: a chart with the band that it is forecast to stay in, a filled one, and
//! sparklines. In each, a missed reading is a gap.

use jiff::{SignedDuration, Timestamp};
use ratatui::style::{Color, Style};
use ratatui::text::{Line, Span};

use super::paint::{Page, plain, styled};
use crate::model::text::age;
use crate::resources::forecast::Series;

const EIGHTHS: [&str; 9] = [" ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█"];
const AXIS: usize = 7;
/// One column in this many lies in the future.
const AHEAD: usize = 7;
const FEWEST_ROWS: usize = 12;
const BAND_MARGIN: f64 = 5.0;

/// The greatest value in each of `columns` equal spans that end at `now`.
///
/// Where readings are further apart than a column is wide, each stands until the next is due;
/// a longer silence, or a reading of `None`, leaves a gap.
pub fn columns(
    points: &[(Timestamp, Option<f64>)],
    now: Timestamp,
    seconds: i64,
    columns: usize,
) -> Vec<Option<f64>> {
    // Edges are fixed in time, so that the chart moves by whole columns and sends little.
    let each = seconds as f64 / columns as f64;
    let column = |second: i64| {
        (second as f64 / each) as i64 - (now.as_second() as f64 / each) as i64 + columns as i64 - 1
    };
    let gap = |at: usize| Some(points.get(at + 1)?.0.as_second() - points.get(at)?.0.as_second());
    let mut values: Vec<Option<f64>> = vec![None; columns];
    for (at, &(time, value)) in points.iter().enumerate() {
        let Some(value) = value else { continue };
        let usual =
            [at.checked_sub(1).and_then(gap), gap(at + 1)].into_iter().flatten().max().unwrap_or(0);
        let stands = gap(at).filter(|gap| *gap <= 2 * usual).unwrap_or(0);
        let first = column(time.as_second());
        for at in first.max(0)..column(time.as_second() + stands).max(first + 1).min(columns as i64)
        {
            values[at as usize] = Some(values[at as usize].map_or(value, |other| other.max(value)));
        }
    }
    values
}

/// The low, likeliest and high value of the next columns, if the chart is long and fresh enough.
fn forecast(values: &[Option<f64>], seconds: i64, columns: usize) -> Option<Vec<[f64; 3]>> {
    values.iter().rev().take(3).flatten().next()?;
    let step = SignedDuration::from_secs(seconds).checked_div(values.len() as i32);
    let ahead = Series::new(values.to_vec(), step).ahead(&Vec::from_iter(1..=columns));
    ahead
        .iter()
        .map(|it| it.band.as_ref().map(|band| [*band.start(), it.value, *band.end()]))
        .collect()
}

/// Takes up to `height` rows of the page, the time axis among them. A dotted line marks `usual`.
pub fn draw(
    page: &mut Page,
    height: usize,
    points: &[(Timestamp, Option<f64>)],
    (now, seconds): (Timestamp, i64),
    usual: Option<f64>,
    style: impl Fn(f64) -> Style,
) {
    let (rows, width) =
        (height.saturating_sub(1).max(1), page.width().saturating_sub(AXIS + 1).max(1));
    let narrowed = columns(points, now, seconds, width - width / AHEAD);
    let (values, band) = match forecast(&narrowed, seconds, width / AHEAD) {
        Some(band) => (narrowed, band),
        None => (columns(points, now, seconds, width), Vec::new()),
    };
    let width = values.len();
    let known = || values.iter().flatten().copied();
    let (Some(least), Some(most)) = (known().reduce(f64::min), known().reduce(f64::max)) else {
        return page.text("No readings in this time.");
    };
    // A wide band is cut off, and not left to flatten the readings.
    let highest = band.iter().map(|it| it[2]).fold(most, f64::max).min(most + BAND_MARGIN);
    let (least, most) = (least.min(usual.unwrap_or(least)), highest.max(usual.unwrap_or(most)));
    let bottom = ((least - 1.0) / 5.0).floor() * 5.0;
    let step = ((most - bottom) / rows as f64).ceil().max(1.0);
    // Spare rows go under the line: above it the axis would show heat that never was.
    let rows = rows.min((((most - bottom) / step).ceil() as usize).max(FEWEST_ROWS));
    let bottom = bottom.min(most.ceil() + step - step * rows as f64);
    // Rows below zero would show counts and shares that cannot be.
    for row in (0..rows).rev().filter(|row| least < 0.0 || bottom + step * (row + 1) as f64 >= 0.0)
    {
        let floor = bottom + step * row as f64;
        let mut line = Line::from(styled(format!("{:>5.0} ┤", floor + step), page.theme.faint));
        let is_usual = usual.is_some_and(|usual| floor < usual && usual <= floor + step);
        // A column reaches down to the lower of its neighbours, so that the line is unbroken.
        let foot = |at: usize| {
            let around = &values[at.saturating_sub(1)..width.min(at + 2)];
            around.iter().flatten().copied().fold(f64::INFINITY, f64::min)
        };
        line.extend(values.iter().enumerate().map(|(at, value)| match value {
            Some(value) if *value > floor && foot(at) <= floor + step => Span::styled(
                EIGHTHS[((value - floor) / step * 8.0).clamp(1.0, 8.0) as usize],
                style(*value),
            ),
            _ if is_usual => styled("┄", page.theme.faint),
            _ => plain(" "),
        }));
        line.extend(band.iter().map(|&[low, likeliest, high]| match floor + step {
            top if floor < likeliest && likeliest <= top => styled("─", style(likeliest)),
            top if floor < high && low <= top => styled("░", page.theme.faint),
            _ => plain(" "),
        }));
        page.row(line);
    }
    let ahead = if band.is_empty() { "" } else { " forecast" };
    page.row(styled(time_axis(seconds, width) + ahead, page.theme.faint));
}

fn time_axis(seconds: i64, width: usize) -> String {
    let (start, middle) = (format!("-{}", age(seconds)), format!("-{}", age(seconds / 2)));
    let (half, rest) = (width / 2, (width - width / 2).saturating_sub(3));
    format!("{:AXIS$}{start:half$}{middle:rest$}now", "")
}

/// Evenly spaced values, stretched to a width or narrowed to their peaks.
fn resampled(values: &[Option<f64>], width: usize) -> Vec<Option<f64>> {
    let start = |column: usize| column * values.len() / width;
    let peak = |column: usize| {
        let own = values.get(start(column)..start(column + 1).max(start(column) + 1))?;
        own.iter().flatten().copied().reduce(f64::max)
    };
    (0..width).map(peak).collect()
}

/// A value that is known always leaves a mark, so that only a gap is blank.
fn bar(share: f64) -> &'static str {
    EIGHTHS[(share * 8.0).ceil().clamp(1.0, 8.0) as usize]
}

pub fn sparkline(
    values: &[Option<f64>],
    width: usize,
    (low, high): (f64, f64),
    style: impl Fn(f64) -> Style,
) -> Vec<Span<'static>> {
    let span = |value: Option<f64>| match value {
        Some(value) => Span::styled(bar((value - low) / (high - low).max(1.0)), style(value)),
        None => Span::raw(" "),
    };
    resampled(values, width).into_iter().map(span).collect()
}

/// Evenly spaced values that end now, with the style of each level.
type Layer<'a> = (&'a [Option<f64>], &'a dyn Fn(f64) -> Style);

/// Fills the page with one series as an area, and another as a dotted line over it.
pub fn area(page: &mut Page, seconds: i64, (filled, fill): Layer, (dotted, ink): Layer) {
    let (rows, width) =
        (page.rows_left().saturating_sub(1).max(1), page.width().saturating_sub(AXIS + 1).max(1));
    if filled.iter().all(Option::is_none) {
        return page.text(&format!("No readings in the last {}.", age(seconds)));
    }
    let (filled, dotted) = (resampled(filled, width), resampled(dotted, width));
    let known = || filled.iter().chain(&dotted).flatten().copied();
    let (least, most) = (known().fold(f64::MAX, f64::min), known().fold(f64::MIN, f64::max));
    // Round ends, so that the scale seldom moves.
    let unit = if most > 200.0 { 100.0 } else { 10.0 };
    let bottom = ((least / unit).floor() - 1.0).max((least / unit).floor().min(0.0)) * unit;
    let top = ((most / unit).ceil() * unit).max(bottom + 2.0 * unit);
    let step = (top - bottom) / rows as f64;
    let row_of = |value: f64| (((value - bottom) / step).ceil() as usize).clamp(1, rows) - 1;
    for row in (0..rows).rev() {
        let floor = bottom + step * row as f64;
        let label = match row {
            _ if row + 1 == rows => format!("{top:.0}"),
            0 => format!("{bottom:.0}"),
            _ if row == rows / 2 => format!("{:.0}", floor + step / 2.0),
            _ => String::new(),
        };
        let mut line = Line::from(styled(format!("{label:>5} ┤"), page.theme.faint));
        line.extend(filled.iter().zip(&dotted).map(|(value, dot)| {
            let value = value.filter(|it| row_of(*it) >= row);
            let style = value.map(|it| fill(it.min(floor + step / 2.0)));
            match (value.zip(style), dot.filter(|it| row_of(*it) == row)) {
                (Some((value, style)), Some(_)) if row_of(value) > row => {
                    Span::styled("┄", Style { fg: Some(Color::Reset), bg: style.fg, ..style })
                }
                (Some((value, style)), _) => Span::styled(bar((value - floor) / step), style),
                (None, Some(dot)) => Span::styled("┄", ink(dot)),
                (None, None) => Span::raw(" "),
            }
        }));
        page.row(line);
    }
    page.row(styled(time_axis(seconds, width), page.theme.faint));
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chart(points: &[(i64, Option<f64>)]) -> Vec<Option<f64>> {
        let at = |second| Timestamp::from_second(1_000 + second).unwrap();
        let points: Vec<_> = points.iter().map(|&(second, value)| (at(second), value)).collect();
        columns(&points, at(79), 80, 8)
    }

    #[test]
    fn a_column_shows_its_peak_and_a_silence_is_a_gap() {
        let shown = chart(&[
            (0, Some(1.0)),
            (5, Some(9.0)),
            (10, Some(2.0)),
            (70, Some(3.0)),
            (75, Some(3.0)),
        ]);
        assert_eq!(shown, [Some(9.0), Some(2.0), None, None, None, None, None, Some(3.0)]);
    }

    #[test]
    fn a_sparkline_marks_the_lowest_value_and_leaves_a_gap_blank() {
        let values = [Some(-5.0), Some(0.0), None, None, Some(10.0), Some(50.0), None, Some(900.0)];
        let line = |width| Line::from(sparkline(&values, width, (0.0, 100.0), |_| Style::new()));
        assert_eq!(line(8).to_string(), "▁▁  ▁▄ █");
        assert_eq!(line(4).to_string(), "▁ ▄█");
    }

    #[test]
    fn a_band_needs_a_past_that_reaches_the_present() {
        let steady: Vec<_> = (0..30).map(|at| Some(60.0 + f64::from(at % 7))).collect();
        let band = forecast(&steady, 60, 4).unwrap();
        assert!(band.len() == 4 && band.iter().all(|it| it.is_sorted() && it[0] < it[2]));
        assert_eq!(forecast(&steady[..3], 60, 4), None);
        assert_eq!(forecast(&[steady, vec![None; 3]].concat(), 60, 4), None);
    }

    #[test]
    fn the_axis_takes_in_the_peers_and_not_the_whole_of_a_wide_band() {
        let at = |second: i64| Timestamp::from_second(1_000 + second).unwrap();
        let points: Vec<_> =
            (0..600).map(|s| (at(s), Some(if s / 30 % 2 == 0 { 60.0 } else { 94.0 }))).collect();
        let mut buffer = ratatui::buffer::Buffer::empty(ratatui::layout::Rect::new(0, 0, 80, 21));
        let theme = crate::tui::theme::Theme::default();
        let mut page = Page::new(buffer.area, &mut buffer, &theme);
        draw(&mut page, 21, &points, (at(599), 600), Some(45.0), |_| Style::new());
        let row = |y| (0..80).map(|x| buffer[(x, y)].symbol()).collect::<String>();
        let level = |y| row(y)[..5].trim().parse::<f64>().unwrap();
        assert!((0..21).any(|y| row(y).contains("forecast")) && level(0) <= 102.0, "{buffer:?}");
        let usual = (0..20).find(|&y| row(y).contains('┄')).unwrap();
        assert!((45.0..48.0).contains(&level(usual)), "{buffer:?}");
    }

    #[test]
    fn sparse_readings_stand_until_the_next_but_an_outage_does_not() {
        let shown = chart(&[(0, Some(1.0)), (20, Some(2.0)), (40, None), (60, Some(3.0))]);
        assert_eq!(
            shown,
            [Some(1.0), Some(1.0), Some(2.0), Some(2.0), None, None, Some(3.0), None]
        );
    }
}
