//! One caller, served by a task of its own that shares no queue with the watcher's work.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::net::UnixStream;
use tokio::net::unix::{OwnedReadHalf, OwnedWriteHalf};
use tokio::runtime::Handle;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::task::coop::unconstrained;
use tokio::time::{MissedTickBehavior, interval, timeout};

use crate::cluster::Cluster;
use crate::cluster::attach::news::Told;
use crate::cluster::attach::wire::{
    self, CallerRequest, Conclusions, NodeParts, Reread, RereadOutcome, WatcherLine, WatchersDuty,
};
use crate::cluster::temps::OpenedNode;
use crate::model::{Control, Node, lock};
use crate::ops;
use crate::probe::readings::Extent;
use crate::watch::Watch;

/// Adds one item to a frame.
type WriteItem<T> = fn(&mut Told, &[Arc<Node>], T, &mut Vec<u8>) -> io::Result<()>;

/// The beat goes on even if polling is stuck, so a read that cannot begin for so long is declined.
const STUCK: Duration = Duration::from_secs(20);
const REQUEST_LIMIT: u64 = 256;
/// Nodes in one frame. A caller takes a frame in under a lock, and between frames hears a beat.
const NODES_IN_A_FRAME: usize = 500;

/// A `Read` that has ended.
struct Done {
    id: u64,
    node: usize,
    what: Reread,
    outcome: RereadOutcome,
}

struct Session {
    watch: Arc<Watch>,
    /// The one that the caller was greeted with.
    cluster: Arc<Cluster>,
    /// The runtime that the nodes' connections live on.
    polling: Handle,
    to: OwnedWriteHalf,
    told: Told,
    followed: BTreeMap<usize, NodeParts>,
    /// Followed, and not yet told of.
    newcomers: Vec<usize>,
    reads: JoinSet<Done>,
    focus: Option<OpenedNode>,
    /// What the caller has of them, if it wants them.
    conclusions: Option<Conclusions>,
}

pub(super) async fn serve(stream: UnixStream, watch: Arc<Watch>, polling: Handle) {
    let ((from, to), (asked, requests)) = (stream.into_split(), mpsc::channel(4096));
    let session = Session {
        cluster: watch.cluster(),
        watch,
        polling,
        to,
        told: Told::default(),
        followed: BTreeMap::new(),
        newcomers: Vec::new(),
        reads: JoinSet::new(),
        focus: None,
        conclusions: None,
    };
    let ended = tokio::select! {
        ended = unconstrained(listen(from, asked)) => ended,
        ended = session.run(requests) => ended,
    };
    tracing::debug!(?ended, "a caller has gone");
}

async fn listen(from: OwnedReadHalf, asked: mpsc::Sender<CallerRequest>) -> io::Result<()> {
    let (mut from, mut line) = (BufReader::new(from), Vec::new());
    while (&mut from).take(REQUEST_LIMIT).read_until(b'\n', &mut line).await? > 0 {
        _ = asked.send(serde_json::from_slice(&line)?).await;
        line.clear();
    }
    Ok(())
}

impl Session {
    async fn run(mut self, mut requests: mpsc::Receiver<CallerRequest>) -> io::Result<()> {
        wire::send_frame(&mut self.to, &serde_json::to_vec(&self.cluster.greeting())?).await?;
        let mut beat = interval(wire::BEAT);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let most_reads = 4 * self.cluster.hosts.len();
        // Once the watcher has taken up other files, the caller must be greeted anew.
        while Arc::ptr_eq(&self.cluster, &self.watch.cluster()) {
            let has_room = self.reads.len() < most_reads;
            tokio::select! {
                Some(request) = requests.recv(), if has_room => self.take(request).await?,
                Some(done) = self.reads.join_next() => self.answer(done?).await?,
                () = async {}, if requests.is_empty() && !self.newcomers.is_empty() => {
                    self.introduce().await?;
                    // More are likely on their way, and they too come before any details.
                    beat.reset();
                }
                _ = beat.tick() => self.update().await?,
            }
        }
        Ok(())
    }

    async fn take(&mut self, request: CallerRequest) -> io::Result<()> {
        let cluster = &self.cluster;
        let known = |node| match node < cluster.hosts.len() {
            true => Ok(node),
            false => Err(io::Error::other("the caller named a node that there is not")),
        };
        match request {
            CallerRequest::Follow { node, parts } => {
                if self.followed.insert(known(node)?, parts).is_none() {
                    self.newcomers.push(node);
                }
            }
            CallerRequest::Read { id, node, what } => {
                let outcome = reread(self.polling.clone(), cluster.clone(), known(node)?, what);
                self.reads.spawn(outcome.map(move |outcome| Done { id, node, what, outcome }));
            }
            CallerRequest::Focus(node) => {
                self.focus =
                    node.map(known).transpose()?.map(|node| OpenedNode::new(cluster, node));
            }
            CallerRequest::Hurry => cluster.poll_now(),
            CallerRequest::Problems { afresh } => {
                // Marks are made in history, which the watcher otherwise reads within seconds.
                if afresh {
                    _ = timeout(2 * wire::BEAT, self.watch.enter(Vec::new())).await;
                }
                self.conclusions.get_or_insert_default();
                self.conclude().await?;
            }
        }
        Ok(())
    }

