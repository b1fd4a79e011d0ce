//! How each node warms with load, which is all that is known of a job before it runs.
//!
//! The model is `celsius = idle + rise * load + below * load of the slot below`, where both loads
//! are smoothed as a heat sink smooths them. The lag of that smoothing is found by trying several.

use std::collections::BTreeMap;

use rayon::prelude::*;

use super::fit::{Fit, FitRecord, HeatSink, Inputs, Line, Prior, USUAL_LAG};
use super::median;
use super::peers::{FEWEST_PEERS, Group};
use super::series::Basis;
use super::standing::Excess;
use super::trace::{Point, Trace};
use crate::model::fleet::busy_share;
use crate::model::text::count;
use crate::model::{Cancelled, Control, Node};

const LAGS: [f64; 9] = [10.0, 20.0, 30.0, 45.0, 65.0, 95.0, 140.0, 210.0, 320.0];
/// A node that was seen at this load is known at full load too.
const FULL_ENOUGH: f64 = 0.85;
/// What is assumed of a server before any has been seen.
const ANY_SERVER: Prior = Prior { terms: [36.0, 32.0, 2.0], spread: [15.0, 15.0, 3.0] };

/// A steady temperature as a function of load, which runs from 0 to 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Curve {
    pub idle: f64,
    /// Degrees that its own full load adds.
    pub rise: f64,
    /// Degrees that a full load in the slot below adds.
    pub below: f64,
}

impl Curve {
    pub fn at(&self, [load, below]: Inputs) -> f64 {
        self.idle + self.rise * load + self.below * below
    }

    /// That of a socket or a core, from the line by which it differs from this one.
    fn of_part(&self, difference: &Line) -> Option<Self> {
        let [idle, rise] = difference.terms(0.2)?;
        Some(Self { idle: self.idle + idle, rise: self.rise + rise, ..*self })
    }
}

/// How one socket warms with load, and with power where that is known.
#[derive(Clone, Copy, Debug)]
pub struct SocketCurve {
    pub socket: u32,
    pub curve: Curve,
    /// For each of the watts that the profile goes by.
    pub celsius_per_watt: Option<f64>,
}

/// How warm one node gets at each load, and how fast.
#[derive(Clone, Debug)]
pub struct Profile {
    /// Of the hottest CPU sensor.
    pub curve: Curve,
    /// Seconds to cover 63% of a step in load.
    pub lag: f64,
    pub sockets: Vec<SocketCurve>,
    /// What the curves were fitted to.
    pub goes_by: Basis,
    pub samples: usize,
    /// Its own history fixes the curve. Otherwise it leans on its peers.
    pub learned: bool,
    /// The other like nodes that have readings.
    pub peers: usize,
    /// Load is the busy share of its threads times this, up to 1.
    pub threads_per_core: f64,
    /// The highest load at which it or a like node was seen.
    pub most_load: f64,
    /// Degrees above like nodes with as many busy cores, whatever power they draw.
    pub(super) above_like_load: Option<f64>,
    /// The mean load in the slot below, over its readings.
    usual_below: f64,
}

impl Profile {
    /// Where it comes from, in words.
    pub fn basis(&self) -> String {
        let reach = match self.most_load {
            most @ ..FULL_ENOUGH => format!(", up to {:.0}% load", 100.0 * most),
            _ => String::new(),
        };
        match (self.learned, self.peers) {
            (true, _) => {
                format!(
                    "learned from {} of {}{reach}",
                    count(self.samples, "reading"),
                    self.goes_by.name()
                )
            }
            (false, 0) => "little history and no like nodes: a usual server is assumed".to_owned(),
            (false, peers) => format!("little history: leans on {}", count(peers, "like node")),
        }
    }

    /// Its steady temperature. The curve holds only up to the loads that were seen: past them, it is
    /// taken to warm no faster than a usual server.
    pub fn at(&self, [load, below]: Inputs) -> f64 {
        let seen = if self.most_load < FULL_ENOUGH { load.min(self.most_load) } else { load };
        self.curve.at([seen, below]) + self.curve.rise.min(ANY_SERVER.terms[1]) * (load - seen)
    }

    /// The degrees that a full load adds.
    pub fn rise(&self) -> f64 {
        self.at([1.0, 0.0]) - self.curve.idle
    }

    /// Whether it, or a like node, was seen about as hot from work as this.
    pub fn has_seen(&self, celsius: f64) -> bool {
        celsius <= self.at([(self.most_load + 1.0 - FULL_ENOUGH).min(1.0), 1.0]) + 1.0
    }

