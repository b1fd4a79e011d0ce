//! A job's report as labelled lines, for the command and the console alike.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use jiff::Timestamp;

use super::{JobCourse, JobReport, NodeCourse};
use crate::model::NodeName;
use crate::model::compared::pair;
use crate::model::facts::FactChange;
use crate::model::nodeset::fold;
use crate::model::problem::Clue;
use crate::model::text::{beside, clipped, clock, inert, length, some_of};
use crate::slurm::inquiry::JobRecord;

/// Of each kind of line. The JSON has them all.
const LINES: usize = 12;

fn since(from: Timestamp, to: Timestamp) -> String {
    length(to.duration_since(from).as_secs())
}

/// The rest are among the problems and the changes.
fn reasons(all: &[String]) -> String {
    all[..all.len().min(3)].join("; it ")
}

/// The label stands before the first only.
fn labelled(label: &str, lines: impl IntoIterator<Item = String>) -> Vec<Clue> {
    let mut lines = lines.into_iter();
    let mut shown: Vec<_> = lines.by_ref().take(LINES).collect();
    shown.extend(Some(lines.count()).filter(|&it| it > 0).map(|it| format!("and {it} more")));
    let clue = |(at, text)| Clue::new(if at == 0 { label } else { "" }, text);
    shown.into_iter().enumerate().map(clue).collect()
}

fn state(part: &JobRecord, now: Timestamp) -> String {
    let status = part.status.replace('_', " ");
    let limit = part.limit_minutes.map(|it| format!(" of its {}", length(i64::from(it) * 60)));
    let limit = limit.unwrap_or_default();
    match (part.start.filter(|_| !part.nodes.is_empty()), part.end) {
        _ if part.wait.is_some() => match part.submitted {
            Some(time) => format!("pending for {}, since {}", since(time, now), clock(time)),
            None => status,
        },
        (Some(start), Some(end)) if part.state.has_ended() => {
            format!("{status} after {}{limit}; it began {}", since(start, end), clock(start))
        }
        (Some(start), _) => {
            format!("{status} for {}{limit}, since {}", since(start, now), clock(start))
        }
        (None, _) => format!("{status}, and it never started"),
    }
}

impl JobReport {
    pub fn title(&self) -> String {
        let first = &self.parts[0];
        let id = if self.parts.len() == 1 { &first.id } else { &*self.id };
        format!("Job {id} ({}) of {}", clipped(&first.name, 40), first.user)
    }

    /// For a terminal or a mail, in 80 columns.
    pub fn text(&self, now: Timestamp) -> String {
        let lines = self.lines(now).into_iter();
        let lines = lines.flat_map(|it| beside(&format!("  {}", it.label), 12, &it.text, 80));
        [inert(&self.title()).into_owned()].into_iter().chain(lines).map(|it| it + "\n").collect()
    }

    pub fn lines(&self, now: Timestamp) -> Vec<Clue> {
        let mut lines = labelled("state", self.states(now));
        let first = &self.parts[0];
        let account = Some(&first.account).filter(|it| !it.is_empty());
        let account = account.map(|it| format!(", account {it}")).unwrap_or_default();
        lines
            .push(Clue::new("in", format!("partition {}{account}", first.partitions.join(" or "))));
        for waiting in &self.waits {
            let part = &self.parts[waiting.parts[0]];
            let ids = some_of(waiting.parts.iter().map(|&at| &self.parts[at].id), 3);
            let ids = if self.parts.len() == 1 { String::new() } else { format!("job {ids}: ") };
            let why = [format!("{ids}{}", waiting.reason.text)];
            lines.extend(labelled("why", why.into_iter().chain(waiting.reason.details.clone())));
            lines.push(Clue::new("asks for", &waiting.request));
            let start = match part.start {
                _ if waiting.reason.is_stuck => "not until someone acts".to_owned(),
                Some(time) => format!("Slurm expects {}", clock(time)),
                None => "Slurm has no estimate".to_owned(),
            };
            lines.push(Clue::new("starts", start));
            let said = part.wait.iter().map(|it| &it.reason).filter(|it| !it.is_empty());
            lines.extend(said.map(|reason| Clue::new("in Slurm", reason)));
        }
        lines.extend(self.course.iter().flat_map(JobCourse::lines));
        lines.extend(labelled("warning", self.warnings.clone()));
        lines
    }

    fn states(&self, now: Timestamp) -> Vec<String> {
        if self.parts.len() == 1 {
            return vec![state(&self.parts[0], now)];
        }
        let in_full = |part: &JobRecord| format!("job {}: {}", part.id, state(part, now));
        if self.parts.len() <= 4 {
            return self.parts.iter().map(in_full).collect();
        }
        let mut alike = IndexMap::<_, Vec<_>>::new();
        self.parts.iter().for_each(|it| alike.entry(&it.status).or_default().push(it));
        let line = |(status, parts): (&String, Vec<&JobRecord>)| match &parts[..] {
            [only] => in_full(only),
            _ => format!(
                "jobs {}: {}",
                some_of(parts.iter().map(|it| &it.id), 4),
                status.replace('_', " ")
            ),
        };
        alike.into_iter().map(line).collect()
    }
}

impl JobCourse {
    pub fn verdict(&self) -> String {
        let (all, unseen) = (self.nodes.len(), self.such(|it| it.samples == 0).len());
        let shared = reasons(&self.shared);
        let has_gaps = self.nodes.values().any(|it| it.celsius.is_none() || it.is_partly_seen());
        match self.suspects.first() {
            Some(it) => {
                format!("{} most likely slowed it: it {}", it.node, reasons(&it.reasons))
            }
            None if !shared.is_empty() => format!("no one node stands out: each {shared}"),
            None if unseen == all => "unknown: Kilter has no history of its nodes for that time; \
                                      `kilter watch` keeps one"
                .to_owned(),
            None if has_gaps => "no node stands out in what was seen, but not all was".to_owned(),
            None => "no node stands out".to_owned(),
        }
    }

