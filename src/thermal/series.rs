//! A node's temperatures beside what best explains them.
//!
//! Heat follows watts. Two jobs that keep every core busy can differ by a third in power and by
//! 20 °C, so load is used only where no watts were read, and then with wide margins.

use smallvec::SmallVec;

use super::fit::{FitRecord, HeatSink, Inputs, Prior};
use super::trace::{Point, Trace};
use crate::model::{Node, SensorKind};

/// Heat lingers longer than it builds, since fans slow down when a job ends.
const SHORTEST_LAG: f64 = 60.0;
/// How long the latest watts speak for a node.
const WAIT_SECONDS: i64 = 45;

/// What a part's temperature is held against.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Basis {
    PackageWatts,
    NodeWatts,
    Load,
    GpuWatts,
}

impl Basis {
    /// Best first.
    pub(super) const OF_CPUS: [Self; 3] = [Self::PackageWatts, Self::NodeWatts, Self::Load];

    pub fn name(self) -> &'static str {
        match self {
            Self::PackageWatts => "package watts",
            Self::NodeWatts => "node watts",
            Self::Load => "busy cores",
            Self::GpuWatts => "GPU watts",
        }
    }

    /// For drives that run from 0 to 1.
    pub(super) fn prior(self) -> Prior {
        match self {
            Self::Load => Prior { terms: [36.0, 32.0, 0.0], spread: [15.0, 15.0, 15.0] },
            _ => Prior { terms: [25.0, 45.0, 2.0], spread: [15.0, 20.0, 4.0] },
        }
    }

    /// The least standard deviation, in degrees, that is granted to a healthy part at this drive,
    /// however steady its past was. It stands for jobs of kinds that it has not yet run.
    pub(super) fn blur(self, drive: f64) -> f64 {
        match self {
            Self::PackageWatts => 1.5,
            Self::NodeWatts | Self::GpuWatts => 1.0 + 1.5 * drive,
            Self::Load => 1.5 + 4.0 * drive.sqrt(),
        }
    }
}

/// Reads one basis off one node's points.
#[derive(Clone, Copy)]
pub(super) struct Meter<'a> {
    pub basis: Basis,
    pub trace: &'a Trace,
    pub threads_per_core: f64,
    pub lag: f64,
    gpus: usize,
}

/// One part at one time. Its first input is its drive: watts or load, as a share of the most seen.
#[derive(Clone, Copy, Debug)]
pub(super) struct Cell {
    pub celsius: Option<f64>,
    pub felt: Inputs,
    /// The most that it can be feeling.
    pub most: Inputs,
}

/// One moment of a node: its inlet, its load, and each part's figures.
pub(super) struct SeriesRow {
    pub second: i64,
    /// Since the row before.
    pub seconds: i64,
    pub inlet: Option<f64>,
    pub load: Option<f64>,
    pub cells: SmallVec<[Cell; 2]>,
}

impl SeriesRow {
    pub fn mean(&self, of: impl Fn(&Cell) -> f64) -> f64 {
        self.cells.iter().map(of).sum::<f64>() / self.cells.len() as f64
    }
}

impl<'a> Meter<'a> {
    pub fn new(basis: Basis, node: &Node, trace: &'a Trace, threads: f64, lag: f64) -> Self {
        let gpus = node.sensors().iter().filter(|it| it.kind == SensorKind::Gpu).count();
        Self { basis, trace, threads_per_core: threads, lag: lag.max(SHORTEST_LAG), gpus }
    }

    /// The node's sockets, or 1 for its hottest GPU.
    pub fn parts(&self) -> usize {
        let sockets = self.trace.points.last().map_or(0, |it| it.sockets.len());
        if self.basis == Basis::GpuWatts { 1 } else { sockets.max(1) }
    }

    /// Watts or load.
    pub fn read(&self, point: &Point, part: usize) -> Option<f64> {
        match self.basis {
            Basis::PackageWatts => point.package_watts().and(point.sockets.get(part)?.watts.get()),
            // GPUs of unknown draw would swamp the processors'.
            Basis::NodeWatts => {
                point.watts.get().filter(|_| self.gpus == 0 || point.gpu.watts.get().is_some())
            }
            Basis::Load => point.load(self.threads_per_core),
            // Of several GPUs, the node's watts do not say which one draws them.
            Basis::GpuWatts => point.gpu.celsius.get().and(point.gpu.watts.get().or_else(|| {
                let rest = point.watts.get()? - point.package_watts()?;
                (self.gpus == 1 && rest > 0.0).then_some(rest)
            })),
        }
    }

    /// Watts are withheld for a round when a job starts, and are worth the wait.
    pub fn reads_now(&self) -> bool {
        let points = self.trace.points.iter().rev();
        let end = self.trace.points.last().map_or(0, |it| it.second);
        let mut recent = points.take_while(|it| end - it.second <= WAIT_SECONDS);
        recent.any(|point| self.read(point, 0).is_some())
    }

    /// The most that it read.
    pub fn peak(&self) -> Option<f64> {
        let parts = if self.basis == Basis::PackageWatts { self.parts() } else { 1 };
        let of = |point| (0..parts).filter_map(move |part| self.read(point, part));
        self.trace.points.iter().flat_map(of).reduce(f64::max)
    }

    /// The inputs for a drive that all sockets share.
    pub fn inputs(&self, drive: f64) -> Inputs {
        match self.basis {
            Basis::PackageWatts if self.parts() > 1 => [drive, drive],
            // Turbo gives the first busy cores more than their share of the power.
            Basis::Load => [drive, drive.sqrt() - drive],
            _ => [drive, 0.0],
        }
    }

    /// A row for each point at which it read something. A drive of 1 is `full` watts or load.
    pub fn rows(&self, full: f64) -> Vec<SeriesRow> {
        let (parts, mut previous) = (self.parts(), None);
        let mut sinks = vec![HeatSink::new(self.lag); parts];
        let row = |point: &Point| {
            let drives = (0..parts).map(|part| Some(self.read(point, part)? / full));
            let drives: SmallVec<[f64; 2]> = drives.collect::<Option<_>>()?;
            let seconds = previous.replace(point.second).map_or(i64::MAX, |it| point.second - it);
            let all: f64 = drives.iter().sum();
            let cells = sinks.iter_mut().zip(drives).enumerate().map(|(part, (sink, own))| {
                let mut inputs = self.inputs(own);
                // A socket downstream breathes what the others have warmed.
                if self.basis == Basis::PackageWatts && parts > 1 {
                    inputs[1] = (all - own) / (parts - 1) as f64;
                }
                sink.step(seconds, inputs);
                let (celsius, most) = match self.basis {
                    Basis::GpuWatts => (point.gpu.celsius.get(), sink.most),
                    Basis::Load => (point.socket_celsius(part), self.inputs(sink.most[0])),
                    _ => (point.socket_celsius(part), sink.most),
                };
                Cell { celsius, felt: sink.felt, most }
            });
            let (inlet, load) = (point.inlet.get(), point.load(self.threads_per_core));
            Some(SeriesRow { second: point.second, seconds, inlet, load, cells: cells.collect() })
        };
        self.trace.points.iter().filter_map(row).collect()
    }
}

/// What a fit needs of one part's cells.
pub(super) fn record(rows: &[SeriesRow], part: usize) -> FitRecord {
    let mut record = FitRecord::for_steps(rows.iter().map(|row| row.seconds));
    for (at, row) in rows.iter().enumerate() {
        if let Cell { celsius: Some(celsius), felt, .. } = row.cells[part] {
            record.half(at, rows.len()).add(felt, celsius);
        }
    }
    record
}
