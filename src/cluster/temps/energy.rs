//! Reading the packages' energy counters outside the rounds: through sudo where they need root, and
//! a second time where a command has only one round.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::sleep;

use super::slow::{SlowNews, SlowSource};
use crate::model::request::Answer;
use crate::model::text::clipped;
use crate::model::{Observation, SensorKind};
use crate::probe::sensors::EnergyCounters;
use crate::transport::Link;

/// Between the two counts of a command's one look.
const SPAN: Duration = Duration::from_secs(1);
/// A package that has moved this many degrees has changed its load. The mean watts from before would
/// make a job that has just begun look like failed cooling.
const JUMP_CELSIUS: f64 = 8.0;
/// How often to count until the load has settled.
const UNSETTLED_PERIOD: Duration = Duration::from_secs(10);

/// Decides when to count, and whether the watts still describe the packages.
pub struct EnergyPoller {
    may_sudo: bool,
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
        let celsius = energy.needs_root().then(|| mean_celsius(seen)).flatten();
        if energy.needs_root() {
            let is_settled = !energy.has_one_count() && self.is_settled(celsius);
            let period = if is_settled { self.period } else { self.period.min(UNSETTLED_PERIOD) };
            self.count(link, energy, celsius, period, patience).await;
        }
        if energy.has_one_count() && patience >= SPAN {
            sleep(SPAN).await;
            self.count(link, energy, celsius, Duration::ZERO, patience).await;
        }
        if self.is_settled(celsius) {
            energy.show(&mut seen.power);
        } else {
            seen.power.package_watts = energy.unknown();
        }
    }

    fn is_settled(&self, celsius: Option<f64>) -> bool {
        let mut pairs = self.celsius_then.iter().filter_map(|then| then.zip(celsius));
        pairs.all(|(then, now)| (now - then).abs() < JUMP_CELSIUS)
    }

    async fn count(
        &mut self,
        link: &Arc<dyn Link>,
        energy: &mut EnergyCounters,
        celsius: Option<f64>,
        period: Duration,
        patience: Duration,
    ) {
        let request = || vec![energy.request(self.may_sudo)];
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

fn mean_celsius(seen: &Observation) -> Option<f64> {
    let packages = seen.sensors.iter().flatten().filter(|it| it.kind == SensorKind::Package);
    let (sum, count) = packages
        .filter_map(|it| it.celsius)
        .fold((0.0, 0.0), |all, it| (all.0 + it.0, all.1 + 1.0));
    (count > 0.0).then_some(sum / count)
}
