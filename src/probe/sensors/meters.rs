//! The power meters and the inlet that hwmon offers, and RAPL beside them.

use super::energy::EnergyCounters;
use super::hwmon::Chip;
use super::layout::Depth;
use super::names;
use super::survey::SensorSurvey;
use super::topology::Topology;
use crate::model::power::{MOST_PARTS, plausible_inlet};
use crate::model::{Celsius, Power, Sensor, SensorKind, Text, Watts};

#[derive(Clone, Copy, PartialEq)]
enum Part {
    Node,
    Package(usize),
    Gpu(usize),
}

impl Part {
    /// ACPI's meter of the node asks the BMC, which may take its time.
    fn depth(self) -> Depth {
        if self == Self::Node { Depth::All } else { Depth::Packages }
    }
}

/// The files of one node that say what it draws and how warm its air is.
pub struct PowerMeters {
    /// Each file holds microwatts.
    files: Vec<(Part, Text)>,
    inlet: Option<Text>,
    pub energy: EnergyCounters,
    /// From the latest round that was deep enough to read them.
    node_watts: Option<Watts>,
    inlet_celsius: Option<Celsius>,
}

impl PowerMeters {
    /// `has_nvidia`: GPUs then go by nvidia-smi's numbers.
    pub(super) fn new(
        survey: &SensorSurvey,
        topology: &Topology,
        (chips, sensors): (&[Chip], &[Sensor]),
        has_nvidia: bool,
    ) -> Self {
        let mut files = Vec::<(Part, Text)>::new();
        for chip in chips {
            let on_chip = |it: &&Sensor| it.source.as_ref().is_some_and(|it| chip.holds(it));
            let gpu = sensors.iter().find(on_chip).filter(|it| it.kind == SensorKind::Gpu);
            for (label, path) in meters(survey, chip) {
                let part = match gpu {
                    Some(gpu) => gpu.index.filter(|_| !has_nvidia).map(|it| Part::Gpu(it as usize)),
                    None => part(chip, label, chips, topology),
                };
                let is_new = |part: &Part| files.iter().all(|(known, _)| known != part);
                files.extend(part.filter(is_new).map(|part| (part, path)));
            }
        }
        let is_amd = chips.iter().any(|chip| matches!(chip.driver, "k10temp" | "zenpower"));
        let mut energy = EnergyCounters::new(survey, topology, is_amd);
        // Anyone may read these, so they spare a sudo.
        match files.iter().any(|(part, _)| matches!(part, Part::Package(_))) {
            true if energy.needs_root() => energy = EnergyCounters::default(),
            _ if energy.open_paths().next().is_some() => {
                files.retain(|(part, _)| !matches!(part, Part::Package(_)));
            }
            _ => {}
        }
        let inlet = inlet(chips, sensors);
        Self { files, inlet, energy, node_watts: None, inlet_celsius: None }
    }

    pub(super) fn paths(&self, depth: Depth) -> impl Iterator<Item = Text> {
        let files = self.files.iter().filter(move |(part, _)| part.depth() <= depth);
        self.energy.open_paths().chain(files.map(|(_, path)| path.clone()))
    }

    /// From a round's files and sensors.
    pub(super) fn read<'a>(
        &mut self,
        depth: Depth,
        text: impl Fn(&str) -> Option<&'a str>,
        sensors: &[Sensor],
    ) -> Power {
        let mut power = Power::default();
        if !self.energy.needs_root() {
            self.energy.read(&text);
        }
        for (part, path) in self.files.iter().filter(|(part, _)| part.depth() <= depth) {
            let microwatts = text(path).and_then(|it| it.trim().parse::<u64>().ok());
            let watts =
                microwatts.and_then(|it| Watts::plausible((it as f64 / 1e5).round() / 10.0));
            match *part {
                Part::Node => self.node_watts = watts,
                Part::Package(socket) => power.set_socket(socket, watts),
                Part::Gpu(gpu) => power.set_gpu(gpu, watts),
            }
        }
        if self.inlet.is_some() && depth >= Depth::All {
            let inlet = sensors.iter().find(|it| it.source == self.inlet);
            self.inlet_celsius = inlet.and_then(|it| plausible_inlet(it.celsius?.0));
        }
        Power { watts: self.node_watts, inlet: self.inlet_celsius, ..power }
    }
}

/// Each meter's label and file. The mean is steadier than the instant, where a driver has both.
fn meters<'a>(survey: &SensorSurvey<'a>, chip: &Chip) -> Vec<(&'a str, Text)> {
    let stem = format!("{}/power", chip.folder);
    let meter = |number| {
        let file = |name| format!("{stem}{number}_{name}");
        let label = ["label", "oem_info"].into_iter().find_map(|it| survey.text(&file(it)));
        let path = ["average", "input"].map(file).into_iter().find(|it| survey.has(it))?;
        Some((label.unwrap_or_default(), path.into()))
    };
    survey.numbered(&stem, "_").into_iter().filter_map(meter).collect()
}

fn part(chip: &Chip, label: &str, chips: &[Chip], topology: &Topology) -> Option<Part> {
    let alike = || chips.iter().filter(|it| it.driver == chip.driver);
    let socket = match chip.driver {
        // Grace has meters for each socket's module, package, cores and I/O.
        "power_meter" if label.contains("Socket") => {
            label.strip_prefix("CPU Power Socket ")?.parse().ok()?
        }
        "power_meter" => return Some(Part::Node),
        "apm_xgene" if label != "CPU power" => return None,
        "amd_hsmp_hwmon" | "apm_xgene" if alike().count() == topology.sockets => {
            alike().position(|it| it.folder == chip.folder)?
        }
        "ibmpowernv" if label == "System" => return Some(Part::Node),
        _ => return None,
    };
    (socket < MOST_PARTS).then_some(Part::Package(socket))
}

fn inlet(chips: &[Chip], sensors: &[Sensor]) -> Option<Text> {
    let ranked = sensors.iter().filter(|it| it.kind == SensorKind::Other).filter_map(|sensor| {
        let source = sensor.source.as_ref()?;
        // A card or a power supply has an inlet of its own, in air that the node has warmed.
        let chip = chips.iter().find(|chip| chip.holds(source)).filter(|it| !it.is_part)?;
        Some((names::inlet_rank(sensor.label.as_ref()?.strip_prefix(chip.driver)?)?, source))
    });
    ranked.min().map(|(_, source)| source.clone())
}
