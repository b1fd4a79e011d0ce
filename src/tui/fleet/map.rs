//! The heat map: drawing it, and moving about on it.

use ratatui::layout::{Position, Rect};
use ratatui::text::{Line, Span};

use super::layout::{Map, Strip};
use super::reading::USUAL_LIMIT;
use super::{Band, State, Zoom};
use crate::model::text::clipped;
use crate::tui::app::App;
use crate::tui::paint::{Page, Row, plain, styled};
use crate::tui::theme::Theme;
use crate::tui::view::Move;

/// Rows that the map leaves for its legend and for the summary.
pub const BELOW: usize = 5;

/// A map with what it was laid out for, and where it was last drawn.
#[derive(Default)]
pub struct Drawn {
    pub map: Map,
    made_for: Option<(Option<String>, Zoom, (usize, usize))>,
    area: Rect,
}

impl Drawn {
    /// For when labels have changed.
    pub fn forget(&mut self) {
        self.made_for = None;
    }
}

pub fn lay_out(app: &mut App, room: (usize, usize)) {
    let state = &mut app.fleet;
    let wanted = Some((state.group_by.clone(), state.zoom, room));
    if state.drawn.made_for != wanted {
        state.drawn.map = Map::grouped(
            &app.situation.fleet,
            (state.group_by.as_deref(), state.key_groups()),
            state.zoom == Zoom::Fit,
            room,
        );
        state.drawn.made_for = wanted;
    }
}

/// The first strip of the page that the cursor is on.
fn first_shown(state: &State) -> usize {
    let map = &state.drawn.map;
    let (strip, _) = map.places[state.cursor()];
    strip - strip % (map.rows * map.columns)
}

pub fn draw(state: &mut State, page: &mut Page) {
    let (first, map) = (first_shown(state), &state.drawn.map);
    let mut title = state.metric_title().to_owned();
    title.extend(state.group_by.as_ref().map(|label| format!(", by {label}")));
    if let Some(merged) = &map.merged {
        title = format!("a cell is the {merged}: {title}");
    }
    let each_page = map.rows * map.columns;
    if map.strips.len() > each_page {
        title += &format!(
            "; page {} of {}",
            first / each_page + 1,
            map.strips.len().div_ceil(each_page)
        );
    }
    page.rule(&title);
    let theme = page.theme;
    // It gives way to racks, and to an incident's evidence.
    let ruler = map.ruler().filter(|_| map.rows + BELOW + 3 <= page.rows_left());
    page.rows(ruler.map(|ruler| styled(ruler, theme.faint).into()));
    state.drawn.area = map.draw(page, first, |strip| strip_row(state, strip, theme));

    let limit = state.readings[state.cursor()].limit.unwrap_or(USUAL_LIMIT);
    let entry = |(band, means): (Band, String)| {
        // Where cells are numbers, their colour is all that needs a key.
        let has_glyph = matches!(band, Band::Unknown | Band::Down)
            || band == Band::Alarm && state.coloured.is_none();
        match map.cell_width > 1 && !has_glyph {
            true => vec![styled(format!(" {means}  "), band.style(theme))],
            false => vec![
                plain(" "),
                styled(band.glyph(), band.style(theme)),
                styled(format!(" {means}  "), theme.faint),
            ],
        }
    };
    let is_filtered = state.readings.iter().any(|reading| !reading.admitted);
    let filtered = is_filtered.then(|| styled(" - filtered", theme.faint));
    let legend = match &state.coloured {
        Some(colours) => key_legend(&colours.legend, map.cell_width > 1, page.width()),
        None => state.metric.legend(limit),
    };
    let rest = [(Band::Unknown, "unknown".to_owned()), (Band::Down, "down".to_owned())];
    page.row(legend.into_iter().chain(rest).flat_map(entry).chain(filtered).collect::<Row>());
}

/// Wide cells show a value's number in the legend.
fn key_legend(classes: &[(Band, String)], is_numbered: bool, width: usize) -> Vec<(Band, String)> {
    let most = (width.saturating_sub(21) / classes.len().max(1)).saturating_sub(5).max(6);
    let entry = |(at, (band, value)): (usize, &(Band, String))| match clipped(value, most) {
        value if is_numbered => (*band, format!("{}={value}", at + 1)),
        value => (*band, value),
    };
    classes.iter().enumerate().map(entry).collect()
}

