//! Learning a site's habits from its admins' verdicts.
//!
//! Every weight may move a little from the shipped one. A key that admins keep overruling gets rules
//! of its own, which may move far: so a habit is learned without dulling the model to other keys.

mod verdict;

use std::collections::BTreeMap;

use super::model::DriftModel;
use super::verdicts::{LIKELY, WORTH_A_LOOK};
use crate::mln::{self, Weight};
use crate::model::finding::ABSENT;
use crate::model::text::inert;
use crate::model::{Control, RuleFiles, TextFile};
use crate::probe::logic::{self, DraftRule, Freedom, Lesson, LogicError, ModelDraft, log_loss};
pub use verdict::{AdminVerdict, Grounds, Hearing, VerdictKind};

/// The prior's standard deviations, in log-odds: of a weight that all keys share, and of a habit.
const SHARED_SPREAD: f64 = 0.15;
const HABIT_SPREAD: f64 = 5.0;
/// One verdict is an exception, and the intent file has it already.
const FEWEST_FOR_A_HABIT: usize = 2;
/// It takes more to hold that any value of a key is in order.
const FEWEST_FOR_ANY_VALUE: usize = 3;
/// A weight that would move less stays as it is.
const SLIGHT: f64 = 0.05;
const FOLDS: usize = 5;
/// Begins the comment on each rule that learning adds, by which the next learning knows it.
pub(super) const LEARNED: &str = "Learned here: ";

/// An admin's verdict, with the evidence that the model had for its finding.
pub type Taught<'a> = (&'a AdminVerdict, &'a Lesson);

/// How a model does on some verdicts.
#[derive(Clone, Copy, Debug, Default)]
pub struct VerdictScore {
    /// How many of the findings that were no faults it would list.
    pub false_listed: usize,
    /// And how many of the faults.
    pub true_listed: usize,
    /// The mean; 0 is perfect, and 0.69 a coin's.
    pub log_loss: f64,
}

/// A model's new text, and the verdicts that it was fitted to.
pub struct Refit {
    pub file: TextFile,
    pub faults: usize,
    pub non_faults: usize,
    /// Verdicts that were left out, since the vote or a hard rule settles their findings.
    pub out_of_reach: usize,
    /// Each verdict, by the shipped weights and by weights that were fitted without it.
    pub held_out: [VerdictScore; 2],
}

/// One of a site's drift models.
pub struct Learner {
    domain: String,
    rules: RuleFiles,
    /// The site's file with the shipped weights, and without what was learned before.
    pub prior: TextFile,
    /// Learned rules that the admin has switched off.
    vetoed: Vec<String>,
}

fn is_learned(rule: &DraftRule) -> bool {
    rule.comment.as_ref().is_some_and(|comment| comment.starts_with(LEARNED))
}

fn label((verdict, _): &Taught) -> bool {
    verdict.ruling.is_fault() == Some(true)
}

impl Learner {
    pub fn new(rules: &RuleFiles, domain: &str, site: &TextFile) -> Result<Self, LogicError> {
        let mut draft = ModelDraft::read(site)?;
        let shipped =
            RuleFiles::built_in().get(domain, "model.mln").map(ModelDraft::read).transpose()?;
        // A weight means what it does among its fellows, so an older or a home-made model keeps its own.
        let weighs_faults =
            |it: &ModelDraft| it.rules.iter().any(|rule| rule.formula.contains("Faulty("));
        let shipped = shipped.filter(|it| weighs_faults(it) == weighs_faults(&draft));
        for rule in draft.rules.iter_mut().filter(|it| it.is_on && it.weight != Weight::Hard) {
            let mut theirs = shipped.iter().flat_map(|it| &it.rules);
            let same = theirs.find(|it| it.formula == rule.formula && it.weight != Weight::Hard);
            rule.weight = same.map_or(rule.weight, |it| it.weight);
        }
        let vetoed = draft.rules.iter().filter(|it| is_learned(it) && !it.is_on);
        Ok(Self {
            domain: domain.to_owned(),
            rules: rules.clone(),
            vetoed: vetoed.map(|rule| rule.formula.clone()).collect(),
            prior: draft.file_without(|rule| is_learned(rule) && rule.is_on),
        })
    }

    fn model(&self, file: &TextFile) -> Result<logic::Model, LogicError> {
        let mut rules = self.rules.clone();
        rules.insert(&format!("{}/model.mln", self.domain), file.clone());
        Ok(DriftModel::read(&rules, &self.domain)?.0)
    }

