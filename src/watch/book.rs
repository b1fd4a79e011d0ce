//! The book of problems: when a symptom opens one, changes one, and when one clears.
//!
//! A problem never splits, and clears only node by node as each is seen well. It has no clock and
//! no disk of its own.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use jiff::{SignedDuration, Timestamp};

use crate::model::problem::{Clue, HitJob, Problem, Severity, Symptom};
use crate::model::text::sha256;
use crate::model::{NodeName, Text, nodeset};
use crate::slurm::state::Queue;

/// How long a cleared problem stays in the book. History has it for longer.
pub const REMEMBERED: SignedDuration = SignedDuration::from_hours(24);
/// A problem that comes back within this time must then stay away four times as long to clear.
const RELAPSE: SignedDuration = SignedDuration::from_hours(2);
const LONGEST_SETTLING: SignedDuration = SignedDuration::from_hours(2);
/// A problem younger than this may be the first sign of a wider one.
const YOUNG: SignedDuration = SignedDuration::from_mins(30);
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

/// A node, or the watch itself.
type Place = Option<NodeName>;

/// Of a symptom in one place, before it is part of a problem.
#[derive(Clone, Copy)]
struct Sightings {
    first: Timestamp,
    last: Timestamp,
}

/// What is remembered of one source between its judgements.
#[derive(Default)]
struct Trail {
    sightings: BTreeMap<(Text, Place), Sightings>,
    /// By problem.
    well_since: BTreeMap<(String, Place), Timestamp>,
    milder_since: BTreeMap<String, Timestamp>,
    unconfirmed: Vec<Symptom>,
    judged: Option<Timestamp>,
}

#[derive(Default)]
pub struct Book {
    pub problems: Vec<Problem>,
    /// Why history does not have the book as it is here.
    pub failure: Option<String>,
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

fn places(symptom: &Symptom) -> Vec<Place> {
    match symptom.nodes.is_empty() {
        true => vec![None],
        false => symptom.nodes.iter().cloned().map(Some).collect(),
    }
}

fn unite<T: Ord + Clone>(own: &mut Vec<T>, more: &[T]) {
    own.extend_from_slice(more);
    own.sort();
    own.dedup();
}

/// Whether a symptom is one of this problem. An old fault of one node is not a new one of forty.
fn is_of(problem: &Problem, symptom: &Symptom, now: Timestamp) -> bool {
    let known = &problem.symptom;
    let is_about_same = || {
        known.subjects == symptom.subjects
            || known.subjects.iter().any(|it| symptom.subjects.binary_search(it).is_ok())
    };
    let shares_enough = || {
        let shared = symptom.nodes.iter().filter(|it| known.is_on(it)).count();
        shared > 0
            && (2 * shared > symptom.nodes.len() || now.duration_since(problem.since) < YOUNG)
    };
    known.kind == symptom.kind
        && (known.cause == symptom.cause || is_about_same() && shares_enough())
}

/// Several symptoms as one, in the words of the first.
fn merged(symptoms: Vec<Symptom>) -> Option<Symptom> {
    let (more, mut all) = (symptoms.len().checked_sub(1)?, symptoms.into_iter());
    let mut first = all.next()?;
    for other in all {
        let text = format!("{}: {}", nodeset::fold(&other.nodes), other.summary);
        first.evidence.push(Clue::new("also", text));
        unite(&mut first.nodes, &other.nodes);
        unite(&mut first.subjects, &other.subjects);
        first.unfit |= other.unfit;
    }
    first.summary.extend((more > 0).then(|| format!(", and {more} more")));
    Some(first)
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
        self.trails.get(source).is_some_and(|trail| !trail.unconfirmed.is_empty())
    }

