//! How a job's nodes fared while it ran on them, from history.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use anyhow::Result;
use jiff::{SignedDuration, Timestamp};

use super::suspects::{self, JobSuspect};
use crate::cluster::Cluster;
use crate::cluster::history::{FactChange, Sample};
use crate::model::NodeName;
use crate::model::fleet::busy_share;
use crate::model::problem::{Problem, Severity};
use crate::slurm::inquiry::JobRecord;

/// A sample speaks for at least this long, since a large fleet is polled slowly.
const SHORTEST_REACH: SignedDuration = SignedDuration::from_secs(60);
/// A node that was seen for less of the run than this is named.
const WELL_SEEN: f64 = 0.8;

type Span = RangeInclusive<Timestamp>;

/// What history holds of a job's nodes.
#[derive(Debug, Default)]
pub struct JobCourse {
    pub nodes: BTreeMap<NodeName, NodeCourse>,
    /// Each with those of the job's nodes that had it.
    pub problems: Vec<(Problem, Vec<NodeName>)>,
    pub changes: Vec<FactChange>,
    /// The likeliest first.
    pub suspects: Vec<JobSuspect>,
    /// What was wrong on several nodes alike, and so singles out none. Each follows "each".
    pub shared: Vec<String>,
}

/// One node while the job ran on it. Lengths of time are in seconds.
#[derive(Clone, Debug, Default)]
pub struct NodeCourse {
    /// In order and apart. An array may come to a node many times.
    pub spans: Vec<Span>,
    /// In which it answered.
    pub samples: usize,
    pub seen: f64,
    pub throttled: f64,
    /// When it stopped answering for the rest of the run.
    pub lost: Option<Timestamp>,
    /// When it first missed several polls in a row, and came back.
    pub outage: Option<Timestamp>,
    /// Whether it has counters of throttling, if it has been read lately. Only Intel's CPUs do.
    pub reports_throttling: Option<bool>,
    pub celsius: Option<f64>,
    pub gpu_celsius: Option<f64>,
    /// Its CPUs' critical temperature, if it has been read lately.
    pub limit: Option<f64>,
    /// The mean share of its CPUs that were busy, with any job.
    pub busy: Option<f64>,
    /// Its configuration was read before the run, and again late enough to show a change.
    pub knows_changes: bool,
}

impl NodeCourse {
    pub fn seconds(&self) -> f64 {
        self.spans.iter().map(|it| it.end().duration_since(*it.start()).as_secs_f64()).sum()
    }

    pub fn is_partly_seen(&self) -> bool {
        self.samples > 0 && self.seen < WELL_SEEN * self.seconds()
    }

    /// Nothing is known where nothing was seen, or where it would not have shown.
    pub fn throttled_seconds(&self) -> Option<f64> {
        let would_show = self.samples > 0 && self.reports_throttling != Some(false);
        (self.throttled > 0.0 || would_show).then(|| self.throttled.min(self.seconds()))
    }

    /// Whether what happened some time between these two more likely than not did so in the run.
    pub(super) fn likely_saw(&self, from: Timestamp, to: Timestamp) -> bool {
        let overlap = |it: &Span| to.min(*it.end()).duration_since(from.max(*it.start()));
        let inside: f64 = self.spans.iter().map(|it| overlap(it).as_secs_f64().max(0.0)).sum();
        self.meets(from, to) && 2.0 * inside >= to.duration_since(from).as_secs_f64()
    }

    pub(super) fn meets(&self, from: Timestamp, to: Timestamp) -> bool {
        self.spans.iter().any(|span| from <= *span.end() && *span.start() <= to)
    }

    /// `samples` are in order, each with the time between those that were kept around it.
    pub(super) fn take(&mut self, samples: &[(Sample, SignedDuration)]) {
        let (mut busy, mut weighed, mut missed) = (0.0, 0.0, 0);
        for span in &self.spans {
            let first = samples.partition_point(|it| it.0.time < *span.start());
            let own = &samples[first..samples.partition_point(|it| it.0.time <= *span.end())];
            let mut before = *span.start();
            for (at, (sample, step)) in own.iter().enumerate() {
                let reach = SHORTEST_REACH.max(*step * 2);
                let after = if at + 1 == own.len() { *span.end() } else { sample.time };
                let seconds = sample.time.duration_since(before).min(reach)
                    + after.duration_since(sample.time).min(reach);
                // Any sample counts for something, so that one at the very start is not lost.
                let seconds = seconds.as_secs_f64().max(1e-3);
                before = sample.time;
                if !sample.reached {
                    self.lost = self.lost.or((self.samples > 0).then_some(sample.time));
                    missed += 1;
                    continue;
                }
                self.outage = self.outage.or(self.lost.take().filter(|_| missed > 1));
                missed = 0;
                self.samples += 1;
                self.seen += seconds;
                self.throttled += if sample.throttling { seconds } else { 0.0 };
                let hotter = |a: Option<f64>, b| a.into_iter().chain(b).reduce(f64::max);
                self.celsius = hotter(self.celsius, sample.celsius.map(|it| it.0));
                self.gpu_celsius = hotter(self.gpu_celsius, sample.gpu_celsius.map(|it| it.0));
                if let Some(share) = busy_share(sample.busy, sample.cpus) {
                    (busy, weighed) = (busy + share * seconds, weighed + seconds);
                }
            }
        }
        self.busy = (weighed > 0.0).then(|| busy / weighed);
    }
}

