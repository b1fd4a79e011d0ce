//! A recording, arranged so that any moment of it can be shown at once.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, Mutex};

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use crate::engine::lock;
use crate::model::{Facts, Host, Node, NodeName, Observation, Text};
use crate::store::history::{CoreSample, FactChange, Sample};
use crate::store::recording::Recording;

/// A node's state is kept once in this many lines, which bounds the work of a seek.
const CHECKPOINT_LINES: usize = 32;

/// Nodes of one round answer at slightly different times. Within this they make one step.
const STEP: SignedDuration = SignedDuration::from_secs(1);

pub struct Replay {
    tracks: BTreeMap<NodeName, Track>,
    pub(super) steps: Vec<Timestamp>,
    pub(super) warning: Option<String>,
    now: Mutex<Option<Timestamp>>,
}

/// One node's part of a recording.
struct Track {
    /// In time order; lines of one time keep the file's order.
    lines: Vec<Observation>,
    /// Entry `i` is the state after `i * CHECKPOINT_LINES` lines.
    checkpoints: Vec<Node>,
}

impl Track {
    fn new(name: NodeName, mut lines: Vec<Observation>) -> Self {
        lines.sort_by_key(|line| line.time);
        // Until a line says otherwise, a node stands where the recording first places it.
        let labels = lines.iter().find_map(|line| line.labels.clone()).unwrap_or_default();
        let mut node = Node::new(&Host { labels, ..name.into() });
        let mut checkpoints = vec![node.clone()];
        for chunk in lines.chunks_exact(CHECKPOINT_LINES) {
            chunk.iter().for_each(|line| node.observe(line.clone()));
            checkpoints.push(node.clone());
        }
        Self { lines, checkpoints }
    }

    fn until(&self, time: Timestamp) -> &[Observation] {
        &self.lines[..self.lines.partition_point(|line| line.time <= time)]
    }

    fn node_at(&self, time: Timestamp) -> Node {
        let lines = self.until(time);
        let checkpoint = lines.len() / CHECKPOINT_LINES;
        let mut node = self.checkpoints[checkpoint].clone();
        lines[checkpoint * CHECKPOINT_LINES..].iter().for_each(|line| node.observe(line.clone()));
        node
    }
}

impl Replay {
    pub fn read(path: &Path) -> Result<Self> {
        let Recording { lines, warning } = Recording::read(path)?;
        let mut by_node = rustc_hash::FxHashMap::<NodeName, Vec<Observation>>::default();
        for line in lines {
            by_node.entry(line.node.clone()).or_insert_with(|| Vec::with_capacity(1)).push(line);
        }
        let tracks = by_node.into_iter().map(|(name, all)| (name.clone(), Track::new(name, all)));
        let tracks = tracks.collect();
        Ok(Self { steps: steps(&tracks), tracks, warning, now: Mutex::new(None) })
    }

    /// With the labels that the recording ends on.
    pub fn hosts(&self) -> Vec<Host> {
        let host = |(name, track): (&NodeName, &Track)| {
            let labels = track.lines.iter().rev().find_map(|line| line.labels.clone());
            Host { labels: labels.unwrap_or_default(), ..name.clone().into() }
        };
        self.tracks.iter().map(host).collect()
    }

    fn end(&self) -> Timestamp {
        self.steps.last().copied().unwrap_or_default()
    }

    pub(super) fn now(&self) -> Timestamp {
        lock(&self.now).unwrap_or(self.end())
    }

    /// Brings `nodes`, as the last seek left them, to `time`.
    pub(super) fn seek(&self, time: Option<Timestamp>, nodes: &mut [Arc<Node>]) {
        let time = time.map_or(self.end(), |time| time.min(self.end()));
        let before = lock(&self.now).replace(time);
        for node in nodes {
            let Some(track) = self.tracks.get(&node.name) else {
                Arc::make_mut(node).error = Some("not in the recording".into());
                continue;
            };
            if before.is_none_or(|before| track.until(before).len() != track.until(time).len()) {
                *node = Arc::new(track.node_at(time));
            }
        }
    }

