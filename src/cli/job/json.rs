//! What `kilter job --json` and `kilter notice --json` print.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::NodeName;
use crate::ops::job::notice::DrainNotice;
use crate::ops::job::{JobCourse, JobReport, NodeCourse};
use crate::slurm::inquiry::JobRecord;

/// The lists about nodes are empty for a job that has not started.
#[derive(Serialize)]
pub struct JobReportJson<'a> {
    job: &'a str,
    parts: Vec<PartJson<'a>>,
    waiting: Vec<WaitingJson<'a>>,
    verdict: Option<String>,
    slowed_by: Option<&'a NodeName>,
    suspects: Vec<SuspectJson<'a>>,
    unseen: Vec<&'a NodeName>,
    partly_seen: Vec<&'a NodeName>,
    nodes: Vec<NodeJson<'a>>,
    problems: Vec<ProblemJson<'a>>,
    changes: Vec<ChangeJson<'a>>,
    warnings: &'a [String],
}

#[derive(Serialize)]
struct PartJson<'a> {
    job: &'a str,
    name: &'a str,
    user: &'a str,
    account: &'a str,
    state: String,
    slurm_state: &'a str,
    partitions: &'a [String],
    nodes: &'a [NodeName],
    submitted: Option<Timestamp>,
    start: Option<Timestamp>,
    end: Option<Timestamp>,
    limit_minutes: Option<u32>,
}

#[derive(Serialize)]
struct WaitingJson<'a> {
    jobs: Vec<&'a str>,
    reason: &'a str,
    details: &'a [String],
    slurm_reason: Option<&'a str>,
    stuck: bool,
}

#[derive(Serialize)]
struct SuspectJson<'a> {
    node: &'a NodeName,
    reasons: &'a [String],
}

#[derive(Serialize)]
struct NodeJson<'a> {
    node: &'a NodeName,
    seconds: f64,
    seen_seconds: f64,
    throttled_seconds: Option<f64>,
    peak_celsius: Option<f64>,
    peak_gpu_celsius: Option<f64>,
    busy_share: Option<f64>,
    changes_known: bool,
}

#[derive(Serialize)]
struct ProblemJson<'a> {
    id: &'a str,
    kind: &'a str,
    severity: &'static str,
    nodes: &'a [NodeName],
    summary: &'a str,
    since: Timestamp,
    cleared: Option<Timestamp>,
}

#[derive(Serialize)]
struct ChangeJson<'a> {
    node: &'a NodeName,
    key: &'a str,
    from: Option<&'a str>,
    to: Option<&'a str>,
    after: Option<Timestamp>,
    time: Timestamp,
}

impl<'a> JobReportJson<'a> {
    pub fn new(report: &'a JobReport) -> Self {
        let waiting = report.waits.iter().map(|it| WaitingJson {
            jobs: it.parts.iter().map(|&at| &*report.parts[at].id).collect(),
            reason: &it.reason.text,
            details: &it.reason.details,
            slurm_reason: report.parts[it.parts[0]].wait.as_ref().map(|wait| &*wait.reason),
            stuck: it.reason.is_stuck,
        });
        let course = || report.course.iter();
        let suspects = course().flat_map(|it| &it.suspects);
        let problems = course().flat_map(|it| &it.problems).map(|(it, nodes)| ProblemJson {
            id: &it.id,
            kind: &it.symptom.kind,
            severity: it.symptom.severity.name(),
            nodes,
            summary: &it.symptom.summary,
            since: it.since,
            cleared: it.cleared,
        });
        let changes = course().flat_map(|it| &it.changes).map(|it| ChangeJson {
            node: &it.node,
            key: &it.key,
            from: it.from.as_deref(),
            to: it.to.as_deref(),
            after: it.after,
            time: it.time,
        });
        Self {
            job: &report.id,
            parts: report.parts.iter().map(part).collect(),
            waiting: waiting.collect(),
            verdict: report.course.as_ref().map(JobCourse::verdict),
            slowed_by: report.suspect().map(|it| &it.node),
            suspects: suspects
                .map(|it| SuspectJson { node: &it.node, reasons: &it.reasons })
                .collect(),
            unseen: course().flat_map(|it| it.such(|node| node.samples == 0)).collect(),
            partly_seen: course().flat_map(|it| it.such(NodeCourse::is_partly_seen)).collect(),
            nodes: course().flat_map(|it| &it.nodes).map(node).collect(),
            problems: problems.collect(),
            changes: changes.collect(),
            warnings: &report.warnings,
        }
    }
}

fn part(part: &JobRecord) -> PartJson<'_> {
    PartJson {
        job: &part.id,
        name: &part.name,
        user: &part.user,
        account: &part.account,
        state: part.state.to_string(),
        slurm_state: &part.status,
        partitions: &part.partitions,
        nodes: &part.nodes,
        submitted: part.submitted,
        start: part.start,
        end: part.end,
        limit_minutes: part.limit_minutes,
    }
}

fn node<'a>((node, it): (&'a NodeName, &NodeCourse)) -> NodeJson<'a> {
    NodeJson {
        node,
        seconds: it.seconds().ceil(),
        seen_seconds: it.seen.min(it.seconds()).ceil(),
        throttled_seconds: it.throttled_seconds().map(f64::ceil),
        peak_celsius: it.celsius,
        peak_gpu_celsius: it.gpu_celsius,
        busy_share: it.busy,
        changes_known: it.knows_changes,
    }
}

/// One notice for each user.
#[derive(Serialize)]
pub struct NoticesJson<'a> {
    notices: Vec<NoticeJson<'a>>,
}

#[derive(Serialize)]
struct NoticeJson<'a> {
    user: &'a str,
    text: String,
    drains: Vec<DrainJson<'a>>,
    jobs: Vec<TouchedJson<'a>>,
}

#[derive(Serialize)]
struct DrainJson<'a> {
    nodes: &'a [NodeName],
    reason: &'a str,
}

#[derive(Serialize)]
struct TouchedJson<'a> {
    job: &'a str,
    name: &'a str,
    state: String,
    nodes: &'a [NodeName],
    end: Option<Timestamp>,
}

impl<'a> NoticesJson<'a> {
    pub fn new(notices: &'a [DrainNotice]) -> Self {
        let notice = |notice: &'a DrainNotice| {
            let jobs = notice.jobs.iter().map(|it| TouchedJson {
                job: &it.id,
                name: &it.name,
                state: it.state.to_string(),
                nodes: &it.nodes,
                end: it.end,
            });
            NoticeJson {
                user: &notice.user,
                text: notice.to_string(),
                drains: notice
                    .reasons
                    .iter()
                    .map(|(reason, nodes)| DrainJson { nodes, reason })
                    .collect(),
                jobs: jobs.collect(),
            }
        };
        Self { notices: notices.iter().map(notice).collect() }
    }
}
