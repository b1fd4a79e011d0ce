//! Refitting the drift models to the verdicts on record. Nothing is saved here.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use anyhow::{Result, ensure};

use super::{Fate, FatedConclusion, Trial, compare, tally};
use crate::cluster::{Cluster, compute};
use crate::drift::habits::{Learner, Refit, VerdictKind};
use crate::mln::Weight;
use crate::model::nodeset::fold;
use crate::model::text::count;
use crate::model::{Control, RuleFiles};
use crate::ops;
use crate::probe::logic::ModelDraft;

/// Of each model's verdicts, the latest so many are learned from.
const MOST_VERDICTS: usize = 300;

pub struct LearnedModel {
    pub trial: Trial,
    pub refit: Refit,
    pub rulings: BTreeMap<VerdictKind, usize>,
    pub weights: Vec<WeightChange>,
    /// What becomes of the present findings.
    pub outcomes: Vec<FatedConclusion>,
}

/// One rule's weight before and after a refit.
pub struct WeightChange {
    pub formula: String,
    pub meaning: String,
    /// `None` where the rule is not in the model.
    pub from: Option<f64>,
    pub to: Option<f64>,
}

/// One proposal for each model that has verdicts. Asks no node.
pub async fn learn(cluster: &Arc<Cluster>, control: &Control) -> Result<Vec<LearnedModel>> {
    let (rules, mut learners) = (cluster.models(), BTreeMap::new());
    let mut unlearned = RuleFiles::clone(&rules);
    for (model, file) in rules.models() {
        let Some(domain) = model.strip_suffix("/model.mln") else { continue };
        let learner = Learner::new(&rules, domain, file)?;
        unlearned.insert(model, learner.prior.clone());
        learners.insert(model, learner);
    }
    let mut by_model = BTreeMap::<_, Vec<_>>::new();
    for (verdict, grounds) in ops::drift::standing(cluster, &unlearned, control).await? {
        by_model.entry(grounds.model).or_default().push((verdict, grounds.lesson));
    }
    by_model.retain(|model, _| learners.contains_key(&**model));
    ensure!(
        !by_model.is_empty(),
        "there are no verdicts on {} yet; each finding that you accept, fix or undo is one, and so is each intention",
        cluster.origin
    );
    let mut proposals = Vec::new();
    for (model, learner) in learners {
        let Some(mut verdicts) = by_model.remove(model) else { continue };
        verdicts.drain(..verdicts.len().saturating_sub(MOST_VERDICTS));
        let mut rulings = BTreeMap::new();
        verdicts.iter().for_each(|it| *rulings.entry(it.0.ruling).or_default() += 1);
        let (trial, shared) = (Trial::begin(cluster, model)?, control.clone());
        let refit = move || {
            learner.refit(&Vec::from_iter(verdicts.iter().map(|it| (&it.0, &it.1))), &shared)
        };
        let refit = compute(refit).await??;
        let before = trial.judge(cluster, &trial.file, &[], control).await?;
        let after = trial.judge(cluster, &refit.file, &[], control).await?;
        let weights = changes(&ModelDraft::read(&trial.file)?, &ModelDraft::read(&refit.file)?);
        let outcomes = compare(&before.conclusions, &after.conclusions);
        proposals.push(LearnedModel { trial, refit, rulings, weights, outcomes });
    }
    Ok(proposals)
}

fn changes(old: &ModelDraft, new: &ModelDraft) -> Vec<WeightChange> {
    let weight = |draft: &ModelDraft, formula| match draft.rule(formula)?.weight {
        Weight::Soft(weight) => Some(weight),
        _ => None,
    };
    let dropped = old.rules.iter().filter(|rule| new.rule(&rule.formula).is_none());
    let all = new.rules.iter().chain(dropped).map(|rule| WeightChange {
        formula: rule.formula.clone(),
        meaning: rule.meaning().to_owned(),
        from: weight(old, &rule.formula),
        to: weight(new, &rule.formula),
    });
    all.filter(|it| it.from != it.to).collect()
}

impl fmt::Display for LearnedModel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Refit { faults, non_faults, out_of_reach, held_out: [before, after], .. } = self.refit;
        let rulings =
            self.rulings.iter().map(|(ruling, number)| format!("{number} {}", ruling.name()));
        let all = count(self.rulings.values().sum(), "verdict");
        writeln!(f, "{}: {all} ({})", self.trial.model, Vec::from_iter(rulings).join(", "))?;
        if out_of_reach > 0 {
            writeln!(
                f,
                "{out_of_reach} left out: the vote or a hard rule settles them, whatever the weights."
            )?;
        }
        writeln!(f, "\nEach verdict, judged by weights fitted without it:")?;
        writeln!(f, "  {:24}{:>10}{:>10}", "", "shipped", "refitted")?;
        for (what, all, listed) in [
            ("false findings listed", non_faults, [before.false_listed, after.false_listed]),
            ("true findings listed", faults, [before.true_listed, after.true_listed]),
        ] {
            let [before, after] = listed.map(|listed| format!("{listed} of {all}"));
            writeln!(f, "  {what:24}{before:>10}{after:>10}")?;
        }
        writeln!(
            f,
            "  {:24}{:10.3}{:10.3}",
            "log loss, 0 is best", before.log_loss, after.log_loss
        )?;
        if after.true_listed < before.true_listed {
            writeln!(f, "The refitted weights would have missed a true finding.")?;
        } else if after.log_loss >= before.log_loss {
            writeln!(f, "The refitted weights do no better on these; more verdicts may help.")?;
        }
        if self.weights.is_empty() {
            return writeln!(f, "\nNo weight would change.");
        }
        writeln!(f, "\n{} would change:", count(self.weights.len(), "weight"))?;
        for change in &self.weights {
            let [from, to] = [change.from, change.to]
                .map(|it| it.map_or("none".to_owned(), |it| format!("{it:+.2}")));
            writeln!(f, "  {from:>6} to {to:>6}  {}", change.meaning)?;
        }
        writeln!(f, "\nOf the present findings, {}.", tally(&self.outcomes))?;
        for FatedConclusion { fate, conclusion, .. } in
            self.outcomes.iter().filter(|it| it.fate != Fate::Stays)
        {
            let word = if *fate == Fate::Comes { "comes" } else { "goes " };
            writeln!(f, "  {word}  {}: {}", fold(&conclusion.nodes), conclusion.summary)?;
        }
        Ok(())
    }
}
