//! The Select screen: like nodes in clusters on the fleet map, and a draw from the best.

mod draw;
#[cfg(test)]
mod tests;

use std::num::NonZeroUsize;
use std::sync::Arc;

use anyhow::{Context, Result};

use super::app::App;
use super::fleet::layout::Overview;
use super::keys::action;
use super::view::{Cursor, View};
use super::{dialog, plan};
use crate::cluster::Cluster;
use crate::model::NodeName;
use crate::ops;
use crate::ops::select::{Field, Wish};
use crate::ops::sense::DEMO_PROGRAM;
use crate::plan::Sense;
use crate::resources::select::Clustering;
use crate::resources::{Preference, Preferences};
use crate::slurm::SlurmError;

const SELECTING: &str = "selecting";

pub static VIEW: View = View {
    name: "Select",
    actions: &[&[
        action("prefer", "p", "prefer", "say what the application prefers", prefer),
        action("node-count", "n", "count", "say how many nodes to draw", count),
        action("needs", "e", "needs", "set hard requirements", needs),
        action("cut", "c", "cut", "set how alike a cluster's nodes must be", cut),
        action("select-again", "r", "again", "forecast, cluster and draw again", select),
        action("sense", "s", "sense", "plan to measure the nodes", sense),
        action("busy-nodes", "b", "", "take nodes that jobs hold too, or leave them out", |app| {
            app.select.wish.takes_busy ^= true;
            select(app)
        }),
    ]],
    draw: draw::draw,
    steer: |app, step| {
        let clusters = app.select.found.as_ref().map_or(0, |found| found.clustering.clusters.len());
        app.select.cursor.steer(step, clusters);
    },
    shown: select,
    refreshed: keep_true,
    nodes: |app| app.select.drawn.clone(),
    list: |app| Some(app.select.cursor),
    age: |app| app.age_of(SELECTING, "selected"),
    ..View::BLANK
};

/// What is asked for, and the latest clusters and draw.
pub struct State {
    wish: Wish,
    count: usize,
    /// Each draw has a seed of its own.
    draws: u64,
    found: Option<Found>,
    failure: Option<String>,
    /// In name order; empty if too few nodes can serve.
    drawn: Vec<NodeName>,
    cursor: Cursor,
    map: Overview,
}

struct Found {
    field: Field,
    clustering: Clustering,
    /// The cluster of each node of the fleet.
    ranks: Vec<Option<usize>>,
}

impl Default for State {
    fn default() -> Self {
        let preference = Preference::Named("compute".into());
        Self {
            wish: Wish { preference, needs: Vec::new(), lambda: None, takes_busy: false },
            count: 4,
            draws: 0,
            found: None,
            failure: None,
            drawn: Vec::new(),
            cursor: Cursor::default(),
            map: Overview::default(),
        }
    }
}

fn select(app: &mut App) -> Result<()> {
    let wish = app.select.wish.clone();
    let work = |cluster: Arc<Cluster>, control| async move {
        Ok(ops::select::choose(&cluster, &wish, &control).await)
    };
    app.start(SELECTING, work, |app, result| {
        app.select.failure = result.as_ref().err().map(|error| format!("{error:#}"));
        app.select.found = result.ok().map(|(field, clustering)| {
            let mut ranks = vec![None; app.situation.fleet.nodes.len()];
            for (rank, group) in clustering.clusters.iter().enumerate() {
                let places =
                    group.nodes.iter().filter_map(|node| app.situation.fleet.position(node));
                places.for_each(|at| ranks[at] = Some(rank));
            }
            Found { field, clustering, ranks }
        });
        draw_nodes(app);
        Ok(())
    });
    Ok(())
}

