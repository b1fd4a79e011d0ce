//! `kilter evidence` and `kilter learn --verdicts`: the engine on the site's own models.

use std::path::{Path, PathBuf};

use anyhow::{Context as _, Result, ensure};

use super::json::{EvidenceJson, ProposalsJson};
use crate::cli::{Context, output};
use crate::model::file::replace;
use crate::model::text::count;
use crate::ops;
use crate::ops::inference::{DRIFT_MODEL, Trial};

#[derive(clap::Args)]
pub struct EvidenceArguments {
    /// Whose evidence: drift, heat, health, or a model of the rules such as heat/fitness.mln
    #[arg(default_value = DRIFT_MODEL)]
    model: String,
    /// Where to write it; a file that is there is replaced
    #[arg(short, long, value_name = "DB")]
    output: PathBuf,
    /// Write a copy of the model too, which a built-in one needs for `kilter infer`
    #[arg(short = 'm', long, value_name = "MLN")]
    model_output: Option<PathBuf>,
}

fn write(path: &Path, text: &str) -> Result<()> {
    replace(path, 0o666, text.as_bytes())
        .with_context(|| format!("cannot write {}", path.display()))
}

impl EvidenceArguments {
    pub async fn run(self, cx: &Context) -> Result<()> {
        ensure!(
            self.model_output.as_ref() != Some(&self.output),
            "-o and -m name one file; give two"
        );
        let cluster = cx.cluster()?;
        let judged = cx.waiting("judging", async |control| {
            let trial = Trial::read(&cluster, &self.model, control).await?;
            let judgement = trial.judge(&cluster, &trial.file, &[], control).await?;
            Ok((trial, judgement))
        });
        let (trial, judgement) = judged.await?;
        let copy = self.model_output.as_ref().map(|path| path.display().to_string());
        let (model, db) =
            (copy.as_ref().unwrap_or(&trial.file.path), self.output.display().to_string());
        let evidence = trial.export(&trial.file, &judgement, [model, &db])?;
        if let Some(path) = &self.model_output {
            let is_a_model = cluster.models().models().any(|it| path.ends_with(it.0));
            anyhow::ensure!(
                !is_a_model
                    || std::fs::read_to_string(path).ok().is_none_or(|it| it == trial.file.text),
                "{} holds other rules; give -m another name",
                path.display()
            );
        }
        write(&self.output, &evidence.text)?;
        self.model_output.iter().try_for_each(|path| write(path, &trial.file.text))?;
        if judgement.unjudged > 0 {
            output::note(format!(
                "warning: {} could not be judged",
                count(judgement.unjudged, "node")
            ));
        }
        if cx.global.json {
            return output::json(&EvidenceJson {
                model: &trial.model,
                cases: evidence.cases,
                command: &evidence.command,
                marginals: &evidence.answers,
            });
        }
        let cases = count(evidence.cases, "case");
        output::print(format!(
            "Wrote {db}, with {cases} for {}. To infer from it:\n{}",
            trial.model, evidence.typed
        ))?;
        if !Path::new(model).exists() {
            output::note("That model is built in; add -m FILE to write it out too.");
        }
        Ok(())
    }
}

pub async fn learn(cx: &Context, is_dry_run: bool) -> Result<()> {
    let cluster = cx.cluster()?;
    let proposals = cx.waiting("learning", async |control| {
        ops::drift::find(&cluster, control).await?;
        ops::inference::learn(&cluster, control).await
    });
    let proposals = proposals.await?;
    // With --json, whoever is asked must still see what for.
    for proposal in &proposals {
        match cx.global.json {
            false => output::print(proposal)?,
            true if !cx.global.yes && !is_dry_run => output::note(proposal),
            true => {}
        }
    }
    let changed: Vec<_> =
        proposals.iter().filter(|it| !it.weights.is_empty() && !is_dry_run).collect();
    let mut saved = Vec::new();
    if !changed.is_empty() {
        let folder = cluster.models_folder();
        cx.confirm(&format!("Type yes to save this to {}.", folder.display()), "yes").await?;
        for proposal in changed {
            saved.push(proposal.trial.keep(&cluster, &proposal.refit.file)?.display().to_string());
        }
    }
    match cx.global.json {
        true => output::json(&ProposalsJson {
            models: proposals.iter().map(Into::into).collect(),
            saved,
        }),
        false => saved.iter().try_for_each(|path| output::print(format!("Saved {path}"))),
    }
}
