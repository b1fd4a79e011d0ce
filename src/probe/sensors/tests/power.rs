//! Watts and inlets, from RAPL, hwmon and a BMC.

use super::super::bmc::{self, Bmc, BmcFailure};
use super::super::names::{inlet_rank, is_node_power};
use super::*;
use crate::model::request::Source;
use crate::model::{Power, Watts};

const RANGE: u64 = 262_143_328_850;

/// Two sockets, whose packages have the ids 0 and 3.
fn board(driver: &str) -> Tree {
    let mut tree = Tree::default();
    tree.cpu(0, 0, 0, 0);
    tree.cpu(1, 3, 0, 0);
    tree.chip(0, driver, &[("Package id 0", 50)]);
    tree
}

/// Each zone with its name and its joules.
fn count(tree: &mut Tree, uptime: f64, zones: &[(&str, &str, u64)]) {
    tree.set("/proc/uptime", format!("{uptime:.2} 99.00"));
    for (zone, name, joules) in zones {
        let microjoules = (RANGE - 50_000_000 + joules * 1_000_000) % RANGE;
        let files = format!("name={name};max_energy_range_uj={RANGE};energy_uj={microjoules}");
        tree.folder(&format!("/sys/class/powercap/intel-rapl{zone}"), &files);
    }
}

fn power(layout: &mut SensorLayout, tree: &Tree, depth: Depth) -> Power {
    let mut power = round(layout, tree, depth).power;
    if !layout.energy().unknown().is_empty() {
        layout.energy().show(&mut power);
    }
    power
}

fn watts(parts: &[Option<Watts>]) -> Vec<Option<f64>> {
    parts.iter().map(|it| it.map(|it| it.0)).collect()
}

#[test]
fn rapl_adds_up_dies_through_a_wrap_and_ignores_subzones_and_copies() {
    let zones = |n: u64| {
        [
            (":0", "package-3-die-0", 60 * n),
            (":0:0", "dram", 7 * n),
            (":1", "package-0-die-0", 100 * n),
            (":2", "package-3-die-1", 30 * n),
            (":3", "psys", 320 * n),
            ("-mmio:0", "package-0", 100 * n),
        ]
    };
    for (driver, second) in [("coretemp", 90.0), ("k10temp", 60.0)] {
        let mut tree = board(driver);
        count(&mut tree, 100.0, &zones(0));
        let mut layout = survey(&tree);
        assert_eq!(watts(&power(&mut layout, &tree, Depth::All).package_watts), [None, None]);
        count(&mut tree, 102.0, &zones(2));
        let shown = power(&mut layout, &tree, Depth::Packages);
        assert_eq!(watts(&shown.package_watts), [Some(100.0), Some(second)]);
        assert_eq!(shown.watts, Some(Watts(320.0)));
    }
}

#[test]
fn a_span_too_short_keeps_the_last_watts_and_one_too_long_or_still_has_none() {
    let mut tree = board("coretemp");
    count(&mut tree, 0.0, &[(":0", "package-0", 0), (":1", "psys", 0)]);
    let mut layout = survey(&tree);
    let mut at = |uptime, joules| {
        count(&mut tree, uptime, &[(":0", "package-0", joules), (":1", "psys", joules / 10)]);
        let shown = power(&mut layout, &tree, Depth::Packages);
        assert_eq!(shown.watts, None, "psys below its package measures nothing");
        shown.of_socket(0).map(|it| it.0)
    };
    assert_eq!([at(10.0, 0), at(12.0, 300), at(12.1, 400)], [None, Some(150.0), Some(150.0)]);
    assert_eq!(at(300.0, 800), None, "minutes may hold several jobs");
    assert_eq!([at(1000.0, 900), at(1002.0, 1000), at(1004.0, 1000)], [None, Some(50.0), None]);
    assert_eq!([at(1006.0, 700), at(5.0, 800)], [None, None], "a reset, and a reboot");
}

#[test]
fn counters_that_are_shut_stay_out_of_the_rounds_and_hsmp_stands_in() {
    let mut tree = board("k10temp");
    count(&mut tree, 1.0, &[(":0", "package-0", 0)]);
    tree.0.insert("/sys/class/powercap/intel-rapl:0/energy_uj".into(), Err(Unread::Denied));
    let mut layout = survey(&tree);
    assert!(layout.energy().needs_root());
    assert!(!format!("{:?}", layout.request(Depth::Drivers)).contains("energy_uj"));
    tree.folder(&format!("{HWMON}/hwmon4"), "name=amd_hsmp_hwmon;power1_input=210500000");
    tree.folder(&format!("{HWMON}/hwmon5"), "name=amd_hsmp_hwmon;power1_input=98000000");
    let mut layout = survey(&tree);
    assert!(!layout.energy().needs_root());
    let shown = power(&mut layout, &tree, Depth::Packages);
    assert_eq!(watts(&shown.package_watts), [Some(210.5), Some(98.0)]);
}

