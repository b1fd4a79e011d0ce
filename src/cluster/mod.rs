//! A cluster: its nodes, their past, its Slurm and its rules. Live, demo or replay is chosen in `open`.

pub mod attach;
pub mod facts;
mod groups;
pub mod history;
mod models;
pub mod notify;
mod open;
pub mod panics;
mod readings;
pub mod settings;
pub mod temps;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result, bail};

use crate::inventory::Inventory;
use crate::model::fleet::Metrics;
use crate::model::problem::Problem;
use crate::model::{Fleet, Host, Node, NodeName, Observation, lock};
use crate::plan::Origin;
use crate::slurm::state::Queue;
use crate::slurm::{Controller, SlurmError};
use crate::transport::{Link, Permit};
pub use groups::inventory_host;
pub use open::{Nodes, Options, clusters_folder};
use settings::Settings;

/// All that is known of one cluster, and the ways to learn more.
pub struct Cluster {
    pub origin: Origin,
    pub inventory: Inventory,
    /// The chosen hosts, in name order.
    pub hosts: Vec<Host>,
    /// Hosts that -w did not choose, in name order. They are read for comparison, and never changed.
    pub peers: Vec<Host>,
    /// How -x missed the nodes that it must have meant.
    pub slip: Option<String>,
    models: models::Models,
    pub settings: Settings,
    /// This cluster's own folder for history and journals. It may not exist yet.
    pub state: PathBuf,
    /// The room, if the nodes are simulated.
    pub demo: Option<Arc<crate::demo::DemoRoom>>,
    pub seed: u64,
    /// For choosing among equals, where one fixed seed would send every job to the same nodes.
    pub draw_seed: u64,
    /// Whether -w or -x chose among the nodes.
    pub is_narrowed: bool,
    /// One for each host and then each peer; a replay has none.
    pub links: Vec<Arc<dyn Link>>,
    /// One for each host and then each peer.
    nodes: Mutex<Vec<Arc<Node>>>,
    pub history: history::HistorySource,
    pub slurm: Controller,
    /// As the watch last had them, if this process has one.
    problems: Mutex<Option<Arc<Vec<Problem>>>>,
    polling: temps::Polling,
    pub attachment: attach::Attachment,
    pub gathering: facts::Gathering,
}

impl Cluster {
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

    /// As `queue`, but an empty one where there is no Slurm, so that plans can still be previewed.
    pub async fn queue_or_empty(&self) -> Result<Arc<Queue>, SlurmError> {
        match self.slurm.queue().await {
            Err(SlurmError::Missing(_)) => {
                Ok(Arc::new(Queue { time: self.now(), ..Queue::default() }))
            }
            answer => answer,
        }
    }

    /// A mistyped -x would leave in the very nodes that the admin meant to spare.
    pub fn refuse_slip(&self) -> Result<()> {
        self.slip.as_ref().map_or(Ok(()), |slip| bail!("nothing was changed: {slip}"))
    }

    /// No write to a node or to Slurm is possible without a permit.
    pub fn permit(&self) -> Result<Permit> {
        self.refuse_slip()?;
        Permit::unless(self.settings.read_only || NO_PERMITS.try_with(|()| ()).is_ok())
            .context("Kilter is read-only here, so nothing was changed; run it without --read-only")
    }

    /// Whether the nodes are a recording's, which cannot be asked anything.
    pub fn is_recorded(&self) -> bool {
        self.links.is_empty()
    }

    pub fn chosen(&self) -> Vec<NodeName> {
        self.hosts.iter().map(|host| host.name.clone()).collect()
    }

    pub fn is_chosen(&self, node: &NodeName) -> bool {
        self.position(node).is_some()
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

    pub fn link(&self, name: &NodeName) -> Result<&Arc<dyn Link>> {
        let at = self
            .position_with_peers(name)
            .with_context(|| format!("{name} is not among the chosen nodes; add it with -w"))?;
        self.links.get(at).context("a recording has no nodes to ask; name live ones with -w or -i")
    }

    /// Gives a node figures that history is not to keep.
    pub fn suppose_metrics(&self, node: &NodeName, metrics: Metrics) {
        let Some(at) = self.position_with_peers(node) else { return };
        Arc::make_mut(&mut lock(&self.nodes)[at]).metrics = metrics;
    }

    /// Takes in what a node showed.
    pub fn observe(&self, seen: Observation) {
        let Some(at) = self.position_with_peers(&seen.node) else { return };
        self.history.note(&seen);
        if tracing::enabled!(tracing::Level::WARN) {
            let before = lock(&self.nodes)[at].clone();
            log_round(&before, &seen);
        }
        Arc::make_mut(&mut lock(&self.nodes)[at]).observe(seen);
    }
}

tokio::task_local! {
    static NO_PERMITS: ();
}

/// Does `work` as under `--read-only`, on clusters that others may be writing to.
pub async fn without_permits<T>(work: impl Future<Output = T>) -> T {
    NO_PERMITS.scope((), work).await
}

/// Thousands of rounds a second say nothing new, and are logged only on request.
fn log_round(before: &Node, seen: &Observation) {
    let (node, sensors) = (&*seen.node, seen.sensors.as_ref().map(Vec::len));
    match seen.error.as_deref() {
        Some(why) if before.error != seen.error => tracing::warn!(node, why, "round failed"),
        Some(why) => tracing::debug!(node, why, "round failed"),
        None if seen.facts.is_some() => tracing::info!(node, "configuration read"),
        None if !before.is_up() || sensors > Some(0) && before.sensors().is_empty() => {
            tracing::info!(node, sensors, "round")
        }
        None => tracing::debug!(node, sensors, "round"),
    }
}

/// Runs heavy work on rayon, so that it never holds up polling or a key press. A panic is an error.
pub async fn compute<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    let (done, result) = tokio::sync::oneshot::channel();
    rayon::spawn(move || drop(done.send(panics::catch(work))));
    Ok(result.await??)
}
