//! The packages' watts. Counters that need root are read beside the rounds, through sudo.

use std::sync::Arc;
use std::time::Duration;

use super::slow::{LONGEST_WAIT, SlowNews, SlowSource};
use crate::model::request::Answer;
use crate::model::text::clipped;
use crate::model::{Observation, SensorKind};
use crate::probe::sensors::EnergyCounters;
use crate::transport::Link;

/// A package that has moved this many degrees has changed its load. The mean watts from before would
/// make a job that has just begun look like failed cooling.
const JUMP_CELSIUS: f64 = 8.0;
/// How often slow meters are read until the load has settled.
const UNSETTLED_PERIOD: Duration = Duration::from_secs(10);

/// Decides when to count, and whether the watts still describe the packages.
pub struct EnergyPoller {
    pub may_sudo: bool,
    period: Duration,
    slow: SlowSource,
    /// The CPUs' temperatures at the two latest counts.
    celsius_then: [Option<f64>; 2],
    /// Why the latest request brought no count.
    pub failure: Option<String>,
}

impl EnergyPoller {
    pub fn new(may_sudo: bool, period: Duration) -> Self {
        Self {
            may_sudo,
            period,
            slow: SlowSource::default(),
            celsius_then: [None; 2],
            failure: None,
        }
    }

    /// Adds the packages' watts to what a round has seen.
    pub async fn poll(
        &mut self,
        link: &Arc<dyn Link>,
        energy: &mut EnergyCounters,
        patience: Duration,
        seen: &mut Observation,
    ) {
        if energy.needs_root() && !self.may_sudo {
            return;
        }
        let celsius = mean_celsius(seen);
        if energy.needs_root() {
            self.count(link, energy, celsius, patience).await;
        } else {
            self.celsius_then = [self.celsius_then[1], celsius];
        }
        if self.is_settled(celsius) {
            energy.show(&mut seen.power);
        } else {
            seen.power.package_watts.extend(energy.unknown());
        }
    }

    pub fn unsettled_period(&self) -> Duration {
        self.period.min(UNSETTLED_PERIOD)
    }

    fn is_settled(&self, celsius: Option<f64>) -> bool {
        !self.celsius_then.iter().any(|&then| has_jumped(then, celsius))
    }

    async fn count(
        &mut self,
        link: &Arc<dyn Link>,
        energy: &mut EnergyCounters,
        celsius: Option<f64>,
        patience: Duration,
    ) {
        let is_settled = !energy.has_one_count() && self.is_settled(celsius);
        let period = if is_settled { self.period } else { self.unsettled_period() };
        let (request, patience) = (|| vec![energy.request()], patience.min(LONGEST_WAIT));
        let Some(news) = self.slow.poll(link, request, period, patience).await else { return };
        self.celsius_then = [self.celsius_then[1], celsius];
        let answer =
            if let SlowNews::Answered(mut answers, _) = news { answers.pop() } else { None };
        self.failure = match answer {
            Some(Answer::Output(output)) if energy.read_output(&output.stdout) => None,
            Some(Answer::Output(output)) => {
                self.slow.rest();
                Some(clipped(output.stderr.lines().next_back().unwrap_or("no counts"), 120))
            }
            _ => {
                energy.forget();
                Some("timed out".to_owned())
            }
        };
    }

    pub fn hurry(&mut self) {
        self.slow.hurry();
    }

    pub fn interrupt(&mut self) {
        self.slow.interrupt();
        self.celsius_then = [None; 2];
    }
}

pub fn has_jumped(then: Option<f64>, now: Option<f64>) -> bool {
    then.zip(now).is_some_and(|(then, now)| (now - then).abs() >= JUMP_CELSIUS)
}

/// Of the CPU sensors that every round reads.
pub fn mean_celsius(seen: &Observation) -> Option<f64> {
    let sensors = seen.sensors.iter().flatten();
    let wide = sensors.filter(|it| it.kind.is_cpu() && it.kind != SensorKind::Core);
    let (sum, count) =
        wide.filter_map(|it| it.celsius).fold((0.0, 0.0), |all, it| (all.0 + it.0, all.1 + 1.0));
    (count > 0.0).then_some(sum / count)
}