    /// The share of the node's cores that are busy now.
    pub fn load(&self, node: &Node) -> Option<f64> {
        Some((busy_share(node.current_busy(), node.cpus)? * self.threads_per_core).min(1.0))
    }

    /// Takes curves that were fitted to watts. These do not mistake a node's jobs for its cooling.
    pub(super) fn go_by(&mut self, basis: Basis, mut sockets: Vec<SocketCurve>) {
        let below = self.curve.below;
        for SocketCurve { curve, .. } in &mut sockets {
            *curve = Curve { idle: curve.idle - below * self.usual_below, below, ..*curve };
        }
        let hottest = |load| sockets.iter().map(|it| it.curve.at([load, 0.0])).reduce(f64::max);
        let Some((idle, full)) = hottest(0.0).zip(hottest(1.0)) else { return };
        (self.curve, self.goes_by) = (Curve { idle, rise: (full - idle).max(1.0), below }, basis);
        if !self.sockets.is_empty() {
            self.sockets = sockets;
        }
    }
}

/// A point whose load is known.
struct Step {
    seconds: i64,
    loads: Inputs,
    celsius: Option<f64>,
}

/// A node's readings at the lag that suits them best.
#[derive(Clone)]
struct Digest {
    record: FitRecord,
    lag: Option<f64>,
    /// As it is now.
    sink: HeatSink,
    /// How far each socket lies below the hottest.
    sockets: Vec<Line>,
}

impl Digest {
    /// `below` holds the load of the slot below at each point, or is empty.
    fn of(points: &[Point], below: &[Option<f64>], threads_per_core: f64) -> Self {
        // While the node below was silent its warmth is unknown, and would pass for this one's own.
        let needs_below = 4 * below.iter().flatten().count() > points.len();
        let (mut steps, mut previous) = (Vec::with_capacity(points.len()), None);
        let mut sockets: Vec<Line> = Vec::new();
        for (at, point) in points.iter().enumerate() {
            let Some(load) = point.load(threads_per_core) else { continue };
            let below = below.get(at).copied().flatten();
            let seconds = previous.replace(point.second).map(|before| point.second - before);
            steps.push(Step {
                seconds: seconds.unwrap_or(i64::MAX),
                loads: [load, below.unwrap_or(0.0)],
                celsius: point.celsius.get().filter(|_| below.is_some() || !needs_below),
            });
            sockets.resize(sockets.len().max(point.sockets.len()), Line::default());
            for (line, own) in sockets.iter_mut().zip(&point.sockets) {
                if let Some((own, hottest)) = own.celsius.get().zip(point.celsius.get()) {
                    line.add(load, own - hottest);
                }
            }
        }
        let empty = FitRecord::for_steps(steps.iter().map(|it| it.seconds));
        let at_lag = |lag: Option<f64>| {
            let (mut record, mut sink) = (empty, HeatSink::new(lag.unwrap_or(USUAL_LAG)));
            for (at, step) in steps.iter().enumerate() {
                sink.step(step.seconds, step.loads);
                if let Some(celsius) = step.celsius {
                    record.half(at, steps.len()).add(sink.felt, celsius);
                }
            }
            Self { record, lag, sink, sockets: Vec::new() }
        };
        let mut best = at_lag(None);
        if best.record.whole().has_varied() {
            let noise = |it: &Self| it.record.older.noise() * it.record.newer.noise().max(0.1);
            let tried = LAGS.map(|lag| at_lag(Some(lag))).map(|it| (noise(&it), it));
            best = tried.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(best, |it| it.1);
        }
        Self { sockets, ..best }
    }

    /// A node that has changed keeps the shape of its past, moved to where it is now.
    fn curve(&self, prior: &Prior, now: Option<f64>) -> Curve {
        let Self { record, sink: HeatSink { least, most, .. }, .. } = self;
        let past = record.fit(&record.older, prior);
        let change = now.filter(|_| record.has_past()).map(|now| Excess {
            degrees: (now - past.at(*most)).max(0.0) + (now - past.at(*least)).min(0.0),
            usual: past.doubt(*most).hypot(record.older.noise().sqrt()),
        });
        let ([idle, rise, below], moved) = match change.filter(Excess::is_change) {
            Some(change) => (past.terms, change.degrees),
            None => (record.fit(&record.whole(), prior).terms, 0.0),
        };
        // Work never cools a node, whatever noise suggests.
        Curve { idle: idle + moved, rise: rise.max(1.0), below: below.max(0.0) }
    }
}

