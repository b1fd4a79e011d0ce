//! What `kilter infer`, `learn` and `evidence` print with `--json`.

use std::collections::BTreeMap;

use serde::{Serialize, Serializer};

use crate::drift::habits::VerdictKind;
use crate::model::NodeName;
use crate::ops::inference::{Fate, LearnedModel};
use crate::ops::mln::{Cited, Explained};

/// Each atom's probability, and how exact they are.
#[derive(Serialize)]
pub struct MarginalsJson<'a> {
    pub exact: bool,
    pub standard_error: f64,
    pub chains_disagree: bool,
    #[serde(serialize_with = "as_map")]
    pub marginals: &'a [(String, f64)],
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub explanations: Vec<ExplanationJson<'a>>,
}

fn as_map<S: Serializer>(pairs: &[(String, f64)], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(pairs.iter().map(|(atom, p)| (atom, p)))
}

/// The atoms that are true in a most probable world.
#[derive(Serialize)]
pub struct WorldJson<'a> {
    pub exact: bool,
    pub r#true: Vec<&'a str>,
}

/// One atom's log-odds, divided among the rules.
#[derive(Serialize)]
pub struct ExplanationJson<'a> {
    atom: &'a str,
    probability: f64,
    /// Null if infinite.
    log_odds: f64,
    rules: Vec<ShareJson<'a>>,
    rest: f64,
    given: bool,
    forced_by: Vec<RuleJson<'a>>,
}

/// A rule as its file has it.
#[derive(Serialize)]
pub struct RuleJson<'a> {
    source: &'a str,
    formula: &'a str,
    comment: Option<&'a str>,
}

/// One rule's part in an atom's log-odds.
#[derive(Serialize)]
pub struct ShareJson<'a> {
    #[serde(flatten)]
    rule: RuleJson<'a>,
    log_odds: f64,
    groundings: f64,
    ground_rules: Vec<GroundRuleJson<'a>>,
}

/// One grounding's part in a rule's share.
#[derive(Serialize)]
pub struct GroundRuleJson<'a> {
    formula: &'a str,
    count: u64,
    log_odds: f64,
}

impl<'a> From<&'a Cited> for RuleJson<'a> {
    fn from(Cited { source, formula, comment }: &'a Cited) -> Self {
        Self { source, formula, comment: comment.as_deref() }
    }
}

impl<'a> From<&'a Explained> for ExplanationJson<'a> {
    fn from(Explained { atom, explanation, shares, forced_by }: &'a Explained) -> Self {
        let rules =
            explanation.shares.iter().zip(shares).map(|(share, (rule, ground))| ShareJson {
                rule: rule.into(),
                log_odds: share.log_odds,
                groundings: share.groundings,
                ground_rules: ground
                    .iter()
                    .map(|rule| GroundRuleJson {
                        formula: &rule.text,
                        count: rule.count,
                        log_odds: rule.log_odds,
                    })
                    .collect(),
            });
        Self {
            atom,
            probability: explanation.probability,
            log_odds: explanation.log_odds,
            rules: rules.collect(),
            rest: explanation.rest,
            given: explanation.given,
            forced_by: forced_by.iter().map(Into::into).collect(),
        }
    }
}

/// Fitted weights, in the order of their formulas.
#[derive(Serialize)]
pub struct LearnedJson<'a> {
    pub weights: Vec<f64>,
    pub formulas: Vec<&'a str>,
    pub converged: bool,
    pub cases: usize,
    pub log_likelihood: f64,
}

/// What was exported, and the answers that `kilter infer` should repeat.
#[derive(Serialize)]
pub struct EvidenceJson<'a> {
    pub model: &'a str,
    pub cases: usize,
    pub command: &'a [String],
    #[serde(serialize_with = "as_map")]
    pub marginals: &'a [(String, f64)],
}

/// The refitted models, and the files that were saved.
#[derive(Serialize)]
pub struct ProposalsJson<'a> {
    pub models: Vec<ProposalJson<'a>>,
    pub saved: Vec<String>,
}

/// One model's new weights, and the findings that come and go with them.
#[derive(Serialize)]
pub struct ProposalJson<'a> {
    model: &'a str,
    verdicts: &'a BTreeMap<VerdictKind, usize>,
    left_out: usize,
    held_out: HeldOutJson,
    weights: Vec<WeightChangeJson<'a>>,
    comes: Vec<ConclusionJson<'a>>,
    goes: Vec<ConclusionJson<'a>>,
}

#[derive(Serialize)]
struct HeldOutJson {
    true_findings: usize,
    false_findings: usize,
    shipped: VerdictScoreJson,
    refitted: VerdictScoreJson,
}

#[derive(Serialize)]
struct VerdictScoreJson {
    true_listed: usize,
    false_listed: usize,
    log_loss: f64,
}

#[derive(Serialize)]
struct WeightChangeJson<'a> {
    formula: &'a str,
    from: Option<f64>,
    to: Option<f64>,
}

#[derive(Serialize)]
struct ConclusionJson<'a> {
    key: Option<&'a str>,
    nodes: &'a [NodeName],
    summary: &'a str,
}

impl<'a> From<&'a LearnedModel> for ProposalJson<'a> {
    fn from(LearnedModel { trial, refit, rulings, weights, outcomes }: &'a LearnedModel) -> Self {
        let [shipped, refitted] = refit.held_out.map(|it| VerdictScoreJson {
            true_listed: it.true_listed,
            false_listed: it.false_listed,
            log_loss: it.log_loss,
        });
        let [comes, goes] = [Fate::Comes, Fate::Goes].map(|fate| {
            let own = outcomes.iter().filter(|it| it.fate == fate).map(|it| &it.conclusion);
            own.map(|it| ConclusionJson {
                key: it.key.as_deref(),
                nodes: &it.nodes,
                summary: &it.summary,
            })
            .collect()
        });
        let weights = weights.iter().map(|it| WeightChangeJson {
            formula: &it.formula,
            from: it.from,
            to: it.to,
        });
        let (true_findings, false_findings) = (refit.faults, refit.non_faults);
        Self {
            model: &trial.model,
            verdicts: rulings,
            left_out: refit.out_of_reach,
            held_out: HeldOutJson { true_findings, false_findings, shipped, refitted },
            weights: weights.collect(),
            comes,
            goes,
        }
    }
}
