//! Which inputs of each hwmon driver measure a CPU, and what part of it. The facts are from the
//! drivers' sources, in the kernel or, for zenpower, zhaoxin-cputemp, altra-hwmon and LoongArch's
//! cpu_hwmon, in their vendors' trees.

use super::hwmon::Chip;
use super::survey::SensorSurvey;
use super::topology::Topology;
use super::zones::names_cpu;
use crate::model::{Sensor, SensorKind};

/// A chip's place among those of its driver.
#[derive(Clone, Copy)]
struct Rank {
    nth: usize,
    of: usize,
}

impl Rank {
    /// A driver's devices divide evenly among the sockets.
    fn socket(self, topology: &Topology) -> Option<u32> {
        let sockets = if self.of == 1 { topology.sockets.max(1) } else { topology.sockets };
        self.of.is_multiple_of(sockets).then(|| (self.nth * sockets / self.of) as u32)
    }

    /// Sysfs does not say which CPUs one of a socket's several dies holds.
    fn make_package(self, sensor: &mut Sensor, topology: &Topology) {
        (sensor.kind, sensor.socket) = (SensorKind::Package, self.socket(topology));
        sensor.index = Some(self.nth as u32);
        let whole_socket = sensor.socket.filter(|_| self.of == topology.sockets);
        sensor.cpus = whole_socket.and_then(|socket| topology.of_socket(socket));
    }
}

/// Gives each CPU sensor its kind, socket and CPUs. The chips are in the order of their devices.
pub fn place(chips: &mut [(&Chip, Vec<Sensor>)], survey: &SensorSurvey, topology: &Topology) {
    let coretemps = chips.iter().filter(|(chip, _)| chip.driver == "coretemp");
    let mut numbers: Vec<_> =
        coretemps.filter_map(|(chip, sensors)| coretemp_number(sensors, chip, topology)).collect();
    numbers.sort_unstable();
    numbers.dedup();
    let drivers: Vec<_> = chips.iter().map(|(chip, _)| chip.driver).collect();
    for (at, (chip, sensors)) in chips.iter_mut().enumerate() {
        let among = |drivers: &[&str]| drivers.iter().filter(|it| **it == chip.driver).count();
        let rank = Rank { nth: among(&drivers[..at]), of: among(&drivers) };
        let (driver, suffix) = chip.driver.split_once('.').unwrap_or((chip.driver, ""));
        match driver {
            "coretemp" => intel(sensors, chip, topology, &numbers),
            "k10temp" | "zenpower" => amd(sensors, rank, topology),
            "k8temp" => sensors.iter_mut().for_each(|sensor| {
                // Each of two cores has up to two inputs.
                let core = sensor.index.map(|input| input.saturating_sub(1) / 2);
                (sensor.kind, sensor.socket) = (SensorKind::Core, rank.socket(topology));
                (sensor.index, sensor.label) = (core, core.map(|it| format!("Core {it}").into()));
            }),
            "ibmpowernv" | "via_cputemp" | "zhaoxin_cputemp" => by_cpu(sensors, topology),
            "cpu_hwmon" | "cpu-hwmon" => loongson(sensors, topology),
            // Their other inputs are regulators, memory and the board.
            "apm_xgene" | "smpro_hwmon" | "smpro" | "sbtsi" | "sg2042_mcu" => {
                let first = sensors.iter_mut().find(|sensor| sensor.index == Some(1));
                first.into_iter().for_each(|sensor| rank.make_package(sensor, topology));
            }
            "peci_cputemp" => peci(sensors, suffix),
            "occ" | "p8_occ" | "p9_occ" => occ(sensors, chip, rank, survey),
            // Firmware writes these labels.
            "scpi_sensors" | "scmi_sensors" | "altra_hwmon" => {
                let own = sensors.iter_mut().filter(|sensor| names_cpu(label(sensor)));
                own.for_each(|sensor| sensor.kind = SensorKind::Zone);
            }
            // Such as cpu_thermal, or a vendor's own cputemp.
            _ => {
                let is_cpus = |it: &Sensor| names_cpu(&format!("{driver} {}", label(it)));
                let own = sensors.iter_mut().filter(|it| names_cpu(driver) && is_cpus(it));
                own.for_each(|sensor| sensor.kind = SensorKind::Zone);
            }
        }
    }
}

