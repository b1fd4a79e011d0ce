//! One connection to a watcher, from its greeting until it ends or falls silent.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde::Deserialize;
use tokio::io::AsyncWriteExt;
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::sync::{mpsc, oneshot, watch};

use super::Detached;
use super::wire::{
    self, CallerRequest, Conclusions, Greeting, Reread, RereadOutcome, SocketPath, WatcherLine,
};
use crate::cluster::Cluster;
use crate::model::{Facts, Observation, lock};
use crate::store::cluster::address;
use crate::store::recording::{self, Interner};

/// A running watcher of the same cluster, as its caller sees it.
pub struct WatcherLink {
    /// How often it polls.
    pub round: Duration,
    pub has_our_probes: bool,
    /// Whether it watches every chosen node, so that its problems are all that there are.
    pub has_our_nodes: bool,
    /// For each of our hosts and then each peer, the watcher's number for it.
    numbers: Vec<Option<usize>>,
    requests: mpsc::UnboundedSender<CallerRequest>,
    reads: AtomicU64,
    /// `None` once the connection has ended.
    awaited: Mutex<Option<HashMap<u64, oneshot::Sender<RereadOutcome>>>>,
    conclusions: watch::Receiver<Option<Conclusions>>,
}

/// The ends that only the task which keeps the connection has.
pub(super) struct Call {
    pub watcher: Arc<WatcherLink>,
    stream: UnixStream,
    requests: mpsc::UnboundedReceiver<CallerRequest>,
    conclusions: watch::Sender<Option<Conclusions>>,
}

impl WatcherLink {
    pub(super) fn number(&self, at: usize) -> Option<usize> {
        *self.numbers.get(at)?
    }

    pub(super) fn send(&self, request: CallerRequest) {
        _ = self.requests.send(request);
    }

    /// `None` once the connection has ended.
    pub(super) async fn read(&self, node: usize, what: Reread) -> Option<RereadOutcome> {
        let (id, (done, outcome)) = (self.reads.fetch_add(1, Relaxed), oneshot::channel());
        lock(&self.awaited).as_mut()?.insert(id, done);
        self.send(CallerRequest::Read { id, node, what });
        outcome.await.ok()
    }

    /// Asks for them, now and whenever they change. `afresh` if an admin may just have marked one.
    pub fn ask_for_problems(&self, afresh: bool) {
        self.send(CallerRequest::Problems { afresh });
    }

    /// `None` until they have been asked for and have come. The channel closes with the connection.
    pub fn conclusions(&self) -> &watch::Receiver<Option<Conclusions>> {
        &self.conclusions
    }

    pub async fn ended(&self) {
        self.requests.closed().await;
    }
}

impl Call {
    pub async fn make(cluster: &Cluster) -> Result<Self, Detached> {
        let mut stream = UnixStream::connect(&SocketPath::in_folder(&cluster.state)?.path).await?;
        let frame = wire::receive_frame(&mut stream).await?;
        #[derive(Deserialize)]
        struct Head {
            version: String,
        }
        let Head { version } = serde_json::from_slice(&frame).map_err(io::Error::from)?;
        if version != wire::VERSION {
            return Err(Detached::OtherVersion(version));
        }
        let greeting: Greeting = serde_json::from_slice(&frame).map_err(io::Error::from)?;
        let theirs = greeting.nodes.iter().enumerate();
        let theirs: HashMap<_, _> = theirs.map(|(at, (name, to))| (name, (at, to))).collect();
        let numbers = cluster.hosts.iter().chain(&cluster.peers).map(|host| {
            theirs.get(&host.name).filter(|(_, to)| **to == address(host)).map(|(at, _)| *at)
        });
        let ((asks, requests), (conclusions, told)) =
            (mpsc::unbounded_channel(), watch::channel(None));
        let numbers: Vec<_> = numbers.collect();
        let chosen = &numbers[..cluster.hosts.len()];
        if chosen.iter().all(Option::is_none) {
            return Err(Detached::NoWatcher);
        }
        let watcher = WatcherLink {
            round: greeting.round,
            has_our_probes: greeting.probes == cluster.probes_digest(),
            has_our_nodes: chosen.iter().all(Option::is_some),
            numbers,
            requests: asks,
            reads: AtomicU64::new(0),
            awaited: Mutex::new(Some(HashMap::new())),
            conclusions: told,
        };
        Ok(Self { watcher: watcher.into(), stream, requests, conclusions })
    }

