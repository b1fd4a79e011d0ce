//! The Place screen: where jobs would go, and the room's heat before and after.

mod draw;
#[cfg(test)]
mod tests;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::app::App;
use super::keys::action;
use super::view::{Cursor, View};
use super::{dialog, files, plan};
use crate::cluster::compute;
use crate::ops;
use crate::ops::place::{ProposedPlacement, read_jobs};

const PLACING: &str = "placing";

pub static VIEW: View = View {
    name: "Place",
    actions: &[&[
        action(
            "plan-placement",
            "p",
            "plan",
            "plan to pin or submit the jobs; runs nothing",
            plan_jobs,
        ),
        action("compare", "m", "compare", "map another policy's outcome", |app| {
            app.place.policy = (app.place.policy + 1) % 3;
            Ok(())
        }),
        action(
            "open-jobs",
            "o",
            "job file",
            "place the jobs of a file, or the pending queue",
            open,
        ),
        action("plan-weights", "W", "weights", "plan node weights from the profiles", plan_weights),
        action("open", "enter", "notes", "read which nodes were left out, and why", notes),
        action("refresh", "r", "", "place again", solve),
    ]],
    draw: draw::draw,
    steer: |app, step| {
        let jobs = app
            .place
            .proposal
            .as_ref()
            .map(|it| it.placement.placed.len() + it.placement.unplaced.len());
        app.place.cursor.steer(step, jobs.unwrap_or(0));
    },
    shown: solve,
    nodes: |app| {
        let job =
            app.place.proposal.as_ref().and_then(|it| it.placement.placed.get(app.place.cursor.at));
        job.map(|job| job.nodes.clone()).unwrap_or_default()
    },
    list: |app| Some(app.place.cursor),
    age: |app| app.age_of(PLACING, "placed"),
    ..View::BLANK
};

/// The jobs to place, and the latest proposal for them.
#[derive(Default)]
pub struct State {
    /// Without one, Slurm's pending jobs are placed.
    file: Option<PathBuf>,
    proposal: Option<Arc<ProposedPlacement>>,
    /// Why there is no proposal, or what else is amiss.
    trouble: Option<String>,
    /// Which policy's outcome is mapped.
    policy: usize,
    cursor: Cursor,
    map: super::fleet::layout::Overview,
}

fn solve(app: &mut App) -> Result<()> {
    (app.place.proposal, app.place.trouble) = (None, None);
    let file = app.place.file.clone();
    app.start(
        PLACING,
        |cluster, control| async move {
            let proposal = async {
                let jobs = compute(move || file.as_deref().map(read_jobs).transpose()).await??;
                // Just after the start, polling may not have reached every node.
                let asked = cluster.now();
                if cluster.snapshot().nodes.iter().any(|it| it.error.is_none() && it.cpus.is_none())
                {
                    cluster.read_temps(&control).await;
                }
                ops::place::propose(
                    &cluster,
                    ops::heat::survey(&cluster, asked, &control).await?,
                    jobs,
                    None,
                    None,
                    &control,
                )
                .await
            };
            Ok((proposal.await, ops::place::weights_warning(&cluster).await))
        },
        |app, (proposal, warning)| {
            app.place.trouble =
                proposal.as_ref().err().map(|error| format!("{error:#}")).or(warning);
            (app.place.proposal, app.place.map) = (proposal.ok().map(Arc::new), Default::default());
            Ok(())
        },
    );
    Ok(())
}

fn proposal(app: &App) -> Result<Arc<ProposedPlacement>> {
    app.place.proposal.clone().context("nothing has been placed yet")
}

fn open(app: &mut App) -> Result<()> {
    let asked = ("Place", "Which job file? With none, Slurm's pending jobs.");
    files::choose(app, asked, app.place.file.clone(), |app, path| {
        app.place.file = path;
        solve(app)
    });
    Ok(())
}

fn notes(app: &mut App) -> Result<()> {
    let remarks = proposal(app)?.placement.remarks();
    let text = if remarks.is_empty() {
        "Every node may take jobs.".to_owned()
    } else {
        remarks.join("\n\n")
    };
    dialog::read(app, "Notes", text);
    Ok(())
}

fn plan_jobs(app: &mut App) -> Result<()> {
    let proposal = proposal(app)?;
    app.start(
        "planning",
        |cluster, _| async move { ops::place::plan(&cluster, &proposal).await },
        plan::propose,
    );
    Ok(())
}

fn plan_weights(app: &mut App) -> Result<()> {
    app.start(
        "planning",
        |cluster, control| async move {
            let survey = ops::heat::survey(&cluster, cluster.now(), &control).await?;
            ops::place::plan_weights(&cluster, &survey).await
        },
        plan::propose,
    );
    Ok(())
}