    /// Sends a frame even if the caller wants none of this, since it is also the beat.
    async fn conclude(&mut self) -> io::Result<()> {
        let mut frame = Vec::new();
        if let Some(told) = &mut self.conclusions {
            let now = lock(&self.watch.situation).clone();
            if !Arc::ptr_eq(&told.problems, &now.problems) {
                told.problems = now.problems.clone();
                WatcherLine::Problems(now.problems).write(&mut frame)?;
            }
            if told.unconfirmed != now.unconfirmed {
                told.unconfirmed = now.unconfirmed.clone();
                WatcherLine::Unconfirmed(now.unconfirmed).write(&mut frame)?;
            }
            let duties = now.duties.into_iter().map(|(duty, state)| WatchersDuty {
                name: duty.name().to_owned(),
                done: state.done,
                failure: state.failure,
            });
            WatcherLine::Duties(duties.collect()).write(&mut frame)?;
        }
        wire::send_frame(&mut self.to, &frame).await
    }

    async fn introduce(&mut self) -> io::Result<()> {
        let newcomers = std::mem::take(&mut self.newcomers);
        self.send(newcomers, |told, nodes, node, frame| told.introduce(node, &nodes[node], frame))
            .await
    }

    async fn update(&mut self) -> io::Result<()> {
        self.conclude().await?;
        let followed = self.followed.iter().map(|(&node, &parts)| (node, parts)).collect();
        self.send(followed, |told, nodes, (node, parts), frame| {
            told.update(node, &nodes[node], parts, frame)
        })
        .await
    }

    async fn answer(&mut self, first: Done) -> io::Result<()> {
        let more = std::iter::from_fn(|| self.reads.try_join_next());
        let done = [Ok(first)].into_iter().chain(more).collect::<Result<_, _>>()?;
        self.send(done, |told, nodes, Done { id, node, what, mut outcome }, frame| {
            // It has failed since, and then its facts are not sent.
            if !nodes[node].is_up() {
                outcome = RereadOutcome::NoAnswer;
            } else if outcome != RereadOutcome::NoAnswer {
                told.update(node, &nodes[node], what.parts(), frame)?;
            }
            WatcherLine::Done { id, outcome }.write(frame)
        })
        .await
    }

    /// Writes frames off the threads that poll, each once the caller has room for it.
    async fn send<T: Send + 'static>(
        &mut self,
        items: Vec<T>,
        write: WriteItem<T>,
    ) -> io::Result<()> {
        let (mut items, nodes) = (items.into_iter(), Arc::new(self.cluster.snapshot().nodes));
        while items.len() > 0 {
            let some: Vec<_> = items.by_ref().take(NODES_IN_A_FRAME).collect();
            let (mut told, nodes) = (std::mem::take(&mut self.told), nodes.clone());
            let written = tokio::task::spawn_blocking(move || {
                let mut frame = Vec::new();
                some.into_iter().try_for_each(|item| write(&mut told, &nodes, item, &mut frame))?;
                io::Result::Ok((told, frame))
            });
            let frame;
            (self.told, frame) = written.await??;
            if !frame.is_empty() {
                wire::send_frame(&mut self.to, &frame).await?;
            }
        }
        Ok(())
    }
}

async fn reread(
    polling: Handle,
    cluster: Arc<Cluster>,
    number: usize,
    what: Reread,
) -> RereadOutcome {
    let name = &cluster.hosts[number].name;
    // The caller will try for itself anyway, and should not wait out a dead node twice.
    let Some(node) = cluster.node(name).filter(|node| node.error.is_none()) else {
        return RereadOutcome::NoAnswer;
    };
    if timeout(STUCK, polling.spawn(async {})).await.is_err() {
        return RereadOutcome::NoAnswer;
    }
    // A read that is dropped halfway costs its shell, so it outlives a caller who hangs up.
    let read = polling.spawn(async move {
        match what {
            Reread::Temps => cluster.read_temps_of(number).await,
            Reread::KnownFacts if node.facts().is_some() => {}
            Reread::Facts | Reread::KnownFacts => {
                let name = std::slice::from_ref(&node.name);
                let seen = cluster.read_facts(name, &Control::default()).await.ok()?;
                seen.first()?.facts.as_ref()?;
            }
            Reread::Readings => {
                let name = std::slice::from_ref(&node.name);
                let seen =
                    cluster.read_readings(name, Extent::All, &Control::default()).await.ok()?;
                seen.first()?.readings.as_ref()?;
            }
            Reread::Gpus if ops::gpus::fails(&cluster, &node.name).await.ok()?? => {
                return Some(RereadOutcome::GpuFails);
            }
            Reread::Gpus => {}
        }
        Some(RereadOutcome::Answered)
    });
    read.await.ok().flatten().unwrap_or(RereadOutcome::NoAnswer)
}
