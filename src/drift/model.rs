//! A domain's `model.mln`, which alone decides. A case goes in as evidence; probabilities come out.

use std::collections::BTreeMap;

use super::cases::Case;
use super::evidence::{Cohort, Signs};
use super::past::Past;
use crate::mln::{self, Const, Evidence, Predicate, Program, Query};
use crate::model::finding::Reason;
use crate::model::{Control, Text, TextFile};
use crate::probe::logic::{self, LogicError};

/// A larger group is shown to the model as this many nodes, in the same proportions. Beyond it the
/// probabilities hardly move, and the cost of a case stays the same at any size of fleet.
const SAMPLE: usize = 100;
/// Only the commonest values are candidates for the norm. The rest are one value to the model.
const CANDIDATES: usize = 12;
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

pub struct Model {
    file: TextFile,
    program: Program,
    /// The evidence predicates that it declares.
    evidence: BTreeMap<&'static str, Predicate>,
    drifted: Predicate,
    split: Option<Predicate>,
    norm: Option<Predicate>,
}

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

/// Progress is counted in cases, so inference must not count its own steps.
struct Quiet<'a>(&'a Control);

impl mln::Progress for Quiet<'_> {
    fn begin(&self, _: usize) {}

    fn advance(&self, _: usize) {}

    fn is_cancelled(&self) -> bool {
        self.0.is_cancelled()
    }
}

fn value_name(value: Option<&Text>) -> &str {
    value.map_or(crate::model::finding::ABSENT, |value| value)
}

impl Model {
    pub fn read(file: &TextFile) -> Result<Self, LogicError> {
        let program = logic::parse(file)?;
        let find = |name, arity| program.predicate(name, arity).map_err(|e| logic::error(file, e));
        let known = SIGNS.iter().map(|sign| (sign.0, 2)).chain(OTHER_EVIDENCE);
        let mut evidence = BTreeMap::new();
        for (name, arity) in known.clone() {
            evidence.extend(find(name, arity)?.map(|predicate| (name, predicate)));
        }
        // Any other predicate is the model's own, so a misspelt one would silently lose its evidence.
        for name in program.predicates().map(|predicate| program.name(predicate)) {
            let meant = known.clone().map(|known| known.0).find(|known| {
                let slips =
                    strsim::damerau_levenshtein(&name.to_lowercase(), &known.to_lowercase());
                name != *known && slips <= usize::from(known.len() > 4)
            });
            if let Some(meant) = meant {
                let at = file.text.find(&format!("{name}(")).unwrap_or(0);
                let message = format!("Kilter states no evidence called `{name}`");
                let hint = format!("did you mean `{meant}`?");
                return Err(file.error(at..at + name.len(), &message, &hint).into());
            }
        }
        let drifted = find("Drifted", 2)?.ok_or_else(|| {
            let hint = "declare `Drifted(node, key)`; docs/drift.md lists the predicates";
            file.error(0..0, "this model cannot say what has drifted", hint)
        })?;
        let (split, norm) = (find("Split", 2)?, find("Norm", 3)?);
        Ok(Self { file: file.clone(), program, evidence, drifted, split, norm })
    }

    /// Whether a rule speaks of this very key.
    pub fn names(&self, key: &str) -> bool {
        self.quoted().any(|text| text == key)
    }

    fn quoted(&self) -> impl Iterator<Item = &str> {
        self.program.rules.iter().flat_map(|rule| rule.text.split('"').skip(1).step_by(2))
    }

