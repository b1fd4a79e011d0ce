//! `kilter queue`, `drain` and `undrain`.

mod json;

use std::sync::Arc;

use anyhow::Result;
use indexmap::IndexMap;

use super::runs::WriteOrApply;
use super::{Context, Status, output};
use crate::cluster::Cluster;
use crate::model::text::count;
use crate::model::{NodeName, nodeset};
use crate::ops;
use crate::ops::job::{QUEUE_HEADER, queue_row};
use crate::plan::Plan;
use crate::slurm::state::{Job, JobState, Queue, QueueNode};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Show Slurm's jobs, or with --nodes the states of its nodes
    #[command(after_help = "Examples:\n  kilter queue\n  kilter queue -w cn017\n  \
        kilter queue --nodes -i slurm:head")]
    Queue {
        /// Show nodes and reservations in place of jobs
        #[arg(long)]
        nodes: bool,
    },
    /// Have Slurm start no more jobs on these nodes; running jobs carry on
    #[command(after_help = "Examples:\n  kilter drain cn017 --reason 'fan 3'\n  \
        kilter drain @rack:r03 --reason cooling -o plan.json")]
    Drain {
        /// Why; a node that is drained already keeps its own reason
        #[arg(long, value_name = "TEXT")]
        reason: String,
        #[command(flatten)]
        change: DrainArgs,
    },
    /// Return drained nodes to service
    #[command(after_help = "Example:\n  kilter undrain 'cn[017-020]'")]
    Undrain(DrainArgs),
}

#[derive(clap::Args)]
pub struct DrainArgs {
    /// The nodes: cn[001-200], @gpu
    nodeset: String,
    #[command(flatten)]
    then: WriteOrApply,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Queue { nodes } => queue(cx, nodes).await,
            Self::Drain { reason, change } => {
                let plan = async |cluster: &Arc<Cluster>, nodes: &[NodeName]| {
                    ops::slurm::plan_drain(cluster, nodes, &reason).await
                };
                change.run(cx, Some(&reason), plan).await
            }
            Self::Undrain(change) => change.run(cx, None, ops::slurm::plan_undrain).await,
        }
    }
}

impl DrainArgs {
    async fn run(
        &self,
        cx: &Context,
        drain_reason: Option<&str>,
        plan: impl AsyncFnOnce(&Arc<Cluster>, &[NodeName]) -> Result<Plan>,
    ) -> Result<Status> {
        let cluster = cx.cluster_of_nodes(self.nodeset.clone())?;
        let nodes = cluster.chosen();
        let plan = plan(&cluster, &nodes).await?;
        let queue = cluster.queue_or_empty().await?;
        let is_passed_over = |name: &NodeName| {
            queue.is_unsure(name)
                || queue.node(name).is_none_or(|it| it.waking_for_job && !it.drained)
        };
        let unknown = !queue.nodes.is_empty() && nodes.iter().any(is_passed_over);
        let status = self.then.run(cx, &cluster, plan).await?;
        if let Some(reason) = drain_reason {
            super::job::offer_notice(&queue, &nodes, reason);
        }
        Ok(Status::look_if(unknown || status == Status::Look))
    }
}

async fn queue(cx: &Context, show_nodes: bool) -> Result<Status> {
    let cluster = cx.slurm_cluster()?;
    let (queue, erased) =
        (cluster.slurm.queue().await?, ops::slurm::erased_weights(&cluster).await?);
    let narrowed = cx.global.resolve()?.is_narrowed();
    let chosen = |node: &NodeName| !narrowed || cluster.is_chosen(node);
    let concerns = |job: &&Job| !narrowed || job.nodes.iter().chain(&job.pins).any(chosen);
    let jobs: Vec<_> = queue.running().chain(queue.pending()).filter(concerns).collect();
    let nodes: Vec<_> = queue.nodes.iter().filter(|node| chosen(&node.name)).collect();
    if cx.global.json {
        output::json(&json::QueueJson::new(&queue, &nodes, &jobs, &erased))?;
    } else if show_nodes {
        print_nodes(&queue, &nodes)?;
    } else {
        print_jobs(&queue, &jobs)?;
    }
    if let Some(warning) = ops::place::weights_warning(&cluster).await {
        output::note(format!("warning: {warning}"));
    }
    Ok(Status::look_if(!erased.is_empty() || !queue.unread.is_empty()))
}

fn print_jobs(queue: &Queue, jobs: &[&Job]) -> Result<()> {
    if !jobs.is_empty() {
        output::table(QUEUE_HEADER, jobs.iter().map(|job| queue_row(job, queue.time)))?;
    }
    let running = jobs.iter().filter(|job| job.state == JobState::Running).count();
    output::print(format!("{} running, {} pending", count(running, "job"), jobs.len() - running))
}

fn print_nodes(queue: &Queue, nodes: &[&QueueNode]) -> Result<()> {
    let mut alike: IndexMap<_, Vec<_>> = IndexMap::new();
    for node in nodes {
        let key = (node.partitions.join(","), node.status(), node.reason.as_deref());
        alike.entry(key).or_default().push(&node.name);
    }
    alike.sort_keys();
    let rows = alike.into_iter().map(|((partitions, status, reason), names)| {
        let reason = reason.map_or_else(String::new, |reason| format!("  ({reason})"));
        [
            partitions,
            status.to_owned(),
            names.len().to_string(),
            nodeset::fold(names) + reason.as_str(),
        ]
    });
    output::table(["PARTITION", "STATE", "COUNT", "NODES"], rows)?;
    let mut reservations = queue.reservations.iter();
    reservations.try_for_each(|it| output::print(format!("reservation {}: {it}", it.name)))
}