    pub fn refit(&self, all: &[Taught], control: &Control) -> Result<Refit, LogicError> {
        let (prior, mut taught, mut before) = (self.model(&self.prior)?, Vec::new(), Vec::new());
        for one in all {
            let log_odds = prior.log_odds(one.1, control)?;
            if logic::Model::can_learn(log_odds, label(one)) {
                taught.push(*one);
                before.push(log_odds);
            }
        }
        control.begin(FOLDS + 1);
        let mut after = before.clone();
        for fold in 0..FOLDS.min(taught.len()) {
            let rest = taught.iter().enumerate().filter(|(at, _)| at % FOLDS != fold);
            let model = self.model(&self.fit(&Vec::from_iter(rest.map(|it| *it.1)), control)?)?;
            for at in (fold..taught.len()).step_by(FOLDS) {
                after[at] = model.log_odds(taught[at].1, control)?;
            }
            control.advance(1);
        }
        let least = if prior.declares("Faulty") { WORTH_A_LOOK } else { LIKELY };
        let score = |odds: Vec<f64>| {
            let mut score = VerdictScore::default();
            for (one, log_odds) in taught.iter().zip(odds) {
                let listed =
                    if label(one) { &mut score.true_listed } else { &mut score.false_listed };
                *listed += usize::from(log_odds >= (least / (1.0 - least)).ln());
                score.log_loss += log_loss(log_odds, label(one)) / taught.len() as f64;
            }
            score
        };
        let faults = taught.iter().filter(|it| label(it)).count();
        Ok(Refit {
            file: self.fit(&taught, control)?,
            faults,
            non_faults: taught.len() - faults,
            out_of_reach: all.len() - taught.len(),
            held_out: [score(before), score(after)],
        })
    }

    fn fit(&self, taught: &[Taught], control: &Control) -> Result<TextFile, LogicError> {
        let prior = self.model(&self.prior)?;
        let habits = self.habits(taught, &prior);
        let text = self.prior.text.trim_end().to_owned() + habits.concat().as_str() + "\n";
        let file = TextFile::new(&self.prior.path, text);
        let (model, shared) = (self.model(&file)?, prior.program().rules.len());
        let rules = model.program().rules.iter().enumerate();
        let free =
            rules.filter(|(_, rule)| matches!(rule.weight, Weight::Soft(_))).map(|(rule, _)| {
                Freedom { rule, spread: if rule < shared { SHARED_SPREAD } else { HABIT_SPREAD } }
            });
        let lessons: Vec<_> = taught.iter().map(|one| (one.1, label(one))).collect();
        let fitted = model.refitted(&lessons, &Vec::from_iter(free), control)?;

        let mut draft = ModelDraft::read(&file)?;
        for (at, rule) in fitted.program().rules.iter().enumerate() {
            let source = fitted.program().place(at);
            let is_same = |it: &&mut DraftRule| it.source == source && it.formula == rule.text;
            if let Some(own) = draft.rules.iter_mut().find(is_same)
                && (rule.weight.value() - own.weight.value()).abs() >= SLIGHT
            {
                own.weight = Weight::Soft((rule.weight.value() * 100.0).round() / 100.0);
            }
        }
        Ok(draft.file_without(|rule| is_learned(rule) && rule.is_on && !rule.is_changed()))
    }

    /// Rules of no weight yet, for the keys and the values that were often held to be no fault.
    /// Missing hardware is accepted while it waits for parts, so a harmful key never becomes a habit.
    fn habits(&self, taught: &[Taught], model: &logic::Model) -> Vec<String> {
        let mut by_key = BTreeMap::<&str, Vec<&AdminVerdict>>::new();
        taught
            .iter()
            .for_each(|(verdict, _)| by_key.entry(&verdict.key).or_default().push(verdict));
        let quoted = |text: &str| (inert(text) == text).then(|| mln::quote(text));
        let fault = if model.declares("Faulty") { "Faulty" } else { "Drifted" };
        let mut rules = Vec::new();
        for (key, verdicts) in by_key {
            let is_guarded = |it: &&AdminVerdict| it.is_harmful || it.ruling == VerdictKind::Upheld;
            let Some(name) = quoted(key).filter(|_| !verdicts.iter().any(is_guarded)) else {
                continue;
            };
            let excused = || verdicts.iter().filter(|it| it.ruling.is_fault() == Some(false));
            if excused().count() < FEWEST_FOR_A_HABIT {
                continue;
            }
            let mut values = BTreeMap::<&str, usize>::new();
            for verdict in excused().filter(|it| !it.is_split) {
                *values.entry(verdict.found.as_deref().unwrap_or(ABSENT)).or_default() += 1;
            }
            values.retain(|_, times| *times >= FEWEST_FOR_A_HABIT && model.declares("Reads"));
            // That one value is in order says nothing of the others.
            let is_varied =
                values.values().sum::<usize>() + FEWEST_FOR_ANY_VALUE <= excused().count();
            if is_varied && verdicts.iter().all(|it| it.ruling != VerdictKind::Intended) {
                let formula = format!("In(n, g, {name}) ^ {fault}(n, {name})");
                rules.extend(
                    model.declares("In").then(|| (format!("nodes differ in {key}"), formula)),
                );
            }
            for (value, held) in values.keys().filter_map(|it| Some((it, quoted(it)?))) {
                let formula = format!("Reads(n, {name}, {held}) ^ {fault}(n, {name})");
                rules.push((format!("{key} is {value} on some nodes"), formula));
            }
        }
        rules.retain(|(_, formula)| !self.vetoed.contains(formula));
        let rule = |(habit, formula)| format!("\n\n// {LEARNED}{habit} on purpose\n0.0 {formula}");
        rules.into_iter().map(rule).collect()
    }
}
