//! From rules and evidence to a ground network, by joins.

mod atoms;
mod closure;
mod cover;
mod facts;
mod join;
mod narrow;
mod residue;
mod words;

use std::collections::hash_map::Entry;
use std::ops::ControlFlow::{Break, Continue};
use std::sync::Arc;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::language::{Atom, Formula, Truth};
use super::network::{Factor, Literal, Network, Op, Shape};
use super::room::{self, Growth};
use super::tuples::product;
use super::{Const, Error, Evidence, Mistake, Predicate, Progress, Query, Rule, Weight};
use atoms::Atoms;
pub use closure::derived;
use cover::Coverer;
pub use facts::{Relations, World};
use narrow::narrow;
use residue::{Groundings, Residue};

/// Groundings between two looks at whether to stop.
const STRIDE: u32 = 1 << 14;
/// The bytes that an atom costs from here to the answer, if it is listed there.
const LISTED_ATOM: f64 = 320.0;
/// The bytes that each atom costs of a block or a quantifier, which are grounded in one go.
const SWEPT_ATOM: f64 = 120.0;

/// What the network is for, which decides what grounding may leave out.
#[derive(Clone, Copy, PartialEq)]
pub enum GroundingPurpose {
    Marginals,
    /// Atoms that a most probable world can do without may be left out.
    MostProbable,
    /// Weights are still to be found, so every rule is grounded whatever its weight.
    Learning,
}

/// A network, with what is needed to name its variables as atoms again.
pub struct Ground<'e> {
    pub facts: Relations<'e>,
    pub rules: &'e [Rule],
    /// For each predicate.
    pub atoms: Vec<Atoms>,
    pub network: Network,
}

