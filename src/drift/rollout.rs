//! Telling a change that someone is making from a fault.

use jiff::{SignedDuration, Timestamp};
use rustc_hash::FxHashMap;

use super::cases::twin;
use super::keys::Keys;
use super::past::Moves;
use super::values::alike;
use crate::model::change::Written;
use crate::model::change::setting;
use crate::model::facts::FactChange;
use crate::model::finding::{Finding, RolloutSign, Side, UnderWay, VersionStanding};
use crate::model::{NodeName, Text};

/// A rollout that waits for the next maintenance day is still under way.
const LATELY: SignedDuration = SignedDuration::from_hours(30 * 24);
/// One node that changes has drifted.
const SEVERAL: usize = 2;
/// Of a split with more, the smallest sides are not looked at.
const MOST_SIDES: usize = 12;

/// Recent changes and Kilter's own writes, which show what is being rolled out.
pub struct Rollouts<'a> {
    moves: &'a Moves<'a>,
    writes: FxHashMap<(&'a NodeName, &'a str), &'a Written>,
    now: Timestamp,
}

/// A run that edits a line tells the whole line, and one that replaces a file tells nothing.
fn gave(write: &Written, value: Option<&Text>) -> bool {
    match (&write.value, value) {
        (None, _) => true,
        (Some(line), None) => line.trim_start().starts_with('#'),
        (Some(text), Some(value)) => {
            let words = |text: &str| format!(" {} ", setting(&text.replace('=', " ")));
            words(text).contains(&words(value))
        }
    }
}

impl<'a> Rollouts<'a> {
    pub fn new(moves: &'a Moves<'a>, writes: &'a [Written], now: Timestamp) -> Self {
        let writes = writes.iter().map(|write| ((&write.node, &*write.subject), write)).collect();
        Self { moves, writes, now }
    }

    pub fn mark<'k>(&self, findings: &mut [Finding], keys: impl Fn(&str) -> &'k Keys) {
        let open = |finding: &&mut Finding| !finding.asked && finding.under_way.is_none();
        for finding in findings.iter_mut().filter(open) {
            finding.under_way = self.under_way(finding, keys(&finding.key));
        }
        // A running value and its boot value are one change, whichever of them shows it.
        let twins = findings.iter().filter_map(|it| Some((twin(&it.key)?, it.under_way.clone()?)));
        for (key, under_way) in twins.collect::<Vec<_>>() {
            let alike =
                |it: &&mut Finding| *it.key == key && !it.is_split() && it.found == under_way.to;
            for finding in findings.iter_mut().filter(open).filter(alike) {
                finding.under_way = Some(under_way.clone());
            }
        }
    }

    fn under_way(&self, finding: &Finding, keys: &Keys) -> Option<UnderWay> {
        let (key, tolerance) = (&*finding.key, keys.tolerance(&finding.key));
        let steps = self.moves.of(key, tolerance);
        // A rollout of boot values shows in the running ones only as nodes reboot.
        let boot = twin(key).filter(|_| key.starts_with("sysctl/")).unwrap_or_default();
        let boot_steps = self.moves.of(&boot, tolerance);
        let is_recent = |step: &FactChange| self.now.duration_since(step.time) <= LATELY;
        let arrival = |node: &NodeName, side: &Side| {
            steps
                .get(node)?
                .last()
                .filter(|it| alike(it.to.as_ref(), side.value.as_ref(), tolerance))
        };
        // The median, so that one repaired node does not make the old value new.
        let settled = |side: &Side| {
            let mut times: Vec<_> =
                side.nodes.iter().map(|it| Some(arrival(it, side)?.time)).collect();
            times.sort();
            *times.get(times.len() / 2)?
        };
        let sign = |side: &Side, others: &[&Side]| {
            // What came before the others' value is what they have left behind.
            let settled = others.iter().filter_map(|other| settled(other)).max();
            let written = side.nodes.iter().filter_map(|node| {
                let write = self.writes.get(&(node, key)).filter(|it| Some(it.time) >= settled)?;
                let overwritten = arrival(node, side).is_some_and(|it| it.after > Some(write.time));
                (gave(write, side.value.as_ref()) && !overwritten).then_some(write)
            });
            if let Some(write) = written.max_by_key(|write| write.time) {
                return Some(RolloutSign::Run(write.run.clone()));
            }
            // A node that a reboot has put back where the others came from is a straggler.
            let left = |other: &&Side| {
                let came =
                    |it: &&&FactChange| alike(it.from.as_ref(), side.value.as_ref(), tolerance);
                let leavers =
                    other.nodes.iter().filter_map(|node| arrival(node, other)).filter(came);
                2 * leavers.filter(|step| is_recent(step)).count() > other.nodes.len()
            };
            let movers = |steps: &FxHashMap<&NodeName, Vec<&FactChange>>| {
                // A rollout may have begun on nodes of another kind.
                let moved = steps.values().filter_map(|steps| steps.last()).filter(|step| {
                    Some(step.time) >= settled
                        && alike(step.to.as_ref(), side.value.as_ref(), tolerance)
                });
                let moved: FxHashMap<_, _> = moved.map(|step| (&step.node, *step)).collect();
                let goes_on = moved.values().any(|step| is_recent(step))
                    && side.nodes.iter().any(|node| moved.contains_key(node));
                (goes_on && moved.len() >= SEVERAL).then_some(moved.len())
            };
            let movers = movers(&steps).or_else(|| movers(&boot_steps));
            if let Some(movers) = movers.filter(|_| !others.iter().any(left)) {
                return Some(RolloutSign::Moved(movers));
            }
            let highest = others.iter().all(|other| {
                keys.standing(key, side.value.as_ref(), other.value.as_ref())
                    == Some(VersionStanding::Ahead)
            });
            highest.then_some(RolloutSign::HigherVersion)
        };

        let mut sides: Vec<_> = finding.sides.iter().collect();
        if !finding.is_split() {
            sides.retain(|side| [&finding.found, &finding.expected].contains(&&side.value));
        }
        let mut candidates = sides.clone();
        candidates.retain(|side| finding.is_split() || side.value == finding.found);
        candidates.sort_by_key(|side| !side.changed_last);
        candidates.into_iter().take(MOST_SIDES).find_map(|side| {
            let others: Vec<_> =
                sides.iter().copied().filter(|it| it.value != side.value).collect();
            let is_broken = keys.is_symptom(key, side.value.as_ref());
            let sign = sign(side, &others).filter(|_| !is_broken && !others.is_empty())?;
            Some(UnderWay { to: side.value.clone(), sign })
        })
    }
}
