//! A Gantt chart with a cursor on one bar, which stays in sight at any zoom.

use ratatui::style::Style;
use ratatui::text::Line;
use unicode_width::UnicodeWidthStr;

use crate::model::NodeName;
use crate::model::text::inert;
use crate::schedule::chart::{Bar, BarKind, Chart, tick};
use crate::schedule::duration;
use crate::tui::paint::{Page, Row, fit, plain, styled};
use crate::tui::theme::Theme;
use crate::tui::view::{Cursor, Move};

const MOST_ZOOM: i32 = 16;
/// A name cut shorter than this tells no task from another.
const LEAST_LABEL: usize = 10;
/// The fewest columns between the axis's labels.
const TICK_COLUMNS: f64 = 9.0;

/// A chart, and the part of it that is in view.
#[derive(Default)]
pub struct Gantt {
    pub chart: Chart,
    lane: Cursor,
    bar: usize,
    /// Doublings.
    zoom: i32,
    /// The time at the left edge.
    left: f64,
}

/// The fill tells marks apart where there is no colour.
fn look(mark: BarKind, theme: &Theme) -> (&'static str, Style) {
    match mark {
        BarKind::Planned => ("░", theme.cool),
        BarKind::Duplicate => ("+", theme.faint),
        BarKind::Critical => ("█", theme.warning),
        BarKind::Running => (">", theme.key),
        BarKind::Done => ("█", theme.good),
        BarKind::Failed => ("x", theme.danger),
    }
}

/// The time at the left edge, the seconds in a column, and the columns.
#[derive(Clone, Copy)]
pub struct Scale(pub f64, pub f64, pub usize);

/// One lane. Where bars share a column, the chosen one shows, then a critical one.
pub fn lane(
    bars: &[Bar],
    chosen: Option<usize>,
    Scale(left, step, width): Scale,
    theme: &Theme,
) -> Row {
    let weight = |at: usize| {
        (Some(at) == chosen, matches!(bars[at].mark, BarKind::Critical | BarKind::Failed))
    };
    let mut owners = vec![None; width];
    let is_in_sight = |bar: &Bar| bar.finish >= left && bar.start <= left + step * width as f64;
    for (at, bar) in bars.iter().enumerate().filter(|(_, bar)| width > 0 && is_in_sight(bar)) {
        let column = |time: f64| ((time - left) / step).round() as usize;
        let first = column(bar.start).min(width - 1);
        for owner in &mut owners[first..column(bar.finish).clamp(first + 1, width)] {
            if owner.is_none_or(|other| weight(other) <= weight(at)) {
                *owner = Some(at);
            }
        }
    }
    let spans = owners.chunk_by(|a, b| a == b).map(|run| {
        let Some(at) = run[0] else { return plain(" ".repeat(run.len())) };
        let (fill, style) = look(bars[at].mark, theme);
        let label = format!("[{}", inert(&bars[at].label));
        let label = match run.len() - 1 {
            room if room >= label.width() => label,
            room @ LEAST_LABEL.. => fit(&label, room),
            room => "[".repeat(room.min(1)),
        };
        let text = format!("{label}{}", fill.repeat(run.len().saturating_sub(label.width())));
        styled(text, if Some(at) == chosen { theme.cursor } else { style })
    });
    Line::from_iter(spans)
}

impl Gantt {
    pub fn new(chart: Chart) -> Self {
        Self { chart, ..Self::default() }
    }

    fn bars(&self) -> &[Bar] {
        self.chart.lanes.get(self.lane.at).map_or(&[], |(_, bars)| bars)
    }

    pub fn node(&self) -> Option<NodeName> {
        self.chart.lanes.get(self.lane.at)?.0.split(' ').next()?.parse().ok()
    }

    pub fn zoom(&mut self, by: i32) {
        self.zoom = (self.zoom + by).clamp(0, MOST_ZOOM);
    }

