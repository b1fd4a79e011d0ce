//! The fleet's facts turned on their side: for each key, who holds what.

use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::model::{Cancelled, Control, Fact, Facts, Fleet, Node, Text};

/// A node whose facts count. Everywhere in `drift`, a node's number is its place among the voters.
#[derive(Clone, Copy)]
pub struct Voter<'a> {
    pub node: &'a Node,
    pub facts: &'a Facts,
}

impl<'a> Voter<'a> {
    /// A node that showed nothing at all would vote that every key is absent.
    pub fn of(node: &'a Node) -> Option<Self> {
        Some(Self { node, facts: node.facts().filter(|facts| !facts.values().is_empty())? })
    }
}

pub fn voters(fleet: &Fleet) -> Vec<Voter<'_>> {
    fleet.nodes.iter().filter_map(|node| Voter::of(node)).collect()
}

/// A node's value of one key, or `None` where it is absent.
#[derive(Clone, Copy)]
pub struct Ballot<'a> {
    pub node: usize,
    pub value: Option<&'a Text>,
}

/// Neighbouring nodes with one value. Most keys are a single run, whatever the fleet's size.
struct Run<'a> {
    start: usize,
    end: usize,
    value: &'a Text,
}

/// One key's values over all nodes.
pub struct KeyColumn<'a> {
    pub key: &'a Text,
    runs: Vec<Run<'a>>,
}

/// Interned text is nearly always equal by address.
pub fn same(a: &Text, b: &Text) -> bool {
    Arc::ptr_eq(a, b) || a == b
}

impl<'a> KeyColumn<'a> {
    pub fn is_unanimous(&self, voters: usize) -> bool {
        matches!(self.runs[..], [Run { start: 0, end, .. }] if end == voters)
    }

    /// One for each node that knows the key.
    pub fn ballots(&self, voters: &[Voter]) -> Vec<Ballot<'a>> {
        let absent = |from: usize, to: usize| {
            let absent =
                (from..to).filter(|&at| voters[at].facts.missing(self.key) == Fact::Absent);
            absent.map(|node| Ballot { node, value: None })
        };
        let (mut ballots, mut reached) = (Vec::with_capacity(voters.len()), 0);
        for run in &self.runs {
            ballots.extend(absent(reached, run.start));
            ballots
                .extend((run.start..run.end).map(|node| Ballot { node, value: Some(run.value) }));
            reached = run.end;
        }
        ballots.extend(absent(reached, voters.len()));
        ballots
    }
}

/// A column for each key that some node holds, and for each of `also`.
pub fn columns<'a>(
    voters: &[Voter<'a>],
    also: impl Iterator<Item = &'a Text>,
    control: &Control,
) -> Result<Vec<KeyColumn<'a>>, Cancelled> {
    let mut columns: Vec<KeyColumn> = Vec::new();
    let mut places = FxHashMap::<&str, usize>::default();
    let mut place_of = |key: &'a Text, columns: &mut Vec<KeyColumn<'a>>| {
        *places.entry(key).or_insert_with(|| {
            columns.push(KeyColumn { key, runs: Vec::new() });
            columns.len() - 1
        })
    };
    for (node, voter) in voters.iter().enumerate() {
        control.check()?;
        // Nodes list their keys in one order, so the next column is nearly always the right one.
        let mut at = 0;
        for (key, value) in voter.facts.values() {
            if !columns.get(at).is_some_and(|column| same(column.key, key)) {
                at = place_of(key, &mut columns);
            }
            match columns[at].runs.last_mut() {
                Some(run) if run.end == node && same(run.value, value) => run.end += 1,
                _ => columns[at].runs.push(Run { start: node, end: node + 1, value }),
            }
            at += 1;
        }
    }
    for key in also {
        place_of(key, &mut columns);
    }
    Ok(columns)
}
