//! Alchemy's .mln and .db languages, and what they parse to.

mod constants;
mod evidence;
mod formula;
mod lexer;
mod parser;

use std::ops::Range;

use super::{Error, Mistake};
pub use constants::{Const, Constants, quote, spell};
pub use evidence::{Evidence, Truth};

/// A predicate, by its place among a program's declarations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Predicate(pub(super) u32);

impl Predicate {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

/// A predicate's name and the types of its arguments.
#[derive(Clone, Debug)]
pub struct PredicateDeclaration {
    pub name: String,
    /// The type of each argument.
    pub types: Vec<usize>,
    /// The arguments marked `!`. Atoms that agree on all the others form a block, of which exactly
    /// one is true.
    pub exclusive: Vec<bool>,
    /// Marked `*`.
    pub closed: bool,
    pub span: Range<usize>,
}

impl PredicateDeclaration {
    pub fn has_blocks(&self) -> bool {
        self.exclusive.contains(&true)
    }

    /// The arguments that name an atom's block.
    pub fn block_of<T: Copy>(&self, arguments: &[T]) -> smallvec::SmallVec<[T; 4]> {
        let marked = arguments.iter().zip(&self.exclusive);
        marked.filter(|(_, exclusive)| !**exclusive).map(|(argument, _)| *argument).collect()
    }
}

/// A domain of constants, over which variables range.
#[derive(Clone, Debug)]
pub struct Type {
    pub name: String,
    /// Those that the model names. Evidence adds more.
    pub constants: Vec<Const>,
}

/// An atom's argument. A variable goes by its place in the rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Term {
    Variable(usize),
    Constant(Const),
}

impl Term {
    #[inline]
    pub fn value(self, binding: &[Const]) -> Const {
        match self {
            Self::Variable(variable) => binding[variable],
            Self::Constant(constant) => constant,
        }
    }

    pub fn variable(self) -> Option<usize> {
        match self {
            Self::Variable(variable) => Some(variable),
            Self::Constant(_) => None,
        }
    }
}

/// A predicate applied to terms, as it stands in a formula.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Atom {
    pub predicate: Predicate,
    pub terms: Vec<Term>,
}

impl Atom {
    #[inline]
    pub fn arguments(&self, binding: &[Const]) -> smallvec::SmallVec<[Const; 6]> {
        self.terms.iter().map(|term| term.value(binding)).collect()
    }

    pub fn variables(&self) -> impl Iterator<Item = usize> {
        self.terms.iter().filter_map(|term| term.variable())
    }
}

/// `=>` and FORALL are spelled with the rest.
#[derive(Clone, Debug)]
pub enum Formula {
    Atom(Atom),
    Equal(Term, Term),
    Not(Box<Formula>),
    And(Vec<Formula>),
    Or(Vec<Formula>),
    Iff(Box<[Formula; 2]>),
    Exists(Vec<usize>, Box<Formula>),
}

impl Formula {
    /// Its atoms, from left to right.
    pub fn atoms(&self) -> Vec<&Atom> {
        match self {
            Self::Atom(atom) => vec![atom],
            Self::Equal(..) => Vec::new(),
            Self::Not(inner) | Self::Exists(_, inner) => inner.atoms(),
            Self::And(parts) | Self::Or(parts) => parts.iter().flat_map(Self::atoms).collect(),
            Self::Iff(sides) => sides.iter().flat_map(Self::atoms).collect(),
        }
    }
}

/// What breaking a rule costs: everything, or that much log-weight.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Weight {
    Hard,
    Soft(f64),
    /// Still to be learned. It counts as zero.
    Missing,
}

impl Weight {
    pub fn value(self) -> f64 {
        match self {
            Self::Hard => f64::INFINITY,
            Self::Soft(weight) => weight,
            Self::Missing => 0.0,
        }
    }
}

/// A variable of a formula, and how it is bound.
#[derive(Clone, Debug)]
pub struct RuleVariable {
    pub of_type: usize,
    /// Bound by no quantifier, or only by a FORALL around the whole formula.
    pub free: bool,
    /// Marked `+`: learning gives each of its constants a weight.
    pub each: bool,
    /// The one constant that it stands for, once a `+` is expanded.
    pub fixed: Option<Const>,
}

/// A weighted formula, with its place and comment for explanations.
#[derive(Clone, Debug)]
pub struct Rule {
    pub weight: Weight,
    pub line: usize,
    /// The formula on one line, without its weight or period.
    pub text: String,
    /// The `//` lines directly above it, joined.
    pub comment: Option<String>,
    /// In the model, weight included. The rules that one formula with `*` stands for share it.
    pub span: Range<usize>,
    pub(super) formula: Formula,
    pub(super) variables: Vec<RuleVariable>,
    /// Where `text` names each variable.
    mentions: Vec<(Range<usize>, usize)>,
}

