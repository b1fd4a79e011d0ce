//! The one engine behind the console and the commands. It owns what is known of the fleet.

pub mod doctor;
pub mod drift;
pub mod facts;
pub mod fix;
mod follow;
pub mod heat;
pub mod memory;
pub mod mln;
mod open;
pub mod org;
pub mod place;
mod plans;
pub mod resources;
mod rewrite;
pub mod runs;
pub mod schedule;
pub mod settings;
pub mod slurm;
pub mod temps;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};

use crate::inventory::Inventory;
use crate::model::{Fleet, Host, Node, NodeName, Observation, RuleFiles, lock};
use crate::plan::Origin;
use crate::transport::{Link, Permit};
pub use open::{Nodes, Options};
use settings::Settings;

pub struct Engine {
    pub origin: Origin,
    pub inventory: Inventory,
    /// The chosen hosts, in name order.
    pub hosts: Vec<Host>,
    /// Hosts that -w did not choose, in name order. They are read for comparison, and never changed.
    pub peers: Vec<Host>,
    /// How -x missed the nodes that it must have meant.
    pub slip: Option<String>,
    pub rules: RuleFiles,
    pub settings: Settings,
    /// This cluster's own folder for history and journals. It may not exist yet.
    pub state: PathBuf,
    pub seed: u64,
    /// For choosing among equals, where one fixed seed would send every job to the same nodes.
    pub draw_seed: u64,
    /// Whether -w or -x chose among the nodes.
    pub is_narrowed: bool,
    /// One for each host and then each peer; a replay has none.
    links: Vec<Arc<dyn Link>>,
    /// One for each host and then each peer.
    nodes: Mutex<Vec<Arc<Node>>>,
    memory: memory::Memory,
    controller: slurm::Controller,
    polling: temps::Polling,
    gathering: facts::Gathering,
}

impl Engine {
    /// The chosen nodes.
    pub fn snapshot(&self) -> Fleet {
        Fleet { now: self.now(), nodes: lock(&self.nodes)[..self.hosts.len()].to_vec() }
    }

    /// The nodes to judge by.
    pub fn snapshot_with_peers(&self) -> Fleet {
        let mut nodes = lock(&self.nodes).clone();
        nodes.sort_by(|a, b| a.name.cmp(&b.name));
        Fleet { now: self.now(), nodes }
    }

    /// A mistyped -x would leave in the very nodes that the admin meant to spare.
    pub fn refuse_slip(&self) -> Result<()> {
        self.slip.as_ref().map_or(Ok(()), |slip| bail!("nothing was changed: {slip}"))
    }

    /// No write to a node or to Slurm is possible without a permit.
    pub fn permit(&self) -> Result<Permit> {
        self.refuse_slip()?;
        Permit::unless(self.settings.read_only)
            .context("Kilter is read-only here, so nothing was changed; run it without --read-only")
    }

    /// Of a chosen node.
    fn position(&self, name: &NodeName) -> Option<usize> {
        self.hosts.binary_search_by(|host| host.name.cmp(name)).ok()
    }

    /// Of a chosen node or a peer, in `links` and `nodes`.
    fn position_with_peers(&self, name: &NodeName) -> Option<usize> {
        let peer = || self.peers.binary_search_by(|host| host.name.cmp(name)).ok();
        self.position(name).or_else(|| Some(self.hosts.len() + peer()?))
    }

    fn link(&self, name: &NodeName) -> Result<&Arc<dyn Link>> {
        let at = self
            .position_with_peers(name)
            .with_context(|| format!("{name} is not among the chosen nodes; add it with -w"))?;
        self.links.get(at).context("a recording has no nodes to ask; name live ones with -w or -i")
    }

    /// Takes in what a node showed.
    fn observe(&self, seen: Observation) {
        let Some(at) = self.position_with_peers(&seen.node) else { return };
        self.memory.note(&seen);
        Arc::make_mut(&mut lock(&self.nodes)[at]).observe(seen);
    }
}

/// Runs heavy work on rayon, so that it never holds up polling or a key press.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (done, result) = tokio::sync::oneshot::channel();
    rayon::spawn(move || drop(done.send(work())));
    Ok(result.await?)
}