    /// States the case. Returns a node for each cohort, and the values that could be the norm.
    fn state(
        &self,
        db: &mut Evidence,
        [group, key]: [Const; 2],
        (case, cohorts, past): (&Case, &[Cohort], &Past),
    ) -> (Vec<Const>, Vec<(Option<Text>, Const)>) {
        let add = |db: &mut Evidence, name: &str, arguments: &[Const]| {
            if let Some(&predicate) = self.evidence.get(name) {
                db.add(predicate, arguments, true);
            }
        };
        let mut values: Vec<(Option<Text>, Const)> = Vec::new();
        for camp in case.camps.iter().take(CANDIDATES) {
            let name = case.intended_value(camp).unwrap_or(camp.value.as_ref());
            values.push((name.cloned(), db.constant(value_name(name))));
        }
        let (held, other) = (values.len(), db.constant("(other)"));
        if let Some(entry) = case.intended {
            let intended = db.constant(value_name(entry.value()));
            values.push((entry.value().cloned(), intended));
            add(db, "Intended", &[group, key, intended]);
        }
        values.iter().for_each(|&(_, value)| add(db, "Seen", &[group, key, value]));
        let constant = |camp: &Cohort| match case.intended_value(&case.camps[camp.camp]) {
            Some(_) => values[values.len() - 1].1,
            None => values[..held].get(camp.camp).map_or(other, |value| value.1),
        };
        if let Some(newer) = cohorts.iter().find(|cohort| Some(cohort.camp) == past.changed_last) {
            add(db, "Newer", &[group, key, constant(newer)]);
        }
        if past.restless {
            add(db, "Restless", &[key]);
        }

        let mut kinds = BTreeMap::<(usize, bool, Signs), (&Cohort, usize)>::new();
        let kind = |c: &Cohort| (c.camp.min(CANDIDATES), constant(c) == other, c.signs);
        for cohort in cohorts {
            kinds.entry(kind(cohort)).or_insert((cohort, 0)).1 += cohort.nodes.len();
        }
        // Every kind needs a node, so the sample grows until that distorts the proportions little.
        let scale = (SAMPLE.max(25 * kinds.len()) as f64 / case.size() as f64).min(1.0);
        let (mut speakers, mut stated) = (BTreeMap::new(), 0);
        for (&kind, &(cohort, size)) in &kinds {
            for _ in 0..((size as f64 * scale).round() as usize).max(1) {
                let node = db.constant(&format!("(node {stated})"));
                stated += 1;
                speakers.insert(kind, node);
                add(db, "In", &[node, group, key]);
                add(db, "Reads", &[node, key, constant(cohort)]);
                for (name, _) in SIGNS.iter().filter(|(_, holds)| holds(&cohort.signs)) {
                    add(db, name, &[node, key]);
                }
                if cohort.signs.odd_elsewhere {
                    add(db, "OddElsewhere", &[node]);
                }
            }
        }
        let speakers = cohorts.iter().map(|cohort| speakers[&kind(cohort)]).collect();
        if self.norm.is_some() && self.names(case.key) {
            values.extend(self.quoted().map(|text| (Some(text.into()), db.constant(text))));
        }
        (speakers, values)
    }

    pub fn judge(
        &self,
        (case, cohorts, past): (&Case, &[Cohort], &Past),
        seed: u64,
        control: &Control,
    ) -> Result<Verdict, LogicError> {
        let mut db = Evidence::new(&self.program);
        let [group, key] = [db.constant("(peers)"), db.constant(case.key)];
        let (speakers, mut values) = self.state(&mut db, [group, key], (case, cohorts, past));
        let is_stated = |predicate: &Predicate| self.evidence.values().any(|p| p == predicate);
        let predicates = self.program.predicates().filter(|p| !is_stated(p)).collect();
        let query = Query { predicates, seed, vacant_blocks: true, ..Query::default() };
        let answer = mln::marginals(&db, &query, &Quiet(control))
            .map_err(|e| logic::error(&self.file, e))?;

        let belief = |predicate, arguments: &[Const]| {
            let probability = answer.probability(predicate, arguments);
            let explain = || logic::reasons(&self.program, &answer.explain(predicate, arguments));
            Belief { probability, because: if probability >= NOTABLE { explain() } else { vec![] } }
        };
        let mut beliefs = rustc_hash::FxHashMap::default();
        let mut drifted = |node: &Const| {
            beliefs.entry(*node).or_insert_with(|| belief(self.drifted, &[*node, key])).clone()
        };
        if let Some(norm) = self.norm {
            let odds = |value: &(_, Const)| answer.probability(norm, &[group, key, value.1]);
            values.retain(|value| odds(value) > 0.0);
            values.sort_by(|a, b| odds(b).total_cmp(&odds(a)));
        }
        Ok(Verdict {
            split: self.split.map(|split| belief(split, &[group, key])).unwrap_or_default(),
            drifted: speakers.iter().map(&mut drifted).collect(),
            norms: values.into_iter().map(|value| value.0).collect(),
        })
    }
}
