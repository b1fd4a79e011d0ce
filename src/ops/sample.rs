//! Judging one node from a few of its peers, so that no domain needs a centre that reads them all.

use std::collections::BTreeSet;
use std::sync::Arc;

use anyhow::Result;

use crate::cluster::Cluster;
use crate::drift::Report;
use crate::drift::sample::{Candidates, SampleDoubt};
use crate::health::HealthReport;
use crate::model::{Control, Fleet, Node, NodeName};
use crate::ops;
use crate::thermal::{Rules, Survey};

/// How often a sample of peers may double.
const WIDENINGS: usize = 2;
/// Silent peers are replaced until this many times the wanted number were tried.
const TRIES_PER_PEER: usize = 4;
/// Only a node's neighbours can show that its whole rack is warm.
const RACK_MATES: usize = 4;
/// It takes this many like nodes, the node included, to say what is usual.
const FEWEST_ALIKE: usize = 5;

/// One draw of peers, which serves every domain, and grows while one of them is in doubt.
pub struct PeerSample {
    cluster: Arc<Cluster>,
    node: NodeName,
    candidates: Candidates,
    /// The node, and the peers whose facts have been asked for.
    asked: BTreeSet<NodeName>,
    wanted: usize,
    widenings: usize,
}

impl PeerSample {
    /// Contacts no node.
    pub fn of(cluster: &Arc<Cluster>, node: &NodeName, peers: usize) -> Result<Self> {
        let (all, at) = (cluster.snapshot_with_peers(), ops::drift::known(cluster, node)?);
        let judge = ops::drift::judge(cluster)?;
        Ok(Self {
            candidates: Candidates::new(&all, at, judge.peer_keys(), cluster.seed),
            cluster: cluster.clone(),
            node: node.clone(),
            asked: BTreeSet::new(),
            wanted: peers.min(all.nodes.len()),
            widenings: 0,
        })
    }

    /// The other nodes that have been asked.
    pub fn peers(&self) -> impl Iterator<Item = &NodeName> {
        self.asked.iter().filter(|name| **name != self.node)
    }

    fn fleet(&self) -> Fleet {
        let mut fleet = self.cluster.snapshot_with_peers();
        fleet.nodes.retain(|node| self.asked.contains(&node.name));
        fleet
    }

    async fn ask(&mut self, mut nodes: Vec<NodeName>, control: &Control) -> Result<()> {
        nodes.retain(|node| self.asked.insert(node.clone()));
        self.cluster.read_facts(&nodes, control).await.map(drop)
    }

    /// Asks for facts, which say what is like what, until enough peers have answered. A node that is
    /// itself silent needs none. Returns whether it answered.
    async fn fill(&mut self, control: &Control) -> Result<bool> {
        self.ask(vec![self.node.clone()], control).await?;
        // A recording may have temperatures and no facts.
        let is_heard =
            |node: &Node| node.facts().is_some() || node.celsius().is_some() && node.is_up();
        if !self.fleet().node(&self.node).is_some_and(|node| is_heard(node)) {
            return Ok(false);
        }
        loop {
            let answered = self.fleet().nodes.iter().filter(|node| is_heard(node)).count();
            let tries_left = (TRIES_PER_PEER * self.wanted + 1).saturating_sub(self.asked.len());
            let next =
                self.candidates.take((self.wanted + 1).saturating_sub(answered).min(tries_left));
            if next.is_empty() {
                return Ok(true);
            }
            self.ask(next, control).await?;
        }
    }

    /// Returns whether there are more peers to ask, and a reason to.
    fn widen(&mut self, doubt: Option<SampleDoubt>) -> bool {
        let has_more = self.asked.len() < self.cluster.hosts.len() + self.cluster.peers.len();
        if doubt.is_none() || self.widenings == WIDENINGS || !has_more {
            return false;
        }
        if doubt == Some(SampleDoubt::FewLikeNodes) {
            self.candidates.prefer_neighbours();
        }
        (self.wanted, self.widenings) = (2 * self.wanted, self.widenings + 1);
        true
    }

