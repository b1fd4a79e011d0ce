//! One node's rounds: what to read now, and what to remember for the next.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::{Instant, sleep};

use super::backoff::Backoff;
use super::bmc::BmcPoller;
use super::energy::{EnergyPoller, has_jumped, mean_celsius};
use super::gpu::GpuPoller;
use super::pace::{Pace, Period};
use super::slow::LONGEST_WAIT;
use crate::model::request::Unreachable;
use crate::model::{Host, NodeName, Observation, Sensor, SensorKind, Watts};
use crate::probe::sensors::advice::Unmetered;
use crate::probe::sensors::{Depth, Load, SensorLayout, survey_sources};
use crate::transport::{Lane, Link};

/// Once the packages have moved this many degrees, the cores' last readings no longer describe them.
const MOVED_CELSIUS: f64 = 3.0;

/// Between the two energy counts of a round that may wait.
const SPAN: Duration = Duration::from_secs(1);

/// Rounds that are this far apart wait for the slow sources. Left to the next round, their watts would
/// stand beside the temperatures of another job.
const LONG_ROUND: Duration = Duration::from_secs(20);

/// What a round's files and energy counters showed.
struct Look {
    seen: Observation,
    depth: Depth,
    /// RAPL's estimate of the whole node, for one that has no meter.
    psys: Option<Watts>,
}

/// What a round is for.
#[derive(Clone, Copy, PartialEq)]
pub enum Round {
    /// The console's: whatever is due.
    Paced { focused: bool },
    /// Every sensor, waiting this long for each slow source.
    Whole { patience: Duration },
    /// Whatever is due, but never nvidia-smi.
    Peer { patience: Duration },
}

