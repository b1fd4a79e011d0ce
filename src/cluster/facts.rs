//! Gathering configuration.

use std::io::Write;
use std::path::Path;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::sync::Semaphore;

use super::attach::wire::Reread;
use super::{Cluster, compute};
use crate::drift::fix::Allowlist;
use crate::model::file::private_draft;
use crate::model::request::{Source, Unreachable};
use crate::model::{Cancelled, Control, NodeName, Observation, lock};
use crate::probe::facts::{Masker, Probes, Shown, Texts};
use crate::transport::{Lane, Link};

/// Nodes asked at once. Each holds about a megabyte of answers until they are parsed.
const FAN_OUT: usize = 128;

/// A node that takes longer gives up its turn, so that a rack that hangs delays nobody for long.
const TURN: Duration = Duration::from_secs(3);

/// How often waiting work looks whether it was cancelled.
const GLANCE: Duration = Duration::from_millis(50);

/// In the state folder. Masks can be compared only if they were made with one key.
const MASK_KEY: &str = "mask.key";

/// What all of a cluster's gathers share.
pub struct Gathering {
    masker: Masker,
    probes: Mutex<Option<Arc<Probes>>>,
    allowlist: Mutex<Option<Arc<Allowlist>>>,
    pub(super) texts: Arc<Texts>,
    turns: Semaphore,
    /// Held from a node's answers to its facts: answers must not pile up before a busy parser.
    pub(super) backlog: Semaphore,
}

impl Gathering {
    pub(super) fn new(masker: Masker) -> Self {
        Self {
            masker,
            probes: Mutex::default(),
            allowlist: Mutex::default(),
            texts: Arc::default(),
            turns: Semaphore::new(FAN_OUT),
            backlog: Semaphore::new(FAN_OUT),
        }
    }

    /// They are read from the rules again when they are next needed.
    pub(super) fn forget_rules(&self) {
        *lock(&self.probes) = None;
        *lock(&self.allowlist) = None;
    }

    /// Asks until `wanted`, which sees the answers so far, wants nothing new.
    pub async fn ask(
        &self,
        link: &dyn Link,
        wanted: impl Fn(&Shown) -> Vec<Source>,
    ) -> Result<Shown, Unreachable> {
        let turn = self.turns.acquire().await;
        drop(self.backlog.acquire().await);
        let read = |sources: Vec<_>| async move { link.read(Lane::Slow, &sources).await };
        let mut asking = std::pin::pin!(Shown::gather(wanted, read));
        let in_time = tokio::time::timeout(TURN, &mut asking).await;
        drop(turn);
        match in_time {
            Ok(shown) => shown,
            Err(_) => asking.await,
        }
    }
}

/// A masker whose key is kept in `state`, the folder that holds every cluster's state.
pub fn masker(state: &Path) -> Masker {
    let state = state.to_owned();
    // Where no key can be kept, neither can history, so a key for this run alone will do.
    Masker::new(move || kept_key(&state).unwrap_or_else(|_| rand::random()))
}

fn kept_key(state: &Path) -> Result<[u8; 32]> {
    let path = state.join(MASK_KEY);
    let read = || anyhow::Ok(<[u8; 32]>::try_from(&*std::fs::read(&path)?)?);
    read().or_else(|error| {
        let mut new = private_draft(state)?;
        new.write_all(&rand::random::<[u8; 32]>())?;
        new.as_file().sync_all()?;
        // A damaged key is replaced. Of two first runs, the earlier one's stands.
        let is_damaged = error.is::<std::array::TryFromSliceError>();
        drop(if is_damaged { new.persist(&path) } else { new.persist_noclobber(&path) });
        read()
    })
}

/// Makes a value on first use. An error is not kept.
fn cached<T>(cell: &Mutex<Option<Arc<T>>>, make: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
    let mut cell = lock(cell);
    let made = cell.clone().map_or_else(|| make().map(Arc::new), Ok)?;
    Ok(cell.insert(made).clone())
}

/// Runs jobs side by side, with progress, until all are done or the work is cancelled.
pub async fn together<T>(
    jobs: Vec<impl Future<Output = Result<T>>>,
    control: &Control,
) -> Result<Vec<T>> {
    control.begin(jobs.len());
    let mut counted = Vec::new();
    for job in jobs {
        counted.push(async move { job.await.inspect(|_| control.advance(1)) });
    }
    let cancelled = async {
        while !control.is_cancelled() {
            tokio::time::sleep(GLANCE).await;
        }
    };
    tokio::select! {
        biased;
        () = cancelled => Err(Cancelled.into()),
        results = try_join_all(counted) => results,
    }
}

impl Cluster {
    pub fn probes(&self) -> Result<Arc<Probes>> {
        cached(&self.gathering.probes, || Ok(Probes::load(&self.models())?.masking(self.masker())))
    }

    /// What fixes may change.
    pub fn allowlist(&self) -> Result<Arc<Allowlist>> {
        cached(&self.gathering.allowlist, || Ok(Allowlist::over(self.probes()?, &self.models())?))
    }

    pub fn masker(&self) -> Masker {
        self.gathering.masker.clone()
    }

    /// Runs the probes of every domain on these nodes, takes in what they show and returns it.
    /// A replay is left as it is. Only bad rules or cancelling are errors: an unreachable node is data.
    pub async fn read_facts(
        self: &Arc<Self>,
        nodes: &[NodeName],
        control: &Control,
    ) -> Result<Vec<Observation>> {
        if self.is_recorded() {
            return Ok(Vec::new());
        }
        let probes = self.probes()?;
        together(nodes.iter().map(|node| self.facts_of(node, probes.clone())).collect(), control)
            .await
    }

    async fn facts_of(&self, node: &NodeName, probes: Arc<Probes>) -> Result<Observation> {
        if self.reread_by_watcher(node, Reread::Facts).await.is_some()
            && let Some(known) = self.node(node)
            && let Some((facts, time)) = known.facts().cloned().zip(known.facts_time)
        {
            let seen = Observation { facts: Some(facts), ..Observation::new(node.clone(), time) };
            // Judging asks history what changed, sooner than the watcher saves. One reading is kept once.
            self.history.note(&seen);
            return Ok(seen);
        }
        let shown = self.gathering.ask(&**self.link(node)?, |shown| probes.sources(shown)).await;
        let mut seen = Observation::new(node.clone(), self.now());
        match shown {
            Ok(shown) => {
                let (_parsing, texts) =
                    (self.gathering.backlog.acquire().await, self.gathering.texts.clone());
                seen.facts = Some(Arc::new(compute(move || probes.facts(&shown, &texts)).await?));
            }
            Err(unreachable) => seen.error = Some(unreachable.reason.into()),
        }
        self.observe(seen.clone());
        Ok(seen)
    }
}
