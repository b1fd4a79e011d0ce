//! A hot spot, with its cause and whom it affects.

use std::collections::BTreeSet;
use std::fmt;

use jiff::Timestamp;

use super::series::Basis;
use super::signs::NEAR_MARGIN;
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
    Gpu,
}

impl Cause {
    pub const ALL: [Self; 8] = [
        Self::Busy,
        Self::Fan,
        Self::Rack,
        Self::Setting,
        Self::Sensor,
        Self::Room,
        Self::Cooling,
        Self::Gpu,
    ];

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
            Self::Gpu => {
                ["gpu", "GPU cooling", "drain it, then check that GPU's fan and heat sink"]
            }
        }
    }

    pub fn name(self) -> &'static str {
        self.words()[0]
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.name() == name)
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
    CoolerPeers,
    Watts,
}

impl Doubt {
    pub fn name(self) -> &'static str {
        match self {
            Self::Load => "load unknown",
            Self::Peers => "too few peers",
            Self::CoolerPeers => "some peers are far cooler",
            Self::Watts => "above its peers, watts unknown",
        }
    }

    fn advice(self) -> &'static str {
        match self {
            Self::CoolerPeers => {
                "compare their jobs, then their cooling; kilter hot --profiles lists all"
            }
            Self::Watts => "a hotter job would look the same; kilter doctor says how to read watts",
            Self::Load => "find its load; without it the cause cannot be told",
            Self::Peers => {
                "the cause cannot be told without like nodes at such a load; -i names them"
            }
        }
    }
}

