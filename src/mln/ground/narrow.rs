//! Atoms that hard rules rule out before anything is grounded.

use std::ops::ControlFlow::{Break, Continue};

use super::cover::Coverer;
use super::join::Join;
use super::{Relations, blank, spans};
use crate::mln::language::{Atom, Truth};
use crate::mln::room::Growth;
use crate::mln::tuples::Tuples;
use crate::mln::{Rule, Weight};

/// Uses hard rules such as `Norm(g, v) => Seen(g, v).` to list the only atoms of an open predicate
/// that can be true, so that it joins like evidence and its blocks stay small.
pub fn narrow(facts: &mut Relations, rules: &[Rule], limit: f64) {
    let hard = rules.iter().enumerate().filter(|(_, rule)| rule.weight == Weight::Hard);
    let atoms = hard.flat_map(|(at, rule)| rule.formula.atoms().into_iter().map(move |a| (at, a)));
    let candidates: Vec<_> = atoms.filter(|&(at, atom)| spans(&rules[at], atom)).collect();
    // Narrowing one predicate can make it possible to narrow another.
    while let Some((at, atom, possible)) = candidates
        .iter()
        .find_map(|&(at, atom)| Some((at, atom, possible(facts, &rules[at], atom, limit)?)))
    {
        facts.relations[atom.predicate.index()].narrow(&possible, at);
    }
}

fn possible(facts: &Relations, rule: &Rule, atom: &Atom, limit: f64) -> Option<Tuples> {
    if facts.relation(atom.predicate).otherwise == Truth::False {
        return None;
    }
    let cover = Coverer { facts, supposing: Some(atom) }.cover(&rule.formula, true);
    if cover.0.iter().any(Vec::is_empty) {
        return None;
    }
    let (mut possible, mut growth) = (Tuples::new(atom.terms.len(), 0), Growth::default());
    for atoms in &cover.0 {
        let mut wanted: Vec<_> = atoms.iter().chain([&atom]).flat_map(|a| a.variables()).collect();
        wanted.sort_unstable();
        wanted.dedup();
        let join = Join::new(facts, rule, atoms, &wanted);
        if join.bound() > limit && join.count(&mut blank(rule), limit) > limit {
            return None;
        }
        let stopped = join.run(&mut blank(rule), &mut |binding| {
            possible.insert(&atom.arguments(binding));
            if growth.fits(2 * possible.bytes()) { Continue(()) } else { Break(()) }
        });
        stopped.continue_value()?;
    }
    Some(possible)
}
