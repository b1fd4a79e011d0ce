//! From the model's probabilities to findings.

use std::collections::{BTreeMap, BTreeSet};

use super::elsewhere::{FamilyDifference, FamilyNodes};
use super::evidence::{CaseEvidence, Cohort};
use super::model::{Belief, DriftVerdict};
use super::table::Voter;
use super::values::amount;
use crate::model::NodeName;
use crate::model::finding::{Finding, FindingKind, Side};
use crate::model::nodeset::fold;

/// It takes this many to outvote one.
pub const FEWEST_PEERS: usize = 3;
/// What is likelier than not is reported.
pub(super) const LIKELY: f64 = 0.501;
/// So is a node that likely differs, down to this chance that to differ so is a fault: a fault that is missed costs
/// more than a row that is read in vain.
pub(super) const WORTH_A_LOOK: f64 = 0.2;
/// A model that gives a split less than this is not torn between it and drift.
const NOTABLE: f64 = 0.2;

/// What a family's own evidence comes to. The numbers are places among the cohorts.
#[derive(Default)]
pub struct Listing {
    pub is_split: bool,
    drifted: Vec<usize>,
    /// They differ, and that is probably no fault.
    harmless: Vec<usize>,
    /// Two nodes differ, and nothing says which is right.
    pub is_undecided: bool,
}

impl Listing {
    pub fn of(evidence: &CaseEvidence, verdict: &DriftVerdict) -> Self {
        let (mut listing, mut likeliest) = (Self::default(), 0.0_f64);
        for (at, (cohort, belief)) in evidence.cohorts.iter().zip(&verdict.drifted).enumerate() {
            let is_excused =
                cohort.signs.accepted || cohort.signs.follows_size || evidence.past.restless;
            let differs = belief.differs.filter(|_| !is_excused).unwrap_or(belief.probability);
            likeliest = likeliest.max(differs);
            match differs >= LIKELY {
                // No habit excuses a value that an intention rules out.
                true if evidence.case.intended.is_some() => listing.drifted.push(at),
                true if belief.probability >= WORTH_A_LOOK * differs => listing.drifted.push(at),
                true => listing.harmless.push(at),
                false => {}
            }
        }
        let (size, split) = (evidence.case.size(), verdict.split.probability);
        // Torn between drift and a split, the model is still sure that something is amiss.
        let is_torn = likeliest < LIKELY && split + likeliest >= LIKELY;
        listing.is_split = evidence.case.sides.len() > 1
            && (split >= LIKELY || is_torn && size >= FEWEST_PEERS && split >= NOTABLE);
        listing.is_undecided = is_torn && size < FEWEST_PEERS && !listing.is_split;
        listing
    }

    pub fn has_findings(&self) -> bool {
        self.is_split || !self.drifted.is_empty()
    }
}

/// A case, with what is needed to word its findings.
pub struct Judged<'a> {
    pub evidence: &'a CaseEvidence<'a>,
    pub listing: &'a Listing,
    pub voters: &'a [Voter<'a>],
}

