//! Judging a snapshot: peers, then evidence, then each domain's model.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::cases::{Case, Survey, twin};
use super::evidence::Cohort;
use super::falls::Falls;
use super::gaps::{self, FEW_PEERS, Skipped, Unjudged};
use super::intent::{Entry, Intent};
use super::keys::Keys;
use super::model::Model;
use super::past::{Moves, Past};
use super::report::Report;
use super::rollout::Rollouts;
use super::table::{self, Voter};
use super::traits::Traits;
use super::verdicts::{FEWEST_PEERS, Judged, ranked};
use crate::model::change::Written;
use crate::model::facts::FactChange;
use crate::model::finding::Finding;
use crate::model::{Control, Fleet, NodeName, RuleFiles, Text};
use crate::probe::facts::Probes;
use crate::probe::logic::LogicError;

/// Says who is a peer, and judges the keys of domains that have no model of their own.
const CONFIG: &str = "config";

/// The rules by which one folder's keys are judged.
pub struct Domain {
    pub(super) name: String,
    pub(super) keys: Keys,
    pub(super) model: Model,
    /// The values that `keys` calls healthy, as intentions that every site has.
    pub(super) healthy: Vec<Entry>,
}

impl Domain {
    fn read(rules: &RuleFiles, name: &str) -> Result<Self, LogicError> {
        let owner = if rules.get(name, "model.mln").is_some() { name } else { CONFIG };
        let keys = rules.get(name, "keys.toml").map(|file| file.first_version()).transpose()?;
        let (keys, model): (Keys, _) = (keys.unwrap_or_default(), Model::read(rules, owner)?);
        let healthy = keys.healthy.iter().map(|(key, value)| Entry::healthy(key, value, name));
        Ok(Self { name: name.to_owned(), healthy: healthy.collect(), keys, model })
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
    restless: bool,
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

    /// Whether the key says how much hardware a node has.
    pub fn is_amount(&self, key: &str) -> bool {
        self.config.keys.amounts().contains(key)
    }

    /// `history` gives the changes of some keys, oldest first.
    pub fn judge(
        &self,
        fleet: &Fleet,
        mut history: impl FnMut(&[&str]) -> Vec<FactChange>,
        writes: &[Written],
        control: &Control,
    ) -> Result<Report, LogicError> {
        let voters = table::voters(fleet);
        let (peer_keys, intent) = (self.peer_keys(), &self.intent);
        let traits = Traits::of(&voters, peer_keys);
        let columns = table::columns(&voters, intent.intended_keys(), control)?;
        let falling = Falls::keys(&self.config, columns.iter().map(|column| &**column.key));
        let earlier = history(&falling);
        let falls =
            Falls::find((&self.config, &falling), &voters, (&Moves::new(&earlier), writes), intent);
        let survey = Survey { voters: &voters, traits: &traits, intent, peer_keys, falls: &falls };
        control.begin(columns.len());
        let surveyed = columns.par_iter().map(|column| {
            control.advance(1);
            let mut skipped = Vec::new();
            let skip = |why, nodes| skipped.push((column.key, why, nodes));
            let cases =
                control.check().map(|()| survey.cases(column, self.domain_of(column.key), skip));
            cases.map(|cases| (cases, skipped))
        });
        let (mut cases, mut skipped) = (Vec::new(), Vec::from_iter(gaps::unread(&voters)));
        for (more_cases, more_skipped) in surveyed.collect::<Result<Vec<_>, _>>()? {
            cases.extend(more_cases);
            skipped.extend(more_skipped);
        }

        let disputed: BTreeSet<&str> = cases.iter().map(|case| &**case.key).collect();
        let twins: Vec<_> = disputed.iter().filter_map(|key| twin(key)).collect();
        let keys = disputed.into_iter().chain(twins.iter().map(String::as_str));
        let history = history(&Vec::from_iter(keys));
        let (moves, oddities) = (Moves::new(&history), survey.oddities(&cases));
        control.begin(cases.len());
        let outcomes = cases.par_iter().map(|case| {
            control.advance(1);
            let past = Past::of(case, &moves, &voters, fleet.now);
            self.decide(case, survey.cohorts(case, &past, &oddities), &past, &voters, control)
        });
        let outcomes = outcomes.collect::<Result<Vec<_>, _>>()?;

        let mut report = Report::of(fleet);
        let name = |node: usize| voters[node].node.name.clone();
        for (case, outcome) in cases.iter().zip(outcomes) {
            let nodes = case.camps.iter().flat_map(|camp| &camp.nodes).copied();
            if outcome.undecided {
                report.undecided.push((case.key.clone(), nodes.map(name).collect()));
            } else if outcome.restless {
                skipped.push((case.key, Unjudged::Restless, nodes.collect()));
            }
            report.findings.extend(outcome.findings);
            report.accepted.extend(outcome.accepted);
        }
        (report.findings, report.accepted) = (ranked(report.findings), ranked(report.accepted));
        Rollouts::new(&moves, writes, fleet.now)
            .mark(&mut report.findings, |key| self.keys_for(key));
        self.include(&mut report, falls.findings(&self.config, &voters, &traits.family), fleet);
        report.tell_stories();

        let few = (0..voters.len()).filter(|&node| traits.like[node] < FEWEST_PEERS);
        let few = few.filter(|&node| !self.accepts_any(FEW_PEERS, &voters[node]));
        report.few_peers = few.map(name).collect();
        report.barely_read = gaps::barely_read(&voters);
        report.gaps = gaps::gathered(self.worth_naming(skipped, &voters), &voters);
        report.lapsed = intent.lapsed.clone();
        report.warnings.extend(intent.slips(fleet));
        let moot = intent.intended_keys().filter(|key| self.keys_for(key).never_flag.cover(key));
        report.warnings.extend(
            moot.map(|key| format!("{key} is never flagged, so intending it does nothing")),
        );
        Ok(report)
    }

    /// Leaves out what could not have been a finding, whatever its value.
    fn worth_naming<'a>(
        &self,
        skipped: Vec<Skipped<'a>>,
        voters: &[Voter],
    ) -> impl Iterator<Item = Skipped<'a>> {
        let flagged = |(key, ..): &Skipped| !self.keys_for(key).never_flag.cover(key);
        skipped.into_iter().filter(flagged).map(|(key, why, mut nodes)| {
            if self.intent.accepted_for(key).next().is_some() {
                nodes.retain(|&node| !self.accepts_any(key, &voters[node]));
            }
            (key, why, nodes)
        })
    }

    /// Whether the intent file accepts what a node holds, or whatever it may hold.
    fn accepts_any(&self, key: &str, voter: &Voter) -> bool {
        self.accepts_on(key, voter.facts.value(key), voter)
    }

    fn accepts_on(&self, key: &str, value: Option<&Text>, voter: &Voter) -> bool {
        let allows = |entry: &&Entry| entry.allows(value, self.keys_for(key).tolerance(key));
        self.intent.accepted_for(key).filter(allows).any(|entry| entry.covers(voter))
    }

    /// Whether the intent file accepts a value on a node.
    pub fn accepts(&self, key: &str, value: Option<&Text>, node: &NodeName, fleet: &Fleet) -> bool {
        let voter = fleet.node(node).and_then(|node| Voter::of(node));
        voter.is_some_and(|voter| self.accepts_on(key, value, &voter))
    }

    /// Adds findings that were made in another way, but for the nodes on which they are accepted.
    pub fn include(&self, report: &mut Report, findings: Vec<Finding>, fleet: &Fleet) {
        for finding in findings {
            let is_accepted =
                |node: &_| self.accepts(&finding.key, finding.found.as_ref(), node, fleet);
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
        let model = &case.domain.model;
        model.single_out(&mut cohorts, voters);
        let ask = |cohorts: &[Cohort]| {
            let verdict = model.judge((case, cohorts, past), voters, self.seed, control)?;
            let findings = Judged { case, cohorts, past, voters }.findings(&verdict);
            Ok::<_, LogicError>((findings, verdict.split.probability + verdict.likeliest_drift()))
        };
        let (findings, suspicion) = ask(&cohorts)?;
        let undecided = findings.is_empty() && case.size() < FEWEST_PEERS && suspicion > 0.5;
        let restless = findings.is_empty() && past.restless;
        let mut outcome = Outcome { findings, undecided, restless, ..Outcome::default() };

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