/// The fleet and its past. Each list but `groups` has an entry for each node.
pub(super) struct Past<'a> {
    pub traces: &'a [Trace],
    /// Whether a trace ends with a present reading.
    pub is_present: &'a [bool],
    pub groups: &'a [Group],
    pub below: &'a [Option<usize>],
}

/// One for each node that has readings of both heat and load.
pub(super) fn learn(past: &Past, control: &Control) -> Result<Vec<Option<Profile>>, Cancelled> {
    let Past { traces, is_present, groups, below } = *past;
    let mut threads = vec![1.0; traces.len()];
    for group in groups {
        group.members.iter().for_each(|&at| threads[at] = group.threads_per_core);
    }
    let digests = (0..traces.len()).into_par_iter().map(|at| {
        control.check()?;
        let points = &traces[at].points;
        let below = below[at].map(|below| traces[below].loads_at(points, threads[below]));
        Ok(Digest::of(points, &below.unwrap_or_default(), threads[at]))
    });
    let digests = digests.collect::<Result<Vec<_>, Cancelled>>()?;
    let mut profiles = vec![None; traces.len()];
    for group in groups {
        let mut members = group.members.clone();
        members.retain(|&at| digests[at].record.whole().count() > 0.0);
        let votes: Vec<_> = members.iter().map(|&at| digests[at].record.vote()).collect();
        let usual = Fit::of_group(&votes, &ANY_SERVER);
        let loose = if members.len() < FEWEST_PEERS { 2.5 } else { 1.0 };
        let spread = [3.0, 1.0 + 0.2 * usual.terms[1].abs(), 1.0].map(|spread| spread * loose);
        let prior = Prior { terms: usual.terms, spread };
        let lag = median(members.iter().filter_map(|&at| digests[at].lag)).unwrap_or(USUAL_LAG);
        for &at in &members {
            let (digest, whole) = (&digests[at], digests[at].record.whole());
            let last = traces[at].points.last().filter(|it| it.busy.get().is_some());
            let now = last.filter(|_| is_present[at]).and_then(|it| it.celsius.get());
            let curve = digest.curve(&prior, now);
            let sockets = (0..).zip(&digest.sockets).filter_map(|(socket, line)| {
                Some(SocketCurve { socket, curve: curve.of_part(line)?, celsius_per_watt: None })
            });
            profiles[at] = Some(Profile {
                curve,
                lag: digest.lag.unwrap_or(lag),
                sockets: sockets.collect(),
                goes_by: Basis::Load,
                samples: whole.count() as usize,
                learned: digest.lag.is_some(),
                peers: members.len() - 1,
                threads_per_core: group.threads_per_core,
                most_load: group.most_load,
                above_like_load: now.map(|now| now - usual.at(digest.sink.most)),
                usual_below: whole.mean_inputs()[1],
            });
        }
    }
    Ok(profiles)
}

/// What one core's sensor read.
#[derive(Clone, Copy, Debug)]
pub struct CoreReading {
    pub socket: u32,
    pub index: u32,
    pub celsius: f64,
}

/// How one core warms with load, by which the coolest cores are chosen.
#[derive(Clone, Copy, Debug)]
pub struct CoreCurve {
    pub socket: u32,
    pub index: u32,
    pub curve: Curve,
}

/// How far each core of a node lies below the hottest of its socket.
#[derive(Debug)]
pub struct Cores<'a> {
    profile: &'a Profile,
    lines: BTreeMap<(u32, u32), Line>,
}

impl<'a> Cores<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        Self { profile, lines: BTreeMap::new() }
    }

    pub fn add(&mut self, node: &Node, busy: Option<f64>, readings: &[CoreReading]) {
        let Some(busy) = busy_share(busy, node.cpus) else { return };
        let (load, mut hottest) =
            ((busy * self.profile.threads_per_core).min(1.0), BTreeMap::new());
        for &CoreReading { socket, celsius, .. } in readings {
            hottest.entry(socket).and_modify(|it| *it = celsius.max(*it)).or_insert(celsius);
        }
        for &CoreReading { socket, index, celsius } in readings {
            self.lines.entry((socket, index)).or_default().add(load, celsius - hottest[&socket]);
        }
    }

    pub fn curves(&self) -> Vec<CoreCurve> {
        let curves = self.lines.iter().filter_map(|(&(socket, index), line)| {
            let whole = self.profile.sockets.iter().find(|it| it.socket == socket);
            let curve = whole.map_or(&self.profile.curve, |it| &it.curve).of_part(line)?;
            Some(CoreCurve { socket, index, curve })
        });
        curves.collect()
    }
}