impl Judged<'_> {
    /// `verdict` is on all the evidence. Other families give the numbers, and may show that a drift
    /// is one side of a wider split, but they neither add a node nor take one away.
    pub fn findings(&self, verdict: &DriftVerdict) -> Vec<Finding> {
        let (case, mut findings) = (self.evidence.case, Vec::new());
        let drifted = self.by_side(&self.listing.drifted);
        if self.listing.is_split {
            let of_amount = case.domain.keys.amounts().contains(&**case.key);
            let sides = || 0..case.sides.len();
            let most = sides().rev().max_by_key(|&at| amount(case.sides[at].value.as_ref()));
            let spared = most.filter(|_| of_amount).unwrap_or(0);
            let named = sides().filter(|&at| at != spared).flat_map(|at| &case.sides[at].nodes);
            let split = self.split(usize::from(spared == 0), named.copied().collect(), verdict);
            findings.push(Finding { of_amount, ..split });
        } else if verdict.split.probability >= LIKELY {
            let nodes = drifted.values().flat_map(|cohorts| self.nodes(cohorts)).collect();
            return Vec::from_iter(
                drifted.keys().next().map(|&side| self.split(side, nodes, verdict)),
            );
        }
        for (side, cohorts) in drifted {
            // The row speaks for most of its nodes.
            let typical = cohorts.iter().max_by_key(|&&at| self.evidence.cohorts[at].nodes.len());
            let Some(&typical) = typical else { continue };
            let mut finding = self.finding(side, self.nodes(&cohorts), &verdict.drifted[typical]);
            finding.evidence = self.evidence.names(&self.evidence.cohorts[typical]);
            // With no other value to expect, a fix must find nothing to do, not a key to remove.
            let other = verdict.norms.iter().find(|&norm| *norm != finding.found);
            finding.expected = other.unwrap_or(&finding.found).clone();
            finding.standing = case.domain.keys.standing(
                case.key,
                finding.found.as_ref(),
                finding.expected.as_ref(),
            );
            findings.push(finding);
        }
        findings
    }

    /// What the model holds to be no fault is still shown, in the lower tier.
    pub fn harmless(&self) -> Vec<FamilyDifference> {
        let (case, keys) = (self.evidence.case, &self.evidence.case.domain.keys);
        let difference = |(side, cohorts): (usize, Vec<usize>)| {
            let (own, usual) = (&case.sides[side], case.sides.get(usize::from(side == 0))?);
            Some(FamilyDifference {
                key: case.key.clone(),
                nodes: FamilyNodes::of(self.names(&self.nodes(&cohorts))),
                found: own.value.clone(),
                others: FamilyNodes::of(self.names(&usual.nodes)),
                usual: usual.value.clone(),
                standing: keys.standing(case.key, own.value.as_ref(), usual.value.as_ref()),
                harm: keys.harm(case.key),
            })
        };
        self.by_side(&self.listing.harmless).into_iter().filter_map(difference).collect()
    }

    fn by_side(&self, cohorts: &[usize]) -> BTreeMap<usize, Vec<usize>> {
        let mut sides = BTreeMap::<usize, Vec<usize>>::new();
        cohorts
            .iter()
            .for_each(|&at| sides.entry(self.evidence.cohorts[at].side).or_default().push(at));
        sides
    }

    fn nodes(&self, cohorts: &[usize]) -> Vec<usize> {
        let nodes = cohorts.iter().flat_map(|&at| &self.evidence.cohorts[at].nodes);
        let mut nodes: Vec<_> = nodes.copied().collect();
        nodes.sort_unstable();
        nodes
    }

    fn names(&self, nodes: &[usize]) -> Vec<NodeName> {
        nodes.iter().map(|&node| self.voters[node].node.name.clone()).collect()
    }

    fn split(&self, side: usize, mut nodes: Vec<usize>, verdict: &DriftVerdict) -> Finding {
        let CaseEvidence { case, past, cohorts, .. } = self.evidence;
        nodes.sort_unstable();
        let last = past.changed_last.and_then(|side| past.began(&case.sides[side].nodes));
        let typical = cohorts.iter().filter(|it| it.side == side).max_by_key(|it| it.nodes.len());
        Finding {
            kind: FindingKind::Split,
            since: last.map(|arrival| arrival.since),
            after: last.and_then(|arrival| arrival.after),
            evidence: typical.map(|it: &Cohort| self.evidence.names(it)).unwrap_or_default(),
            ..self.finding(side, nodes, &verdict.split)
        }
    }

    fn finding(&self, side: usize, nodes: Vec<usize>, belief: &Belief) -> Finding {
        let CaseEvidence { case, past, .. } = self.evidence;
        let sides = case.sides.iter().enumerate().map(|(at, side)| Side {
            value: side.value.clone(),
            nodes: self.names(&side.nodes),
            changed_last: past.changed_last == Some(at),
        });
        let first = past.began(&nodes);
        Finding {
            domain: case.domain.name.clone(),
            key: case.key.clone(),
            nodes: self.names(&nodes),
            found: case.sides[side].value.clone(),
            probability: belief.probability,
            harm: case.domain.keys.harm(case.key),
            family: case.about.clone(),
            sides: sides.collect(),
            since: first.map(|arrival| arrival.since),
            after: first.and_then(|arrival| arrival.after),
            asked: case.intended.is_some(),
            because: belief.because.clone(),
            ..Finding::default()
        }
    }
}

/// One row for each distinct difference, though several families show it. Worst first.
pub fn ranked(findings: Vec<Finding>) -> Vec<Finding> {
    let mut rows = BTreeMap::<_, Finding>::new();
    for (at, finding) in findings.into_iter().enumerate() {
        let values = match finding.kind {
            FindingKind::Drift => vec![finding.found.clone(), finding.expected.clone()],
            FindingKind::Split => {
                Vec::from_iter(BTreeSet::from_iter(finding.sides.iter().map(|it| it.value.clone())))
            }
        };
        // That one family is split between two sizes says nothing of another.
        let alone = finding.of_amount.then_some(at);
        let row =
            (finding.key.clone(), values, finding.is_split(), finding.fell, finding.asked, alone);
        match rows.get_mut(&row) {
            Some(row) => absorb(row, finding),
            None => drop(rows.insert(row, finding)),
        }
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    for row in rows.iter_mut().filter(|row| row.peers.is_empty()) {
        let peers = || fold(row.sides.iter().flat_map(|side| &side.nodes));
        row.peers = if row.asked { row.family.clone() } else { peers() };
    }
    // By the probability as it is shown, so that rows do not trade places over its last digits.
    // That a split is a split is sure enough, and says nothing of a fault.
    rows.sort_by_key(|row| {
        let chance = if row.is_split() { 0.5 } else { row.probability };
        std::cmp::Reverse((row.harm, (chance * 100.0).round() as u8, row.nodes.len()))
    });
    rows
}

fn absorb(row: &mut Finding, other: Finding) {
    if !row.family.split("; ").any(|known| known == other.family) {
        row.family = format!("{}; {}", row.family, other.family);
    }
    if other.since.is_some_and(|since| row.since.is_none_or(|known| since < known)) {
        (row.since, row.after) = (other.since, other.after);
    }
    if other.nodes.len() > row.nodes.len() {
        (row.probability, row.because) = (other.probability, other.because);
        (row.found, row.evidence) = (other.found, other.evidence);
    }
    row.nodes.extend(other.nodes);
    row.nodes.sort();
    for side in other.sides {
        match row.sides.iter_mut().find(|known| known.value == side.value) {
            Some(known) => {
                known.nodes.extend(side.nodes);
                known.nodes.sort();
                known.nodes.dedup();
                known.changed_last |= side.changed_last;
            }
            None => row.sides.push(side),
        }
    }
    row.sides.sort_by_key(|side| std::cmp::Reverse(side.nodes.len()));
}
