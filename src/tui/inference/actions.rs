//! What can be tried on a model, and what becomes of a trial.

use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};

use super::{Bench, judge, open, shown};
use crate::cluster::Cluster;
use crate::mln::Weight;
use crate::model::TextFile;
use crate::model::nodeset::fold;
use crate::model::rules::{GroundAtom, Supposition};
use crate::model::text::count;
use crate::ops::inference::{self, Fate, reply_on, tally};
use crate::probe::logic::{self, DraftRule, ModelDraft, spell};
use crate::tui::app::App;
use crate::tui::keys::{Action, action};
use crate::tui::{dialog, files};
use crate::watch::Duty;

const NUDGE: f64 = 0.5;
const HEAVIEST: f64 = 1e9;

pub const ACTIONS: &[Action] = &[
    action(
        "keep-model",
        "K",
        "keep",
        "save the changed rules to the site's; they hold at once",
        keep,
    ),
    action("drop-trial", "D", "drop", "drop every change and supposed fact", drop_trial),
    action("weigh", "=", "weight", "give the rule another weight", weigh),
    action("switch-rule", "space", "on/off", "switch the rule off, or on again", |app| {
        change(app, |rule| rule.is_on = !rule.is_on)
    }),
    action("suppose", "s", "suppose", "suppose a fact of the finding's node, or of any", suppose),
    action("choose-model", "m", "model", "turn to another model: drift, heat, health", choose),
    action("learn", "L", "learn", "refit the weights to the site's verdicts, as a trial", learn),
    action("next-rule", "n", "next", "go to the next rule that bears on the finding", next_rule),
    action("heavier", "+", "", "add 0.5 to the rule's weight", |app| nudge(app, NUDGE)),
    action("lighter", "-", "", "take 0.5 from the rule's weight", |app| nudge(app, -NUDGE)),
    action("open", "enter", "", "weigh the rule, or read the finding's evidence", |app| {
        if app.inference.on_findings { explain(app) } else { weigh(app) }
    }),
    action("write", "w", "", "write the evidence as a .db, and the model beside it", export),
    action("refresh", "r", "", "judge the fleet as it is now", shown),
];

fn rule(app: &mut App) -> Result<&mut DraftRule> {
    let at = app.inference.rules.at;
    app.inference.bench()?.draft.rules.get_mut(at).context("this model has no rules")
}

fn next_rule(app: &mut App) -> Result<()> {
    let state = &mut app.inference;
    let (bench, outcome) =
        state.bench.as_ref().zip(state.outcome()).context("there is no finding here")?;
    let rules = &bench.draft.rules;
    let mut later = (1..=rules.len()).map(|step| (state.rules.at + step) % rules.len());
    let next = later.find(|&at| bench.share(&rules[at], outcome).is_some());
    state.rules.at = next.context("no weight bears on this finding")?;
    Ok(())
}

fn change(app: &mut App, edit: impl FnOnce(&mut DraftRule)) -> Result<()> {
    edit(rule(app)?);
    judge(app)
}

fn nudge(app: &mut App, by: f64) -> Result<()> {
    let press = app.keymap.press("weigh");
    let Weight::Soft(weight) = rule(app)?.weight else {
        bail!("this rule has no weight; {press} gives it one")
    };
    let weight = Weight::Soft(((weight + by) * 1e6).round() / 1e6);
    change(app, |rule| (rule.weight, rule.is_on) = (weight, true))
}

fn weigh(app: &mut App) -> Result<()> {
    let rule = rule(app)?;
    let present = match rule.weight {
        Weight::Hard => "hard".to_owned(),
        other => other.value().to_string(),
    };
    let question = format!(
        "{}\n{}\n\nIts weight is {present}. Write another, in log-odds, or `hard`.",
        rule.comment.as_deref().unwrap_or(&rule.source),
        rule.formula
    );
    dialog::ask(app, "Weight", question, "", |app, typed| {
        let weight = match typed.parse::<f64>() {
            Ok(weight) if weight.abs() <= HEAVIEST => Weight::Soft(weight),
            _ if typed.eq_ignore_ascii_case("hard") => Weight::Hard,
            _ => bail!("write a number such as -1.5, within ±1e9, or `hard`"),
        };
        change(app, |rule| (rule.weight, rule.is_on) = (weight, true))
    });
    Ok(())
}