#[test]
fn hwmon_gives_the_node_its_gpus_and_only_the_boards_own_inlet() {
    let mut tree = board("coretemp");
    let meter = format!("{HWMON}/hwmon1/device");
    tree.folder(&meter, "name=power_meter;power1_average=412000000;power1_oem_info=Meter");
    tree.chip(2, "amdgpu", &[("edge", 60)]);
    tree.set(&format!("{HWMON}/hwmon2/power1_average"), 301_000_000);
    tree.chip(3, "crps", &[("inlet", 39)]);
    tree.set(&format!("{HWMON}/hwmon3/curr1_input"), 900);
    tree.chip(4, "board", &[("PCI Inlet", 41), ("Front Panel Temp", 25), ("Inlet Temp", 22)]);
    let mut layout = survey(&tree);
    let expected = Power {
        watts: Some(Watts(412.0)),
        gpu_watts: vec![Some(Watts(301.0))].into(),
        inlet: Some(Celsius(22.0)),
        ..Power::default()
    };
    assert_eq!(power(&mut layout, &tree, Depth::All), expected);
    assert_eq!(power(&mut layout, &tree, Depth::Packages), expected);
    assert!(!format!("{:?}", layout.request(Depth::Cores)).contains(&meter));
    tree.set(&format!("{meter}/power1_average"), 0);
    tree.set(&format!("{HWMON}/hwmon4/temp3_input"), -128_000);
    let failed = power(&mut layout, &tree, Depth::All);
    assert_eq!((failed.watts, failed.inlet), (None, None));
}

#[test]
fn graces_meters_are_its_sockets_and_never_the_node() {
    let mut tree = board("coretemp");
    for (chip, what) in (1..).zip(["Module", "Grace", "CPU", "SysIO"]) {
        let files = format!(
            "name=power_meter;power1_average={chip}0000000;power1_oem_info={what} Power Socket 1"
        );
        tree.folder(&format!("{HWMON}/hwmon{chip}/device"), &files);
    }
    let shown = power(&mut survey(&tree), &tree, Depth::All);
    assert_eq!((shown.watts, watts(&shown.package_watts)), (None, vec![None, Some(30.0)]));
}

#[test]
fn a_gpu_that_drops_out_leaves_no_total() {
    let (mut gpus, header) = (Gpus::default(), "index, name, temperature.gpu, power.draw [W]\n");
    nvidia(&mut gpus, 0, &format!("{header}0, T4, 40, 30.5\n1, T4, 50, 69.00"));
    assert_eq!(watts(gpus.watts()), [Some(30.5), Some(69.0)]);
    nvidia(&mut gpus, 0, &format!("{header}0, T4, 40, 31"));
    assert_eq!(watts(gpus.watts()), [Some(31.0), None]);
    nvidia(&mut gpus, 9, "");
    assert_eq!(watts(gpus.watts()), [None, None]);
}

#[test]
fn a_parts_sensor_never_passes_for_the_nodes() {
    for name in ["Inlet Temp", "Ambient Temp", "01-Inlet Ambient", "FP_TEMP_SENSOR", "Temp_Inlet"] {
        assert!(inlet_rank(name).is_some(), "{name}");
    }
    for name in ["Inlet Water Temp", "20-P/S 1 Inlet", "PSU1 Inlet", "Exhaust Temp", "Temp", ""] {
        assert_eq!(inlet_rank(name), None, "{name}");
    }
    for name in ["Sys Power", "Pwr Consumption", "Power Meter", "Total_Power", "POWER_USAGE"] {
        assert!(is_node_power(name), "{name}");
    }
    for name in ["CPU Power", "Mem Power", "PS1 Input Power", "Total GPU Power", "Power Cap", ""] {
        assert!(!is_node_power(name), "{name}");
    }
}

