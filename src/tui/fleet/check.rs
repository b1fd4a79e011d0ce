//! Asking whether the chosen nodes may go back into service, and writing to their vendor.

use anyhow::Result;

use crate::model::NodeName;
use crate::model::problem::Symptom;
use crate::tui::app::App;
use crate::tui::keys::{Action, action};
use crate::tui::{dialog, files};
use crate::watch::check::vendor;

/// Fits a dialog at 80 columns.
const WIDTH: usize = 70;
const FILE: &str = "vendor.txt";

pub const CHECK: Action =
    action("check", "C", "", "say whether the chosen nodes are fit for service", check);
pub const ACTIONS: &[Action] = &[
    Action { hint: "check", ..CHECK },
    action(
        "vendor-report",
        "W",
        "",
        "write a report for the vendor, with serial numbers",
        report_nodes,
    ),
];

fn check(app: &mut App) -> Result<()> {
    let (nodes, watch) = (app.chosen()?, app.watch.clone());
    let work = |_, control| async move { watch.check(&nodes, &control).await };
    app.start("checking", work, |app, mut checks| {
        checks.sort_by_key(|it| std::cmp::Reverse(it.verdict()));
        dialog::read(
            app,
            "Check",
            Vec::from_iter(checks.iter().map(|it| it.text(WIDTH))).join("\n\n"),
        );
        Ok(())
    });
    Ok(())
}

fn save(app: &mut App, text: String) -> Result<()> {
    files::write_file(app, FILE, text);
    Ok(())
}

fn report_nodes(app: &mut App) -> Result<()> {
    let (nodes, watch) = (app.chosen()?, app.watch.clone());
    let work = |_, control| async move {
        watch.report_checks(&watch.check(&nodes, &control).await?, &control).await
    };
    app.start("checking", work, save);
    Ok(())
}

/// Writes the vendor's report on symptoms that a screen already shows.
pub fn report(app: &mut App, symptoms: Vec<Symptom>) {
    let nodes: Vec<NodeName> = symptoms.iter().flat_map(|it| it.nodes.clone()).collect();
    let work = |cluster: std::sync::Arc<_>, control| async move {
        vendor::report(&cluster, &nodes, &symptoms, &control).await
    };
    app.start("reading serial numbers", work, save);
}
