//! Hosts while a file is being read, and the limits on what it may say.

use std::ops::Range;

use rustc_hash::{FxHashMap, FxHashSet};

use super::groups::GroupResolver;
use super::{Inventory, InventoryError};
use crate::model::name::Login;
use crate::model::nodeset::{self, NODE_LIMIT};
use crate::model::{Host, Labels, NodeName, TextFile};

/// One short line can name every node again, so the size of a file does not bound the work.
pub const MENTION_LIMIT: usize = 15 * NODE_LIMIT;
/// A long label or setting counts once more for each so many bytes.
pub const MENTION_BYTES: usize = 64;

/// The hosts that a file has named so far. A host may be named many times.
#[derive(Default)]
pub struct ListedHosts {
    hosts: FxHashMap<NodeName, Host>,
    mentions: usize,
    pub warnings: Vec<String>,
}

fn label_mentions(label: &str, value: &str) -> usize {
    1 + (label.len() + value.len()) / MENTION_BYTES
}

/// What it costs to say this of one node.
pub fn mentions(labels: &Labels, login: &Login) -> usize {
    let settings = [&login.address, &login.user, &login.identity_file, &login.jump];
    let settings = settings.into_iter().flatten().chain(&login.ssh_options);
    settings.map(|it| it.len() / MENTION_BYTES).sum::<usize>()
        + labels.iter().map(|(label, value)| label_mentions(label, value)).sum::<usize>()
}

impl ListedHosts {
    /// Refuses, before the work is done, what `mention` would refuse after it.
    pub fn allow(&self, times: usize) -> Result<(), InventoryError> {
        if times > MENTION_LIMIT - self.mentions { Err(InventoryError::TooOften) } else { Ok(()) }
    }

    pub fn mention(&mut self, times: usize) -> Result<(), InventoryError> {
        self.allow(times)?;
        self.mentions += times;
        Ok(())
    }

    /// A node set that stands within `place`. The names that it takes out again count here.
    pub fn expand(
        &mut self,
        resolver: &mut GroupResolver,
        nodes: &str,
        file: &TextFile,
        place: Range<usize>,
    ) -> Result<Vec<NodeName>, InventoryError> {
        let names = resolver.expand(nodes).map_err(|error| error.in_file(file, place))?;
        self.mention(nodeset::mentions(nodes).saturating_sub(names.len()))?;
        Ok(names)
    }

    pub fn host(
        &mut self,
        name: NodeName,
        new: impl FnOnce(NodeName) -> Host,
    ) -> Result<&mut Host, InventoryError> {
        self.mention(1)?;
        if self.hosts.contains_key(&name) {
            return Ok(self.hosts.entry(name).or_insert_with_key(|name| name.clone().into()));
        } else if self.hosts.len() >= NODE_LIMIT {
            return Err(InventoryError::TooMany);
        }
        let host = new(name.clone());
        self.mention(mentions(&host.labels, &host.login))?;
        Ok(self.hosts.entry(name).or_insert(host))
    }

    /// Labels a listed node. Returns a complaint if it had another value.
    pub fn label(
        &mut self,
        name: &NodeName,
        label: &str,
        value: &str,
    ) -> Result<Option<String>, InventoryError> {
        self.mention(label_mentions(label, value))?;
        let host = self.hosts.get_mut(name);
        let before = host.and_then(|host| host.labels.insert(label.to_owned(), value.to_owned()));
        Ok(before.filter(|it| it != value).map(|it| format!("{name} has {label}={it} already")))
    }

    /// Takes the hosts. The count of mentions goes on, for the groups.
    pub fn inventory(&mut self) -> Inventory {
        let mut hosts = Vec::from_iter(std::mem::take(&mut self.hosts).into_values());
        hosts.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        // Most hosts have the labels of many others, and can share them.
        let mut known = FxHashSet::<Labels>::default();
        for host in &mut hosts {
            match known.get(&host.labels) {
                Some(same) => host.labels = same.clone(),
                None => _ = known.insert(host.labels.clone()),
            }
        }
        Inventory { hosts, warnings: std::mem::take(&mut self.warnings), ..Inventory::default() }
    }
}
