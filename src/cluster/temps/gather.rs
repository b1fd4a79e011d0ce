//! Writing a recording as the rounds come in.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use jiff::Timestamp;
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, sleep_until, timeout};

use super::poller::{Poller, Round};
use crate::cluster::{Cluster, lock};
use crate::model::{Control, NodeName, Observation, Text};
use crate::probe::readings::Extent;
use crate::store::recording::{self, RecordingFile};

/// Waking the writer for each line would cost about as much as making the line.
const WRITE_EVERY: Duration = Duration::from_millis(50);
/// Between rounds, waking so often would cost a fifth of what the rounds do.
const IDLE_WRITE_EVERY: Duration = Duration::from_millis(250);
/// How much may wait for the disk. Beyond that, the nodes wait.
const PENDING_BYTES: usize = 4 << 20;
/// A round waits this long for slow sources, or half an interval. A later answer joins a later line.
const SLOW_PATIENCE: Duration = Duration::from_secs(1);

/// What a recording is to hold, and how often it is read.
#[derive(Clone, Copy, Debug)]
pub struct Gather {
    pub temps: bool,
    pub facts: bool,
    pub rounds: u32,
    /// From the start of one round to the start of the next. Zero is back to back.
    pub interval: Duration,
}

/// What went into a recording, and who is missing from it.
#[derive(Debug, Default)]
pub struct Gathered {
    pub lines: u64,
    has_answers: bool,
    /// The nodes that failed at least one round, by reason.
    pub unreachable: BTreeMap<Text, BTreeSet<NodeName>>,
}

/// What the nodes' tasks share.
struct Run {
    cluster: Arc<Cluster>,
    what: Gather,
    control: Control,
    started: Instant,
    /// The most rounds that any node has done.
    front: AtomicU32,
    /// The nodes that have rounds left and are not waiting out a backoff.
    working: AtomicUsize,
    pending: Mutex<Pending>,
}

#[derive(Default)]
struct Pending {
    lines: Vec<u8>,
    gathered: Gathered,
}

impl Cluster {
    /// Records every node to `path`. Cancelling ends the recording early, and is no error.
    pub async fn gather(
        self: &Arc<Self>,
        what: Gather,
        path: &Path,
        control: &Control,
    ) -> Result<Gathered> {
        let nodes = self.slots().len();
        ensure!(nodes > 0, "a recording has no nodes to ask; name live ones with -w or -i");
        if what.facts {
            // Bad rules must stop the run before any line is written.
            self.probes()?;
        }
        control.begin(nodes.saturating_mul(what.rounds as usize));
        let run = Arc::new(Run {
            cluster: self.clone(),
            what,
            control: control.clone(),
            started: Instant::now(),
            front: AtomicU32::new(0),
            working: AtomicUsize::new(nodes),
            pending: Mutex::default(),
        });
        let mut nodes: JoinSet<_> = (0..nodes).map(|at| run.clone().node(at)).collect();
        let mut work = std::pin::pin!(async {
            while let Some(ended) = nodes.join_next().await {
                ended??;
            }
            anyhow::Ok(())
        });
        let (mut output, mut lines) = (None, Vec::new());
        let cannot = || format!("cannot write {}", path.display());
        let done = loop {
            let is_idle = lines.is_empty() && !what.interval.is_zero();
            let ended =
                timeout(if is_idle { IDLE_WRITE_EVERY } else { WRITE_EVERY }, &mut work).await.ok();
            let over = ended.is_some() || control.is_cancelled();
            lines.clear();
            let mut pending = lock(&run.pending);
            std::mem::swap(&mut pending.lines, &mut lines);
            let gathered = over.then(|| std::mem::take(&mut pending.gathered));
            drop(pending);
            if !lines.is_empty() {
                let output = match &mut output {
                    Some(output) => output,
                    None => output.insert(RecordingFile::create(path).with_context(cannot)?),
                };
                if let Err(error) = output.append(&lines).with_context(cannot) {
                    break Err(error);
                }
            }
            if let Some(gathered) = gathered {
                break ended.transpose().map(|_| gathered);
            }
        };
        match output {
            Some(output) => finish(output, path, done),
            None => done,
        }
    }
}

