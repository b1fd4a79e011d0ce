//! Layouts against their known sensors.

mod drivers;
mod power;

use jiff::Timestamp;
use proptest::prelude::*;
use serde_json::{Value, json};

use super::fake::Tree;
use super::nvidia::Gpus;
use super::survey::{CPU, HWMON, THERMAL};
use super::{Depth, Load, SensorLayout, survey_sources};

use crate::model::request::{Answer, Output, Unread};
use crate::model::{Celsius, Observation, Sensor};

const NOW: Timestamp = Timestamp::UNIX_EPOCH;

fn survey(tree: &Tree) -> SensorLayout {
    SensorLayout::new(&tree.answers(survey_sources()))
}

fn round(layout: &mut SensorLayout, tree: &Tree, depth: Depth) -> Observation {
    let mut seen = Observation::new("n1".parse().unwrap(), NOW);
    assert!(layout.read(
        depth,
        &tree.answers(layout.request(depth)),
        &mut Load::default(),
        &mut seen
    ));
    seen
}

fn sensors(tree: &Tree) -> Vec<Sensor> {
    round(&mut survey(tree), tree, Depth::All).sensors.unwrap()
}

fn lines(sensors: &[Sensor]) -> Vec<String> {
    let line = |sensor: &Sensor| {
        let reading = sensor.celsius.map(|celsius| celsius.0.to_string());
        let reading = reading.as_deref().or(sensor.fault.as_deref()).unwrap();
        let cpus = sensor.cpus.as_ref().map(|cpus| format!(" {cpus:?}")).unwrap_or_default();
        format!("{}: {} = {reading}{cpus}", sensor.kind.word(), sensor.name())
    };
    sensors.iter().map(line).collect()
}

fn cases() -> Vec<(Tree, Value)> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cases/sensors");
    let case = |file: std::io::Result<std::fs::DirEntry>| {
        let case: Value =
            serde_json::from_slice(&std::fs::read(file.unwrap().path()).unwrap()).unwrap();
        let file = |(path, text): (&String, &Value)| match case["unreadable"][path].as_str() {
            Some(fault) => (path.clone(), Err(Unread::Failed(fault.to_owned()))),
            None => (path.clone(), Ok(text.as_str().unwrap().trim_end().to_owned())),
        };
        (Tree(case["files"].as_object().unwrap().iter().map(file).collect()), case)
    };
    std::fs::read_dir(folder).unwrap().map(case).collect()
}

#[test]
fn every_case_gives_exactly_its_sensors() {
    let cases = cases();
    assert!(cases.len() >= 6);
    for (tree, case) in cases {
        let describe = |sensor: &Sensor| {
            let mut found = json!({
                "kind": sensor.kind, "socket": sensor.socket, "index": sensor.index,
                "celsius": sensor.celsius?, "crit": sensor.crit, "source": sensor.source,
            });
            if let Some(cpus) = &sensor.cpus {
                found["cpus"] = json!(cpus);
            }
            Some(found)
        };
        let mut found: Vec<_> = sensors(&tree).iter().filter_map(describe).collect();
        let mut expected = case["expect"].as_array().unwrap().clone();
        for list in [&mut found, &mut expected] {
            list.sort_by_key(|sensor| sensor["source"].to_string());
        }
        assert_eq!(found, expected, "{}", case["about"]);
    }
}

#[test]
fn amd_devices_divide_among_sockets_and_tdie_replaces_tctl() {
    let mut tree = Tree::default();
    tree.cpu(0, 0, 0, 0);
    tree.cpu(1, 1, 0, 0);
    for (number, slot) in ["1b", "18", "1a", "19"].into_iter().enumerate() {
        let degrees = i64::from_str_radix(slot, 16).unwrap();
        tree.chip(number, "k10temp", &[("Tctl", degrees + 27), ("Tdie", degrees)]);
        let files = format!("temp1_max=70000;device/uevent=PCI_SLOT_NAME=0000:00:{slot}.3");
        tree.folder(&format!("{HWMON}/hwmon{number}"), &files);
    }
    let found = sensors(&tree);
    assert_eq!(
        lines(&found),
        [(0, 24), (0, 25), (1, 26), (1, 27)]
            .map(|(s, c)| format!("package: socket {s} Tdie = {c}"))
    );
    assert!(found.iter().all(|sensor| sensor.crit.is_none()));
}

