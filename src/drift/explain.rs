//! A finding in words, for the console and the commands alike.

use jiff::Timestamp;

use crate::model::Text;
use crate::model::finding::{Finding, FindingKind, shown};
use crate::model::nodeset::fold;
use crate::model::text::{age, count};

const MOST_SIDES: usize = 6;

/// The evidence, as labelled lines. A label is empty where the one above goes on.
pub fn explain(finding: &Finding, now: Timestamp) -> Vec<(&'static str, String)> {
    let mut lines = Vec::new();
    let mut add = |label: &'static str, texts: Vec<String>| {
        let labels = std::iter::once(label).chain(std::iter::repeat(""));
        lines.extend(labels.zip(texts));
    };

    let sides = finding.sides.iter().take(MOST_SIDES).map(|side| {
        let newer = if side.newer { " (newer)" } else { "" };
        let holders = count(side.nodes.len(), "node");
        let is_norm = finding.kind == FindingKind::Drift && side.value == finding.expected;
        let names = if is_norm { String::new() } else { format!(": {}", fold(&side.nodes)) };
        format!("{}{newer} on {holders}{names}", shown(side.value.as_ref()))
    });
    let more = finding.sides.len().checked_sub(MOST_SIDES + 1);
    add("values", sides.chain(more.map(|n| format!("and {} more", n + 1))).collect());
    let gib = |kb: Option<&Text>| Some(kb?.parse::<f64>().ok()? / f64::from(1 << 20));
    let sizes = gib(finding.found.as_ref()).zip(gib(finding.expected.as_ref()));
    let sizes = sizes.filter(|_| finding.key.ends_with("memory_kb"));
    add(
        "",
        Vec::from_iter(
            sizes.map(|(found, usual)| format!("that is {found:.1} GiB, not {usual:.1}")),
        ),
    );
    add("peers", vec![finding.peers.clone()]);
    let since = finding.since.map(|since| {
        let ago = age(now.duration_since(since).as_secs());
        format!("{} ({ago} ago)", since.strftime("%F %H:%M UTC"))
    });
    add("since", since.into_iter().collect());

    if finding.is_split() {
        let chance = format!(
            "{:.2} that it is a split, as in a rollout, and not drift",
            finding.probability
        );
        add("chance", vec![chance]);
    }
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