    pub fn steer(&mut self, step: Move) {
        let last = self.bars().len().saturating_sub(1);
        self.bar = match step {
            Move::Left => self.bar.saturating_sub(1),
            Move::Right => last.min(self.bar + 1),
            Move::First => 0,
            Move::Last => last,
            _ => {
                let time = self.bars().get(self.bar).map_or(self.left, |bar| bar.start);
                self.lane.steer(step, self.chart.lanes.len());
                self.bars().partition_point(|bar| bar.start <= time).saturating_sub(1)
            }
        };
    }

    /// Goes round the critical and the failed bars, by start.
    pub fn next_notable(&mut self) {
        let mut notable = Vec::new();
        for (lane, (_, bars)) in self.chart.lanes.iter().enumerate() {
            let own = bars
                .iter()
                .enumerate()
                .filter(|(_, bar)| matches!(bar.mark, BarKind::Critical | BarKind::Failed));
            notable.extend(own.map(|(at, bar)| (bar.start, (lane, at))));
        }
        notable.sort_by(|a, b| a.0.total_cmp(&b.0));
        let here = notable.iter().position(|(_, place)| *place == (self.lane.at, self.bar));
        if let Some(&(_, place)) = notable.get(here.map_or(0, |at| (at + 1) % notable.len())) {
            (self.lane.at, self.bar) = place;
        }
    }

    /// The chosen bar, in words.
    pub fn caption(&self) -> String {
        let Some(Bar { label, start, finish, detail, .. }) = self.bars().get(self.bar) else {
            return String::new();
        };
        let text = format!("{label}, {} to {}, {detail}", duration(*start), duration(*finish));
        text.trim_end_matches(", ").to_owned()
    }

    /// Takes at most `height` rows: a title, the axis, the lanes and a legend.
    pub fn draw(&mut self, page: &mut Page, title: &str, height: usize) {
        let (theme, span) = (page.theme, self.chart.span());
        let margin =
            self.chart.lanes.iter().map(|(name, _)| name.width()).max().unwrap_or(0).min(16);
        let width = page.width().saturating_sub(margin + 3).max(1);
        let shown = span / 2f64.powi(self.zoom);
        let step = shown / width as f64;
        self.bar = self.bar.min(self.bars().len().saturating_sub(1));
        let start = self.bars().get(self.bar).map_or(self.left, |bar| bar.start);
        if !(self.left..self.left + 0.8 * shown).contains(&start) {
            self.left = start - 0.3 * shown;
        }
        self.left = self.left.min(span - shown).max(0.0);
        page.rule(&format!("{title}   1 column = {}", duration(step)));

        let (every, mut axis) = (tick(step * TICK_COLUMNS), String::new());
        for nth in 0..width {
            let time = ((self.left / every).ceil() + nth as f64) * every;
            let column = ((time - self.left) / step).round() as usize;
            let label = match time as u32 {
                // Minutes further on make minutes here.
                whole @ 1..100 if every >= 1.0 && self.left + shown >= 100.0 => {
                    format!("│{}m{:02}s", whole / 60, whole % 60)
                }
                _ => format!("│{}", duration(time)),
            };
            if column.saturating_add(label.width()) <= width {
                axis = format!("{axis:column$}{label}");
            }
        }
        page.row(styled(format!(" {:margin$} {axis}", ""), theme.faint));
        let window = self.lane.window(self.chart.lanes.len(), height.saturating_sub(3).max(1));
        let hidden = self.chart.lanes.len() - window.len();
        for at in window {
            let ((name, bars), is_chosen) = (&self.chart.lanes[at], at == self.lane.at);
            let mut row =
                lane(bars, is_chosen.then_some(self.bar), Scale(self.left, step, width), theme);
            row.spans.insert(
                0,
                plain(format!("{}{} ", if is_chosen { ">" } else { " " }, fit(name, margin))),
            );
            page.row(row);
        }
        let legend = self.chart.marks().into_iter().map(|mark| {
            let (fill, style) = look(mark, theme);
            styled(format!(" {fill} {}  ", mark.word()), style)
        });
        let more = (hidden > 0).then(|| styled(format!(" … {hidden} more rows"), theme.faint));
        page.row(Line::from_iter(legend.chain(more)));
    }
}
