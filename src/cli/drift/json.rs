//! What `kilter drift --json` prints.

use crate::drift::{BRIEF, FamilyDifference, Report};
use crate::model::finding::{Finding, RolloutSign, VersionStanding};
use crate::model::nodeset::fold;
use crate::model::{NodeName, Text};
use jiff::Timestamp;
use serde::Serialize;
use std::collections::BTreeSet;

/// The findings, with what could not be judged.
#[derive(Serialize)]
pub struct Document<'a> {
    time: Timestamp,
    findings: Vec<Row<'a>>,
    accepted: Vec<Row<'a>>,
    family_differences: Vec<BetweenFamilies<'a>>,
    devices: Vec<Devices<'a>>,
    stories: Vec<Story<'a>>,
    polled: &'a [NodeName],
    judged: usize,
    unreachable: Vec<Unreachable<'a>>,
    few_peers: &'a [NodeName],
    undecided: BTreeSet<&'a Text>,
    unjudged: BTreeSet<&'a NodeName>,
    unjudged_keys: Vec<Gap<'a>>,
    notes: Vec<String>,
}

#[derive(Serialize)]
struct BetweenFamilies<'a> {
    key: &'a str,
    nodeset: &'a str,
    found: &'a Option<Text>,
    others: &'a str,
    usual: &'a Option<Text>,
    version: Option<&'static str>,
    harm: &'static str,
}

/// Findings that the table shows as one row.
#[derive(Serialize)]
struct Devices<'a> {
    summary: String,
    nodes: &'a [NodeName],
    keys: Vec<&'a Text>,
}

#[derive(Serialize)]
struct Gap<'a> {
    keys: &'a [Text],
    nodeset: String,
    why: String,
}

#[derive(Serialize)]
struct UnderWay<'a> {
    to: &'a Option<Text>,
    sign: &'static str,
    text: String,
}

#[derive(Serialize)]
struct Row<'a> {
    kind: &'static str,
    domain: &'a str,
    key: &'a str,
    nodes: &'a [NodeName],
    found: &'a Option<Text>,
    expected: &'a Option<Text>,
    version: Option<&'static str>,
    probability: f64,
    calibrated: bool,
    harm: &'static str,
    peers: &'a str,
    family: &'a str,
    sides: Vec<Side<'a>>,
    since: Option<Timestamp>,
    after: Option<Timestamp>,
    fell: bool,
    under_way: Option<UnderWay<'a>>,
    because: Vec<Reason<'a>>,
    evidence: &'a [&'static str],
}

#[derive(Serialize)]
struct Side<'a> {
    value: &'a Option<Text>,
    count: usize,
    /// Folded, and only in a split: a norm's holders would repeat the fleet in every finding.
    #[serde(skip_serializing_if = "Option::is_none")]
    nodeset: Option<String>,
    changed_last: bool,
}

#[derive(Serialize)]
struct Reason<'a> {
    source: &'a str,
    weight: f64,
    text: &'a str,
}

#[derive(Serialize)]
struct Story<'a> {
    nodes: &'a [NodeName],
    keys: &'a [Text],
    advice: &'a str,
}

#[derive(Serialize)]
struct Unreachable<'a> {
    node: &'a NodeName,
    error: &'a str,
}

impl<'a> Row<'a> {
    fn of(finding: &'a Finding) -> Self {
        let sides = finding.sides.iter().map(|side| Side {
            value: &side.value,
            count: side.nodes.len(),
            nodeset: finding.is_split().then(|| fold(&side.nodes)),
            changed_last: side.changed_last,
        });
        let because = finding.because.iter();
        Self {
            kind: finding.kind.name(),
            domain: &finding.domain,
            key: &finding.key,
            nodes: &finding.nodes,
            found: &finding.found,
            expected: &finding.expected,
            version: finding.standing.map(VersionStanding::name),
            probability: finding.probability,
            calibrated: finding.has_probability(),
            harm: finding.harm.name(),
            peers: &finding.peers,
            family: &finding.family,
            evidence: &finding.evidence,
            sides: sides.collect(),
            since: finding.since,
            after: finding.after,
            fell: finding.fell,
            under_way: finding.under_way.as_ref().map(|it| UnderWay {
                to: &it.to,
                sign: match it.sign {
                    RolloutSign::Run(_) => "run",
                    RolloutSign::Moved(_) => "moved",
                    RolloutSign::HigherVersion => "version",
                },
                text: it.text(),
            }),
            because: because
                .map(|r| Reason { source: &r.source, weight: r.weight, text: &r.text })
                .collect(),
        }
    }
}

impl<'a> BetweenFamilies<'a> {
    fn of(difference: &'a FamilyDifference) -> Self {
        Self {
            key: &difference.key,
            nodeset: &difference.nodes.set,
            found: &difference.found,
            others: &difference.others.set,
            usual: &difference.usual,
            version: difference.standing.map(VersionStanding::name),
            harm: difference.harm.name(),
        }
    }
}

impl<'a> Document<'a> {
    pub fn of(report: &'a Report) -> Self {
        let unreachable = report.unreachable.iter();
        let gaps = report.gaps.iter();
        let gaps = gaps.map(|it| Gap {
            keys: &it.keys,
            nodeset: fold(&it.nodes),
            why: it.why.to_string(),
        });
        let folded = report.rows().into_iter().filter(|row| row.is_folded());
        let devices = folded.map(|row| Devices {
            summary: row.summary(),
            nodes: &row.first().nodes,
            keys: row.findings.iter().map(|finding| &finding.key).collect(),
        });
        Self {
            time: report.time,
            findings: report.findings.iter().map(Row::of).collect(),
            accepted: report.accepted.iter().map(Row::of).collect(),
            family_differences: report.family_differences.iter().map(BetweenFamilies::of).collect(),
            devices: devices.collect(),
            stories: report
                .stories
                .iter()
                .map(|s| Story { nodes: &s.nodes, keys: &s.keys, advice: &s.advice })
                .collect(),
            polled: &report.polled,
            judged: report.judged + report.subject.as_ref().map_or(0, |_| report.peers),
            unreachable: unreachable.map(|(node, error)| Unreachable { node, error }).collect(),
            few_peers: &report.few_peers,
            undecided: report.undecided.iter().map(|(key, _)| key).collect(),
            unjudged: report.unjudged(),
            unjudged_keys: gaps.collect(),
            notes: report.notes(BRIEF),
        }
    }
}
