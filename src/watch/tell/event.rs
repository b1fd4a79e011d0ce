//! What a receiver is told of one problem.

use jiff::Timestamp;
use serde::Serialize;

use crate::model::problem::{Problem, Severity, Symptom};
use crate::model::text::{clipped, inert};
use crate::watch::describe;
use crate::watch::json::ProblemJson;

/// Of the folded nodes and of the summary in a line, so that it fits a text message's first screens.
const LONGEST: usize = 300;

/// What has become of a problem since a receiver last heard of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Happening {
    Opened,
    Changed,
    Cleared,
}

/// News of a problem.
#[derive(Clone, Debug)]
pub struct ProblemEvent {
    pub happening: Happening,
    pub time: Timestamp,
    pub cluster: String,
    pub problem: Problem,
}

#[derive(Serialize)]
struct EventJson<'a> {
    event: &'static str,
    time: Timestamp,
    cluster: &'a str,
    /// Slack's and Mattermost's webhooks show a field of this name.
    text: String,
    problem: ProblemJson<'a>,
}

impl Happening {
    pub fn name(self) -> &'static str {
        match self {
            Self::Opened => "opened",
            Self::Changed => "changed",
            Self::Cleared => "cleared",
        }
    }
}

impl ProblemEvent {
    /// For trying a receiver.
    pub fn trial(cluster: String, time: Timestamp) -> Self {
        let symptom = Symptom {
            kind: "test".into(),
            severity: Severity::Warning,
            summary: "this is a test, and nothing is wrong".to_owned(),
            next: "nothing".to_owned(),
            ..Symptom::default()
        };
        let id = format!("test{}", time.as_second());
        let problem =
            Problem { id, symptom, since: time, seen: time, revision: 1, ..Problem::default() };
        Self { happening: Happening::Opened, time, cluster, problem }
    }

    /// One line, without the time and the cluster.
    pub fn line(&self) -> String {
        let (problem, symptom) = (&self.problem, &self.problem.symptom);
        let state = match (self.happening, &problem.part_of) {
            (Happening::Cleared, Some(whole)) => format!("now part of {whole}:"),
            (Happening::Cleared, None) => {
                format!("after {}:", describe::lasted(problem, self.time))
            }
            _ => symptom.severity.name().to_owned(),
        };
        let [nodes, summary] = [describe::nodes(problem), describe::headline(problem, self.time)]
            .map(|text| clipped(&text, LONGEST));
        let (event, id, kind) = (self.happening.name(), &problem.id, &symptom.kind);
        inert(&format!("{event} {id} {state} {kind} {nodes}: {summary}")).into_owned()
    }

    /// The line for a pager or a chat. There, `<` begins a link or calls a whole channel.
    pub fn text(&self) -> String {
        format!("{}: {}", inert(&self.cluster), self.line()).replace('<', "‹")
    }

    pub fn json(&self) -> impl Serialize {
        EventJson {
            event: self.happening.name(),
            time: self.time,
            cluster: &self.cluster,
            text: self.text(),
            problem: ProblemJson::of(&self.problem, self.time),
        }
    }
}
