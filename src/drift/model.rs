//! A domain's `model.mln`, which alone decides. A case goes in as evidence; probabilities come out.

use std::collections::BTreeMap;

use super::cases::Case;
use super::evidence::{Cohort, Signs};
use super::past::Past;
use super::table::Voter;
use crate::model::finding::Reason;
use crate::model::{Control, RuleFiles, Text};
use crate::probe::logic::{self, LogicError, Premises, Vocabulary};

/// A larger group is shown to the model as this many nodes, in the same proportions. Beyond it the
/// probabilities hardly move, and the cost of a case stays the same at any size of fleet.
const SAMPLE: usize = 100;
/// Only the commonest values are candidates for the norm. The rest are one value to the model.
const CANDIDATES: usize = 12;
const OTHER: &str = "(other)";
/// Below this probability there is nothing to explain.
const NOTABLE: f64 = 0.2;

type Sign = (&'static str, fn(&Signs) -> bool);

/// Evidence of the form `Name(node, key)`.
const SIGNS: [Sign; 7] = [
    ("Accepted", |signs| signs.accepted),
    ("Changed", |signs| signs.changed),
    ("BootDiffers", |signs| signs.boot_differs),
    ("BootAgrees", |signs| signs.boot_agrees),
    ("FollowsSize", |signs| signs.follows_size),
    ("HasMore", |signs| signs.has_more),
    ("SharesPlace", |signs| signs.shares_place),
];
const OTHER_EVIDENCE: [(&str, usize); 7] = [
    ("In", 3),
    ("Reads", 3),
    ("Seen", 3),
    ("Intended", 3),
    ("Newer", 3),
    ("OddElsewhere", 1),
    ("Restless", 1),
];

pub struct Model(logic::Model);

#[derive(Clone, Default)]
pub struct Belief {
    pub probability: f64,
    pub because: Vec<Reason>,
}

pub struct Verdict {
    pub split: Belief,
    /// One for each cohort.
    pub drifted: Vec<Belief>,
    /// The values that could be the norm, likeliest first.
    pub norms: Vec<Option<Text>>,
}

fn value_name(value: Option<&Text>) -> &str {
    value.map_or(crate::model::finding::ABSENT, |value| value)
}

impl Model {
    pub fn read(rules: &RuleFiles, domain: &str) -> Result<Self, LogicError> {
        let given: Vec<_> = SIGNS.iter().map(|sign| (sign.0, 2)).chain(OTHER_EVIDENCE).collect();
        let vocabulary = Vocabulary {
            given: &given,
            added: &[],
            answer: "Drifted(node, key)",
            also_asked: &[("Split", 2), ("Norm", 3)],
            manual: "docs/drift.md",
        };
        logic::Model::read(rules, domain, "model.mln", &vocabulary).map(Self)
    }

    /// Whether a rule speaks of this very key.
    pub fn names(&self, key: &str) -> bool {
        self.0.quoted().any(|text| text == key)
    }

    /// Gives each node of which a fact is supposed a cohort of its own.
    pub fn single_out(&self, cohorts: &mut Vec<Cohort>, voters: &[Voter]) {
        let mut apart = Vec::new();
        for Cohort { camp, signs, nodes } in cohorts.iter_mut() {
            let alone = nodes.extract_if(.., |node| self.0.singles_out(&voters[*node].node.name));
            apart.extend(alone.map(|it| Cohort { camp: *camp, signs: *signs, nodes: vec![it] }));
        }
        cohorts.retain(|cohort| !cohort.nodes.is_empty());
        cohorts.extend(apart);
    }

    /// States the case. Returns a node for each cohort, and the values that could be the norm.
    fn state<'v>(
        &self,
        premises: &mut Premises,
        (case, cohorts, past): (&Case, &[Cohort], &Past),
        voters: &'v [Voter],
    ) -> (Vec<&'v str>, Vec<Option<Text>>) {
        let (group, key) = (&*case.peers, &**case.key);
        let held = case.camps.iter().take(CANDIDATES);
        let held = held.map(|camp| case.intended_value(camp).unwrap_or(camp.value.as_ref()));
        let held: Vec<_> = held.collect();
        let intended = case.intended.map(|entry| entry.value());
        if let Some(value) = intended {
            premises.state("Intended", &[group, key, value_name(value)]);
        }
        let mut values: Vec<_> =
            held.iter().copied().chain(intended).map(|it| it.cloned()).collect();
        for value in &values {
            premises.state("Seen", &[group, key, value_name(value.as_ref())]);
        }
        let read = |cohort: &Cohort| {
            let value = case.intended_value(&case.camps[cohort.camp]);
            value.or(held.get(cohort.camp).copied()).map_or(OTHER, value_name)
        };
        if let Some(newer) = cohorts.iter().find(|cohort| Some(cohort.camp) == past.changed_last) {
            premises.state("Newer", &[group, key, read(newer)]);
        }
        if past.restless {
            premises.state("Restless", &[key]);
        }

        let name = |node: usize| -> &'v str { &voters[node].node.name };
        let kind = |cohort: &Cohort| {
            let alone = Some(cohort.nodes[0]).filter(|&node| self.0.singles_out(name(node)));
            (cohort.camp.min(CANDIDATES), read(cohort) == OTHER, cohort.signs, alone)
        };
        let mut kinds = BTreeMap::<_, Vec<&Cohort>>::new();
        cohorts.iter().for_each(|cohort| kinds.entry(kind(cohort)).or_default().push(cohort));
        // Every kind needs a node, so the sample grows until that distorts the proportions little.
        let scale = (SAMPLE.max(25 * kinds.len()) as f64 / case.size() as f64).min(1.0);
        for alike in kinds.values() {
            let (cohort, size) = (alike[0], alike.iter().map(|it| it.nodes.len()).sum::<usize>());
            let sample = ((size as f64 * scale).round() as usize).max(1);
            for node in alike.iter().flat_map(|it| &it.nodes).take(sample).map(|&it| name(it)) {
                premises.state("In", &[node, group, key]);
                premises.state("Reads", &[node, key, read(cohort)]);
                for (sign, _) in SIGNS.iter().filter(|(_, holds)| holds(&cohort.signs)) {
                    premises.state(sign, &[node, key]);
                }
                if cohort.signs.odd_elsewhere {
                    premises.state("OddElsewhere", &[node]);
                }
            }
        }
        let speakers = cohorts.iter().map(|cohort| name(kinds[&kind(cohort)][0].nodes[0]));
        if self.0.declares("Norm") && self.names(key) {
            values.extend(self.0.quoted().map(|text| Some(text.into())));
        }
        (speakers.collect(), values)
    }

    pub fn judge(
        &self,
        (case, cohorts, past): (&Case, &[Cohort], &Past),
        voters: &[Voter],
        seed: u64,
        control: &Control,
    ) -> Result<Verdict, LogicError> {
        let (group, key, mut premises) = (&*case.peers, &**case.key, Premises::default());
        let (speakers, mut norms) = self.state(&mut premises, (case, cohorts, past), voters);
        self.0.infer(&premises, seed, control, |beliefs| {
            let belief = |predicate, arguments: &[&str]| {
                let probability = beliefs.probability(predicate, arguments);
                let explain = || beliefs.reasons(predicate, arguments);
                Belief {
                    probability,
                    because: if probability >= NOTABLE { explain() } else { vec![] },
                }
            };
            let mut known = rustc_hash::FxHashMap::default();
            let drifted = speakers.iter().map(|&node| {
                known.entry(node).or_insert_with(|| belief("Drifted", &[node, key])).clone()
            });
            let drifted = drifted.collect();
            if self.0.declares("Norm") {
                let odds = |value: &Option<Text>| {
                    beliefs.probability("Norm", &[group, key, value_name(value.as_ref())])
                };
                norms.retain(|value| odds(value) > 0.0);
                norms.sort_by(|a, b| odds(b).total_cmp(&odds(a)));
            }
            Verdict { split: belief("Split", &[group, key]), drifted, norms }
        })
    }
}
