//! The files that stay the same until a node reboots.

use std::collections::BTreeMap;
use std::ops::Bound;
use std::str::FromStr;
use std::sync::LazyLock;

use crate::model::request::{Answer, FileEntry, Source, Unread};

pub const HWMON: &str = "/sys/class/hwmon";
pub const THERMAL: &str = "/sys/class/thermal";
pub const CPU: &str = "/sys/devices/system/cpu";
pub const BOOT_ID: &str = "/proc/sys/kernel/random/boot_id";
pub const CHIP_NAMES: &str = "/sys/class/hwmon/hwmon*/name";
pub const NVIDIA_GPUS: &str = "/proc/driver/nvidia/gpus";
pub const NVIDIA_DRIVER: &str = "/proc/driver/nvidia/version";
/// Of AMD's processors too. `intel-rapl-mmio:` repeats a package.
pub const RAPL_ZONES: &str = "/sys/class/powercap/intel-rapl:";
pub const RAPL_NAMES: &str = "/sys/class/powercap/intel-rapl:*/name";
/// There while the kernel has a way to the BMC.
pub const BMC_DEVICE: &str = "/sys/class/ipmi/ipmi0/dev";

/// Inputs are only listed here, never opened: some will be dropped, and any may hang.
pub fn sources() -> &'static [Source] {
    static SOURCES: LazyLock<[Source; 2]> = LazyLock::new(|| {
        let under = |folder: &str, names: &str| -> Vec<_> {
            names.split(' ').map(|name| format!("{folder}/{name}").into()).collect()
        };
        let (chip, zone) = (format!("{HWMON}/hwmon*"), format!("{THERMAL}/thermal_zone*"));
        let old_chip = format!("{chip}/device");
        let inputs = "*_input temp*_fault power*_average";
        let details = "name *_label temp*_crit temp*_fru_type power*_oem_info";
        let listed = [
            under(&chip, "device"),
            under(&chip, inputs),
            under(&old_chip, inputs),
            under(&zone, "temp"),
            under(NVIDIA_GPUS, "*/information"),
            under(CPU, "cpu0/cpufreq/scaling_cur_freq cpu0/thermal_throttle/*_throttle_count"),
        ];
        let read = [
            vec![BOOT_ID.into(), NVIDIA_DRIVER.into(), BMC_DEVICE.into()],
            under(&format!("{RAPL_ZONES}*"), "name max_energy_range_uj energy_uj"),
            under(CPU, "online"),
            under(&format!("{CPU}/cpu[0-9]*/topology"), "physical_package_id die_id core_id"),
            under(&old_chip, "uevent"),
            under(&chip, details),
            under(&old_chip, details),
            under(&zone, "type mode device/description trip_point_*_type trip_point_*_temp"),
        ];
        [Source::Paths(listed.concat()), Source::Files(read.concat())]
    });
    &*SOURCES
}

/// The answers by path: a file's text or, for one that was only listed, where it leads.
pub struct SensorSurvey<'a> {
    files: BTreeMap<&'a str, Option<&'a str>>,
    /// Why a part is missing, if one is.
    pub gap: Option<&'a Unread>,
}

impl<'a> SensorSurvey<'a> {
    pub fn new(answers: &'a [Answer]) -> Self {
        let mut survey = Self { files: BTreeMap::new(), gap: None };
        for answer in answers {
            match answer {
                Answer::Files(entries) => entries.iter().for_each(|entry| survey.add(entry)),
                Answer::Unread(why) => survey.gap = Some(why),
                Answer::Output(_) | Answer::Lines(_) => {}
            }
        }
        survey
    }

    fn add(&mut self, entry: &'a FileEntry) {
        // A limit can be done without; a listing, name or label that may come next time cannot.
        let is_limit = entry.path.ends_with("_crit") || entry.path.contains("/trip_point_");
        match &entry.text {
            Err(why @ (Unread::TimedOut | Unread::TooLarge)) if !is_limit => self.gap = Some(why),
            text => _ = self.files.insert(&entry.path, text.as_deref().ok().map(str::trim)),
        }
    }

    pub fn has(&self, path: &str) -> bool {
        self.files.contains_key(path)
    }

    pub fn text(&self, path: &str) -> Option<&'a str> {
        self.files.get(path).copied().flatten()
    }

    pub fn number<T: FromStr>(&self, path: &str) -> Option<T> {
        self.text(path)?.parse().ok()
    }

    /// The rest of each path that begins with `before`.
    pub fn after(&self, before: &str) -> impl Iterator<Item = &'a str> {
        let paths = self.files.range::<str, _>((Bound::Included(before), Bound::Unbounded));
        paths.map_while(move |(path, _)| path.strip_prefix(before))
    }

    /// Each N, in order, for which some path begins with `{before}N{after}`.
    pub fn numbered(&self, before: &str, after: &str) -> Vec<u32> {
        let mut numbers: Vec<u32> = (self.after(before))
            .filter_map(|rest| rest.split_once(after)?.0.parse().ok())
            .collect();
        numbers.sort_unstable();
        numbers.dedup();
        numbers
    }
}
