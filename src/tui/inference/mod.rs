//! The Inference screen: a model's rules over its findings, to try other weights and supposed facts.

mod actions;
mod draw;
#[cfg(test)]
mod tests;

use std::sync::Arc;

use anyhow::{Context, Result};

use super::app::App;
use super::view::{Age, Cursor, Move, View};
use crate::cluster::Cluster;
use crate::model::TextFile;
use crate::model::rules::Supposition;
use crate::ops::inference::{DRIFT_MODEL, Fate, FatedConclusion, Trial, TrialResult, compare};
use crate::probe::logic::{DraftRule, ModelDraft};

const TRYING: &str = "trying the model";

pub static VIEW: View = View {
    name: "Inference",
    actions: &[actions::ACTIONS],
    draw: draw::draw,
    steer,
    shown,
    nodes: |app| app.inference.outcome().map(|it| it.conclusion.nodes.clone()).unwrap_or_default(),
    list: |app| {
        Some(if app.inference.on_findings { app.inference.findings } else { app.inference.rules })
    },
    hinted: |app, name| match name {
        "keep-model" | "drop-trial" => app.inference.is_changed(),
        "choose-model" | "learn" => !app.inference.is_changed(),
        _ => true,
    },
    age: |app| Age::Of("read", app.inference.bench.as_ref().map(|it| it.trial.fleet.now)),
    ..View::BLANK
};

/// The model on trial, and the cursors in its two lists.
#[derive(Default)]
pub struct State {
    bench: Option<Bench>,
    rules: Cursor,
    findings: Cursor,
    on_findings: bool,
}

/// A model on trial.
struct Bench {
    trial: Trial,
    /// The rules in effect, and what they find.
    base: ModelDraft,
    before: Option<Arc<TrialResult>>,
    draft: ModelDraft,
    supposed: Vec<Supposition>,
    /// What the draft and the suppositions come to, once that is known.
    after: Option<Arc<TrialResult>>,
    outcomes: Vec<FatedConclusion>,
    failure: Option<String>,
}

impl Bench {
    fn new(trial: Trial) -> Result<Self> {
        let base = ModelDraft::read(&trial.file)?;
        let (before, supposed, after, outcomes, failure) = Default::default();
        Ok(Self { draft: base.clone(), base, trial, before, supposed, after, outcomes, failure })
    }

    /// The rule as it is in effect, if the draft has it otherwise. `Some(None)` is a new rule.
    fn former(&self, rule: &DraftRule) -> Option<Option<&DraftRule>> {
        let same_line = self
            .base
            .rules
            .iter()
            .find(|it| (&it.source, &it.formula) == (&rule.source, &rule.formula));
        let former = same_line.or_else(|| self.base.rule(&rule.formula));
        former.is_none_or(|it| (it.weight, it.is_on) != (rule.weight, rule.is_on)).then_some(former)
    }

    fn changed_rules(&self) -> usize {
        let dropped = self.base.rules.iter().filter(|it| self.draft.rule(&it.formula).is_none());
        self.draft.rules.iter().filter_map(|rule| self.former(rule)).count() + dropped.count()
    }

    /// A rule's share of an outcome's log-odds. One that goes is explained as it was.
    fn share(&self, rule: &DraftRule, outcome: &FatedConclusion) -> Option<f64> {
        let rule = if outcome.fate == Fate::Goes { self.base.rule(&rule.formula)? } else { rule };
        let own = outcome.conclusion.because.iter().filter(|it| it.source == rule.source);
        own.map(|reason| reason.weight).reduce(|a, b| a + b).filter(|share| share.abs() >= 0.005)
    }
}

impl State {
    fn bench(&mut self) -> Result<&mut Bench> {
        self.bench.as_mut().context("no model is open")
    }

    fn outcome(&self) -> Option<&FatedConclusion> {
        self.bench.as_ref()?.outcomes.get(self.findings.at)
    }