/// The evidence on the cursor's finding, and what could have been.
fn evidence(app: &App) -> Result<Vec<(GroundAtom, bool)>> {
    let Some((bench, outcome)) = app.inference.bench.as_ref().zip(app.inference.outcome()) else {
        return Ok(Vec::new());
    };
    let judgement = if outcome.fate == Fate::Goes { &bench.before } else { &bench.after };
    let transcript = &judgement.as_ref().context("the trial is still being judged")?.transcript;
    let reply = reply_on(transcript, &outcome.conclusion);
    let Some(((inference, reply), given)) = reply.zip(transcript.given.get(&bench.trial.model))
    else {
        return Ok(Vec::new());
    };
    Ok(logic::evidence_around(&reply.claim, &inference.premises, &bench.trial.file, given)?)
}

fn explain(app: &mut App) -> Result<()> {
    let facts = evidence(app)?;
    let it = &app.inference.outcome().context("there is no finding here")?.conclusion;
    let mut text =
        format!("{}: {}\nProbability {:.2}\n\n", fold(&it.nodes), it.summary, it.probability);
    text.extend(
        it.because.iter().map(|it| format!("{:+6.2}  {} ({})\n", it.weight, it.text, it.source)),
    );
    text.push('\n');
    text.extend(facts.iter().filter(|it| it.1).map(|it| spell(&it.0) + "\n"));
    dialog::read(app, "Evidence", text);
    Ok(())
}

fn assume(app: &mut App, claims: Vec<(GroundAtom, bool)>) -> Result<()> {
    let bench = app.inference.bench()?;
    for (claim, holds) in claims {
        bench.supposed.retain(|it| it.claim != claim);
        bench.supposed.push(Supposition { model: bench.trial.model.clone(), claim, holds });
    }
    judge(app)
}

fn suppose(app: &mut App) -> Result<()> {
    let mut facts = evidence(app)?;
    let supposed = app.inference.bench()?.supposed.clone();
    facts.retain(|(claim, _)| supposed.iter().all(|it| it.claim != *claim));
    let example = facts.first().map_or("Hot(cn07)".to_owned(), |it| spell(&it.0));
    let row = |claim, about: &str| [spell(claim), about.to_owned(), String::new()];
    let withdrawals = supposed.iter().map(|it| row(&it.claim, "suppose it no more"));
    let flips = facts
        .iter()
        .map(|(claim, holds)| row(claim, if *holds { "is true: deny it" } else { "suppose it" }));
    let other = ["another fact".to_owned(), "type it".to_owned(), String::new()];
    let choices = [other].into_iter().chain(withdrawals).chain(flips).collect();
    dialog::pick(app, "Suppose", choices, move |app, at| match at.checked_sub(1) {
        Some(at) if at < supposed.len() => {
            app.inference.bench()?.supposed.remove(at);
            judge(app)
        }
        Some(at) => {
            let (claim, holds) = facts.swap_remove(at - supposed.len());
            assume(app, vec![(claim, !holds)])
        }
        None => {
            let question =
                format!("Write an atom as in a .db file, with ! before it to deny it:\n{example}");
            dialog::ask(app, "Suppose", question, "", |app, typed| {
                let typed = TextFile::new("the fact", typed);
                let claims = logic::read_claims(&app.inference.bench()?.trial.file, &typed)?;
                ensure!(!claims.is_empty(), "write an atom, or press esc");
                assume(app, claims)
            });
            Ok(())
        }
    });
    Ok(())
}

fn refuse_changes(app: &App) -> Result<()> {
    let [keep, drop] = ["keep-model", "drop-trial"].map(|name| app.keymap.press(name));
    ensure!(
        !app.inference.is_changed(),
        "a trial is under way; {keep} keeps it and {drop} drops it"
    );
    Ok(())
}

