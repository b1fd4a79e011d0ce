//! A domain's `model.mln`, which alone decides. A case goes in as evidence; probabilities come out.

use std::collections::BTreeMap;

use super::evidence::{CaseEvidence, Cohort, NodeSigns, PeerSigns, SideSigns};
use super::table::Voter;
use crate::model::finding::{Reason, VersionStanding};
use crate::model::{Control, RuleFiles, Text};
use crate::probe::logic::{self, LogicError, Premises, Vocabulary};

/// A larger group is shown to the model as this many nodes, in the same proportions. Beyond it the
/// probabilities hardly move, and the cost of a case stays the same at any size of fleet.
const SAMPLE: usize = 100;
/// Only the commonest values are candidates for the norm. The rest are one value to the model.
const CANDIDATES: usize = 12;
const OTHER: &str = "(other)";
/// Below this probability there is nothing to explain.
const EXPLAINED: f64 = 0.02;

/// A predicate's name, and when it is true.
type Sign<Of> = (&'static str, fn(&Of) -> bool);

/// Evidence of the form `Name(node, key)`.
const NODE_SIGNS: [Sign<NodeSigns>; 9] = [
    ("Accepted", |node| node.accepted),
    ("Changed", |node| node.changed),
    ("LeftNorm", |node| node.left_norm),
    ("Flapping", |node| node.flapping),
    ("BootDiffers", |node| node.boot_differs),
    ("BootAgrees", |node| node.boot_agrees),
    ("FollowsSize", |node| node.follows_size),
    ("BuiltUnlike", |node| node.built_unlike),
    ("OddHardware", |node| node.odd_hardware),
];
/// The same form, for each node of a side.
const SIDE_SIGNS: [Sign<SideSigns>; 12] = [
    ("Alone", |side| side.alone),
    ("InBatch", |side| side.in_batch),
    ("NumberedLast", |side| side.numbered_last),
    ("SharesPlace", |side| side.shares_place),
    ("Behind", |side| side.standing == Some(VersionStanding::Behind)),
    ("Ahead", |side| side.standing == Some(VersionStanding::Ahead)),
    ("Lacks", |side| side.lacks),
    ("Extra", |side| side.extra),
    ("HasLess", |side| side.has_less),
    ("ALittleLess", |side| side.a_little_less),
    ("HasMore", |side| side.has_more),
    ("UsualElsewhere", |side| side.usual_elsewhere),
];
/// Evidence of the form `Name(group, key)`.
const PEER_SIGNS: [Sign<PeerSigns>; 11] = [
    ("FewPeers", |peers| peers.few),
    ("ManyPeers", |peers| peers.many),
    ("LoosePeers", |peers| peers.loose),
    ("Named", |peers| peers.named),
    ("Uniform", |peers| peers.uniform),
    ("Hardware", |peers| peers.hardware),
    ("HasNorm", |peers| peers.has_norm),
    ("SameElsewhere", |peers| peers.same_elsewhere),
    ("SteadyElsewhere", |peers| peers.steady_elsewhere),
    ("VariesElsewhere", |peers| peers.varies_elsewhere),
    ("SplitElsewhere", |peers| peers.split_elsewhere),
];
const ODD_ELSEWHERE: &str = "OddElsewhere";
/// What Kilter stated when sites first stored this model.
const FIRST_EVIDENCE: [(&str, usize); 14] = [
    ("In", 3),
    ("Reads", 3),
    ("Seen", 3),
    ("Intended", 3),
    ("Newer", 3),
    (ODD_ELSEWHERE, 1),
    ("Restless", 1),
    ("Accepted", 2),
    ("Changed", 2),
    ("BootDiffers", 2),
    ("BootAgrees", 2),
    ("FollowsSize", 2),
    ("HasMore", 2),
    ("SharesPlace", 2),
];

fn true_of<'a, Of>(signs: &'a [Sign<Of>], of: &'a Of) -> impl Iterator<Item = &'static str> {
    signs.iter().filter(|(_, holds)| holds(of)).map(|sign| sign.0)
}

impl CaseEvidence<'_> {
    fn of_node<'a>(&'a self, cohort: &'a Cohort) -> impl Iterator<Item = &'static str> {
        true_of(&NODE_SIGNS, &cohort.signs).chain(true_of(&SIDE_SIGNS, &self.sides[cohort.side]))
    }

    /// The signs that are true of a cohort and of its peers.
    pub fn names(&self, cohort: &Cohort) -> Vec<&'static str> {
        let odd = cohort.signs.odd_elsewhere.then_some(ODD_ELSEWHERE);
        self.of_node(cohort).chain(odd).chain(true_of(&PEER_SIGNS, &self.peers)).collect()
    }
}

pub struct DriftModel(pub(super) logic::Model);

/// A probability, with the rules that most moved it.
#[derive(Clone, Default)]
pub struct Belief {
    pub probability: f64,
    /// That the node differs, fault or not, where the model tells the two apart.
    pub differs: Option<f64>,
    pub because: Vec<Reason>,
}

/// Reasons cost several inferences.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Reasons {
    Wanted,
    Skipped,
}

/// The model's probabilities for one case.
pub struct DriftVerdict {
    pub split: Belief,
    /// One for each cohort.
    pub drifted: Vec<Belief>,
    /// The values that could be the norm, likeliest first.
    pub norms: Vec<Option<Text>>,
}

