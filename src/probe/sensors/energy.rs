//! Each package's power, from the RAPL energy counters of Intel and AMD. The facts are from the
//! kernel's powercap.rst and intel_rapl_common.c.

use super::survey::{RAPL_ZONES, SensorSurvey};
use super::topology::Topology;
use crate::model::power::{MOST_PARTS, WattsByPart};
use crate::model::request::Source;
use crate::model::{Power, Text, Watts};

/// The node's own clock, so that no delay on the way changes a span.
const UPTIME: &str = "/proc/uptime";
/// That clock counts hundredths, so a shorter span gives too much rounding.
const SHORTEST_SECONDS: f64 = 0.9;
/// The mean over a longer span says nothing of the present temperature.
const LONGEST_SECONDS: f64 = 120.0;
/// A counter that wrapped twice looks as if it had wrapped once. At this draw it cannot have.
const MOST_PACKAGE_WATTS: f64 = 600.0;
/// More than this is a counter that was reset.
const ABSURD_WATTS: f64 = 3_000.0;

#[derive(PartialEq)]
struct Counter {
    path: Text,
    /// `None` for psys, which counts the whole platform.
    socket: Option<usize>,
    /// Where it wraps. All counts are in microjoules.
    range: u64,
}

struct Counts {
    uptime: f64,
    each: Vec<Option<u64>>,
}

/// One node's counters. Watts come from the change between two counts.
#[derive(Default)]
pub struct EnergyCounters {
    counters: Vec<Counter>,
    /// Since Linux 5.10 only root may read them.
    needs_root: bool,
    since: Option<Counts>,
    /// Over the latest span, for each counter.
    watts: Option<Vec<Option<f64>>>,
}

impl EnergyCounters {
    /// `is_amd`: its counter is the whole package's, though some kernels list it for each die.
    pub(super) fn new(survey: &SensorSurvey, topology: &Topology, is_amd: bool) -> Self {
        let mut counters = Vec::<Counter>::new();
        for zone in survey.after(RAPL_ZONES).filter_map(|rest| rest.strip_suffix("/name")) {
            let file = |name| format!("{RAPL_ZONES}{zone}/{name}");
            let socket = match survey.text(&file("name")).unwrap_or_default() {
                "psys" => None,
                name => match socket(name, topology) {
                    None => continue,
                    socket => socket,
                },
            };
            let is_copy = is_amd && counters.iter().any(|it| it.socket == socket);
            if survey.has(&file("energy_uj")) && !is_copy {
                let range = survey.number(&file("max_energy_range_uj")).unwrap_or(0);
                counters.push(Counter { path: file("energy_uj").into(), socket, range });
            }
        }
        // One that fails would slow every round, unless all are only shut to us.
        let needs_root = counters.iter().all(|it| survey.text(&it.path).is_none());
        counters.retain(|it| needs_root || it.socket.is_some() || survey.text(&it.path).is_some());
        Self { needs_root: needs_root && !counters.is_empty(), counters, ..Self::default() }
    }

    pub fn needs_root(&self) -> bool {
        self.needs_root
    }

    /// Whether there is a count, but no earlier one to compare it with.
    pub fn has_one_count(&self) -> bool {
        self.since.is_some() && self.watts.is_none()
    }

    pub fn has_counted(&self) -> bool {
        self.since.is_some()
    }

    /// Keeps the counts from before a new survey, if that found the same counters.
    pub fn go_on_from(&mut self, old: &mut Self) {
        if self.counters == old.counters {
            (self.since, self.watts) = (old.since.take(), old.watts.take());
        }
    }

    fn paths(&self) -> impl Iterator<Item = Text> {
        let clock = (!self.counters.is_empty()).then(|| UPTIME.into());
        clock.into_iter().chain(self.counters.iter().map(|it| it.path.clone()))
    }

    /// Those that a round can read.
    pub(super) fn open_paths(&self) -> impl Iterator<Item = Text> {
        self.paths().filter(|_| !self.needs_root)
    }