fn choose(app: &mut App) -> Result<()> {
    refuse_changes(app)?;
    let rules = app.cluster.models();
    let models = inference::models(&rules).into_iter();
    let choices: Vec<_> = models
        .map(|(name, decides)| [name.to_owned(), decides.to_owned(), String::new()])
        .collect();
    dialog::pick(app, "Which model?", choices.clone(), move |app, at| open(app, &choices[at][0]));
    Ok(())
}

fn drop_trial(app: &mut App) -> Result<()> {
    ensure!(app.inference.is_changed(), "nothing is being tried");
    let bench = app.inference.bench()?;
    (bench.draft, bench.supposed) = (bench.base.clone(), Vec::new());
    judge(app)
}

/// The bench, once its draft has been judged without a fault.
fn judged(app: &mut App) -> Result<&mut Bench> {
    let bench = app.inference.bench()?;
    ensure!(bench.failure.is_none(), "the model fails as it stands; mend it or drop the trial");
    ensure!(bench.after.is_some(), "the trial is still being judged");
    Ok(bench)
}

fn keep(app: &mut App) -> Result<()> {
    let (folder, press) = (app.cluster.models_folder().to_owned(), app.keymap.press("suppose"));
    let bench = judged(app)?;
    ensure!(bench.changed_rules() > 0, "no rule has changed, and supposed facts are never kept");
    ensure!(
        bench.supposed.is_empty(),
        "supposed facts are never kept; withdraw them with {press} to see what would be"
    );
    let (trial, file) = (bench.trial.clone(), bench.draft.file());
    let question = format!(
        "This saves {} to {}, for every Kilter that reads it. Of the present findings, {}.\nType yes to keep it.",
        count(bench.changed_rules(), "changed rule"),
        folder.join(&trial.model).display(),
        tally(&bench.outcomes)
    );
    dialog::confirm(app, "Keep?", question, "yes".to_owned(), move |app| {
        let (trial, file) = (trial.clone(), file.clone());
        app.start_blocking(
            "saving",
            move |cluster, _| trial.keep(cluster, &file),
            |app, path| {
                let judging = Duty::ALL.into_iter().filter(|duty| duty.judges());
                judging.for_each(|duty| app.watch.hurry(duty));
                shown(app)?;
                app.say(format!("in effect, and saved to {}", path.display()));
                Ok(())
            },
        );
        Ok(())
    });
    Ok(())
}

fn learn(app: &mut App) -> Result<()> {
    refuse_changes(app)?;
    let work =
        |cluster: Arc<Cluster>, control| async move { inference::learn(&cluster, &control).await };
    app.start("learning", work, |app, mut proposals| {
        refuse_changes(app)?;
        let model = app.inference.bench()?.trial.model.clone();
        let text = Vec::from_iter(proposals.iter().map(ToString::to_string)).join("\n");
        proposals.sort_by_key(|it| (it.weights.is_empty(), it.trial.model != model));
        let proposal =
            proposals.into_iter().next().ok_or_else(|| anyhow!("there are no verdicts"))?;
        let [keep, drop] = ["keep-model", "drop-trial"].map(|name| app.keymap.press(name));
        let next = match proposal.weights.is_empty() {
            true => String::new(),
            false => format!(
                "Nothing is saved yet: after esc, {keep} keeps this and {drop} drops it.\n\n"
            ),
        };
        let draft = ModelDraft::read(&proposal.refit.file)?;
        app.inference.bench = Some(Bench { draft, ..Bench::new(proposal.trial)? });
        dialog::read(app, "Learned", next + text.as_str());
        judge(app)
    });
    Ok(())
}

fn export(app: &mut App) -> Result<()> {
    let bench = judged(app)?;
    let (trial, file) = (bench.trial.clone(), bench.draft.file());
    let judgement = bench.after.clone().context("nothing has been judged")?;
    files::write_with(app, "evidence.db", move |path| {
        let model = path.with_extension("mln");
        ensure!(model != path && !model.exists(), "{} is in the way of the model", model.display());
        let names = [&*model, path].map(|it| it.to_string_lossy());
        std::fs::write(path, trial.export(&file, &judgement, [&names[0], &names[1]])?.text)?;
        Ok(std::fs::write(&model, &file.text)?)
    });
    Ok(())
}
