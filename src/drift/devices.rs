//! A device's keys as one row: "GPU 3 is missing", not one row for each thing that went with it.
//!
//! Each key stays a finding of its own, to accept, intend or fix. Only what people read is folded.

use indexmap::{IndexMap, IndexSet};
use serde::Deserialize;

use super::keys::Keys;
use crate::model::finding::{Device, DeviceState, Finding};
use crate::model::text::{count, inert, some_of};
use crate::model::{Fleet, NodeName};

/// How many devices or keys a row names.
const MOST_NAMED: usize = 8;

/// A `[[device]]` of `keys.toml`.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DeviceKind {
    name: String,
    /// A device's keys are one of these, its id, a slash, and more.
    prefixes: Vec<String>,
    /// The key that counts them.
    count: Option<String>,
    /// What to do about one that is gone.
    missing: String,
}

impl DeviceKind {
    pub fn id_in<'k>(&self, key: &'k str) -> Option<&'k str> {
        self.prefixes.iter().find_map(|prefix| Some(key.strip_prefix(prefix)?.split_once('/')?.0))
    }

    /// Whether the node shows no key at all of the device.
    fn is_lacking(&self, id: &str, node: Option<&NodeName>, fleet: &Fleet) -> bool {
        let Some(facts) = node.and_then(|node| fleet.node(node)?.facts()) else { return false };
        self.prefixes.iter().map(|prefix| format!("{prefix}{id}/")).all(|stem| {
            let next = facts.values().partition_point(|(key, _)| **key < *stem);
            !facts.values().get(next).is_some_and(|(key, _)| key.starts_with(&stem))
        })
    }
}

/// The device that a finding is about, or whose kind it counts.
pub fn of(finding: &Finding, keys: &Keys, fleet: &Fleet) -> Option<Device> {
    keys.devices.iter().find_map(|kind| {
        let device = |id: &str, state| Device { kind: kind.name.clone(), id: id.to_owned(), state };
        if kind.count.as_deref() == Some(&*finding.key) {
            return Some(device("", DeviceState::Counted));
        }
        let id = kind.id_in(&finding.key)?;
        let other = finding.sides.iter().find(|side| side.value != finding.found);
        let state = if kind.is_lacking(id, finding.nodes.first(), fleet) {
            DeviceState::Missing { advice: kind.missing.clone() }
        } else if kind.is_lacking(id, other.and_then(|side| side.nodes.first()), fleet) {
            DeviceState::Extra
        } else {
            DeviceState::Differs
        };
        Some(device(id, state))
    })
}

/// One line of a report: a finding, or those that the same devices give on the same nodes.
pub struct FindingRow<'a> {
    /// The first speaks for the row.
    pub findings: Vec<&'a Finding>,
}

/// What findings must share to be one row.
#[derive(PartialEq, Eq, Hash)]
struct Fold<'a> {
    kind: &'a str,
    state: &'a DeviceState,
    nodes: &'a [NodeName],
    is_split: bool,
    is_under_way: bool,
    /// Of devices that are there, all that differ as this one does.
    ids: Vec<&'a str>,
}

/// A key with `*` for its device's id.
fn attribute(finding: &Finding) -> String {
    let id = finding.device.as_ref().map_or("", |device| &device.id);
    finding.key.replacen(&format!("/{id}/"), "/*/", 1)
}

/// In the order of the findings.
pub fn rows(findings: &[Finding]) -> Vec<FindingRow<'_>> {
    let difference =
        |it: &Finding| (attribute(it), it.nodes.clone(), it.found.clone(), it.expected.clone());
    let mut alike = IndexMap::<_, Vec<&str>>::new();
    for (finding, device) in findings.iter().filter_map(|it| Some((it, it.device.as_ref()?))) {
        alike.entry(difference(finding)).or_default().push(&device.id);
    }
    alike.values_mut().for_each(|ids| ids.sort_unstable());

    let mut folds = IndexMap::<Result<Fold, usize>, Vec<&Finding>>::new();
    for (at, finding) in findings.iter().enumerate() {
        let fold = finding.device.as_ref().ok_or(at).and_then(|device| {
            // A count goes with the devices that came or went.
            let is_counted = |other: &Finding| {
                other.nodes == finding.nodes
                    && other
                        .device
                        .as_ref()
                        .is_some_and(|it| it.kind == device.kind && it.came_or_went())
            };
            let like = match device.state {
                DeviceState::Counted => findings.iter().find(|it| is_counted(it)).ok_or(at)?,
                _ => finding,
            };
            let state = &like.device.as_ref().ok_or(at)?.state;
            Ok(Fold {
                kind: &device.kind,
                state,
                nodes: &finding.nodes,
                is_split: like.is_split(),
                is_under_way: like.under_way.is_some(),
                ids: if *state == DeviceState::Differs {
                    alike[&difference(like)].clone()
                } else {
                    vec![]
                },
            })
        });
        folds.entry(fold).or_default().push(finding);
    }
    let row = |mut findings: Vec<_>| {
        let is_count =
            |it: &Finding| it.device.as_ref().is_some_and(|it| it.state == DeviceState::Counted);
        findings.sort_by_key(|it: &&Finding| !is_count(it));
        FindingRow { findings }
    };
    folds.into_values().map(row).collect()
}

