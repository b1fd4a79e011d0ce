//! Merging interchangeable leaves.
//!
//! Two variables are twins if their factors are the same but for the variable itself. Twins share
//! no factor, so given their neighbours they are independent: one is eliminated, and its message
//! counts once for each. Ten thousand nodes that read the same value cost as much as one.

use rustc_hash::FxHashMap;

use crate::mln::network::Network;

/// A variable in a factor with more literals than this is no leaf.
const LONGEST: usize = 12;

/// A smaller network in which one variable stands for each set of interchangeable ones.
pub struct Merged {
    pub network: Network,
    /// For each variable of the original, the one that stands for it.
    pub stand_ins: Vec<u32>,
}

/// 128 bits, so that two different sets of factors never share a fingerprint in practice.
fn mix(hash: u128, word: u64) -> u128 {
    let hash = (hash ^ u128::from(word)).wrapping_mul(0x2360_ed05_1fc6_5da4_4385_df64_9fcc_f645);
    hash ^ hash >> 67
}

fn pair(high: u32, low: u32) -> u64 {
    u64::from(high) << 32 | u64::from(low)
}

fn fingerprints(network: &Network) -> Vec<u128> {
    let mut prints: Vec<_> =
        network.variables.iter().map(|v| mix(1, pair(v.predicate.0, v.size))).collect();
    for factor in &network.factors {
        let literals = network.literals(factor);
        let start = mix(mix(2, pair(factor.rule, factor.shape)), factor.count.into());
        for own in literals.iter().map(|literal| literal.variable) {
            let print = match literals.len() {
                ..=LONGEST => literals.iter().fold(start, |print, literal| {
                    let variable =
                        if literal.variable == own { u32::MAX } else { literal.variable };
                    mix(print, pair(variable, literal.value))
                }),
                _ => mix(3, own.into()),
            };
            prints[own as usize] = prints[own as usize].wrapping_add(mix(print, 0));
        }
    }
    prints
}

impl Merged {
    /// Variables of one predicate must have the same bias, as they do after grounding.
    pub fn new(original: &Network) -> Self {
        let mut firsts = FxHashMap::default();
        let prints = fingerprints(original).into_iter().zip(0u32..);
        let first: Vec<_> =
            prints.map(|(print, own)| *firsts.entry(print).or_insert(own)).collect();
        let mut counts = vec![0u32; first.len()];
        first.iter().for_each(|&first| counts[first as usize] += 1);
        // Where two sets of twins are neighbours, only the larger is merged.
        let mut merges = vec![true; first.len()];
        for factor in &original.factors {
            let sets =
                original.literals(factor).iter().map(|l| first[l.variable as usize] as usize);
            let largest = sets.clone().max_by_key(|&set| (counts[set], set));
            sets.filter(|&set| Some(set) != largest).for_each(|set| merges[set] = false);
        }
        let is_kept =
            |own: u32| first[own as usize] == own || !merges[first[own as usize] as usize];
        let (mut network, mut stand_ins) = (original.sibling(), Vec::with_capacity(first.len()));
        for own in original.all_variables() {
            if is_kept(own) {
                stand_ins.push(network.copy_variable(original, own));
            } else {
                let stand_in = stand_ins[first[own as usize] as usize];
                network.variables[stand_in as usize].copies += 1;
                stand_ins.push(stand_in);
            }
        }
        for factor in &original.factors {
            if original.literals(factor).iter().all(|literal| is_kept(literal.variable)) {
                network.copy_factor(original, factor, |variable| stand_ins[variable as usize]);
            }
        }
        Self { network, stand_ins }
    }

    /// The network with one of the original's variables apart from its twins, and its number there.
    pub fn single_out(&self, variable: u32) -> (Network, u32) {
        let (mut network, stand_in) = (self.network.clone(), self.stand_ins[variable as usize]);
        if network.variables[stand_in as usize].copies == 1 {
            return (network, stand_in);
        }
        network.variables[stand_in as usize].copies -= 1;
        let single = network.copy_variable(&self.network, stand_in);
        for factor in &self.network.factors {
            if self.network.literals(factor).iter().any(|literal| literal.variable == stand_in) {
                network.copy_factor(
                    &self.network,
                    factor,
                    |v| if v == stand_in { single } else { v },
                );
            }
        }
        (network, single)
    }
}
