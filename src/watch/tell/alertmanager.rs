//! Problems as the alerts of Alertmanager's API, version 2.
//!
//! Alertmanager knows an alert by its labels, and resolves it at `endsAt` unless it is sent again.
//! So a change of severity ends one alert and begins another. A problem that is silenced after it
//! was sent gets a silence there: to resolve it would be a false all-clear.

use std::collections::BTreeMap;

use anyhow::{Context, Result};
use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};

use super::event::ProblemEvent;
use super::http::Endpoint;
use super::ledger::ToldLedger;
use crate::model::problem::{MarkKind, Problem, Severity};
use crate::model::text::{clipped, inert};
use crate::watch::describe;

/// How long an alert outlives its watcher. It is long, since its end looks like an all-clear.
const HOLD: SignedDuration = SignedDuration::from_hours(1);
/// Long enough for Alertmanager's usual `group_wait` of 30 s.
const BRIEFLY: SignedDuration = SignedDuration::from_mins(2);
/// A silence there must have an end.
const FOR_EVER: SignedDuration = SignedDuration::from_hours(365 * 24);
const ALERTS_AT_ONCE: usize = 200;
const LONGEST_ANNOTATION: usize = 2_000;
const AUTHOR: &str = "kilter";

/// One server, by the URL of its web page.
pub struct Alertmanager(Endpoint);

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Alert {
    labels: BTreeMap<&'static str, String>,
    annotations: BTreeMap<&'static str, String>,
    starts_at: Timestamp,
    ends_at: Timestamp,
}

#[derive(PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Matcher {
    name: String,
    value: String,
    is_regex: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Silence {
    #[serde(default, skip_serializing)]
    id: String,
    matchers: Vec<Matcher>,
    starts_at: Timestamp,
    ends_at: Timestamp,
    created_by: String,
    comment: String,
    #[serde(default, skip_serializing)]
    status: SilenceStatus,
}

#[derive(Default, Deserialize)]
struct SilenceStatus {
    state: String,
}

/// Changes whenever Alertmanager must be told something before its next turn.
#[derive(PartialEq)]
pub struct AlertOutline {
    owed: Vec<(String, u32)>,
    silenced: Vec<(String, Timestamp)>,
}

impl AlertOutline {
    pub fn of(ledger: &ToldLedger, now: Timestamp) -> Self {
        Self {
            owed: ledger.owed(now).map(|(_, it)| (it.id.clone(), it.revision)).collect(),
            silenced: silenced(ledger, now).map(|(it, until)| (it.id.clone(), until)).collect(),
        }
    }
}

/// The problems that fire there although they are silenced here, and until when.
fn silenced(ledger: &ToldLedger, now: Timestamp) -> impl Iterator<Item = (&Problem, Timestamp)> {
    let firing = ledger.problems().filter(|it| it.is_open() && ledger.open_as(it).is_some());
    firing.filter_map(move |problem| {
        let mark = problem.mark(now).filter(|it| it.kind == MarkKind::Silenced)?;
        Some((problem, mark.until.or(mark.time.checked_add(FOR_EVER).ok())?))
    })
}

fn alert(
    cluster: &str,
    problem: &Problem,
    severity: Severity,
    now: Timestamp,
    ends_at: Timestamp,
) -> Alert {
    let (kind, nodes) = (&problem.symptom.kind, describe::nodes(problem));
    let capital = kind.chars().take(1).flat_map(char::to_uppercase).chain(kind.chars().skip(1));
    let labels = [
        ("alertname", format!("Kilter{}", String::from_iter(capital))),
        ("cluster", cluster.to_owned()),
        ("kind", kind.to_string()),
        ("problem", problem.id.clone()),
        ("severity", severity.name().to_owned()),
    ];
    let clues = describe::clues(problem, now).into_iter();
    let annotations = [
        (
            "summary",
            inert(&format!("{}: {}", clipped(&nodes, 200), problem.symptom.summary)).into_owned(),
        ),
        ("description", clues.map(|it| format!("{}: {}\n", it.label, inert(&it.text))).collect()),
        ("nodes", nodes),
    ];
    let annotations = annotations.map(|(name, text)| (name, clipped(&text, LONGEST_ANNOTATION)));
    // An alert that ends before it starts is refused.
    let starts_at = problem.since.min(ends_at);
    Alert { labels: labels.into(), annotations: annotations.into(), starts_at, ends_at }
}

