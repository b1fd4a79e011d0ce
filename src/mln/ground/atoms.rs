//! The unknown atoms that have a place in the network.

use super::facts::Relations;
use crate::mln::network::{Literal, Network};
use crate::mln::tuples::Tuples;
use crate::mln::{Const, Predicate};

/// One predicate's unknown atoms, each with its literal in the network.
pub struct Atoms {
    pub tuples: Tuples,
    pub literals: Vec<Literal>,
    /// Rules on this predicate alone, each with what it adds to the log-odds of every atom. They
    /// are never grounded.
    pub priors: Vec<(usize, f64)>,
}

impl Atoms {
    pub fn new(arity: usize) -> Self {
        Self { tuples: Tuples::new(arity, 0), literals: Vec::new(), priors: Vec::new() }
    }

    pub fn prior(&self) -> f64 {
        self.priors.iter().map(|(_, weight)| weight).sum()
    }

    pub fn find(&self, arguments: &[Const]) -> Option<Literal> {
        self.tuples.find(arguments).map(|row| self.literals[row])
    }

    /// The literal of an unknown atom. On first sight its variable is added to the network.
    #[inline]
    pub fn literal(
        &mut self,
        facts: &Relations,
        network: &mut Network,
        predicate: Predicate,
        arguments: &[Const],
    ) -> Literal {
        let (row, new) = self.tuples.insert(arguments);
        if new && facts.declaration(predicate).has_blocks() {
            let rivals = facts.rivals(predicate, arguments);
            let variable = network.add_variable(predicate, &vec![0.0; rivals.len()]);
            self.literals.resize(row + rivals.len(), Literal { variable, value: 0 });
            for (value, rival) in (0..).zip(&rivals) {
                self.literals[self.tuples.insert(rival).0].value = value;
            }
        } else if new {
            let variable = network.add_variable(predicate, &[0.0, self.prior()]);
            self.literals.push(Literal { variable, value: 1 });
        }
        self.literals[row]
    }
}
