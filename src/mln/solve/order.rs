//! The order in which to eliminate variables. No one greedy rule is best, so there are three.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rustc_hash::FxHashSet;

/// A table over more variables than this could never be stored.
pub const WIDEST: usize = 24;

/// A greedy rule for which variable to eliminate next.
#[derive(Clone, Copy, PartialEq)]
pub enum Heuristic {
    SmallestTable,
    FewestNewEdges,
    /// As the variables come, which suits a grid that is listed row by row.
    AsGiven,
}

/// Which variables share a factor.
pub struct Graph {
    pub neighbours: Vec<FxHashSet<u32>>,
    /// The logarithm of each variable's size, scaled to an integer.
    pub bits: Vec<u64>,
    /// Variables that stand for several must go before their neighbours.
    pub first: Vec<bool>,
}

impl Graph {
    /// None if the graph is too wide for this heuristic.
    pub fn order(&self, heuristic: Heuristic) -> Option<Vec<u32>> {
        let mut neighbours = self.neighbours.clone();
        let bits = |variable: u32| self.bits[variable as usize];
        let mut weights: Vec<u64> = (0..)
            .zip(&neighbours)
            .map(|(own, around)| bits(own) + around.iter().map(|&v| bits(v)).sum::<u64>())
            .collect();
        let rank = |at: usize, neighbours: &[FxHashSet<u32>], weights: &[u64]| {
            let around = &neighbours[at];
            let cost = match heuristic {
                Heuristic::AsGiven => (0, 0),
                _ if around.len() > WIDEST => (usize::MAX, 0),
                Heuristic::SmallestTable => (0, weights[at]),
                Heuristic::FewestNewEdges => {
                    let apart = |a: u32| {
                        around
                            .iter()
                            .filter(move |&&b| a < b && !neighbours[a as usize].contains(&b))
                    };
                    (around.iter().map(|&a| apart(a).count()).sum(), weights[at])
                }
            };
            (!self.first[at], cost)
        };
        let mut ranks: Vec<_> =
            (0..weights.len()).map(|at| Some(rank(at, &neighbours, &weights))).collect();
        let mut queue: BinaryHeap<_> = ranks.iter().copied().zip(0usize..).map(Reverse).collect();
        let mut order = Vec::with_capacity(ranks.len());
        while let Some(Reverse((queued, next))) = queue.pop() {
            if ranks[next] != queued {
                continue;
            }
            let around = std::mem::take(&mut neighbours[next]);
            if around.len() > WIDEST {
                return None;
            }
            ranks[next] = None;
            order.push(next as u32);
            for &a in &around {
                neighbours[a as usize].remove(&(next as u32));
                weights[a as usize] -= self.bits[next];
                for &b in around.iter().filter(|&&b| b != a) {
                    if neighbours[a as usize].insert(b) {
                        weights[a as usize] += bits(b);
                    }
                }
            }
            for at in around.iter().map(|&variable| variable as usize) {
                let now = Some(rank(at, &neighbours, &weights));
                if std::mem::replace(&mut ranks[at], now) != now {
                    queue.push(Reverse((now, at)));
                }
            }
        }
        Some(order)
    }
}