    fn is_changed(&self) -> bool {
        self.bench.as_ref().is_some_and(|it| it.changed_rules() > 0 || !it.supposed.is_empty())
    }
}

fn steer(app: &mut App, step: Move) {
    let State { bench: Some(bench), rules, findings, on_findings } = &mut app.inference else {
        return;
    };
    match step {
        Move::Left | Move::Right => *on_findings = !*on_findings && !bench.outcomes.is_empty(),
        _ if *on_findings => findings.steer(step, bench.outcomes.len()),
        _ => rules.steer(step, bench.draft.rules.len()),
    }
}

/// Takes the fleet as it is now. What is being tried stays, unless the model has changed under it.
fn shown(app: &mut App) -> Result<()> {
    let present = app.inference.bench.as_ref().map(|it| it.trial.model.clone());
    open(app, present.as_deref().unwrap_or(DRIFT_MODEL))
}

fn open(app: &mut App, model: &str) -> Result<()> {
    let trial =
        Trial::begin(&app.cluster, model).or_else(|_| Trial::begin(&app.cluster, DRIFT_MODEL))?;
    let (is_changed, state) = (app.inference.is_changed(), &mut app.inference);
    let is_same =
        |it: &&mut Bench| it.trial.model == trial.model && it.trial.file.text == trial.file.text;
    match state.bench.as_mut().filter(is_same) {
        Some(bench) => (bench.trial, bench.before) = (trial, None),
        None => {
            if state.bench.as_ref().is_none_or(|it| it.trial.model != trial.model) {
                *state = State::default();
            }
            state.bench = Some(Bench::new(trial)?);
            if is_changed {
                app.say("the model has changed meanwhile, so the trial was dropped");
            }
        }
    }
    judge(app)
}

fn judge(app: &mut App) -> Result<()> {
    let is_changed = app.inference.is_changed();
    let bench = app.inference.bench()?;
    (bench.after, bench.failure) = (None, None);
    let (trial, before, supposed) =
        (bench.trial.clone(), bench.before.clone(), bench.supposed.clone());
    let file: TextFile = bench.draft.file();
    let work = move |cluster: Arc<Cluster>, control| async move {
        let before = match before {
            Some(before) => Ok(before),
            None => trial.judge(&cluster, &trial.file, &[], &control).await.map(Arc::new),
        };
        // A model that fails as it is may be mended here.
        let after = match (is_changed, &before) {
            (false, Ok(before)) => Ok(before.clone()),
            _ => trial.judge(&cluster, &file, &supposed, &control).await.map(Arc::new),
        };
        Ok((before.ok(), after))
    };
    app.start(TRYING, work, |app, (before, after)| {
        let at_cursor = app.inference.outcome().map(|it| it.conclusion.clone());
        let bench = app.inference.bench()?;
        let were = before.as_ref().map_or(&[][..], |it| &it.conclusions);
        bench.outcomes =
            after.as_ref().map(|it| compare(were, &it.conclusions)).unwrap_or_default();
        bench.failure = after.as_ref().err().map(|error| format!("{error:#}"));
        (bench.before, bench.after) = (before, after.ok());
        let is_same = |FatedConclusion { conclusion, .. }: &FatedConclusion| {
            at_cursor.as_ref().is_some_and(|it| {
                it.identity == conclusion.identity && it.nodes.contains(&conclusion.nodes[0])
            })
        };
        // Whoever is working on the rules wants to see what comes and goes, which is at the top.
        let (same, is_empty) = (bench.outcomes.iter().position(is_same), bench.outcomes.is_empty());
        let has_news = bench.outcomes.iter().any(|it| it.fate != Fate::Stays);
        let state = &mut app.inference;
        state.findings.at = same.filter(|_| state.on_findings || !has_news).unwrap_or(0);
        state.on_findings &= !is_empty;
        Ok(())
    });
    Ok(())
}
