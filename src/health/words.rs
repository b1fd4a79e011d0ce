//! A report as every front shows it.

use std::collections::{BTreeMap, BTreeSet};

use super::{HealthFault, HealthReport};
use crate::model::nodeset::fold;
use crate::model::problem::{Clue, Severity};
use crate::model::text::{beside, count, some_of};

const LABEL: usize = 10;
/// Of the nodes that share a fault, so many get a line of their own.
const NODES_SHOWN: usize = 8;
const REASONS_SHOWN: usize = 6;

impl HealthFault {
    /// For Slurm's list of drained nodes.
    pub fn drain_reason(&self) -> String {
        format!("{}: {}", self.domain, self.check)
    }

    /// One sentence for faults that have one cause, of which the worst comes first.
    pub fn headline(faults: &[&Self]) -> String {
        match faults {
            [worst, others @ ..] if others.iter().any(|it| it.summary != worst.summary) => {
                format!(
                    "{} on {}, and the like on {} more",
                    worst.summary,
                    worst.node,
                    others.len()
                )
            }
            _ => faults.first().map_or(String::new(), |it| it.summary.clone()),
        }
    }

    /// What was seen, what peers show and whether it is rising, for faults as in `headline`.
    pub fn clues(faults: &[&Self]) -> Vec<Clue> {
        let Some((worst, others)) = faults.split_first() else { return Vec::new() };
        let mut seen = format!("{} is {}", worst.key, worst.shown);
        seen.extend((!others.is_empty()).then(|| format!(" on {}", worst.node)));
        seen.extend(
            (worst.keys.len() > 1).then(|| format!("; also {}", some_of(&worst.keys[1..], 4))),
        );
        let mut clues = vec![Clue::new("seen", seen)];
        let untold = worst.device.as_deref().filter(|it| !worst.summary.contains(it));
        clues.extend(untold.map(|it| Clue::new("detail", it)));
        clues.extend([Clue::new("peers", &*worst.peers), Clue::new("trend", &*worst.trend)]);
        let reasons =
            worst.because.iter().filter(|it| it.weight > 0.0 && worst.severity > Severity::Note);
        clues
            .extend(reasons.map(|it| Clue::new("because", format!("{} ({})", it.text, it.source))));
        let unlike = others.iter().filter(|it| it.summary != worst.summary).take(NODES_SHOWN);
        clues.extend(unlike.map(|it| Clue::new("also", format!("{}: {}", it.node, it.summary))));
        clues
    }
}

impl HealthReport {
    /// What could not be read and where, a line for each reason.
    pub fn gap_clues(&self) -> Vec<Clue> {
        let mut gaps = BTreeMap::<_, (BTreeSet<_>, BTreeSet<_>)>::new();
        for gap in &self.unread {
            let (names, nodes) = gaps.entry(&gap.why).or_default();
            names.insert(&gap.name);
            nodes.insert(gap.node.clone());
        }
        let more = gaps.len().saturating_sub(REASONS_SHOWN);
        let lines = gaps.into_iter().take(REASONS_SHOWN).map(|(why, (names, nodes))| {
            format!("{} on {}: {why}", some_of(names, 3), fold(&Vec::from_iter(nodes)))
        });
        let more = (more > 0).then(|| format!("more, for {}", count(more, "other reason")));
        lines.chain(more).map(|line| Clue::new("unread", line)).collect()
    }

    pub fn blind_spots(&self, width: usize) -> Vec<String> {
        let mut clues = self.gap_clues();
        clues.extend(
            (!self.unjudged.is_empty())
                .then(|| Clue::new("unjudged", format!("{}: no readings", fold(&self.unjudged)))),
        );
        clues.iter().flat_map(|it| beside(&it.label, LABEL, &it.text, width)).collect()
    }

    /// Notes take one line each.
    pub fn text(&self, width: usize) -> String {
        let (causes, mut lines) = (self.by_cause(), Vec::new());
        for faults in &causes {
            let nodes = fold(&Vec::from_iter(faults.iter().map(|it| it.node.clone())));
            let headline = format!("{nodes}: {}", HealthFault::headline(faults));
            lines.extend(beside(faults[0].severity.name(), LABEL, &headline, width));
            if faults[0].severity > Severity::Note {
                let clues = HealthFault::clues(faults)
                    .into_iter()
                    .chain([Clue::new("next", &*faults[0].next)]);
                lines.extend(
                    clues.flat_map(|it| beside(&format!("  {}", it.label), LABEL, &it.text, width)),
                );
                lines.push(String::new());
            }
        }
        lines.extend(self.blind_spots(width));
        let nodes = |is_wanted: fn(&HealthFault) -> bool| {
            self.faults
                .iter()
                .filter(|it| is_wanted(it))
                .map(|it| &it.node)
                .collect::<BTreeSet<_>>()
                .len()
        };
        let (sick, judged) =
            (nodes(|it| it.severity > Severity::Note), count(self.judged.len(), "node"));
        lines.push(match sick {
            0 if self.judged.is_empty() => "No node was judged.".to_owned(),
            0 => format!("No fault among {judged}."),
            _ => format!("{sick} sick among {judged}."),
        });
        let drains = nodes(|it| it.drain);
        lines.extend((drains > 0).then(|| {
            format!(
                "The rules propose to drain {}: -o FILE writes that plan.",
                count(drains, "node")
            )
        }));
        lines.extend((!self.first_look.is_empty()).then(|| {
            "At a first look no rate is known: look again, or run `kilter watch`.".to_owned()
        }));
        lines.join("\n")
    }
}
