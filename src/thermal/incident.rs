//! A hot spot, with its cause and whom it affects.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::finding::Reason;
use crate::model::queue::Job;
use crate::model::text::{count, some_of};
use crate::model::{NodeName, nodeset};

/// The most that a report names. The JSON has them all.
const JOBS_NAMED: usize = 100;

/// Spelled as the rules spell them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    Busy,
    Fan,
    Rack,
    Setting,
    Sensor,
}

impl Cause {
    pub const ALL: [Self; 5] = [Self::Busy, Self::Fan, Self::Rack, Self::Setting, Self::Sensor];

    /// Its name in JSON, its name for people, and what to do about it.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Busy => {
                ["busy", "simply busy", "nothing is broken; kilter place spreads new work"]
            }
            Self::Fan => {
                ["fan", "fan or heat sink", "drain it, then check its fans and heat sinks"]
            }
            Self::Rack => {
                ["rack", "rack cooling", "check the rack's air or water; drain it meanwhile"]
            }
            Self::Setting => [
                "setting",
                "drifted setting",
                "kilter drift shows it, and kilter fix plans the fix",
            ],
            Self::Sensor => {
                ["sensor", "bad sensor", "compare with the BMC's reading before acting"]
            }
        }
    }

    pub fn name(self) -> &'static str {
        self.words()[0]
    }
}

impl fmt::Display for Cause {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self.words()[1])
    }
}

#[derive(Clone, Debug)]
pub struct Incident {
    pub cause: Cause,
    /// The mean over its nodes.
    pub probability: f64,
    pub rack: Option<String>,
    pub nodes: Vec<NodeName>,
    /// The node nearest its limit, of which the next eight fields speak.
    pub worst: NodeName,
    pub celsius: f64,
    pub limit: f64,
    pub load_known: bool,
    pub above_peers: Option<f64>,
    pub above_past: Option<f64>,
    /// Degrees a minute.
    pub trend: Option<f64>,
    pub details: Vec<String>,
    pub because: Vec<Reason>,
    pub throttling: Vec<NodeName>,
    pub drained: Vec<NodeName>,
    /// Those running on its nodes; unknown without Slurm.
    pub jobs: Option<Vec<Job>>,
}

/// "2 jobs of akim, snovak: 311 vasp, 312 blast".
pub fn describe_jobs<'a>(jobs: impl IntoIterator<Item = &'a Job>, most: usize) -> String {
    let jobs: Vec<_> = jobs.into_iter().collect();
    if jobs.is_empty() {
        return "no jobs".to_owned();
    }
    let users: BTreeSet<_> = jobs.iter().map(|job| job.user.clone()).collect();
    let named =
        jobs.iter().map(|job| format!("{} {:.20}", job.id, &*crate::model::text::inert(&job.name)));
    let (users, named) = (some_of(users, most), some_of(named, most));
    format!("{} of {users}: {named}", count(jobs.len(), "job"))
}

impl Incident {
    pub fn margin(&self) -> f64 {
        self.limit - self.celsius
    }

    pub fn users(&self) -> Option<BTreeSet<&str>> {
        Some(self.jobs.as_ref()?.iter().map(|job| &*job.user).collect())
    }

    /// "cn017", or "r03 (40 nodes)".
    pub fn place(&self) -> String {
        match (&self.rack, self.nodes.len()) {
            (Some(rack), size @ 2..) => format!("{rack} ({})", count(size, "node")),
            _ => nodeset::fold(&self.nodes),
        }
    }

    /// Its trend, and whether it throttles or is drained.
    pub fn course(&self) -> String {
        let trend = self.trend.map(|trend| match trend {
            0.5.. => format!("rising {trend:.1}°C/min"),
            ..=-0.5 => format!("falling {:.1}°C/min", -trend),
            _ => "steady".to_owned(),
        });
        let some = |nodes: &[NodeName], word: &str| match nodes.len() {
            0 => None,
            all if all == self.nodes.len() => Some(word.to_owned()),
            part => Some(format!("{part} {word}")),
        };
        let words = [some(&self.throttling, "THROTTLING"), some(&self.drained, "drained"), trend];
        words.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// Busy is only what is left when nothing else shows, which says little of an unknown load.
    fn is_guess(&self) -> bool {
        self.cause == Cause::Busy && !self.load_known
    }

    pub fn headline(&self) -> String {
        // Rounding must not claim certainty.
        let (Self { cause, celsius, .. }, probability) = (self, self.probability.min(0.99));
        let cause = if self.is_guess() {
            "load unknown".to_owned()
        } else {
            format!("{cause} {probability:.2}")
        };
        format!("{}  {celsius:.0}°C  {cause}  {}", self.place(), self.course())
    }

    /// A reason to give Slurm for a drain.
    pub fn drain_reason(&self) -> String {
        format!("heat: {}, {:.0} C", self.cause, self.celsius)
    }

    /// All that is known of it, as labelled lines.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let mut heat = match self.margin() {
            margin @ 0.0.. => format!("{} is {margin:.0}°C from its limit", self.worst),
            margin => format!("{} is {:.0}°C over its limit", self.worst, -margin),
        };
        for (excess, of) in [(self.above_peers, "peers"), (self.above_past, "its past")] {
            heat.extend(excess.map(|excess| format!(", {:+} on {of}", excess.round() as i64)));
        }
        let mut lines = Vec::new();
        lines.extend((self.nodes.len() > 1).then(|| ("nodes", nodeset::fold(&self.nodes))));
        lines.push(("heat", heat));
        lines.extend(self.details.iter().map(|detail| ("seen", detail.clone())));
        lines.extend(self.jobs.as_ref().map(|jobs| ("running", describe_jobs(jobs, JOBS_NAMED))));
        let reasons = self.because.iter().filter(|reason| reason.weight >= 0.5).take(3);
        lines.extend(reasons.map(|it| ("because", format!("{} ({})", it.text, it.source))));
        let next = if self.is_guess() {
            "find its load; without it the cause cannot be told"
        } else {
            self.cause.words()[2]
        };
        lines.push(("next", next.to_owned()));
        lines
    }
}

impl fmt::Display for Incident {
    /// Wrapped to the formatter's width, if it has one.
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "{}", self.headline().trim_end())?;
        let width = f.width().unwrap_or(usize::MAX);
        self.lines().iter().try_for_each(|(label, text)| {
            let lines = crate::model::text::beside(&format!("  {label}"), 11, text, width);
            writeln!(f, "{}", lines.join("\n"))
        })
    }
}