impl<'e> Ground<'e> {
    pub fn new(
        evidence: &'e Evidence,
        rules: &'e [Rule],
        query: &Query,
        purpose: GroundingPurpose,
        progress: &dyn Progress,
    ) -> Result<Self, Error> {
        let limit = query.max_groundings.min(Query::MOST_GROUNDINGS) as f64;
        let narrowed = || -> Result<Relations<'e>, Error> {
            room::need(2 * evidence.bytes(), "index the evidence")?;
            let mut facts = Relations::new(evidence, |predicate| match query.is_open(predicate) {
                false => World::Closed,
                true if purpose == GroundingPurpose::Learning => World::Hidden,
                true => World::Open,
            })?;
            narrow(&mut facts, rules, limit);
            Ok(facts)
        };
        let mut facts = narrowed()?;
        if purpose == GroundingPurpose::MostProbable
            && closure::close(&mut facts, query, limit, progress).is_none()
        {
            facts = narrowed()?;
        }
        let declarations = evidence.program.declarations.iter();
        let mut atoms: Vec<_> = declarations.map(|d| Atoms::new(d.types.len())).collect();
        let mut grounded = Vec::new();
        for (at, rule) in rules.iter().enumerate() {
            let open = |atom: &&Atom| facts.relation(atom.predicate).uncertain;
            match prior(rule) {
                _ if rule.weight == Weight::Hard => grounded.push(at),
                _ if !rule.formula.atoms().iter().any(open) => {}
                _ if purpose == GroundingPurpose::Learning => grounded.push(at),
                _ if rule.weight.value() == 0.0 => {}
                // Each block has one true atom, so a prior on them all favours none.
                Some((predicate, _)) if facts.declaration(predicate).has_blocks() => {}
                Some((predicate, weight)) => atoms[predicate.index()].priors.push((at, weight)),
                None => grounded.push(at),
            }
        }
        let mut ground = Self { facts, rules, atoms, network: Network::default() };
        progress.begin(ground.check_size(&grounded, query, limit)? as usize);
        ground.check_room(query)?;
        if !query.vacant_blocks {
            ground.check_blocks(query)?;
        }
        query.predicates.iter().filter(|_| query.every_atom).for_each(|&p| ground.add_atoms(p));
        let (mut shapes, mut growth) = (FxHashMap::default(), Growth::default());
        for rule in grounded {
            ground.add_rule(rule, &mut shapes, &mut growth, limit, progress)?;
        }
        Ok(ground)
    }

    /// An estimate of the work to come, unless it is past the limit.
    fn check_size(&self, rules: &[usize], query: &Query, limit: f64) -> Result<f64, Error> {
        let listed = query.predicates.iter().filter(|_| query.every_atom).map(|&predicate| {
            let span = &self.facts.declaration(predicate).span;
            (self.possible_atoms(predicate), span, "atoms of this query predicate")
        });
        let rules = rules.iter().map(|&rule| &self.rules[rule]);
        // Cheap bounds settle it for most models. Only the rest have their joins counted.
        let bounds = rules.clone().map(|rule| groundings(&self.facts, rule).bound());
        let bound: f64 = listed.clone().map(|size| size.0).chain(bounds).sum();
        if bound <= limit {
            return Ok(bound);
        }
        let counted = rules.clone().map(|rule| {
            let size = groundings(&self.facts, rule).count(&mut blank(rule), limit);
            (size, &rule.span, "groundings of this formula")
        });
        let sizes: Vec<_> = listed.chain(counted).collect();
        let total: f64 = sizes.iter().map(|size| size.0).sum();
        match sizes.into_iter().max_by(|a, b| a.0.total_cmp(&b.0)) {
            Some((size, span, what)) if total > limit => Err(too_large(span, size, what, limit)),
            _ => Ok(total),
        }
    }

    fn possible_atoms(&self, predicate: Predicate) -> f64 {
        let relation = self.facts.relation(predicate);
        match relation.otherwise {
            Truth::False => relation.rows.len() as f64,
            _ => self.facts.columns(predicate).iter().map(|c| c.len() as f64).product(),
        }
    }

    /// For the atoms that the answer lists, and for one block of each predicate.
    fn check_room(&self, query: &Query) -> Result<(), Mistake> {
        let mut bytes = 0.0;
        for &predicate in query.predicates.iter().chain(&query.open) {
            let declared = self.facts.declaration(predicate);
            if query.every_atom && query.predicates.contains(&predicate) {
                bytes += LISTED_ATOM * self.possible_atoms(predicate);
            } else if declared.has_blocks() {
                let columns = self.facts.columns(predicate).into_iter().zip(&declared.exclusive);
                let block: f64 = columns.filter(|c| *c.1).map(|c| c.0.len() as f64).product();
                bytes += SWEPT_ATOM * block.min(self.possible_atoms(predicate));
            }
            if !room::has(bytes as usize) {
                return Err(room::lacking(declared.span.clone(), "hold this predicate's atoms"));
            }
        }
        Ok(())
    }

    fn check_blocks(&self, query: &Query) -> Result<(), Error> {
        let open = query.predicates.iter().chain(&query.open);
        for &predicate in open.filter(|&&p| self.facts.declaration(p).has_blocks()) {
            if let Some(block) = self.facts.vacant_block(predicate) {
                return Err(self.vacancy(predicate, &block));
            }
        }
        Ok(())
    }

    /// Gives every unknown atom of a predicate its variable.
    fn add_atoms(&mut self, predicate: Predicate) {
        let Self { facts, atoms, network, .. } = self;
        let mut add = |arguments: &[Const]| {
            if facts.truth(predicate, arguments) == Truth::Unknown {
                atoms[predicate.index()].literal(facts, network, predicate, arguments);
            }
        };
        let relation = facts.relation(predicate);
        match relation.otherwise {
            Truth::False => (0..relation.rows.len()).for_each(|row| add(relation.rows.row(row))),
            _ => product(facts.columns(predicate)).for_each(|arguments| add(&arguments)),
        }
    }

    fn add_rule(
        &mut self,
        at: usize,
        shapes: &mut FxHashMap<Vec<Op>, u32>,
        growth: &mut Growth,
        limit: f64,
        progress: &dyn Progress,
    ) -> Result<(), Error> {
        progress.check()?;
        let Self { facts, atoms, network, rules } = self;
        let (rule, weight) = (&rules[at], rules[at].weight.value());
        // Groundings can come out the same only if they differ in what the evidence decides.
        let mut unknown = rule.formula.atoms();
        unknown.retain(|atom| facts.relation(atom.predicate).uncertain);
        let may_repeat =
            rule.free_variables().any(|v| !unknown.iter().any(|a| a.variables().any(|w| w == v)));
        let mut merged = FxHashMap::<(u32, SmallVec<[Literal; 3]>), usize>::default();
        let (mut residue, mut shape, mut visited) = (Residue::default(), 0, 0);
        let groundings = groundings(facts, rule);
        let lacking = || room::lacking(rule.span.clone(), "ground this formula").into();
        if !room::has((SWEPT_ATOM * groundings.node.quantified()) as usize) {
            return Err(lacking());
        }
        let stopped = groundings.run(&mut blank(rule), |binding| {
            visited += 1;
            if visited % STRIDE == 0 {
                progress.advance(STRIDE as usize);
                if progress.is_cancelled() {
                    return Break(Err(Error::Cancelled));
                }
            }
            residue.rewind([0; 3]);
            match residue.reduce(facts, &groundings.node, binding) {
                Some(false) if rule.weight == Weight::Hard => return Break(Ok(binding.to_vec())),
                Some(_) => return Continue(()),
                None => {}
            }
            if network.shapes.get(shape as usize).is_none_or(|last| last.ops != residue.ops) {
                shape = shapes.get(&residue.ops).copied().unwrap_or_else(|| {
                    Arc::make_mut(&mut network.shapes).push(Shape::new(residue.ops.clone()));
                    shapes.insert(residue.ops.clone(), shapes.len() as u32);
                    shapes.len() as u32 - 1
                });
            }
            let (mut literals, mut rest) = (SmallVec::new(), &residue.arguments[..]);
            for &predicate in &residue.predicates {
                let arguments;
                (arguments, rest) = rest.split_at(facts.declaration(predicate).types.len());
                literals
                    .push(atoms[predicate.index()].literal(facts, network, predicate, arguments));
            }
            // One atom brings its whole block along, which no estimate of groundings foresees.
            if network.bias.len() as f64 > 8.0 * limit {
                let values = network.bias.len() as f64;
                return Break(Err(too_large(&rule.span, values, "atoms in this formula", limit)));
            }
            // Each value has an atom, and each entry of `merged` a place in a hash table.
            if !growth.fits(network.bytes() + 16 * network.bias.len() + 64 * merged.len()) {
                return Break(Err(lacking()));
            }
            let factor = Factor {
                weight,
                rule: at as u32,
                count: 1,
                origin: visited,
                shape,
                literals: (0, 0),
            };
            if !may_repeat {
                network.add_factor(factor, literals);
                return Continue(());
            }
            match merged.entry((shape, literals)) {
                Entry::Occupied(same) => {
                    let same = &mut network.factors[*same.get()];
                    same.count += 1;
                    same.weight = weight * f64::from(same.count);
                }
                Entry::Vacant(new) => {
                    network.add_factor(factor, new.key().1.iter().copied());
                    new.insert(network.factors.len() - 1);
                }
            }
            Continue(())
        });
        drop(groundings);
        match stopped {
            Continue(()) => Ok(()),
            Break(broken) => Err(self.clash("the evidence breaks a hard rule", &[(at, broken?)])),
        }
    }

    /// The binding that each of these factors first came from. Storing them would double the
    /// network, so the joins are run again.
    pub fn bindings(&self, factors: &[Factor]) -> Vec<(usize, Vec<Const>)> {
        let mut found: Vec<_> = factors.iter().map(|f| (f.rule as usize, Vec::new())).collect();
        let mut order: Vec<_> = (0..factors.len()).collect();
        order.sort_by_key(|&at| (factors[at].rule, factors[at].origin));
        for of_rule in order.chunk_by(|&a, &b| factors[a].rule == factors[b].rule) {
            let rule = &self.rules[found[of_rule[0]].0];
            let (mut wanted, mut visited) = (of_rule.iter().peekable(), 0);
            let _ = groundings(&self.facts, rule).run(&mut blank(rule), |binding| {
                visited += 1;
                while let Some(&at) = wanted.next_if(|&&at| factors[at].origin == visited) {
                    found[at].1 = binding.to_vec();
                }
                if wanted.peek().is_some() { Continue(()) } else { Break(()) }
            });
        }
        found
    }
}

