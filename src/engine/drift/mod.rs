//! Finding drift: in the whole fleet, in one node among a few peers, or between two nodes.

mod intent;

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::{Context, Result, bail};
use jiff::Timestamp;

use super::{Engine, compute};
pub use crate::drift::Report;
use crate::drift::sample::{Candidates, Doubt};
use crate::drift::{Comparison, Judge};
use crate::model::{Control, Facts, Fleet, NodeName};
pub use intent::IntentFile;

/// How often a sample of peers may double.
const WIDENINGS: usize = 2;
/// Silent peers are replaced until this many times the wanted number were tried.
const TRIES_PER_PEER: usize = 4;

impl Engine {
    /// The intent file is read anew each time, since people edit it while the console runs.
    pub(super) fn drift_judge(&self) -> Result<Arc<Judge>> {
        let intent = self.intent_file()?.read(self.now())?;
        Ok(Arc::new(Judge::new(&self.rules, self.probes()?, intent, self.seed)?))
    }

    /// Fails on a bad probe, model, key list or intent file. Contacts no node.
    pub fn check_drift_rules(&self) -> Result<()> {
        self.drift_judge().map(drop)
    }

    /// Gathers facts from the chosen nodes and their peers, and judges the chosen.
    pub async fn find_drift(self: &Arc<Self>, control: &Control) -> Result<Report> {
        let judge = self.drift_judge()?;
        let names = self.hosts.iter().chain(&self.peers).map(|host| host.name.clone());
        self.read_facts(&Vec::from_iter(names), control).await?;
        self.judge_chosen(&judge, control).await
    }

    /// Judges what is already known, without asking any node.
    pub async fn judge(self: &Arc<Self>, control: &Control) -> Result<Report> {
        self.judge_chosen(&self.drift_judge()?, control).await
    }

    async fn judge_chosen(
        self: &Arc<Self>,
        judge: &Arc<Judge>,
        control: &Control,
    ) -> Result<Report> {
        let mut report = self.judge_fleet(judge, self.snapshot_with_peers(), control).await?;
        if !self.peers.is_empty() {
            report.keep_nodes(|node| self.is_chosen(node));
        }
        Ok(report)
    }

    async fn judge_fleet(
        self: &Arc<Self>,
        judge: &Arc<Judge>,
        fleet: Fleet,
        control: &Control,
    ) -> Result<Report> {
        let (engine, judge, control) = (self.clone(), judge.clone(), control.clone());
        compute(move || {
            let mut warning = None;
            let writes = engine.writes_in_effect().unwrap_or_else(|error| {
                warning = Some(format!("Judged without Kilter's own runs: {error:#}"));
                Vec::new()
            });
            let history = |keys: &[&str]| {
                engine.fact_changes(keys).unwrap_or_else(|error| {
                    warning = Some(format!("Judged without history: {error:#}"));
                    Vec::new()
                })
            };
            let mut report = judge.judge(&fleet, history, &writes, &control)?;
            match engine.slow_nodes(&fleet, &control) {
                Ok(slow) => judge.include(&mut report, slow, &fleet),
                Err(error) => _ = warning.get_or_insert(format!("Speed was not judged: {error:#}")),
            }
            report.warnings.extend(warning);
            Ok(report)
        })
        .await?
    }

    /// A node's place in `snapshot_with_peers`.
    fn known(&self, node: &NodeName) -> Result<usize> {
        self.snapshot_with_peers().position(node).with_context(|| {
            format!("{node} is not among the chosen nodes; check its name, -w, -x and -i")
        })
    }

    /// Judges one node against a sample of `peers` like it, and against more while in doubt.
    pub async fn find_drift_of(
        self: &Arc<Self>,
        node: &NodeName,
        peers: usize,
        control: &Control,
    ) -> Result<Report> {
        let (judge, at) = (self.drift_judge()?, self.known(node)?);
        let all = self.snapshot_with_peers();
        let mut candidates = Candidates::new(&all, at, judge.peer_keys(), self.seed);
        let mut asked = BTreeSet::from([node.clone()]);
        let sample = |asked: &BTreeSet<NodeName>| {
            let mut fleet = self.snapshot_with_peers();
            fleet.nodes.retain(|node| asked.contains(&node.name));
            fleet
        };
        self.read_facts(std::slice::from_ref(node), control).await?;
        if sample(&asked).nodes[0].facts().is_none() {
            return self.judge_fleet(&judge, sample(&asked), control).await;
        }

        let (mut wanted, mut widenings) = (peers.min(all.nodes.len()), 0);
        loop {
            let answered = sample(&asked).nodes.iter().filter(|n| n.facts().is_some()).count();
            let tries_left = (TRIES_PER_PEER * wanted + 1).saturating_sub(asked.len());
            let next = candidates.take((wanted + 1).saturating_sub(answered).min(tries_left));
            if !next.is_empty() {
                self.read_facts(&next, control).await?;
                asked.extend(next);
                continue;
            }
            let mut report = self.judge_fleet(&judge, sample(&asked), control).await?;
            report.narrow_to(node);
            match report.doubt() {
                Some(doubt) if widenings < WIDENINGS && asked.len() < all.nodes.len() => {
                    if doubt == Doubt::FewLikeNodes {
                        candidates.prefer_neighbours();
                    }
                    (wanted, widenings) = (2 * wanted, widenings + 1);
                }
                _ => return Ok(report),
            }
        }
    }

    async fn present_facts<const N: usize>(
        self: &Arc<Self>,
        nodes: [&NodeName; N],
        control: &Control,
    ) -> Result<Vec<Arc<Facts>>> {
        let places = nodes.iter().map(|node| self.known(node)).collect::<Result<Vec<_>>>()?;
        self.read_facts(&nodes.map(NodeName::clone), control).await?;
        let fleet = self.snapshot_with_peers();
        let facts = places.into_iter().map(|at| &fleet.nodes[at]).map(|node| {
            match (node.facts(), &node.error) {
                (Some(facts), _) => Ok(facts.clone()),
                (None, Some(reason)) => bail!("{} is unreachable: {reason}", node.name),
                (None, None) => bail!("no configuration is known of {}", node.name),
            }
        });
        facts.collect()
    }

    /// Reads two nodes, and compares them.
    pub async fn diff_nodes(
        self: &Arc<Self>,
        a: &NodeName,
        b: &NodeName,
        control: &Control,
    ) -> Result<Comparison> {
        let judge = self.drift_judge()?;
        let facts = self.present_facts([a, b], control).await?;
        Ok(judge.compare([a.to_string(), b.to_string()], [&facts[0], &facts[1]]))
    }

    /// Reads a node, and compares it with what it showed at an earlier time.
    pub async fn diff_past(
        self: &Arc<Self>,
        node: &NodeName,
        time: Timestamp,
        control: &Control,
    ) -> Result<Comparison> {
        let judge = self.drift_judge()?;
        self.known(node)?;
        let (engine, name) = (self.clone(), node.clone());
        let when = time.strftime("%F %H:%M UTC").to_string();
        let then = compute(move || engine.facts_at(&name, time)).await??.with_context(|| {
            format!("history knows nothing of {node} at {when}; try a later time")
        })?;
        let now = self.present_facts([node], control).await?;
        Ok(judge.compare([when, "now".to_owned()], [&then, &now[0]]))
    }
}
