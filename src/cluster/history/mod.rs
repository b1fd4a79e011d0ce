//! The cluster's past: history on disk, or the recording that it replays.

mod problems;
mod replay;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::ops::{ControlFlow, RangeInclusive};
use std::sync::Arc;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::Cluster;
use crate::demo;
use crate::model::{Control, Facts, NodeName, Observation, Text, lock};
use crate::probe::facts::Masker;
use crate::store::cluster::Folder;
pub use crate::store::history::{CoreSample, FactChange, Sample};
use crate::store::history::{Recorder, thin};
pub(super) use replay::Replay;

/// A read of the whole fleet takes about this many samples, so that its cost is bounded.
const FLEET_SAMPLES: usize = 1_000_000;

/// Where a cluster's past is kept.
pub enum HistorySource {
    /// The demo has a simulated past before its first sample, so that it has something to show.
    Disk(Recorder, Option<Arc<demo::DemoRoom>>),
    Replay(Box<Replay>),
}

impl HistorySource {
    /// Touches the disk only once there is something to keep or to look up.
    pub fn on_disk(folder: Folder, masker: Masker, demo: Option<Arc<demo::DemoRoom>>) -> Self {
        Self::Disk(Recorder::new(folder, masker), demo)
    }

    pub fn replaying(replay: Replay) -> Self {
        Self::Replay(replay.into())
    }

    /// Never blocks.
    pub fn note(&self, seen: &Observation) {
        if let Self::Disk(recorder, _) = self {
            recorder.note(seen);
        }
    }

    fn replay(&self) -> Option<&Replay> {
        match self {
            Self::Replay(replay) => Some(replay),
            Self::Disk(..) => None,
        }
    }

    /// The wall clock, or the time that a replay has reached.
    pub fn now(&self) -> Timestamp {
        self.replay().map_or_else(Timestamp::now, Replay::now)
    }

    /// The times to step through in a recording, one a round, in order; none for live nodes.
    pub fn replay_times(&self) -> &[Timestamp] {
        self.replay().map_or(&[], Replay::steps)
    }

    /// What is wrong with the past: a recording cut short, or history that is not being saved.
    pub fn warning(&self) -> Option<String> {
        match self {
            Self::Disk(recorder, _) => {
                recorder.trouble().map(|it| format!("history is not being saved: {it}"))
            }
            Self::Replay(replay) => replay.warning.clone(),
        }
    }

    /// A node's heat and load from `since` to now, oldest first. Blocks on the disk.
    pub fn samples(&self, node: &NodeName, since: Timestamp) -> Result<Vec<Sample>> {
        let mut found = Vec::new();
        self.visit_samples(&[node], (since, usize::MAX), |_, samples| {
            found = samples.to_vec();
            ControlFlow::Break(())
        })?;
        Ok(found)
    }

    pub fn samples_of(
        &self,
        nodes: &[&NodeName],
        since: Timestamp,
        control: &Control,
        mut visit: impl FnMut(&NodeName, &[Sample]),
    ) -> Result<()> {
        let most = (FLEET_SAMPLES / nodes.len().max(1)).clamp(100, 1_000);
        self.visit_samples(nodes, (since, most), |node, samples| {
            if control.is_cancelled() {
                return ControlFlow::Break(());
            }
            visit(node, samples);
            ControlFlow::Continue(())
        })?;
        Ok(control.check()?)
    }

    /// As `samples_of`, but with one sample in each `step`, however far back that goes.
    pub fn samples_every(
        &self,
        step: SignedDuration,
        nodes: &[&NodeName],
        since: Timestamp,
        mut visit: impl FnMut(&NodeName, &[Sample]),
    ) -> Result<()> {
        let spaced = |node: &NodeName, samples: &[Sample]| {
            let mut spaced = samples.to_vec();
            spaced.dedup_by_key(|it| it.time.as_second().div_euclid(step.as_secs()));
            visit(node, &spaced);
            ControlFlow::Continue(())
        };
        match self {
            Self::Disk(recorder, None) => Ok(recorder
                .look_up(|it| it.samples_every(nodes.iter().copied(), (since, step), spaced))?),
            _ => self.visit_samples(nodes, (since, usize::MAX), spaced),
        }
    }

