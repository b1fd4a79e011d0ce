//! Trying a model with other weights or supposed facts, exporting its evidence, and keeping it.
//!
//! A trial runs the domain's own judgement on one snapshot. Its results go to the caller alone, so
//! it never opens, clears or tells of a problem.

mod compare;
mod learn;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};

use crate::cluster::Cluster;
use crate::drift::Report;
use crate::drift::habits::Hearing;
use crate::model::diagnostic::did_you_mean;
use crate::model::file::private_folder;
use crate::model::finding::Reason;
use crate::model::rules::{Inference, Inquiry, Reply, Supposition, Transcript};
use crate::model::text::{count, some_of};
use crate::model::{Control, Fleet, Node, NodeName, RuleFiles, Text, TextFile};
use crate::ops;
use crate::ops::rewrite::rewrite;
use crate::probe::logic::{self, Export};
use crate::thermal;
pub use compare::{Fate, Outcome, compare, tally};
pub use learn::{Proposal, learn};

pub const DRIFT_MODEL: &str = "config/model.mln";

/// Whose judgement a model serves.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    Drift,
    Speed,
    Heat,
    Fitness,
    Health,
}

impl Purpose {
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
        let decides = match Purpose::of(name)? {
            Purpose::Drift => "which differences are drift",
            Purpose::Speed => "which nodes are slow",
            Purpose::Heat => "why a node is hot",
            Purpose::Fitness => "which nodes are too hot for new jobs",
            Purpose::Health => "which readings are faults",
        };
        Some((name, decides))
    });
    models.collect()
}

/// A finding, an incident or a fault.
#[derive(Clone, Debug)]
pub struct Conclusion {
    /// The same for the same conclusion on other nodes.
    pub identity: String,
    /// The key or the reading, if it is about one.
    pub key: Option<Text>,
    /// Without the nodes.
    pub summary: String,
    pub nodes: Vec<NodeName>,
    pub probability: f64,
    pub because: Vec<Reason>,
}

#[derive(Debug)]
pub struct Judgement {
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
    purpose: Purpose,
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
        let found = known.find_map(|(model, file)| Some((model, file, Purpose::of(model)?)));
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
            Purpose::Drift | Purpose::Speed => drop(ops::drift::find(cluster, control).await?),
            Purpose::Heat | Purpose::Fitness => drop(ops::heat::find(cluster, control).await?),
            Purpose::Health => drop(ops::health::find(cluster, control).await?),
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
    ) -> Result<Judgement> {
        let inquiry = Arc::new(Inquiry::supposing(supposed.to_vec()));
        let mut rules = RuleFiles::clone(&self.rules).with_inquiry(inquiry.clone());
        rules.insert(&self.model, file.clone());
        let (rules, fleet) = (Arc::new(rules), self.fleet.clone());
        let (mut conclusions, unjudged) = match self.purpose {
            Purpose::Drift | Purpose::Speed => {
                let report = ops::drift::report_with(cluster, rules, fleet, control).await?;
                (self.findings(&report), report.unjudged().len())
            }
            Purpose::Heat | Purpose::Fitness => {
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
            Purpose::Health => {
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
            Purpose::Fitness => conclusions = unfit(&transcript, |node| cluster.is_chosen(node)),
            Purpose::Heat | Purpose::Health => {
                conclusions.iter_mut().for_each(|it| add_priors(it, &transcript))
            }
            _ => {}
        }
        Ok(Judgement { conclusions, unjudged, transcript })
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
        judgement: &Judgement,
        paths: [&str; 2],
    ) -> Result<EvidenceFile> {
        let transcript = &judgement.transcript;
        let inferences: Vec<_> = match self.purpose {
            Purpose::Drift => {
                Hearing::all(transcript).iter().filter_map(Hearing::fullest).collect()
            }
            _ => transcript.inferences.iter().collect(),
        };
        let given = transcript.given.get(&self.model).cloned().unwrap_or_default();
        let Export { atoms, options, answers } = logic::export(file, &given, &inferences)?;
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

pub struct EvidenceFile {
    pub text: String,
    /// The words of the `kilter infer` that reads it.
    pub command: Vec<String>,
    /// The same, quoted for a shell.
    pub typed: String,
    pub answers: Vec<(String, f64)>,
    pub cases: usize,
}

/// The nodes that are to get no jobs, by the rule that speaks most against them.
fn unfit(transcript: &Transcript, is_chosen: impl Fn(&NodeName) -> bool) -> Vec<Conclusion> {
    let mut by_reason = BTreeMap::<&str, Conclusion>::new();
    let replies = transcript.inferences.iter().flat_map(|it| &it.answers);
    for reply in replies.filter(|it| it.probability < 0.5) {
        let node = reply.claim.arguments.first().and_then(|it| it.parse().ok());
        let Some(node) = node.filter(&is_chosen) else { continue };
        let against = reply.because.iter().find(|it| it.weight < 0.0);
        let why = against.map_or("A hard rule bars it", |it| &it.text);
        let conclusion = by_reason.entry(why).or_insert_with(|| Conclusion {
            identity: "unfit".to_owned(),
            key: None,
            summary: format!("gets no jobs: {why}"),
            nodes: Vec::new(),
            probability: 1.0 - reply.probability,
            because: reply
                .because
                .iter()
                .map(|it| Reason { weight: -it.weight, ..it.clone() })
                .collect(),
        });
        conclusion.nodes.push(node);
    }
    by_reason.into_values().collect()
}

/// The model's likeliest explained answer on one of a conclusion's nodes.
pub fn reply_on<'a>(
    transcript: &'a Transcript,
    conclusion: &Conclusion,
) -> Option<(&'a Inference, &'a Reply)> {
    let is_about = |reply: &Reply| {
        let arguments = &reply.claim.arguments;
        conclusion.key.as_ref().is_none_or(|key| arguments.contains(key))
            && arguments
                .first()
                .is_some_and(|first| conclusion.nodes.iter().any(|it| **it == **first))
    };
    let replies =
        transcript.inferences.iter().flat_map(|it| it.answers.iter().map(move |reply| (it, reply)));
    replies.filter(|it| is_about(it.1)).max_by(|(_, a), (_, b)| {
        b.because
            .is_empty()
            .cmp(&a.because.is_empty())
            .then(a.probability.total_cmp(&b.probability))
    })
}

/// An incident's or a fault's own reasons leave out the rules that hold of every node.
fn add_priors(conclusion: &mut Conclusion, transcript: &Transcript) {
    let Some((inference, own)) = reply_on(transcript, conclusion) else { return };
    // Of nodes with the same signs, only one may have been explained.
    let explains = |reply: &&Reply| {
        let has = |it: &Reason| {
            reply.because.iter().any(|own| (&own.source, own.weight) == (&it.source, it.weight))
        };
        let is_alike = (reply.probability - conclusion.probability).abs() < 1e-9;
        is_alike && !reply.because.is_empty() && conclusion.because.iter().all(has)
    };
    let reply = Some(own)
        .filter(|it| !it.because.is_empty())
        .or_else(|| inference.answers.iter().find(explains));
    if let Some(reply) = reply {
        conclusion.because = reply.because.clone();
    }
}
