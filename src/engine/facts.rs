//! Gathering configuration.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use futures_util::{StreamExt, TryStreamExt, stream};

use super::{Engine, compute};
use crate::model::request::{Source, Unreachable};
use crate::model::{Cancelled, Control, NodeName, Observation};
use crate::plan::OriginKind;
use crate::probe::facts::{Probes, Shown, Texts};
use crate::transport::{Lane, Link};

/// Nodes asked at once. Each holds about a megabyte of answers until they are parsed.
const FAN_OUT: usize = 128;

/// How often waiting work looks whether it was cancelled.
const GLANCE: Duration = Duration::from_millis(50);

/// Asks until `wanted`, which sees the answers so far, wants nothing new.
pub(super) async fn ask(
    link: &dyn Link,
    wanted: impl Fn(&Shown) -> Vec<Source>,
) -> Result<Shown, Unreachable> {
    let mut shown = Shown::default();
    // No question leads to more than two others in turn: a file, its target, and its contents.
    for _ in 0..3 {
        let sources = shown.lacks(wanted(&shown));
        if sources.is_empty() {
            break;
        }
        let answers = link.read(Lane::Slow, &sources).await?;
        shown.add(sources, answers);
    }
    Ok(shown)
}

/// Does one job for each node, many at once, and returns the results as they came.
pub(super) async fn fan_out<T>(
    jobs: Vec<impl Future<Output = Result<T>>>,
    control: &Control,
) -> Result<Vec<T>> {
    control.begin(jobs.len());
    let results = stream::iter(jobs).buffer_unordered(FAN_OUT).inspect(|_| control.advance(1));
    let cancelled = async {
        while !control.is_cancelled() {
            tokio::time::sleep(GLANCE).await;
        }
    };
    tokio::select! {
        biased;
        () = cancelled => Err(Cancelled.into()),
        results = results.try_collect() => results,
    }
}

impl Engine {
    pub fn probes(&self) -> Result<Arc<Probes>> {
        Ok(Arc::new(Probes::load(&self.rules)?))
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
        let (probes, texts) = (self.probes()?, Arc::<Texts>::default());
        let jobs = nodes.iter().map(|node| self.facts_of(node, probes.clone(), texts.clone()));
        let mut seen = fan_out(jobs.collect(), control).await?;
        seen.sort_by(|a, b| a.node.cmp(&b.node));
        Ok(seen)
    }

    async fn facts_of(
        &self,
        node: &NodeName,
        probes: Arc<Probes>,
        texts: Arc<Texts>,
    ) -> Result<Observation> {
        let shown = ask(&**self.link(node)?, |shown| probes.sources(shown)).await;
        let mut seen = Observation::new(node.clone(), self.now());
        match shown {
            Ok(shown) => {
                seen.facts = Some(Arc::new(compute(move || probes.facts(&shown, &texts)).await?))
            }
            Err(unreachable) => seen.error = Some(unreachable.reason.into()),
        }
        self.observe(seen.clone());
        Ok(seen)
    }
}
