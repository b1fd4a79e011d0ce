//! Nodes that differ from their peers in the same many ways, which suggests a single cause.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use super::devices::FindingRow;
use crate::model::nodeset::fold;
use crate::model::{NodeName, Text};

/// A node with this many rows has one story.
const STORY_ROWS: usize = 4;

/// Several findings on the same nodes, told as one.
#[derive(Clone, Debug)]
pub struct Story {
    pub nodes: Vec<NodeName>,
    /// In the order of the rows.
    pub keys: Vec<Text>,
    /// What to look for, going by the keys.
    pub advice: String,
}

/// Each distinct item with how often it comes, the commonest first.
fn commonest<'a>(items: impl Iterator<Item = &'a str>) -> Vec<(&'a str, usize)> {
    let mut counts = BTreeMap::<&str, usize>::new();
    items.for_each(|item| *counts.entry(item).or_default() += 1);
    let mut counts: Vec<_> = counts.into_iter().collect();
    counts.sort_by_key(|&(_, count)| Reverse(count));
    counts
}

fn advice(rows: &[&FindingRow]) -> String {
    if 2 * rows.iter().filter(|row| row.first().under_way.is_some()).count() > rows.len() {
        return "a change is under way, such as an upgrade".to_owned();
    }
    let causes = commonest(rows.iter().filter_map(|row| row.first().cause.as_deref()));
    // A cause that fits under a third of the rows is not the one.
    let fitting = causes.iter().filter(|(_, count)| 3 * count >= rows.len()).map(|it| it.0);
    match &fitting.collect::<Vec<_>>()[..] {
        [] => "look for one cause".to_owned(),
        causes => format!("look for {}", causes.join(", or for ")),
    }
}

/// Longest first.
pub fn told(rows: &[FindingRow]) -> Vec<Story> {
    let mut by_node = BTreeMap::<&NodeName, Vec<usize>>::new();
    for (at, row) in rows.iter().enumerate().filter(|(_, row)| !row.first().is_split()) {
        row.first().nodes.iter().for_each(|node| by_node.entry(node).or_default().push(at));
    }
    let mut stories = BTreeMap::<_, Story>::new();
    for (node, own) in by_node.into_iter().filter(|(_, own)| own.len() >= STORY_ROWS) {
        let own: Vec<_> = own.into_iter().map(|at| &rows[at]).collect();
        let keys: Vec<_> =
            own.iter().flat_map(|row| &row.findings).map(|it| it.key.clone()).collect();
        let story = Story { nodes: Vec::new(), keys, advice: advice(&own) };
        let same = (story.keys.clone(), story.advice.clone());
        stories.entry(same).or_insert(story).nodes.push(node.clone());
    }
    let mut stories: Vec<_> = stories.into_values().collect();
    stories.sort_by_key(|story| Reverse(story.keys.len()));
    stories
}

impl Story {
    pub fn text(&self) -> String {
        let areas = self.keys.iter().map(|key| key.split_once('/').map_or("other", |key| key.0));
        let parts: Vec<_> =
            commonest(areas).iter().map(|(name, n)| format!("{n} {name}")).collect();
        format!(
            "{} {} in {} keys ({}): {}",
            fold(&self.nodes),
            if self.nodes.len() == 1 { "differs" } else { "differ" },
            self.keys.len(),
            parts.join(", "),
            self.advice
        )
    }
}
