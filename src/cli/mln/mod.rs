//! `kilter infer`, `learn` and `evidence`.

mod json;
mod site;

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;

use super::{Context, Status, output};
use crate::mln::Query;
use crate::model::text::count;
use crate::ops::mln::{self, Explained, Goal, InferenceFiles, Inferred};
use json::{LearnedJson, MarginalsJson, WorldJson};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Infer probabilities, or the most probable world, from a Markov Logic model
    #[command(
        after_help = "Examples:\n  kilter infer model.mln -e facts.db -q Drifted --open Norm\n  \
        kilter infer model.mln -e facts.db -q Drifted,Norm --map\n  \
        kilter infer model.mln -e facts.db -q Drifted,Norm --explain 'Drifted(N4)'"
    )]
    Infer(Infer),
    /// Fit a Markov Logic model's weights to a training database, or the site's to its verdicts
    #[command(
        after_help = "Examples:\n  kilter learn model.mln -e train.db -q Drifted -o learned.mln\n  \
        kilter learn --verdicts -i hosts.toml"
    )]
    Learn(Learn),
    /// Write what Kilter tells a model of the fleet, as a file for `kilter infer`
    #[command(after_help = "Examples:\n  kilter evidence --demo -o fleet.db -m drift.mln\n  \
        kilter evidence heat --demo -o heat.db -m heat.mln")]
    Evidence(site::EvidenceArguments),
}

#[derive(clap::Args)]
struct Files {
    /// Declarations and formulas, in Alchemy's syntax
    #[arg(required = true)]
    model: Option<PathBuf>,
    /// Ground atoms, one a line; may be repeated
    #[arg(short, long, value_name = "DB")]
    evidence: Vec<PathBuf>,
    /// Refuse a model that needs more groundings
    #[arg(long, value_name = "N", default_value_t = Query::default().max_groundings)]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=Query::MOST_GROUNDINGS))]
    max_groundings: u64,
}

#[derive(clap::Args)]
pub struct Infer {
    #[command(flatten)]
    files: Files,
    /// Predicates to infer; their unlisted atoms are unknown, and those of others false
    #[arg(short, long, value_name = "P,Q", required = true)]
    query: Vec<String>,
    /// Predicates whose unlisted atoms are unknown too, but not printed
    #[arg(long, value_name = "P,Q")]
    open: Vec<String>,
    /// Print the true atoms of the most probable world
    #[arg(long)]
    map: bool,
    /// List the rules for and against an atom; may be repeated
    #[arg(long, value_name = "ATOM", conflicts_with = "map")]
    explain: Vec<String>,
    /// Ground rules to list under each rule of an explanation
    #[arg(long, value_name = "N", default_value_t = 5, requires = "explain")]
    top: usize,
    /// Let a `!` block that is left no value have no true atom
    #[arg(long)]
    vacant_blocks: bool,
    /// Sample or search where exact tables would need more cells (8 bytes each)
    #[arg(long, value_name = "N", default_value_t = Query::default().max_cells)]
    #[arg(value_parser = clap::value_parser!(u64).range(..=1 << 31))]
    max_cells: u64,
    /// Most sweeps for each chain or search [default: by the model's size]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    sweeps: Option<u32>,
}

#[derive(clap::Args)]
#[command(mut_arg("model", |model| model.required(false).required_unless_present("verdicts")))]
pub struct Learn {
    #[command(flatten)]
    files: Files,
    /// Predicates to predict from the rest [default: all]
    #[arg(short, long, value_name = "P,Q")]
    query: Vec<String>,
    /// Where to write the model with its weights
    #[arg(short, long, value_name = "FILE", required_unless_present = "verdicts")]
    output: Option<PathBuf>,
    /// Standard deviation of the prior around each written weight, or zero
    #[arg(long, value_name = "S", default_value_t = 10.0)]
    prior_stddev: f64,
    /// Refit the drift model to what was accepted, intended, fixed and undone here, and save it
    #[arg(long, conflicts_with_all = ["model", "evidence", "query", "output", "prior_stddev", "max_groundings"])]
    verdicts: bool,
    /// Only show what would change
    #[arg(long, conflicts_with = "model")]
    dry_run: bool,
}

impl Command {
    pub async fn run(self, cx: &Context) -> Result<Status> {
        match self {
            Self::Infer(infer) => infer.run(cx).await?,
            Self::Learn(learn) if learn.verdicts => site::learn(cx, learn.dry_run).await?,
            Self::Learn(learn) => learn.run(cx).await?,
            Self::Evidence(evidence) => evidence.run(cx).await?,
        }
        Ok(Status::Well)
    }
}

impl Files {
    fn problem(self, query: Vec<String>, open: Vec<String>, settings: Query) -> InferenceFiles {
        let settings = Query { max_groundings: self.max_groundings, ..settings };
        let warn = |warning| output::note(format!("warning: {warning}"));
        InferenceFiles {
            model: self.model.unwrap_or_default(),
            evidence: self.evidence,
            query,
            open,
            settings,
            warn,
        }
    }
}

