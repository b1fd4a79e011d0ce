//! One node's sensors: which files a round asks for, and what their contents mean.

use std::cell::Cell;
use std::sync::LazyLock;

use jiff::Timestamp;
use rustc_hash::{FxHashMap, FxHashSet};

use super::cooling::CoolingFiles;
use super::energy::EnergyCounters;
use super::load::{LOAD_AVERAGE, Load, STAT};
use super::meters::PowerMeters;
use super::survey::{
    BMC_DEVICE, BOOT_ID, CHIP_NAMES, HWMON, NVIDIA_DRIVER, NVIDIA_GPUS, RAPL_NAMES, SensorSurvey,
};
use super::topology::Topology;
use super::{hwmon, value, zones};
use crate::model::request::{Answer, Source, Unread};
use crate::model::text::Texts;
use crate::model::{Observation, Sensor, SensorKind, Text};

/// Like nodes have the same paths and labels. One copy stays in the cache from node to node.
static TEXTS: LazyLock<Texts> = LazyLock::new(Texts::default);

/// Some cards have dozens of inputs, each a call to their firmware. Every round reads this many.
const GPU_INPUTS: usize = 3;

/// How much a round reads. Each depth includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Depth {
    /// What speaks for a whole socket, chiplet or GPU, its power, and the load.
    Packages,
    /// Intel's cores, each of which a read interrupts; fans, frequency and throttling.
    Cores,
    /// Disks, adapters and board chips too, and with them the inlet and the node's power.
    All,
    /// And the number of CPUs, and whether drivers have been loaded since the survey. This costs a
    /// second round trip, and all of /proc/stat, which is tens of kilobytes on a large node.
    Drivers,
}

struct Channel {
    sensor: Sensor,
    input: Text,
    /// Holds 1 while the driver knows the input to be broken.
    fault_flag: Option<Text>,
    depth: Depth,
    /// Whether the file was there when last read.
    present: bool,
}

/// What a survey found, so that later rounds need not look for it again.
pub struct SensorLayout {
    /// Shallowest first.
    channels: Vec<Channel>,
    cooling: CoolingFiles,
    meters: PowerMeters,
    /// For each depth. A single list costs the node a single process.
    requests: [Source; 4],
    /// The boot id and the drivers' names. While these hold, the survey does.
    landmarks: FxHashMap<String, String>,
    /// Stands in for the sensors that a failed survey could not find.
    gap: Option<Sensor>,
    nvidia_gpus: usize,
}

fn is_landmark(path: &str) -> bool {
    [BOOT_ID, NVIDIA_DRIVER, BMC_DEVICE].contains(&path) || path.ends_with("/name")
}

impl SensorLayout {
    /// From the answers to [`super::survey_sources`].
    pub fn new(answers: &[Answer]) -> Self {
        let survey = SensorSurvey::new(answers);
        let topology = Topology::new(&survey);
        let copies = zones::copies(&survey);
        let mut chips = hwmon::chips(&survey);
        let cooling = CoolingFiles::new(&survey, &topology, &chips);
        chips.retain(|chip| !copies.iter().any(|name| name == chip.driver));
        let has_coretemp = chips.iter().any(|chip| chip.driver == "coretemp");
        let mut sensors = hwmon::sensors(&survey, &topology, &chips);
        sensors.extend(zones::sensors(&survey, &topology, has_coretemp));
        let mut shared = TEXTS.sharing();
        for text in sensors.iter_mut().flat_map(|it| [&mut it.source, &mut it.label]).flatten() {
            *text = shared(text);
        }
        drop(shared);
        let meters =
            PowerMeters::new(&survey, &topology, (&chips, &sensors), survey.has(NVIDIA_DRIVER));
        let channels = channels(sensors, &survey);
        let requests = [Depth::Packages, Depth::Cores, Depth::All, Depth::Drivers]
            .map(|depth| request(&channels, &cooling, &meters, depth));
        let landmarks = (answers.iter().flat_map(files))
            .filter(|(path, _)| is_landmark(path))
            .filter_map(|(path, text)| Some((path.to_owned(), text.as_ref().ok()?.clone())))
            .collect();
        let gap = survey.gap.map(|why| Sensor {
            label: Some("sensor list".into()),
            fault: Some(why.to_string().into()),
            ..Sensor::at(SensorKind::Other, HWMON)
        });
        let nvidia_gpus = survey.after(NVIDIA_GPUS).count();
        Self { channels, cooling, meters, requests, landmarks, gap, nvidia_gpus }
    }

    /// How many GPUs NVIDIA's driver has, if it is loaded.
    pub fn nvidia_gpus(&self) -> Option<usize> {
        self.landmarks.contains_key(NVIDIA_DRIVER).then_some(self.nvidia_gpus)
    }

    pub fn has_bmc(&self) -> bool {
        self.landmarks.contains_key(BMC_DEVICE)
    }

    /// Rounds keep its counts up to date, unless they need root.
    pub fn energy(&mut self) -> &mut EnergyCounters {
        &mut self.meters.energy
    }

    /// Whether the survey was answered in full.
    pub fn is_whole(&self) -> bool {
        self.gap.is_none()
    }

    pub fn request(&self, depth: Depth) -> &[Source] {
        std::slice::from_ref(&self.requests[depth as usize])
    }

    fn sensors(&self) -> impl Iterator<Item = &Sensor> {
        self.channels.iter().map(|channel| &channel.sensor).chain(&self.gap)
    }

    /// Word of the sensors that `newer` no longer has.
    pub fn withdrawn(&self, newer: &Self, time: Timestamp) -> Vec<Sensor> {
        let kept: FxHashSet<_> = newer.sensors().map(|sensor| &sensor.source).collect();
        let lost = self.sensors().filter(|sensor| !kept.contains(&sensor.source));
        lost.map(|sensor| sensor.gone(time)).collect()
    }