#[test]
fn old_drivers_without_labels_or_packages_are_still_placed() {
    let mut amd = Tree::default();
    amd.chip(0, "k10temp", &[("", 41)]);
    assert_eq!(lines(&sensors(&amd)), ["package: socket 0 Tctl = 41"]);

    let mut intel = Tree::default();
    for socket in 0..2 {
        intel.cpu(socket, socket as u32, 0, 0);
        intel.chip(1 - socket, "coretemp", &[("Core 0", 50 + socket as i64)]);
        let device = format!("/sys/devices/platform/coretemp.{socket}");
        intel.set(&format!("{HWMON}/hwmon{}/device", 1 - socket), device);
    }
    // With no package to speak for them, cores are read every round.
    let found = round(&mut survey(&intel), &intel, Depth::Packages).sensors.unwrap();
    assert_eq!(lines(&found), ["core: socket 0 Core 0 = 50 [0]", "core: socket 1 Core 0 = 51 [1]"]);
}

#[test]
fn coretemp_is_placed_with_a_socket_offline_and_with_a_device_for_each_core() {
    let mut gapped = Tree::default();
    for (cpu, package) in [0, 2, 3].into_iter().enumerate() {
        gapped.cpu(cpu, package, 0, 0);
        gapped.chip(cpu, "coretemp", &[(&format!("Package id {package}"), 50)]);
    }
    let placed = |tree| {
        sensors(tree)
            .iter()
            .map(|s| (s.socket.unwrap(), s.cpus.as_ref().unwrap()[0]))
            .collect::<Vec<_>>()
    };
    assert_eq!(placed(&gapped), [(0, 0), (1, 1), (2, 2)]);

    let mut old = Tree::default();
    for cpu in 0..4 {
        old.cpu(cpu, cpu as u32 / 2, 0, cpu as u32 % 2);
        old.chip(cpu, "coretemp", &[(&format!("Core {}", cpu % 2), 50)]);
        old.set(
            &format!("{HWMON}/hwmon{cpu}/device"),
            format!("/sys/devices/platform/coretemp.{cpu}"),
        );
    }
    assert_eq!(placed(&old), [(0, 0), (0, 1), (1, 2), (1, 3)]);
}

#[test]
fn only_zones_that_name_the_cpu_speak_for_it() {
    let mut tree = Tree::default();
    let zones = [
        "type=cpu-thermal",
        "type=acpitz;device/description=Thermal Zone Skt1 SOC0",
        "type=x86_pkg_temp",
        "type=acpitz;device/description=Socket 0 DIMM",
    ];
    for (number, files) in zones.into_iter().enumerate() {
        tree.folder(&format!("{THERMAL}/thermal_zone{number}"), &format!("temp=50000;{files}"));
    }
    tree.chip(0, "cpu_thermal", &[("", 50)]);
    tree.chip(1, "amdgpu", &[("edge", 60), ("junction", 75)]);
    assert_eq!(
        lines(&sensors(&tree)),
        [
            "zone: cpu-thermal = 50",
            "zone: x86_pkg_temp = 50",
            "zone: Thermal Zone Skt1 SOC0 = 50",
            "gpu: GPU 0 amdgpu edge = 60",
            "gpu: GPU 0 amdgpu junction = 75",
            "other: Socket 0 DIMM = 50",
        ]
    );
}

#[test]
fn each_way_to_fail_keeps_its_name_and_costs_one_sensor() {
    let mut tree = Tree::default();
    tree.chip(0, "board", &[("", 1); 8]);
    let texts = ["", "N/A", "127000", "-273150", "112000"].map(|text| Ok(text.to_owned()));
    let files = texts.into_iter().chain([Err(Unread::Denied), Err(Unread::TimedOut)]);
    tree.0.extend((1..).map(|n| format!("{HWMON}/hwmon0/temp{n}_input")).zip(files));
    let mut layout = survey(&tree);
    tree.0.remove(&format!("{HWMON}/hwmon0/temp8_input"));
    let found = lines(&round(&mut layout, &tree, Depth::All).sensors.unwrap());
    assert_eq!(
        found.iter().map(|line| line.split_once(" = ").unwrap().1).collect::<Vec<_>>().join("; "),
        "empty; not a number; stuck at 127; absurd reading -273.15; 112; denied; timed out; absent"
    );
}

#[test]
fn a_failed_survey_is_not_a_node_without_sensors() {
    let mut layout = SensorLayout::new(&[Answer::Unread(Unread::TimedOut)]);
    assert!(!layout.is_whole());
    let found = round(&mut layout, &Tree::default(), Depth::All).sensors.unwrap();
    assert_eq!(lines(&found), ["other: sensor list = timed out"]);
    for (file, whole) in [("temp1_crit", true), ("temp1_label", false)] {
        let tree = Tree([(format!("{HWMON}/hwmon0/{file}"), Err(Unread::TimedOut))].into());
        assert_eq!(survey(&tree).is_whole(), whole);
    }
}

