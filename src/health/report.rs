//! What a judgement of readings comes to, in the words that every front shows.

use jiff::{SignedDuration, Timestamp};

use super::judge::Suspect;
use super::peers::PeerValues;
use crate::model::finding::Reason;
use crate::model::problem::Severity;
use crate::model::readings::number;
use crate::model::text::{age, count};
use crate::model::{NodeName, Text};
use crate::probe::facts::Template;

/// From so many nodes on, one fault is taken to have one cause, such as a switch or a server.
const WIDESPREAD: usize = 4;

/// The faults of the chosen nodes, and what could not be seen of them.
#[derive(Clone, Debug, Default)]
pub struct HealthReport {
    pub time: Timestamp,
    /// The most severe first.
    pub faults: Vec<HealthFault>,
    pub unread: Vec<HealthGap>,
    pub judged: Vec<NodeName>,
    /// Nodes that gave no readings.
    pub unjudged: Vec<NodeName>,
    /// Nodes that had never been read before, so that no rate is known.
    pub first_look: Vec<NodeName>,
}

/// What one check found on one node.
#[derive(Clone, Debug)]
pub struct HealthFault {
    pub node: NodeName,
    /// The folder of `rules/` that has the check.
    pub domain: Text,
    pub check: Text,
    /// The worst reading, which the sentences are about.
    pub key: Text,
    /// That and the others which are at fault, the worst first.
    pub keys: Vec<Text>,
    /// A module's label, a mount point or the latest line of the log.
    pub device: Option<Text>,
    pub value: f64,
    pub unit: Text,
    /// The value with its unit.
    pub shown: String,
    pub severity: Severity,
    pub probability: f64,
    /// The domain proposes to drain the node.
    pub drain: bool,
    pub summary: String,
    /// What like nodes show.
    pub peers: String,
    /// Whether it is still rising.
    pub trend: String,
    pub next: String,
    pub because: Vec<Reason>,
}

/// A key or a source that a node would not show. Hardware that it lacks is none.
#[derive(Clone, Debug)]
pub struct HealthGap {
    pub node: NodeName,
    pub name: Text,
    pub why: Text,
}

impl HealthReport {
    /// The faults that have one cause, the worst of each first. Notes of one check, and faults that
    /// are widespread, go together; two bad memory modules are two things to mend.
    pub fn by_cause(&self) -> Vec<Vec<&HealthFault>> {
        let mut alike = indexmap::IndexMap::<_, Vec<_>>::new();
        for fault in &self.faults {
            alike
                .entry((&fault.domain, &fault.check, fault.severity == Severity::Note))
                .or_default()
                .push(fault);
        }
        let mut causes = Vec::new();
        for ((.., is_note), mut faults) in alike {
            faults.sort_by(|a, b| {
                let chances = b.probability.total_cmp(&a.probability);
                b.severity.cmp(&a.severity).then(chances).then(b.value.total_cmp(&a.value))
            });
            match is_note || faults.len() >= WIDESPREAD {
                true => causes.push(faults),
                false => causes.extend(faults.into_iter().map(|fault| vec![fault])),
            }
        }
        causes.sort_by_key(|faults| std::cmp::Reverse(faults[0].severity));
        causes
    }
}

/// A suspect, and what is said of it.
pub(super) struct Wording<'a> {
    pub suspect: &'a Suspect<'a>,
    pub peers: Option<&'a PeerValues>,
    pub like_nodes: usize,
    pub others_with_signs: usize,
}

