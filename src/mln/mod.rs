//! A Markov Logic engine. It knows nothing of clusters; docs/inference.md is its manual.
//!
//! `language` reads rules and evidence, `ground` joins them into a `network`, and `solve` answers
//! for each of its components. `infer`, `explain` and `learn` put those together.

mod error;
mod explain;
mod ground;
mod infer;
mod language;
mod learn;
mod network;
mod room;
mod solve;
#[cfg(test)]
mod tests;
mod tuples;

pub use error::{Error, Mistake, Progress};
pub use explain::{Explanation, GroundRule};
pub use ground::derived;
pub use infer::{Marginals, marginals, most_probable};
pub use language::{Const, Evidence, Predicate, Program, Rule, Weight, quote, spell};
pub use learn::{Learned, learn};

/// What to infer, and how hard to try.
#[derive(Clone, Debug)]
pub struct Query {
    /// Their unlisted atoms are unknown. Those of the other predicates are false.
    pub predicates: Vec<Predicate>,
    /// More predicates whose unlisted atoms are unknown.
    pub open: Vec<Predicate>,
    pub seed: u64,
    /// List even the atoms of `predicates` that no ground rule touches.
    pub every_atom: bool,
    /// A `!` block that is left no value has no true atom, rather than being a contradiction.
    pub vacant_blocks: bool,
    pub max_groundings: u64,
    /// The most cells in the tables of one exact solution, at eight bytes each.
    pub max_cells: u64,
    /// For each chain. By default, what a fixed amount of work allows.
    pub max_sweeps: Option<usize>,
}

impl Default for Query {
    fn default() -> Self {
        Self {
            predicates: Vec::new(),
            open: Vec::new(),
            seed: 0,
            every_atom: false,
            vacant_blocks: false,
            max_groundings: 30_000_000,
            max_cells: 1 << 25,
            max_sweeps: None,
        }
    }
}

impl Query {
    /// The highest `max_groundings`, which keeps counts within 32 bits.
    pub const MOST_GROUNDINGS: u64 = 500_000_000;

    pub fn is_open(&self, predicate: Predicate) -> bool {
        self.predicates.contains(&predicate) || self.open.contains(&predicate)
    }
}
