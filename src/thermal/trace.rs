//! One node's past, and what can be read off it without a model.

use jiff::Timestamp;
use smallvec::SmallVec;

use super::fit::Line;
use super::quantile;
use crate::model::fleet::busy_share;
use crate::model::{Celsius, Node, Power};

/// A reading speaks for the load around it for this long.
const LOAD_HOLDS_SECONDS: i64 = 1_200;
/// Nodes of one round answer within this of each other.
const ROUND_SECONDS: i64 = 5;
const TREND_SECONDS: i64 = 300;
const RECENT_POINTS: usize = 30;
/// No heat sink lets a processor swing this far, again and again, at steady load.
const LEAP: f64 = 15.0;
/// More than any machine has; a larger number from a node must not size a list.
const MOST_SOCKETS: u32 = 64;
/// Fewer readings of an inlet cannot say what is usual for it.
const FEWEST_INLETS: usize = 5;

/// What a node showed at one time.
#[derive(Clone, Copy, Debug)]
pub struct HeatReading<'a> {
    pub time: Timestamp,
    /// Busy logical CPUs.
    pub busy: Option<f64>,
    pub cpus: Option<u32>,
    /// The hottest CPU sensor, then that of each socket, then the hottest GPU.
    pub celsius: Option<Celsius>,
    pub sockets: &'a [Option<Celsius>],
    pub gpu: Option<Celsius>,
    pub power: &'a Power,
}

/// An `Option<f64>` in a quarter of the room, since a survey holds millions.
#[derive(Clone, Copy, Debug)]
pub(super) struct Figure(f32);

impl Figure {
    fn of(value: Option<f64>) -> Self {
        Self(value.filter(|it| it.abs() < 1e6).map_or(f32::NAN, |it| it as f32))
    }

    fn of_heat(celsius: Option<Celsius>) -> Self {
        Self::of(celsius.map(|it| it.0).filter(|it| it.abs() < 1e3))
    }

    pub fn get(self) -> Option<f64> {
        (!self.0.is_nan()).then_some(f64::from(self.0))
    }
}

/// A socket or a GPU.
#[derive(Clone, Copy, Debug)]
pub(super) struct Part {
    pub celsius: Figure,
    pub watts: Figure,
}

/// A node's load and temperature at one time.
#[derive(Clone, Debug)]
pub(super) struct Point {
    pub second: i64,
    /// The share of its threads that were busy since the point before.
    pub busy: Figure,
    /// The hottest CPU sensor.
    pub celsius: Figure,
    pub inlet: Figure,
    /// Of the whole node, less what its GPUs are known to draw.
    pub watts: Figure,
    /// The hottest GPU, and the most that any draws.
    pub gpu: Part,
    /// Empty where no sensor names its socket.
    pub sockets: SmallVec<[Part; 2]>,
}

impl Point {
    /// The share of its cores that were busy. A core's second thread adds little heat.
    pub fn load(&self, threads_per_core: f64) -> Option<f64> {
        Some((self.busy.get()? * threads_per_core).min(1.0))
    }

    pub fn socket_celsius(&self, socket: usize) -> Option<f64> {
        match self.sockets.get(socket) {
            Some(part) => part.celsius.get(),
            None => self.celsius.get().filter(|_| socket == 0 && self.sockets.is_empty()),
        }
    }

    /// Unknown unless every socket's is known.
    pub fn package_watts(&self) -> Option<f64> {
        let all = self.sockets.iter().map(|it| it.watts.get()).sum::<Option<f64>>();
        all.filter(|_| !self.sockets.is_empty())
    }

    fn any_watts(&self) -> Option<f64> {
        self.package_watts().or(self.watts.get())
    }
}

/// A node's inlet now, in °C.
#[derive(Clone, Copy, Debug)]
pub(super) struct Inlet {
    pub celsius: f64,
    /// Over what is usual for it, where that is known.
    pub rise: Option<f64>,
}

/// A node's points, oldest first.
#[derive(Clone, Debug, Default)]
pub struct Trace {
    pub(super) points: Vec<Point>,
}

impl Trace {
    pub fn with_capacity(readings: usize) -> Self {
        // The present is added to them.
        Self { points: Vec::with_capacity(readings + 1) }
    }

    /// Readings come oldest first; one that is no later than the last replaces it.
    pub fn push(&mut self, reading: HeatReading) {
        let (second, power) = (reading.time.as_second(), reading.power);
        let sockets = reading.sockets.iter().enumerate().map(|(socket, &celsius)| Part {
            celsius: Figure::of_heat(celsius),
            watts: Figure::of(power.of_socket(socket).map(|it| it.0)),
        });
        let gpu_watts = power.gpu_watts.iter().flatten().map(|it| it.0).reduce(f64::max);
        // The GPUs' watts do not heat the sockets, so without theirs the node's say nothing.
        let of_gpus =
            if power.gpu_watts.is_empty() { Some(0.0) } else { power.of_all_gpus().map(|it| it.0) };
        let watts = power.watts.zip(of_gpus).map(|(node, gpus)| node.0 - gpus);
        while self.points.pop_if(|last| last.second >= second).is_some() {}
        self.points.push(Point {
            second,
            busy: Figure::of(busy_share(reading.busy, reading.cpus)),
            celsius: Figure::of_heat(reading.celsius),
            inlet: Figure::of_heat(power.inlet),
            watts: Figure::of(watts.filter(|&it| it > 0.0)),
            gpu: Part { celsius: Figure::of_heat(reading.gpu), watts: Figure::of(gpu_watts) },
            sockets: sockets.collect(),
        });
    }