impl Rule {
    pub fn mentions(&self, predicate: Predicate) -> bool {
        self.formula.atoms().iter().any(|atom| atom.predicate == predicate)
    }

    pub(super) fn free_variables(&self) -> impl Iterator<Item = usize> {
        (0..self.variables.len()).filter(|&variable| self.variables[variable].free)
    }

    /// Its text with some variables replaced.
    pub(super) fn text_with(&self, replace: impl Fn(usize) -> Option<String>) -> String {
        let mut text = self.text.clone();
        for (span, variable) in self.mentions.iter().rev() {
            if let Some(constant) = replace(*variable) {
                text.replace_range(span.clone(), &constant);
            }
        }
        text
    }
}

/// A parsed model: its types, predicates and rules.
#[derive(Clone, Debug)]
pub struct Program {
    pub rules: Vec<Rule>,
    name: String,
    pub(super) source: String,
    pub(super) declarations: Vec<PredicateDeclaration>,
    by_name: rustc_hash::FxHashMap<String, Predicate>,
    pub(super) types: Vec<Type>,
    constants: Constants,
}

impl Program {
    /// `name` is what messages call the file.
    pub fn parse(name: &str, text: &str) -> Result<Self, Mistake> {
        parser::parse(name, text)
    }

    /// `file:line` of a rule.
    pub fn place(&self, rule: usize) -> String {
        self.place_of(&self.rules[rule])
    }

    pub(super) fn place_of(&self, rule: &Rule) -> String {
        format!("{}:{}", self.name, rule.line)
    }

    pub fn predicates(&self) -> impl Iterator<Item = Predicate> + use<> {
        (0..self.declarations.len() as u32).map(Predicate)
    }

    pub fn name(&self, predicate: Predicate) -> &str {
        &self.declaration(predicate).name
    }

    /// The type of each argument.
    pub fn types(&self, predicate: Predicate) -> impl Iterator<Item = &str> {
        self.declaration(predicate).types.iter().map(|&of_type| &*self.types[of_type].name)
    }

    pub fn has_blocks(&self, predicate: Predicate) -> bool {
        self.declaration(predicate).has_blocks()
    }

    pub fn is_declared_closed(&self, predicate: Predicate) -> bool {
        self.declaration(predicate).closed
    }

    /// Whether some formula with a weight has an atom of the predicate.
    pub fn weighs(&self, predicate: Predicate) -> bool {
        let soft = self.rules.iter().filter(|rule| matches!(rule.weight, Weight::Soft(_)));
        soft.flat_map(|rule| rule.formula.atoms()).any(|atom| atom.predicate == predicate)
    }

    pub fn find(&self, name: &str) -> Option<Predicate> {
        self.by_name.get(name).copied()
    }

    /// A predicate that the caller has facts for. A model may do without it, but not redefine it.
    pub fn predicate(&self, name: &str, arity: usize) -> Result<Option<Predicate>, Error> {
        match self.find(name).map(|found| (found, self.declaration(found))) {
            Some((_, declared)) if declared.types.len() != arity => Err(Mistake::new(
                declared.span.clone(),
                format!("`{name}` is given {arity} arguments, not {}", declared.types.len()),
                format!("declare it with {arity}, or give this predicate another name"),
            )
            .into()),
            found => Ok(found.map(|(predicate, _)| predicate)),
        }
    }

    pub(super) fn declaration(&self, predicate: Predicate) -> &PredicateDeclaration {
        &self.declarations[predicate.index()]
    }

    fn unknown_predicate(&self, name: &str, span: Range<usize>) -> Mistake {
        let hint = format!("declare it in the model before its first use, as in `{name}(node)`");
        let known = self.declarations.iter().map(|declared| declared.name.clone()).collect();
        Mistake { known, ..Mistake::new(span, format!("unknown predicate `{name}`"), hint) }
    }

    fn check_arity(
        &self,
        predicate: Predicate,
        given: usize,
        span: Range<usize>,
    ) -> Result<(), Mistake> {
        let PredicateDeclaration { name, types, .. } = self.declaration(predicate);
        if given == types.len() {
            return Ok(());
        }
        let names: Vec<_> = self.types(predicate).collect();
        let plural = if types.len() == 1 { "" } else { "s" };
        Err(Mistake::new(
            span,
            format!("`{name}` takes {} argument{plural}, not {given}", types.len()),
            format!("it is declared as `{name}({})`", names.join(", ")),
        ))
    }
}