    /// The samples of a stretch of time and perhaps later, each with how far apart they were kept
    /// there, or zero if all were. Blocks on the disk.
    pub fn samples_within(
        &self,
        nodes: &[&NodeName],
        span: RangeInclusive<Timestamp>,
        mut visit: impl FnMut(&NodeName, &[(Sample, SignedDuration)]),
    ) -> Result<()> {
        if let Self::Disk(recorder, None) = self {
            let most = (FLEET_SAMPLES / nodes.len().max(1)).max(100);
            return Ok(recorder.look_up(|it| it.samples_within(nodes, (span, most), visit))?);
        }
        self.visit_samples(nodes, (*span.start(), usize::MAX), |node, samples| {
            visit(
                node,
                &Vec::from_iter(samples.iter().map(|it| (it.clone(), SignedDuration::ZERO))),
            );
            ControlFlow::Continue(())
        })
    }

    fn visit_samples(
        &self,
        nodes: &[&NodeName],
        (since, most): (Timestamp, usize),
        mut visit: impl FnMut(&NodeName, &[Sample]) -> ControlFlow<()>,
    ) -> Result<()> {
        match self {
            Self::Disk(recorder, Some(room)) => {
                let mut kept = BTreeMap::new();
                let keep = |node: &NodeName, samples: &[Sample]| {
                    kept.insert(node.clone(), samples.to_vec());
                    ControlFlow::Continue(())
                };
                recorder.look_up(|it| it.samples(nodes.iter().copied(), (since, most), keep))?;
                _ = nodes.iter().try_for_each(|&node| {
                    let real = kept.remove(node).unwrap_or_default();
                    let until = real.first().map_or(self.now(), |first| first.time);
                    let samples = [room.past(node, since..until, most), real].concat();
                    if samples.is_empty() {
                        ControlFlow::Continue(())
                    } else {
                        visit(node, &samples)
                    }
                });
            }
            Self::Disk(recorder, _) => {
                recorder.look_up(|it| it.samples(nodes.iter().copied(), (since, most), visit))?;
            }
            Self::Replay(replay) => {
                for node in nodes {
                    let samples = replay.recording().samples(node, since..=replay.now())?;
                    if !samples.is_empty() && visit(node, &thin(samples, most)).is_break() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// A node's core temperatures from `since` to now, oldest first. Blocks on the disk.
    pub fn core_samples(&self, node: &NodeName, since: Timestamp) -> Result<Vec<CoreSample>> {
        Ok(match self {
            Self::Disk(recorder, _) => recorder.look_up(|it| it.core_samples(node, since))?,
            Self::Replay(replay) => replay.recording().core_samples(node, since..=replay.now())?,
        })
    }

    /// A node's values of one metric from `since` to now, oldest first. Blocks on the disk.
    pub fn metric_samples(
        &self,
        node: &NodeName,
        name: &str,
        since: Timestamp,
    ) -> Result<Vec<(Timestamp, f64)>> {
        Ok(match self {
            Self::Disk(recorder, _) => recorder.look_up(|it| it.metric(node, name, since))?,
            Self::Replay(replay) => replay.recording().metric(node, name, since..=replay.now())?,
        })
    }

    pub fn metrics_of<'a>(
        &self,
        nodes: impl Iterator<Item = &'a NodeName>,
        names: &[&str],
        since: Timestamp,
        control: &Control,
        mut visit: impl FnMut(&NodeName, &str, Vec<(Timestamp, f64)>),
    ) -> Result<()> {
        let nodes = nodes.take_while(|_| !control.is_cancelled());
        let mut all = nodes.flat_map(|node| names.iter().map(move |&name| (node, name)));
        let mut hand = |node: &NodeName, name: &str, values: Vec<_>| {
            if !values.is_empty() {
                visit(node, name, values);
            }
        };
        match self {
            Self::Disk(recorder, _) => recorder.look_up(|it| {
                all.try_for_each(|(node, name)| {
                    it.metric(node, name, since).map(|values| hand(node, name, values))
                })
            })?,
            Self::Replay(replay) => {
                for (node, name) in all {
                    let values = replay.recording().metric(node, name, since..=replay.now())?;
                    hand(node, name, values);
                }
            }
        }
        Ok(control.check()?)
    }

    /// Every change of these keys on any of the cluster's nodes, chosen or not, up to now,
    /// oldest first. Blocks on the disk.
    pub fn fact_changes(&self, keys: &[&str]) -> Result<Vec<FactChange>> {
        let mut keys: Vec<Text> = keys.iter().map(|&key| key.into()).collect();
        keys.sort();
        keys.dedup();
        // A rollout is no less under way for having begun on nodes that -x leaves out.
        let mut changes = match self {
            Self::Disk(recorder, _) => recorder.look_up(|it| it.fact_changes(&keys))?,
            Self::Replay(replay) => replay.recording().fact_changes(&keys, replay.now())?,
        };
        changes.sort_by(|a, b| (a.time, &a.node, &a.key).cmp(&(b.time, &b.node, &b.key)));
        Ok(changes)
    }

    /// When a node's facts were first and last read, and its changes that were seen from `since`
    /// on. A recording has no jobs to ask this for. Blocks on the disk.
    pub fn changes_after(
        &self,
        node: &NodeName,
        since: Timestamp,
    ) -> Result<Option<(RangeInclusive<Timestamp>, Vec<FactChange>)>> {
        let Self::Disk(recorder, _) = self else { return Ok(None) };
        Ok(recorder.look_up(|it| it.changes_after(node, since))?)
    }

    /// A node's facts as they were at a time. Blocks on the disk.
    pub fn facts_at(&self, node: &NodeName, time: Timestamp) -> Result<Option<Facts>> {
        Ok(match self {
            Self::Disk(recorder, _) => recorder.look_up(|it| it.facts_at(node, time))?,
            Self::Replay(replay) => replay.recording().facts_at(node, time.min(replay.now()))?,
        })
    }

    /// Hands `visit` each node's facts as of `time` or, if its history on disk begins later, as of
    /// then; with the time that it took. Blocks on the disk.
    pub fn facts_from<'a>(
        &self,
        mut nodes: impl Iterator<Item = &'a NodeName>,
        time: Timestamp,
        mut visit: impl FnMut(&NodeName, Timestamp, Facts),
    ) -> Result<()> {
        let Self::Disk(recorder, _) = self else {
            return nodes.try_for_each(|node| {
                self.facts_at(node, time)?.into_iter().for_each(|facts| visit(node, time, facts));
                Ok(())
            });
        };
        Ok(recorder.look_up(|history| {
            nodes.try_for_each(|node| {
                let time = history.facts_begin(node)?.map_or(time, |begin| begin.max(time));
                history.facts_at(node, time)?.into_iter().for_each(|it| visit(node, time, it));
                Ok(())
            })
        })?)
    }

    /// Waits until all that was seen is on disk. An error means that history has a gap.
    pub fn flush(&self) -> Result<()> {
        match self {
            Self::Disk(recorder, _) => {
                recorder.flush()?;
                recorder.upgrade_other_clusters();
                Ok(())
            }
            Self::Replay(_) => Ok(()),
        }
    }
}

impl Cluster {
    pub fn now(&self) -> Timestamp {
        self.history.now()
    }

    /// Shows the recording as of a time, or of its end. Live nodes are unaffected.
    pub fn seek(&self, time: Option<Timestamp>) {
        if let Some(replay) = self.history.replay() {
            let before = lock(&self.nodes).clone();
            *lock(&self.nodes) = replay.seek(time, &before);
        }
    }

    /// Hands `visit` the samples of each chosen node that has some, in no set order of nodes.
    /// A long series is thinned, the more in a larger fleet. Blocks on the disk.
    pub fn fleet_samples(
        &self,
        since: Timestamp,
        control: &Control,
        visit: impl FnMut(&NodeName, &[Sample]),
    ) -> Result<()> {
        let nodes: Vec<_> = self.hosts.iter().map(|host| &host.name).collect();
        self.history.samples_of(&nodes, since, control, visit)
    }

    /// Hands `visit` each chosen node's values of these metrics, in that order, where it has some.
    /// Blocks on the disk.
    pub fn fleet_metrics(
        &self,
        names: &[&str],
        since: Timestamp,
        control: &Control,
        visit: impl FnMut(&NodeName, &str, Vec<(Timestamp, f64)>),
    ) -> Result<()> {
        self.history.metrics_of(
            self.hosts.iter().map(|host| &host.name),
            names,
            since,
            control,
            visit,
        )
    }
}
