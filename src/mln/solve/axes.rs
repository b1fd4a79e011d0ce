//! The dimensions of the tables in variable elimination.
//!
//! A factor that asks only whether `Norm` is `V7` treats hundreds of other values alike. An axis
//! therefore has a class for each value that is asked about and one for all the rest, which keeps a
//! leaf's table at a few cells however large its neighbour's block.

use smallvec::SmallVec;

use crate::mln::network::{Factor, Network};
use crate::mln::tuples::next_combination;

/// One variable's dimension, on which values that no factor tells apart share a place.
#[derive(Clone, Debug)]
pub struct Axis {
    pub variable: u32,
    pub classes: usize,
    /// The values with a class of their own, in order. Empty if that is all of them.
    named: SmallVec<[u32; 2]>,
}

/// The dimensions of one table.
pub type Axes = SmallVec<[Axis; 2]>;

impl Axis {
    pub fn whole(network: &Network, variable: u32) -> Self {
        Self { variable, classes: network.size(variable), named: SmallVec::new() }
    }

    fn naming(network: &Network, variable: u32, mut named: SmallVec<[u32; 2]>) -> Self {
        named.sort_unstable();
        named.dedup();
        match named.len() + 1 {
            classes if classes < network.size(variable) => Self { variable, classes, named },
            _ => Self::whole(network, variable),
        }
    }

    #[inline]
    pub fn class(&self, value: u32) -> usize {
        match self.named.is_empty() {
            true => value as usize,
            false => self.named.binary_search(&value).unwrap_or(self.named.len()),
        }
    }

    /// A value of the class. For the rest it is one that no literal names.
    #[inline]
    fn value(&self, class: usize) -> u32 {
        match self.named.is_empty() {
            true => class as u32,
            false => self.named.get(class).copied().unwrap_or(u32::MAX),
        }
    }
}

/// A factor's axes on the variables that are `inside`.
pub fn of_factor(network: &Network, factor: &Factor, inside: impl Fn(u32) -> bool) -> Axes {
    let scope = network.scope(factor).into_iter().filter(|&variable| inside(variable));
    scope
        .map(|variable| {
            let on_it = network.literals(factor).iter().filter(|l| l.variable == variable);
            Axis::naming(network, variable, on_it.map(|literal| literal.value).collect())
        })
        .collect()
}

/// One axis for each variable, fine enough for all of these.
pub fn union(network: &Network, mut axes: Vec<&Axis>) -> Vec<Axis> {
    axes.sort_by_key(|axis| axis.variable);
    let merged = axes.chunk_by(|a, b| a.variable == b.variable).map(|same| {
        match same.iter().any(|axis| axis.named.is_empty()) {
            true => Axis::whole(network, same[0].variable),
            false => {
                let named = same.iter().flat_map(|axis| &axis.named).copied();
                Axis::naming(network, same[0].variable, named.collect())
            }
        }
    });
    merged.collect()
}

pub fn cells(axes: &[Axis]) -> f64 {
    axes.iter().map(|axis| axis.classes as f64).product()
}

/// Fills `table` with `read` of each cell, the last axis fastest. `state` is left as it was.
pub fn tabulate(
    axes: &[Axis],
    state: &mut [u32],
    table: &mut Vec<f64>,
    read: impl Fn(&[u32]) -> f64,
) {
    let before: SmallVec<[u32; 8]> =
        axes.iter().map(|axis| state[axis.variable as usize]).collect();
    let mut classes: SmallVec<[usize; 8]> = smallvec::smallvec![0; axes.len()];
    table.clear();
    loop {
        for (axis, &class) in axes.iter().zip(&classes) {
            state[axis.variable as usize] = axis.value(class);
        }
        table.push(read(state));
        if !next_combination(&mut classes, |at| axes[at].classes) {
            break;
        }
    }
    axes.iter().zip(before).for_each(|(axis, value)| state[axis.variable as usize] = value);
}

/// Fills `cells` with the cell of a table over `coarse` that each cell over `fine` falls in.
pub fn project(fine: &[Axis], coarse: &[Axis], cells: &mut Vec<u32>) {
    cells.clear();
    cells.push(0);
    for axis in fine.iter().rev() {
        let block = cells.len();
        let Some(at) = coarse.iter().position(|other| other.variable == axis.variable) else {
            (1..axis.classes).for_each(|_| cells.extend_from_within(..block));
            continue;
        };
        let stride: usize = coarse[at + 1..].iter().map(|later| later.classes).product();
        cells.resize(block * axis.classes, 0);
        // Backwards, so that the first block is read by all the others before it changes.
        for class in (0..axis.classes).rev() {
            let offset = (stride * coarse[at].class(axis.value(class))) as u32;
            for cell in 0..block {
                cells[class * block + cell] = cells[cell] + offset;
            }
        }
    }
}
