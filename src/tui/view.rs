//! What the frame needs to know of a screen, and a cursor for those that are lists.

use std::ops::Range;

use anyhow::Result;
use jiff::Timestamp;
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

use super::app::App;
use super::keys::Action;
use crate::model::NodeName;

/// A screen as data: its actions, and how to draw it.
pub struct View {
    /// Its name in the breadcrumb; for the first view of a tab, the tab's too.
    pub name: &'static str,
    /// Groups of actions, since several views share some.
    pub actions: &'static [&'static [Action]],
    pub draw: fn(&mut App, Rect, &mut Buffer),
    pub steer: fn(&mut App, Move),
    /// Runs whenever the view comes to the front.
    pub shown: fn(&mut App) -> Result<()>,
    /// Runs after each new snapshot, while the view is in front.
    pub refreshed: fn(&mut App),
    /// The nodes that the cursor or the marks point at.
    pub nodes: fn(&App) -> Vec<NodeName>,
    /// The cursor of the list that takes clicks.
    pub list: fn(&App) -> Option<Cursor>,
    /// Whether the action of this name is worth a hint just now.
    pub hinted: fn(&App, &str) -> bool,
    pub age: fn(&App) -> Age,
}

/// The age of what a view shows.
pub enum Age {
    /// As old as this latest answer to a poll.
    Polled(Option<Timestamp>),
    /// It is happening now.
    Live,
    /// What made it, as in "judged", and when, if that has been done.
    Of(&'static str, Option<Timestamp>),
}

impl Age {
    pub fn of_fleet(app: &App) -> Self {
        Self::Polled(app.situation.fleet.nodes.iter().filter_map(|it| it.answered).max())
    }
}

impl View {
    /// For `..View::BLANK`.
    pub const BLANK: Self = Self {
        name: "",
        actions: &[],
        draw: |_, _, _| {},
        steer: |_, _| {},
        shown: |_| Ok(()),
        refreshed: |_| {},
        nodes: |_| Vec::new(),
        list: |_| None,
        hinted: |_, _| true,
        age: Age::of_fleet,
    };
}

/// Where a key takes a cursor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Move {
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    First,
    Last,
}

/// A place in a list, and the part of the list that is on screen.
#[derive(Clone, Copy, Debug, Default)]
pub struct Cursor {
    pub at: usize,
    top: usize,
    height: usize,
    /// Where its rows were last drawn.
    pub area: Rect,
}

impl Cursor {
    pub fn row_at(&self, point: Position) -> Option<usize> {
        self.area.contains(point).then(|| self.top + usize::from(point.y - self.area.y))
    }

    pub fn steer(&mut self, step: Move, length: usize) {
        self.at = moved(self.at, step, self.height).min(length.saturating_sub(1));
    }

    /// The rows to draw, scrolled as little as keeps the cursor among them.
    pub fn window(&mut self, length: usize, height: usize) -> Range<usize> {
        self.height = height;
        self.at = self.at.min(length.saturating_sub(1));
        let lowest = (self.at + 1).saturating_sub(height.max(1));
        self.top = self.top.clamp(lowest, self.at).min(length.saturating_sub(height));
        self.top..length.min(self.top + height)
    }
}

/// How far a text without a cursor is scrolled.
#[derive(Clone, Copy, Debug, Default)]
pub struct Scroll {
    top: usize,
    height: usize,
}

impl Scroll {
    pub fn steer(&mut self, step: Move) {
        self.top = moved(self.top, step, self.height);
    }

    pub fn window(&mut self, length: usize, height: usize) -> Range<usize> {
        self.height = height;
        self.top = self.top.min(length.saturating_sub(height));
        self.top..length.min(self.top + height)
    }
}

fn moved(at: usize, step: Move, page: usize) -> usize {
    match step {
        Move::Up => at.saturating_sub(1),
        Move::Down => at.saturating_add(1),
        Move::PageUp => at.saturating_sub(page.max(1)),
        Move::PageDown => at.saturating_add(page.max(1)),
        Move::First => 0,
        Move::Last => usize::MAX,
        Move::Left | Move::Right => at,
    }
}
