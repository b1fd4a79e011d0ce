//! Gathering configuration.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use tokio::sync::Semaphore;

use super::{Engine, compute};
use crate::drift::fix::Allowlist;
use crate::model::request::{Source, Unreachable};
use crate::model::{Cancelled, Control, NodeName, Observation};
use crate::plan::OriginKind;
use crate::probe::facts::{Probes, ROUNDS, Shown, Texts};
use crate::transport::{Lane, Link};

/// Nodes asked at once. Each holds about a megabyte of answers until they are parsed.
const FAN_OUT: usize = 128;

/// A node that takes longer gives up its turn, so that a rack that hangs delays nobody for long.
const TURN: Duration = Duration::from_secs(3);

/// How often waiting work looks whether it was cancelled.
const GLANCE: Duration = Duration::from_millis(50);

/// What all of an engine's gathers share.
pub struct Gathering {
    probes: OnceLock<Arc<Probes>>,
    pub(super) allowlist: OnceLock<Arc<Allowlist>>,
    texts: Arc<Texts>,
    turns: Semaphore,
    /// Held from a node's answers to its facts: answers must not pile up before a busy parser.
    backlog: Semaphore,
}

impl Default for Gathering {
    fn default() -> Self {
        Self {
            probes: OnceLock::new(),
            allowlist: OnceLock::new(),
            texts: Arc::default(),
            turns: Semaphore::new(FAN_OUT),
            backlog: Semaphore::new(FAN_OUT),
        }
    }
}

impl Gathering {
    /// Asks until `wanted`, which sees the answers so far, wants nothing new.
    pub(super) async fn ask(
        &self,
        link: &dyn Link,
        wanted: impl Fn(&Shown) -> Vec<Source>,
    ) -> Result<Shown, Unreachable> {
        let turn = self.turns.acquire().await;
        drop(self.backlog.acquire().await);
        let mut asking = std::pin::pin!(async move {
            let mut shown = Shown::default();
            for _ in 0..ROUNDS {
                let sources = shown.lacks(wanted(&shown));
                if !sources.is_empty() {
                    let answers = link.read(Lane::Slow, &sources).await?;
                    shown.add(sources, answers);
                }
            }
            Ok(shown)
        });
        let in_time = tokio::time::timeout(TURN, &mut asking).await;
        drop(turn);
        match in_time {
            Ok(shown) => shown,
            Err(_) => asking.await,
        }
    }
}

/// Makes a value on first use. An error is not kept.
pub(super) fn cached<T>(
    cell: &OnceLock<Arc<T>>,
    make: impl FnOnce() -> Result<T>,
) -> Result<Arc<T>> {
    if let Some(made) = cell.get() {
        return Ok(made.clone());
    }
    let made = make()?;
    Ok(cell.get_or_init(|| Arc::new(made)).clone())
}

/// Runs jobs side by side, with progress, until all are done or the work is cancelled.
pub(super) async fn together<T>(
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

impl Engine {
    pub fn probes(&self) -> Result<Arc<Probes>> {
        cached(&self.gathering.probes, || Ok(Probes::load(&self.rules)?))
    }

    /// Runs the probes of every domain on these nodes, takes in what they show and returns it.
    /// A replay is left as it is. Only bad rules or cancelling are errors: an unreachable node is data.
    pub async fn read_facts(
        self: &Arc<Self>,
        nodes: &[NodeName],
        control: &Control,
    ) -> Result<Vec<Observation>> {
        if self.origin.kind == OriginKind::Replay {
            return Ok(Vec::new());
        }
        let probes = self.probes()?;
        together(nodes.iter().map(|node| self.facts_of(node, probes.clone())).collect(), control)
            .await
    }

    async fn facts_of(&self, node: &NodeName, probes: Arc<Probes>) -> Result<Observation> {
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
