//! A ground network: variables with a few values each, and weighted formulas over them.
//!
//! An ordinary atom is a variable whose value 1 means true. A `!` block is one variable with a
//! value for each of its atoms.

use std::ops::Range;
use std::sync::Arc;

use petgraph::unionfind::UnionFind;
use smallvec::SmallVec;

use super::Predicate;
use super::tuples::Groups;

/// An atom: true when the variable has this value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Literal {
    pub variable: u32,
    pub value: u32,
}

/// A step of a formula in postfix order. Each `Literal` takes the factor's next one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Op {
    Literal,
    Not,
    And(u32),
    Or(u32),
    Iff,
}

/// What is left of a formula once the evidence is filled in. Many factors share one.
#[derive(Clone, Debug)]
pub struct Shape {
    pub ops: Vec<Op>,
    /// Its truth table, if it has at most six literals.
    table: u64,
}

impl Shape {
    pub fn new(ops: Vec<Op>) -> Self {
        let mut shape = Self { ops, table: 0 };
        for row in 0..64 {
            shape.table |= u64::from(shape.evaluate((0..6).map(|at| row >> at & 1 == 1))) << row;
        }
        shape
    }

    fn evaluate(&self, mut literals: impl Iterator<Item = bool>) -> bool {
        let mut stack = SmallVec::<[bool; 64]>::new();
        for op in &self.ops {
            let top = stack.len();
            let value = match *op {
                Op::Literal => literals.next() == Some(true),
                Op::Not => stack.pop() == Some(false),
                Op::And(parts) => stack.drain(top - parts as usize..).all(|part| part),
                Op::Or(parts) => stack.drain(top - parts as usize..).any(|part| part),
                Op::Iff => stack.pop() == stack.pop(),
            };
            stack.push(value);
        }
        stack.pop() == Some(true)
    }
}

/// An unknown atom, or a block of atoms of which exactly one is true.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    pub predicate: Predicate,
    pub size: u32,
    /// How many interchangeable variables it stands for.
    pub copies: u32,
    /// Where its values start in a list of every variable's.
    start: u32,
}

/// `count` groundings of a rule that the evidence makes identical.
#[derive(Clone, Copy, Debug)]
pub struct Factor {
    /// Of all its groundings together; infinite for a hard rule.
    pub weight: f64,
    pub rule: u32,
    pub count: u32,
    /// Which of the rule's groundings it first came from.
    pub origin: u32,
    pub shape: u32,
    /// Set by [`Network::add_factor`].
    pub literals: (u32, u32),
}

impl Factor {
    pub fn is_hard(&self) -> bool {
        self.weight == f64::INFINITY
    }
}

/// All that a solver sees: variables and factors, without names.
#[derive(Clone, Debug, Default)]
pub struct Network {
    pub shapes: Arc<Vec<Shape>>,
    pub variables: Vec<Variable>,
    /// The log-weight of each value by itself; minus infinity rules it out.
    pub bias: Vec<f64>,
    pub factors: Vec<Factor>,
    literals: Vec<Literal>,
}

impl Network {
    /// An empty network that can take this one's factors.
    pub fn sibling(&self) -> Self {
        let (variables, bias, factors, literals) = Default::default();
        Self { shapes: self.shapes.clone(), variables, bias, factors, literals }
    }

    /// The memory that it holds, without what is set aside for growth.
    #[inline]
    pub fn bytes(&self) -> usize {
        size_of_val(&*self.variables)
            + size_of_val(&*self.bias)
            + size_of_val(&*self.factors)
            + size_of_val(&*self.literals)
    }

    pub fn add_variable(&mut self, predicate: Predicate, bias: &[f64]) -> u32 {
        let (size, start) = (bias.len() as u32, self.bias.len() as u32);
        self.variables.push(Variable { predicate, size, copies: 1, start });
        self.bias.extend_from_slice(bias);
        self.variables.len() as u32 - 1
    }

    pub fn copy_variable(&mut self, from: &Self, variable: u32) -> u32 {
        let predicate = from.variables[variable as usize].predicate;
        self.add_variable(predicate, &from.bias[from.values(variable)])
    }

    pub fn add_factor(&mut self, factor: Factor, literals: impl IntoIterator<Item = Literal>) {
        let start = self.literals.len() as u32;
        self.literals.extend(literals);
        self.factors.push(Factor { literals: (start, self.literals.len() as u32), ..factor });
    }

    pub fn copy_factor(&mut self, from: &Self, factor: &Factor, rename: impl Fn(u32) -> u32) {
        let literals = from.literals(factor).iter();
        self.add_factor(*factor, literals.map(|l| Literal { variable: rename(l.variable), ..*l }));
    }

    pub fn all_variables(&self) -> Range<u32> {
        0..self.variables.len() as u32
    }

    pub fn all_factors(&self) -> Range<u32> {
        0..self.factors.len() as u32
    }

    #[inline]
    pub fn factor(&self, factor: u32) -> &Factor {
        &self.factors[factor as usize]
    }

    #[inline]
    pub fn size(&self, variable: u32) -> usize {
        self.variables[variable as usize].size as usize
    }