    /// Keeps the cluster's nodes current, and tells `ending` why it stops before anyone else learns of it.
    pub async fn keep(mut self, cluster: Weak<Cluster>, ending: impl FnOnce(Detached)) {
        let (mut from, to) = self.stream.into_split();
        let hearer = Hearer {
            is_heard_of: vec![false; self.watcher.numbers.len()],
            cluster,
            watcher: self.watcher.clone(),
            conclusions: self.conclusions.clone(),
            texts: Interner::default(),
            latest_facts: Arc::default(),
        };
        ending(tokio::select! {
            why = hearer.listen(&mut from) => why,
            _ = speak(to, &mut self.requests) => Detached::Ended,
        });
        lock(&self.watcher.awaited).take();
    }
}

async fn speak(
    mut to: OwnedWriteHalf,
    requests: &mut mpsc::UnboundedReceiver<CallerRequest>,
) -> io::Result<()> {
    let mut waiting = Vec::new();
    while requests.recv_many(&mut waiting, usize::MAX).await > 0 {
        let mut lines = Vec::new();
        for request in waiting.drain(..) {
            serde_json::to_writer(&mut lines, &request)?;
            lines.push(b'\n');
        }
        to.write_all(&lines).await?;
    }
    Ok(())
}

struct Hearer {
    cluster: Weak<Cluster>,
    watcher: Arc<WatcherLink>,
    conclusions: watch::Sender<Option<Conclusions>>,
    /// Whether the node's sensors are the watcher's, and no longer those from before this call.
    is_heard_of: Vec<bool>,
    texts: Interner,
    latest_facts: Arc<Facts>,
}

impl Hearer {
    async fn listen(mut self, from: &mut OwnedReadHalf) -> Detached {
        loop {
            let frame = match wire::receive_frame(from).await {
                Ok(_) if self.cluster.strong_count() == 0 => return Detached::Ended,
                Ok(frame) if frame.is_empty() => continue,
                Ok(frame) => frame,
                Err(error) => return error.into(),
            };
            let taken = tokio::task::spawn_blocking(move || self.take_in(&frame).map(|()| self));
            self = match taken.await.unwrap_or_else(|panic| Err(panic.into())) {
                Ok(hearer) => hearer,
                Err(error) => return error.into(),
            };
        }
    }

    fn take_in(&mut self, frame: &[u8]) -> io::Result<()> {
        let (mut seen, mut done) = (Vec::new(), Vec::new());
        let (mut known, mut has_concluded) =
            (self.conclusions.borrow().clone().unwrap_or_default(), false);
        for line in frame.split_inclusive(|&byte| byte == b'\n') {
            let Some(line) = line.strip_prefix(b"!") else {
                seen.push(recording::read_line(line, &mut self.texts)?);
                continue;
            };
            match serde_json::from_slice(line)? {
                WatcherLine::Facts(news) => {
                    seen.push(news.into_observation(&mut self.latest_facts, &mut self.texts));
                }
                WatcherLine::Done { id, outcome } => done.push((id, outcome)),
                WatcherLine::Problems(problems) => known.problems = problems,
                WatcherLine::Unconfirmed(symptoms) => known.unconfirmed = symptoms,
                // Each frame of conclusions ends with these.
                WatcherLine::Duties(duties) => (known.duties, has_concluded) = (duties, true),
            }
        }
        self.mirror(seen);
        if has_concluded {
            self.conclusions.send_replace(Some(known));
        }
        let mut awaited = lock(&self.watcher.awaited);
        for (id, outcome) in done {
            _ = awaited.as_mut().and_then(|all| all.remove(&id)).map(|it| it.send(outcome));
        }
        Ok(())
    }

    /// History is not told, since the watcher has kept all this.
    fn mirror(&mut self, seen: Vec<Observation>) {
        let Some(cluster) = self.cluster.upgrade() else { return };
        let mut nodes = lock(&cluster.nodes);
        for mut seen in seen {
            let Some(at) = cluster.position_with_peers(&seen.node) else { continue };
            if let Some(sensors) = &mut seen.sensors
                && !std::mem::replace(&mut self.is_heard_of[at], true)
            {
                sensors.splice(..0, nodes[at].sensors().iter().map(|it| it.gone(seen.time)));
            }
            Arc::make_mut(&mut nodes[at]).observe(seen);
        }
    }
}