impl Wording<'_> {
    /// All but what the model decides.
    pub fn fault(&self) -> HealthFault {
        let Suspect { node, reading, check, intended, .. } = self.suspect;
        let mut summary = self.fill(&check.summary, reading.detail.as_deref());
        // A module's label belongs in the sentence; a line of the log is too long for it.
        let is_told = check.summary.names().any(|name| name == "detail");
        let label = reading.detail.as_deref().filter(|it| !is_told && it.len() <= 40);
        summary.extend(intended.as_deref().or(label).map(|it| format!(" ({it})")));
        if self.has("Rebooted") {
            summary += ", before the last reboot";
        }
        // The next step is a command to paste, in which the node's text stands between quotes.
        let quotable = reading.detail.as_deref().map(|it| it.replace('\'', r"'\''"));
        HealthFault {
            node: node.name.clone(),
            domain: check.domain.clone(),
            check: check.name.clone(),
            key: reading.key.clone(),
            keys: Vec::new(),
            device: reading.detail.clone(),
            value: reading.value,
            unit: reading.unit.clone(),
            shown: reading.text(),
            severity: Severity::Note,
            probability: 0.0,
            drain: false,
            summary,
            peers: self.peers(),
            trend: self.trend(),
            next: self.fill(&check.next, quotable.as_deref()),
            because: Vec::new(),
        }
    }

    fn has(&self, sign: &str) -> bool {
        self.suspect.signs.contains(&sign)
    }

    fn fill(&self, template: &Template, detail: Option<&str>) -> String {
        let Suspect { reading, check, rank, .. } = self.suspect;
        let names =
            check.keys.get(*rank).and_then(|keys| keys.capture(&reading.key)).unwrap_or_default();
        // A counter that was cleared shows less than the rise that it is blamed for.
        let risen: f64 = reading.shifts().iter().map(|shift| shift.by).sum();
        let value = reading.in_unit(if reading.is_counter {
            reading.value.max(risen)
        } else {
            reading.value
        });
        template.fill(|name| match name {
            "key" => Some(&*reading.key),
            "value" => Some(&*value),
            "detail" => detail,
            _ => names.iter().find(|it| it.0 == name).map(|it| it.1),
        })
    }

    fn peers(&self) -> String {
        let (reading, all) = (&self.suspect.reading, self.like_nodes);
        let Some((peers, (least, most))) =
            self.peers.and_then(|it| Some((it, it.span(reading.value)?)))
        else {
            return match all {
                0 => "there is no like node to compare it with".to_owned(),
                _ => format!("not seen on {}", count(all, "like node")),
            };
        };
        let (nodes, show) = (count(peers.others(), "like node"), |value| reading.in_unit(value));
        let mut text = match peers.quantile(0.5, reading.value) {
            _ if least == most => format!("{} on {nodes}", show(most)),
            Some(median) => format!(
                "{} to {} on {nodes}, with a median of {}",
                number(least),
                show(most),
                number(median)
            ),
            None => format!("{} to {} on {nodes}", number(least), show(most)),
        };
        if self.others_with_signs > 0 {
            text += &format!("; signs of it on {} of {all}", self.others_with_signs);
        }
        text
    }

    fn trend(&self) -> String {
        let Suspect { reading, readings, .. } = self.suspect;
        let (now, hour) = (readings.time, SignedDuration::from_hours(1));
        let ago = |time: Timestamp| age(now.duration_since(time).as_secs());
        let rise = reading.rise(hour, now);
        let amount = reading.in_unit(if reading.is_counter { rise.round() } else { rise.abs() });
        let is_moving = rise.abs() >= if reading.is_counter { 0.5 } else { 0.001 };
        match (reading.shifts().last(), reading.since) {
            _ if reading.is_stale => {
                "unknown: it can no longer be read, and this is its last value".to_owned()
            }
            _ if self.has("Saturated") => {
                "unknown: the counter is at its ceiling until it is cleared".to_owned()
            }
            (Some(last), _) if reading.unit.is_empty() => {
                format!("it changed between {} and {} ago", ago(last.from), ago(last.to))
            }
            (Some(last), since) if is_moving && last.to.duration_since(last.from) <= hour => {
                let span = since
                    .filter(|since| now.duration_since(*since) < hour)
                    .map_or("hour".to_owned(), ago);
                let way = if rise > 0.0 { "up" } else { "down" };
                format!("{way} by {amount} in the last {span}, most recently {} ago", ago(last.to))
            }
            (Some(last), _) if last.from == last.to => {
                format!("not rising: it last moved {} ago", ago(last.to))
            }
            (Some(last), _) => {
                format!("it last moved between {} and {} ago", ago(last.from), ago(last.to))
            }
            (None, Some(since)) => {
                format!("unchanged in the {} since it was first read", ago(since))
            }
            (None, None) if readings.has_past => "it is new since the last look".to_owned(),
            (None, None) => "unknown at a first look".to_owned(),
        }
    }
}