fn spans(parts: &[JobRecord], now: Timestamp) -> BTreeMap<NodeName, NodeCourse> {
    let mut started: Vec<_> = parts
        .iter()
        .filter(|it| it.wait.is_none())
        .filter_map(|it| Some((it.start?, it)))
        .collect();
    started.sort_by_key(|it| it.0);
    let mut nodes = BTreeMap::<_, NodeCourse>::new();
    for (start, part) in started {
        // Slurm's clock may be ahead of this machine's.
        let end = part.end.filter(|_| part.state.has_ended()).unwrap_or(now).max(start);
        for node in &part.nodes {
            let spans = &mut nodes.entry(node.clone()).or_default().spans;
            match spans.last_mut().filter(|last| start <= *last.end()) {
                Some(last) => *last = *last.start()..=end.max(*last.end()),
                None => spans.push(start..=end),
            }
        }
    }
    nodes
}

impl JobCourse {
    /// Blocks on the disk.
    pub(super) fn of(cluster: &Cluster, parts: &[JobRecord]) -> Result<Option<Self>> {
        let (now, history) = (cluster.now(), &cluster.history);
        let mut course = Self { nodes: spans(parts, now), ..Self::default() };
        let all = || course.nodes.values().flat_map(|it| &it.spans);
        let (start, end) = (all().map(|it| *it.start()).min(), all().map(|it| *it.end()).max());
        let Some((start, end)) = start.zip(end) else { return Ok(None) };

        let names: Vec<_> = course.nodes.keys().cloned().collect();
        history.samples_within(&Vec::from_iter(&names), start..=end, |name, samples| {
            course.nodes.get_mut(name).into_iter().for_each(|node| node.take(samples));
        })?;

        let (judge, fleet) = (crate::ops::drift::judge(cluster)?, cluster.snapshot_with_peers());
        let mut is_noise = BTreeMap::new();
        for (name, node) in &mut course.nodes {
            let read = fleet.node(name).filter(|it| it.celsius().is_some());
            node.reports_throttling =
                read.map(|it| it.current_cooling().is_some_and(|it| it.throttles.is_some()));
            node.limit = fleet.node(name).and_then(|it| Some(it.hottest()?.crit?.0));
            let (Some(first), Some(last)) = (node.spans.first(), node.spans.last()) else {
                continue;
            };
            let (from, to) = (*first.start(), *last.end());
            let Some((read, mut changes)) = history.changes_after(name, from)? else { continue };
            // While it runs, no reading can be later than its end.
            node.knows_changes =
                *read.start() <= from && *read.end() >= if to < now { to } else { from };
            changes.retain(|it| node.meets(it.after.unwrap_or(it.time), it.time));
            changes.retain(|it| {
                !*is_noise.entry(it.key.clone()).or_insert_with(|| judge.is_never_flagged(&it.key))
            });
            course.changes.append(&mut changes);
        }

        let problems = history.problems(start)?.into_iter().chain(cluster.open_problems()?);
        let problems: BTreeMap<_, _> = problems.map(|it| (it.id.clone(), it)).collect();
        problems.into_values().for_each(|problem| course.add(problem));
        course.problems.sort_by_key(|(it, _)| (std::cmp::Reverse(it.symptom.severity), it.since));
        (course.suspects, course.shared) = suspects::rank(&course);
        Ok(Some(course))
    }

    pub(super) fn add(&mut self, problem: Problem) {
        let Problem { symptom, since, after, cleared, .. } = &problem;
        let (from, to) = (after.unwrap_or(*since), cleared.unwrap_or(Timestamp::MAX));
        let had_it = |name: &&NodeName| self.nodes.get(*name).is_some_and(|it| it.meets(from, to));
        let mut nodes: Vec<_> =
            symptom.nodes.iter().chain(&problem.recovered).filter(had_it).cloned().collect();
        nodes.sort();
        nodes.dedup();
        let is_remark = &*symptom.kind == "unjudged" && symptom.severity == Severity::Note;
        if !nodes.is_empty() && problem.part_of.is_none() && !is_remark {
            self.problems.push((problem, nodes));
        }
    }

    pub fn such(&self, holds: impl Fn(&NodeCourse) -> bool) -> Vec<&NodeName> {
        self.nodes.iter().filter(|(_, node)| holds(node)).map(|(name, _)| name).collect()
    }

    pub(super) fn needs_a_look(&self) -> bool {
        let is_unknown = |it: &NodeCourse| it.celsius.is_none() || it.is_partly_seen();
        !self.suspects.is_empty() || !self.shared.is_empty() || self.nodes.values().any(is_unknown)
    }
}
