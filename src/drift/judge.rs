//! Judging a snapshot: peers, then evidence, then each domain's model.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::cases::{Case, Survey};
use super::evidence::Cohort;
use super::intent::Intent;
use super::keys::Keys;
use super::model::Model;
use super::past::Past;
use super::report::Report;
use super::table::{self, Voter};
use super::traits::Traits;
use super::verdicts::{FEWEST_PEERS, Judged, ranked};
use crate::model::facts::FactChange;
use crate::model::finding::Finding;
use crate::model::{Control, Fleet, NodeName, RuleFiles, TextFile};
use crate::probe::facts::Probes;
use crate::probe::logic::LogicError;

/// Says who is a peer, and judges the keys of domains that have no model of their own.
const CONFIG: &str = "config";

/// The rules by which one folder's keys are judged.
pub struct Domain {
    pub(super) name: String,
    pub(super) keys: Keys,
    pub(super) model: Model,
}

impl Domain {
    fn read(rules: &RuleFiles, name: &str) -> Result<Self, LogicError> {
        let empty = TextFile::new(format!("rules/{name}/model.mln"), "");
        let model = rules.get(name, "model.mln").or(rules.get(CONFIG, "model.mln"));
        let keys = rules.get(name, "keys.toml").map(|file| file.first_version()).transpose()?;
        let model = Model::read(model.unwrap_or(&empty))?;
        Ok(Self { name: name.to_owned(), keys: keys.unwrap_or_default(), model })
    }
}

/// Finds what is wrong with a domain's `model.mln` and `keys.toml`. It may lack either.
/// The heat domain has two models of its own besides.
pub fn check_domain(rules: &RuleFiles, domain: &str) -> Result<(), LogicError> {
    if domain == "heat" {
        crate::thermal::Rules::read(rules)?;
    }
    Domain::read(rules, domain).map(drop)
}

/// All that judging needs besides the nodes.
pub struct Judge {
    config: Domain,
    others: BTreeMap<String, Domain>,
    probes: std::sync::Arc<Probes>,
    intent: Intent,
    seed: u64,
}

/// What one case came to.
#[derive(Default)]
struct Outcome {
    findings: Vec<Finding>,
    accepted: Vec<Finding>,
    undecided: bool,
}

impl Judge {
    pub fn new(
        rules: &RuleFiles,
        probes: std::sync::Arc<Probes>,
        intent: Intent,
        seed: u64,
    ) -> Result<Self, LogicError> {
        let others = rules.domains().into_iter().filter(|&name| name != CONFIG);
        let others = others.map(|name| Ok((name.to_owned(), Domain::read(rules, name)?)));
        let others = others.collect::<Result<_, LogicError>>()?;
        Ok(Self { config: Domain::read(rules, CONFIG)?, others, probes, intent, seed })
    }

    fn domain_of(&self, key: &str) -> &Domain {
        self.others.get(self.probes.domain_of(key)).unwrap_or(&self.config)
    }

    pub(super) fn keys_for(&self, key: &str) -> &Keys {
        &self.domain_of(key).keys
    }

    pub fn peer_keys(&self) -> &super::keys::PeerKeys {
        &self.config.keys.peers
    }