impl Alertmanager {
    pub fn new(url: &str) -> Result<Self> {
        let base = url
            .trim()
            .trim_end_matches('/')
            .trim_end_matches("/alerts")
            .trim_end_matches("/api/v2");
        Ok(Self(Endpoint::new(base.trim_end_matches("/#"))?))
    }

    pub fn host(&self) -> &str {
        &self.0.host
    }

    /// Sends all that fires, and resolves what no longer does.
    pub async fn send_alerts(
        &self,
        cluster: &str,
        ledger: &ToldLedger,
        now: Timestamp,
    ) -> Result<()> {
        let mut alerts = Vec::new();
        for problem in ledger.problems() {
            let was = ledger.open_as(problem);
            let is = match problem.is_open() {
                true if problem.is_silenced(now) => was,
                is_open => is_open.then_some(problem.symptom.severity),
            };
            let [was, is] = [was, is].map(|it| it.filter(|&severity| severity > Severity::Note));
            let end = problem.cleared.unwrap_or(now);
            alerts.extend(is.map(|severity| alert(cluster, problem, severity, now, now + HOLD)));
            alerts
                .extend(was.filter(|_| was != is).map(|it| alert(cluster, problem, it, now, end)));
        }
        // An empty list still shows whether the server is there.
        for start in (0..alerts.len().max(1)).step_by(ALERTS_AT_ONCE) {
            let some = &alerts[start..alerts.len().min(start + ALERTS_AT_ONCE)];
            self.0.post("/api/v2/alerts", &some).await?;
        }
        Ok(())
    }

    /// An alert that resolves by itself.
    pub async fn send_briefly(&self, event: &ProblemEvent) -> Result<()> {
        let ProblemEvent { cluster, problem, time, .. } = event;
        let alert = alert(cluster, problem, problem.symptom.severity, *time, *time + BRIEFLY);
        self.0.post("/api/v2/alerts", &[alert]).await
    }

    /// Makes Kilter's silences there those of its problems. Anyone else's are left alone.
    pub async fn match_silences(
        &self,
        cluster: &str,
        ledger: &ToldLedger,
        now: Timestamp,
    ) -> Result<()> {
        if !ledger.problems().flat_map(|it| &it.marks).any(|it| it.kind == MarkKind::Silenced) {
            return Ok(());
        }
        let matcher = |name: &str, value: &str| Matcher {
            name: name.to_owned(),
            value: value.to_owned(),
            is_regex: false,
        };
        let there = serde_json::from_slice(&self.0.get("/api/v2/silences").await?);
        let mut there: Vec<Silence> =
            there.ok().context("its list of silences is not Alertmanager's")?;
        // Another watcher's cluster may have the same name, but not the same problems.
        let is_own =
            |it: &Matcher| it.name == "problem" && ledger.problems().any(|own| own.id == it.value);
        there.retain(|it| {
            it.created_by == AUTHOR
                && it.status.state != "expired"
                && it.matchers.iter().any(is_own)
        });
        for (problem, ends_at) in silenced(ledger, now) {
            let matchers = vec![matcher("cluster", cluster), matcher("problem", &problem.id)];
            let is_same = |it: &Silence| {
                it.matchers.contains(&matchers[1]) && it.ends_at.as_second() == ends_at.as_second()
            };
            if let Some(at) = there.iter().position(is_same) {
                there.swap_remove(at);
                continue;
            }
            let comment = problem.mark(now).map(describe::mark).unwrap_or_default();
            let (id, status, created_by) =
                (String::new(), SilenceStatus::default(), AUTHOR.to_owned());
            let silence =
                Silence { id, matchers, starts_at: now, ends_at, created_by, comment, status };
            self.0.post("/api/v2/silences", &silence).await?;
        }
        for lapsed in there {
            self.0.delete(&format!("/api/v2/silence/{}", lapsed.id)).await?;
        }
        Ok(())
    }
}
