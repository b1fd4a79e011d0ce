//! One node's rounds: what to read now, and what to remember for the next.

use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::backoff::Backoff;
use super::gpu::GpuPoller;
use super::pace::{Pace, Period};
use crate::model::request::Unreachable;
use crate::model::{NodeName, Observation, Sensor, SensorKind};
use crate::probe::sensors::{Depth, Layout, Load, survey_sources};
use crate::transport::{Lane, Link};

/// Once the packages have moved this many degrees, the cores' last readings no longer describe them.
const MOVED_CELSIUS: f64 = 3.0;

/// What a round is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    /// The console's: whatever is due.
    Paced { focused: bool },
    /// Every sensor, waiting this long for nvidia-smi.
    Whole { patience: Duration },
    /// Whatever is due, but never nvidia-smi.
    Peer,
}

pub struct Poller {
    node: NodeName,
    link: Arc<dyn Link>,
    pace: Pace,
    pub backoff: Backoff,
    layout: Option<Layout>,
    /// Word of sensors that a survey no longer found, until a round carries it.
    withdrawn: Vec<Sensor>,
    load: Load,
    gpus: GpuPoller,
    /// When each was last done; `None` makes it due.
    surveyed: Option<Instant>,
    cores_read: Option<Instant>,
    all_read: Option<Instant>,
    /// Each package's temperature when the cores were last read.
    packages_then: Vec<Option<f64>>,
}

fn due(last: Option<Instant>, period: Period) -> bool {
    last.is_none_or(|last| last.elapsed() >= period.0)
}

impl Poller {
    pub fn new(node: NodeName, link: Arc<dyn Link>, pace: Pace, seed: u64) -> Self {
        Self {
            node,
            link,
            pace,
            backoff: Backoff::new(seed),
            layout: None,
            withdrawn: Vec::new(),
            load: Load::default(),
            gpus: GpuPoller::default(),
            surveyed: None,
            cores_read: None,
            all_read: None,
            packages_then: Vec::new(),
        }
    }

    /// Ends any backoff, and makes the next round read every sensor.
    pub fn hurry(&mut self) {
        self.backoff.reset();
        self.all_read = None;
    }

    /// Asks the node whatever its backoff says: that is for callers to heed.
    pub async fn round(&mut self, round: Round) -> Observation {
        match self.read(round).await {
            Ok(seen) => {
                self.backoff.reset();
                seen
            }
            Err(why) => {
                self.backoff.failed(&why, self.pace.retry.0, Instant::now());
                // Nothing from before the outage may pass for current after it.
                (self.all_read, self.load) = (None, Load::default());
                self.gpus.interrupt();
                let seen = Observation::new(self.node.clone(), Timestamp::now());
                Observation { error: Some(why.reason.into()), ..seen }
            }
        }
    }

    async fn read(&mut self, round: Round) -> Result<Observation, Unreachable> {
        let mut seen = match self.read_files(round).await? {
            Some(seen) => seen,
            None => self.read_files(round).await?.ok_or_else(|| Unreachable {
                reason: "its sensors keep changing".to_owned(),
                advice: "wait until it has finished booting".to_owned(),
                needs_user: false,
            })?,
        };
        let gpus = match (self.layout.as_ref().and_then(Layout::nvidia_gpus), round) {
            (_, Round::Peer) => Vec::new(),
            (None, _) => self.gpus.withdraw(seen.time),
            (Some(due), Round::Paced { .. }) => {
                self.gpus.poll(&self.link, due, self.pace.gpu.0, Duration::ZERO).await
            }
            (Some(due), Round::Whole { patience }) => {
                self.gpus.poll(&self.link, due, Duration::ZERO, patience).await
            }
        };
        let sensors = seen.sensors.get_or_insert_default();
        // First, since a sensor that went in one survey may be back after the next.
        sensors.splice(..0, self.withdrawn.drain(..));
        sensors.extend(gpus);
        Ok(seen)
    }

    /// `None` if the survey proved outdated.
    async fn read_files(&mut self, round: Round) -> Result<Option<Observation>, Unreachable> {
        let whole = self.layout.as_ref().is_some_and(Layout::is_whole);
        let period = if whole { self.pace.survey } else { Some(self.pace.cores) };
        let holds = period.map_or(self.surveyed.is_some(), |period| !due(self.surveyed, period));
        let layout = match &mut self.layout {
            Some(layout) if holds => layout,
            old => {
                let new = Layout::new(&self.link.read(Lane::Fast, survey_sources()).await?);
                self.withdrawn
                    .extend(old.iter().flat_map(|old| old.withdrawn(&new, Timestamp::now())));
                (self.surveyed, self.all_read) = (Some(Instant::now()), None);
                old.insert(new)
            }
        };
        let depth = match round {
            _ if due(self.all_read, self.pace.others) => Depth::Drivers,
            Round::Whole { .. } => Depth::All,
            Round::Paced { focused: true } => Depth::Cores,
            _ if due(self.cores_read, self.pace.cores) => Depth::Cores,
            _ => Depth::Packages,
        };
        let answers = self.link.read(Lane::Fast, layout.request(depth)).await?;
        let mut seen = Observation::new(self.node.clone(), Timestamp::now());
        if !layout.read(depth, &answers, &mut self.load, &mut seen) {
            (self.surveyed, self.load) = (None, Load::default());
            return Ok(None);
        }
        self.plan_next(depth, seen.sensors.as_deref().unwrap_or_default());
        Ok(Some(seen))
    }

    fn plan_next(&mut self, depth: Depth, sensors: &[Sensor]) {
        let degrees = |sensor: &Sensor| sensor.celsius.map(|celsius| celsius.0);
        let packages =
            sensors.iter().filter(|sensor| sensor.kind == SensorKind::Package).map(degrees);
        let now = Instant::now();
        if depth == Depth::Drivers {
            self.all_read = Some(now);
        }
        if depth >= Depth::Cores {
            self.cores_read = Some(now);
            self.packages_then.clear();
            self.packages_then.extend(packages.clone());
        }
        // Where a package's own sensor has failed, its cores are all there is to go by.
        let moved = packages.zip(&self.packages_then).any(|(now, then)| {
            now.zip(*then).is_none_or(|(now, then)| (now - then).abs() >= MOVED_CELSIUS)
        });
        let mut cpu = sensors.iter().filter(|sensor| sensor.kind.is_cpu()).filter_map(degrees);
        if moved || cpu.any(|degrees| degrees >= self.pace.hot_celsius) {
            self.cores_read = None;
        }
    }
}
