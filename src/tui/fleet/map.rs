//! The heat map: drawing it, and moving about on it.

use ratatui::layout::{Position, Rect};
use ratatui::style::Style;
use ratatui::text::{Line, Span};

use super::layout::{Map, Strip, TALL};
use super::{Band, Metric, NodeFigures, State, Zoom, detail, trends};
use crate::model::text::clipped_among;
use crate::tui::app::App;
use crate::tui::paint::{Page, Row, plain, styled};
use crate::tui::theme::Theme;
use crate::tui::view::Move;

/// What the title and the legend need, however narrow the map is.
const LEAST_WIDTH: usize = 80;
/// The columns and rows that the fleet's chart needs, to stand beside the map.
const CHART: (usize, usize) = (44, 9);
/// Rows that the map leaves for its legend and for the summary.
pub const BELOW: usize = 5;

/// All but labels that a map's layout depends on.
#[derive(PartialEq)]
struct Shape {
    group_by: Option<String>,
    zoom: Zoom,
    digits: usize,
    room: (usize, usize),
}

/// A map with what it was laid out for, and where it was last drawn.
#[derive(Default)]
pub struct Drawn {
    pub map: Map,
    made_for: Option<Shape>,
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
    let digits = if state.metric.is_watts() { 4 } else { 3 };
    let wanted = Some(Shape { group_by: state.group_by.clone(), zoom: state.zoom, digits, room });
    if state.drawn.made_for != wanted {
        state.drawn.map = Map::grouped(
            &app.situation.fleet,
            (state.group_by.as_deref(), state.key_groups()),
            (digits, state.zoom == Zoom::Fit),
            room,
        );
        if Band::Normal.fill(&app.theme).is_some() && !app.cluster.settings.ascii {
            state.drawn.map.enlarge(room);
        }
        state.drawn.made_for = wanted;
    }
}

/// The first strip of the page that the cursor is on.
fn first_shown(state: &State) -> usize {
    let map = &state.drawn.map;
    let (strip, _) = map.places[state.cursor()];
    strip - strip % (map.rows * map.columns)
}

/// Says whether there was room for the fleet's chart beside the map.
pub fn draw(state: &mut State, page: &mut Page) -> bool {
    let map = &state.drawn.map;
    let spare = page.width().saturating_sub(LEAST_WIDTH.max(map.columns * map.column_width()));
    if spare <= CHART.0 || page.rows_left() <= TALL + BELOW {
        draw_map(state, page);
        return false;
    }
    let whole = page.area;
    let chart = detail::page_end(page, spare - 1);
    draw_map(state, page);
    let height = (page.area.y - whole.y).max(CHART.1 as u16);
    page.area = whole;
    page.take(height.into());
    trends::fleet_chart(state, &mut Page::new(Rect { height, ..chart }, page.buffer, page.theme));
    true
}

fn draw_map(state: &mut State, page: &mut Page) {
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
    let ruler = map.ruler().filter(|_| map.height() + BELOW + 3 <= page.rows_left());
    page.rows(ruler.map(|ruler| styled(ruler, theme.faint).into()));
    state.drawn.area = map.draw(page, first, |strip, is_own| match is_own {
        true => strip_row(state, strip, theme),
        false => cap_row(state, strip, theme),
    });
    page.row(legend(state, page.width(), theme));
}

fn legend(state: &State, width: usize, theme: &Theme) -> Row {
    let is_numbered = state.drawn.map.digits > 1 && state.metric != Metric::Health;
    let entry = |(band, means): (Band, String)| {
        // Where cells are numbers or filled, their colour is all that needs a key.
        let is_key_number = is_numbered && band == Band::Alarm && state.coloured.is_some();
        let glyph = Some(band.glyph()).filter(|_| !band.is_level() && !is_key_number);
        match (band.fill(theme), glyph) {
            (Some(fill), None) => vec![plain(" "), styled(format!(" {means} "), fill)],
            (Some(fill), Some(glyph)) => {
                vec![plain(" "), styled(format!(" {glyph} {means} "), fill)]
            }
            (None, None) if is_numbered => vec![styled(format!(" {means}  "), band.style(theme))],
            (None, _) => vec![
                plain(" "),
                styled(band.glyph(), band.style(theme)),
                styled(format!(" {means} "), theme.faint),
            ],
        }
    };
    let is_filtered = state.readings.iter().any(|reading| !reading.admitted);
    let filtered = is_filtered.then(|| styled(" - filtered", theme.faint));
    let bands = match &state.coloured {
        Some(colours) => key_legend(&colours.legend, is_numbered, width),
        None => {
            // The cursor's node may have no such sensor.
            let has_value = state.readings[state.cursor()].value(state.metric).is_some();
            let at = if has_value { state.cursor() } else { state.worst };
            state.metric.legend(state.limit(at, state.metric))
        }
    };
    let rest = [(Band::Unknown, "unknown".to_owned()), (Band::Down, "down".to_owned())];
    bands.into_iter().chain(rest).flat_map(entry).chain(filtered).collect()
}

