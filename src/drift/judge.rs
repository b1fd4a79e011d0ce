//! Judging a snapshot: peers, then evidence, then each domain's model.

use std::collections::{BTreeMap, BTreeSet};

use rayon::prelude::*;

use super::cases::twin;
use super::devices;
use super::elsewhere::{Comparer, FamilyDifference};
use super::evidence::CaseEvidence;
use super::falls::Falls;
use super::families::Families;
use super::gaps::{self, FEW_PEERS, Skipped, Unjudged};
use super::intent::{Intent, IntentEntry};
use super::keys::Keys;
use super::model::{DriftModel, Reasons};
use super::past::{CasePast, Moves};
use super::report::Report;
use super::rollout::Rollouts;
use super::survey::KeySurvey;
use super::table::{self, Voter};
use super::verdicts::{FEWEST_PEERS, Judged, Listing, ranked};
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
    pub(super) model: DriftModel,
    /// The values that `keys` calls healthy, as intentions that every site has.
    pub(super) healthy: Vec<IntentEntry>,
}

impl Domain {
    fn read(rules: &RuleFiles, name: &str) -> Result<Self, LogicError> {
        let owner = if rules.get(name, "model.mln").is_some() { name } else { CONFIG };
        let keys = rules.get(name, "keys.toml").map(|file| file.first_version()).transpose()?;
        let (keys, model): (Keys, _) = (keys.unwrap_or_default(), DriftModel::read(rules, owner)?);
        let healthy =
            keys.healthy.iter().map(|(key, value)| IntentEntry::healthy(key, value, name));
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
    harmless: Vec<FamilyDifference>,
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

    /// Whether the key changes by itself, or differs on every node.
    pub fn is_never_flagged(&self, key: &str) -> bool {
        self.keys_for(key).never_flag.cover(key)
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
        let families = Families::of(&voters, &self.config.keys);
        let columns = table::columns(&voters, intent.intended_keys(), control)?;
        let falling = Falls::keys(&self.config, columns.iter().map(|column| &**column.key));
        let earlier = history(&falling);
        let falls =
            Falls::find(&self.config, &falling, &voters, &Moves::new(&earlier), writes, intent);
        let survey =
            KeySurvey { voters: &voters, families: &families, intent, peer_keys, falls: &falls };
        control.begin(columns.len());
        let surveyed = columns.par_iter().map(|column| {
            control.advance(1);
            control.check().map(|()| survey.of(column, self.domain_of(column.key)))
        });
        let (mut cases, mut skipped) = (Vec::new(), Vec::from_iter(gaps::unread(&voters)));
        let (mut comparer, mut differences) = (Comparer::new(&families, &voters), Vec::new());
        for found in surveyed.collect::<Result<Vec<_>, _>>()? {
            differences.extend(comparer.differences(&found));
            cases.extend(found.cases);
            skipped.extend(found.skipped);
        }

        let disputed: BTreeSet<&str> = cases.iter().map(|case| &**case.key).collect();
        let twins: Vec<_> = disputed.iter().filter_map(|key| twin(key)).collect();
        let keys = disputed.into_iter().chain(twins.iter().map(String::as_str));
        let history = history(&Vec::from_iter(keys));
        let (moves, oddities) = (Moves::new(&history), survey.oddities(&cases));
        control.begin(cases.len());
        let outcomes = cases.par_iter().map(|case| {
            control.advance(1);
            let past = CasePast::of(case, &moves, &voters, fleet.now);
            self.decide(survey.evidence(case, &past, &oddities), &voters, control)
        });
        let outcomes = outcomes.collect::<Result<Vec<_>, _>>()?;

        let mut report = Report::of(fleet);
        let name = |node: usize| voters[node].node.name.clone();
        for (case, outcome) in cases.iter().zip(outcomes) {
            let nodes = case.sides.iter().flat_map(|side| &side.nodes).copied();
            if outcome.undecided {
                report.undecided.push((case.key.clone(), nodes.map(name).collect()));
            } else if outcome.restless {
                skipped.push(Skipped {
                    key: case.key,
                    why: Unjudged::Restless,
                    nodes: nodes.collect(),
                });
            }
            report.findings.extend(outcome.findings);
            report.accepted.extend(outcome.accepted);
            differences.extend(outcome.harmless);
        }
        differences.retain(|difference| !self.accepts_all(difference, fleet));
        differences.sort_by(|a, b| (b.harm, &a.key).cmp(&(a.harm, &b.key)));
        report.family_differences = differences;
        // The peers' value is no norm where an intended range rules it out.
        for finding in report.findings.iter_mut().filter(|it| !it.asked) {
            let Some(value) = finding.expected.as_ref().and_then(|it| it.parse::<f64>().ok())
            else {
                continue;
            };
            let is_ruled_out = finding.nodes.iter().filter_map(|it| fleet.node(it)).any(|node| {
                let range = intent.ranges_of(node).into_iter().find(|it| it.names(&finding.key));
                range.is_some_and(|it| !it.contains(value))
            });
            if is_ruled_out {
                (finding.kind, finding.expected) =
                    (crate::model::finding::FindingKind::Split, None);
            }
        }
        (report.findings, report.accepted) = (ranked(report.findings), ranked(report.accepted));
        Rollouts::new(&moves, writes, fleet.now)
            .mark(&mut report.findings, |key| self.keys_for(key));
        self.include(&mut report, falls.findings(&self.config, &voters, &families.of), fleet);
        for finding in report.findings.iter_mut().chain(&mut report.accepted) {
            let keys = self.keys_for(&finding.key);
            finding.device = devices::of(finding, keys, fleet);
            let cause = keys.causes.iter().find(|cause| cause.keys.cover(&finding.key));
            finding.cause = cause.map(|cause| cause.text.clone());
        }
        report.tell_stories();

        let few = (0..voters.len()).filter(|&node| families.like(node) < FEWEST_PEERS);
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
        let flagged = |it: &Skipped| !self.keys_for(it.key).never_flag.cover(it.key);
        skipped.into_iter().filter(flagged).map(|Skipped { key, why, mut nodes }| {
            if self.intent.accepted_for(key).next().is_some() {
                nodes.retain(|&node| !self.accepts_any(key, &voters[node]));
            }
            Skipped { key, why, nodes }
        })
    }

    /// Whether the intent file accepts what a node holds, or whatever it may hold.
    fn accepts_any(&self, key: &str, voter: &Voter) -> bool {
        self.accepts_on(key, voter.facts.value(key), voter)
    }

    fn accepts_on(&self, key: &str, value: Option<&Text>, voter: &Voter) -> bool {
        let allows = |entry: &&IntentEntry| entry.allows(value, self.keys_for(key).tolerance(key));
        self.intent.accepted_for(key).filter(allows).any(|entry| entry.covers(voter))
    }

    /// Whether the intent file accepts a value on a node.
    pub fn accepts(&self, key: &str, value: Option<&Text>, node: &NodeName, fleet: &Fleet) -> bool {
        let voter = fleet.node(node).and_then(|node| Voter::of(node));
        voter.is_some_and(|voter| self.accepts_on(key, value, &voter))
    }

    fn accepts_all(&self, difference: &FamilyDifference, fleet: &Fleet) -> bool {
        let FamilyDifference { key, found, nodes, .. } = difference;
        nodes.nodes.iter().all(|node| self.accepts(key, found.as_ref(), node, fleet))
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
        mut evidence: CaseEvidence,
        voters: &[Voter],
        control: &Control,
    ) -> Result<Outcome, LogicError> {
        evidence.case.domain.model.single_out(&mut evidence.cohorts, voters);
        let mut outcome = self.ask(&evidence, voters, control)?;

        // What acceptance hides is what the model would have found without it.
        if evidence.cohorts.iter().any(|cohort| cohort.signs.accepted) {
            evidence.cohorts.iter_mut().for_each(|cohort| cohort.signs.accepted = false);
            let shown: BTreeSet<_> = outcome.findings.iter().flat_map(|f| &f.nodes).collect();
            outcome.accepted = self.ask(&evidence, voters, control)?.findings;
            outcome.accepted.retain_mut(|finding| {
                finding.nodes.retain(|node| !shown.contains(node));
                !finding.nodes.is_empty()
            });
        }
        Ok(outcome)
    }

    /// A family's own evidence decides who is listed, so that no other family can change that.
    fn ask(
        &self,
        own: &CaseEvidence,
        voters: &[Voter],
        control: &Control,
    ) -> Result<Outcome, LogicError> {
        let model = &own.case.domain.model;
        let judge = |evidence, reasons| model.judge(evidence, voters, reasons, self.seed, control);
        let plain = own.for_listing();
        let listing = Listing::of(own, &judge(&plain, Reasons::Skipped)?);
        let evidence = own.clone().with_other_families(listing.is_split);
        let judged = Judged { evidence: &evidence, listing: &listing, voters };
        let findings = match listing.has_findings() {
            true => judged.findings(&judge(&evidence, Reasons::Wanted)?),
            false => Vec::new(),
        };
        Ok(Outcome {
            undecided: findings.is_empty() && listing.is_undecided,
            restless: findings.is_empty() && own.past.restless,
            harmless: judged.harmless(),
            findings,
            accepted: Vec::new(),
        })
    }
}
