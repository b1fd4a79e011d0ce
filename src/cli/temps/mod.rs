//! `kilter temps` and `kilter gather`.

mod csv;
mod json;
pub(super) mod prometheus;
mod table;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;

use super::{Context, Status, output};
use crate::cluster::temps::Gather;
use crate::model::text::{count, inert};
use crate::model::{Fleet, Node, NodeName, nodeset};
use crate::thermal::unknown;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Read every node's temperatures once
    #[command(after_help = "Examples:\n  kilter temps -w 'cn[001-200]'\n  \
        kilter temps -w cn017 --sensors\n  kilter temps -i hosts.toml --format prometheus")]
    Temps(TempsArgs),
    /// Record temperatures and configuration, for --from to replay
    #[command(after_help = "Examples:\n  kilter gather -w 'cn[001-200]' -o today.jsonl\n  \
        kilter gather -i hosts.toml -o hour.jsonl --only temps --rounds 360 --interval 10")]
    Gather(GatherArgs),
}

#[derive(clap::Args)]
pub struct TempsArgs {
    /// A row for each sensor, not for each node
    #[arg(long)]
    sensors: bool,
    /// How to print [default: table]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Table,
    Csv,
    Prometheus,
}

#[derive(clap::Args)]
pub struct GatherArgs {
    /// The recording to write; an existing file is replaced
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Leave out the rest
    #[arg(long, value_enum)]
    only: Option<Part>,
    /// How many times to read each node
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..))]
    rounds: u32,
    /// From the start of one round to the next; 0 is back to back [default: as in the console, 2]
    #[arg(long, value_name = "SECONDS", value_parser = interval)]
    interval: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Temps,
    Facts,
}

fn interval(text: &str) -> Result<Duration, &'static str> {
    let seconds = text.parse().ok().filter(|seconds| (0.0..=86_400.0).contains(seconds));
    seconds.map(Duration::from_secs_f64).ok_or("expected a number of seconds from 0 to 86400")
}

impl Command {
    /// Whether it spends most of its time waiting for the next round.
    pub fn is_paced(&self) -> bool {
        matches!(self, Self::Gather(it) if it.rounds > 1 && it.interval != Some(Duration::ZERO))
    }

    pub async fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Temps(args) => temps(args, cx).await,
            Self::Gather(args) => gather(args, cx).await,
        }
    }
}

async fn temps(args: TempsArgs, cx: &Context) -> Result<Status> {
    ensure!(!cx.global.json || args.format.is_none(), "give either --json or --format, not both");
    let cluster = cx.cluster()?;
    cx.waiting("Reading sensors", async |control| {
        cluster.read_temps(control).await;
        Ok(control.check()?)
    })
    .await?;
    let fleet = cluster.snapshot();
    // A slow node makes the others' readings older, but in one live pass none is stale.
    let is_stale = |node: &Node| cluster.is_recorded() && cluster.is_stale(node, fleet.now);
    let gaps = gaps(&fleet, is_stale);
    let format = args.format.unwrap_or(Format::Table);
    if cx.global.json || format != Format::Table {
        gaps.iter().for_each(output::note);
    }
    match format {
        _ if cx.global.json => json::temps(&fleet, &cluster.origin)?,
        Format::Table => table::print(&cluster, &fleet, args.sensors, (is_stale, &gaps))?,
        Format::Csv => output::raw(|out| csv::write(out, &fleet, args.sensors))?,
        Format::Prometheus => output::raw(|out| prometheus::write(out, &fleet))?,
    }
    Ok(Status::look_if(!gaps.is_empty() || fleet.nodes.iter().any(|node| !node.is_up())))
}

/// What is unknown of the nodes that answered.
fn gaps(fleet: &Fleet, is_stale: impl Fn(&Node) -> bool) -> Vec<String> {
    let up = || fleet.nodes.iter().map(|node| &**node).filter(|node| node.is_up());
    let mut by_reason: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for node in up() {
        let why = unknown::of_cpus(node, is_stale(node));
        why.into_iter().for_each(|why| by_reason.entry(why).or_default().push(&node.name));
    }
    let lines =
        by_reason.into_iter().map(|(why, nodes)| format!("{why}: {}", nodeset::fold(nodes)));
    lines.chain(unknown::failures(up())).collect()
}

async fn gather(args: GatherArgs, cx: &Context) -> Result<Status> {
    let cluster = cx.cluster()?;
    let what = Gather {
        temps: args.only != Some(Part::Facts),
        facts: args.only != Some(Part::Temps),
        rounds: args.rounds,
        interval: args.interval.unwrap_or(cluster.settings.polling.round.0),
    };
    let (gathered, interrupted) = cx
        .waiting("Gathering", async |control| {
            Ok((cluster.gather(what, &args.output, control).await?, control.is_cancelled()))
        })
        .await?;
    ensure!(gathered.lines > 0, "interrupted before any node answered; nothing was written");
    if cx.global.json {
        json::gathered(&gathered, &args.output, interrupted)?;
    } else {
        // On standard error, since the recording may be going to standard output.
        let (lines, nodes) =
            (count(gathered.lines as usize, "line"), count(cluster.hosts.len(), "node"));
        let early = if interrupted { ", until interrupted" } else { "" };
        output::note(format!("Wrote {lines} for {nodes} to {}{early}.", args.output.display()));
        for (why, nodes) in &gathered.unreachable {
            output::note(unreachable(nodes, why));
        }
    }
    Ok(Status::look_if(!gathered.unreachable.is_empty()))
}

fn unreachable(nodes: &BTreeSet<NodeName>, why: &str) -> String {
    format!("unreachable: {}: {}", nodeset::fold(nodes), inert(why))
}
