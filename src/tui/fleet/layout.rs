//! Where each node goes on the heat map. It depends on names, labels and room alone, so cells
//! never move when data arrives.

use std::collections::{BTreeSet, HashMap};

use unicode_width::UnicodeWidthStr;

use ratatui::layout::Rect;
use ratatui::text::Span;
use ratatui::widgets::Widget;

use crate::model::Fleet;
use crate::model::name::natural_order;
use crate::model::text::clipped_in;
use crate::tui::paint::{Page, Row, fit, styled};

/// A group up to this size is one strip, as a rack is; a larger one is cut into several.
const LONGEST_STRIP: usize = 64;
const CUT_TO: usize = 40;
/// Few enough nodes to show each one's number, this many to a strip.
const SMALL_FLEET: (usize, usize) = (160, 16);
/// With this many rows for it, a map has some to spare.
pub const TALL: usize = 24;

/// One rack or other group, as a row of cells.
#[derive(Clone, Debug)]
pub struct Strip {
    pub label: String,
    /// The nodes of each cell, by their place in the fleet. An empty slot has none.
    pub cells: Vec<Vec<usize>>,
}

/// The strips, packed into the room that the screen has.
#[derive(Debug, Default)]
pub struct Map {
    /// Down each column, then across.
    pub strips: Vec<Strip>,
    pub label_width: usize,
    /// Those of all the strips, in order.
    labels: Vec<String>,
    pub cell_width: usize,
    /// The columns of a cell that its number takes. The rest follow as a margin.
    pub digits: usize,
    pub cell_height: usize,
    pub longest: usize,
    pub columns: usize,
    pub rows: usize,
    /// What a cell stands for, when not one node.
    pub merged: Option<String>,
    /// The slots in a cell, if every strip is a rack in the order of its slots.
    slots: Option<usize>,
    /// The strip and cell of each node.
    pub places: Vec<(usize, usize)>,
}

/// One strip for each value of a label or, without one, for each stem of the names. Also says
/// whether each is a rack in the order of its slots.
fn strips(fleet: &Fleet, label: Option<&str>, values: Option<&[String]>) -> (Vec<Strip>, bool) {
    let mut groups: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, node) in fleet.nodes.iter().enumerate() {
        let stem = || {
            node.name
                .split('.')
                .next()
                .unwrap_or_default()
                .trim_end_matches(|c: char| c.is_ascii_digit())
        };
        let labelled = || label.map_or_else(stem, |label| node.label(label).unwrap_or("-"));
        groups.entry(values.map_or_else(labelled, |values| &values[at])).or_default().push(at);
    }
    // Names that share no stems would make a strip each.
    if label.is_none() && groups.len() > 4.max(fleet.nodes.len() / 4) {
        groups = HashMap::from([("", (0..fleet.nodes.len()).collect())]);
    }
    let mut groups: Vec<_> = groups.into_iter().collect();
    groups.sort_by(|a, b| natural_order(a.0, b.0));
    let small = label.is_none() && fleet.nodes.len() <= SMALL_FLEET.0;
    let (mut strips, mut by_slot) = (Vec::new(), true);
    for (name, nodes) in groups {
        if let Some(cells) = in_slots(fleet, &nodes).filter(|_| label == Some("rack")) {
            strips.push(Strip { label: name.to_owned(), cells });
            continue;
        }
        by_slot = false;
        let length = match nodes.len() {
            _ if small => SMALL_FLEET.1,
            ..=LONGEST_STRIP => LONGEST_STRIP,
            _ => CUT_TO,
        };
        strips.extend(nodes.chunks(length).map(|nodes| Strip {
            label: if label.is_some() {
                name.to_owned()
            } else {
                fleet.nodes[nodes[0]].name.to_string()
            },
            cells: nodes.iter().map(|&at| vec![at]).collect(),
        }));
    }
    (strips, by_slot)
}

/// A rack's nodes by slot, gaps and all, so that one hot position shows as a column.
fn in_slots(fleet: &Fleet, nodes: &[usize]) -> Option<Vec<Vec<usize>>> {
    let mut cells: Vec<Vec<usize>> = Vec::new();
    for &at in nodes {
        let slot: usize = fleet.nodes[at]
            .label("slot")?
            .parse()
            .ok()
            .filter(|slot| (1..=LONGEST_STRIP).contains(slot))?;
        cells.resize(cells.len().max(slot), Vec::new());
        cells[slot - 1].push(at);
    }
    // Where nodes share a slot, some could never be reached by the cursor.
    cells.iter().all(|cell| cell.len() <= 1).then_some(cells)
}

