//! The Drift screen: one row for each distinct difference, over its evidence.

mod actions;
mod draw;

use std::collections::BTreeSet;

use anyhow::{Context, Result};

use super::app::App;
use super::fleet;
use super::view::{Cursor, View};
use crate::drift::Report;
use crate::model::NodeName;
use crate::model::finding::Finding;
pub use actions::{COMPARE, NODE_ACTIONS, show_node};
pub use draw::about_node;

const INFERRING: &str = "inferring";

pub static VIEW: View = View {
    name: "Drift",
    actions: &[actions::ACTIONS],
    draw: draw::draw,
    steer: |app, step| app.drift.cursor.steer(step, app.drift.shown.len()),
    nodes,
    ..View::BLANK
};

#[derive(Default)]
pub struct State {
    report: Option<Report>,
    failure: Option<String>,
    /// The report's findings, then those that were accepted.
    rows: Vec<Entry>,
    /// The rows that the filter admits.
    shown: Vec<usize>,
    marked: BTreeSet<usize>,
    with_accepted: bool,
    cursor: Cursor,
    /// Findings on each node of the fleet.
    counts: Vec<usize>,
}

struct Entry {
    finding: Finding,
    accepted: bool,
    /// Why it cannot be fixed, if it cannot.
    advice: Option<String>,
    cells: [String; 7],
}

impl State {
    /// Unknown before the first run.
    pub fn count_on(&self, node: usize) -> Option<usize> {
        self.counts.get(node).copied()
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
    app.start(
        INFERRING,
        |engine, control| async move { Ok(engine.find_drift(&control).await) },
        ended,
    );
    Ok(())
}

/// Judges what has been gathered, as when only the operator's intent has changed.
fn judge(app: &mut App) {
    app.start(INFERRING, |engine, control| async move { Ok(engine.judge(&control).await) }, ended);
}

/// A failure stays on the screen, so that older findings are not taken for the present ones.
fn ended(app: &mut App, report: Result<Report>) -> Result<()> {
    app.drift.failure =
        report.as_ref().err().map(|error| format!("The last inference failed: {error:#}"));
    take_report(app, report?)
}

fn take_report(app: &mut App, mut report: Report) -> Result<()> {
    let identity = |entry: &Entry| (entry.finding.key.clone(), entry.finding.nodes.clone());
    let at_cursor = app.drift.current().ok().map(identity);
    let marked: BTreeSet<_> =
        app.drift.marked.iter().map(|&at| identity(&app.drift.rows[at])).collect();

    let fixes = app.engine.fixes()?;
    let open = report.findings.iter().cloned().map(|finding| (finding, false));
    let rows = open.chain(report.accepted.drain(..).map(|finding| (finding, true))).map(
        |(finding, accepted)| {
            let verdict = fixes.verdict(&finding);
            Entry {
                cells: draw::cells(&finding, accepted, verdict.is_ok()),
                advice: verdict.err(),
                finding,
                accepted,
            }
        },
    );
    let state = &mut app.drift;
    state.rows = rows.collect();
    state.marked =
        (0..state.rows.len()).filter(|&at| marked.contains(&identity(&state.rows[at]))).collect();
    state.counts = vec![0; app.snapshot.nodes.len()];
    // A split blames neither side.
    let drifted = report
        .findings
        .iter()
        .filter(|finding| !finding.is_split())
        .flat_map(|finding| &finding.nodes);
    drifted.filter_map(|name| app.snapshot.position(name)).for_each(|at| state.counts[at] += 1);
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
