//! `kilter hosts`.

use std::collections::BTreeMap;

use anyhow::Result;
use indexmap::IndexMap;
use serde::Serialize;

use super::{Context, Status, output};
use crate::cluster::Cluster;
use crate::model::name::natural_order;
use crate::model::nodeset::{fold, fold_last_axis};
use crate::model::{Host, Labels, NodeName, room};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the chosen nodes, without contacting them
    #[command(after_help = "Examples:
  kilter hosts -i hosts.toml -w '@gpu!@rack:r1'
  kilter hosts -i /etc/genders --format groups
  sbatch -w \"$(kilter hosts -w @gpu --format slurm)\" job.sh")]
    Hosts {
        /// How to list them
        #[arg(long, value_enum, default_value = "folded")]
        format: Format,
    },
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Format {
    /// One node set
    Folded,
    /// One node set, in the form that Slurm takes
    Slurm,
    /// A name a line
    Lines,
    /// With labels and logins
    Table,
    /// The inventory's groups, and the chosen nodes in each
    Groups,
}

#[derive(Serialize)]
struct Document<'a> {
    cluster: Option<&'a str>,
    slurm: Option<&'a str>,
    nodeset: String,
    nodes: Vec<HostJson<'a>>,
    groups: BTreeMap<String, Vec<NodeName>>,
}

#[derive(Serialize)]
struct HostJson<'a> {
    node: &'a str,
    labels: &'a Labels,
    address: Option<&'a str>,
    user: Option<&'a str>,
    port: Option<u16>,
    identity_file: Option<&'a str>,
    jump: Option<&'a str>,
    ssh_options: Vec<&'a str>,
    sudo: Option<bool>,
}

impl<'a> From<&'a Host> for HostJson<'a> {
    fn from(Host { name, labels, login }: &'a Host) -> Self {
        Self {
            node: name,
            labels,
            address: login.address.as_deref(),
            user: login.user.as_deref(),
            port: login.port,
            identity_file: login.identity_file.as_deref(),
            jump: login.jump.as_deref(),
            ssh_options: login.ssh_option_names().collect(),
            sudo: login.sudo,
        }
    }
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        let Self::Hosts { format } = self;
        let cluster = cx.cluster()?;
        let names = cluster.hosts.iter().map(|host| &host.name);
        match format {
            _ if cx.global.json => output::json(&Document {
                cluster: cluster.inventory.cluster.as_deref(),
                slurm: cluster.inventory.slurm.as_ref().map(|host| &*host.name),
                nodeset: fold(names),
                nodes: cluster.hosts.iter().map(HostJson::from).collect(),
                groups: cluster.inventory.groups_among(&cluster.hosts)?,
            }),
            Format::Folded => output::print(fold(names)),
            Format::Slurm => output::print(fold_last_axis(names)),
            Format::Lines => output::print(names.map(|it| &**it).collect::<Vec<_>>().join("\n")),
            Format::Table => table(&cluster.hosts),
            Format::Groups => groups(&cluster),
        }?;
        Ok(Status::Well)
    }
}

/// Nodes that are described alike share a row.
fn table(hosts: &[Host]) -> Result<()> {
    let labels = hosts.iter().flat_map(|host| &host.labels);
    room::need(
        labels.map(|(label, value)| 3 * (label.len() + value.len() + 2)).sum(),
        "make the table",
    )?;
    let mut rows = IndexMap::<_, Vec<_>>::new();
    for Host { name, labels, login } in hosts {
        let labels: Vec<_> =
            labels.iter().map(|(label, value)| format!("{label}={value}")).collect();
        let settings = [
            ("address", login.address.clone()),
            ("user", login.user.clone()),
            ("port", login.port.map(|port| port.to_string())),
            ("key", login.identity_file.clone()),
            ("jump", login.jump.clone()),
            (
                "options",
                login.ssh_option_names().map(String::from).reduce(|a, b| format!("{a},{b}")),
            ),
            ("sudo", login.sudo.map(|sudo| sudo.to_string())),
        ];
        let set =
            settings.into_iter().filter_map(|(name, value)| Some(format!("{name}={}", value?)));
        rows.entry((labels.join(" "), set.collect::<Vec<_>>().join(" "))).or_default().push(name);
    }
    let rows = rows.into_iter().map(|((labels, login), names)| [fold(names), labels, login]);
    output::table(["NODES", "LABELS", "LOGIN"], rows)
}

fn groups(cluster: &Cluster) -> Result<()> {
    let mut groups = Vec::from_iter(cluster.inventory.groups_among(&cluster.hosts)?);
    groups.sort_by(|a, b| natural_order(&a.0, &b.0));
    let row = |(name, members): (String, Vec<NodeName>)| {
        [format!("@{name}"), members.len().to_string(), fold(&members)]
    };
    output::table(["GROUP", "COUNT", "NODES"], groups.into_iter().map(row))
}
