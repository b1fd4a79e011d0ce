//! Sensors under /sys/class/hwmon. The numbers in `hwmonN` and `tempN` change between boots and
//! kernels, so a sensor's meaning comes only from its driver's name and its label.

use super::survey::{HWMON, SensorSurvey};
use super::topology::Topology;
use super::{processors, value};
use crate::model::{Sensor, SensorKind};

/// One hwmon device, known by its driver and its place, since its number changes.
pub struct Chip<'a> {
    pub driver: &'a str,
    /// `hwmonN`, or on old kernels `hwmonN/device`.
    pub folder: String,
    /// Its PCI address, or a name such as `coretemp.1`.
    pub device: Option<&'a str>,
    is_gpu: bool,
    /// On a card or a power supply, not on the board.
    pub is_part: bool,
}

const GPU_DRIVERS: [&str; 6] = ["amdgpu", "radeon", "nouveau", "i915", "xe", "habanalabs"];
/// PCI's base classes for display controllers and processing accelerators.
const GPU_CLASSES: [u32; 2] = [0x03, 0x12];
const CO_PROCESSOR_CLASS: u32 = 0x0b40;

/// Gaudi cards go by their model, such as HL225, and vendors' own drivers by any name.
fn is_gpu(driver: &str, pci_class: Option<&str>) -> bool {
    let class = pci_class.and_then(|class| u32::from_str_radix(class, 16).ok());
    GPU_DRIVERS.contains(&driver)
        || driver.strip_prefix("HL").is_some_and(|model| model.starts_with(char::is_numeric))
        || class
            .is_some_and(|it| GPU_CLASSES.contains(&(it >> 16)) || it >> 8 == CO_PROCESSOR_CLASS)
}

/// In the order of their devices, which for PCI and ACPI is the order of the sockets.
pub fn chips<'a>(survey: &SensorSurvey<'a>) -> Vec<Chip<'a>> {
    let chip = |number| {
        let new = format!("{HWMON}/hwmon{number}");
        let old = format!("{new}/device");
        let name = |folder: &str| survey.text(&format!("{folder}/name"));
        let driver = name(&new).or(name(&old)).unwrap_or("hwmon");
        let uevent = survey.text(&format!("{old}/uevent")).unwrap_or_default();
        let field = |name| uevent.lines().find_map(|line| line.strip_prefix(name));
        let leaf = survey.text(&old).and_then(|path| path.rsplit('/').next());
        let has = |kind, file| !survey.numbered(&format!("{new}/{kind}"), file).is_empty();
        let is_new = has("temp", "_input") || has("fan", "_input") || has("power", "_");
        let is_part = field("PCI_CLASS=").is_some() || has("curr", "_input");
        let folder = if is_new { new } else { old };
        let is_gpu = is_gpu(driver, field("PCI_CLASS="));
        Chip { driver, folder, device: field("PCI_SLOT_NAME=").or(leaf), is_gpu, is_part }
    };
    let mut chips: Vec<_> =
        survey.numbered(&format!("{HWMON}/hwmon"), "/").into_iter().map(chip).collect();
    chips.sort_by_key(|chip| chip.device);
    chips
}

pub fn sensors(survey: &SensorSurvey, topology: &Topology, chips: &[Chip]) -> Vec<Sensor> {
    let mut found: Vec<_> = chips.iter().map(|chip| (chip, chip.inputs(survey))).collect();
    found.retain(|(_, sensors)| !sensors.is_empty());
    processors::place(&mut found, survey, topology);
    let (mut all, mut gpus) = (Vec::new(), 0);
    for (chip, mut sensors) in found {
        for sensor in &mut sensors {
            if !sensor.kind.is_cpu() || sensor.label.is_none() {
                let file = sensor.source.as_deref().and_then(|path| path.rsplit('/').next());
                let own = sensor.label.as_deref().or(file.map(|it| it.trim_end_matches("_input")));
                let own = own.unwrap_or_default();
                sensor.label = Some(format!("{} {own}", chip.driver).into());
            }
            if chip.is_gpu {
                (sensor.kind, sensor.index) = (SensorKind::Gpu, Some(gpus));
            }
        }
        gpus += u32::from(chip.is_gpu);
        all.append(&mut sensors);
    }
    all
}

impl Chip<'_> {
    pub fn holds(&self, path: &str) -> bool {
        path.rsplit_once('/').is_some_and(|(folder, _)| folder == self.folder)
    }

    /// Each is `Other` until its driver is known to mean more.
    fn inputs(&self, survey: &SensorSurvey) -> Vec<Sensor> {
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