fn strip_row(state: &State, strip: &Strip, theme: &Theme) -> Row {
    let (map, cursor) = (&state.drawn.map, state.cursor());
    let here = strip.cells.iter().any(|cell| cell.contains(&cursor));
    let label = format!("{}{} ", if here { ">" } else { " " }, map.label(strip));
    let mut row = Line::from(styled(label, if here { theme.title } else { theme.faint }));
    for cell in (0..map.longest).map(|at| strip.cells.get(at).map_or(&[][..], Vec::as_slice)) {
        let Some(worst) = state.worst(cell.iter().copied()) else {
            row.push_span(" ".repeat(map.cell_width));
            continue;
        };
        let reading = &state.readings[worst];
        let mut style = if reading.admitted { reading.band.style(theme) } else { theme.faint };
        if cell.iter().any(|node| state.marked.contains(node)) {
            style = style.patch(theme.marked);
        }
        if cell.contains(&cursor) {
            style = style.patch(theme.cursor);
        }
        let glyph = if reading.admitted { reading.band.glyph() } else { "-" };
        row.push_span(match reading.value(state.metric).filter(|_| reading.admitted) {
            _ if map.cell_width == 1 => Span::styled(glyph, style),
            // Without colour, a number alone would not show an alarm.
            Some(value @ 10.0..99.5) if reading.band == Band::Alarm => {
                Span::styled(format!("{glyph}{value:.0}"), style)
            }
            Some(value) => Span::styled(format!("{:>3}", value.round() as i64), style),
            None => Span::styled(format!("{glyph:>3}"), style),
        });
    }
    let admitted = strip
        .cells
        .iter()
        .flatten()
        .map(|&node| &state.readings[node])
        .filter(|reading| reading.admitted);
    let greatest = admitted.filter_map(|reading| reading.value(state.metric)).reduce(f64::max);
    row.extend(
        greatest
            .filter(|_| map.cell_width == 1 && state.coloured.is_none())
            .map(|value| plain(format!("{:>4}", value.round() as i64))),
    );
    row
}

pub fn steer(state: &mut State, step: Move) {
    let map = &state.drawn.map;
    let Some(&(strip, cell)) = map.places.get(state.cursor()) else { return };
    let (last, page) = (map.strips.len() - 1, map.rows * map.columns);
    let filled = |strip: usize| {
        (0..map.strips[strip].cells.len())
            .filter(move |&at| !map.strips[strip].cells[at].is_empty())
    };
    let (strip, wanted) = match step {
        Move::Up => (strip.saturating_sub(1), cell),
        Move::Down => (last.min(strip + 1), cell),
        Move::PageUp => (strip.saturating_sub(page), cell),
        Move::PageDown => (last.min(strip + page), cell),
        Move::First => (0, 0),
        Move::Last => (last, map.longest),
        Move::Left => match filled(strip).rfind(|&at| at < cell) {
            None if strip >= map.rows => (strip - map.rows, map.longest),
            found => (strip, found.unwrap_or(cell)),
        },
        Move::Right => match filled(strip).find(|&at| at > cell) {
            None if strip + map.rows <= last => (strip + map.rows, 0),
            found => (strip, found.unwrap_or(cell)),
        },
    };
    let nearest = filled(strip).min_by_key(|at| at.abs_diff(wanted));
    state.cursor = nearest.and_then(|at| state.worst(map.strips[strip].cells[at].iter().copied()));
}

pub fn node_at(state: &State, point: Position) -> Option<usize> {
    let Drawn { map, area, .. } = &state.drawn;
    if !area.contains(point) {
        return None;
    }
    let (x, y) = (usize::from(point.x - area.x), usize::from(point.y - area.y));
    let column = Some(x / map.column_width()).filter(|column| *column < map.columns)?;
    let cell = (x % map.column_width()).checked_sub(map.cells_offset())? / map.cell_width;
    let strip = map.strips.get(first_shown(state) + column * map.rows + y)?;
    state.worst(strip.cells.get(cell)?.iter().copied())
}

/// The nodes of the strip that the cursor is on.
pub fn strip_nodes(state: &State) -> Vec<usize> {
    let map = &state.drawn.map;
    map.places
        .get(state.cursor())
        .map(|&(strip, _)| map.strips[strip].cells.concat())
        .unwrap_or_default()
}
