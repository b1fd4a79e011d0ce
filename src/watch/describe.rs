//! Problems in words, for the console and the commands alike.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::Situation;
use crate::model::nodeset::fold;
use crate::model::problem::{Clue, HitJob, Mark, MarkKind, Problem, Severity};
pub use crate::model::text::clock;
use crate::model::text::{age, count, some_of};

/// A problem that has not shown for longer than this says so.
const UNSEEN_SECONDS: i64 = 1_800;
const JOBS_OF_A_USER: usize = 8;

/// How long it has lasted, or lasted.
pub fn lasted(problem: &Problem, now: Timestamp) -> String {
    age(problem.cleared.unwrap_or(now).duration_since(problem.since).as_secs())
}

pub fn onset(problem: &Problem) -> String {
    match problem.after {
        Some(after) => format!("began between {} and {}", clock(after), clock(problem.since)),
        None => format!("first seen {}", clock(problem.since)),
    }
}

/// Its severity, or what has become of it.
pub fn state(problem: &Problem) -> &'static str {
    if problem.is_open() { problem.symptom.severity.name() } else { "cleared" }
}

pub fn nodes(problem: &Problem) -> String {
    Some(fold(&problem.symptom.nodes)).filter(|it| !it.is_empty()).unwrap_or("kilter".to_owned())
}

/// Its summary, after what would change how it is read.
pub fn headline(problem: &Problem, now: Timestamp) -> String {
    let unseen = now.duration_since(problem.seen).as_secs();
    let mark = problem.mark(now).map(|it| format!("[{}] ", it.kind.name()));
    let is_old = problem.is_open() && unseen > UNSEEN_SECONDS;
    let unseen = is_old.then(|| format!("[{} ago] ", age(unseen)));
    mark.into_iter().chain(unseen).collect::<String>() + problem.symptom.summary.as_str()
}

pub fn mark(mark: &Mark) -> String {
    let until = mark.until.map(|it| format!(" until {}", clock(it))).unwrap_or_default();
    format!("{} by {} at {}{until}: {}", mark.kind.name(), mark.by, clock(mark.time), mark.note)
}

/// Each user's jobs: "job 311 (vasp), job 312 (blast)".
pub fn jobs_by_user<'a>(jobs: impl IntoIterator<Item = &'a HitJob>) -> BTreeMap<&'a str, String> {
    let mut users = BTreeMap::<_, Vec<_>>::new();
    jobs.into_iter().for_each(|it| {
        users.entry(&*it.user).or_default().push(format!("job {} ({:.30})", it.job, it.name))
    });
    users.into_iter().map(|(user, jobs)| (user, some_of(jobs, JOBS_OF_A_USER))).collect()
}

/// All that is known of a problem. What to do comes early, since a small screen shows few lines.
pub fn clues(problem: &Problem, now: Timestamp) -> Vec<Clue> {
    let symptom = &problem.symptom;
    let mut clues = vec![Clue::new("what", &*symptom.summary)];
    clues.extend((!symptom.nodes.is_empty()).then(|| Clue::new("nodes", fold(&symptom.nodes))));
    let relapses = (problem.relapses > 0)
        .then(|| format!("; it has come back {}", count(problem.relapses as usize, "time")));
    clues.push(Clue::new("onset", onset(problem) + relapses.unwrap_or_default().as_str()));
    let is_closed = problem.marks.last().is_some_and(|it| it.kind == MarkKind::Closed);
    match (problem.cleared, &problem.part_of) {
        (Some(time), Some(whole)) => {
            clues.push(Clue::new("ended", format!("{}, as part of problem {whole}", clock(time))))
        }
        (Some(time), None) if !is_closed => clues.push(Clue::new("cleared", clock(time))),
        (Some(_), None) => {}
        (None, _) => clues.push(Clue::new("next", &*symptom.next)),
    }
    clues.extend(problem.marks.iter().rev().map(|it| {
        let has_lapsed = problem.is_open() && problem.mark(now) != Some(it);
        Clue::new(if has_lapsed { "earlier" } else { "mark" }, mark(it))
    }));
    if problem.is_open() && now.duration_since(problem.seen).as_secs() > UNSEEN_SECONDS {
        let load = if symptom.load.is_some() { " under like load" } else { "" };
        let text = format!(
            "it last showed at {}, and stays open until its nodes are seen well{load}",
            clock(problem.seen)
        );
        clues.push(Clue::new("unseen", text));
    }
    clues.extend(symptom.evidence.iter().cloned());
    clues.extend(
        (!problem.recovered.is_empty()).then(|| Clue::new("well now", fold(&problem.recovered))),
    );
    let jobs = jobs_by_user(problem.jobs.iter().flatten()).into_iter();
    clues.extend(jobs.map(|(user, jobs)| Clue::new("hit", format!("{user}: {jobs}"))));
    clues
}

/// "3 open problems, 1 critical; 2 notes".
pub fn tally(situation: &Situation) -> String {
    let number =
        |severity| situation.open_problems().filter(|it| it.symptom.severity == severity).count();
    let [notes, warnings, critical] =
        [Severity::Note, Severity::Warning, Severity::Critical].map(number);
    let (nodes, awaited) = (count(situation.fleet.nodes.len(), "node"), situation.awaited());
    let mut text = match warnings + critical {
        0 if awaited.is_empty() => format!("No open problem among {nodes}"),
        0 => "Still looking".to_owned(),
        open => format!("{} among {nodes}", count(open, "open problem")),
    };
    text.extend((critical > 0).then(|| format!(", {critical} critical")));
    text.extend((notes > 0).then(|| format!("; {}", count(notes, "note"))));
    text.extend((!awaited.is_empty()).then(|| format!("; not yet judged: {}", awaited.join(", "))));
    text
}

/// A line for each symptom that has not yet lasted.
pub fn unconfirmed(situation: &Situation) -> Vec<String> {
    let worthy = situation.unconfirmed.iter().filter(|it| it.severity > Severity::Note);
    worthy
        .map(|it| format!("Not yet confirmed: {} {}: {}", it.kind, fold(&it.nodes), it.summary))
        .collect()
}