    /// For counters that need root. Each line of the answer begins with its file.
    pub fn request(&self) -> Source {
        let words = ["grep", "-H", "", "--"].map(Text::from).into_iter().chain(self.paths());
        Source::as_root(words, true)
    }

    /// Takes what `request` printed, and says whether that held any count.
    pub fn read_output(&mut self, printed: &str) -> bool {
        self.read(|path| printed.lines().find_map(|it| it.strip_prefix(path)?.strip_prefix(':')));
        self.has_counted()
    }

    pub(super) fn read<'a>(&mut self, text: impl Fn(&str) -> Option<&'a str>) {
        if self.counters.is_empty() {
            return;
        }
        let uptime = text(UPTIME).and_then(|it| it.split(' ').next()?.parse::<f64>().ok());
        let each =
            Vec::from_iter(self.counters.iter().map(|it| text(&it.path)?.trim().parse().ok()));
        let Some(uptime) = uptime.filter(|_| each.iter().any(Option::is_some)) else {
            return self.forget();
        };
        self.watts = match self.since.as_ref().map(|then| (then, uptime - then.uptime)) {
            Some((_, seconds)) if (0.0..SHORTEST_SECONDS).contains(&seconds) => return,
            Some((then, seconds))
                if (0.0..=LONGEST_SECONDS).contains(&seconds)
                    && self.wraps_at_most_once_in(seconds) =>
            {
                let watts = |(at, counter): (usize, &Counter)| {
                    Some(counter.used(then.each[at]?, each[at]?)? as f64 / 1e6 / seconds)
                };
                Some(self.counters.iter().enumerate().map(watts).collect())
            }
            _ => None,
        };
        self.since = Some(Counts { uptime, each });
    }

    fn wraps_at_most_once_in(&self, seconds: f64) -> bool {
        let ranges = self.counters.iter().filter(|it| it.socket.is_some()).map(|it| it.range);
        ranges.filter(|&it| it > 0).all(|range| seconds * MOST_PACKAGE_WATTS * 1e6 < range as f64)
    }

    /// The mean over an outage says nothing of the present.
    pub fn forget(&mut self) {
        (self.since, self.watts) = (None, None);
    }

    /// Fills in the packages, and the node unless a better meter has.
    pub fn show(&self, power: &mut Power) {
        let Some(watts) = self.watts.as_ref().filter(|_| self.sockets() > 0) else {
            return power.package_watts.extend(self.unknown());
        };
        let sum = |socket| {
            let own = self.counters.iter().zip(watts).filter(|(it, _)| it.socket == socket);
            let sum = own.map(|(_, watts)| watts.filter(|it| *it < ABSURD_WATTS));
            Watts::plausible((sum.sum::<Option<f64>>()? * 10.0).round() / 10.0)
        };
        power.package_watts = (0..self.sockets()).map(|socket| sum(Some(socket))).collect();
        // Where the board does not feed psys, it counts a few watts or none.
        let packages = power.of_all_packages();
        power.watts = power.watts.or(sum(None).filter(|all| packages.is_some_and(|it| *all > it)));
    }

    /// Word that the packages' watts are unknown.
    pub fn unknown(&self) -> WattsByPart {
        WattsByPart::from_elem(None, self.sockets())
    }

    fn sockets(&self) -> usize {
        self.counters.iter().filter_map(|it| Some(it.socket? + 1)).max().unwrap_or(0)
    }
}

impl Counter {
    fn used(&self, then: u64, now: u64) -> Option<u64> {
        now.checked_sub(then).or_else(|| self.range.checked_sub(then)?.checked_add(now))
    }
}

/// Of "package-1" or "package-1-die-0". The zones' own numbers are in no order.
fn socket(name: &str, topology: &Topology) -> Option<usize> {
    let id = name.strip_prefix("package-")?.split('-').next()?.parse().ok()?;
    let socket = if topology.sockets == 0 { id } else { topology.package(id)?.socket };
    Some(socket as usize).filter(|&socket| socket < MOST_PARTS)
}
