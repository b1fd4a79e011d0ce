//! Reading nodes through a running watcher, which holds the connections, in place of logging in.
//!
//! Each way of reading a node first asks here. Whatever the watcher cannot give, because there is
//! none, it does not know the node or it has gone, is then read as if there had never been one.

mod call;
pub mod news;
#[cfg(test)]
mod tests;
pub mod wire;

use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

use tokio::sync::watch;

use super::Cluster;
use crate::model::text::sha256;
use crate::model::{Node, NodeName, Observation, lock};
use crate::store::cluster::address;
use call::Call;
pub use call::WatcherLink;
use wire::{CallerRequest, Greeting, NodeParts, Reread, RereadOutcome};

/// How often a console that is alone looks for a watcher.
const LOOK_AGAIN: Duration = Duration::from_secs(5);

/// Why a cluster reads its nodes itself.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Detached {
    #[error("no watcher runs")]
    NoWatcher,
    #[error("the watcher has ended")]
    Ended,
    #[error("the watcher has not answered for {} s", wire::SILENCE.as_secs())]
    Silent,
    #[error("the watcher is Kilter {0} and this is {ours}; restart it", ours = wire::VERSION)]
    OtherVersion(String),
    #[error("the watcher was started on another machine ({0}), and can be asked only there")]
    Elsewhere(String),
    #[error("the watcher's socket cannot be used: {0}")]
    Unusable(String),
}

impl From<io::Error> for Detached {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::*;
        match error.kind() {
            // A watcher that was killed leaves its socket, and so does one on another machine.
            NotFound | NotADirectory | ConnectionRefused => Self::NoWatcher,
            UnexpectedEof | ConnectionReset => Self::Ended,
            // The first is a full queue of callers.
            WouldBlock | TimedOut => Self::Silent,
            _ => Self::Unusable(error.to_string()),
        }
    }
}

/// Where a cluster gets its readings just now.
#[derive(Clone)]
pub enum AttachState {
    Calling,
    Attached(Arc<WatcherLink>),
    Alone(Detached),
}

/// A cluster's tie to its watcher. Nothing is called until something is to be read.
#[derive(Default)]
pub struct Attachment {
    pub(super) cluster: Weak<Cluster>,
    standing: OnceLock<watch::Receiver<AttachState>>,
    /// The node that the user has opened.
    focus: Mutex<Option<usize>>,
}

impl Attachment {
    /// For a watcher's own cluster, before anything is read.
    pub fn forbid(&self) {
        self.standing.get_or_init(|| watch::channel(AttachState::Alone(Detached::NoWatcher)).1);
    }

    /// Its changes. It keeps looking for a watcher for as long as the cluster lives.
    pub fn standings(&self) -> &watch::Receiver<AttachState> {
        self.standing.get_or_init(|| {
            let cluster = self.cluster.upgrade().filter(|it| !it.is_recorded());
            let has_socket =
                cluster.as_ref().is_some_and(|it| it.state.join(wire::SOCKET).exists());
            let first = if has_socket {
                AttachState::Calling
            } else {
                AttachState::Alone(Detached::NoWatcher)
            };
            let (standing, standings) = watch::channel(first);
            if cluster.is_some() {
                tokio::spawn(keep_attached(self.cluster.clone(), standing));
            }
            standings
        })
    }

    /// The watcher, once it is known whether there is one.
    pub async fn watcher(&self) -> Option<Arc<WatcherLink>> {
        if matches!(*self.standings().borrow(), AttachState::Calling) {
            _ = self.standings().clone().wait_for(|it| !matches!(it, AttachState::Calling)).await;
        }
        self.attached()
    }

    /// The watcher, without waiting.
    pub fn attached(&self) -> Option<Arc<WatcherLink>> {
        match &*self.standing.get()?.borrow() {
            AttachState::Attached(watcher) => Some(watcher.clone()),
            _ => None,
        }
    }

    /// That there is or was a watcher, and why it is not used.
    pub fn warning(&self) -> Option<String> {
        match &*self.standing.get()?.borrow() {
            AttachState::Alone(why) if *why != Detached::NoWatcher => {
                Some(format!("{why}; Kilter reads the nodes itself"))
            }
            _ => None,
        }
    }

    /// Lets the watcher keep a node current, and returns when that is up to us.
    pub(super) async fn follow(&self, at: usize) {
        while let Some(watcher) = self.watcher().await
            && let Some(node) = watcher.number(at)
        {
            let parts = NodeParts { sensors: true, probed: watcher.has_our_probes };
            watcher.send(CallerRequest::Follow { node, parts });
            if self.is_focus(at) {
                watcher.send(CallerRequest::Focus(Some(node)));
            }
            watcher.ended().await;
        }
    }

    pub(super) fn is_focus(&self, at: usize) -> bool {
        *lock(&self.focus) == Some(at)
    }

