//! Choosing nodes by an application's preference: cluster like nodes, rank the clusters, and draw
//! at random from the best, so that load does not pile on the same few.

#[cfg(test)]
mod tests;
mod tree;

use rand::SeedableRng;
use rand::seq::SliceRandom;

use super::{Weights, figure};
use crate::model::{Cancelled, Control, NodeName};
use tree::SpanningTree;

/// The tree takes a few seconds here, and time grows with the square.
pub const NODE_LIMIT: usize = 50_000;
/// Repeated measurements of one node differ by about this share.
const NOISE: f64 = 0.04;

/// Nodes with a value for each metric of a preference. More is better.
#[derive(Clone, Debug)]
pub struct MeasuredNodes {
    pub weights: Weights,
    pub nodes: Vec<NodeName>,
    /// For each metric, in the order of the weights, every node's value.
    pub columns: Vec<Vec<f64>>,
}

/// Nodes that are alike in the metrics that the preference weighs.
#[derive(Clone, Debug)]
pub struct NodeGroup {
    pub nodes: Vec<NodeName>,
    /// The mean of its nodes' scores, from 0 to 1.
    pub score: f64,
    /// From its worst node's score to its best's.
    pub spread: f64,
    /// Of each metric, in the order of the weights.
    pub means: Vec<f64>,
    /// What sets it apart: "flops +18%, io -40%".
    pub apart: String,
}

/// The candidates divided at one level of likeness.
#[derive(Clone, Debug)]
pub struct Clustering {
    pub lambda: f64,
    /// Best first.
    pub clusters: Vec<NodeGroup>,
}

fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), it| (low.min(it), high.max(it)))
}

fn mean(values: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = values.len() as f64;
    values.map(|value| value / count).sum()
}

impl MeasuredNodes {
    /// Each metric from 0 to its weight, and how much of that is noise. A constant one is all 0.
    fn scaled(&self) -> (Vec<Vec<f64>>, Vec<f64>) {
        let scale = |((_, weight), column): ((&str, f64), &Vec<f64>)| {
            // Halves, so that no difference of finite numbers overflows.
            let (low, high) = range(column.iter().map(|value| value / 2.0));
            let share = |half: f64| if high > low { weight * (half / (high - low)) } else { 0.0 };
            let noise = share(NOISE * mean(column.iter().map(|value| value.abs() / 2.0)));
            (column.iter().map(|value| share(value / 2.0 - low)).collect::<Vec<_>>(), noise)
        };
        self.weights.iter().zip(&self.columns).map(scale).unzip()
    }

    /// For each node, from 0 (the worst in every metric) to 1 (the best in every one).
    pub fn scores(&self) -> Vec<f64> {
        let (scaled, _) = self.scaled();
        let score = |node| scaled.iter().map(|column| column[node]).sum::<f64>().min(1.0);
        (0..self.nodes.len()).map(score).collect()
    }

    pub fn cluster(&self, lambda: Option<f64>, control: &Control) -> Result<Clustering, Cancelled> {
        let ((scaled, noise), scores) = (self.scaled(), self.scores());
        let tree = SpanningTree::new(&scaled, control)?;
        let lambda = lambda.unwrap_or_else(|| tree.natural_cut(&noise));
        let overall: Vec<_> = self.columns.iter().map(|it| mean(it.iter().copied())).collect();
        let cluster = |members: Vec<usize>| {
            let mean_of = |column: &Vec<f64>| mean(members.iter().map(|&node| column[node]));
            let (worst, best) = range(members.iter().map(|&node| scores[node]));
            let means: Vec<_> = self.columns.iter().map(mean_of).collect();
            NodeGroup {
                nodes: members.iter().map(|&node| self.nodes[node].clone()).collect(),
                score: mean_of(&scores),
                spread: best - worst,
                apart: self.apart(&means, &overall),
                means,
            }
        };
        let mut clusters: Vec<_> = tree.cut(lambda).into_iter().map(cluster).collect();
        clusters.sort_by(|a, b| b.score.total_cmp(&a.score));
        Ok(Clustering { lambda, clusters })
    }

    /// The two metrics in which a cluster is furthest from the mean of all, counting their weights.
    fn apart(&self, means: &[f64], overall: &[f64]) -> String {
        let gaps = self.weights.iter().zip(means.iter().zip(overall));
        let gaps =
            gaps.map(|((metric, weight), (own, all))| (metric, weight, (own - all) / all.abs()));
        let mut gaps: Vec<_> =
            gaps.filter(|gap| gap.2.is_finite() && gap.2.abs() > NOISE).collect();
        gaps.sort_by(|a, b| (b.1 * b.2.abs()).total_cmp(&(a.1 * a.2.abs())));
        let words = gaps.iter().take(2).map(|(it, _, gap)| format!("{it} {:+.0}%", 100.0 * gap));
        if gaps.is_empty() { "about average".into() } else { Vec::from_iter(words).join(", ") }
    }
}

impl NodeGroup {
    /// "flops 912, io 40.5".
    pub fn describe(&self, weights: &Weights) -> String {
        let parts = weights.iter().zip(&self.means);
        Vec::from_iter(parts.map(|((it, _), mean)| format!("{it} {}", figure(*mean)))).join(", ")
    }
}

impl Clustering {
    /// Up to `count` nodes in name order: all of each better cluster, and at random from the last.
    pub fn draw(&self, count: usize, seed: u64) -> Vec<NodeName> {
        let (mut random, mut drawn) = (rand_pcg::Pcg64::seed_from_u64(seed), Vec::new());
        for cluster in &self.clusters {
            let mut nodes = cluster.nodes.clone();
            drawn.extend_from_slice(nodes.partial_shuffle(&mut random, count - drawn.len()).0);
        }
        drawn.sort();
        drawn
    }
}
