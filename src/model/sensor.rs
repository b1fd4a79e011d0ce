//! Temperatures and what goes with them.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Text;

/// A temperature, typed so that it is not mixed up with the kernel's millidegrees.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
pub struct Celsius(pub f64);

/// What a sensor measures, whichever driver reports it.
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

    /// As recordings and JSON spell it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Package => "package",
            Self::Core => "core",
            Self::Ccd => "ccd",
            Self::Zone => "zone",
            Self::Gpu => "gpu",
            Self::Other => "other",
        }
    }
}

/// One temperature at one time, or the failure to read it.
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

/// The fault of a sensor that the node no longer has. A recording has no other way to withdraw one.
const GONE: &str = "gone";

impl Sensor {
    /// A sensor that is yet to be read.
    pub fn at(kind: SensorKind, source: &str) -> Self {
        Self {
            kind,
            socket: None,
            index: None,
            celsius: None,
            fault: None,
            crit: None,
            source: Some(source.into()),
            label: None,
            cpus: None,
            time: Timestamp::UNIX_EPOCH,
        }
    }

    /// A reading of this sensor, or why there is none.
    pub fn showing(&self, reading: Result<Celsius, Text>, time: Timestamp) -> Self {
        Self { celsius: reading.as_ref().ok().copied(), fault: reading.err(), time, ..self.clone() }
    }

    /// Word that the node no longer has this sensor.
    pub fn gone(&self, time: Timestamp) -> Self {
        self.showing(Err(GONE.into()), time)
    }

    pub fn is_gone(&self) -> bool {
        self.fault.as_deref() == Some(GONE)
    }

    /// For people: "socket 1 Core 4", "socket 0 Tdie", "GPU 2 NVIDIA H200", "nvme Composite".
    pub fn name(&self) -> String {
        let kind = self.kind.word();
        let own = match (&self.label, self.index) {
            (Some(label), Some(index)) if self.kind == SensorKind::Gpu => {
                format!("GPU {index} {label}")
            }
            (Some(label), _) => label.to_string(),
            (None, Some(index)) => format!("{kind} {index}"),
            (None, None) => kind.to_owned(),
        };
        match self.socket {
            Some(socket) if self.kind != SensorKind::Zone => format!("socket {socket} {own}"),
            _ => own,
        }
    }

    /// Whether `other` is a reading of this same sensor.
    pub fn is(&self, other: &Self) -> bool {
        match (&self.source, &other.source) {
            (Some(mine), Some(theirs)) => mine == theirs,
            _ => (self.kind, self.socket, self.index) == (other.kind, other.socket, other.index),
        }
    }
}

/// The first sensor of each socket and each GPU of which no sensor gave a reading.
pub fn unread(sensors: &[Sensor]) -> impl Iterator<Item = &Sensor> {
    let part = |sensor: &Sensor| match sensor.kind {
        SensorKind::Other => None,
        // NVIDIA's GPUs and those in /sys are numbered apart.
        SensorKind::Gpu => {
            Some((sensor.index, Some(sensor.source.as_ref().is_some_and(|it| it.starts_with('/')))))
        }
        _ => Some((sensor.socket, None)),
    };
    let is_read = move |own| {
        // Any CPU sensor makes up for one that names no socket.
        let covers = |it: &Sensor| part(it) == own || own == Some((None, None)) && it.kind.is_cpu();
        sensors.iter().any(|it| it.celsius.is_some() && covers(it))
    };
    let failed = sensors.iter().enumerate().filter(|(_, sensor)| sensor.celsius.is_none());
    let unread = failed.filter(move |&(at, sensor)| {
        let own = part(sensor);
        own.is_some() && !is_read(own) && sensors[..at].iter().all(|it| part(it) != own)
    });
    unread.map(|(_, sensor)| sensor)
}

/// One fan's speed, under the name that its driver gives it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Fan {
    pub name: Text,
    pub rpm: u32,
}

/// What a node shows, besides temperatures, of how it copes with heat.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Cooling {
    pub fans: Vec<Fan>,
    /// The mean present frequency of a sample of the CPUs.
    pub mhz: Option<f64>,
    /// Thermal throttling events since boot.
    pub throttles: Option<u64>,
    /// Whether that count rose at the latest reading.
    pub throttling: bool,
}
