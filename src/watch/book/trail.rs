//! Patience: a symptom must last to count, and a node must stay well to be let go.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};

use super::{Judgement, unite};
use crate::model::problem::{Problem, Severity, Symptom};
use crate::model::{NodeName, Text};

const LONGEST_SETTLING: SignedDuration = SignedDuration::from_hours(2);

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
pub struct Trail {
    sightings: BTreeMap<(Text, Place), Sightings>,
    /// By problem, as of the last judgement and as of the one being taken.
    was_well_since: BTreeMap<(String, Place), Timestamp>,
    well_since: BTreeMap<(String, Place), Timestamp>,
    milder_since: BTreeMap<String, Timestamp>,
    pub unconfirmed: Vec<Symptom>,
    pub judged: Option<Timestamp>,
}

fn places(symptom: &Symptom) -> Vec<Place> {
    match symptom.nodes.is_empty() {
        true => vec![None],
        false => symptom.nodes.iter().cloned().map(Some).collect(),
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
    pub fn confirm(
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
        let opens_whole = counts && known.is_empty();
        if !waiting.is_empty() && !opens_whole {
            let nodes: Vec<_> = waiting.into_iter().flatten().collect();
            symptom.nodes.retain(|it| nodes.binary_search(it).is_err());
            self.unconfirmed.push(Symptom { nodes, ..symptom.clone() });
        }
        counts.then_some(first_seen)
    }

    /// Takes a problem through one judgement, and says whether it is over. The nodes that have
    /// `moved` are now another problem's.
    pub fn follow(
        &mut self,
        problem: &mut Problem,
        now: Option<Symptom>,
        moved: impl Fn(&NodeName) -> bool,
        judgement: &Judgement,
    ) -> bool {
        let mut quiet = places(&problem.symptom);
        quiet.retain(|place| match place {
            Some(node) => !moved(node) && now.as_ref().is_none_or(|now| !now.is_on(node)),
            None => now.is_none(),
        });
        let (well, ill): (Vec<_>, Vec<_>) =
            quiet.into_iter().partition(|it| self.has_settled(problem, it, judgement));
        unite(&mut problem.recovered, &Vec::from_iter(well.into_iter().flatten()));
        let is_over = now.is_none() && ill.is_empty();
        let ill: Vec<_> = ill.into_iter().flatten().collect();
        match now {
            Some(now) => self.renew(problem, now, &ill, judgement),
            None if is_over => _ = self.milder_since.remove(&problem.id),
            None => problem.symptom.nodes = ill,
        }
        is_over
    }

    /// Whether a place that shows nothing now has been seen well for long enough.
    fn has_settled(&mut self, problem: &Problem, place: &Place, judgement: &Judgement) -> bool {
        if place.as_ref().is_some_and(|node| !(judgement.is_well)(&problem.symptom, node)) {
            return false;
        }
        let key = (problem.id.clone(), place.clone());
        let since = self.was_well_since.get(&key).copied().unwrap_or(judgement.time);
        self.well_since.insert(key, since);
        judgement.time.duration_since(since) >= settling(problem, judgement)
    }

    pub fn end(&mut self, judgement: &Judgement) {
        let Judgement { time, patience, .. } = *judgement;
        // A symptom that comes and goes still adds up.
        self.sightings.retain(|_, it| time.duration_since(it.last).as_secs() <= patience.opening);
        (self.was_well_since, self.judged) = (std::mem::take(&mut self.well_since), Some(time));
    }

    /// Brings a problem up to date with what shows now. `ill` have yet to be seen well.
    fn renew(
        &mut self,
        problem: &mut Problem,
        mut now: Symptom,
        ill: &[NodeName],
        judgement: &Judgement,
    ) {
        let (was, time, settling) =
            (&problem.symptom, judgement.time, settling(problem, judgement));
        // A fault that needs load to show does not become a note when the load drops.
        if now.severity == Severity::Note && was.severity > Severity::Note && was.load.is_some() {
            (now.severity, now.unfit) = (Severity::Warning, was.unfit);
        }
        let milder_since = self.milder_since.remove(&problem.id).unwrap_or(time);
        // One that has swung before, or whose other nodes are unseen, stays as severe as it was.
        let has_swung = problem.revision > 2 && !judgement.at_once;
        let hold = if has_swung { LONGEST_SETTLING } else { settling };
        if now.severity < was.severity
            && (!ill.is_empty() || time.duration_since(milder_since) < hold)
        {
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