    pub(super) fn push_present(&mut self, node: &Node, time: Timestamp) {
        // Cores are read less often than packages, and an old reading belongs to older watts.
        let mut hottest: Vec<Option<(bool, Celsius)>> = Vec::new();
        for sensor in node.current_sensors().iter().filter(|sensor| sensor.kind.is_cpu()) {
            let Some((socket @ ..MOST_SOCKETS, celsius)) = sensor.socket.zip(sensor.celsius) else {
                continue;
            };
            hottest.resize(hottest.len().max(socket as usize + 1), None);
            let own = Some((time.duration_since(sensor.time).as_secs() <= ROUND_SECONDS, celsius));
            if hottest[socket as usize] < own {
                hottest[socket as usize] = own;
            }
        }
        self.push(HeatReading {
            time,
            busy: node.busy,
            cpus: node.cpus,
            celsius: node.celsius(),
            sockets: &Vec::from_iter(hottest.into_iter().map(|it| Some(it?.1))),
            gpu: node.hottest_gpu().and_then(|it| it.celsius),
            power: node.power(),
        });
    }

    /// This node's load at each of another's points.
    pub(super) fn loads_at(&self, points: &[Point], threads_per_core: f64) -> Vec<Option<f64>> {
        let (mut own, mut latest) = (self.points.iter().peekable(), None::<&Point>);
        let load = |point: &Point| {
            while let Some(next) = own.next_if(|own| own.second <= point.second + ROUND_SECONDS) {
                latest = Some(next);
            }
            let own = latest.filter(|own| point.second - own.second <= LOAD_HOLDS_SECONDS)?;
            own.load(threads_per_core)
        };
        points.iter().map(load).collect()
    }

    /// A socket's heat shortly before a time. Points keep only whole seconds, so one in the same
    /// second could be from after it.
    pub(super) fn socket_before(&self, socket: usize, time: Timestamp) -> Option<f64> {
        let point = self.points.iter().rev().find(|it| it.second < time.as_second())?;
        point.socket_celsius(socket).filter(|_| time.as_second() - point.second <= TREND_SECONDS)
    }

    /// Degrees a minute over the last five, if there is a minute to go by.
    pub(super) fn trend(&self, of: impl Fn(&Point) -> Figure) -> Option<f64> {
        let end = self.points.last()?.second;
        let (mut line, mut earliest) = (Line::default(), 0.0);
        for point in self.points.iter().rev().take_while(|it| end - it.second <= TREND_SECONDS) {
            let Some(celsius) = of(point).get() else { continue };
            earliest = (point.second - end) as f64 / 60.0;
            line.add(earliest, celsius);
        }
        line.terms(0.0).filter(|_| earliest <= -1.0).map(|[_, slope]| slope)
    }

    pub(super) fn inlet(&self) -> Option<Inlet> {
        let celsius = self.points.last()?.inlet.get()?;
        let all: Vec<_> = self.points.iter().filter_map(|it| it.inlet.get()).collect();
        // An inlet that swings with the day has not risen until it passes its usual peak.
        let over = |past: &[f64]| {
            let level = |share| quantile(past.iter().copied(), share);
            let rise = celsius - level(0.5)?.max(level(0.95)? - 2.0);
            (past.len() >= FEWEST_INLETS).then_some(rise)
        };
        let recent = over(&all[..all.len() / 2]);
        // A failure that fills most of the history is still one, if the inlet never came back.
        let (first, later) = all.split_at((all.len() / 16).max(FEWEST_INLETS).min(all.len()));
        let lasting = over(first).filter(|&rise| {
            let risen = later.iter().skip_while(|&&it| it < celsius - rise / 3.0);
            recent.is_some() && risen.into_iter().all(|&it| it >= celsius - 2.0 * rise / 3.0)
        });
        Some(Inlet { celsius, rise: recent.into_iter().chain(lasting).reduce(f64::max) })
    }

    /// The reading has not moved, though the work has.
    pub(super) fn is_stuck(&self) -> bool {
        let Some(last) = self.points.last() else { return false };
        let same = self.points.iter().rev();
        let same =
            same.take_while(|it| it.celsius.get().is_some_and(|_| it.celsius.0 == last.celsius.0));
        let mut work: Vec<_> = same.filter_map(|it| work(it, last)).collect();
        work.sort_by(f64::total_cmp);
        // The two lowest and highest may be moments that the heat sink rode out.
        work.len() >= 8 && work[work.len() - 3] - work[2] >= 0.25
    }

    /// The reading has lately leapt both ways while the work held.
    pub(super) fn is_jumpy(&self) -> bool {
        let recent = &self.points[self.points.len().saturating_sub(RECENT_POINTS)..];
        let leaps = recent.windows(3).filter_map(|three| {
            let [a, b, c] = [0, 1, 2].map(|at| work(&three[at], &three[2]));
            let steady = (a? - b?).abs().max((b? - c?).abs()) < 0.15;
            let leap = three[2].celsius.get()? - three[1].celsius.get()?;
            (steady && three[2].second - three[1].second <= 120).then_some(leap)
        });
        let leaps: Vec<_> = leaps.filter(|leap| leap.abs() >= LEAP).collect();
        leaps.len() >= 3 && leaps.iter().any(|&it| it > 0.0) && leaps.iter().any(|&it| it < 0.0)
    }
}

/// Watts as a share of those at `reference`, or the busy share where that has none.
fn work(point: &Point, reference: &Point) -> Option<f64> {
    match reference.any_watts() {
        Some(watts) => Some(point.any_watts()? / watts),
        None => point.busy.get(),
    }
}
