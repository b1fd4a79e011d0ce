//! Each driver's own labels, beside those of its inputs that must not speak for the CPU.

use super::*;
use crate::probe::sensors::advice;

/// Two sockets, with the ids 0 and 8, of two cores of two threads.
fn machine() -> Tree {
    let mut tree = Tree::default();
    (0..8).for_each(|cpu| tree.cpu(cpu, cpu as u32 / 4 * 8, 0, cpu as u32 / 2 * 4));
    tree
}

type Inputs<'a> = &'a [(&'a str, i64)];

/// All but the sensors of kind `other`.
fn counted(mut tree: Tree, chips: &[(&str, Inputs)]) -> Vec<String> {
    for (number, (driver, inputs)) in chips.iter().enumerate() {
        tree.chip(number, driver, inputs);
    }
    lines(&sensors(&tree)).into_iter().filter(|line| !line.starts_with("other:")).collect()
}

#[test]
fn power_and_zhaoxin_name_a_core_by_a_logical_cpu() {
    let power9 = [
        ("Chip 0 Core 2", 56),
        ("Chip 8 Core 4", 44),
        ("Chip 8 Core 40", 41),
        ("Chip 0 DIMM 0 ", 0),
        ("Chip 0 Nest", 70),
        ("Chip 0 VRM VDD", 70),
        ("Chip 0 GPU 0 MEM", 70),
    ];
    assert_eq!(
        counted(machine(), &[("ibmpowernv", &power9)]),
        [
            "core: socket 0 Chip 0 Core 2 = 56 [2, 3]",
            "core: socket 1 Chip 8 Core 4 = 44 [4, 5]",
            "core: socket 1 Chip 8 Core 40 = 41"
        ]
    );
    assert_eq!(
        counted(machine(), &[("ibmpowernv", &[("Core 6-7", 30), ("Centaur 4", 70), ("", 70)])]),
        ["core: socket 1 Core 6-7 = 30 [6, 7]"]
    );
    for driver in ["via_cputemp", "zhaoxin_cputemp"] {
        let mut tree = machine();
        let files = format!("name={driver};temp1_label=Core 4;temp1_input=48000;temp1_crit=90000");
        tree.folder(&format!("{HWMON}/hwmon3/device"), &files);
        assert_eq!(lines(&sensors(&tree)), ["core: socket 1 Core 4 = 48 [4, 5]"]);
        assert_eq!(sensors(&tree)[0].crit, Some(Celsius(90.0)));
    }
}

#[test]
fn a_sensor_for_each_socket_is_its_package() {
    let both = |labels: [&str; 2]| {
        [
            format!("package: socket 0 {} = 50 [0, 1, 2, 3]", labels[0]),
            format!("package: socket 1 {} = 60 [4, 5, 6, 7]", labels[1]),
        ]
    };
    for (driver, label, beside, shown) in [
        ("apm_xgene", "SoC Temperature", "", "SoC Temperature"),
        ("smpro_hwmon", "temp1 SoC", "temp2 SoC VRD", "temp1 SoC"),
        ("sg2042_mcu", "", "", "sg2042_mcu temp1"),
        ("sbtsi", "", "", "sbtsi temp1"),
        ("zenpower", "cpu0 Tdie", "cpu0 Tctl", "cpu0 Tdie"),
    ] {
        let [first, second] = [50, 60].map(|degrees| [(label, degrees), (beside, 87)]);
        assert_eq!(counted(machine(), &[(driver, &first), (driver, &second)]), both([shown; 2]));
    }
    let labels = ["CPU 0 Temperature", "CPU 1 Temperature"];
    for driver in ["cpu_hwmon", "cpu-hwmon"] {
        let inputs = [(labels[0], 50), (labels[1], 60)];
        assert_eq!(counted(machine(), &[(driver, &inputs)]), both(labels));
    }
    assert_eq!(
        counted(Tree::default(), &[("k8temp", &[("", 40), ("", 41), ("", 42)])]),
        [(0, 40), (0, 41), (1, 42)].map(|(core, it)| format!("core: socket 0 Core {core} = {it}"))
    );
}

#[test]
fn a_bmcs_view_counts_readings_of_the_cpu_and_no_thresholds() {
    let peci = [("Die", 55), ("DTS", 70), ("Tcontrol", 90), ("Tjmax", 100), ("Core 3", 54)];
    let chips = [("peci_cputemp.cpu1", &peci[..]), ("peci_dimmtemp.cpu1", &[("DIMM A1", 70)])];
    assert_eq!(
        counted(Tree::default(), &chips),
        ["package: socket 1 Die = 55", "core: socket 1 Core 3 = 54"]
    );
    let mut tree = Tree::default();
    tree.folder(&format!("{HWMON}/hwmon0"), "temp1_fru_type=0;temp2_fru_type=2");
    assert_eq!(
        counted(tree, &[("occ", &[("43", 50), ("27", 70)])]),
        ["core: socket 0 core sensor 43 = 50"]
    );
}

#[test]
fn names_that_firmware_chose_count_if_they_name_the_cpu_itself() {
    let own = ["SoC", "BIG", "cluster0_temp", "TEMP_CORE_12", "cpu0", "tj-therm"];
    let others = ["PMIC", "CPU0 VRD", "SOC DIMM 3", "CPU margin", "GPU core", "Socket 0", ""];
    let inputs: Vec<_> = own.iter().chain(&others).map(|label| (*label, 50)).collect();
    let expected = own.map(|label| format!("zone: {label} = 50"));
    for driver in ["scpi_sensors", "scmi_sensors", "altra_hwmon"] {
        assert_eq!(counted(machine(), &[(driver, &inputs)]), expected);
    }
    let mut zones = Tree::default();
    for (number, name) in own.iter().chain(&others).enumerate() {
        let files = format!("type=acpitz;temp=50000;device/description={name}");
        zones.folder(&format!("{THERMAL}/thermal_zone{number}"), &files);
    }
    assert_eq!(counted(zones, &[]), expected);
    let chips = [("nct6779", &[("CPUTIN", 90)][..]), ("soc_thermal", &[("", 50)])];
    assert_eq!(counted(machine(), &chips), ["zone: soc_thermal temp1 = 50"]);
}

#[test]
fn gpus_are_known_by_driver_or_class_and_a_round_reads_few_of_their_inputs() {
    let mut tree = Tree::default();
    tree.set(&format!("{HWMON}/hwmon4/device/uevent"), "PCI_CLASS=120000");
    tree.set(&format!("{HWMON}/hwmon5/device/uevent"), "PCI_CLASS=20000");
    tree.folder(&format!("{THERMAL}/thermal_zone9"), "type=gpu-thermal;temp=55000");
    let chips = [
        ("i915", &[("", 50)][..]),
        ("i915_gt0", &[]),
        ("xe", &[("pkg", 51), ("vram", 52)]),
        ("HL225", &[("", 53)]),
        ("blackhole", &[("asic_temp", 54)]),
        ("mlx5", &[("asic", 70)]),
    ];
    assert_eq!(
        counted(tree, &chips),
        [
            "gpu: GPU 0 i915 temp1 = 50",
            "gpu: GPU 1 xe pkg = 51",
            "gpu: GPU 1 xe vram = 52",
            "gpu: GPU 2 HL225 temp1 = 53",
            "gpu: GPU 3 blackhole asic_temp = 54",
            "gpu: GPU 9 gpu-thermal = 55",
        ]
    );
    let mut tree = Tree::default();
    tree.chip(0, "habanalabs", &[("", 50); 12]);
    let read = |depth| round(&mut survey(&tree), &tree, depth).sensors.unwrap().len();
    assert_eq!((read(Depth::Packages), read(Depth::Cores)), (3, 12));
}

#[test]
fn the_advice_fits_the_processor() {
    for (cpuinfo, word) in [
        ("vendor_id\t: GenuineIntel", "coretemp"),
        (" hypervisor\nvendor_id\t: GenuineIntel", "virtual"),
        ("vendor_id\t: HygonGenuine", "k10temp"),
        ("vendor_id\t:   Shanghai  ", "zhaoxin-cputemp"),
        ("platform\t: PowerNV", "ibmpowernv"),
        ("platform\t: pSeries", "virtual"),
        ("system type\t\t: generic-loongson-machine", "cpu_hwmon"),
        ("CPU implementer\t: 0x41\nCPU part\t: 0xd0c", "xgene-hwmon"),
        ("CPU implementer\t: 0x41\nCPU part\t: 0xd4f", "Grace"),
        ("CPU implementer\t: 0x46\nCPU part\t: 0x001", "BMC"),
        ("", "sensors-detect"),
    ] {
        assert!(advice::for_processor(cpuinfo).contains(word), "{cpuinfo}");
    }
}
