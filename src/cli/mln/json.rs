//! What `kilter infer --json` and `kilter learn --json` print.

use serde::{Serialize, Serializer};

use crate::ops::mln::{Cited, Explained};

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

#[derive(Serialize)]
pub struct WorldJson<'a> {
    pub exact: bool,
    pub r#true: Vec<&'a str>,
}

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

#[derive(Serialize)]
pub struct RuleJson<'a> {
    source: &'a str,
    formula: &'a str,
    comment: Option<&'a str>,
}

#[derive(Serialize)]
pub struct ShareJson<'a> {
    #[serde(flatten)]
    rule: RuleJson<'a>,
    log_odds: f64,
    groundings: f64,
    ground_rules: Vec<GroundRuleJson<'a>>,
}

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

#[derive(Serialize)]
pub struct LearnedJson<'a> {
    pub weights: Vec<f64>,
    pub formulas: Vec<&'a str>,
    pub converged: bool,
    pub cases: usize,
    pub log_likelihood: f64,
}