/// What one node's rounds carry over: its sensors' files, its counters and its failures.
pub struct Poller {
    node: NodeName,
    link: Arc<dyn Link>,
    pace: Pace,
    pub backoff: Backoff,
    /// The node has rebooted, or its drivers have changed, since this was last taken.
    pub has_restarted: bool,
    layout: Option<SensorLayout>,
    /// Word of sensors that a survey no longer found, until a round carries it.
    withdrawn: Vec<Sensor>,
    load: Load,
    gpus: GpuPoller,
    energy: EnergyPoller,
    bmc: BmcPoller,
    /// The CPUs' temperature when the node's watts were last made due, and when that was.
    metered_at: Option<(f64, Instant)>,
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
    /// `state` is the cluster's folder.
    pub(super) fn new(
        host: &Host,
        link: Arc<dyn Link>,
        pace: Pace,
        state: &Path,
        seed: u64,
    ) -> Self {
        // Unset, writes use sudo. Reads recur, and sudo logs each, so they need to be asked for.
        let may_sudo = host.login.sudo == Some(true);
        Self {
            node: host.name.clone(),
            link,
            energy: EnergyPoller::new(may_sudo, pace.energy.0),
            bmc: BmcPoller::new(
                may_sudo,
                pace.bmc.0,
                state.join(format!("bmc/{}.json", host.name)),
            ),
            pace,
            backoff: Backoff::new(seed),
            has_restarted: false,
            layout: None,
            withdrawn: Vec::new(),
            load: Load::default(),
            gpus: GpuPoller::default(),
            metered_at: None,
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
        self.energy.hurry();
        self.bmc.hurry();
    }

    /// From the latest survey.
    pub fn layout(&self) -> Option<&SensorLayout> {
        self.layout.as_ref()
    }

    /// Why `seen`, the latest round, lacks package watts or an inlet.
    pub fn unmetered(&mut self, seen: &Observation) -> Vec<Unmetered> {
        let Some(layout) = &mut self.layout else { return Vec::new() };
        let packages = match (self.energy.failure.clone(), layout.energy()) {
            (Some(why), _) => Unmetered::CountersFailed(why),
            (None, energy) if energy.unknown().is_empty() => Unmetered::NoCounters,
            (None, energy) if energy.has_counted() => Unmetered::CountersStill,
            _ if self.energy.may_sudo => Unmetered::CountersFailed("no answer".to_owned()),
            _ => Unmetered::CountersNeedRoot,
        };
        let inlet = match &self.bmc.latest {
            _ if !layout.has_bmc() => Unmetered::NoBmc,
            _ if !self.pace.ask_bmc => Unmetered::BmcTurnedOff,
            None => Unmetered::BmcSilent,
            Some(Ok(_)) => Unmetered::NoInletSensor,
            Some(Err(why)) => Unmetered::BmcFailed(why.clone()),
        };
        let packages = seen.power.of_all_packages().is_none().then_some(packages);
        packages.into_iter().chain(seen.power.inlet.is_none().then_some(inlet)).collect()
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
                self.interrupt();
                let seen = Observation::new(self.node.clone(), Timestamp::now());
                Observation { error: Some(why.reason.into()), ..seen }
            }
        }
    }

    fn interrupt(&mut self) {
        self.gpus.interrupt();
        self.energy.interrupt();
        self.bmc.interrupt();
        self.layout.iter_mut().for_each(|layout| layout.energy().forget());
    }

    /// As `round`, but a failure is not noted.
    pub async fn read(&mut self, round: Round) -> Result<Observation, Unreachable> {
        let patience = match round {
            Round::Paced { .. } if self.pace.round.0 >= LONG_ROUND => LONGEST_WAIT,
            Round::Paced { .. } => Duration::ZERO,
            Round::Whole { patience } | Round::Peer { patience } => patience,
        };
        let mut look = self.look(round, patience).await?;
        // Watts take two counts. The temperatures are read again, to go with them.
        if patience >= SPAN && self.layout.as_mut().is_some_and(|it| it.energy().has_one_count()) {
            sleep(SPAN).await;
            self.energy.hurry();
            self.cores_read = None;
            look = self.look(round, patience).await?;
        }
        let Look { mut seen, depth, psys } = look;
        let gpus = match (self.layout.as_ref().and_then(SensorLayout::nvidia_gpus), round) {
            (_, Round::Peer { .. }) => Vec::new(),
            (None, _) => self.gpus.withdraw(seen.time),
            (Some(due), Round::Paced { .. }) => {
                self.gpus.poll(&self.link, due, self.pace.gpu.0, patience).await
            }
            (Some(due), Round::Whole { patience }) => {
                self.gpus.poll(&self.link, due, Duration::ZERO, patience).await
            }
        };
        let sensors = seen.sensors.get_or_insert_default();
        // First, since a sensor that went in one survey may be back after the next.
        sensors.splice(..0, self.withdrawn.drain(..));
        sensors.extend(gpus);
        if !self.gpus.watts().is_empty() {
            seen.power.gpu_watts = self.gpus.watts().clone();
        }
        if self.pace.ask_bmc && self.layout.as_ref().is_some_and(SensorLayout::has_bmc) {
            self.bmc.poll(&self.link, patience).await;
            self.bmc.show(&mut seen, depth >= Depth::Cores);
        }
        self.follow_load(&seen);
        let has_gpus = self.layout.as_ref().and_then(SensorLayout::nvidia_gpus).is_some();
        // A peer's GPUs are not asked, so their part of its watts is unknown.
        let is_telling = !(has_gpus && matches!(round, Round::Peer { .. }));
        seen.power.watts = seen.power.watts.or(psys).filter(|_| is_telling);
        Ok(seen)
    }

    async fn look(&mut self, round: Round, patience: Duration) -> Result<Look, Unreachable> {
        let (mut seen, depth) = match self.read_files(round).await? {
            Some(read) => read,
            None => {
                self.has_restarted = true;
                self.read_files(round).await?.ok_or_else(|| {
                    Unreachable::new(
                        "its sensors keep changing",
                        "wait until it has finished booting",
                    )
                })?
            }
        };
        let metered = seen.power.watts.take();
        if let Some(layout) = &mut self.layout {
            self.energy.poll(&self.link, layout.energy(), patience, &mut seen).await;
        }
        let psys = std::mem::replace(&mut seen.power.watts, metered);
        Ok(Look { seen, depth, psys })
    }

    /// The node's watts are read seldom, so a change of load makes them due.
    fn follow_load(&mut self, seen: &Observation) {
        let Some(now) = seen.power.watts.and_then(|_| mean_celsius(seen)) else { return };
        let (then, since) = *self.metered_at.get_or_insert((now, Instant::now()));
        if has_jumped(Some(then), Some(now)) && since.elapsed() >= self.energy.unsettled_period() {
            (self.metered_at, self.all_read) = (None, None);
            self.bmc.refresh();
        }
    }

    /// `None` if the survey proved outdated.
    async fn read_files(
        &mut self,
        round: Round,
    ) -> Result<Option<(Observation, Depth)>, Unreachable> {
        let whole = self.layout.as_ref().is_some_and(SensorLayout::is_whole);
        let period = if whole { self.pace.survey } else { Some(self.pace.cores) };
        let holds = period.map_or(self.surveyed.is_some(), |period| !due(self.surveyed, period));
        let layout = match &mut self.layout {
            Some(layout) if holds => layout,
            old => {
                let mut new =
                    SensorLayout::new(&self.link.read(Lane::Fast, survey_sources()).await?);
                old.iter_mut().for_each(|old| new.energy().go_on_from(old.energy()));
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
            self.interrupt();
            return Ok(None);
        }
        self.plan_next(depth, seen.sensors.as_deref().unwrap_or_default());
        Ok(Some((seen, depth)))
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
