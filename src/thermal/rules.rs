//! The two models of `rules/heat`. Signs go in as evidence; causes and fitness come out.

use super::incident::Cause;
use super::signs::{SIGNS, Signs};
use crate::mln::{self, Const, Evidence, Marginals, Predicate, Program, Query};
use crate::model::diagnostic::did_you_mean;
use crate::model::finding::Reason;
use crate::model::{Control, Node, RuleFiles, TextFile};
use crate::probe::logic::{self, LogicError};

/// A node with a present reading, and its signs.
pub(super) type Case<'a> = (&'a Node, &'a Signs);

#[derive(Clone, Debug)]
pub struct Verdict {
    pub cause: Cause,
    pub probability: f64,
    pub because: Vec<Reason>,
}

#[derive(Clone, Debug)]
pub struct Fitness {
    pub probability: f64,
    /// The strongest rule against a node that is to get no jobs.
    pub unfit: Option<Reason>,
}

struct Model {
    file: TextFile,
    program: Program,
    /// Holds of every node that is put to the model.
    subject: Option<Predicate>,
    signs: Vec<Option<Predicate>>,
    label: Option<Predicate>,
    blamed: Option<Predicate>,
    answer: Predicate,
}

impl Model {
    fn read(
        rules: &RuleFiles,
        name: &str,
        subject: &str,
        (answer, arity): (&str, usize),
    ) -> Result<Self, LogicError> {
        let file = rules.get("heat", name).cloned().unwrap_or_else(|| TextFile::new(name, ""));
        let program = logic::parse(&file)?;
        let find = |name, arity| program.predicate(name, arity).map_err(|e| logic::error(&file, e));
        // An unknown predicate would be false everywhere, and its rules silently idle.
        let known = || SIGNS.iter().map(|sign| sign.1).chain([subject, answer, "Label", "Blamed"]);
        let mut names = program.predicates().map(|predicate| program.name(predicate));
        if let Some(name) = names.find(|name| known().all(|known| known != *name)) {
            let at = file.text.find(&format!("{name}(")).unwrap_or(0);
            let hint = did_you_mean(name, known()).unwrap_or("docs/heat.md lists them".to_owned());
            let message = format!("Kilter states no evidence called `{name}`");
            return Err(file.error(at..at + name.len(), &message, &hint).into());
        }
        let answer = find(answer, arity)?.ok_or_else(|| {
            file.error(0..0, &format!("this model does not declare `{answer}`"), "see docs/heat.md")
        })?;
        let signs = SIGNS.iter().map(|sign| find(sign.1, 1)).collect::<Result<_, _>>()?;
        let (subject, label, blamed) = (find(subject, 1)?, find("Label", 3)?, find("Blamed", 2)?);
        Ok(Self { file, program, subject, signs, label, blamed, answer })
    }

    fn state(&self, db: &mut Evidence, (node, signs): Case) -> Const {
        let name = db.constant(&node.name);
        let held = SIGNS.iter().zip(&self.signs).filter(|(sign, _)| signs.has(sign.0));
        for predicate in held.filter_map(|(_, predicate)| *predicate).chain(self.subject) {
            db.add(predicate, &[name], true);
        }
        if let Some(label) = self.label {
            for (key, value) in node.labels.iter() {
                let arguments = [name, db.constant(key), db.constant(value)];
                db.add(label, &arguments, true);
            }
        }
        name
    }

    fn infer<'e>(
        &self,
        db: &'e Evidence,
        seed: u64,
        control: &Control,
    ) -> Result<Marginals<'e>, LogicError> {
        let query = Query { predicates: vec![self.answer], seed, ..Query::default() };
        mln::marginals(db, &query, control).map_err(|error| logic::error(&self.file, error))
    }

    fn reasons(&self, marginals: &Marginals, arguments: &[Const]) -> Vec<Reason> {
        let mut explanation = marginals.explain(self.answer, arguments);
        // That other causes are rare is true of every incident, and so explains none.
        explanation
            .shares
            .retain(|share| !self.program.rules[share.rule].text.contains("Suspect("));
        logic::reasons(&self.program, &explanation)
    }
}

pub struct Rules {
    triage: Model,
    fitness: Model,
}

impl Rules {
    /// Also finds whatever is wrong with the files.
    pub fn read(rules: &RuleFiles) -> Result<Self, LogicError> {
        Ok(Self {
            triage: Model::read(rules, "triage.mln", "Suspect", ("Cause", 2))?,
            fitness: Model::read(rules, "fitness.mln", "Candidate", ("Fit", 1))?,
        })
    }

    pub(super) fn causes(
        &self,
        cases: &[Case],
        seed: u64,
        control: &Control,
    ) -> Result<Vec<Verdict>, LogicError> {
        let (model, mut db) = (&self.triage, Evidence::new(&self.triage.program));
        let nodes: Vec<_> = cases.iter().map(|&case| model.state(&mut db, case)).collect();
        let causes = Cause::ALL.map(|cause| (cause, db.constant(&format!("{cause:?}"))));
        let marginals = model.infer(&db, seed, control)?;
        let verdict = |(node, (_, signs)): (Const, &Case)| {
            let chances = causes.map(|it| (marginals.probability(model.answer, &[node, it.1]), it));
            let likelier =
                |best: (f64, _), next: (f64, _)| if next.0 > best.0 { next } else { best };
            let (probability, (cause, name)) = chances.into_iter().fold(chances[0], likelier);
            // A site's copy of the rules may know no other word for it.
            if cause == Cause::Busy && signs.is_strained() {
                return Verdict { cause: Cause::Cooling, probability, because: Vec::new() };
            }
            Verdict { cause, probability, because: model.reasons(&marginals, &[node, name]) }
        };
        Ok(nodes.into_iter().zip(cases).map(verdict).collect())
    }

    pub(super) fn fitness(
        &self,
        cases: &[(Case, Option<Cause>)],
        seed: u64,
        control: &Control,
    ) -> Result<Vec<Fitness>, LogicError> {
        let (model, mut db) = (&self.fitness, Evidence::new(&self.fitness.program));
        let mut state = |&(case, cause): &(Case, Option<Cause>)| {
            let node = model.state(&mut db, case);
            // In a room that is short of cooling, so is the rack.
            let rack = (cause == Some(Cause::Room)).then_some(Cause::Rack);
            for (blamed, cause) in [cause, rack].into_iter().filter_map(|it| model.blamed.zip(it)) {
                let cause = db.constant(&format!("{cause:?}"));
                db.add(blamed, &[node, cause], true);
            }
            node
        };
        let nodes: Vec<_> = cases.iter().map(&mut state).collect();
        let marginals = model.infer(&db, seed, control)?;
        let fitness = |node: Const| {
            let probability = marginals.probability(model.answer, &[node]);
            let unfit = (probability < 0.5).then(|| {
                let against =
                    model.reasons(&marginals, &[node]).into_iter().find(|it| it.weight < 0.0);
                against.unwrap_or_else(|| Reason {
                    source: model.file.path.clone(),
                    weight: f64::NEG_INFINITY,
                    text: "A hard rule bars it".to_owned(),
                })
            });
            Fitness { probability, unfit }
        };
        Ok(nodes.into_iter().map(fitness).collect())
    }
}
