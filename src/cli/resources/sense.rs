//! `kilter sense`.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

use anyhow::{Context as _, Result, ensure};
use serde::Serialize;

use crate::cli::runs::WriteOrApply;
use crate::cli::{Context, Status, output};
use crate::cluster::{Cluster, Nodes};
use crate::model::fleet::Metrics;
use crate::ops;
use crate::ops::benchmark;
use crate::ops::sense::DEMO_PROGRAM;
use crate::plan::Sense;
use crate::resources::{ALONE, LINK, SENSED, figure};
use crate::transport::speed;

#[derive(clap::Args)]
pub struct Arguments {
    /// A directory on each node, whose disk is measured and where Kilter's copy goes
    #[arg(long, value_name = "DIR")]
    scratch: Option<String>,
    /// Where the nodes have Kilter [default: copy this one for the run]
    #[arg(long, value_name = "PATH")]
    program: Option<String>,
    /// Measure busy nodes too
    #[arg(long)]
    busy: bool,
    /// Also measure each node's link to this machine, on a port that is opened here for it
    #[arg(long)]
    link: bool,
    #[command(flatten)]
    then: WriteOrApply,
    /// What a plan runs on a node: it reads no settings and keeps no history
    #[arg(long, hide = true, requires = "scratch")]
    on_node: bool,
    /// What a plan runs on a node to measure its link
    #[arg(long, hide = true, requires = "greeting")]
    send: Option<SocketAddr>,
    #[arg(long, hide = true, requires = "send")]
    greeting: Option<String>,
}

impl Arguments {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        if let Some((to, greeting)) = self.send.zip(self.greeting) {
            speed::send(to, &greeting).with_context(|| format!("cannot send to {}", to.ip()))?;
            return Ok(Status::Well);
        }
        let here = self.scratch.as_ref().map_or_else(std::env::temp_dir, PathBuf::from);
        if self.on_node {
            return print(cx, &benchmark::measure(&here)?);
        }
        let mut options = cx.global.resolve()?;
        if matches!(options.nodes, Nodes::Local) || !options.names_nodes() {
            ensure!(
                self.then.output.is_none()
                    && self.program.is_none()
                    && !self.link
                    && !self.then.how.dry_run,
                "this machine is measured without a plan; name other nodes with -w or -i"
            );
            options.nodes = Nodes::Local;
            return print(cx, &ops::sense::measure_here(&*cx.cluster_with(&options)?, here).await?);
        }
        let simulated =
            |path: &str| matches!(options.nodes, Nodes::Demo(_)).then(|| path.to_owned());
        let scratch = self.scratch.or(simulated("/tmp"));
        let scratch =
            scratch.context("name a directory on the nodes to write in, with --scratch")?;
        let sense =
            Sense::new(&scratch, self.program.or(simulated(DEMO_PROGRAM)), self.busy, self.link);
        let cluster = cx.cluster_with(&options)?;
        let plan = ops::sense::plan(&cluster, sense).await?;
        let status = self.then.run(cx, &cluster, plan).await?;
        if !cx.global.json {
            summarise(&cluster)?;
        }
        Ok(status)
    }
}

#[derive(Serialize)]
struct SenseJson<'a> {
    metrics: &'a BTreeMap<String, f64>,
}

fn print(cx: &Context, metrics: &Metrics) -> Result<Status> {
    if cx.global.json {
        return output::json(&SenseJson { metrics }).map(|()| Status::Well);
    }
    let rows = SENSED.into_iter().filter(|(name, _)| *name != LINK).map(|(name, unit)| {
        [name.into(), metrics.get(name).map_or("unknown".into(), |it| figure(*it)), unit.into()]
    });
    output::table(["METRIC", "VALUE", "UNIT"], rows)?;
    if metrics.get(ALONE) == Some(&0.0) {
        output::note("Other work was running, so this is what the machine had to spare.");
    }
    Ok(Status::Well)
}

/// Of the nodes that have just been measured, if any were.
fn summarise(cluster: &Cluster) -> Result<()> {
    let fleet = cluster.snapshot();
    let rows = SENSED.into_iter().filter_map(|(name, unit)| {
        let values = fleet.nodes.iter().filter_map(|it| Some((*it.metrics.get(name)?, &it.name)));
        let mut values: Vec<_> = values.collect();
        values.sort_by(|a, b| a.0.total_cmp(&b.0));
        let shown = |(value, node): &(f64, _)| format!("{} ({node})", figure(*value));
        let (least, most) = (shown(values.first()?), shown(values.last()?));
        Some([name.into(), unit.into(), least, figure(values[values.len() / 2].0), most])
    });
    let rows: Vec<_> = rows.collect();
    if !rows.is_empty() {
        output::table(["METRIC", "UNIT", "LEAST", "MEDIAN", "MOST"], rows)?;
        output::note("`kilter drift` now reports any node that is slower than its like.");
    }
    Ok(())
}
