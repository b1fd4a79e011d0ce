//! Trying a model with other weights or supposed facts, exporting its evidence, and keeping it.
//!
//! A trial runs the domain's own judgement on one snapshot. Its results go to the caller alone, so
//! it never opens, clears or tells of a problem.

mod compare;
mod conclusion;
mod learn;

use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::cluster::Cluster;
use crate::drift::Report;
use crate::drift::habits::Hearing;
use crate::model::diagnostic::did_you_mean;
use crate::model::file::private_folder;
use crate::model::rules::{Inquiry, Supposition, Transcript};
use crate::model::text::{count, some_of};
use crate::model::{Control, Fleet, Node, NodeName, RuleFiles, TextFile};
use crate::ops;
use crate::ops::rewrite::rewrite;
use crate::probe::logic::{self, ExportedEvidence};
use crate::thermal;
pub use compare::{Fate, FatedConclusion, compare, tally};
pub use conclusion::{Conclusion, reply_on};
use conclusion::{add_priors, unfit};
pub use learn::{LearnedModel, learn};

pub const DRIFT_MODEL: &str = "config/model.mln";

/// Whose judgement a model serves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ModelUse {
    Drift,
    Speed,
    Heat,
    Fitness,
    Health,
}

impl ModelUse {
    fn of(model: &str) -> Option<Self> {
        Some(match model {
            "heat/triage.mln" => Self::Heat,
            "heat/fitness.mln" => Self::Fitness,
            "performance/slow.mln" => Self::Speed,
            _ if model.ends_with("/readings.mln") => Self::Health,
            _ if model.ends_with("/model.mln") => Self::Drift,
            _ => return None,
        })
    }
}

/// Each model's `DOMAIN/FILE`, and what it decides.
pub fn models(rules: &RuleFiles) -> Vec<(&str, &'static str)> {
    let models = rules.models().filter_map(|(name, _)| {
        let decides = match ModelUse::of(name)? {
            ModelUse::Drift => "which differences are drift",
            ModelUse::Speed => "which nodes are slow",
            ModelUse::Heat => "why a node is hot",
            ModelUse::Fitness => "which nodes are too hot for new jobs",
            ModelUse::Health => "which readings are faults",
        };
        Some((name, decides))
    });
    models.collect()
}

#[derive(Debug)]
pub struct TrialResult {
    pub conclusions: Vec<Conclusion>,
    /// How many nodes could not be judged.
    pub unjudged: usize,
    pub transcript: Transcript,
}

/// One model, with the fleet and the other rules as they were when the trial began.
#[derive(Clone)]
pub struct Trial {
    /// `DOMAIN/FILE`.
    pub model: String,
    /// As it is in effect.
    pub file: TextFile,
    pub fleet: Fleet,
    purpose: ModelUse,
    rules: Arc<RuleFiles>,
}

impl Trial {
    /// A domain's name stands for its first model.
    pub fn begin(cluster: &Cluster, name: &str) -> Result<Self> {
        let rules = cluster.models();
        let name = match name.trim_start_matches("rules/") {
            "drift" => DRIFT_MODEL,
            "heat" => "heat/triage.mln",
            other => other,
        };
        let is_named = |model: &str| model == name || model.split('/').next() == Some(name);
        let mut known = rules.models().filter(|it| is_named(it.0));
        let found = known.find_map(|(model, file)| Some((model, file, ModelUse::of(model)?)));
        let (model, file, purpose) = found.with_context(|| {
            let names = || models(&rules).into_iter().map(|it| it.0);
            let hint = did_you_mean(name, names());
            let hint = hint.unwrap_or_else(|| format!("there are {}", some_of(names(), 10)));
            format!("there is no model {name}; {hint}")
        })?;
        let (model, file, fleet) = (model.to_owned(), file.clone(), cluster.snapshot_with_peers());
        Ok(Self { model, file, fleet, purpose, rules: rules.clone() })
    }

    /// As `begin`, after reading from the nodes what the model needs.
    pub async fn read(cluster: &Arc<Cluster>, name: &str, control: &Control) -> Result<Self> {
        match Self::begin(cluster, name)?.purpose {
            ModelUse::Drift | ModelUse::Speed => drop(ops::drift::find(cluster, control).await?),
            ModelUse::Heat | ModelUse::Fitness => drop(ops::heat::find(cluster, control).await?),
            ModelUse::Health => drop(ops::health::find(cluster, control).await?),
        }
        Self::begin(cluster, name)
    }

