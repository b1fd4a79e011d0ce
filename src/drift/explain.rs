//! A finding in words, for the console and the commands alike.

use jiff::{SignedDuration, Timestamp};

use super::devices::FindingRow;
use crate::model::finding::{Finding, FindingKind, UnderWay};
use crate::model::nodeset::fold;
use crate::model::text::{age, count};

const MOST_SIDES: usize = 6;
const MOST_KEYS: usize = 4;
/// With more than this between two readings, the later does not date a change.
const GAP: SignedDuration = SignedDuration::from_mins(5);

/// The evidence, as labelled lines. A label is empty where the one above goes on.
fn explain(finding: &Finding, now: Option<Timestamp>) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    let mut add = |label: &'static str, texts: Vec<String>| {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        lines.extend(labels.zip(texts));
    };

    let values = finding.values();
    let sides = finding.sides.iter().take(MOST_SIDES).map(|side| {
        let last = if side.changed_last { " (changed last)" } else { "" };
        let holders = count(side.nodes.len(), "node");
        let is_norm = finding.kind == FindingKind::Drift && side.value == finding.expected;
        let names = if is_norm { String::new() } else { format!(": {}", fold(&side.nodes)) };
        format!("{}{last} on {holders}{names}", values.whole(side.value.as_ref()))
    });
    let more = finding.sides.len().checked_sub(MOST_SIDES + 1);
    add("values", sides.chain(more.map(|n| format!("and {} more", n + 1))).collect());
    let sizes = finding.gib(finding.found.as_ref()).zip(finding.gib(finding.expected.as_ref()));
    add(
        "",
        Vec::from_iter(
            sizes.map(|(found, usual)| format!("that is {found:.1} GiB, not {usual:.1}")),
        ),
    );
    add("under way", finding.under_way.iter().map(UnderWay::text).collect());
    add("peers", vec![finding.peers.clone()]);
    if !finding.family.is_empty() && finding.family != finding.peers {
        add("family", vec![finding.family.clone()]);
    }
    let changed = finding.since.map(|since| {
        let seen = since.strftime("%F %H:%M UTC");
        let ago = now.map(|now| format!(" ({} ago)", age(now.duration_since(since).as_secs())));
        match finding.after {
            Some(after) if since.duration_since(after) <= GAP => {
                format!("at {seen}{}", ago.unwrap_or_default())
            }
            Some(after) => format!("between {} and {seen}", after.strftime("%F %H:%M")),
            None => format!("by {seen}, when it was first seen"),
        }
    });
    add("changed", changed.into_iter().collect());

    let mut reasons: Vec<_> = finding.because.iter().filter(|r| r.weight.abs() >= 0.05).collect();
    reasons.sort_by(|a, b| b.weight.abs().total_cmp(&a.weight.abs()));
    for (label, is_for) in [("for", true), ("against", false)] {
        let reasons = reasons.iter().filter(|reason| (reason.weight > 0.0) == is_for);
        add(
            label,
            reasons.map(|r| format!("{:+.1} {} ({})", r.weight, r.text, r.source)).collect(),
        );
    }
    lines
}

impl FindingRow<'_> {
    /// The evidence of its first finding, under the keys that were folded. Text that is to be kept
    /// has no `now`, and gives no age.
    pub fn explain(&self, now: Option<Timestamp>) -> Vec<(&'static str, String)> {
        let keys = self.findings.iter().take(MOST_KEYS).map(|finding| finding.summary());
        let more = self.findings.len().checked_sub(MOST_KEYS + 1);
        let keys = keys.chain(more.map(|n| format!("and {} more", n + 1)));
        let labels = std::iter::once("keys").chain(std::iter::repeat(""));
        labels.zip(keys).filter(|_| self.is_folded()).chain(explain(self.first(), now)).collect()
    }
}