/// Wide cells show a value's number in the legend.
fn key_legend(classes: &[(Band, String)], is_numbered: bool, width: usize) -> Vec<(Band, String)> {
    let most = (width.saturating_sub(23) / classes.len().max(1)).saturating_sub(5).max(6);
    let values = Vec::from_iter(classes.iter().map(|it| &it.1));
    let entry =
        |(at, (band, value)): (usize, &(Band, String))| match clipped_among(value, &values, most) {
            value if is_numbered => (*band, format!("{}={value}", at + 1)),
            value => (*band, value),
        };
    classes.iter().enumerate().map(entry).collect()
}

/// In three columns, so that watts are set apart in four: 2,140 is `2k1`.
fn short(value: f64) -> String {
    match value.round() as i64 {
        value @ 10_000.. => format!("{}k", value / 1_000),
        value @ 1_000.. => format!("{}k{}", value / 1_000, value / 100 % 10),
        value => value.to_string(),
    }
}

/// The node that speaks for each cell, with all of the cell's nodes.
fn cells<'a>(
    state: &'a State,
    strip: &'a Strip,
) -> impl Iterator<Item = Option<(&'a NodeFigures, &'a [usize])>> {
    (0..state.drawn.map.longest).map(|at| {
        let nodes = strip.cells.get(at)?;
        Some((&state.readings[state.worst(nodes.iter().copied())?], &nodes[..]))
    })
}

fn cell(state: &State, reading: &NodeFigures, nodes: &[usize], theme: &Theme) -> Span<'static> {
    let (Map { digits, cell_width, .. }, band) = (&state.drawn.map, reading.band);
    let is_marked = nodes.iter().any(|node| state.marked.contains(node));
    let fill = band.fill(theme).filter(|_| reading.admitted);
    // Until it is moved, the cursor is on the worst node, and must not hide that node's alarm.
    let is_spared = state.cursor.is_none() && band == Band::Alarm && fill.is_some();
    let is_cursor = nodes.contains(&state.cursor()) && !is_spared;
    let mut style = match fill {
        // The terminal's own colours stand out among all fills, where a fill reversed would not.
        Some(_) if is_cursor => Style::new().bold(),
        _ if reading.admitted => band.cell(theme),
        _ => theme.faint,
    };
    let has_number = *digits > 1 && reading.admitted && state.metric != Metric::Health;
    let text = match (reading.value(state.metric).filter(|_| has_number), fill) {
        // Without colour, a number alone would show neither an alarm nor a doubt.
        (Some(value @ 10.0..99.5), _) if !band.is_level() => format!("{}{value:.0}", band.glyph()),
        (Some(value), _) => short(value),
        _ if !reading.admitted => "-".to_owned(),
        (None, Some(_)) if band.is_level() && is_cursor => "+".to_owned(),
        (None, Some(_)) if band.is_level() && is_marked => "*".to_owned(),
        (None, Some(fill)) if band.is_level() => {
            // The glyph is there for whoever copies the screen as text.
            style = Style { fg: fill.bg, bg: fill.bg, ..Style::new() };
            band.glyph().to_owned()
        }
        (None, _) => band.glyph().to_owned(),
    };
    if is_marked {
        style = style.patch(theme.marked);
    }
    if is_cursor {
        style = style.patch(theme.cursor);
    }
    Span::styled(format!("{:cell_width$}", format!("{text:>digits$}")), style)
}

/// The upper part of tall cells. It stops short of the rack above.
fn cap_row(state: &State, strip: &Strip, theme: &Theme) -> Row {
    let map = &state.drawn.map;
    let caps = cells(state, strip).map(|cell| {
        match cell.filter(|(it, _)| it.admitted && it.band.fill(theme).is_some()) {
            Some((it, _)) => Span::styled("▆".repeat(map.cell_width), it.band.area(theme)),
            None => Span::raw(" ".repeat(map.cell_width)),
        }
    });
    [Span::raw(" ".repeat(map.cells_offset()))].into_iter().chain(caps).collect()
}

fn strip_row(state: &State, strip: &Strip, theme: &Theme) -> Row {
    let (map, cursor) = (&state.drawn.map, state.cursor());
    let here = strip.cells.iter().any(|cell| cell.contains(&cursor));
    let label = format!("{}{} ", if here { ">" } else { " " }, map.label(strip));
    let mut row = Line::from(styled(label, if here { theme.title } else { theme.faint }));
    row.extend(cells(state, strip).map(|own| match own {
        Some((reading, nodes)) => cell(state, reading, nodes, theme),
        None => Span::raw(" ".repeat(map.cell_width)),
    }));
    if map.digits == 1 && !matches!(state.metric, Metric::Key | Metric::Health) {
        let all = strip.cells.iter().flatten().map(|&node| &state.readings[node]);
        let values = all.filter(|it| it.admitted).filter_map(|it| it.value(state.metric));
        row.extend(values.reduce(f64::max).map(|most| plain(format!("{:>4}", short(most)))));
    }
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
    let (x, y) = (usize::from(point.x - area.x), usize::from(point.y - area.y) / map.cell_height);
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
