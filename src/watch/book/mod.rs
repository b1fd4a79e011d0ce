//! The book of problems: when a symptom opens one, changes one, and when one clears.
//!
//! A problem never splits, and clears only node by node as each is seen well. It has no clock and
//! no disk of its own.

mod identity;
mod trail;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::model::NodeName;
use crate::model::problem::{HitJob, Problem, Severity, Symptom};
use crate::model::text::sha256;
use crate::slurm::state::{Job, Queue};
use identity::{is_of, merged};
use trail::Trail;

/// How long a cleared problem stays in the book. History has it for longer.
pub const REMEMBERED: SignedDuration = SignedDuration::from_hours(24);
/// A problem that comes back within this time must then stay away four times as long to clear.
const RELAPSE: SignedDuration = SignedDuration::from_hours(2);
/// A pause between two judgements that is longer than this leaves an onset uncertain.
const GAP: SignedDuration = SignedDuration::from_mins(10);
const MOST_JOBS: usize = 1_000;

/// Whether a node that had a symptom is now seen to be without it.
pub type IsWell = Box<dyn Fn(&Symptom, &NodeName) -> bool + Send>;

/// All that one look of one kind has found.
pub struct Judgement {
    /// It speaks of the problems that have this source, and of no others.
    pub source: &'static str,
    pub time: Timestamp,
    /// The time of the oldest evidence that it rests on.
    pub as_of: Timestamp,
    pub symptoms: Vec<Symptom>,
    pub is_well: IsWell,
    pub patience: Patience,
    /// There will be no second look to wait for.
    pub at_once: bool,
    pub queue: Option<Arc<Queue>>,
}

/// In seconds.
#[derive(Clone, Copy)]
pub struct Patience {
    /// How long a symptom must last to count.
    pub opening: i64,
    pub opening_if_critical: i64,
    /// How long a node must be seen well.
    pub settling: i64,
}

/// The open and lately cleared problems, with what is still to be confirmed.
#[derive(Default)]
pub struct Book {
    pub problems: Vec<Problem>,
    /// Why history does not have the book as it is here.
    pub failure: Option<String>,
    /// When the nodes were last polled before this Kilter started, once history has been asked.
    pub last_watched: Option<Option<Timestamp>>,
    trails: BTreeMap<&'static str, Trail>,
}

impl Judgement {
    pub fn new(source: &'static str, time: Timestamp, patience: Patience, is_well: IsWell) -> Self {
        let (symptoms, at_once, queue) = Default::default();
        Self { source, time, as_of: time, symptoms, is_well, patience, at_once, queue }
    }

    /// For a look that is good enough only to see the worst.
    pub fn keep_critical(&mut self) {
        self.symptoms.retain(|it| it.severity == Severity::Critical);
        self.is_well = Box::new(|_, _| false);
    }
}

/// Open before cleared, the more severe first, and then the wider and the newer.
pub fn rank(problems: &mut [Problem]) {
    problems.sort_by_cached_key(|it| {
        let weight = (it.symptom.severity, it.symptom.nodes.len(), it.since);
        (it.cleared.map(Reverse), Reverse(weight), it.id.clone())
    });
}

fn unite<T: Ord + Clone>(own: &mut Vec<T>, more: &[T]) {
    own.extend_from_slice(more);
    own.sort();
    own.dedup();
}

impl Book {
    /// Takes in what history has, which other Kilters may have changed.
    pub fn adopt(&mut self, stored: Vec<Problem>, since: Timestamp) {
        let mut all: BTreeMap<_, _> = stored.into_iter().map(|it| (it.id.clone(), it)).collect();
        for mut own in self.problems.drain(..) {
            match all.get(&own.id) {
                Some(theirs) if self.failure.is_none() || !theirs.is_open() => continue,
                Some(theirs) => own.marks.clone_from(&theirs.marks),
                None => {}
            }
            all.insert(own.id.clone(), own);
        }
        self.problems = all.into_values().collect();
        self.problems.retain(|it| it.cleared.is_none_or(|cleared| cleared >= since));
    }

    pub fn unconfirmed(&self) -> impl Iterator<Item = &Symptom> {
        self.trails.values().flat_map(|trail| &trail.unconfirmed)
    }

    pub fn is_confirming(&self, source: &str) -> bool {
        self.trails
            .get(source)
            .is_some_and(|trail| trail.unconfirmed.iter().any(|it| it.severity > Severity::Note))
    }