    /// Returns the focus that there was.
    pub(super) fn focus(&self, at: Option<usize>) -> Option<usize> {
        let before = std::mem::replace(&mut *lock(&self.focus), at);
        if let Some(watcher) = self.attached().filter(|_| at != before) {
            watcher.send(CallerRequest::Focus(at.and_then(|at| watcher.number(at))));
        }
        before
    }

    pub(super) fn hurry(&self) {
        self.attached().inspect(|watcher| watcher.send(CallerRequest::Hurry));
    }
}

async fn keep_attached(cluster: Weak<Cluster>, standing: watch::Sender<AttachState>) {
    let mut was_attached = false;
    while let Some(strong) = cluster.upgrade() {
        let call = Call::make(&strong).await.map_err(|why| match why {
            Detached::NoWatcher if was_attached => Detached::Ended,
            Detached::NoWatcher => elsewhere(&strong.state).unwrap_or(why),
            why => why,
        });
        drop(strong);
        let began = tokio::time::Instant::now();
        match call {
            Ok(call) => {
                was_attached = true;
                standing.send_replace(AttachState::Attached(call.watcher.clone()));
                let ending = |why| {
                    // A watcher that takes up new rules hangs up, and is back at once.
                    let is_due_back = why == Detached::Ended && began.elapsed() > wire::BEAT;
                    let next =
                        if is_due_back { AttachState::Calling } else { AttachState::Alone(why) };
                    standing.send_replace(next);
                };
                call.keep(cluster.clone(), ending).await;
            }
            Err(why) => {
                standing.send_if_modified(|standing| {
                    let is_news = !matches!(standing, AttachState::Alone(known) if *known == why);
                    *standing = AttachState::Alone(why);
                    is_news
                });
            }
        }
        if !matches!(*standing.borrow(), AttachState::Calling) {
            tokio::time::sleep(LOOK_AGAIN).await;
        }
    }
}

/// Over NFS, a socket refuses every machine but its own.
fn elsewhere(folder: &Path) -> Option<Detached> {
    folder.join(wire::SOCKET).exists().then_some(())?;
    let holder = std::fs::read_to_string(folder.join(wire::LOCK)).ok()?;
    let (machine, _) = holder.rsplit_once('@')?.1.split_once(',')?;
    (machine != rustix::system::uname().nodename().to_string_lossy())
        .then(|| Detached::Elsewhere(holder.trim().to_owned()))
}

impl Cluster {
    /// Has the watcher read a node afresh, and takes in what it showed. `None` if that is up to us.
    pub async fn reread_by_watcher(&self, node: &NodeName, what: Reread) -> Option<RereadOutcome> {
        loop {
            let watcher = self.attachment.watcher().await?;
            let number = watcher.number(self.position_with_peers(node)?);
            let number = number.filter(|_| watcher.has_our_probes || !what.needs_probes())?;
            if let Some(outcome) = watcher.read(number, what).await {
                return (outcome != RereadOutcome::NoAnswer).then_some(outcome);
            }
        }
    }

    /// The same for every sensor, as the line of a recording that our own round would have given.
    pub(super) async fn round_by_watcher(&self, name: &NodeName) -> Option<Observation> {
        self.attachment.watcher().await?;
        let before = self.node(name)?;
        self.reread_by_watcher(name, Reread::Temps).await?;
        let node = self.node(name)?;
        let time = node.answered?;
        let lost =
            before.sensors().iter().filter(|old| !node.sensors().iter().any(|it| it.is(old)));
        let sensors = lost.map(|it| it.gone(time)).chain(node.sensors().iter().cloned());
        Some(Observation {
            cpus: node.cpus,
            busy: node.busy,
            sensors: Some(sensors.collect()),
            cooling: node.cooling.clone(),
            power: node.power().clone(),
            ..Observation::new(name.clone(), time)
        })
    }

    /// Whether a watcher keeps this node's facts and readings current.
    pub fn is_probed_by_watcher(&self, node: &NodeName) -> bool {
        let watcher = self.attachment.attached().filter(|watcher| watcher.has_our_probes);
        watcher
            .is_some_and(|it| self.position_with_peers(node).and_then(|at| it.number(at)).is_some())
    }

    /// A chosen node or a peer, as it is known now.
    pub fn node(&self, name: &NodeName) -> Option<Arc<Node>> {
        self.position_with_peers(name).map(|at| lock(&self.nodes)[at].clone())
    }

    /// What this cluster says to a caller, when it is the watcher's.
    pub fn greeting(&self) -> Greeting {
        Greeting {
            version: wire::VERSION.to_owned(),
            round: self.settings.polling.round.0,
            probes: self.probes_digest(),
            nodes: self.hosts.iter().map(|host| (host.name.clone(), address(host))).collect(),
        }
    }

    fn probes_digest(&self) -> String {
        let rules = self.models();
        let files = rules.all_of("probes").into_iter();
        let texts: Vec<_> = files.flat_map(|(domain, file)| [domain, &file.text]).collect();
        sha256(texts.join("\0").as_bytes())
    }
}
