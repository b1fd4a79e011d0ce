//! Which groundings of a formula can matter.
//!
//! `Reads(n, x) => Norm(x)` can be false only where `Reads(n, x)` is listed. A cover states such a
//! necessary condition as alternatives, each a set of atoms that must all be listed, so that joins
//! find the groundings and no domain is walked.

use super::facts::Relations;
use crate::mln::language::{Atom, Formula, Truth};

/// Past this many alternatives a weaker condition is used, which is slower but still right.
const MOST_ALTERNATIVES: usize = 32;

/// With no alternative it never holds; with an empty one, always.
pub struct Cover<'f>(pub Vec<Vec<&'f Atom>>);

impl<'f> Cover<'f> {
    fn known(holds: bool) -> Self {
        Self(if holds { vec![Vec::new()] } else { Vec::new() })
    }

    pub fn and(self, other: Self) -> Self {
        if self.0.len() * other.0.len() > MOST_ALTERNATIVES {
            return self;
        }
        let both = self.0.iter().flat_map(|left| {
            other.0.iter().map(move |right| {
                left.iter().chain(right.iter().filter(|a| !left.contains(a))).copied().collect()
            })
        });
        Self::simplest(both.collect())
    }

    fn or(mut self, other: Self) -> Self {
        self.0.extend(other.0);
        if self.0.len() > MOST_ALTERNATIVES { Self::known(true) } else { Self::simplest(self.0) }
    }

    /// Drops each alternative that asks for more than another does.
    fn simplest(mut alternatives: Vec<Vec<&'f Atom>>) -> Self {
        alternatives.sort_by_key(Vec::len);
        let mut kept: Vec<Vec<&Atom>> = Vec::new();
        for atoms in alternatives {
            if !kept.iter().any(|weaker| weaker.iter().all(|atom| atoms.contains(atom))) {
                kept.push(atoms);
            }
        }
        Self(kept)
    }
}

/// Finds the atoms that must be listed for a formula to take a truth value.
pub struct Coverer<'a> {
    pub facts: &'a Relations<'a>,
    /// An atom taken to be true. Atoms under EXIST are then kept, so one grounding may be found
    /// many times.
    pub supposing: Option<&'a Atom>,
}

impl Coverer<'_> {
    /// What it takes for `formula` to have the truth `wanted` in some world.
    pub fn cover<'f>(&self, formula: &'f Formula, wanted: bool) -> Cover<'f> {
        self.both(formula).into_iter().nth(usize::from(wanted)).unwrap_or(Cover::known(true))
    }

    /// For false, then for true.
    fn both<'f>(&self, formula: &'f Formula) -> [Cover<'f>; 2] {
        let always = || Cover::known(true);
        match formula {
            Formula::Atom(atom) if Some(atom) == self.supposing => [Cover::known(false), always()],
            Formula::Atom(atom)
                if self.facts.relation(atom.predicate).otherwise == Truth::False =>
            {
                [always(), Cover(vec![vec![atom]])]
            }
            Formula::Atom(_) | Formula::Equal(..) => [always(), always()],
            Formula::Not(inner) => {
                let [no, yes] = self.both(inner);
                [yes, no]
            }
            Formula::And(parts) => parts
                .iter()
                .map(|part| self.both(part))
                .fold([Cover::known(false), always()], |[no, yes], [n, y]| [no.or(n), yes.and(y)]),
            Formula::Or(parts) => parts
                .iter()
                .map(|part| self.both(part))
                .fold([always(), Cover::known(false)], |[no, yes], [n, y]| [no.and(n), yes.or(y)]),
            Formula::Iff(sides) => {
                let [left, right] = [self.both(&sides[0]), self.both(&sides[1])];
                let pair =
                    |l: usize, r: usize| Cover(left[l].0.clone()).and(Cover(right[r].0.clone()));
                [pair(0, 1).or(pair(1, 0)), pair(0, 0).or(pair(1, 1))]
            }
            Formula::Exists(bound, body) => {
                let [_, Cover(mut alternatives)] = self.both(body);
                for atoms in alternatives.iter_mut().filter(|_| self.supposing.is_none()) {
                    atoms.retain(|atom| !atom.variables().any(|v| bound.contains(&v)));
                }
                [always(), Cover::simplest(alternatives)]
            }
        }
    }
}