    /// Judges with `file` in the model's place.
    pub async fn judge(
        &self,
        cluster: &Arc<Cluster>,
        file: &TextFile,
        supposed: &[Supposition],
        control: &Control,
    ) -> Result<TrialResult> {
        let inquiry = Arc::new(Inquiry::supposing(supposed.to_vec()));
        let mut rules = RuleFiles::clone(&self.rules).with_inquiry(inquiry.clone());
        rules.insert(&self.model, file.clone());
        let (rules, fleet) = (Arc::new(rules), self.fleet.clone());
        let (mut conclusions, unjudged) = match self.purpose {
            ModelUse::Drift | ModelUse::Speed => {
                let report = ops::drift::report_with(cluster, rules, fleet, control).await?;
                (self.findings(&report), report.unjudged().len())
            }
            ModelUse::Heat | ModelUse::Fitness => {
                let (shared, now) = (cluster.clone(), fleet.now);
                let rules = thermal::Rules::read(&rules)?;
                let is_chosen = move |node: &Node| shared.is_chosen(&node.name);
                let survey =
                    ops::heat::survey_of(cluster, rules, fleet, is_chosen, now, control).await?;
                let incidents = survey.incidents.iter().map(|it| Conclusion {
                    identity: it.cause.name().to_owned(),
                    key: None,
                    summary: format!("{}, at up to {:.0}°C", it.cause.name(), it.celsius),
                    nodes: it.nodes.clone(),
                    probability: it.probability,
                    because: it.because.clone(),
                });
                (incidents.collect(), survey.unknown.iter().flatten().count())
            }
            ModelUse::Health => {
                let shared = cluster.clone();
                let is_chosen = move |node: &NodeName| shared.is_chosen(node);
                let report =
                    ops::health::judge_with(cluster, rules, fleet, is_chosen, control).await?;
                let faults = report.faults.iter().map(|it| Conclusion {
                    identity: format!("{} {}", it.severity.name(), it.check),
                    key: Some(it.key.clone()),
                    summary: format!("{}: {}", it.severity.name(), it.summary),
                    nodes: vec![it.node.clone()],
                    probability: it.probability,
                    because: it.because.clone(),
                });
                (faults.collect(), report.unjudged.len())
            }
        };
        let mut transcript = inquiry.take_transcript();
        transcript.inferences.retain(|it| it.model == self.model);
        match self.purpose {
            ModelUse::Fitness => conclusions = unfit(&transcript, |node| cluster.is_chosen(node)),
            ModelUse::Heat | ModelUse::Health => {
                conclusions.iter_mut().for_each(|it| add_priors(it, &transcript))
            }
            _ => {}
        }
        Ok(TrialResult { conclusions, unjudged, transcript })
    }

    /// The findings of the domains that this model judges.
    fn findings(&self, report: &Report) -> Vec<Conclusion> {
        let model_of = |domain: &str| match self.rules.get(domain, "model.mln") {
            _ if domain == "performance" => "performance/slow.mln".to_owned(),
            Some(_) => format!("{domain}/model.mln"),
            None => DRIFT_MODEL.to_owned(),
        };
        let own = report.findings.iter().filter(|it| model_of(&it.domain) == self.model);
        let conclusions = own.map(|it| Conclusion {
            identity: format!(
                "{} {} {:?}",
                it.kind.name(),
                it.key,
                it.found.as_ref().filter(|_| !it.is_split())
            ),
            key: Some(it.key.clone()),
            summary: it.summary(),
            nodes: it.nodes.clone(),
            probability: it.probability,
            because: it.because.clone(),
        });
        conclusions.collect()
    }

    /// The evidence as a `.db` file. `file` is the model that made the judgement, and `paths` say
    /// where it and the evidence will be, for the command in the file's head.
    pub fn export(
        &self,
        file: &TextFile,
        judgement: &TrialResult,
        paths: [&str; 2],
    ) -> Result<EvidenceFile> {
        let transcript = &judgement.transcript;
        let inferences: Vec<_> = match self.purpose {
            ModelUse::Drift => {
                Hearing::all(transcript).iter().filter_map(Hearing::fullest).collect()
            }
            _ => transcript.inferences.iter().collect(),
        };
        let given = transcript.given.get(&self.model).cloned().unwrap_or_default();
        let ExportedEvidence { atoms, options, answers } =
            logic::export(file, &given, &inferences)?;
        let words = ["kilter", "infer", paths[0], "-e", paths[1]].map(str::to_owned);
        let command: Vec<_> = words.into_iter().chain(options).collect();
        let typed = shlex::try_join(command.iter().map(String::as_str))?.replace('\n', " ");
        let (cases, time) = (inferences.len(), self.fleet.now.strftime("%F %H:%M UTC"));
        let head = format!(
            "// The evidence for {} at {time}, in {}.\n// {typed}\n\n",
            self.model,
            count(cases, "case")
        );
        Ok(EvidenceFile { text: head + atoms.as_str(), command, typed, answers, cases })
    }

    /// Saves a model to the site's rules, where it holds at once. Blocks on the disk.
    pub fn keep(&self, cluster: &Cluster, file: &TextFile) -> Result<PathBuf> {
        let path = cluster.models_folder().join(&self.model);
        if cluster.demo.is_some() || cluster.settings.rules.is_none() {
            private_folder(path.parent().unwrap_or(&path))
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
        rewrite(&path, || {
            cluster.reload_model(&self.model)?;
            ensure!(
                cluster
                    .models()
                    .models()
                    .any(|it| it.0 == self.model && it.1.text == self.file.text),
                "{} was changed by someone else meanwhile, so nothing was saved; begin again",
                path.display()
            );
            Ok((file.text.clone(), ()))
        })?;
        cluster.reload_model(&self.model)?;
        Ok(path)
    }
}

/// A judgement's evidence as text, with the command that reads it.
pub struct EvidenceFile {
    pub text: String,
    /// The words of the `kilter infer` that reads it.
    pub command: Vec<String>,
    /// The same, quoted for a shell.
    pub typed: String,
    pub answers: Vec<(String, f64)>,
    pub cases: usize,
}
