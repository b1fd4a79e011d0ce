//! Naming and choosing hosts.

mod ansible;
mod choice;
mod clustershell;
mod format;
mod groups;
mod lists;
mod login;
mod native;

use std::collections::BTreeMap;
use std::path::Path;

use crate::model::file::ReadError;
use crate::model::nodeset::{BadNodeSet, NODE_LIMIT};
use crate::model::{Diagnostic, Host, NodeName};
pub use choice::Choice;
use groups::Resolver;

/// One short line can name every node again, so the size of a file does not bound the work.
const MENTION_LIMIT: usize = 15 * NODE_LIMIT;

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

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// What the site calls the cluster. State is kept under this name.
    pub cluster: Option<String>,
    /// In name order.
    pub hosts: Vec<Host>,
    /// Where Slurm's commands are run, if not on this machine.
    pub slurm: Option<Host>,
    groups: BTreeMap<String, Vec<NodeName>>,
    /// These hold for a node that is named without being listed, too.
    defaults: native::Defaults,
    /// The hosts are simulated or recorded, so this machine's ClusterShell groups are not theirs.
    self_contained: bool,
}

/// Hosts while a file is being read.
#[derive(Default)]
struct Listed {
    hosts: BTreeMap<NodeName, Host>,
    mentions: usize,
}

impl Listed {
    fn mention(&mut self, times: usize) -> Result<(), InventoryError> {
        self.mentions += times;
        if self.mentions > MENTION_LIMIT { Err(InventoryError::TooOften) } else { Ok(()) }
    }

    fn host(
        &mut self,
        name: NodeName,
        new: impl FnOnce(NodeName) -> Host,
    ) -> Result<&mut Host, InventoryError> {
        self.mention(1)?;
        if self.hosts.len() >= NODE_LIMIT && !self.hosts.contains_key(&name) {
            return Err(InventoryError::TooMany);
        }
        Ok(self.hosts.entry(name).or_insert_with_key(|name| new(name.clone())))
    }

    fn into_inventory(self) -> Inventory {
        Inventory { hosts: self.hosts.into_values().collect(), ..Inventory::default() }
    }
}

fn unusable(path: &Path, problem: impl Into<String>) -> InventoryError {
    InventoryError::Unusable { path: path.display().to_string(), problem: problem.into() }
}

impl Inventory {
    /// Reads TOML, a host list, genders or an Ansible inventory.
    pub fn read(path: &Path) -> Result<Self, InventoryError> {
        format::read(path)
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
        Resolver::new(self).expand(expression)
    }

    /// Each named group and `label:value` that holds some of `hosts`, which are in name order.
    pub fn groups_among(&self, hosts: &[Host]) -> BTreeMap<String, Vec<NodeName>> {
        let mut groups = BTreeMap::<String, Vec<NodeName>>::new();
        for host in hosts {
            for (label, value) in &host.labels {
                groups.entry(format!("{label}:{value}")).or_default().push(host.name.clone());
            }
        }
        for (name, members) in &self.groups {
            let among = members.iter().filter(|member| find(hosts, member).is_some());
            groups.insert(name.clone(), among.cloned().collect());
        }
        groups.retain(|_, members| !members.is_empty());
        groups
    }
}

fn find<'a>(hosts: &'a [Host], name: &NodeName) -> Option<&'a Host> {
    hosts.binary_search_by(|host| host.name.cmp(name)).ok().map(|at| &hosts[at])
}
