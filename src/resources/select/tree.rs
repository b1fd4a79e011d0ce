//! The max-min transitive closure of a similarity, as a spanning tree.
//!
//! Similarity is 1 less a distance. Two nodes' similarity in the closure is that of the weakest
//! link on the tree's path between them, so cutting the closure at λ is dropping the tree's links
//! below λ. That takes n² steps and no matrix.

use petgraph::unionfind::UnionFind;

use crate::model::{Cancelled, Control};

/// Clusters are tight when they leave this share of the variance unexplained, or less.
const LOOSENESS: f64 = 0.1;
/// Rounding must not part two nodes whose similarity is λ exactly.
const ROUNDING: f64 = 1e-12;

/// The shortest links that join all nodes. Cutting the long ones leaves the clusters.
pub struct SpanningTree<'a> {
    /// For each metric, every node's weighted value.
    columns: &'a [Vec<f64>],
    size: usize,
    /// Shortest first.
    links: Vec<TreeLink>,
}

struct TreeLink {
    length: f64,
    ends: [usize; 2],
}

impl<'a> SpanningTree<'a> {
    /// Prim's method. The nodes not yet reached are kept packed, so each pass is a plain sweep.
    pub fn new(columns: &'a [Vec<f64>], control: &Control) -> Result<Self, Cancelled> {
        let size = columns.first().map_or(0, Vec::len);
        let (mut left, mut values) = (Vec::from_iter(0..size), columns.to_vec());
        let (mut nearest, mut from) = (vec![f64::INFINITY; size], vec![0; size]);
        let (mut links, mut distances, mut next) = (Vec::new(), Vec::new(), 0);
        control.begin(size);
        while !left.is_empty() {
            control.check()?;
            control.advance(1);
            let node = left.swap_remove(next);
            links.push(TreeLink {
                length: nearest.swap_remove(next),
                ends: [from.swap_remove(next), node],
            });
            distances.clear();
            distances.resize(left.len(), 0.0);
            for column in &mut values {
                let own = column.swap_remove(next);
                distances.iter_mut().zip(&*column).for_each(|(sum, it)| *sum += (it - own).abs());
            }
            let mut least = f64::INFINITY;
            let sweep = nearest.iter_mut().zip(&mut from).zip(&distances).enumerate();
            for (at, ((nearest, from), &distance)) in sweep {
                if distance < *nearest {
                    (*nearest, *from) = (distance, node);
                }
                if *nearest < least {
                    (least, next) = (*nearest, at);
                }
            }
        }
        links.retain(|link| link.length.is_finite());
        links.sort_by(|a, b| a.length.total_cmp(&b.length));
        Ok(Self { columns, size, links })
    }

    /// The clusters at `lambda`, each in order, by their first members.
    pub fn cut(&self, lambda: f64) -> Vec<Vec<usize>> {
        let mut sets = UnionFind::new(self.size);
        for &TreeLink { ends: [a, b], .. } in
            self.links.iter().take_while(|link| 1.0 - link.length >= lambda - ROUNDING)
        {
            sets.union(a, b);
        }
        let mut clusters = indexmap::IndexMap::<usize, Vec<usize>>::new();
        (0..self.size).for_each(|node| clusters.entry(sets.find_mut(node)).or_default().push(node));
        clusters.into_values().collect()
    }

    /// The middle of the widest gap between links, among the cuts whose clusters are tight. Without
    /// that proviso, one odd node would be cut off and all the rest left as one.
    ///
    /// `noise` is, for each metric, a difference that means nothing. Clusters within it are tight.
    pub fn natural_cut(&self, noise: &[f64]) -> f64 {
        let scatter = self.scatter();
        let total = scatter.last().copied().unwrap_or(0.0);
        let by_chance = self.size as f64 * noise.iter().map(|it| it * it).sum::<f64>();
        let longest = self.links.last().map_or(0.0, |link| link.length);
        if total <= by_chance && longest <= 2.0 * noise.iter().sum::<f64>() {
            return 0.0;
        }
        let tight = scatter.iter().take_while(|&&it| it <= by_chance.max(LOOSENESS * total));
        let lengths = || self.links.iter().map(|link| link.length);
        let gaps = std::iter::once(0.0).chain(lengths()).zip(lengths()).take(tight.count() + 1);
        let widest = gaps.max_by(|a, b| (a.1 - a.0).total_cmp(&(b.1 - b.0)));
        widest.map_or(0.0, |(kept, dropped)| 1.0 - kept.midpoint(dropped))
    }

    /// The sum of squares within clusters after each link is added, by Ward's formula.
    fn scatter(&self) -> Vec<f64> {
        let (mut sets, mut sum) = (UnionFind::new(self.size), 0.0);
        let (mut means, mut sizes) = (self.columns.to_vec(), vec![1.0; self.size]);
        let join = |&TreeLink { ends: [a, b], .. }: &TreeLink| {
            let (a, b) = (sets.find_mut(a), sets.find_mut(b));
            sets.union(a, b);
            let (root, both) = (sets.find_mut(a), sizes[a] + sizes[b]);
            for mean in &mut means {
                sum += sizes[a] * sizes[b] / both * (mean[a] - mean[b]).powi(2);
                mean[root] = (sizes[a] * mean[a] + sizes[b] * mean[b]) / both;
            }
            sizes[root] = both;
            sum
        };
        self.links.iter().map(join).collect()
    }
}
