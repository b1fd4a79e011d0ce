//! What polling would have seen before the demo was first opened.

use std::ops::Range;

use jiff::{SignedDuration, Timestamp};

use super::faults::PlantedFault;
use super::heat::{Exertion, LAG_SECONDS, THROTTLES_AT, Warmth};
use super::layout::DemoMachine;
use super::{DemoRoom, load};
use crate::model::{Celsius, NodeName, Power, Watts};
use crate::store::history::Sample;

/// How long the simulated past is, and how long before its end the faults began.
const PAST_SECONDS: i64 = 3 * 3_600;
const FAULTS_BEGAN_SECONDS: i64 = 1_500;

impl DemoRoom {
    /// A node at the end of `span`, in about `most` samples. Its faults set in during that time.
    pub fn past(&self, name: &NodeName, span: Range<Timestamp>, most: usize) -> Vec<Sample> {
        let Some(machine) = self.machines.get(name).filter(|it| !it.has(PlantedFault::Down)) else {
            return Vec::new();
        };
        let step = match most {
            ..200 => 180,
            200..=1_000 => 90,
            _ => 10,
        };
        let (kept, mut felt) = ((-step as f64 / LAG_SECONDS).exp(), None::<[f64; 2]>);
        let sample = |ago: i64| {
            let time = span.end - SignedDuration::from_secs(ago);
            let now = [load::effort(machine, time), load::effort_below(machine, time)];
            let before = felt.unwrap_or(now);
            let [felt, felt_below] =
                *felt.insert([0, 1].map(|of| now[of] + (before[of] - now[of]) * kept));
            let faulty = ((FAULTS_BEGAN_SECONDS - ago) as f64 / 600.0).clamp(0.0, 1.0);
            let effort = Exertion { now: now[0], felt, felt_below };
            sample(machine, &Warmth::of(machine, effort, faulty, time), time)
        };
        let seconds = PAST_SECONDS.min(span.end.as_second() - span.start.as_second());
        (1..=seconds / step).rev().map(|steps| steps * step).map(sample).collect()
    }
}

fn sample(machine: &DemoMachine, warmth: &Warmth, time: Timestamp) -> Sample {
    let (degrees, watts) = (|it: f64| Some(Celsius(it.round())), |it: f64| Some(Watts(it.round())));
    let (model, hottest) = (machine.model, warmth.packages.into_iter().fold(0.0, f64::max));
    let last_gpu = model.gpus.checked_sub(1);
    Sample {
        time,
        celsius: degrees(hottest),
        sockets: warmth.packages.map(degrees).into(),
        busy: Some(load::share(machine, time) * model.cpus() as f64),
        cpus: Some(model.cpus() as u32),
        fan_rpm: warmth.fans.into_iter().map(|rpm| rpm as u32).min(),
        hottest_gpu: last_gpu.map(|gpu| gpu as u32),
        gpu_celsius: last_gpu.and_then(|gpu| degrees(warmth.gpu(gpu))),
        power: Power {
            watts: watts(warmth.watts).filter(|_| model.meters_node()),
            package_watts: warmth.package_watts.map(watts).into(),
            gpu_watts: (0..model.gpus).map(|_| watts(warmth.gpu_watts)).collect(),
            inlet: degrees(warmth.inlet),
        },
        throttling: hottest > THROTTLES_AT,
        reached: true,
    }
}
