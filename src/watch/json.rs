//! A problem as scripts and receivers get it.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::NodeName;
use crate::model::problem::{Mark, Problem};

/// The promised fields of a problem.
#[derive(Serialize)]
pub struct ProblemJson<'a> {
    id: &'a str,
    kind: &'a str,
    severity: &'static str,
    nodes: &'a [NodeName],
    summary: &'a str,
    since: Timestamp,
    after: Option<Timestamp>,
    seen: Timestamp,
    cleared: Option<Timestamp>,
    part_of: Option<&'a str>,
    evidence: Vec<ClueJson<'a>>,
    next: &'a str,
    unfit: bool,
    relapses: u32,
    mark: Option<MarkJson<'a>>,
    jobs: Option<Vec<JobJson<'a>>>,
}

#[derive(Serialize)]
struct ClueJson<'a> {
    label: &'a str,
    text: &'a str,
}

#[derive(Serialize)]
struct MarkJson<'a> {
    kind: &'static str,
    by: &'a str,
    time: Timestamp,
    note: &'a str,
    until: Option<Timestamp>,
}

#[derive(Serialize)]
struct JobJson<'a> {
    job: &'a str,
    name: &'a str,
    user: &'a str,
}

impl<'a> ProblemJson<'a> {
    /// With the mark that is in force at `now`.
    pub fn of(problem: &'a Problem, now: Timestamp) -> Self {
        let symptom = &problem.symptom;
        let mark = |it: &'a Mark| MarkJson {
            kind: it.kind.name(),
            by: &it.by,
            time: it.time,
            note: &it.note,
            until: it.until,
        };
        let jobs = problem.jobs.as_ref().map(|jobs| {
            jobs.iter().map(|it| JobJson { job: &it.job, name: &it.name, user: &it.user }).collect()
        });
        Self {
            id: &problem.id,
            kind: &symptom.kind,
            severity: symptom.severity.name(),
            nodes: &symptom.nodes,
            summary: &symptom.summary,
            since: problem.since,
            after: problem.after,
            seen: problem.seen,
            cleared: problem.cleared,
            part_of: problem.part_of.as_deref(),
            evidence: symptom
                .evidence
                .iter()
                .map(|it| ClueJson { label: &it.label, text: &it.text })
                .collect(),
            next: &symptom.next,
            unfit: symptom.unfit,
            relapses: problem.relapses,
            mark: problem.mark(now).map(mark),
            jobs,
        }
    }
}