impl Infer {
    async fn run(self, cx: &Context) -> Result<()> {
        let settings = Query {
            seed: cx.global.seed(),
            vacant_blocks: self.vacant_blocks,
            max_cells: self.max_cells,
            max_sweeps: self.sweeps.map(|sweeps| sweeps as usize),
            ..Query::default()
        };
        let problem = self.files.problem(self.query, self.open, settings);
        let goal = match self.map {
            true => Goal::MostProbable,
            false if self.explain.is_empty() => Goal::Marginals,
            false => Goal::Explain(self.explain, self.top),
        };
        let answer = cx
            .waiting("inferring", async |control| mln::infer(problem, goal, control).await)
            .await?;
        let Inferred { exact, error, chains_disagree, ref atoms, ref explained } = answer;
        let names = || atoms.iter().map(|(atom, _)| atom.as_str());
        match (cx.global.json, self.map) {
            (true, true) => output::json(&WorldJson { exact, r#true: names().collect() }),
            (true, false) => output::json(&MarginalsJson {
                exact,
                standard_error: error,
                chains_disagree,
                marginals: atoms,
                explanations: explained.iter().map(Into::into).collect(),
            }),
            // With the verdict as a comment, this is an evidence file.
            (false, true) => {
                let verdict = if exact {
                    "// exact"
                } else {
                    "// not exact: the best world that search found"
                };
                output::print(names().chain([verdict]).collect::<Vec<_>>().join("\n"))
            }
            (false, false) => {
                if explained.is_empty() {
                    let rows = atoms.iter().map(|(atom, p)| [probability(*p, exact), atom.clone()]);
                    output::table(["PROBABILITY", "ATOM"], rows)?;
                }
                explained.iter().try_for_each(|one| output::print(explanation(one, exact)?))?;
                match exact {
                    true => output::print("exact"),
                    false => output::print(format!(
                        "not exact: sampled, with standard errors up to {error:.4}"
                    )),
                }
            }
        }
    }
}

/// No more digits than are known, and never 0 for what is merely rare.
fn probability(p: f64, exact: bool) -> String {
    match exact {
        true if p > 0.0 && p < 1e-4 => format!("{p:.2e}"),
        true => format!("{p:.6}"),
        false => format!("{p:.3}"),
    }
}

fn explanation(explained: &Explained, exact: bool) -> Result<String> {
    let Explained { atom, explanation, shares, forced_by } = explained;
    let mut text = format!("{atom}  probability {}", probability(explanation.probability, exact));
    match explanation.log_odds {
        odds if odds.is_finite() => writeln!(text, ", log-odds {odds:+.3}")?,
        _ if explanation.given => writeln!(text, ", settled by the evidence")?,
        _ => writeln!(text, ", settled by hard rules")?,
    }
    for rule in forced_by {
        writeln!(text, "  {}  {}.", rule.source, rule.formula)?;
    }
    for (mut side, sign) in [("for", 1.0), ("against", -1.0)] {
        for (share, (rule, ground)) in
            explanation.shares.iter().zip(shares).filter(|(s, _)| sign * s.log_odds > 0.0)
        {
            writeln!(text, "{side:7} {:+10.3}  {}  {}", share.log_odds, rule.source, rule.formula)?;
            for one in ground {
                let alike = if one.count > 1 {
                    format!("  and {} alike", one.count - 1)
                } else {
                    String::new()
                };
                writeln!(text, "{:12} {:+10.3}  {}{alike}", "", one.log_odds, one.text)?;
            }
            let others = share.log_odds - ground.iter().map(|one| one.log_odds).sum::<f64>();
            if !ground.is_empty() && others.abs() >= 5e-4 {
                writeln!(text, "{:12} {others:+10.3}  its other ground rules", "")?;
            }
            side = "";
        }
    }
    if explanation.rest.abs() >= 5e-4 {
        let more = if explanation.rest > 0.0 { "true than false" } else { "false than true" };
        writeln!(text, "{:7} {:+10.3}  more ways for it to be {more}", "rest", explanation.rest)?;
    }
    Ok(text + "\n")
}

impl Learn {
    async fn run(self, cx: &Context) -> Result<()> {
        let problem = self.files.problem(self.query, Vec::new(), Query::default());
        let path = self.output.unwrap_or_default();
        let work =
            async |control: &_| mln::learn(problem, self.prior_stddev, path.clone(), control).await;
        let learned = cx.waiting("learning", work).await?;
        let formulas = learned.formulas.iter();
        if cx.global.json {
            return output::json(&LearnedJson {
                weights: formulas.clone().map(|formula| formula.weight).collect(),
                formulas: formulas.map(|formula| formula.text.as_str()).collect(),
                converged: learned.converged,
                cases: learned.cases,
                log_likelihood: learned.log_likelihood,
            });
        }
        output::table(
            ["WEIGHT", "FORMULA"],
            formulas.map(|f| [format!("{:+.4}", f.weight), f.text.clone()]),
        )?;
        output::print(format!(
            "wrote {}; mean log pseudo-likelihood {:.4} over {}",
            path.display(),
            learned.log_likelihood,
            count(learned.cases, "case")
        ))
    }
}
