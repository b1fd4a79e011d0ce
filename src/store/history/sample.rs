//! What is remembered of an observation.

use jiff::Timestamp;
use smallvec::SmallVec;

use crate::model::{Celsius, Observation, Power, SensorKind};

/// More than any machine has; a larger number in a recording must not size a list.
const SOCKET_LIMIT: u32 = 64;

/// A node's heat and load at one time.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Sample {
    pub time: Timestamp,
    /// The hottest CPU sensor; `None` when the node was unreachable or has none.
    pub celsius: Option<Celsius>,
    /// The hottest CPU sensor of each socket, by socket number.
    pub sockets: SmallVec<[Option<Celsius>; 2]>,
    pub busy: Option<f64>,
    pub cpus: Option<u32>,
    /// Of the slowest fan.
    pub fan_rpm: Option<u32>,
    /// The index of the hottest GPU, and its temperature.
    pub hottest_gpu: Option<u32>,
    pub gpu_celsius: Option<Celsius>,
    pub power: Power,
    pub throttling: bool,
    pub reached: bool,
}

impl Sample {
    /// Holds only what `seen` itself carries: an older reading is no measurement of this time.
    pub fn of(seen: &Observation) -> Self {
        let mut sample = Self { time: seen.time, ..Self::default() };
        if seen.error.is_some() {
            return sample;
        }
        (sample.reached, sample.busy, sample.cpus) = (true, seen.busy, seen.cpus);
        sample.power = seen.power.clone();
        for sensor in seen.sensors.iter().flatten().filter(|it| it.kind == SensorKind::Gpu) {
            sample.raise_gpu(sensor.index, sensor.celsius);
        }
        if let Some(cooling) = &seen.cooling {
            sample.fan_rpm = cooling.fans.iter().map(|fan| fan.rpm).min();
            sample.throttling = cooling.throttling;
        }
        for sensor in seen.sensors.iter().flatten().filter(|sensor| sensor.kind.is_cpu()) {
            raise(&mut sample.celsius, sensor.celsius);
            if let Some(socket) = sensor.socket.filter(|&socket| socket < SOCKET_LIMIT) {
                sample.raise_socket(socket as usize, sensor.celsius);
            }
        }
        sample
    }

    /// Takes in a later sample of the same time, but for its power.
    pub fn add(&mut self, other: Self) {
        if !other.reached {
            *self = other;
            return;
        }
        self.reached = true;
        self.busy = other.busy.or(self.busy);
        self.cpus = other.cpus.or(self.cpus);
        self.fan_rpm = other.fan_rpm.or(self.fan_rpm);
        self.throttling |= other.throttling;
        raise(&mut self.celsius, other.celsius);
        self.raise_gpu(other.hottest_gpu, other.gpu_celsius);
        other.sockets.into_iter().enumerate().for_each(|(at, it)| self.raise_socket(at, it));
    }

    pub(super) fn raise_gpu(&mut self, index: Option<u32>, celsius: Option<Celsius>) {
        if self.gpu_celsius < celsius {
            (self.hottest_gpu, self.gpu_celsius) = (index, celsius);
        }
    }

    fn raise_socket(&mut self, socket: usize, celsius: Option<Celsius>) {
        self.sockets.resize(self.sockets.len().max(socket + 1), None);
        raise(&mut self.sockets[socket], celsius);
    }
}

fn raise(hottest: &mut Option<Celsius>, celsius: Option<Celsius>) {
    if *hottest < celsius {
        *hottest = celsius;
    }
}

/// The temperatures of a node's cores at one time.
#[derive(Clone, Debug, PartialEq)]
pub struct CoreSample {
    pub time: Timestamp,
    pub busy: Option<f64>,
    pub cores: Vec<Core>,
}

/// One core's temperature in a sample.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Core {
    pub socket: u32,
    pub index: u32,
    pub celsius: Celsius,
}

impl CoreSample {
    pub fn of(seen: &Observation) -> Option<Self> {
        let sensors = seen.sensors.iter().flatten().filter(|it| it.kind == SensorKind::Core);
        let cores: Vec<_> = sensors
            .filter_map(|it| {
                Some(Core {
                    socket: it.socket.unwrap_or(0),
                    index: it.index?,
                    celsius: it.celsius?,
                })
            })
            .collect();
        (seen.error.is_none() && !cores.is_empty()).then_some(Self {
            time: seen.time,
            busy: seen.busy,
            cores,
        })
    }
}
