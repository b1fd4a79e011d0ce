//! Writing a recording as the rounds come in.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until};

use super::poller::{Poller, Round};
use super::{Engine, cancelled};
use crate::model::{Control, NodeName, Observation, Text};
use crate::store::recording;

/// Lines that may wait for the disk. Beyond that, the nodes wait.
const QUEUE: usize = 256;
/// A round waits this long for nvidia-smi, or half an interval. A later answer joins a later line.
const GPU_PATIENCE: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Gather {
    pub temps: bool,
    pub facts: bool,
    pub rounds: u32,
    /// From the start of one round to the start of the next. Zero is back to back.
    pub interval: Duration,
}

#[derive(Debug, Default)]
pub struct Gathered {
    pub lines: u64,
    /// The nodes that failed at least one round, by reason.
    pub unreachable: BTreeMap<Text, BTreeSet<NodeName>>,
}

/// What the nodes' tasks share.
struct Run {
    engine: Arc<Engine>,
    what: Gather,
    control: Control,
    started: Instant,
    /// The most rounds that any node has done.
    front: AtomicU32,
    /// The nodes that have rounds left and are not waiting out a backoff.
    working: AtomicUsize,
}

impl Engine {
    /// Records every node to `path`, which is replaced only once there is a line to write.
    /// Cancelling ends the recording early, and is no error.
    pub async fn gather(
        self: &Arc<Self>,
        what: Gather,
        path: &Path,
        control: &Control,
    ) -> Result<Gathered> {
        let nodes = self.slots().len();
        ensure!(nodes > 0, "a recording has no nodes to ask; name live ones with -w or -i");
        if what.facts {
            // Bad rules must stop the run before an unreachable node's line replaces the file.
            self.probes()?;
        }
        control.begin(nodes.saturating_mul(what.rounds as usize));
        let run = Arc::new(Run {
            engine: self.clone(),
            what,
            control: control.clone(),
            started: Instant::now(),
            front: AtomicU32::new(0),
            working: AtomicUsize::new(nodes),
        });
        let (sender, mut lines) = mpsc::channel(QUEUE);
        let _nodes: JoinSet<()> =
            (0..nodes).map(|at| run.clone().node(at, sender.clone())).collect();
        drop(sender);
        let (mut gathered, mut file) = (Gathered::default(), None);
        let (mut batch, mut bytes) = (Vec::new(), Vec::new());
        let mut cancelled = std::pin::pin!(cancelled(control));
        loop {
            tokio::select! {
                count = lines.recv_many(&mut batch, QUEUE) => if count == 0 { break },
                () = &mut cancelled => break,
            }
            bytes.clear();
            for seen in batch.drain(..) {
                let seen: Observation = seen?;
                recording::write_line(&mut bytes, &seen)?;
                gathered.lines += 1;
                if let Some(why) = &seen.error {
                    gathered.unreachable.entry(why.clone()).or_default().insert(seen.node.clone());
                }
                // Reading the facts has taken them in already.
                self.observe(Observation { facts: None, ..seen });
            }
            append(&mut file, path, &bytes)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(gathered)
    }
}

/// Only whole lines are written, and none is held back, so the file can be read as it grows.
fn append(file: &mut Option<File>, path: &Path, lines: &[u8]) -> io::Result<()> {
    let file = match file {
        Some(file) => file,
        None => {
            let file = file.insert(File::create(path)?);
            recording::write_header(file)?;
            file
        }
    };
    file.write_all(lines)
}

impl Run {
    async fn node(self: Arc<Self>, at: usize, lines: mpsc::Sender<Result<Observation>>) {
        let Gather { rounds, interval, .. } = self.what;
        let mut poller = self.engine.slots()[at].poller.lock().await;
        let mut done = 0;
        while done < rounds {
            let line = self.line(at, &mut poller, done + 1 == rounds).await;
            let failed = line.as_ref().is_ok_and(|seen| seen.error.is_some());
            if lines.send(line).await.is_err() {
                return;
            }
            // A node that fell behind skips the rounds that it missed, and so ends with the others.
            let reached = match interval.is_zero() {
                false => self.started.elapsed().div_duration_f64(interval) as u32,
                true if failed && done + 1 < rounds => self.sit_out(&poller).await,
                true => 0,
            };
            let next = reached.clamp(done + 1, rounds);
            self.control.advance((next - done) as usize);
            done = next;
            self.front.fetch_max(done, Relaxed);
            if done < rounds && !interval.is_zero() {
                sleep_until(self.started + interval * done).await;
            }
        }
        self.working.fetch_sub(1, Relaxed);
    }

    /// Back-to-back rounds have no clock, so a failed node waits out its backoff and rejoins the
    /// others where they are. If none is left to rejoin, it is done.
    async fn sit_out(&self, poller: &Poller) -> u32 {
        self.working.fetch_sub(1, Relaxed);
        let reached = loop {
            if self.working.load(Relaxed) == 0 {
                break self.what.rounds;
            } else if poller.backoff.holds(Instant::now()).is_none() {
                break self.front.load(Relaxed);
            }
            sleep(Duration::from_millis(100)).await;
        };
        self.working.fetch_add(1, Relaxed);
        reached
    }

    async fn line(&self, at: usize, poller: &mut Poller, last: bool) -> Result<Observation> {
        let host = &self.engine.hosts[at];
        let mut seen = Observation::new(host.name.clone(), Timestamp::now());
        seen.error = poller.backoff.holds(Instant::now()).cloned();
        if seen.error.is_none() && self.what.temps {
            let patience =
                if last { Duration::MAX } else { GPU_PATIENCE.max(self.what.interval / 2) };
            seen = poller.round(Round::Whole { patience }).await;
        }
        if seen.error.is_none() && self.what.facts {
            let node = std::slice::from_ref(&host.name);
            if let Some(read) = self.engine.read_facts(node, &Control::default()).await?.pop() {
                (seen.error, seen.facts, seen.metrics) = (read.error, read.facts, read.metrics);
                if !self.what.temps {
                    seen.time = read.time;
                }
            }
        }
        seen.labels = (!host.labels.is_empty()).then(|| host.labels.clone());
        Ok(seen)
    }
}
