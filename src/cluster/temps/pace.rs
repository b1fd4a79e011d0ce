//! How often what is read: the `[polling]` table of the settings.

use std::time::Duration;

use serde::{Deserialize, Deserializer};

use crate::model::text::positive;

/// Between a tenth of a second and a day.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "f64")]
pub struct Period(pub Duration);

impl TryFrom<f64> for Period {
    type Error = &'static str;

    fn try_from(seconds: f64) -> Result<Self, Self::Error> {
        match (0.1..=86_400.0).contains(&seconds) {
            true => Ok(Self(Duration::from_secs_f64(seconds))),
            false => Err("expected a number of seconds from 0.1 to 86400"),
        }
    }
}

/// The period of each kind of reading. Dear ones are read less often.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Pace {
    /// Packages, chiplets, zones and load.
    #[serde(rename = "round_seconds")]
    pub round: Period,
    /// Cores, fans, frequency and throttling, on nodes that are neither open nor hot.
    #[serde(rename = "cores_seconds")]
    pub cores: Period,
    /// Disks, adapters and board chips.
    #[serde(rename = "others_seconds")]
    pub others: Period,
    /// nvidia-smi.
    #[serde(rename = "gpu_seconds")]
    pub gpu: Period,
    /// The packages' energy counters, where they are read through sudo.
    #[serde(rename = "energy_seconds")]
    pub energy: Period,
    /// ipmitool.
    #[serde(rename = "bmc_seconds")]
    pub bmc: Period,
    /// Whether to run ipmitool at all.
    pub ask_bmc: bool,
    /// Labels, limits and topology. Unset, they are read once a boot.
    #[serde(rename = "survey_seconds")]
    pub survey: Option<Period>,
    /// Each node's configuration.
    #[serde(rename = "facts_seconds")]
    pub facts: Period,
    /// The gauges and counters of `rules/`.
    #[serde(rename = "readings_seconds")]
    pub(super) readings: Period,
    /// The longest wait before an unreachable node is tried again.
    #[serde(rename = "retry_seconds")]
    pub retry: Period,
    /// From this temperature on, a node's cores are read every round.
    #[serde(deserialize_with = "celsius")]
    pub hot_celsius: f64,
}

fn celsius<'a, D: Deserializer<'a>>(from: D) -> Result<f64, D::Error> {
    positive(from, "a temperature")
}

impl Pace {
    /// Whoever wants configuration read often wants to know of faults as soon.
    pub fn readings(&self) -> Duration {
        self.readings.0.min(self.facts.0)
    }
}

impl Default for Pace {
    fn default() -> Self {
        let seconds = |seconds| Period(Duration::from_secs(seconds));
        Self {
            round: seconds(2),
            cores: seconds(30),
            others: seconds(60),
            gpu: seconds(10),
            energy: seconds(30),
            bmc: seconds(60),
            ask_bmc: true,
            survey: None,
            facts: seconds(900),
            readings: seconds(60),
            retry: seconds(30),
            hot_celsius: 80.0,
        }
    }
}
