//! A hot spot, with its cause and whom it affects.

use std::collections::BTreeSet;
use std::fmt;

use crate::model::finding::Reason;
use crate::model::text::{count, some_of};
use crate::model::{NodeName, nodeset};
use crate::slurm::state::Job;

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
    Room,
    Cooling,
}

impl Cause {
    pub const ALL: [Self; 7] =
        [Self::Busy, Self::Fan, Self::Rack, Self::Setting, Self::Sensor, Self::Room, Self::Cooling];

    /// Its name in JSON, its name for people, and what to do about it.
    fn words(self) -> [&'static str; 3] {
        match self {
            Self::Busy => ["busy", "simply busy", "no fault shows; kilter place spreads new work"],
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
            Self::Room => {
                ["room", "room cooling", "check the room's air or water now, and shed load"]
            }
            Self::Cooling => [
                "cooling",
                "short of cooling",
                "check its inlet air, fans and heat sinks; add no work",
            ],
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

/// Busy is only what is left when nothing else shows, which says little where little could show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Doubt {
    Load,
    Peers,
    Camps,
}

impl Doubt {
    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load unknown",
            Self::Peers => "too few peers",
            Self::Camps => "some peers are far cooler",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::Camps => {
                "compare their jobs, then their cooling; kilter hot --profiles lists all"
            }
            Self::Load => "find its load; without it the cause cannot be told",
            Self::Peers => {
                "the cause cannot be told without like nodes at such a load; -i names them"
            }
        }
    }
}

#[derive(Clone, Debug)]
pub struct Incident {
    pub cause: Cause,
    /// The mean over its nodes.
    pub probability: f64,
    pub rack: Option<String>,
    pub nodes: Vec<NodeName>,
    /// What is lacking to call its nodes busy, if they are called that.
    pub doubt: Option<Doubt>,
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

    /// "cn017", "r03 (40 nodes)" or "120 nodes".
    pub fn place(&self) -> String {
        match (&self.rack, self.nodes.len()) {
            (Some(rack), size @ 2..) => format!("{rack} ({})", count(size, "node")),
            (None, size @ 2..) if self.cause == Cause::Room => count(size, "node"),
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

    /// Whether the load is known to explain it.
    pub fn is_benign(&self) -> bool {
        self.cause == Cause::Busy && self.doubt.is_none()
    }

    pub fn headline(&self) -> String {
        // Rounding must not claim certainty.
        let (Self { cause, celsius, .. }, probability) = (self, self.probability.min(0.99));
        let cause =
            self.doubt.map_or(format!("{cause} {probability:.2}"), |it| it.name().to_owned());
        format!("{}  {celsius:.0}°C  {cause}  {}", self.place(), self.course())
    }

    /// A reason to give Slurm for a drain.
    pub fn drain_reason(&self) -> String {
        let cause = if self.doubt.is_some() { "cause unknown" } else { self.cause.words()[1] };
        format!("heat: {cause}, {:.0} C", self.celsius)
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
        let reasons =
            self.because.iter().filter(|it| it.weight >= 0.5 && self.doubt.is_none()).take(3);
        lines.extend(reasons.map(|it| ("because", format!("{} ({})", it.text, it.source))));
        let next = self.doubt.map_or(self.cause.words()[2], Doubt::advice);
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
