//! Temperatures and what goes with them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Text;

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Celsius(pub f64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SensorKind {
    Package,
    Core,
    /// An AMD chiplet.
    Ccd,
    /// A CPU thermal zone.
    Zone,
    Gpu,
    #[serde(other)]
    Other,
}

impl SensorKind {
    /// Only these may speak for a node's heat.
    pub fn is_cpu(self) -> bool {
        !matches!(self, Self::Gpu | Self::Other)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sensor {
    pub kind: SensorKind,
    pub socket: Option<u32>,
    pub index: Option<u32>,
    /// `None` when the read failed; `fault` then says why.
    pub celsius: Option<Celsius>,
    pub fault: Option<Text>,
    pub crit: Option<Celsius>,
    /// The file or command read.
    pub source: Option<Text>,
    /// The driver's own name for it, such as "Tctl".
    pub label: Option<Text>,
    /// The logical CPUs that it covers, where known.
    pub cpus: Option<std::sync::Arc<[u32]>>,
    pub time: Timestamp,
}

impl Sensor {
    /// Whether `other` is a reading of this same sensor.
    pub fn is(&self, other: &Self) -> bool {
        match (&self.source, &other.source) {
            (Some(mine), Some(theirs)) => mine == theirs,
            _ => (self.kind, self.socket, self.index) == (other.kind, other.socket, other.index),
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fan {
    pub name: Text,
    pub rpm: u32,
}

/// What a node shows, besides temperatures, of how it copes with heat.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cooling {
    pub fans: Vec<Fan>,
    /// The mean of the CPUs' present frequencies.
    pub mhz: Option<f64>,
    /// Thermal throttling events since boot.
    pub throttles: Option<u64>,
    /// Whether that count rose at the latest reading.
    pub throttling: bool,
}