#[test]
fn throttles_count_once_a_package_and_show_when_they_rise() {
    let mut tree = Tree::default();
    for cpu in 0..4 {
        tree.cpu(cpu, cpu as u32 / 2, 0, cpu as u32 % 2);
        let khz = 2_000_000 + cpu * 200_000;
        let files =
            format!("thermal_throttle/package_throttle_count=5;cpufreq/scaling_cur_freq={khz}");
        tree.folder(&format!("{CPU}/cpu{cpu}"), &files);
    }
    tree.folder(
        &format!("{HWMON}/hwmon0"),
        "name=nct6779;fan1_input=0;fan2_input=900;fan2_label=rear",
    );
    let mut layout = survey(&tree);
    let mut cooling = |tree: &Tree| json!(round(&mut layout, tree, Depth::Cores).cooling);
    let fans = json!([{"name": "nct6779 fan1", "rpm": 0}, {"name": "rear", "rpm": 900}]);
    assert_eq!(
        cooling(&tree),
        json!({"fans": fans, "mhz": 2300.0, "throttles": 10, "throttling": false})
    );
    tree.set(&format!("{CPU}/cpu2/thermal_throttle/package_throttle_count"), 6);
    assert_eq!(cooling(&tree)["throttling"], true);
    assert_eq!(cooling(&tree)["throttling"], false);
}

#[test]
fn load_is_the_average_at_first_and_then_measured() {
    let mut load = Load::default();
    let mut read = |ticks: &str| {
        load.read(Some(&format!("cpu  {ticks}\ncpu0 1\ncpu1 1\nintr 5")), Some("7.50 1 1 1/9 3"))
    };
    assert_eq!(read("100 0 0 900 0 0 0 0 0 0"), (Some(2), Some(2.0)));
    assert_eq!(read("100 0 0 902 0 0 0 0 0 0"), (Some(2), Some(2.0)), "too short to tell");
    assert_eq!(read("180 0 20 1100 100 0 0 0 80 0"), (Some(2), Some(0.5)));
    assert_eq!(Load::default().read(None, None), (None, None));
}

fn nvidia(gpus: &mut Gpus, status: i32, stdout: &str) -> Option<Vec<Sensor>> {
    gpus.read(
        &Answer::Output(Output { status, stdout: stdout.into(), stderr: String::new() }),
        0,
        NOW,
    )
}

#[test]
fn an_h200_shows_its_die_its_memory_and_its_limit() {
    let printed = include_str!("../../../../tests/cases/nvidia-smi-h200.txt");
    let printed = &printed[printed.find("\nindex").unwrap()..];
    let mut gpus = Gpus::default();
    let found = nvidia(&mut gpus, 0, printed).unwrap();
    assert_eq!(gpus.watts()[..], [Some(crate::model::Watts(134.28))]);
    assert_eq!(lines(&found), ["gpu: GPU 0 NVIDIA H200 = 38", "gpu: GPU 0 memory = 41"]);
    assert_eq!(found[0].crit, Some(Celsius(87.0)));
}

#[test]
fn gpus_that_fail_or_drop_out_are_unknown() {
    let mut gpus = Gpus::default();
    assert_eq!(nvidia(&mut gpus, 2, "Field \"temperature.gpu.tlimit\" is not a valid field"), None);
    assert!(!format!("{:?}", gpus.request()).contains("tlimit"));
    let mut read = |status, rows: &str| {
        let printed = format!("index, name, temperature.gpu, temperature.memory\n{rows}");
        lines(&nvidia(&mut gpus, status, &printed).unwrap())
    };
    assert_eq!(read(0, "0, T4, 40, N/A\n1, T4, 50, [N/A]").len(), 2);
    assert_eq!(
        read(15, "Unable to determine the device handle\n1, T4, [GPU requires reset], N/A"),
        [
            "gpu: GPU 1 T4 = [GPU requires reset]",
            "gpu: nvidia-smi = Unable to determine the device handle",
            "gpu: GPU 0 T4 = no longer reported"
        ]
    );
    assert!(read(2, "refused").iter().all(|line| line.ends_with("= refused")));
}