fn label(sensor: &Sensor) -> &str {
    sensor.label.as_deref().unwrap_or_default()
}

/// The 8 of "Chip 0 Core 8" or "Core 8-15", given "Core".
fn number_after(sensor: &Sensor, word: &str) -> Option<u32> {
    let rest = label(sensor).split_once(word)?.1.trim_start();
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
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

/// AMD and Hygon have no core sensors, and sysfs does not say which CPUs a chiplet holds.
/// On several sockets zenpower's labels begin with `cpuN`.
fn amd(sensors: &mut Vec<Sensor>, rank: Rank, topology: &Topology) {
    // Tctl steers fans, and may lie up to 27 degrees above the die.
    if sensors.iter().any(|sensor| label(sensor).ends_with("Tdie")) {
        sensors.retain(|sensor| !label(sensor).ends_with("Tctl"));
    }
    for sensor in sensors {
        // Older kernels give the one input no label.
        if sensor.label.is_none() && sensor.index == Some(1) {
            sensor.label = Some("Tctl".into());
        }
        if let Some(chiplet) = number_after(sensor, "Tccd") {
            (sensor.kind, sensor.index) = (SensorKind::Ccd, Some(chiplet));
            sensor.socket = rank.socket(topology);
        } else if ["Tdie", "Tctl"].iter().any(|name| label(sensor).ends_with(name)) {
            rank.make_package(sensor, topology);
        }
    }
}

/// On POWER, VIA and Zhaoxin the number after "Core" is a logical CPU of that core. POWER's nest,
/// memory buffers and regulators are not the CPU, and nvidia-smi speaks for its GPUs.
fn by_cpu(sensors: &mut [Sensor], topology: &Topology) {
    for sensor in sensors {
        let Some(cpu) = number_after(sensor, "Core") else { continue };
        let core = topology.core_of(cpu);
        // A core whose CPUs are offline still has its sensor.
        let die = core.map(|it| it.0).or_else(|| topology.package(number_after(sensor, "Chip")?));
        (sensor.kind, sensor.index) = (SensorKind::Core, Some(cpu));
        sensor.socket = die.map(|die| die.socket);
        sensor.cpus = core.and_then(|(die, core)| topology.of_core(die, core?));
    }
}

/// "CPU 1 Temperature" is the second package's.
fn loongson(sensors: &mut [Sensor], topology: &Topology) {
    let of = sensors.len();
    for (nth, sensor) in sensors.iter_mut().enumerate() {
        Rank { nth, of }.make_package(sensor, topology);
    }
}

/// A BMC's view of the Xeon that `suffix` names, such as `cpu1`. The BMC's own topology is no guide.
fn peci(sensors: &mut Vec<Sensor>, suffix: &str) {
    // These inputs hold thresholds, not readings.
    sensors.retain(|sensor| !matches!(label(sensor), "Tcontrol" | "Tthrottle" | "Tjmax"));
    let socket = suffix.strip_prefix("cpu").and_then(|number| number.parse().ok());
    for sensor in sensors {
        if let Some(core) = number_after(sensor, "Core") {
            (sensor.kind, sensor.socket, sensor.index) = (SensorKind::Core, socket, Some(core));
        } else if label(sensor) == "Die" {
            (sensor.kind, sensor.socket, sensor.index) = (SensorKind::Package, socket, socket);
        }
    }
}

/// A BMC's view of one POWER chip. Labels are bare numbers, and part type 0 is a core.
fn occ(sensors: &mut [Sensor], chip: &Chip, rank: Rank, survey: &SensorSurvey) {
    for sensor in sensors {
        let part = format!("{}/temp{}_fru_type", chip.folder, sensor.index.unwrap_or_default());
        if survey.text(&part) == Some("0") {
            (sensor.kind, sensor.socket) = (SensorKind::Core, Some(rank.nth as u32));
            sensor.label = Some(format!("core sensor {}", label(sensor)).into());
        }
    }
}