#[test]
fn a_bmcs_table_gives_what_has_a_reading() {
    let read = bmc::parse(
        "Ambient Temp     | 27 degrees C      | ok\n\
         Inlet Temp       | 23.500 degrees C  | ok\n\
         Sys Power        | 0 Watts           | ok\n\
         PS1 Input Power  | 204 Watts         | ok\n\
         PS2 Input Power  | 12 Watts          | ok\n\
         FAN1             | 5120 RPM          | ok\n\
         FAN1             | 0 RPM             | cr\n\
         FAN3             | no reading        | ns\n\
         Fan 4            | 23.52 percent     | ok\n",
    );
    assert_eq!((read.inlet, read.watts), (Some(Celsius(23.5)), Some(Watts(216.0))));
    let fans = Vec::from_iter(read.fans.iter().map(|fan| (&*fan.name, fan.rpm)));
    assert_eq!(fans, [("FAN1", 5120), ("FAN1 (1)", 0)]);
}

fn said(status: i32, stdout: &str, stderr: &str) -> Answer {
    Answer::Output(Output { status, stdout: stdout.into(), stderr: stderr.into() })
}

/// A full sensor record in hex.
fn record(name: &str, unit: u8) -> String {
    let mut bytes = [0; 48];
    (bytes[3], bytes[4], bytes[21]) = (1, 43 + name.len() as u8, unit);
    bytes[47] = 0xc0 | name.len() as u8;
    bytes.iter().chain(name.as_bytes()).map(|byte| format!(" {byte:02x}")).collect()
}

#[test]
fn a_sensor_list_is_fetched_once_and_again_after_new_firmware() {
    let list = [record("CPU 1 Temp", 1), record("Inlet Temp", 1), record("12V", 4)].concat();
    let jobs = |bmc: &Bmc| {
        let job = |source: &Source| match source {
            Source::Command(words) if &*words[0] == "sh" => words[4].to_string(),
            Source::Command(words) => words[1].to_string(),
            _ => unreachable!(),
        };
        Vec::from_iter(bmc.request(false).iter().map(job)).join(" ")
    };
    let mut bmc = Bmc::default();
    let step = |bmc: &mut Bmc, due: &str, printed: &[&str]| {
        assert_eq!(jobs(bmc), due);
        bmc.read(&Vec::from_iter(printed.iter().map(|it| said(0, it, ""))), NOW)
    };
    assert_eq!(step(&mut bmc, "mc sdr", &["Firmware 1", "Count 3"]), Ok(None));
    assert!(step(&mut bmc, "list", &[&list[..list.len() - 3]]).is_err(), "cut short");
    assert!(step(&mut bmc, "mc sdr", &["Firmware 1", "Count 3"]).is_err(), "not fetched again yet");
    bmc.is_retrying = true;
    assert_eq!(step(&mut bmc, "mc sdr", &["Firmware 1", "Count 3"]), Ok(None));
    assert_eq!(step(&mut bmc, "list", &[&list]), Ok(None));
    let Source::Command(words) = &bmc.request(false)[0] else { unreachable!() };
    assert_eq!(words[5].matches('\\').count(), 48 + "Inlet Temp".len());
    let table = "Inlet Temp | 21 degrees C | ok";
    let dcmi = "    Instantaneous power reading:      220 Watts\n";
    let read = step(&mut bmc, "read dcmi", &[table, dcmi]).unwrap().unwrap();
    assert_eq!((read.inlet, read.watts), (Some(Celsius(21.0)), Some(Watts(220.0))));
    assert_eq!(step(&mut bmc, "read dcmi", &[table, ""]).unwrap().unwrap().watts, None);
    assert_eq!(jobs(&bmc), "read");
    for (firmware, next) in [("Firmware 1", "read dcmi"), ("Firmware 2", "list")] {
        bmc.doubt();
        assert_eq!(step(&mut bmc, "mc sdr", &[firmware, "Count 3"]), Ok(None));
        assert_eq!(jobs(&bmc), next);
    }
}

#[test]
fn ipmitools_failures_are_told_apart() {
    let password = "sudo: a password is required";
    for (status, stderr, failure) in [
        (127, "sh: 9: exec: ipmitool: not found", BmcFailure::NoProgram),
        (1, "sudo: ipmitool: command not found", BmcFailure::NoProgram),
        (1, password, BmcFailure::Sudo(password.into())),
        (1, "Could not open device at /dev/ipmi0 or /dev/ipmi/0", BmcFailure::NeedsRoot),
        (1, "Node busy", BmcFailure::Other("Node busy".into())),
    ] {
        assert_eq!(Bmc::default().read(&[said(status, "", stderr)], NOW), Err(failure));
    }
}