/// Nodes that are hot for one reason.
#[derive(Clone, Debug)]
pub struct Incident {
    pub cause: Cause,
    /// The mean over its nodes.
    pub probability: f64,
    /// If all its nodes are in one.
    pub rack: Option<String>,
    pub nodes: Vec<NodeName>,
    /// What is lacking to call its nodes busy, if they are called that.
    pub doubt: Option<Doubt>,
    /// The node nearest its limit, of which the fields down to `because` speak.
    pub worst: NodeName,
    /// Of its processors or, if they are the trouble, its GPUs.
    pub celsius: f64,
    pub limit: f64,
    pub load_known: bool,
    /// What its heat was held against, and its watts and inlet where they were read.
    pub basis: Option<Basis>,
    pub watts: Option<f64>,
    pub inlet: Option<f64>,
    /// When the fault last showed, if the node has not been under such a load since.
    pub last_shown: Option<Timestamp>,
    /// Its watts or load as a share of full, if less could hide the fault.
    pub drive: Option<f64>,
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

/// "job 311 (vasp) of akim", or "2 jobs of akim, snovak: job 311 (vasp), job 312 (blast)".
pub fn describe_jobs<'a>(jobs: impl IntoIterator<Item = &'a Job>, most: usize) -> String {
    let jobs: Vec<_> = jobs.into_iter().collect();
    if jobs.is_empty() {
        return "no jobs".to_owned();
    }
    let users: BTreeSet<_> = jobs.iter().map(|job| job.user.clone()).collect();
    let named = jobs
        .iter()
        .map(|job| format!("job {} ({:.20})", job.id, &*crate::model::text::inert(&job.name)));
    let (users, named) = (some_of(users, most), some_of(named, most));
    match jobs.len() {
        1 => format!("{named} of {users}"),
        several => format!("{several} jobs of {users}: {named}"),
    }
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
            (None, size @ 2..) if matches!(self.cause, Cause::Room | Cause::Busy) => {
                count(size, "node")
            }
            _ => nodeset::fold(&self.nodes),
        }
    }

    /// What it is an incident of: one node, one rack, or nothing smaller than the fleet.
    pub fn scope(&self) -> &str {
        match self.cause {
            Cause::Fan | Cause::Sensor | Cause::Gpu => &self.worst,
            Cause::Rack | Cause::Setting | Cause::Cooling => {
                self.rack.as_deref().unwrap_or_default()
            }
            Cause::Room | Cause::Busy => self.doubt.map_or("", Doubt::name),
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
        let trend = self.last_shown.map_or(trend, |_| Some("not yet seen well".to_owned()));
        let words = [some(&self.throttling, "THROTTLING"), some(&self.drained, "drained"), trend];
        words.into_iter().flatten().collect::<Vec<_>>().join(", ")
    }

    /// Whether the load is known to explain it.
    pub fn is_benign(&self) -> bool {
        self.cause == Cause::Busy && self.doubt.is_none()
    }

    pub fn headline(&self) -> String {
        format!("{}  {}", self.place(), self.gist().join("  "))
    }

    /// How hot it is, why, and where it is going. The last may be empty.
    pub fn gist(&self) -> [String; 3] {
        // Rounding must not claim certainty.
        let (Self { cause, celsius, .. }, probability) = (self, self.probability.min(0.99));
        let cause =
            self.doubt.map_or(format!("{cause} {probability:.2}"), |it| it.name().to_owned());
        [format!("{celsius:.0}°C"), cause, self.course()]
    }

    /// All that a report says of nodes that are merely busy.
    pub fn aside(&self) -> String {
        let (size, Self { worst, celsius, .. }) = (count(self.nodes.len(), "node"), self);
        format!("Simply busy, no fault shows: {size}, up to {celsius:.0}°C on {worst}.")
    }

    /// A reason to give Slurm for a drain.
    pub fn drain_reason(&self) -> String {
        let cause = if self.doubt.is_some() { "cause unknown" } else { self.cause.words()[1] };
        match self.last_shown {
            Some(_) => format!("heat: {cause}, under load"),
            None => format!("heat: {cause}, {:.0} C", self.celsius),
        }
    }

    /// All that is known of it, as labelled lines.
    pub fn lines(&self) -> Vec<(&'static str, String)> {
        let part = if self.cause == Cause::Gpu { "'s GPU" } else { "" };
        let mut heat = match self.margin() {
            margin @ 0.0.. => format!("{}{part} is {margin:.0}°C from its limit", self.worst),
            margin => format!("{}{part} is {:.0}°C over its limit", self.worst, -margin),
        };
        let excesses = [(self.above_peers, "peers"), (self.above_past, "its past")];
        let excesses = excesses.map(|(by, of)| Some(format!("{:+} on {of}", by?.round() as i64)));
        let mut before = if self.last_shown.is_some() { "; under load it was " } else { ", " };
        for excess in excesses.into_iter().flatten() {
            heat.extend([std::mem::replace(&mut before, ", "), &excess]);
        }
        let mut lines = Vec::new();
        lines.extend((self.nodes.len() > 1).then(|| ("nodes", nodeset::fold(&self.nodes))));
        lines.push(("heat", heat));
        lines.extend(self.details.iter().map(|detail| ("seen", detail.clone())));
        let is_mild = self.margin() > NEAR_MARGIN && self.throttling.is_empty();
        let is_guess = self.basis == Some(Basis::Load) && self.inlet.is_none() && is_mild;
        if is_guess && matches!(self.cause, Cause::Fan | Cause::Rack) {
            lines.push((
                "caution",
                "no watts were read, so a hotter job could look like this".into(),
            ));
        }
        lines.extend(self.jobs.as_ref().map(|jobs| ("running", describe_jobs(jobs, JOBS_NAMED))));
        // A share is small where the next likeliest cause has the same sign, but it is still a reason.
        let reasons =
            self.because.iter().filter(|it| it.weight > 1e-6 && self.doubt.is_none()).take(3);
        lines.extend(reasons.map(|it| ("because", format!("{} ({})", it.text, it.source))));
        let next = self.doubt.map_or(self.cause.words()[2], Doubt::advice);
        let is_drained = self.drained.len() == self.nodes.len();
        let next = next.strip_prefix("drain it, then ").filter(|_| is_drained).unwrap_or(next);
        let proof = self.last_shown.map_or("", |_| "; it clears once it is well under such a load");
        lines.push(("next", format!("{next}{proof}")));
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
