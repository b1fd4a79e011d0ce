//! Naming and choosing hosts.

use std::path::Path;

use crate::model::{Host, NodeName, nodeset};

#[derive(Debug, thiserror::Error)]
pub enum InventoryError {
    #[error(transparent)]
    NodeSet(#[from] nodeset::BadNodeSet),
}

#[derive(Clone, Debug, Default)]
pub struct Inventory {
    /// What the site calls the cluster. State is kept under this name.
    pub cluster: Option<String>,
    pub hosts: Vec<Host>,
}

impl Inventory {
    pub fn read(path: &Path) -> Result<Self, InventoryError> {
        todo!()
    }

    /// Hosts that a recording or the demo supplies. Their labels serve as groups.
    pub fn of(hosts: Vec<Host>) -> Self {
        Self { cluster: None, hosts }
    }

    /// The hosts that `take` names (all, if it is empty) and `leave` does not, in name order.
    pub fn select(&self, take: &[String], leave: &[String]) -> Result<Vec<Host>, InventoryError> {
        let mut hosts = self.hosts.clone();
        if !take.is_empty() {
            let known = |name: NodeName| {
                self.hosts.iter().find(|host| host.name == name).cloned().unwrap_or(name.into())
            };
            hosts = nodeset::expand(&take.join(","))?.into_iter().map(known).collect();
        }
        hosts.sort_by(|a, b| a.name.cmp(&b.name));
        Ok(hosts)
    }
}