    /// A replay knows nothing of what comes after the time that it has reached.
    pub(super) fn past(&self, node: &NodeName) -> &[Observation] {
        self.tracks.get(node).map_or(&[], |track| track.until(self.now()))
    }

    /// The lines from `since` on in which the node answered.
    fn answers(&self, node: &NodeName, since: Timestamp) -> impl Iterator<Item = &Observation> {
        self.past(node).iter().filter(move |line| line.time >= since && line.error.is_none())
    }

    pub(super) fn samples(&self, node: &NodeName, since: Timestamp) -> Vec<Sample> {
        let (mut samples, mut cpus, mut busy) = (Vec::new(), None, None);
        for lines in self.past(node).chunk_by(|a, b| a.time == b.time) {
            // Load stands until a line supersedes it; temperatures belong to their own time.
            let mut sample = Sample { time: lines[0].time, cpus, busy, ..Sample::default() };
            lines.iter().for_each(|line| sample.add(line));
            (cpus, busy) = (sample.cpus.or(cpus), sample.busy);
            if sample.time >= since && lines.iter().any(Sample::is_in) {
                samples.push(sample);
            }
        }
        samples
    }

    pub(super) fn core_samples(&self, node: &NodeName, since: Timestamp) -> Vec<CoreSample> {
        self.answers(node, since).filter_map(CoreSample::of).collect()
    }

    pub(super) fn metric(
        &self,
        node: &NodeName,
        name: &str,
        since: Timestamp,
    ) -> Vec<(Timestamp, f64)> {
        let value = |line: &Observation| Some((line.time, *line.metrics.as_ref()?.get(name)?));
        self.answers(node, since).filter_map(value).collect()
    }

    fn facts(&self, node: &NodeName) -> impl Iterator<Item = (Timestamp, &Facts)> {
        let answers = self.answers(node, Timestamp::MIN);
        answers.filter_map(|line| Some((line.time, line.facts.as_deref()?)))
    }

    pub(super) fn facts_at(&self, node: &NodeName, time: Timestamp) -> Option<Facts> {
        self.facts(node).take_while(|(at, _)| *at <= time).last().map(|(_, facts)| facts.clone())
    }

    pub(super) fn fact_changes<'a>(
        &self,
        hosts: impl Iterator<Item = &'a Host>,
        keys: &[Text],
    ) -> Vec<FactChange> {
        let mut changes = Vec::new();
        for Host { name, .. } in hosts {
            let readings: Vec<_> = self.facts(name).collect();
            if readings.len() < 2 {
                continue;
            }
            for key in keys {
                // A failed read is no change, and hides none.
                let known =
                    readings.iter().filter_map(|(at, it)| Some((*at, it.get(key).known()?)));
                let mut before = None;
                for (time, to) in known {
                    if let Some((after, from)) = before.replace((time, to)).filter(|it| it.1 != to)
                    {
                        let (from, to) = (from.cloned(), to.cloned());
                        changes.push(FactChange {
                            node: name.clone(),
                            key: key.clone(),
                            time,
                            after: Some(after),
                            from,
                            to,
                        });
                    }
                }
            }
        }
        changes
    }
}

/// The time at which each step ends. A step holds one time, at most, of each node.
fn steps(tracks: &BTreeMap<NodeName, Track>) -> Vec<Timestamp> {
    let mut moments: Vec<(Timestamp, Option<Timestamp>)> = Vec::new();
    for track in tracks.values() {
        let mut previous = None;
        let times = track.lines.chunk_by(|a, b| a.time == b.time).map(|lines| lines[0].time);
        moments.extend(times.map(|time| (time, previous.replace(time))));
    }
    // Of one time, the node that spoke most lately comes first, and decides whether a step begins.
    moments.sort_unstable_by_key(|&(time, previous)| (time, std::cmp::Reverse(previous)));
    moments.dedup_by_key(|(time, _)| *time);
    let (mut ends, mut start) = (Vec::new(), Timestamp::MIN);
    for (time, previous) in moments {
        let same_round = time.duration_since(start) < STEP && previous < Some(start);
        match ends.last_mut() {
            Some(end) if same_round => *end = time,
            _ => {
                ends.push(time);
                start = time;
            }
        }
    }
    ends
}