/// What a map is grouped by until the user says otherwise.
pub fn usual_label(fleet: &Fleet) -> Option<&'static str> {
    fleet.nodes.iter().any(|node| node.label("rack").is_some()).then_some("rack")
}

/// The whole fleet by rack, for screens that only show it. It is laid out again if its room changes.
#[derive(Default)]
pub struct Overview(Option<((usize, usize), Map)>);

impl Overview {
    pub fn fitted(&mut self, fleet: &Fleet, room: (usize, usize)) -> &Map {
        self.0.take_if(|(made_for, _)| *made_for != room);
        let new = || (room, Map::new(fleet, usual_label(fleet), true, room));
        &self.0.get_or_insert_with(new).1
    }
}

impl Map {
    /// Draws a page of strips, from the `first` on, and says where. `row` is told whether it is
    /// asked for the strip's own line, or for one above it that makes its cells taller.
    pub fn draw(&self, page: &mut Page, first: usize, row: impl Fn(&Strip, bool) -> Row) -> Rect {
        let (area, width) = (page.take(self.height()), self.column_width());
        for (nth, strip) in
            self.strips.iter().skip(first).take(self.rows * self.columns).enumerate()
        {
            for part in 0..self.cell_height {
                let (x, y) = (nth / self.rows * width, nth % self.rows * self.cell_height + part);
                let line = Rect::new(area.x + x as u16, area.y + y as u16, width as u16, 1);
                row(strip, part + 1 == self.cell_height)
                    .render(line.intersection(area), page.buffer);
            }
        }
        area
    }

    /// Draws the first page, given how to show the nodes of a cell.
    pub fn draw_cells(&self, page: &mut Page, cell: impl Fn(&[usize]) -> Span<'static>) {
        let faint = page.theme.faint;
        self.draw(page, 0, |strip, _| {
            let label = styled(format!(" {} ", self.label(strip)), faint);
            [label].into_iter().chain(strip.cells.iter().map(|nodes| cell(nodes))).collect()
        });
    }

    /// The most detailed map that fits, merging neighbours if `merge` allows. One that does not fit has pages.
    pub fn new(fleet: &Fleet, label: Option<&str>, merge: bool, room: (usize, usize)) -> Self {
        Self::grouped(fleet, (label, None), (3, merge), room)
    }

    /// As `new`. With `values`, one for each node, the label is the key that they are of. A
    /// cell with a number is `digits` wide.
    pub fn grouped(
        fleet: &Fleet,
        (label, values): (Option<&str>, Option<&[String]>),
        (digits, merge): (usize, bool),
        (width, height): (usize, usize),
    ) -> Self {
        let (strips, by_slot) = strips(fleet, label, values);
        let shaped = |cell_width: usize, each: usize| {
            let merged = strips.iter().map(|strip| Strip {
                label: strip.label.clone(),
                cells: strip.cells.chunks(each).map(<[_]>::concat).collect(),
            });
            let meaning = (each > 1).then(|| format!("worst of {each} nodes"));
            let slots = by_slot.then_some(each);
            Self { slots, ..Self::arrange(merged.collect(), cell_width, meaning, (width, height)) }
        };
        let shapes = [(digits, 1), (1, 1), (1, 2), (1, 4), (1, 8)]
            .into_iter()
            .filter(|&(_, each)| merge || each == 1);
        let fitting = shapes
            .map(|(cell_width, each)| shaped(cell_width, each))
            .find(|map| map.column_width() <= width && map.strips.len() <= map.rows * map.columns);
        let mut map = fitting.unwrap_or_else(|| {
            if !merge {
                return shaped(1, 1);
            }
            let whole = strips.chunks(CUT_TO.min(width / 2).max(1)).map(|strips| Strip {
                label: format!("{}-{}", strips[0].label, strips[strips.len() - 1].label),
                cells: strips.iter().map(|strip| strip.cells.concat()).collect(),
            });
            let meaning = format!("worst of a {}", label.unwrap_or("strip"));
            Self::arrange(whole.collect(), 1, Some(meaning), (width, height))
        });
        map.places = vec![(0, 0); fleet.nodes.len()];
        for (row, strip) in map.strips.iter().enumerate() {
            for (column, cell) in strip.cells.iter().enumerate() {
                cell.iter().for_each(|&node| map.places[node] = (row, column));
            }
        }
        map
    }

