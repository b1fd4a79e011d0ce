//! Finding the bindings under which some atoms are all listed, through hash indexes.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;

use smallvec::SmallVec;

use super::facts::{Index, Relation, Relations};
use crate::mln::language::{Atom, Term, Truth};
use crate::mln::{Const, Rule};

enum Step<'a> {
    /// Rows that agree with what is bound already. With no index, all rows.
    Rows {
        relation: &'a Relation,
        index: Option<Arc<Index>>,
        key: Vec<Term>,
        /// Columns, each with the variable that it binds.
        binds: Vec<(usize, usize)>,
        /// Columns that repeat one of those variables.
        repeats: Vec<(usize, usize)>,
    },
    /// An atom that is wholly bound.
    Test(&'a Atom),
    /// A variable that no listed atom binds.
    Domain(usize, &'a [Const]),
}

impl Step<'_> {
    fn widest(&self) -> usize {
        match self {
            Self::Rows { index: Some(index), .. } => index.longest,
            Self::Rows { relation, .. } => relation.rows.len(),
            Self::Test(_) => 1,
            Self::Domain(_, constants) => constants.len(),
        }
    }
}

/// An order in which to look atoms up, each through the variables bound before it.
pub struct Join<'a> {
    facts: &'a Relations<'a>,
    steps: Vec<Step<'a>>,
}

impl<'a> Join<'a> {
    /// Binds the variables `wanted`, which must include every unbound one in `atoms`.
    pub fn new(facts: &'a Relations, rule: &'a Rule, atoms: &[&'a Atom], wanted: &[usize]) -> Self {
        let (mut atoms, mut unbound, mut steps) = (atoms.to_vec(), wanted.to_vec(), Vec::new());
        unbound.retain(|&variable| {
            let fixed = rule.variables[variable].fixed.as_slice();
            steps.extend((!fixed.is_empty()).then_some(Step::Domain(variable, fixed)));
            fixed.is_empty()
        });
        // Tests first, then what is most tied to the bindings so far, then the smallest relation.
        while let Some(next) = (0..atoms.len()).min_by_key(|&at| {
            let loose = atoms[at].variables().filter(|v| unbound.contains(v)).count();
            let tied = atoms[at].terms.len() - loose;
            (loose > 0, usize::MAX - tied, facts.relation(atoms[at].predicate).rows.len())
        }) {
            steps.push(step(facts, atoms.remove(next), &mut unbound));
        }
        steps.extend(
            unbound.iter().map(|&v| Step::Domain(v, facts.domain(rule.variables[v].of_type))),
        );
        Self { facts, steps }
    }

    /// At least as many as the bindings that it finds.
    pub fn bound(&self) -> f64 {
        self.steps.iter().map(|step| step.widest() as f64).product()
    }

    /// How many bindings it finds, without visiting the domains. Counting stops past `limit`.
    pub fn count(&self, binding: &mut [Const], limit: f64) -> f64 {
        let joined = self.steps.iter().rposition(|step| !matches!(step, Step::Domain(..)));
        let (joins, domains) = self.steps.split_at(joined.map_or(0, |last| last + 1));
        let each: f64 = domains.iter().map(|step| step.widest() as f64).product();
        let mut count = 0.0;
        let _ = self.descend(joins, binding, &mut |_| {
            count += each;
            if count > limit || each == 0.0 { Break(()) } else { Continue(()) }
        });
        count
    }

    pub fn run<B>(
        &self,
        binding: &mut [Const],
        found: &mut dyn FnMut(&mut [Const]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        if self.steps.iter().any(|step| step.widest() == 0) {
            return Continue(());
        }
        self.descend(&self.steps, binding, found)
    }

    fn descend<B>(
        &self,
        steps: &[Step],
        binding: &mut [Const],
        found: &mut dyn FnMut(&mut [Const]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        let Some((step, rest)) = steps.split_first() else { return found(binding) };
        match step {
            Step::Test(atom) if is_possible(self.facts, atom, binding) => {
                self.descend(rest, binding, found)
            }
            Step::Test(_) => Continue(()),
            Step::Domain(variable, constants) => constants.iter().try_for_each(|&constant| {
                binding[*variable] = constant;
                self.descend(rest, binding, found)
            }),
            Step::Rows { relation, index, key, binds, repeats } => {
                let key: SmallVec<[Const; 6]> = key.iter().map(|t| t.value(binding)).collect();
                let mut visit = |row: usize| {
                    let row = relation.rows.row(row);
                    binds.iter().for_each(|&(column, variable)| binding[variable] = row[column]);
                    match repeats.iter().all(|&(column, variable)| binding[variable] == row[column])
                    {
                        true => self.descend(rest, binding, found),
                        false => Continue(()),
                    }
                };
                match index {
                    Some(index) => index.matches(&key).iter().try_for_each(|&r| visit(r as usize)),
                    None => (0..relation.rows.len())
                        .filter(|&row| relation.truths[row] != Truth::False)
                        .try_for_each(visit),
                }
            }
        }
    }
}

/// Whether a join would find this atom.
pub fn is_possible(facts: &Relations, atom: &Atom, binding: &[Const]) -> bool {
    let relation = facts.relation(atom.predicate);
    relation.rows.find(&atom.arguments(binding)).is_some_and(|r| relation.truths[r] != Truth::False)
}

fn step<'a>(facts: &'a Relations, atom: &'a Atom, unbound: &mut Vec<usize>) -> Step<'a> {
    let (mut columns, mut key, mut repeats) = (Vec::new(), Vec::new(), Vec::new());
    let mut binds: Vec<(usize, usize)> = Vec::new();
    for (column, &term) in atom.terms.iter().enumerate() {
        match term.variable().filter(|variable| unbound.contains(variable)) {
            Some(variable) if binds.iter().any(|bind| bind.1 == variable) => {
                repeats.push((column, variable));
            }
            Some(variable) => binds.push((column, variable)),
            None => {
                columns.push(column);
                key.push(term);
            }
        }
    }
    if binds.is_empty() {
        return Step::Test(atom);
    }
    unbound.retain(|&variable| !binds.iter().any(|bind| bind.1 == variable));
    let relation = facts.relation(atom.predicate);
    let index = (!columns.is_empty()).then(|| relation.index(columns));
    Step::Rows { relation, index, key, binds, repeats }
}