fn blank(rule: &Rule) -> Vec<Const> {
    vec![Const::default(); rule.variables.len()]
}

fn too_large(span: &std::ops::Range<usize>, size: f64, what: &str, limit: f64) -> Error {
    let size = if size < 1e12 { format!("{size:.0}") } else { format!("{size:.1e}") };
    let message =
        format!("the model is past the limit of {limit} groundings: {size} or more {what}");
    let hint = "tie its variables to evidence, or raise --max-groundings";
    Mistake::new(span.clone(), message, hint).into()
}

/// The groundings that the evidence leaves open, and those of a hard rule that it breaks.
fn groundings<'a>(facts: &'a Relations, rule: &'a Rule) -> Groundings<'a> {
    let coverer = Coverer { facts, supposing: None };
    let mut cover = coverer.cover(&rule.formula, false);
    if rule.weight != Weight::Hard {
        cover = cover.and(coverer.cover(&rule.formula, true));
    }
    Groundings::new(facts, rule, &rule.formula, cover, &rule.free_variables().collect::<Vec<_>>())
}

/// Whether an atom's arguments are the rule's free variables, each once.
fn spans(rule: &Rule, atom: &Atom) -> bool {
    let mut variables: Vec<_> = atom.variables().collect();
    variables.sort_unstable();
    variables.len() == atom.terms.len()
        && variables.into_iter().eq(rule.free_variables())
        && rule.variables.iter().all(|variable| variable.fixed.is_none())
}

/// The predicate of a rule that is one literal over all its atoms, and what it adds to each.
fn prior(rule: &Rule) -> Option<(Predicate, f64)> {
    let (literal, sign) = match &rule.formula {
        Formula::Not(inner) => (&**inner, -1.0),
        other => (other, 1.0),
    };
    let Formula::Atom(atom) = literal else { return None };
    spans(rule, atom).then(|| (atom.predicate, sign * rule.weight.value()))
}