    fn lines(&self) -> Vec<Clue> {
        let mut lines = vec![Clue::new("verdict", self.verdict())];
        let mut others = IndexMap::<_, Vec<_>>::new();
        for it in self.suspects.iter().skip(1) {
            others.entry(reasons(&it.reasons)).or_default().push(&it.node);
        }
        let others = others.into_iter().map(|(why, nodes)| format!("{} {why}", fold(nodes)));
        let shared = self.shared.iter().filter(|_| !self.suspects.is_empty());
        lines.extend(labelled("also", shared.map(|it| format!("each node {it}")).chain(others)));

        let gap = |nodes: Vec<&NodeName>, what: &str| {
            (!nodes.is_empty()).then(|| format!("{}: {what}", fold(nodes)))
        };
        let is_half_read = |it: &NodeCourse| it.samples > 0 && !it.knows_changes;
        let gaps = [
            gap(self.such(|it| it.samples == 0), "not seen during the run"),
            gap(self.such(NodeCourse::is_partly_seen), "seen for only part of the run"),
            gap(self.such(is_half_read), "configuration not read throughout the run"),
        ];
        lines.extend(labelled("unseen", gaps.into_iter().flatten()));
        lines.extend(labelled("nodes", self.heat()));

        let problems = self.problems.iter().map(|(it, nodes)| {
            let (symptom, since) = (&it.symptom, clock(it.since));
            let end = it.cleared.map_or("still open".into(), |it| format!("until {}", clock(it)));
            let (nodes, severity) = (fold(nodes), symptom.severity.name());
            format!(
                "{nodes}: {} ({} {severity} {}, from {since}, {end})",
                symptom.summary, symptom.kind, it.id
            )
        });
        // Where nobody looked, "none" would pass for an all-clear.
        let none = |is_empty: bool, is_seen: fn(&NodeCourse) -> bool| {
            (is_empty && self.nodes.values().any(is_seen)).then(|| "none recorded".to_owned())
        };
        let no_problem = none(self.problems.is_empty(), |it| it.samples > 0);
        lines.extend(labelled("problems", problems.chain(no_problem)));
        let no_change = none(self.changes.is_empty(), |it| it.knows_changes);
        lines.extend(labelled("changes", self.folded_changes().into_iter().chain(no_change)));
        lines
    }

    /// Nodes within the same ten degrees share a line, the worst first.
    fn heat(&self) -> Vec<String> {
        let mut alike = BTreeMap::<_, Vec<_>>::new();
        for (name, node) in self.nodes.iter().filter(|it| it.1.samples > 0) {
            let band = node.celsius.map(|it| it as i64 / 10);
            alike
                .entry((node.throttled > 0.0, band, node.is_partly_seen()))
                .or_default()
                .push((name, node));
        }
        let line = |((throttled, _, is_partly_seen), nodes): (_, Vec<(&NodeName, &NodeCourse)>)| {
            let range = |of: fn(&NodeCourse) -> Option<f64>| {
                let values = || nodes.iter().filter_map(|it| of(it.1)).map(|it| it.round() as i64);
                let (low, high) = (values().min()?, values().max()?);
                Some(if low == high { low.to_string() } else { format!("{low}-{high}") })
            };
            let throttling = range(|it| Some((100.0 * it.throttled / it.seen).max(1.0)));
            let seen = range(|it| Some((100.0 * it.seen / it.seconds()).max(1.0)));
            let parts = [
                range(|it| it.celsius)
                    .map(|it| format!("peak {it} °C"))
                    .or(Some("heat unknown".into())),
                range(|it| it.gpu_celsius).map(|it| format!("GPU {it} °C")),
                range(|it| Some(100.0 * it.busy?)).map(|it| format!("{it}% busy")),
                match throttled {
                    true => throttling.map(|it| format!("throttled {it}% of the time")),
                    false if nodes.iter().all(|it| it.1.reports_throttling == Some(true)) => {
                        Some("no throttling".to_owned())
                    }
                    false => Some("no throttling seen, though not all CPUs report it".to_owned()),
                },
                seen.filter(|_| is_partly_seen).map(|it| format!("seen {it}% of the run")),
            ];
            let parts = Vec::from_iter(parts.into_iter().flatten()).join(", ");
            format!("{}: {parts}", fold(nodes.iter().map(|it| it.0)))
        };
        alike.into_iter().rev().map(line).collect()
    }

    fn folded_changes(&self) -> Vec<String> {
        let mut alike = BTreeMap::<_, Vec<&FactChange>>::new();
        for it in &self.changes {
            alike.entry((&it.key, &it.from, &it.to)).or_default().push(it);
        }
        let mut lines =
            Vec::from_iter(alike.into_iter().filter_map(|((key, from, to), changes)| {
                let earliest = changes.iter().map(|it| it.after.unwrap_or(it.time)).min()?;
                let latest = changes.iter().map(|it| it.time).max()?;
                let when = match (clock(earliest), clock(latest)) {
                    (earliest, latest) if earliest == latest => format!("at {latest}"),
                    (earliest, latest) => format!("between {earliest} and {latest}"),
                };
                let nodes = fold(changes.iter().map(|it| &it.node));
                let [from, to] = pair([from, to], 40);
                Some((latest, format!("{nodes}: {key} from {from} to {to}, {when}")))
            }));
        lines.sort();
        lines.into_iter().map(|it| it.1).collect()
    }
}
