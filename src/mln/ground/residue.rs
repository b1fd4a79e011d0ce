//! A formula compiled against the evidence, and what is left of it under one binding.

use std::ops::ControlFlow::{self, Break, Continue};

use super::cover::{Cover, Coverer};
use super::facts::Relations;
use super::join::{Join, is_possible};
use crate::mln::language::{Atom, Formula, Term, Truth};
use crate::mln::network::Op;
use crate::mln::{Const, Predicate, Rule};

/// A formula with what the join has shown folded in.
pub enum CompiledFormula<'a> {
    /// An atom that the join has shown to be true.
    True,
    Atom(&'a Atom),
    Equal(Term, Term),
    Not(Box<CompiledFormula<'a>>),
    /// With the truth of a part that decides it: false for and, true for or.
    Junction(bool, Vec<CompiledFormula<'a>>),
    Iff(Box<[CompiledFormula<'a>; 2]>),
    Exists(Box<Groundings<'a>>),
}

/// The bindings within a cover, each once, and the formula to evaluate under them.
pub struct Groundings<'a> {
    facts: &'a Relations<'a>,
    cover: Cover<'a>,
    joins: Vec<Join<'a>>,
    pub node: CompiledFormula<'a>,
}

impl<'a> Groundings<'a> {
    pub fn new(
        facts: &'a Relations,
        rule: &'a Rule,
        formula: &'a Formula,
        cover: Cover<'a>,
        wanted: &[usize],
    ) -> Self {
        let joins = cover.0.iter().map(|atoms| Join::new(facts, rule, atoms, wanted)).collect();
        let shown = |atom: &Atom| {
            !facts.relation(atom.predicate).uncertain
                && cover.0.iter().all(|atoms| atoms.contains(&atom))
        };
        let node = compile(facts, rule, formula, &shown);
        Self { facts, cover, joins, node }
    }

    /// At least as many groundings as it takes, with those of its quantifiers.
    pub fn bound(&self) -> f64 {
        self.joins.iter().map(Join::bound).sum::<f64>() * (1.0 + self.node.quantified())
    }

    /// The same, but with the joins counted, until they pass `limit`.
    pub fn count(&self, binding: &mut [Const], limit: f64) -> f64 {
        let each = 1.0 + self.node.quantified();
        self.joins.iter().map(|join| join.count(binding, limit / each) * each).sum()
    }

    pub fn run<B>(
        &self,
        binding: &mut [Const],
        mut found: impl FnMut(&mut [Const]) -> ControlFlow<B>,
    ) -> ControlFlow<B> {
        self.joins.iter().enumerate().try_for_each(|(at, join)| {
            join.run(binding, &mut |binding| {
                let found_before = self.cover.0[..at]
                    .iter()
                    .any(|atoms| atoms.iter().all(|atom| is_possible(self.facts, atom, binding)));
                if found_before { Continue(()) } else { found(binding) }
            })
        })
    }
}

fn compile<'a>(
    facts: &'a Relations,
    rule: &'a Rule,
    formula: &'a Formula,
    shown: &dyn Fn(&Atom) -> bool,
) -> CompiledFormula<'a> {
    let inner = |formula| compile(facts, rule, formula, shown);
    match formula {
        Formula::Atom(atom) if shown(atom) => CompiledFormula::True,
        Formula::Atom(atom) => CompiledFormula::Atom(atom),
        Formula::Equal(left, right) => CompiledFormula::Equal(*left, *right),
        Formula::Not(formula) => CompiledFormula::Not(Box::new(inner(formula))),
        Formula::And(parts) => CompiledFormula::Junction(false, parts.iter().map(inner).collect()),
        Formula::Or(parts) => CompiledFormula::Junction(true, parts.iter().map(inner).collect()),
        Formula::Iff(sides) => CompiledFormula::Iff(Box::new(sides.each_ref().map(inner))),
        Formula::Exists(bound, body) => {
            let cover = Coverer { facts, supposing: None }.cover(body, true);
            CompiledFormula::Exists(Box::new(Groundings::new(facts, rule, body, cover, bound)))
        }
    }
}

impl CompiledFormula<'_> {
    /// The most groundings that its quantifiers visit.
    pub fn quantified(&self) -> f64 {
        match self {
            Self::True | Self::Atom(_) | Self::Equal(..) => 0.0,
            Self::Not(inner) => inner.quantified(),
            Self::Junction(_, parts) => parts.iter().map(Self::quantified).sum(),
            Self::Iff(sides) => sides.iter().map(Self::quantified).sum(),
            Self::Exists(inner) => inner.bound(),
        }
    }
}

/// A formula over unknown atoms alone.
#[derive(Default)]
pub struct Residue {
    pub ops: Vec<Op>,
    /// The atom of each `Op::Literal`, with their arguments end to end.
    pub predicates: Vec<Predicate>,
    pub arguments: Vec<Const>,
}

impl Residue {
    fn mark(&self) -> [usize; 3] {
        [self.ops.len(), self.predicates.len(), self.arguments.len()]
    }

    pub fn rewind(&mut self, [ops, predicates, arguments]: [usize; 3]) {
        self.ops.truncate(ops);
        self.predicates.truncate(predicates);
        self.arguments.truncate(arguments);
    }

    /// The node's truth if the evidence decides it. If not, what is left of it is appended.
    pub fn reduce(
        &mut self,
        facts: &Relations,
        node: &CompiledFormula,
        binding: &mut [Const],
    ) -> Option<bool> {
        match node {
            CompiledFormula::True => Some(true),
            CompiledFormula::Equal(left, right) => {
                Some(left.value(binding) == right.value(binding))
            }
            CompiledFormula::Atom(atom) => {
                let start = self.arguments.len();
                self.arguments.extend(atom.terms.iter().map(|term| term.value(binding)));
                let truth = facts.truth(atom.predicate, &self.arguments[start..]);
                if truth != Truth::Unknown {
                    self.arguments.truncate(start);
                    return Some(truth == Truth::True);
                }
                self.predicates.push(atom.predicate);
                self.open(Op::Literal)
            }
            CompiledFormula::Not(inner) => match self.reduce(facts, inner, binding) {
                Some(truth) => Some(!truth),
                None => self.open(Op::Not),
            },
            CompiledFormula::Iff(sides) => {
                match sides.each_ref().map(|side| self.reduce(facts, side, binding)) {
                    [Some(left), Some(right)] => Some(left == right),
                    [None, None] => self.open(Op::Iff),
                    [Some(true), None] | [None, Some(true)] => None,
                    _ => self.open(Op::Not),
                }
            }
            CompiledFormula::Junction(decisive, parts) => {
                let (mark, mut open) = (self.mark(), 0);
                let decided = parts.iter().any(|part| {
                    let truth = self.reduce(facts, part, binding);
                    open += u32::from(truth.is_none());
                    truth == Some(*decisive)
                });
                self.close(mark, *decisive, decided, open)
            }
            CompiledFormula::Exists(groundings) => {
                let (mark, mut open) = (self.mark(), 0);
                let decided = groundings.run(binding, |binding| {
                    let truth = self.reduce(facts, &groundings.node, binding);
                    open += u32::from(truth.is_none());
                    if truth == Some(true) { Break(()) } else { Continue(()) }
                });
                self.close(mark, true, decided.is_break(), open)
            }
        }
    }

    fn open(&mut self, op: Op) -> Option<bool> {
        self.ops.push(op);
        None
    }

    fn close(
        &mut self,
        mark: [usize; 3],
        decisive: bool,
        decided: bool,
        open: u32,
    ) -> Option<bool> {
        match open {
            _ if decided => {
                self.rewind(mark);
                Some(decisive)
            }
            0 => Some(!decisive),
            1 => None,
            _ => self.open(if decisive { Op::Or(open) } else { Op::And(open) }),
        }
    }
}