    fn arrange(
        strips: Vec<Strip>,
        cell_width: usize,
        merged: Option<String>,
        (width, height): (usize, usize),
    ) -> Self {
        let label_width = strips
            .iter()
            .map(|strip| strip.label.width())
            .max()
            .unwrap_or(0)
            .min((width / 6).max(12));
        let longest = strips.iter().map(|strip| strip.cells.len()).max().unwrap_or(0);
        let labels = Vec::from_iter(BTreeSet::from_iter(strips.iter().map(|it| it.label.clone())));
        let mut map =
            Self { strips, labels, label_width, cell_width, longest, merged, ..Self::default() };
        (map.digits, map.cell_height) = (cell_width, 1);
        // A few strips read best in one column, if it is tall enough for them.
        let wanted = map.strips.len().div_ceil(height.clamp(1, 8)).max(1);
        map.columns = (width / map.column_width()).clamp(1, wanted);
        map.rows = map.strips.len().div_ceil(map.columns).min(height).max(1);
        map
    }

    /// Gives filled cells with numbers more of a large terminal, so that they show from afar.
    pub fn enlarge(&mut self, (width, height): (usize, usize)) {
        if self.digits > 1 && height >= TALL {
            self.cell_height = if 2 * self.rows <= height * 2 / 5 { 2 } else { 1 };
            let widened = self.columns * (self.column_width() + self.longest);
            self.cell_width += usize::from(widened <= width * 2 / 3);
        }
    }

    pub fn height(&self) -> usize {
        self.rows * self.cell_height
    }

    pub fn label(&self, strip: &Strip) -> String {
        fit(&clipped_in(&strip.label, &self.labels, self.label_width.max(4)), self.label_width)
    }

    /// The numbers of the slots, to stand over each column of strips.
    pub fn ruler(&self) -> Option<String> {
        let (each, mut ruler) = (self.slots?, String::new());
        let every = if self.cell_width > 1 { 1 } else { 10 / each.min(2) };
        for cell in (0..self.longest).step_by(every) {
            let column = self.cells_offset() + cell * self.cell_width;
            ruler = format!("{ruler:column$}{:>1$}", cell * each + 1, self.digits);
        }
        if ruler.starts_with("     ") {
            ruler.replace_range(..4, "slot");
        }
        let columns = self.strips.len().div_ceil(self.rows).min(self.columns);
        Some(fit(&ruler, self.column_width()).repeat(columns))
    }

    /// A label, the cells, and the strip's greatest value.
    pub fn column_width(&self) -> usize {
        self.cells_offset() + self.longest * self.cell_width + 4
    }

    pub fn cells_offset(&self) -> usize {
        self.label_width + 2
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use super::*;
    use crate::demo::DemoRoom;
    use crate::model::Node;

    fn fleet(size: usize) -> Fleet {
        let nodes = DemoRoom::new(size)
            .unwrap()
            .hosts()
            .iter()
            .map(|host| Arc::new(Node::new(host)))
            .collect();
        Fleet { nodes, ..Fleet::default() }
    }

    #[test]
    fn large_fleets_fit_a_small_terminal_with_every_node_in_one_cell() {
        for (size, meaning) in
            [(240, None), (2_000, Some("worst of 4 nodes")), (10_000, Some("worst of a rack"))]
        {
            let map = Map::new(&fleet(size), Some("rack"), true, (80, 14));
            assert_eq!(map.merged.as_deref(), meaning);
            assert!(
                map.strips.len() <= map.rows * map.columns
                    && map.columns * map.column_width() <= 80
            );
            let mut nodes: Vec<_> =
                map.strips.iter().flat_map(|strip| strip.cells.concat()).collect();
            nodes.sort_unstable();
            assert!(nodes.into_iter().eq(0..size));
        }
    }

    #[test]
    fn a_low_terminal_takes_more_columns_before_it_merges_whole_racks() {
        let map = Map::new(&fleet(240), Some("rack"), true, (60, 5));
        assert_eq!((map.columns, map.merged.as_deref()), (2, Some("worst of 2 nodes")));
    }

    #[test]
    fn the_ruler_names_the_first_slot_of_the_cell_below() {
        let (fleet, numbers) = (fleet(2_000), regex::Regex::new(r"\d+").unwrap());
        for room in [(80, 14), (120, 30), (200, 40), (400, 60)] {
            let map = Map::new(&fleet, Some("rack"), true, room);
            let ruler = map.ruler().unwrap();
            let first = &ruler[map.cells_offset()..map.column_width()];
            for number in numbers.find_iter(first) {
                let node = map.strips[0].cells[number.start() / map.cell_width][0];
                let slot = fleet.nodes[node].label("slot").unwrap();
                assert_eq!(slot.trim_start_matches('0'), number.as_str(), "{ruler}");
            }
        }
        assert_eq!(Map::new(&fleet, None, true, (200, 40)).ruler(), None);
    }
}