    pub fn take(&mut self, mut judgement: Judgement) {
        let mut trail = self.trails.remove(judgement.source).unwrap_or_default();
        let time = judgement.time;
        let mut symptoms = std::mem::take(&mut judgement.symptoms);
        symptoms.sort_by_key(|it| Reverse((it.severity, it.nodes.len())));
        let is_ours = |it: &Problem| it.is_open() && it.source == judgement.source;
        let mut open =
            Vec::from_iter((0..self.problems.len()).filter(|&at| is_ours(&self.problems[at])));
        open.sort_by_key(|&at| self.problems[at].since);

        trail.unconfirmed.clear();
        let mut shown = BTreeMap::<usize, Vec<Symptom>>::new();
        // For each problem, the nodes whose symptom now belongs to another, and to which.
        let mut moved = BTreeMap::<usize, BTreeMap<NodeName, usize>>::new();
        for mut symptom in symptoms {
            let mut fits = open.clone();
            fits.retain(|&at| is_of(&self.problems[at], &symptom, time));
            fits.sort_by_key(|&at| self.problems[at].symptom.cause != symptom.cause);
            let known: Vec<_> = fits.iter().map(|&at| &self.problems[at].symptom).collect();
            let Some(first_seen) = trail.confirm(&mut symptom, &known, &judgement) else {
                continue;
            };
            let at = fits.first().copied().unwrap_or_else(|| {
                let after = trail.judged.or(self.last_watched.flatten());
                self.open(&symptom, first_seen, after, &judgement);
                open.push(self.problems.len() - 1);
                self.problems.len() - 1
            });
            for &other in fits.iter().skip(1) {
                unite(&mut symptom.subjects, &self.problems[other].symptom.subjects);
                moved
                    .entry(other)
                    .or_default()
                    .extend(symptom.nodes.iter().map(|it| (it.clone(), at)));
            }
            shown.entry(at).or_default().push(symptom);
        }

        let jobs =
            judgement.queue.as_ref().filter(|_| !open.is_empty()).map(|it| it.jobs_by_node());
        for at in open {
            let (now, moved) =
                (shown.remove(&at).and_then(merged), moved.remove(&at).unwrap_or_default());
            let heir = moved.values().next().map(|&heir| self.problems[heir].id.clone());
            let problem = &mut self.problems[at];
            let (revision, is_shown) = (problem.revision, now.is_some());
            if trail.follow(problem, now, |node| moved.contains_key(node), &judgement) {
                problem.part_of = heir;
                problem.clear(time);
            }
            jobs.iter().filter(|_| is_shown).for_each(|jobs| note_jobs(problem, jobs));
            if problem.revision != revision {
                let Problem { id, revision, .. } = &*problem;
                tracing::info!(id, revision, open = problem.is_open(), "problem changed");
            }
        }
        trail.end(&judgement);
        self.trails.insert(judgement.source, trail);
    }

    fn open(
        &mut self,
        symptom: &Symptom,
        first_seen: Timestamp,
        after: Option<Timestamp>,
        judgement: &Judgement,
    ) {
        let time = judgement.time;
        let is_recent = |it: &&Problem| {
            it.part_of.is_none() && it.cleared.is_some_and(|end| time.duration_since(end) < RELAPSE)
        };
        let earlier = self.problems.iter().filter(is_recent).filter(|it| is_of(it, symptom, time));
        let since = symptom.since.map_or(first_seen, |since| since.min(first_seen));
        let after = symptom.after.or(after).filter(|after| since.duration_since(*after) > GAP);
        let seed = format!("{} {} {time} {}", symptom.kind, symptom.cause, self.problems.len());
        let id = sha256(seed.as_bytes())[..8].to_owned();
        tracing::info!(id, kind = &*symptom.kind, nodes = symptom.nodes.len(), "problem opened");
        self.problems.push(Problem {
            id,
            source: judgement.source.to_owned(),
            symptom: symptom.clone(),
            since,
            after,
            seen: time,
            revision: 1,
            relapses: earlier.map(|it| it.relapses + 1).max().unwrap_or(0),
            ..Problem::default()
        });
    }
}

fn note_jobs(problem: &mut Problem, jobs: &BTreeMap<&NodeName, Vec<&Job>>) {
    let running = problem.symptom.nodes.iter().filter_map(|it| jobs.get(it)).flatten();
    let hit = |job: &&Job| HitJob {
        user: job.user.clone(),
        job: job.id.to_string(),
        name: job.name.clone(),
    };
    let (running, known) =
        (BTreeSet::from_iter(running.map(hit)), problem.jobs.get_or_insert_default());
    let new = running.into_iter().filter(|it| known.binary_search(it).is_err());
    let new: Vec<_> = new.take(MOST_JOBS.saturating_sub(known.len())).collect();
    unite(known, &new);
}