    /// A variable's place in `bias`, and in every list laid out like it.
    #[inline]
    pub fn values(&self, variable: u32) -> Range<usize> {
        let Variable { start, size, .. } = self.variables[variable as usize];
        start as usize..(start + size) as usize
    }

    #[inline]
    pub fn place(&self, variable: u32, value: u32) -> usize {
        (self.variables[variable as usize].start + value) as usize
    }

    #[inline]
    pub fn literals(&self, factor: &Factor) -> &[Literal] {
        &self.literals[factor.literals.0 as usize..factor.literals.1 as usize]
    }

    /// A factor's variables, each once, in order.
    pub fn scope(&self, factor: &Factor) -> SmallVec<[u32; 6]> {
        let mut scope: SmallVec<_> = self.literals(factor).iter().map(|l| l.variable).collect();
        scope.sort_unstable();
        scope.dedup();
        scope
    }

    /// The values of a variable that a factor asks about, each once. It treats all others alike.
    #[inline]
    pub fn named_values(&self, factor: &Factor, variable: u32) -> impl Iterator<Item = u32> {
        let literals = self.literals(factor);
        let first = move |&(at, literal): &(usize, &Literal)| {
            literal.variable == variable && !literals[..at].contains(literal)
        };
        literals.iter().enumerate().filter(first).map(|(_, literal)| literal.value)
    }

    /// `state` holds each variable's value.
    #[inline]
    pub fn holds(&self, factor: &Factor, state: &[u32]) -> bool {
        let (shape, literals) = (&self.shapes[factor.shape as usize], self.literals(factor));
        let truths = literals.iter().map(|l| state[l.variable as usize] == l.value);
        if literals.len() > 6 {
            return shape.evaluate(truths);
        }
        shape.table >> truths.rev().fold(0, |row, truth| row << 1 | u32::from(truth)) & 1 == 1
    }

    /// What a factor adds to a world's log-weight.
    #[inline]
    pub fn score(&self, factor: &Factor, state: &[u32]) -> f64 {
        match (factor.is_hard(), self.holds(factor, state)) {
            (true, false) => f64::NEG_INFINITY,
            (false, true) => factor.weight,
            _ => 0.0,
        }
    }

    /// For each variable, those of `factors` that it is in.
    pub fn touching(&self, factors: impl Iterator<Item = u32> + Clone) -> Groups {
        let pairs =
            factors.flat_map(|at| self.scope(self.factor(at)).into_iter().map(move |v| (v, at)));
        Groups::new(self.variables.len(), pairs)
    }

    /// Splits the variables that are `free` into the parts that `factors` connect.
    pub fn parts(
        &self,
        factors: impl Iterator<Item = u32> + Clone,
        free: impl Fn(u32) -> bool + Copy,
    ) -> Parts {
        let free_in = |factor| {
            self.literals(self.factor(factor)).iter().map(|l| l.variable).filter(move |&v| free(v))
        };
        let mut sets = UnionFind::<u32>::new(self.variables.len());
        for factor in factors.clone() {
            free_in(factor).reduce(|a, b| (sets.union(a, b), a).1);
        }
        let roots = sets.into_labeling();
        let (mut part_of, mut position) = (vec![u32::MAX; roots.len()], vec![0; roots.len()]);
        let mut sizes = Vec::new();
        let variables = self.all_variables().filter(|&variable| free(variable));
        for variable in variables.clone().map(|variable| variable as usize) {
            let root = roots[variable] as usize;
            if part_of[root] == u32::MAX {
                part_of[root] = sizes.len() as u32;
                sizes.push(0);
            }
            part_of[variable] = part_of[root];
            position[variable] = sizes[part_of[root] as usize];
            sizes[part_of[root] as usize] += 1;
        }
        let placed = factors.filter_map(|at| Some((part_of[free_in(at).next()? as usize], at)));
        Parts {
            variables: Groups::new(sizes.len(), variables.map(|v| (part_of[v as usize], v))),
            factors: Groups::new(sizes.len(), placed),
            part_of,
            position,
        }
    }

    /// One part as a network of its own. Variables that are in no part keep their value in `state`.
    pub fn extract(&self, parts: &Parts, part: usize, state: &[u32]) -> Self {
        let mut own = self.sibling();
        for &variable in parts.variables.of(part) {
            own.copy_variable(self, variable);
        }
        // Settled atoms become literals on one last variable, which has only the value 0.
        let (settled, mut needed) = (own.variables.len() as u32, false);
        own.factors.reserve(parts.factors.of(part).len());
        for factor in parts.factors.of(part).iter().map(|&factor| self.factor(factor)) {
            let literals = self.literals(factor).iter().map(|&Literal { variable, value }| {
                if parts.part_of[variable as usize] != u32::MAX {
                    return Literal { variable: parts.position[variable as usize], value };
                }
                needed = true;
                Literal { variable: settled, value: u32::from(state[variable as usize] != value) }
            });
            own.add_factor(*factor, literals);
        }
        if needed {
            own.add_variable(own.variables[0].predicate, &[0.0]);
        }
        own
    }
}

/// Sets of variables that share no factor.
#[derive(Clone, Debug)]
pub struct Parts {
    pub variables: Groups,
    pub factors: Groups,
    /// For each variable, its part and its position there.
    pub part_of: Vec<u32>,
    pub position: Vec<u32>,
}
