//! Which driver would give a node its missing CPU sensors.

use crate::model::request::Source;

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
