//! What like nodes read for one key.

/// With fewer others than this, nobody can say which one is odd.
const FEWEST_PEERS: usize = 2;

/// One value from each node of a model. Each is asked about with its own left out.
#[derive(Default)]
pub(super) struct PeerValues {
    values: Vec<f64>,
}

impl PeerValues {
    pub fn add(&mut self, value: f64) {
        self.values.push(value);
    }

    /// Once all are in.
    pub fn sort(&mut self) {
        self.values.sort_unstable_by(f64::total_cmp);
    }

    pub fn others(&self) -> usize {
        self.values.len().saturating_sub(1)
    }

    /// Of the others. Of two, the median is the lower and the upper quartile the higher, so that
    /// neither raises an alarm lightly.
    pub fn quantile(&self, share: f64, own: f64) -> Option<f64> {
        (self.others() >= FEWEST_PEERS)
            .then(|| self.other((share * self.others() as f64 - 0.5) as usize, own))
    }

    /// The least and the most of the others.
    pub fn span(&self, own: f64) -> Option<(f64, f64)> {
        Some((
            self.others().checked_sub(1).map(|_| self.other(0, own))?,
            self.other(self.others() - 1, own),
        ))
    }

    fn other(&self, rank: usize, own: f64) -> f64 {
        self.values[if self.values[rank] < own { rank } else { rank + 1 }]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    proptest::proptest! {
        #[test]
        fn a_node_is_left_out_of_its_own_peers(values in proptest::collection::vec(0..6_u8, 3..12)) {
            let mut peers = PeerValues::default();
            values.iter().for_each(|&value| peers.add(value.into()));
            peers.sort();
            let (own, mut others) = (f64::from(values[0]), values[1..].to_vec());
            others.sort_unstable();
            let at = |rank: usize| f64::from(others[rank]);
            proptest::prop_assert_eq!(peers.quantile(0.5, own), Some(at((others.len() - 1) / 2)));
            proptest::prop_assert_eq!(peers.span(own), Some((at(0), at(others.len() - 1))));
        }
    }
}
