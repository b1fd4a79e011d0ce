//! `kilter hot`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::{Value, json};

use super::{Context, Status, output};
use crate::cluster::Cluster;
use crate::ops;
use crate::thermal::{Curve, Incident, Survey};

pub const WIDTH: usize = 80;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List hot spots, worst first, with their causes and the jobs that they affect
    #[command(after_help = "Examples:\n  kilter hot --demo\n  kilter hot --profiles -w @rack:r03")]
    Hot {
        /// Show each node's thermal profile instead
        #[arg(long)]
        profiles: bool,
    },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Hot { profiles } = self;
        hot(cx, profiles).await
    }
}

pub async fn survey(cx: &Context) -> Result<(Arc<Cluster>, Arc<Survey>)> {
    let cluster = cx.cluster()?;
    let survey =
        cx.waiting("surveying", async |control| ops::heat::find(&cluster, control).await).await?;
    Ok((cluster, survey))
}

async fn hot(cx: &Context, profiles: bool) -> Result<Status> {
    let (cluster, survey) = survey(cx).await?;
    let unknown = survey.unknown_nodes();
    match (profiles, cx.global.json) {
        (true, true) => output::json(&profiles_json(&cluster, &survey))?,
        (true, false) => print_profiles(&survey)?,
        (false, true) => output::json(&json!({
            "time": survey.fleet.now,
            "incidents": Value::from_iter(survey.incidents.iter().map(incident_json)),
            "unknown": unknown,
            "notes": survey.notes(),
        }))?,
        (false, false) => output::print(survey.report(WIDTH))?,
    }
    Ok(Status::look_if(!unknown.is_empty() || !profiles && !survey.incidents.is_empty()))
}

fn incident_json(it: &Incident) -> Value {
    let jobs = it.jobs.as_ref().map(|jobs| {
        Value::from_iter(
            jobs.iter().map(|job| json!({ "job": job.id, "name": job.name, "user": job.user })),
        )
    });
    let because = it
        .because
        .iter()
        .map(|it| json!({ "source": it.source, "weight": it.weight, "text": it.text }));
    json!({
        "cause": it.cause.name(), "probability": it.probability, "rack": it.rack, "nodes": it.nodes,
        "worst": it.worst, "celsius": it.celsius, "limit": it.limit, "margin": it.margin(),
        "load_known": it.load_known, "doubt": it.doubt.map(|doubt| doubt.name()),
        "above_peers": it.above_peers, "above_past": it.above_past, "celsius_per_minute": it.trend,
        "throttling": it.throttling, "drained": it.drained, "jobs": jobs, "users": it.users(),
        "details": it.details, "because": Value::from_iter(because),
    })
}

fn profiles_json(cluster: &Cluster, survey: &Survey) -> Value {
    let profiles = survey.fleet.nodes.iter().enumerate().filter_map(|(at, node)| {
        let profile = survey.profiles[at].as_ref()?;
        let Curve { idle, rise, below } = profile.curve;
        let sockets = profile.sockets.iter().map(|(socket, it)| json!({ "socket": socket, "idle": it.idle, "rise": it.rise }));
        let cores = ops::heat::core_curves(cluster, node, profile).into_iter().map(|it| {
            json!({ "socket": it.socket, "index": it.index, "idle": it.curve.idle, "rise": it.curve.rise })
        });
        Some(json!({
            "node": node.name, "idle": idle, "rise": rise, "below": below, "lag_seconds": profile.lag,
            "learned": profile.learned, "samples": profile.samples, "peers": profile.peers,
            "fitness": survey.fitness(at),
            "sockets": Value::from_iter(sockets), "cores": Value::from_iter(cores),
        }))
    });
    json!({ "profiles": Value::from_iter(profiles), "unknown": survey.unknown_nodes() })
}

fn print_profiles(survey: &Survey) -> Result<()> {
    let rows = survey.fleet.nodes.iter().enumerate().map(|(at, node)| {
        let profile = survey.profiles[at].as_ref();
        let figures = profile.map(|it| [it.curve.idle, it.curve.rise, it.curve.below]);
        let [idle, rise, below] =
            [0, 1, 2].map(|term| figures.map_or("?".to_owned(), |it| format!("{:.1}", it[term])));
        let lag = profile.map_or("?".to_owned(), |it| format!("{:.0}s", it.lag));
        let fit = survey.fitness(at).map_or("?".to_owned(), |fit| format!("{fit:.2}"));
        let basis = profile
            .map_or(survey.unknown[at].unwrap_or("load unknown").to_owned(), |it| it.basis());
        [node.name.to_string(), idle, rise, below, lag, fit, basis]
    });
    output::table(["NODE", "IDLE", "RISE", "BELOW", "LAG", "FIT", "BASIS"], rows)?;
    survey.unjudged().into_iter().for_each(output::note);
    Ok(())
}