    pub fn take(&mut self, mut judgement: Judgement) {
        let mut trail = self.trails.remove(judgement.source).unwrap_or_default();
        let (time, forgotten) = (judgement.time, judgement.patience.opening);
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
                let after = trail.judged.filter(|it| first_seen.duration_since(*it) > GAP);
                self.open(&symptom, first_seen, after, &judgement);
                open.push(self.problems.len() - 1);
                self.problems.len() - 1
            });
            for &other in fits.iter().skip(1) {
                moved
                    .entry(other)
                    .or_default()
                    .extend(symptom.nodes.iter().map(|it| (it.clone(), at)));
            }
            shown.entry(at).or_default().push(symptom);
        }

        let jobs =
            judgement.queue.as_ref().filter(|_| !open.is_empty()).map(|it| it.jobs_by_node());
        let earlier = std::mem::take(&mut trail.well_since);
        for at in open {
            let (now, moved) =
                (shown.remove(&at).and_then(merged), moved.remove(&at).unwrap_or_default());
            let heir = moved.values().next().map(|&heir| self.problems[heir].id.clone());
            let problem = &mut self.problems[at];
            let (before, settling) = (problem.clone(), settling(problem, &judgement));
            let is_shown = |place: &Place| {
                now.as_ref().is_some_and(|now| place.as_ref().is_none_or(|node| now.is_on(node)))
            };
            let mut ill = Vec::new();
            for place in places(&problem.symptom).into_iter().filter(|it| !is_shown(it)) {
                if place.as_ref().is_some_and(|node| moved.contains_key(node)) {
                    continue;
                }
                let is_well =
                    place.as_ref().is_none_or(|it| (judgement.is_well)(&problem.symptom, it));
                let key = (problem.id.clone(), place.clone());
                let since = earlier.get(&key).copied().unwrap_or(time);
                if is_well && time.duration_since(since) >= settling {
                    unite(&mut problem.recovered, place.as_slice());
                } else {
                    trail.well_since.extend(is_well.then_some((key, since)));
                    ill.push(place);
                }
            }
            let is_over = now.is_none() && ill.is_empty();
            let ill: Vec<_> = ill.into_iter().flatten().collect();
            match now {
                Some(now) => trail.renew(problem, now, &ill, (time, settling)),
                None if is_over => {
                    problem.part_of = heir;
                    problem.clear(time);
                }
                None => problem.symptom.nodes = ill,
            }
            if let Some(jobs) = jobs.as_ref().filter(|_| problem.seen == time) {
                let running = problem.symptom.nodes.iter().filter_map(|it| jobs.get(it)).flatten();
                let running = running.map(|job| HitJob {
                    user: job.user.clone(),
                    job: job.id.to_string(),
                    name: job.name.clone(),
                });
                let (running, hit) =
                    (BTreeSet::from_iter(running), problem.jobs.get_or_insert_default());
                let room = MOST_JOBS.saturating_sub(hit.len());
                let new = Vec::from_iter(
                    running.into_iter().filter(|it| hit.binary_search(it).is_err()).take(room),
                );
                unite(hit, &new);
            }
            if problem.revision != before.revision {
                let Problem { id, revision, .. } = &*problem;
                tracing::info!(id, revision, open = problem.is_open(), "problem changed");
            }
        }
        // A symptom that comes and goes still adds up.
        trail.sightings.retain(|_, it| time.duration_since(it.last).as_secs() <= forgotten);
        trail.judged = Some(time);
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

/// How long a node of this problem must be seen well.
fn settling(problem: &Problem, judgement: &Judgement) -> SignedDuration {
    let seconds = match problem.relapses {
        _ if judgement.at_once => 0,
        0 => judgement.patience.settling,
        relapses => judgement.patience.settling.max(60) << (2 * relapses.min(5)),
    };
    SignedDuration::from_secs(seconds).min(LONGEST_SETTLING)
}

impl Trail {
    /// Leaves in a symptom the nodes on which it counts. If any are left, says when it first showed.
    fn confirm(
        &mut self,
        symptom: &mut Symptom,
        known: &[&Symptom],
        judgement: &Judgement,
    ) -> Option<Timestamp> {
        let Judgement { time, as_of, patience, at_once, .. } = *judgement;
        let wait = match symptom.severity {
            Severity::Critical => patience.opening_if_critical,
            _ => patience.opening,
        };
        let subject: Text = format!("{} {:?}", symptom.kind, symptom.subjects.first()).into();
        let (mut first_seen, mut waiting, places) = (time, Vec::new(), places(symptom));
        for place in &places {
            if known.iter().any(|it| place.as_ref().is_none_or(|node| it.is_on(node))) {
                continue;
            }
            let seen = self.sightings.entry((subject.clone(), place.clone()));
            let seen = seen.or_insert(Sightings { first: time, last: time });
            (seen.last, first_seen) = (time, first_seen.min(seen.first));
            if !at_once && as_of.duration_since(seen.first) < SignedDuration::from_secs(wait) {
                waiting.push(place.clone());
            }
        }
        let counts = waiting.len() < places.len();
        // A new problem opens whole, or the nodes that lag by a moment would page a second time.
        if !waiting.is_empty() && !(counts && known.is_empty()) {
            let nodes: Vec<_> = waiting.into_iter().flatten().collect();
            symptom.nodes.retain(|it| nodes.binary_search(it).is_err());
            self.unconfirmed.push(Symptom { nodes, ..symptom.clone() });
        }
        counts.then_some(first_seen)
    }

    /// Brings a problem up to date with what shows now. `ill` have yet to be seen well.
    fn renew(
        &mut self,
        problem: &mut Problem,
        mut now: Symptom,
        ill: &[NodeName],
        (time, settling): (Timestamp, SignedDuration),
    ) {
        let was = &problem.symptom;
        let milder_since = self.milder_since.remove(&problem.id).unwrap_or(time);
        if now.severity < was.severity && time.duration_since(milder_since) < settling {
            self.milder_since.insert(problem.id.clone(), milder_since);
            (now.severity, now.unfit) = (was.severity, was.unfit);
        }
        let had =
            |node: &NodeName| was.is_on(node) || problem.recovered.binary_search(node).is_ok();
        let is_worse = now.severity > was.severity
            || !now.nodes.iter().all(had)
            || now.subjects.iter().any(|it| was.subjects.binary_search(it).is_err());
        problem.revision += u32::from(is_worse || now.severity != was.severity);
        problem.worsened = if is_worse { Some(time) } else { problem.worsened };
        problem.recovered.retain(|it| !now.is_on(it));
        unite(&mut now.nodes, ill);
        unite(&mut now.subjects, &was.subjects);
        now.load = [now.load, was.load].into_iter().flatten().reduce(f64::max);
        (problem.symptom, problem.seen) = (now, time);
    }
}
