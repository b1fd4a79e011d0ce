//! Asking what to roll out, and onto which nodes.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use crate::model::{NodeName, TextFile, nodeset};
use crate::ops;
use crate::plan::is_slurm_conf;
use crate::tui::app::App;
use crate::tui::{dialog, files};

const TITLE: &str = "Roll out";
const PLANNING: &str = "planning";

/// Offers the marked nodes, or else all.
fn ask_nodes(app: &mut App, go: impl Fn(&mut App, Vec<NodeName>) + Send + 'static) {
    let all = app.situation.fleet.nodes.iter().enumerate();
    let marked = all.filter(|(at, _)| app.fleet.marked.is_empty() || app.fleet.marked.contains(at));
    let offered = nodeset::fold(marked.map(|(_, node)| &node.name));
    let question = "Onto which nodes? You will see the plan first.";
    dialog::ask(app, TITLE, question, &offered, move |app, typed| {
        let nodes = nodeset::expand(typed)?;
        ensure!(!nodes.is_empty(), "name some nodes");
        go(app, nodes);
        Ok(())
    });
}

pub fn sysctl(app: &mut App) -> Result<()> {
    let question = "Which sysctl, for now and for boot? Write NAME=VALUE, with ; between several.";
    dialog::ask(app, TITLE, question, "", |app, typed| {
        ensure!(typed.contains('='), "write it as NAME=VALUE, such as vm.swappiness=10");
        let settings = typed.split(';').filter(|it| !it.trim().is_empty());
        let settings = Vec::from_iter(settings.map(str::to_owned));
        ask_nodes(app, move |app, nodes| {
            let settings = settings.clone();
            app.start(
                PLANNING,
                |cluster, control| async move {
                    ops::rollout::sysctls(&cluster, &nodes, &settings, &control).await
                },
                super::propose,
            );
        });
        Ok(())
    });
    Ok(())
}

pub fn file(app: &mut App) -> Result<()> {
    files::choose(app, (TITLE, "Which file on this machine?"), None, |app, local| {
        let local: PathBuf = local.context("give a file's name")?;
        app.start_blocking("reading", move |_, _| ops::rollout::read_local(&local), ask_path);
        Ok(())
    });
    Ok(())
}

fn ask_path(app: &mut App, local: TextFile) -> Result<()> {
    dialog::ask(app, TITLE, "What is its path on the nodes?", "", move |app, path| {
        let (local, path) = (local.clone(), path.to_owned());
        if !is_slurm_conf(&path) {
            ask_nodes(app, move |app, nodes| plan(app, nodes, local.clone(), path.clone(), vec![]));
            return Ok(());
        }
        let named = nodeset::fold(&ops::rollout::controllers_in(&app.cluster, &local.text));
        let question = "It goes to all nodes or none. Which hosts have the controllers' copies?";
        dialog::ask(app, TITLE, question, &named, move |app, typed| {
            let controllers = if typed.is_empty() { Vec::new() } else { nodeset::expand(typed)? };
            let nodes = app.cluster.chosen();
            plan(app, nodes, local.clone(), path.clone(), controllers);
            Ok(())
        });
        Ok(())
    });
    Ok(())
}

fn plan(
    app: &mut App,
    nodes: Vec<NodeName>,
    local: TextFile,
    path: String,
    controllers: Vec<NodeName>,
) {
    app.start(
        PLANNING,
        |cluster, control| async move {
            ops::rollout::file(&cluster, &nodes, (&local, &path), &controllers, &control).await
        },
        super::propose,
    );
}
