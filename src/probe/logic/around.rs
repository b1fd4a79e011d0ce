//! The evidence that bears on one answer, for an admin to read and to contradict.

use std::collections::{BTreeMap, BTreeSet};

use super::export::typed;
use super::parse;
use crate::model::rules::{GroundAtom, Premises};
use crate::model::{Diagnostic, TextFile};

/// What is stated of the answer's node and key, and then what could have been, each with its truth.
pub fn evidence_around(
    answer: &GroundAtom,
    premises: &Premises,
    model: &TextFile,
    given: &BTreeSet<String>,
) -> Result<Vec<(GroundAtom, bool)>, Diagnostic> {
    let program = parse(model)?;
    let mut meant: BTreeMap<_, _> = typed(&program, answer).collect();
    let is_near = |claim: &GroundAtom| {
        typed(&program, claim).all(|(kind, it)| meant.get(kind).is_none_or(|own| *own == it))
    };
    let stated: Vec<_> =
        premises.claims().filter(|it| given.contains(&*it.predicate) && is_near(it)).collect();
    // The node's own value comes before those of its peers.
    let (own, others): (Vec<_>, Vec<_>) =
        stated.iter().partition(|it| it.arguments.first() == answer.arguments.first());
    for (kind, constant) in own.iter().chain(&others).flat_map(|claim| typed(&program, claim)) {
        meant.entry(kind).or_insert(constant);
    }
    let possible = program.predicates().filter(|&it| given.contains(program.name(it))).filter_map(
        |predicate| {
            let arguments = program.types(predicate).map(|kind| meant.get(kind).map(|it| &***it));
            Some(GroundAtom::new(program.name(predicate), arguments.collect::<Option<Vec<_>>>()?))
        },
    );
    let unstated = possible.filter(|claim| !stated.contains(claim)).map(|claim| (claim, false));
    Ok(own.into_iter().chain(others).map(|claim| (claim.clone(), true)).chain(unstated).collect())
}
