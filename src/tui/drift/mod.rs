//! The Drift screen: one row for each distinct difference, over its evidence.

mod actions;
mod draw;
mod planning;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::app::App;
use super::fleet;
use super::view::{Cursor, View};
use crate::cluster::Cluster;
use crate::drift::{BRIEF, Hold, Report};
use crate::model::NodeName;
use crate::model::finding::Finding;
use crate::ops;
pub use actions::{COMPARE, NODE_ACTIONS, show_node};
pub use draw::about_node;

const INFERRING: &str = "inferring";
/// A node that keeps coming and going must not keep the fleet being judged.
const MOST_RETURNS: u8 = 3;

pub static VIEW: View = View {
    name: "Drift",
    actions: &[actions::ACTIONS],
    draw: draw::draw,
    steer: |app, step| app.drift.cursor.steer(step, app.drift.shown.len()),
    nodes,
    list: |app| Some(app.drift.cursor),
    hinted: |app, name| !app.drift.shown.is_empty() || matches!(name, "filter" | "refresh"),
    ..View::BLANK
};

#[derive(Default)]
pub struct State {
    report: Option<Report>,
    /// The report's own, which cost too much to make for each frame.
    headline: String,
    notes: Vec<String>,
    failure: Option<String>,
    /// The report's findings, then those that were accepted.
    rows: Vec<Entry>,
    /// The rows that the filter admits.
    shown: Vec<usize>,
    marked: BTreeSet<usize>,
    with_accepted: bool,
    cursor: Cursor,
    /// For each node of the fleet that was judged, how often it has drifted.
    counts: Vec<Option<usize>>,
    /// For each node, the row of its worst drift or else of a split that it is in.
    firsts: Vec<Option<usize>>,
    ended: Option<Instant>,
    /// How often each node has been judged unasked since the last full inference.
    returns: BTreeMap<NodeName, u8>,
}

struct Entry {
    finding: Finding,
    accepted: bool,
    /// Why it is not fixed unasked, and what to tell the admin.
    hold: Option<(Hold, String)>,
    cells: [String; 7],
}

impl State {
    pub fn count_on(&self, node: usize) -> Option<usize> {
        *self.counts.get(node)?
    }

    pub fn first_on(&self, node: usize) -> Option<&Finding> {
        Some(&self.rows[(*self.firsts.get(node)?)?].finding)
    }

    fn current(&self) -> Result<&Entry> {
        self.shown.get(self.cursor.at).map(|&at| &self.rows[at]).context("there is no finding here")
    }

    /// The marked findings, or else the cursor's.
    fn chosen(&self) -> Result<Vec<&Entry>> {
        if self.marked.is_empty() {
            return Ok(vec![self.current()?]);
        }
        Ok(self.marked.iter().map(|&at| &self.rows[at]).collect())
    }
}

fn nodes(app: &App) -> Vec<NodeName> {
    let chosen = app.drift.chosen().unwrap_or_default();
    let nodes: BTreeSet<_> =
        chosen.iter().flat_map(|entry| entry.finding.nodes.iter().cloned()).collect();
    nodes.into_iter().collect()
}

/// Gathers from every node and judges, in the background.
pub fn infer(app: &mut App) -> Result<()> {
    app.drift.returns.clear();
    app.start(
        INFERRING,
        |cluster, control| async move { Ok(ops::drift::find(&cluster, &control).await) },
        ended,
    );
    Ok(())
}

/// Reads and judges the nodes that have come back since the last inference.
pub fn keep_up(app: &mut App) {
    let (state, fleet) = (&mut app.drift, &app.snapshot);
    let pause = Duration::from_secs(5.max(fleet.nodes.len() as u64 / 100));
    let is_due = state.ended.is_some_and(|ended| ended.elapsed() >= pause);
    let is_idle = app.jobs.is_empty() && state.failure.is_none();
    let Some(report) = state.report.as_ref().filter(|_| is_due && is_idle) else { return };
    let is_back = |name: &&NodeName| {
        fleet.node(name).is_some_and(|node| node.is_up())
            && state.returns.get(*name) < Some(&MOST_RETURNS)
    };
    let back: Vec<_> = report.unreachable.iter().map(|it| &it.0).filter(is_back).cloned().collect();
    if back.is_empty() {
        return;
    }
    back.iter().for_each(|name| *state.returns.entry(name.clone()).or_default() += 1);
    let work = |cluster: Arc<Cluster>, control| async move {
        let read = cluster.read_facts(&back, &control).await;
        Ok(read.and(ops::drift::report(&cluster, &control).await))
    };
    // Nobody asked, so a failure shows on the Drift screen alone.
    app.start(INFERRING, work, |app, report| ended(app, report).or(Ok(())));
}

