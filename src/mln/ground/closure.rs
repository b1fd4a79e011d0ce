//! Predicates that hard rules derive, as `Above(a, b) ^ Above(b, c) => Above(a, c).` does.
//!
//! If only hard rules speak for a predicate's atoms, making false those that no chain of them
//! reaches breaks no rule and costs no weight. So some most probable world has only the atoms
//! reached, and joins find them without grounding the rules over all the others.

use std::ops::ControlFlow::{Break, Continue};

use super::residue::Residue;
use super::{Relations, blank, groundings};
use crate::mln::language::{Atom, Formula, Truth};
use crate::mln::room::Growth;
use crate::mln::tuples::Tuples;
use crate::mln::{Predicate, Program, Progress, Query, Rule, Weight};

/// The atoms whose being true can give a formula the truth `wanted`. Each comes with whether it
/// stands plainly, under no quantifier or `<=>`.
fn helpers(formula: &Formula, wanted: bool) -> Vec<(&Atom, bool)> {
    match formula {
        Formula::Atom(atom) if wanted => vec![(atom, true)],
        Formula::Atom(_) | Formula::Equal(..) => Vec::new(),
        Formula::Not(inner) => helpers(inner, !wanted),
        Formula::And(parts) | Formula::Or(parts) => {
            parts.iter().flat_map(|part| helpers(part, wanted)).collect()
        }
        Formula::Iff(_) => formula.atoms().into_iter().map(|atom| (atom, false)).collect(),
        Formula::Exists(_, body) => {
            helpers(body, wanted).into_iter().map(|(atom, _)| (atom, false)).collect()
        }
    }
}

/// The open predicates that hard rules both conclude and build on, and that nothing else favours.
pub fn derived(program: &Program, query: &Query) -> Vec<Predicate> {
    let [mut concluded, mut built_on, mut favoured] =
        [(); 3].map(|()| vec![false; program.declarations.len()]);
    for rule in program.rules.iter().filter(|rule| rule.weight.value() != 0.0) {
        let is_hard = rule.weight == Weight::Hard;
        for (atom, is_plain) in helpers(&rule.formula, rule.weight.value() > 0.0) {
            let marks = if is_hard && is_plain { &mut concluded } else { &mut favoured };
            marks[atom.predicate.index()] = true;
        }
        for (atom, _) in helpers(&rule.formula, false) {
            built_on[atom.predicate.index()] |= is_hard;
        }
    }
    let chained = |at: usize| concluded[at] && built_on[at] && !favoured[at];
    let open = program.predicates().filter(|&p| query.is_open(p));
    open.filter(|&p| chained(p.index()) && !program.declaration(p).has_blocks()).collect()
}

/// Narrows the `derived` predicates to the atoms that hard rules reach. None if that takes more
/// than `limit` groundings or is cancelled, and then `facts` are of no use.
pub fn close(
    facts: &mut Relations,
    query: &Query,
    limit: f64,
    progress: &dyn Progress,
) -> Option<()> {
    let program = facts.evidence.program;
    let mut derived = derived(program, query);
    derived.retain(|&predicate| facts.relation(predicate).otherwise == Truth::Unknown);
    let mut heads = Vec::new();
    for (at, rule) in program.rules.iter().enumerate().filter(|(_, r)| r.weight == Weight::Hard) {
        for (head, _) in helpers(&rule.formula, true) {
            if derived.contains(&head.predicate) {
                facts.relations[head.predicate.index()].narrow(&Tuples::new(0, 0), at);
                heads.push((at, rule, head));
            }
        }
    }
    let (mut left, mut grown) = (limit, true);
    while std::mem::take(&mut grown) {
        for &(at, rule, head) in &heads {
            progress.check().ok()?;
            let reached = reached(facts, rule, head, &mut left)?;
            if reached.len() > 0 {
                facts.relations[head.predicate.index()].narrow(&reached, at);
                grown = true;
            }
        }
    }
    Some(())
}

/// The atoms, not yet listed, that `head` stands for wherever its rule may fail.
fn reached(facts: &Relations, rule: &Rule, head: &Atom, left: &mut f64) -> Option<Tuples> {
    let (groundings, listed) = (groundings(facts, rule), &facts.relation(head.predicate).rows);
    // Indexing the listed atoms anew is work too.
    *left -= groundings.count(&mut blank(rule), *left) + listed.len() as f64;
    if *left < 0.0 {
        return None;
    }
    let mut reached = Tuples::new(head.terms.len(), 0);
    let (mut residue, mut growth) = (Residue::default(), Growth::default());
    let stopped = groundings.run(&mut blank(rule), |binding| {
        let atom = head.arguments(binding);
        residue.rewind([0; 3]);
        if listed.find(&atom).is_none()
            && residue.reduce(facts, &groundings.node, binding) != Some(true)
        {
            reached.insert(&atom);
        }
        if growth.fits(listed.bytes() + reached.bytes()) { Continue(()) } else { Break(()) }
    });
    stopped.is_continue().then_some(reached)
}