    /// The asked nodes that are not yet in `read`, which takes them in.
    fn unread(&self, read: &mut BTreeSet<NodeName>) -> Vec<NodeName> {
        self.asked.iter().filter(|node| read.insert((*node).clone())).cloned().collect()
    }

    fn is_subject(&self) -> impl Fn(&NodeName) -> bool + Send + Sync + use<> {
        let subject = self.node.clone();
        move |node| *node == subject
    }

    pub async fn drift(&mut self, control: &Control) -> Result<Report> {
        loop {
            let answered = self.fill(control).await?;
            let (cluster, fleet) = (&self.cluster, self.fleet());
            let mut report =
                ops::drift::judge_fleet(cluster, cluster.models(), fleet, control).await?;
            if !answered {
                return Ok(report);
            }
            report.narrow_to(&self.node);
            if !self.widen(report.doubt()) {
                return Ok(report);
            }
        }
    }

    pub async fn heat(&mut self, control: &Control) -> Result<Arc<Survey>> {
        let (mut read, now) = (BTreeSet::new(), self.cluster.now());
        loop {
            let answered = self.fill(control).await?;
            if answered {
                self.ask(self.rack_mates(), control).await?;
            }
            let cluster = &self.cluster;
            cluster.read_sensors_of(&self.unread(&mut read), control).await?;
            let (rules, is_subject) = (Rules::read(&cluster.models())?, self.is_subject());
            let is_chosen = move |node: &Node| is_subject(&node.name);
            let survey =
                ops::heat::survey_of(cluster, rules, self.fleet(), is_chosen, now, control);
            let survey = survey.await?;
            let is_alone = survey.profiles.iter().flatten().any(|it| it.peers + 1 < FEWEST_ALIKE);
            let doubt = match survey.incidents.is_empty() {
                _ if is_alone => Some(SampleDoubt::FewLikeNodes),
                true => None,
                // Whether the fault is the node's, the rack's or the room's takes more than a few peers.
                false => (self.widenings == 0).then_some(SampleDoubt::CloseVote),
            };
            if !answered || !self.widen(doubt) {
                return Ok(survey);
            }
        }
    }

    pub async fn health(&mut self, control: &Control) -> Result<HealthReport> {
        let mut read = BTreeSet::new();
        loop {
            let answered = self.fill(control).await?;
            let cluster = &self.cluster;
            ops::health::read_nodes(cluster, &self.unread(&mut read), control).await?;
            let (fleet, rules) = (self.fleet(), cluster.models());
            let product = |node: &Node| node.facts().and_then(|it| it.value("hw/product").cloned());
            let own = fleet.node(&self.node).and_then(|node| product(node));
            let like = fleet.nodes.iter().filter(|node| product(node) == own).count();
            let report =
                ops::health::judge_with(cluster, rules, fleet, self.is_subject(), control).await?;
            if !answered || !self.widen((like < FEWEST_ALIKE).then_some(SampleDoubt::FewLikeNodes))
            {
                return Ok(report);
            }
        }
    }

    /// The nearest by name, which in most racks is by slot.
    fn rack_mates(&self) -> Vec<NodeName> {
        let all = self.cluster.snapshot_with_peers();
        let Some(at) = all.position(&self.node) else { return Vec::new() };
        let rack = all.nodes[at].label("rack");
        let is_mate = |other: &usize| {
            *other != at && rack.is_some() && all.nodes[*other].label("rack") == rack
        };
        let mut mates: Vec<_> = (0..all.nodes.len()).filter(is_mate).collect();
        mates.sort_by_key(|other| other.abs_diff(at));
        mates.into_iter().take(RACK_MATES).map(|other| all.nodes[other].name.clone()).collect()
    }
}