/// Judges what has been gathered, as when only the operator's intent has changed.
fn judge(app: &mut App) {
    app.start(
        INFERRING,
        |cluster, control| async move { Ok(ops::drift::report(&cluster, &control).await) },
        ended,
    );
}

/// A failure stays on the screen, so that older findings are not taken for the present ones.
fn ended(app: &mut App, report: Result<Report>) -> Result<()> {
    app.drift.ended = Some(Instant::now());
    app.drift.failure =
        report.as_ref().err().map(|error| format!("The last inference failed: {error:#}"));
    take_report(app, report?)
}

fn take_report(app: &mut App, mut report: Report) -> Result<()> {
    // A finding stays the same when a node joins or leaves it.
    let identity = |Entry { finding: it, accepted, .. }: &Entry| {
        (
            it.key.clone(),
            it.found.clone().filter(|_| !it.is_split()),
            it.expected.clone(),
            it.peers.clone(),
            *accepted,
        )
    };
    let at_cursor = app.drift.current().ok().map(identity);
    let marked: BTreeSet<_> =
        app.drift.marked.iter().map(|&at| identity(&app.drift.rows[at])).collect();

    let fixes = app.cluster.allowlist()?;
    let open = report.findings.iter().cloned().map(|finding| (finding, false));
    let rows = open.chain(report.accepted.drain(..).map(|finding| (finding, true))).map(
        |(finding, accepted)| {
            let mut hold = Hold::of(&finding, &fixes);
            if let Some((Hold::Side | Hold::WholeFile, advice)) = &mut hold {
                *advice += &format!(" Or press {}.", app.keymap.press("plan-fix"));
            }
            Entry {
                cells: draw::cells(&finding, accepted, hold.as_ref().map(|hold| hold.0)),
                hold,
                finding,
                accepted,
            }
        },
    );
    let state = &mut app.drift;
    state.rows = rows.collect();
    state.marked =
        (0..state.rows.len()).filter(|&at| marked.contains(&identity(&state.rows[at]))).collect();
    let fleet = &app.snapshot;
    (state.counts, state.firsts) =
        (vec![Some(0); fleet.nodes.len()], vec![None; fleet.nodes.len()]);
    let mut findings: Vec<_> = report.findings.iter().enumerate().collect();
    findings.sort_by_key(|(_, finding)| finding.is_split());
    for (row, finding) in findings {
        for at in finding.nodes.iter().filter_map(|name| fleet.position(name)) {
            state.firsts[at].get_or_insert(row);
            // A split blames neither side.
            state.counts[at] = state.counts[at].map(|n| n + usize::from(!finding.is_split()));
        }
    }
    for at in report.unjudged().into_iter().filter_map(|name| fleet.position(name)) {
        state.counts[at] = state.counts[at].filter(|&findings| findings > 0);
    }
    (state.headline, state.notes) = (report.headline(), report.notes(BRIEF));
    state.report = Some(report);
    fleet::refresh(app);
    refilter(app);
    let state = &mut app.drift;
    state.cursor.at = state
        .shown
        .iter()
        .position(|&at| Some(identity(&state.rows[at])) == at_cursor)
        .unwrap_or(0);
    Ok(())
}

/// The nodes of a finding that the filter admits.
fn admitted<'a>(app: &'a App, finding: &'a Finding) -> impl Iterator<Item = &'a NodeName> {
    finding.nodes.iter().filter(|name| {
        let admits = |at: usize| {
            app.filter.admits(&app.snapshot.nodes[at], &app.fleet.readings[at], &finding.key)
        };
        app.filter.is_empty() || app.snapshot.position(name).is_some_and(admits)
    })
}

pub fn refilter(app: &mut App) {
    let state = &app.drift;
    let shown = |entry: &Entry| {
        (state.with_accepted || !entry.accepted) && admitted(app, &entry.finding).next().is_some()
    };
    app.drift.shown = (0..state.rows.len()).filter(|&at| shown(&state.rows[at])).collect();
    // What is out of sight must not end up in a plan.
    let State { marked, shown, .. } = &mut app.drift;
    marked.retain(|at| shown.binary_search(at).is_ok());
}
