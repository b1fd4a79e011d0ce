//! What would give a node its missing CPU sensors, watts or inlet.

use super::bmc::BmcFailure;
use crate::model::request::Source;

/// Why a node shows no package watts, or no inlet.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unmetered {
    NoCounters,
    CountersNeedRoot,
    CountersFailed(String),
    CountersStill,
    NoBmc,
    BmcTurnedOff,
    BmcSilent,
    BmcFailed(BmcFailure),
    NoInletSensor,
}

impl Unmetered {
    fn is_of_packages(&self) -> bool {
        *self < Self::NoBmc
    }

    /// As recordings and JSON name it.
    pub fn reading(&self) -> &'static str {
        if self.is_of_packages() { "package_watts" } else { "inlet" }
    }

    /// The cause, and what to try.
    pub fn advice(&self) -> String {
        const ROOT: &str = "log in as root, or set sudo = true in the inventory";
        match self {
            Self::NoCounters => "no energy counters; on Intel and AMD, load intel_rapl_msr".into(),
            Self::CountersNeedRoot => format!("only root may read the energy counters; {ROOT}"),
            Self::CountersFailed(why) => format!("{why}; sudo must allow grep without a password"),
            Self::CountersStill => "the counters gave no watts; virtual ones never do".into(),
            Self::NoBmc => "no way to a BMC; if there is one, load ipmi_si and ipmi_devintf".into(),
            Self::BmcSilent => "the BMC is slow or hung; a console or watch waits longer".into(),
            Self::BmcTurnedOff => "ask_bmc is off under [polling]".into(),
            Self::BmcFailed(why @ BmcFailure::NeedsRoot) => format!("{why}; {ROOT}"),
            Self::BmcFailed(BmcFailure::Sudo(why)) => {
                format!("{why}; sudo must allow ipmitool without a password")
            }
            Self::BmcFailed(why @ BmcFailure::NoProgram) => why.to_string(),
            Self::BmcFailed(why) => format!("{why}; a slow BMC needs a longer probe_seconds"),
            Self::NoInletSensor => "the BMC has no reading under a name that Kilter knows".into(),
        }
    }

    /// What the missing reading would buy.
    pub fn gain(&self) -> &'static str {
        match self.is_of_packages() {
            true => "tell a heavy job from failing cooling",
            false => "tell a warm room or rack from a fault in the node",
        }
    }
}

/// The lines of /proc/cpuinfo that tell who made the processor, each once.
pub fn request() -> Source {
    let fields = "^(vendor_id|CPU implementer|CPU part|platform|system type)[[:space:]]*:.*";
    let script = format!("grep -oE '{fields}| hypervisor' /proc/cpuinfo | sort -u");
    Source::Command(vec!["sh".into(), "-c".into(), script.into()])
}

/// From what `request` printed.
pub fn for_processor(cpuinfo: &str) -> &'static str {
    let fields = || cpuinfo.lines().filter_map(|line| line.split_once(':'));
    let field = |name| fields().find(|it| it.0.trim() == name).map(|it| it.1.trim());
    let maker =
        ["vendor_id", "CPU implementer", "platform", "system type"].into_iter().find_map(field);
    match (maker.unwrap_or_default(), field("CPU part")) {
        (maker, _)
            if maker == "pSeries" || maker == "IBM/S390" || cpuinfo.contains("hypervisor") =>
        {
            "it is virtual, so only its host has them"
        }
        ("GenuineIntel", _) => "load coretemp",
        ("AuthenticAMD" | "HygonGenuine", _) => "load k10temp; a new model may need a newer kernel",
        ("CentaurHauls" | "Shanghai", _) => "load zhaoxin-cputemp or via-cputemp",
        ("PowerNV", _) => "load ibmpowernv",
        (maker, _) if maker.to_lowercase().contains("loongson") => {
            "it needs a kernel with cpu_hwmon"
        }
        // Applied Micro and Ampere.
        ("0x50" | "0xc0", _) => "load xgene-hwmon",
        // Arm's Neoverse N1.
        ("0x41", Some("0xd0c")) => "on an Ampere Altra, load xgene-hwmon",
        // Broadcom's and Cavium's ThunderX, Fujitsu's A64FX, and HiSilicon's Kunpeng.
        ("0x42" | "0x43" | "0x46" | "0x48", _) => {
            "Linux has no hwmon driver for this processor; ask its BMC"
        }
        (maker, _) if maker.starts_with("0x") => {
            "load thermal for ACPI's zones, as on Grace, or else scmi-hwmon or scpi-hwmon"
        }
        _ => "Kilter knows no driver for this processor; try sensors-detect",
    }
}