#[test]
fn nvidia_smi_keeps_its_good_rows_and_its_message_until_it_is_well() {
    let rows = "index, name, temperature.gpu\n1, T4, 50\n";
    let lost = "Unable to determine the device handle for GPU0: 0000:01:00.0: Unknown Error";
    let corrupt = "WARNING: infoROM is corrupted at gpu 0000:02:00.0";
    for (status, stdout, stderr, due, message) in [
        (0, format!("{lost}\n{rows}"), "", 2, lost),
        (14, format!("{rows}{corrupt}"), "", 1, corrupt),
        (14, rows.to_owned(), corrupt, 1, corrupt),
        (15, rows.to_owned(), "", 1, "exit status 15"),
        (0, rows.to_owned(), "sh: warning: setlocale", 2, "1 of the driver's 2 GPUs listed"),
    ] {
        let (mut gpus, output) =
            (Gpus::default(), Output { status, stdout, stderr: stderr.into() });
        let found = gpus.read(&Answer::Output(output), due, NOW).unwrap();
        assert_eq!(lines(&found), ["gpu: GPU 1 T4 = 50", &format!("gpu: nvidia-smi = {message}")]);
        assert_eq!(crate::model::sensor::unread(&found).count(), 1);
        let mut read = || lines(&nvidia(&mut gpus, 0, rows).unwrap());
        assert_eq!((&*read()[1], read().len()), ("gpu: nvidia-smi = gone", 1));
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 48,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..Default::default()
    })]

    /// Builds a machine as the kernel would number it; each sensor's value says where it belongs.
    #[test]
    fn intel_cores_map_to_their_cpus_in_any_numbering(
        cpus in prop::collection::vec((0..3_u32, 0..2_u32, 0..5_u32), 1..24),
        shuffle in 0..7_usize,
    ) {
        let (mut tree, mut dies) = (Tree::default(), Vec::new());
        for (number, &(package, die, core)) in cpus.iter().enumerate() {
            tree.cpu(number, package * 7, die, core * 3);
            if !dies.contains(&(package, die)) {
                dies.push((package, die));
            }
        }
        let degrees = |(package, die, core): (u32, u32, u32)| i64::from(20 + package * 20 + die * 10 + core);
        let cores: std::collections::BTreeSet<_> = cpus.iter().copied().collect();
        for (number, &die) in dies.iter().enumerate() {
            let own = cores.iter().filter(|core| (core.0, core.1) == die);
            let mut inputs: Vec<_> = own.map(|&core| (format!("Core {}", core.2 * 3), degrees(core))).collect();
            inputs.push((format!("Package id {number}"), 99));
            let inputs: Vec<_> = inputs.iter().map(|(label, degrees)| (&**label, *degrees)).collect();
            tree.chip((number * 3 + shuffle) % 7 * 2, "coretemp", &inputs);
        }
        let found = sensors(&tree);
        prop_assert_eq!(found.len(), cores.len() + dies.len());
        for &core in &cores {
            let sensor = found.iter().find(|s| s.celsius == Some(Celsius(degrees(core) as f64))).unwrap();
            let threads: Vec<u32> = (0..).zip(&cpus).filter(|cpu| *cpu.1 == core).map(|cpu| cpu.0).collect();
            let below = (0..core.0).filter(|&package| cpus.iter().any(|cpu| cpu.0 == package)).count();
            prop_assert_eq!((sensor.socket, sensor.cpus.as_deref()), (Some(below as u32), Some(&threads[..])));
        }
    }

    #[test]
    fn arbitrary_text_is_a_plausible_reading_or_a_fault(
        case in 0..6_usize,
        damage in prop::collection::vec((any::<prop::sample::Index>(), ".{0,12}|-?[0-9]{1,21}"), 1..30),
        text in "(cpu  |index, temperature.gpu\n)?([0-9]{1,20}|NaN|inf|.|[, \n]){0,30}",
    ) {
        let mut tree = cases().swap_remove(case).0;
        for (at, text) in damage {
            let at = at.index(tree.0.len());
            *tree.0.values_mut().nth(at).unwrap() = Ok(text);
        }
        for sensor in sensors(&tree).into_iter().chain(nvidia(&mut Gpus::default(), 0, &text).unwrap()) {
            prop_assert_ne!(sensor.celsius.is_some(), sensor.fault.is_some());
            prop_assert!(sensor.celsius.is_none_or(|celsius| (-40.0..=150.0).contains(&celsius.0)));
        }
        prop_assert!(Load::default().read(Some(&text), Some(&text)).1.is_none_or(f64::is_finite));
    }
}