/// A file that was there gives way only to a recording that is whole and has an answer in it.
fn finish(mut output: RecordingFile, path: &Path, done: Result<Gathered>) -> Result<Gathered> {
    let shown = path.display();
    match done {
        Ok(Gathered { has_answers: false, unreachable, .. }) if output.replaces_a_file() => {
            let why = unreachable.keys().next().map_or("", |why| why);
            bail!("no node answered ({why}), so {shown} is left as it was")
        }
        Ok(gathered) => {
            output.keep().with_context(|| format!("cannot write {shown}"))?;
            Ok(gathered)
        }
        Err(error) => Err(match output.set_aside() {
            Some(new) => anyhow!(
                "{error:#}; {shown} is left as it was, and the new lines are in {}",
                new.display()
            ),
            None => error,
        }),
    }
}

impl Run {
    async fn node(self: Arc<Self>, at: usize) -> Result<()> {
        let Gather { rounds, interval, .. } = self.what;
        let mut poller = self.cluster.slots()[at].poller.lock().await;
        let mut done = 0;
        while done < rounds {
            let told = match self.what.temps {
                true => self.cluster.round_by_watcher(&self.cluster.hosts[at].name).await,
                false => None,
            };
            let is_own = told.is_none();
            let seen = self.line(at, told, &mut poller, done + 1 == rounds).await?;
            let failed = seen.error.is_some();
            self.record(seen, is_own).await?;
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
        Ok(())
    }

    async fn record(&self, seen: Observation, is_own: bool) -> io::Result<()> {
        while lock(&self.pending).lines.len() > PENDING_BYTES {
            sleep(WRITE_EVERY).await;
        }
        {
            let Pending { lines, gathered } = &mut *lock(&self.pending);
            recording::write_line(lines, &seen)?;
            gathered.lines += 1;
            gathered.has_answers |= seen.error.is_none();
            if let Some(why) = &seen.error {
                gathered.unreachable.entry(why.clone()).or_default().insert(seen.node.clone());
            }
        }
        // Reading the facts has taken them in already, and so has hearing from a watcher.
        if is_own {
            self.cluster.observe(Observation { facts: None, readings: None, ..seen });
        }
        // A simulated node answers without ever waiting, and would keep the thread to itself.
        tokio::task::coop::consume_budget().await;
        Ok(())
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

    /// `told` is the round that a watcher made for us.
    async fn line(
        &self,
        at: usize,
        told: Option<Observation>,
        poller: &mut Poller,
        last: bool,
    ) -> Result<Observation> {
        let host = &self.cluster.hosts[at];
        let mut seen = Observation::new(host.name.clone(), Timestamp::now());
        seen.error = poller.backoff.holds(Instant::now()).cloned();
        if let Some(told) = told {
            seen = told;
        } else if seen.error.is_none() && self.what.temps {
            let patience =
                if last { Duration::MAX } else { SLOW_PATIENCE.max(self.what.interval / 2) };
            seen = poller.round(Round::Whole { patience }).await;
        }
        if seen.error.is_none() && self.what.facts {
            let node = std::slice::from_ref(&host.name);
            if let Some(read) = self.cluster.read_facts(node, &Control::default()).await?.pop() {
                (seen.error, seen.facts, seen.metrics) = (read.error, read.facts, read.metrics);
                if !self.what.temps {
                    seen.time = read.time;
                }
            }
        }
        if seen.error.is_none() && self.what.facts {
            let (node, control) = (std::slice::from_ref(&host.name), Control::default());
            let read = self.cluster.read_readings(node, Extent::All, &control).await?.pop();
            seen.readings = read.and_then(|read| read.readings);
        }
        seen.labels = (!host.labels.is_empty()).then(|| host.labels.clone());
        Ok(seen)
    }
}
