//! Slurm's nodes as an inventory, and what it says of them as groups: `@gpu`, `@a100`, `@drained`.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, bail};

use super::Cluster;
use crate::inventory::Inventory;
use crate::model::nodeset::{self, Reference, SyntaxFault};
use crate::model::{Host, NodeName};
use crate::slurm::state::{Queue, QueueNode};
use crate::slurm::{Controller, SlurmError, SlurmSettings};
use crate::transport::Connector;

/// The host in `-i slurm:HOST`, which for `-i slurm` is empty. A file of that name is `./slurm`.
pub fn inventory_host(inventory: &Path) -> Option<&str> {
    let rest = inventory.to_str()?.strip_prefix("slurm")?;
    rest.strip_prefix(':').or(rest.is_empty().then_some(rest))
}

impl Controller {
    /// `host` is empty for this machine.
    pub fn as_inventory(
        host: &str,
        connector: &Connector,
        settings: &SlurmSettings,
    ) -> Result<(Self, Inventory)> {
        let host =
            (!host.is_empty()).then(|| host.parse::<NodeName>()).transpose()?.map(Host::from);
        let mut controller = Self::live(host.as_ref(), connector, settings);
        controller.is_inventory = true;
        let queue = controller.wait_for_queue().context("cannot take the nodes from Slurm")?;
        // One name for each group is enough to list; `lend_groups` knows the others.
        let (mut groups, partitions) = (queue.groups(), queue.partitions());
        groups.retain(|name, _| match name.split_once(':') {
            Some(("feature" | "gres", _)) => true,
            _ => partitions.contains_key(&**name) || QueueNode::STATUSES.contains(&&**name),
        });
        let host_of = |node: &QueueNode| Host { labels: node.labels(), ..node.name.clone().into() };
        let hosts = queue.nodes.iter().map(host_of).collect();
        let mut inventory = Inventory::of(hosts).with_groups(groups).on_this_site();
        inventory.cluster = host.as_ref().map(|host| format!("slurm-{}", host.name));
        inventory.slurm = host;
        Ok((controller, inventory))
    }

    fn wait_for_queue(&self) -> Result<Arc<Queue>, SlurmError> {
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(self.queue()))
    }

    /// An inventory's own groups and labels come first, unless it is Slurm's.
    fn decides(&self, inventory: &Inventory, group: &str) -> bool {
        self.is_inventory || inventory.expand(&format!("@{group}")).is_err()
    }

    /// Adds Slurm's groups that these node sets name. Slurm is asked only if one of them needs it.
    pub fn lend_groups<'a>(
        &self,
        inventory: Inventory,
        expressions: impl Iterator<Item = &'a String>,
    ) -> Result<Inventory> {
        let mut wanted = BTreeSet::new();
        for expression in expressions.filter(|it| it.contains('@')) {
            // Its faults are reported when it is expanded in earnest.
            drop(nodeset::expand_with(expression, |reference| {
                if let Reference::Group(name) = reference {
                    wanted.insert(name.to_owned());
                }
                Ok(Vec::new())
            }));
        }
        wanted.retain(|name| self.decides(&inventory, name));
        let Some(first) = wanted.first() else { return Ok(inventory) };
        let mut groups = match self.wait_for_queue() {
            Err(SlurmError::Missing(_)) => return Ok(inventory),
            Ok(queue) => queue.groups(),
            Err(why) => {
                let own = inventory.expand(&format!("@{first}")).err().map(|bad| bad.fault.hint);
                let hint = own.map(|hint| format!(" ({hint})")).unwrap_or_default();
                bail!(
                    "@{first} is none of your groups{hint}, and Slurm cannot say if it is one of its own: {why}"
                )
            }
        };
        groups.retain(|name, _| wanted.contains(name));
        let listed: BTreeSet<_> = inventory.hosts.iter().map(|host| &host.name).collect();
        for nodes in groups.values_mut().filter(|_| !listed.is_empty()) {
            nodes.retain(|node| listed.contains(node));
        }
        Ok(inventory.with_groups(groups))
    }
}

impl Cluster {
    /// The nodes of a node set, with Slurm's groups as they were last seen and not as at the start.
    pub fn expand(&self, expression: &str) -> Result<Vec<NodeName>> {
        let groups = self.slurm.known_queue().map(|queue| queue.map(|queue| queue.groups()));
        let own = |word: &str| self.inventory.expand(word).map_err(|bad| bad.fault);
        Ok(nodeset::expand_with(expression, |reference| {
            let name = match reference {
                Reference::Wildcard(pattern) => return own(pattern),
                Reference::Group(name) => name,
            };
            let is_state = QueueNode::STATUSES.contains(&name.trim_start_matches("state:"));
            match groups.as_ref().filter(|_| self.slurm.decides(&self.inventory, name)) {
                Some(Ok(groups)) if groups.contains_key(name) => Ok(groups[name].clone()),
                Some(Err(error)) if is_state => Err(SyntaxFault::new(error.to_string(), "")),
                _ => own(&format!("@{name}")),
            }
        })?)
    }
}
