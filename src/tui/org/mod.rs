//! The Org screen: units as an outline, beside the values of the one at the cursor.

mod actions;
mod draw;
mod edits;
#[cfg(test)]
mod tests;
mod tree;

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::app::{App, renewed};
use super::view::{Age, Move, View};
use crate::cluster::compute;
use crate::model::Text;
use crate::ops;
use crate::ops::org::{OrgFile, OrgInSlurm};
use crate::org::{OrgFinding, Organization, PropertyId, UnitId};
pub use edits::PREVIEW;
use tree::Outline;

const READING: &str = "reading units";

pub static VIEW: View = View {
    name: "Org",
    actions: &[actions::ACTIONS, edits::ACTIONS],
    draw: draw::draw,
    steer,
    shown: load,
    refreshed: |app| {
        if !app.is(READING) && renewed(&mut app.org.asked, &app.situation.queue).is_some() {
            let outcome = load(app);
            app.report(outcome);
        }
    },
    hinted: |app, name| app.org.open.is_some() != (name == "open-file"),
    list: |app| Some(app.org.open.as_ref()?.tree.cursor),
    age: |app| match app.org.failure {
        Some(_) => Age::Of("read", None),
        None => app.age_of(READING, "read"),
    },
    ..View::BLANK
};

/// The open organization, and an edit that waits to be saved.
#[derive(Default)]
pub struct State {
    file: Option<OrgFile>,
    /// The file and the accounts are read again with each new queue.
    asked: Option<Arc<crate::slurm::state::Queue>>,
    /// Why it could not be, that time.
    failure: Option<String>,
    open: Option<Open>,
    pending: Option<edits::UnsavedEdit>,
    /// A unit that was just saved, to which the cursor goes once the file is read.
    added: Option<String>,
}

/// The last sound state of the file.
struct Open {
    org: Arc<Organization>,
    findings: BTreeMap<UnitId, Vec<OrgFinding>>,
    tree: Outline,
    /// The property in the outline's column.
    metric: Option<Text>,
    /// Slurm's side, or why it is unknown. `None` until asked, and where there is no Slurm.
    standing: Option<Result<OrgInSlurm, String>>,
}

impl State {
    fn open(&mut self) -> Result<&mut Open> {
        self.open.as_mut().context("no organization is open")
    }

    fn file(&self) -> Result<OrgFile> {
        self.file.clone().context("no organization is open")
    }

    /// The organization, and the unit at the cursor.
    fn current(&mut self) -> Result<(Arc<Organization>, UnitId)> {
        let open = self.open()?;
        Ok((open.org.clone(), open.tree.unit().context("there is no unit here")?))
    }
}

impl Open {
    /// What was folded, sought and pointed at in `before` stays so.
    fn new(org: Arc<Organization>, found: Vec<OrgFinding>, before: Option<Self>) -> Self {
        let mut findings = BTreeMap::<_, Vec<_>>::new();
        found.into_iter().for_each(|it| findings.entry(it.unit).or_default().push(it));
        let tree = Outline::new(&org, before.as_ref().map(|it| (&it.tree, &*it.org)));
        Self { findings, tree, metric: before.and_then(|it| it.metric), standing: None, org }
    }

    fn metric(&self) -> Option<PropertyId> {
        let names = self.metric.as_deref().into_iter().chain(["cpus"]);
        let first = (!self.org.properties.is_empty()).then_some(0);
        names.filter_map(|name| self.org.find_property(name)).next().or(first)
    }

    fn has_problem(&self, unit: UnitId) -> bool {
        self.findings.contains_key(&unit)
            || self.org.values(unit).any(|(_, it)| it.value().is_none())
    }
}

/// Says whether there was a search on the screen to end.
pub fn end_search(app: &mut App) -> bool {
    let in_front = app.is_showing(&VIEW);
    let open = app.org.open.as_mut().filter(|open| in_front && !open.tree.sought.is_empty());
    open.map(|open| open.tree.seek(&open.org, "")).is_some()
}

fn steer(app: &mut App, step: Move) {
    if let Some(Open { org, tree, .. }) = &mut app.org.open {
        tree.steer(org, step);
    }
}

/// Reads the file, if it has changed, and then asks Slurm. A failure stays on the screen.
fn load(app: &mut App) -> Result<()> {
    if app.org.file.is_none() {
        app.org.file = ops::org::file(&app.cluster, None)?;
    }
    let Some(file) = app.org.file.clone() else { return Ok(()) };
    app.org.asked = app.situation.queue.clone();
    let known = app.org.open.as_ref().map(|open| open.org.clone());
    let work = |cluster: Arc<crate::cluster::Cluster>, control| async move {
        Ok(match file.read(known.clone(), &cluster.models(), &control).await {
            Ok(org) if known.is_some_and(|known| Arc::ptr_eq(&known, &org)) => Ok(None),
            Ok(org) => Ok(Some(compute(move || (org.findings(), org)).await?)),
            Err(error) => Err(format!("{error:#}")),
        })
    };
    app.start(READING, work, |app, read| {
        app.org.failure = read.as_ref().err().cloned();
        if let Ok(Some((findings, org))) = read {
            let mut open = Open::new(org, findings, app.org.open.take());
            if let Some(unit) = app.org.added.take().and_then(|name| open.org.find_unit(&name)) {
                open.tree.reveal(&open.org, unit, open.org.units[unit].parents.first().copied());
            }
            app.org.open = Some(open);
        }
        ask_slurm(app);
        Ok(())
    });
    Ok(())
}

fn ask_slurm(app: &mut App) {
    let Some(org) = app.org.open.as_ref().map(|open| open.org.clone()) else { return };
    app.start(
        "comparing accounts",
        |cluster, _| async move { Ok((ops::org::standing(&cluster, org.clone()).await, org)) },
        |app, (standing, org)| {
            // Its units are numbered as in the file that it was made for.
            if let Some(open) = app.org.open.as_mut().filter(|open| Arc::ptr_eq(&open.org, &org)) {
                open.standing = standing.map_err(|error| format!("{error:#}")).transpose();
            }
            Ok(())
        },
    );
}
