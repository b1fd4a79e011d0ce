//! `kilter select`.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use anyhow::Result;
use serde::Serialize;

use crate::cli::{Context, Status, output};
use crate::model::NodeName;
use crate::model::nodeset::{fold, fold_last_axis};
use crate::model::text::{clipped, count};
use crate::ops;
use crate::ops::select::Wish;
use crate::resources::{Need, Preference};

const CLUSTERS_SHOWN: usize = 8;

#[derive(clap::Args)]
pub struct Arguments {
    /// How many nodes
    #[arg(short = 'n', long = "nodes", value_name = "N")]
    count: NonZeroUsize,
    /// Weights (flops=0.7,io=0.3), a name (compute, data, communication, cool), or job:NAME
    #[arg(long, value_name = "PREFERENCE", default_value = "compute")]
    prefer: Preference,
    /// A label, fact or metric that every node must meet: hw/gpus=4, 'idle>=0.9'; may be repeated
    #[arg(long = "need", value_name = "KEY=VALUE")]
    needs: Vec<Need>,
    /// How alike neighbours in a cluster must be, from 0 to 1 [default: at the widest gap]
    #[arg(long, value_name = "L")]
    lambda: Option<f64>,
    /// Also choose nodes that have jobs, or that are reserved within a day
    #[arg(long)]
    busy: bool,
}

#[derive(Serialize)]
struct SelectionJson<'a> {
    selected: &'a [NodeName],
    nodeset: String,
    clusters: Vec<ClusterJson<'a>>,
    lambda: f64,
    weights: BTreeMap<&'a str, f64>,
    unmeasured: &'a [String],
    left_out: Vec<LeftOutJson<'a>>,
    seed: u64,
}

#[derive(Serialize)]
struct ClusterJson<'a> {
    nodes: &'a [NodeName],
    score: f64,
    spread: f64,
    means: BTreeMap<&'a str, f64>,
}

#[derive(Serialize)]
struct LeftOutJson<'a> {
    reason: &'a str,
    nodes: &'a [NodeName],
}

impl Arguments {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let cluster = cx.cluster_or_slurms()?;
        let (wanted, seed) = (self.count.get(), cluster.draw_seed);
        let wish = Wish {
            preference: self.prefer,
            needs: self.needs,
            lambda: self.lambda,
            takes_busy: self.busy,
        };
        let work = cx.waiting("Selecting", async |control| {
            ops::select::choose(&cluster, &wish, control).await
        });
        let (field, clustering) = work.await?;
        let (weights, clusters) = (&field.candidates.weights, &clustering.clusters);
        // Too few nodes would start a job that cannot run.
        let enough = field.candidates.nodes.len() >= wanted;
        let selected = clustering.draw(if enough { wanted } else { 0 }, seed);
        if cx.global.json {
            let metrics = || weights.iter().map(|(metric, _)| metric);
            let clusters = clusters.iter().map(|it| ClusterJson {
                nodes: &it.nodes,
                score: it.score,
                spread: it.spread,
                means: metrics().zip(it.means.iter().copied()).collect(),
            });
            let left_out =
                field.left_out.iter().map(|(reason, nodes)| LeftOutJson { reason, nodes });
            output::json(&SelectionJson {
                selected: &selected,
                nodeset: fold_last_axis(&selected),
                clusters: clusters.collect(),
                lambda: clustering.lambda,
                weights: weights.iter().collect(),
                unmeasured: &field.unmeasured,
                left_out: left_out.collect(),
                seed,
            })?;
        } else {
            let found = count(clusters.len(), "cluster");
            output::note(format!("{found} by {weights}, at lambda {:.3}", clustering.lambda));
            for it in clusters.iter().take(CLUSTERS_SHOWN) {
                let (size, nodes) = (it.nodes.len(), clipped(&fold(&it.nodes), 28));
                output::note(format!(
                    "  score {:.2} {size:>5}  {nodes:28}  {}",
                    it.score, it.apart
                ));
            }
            if clusters.len() > CLUSTERS_SHOWN {
                output::note(format!("  and {} more", clusters.len() - CLUSTERS_SHOWN));
            }
            field.notes().into_iter().for_each(output::note);
            if enough {
                output::print(fold_last_axis(&selected))?;
            }
        }
        if !enough {
            let found = count(field.candidates.nodes.len(), "node");
            let is_held = field.left_out.contains_key(ops::select::HELD);
            let hint = if is_held { "; --busy takes nodes with jobs too" } else { "" };
            output::note(format!(
                "None was selected: {found} can serve, and -n asks for {wanted}{hint}"
            ));
        }
        Ok(Status::look_if(!enough))
    }
}
