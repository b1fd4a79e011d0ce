//! Naming and choosing hosts.

mod ansible;
mod choice;
mod clustershell;
mod format;
mod groups;
mod listed;
mod lists;
mod login;
mod native;
mod ssh_arguments;

use std::collections::BTreeMap;
use std::path::Path;

use crate::model::file::ReadError;
use crate::model::nodeset::{BadNodeSet, NODE_LIMIT};
use crate::model::room::{self, NoRoom};
use crate::model::{Diagnostic, Host, NodeName};
use crate::transport::Timeouts;
pub use choice::ChosenHosts;
use groups::GroupResolver;
use listed::{ListedHosts, MENTION_LIMIT};

/// About what a small group takes to make and print.
const GROUP_BYTES: usize = 400;
/// What is kept of another tool's variables or columns. The rest may hold secrets, and labels end
/// up in recordings.
const USUAL_LABELS: [&str; 5] = ["rack", "slot", "switch", "role", "pool"];

/// Why the hosts could not be listed or chosen.
#[derive(Debug, thiserror::Error)]
pub enum InventoryError {
    #[error(transparent)]
    NodeSet(#[from] BadNodeSet),
    #[error(transparent)]
    Read(#[from] ReadError),
    #[error(transparent)]
    Invalid(#[from] Diagnostic),
    #[error("{path}: {problem}")]
    Unusable { path: String, problem: String },
    #[error("more than the limit of {NODE_LIMIT} nodes are named; check the ranges")]
    TooMany,
    #[error("nodes and their attributes are named over {MENTION_LIMIT} times; check the ranges")]
    TooOften,
}

/// All of a cluster's hosts, whatever format named them, before -w and -x choose.
#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// What the site calls the cluster. State is kept under this name.
    pub cluster: Option<String>,
    /// In name order.
    pub hosts: Vec<Host>,
    /// Where Slurm's commands are run, if not on this machine.
    pub slurm: Option<Host>,
    /// Of lines that have two readings.
    pub warnings: Vec<String>,
    /// For ClusterShell's group commands.
    pub timeouts: Timeouts,
    groups: BTreeMap<String, Vec<NodeName>>,
    /// These hold for a node that is named without being listed, too.
    defaults: native::Defaults,
    /// The hosts are simulated or recorded, so this machine's ClusterShell groups are not theirs.
    self_contained: bool,
}

fn unusable(path: &Path, problem: impl Into<String>) -> InventoryError {
    InventoryError::Unusable { path: path.display().to_string(), problem: problem.into() }
}

impl Inventory {
    /// Reads TOML, a host list, genders or an Ansible inventory.
    pub fn read(path: &Path, timeouts: Timeouts) -> Result<Self, InventoryError> {
        format::read(path, timeouts)
    }

    /// Hosts that a recording or the demo supplies. Their labels serve as groups.
    pub fn of(mut hosts: Vec<Host>) -> Self {
        hosts.sort_by(|a, b| a.name.cmp(&b.name));
        Self { hosts, self_contained: true, ..Self::default() }
    }

    /// For hosts that are real, to which this machine's ClusterShell groups apply.
    pub fn on_this_site(self) -> Self {
        Self { self_contained: false, ..self }
    }

    /// Adds groups, such as Slurm's partitions. A group that the inventory has already stands.
    pub fn with_groups(
        mut self,
        groups: impl IntoIterator<Item = (String, Vec<NodeName>)>,
    ) -> Self {
        for (name, mut members) in groups {
            members.sort();
            members.dedup();
            self.groups.entry(name).or_insert(members);
        }
        self
    }

    /// The names in a node set, which may use this inventory's groups.
    pub fn expand(&self, expression: &str) -> Result<Vec<NodeName>, BadNodeSet> {
        GroupResolver::new(self).expand(expression)
    }

    /// Each named group and `label:value` that holds some of `hosts`, which are in name order.
    pub fn groups_among(&self, hosts: &[Host]) -> Result<BTreeMap<String, Vec<NodeName>>, NoRoom> {
        let (mut groups, mut checked) = (BTreeMap::<String, Vec<NodeName>>::new(), 0);
        for host in hosts {
            // Of Slurm's lists, each item is a group and the whole is none.
            let is_list = |(label, value): &(&String, &String)| {
                matches!(label.as_str(), "feature" | "gres") && value.contains(',')
            };
            for (label, value) in host.labels.iter().filter(|it| !is_list(it)) {
                groups.entry(format!("{label}:{value}")).or_default().push(host.name.clone());
            }
            // With labels that differ on every node, there may be millions.
            if groups.len() > checked + checked / 4 {
                checked = groups.len();
                room::need(checked * GROUP_BYTES, "list the groups")?;
            }
        }
        for (name, members) in &self.groups {
            let among = members.iter().filter(|member| find(hosts, member).is_some());
            groups.insert(name.clone(), among.cloned().collect());
        }
        groups.retain(|_, members| !members.is_empty());
        Ok(groups)
    }
}

fn find<'a>(hosts: &'a [Host], name: &NodeName) -> Option<&'a Host> {
    hosts.binary_search_by(|host| host.name.cmp(name)).ok().map(|at| &hosts[at])
}
