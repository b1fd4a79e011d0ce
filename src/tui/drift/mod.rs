//! The Drift screen: one row for each distinct difference, over its evidence.

mod actions;
mod draw;
mod planning;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::app::{App, renewed};
use super::view::{Age, Cursor, View};
use super::{file_diff, fleet};
use crate::drift::{self, BRIEF, FindingRow, Hold, Report};
use crate::model::NodeName;
use crate::model::finding::Finding;
use crate::model::nodeset::fold;
use crate::model::problem::Symptom;
use crate::ops::file_diff::FileVersions;
use crate::watch::Duty;
pub use actions::{COMPARE, NODE_ACTIONS, show_node};
pub use draw::about_node;

const INFERRING: &str = "inferring";

pub static VIEW: View = View {
    name: "Drift",
    actions: &[actions::ACTIONS],
    draw: draw::draw,
    steer: |app, step| app.drift.cursor.steer(step, app.drift.shown.len()),
    refreshed: |app| {
        let wanted = app.drift.current().ok().and_then(|it| FileVersions::of_finding(&it.finding));
        file_diff::follow(app, wanted);
    },
    nodes,
    list: |app| Some(app.drift.cursor),
    hinted: |app, name| !app.drift.shown.is_empty() || matches!(name, "filter" | "refresh"),
    age: |app| Age::Of("judged", app.drift.report.as_ref().map(|it| it.time)),
    ..View::BLANK
};

/// The latest report, arranged as rows, and the cursor among them.
#[derive(Default)]
pub struct State {
    report: Option<Arc<Report>>,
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
    /// Each of a device's keys has a row of its own.
    unfolded: bool,
    cursor: Cursor,
    /// For each node of the fleet that was judged, how often it has drifted.
    counts: Vec<Option<usize>>,
    /// For each node, the row of its worst drift or else of a split that it is in.
    firsts: Vec<Option<usize>>,
}

struct Entry {
    finding: Finding,
    /// The other keys of a device, if this row folds them.
    folded: Vec<Finding>,
    /// The row that folds this one, and shows in its place.
    within: Option<usize>,
    accepted: bool,
    /// Why it is not fixed unasked, and what to tell the admin.
    hold: Option<(Hold, String)>,
    cells: [String; 7],
}

impl Entry {
    fn row(&self) -> FindingRow<'_> {
        FindingRow { findings: std::iter::once(&self.finding).chain(&self.folded).collect() }
    }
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

/// Has the watch read every node now, and judge.
pub fn infer(app: &mut App) -> Result<()> {
    let watch = app.watch.clone();
    app.start(INFERRING, |_, control| async move { watch.infer(&control).await }, |_, ()| Ok(()));
    Ok(())
}

/// Has it judge what it has, as when only the admin's intent has changed.
fn judge(app: &mut App) {
    let watch = app.watch.clone();
    let work = |_, control| async move { watch.perform(Duty::Drift, &control).await };
    app.start(INFERRING, work, |_, ()| Ok(()));
}

/// Takes in the situation's report, if it is new. A failure stays on the screen, so that older
/// findings are not taken for the present ones.
pub fn refresh(app: &mut App) {
    let failure = app.situation.failure(Duty::Facts).or(app.situation.failure(Duty::Drift));
    app.drift.failure = failure.map(|why| format!("The last inference failed: {why}"));
    if let Some(report) = renewed(&mut app.drift.report, &app.situation.drift).cloned() {
        let outcome = take_report(app, &report);
        app.report(outcome);
    }
}

/// Goes to the findings behind a problem, on its nodes alone, and plans their fixes.
pub fn plan_for(app: &mut App, symptom: &Symptom) -> Result<()> {
    super::global::set_filter(app, &fold(&app.chosen()?))?;
    let state = &mut app.drift;
    let is_its = |at: &usize| symptom.subjects.contains(&state.rows[*at].finding.key);
    let first = state.shown.iter().position(is_its);
    state.cursor.at =
        first.context("its findings do not show now; its nodes may not be answering")?;
    let is_one = state.shown.iter().filter(|at| is_its(at)).count() == 1;
    state.marked.clear();
    app.show(&VIEW)?;
    if is_one { planning::plan_chosen(app) } else { planning::plan_shown(app) }
}

fn take_report(app: &mut App, report: &Report) -> Result<()> {
    // A finding stays the same when a node joins or leaves it.
    let identity = |Entry { finding: it, accepted, within, .. }: &Entry| {
        (
            it.key.clone(),
            it.found.clone().filter(|_| !it.is_split()),
            it.expected.clone(),
            it.family.clone(),
            within.is_some(),
            *accepted,
        )
    };
    let at_cursor = app.drift.current().ok().map(identity);
    let marked: BTreeSet<_> =
        app.drift.marked.iter().map(|&at| identity(&app.drift.rows[at])).collect();

    let fixes = app.cluster.allowlist()?;
    let entry = |row: &FindingRow, accepted, within| {
        let mut hold = Hold::of(row.typical(), &fixes);
        if let Some((Hold::Side | Hold::WholeFile, advice)) = &mut hold {
            *advice += &format!(" Or press {}.", app.keymap.press("plan-fix"));
        }
        Entry {
            cells: draw::cells(row, accepted, hold.as_ref().map(|hold| hold.0)),
            hold,
            finding: row.first().clone(),
            folded: row.findings[1..].iter().copied().cloned().collect(),
            within,
            accepted,
        }
    };
    let mut rows = Vec::new();
    for (findings, accepted) in [(&report.findings, false), (&report.accepted, true)] {
        for row in drift::rows(findings) {
            let fold = rows.len();
            rows.push(entry(&row, accepted, None));
            for &finding in row.findings.iter().filter(|_| row.is_folded()) {
                rows.push(entry(&FindingRow { findings: vec![finding] }, accepted, Some(fold)));
            }
        }
    }
    let state = &mut app.drift;
    state.rows = rows;
    state.marked =
        (0..state.rows.len()).filter(|&at| marked.contains(&identity(&state.rows[at]))).collect();
    let fleet = &app.situation.fleet;
    (state.counts, state.firsts) =
        (vec![Some(0); fleet.nodes.len()], vec![None; fleet.nodes.len()]);
    let open = state.rows.iter().enumerate().filter(|(_, it)| !it.accepted && it.within.is_none());
    let mut findings: Vec<_> = open.map(|(row, entry)| (row, &entry.finding)).collect();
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
    let press = app.keymap.press("families");
    state.notes.extend(report.family_note().map(|note| format!("{note}; {press} lists them")));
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
            app.filter.admits(&app.situation.fleet.nodes[at], &app.fleet.readings[at], &finding.key)
        };
        app.filter.is_empty() || app.situation.fleet.position(name).is_some_and(admits)
    })
}

pub fn refilter(app: &mut App) {
    let state = &app.drift;
    let passes = |entry: &Entry| {
        (state.with_accepted || !entry.accepted)
            && (entry.folded.is_empty() || !state.unfolded)
            && admitted(app, &entry.finding).next().is_some()
    };
    let shown = |it: &Entry| passes(it) && !it.within.is_some_and(|fold| passes(&state.rows[fold]));
    app.drift.shown = (0..state.rows.len()).filter(|&at| shown(&state.rows[at])).collect();
    // What is out of sight must not end up in a plan.
    let State { marked, shown, .. } = &mut app.drift;
    marked.retain(|at| shown.binary_search(at).is_ok());
}
