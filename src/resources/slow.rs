//! Nodes that are slower than their like peers. Kilter states the evidence; `slow.mln` judges.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::{DOMAIN, figure};
use crate::model::finding::{Finding, FindingKind, Harm, Side};
use crate::model::{Control, Node, NodeName, RuleFiles, median};
use crate::probe::logic::{LogicError, Model, Premises, Vocabulary};

/// Nodes that agree in these should be equally fast.
const LIKENESS: [&str; 3] = ["hw/product", "hw/cpu_model", "hw/cpus"];
const FEWEST_PEERS: usize = 4;
/// A node is behind when it is short by this share, and by this many of its peers' deviations.
const BEHIND: (f64, f64) = (0.1, 4.0);
const FAR_BEHIND: f64 = 0.25;
/// Makes a median absolute deviation comparable with a standard one.
const NORMAL_SCALE: f64 = 1.4826;
const VOCABULARY: Vocabulary = Vocabulary {
    given: &[("Behind", 2), ("FarBehind", 2), ("Again", 2), ("Contended", 2)],
    added: &[],
    answer: "Slow(node, metric)",
    also_asked: &[],
    manual: "docs/resources.md",
};

/// One benchmark result of one node.
#[derive(Clone, Copy, Debug)]
pub struct Measurement {
    pub time: Timestamp,
    pub value: f64,
    /// Nothing else ran on the node.
    pub alone: bool,
}

/// The model that weighs signs of slowness.
pub struct SlowJudge {
    model: Model,
}

impl SlowJudge {
    pub fn read(rules: &RuleFiles) -> Result<Self, LogicError> {
        Ok(Self { model: Model::read(rules, DOMAIN, "slow.mln", &VOCABULARY)? })
    }

    /// `measured` has each node's measurements of one metric, oldest first.
    pub fn judge(
        &self,
        (metric, unit): (&str, &str),
        measured: &[(&Node, Vec<Measurement>)],
        seed: u64,
    ) -> Result<Vec<Finding>, LogicError> {
        let mut kinds = BTreeMap::<_, Vec<_>>::new();
        for (node, past) in measured.iter().filter(|(_, past)| !past.is_empty()) {
            let kind = LIKENESS.map(|key| node.facts().and_then(|facts| facts.value(key)));
            if let Some(name) = kind[0].or(kind[1]) {
                kinds.entry((name, kind)).or_default().push((&node.name, &past[..]));
            }
        }
        let mut findings = Vec::new();
        for ((kind, _), peers) in kinds {
            findings.extend(self.among(&peers, (metric, unit), kind, seed)?);
        }
        Ok(findings)
    }

    fn among(
        &self,
        peers: &[(&NodeName, &[Measurement])],
        (metric, unit): (&str, &str),
        kind: &str,
        seed: u64,
    ) -> Result<Option<Finding>, LogicError> {
        let fair = peers.iter().filter_map(|(_, past)| past.iter().rfind(|it| it.alone));
        let mut fair: Vec<_> = fair.map(|it| it.value).collect();
        // Nodes that are clearly behind a fifth of their like set no measure, however many they are.
        fair.sort_by(|a, b| b.total_cmp(a));
        let mut ends = FEWEST_PEERS.max(fair.len() / 5)..fair.len();
        if let Some(end) = ends.find(|&at| fair[at] < (1.0 - BEHIND.0) * fair[at - 1]) {
            fair.truncate(end);
        }
        let Some(usual) = median(fair.iter().copied()).filter(|_| fair.len() >= FEWEST_PEERS)
        else {
            return Ok(None);
        };
        let deviations = fair.iter().map(|value| (value - usual).abs());
        let deviation = NORMAL_SCALE * median(deviations).unwrap_or(0.0);
        let behind =
            |it: &Measurement| usual - it.value > (BEHIND.0 * usual).max(BEHIND.1 * deviation);
        // A measurement under load says little, so it does not hide a fair one before it.
        let telling =
            |past: &[Measurement]| past.iter().rposition(|it| it.alone).unwrap_or(past.len() - 1);

        let mut premises = Premises::default();
        let (mut suspects, mut well) = (Vec::new(), Vec::new());
        for &(node, past) in peers {
            let (latest, earlier) = (past[telling(past)], &past[..telling(past)]);
            if !behind(&latest) {
                well.push(node.clone());
                continue;
            }
            let streak = earlier.iter().rev().filter(|it| it.alone).take_while(|it| behind(it));
            let since = streak.last().map(|it| it.time);
            let far = latest.value < (1.0 - FAR_BEHIND) * usual;
            let atom = [&**node, metric];
            let signs = [true, far, since.is_some(), !latest.alone];
            for (&(sign, _), holds) in VOCABULARY.given.iter().zip(signs) {
                if holds { premises.state(sign, &atom) } else { premises.deny(sign, &atom) }
            }
            suspects.push((node, atom, latest.value, since.unwrap_or(latest.time)));
        }
        if suspects.is_empty() {
            return Ok(None);
        }
        let worst = self.model.infer(&premises, seed, &Control::default(), |beliefs| {
            suspects.retain(|(_, atom, ..)| beliefs.probability("Slow", atom) > 0.5);
            let &(node, atom, value, _) = suspects.iter().min_by(|a, b| a.2.total_cmp(&b.2))?;
            Some((node, value, beliefs.probability("Slow", &atom), beliefs.reasons("Slow", &atom)))
        })?;
        let Some((worst, value, probability, because)) = worst else { return Ok(None) };
        let nodes: Vec<_> = suspects.iter().map(|(node, ..)| (*node).clone()).collect();
        let (found, expected) = (Some("slow".into()), Some("usual".into()));
        let side =
            |value: &Option<_>, nodes| Side { value: value.clone(), nodes, changed_last: false };
        Ok(Some(Finding {
            kind: FindingKind::Drift,
            domain: DOMAIN.to_owned(),
            key: format!("{DOMAIN}/{metric}").into(),
            probability,
            harm: Harm::Medium,
            peers: format!(
                "{kind}, which deliver {} {unit} to {worst}'s {} ({:.0}% less)",
                figure(usual),
                figure(value),
                100.0 * (1.0 - value / usual)
            ),
            sides: vec![side(&expected, well), side(&found, nodes.clone())],
            since: suspects.iter().map(|(.., since)| *since).min(),
            because,
            nodes,
            found,
            expected,
            ..Finding::default()
        }))
    }
}