fn value_name(value: Option<&Text>) -> &str {
    value.map_or(crate::model::finding::ABSENT, |value| value)
}

impl DriftModel {
    pub fn read(rules: &RuleFiles, domain: &str) -> Result<Self, LogicError> {
        let names = NODE_SIGNS.iter().map(|it| it.0).chain(SIDE_SIGNS.iter().map(|it| it.0));
        let signs = names.chain(PEER_SIGNS.iter().map(|it| it.0)).map(|name| (name, 2));
        let added: Vec<_> = signs.filter(|sign| !FIRST_EVIDENCE.contains(sign)).collect();
        let vocabulary = Vocabulary {
            given: &FIRST_EVIDENCE,
            added: &added,
            answer: "Drifted(node, key)",
            also_asked: &[("Split", 2), ("Norm", 3)],
            manual: "docs/drift.md",
        };
        logic::Model::read(rules, domain, "model.mln", &vocabulary).map(Self)
    }

    /// Whether a rule speaks of this very key.
    pub fn names(&self, key: &str) -> bool {
        // A learned habit speaks of a key, but does not say that it is the same on every rack.
        let rules = self.0.program().rules.iter().filter(|rule| {
            !rule.comment.as_ref().is_some_and(|it| it.starts_with(super::habits::LEARNED))
        });
        rules.flat_map(|rule| rule.text.split('"').skip(1).step_by(2)).any(|text| text == key)
    }

    /// Gives each node of which a fact is supposed a cohort of its own.
    pub fn single_out(&self, cohorts: &mut Vec<Cohort>, voters: &[Voter]) {
        let mut apart = Vec::new();
        for Cohort { side, signs, nodes } in cohorts.iter_mut() {
            let alone = nodes.extract_if(.., |node| self.0.singles_out(&voters[*node].node.name));
            apart.extend(alone.map(|it| Cohort { side: *side, signs: *signs, nodes: vec![it] }));
        }
        cohorts.retain(|cohort| !cohort.nodes.is_empty());
        cohorts.extend(apart);
    }

    /// States the case. Returns a node for each cohort, and the values that could be the norm.
    fn state<'v>(
        &self,
        premises: &mut Premises,
        evidence: &CaseEvidence,
        voters: &'v [Voter],
    ) -> (Vec<&'v str>, Vec<Option<Text>>) {
        let CaseEvidence { case, cohorts, past, .. } = evidence;
        let (group, key) = (&*case.about, &**case.key);
        let held = case.sides.iter().take(CANDIDATES);
        let held = held.map(|side| case.intended_value(side).unwrap_or(side.value.as_ref()));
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
            let value = case.intended_value(&case.sides[cohort.side]);
            value.or(held.get(cohort.side).copied()).map_or(OTHER, value_name)
        };
        if let Some(newer) = cohorts.iter().find(|cohort| Some(cohort.side) == past.changed_last) {
            premises.state("Newer", &[group, key, read(newer)]);
        }
        true_of(&PEER_SIGNS, &evidence.peers).for_each(|sign| premises.state(sign, &[group, key]));
        if past.restless {
            premises.state("Restless", &[key]);
        }

        let name = |node: usize| -> &'v str { &voters[node].node.name };
        let kind = |cohort: &Cohort| {
            let alone = Some(cohort.nodes[0]).filter(|&node| self.0.singles_out(name(node)));
            let signs = (cohort.signs, evidence.sides[cohort.side]);
            (cohort.side.min(CANDIDATES), read(cohort) == OTHER, signs, alone)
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
                evidence.of_node(cohort).for_each(|sign| premises.state(sign, &[node, key]));
                if cohort.signs.odd_elsewhere {
                    premises.state(ODD_ELSEWHERE, &[node]);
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
        evidence: &CaseEvidence,
        voters: &[Voter],
        reasons: Reasons,
        seed: u64,
        control: &Control,
    ) -> Result<DriftVerdict, LogicError> {
        let case = evidence.case;
        let tells_apart = self.0.declares("Differs") && self.0.declares("Faulty");
        let (group, key, mut premises) = (&*case.about, &**case.key, Premises::default());
        let (speakers, mut norms) = self.state(&mut premises, evidence, voters);
        self.0.infer(&premises, seed, control, |beliefs| {
            let belief = |predicate, arguments: &[&str]| {
                let probability = beliefs.probability(predicate, arguments);
                let explained = reasons == Reasons::Wanted && probability >= EXPLAINED;
                let because =
                    if explained { beliefs.reasons(predicate, arguments) } else { vec![] };
                Belief { probability, differs: None, because }
            };
            let of_node = |node| Belief {
                differs: tells_apart.then(|| beliefs.probability("Differs", &[node, key])),
                ..belief("Drifted", &[node, key])
            };
            let mut known = rustc_hash::FxHashMap::default();
            let drifted = speakers
                .iter()
                .map(|&node| known.entry(node).or_insert_with(|| of_node(node)).clone());
            let drifted = drifted.collect();
            if self.0.declares("Norm") {
                let odds = |value: &Option<Text>| {
                    beliefs.probability("Norm", &[group, key, value_name(value.as_ref())])
                };
                norms.retain(|value| odds(value) > 0.0);
                norms.sort_by(|a, b| odds(b).total_cmp(&odds(a)));
            }
            DriftVerdict { split: belief("Split", &[group, key]), drifted, norms }
        })
    }
}
