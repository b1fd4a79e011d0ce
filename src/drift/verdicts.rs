//! From the model's probabilities to findings.

use std::collections::BTreeMap;

use super::cases::Case;
use super::evidence::Cohort;
use super::model::{Belief, Verdict};
use super::past::Past;
use super::table::Voter;
use super::values::amount;
use crate::model::NodeName;
use crate::model::finding::{Finding, FindingKind, Side};

/// It takes this many to outvote one.
pub const FEWEST_PEERS: usize = 3;
/// What is likelier than not is reported.
const REPORTED: f64 = 0.501;

pub struct Judged<'a> {
    pub case: &'a Case<'a>,
    pub cohorts: &'a [Cohort],
    pub past: &'a Past,
    pub voters: &'a [Voter<'a>],
}

impl Judged<'_> {
    pub fn findings(&self, verdict: &Verdict) -> Vec<Finding> {
        let mut drifted = BTreeMap::<usize, Vec<(&Cohort, &Belief)>>::new();
        for (cohort, belief) in self.cohorts.iter().zip(&verdict.drifted) {
            if belief.probability >= REPORTED {
                drifted.entry(cohort.camp).or_default().push((cohort, belief));
            }
        }
        // Torn between drift and a split, the model is still sure that something is amiss.
        let torn = drifted.is_empty()
            && self.case.size() >= FEWEST_PEERS
            && !verdict.split.because.is_empty()
            && verdict.split.probability + verdict.likeliest_drift() >= REPORTED;

        let mut findings = Vec::new();
        if self.case.camps.len() > 1 && (verdict.split.probability >= REPORTED || torn) {
            let camps = &self.case.camps;
            let of_amount = self.case.domain.keys.amounts().contains(&**self.case.key);
            let most = (0..camps.len()).rev().max_by_key(|&at| amount(camps[at].value.as_ref()));
            let spared = most.filter(|_| of_amount).unwrap_or(0);
            let named = (0..camps.len()).filter(|&at| at != spared);
            let nodes = named.flat_map(|at| &camps[at].nodes).copied().collect();
            let first = usize::from(spared == 0);
            let mut finding = self.finding(FindingKind::Split, first, nodes, &verdict.split);
            finding.of_amount = of_amount;
            let last = self.past.changed_last.map_or(&[][..], |camp| &self.case.camps[camp].nodes);
            (finding.since, finding.after) = self.past.began(last);
            findings.push(finding);
        }
        for (camp, members) in drifted {
            let nodes = members.iter().flat_map(|(cohort, _)| &cohort.nodes).copied().collect();
            // The row speaks for most of its nodes.
            let typical = members.iter().max_by_key(|(cohort, _)| cohort.nodes.len());
            let Some((_, belief)) = typical else { continue };
            let mut finding = self.finding(FindingKind::Drift, camp, nodes, belief);
            // With no other value to expect, a fix must find nothing to do, not a key to remove.
            let other = verdict.norms.iter().find(|&norm| *norm != finding.found);
            finding.expected = other.unwrap_or(&finding.found).clone();
            findings.push(finding);
        }
        findings
    }

    fn names(&self, nodes: &[usize]) -> Vec<NodeName> {
        nodes.iter().map(|&node| self.voters[node].node.name.clone()).collect()
    }

    fn finding(
        &self,
        kind: FindingKind,
        camp: usize,
        mut nodes: Vec<usize>,
        belief: &Belief,
    ) -> Finding {
        nodes.sort_unstable();
        let sides = self.case.camps.iter().enumerate().map(|(at, camp)| Side {
            value: camp.value.clone(),
            nodes: self.names(&camp.nodes),
            changed_last: self.past.changed_last == Some(at),
        });
        let (since, after) = self.past.began(&nodes);
        Finding {
            kind,
            domain: self.case.domain.name.clone(),
            key: self.case.key.clone(),
            nodes: self.names(&nodes),
            found: self.case.camps[camp].value.clone(),
            probability: belief.probability,
            harm: self.case.domain.keys.harm(self.case.key),
            peers: self.case.peers.clone(),
            sides: sides.collect(),
            since,
            after,
            asked: self.case.intended.is_some(),
            because: belief.because.clone(),
            ..Finding::default()
        }
    }
}

impl Verdict {
    pub fn likeliest_drift(&self) -> f64 {
        self.drifted.iter().map(|belief| belief.probability).fold(0.0, f64::max)
    }
}

/// One row for each distinct difference, though several groups of peers show it. Worst first.
pub fn ranked(findings: Vec<Finding>) -> Vec<Finding> {
    let mut rows = BTreeMap::<_, Finding>::new();
    for (at, finding) in findings.into_iter().enumerate() {
        let alone = (finding.kind == FindingKind::Split).then_some(at);
        let values = (finding.found.clone(), finding.expected.clone());
        let row = (finding.key.clone(), values, finding.fell, finding.asked, alone);
        match rows.get_mut(&row) {
            Some(row) => absorb(row, finding),
            None => drop(rows.insert(row, finding)),
        }
    }
    let mut rows: Vec<_> = rows.into_values().collect();
    // By the probability as it is shown, so that rows do not trade places over its last digits.
    rows.sort_by_key(|row| {
        std::cmp::Reverse((row.harm, (row.probability * 100.0).round() as u8, row.nodes.len()))
    });
    rows
}

fn absorb(row: &mut Finding, other: Finding) {
    row.peers = format!("{}; {}", row.peers, other.peers);
    if other.since.is_some_and(|since| row.since.is_none_or(|known| since < known)) {
        (row.since, row.after) = (other.since, other.after);
    }
    if other.nodes.len() > row.nodes.len() {
        (row.probability, row.because) = (other.probability, other.because);
    }
    row.nodes.extend(other.nodes);
    row.nodes.sort();
    for side in other.sides {
        match row.sides.iter_mut().find(|known| known.value == side.value) {
            Some(known) => {
                known.nodes.extend(side.nodes);
                known.nodes.sort();
                known.nodes.dedup();
            }
            None => row.sides.push(side),
        }
    }
    row.sides.sort_by_key(|side| std::cmp::Reverse(side.nodes.len()));
}