/// A draw stands only while its nodes can serve, and Slurm is there to say so.
fn keep_true(app: &mut App) {
    let queue = app.cluster.slurm.known_queue();
    let held = queue.iter().flatten().map(|it| app.select.wish.held(it)).next().unwrap_or_default();
    let can_serve = |name: &NodeName| {
        app.situation.fleet.node(name).is_some_and(|node| node.error.is_none())
            && !app.situation.open_problems().any(|it| it.symptom.unfit && it.symptom.is_on(name))
            && match &queue {
                Some(Ok(queue)) => queue.hindrance(name).is_none() && !held.contains_key(name),
                None | Some(Err(SlurmError::Missing(_))) => true,
                Some(Err(_)) => false,
            }
    };
    if !app.is(SELECTING) && !app.select.drawn.iter().all(can_serve) {
        (app.select.found, app.select.drawn) = (None, Vec::new());
        drop(select(app));
    }
}

fn draw_nodes(app: &mut App) {
    let state = &mut app.select;
    state.draws += 1;
    let seed = app.cluster.draw_seed ^ (state.draws << 32);
    let enough = state.found.iter().filter(|it| it.field.candidates.nodes.len() >= state.count);
    state.drawn = enough.flat_map(|found| found.clustering.draw(state.count, seed)).collect();
}

fn prefer(app: &mut App) -> Result<()> {
    let named = Preferences::read(&app.cluster.models())?.0;
    let named = named.iter().map(|(name, weights)| format!("{name:15}{weights}\n"));
    let help = format!(
        "A name, weights of your own, or job:NAME for what a job used before.\n\n{}",
        String::from_iter(named)
    );
    dialog::ask(app, "Prefer", help, "", |app, typed| {
        app.select.wish.preference = typed.parse()?;
        select(app)
    });
    Ok(())
}

fn count(app: &mut App) -> Result<()> {
    dialog::ask(app, "Count", "How many nodes?", "", |app, typed| {
        app.select.count = typed.parse::<NonZeroUsize>().context("type a number from 1 up")?.get();
        draw_nodes(app);
        Ok(())
    });
    Ok(())
}

fn needs(app: &mut App) -> Result<()> {
    let typed: Vec<_> = app.select.wish.needs.iter().map(ToString::to_string).collect();
    let help = "Labels, facts or metrics, with commas between: hw/gpus=4, rack!=r03, idle>=0.9";
    dialog::ask(app, "Needs", help, &typed.join(", "), |app, typed| {
        let needs = typed.split(',').filter(|need| !need.trim().is_empty());
        app.select.wish.needs = needs.map(str::parse).collect::<Result<_, _>>()?;
        select(app)
    });
    Ok(())
}

fn cut(app: &mut App) -> Result<()> {
    let help =
        "Lambda, from 0 (one cluster) to 1 (only equal nodes). Empty cuts at the widest gap.";
    dialog::ask(app, "Cut", help, "", |app, typed| {
        let lambda = Some(typed).filter(|typed| !typed.is_empty()).map(str::parse).transpose();
        app.select.wish.lambda = lambda.context("type a number from 0 to 1")?;
        select(app)
    });
    Ok(())
}

fn sense(app: &mut App) -> Result<()> {
    let help = "In which directory of the nodes may the benchmark write?";
    dialog::ask(app, "Sense, 1 of 3", help, "/var/tmp", |app, scratch| {
        let shared = if app.cluster.demo.is_some() { DEMO_PROGRAM } else { "" };
        let (scratch, help) = (
            scratch.to_owned(),
            "Where do the nodes have Kilter? Empty copies this one for the run.",
        );
        dialog::ask(app, "Sense, 2 of 3", help, shared, move |app, program| {
            let program = (!program.is_empty()).then(|| program.into());
            let scratch = scratch.clone();
            let ways = [
                ("idle", "only idle nodes", false, false),
                ("idle, link", "and each one's link, on a port opened here", false, true),
                ("all", "busy nodes too", true, false),
                ("all, link", "busy nodes too, and links", true, true),
            ];
            let choices = ways.map(|(name, about, ..)| [name, about, ""].map(String::from));
            dialog::pick(app, "Sense, 3 of 3", choices.into(), move |app, at| {
                let sense = Sense::new(&scratch, program, ways[at].2, ways[at].3);
                let work = |cluster: Arc<Cluster>, _| async move {
                    ops::sense::plan(&cluster, sense).await
                };
                app.start("planning", work, plan::propose);
                Ok(())
            });
            Ok(())
        });
        Ok(())
    });
    Ok(())
}
