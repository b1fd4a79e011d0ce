//! `kilter rollout`: planning a change on purpose.

use std::path::PathBuf;

use anyhow::Result;

use super::runs::WriteOrApply;
use super::{Context, Status};
use crate::model::NodeName;
use crate::ops;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Give the chosen nodes a sysctl or a file on purpose, with a preview, a canary and an undo
    #[command(subcommand)]
    Rollout(RolledOut),
}

#[derive(clap::Subcommand)]
pub enum RolledOut {
    /// Set sysctls, now and for every boot
    #[command(after_help = "Examples:
  kilter rollout sysctl vm.swappiness=10 -w @gpu
  kilter rollout sysctl 'net.ipv4.tcp_rmem=4096 131072 16777216' -o plan.json")]
    Sysctl {
        #[arg(required = true, value_name = "NAME=VALUE")]
        settings: Vec<String>,
        #[command(flatten)]
        then: WriteOrApply,
    },
    /// Put a file of yours on the nodes. slurm.conf goes to all of Slurm's hosts or none
    #[command(after_help = "Examples:
  kilter rollout file nhc.conf /etc/nhc/nhc.conf -i hosts.toml
  kilter rollout file slurm.conf /etc/slurm/slurm.conf -w 'head,cn[001-200]'")]
    File {
        /// The file on this machine
        #[arg(value_name = "LOCAL")]
        source: PathBuf,
        /// Its path on the nodes
        path: String,
        /// For slurm.conf: a host with a controller's copy [default: each SlurmctldHost]
        #[arg(long = "controller", value_name = "HOST", value_delimiter = ',')]
        controllers: Vec<NodeName>,
        #[command(flatten)]
        then: WriteOrApply,
    },
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Rollout(change) = self;
        let (RolledOut::Sysctl { then, .. } | RolledOut::File { then, .. }) = &change;
        let cluster = cx.cluster()?;
        let nodes = cluster.chosen();
        let plan = cx.waiting("Planning", async |control| match &change {
            RolledOut::Sysctl { settings, .. } => {
                ops::rollout::sysctls(&cluster, &nodes, settings, control).await
            }
            RolledOut::File { source, path, controllers, .. } => {
                let local = ops::rollout::read_local(source)?;
                ops::rollout::file(&cluster, &nodes, (&local, path), controllers, control).await
            }
        });
        let plan = plan.await?;
        let misses_some = !plan.advice.is_empty();
        let status = then.run(cx, &cluster, plan).await?;
        Ok(Status::look_if(misses_some || status == Status::Look))
    }
}