impl<'a> FindingRow<'a> {
    pub fn first(&self) -> &'a Finding {
        self.findings[0]
    }

    pub fn is_folded(&self) -> bool {
        self.findings.len() > 1
    }

    /// Of a folded row, the finding whose advice holds for all.
    pub fn typical(&self) -> &'a Finding {
        self.findings[self.findings.len() - 1]
    }

    fn device(&self) -> Option<&'a Device> {
        self.typical().device.as_ref().filter(|_| self.is_folded())
    }

    fn ids(&self) -> Vec<&str> {
        let devices = self.findings.iter().filter_map(|it| it.device.as_ref());
        let mut ids: Vec<_> = devices.map(|it| &*it.id).filter(|id| !id.is_empty()).collect();
        ids.sort_by_key(|id| (id.len(), *id));
        ids.dedup();
        ids
    }

    fn attributes(&self) -> IndexSet<String> {
        self.findings.iter().map(|it| attribute(it)).collect()
    }

    /// What came, went or differs, unless one key's values say it.
    fn state(&self) -> Option<&'a DeviceState> {
        let device = self.device().filter(|it| it.came_or_went() || self.attributes().len() > 1);
        device.map(|device| &device.state)
    }

    /// A key, `gpu/[0,1]/ecc` or "GPUs 1, 2".
    pub fn subject(&self) -> String {
        let (Some(device), ids) = (self.device(), self.ids()) else {
            return inert(&self.first().key).into_owned();
        };
        let subject = match (self.state(), ids.len()) {
            (None, _) => attribute(self.first()).replacen('*', &format!("[{}]", ids.join(",")), 1),
            (_, 1) => format!("{} {}", device.kind, ids[0]),
            _ => format!("{}s {}", device.kind, some_of(ids, MOST_NAMED)),
        };
        inert(&subject).into_owned()
    }

    pub fn found_text(&self, most: usize) -> String {
        match self.state() {
            None => self.first().found_text(most),
            Some(DeviceState::Missing { .. }) => "missing".into(),
            Some(DeviceState::Extra) => "present".into(),
            Some(_) => format!("{} differ", count(self.attributes().len(), "key")),
        }
    }

    pub fn expected_text(&self, most: usize) -> String {
        let first = self.first();
        match self.state().filter(|_| !first.is_split() && first.under_way.is_none()) {
            None => first.expected_text(most),
            Some(DeviceState::Missing { .. }) => "present".into(),
            Some(DeviceState::Extra) => "none".into(),
            Some(_) => "as peers".into(),
        }
    }

    /// One line, without the nodes: "GPU 3 is missing (31/32 peers)".
    pub fn summary(&self) -> String {
        let (first, subject, is_one) = (self.first(), self.subject(), self.ids().len() == 1);
        let (is, differs) = if is_one { ("is", "differs") } else { ("are", "differ") };
        let what = match self.state() {
            None => return first.summary_of(&subject),
            Some(DeviceState::Missing { .. }) => format!("{is} missing"),
            Some(DeviceState::Extra) => format!("{is} present, unlike on the peers"),
            Some(_) => {
                let attributes = self.attributes();
                let names = attributes.iter().filter_map(|it| it.rsplit('/').next());
                format!("{differs} in {}", inert(&some_of(names, MOST_NAMED)))
            }
        };
        format!("{subject} {what} ({} peers)", self.typical().agreement())
    }
}