    /// `history` gives the changes of the keys that are in dispute, oldest first.
    pub fn judge(
        &self,
        fleet: &Fleet,
        history: impl FnOnce(&[&str]) -> Vec<FactChange>,
        control: &Control,
    ) -> Result<Report, LogicError> {
        let voters = table::voters(fleet);
        let (peer_keys, intent) = (self.peer_keys(), &self.intent);
        let traits = Traits::of(&voters, peer_keys);
        let survey = Survey { voters: &voters, traits: &traits, intent, peer_keys };
        let columns = table::columns(&voters, intent.intended_keys(), control)?;
        control.begin(columns.len());
        let cases = columns.par_iter().map(|column| {
            control.advance(1);
            control.check().map(|()| survey.cases(column, self.domain_of(column.key)))
        });
        let cases: Vec<_> = cases.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().collect();

        let disputed: BTreeSet<&str> = cases.iter().map(|case| &**case.key).collect();
        let history = history(&disputed.into_iter().collect::<Vec<_>>());
        let mut moves = BTreeMap::<&str, Vec<&FactChange>>::new();
        history.iter().for_each(|step| moves.entry(&step.key).or_default().push(step));
        let oddities = survey.oddities(&cases);

        control.begin(cases.len());
        let outcomes = cases.par_iter().map(|case| {
            control.advance(1);
            let moves = moves.get(&**case.key).map_or(&[][..], Vec::as_slice);
            let past = Past::of(case, moves, &voters, fleet.now);
            self.decide(case, survey.cohorts(case, &past, &oddities), &past, &voters, control)
        });
        let outcomes = outcomes.collect::<Result<Vec<_>, _>>()?;

        let mut report = Report::of(fleet);
        report.lapsed = intent.lapsed.clone();
        report.warnings.extend(intent.slips(fleet));
        let moot = intent.intended_keys().filter(|key| self.keys_for(key).never_flag.cover(key));
        report.warnings.extend(
            moot.map(|key| format!("{key} is never flagged, so intending it does nothing")),
        );
        let name = |node: usize| voters[node].node.name.clone();
        let few = (0..voters.len()).filter(|&node| traits.like[node] < FEWEST_PEERS);
        report.few_peers = few.map(name).collect();
        for (case, outcome) in cases.iter().zip(outcomes) {
            if outcome.undecided {
                let nodes = case.camps.iter().flat_map(|camp| &camp.nodes).map(|&node| name(node));
                report.undecided.push((case.key.clone(), nodes.collect()));
            }
            report.findings.extend(outcome.findings);
            report.accepted.extend(outcome.accepted);
        }
        (report.findings, report.accepted) = (ranked(report.findings), ranked(report.accepted));
        report.tell_stories();
        Ok(report)
    }

    /// Adds findings that another model made, but for the nodes on which they are accepted.
    pub fn include(&self, report: &mut Report, findings: Vec<Finding>, fleet: &Fleet) {
        for finding in findings {
            let is_accepted = |name: &NodeName| {
                let voter =
                    fleet.node(name).and_then(|node| Some(Voter { node, facts: node.facts()? }));
                voter.is_some_and(|it| {
                    self.intent.accepted_for(&finding.key).any(|entry| entry.covers(&it))
                })
            };
            let (accepted, open): (Vec<_>, _) =
                finding.nodes.iter().cloned().partition(is_accepted);
            for (nodes, list) in [(accepted, &mut report.accepted), (open, &mut report.findings)] {
                if !nodes.is_empty() {
                    list.push(Finding { nodes, ..finding.clone() });
                    *list = ranked(std::mem::take(list));
                }
            }
        }
    }

    fn decide(
        &self,
        case: &Case,
        mut cohorts: Vec<Cohort>,
        past: &Past,
        voters: &[Voter],
        control: &Control,
    ) -> Result<Outcome, LogicError> {
        let ask = |cohorts: &[Cohort]| {
            let verdict = case.domain.model.judge((case, cohorts, past), self.seed, control)?;
            let findings = Judged { case, cohorts, past, voters }.findings(&verdict);
            Ok::<_, LogicError>((findings, verdict.split.probability + verdict.likeliest_drift()))
        };
        let (findings, suspicion) = ask(&cohorts)?;
        let undecided = findings.is_empty() && case.size() < FEWEST_PEERS && suspicion > 0.5;
        let mut outcome = Outcome { findings, undecided, ..Outcome::default() };

        // What acceptance hides is what the model would have found without it.
        if cohorts.iter().any(|cohort| cohort.signs.accepted) {
            cohorts.iter_mut().for_each(|cohort| cohort.signs.accepted = false);
            let shown: BTreeSet<_> = outcome.findings.iter().flat_map(|f| &f.nodes).collect();
            outcome.accepted = ask(&cohorts)?.0;
            outcome.accepted.retain_mut(|finding| {
                finding.nodes.retain(|node| !shown.contains(node));
                !finding.nodes.is_empty()
            });
        }
        Ok(outcome)
    }
}
