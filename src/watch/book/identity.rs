//! Which symptoms are one problem.

use jiff::{SignedDuration, Timestamp};

use super::unite;
use crate::model::nodeset;
use crate::model::problem::{Clue, Problem, Symptom};

/// A problem younger than this may be the first sign of a wider one.
const YOUNG: SignedDuration = SignedDuration::from_mins(30);

/// Whether a symptom is one of this problem. An old fault of one node is not a new one of forty.
pub fn is_of(problem: &Problem, symptom: &Symptom, now: Timestamp) -> bool {
    let known = &problem.symptom;
    let is_about_same = || {
        known.subjects == symptom.subjects
            || known.subjects.iter().any(|it| symptom.subjects.binary_search(it).is_ok())
    };
    let shares_enough = || {
        let shared = symptom.nodes.iter().filter(|it| known.is_on(it)).count();
        shared > 0
            && (2 * shared > symptom.nodes.len() || now.duration_since(problem.since) < YOUNG)
    };
    known.kind == symptom.kind
        && (known.cause == symptom.cause || is_about_same() && shares_enough())
}

/// Several symptoms as one, in the words of the first.
pub fn merged(symptoms: Vec<Symptom>) -> Option<Symptom> {
    let (more, mut all) = (symptoms.len().checked_sub(1)?, symptoms.into_iter());
    let mut first = all.next()?;
    for other in all {
        let text = format!("{}: {}", nodeset::fold(&other.nodes), other.summary);
        first.evidence.push(Clue::new("also", text));
        unite(&mut first.nodes, &other.nodes);
        unite(&mut first.subjects, &other.subjects);
        first.unfit |= other.unfit;
    }
    first.summary.extend((more > 0).then(|| format!(", and {more} more")));
    Some(first)
}
