//! The console. Each screen is a [`View`] with its own actions; `run` holds the only loop.

mod allow;
mod app;
mod changes;
mod chart;
mod command;
mod dialog;
mod discover;
mod drift;
mod exec;
mod file_diff;
mod files;
mod filter;
mod fleet;
mod frame;
mod global;
mod inference;
mod keys;
mod mouse;
mod node;
mod org;
mod paint;
mod place;
mod plan;
mod problems;
mod proposals;
mod queue;
mod readings;
mod run;
mod schedule;
mod select;
mod status;
mod terminal;
#[cfg(test)]
mod tests;
pub mod theme;
mod values;
mod view;
mod workflow;

use std::io::{self, IsTerminal};
use std::sync::Arc;

use anyhow::{Result, ensure};

use crate::cluster::{Cluster, settings};
use crate::ops;
use app::App;
use keys::Keymap;
use theme::{ColourDepth, Theme};
use view::View;

static TABS: &[&View] = &[
    &fleet::VIEW,
    &drift::VIEW,
    &plan::VIEW,
    &org::VIEW,
    &schedule::VIEW,
    &problems::VIEW,
    &queue::VIEW,
];

/// Every view, so that the user's keys can be checked against all of them at the start.
static VIEWS: &[&View] = &[
    &fleet::VIEW,
    &node::VIEW,
    &readings::VIEW,
    &drift::VIEW,
    &plan::VIEW,
    &plan::RUN,
    &plan::LOG,
    &schedule::VIEW,
    &org::VIEW,
    &org::PREVIEW,
    &place::VIEW,
    &workflow::VIEW,
    &select::VIEW,
    &discover::VIEW,
    &problems::VIEW,
    &inference::VIEW,
    &queue::VIEW,
    &queue::JOB,
    &proposals::VIEW,
    &changes::VIEW,
    &exec::VIEW,
    &values::VIEW,
    &allow::VIEW,
];

/// Runs until the user quits. Whatever is wrong with a file is reported before the screen is taken.
pub async fn open(cluster: Arc<Cluster>) -> Result<()> {
    let settings = &cluster.settings;
    let theme = Theme::load(
        settings.theme.as_deref(),
        &settings::config_folder()?.join("themes"),
        ColourDepth::of_terminal(),
    )?;
    let keymap = Keymap::new(&settings.keys)?;
    ops::check_rules(&cluster)?;
    ensure!(
        io::stdin().is_terminal() && io::stdout().is_terminal(),
        "the console needs a terminal; from a script use a command, such as `kilter temps` or `kilter drift`"
    );
    // A key is answered before any solver gets its turn. On Linux each thread has its own priority.
    rayon::spawn_broadcast(|_| _ = rustix::process::nice(10));
    let app = App::new(cluster, theme, keymap);
    let watching = tokio::spawn(app.watch.clone().run());
    let ended = run::run(app).await;
    watching.abort();
    ended
}
