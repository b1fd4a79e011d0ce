use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use rand::RngExt;

use super::*;
use crate::resources::Preference;

fn candidates(weights: &str, columns: Vec<Vec<f64>>) -> MeasuredNodes {
    let Ok(Preference::Given(weights)) = weights.parse() else { panic!("{weights}") };
    let nodes = (0..columns[0].len()).map(|at| format!("n{at}").parse().unwrap()).collect();
    MeasuredNodes { weights, nodes, columns }
}

/// So many nodes of each speed, measured with an error of up to 3%.
fn kinds(kinds: &[(usize, f64)]) -> Clustering {
    let mut random = rand_pcg::Pcg32::seed_from_u64(7);
    let speeds = kinds.iter().flat_map(|&(count, speed)| vec![speed; count]);
    let speeds = speeds.map(|speed| speed * random.random_range(0.97..1.03)).collect();
    candidates("flops=1", vec![speeds]).cluster(None, &Control::default()).unwrap()
}

fn sizes(clustering: &Clustering) -> Vec<usize> {
    clustering.clusters.iter().map(|cluster| cluster.nodes.len()).collect()
}

#[test]
fn the_automatic_cut_finds_kinds_despite_an_odd_node_and_leaves_like_nodes_together() {
    assert_eq!(sizes(&kinds(&[(50, 100.0), (30, 130.0), (1, 20.0)])), [30, 50, 1]);
    assert_eq!(sizes(&kinds(&[(200, 100.0), (1, 60.0)])), [200, 1]);
    assert_eq!(sizes(&kinds(&[(200, 100.0)])), [200]);
    assert_eq!(sizes(&kinds(&[(1, 100.0)])), [1]);
}

#[test]
fn draws_spread_evenly_over_the_best_cluster_and_spill_into_the_next() {
    let clustering = kinds(&[(10, 200.0), (10, 100.0)]);
    assert_eq!(clustering.clusters[0].apart, "flops +34%");
    let mut times = BTreeMap::<NodeName, usize>::new();
    for node in (0..1_000).flat_map(|seed| clustering.draw(2, seed)) {
        *times.entry(node).or_default() += 1;
    }
    assert!(times.keys().eq(&clustering.clusters[0].nodes));
    assert!(times.values().all(|times| (150..250).contains(times)), "{times:?}");
    assert_eq!(clustering.draw(12, 1)[..10], clustering.clusters[0].nodes);
    assert_eq!(clustering.draw(99, 1).len(), 20);
}

proptest! {
    #[test]
    fn the_tree_cuts_as_the_squared_matrix_does(
        points in prop::collection::vec((0..30u8, 0..30u8), 1..14),
        lambda in 0.6..1.0f64,
    ) {
        let (a, b) = points.iter().map(|&(a, b)| (f64::from(a), f64::from(b))).unzip();
        let candidates = candidates("a=0.7,b=0.3", vec![a, b]);
        let (scaled, all) = (candidates.scaled().0, || 0..points.len());
        let alike = |i: usize, j: usize| 1.0 - scaled.iter().map(|it| (it[i] - it[j]).abs()).sum::<f64>();
        let mut matrix: Vec<Vec<f64>> = all().map(|i| all().map(|j| alike(i, j)).collect()).collect();
        for _ in 0..4 {
            let through = |i: usize, j: usize| {
                all().map(|k| matrix[i][k].min(matrix[k][j])).fold(0.0, f64::max)
            };
            matrix = all().map(|i| all().map(|j| through(i, j)).collect()).collect();
        }
        let row = |i: usize| all().filter(|&j| matrix[i][j] >= lambda).map(|j| candidates.nodes[j].clone()).collect();
        let expected: BTreeSet<Vec<_>> = all().map(row).collect();
        let clusters = candidates.cluster(Some(lambda), &Control::default()).unwrap().clusters;
        prop_assert!(clusters.is_sorted_by(|a, b| a.score >= b.score));
        prop_assert_eq!(BTreeSet::from_iter(clusters.into_iter().map(|it| it.nodes)), expected);
    }
}
