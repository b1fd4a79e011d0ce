//! The two models of `rules/heat`. Signs go in as evidence; causes and fitness come out.

use super::incident::Cause;
use super::signs::{SIGNS, Signs};
use crate::model::finding::Reason;
use crate::model::{Control, Node, RuleFiles};
use crate::probe::logic::{Beliefs, LogicError, Model, Premises, Vocabulary};

/// A node with a present reading, and its signs.
pub(super) type HeatCase<'a> = (&'a Node, &'a Signs);

/// The likeliest cause of a node's heat, and the rules that speak for it.
#[derive(Clone, Debug)]
pub struct Verdict {
    pub cause: Cause,
    pub probability: f64,
    pub because: Vec<Reason>,
}

/// What the heat rules make of giving a node more work.
#[derive(Clone, Debug)]
pub struct HeatFitness {
    pub probability: f64,
    /// The strongest rule against a node that is to get no jobs.
    pub unfit: Option<Reason>,
}

/// The heat models, parsed and bound to Kilter's signs.
pub struct Rules {
    triage: Model,
    fitness: Model,
}

/// `subject` holds of every node that is put to the model.
fn read(rules: &RuleFiles, name: &str, subject: &str, answer: &str) -> Result<Model, LogicError> {
    let signs = |added| SIGNS.iter().filter(move |it| it.0.is_added() == added).map(|it| (it.1, 1));
    let given: Vec<_> = signs(false).chain([(subject, 1), ("Label", 3), ("Blamed", 2)]).collect();
    let (added, manual) = (&Vec::from_iter(signs(true)), "docs/heat.md");
    let vocabulary = Vocabulary { given: &given, added, answer, manual, ..Vocabulary::default() };
    Model::read(rules, "heat", name, &vocabulary)
}

fn state(model: &Model, premises: &mut Premises, subject: &str, (node, signs): HeatCase) {
    premises.state(subject, &[&node.name]);
    signs.names().for_each(|sign| premises.state(sign, &[&node.name]));
    if model.declares("Label") {
        for (key, value) in node.labels.iter() {
            premises.state("Label", &[&node.name, key, value]);
        }
    }
}

impl Rules {
    /// Also finds whatever is wrong with the files.
    pub fn read(rules: &RuleFiles) -> Result<Self, LogicError> {
        Ok(Self {
            triage: read(rules, "triage.mln", "Suspect", "Cause(node, cause!)")?,
            fitness: read(rules, "fitness.mln", "Candidate", "Fit(node)")?,
        })
    }

    pub(super) fn causes(
        &self,
        cases: &[HeatCase],
        seed: u64,
        control: &Control,
    ) -> Result<Vec<Verdict>, LogicError> {
        let mut premises = Premises::default();
        cases.iter().for_each(|&case| state(&self.triage, &mut premises, "Suspect", case));
        let causes = Cause::ALL.map(|cause| (cause, format!("{cause:?}")));
        let verdict = |beliefs: &Beliefs, (node, signs): HeatCase| {
            let chances = causes
                .each_ref()
                .map(|it| (beliefs.probability("Cause", &[&node.name, &it.1]), it));
            let likelier =
                |best: (f64, _), next: (f64, _)| if next.0 > best.0 { next } else { best };
            let (probability, (cause, name)) = chances.into_iter().fold(chances[0], likelier);
            // A site's copy of the rules may know no other word for it.
            if *cause == Cause::Busy && signs.is_strained() {
                return Verdict { cause: Cause::Cooling, probability, because: Vec::new() };
            }
            let because = beliefs.reasons_without("Suspect", "Cause", &[&node.name, name]);
            Verdict { cause: *cause, probability, because }
        };
        self.triage.infer(&premises, seed, control, |beliefs| {
            cases.iter().map(|&case| verdict(beliefs, case)).collect()
        })
    }

    pub(super) fn fitness(
        &self,
        cases: &[(HeatCase, Option<Cause>)],
        seed: u64,
        control: &Control,
    ) -> Result<Vec<HeatFitness>, LogicError> {
        let mut premises = Premises::default();
        for &(case, cause) in cases {
            state(&self.fitness, &mut premises, "Candidate", case);
            // In a room that is short of cooling, so is the rack.
            let rack = (cause == Some(Cause::Room)).then_some(Cause::Rack);
            for cause in [cause, rack].into_iter().flatten() {
                premises.state("Blamed", &[&case.0.name, &format!("{cause:?}")]);
            }
        }
        let fitness = |beliefs: &Beliefs, node: &Node| {
            let probability = beliefs.probability("Fit", &[&node.name]);
            let unfit = (probability < 0.5).then(|| {
                let mut reasons = beliefs.reasons("Fit", &[&node.name]).into_iter();
                reasons.find(|it| it.weight < 0.0).unwrap_or_else(|| Reason {
                    source: self.fitness.path().to_owned(),
                    weight: f64::NEG_INFINITY,
                    text: "A hard rule bars it".to_owned(),
                })
            });
            HeatFitness { probability, unfit }
        };
        self.fitness.infer(&premises, seed, control, |beliefs| {
            cases.iter().map(|((node, _), _)| fitness(beliefs, node)).collect()
        })
    }
}