    /// Fills in `seen` from the answer to `request(depth)`. Returns false, and fills in nothing, if
    /// the node has rebooted or its drivers have changed: a file may then be another sensor's.
    #[must_use]
    pub fn read(
        &mut self,
        depth: Depth,
        answers: &[Answer],
        load: &mut Load,
        seen: &mut Observation,
    ) -> bool {
        let shown: Vec<_> = match (answers, &self.requests[depth as usize]) {
            ([Answer::Lines(lines)], Source::FirstLines(paths)) => {
                paths.iter().zip(lines.lines()).map(|(path, line)| (&**path, Ok(line))).collect()
            }
            _ => answers.iter().flat_map(files).map(|(path, it)| (path, it.as_deref())).collect(),
        };
        // Files are wanted in the order of the request, so a search goes on from the last match.
        let next = Cell::new(0);
        let file = |path: &str| {
            let mut places = (next.get()..shown.len()).chain(0..next.get());
            places
                .find(|&at| shown[at].0 == path)
                .inspect(|at| next.set(at + 1))
                .map(|at| shown[at].1)
        };
        let unread = answers.iter().find_map(|answer| match answer {
            Answer::Unread(why) => Some(why),
            _ => None,
        });
        let text = |path: &str| file(path)?.ok();
        let moved = |&(path, now): &(&str, Result<&str, _>)| {
            is_landmark(path)
                && now.is_ok_and(|now| self.landmarks.get(path).is_none_or(|it| it != now))
        };
        if shown.iter().any(moved) {
            return false;
        }
        let mut sensors = Vec::with_capacity(self.channels.len());
        for channel in self.channels.iter_mut().take_while(|channel| channel.depth <= depth) {
            let file = file(&channel.input);
            let flagged = channel.fault_flag.as_deref().and_then(text).map(str::trim) == Some("1");
            let reading = match (file, unread) {
                (Some(Ok(_)), _) if flagged => Err("the driver reports a fault".into()),
                (Some(Ok(text)), _) => value::reading(text),
                (Some(Err(why)), _) | (None, Some(why)) => Err(why.to_string().into()),
                (None, None) if channel.present => return false,
                (None, None) => Err("absent".into()),
            };
            channel.present = file.is_some();
            sensors.push(channel.sensor.showing(reading, seen.time));
        }
        sensors.extend(self.gap.iter().map(|gap| Sensor { time: seen.time, ..gap.clone() }));
        seen.power = self.meters.read(depth, text, &sensors);
        seen.sensors = Some(sensors);
        (seen.cpus, seen.busy) = load.read(text(STAT), text(LOAD_AVERAGE));
        if depth >= Depth::Cores {
            seen.cooling = self.cooling.read(|path| text(path)?.trim().parse().ok());
        }
        true
    }
}

fn files(answer: &Answer) -> impl Iterator<Item = (&str, &Result<String, Unread>)> {
    let entries = if let Answer::Files(entries) = answer { &entries[..] } else { &[] };
    entries.iter().map(|entry| (&*entry.path, &entry.text))
}

fn channels(mut sensors: Vec<Sensor>, survey: &SensorSurvey) -> Vec<Channel> {
    sensors.sort_by_key(|sensor| (sensor.kind, sensor.socket));
    let packages = sensors.iter().filter(|sensor| sensor.kind == SensorKind::Package);
    let with_package: FxHashSet<_> = packages.map(|sensor| sensor.socket).collect();
    let mut inputs_of_gpu = FxHashMap::<_, usize>::default();
    let channel = |sensor: Sensor| {
        let input = sensor.source.clone()?;
        let flag = input.strip_suffix("_input").map(|stem| format!("{stem}_fault"));
        let depth = match sensor.kind {
            SensorKind::Core if with_package.contains(&sensor.socket) => Depth::Cores,
            SensorKind::Other => Depth::All,
            SensorKind::Gpu => {
                let inputs = inputs_of_gpu.entry(sensor.index).or_default();
                *inputs += 1;
                if *inputs > GPU_INPUTS { Depth::Cores } else { Depth::Packages }
            }
            _ => Depth::Packages,
        };
        let fault_flag = flag.filter(|flag| survey.has(flag)).map(Into::into);
        Some(Channel { sensor, input, fault_flag, depth, present: false })
    };
    let mut channels: Vec<_> = sensors.into_iter().filter_map(channel).collect();
    channels.sort_by_key(|channel| channel.depth);
    channels
}

fn request(
    channels: &[Channel],
    cooling: &CoolingFiles,
    meters: &PowerMeters,
    depth: Depth,
) -> Source {
    let mut paths: Vec<Text> = [BOOT_ID, STAT].map(TEXTS.sharing()).into();
    if depth >= Depth::All {
        paths.push(LOAD_AVERAGE.into());
    }
    if depth == Depth::Drivers {
        paths.extend([NVIDIA_DRIVER, BMC_DEVICE, CHIP_NAMES, RAPL_NAMES].map(Text::from));
    }
    for channel in channels.iter().filter(|channel| channel.depth <= depth) {
        paths.push(channel.input.clone());
        paths.extend(channel.fault_flag.clone());
    }
    let mut shared = TEXTS.sharing();
    paths.extend(meters.paths(depth).map(|path| shared(&path)));
    drop(shared);
    if depth >= Depth::Cores {
        paths.extend(cooling.paths().cloned());
    }
    if depth == Depth::Drivers { Source::Files(paths) } else { Source::FirstLines(paths) }
}
