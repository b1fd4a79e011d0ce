//! Sensors under /sys/class/hwmon. The numbers in `hwmonN` and `tempN` change between boots and
//! kernels, so a sensor's meaning comes only from its driver's name and its label.

use super::survey::{HWMON, Survey};
use super::topology::Topology;
use super::value;
use crate::model::{Sensor, SensorKind};

pub struct Chip<'a> {
    pub driver: &'a str,
    /// `hwmonN`, or on old kernels `hwmonN/device`.
    pub folder: String,
    /// Its PCI address, or a name such as `coretemp.1`.
    device: Option<&'a str>,
}

const GPU_DRIVERS: [&str; 3] = ["amdgpu", "radeon", "nouveau"];

/// In the order of their devices, which for PCI is the order of the sockets.
pub fn chips<'a>(survey: &Survey<'a>) -> Vec<Chip<'a>> {
    let chip = |number| {
        let new = format!("{HWMON}/hwmon{number}");
        let old = format!("{new}/device");
        let name = |folder: &str| survey.text(&format!("{folder}/name"));
        let driver = name(&new).or(name(&old)).unwrap_or("hwmon");
        let slot = (survey.text(&format!("{old}/uevent")).into_iter().flat_map(str::lines))
            .find_map(|line| line.strip_prefix("PCI_SLOT_NAME="));
        let leaf = survey.text(&old).and_then(|path| path.rsplit('/').next());
        let has = |kind| !survey.numbered(&format!("{new}/{kind}"), "_input").is_empty();
        let folder = if has("temp") || has("fan") { new } else { old };
        Chip { driver, folder, device: slot.or(leaf) }
    };
    let mut chips: Vec<_> =
        survey.numbered(&format!("{HWMON}/hwmon"), "/").into_iter().map(chip).collect();
    chips.sort_by_key(|chip| chip.device);
    chips
}

pub fn sensors(survey: &Survey, topology: &Topology, chips: &[Chip]) -> Vec<Sensor> {
    let amd_devices = chips.iter().filter(|chip| chip.driver == "k10temp").count();
    let coretemps = chips.iter().filter(|chip| chip.driver == "coretemp");
    let mut numbers: Vec<_> = coretemps
        .filter_map(|chip| coretemp_number(&chip.inputs(survey), chip, topology))
        .collect();
    numbers.sort_unstable();
    numbers.dedup();
    let (mut all, mut amd_device, mut gpu) = (Vec::new(), 0, 0);
    for chip in chips {
        let mut sensors = chip.inputs(survey);
        match chip.driver {
            "coretemp" => intel(&mut sensors, chip, topology, &numbers),
            "k10temp" => {
                amd(&mut sensors, amd_device, amd_devices, topology);
                amd_device += 1;
            }
            driver if GPU_DRIVERS.contains(&driver) => {
                for sensor in &mut sensors {
                    (sensor.kind, sensor.index) = (SensorKind::Gpu, Some(gpu));
                }
                gpu += 1;
            }
            _ => {}
        }
        for sensor in sensors.iter_mut().filter(|sensor| !sensor.kind.is_cpu()) {
            let unlabelled = format!("temp{}", sensor.index.unwrap_or(1));
            let own = sensor.label.as_deref().unwrap_or(&unlabelled);
            sensor.label = Some(format!("{} {own}", chip.driver).into());
        }
        all.append(&mut sensors);
    }
    all
}

impl Chip<'_> {
    /// Each is `Other` until its driver is known to mean more.
    fn inputs(&self, survey: &Survey) -> Vec<Sensor> {
        let stem = format!("{}/temp", self.folder);
        let input = |number| Sensor {
            index: Some(number),
            label: survey.text(&format!("{stem}{number}_label")).map(Into::into),
            crit: survey.number(&format!("{stem}{number}_crit")).and_then(value::limit),
            ..Sensor::at(SensorKind::Other, &format!("{stem}{number}_input"))
        };
        survey.numbered(&stem, "_input").into_iter().map(input).collect()
    }
}

fn number_after(sensor: &Sensor, prefix: &str) -> Option<u32> {
    sensor.label.as_ref()?.strip_prefix(prefix)?.trim().parse().ok()
}

fn package(sensor: &Sensor) -> Option<u32> {
    number_after(sensor, "Package id").or(number_after(sensor, "Physical id"))
}

/// Before Sandy Bridge there is no package sensor to carry a coretemp device's number.
fn coretemp_number(sensors: &[Sensor], chip: &Chip, topology: &Topology) -> Option<u32> {
    (sensors.iter().find_map(package))
        .or((topology.dies().len() == 1).then_some(0))
        .or_else(|| chip.device?.strip_prefix("coretemp.")?.parse().ok())
}

/// One coretemp device serves one die. Core ids are sparse, and repeat on every die.
fn intel(sensors: &mut [Sensor], chip: &Chip, topology: &Topology, numbers: &[u32]) {
    let number = coretemp_number(sensors, chip, topology);
    let by_cpu = numbers.len() > topology.dies().len()
        && sensors.iter().all(|sensor| package(sensor).is_none());
    let die = number.and_then(|number| topology.die(number, numbers, by_cpu));
    let socket = if topology.sockets == 0 { number } else { die.map(|die| die.socket) };
    for sensor in sensors {
        if let Some(core) = number_after(sensor, "Core") {
            (sensor.kind, sensor.socket, sensor.index) = (SensorKind::Core, socket, Some(core));
            sensor.cpus = die.and_then(|die| topology.of_core(die, core));
        } else if package(sensor).is_some() {
            (sensor.kind, sensor.socket, sensor.index) = (SensorKind::Package, socket, number);
            sensor.cpus = die.and_then(|die| topology.of_die(die));
        }
    }
}

/// k10temp devices, in PCI order, divide evenly among the sockets. They have no core sensors, and
/// sysfs does not say which CPUs a chiplet or one of several dies holds.
fn amd(sensors: &mut Vec<Sensor>, device: usize, devices: usize, topology: &Topology) {
    let sockets = if devices == 1 { topology.sockets.max(1) } else { topology.sockets };
    let socket = devices.is_multiple_of(sockets).then(|| (device * sockets / devices) as u32);
    // Tctl steers fans, and may lie up to 27 degrees above the die.
    if sensors.iter().any(|sensor| sensor.label.as_deref() == Some("Tdie")) {
        sensors.retain(|sensor| sensor.label.as_deref() != Some("Tctl"));
    }
    for sensor in sensors {
        // Older kernels give the one input no label.
        if sensor.label.is_none() && sensor.index == Some(1) {
            sensor.label = Some("Tctl".into());
        }
        if let Some(chiplet) = number_after(sensor, "Tccd") {
            (sensor.kind, sensor.socket, sensor.index) = (SensorKind::Ccd, socket, Some(chiplet));
        } else if matches!(sensor.label.as_deref(), Some("Tdie" | "Tctl")) {
            (sensor.kind, sensor.socket) = (SensorKind::Package, socket);
            sensor.index = Some(device as u32);
            let whole_socket = socket.filter(|_| devices == sockets);
            sensor.cpus = whole_socket.and_then(|socket| topology.of_socket(socket));
        }
    }
}
