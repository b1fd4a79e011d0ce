//! Choosing a few peers to ask about one node, before anything is known but names and labels.

use std::cmp::Reverse;

use super::keys::PeerKeys;
use super::names::name_shape;
use super::report::Report;
use super::verdicts::FEWEST_PEERS;
use crate::model::text::sha256;
use crate::model::{Fleet, Node, NodeName};

/// A split less probable than this is worth more peers.
const SURE: f64 = 0.9;
/// So is a node that fewer than this many outvote.
const OUTVOTING: usize = 4;

/// The nodes not yet asked.
pub struct Candidates {
    /// The likest last.
    left: Vec<Candidate>,
}

struct Candidate {
    name: NodeName,
    likeness: usize,
    /// How far it is from the node in name order.
    distance: usize,
}

impl Candidates {
    pub fn new(fleet: &Fleet, node: usize, keys: &PeerKeys, seed: u64) -> Self {
        let own = &fleet.nodes[node];
        let (shape, name) = (name_shape(&own.name), keys.family_name(own));
        let likeness = |other: &Node| {
            let labels = own.labels.iter().filter(|(label, _)| !keys.is_place(label));
            labels.filter(|(label, value)| other.label(label) == Some(value)).count()
                + usize::from(name_shape(&other.name) == shape)
                + usize::from(keys.family_name(other) == name)
        };
        let others = fleet.nodes.iter().enumerate().filter(|(at, _)| *at != node);
        let candidates = others.map(|(at, other)| Candidate {
            name: other.name.clone(),
            likeness: likeness(other),
            distance: at.abs_diff(node),
        });
        let mut left: Vec<_> = candidates.collect();
        // Each node draws its own order, so a fleet that checks itself does not mob a few peers.
        // Neighbours are not preferred, since a chassis or a rack tends to go wrong together.
        left.sort_by_cached_key(|other| {
            (other.likeness, sha256(format!("{seed} {} {}", own.name, other.name).as_bytes()))
        });
        Self { left }
    }

    /// Hardware is bought and numbered in batches, so rare hardware is found next door.
    pub fn prefer_neighbours(&mut self) {
        self.left.sort_by_key(|other| (other.likeness, Reverse(other.distance)));
    }

    pub fn take(&mut self, count: usize) -> Vec<NodeName> {
        let rest = self.left.len().saturating_sub(count);
        self.left.drain(rest..).rev().map(|candidate| candidate.name).collect()
    }
}

/// Why a report on one node calls for more peers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SampleDoubt {
    FewLikeNodes,
    CloseVote,
}

impl Report {
    pub fn doubt(&self) -> Option<SampleDoubt> {
        if !self.few_peers.is_empty() || self.judged + self.peers < FEWEST_PEERS {
            return Some(SampleDoubt::FewLikeNodes);
        }
        let close = self.findings.iter().any(|finding| match finding.is_split() {
            true => finding.probability < SURE,
            false => !finding.fell && !finding.asked && finding.sides[0].nodes.len() < OUTVOTING,
        });
        (close || !self.undecided.is_empty()).then_some(SampleDoubt::CloseVote)
    }
}
