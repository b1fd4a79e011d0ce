//! The few programs that a simulated node can run.

use std::collections::BTreeMap;

use jiff::Timestamp;

use super::faults::PlantedFault;
use super::hardware::{ARM, XEON};
use super::heat::Warmth;
use super::layout::{DemoMachine, chance};
use super::{health, load};
use crate::model::Text;
use crate::model::request::Output;
use crate::resources::{ALONE, LINK, SENSED};

pub fn run(machine: &DemoMachine, words: &[Text], now: Timestamp) -> Output {
    if let Some(stdout) = health::program(machine, words, now) {
        return Output { stdout, ..Output::default() };
    }
    let stdout = match words.first().map(|program| &**program) {
        Some("rpm") => "glibc 2.34-100.el9\nmunge 0.5.13-13.el9\nslurm 23.11.6-1.el9\n".to_owned(),
        Some("sshd") => "passwordauthentication no\npermitrootlogin without-password\n".to_owned(),
        Some("slurmd") => "slurm 23.11.6\n".to_owned(),
        // The mode of a file, and then of its folders.
        Some("stat") => format!("644\n{}", "755\n".repeat(words.len().saturating_sub(5))),
        Some("id") => "0\n".to_owned(),
        Some("nvidia-smi") if machine.model.gpus > 0 => nvidia_smi(machine, words, now),
        // The steps of `kilter sense`. All that `od` is asked for is a program's processor.
        Some("od") if machine.model.product == ARM.product => " b7 00\n".to_owned(),
        Some("od") => " 3e 00\n".to_owned(),
        Some("mkdir" | "dd" | "chmod" | "rm") => String::new(),
        Some(program) if program.ends_with("/kilter") => sense(machine, words.len() > 1, now),
        _ => return Output { status: 127, ..Output::default() },
    };
    Output { stdout, ..Output::default() }
}

/// Without arguments, the figures of the node at rest; with them, what it has to spare now.
fn sense(machine: &DemoMachine, as_it_is: bool, now: Timestamp) -> String {
    let usual = match machine.model.product {
        product if product == XEON.product => [52e3, 61e3, 480.0, 4_100.0, 1_170.0],
        product if product == ARM.product => [58e3, 96e3, 1_300.0, 5_200.0, 2_900.0],
        _ if machine.model.gpus > 0 => [66e3, 78e3, 2_900.0, 4_700.0, 2_900.0],
        _ => [66e3, 78e3, 1_400.0, 4_700.0, 2_900.0],
    };
    let faults = [(PlantedFault::Repaired, 0.68), (PlantedFault::FailingFan, 0.72)];
    let health = faults.iter().find(|(fault, _)| machine.has(*fault)).map_or(1.0, |it| it.1);
    let busy = if as_it_is { load::share(machine, now) } else { 0.0 };
    let slowed = [health * (1.0 - busy / 2.0), 1.0 - busy / 3.0, 1.0, 1.0, 1.0];
    let figures = SENSED.into_iter().enumerate().map(|(at, (name, _))| {
        let scatter = 0.98 + 0.04 * chance((name, machine.place, as_it_is.then_some(now)));
        (name, (usual[at] * slowed[at] * scatter).round())
    });
    // A link is known only once a plan has measured it.
    let figures = figures.filter(|(name, _)| as_it_is || *name != LINK);
    let metrics = BTreeMap::from_iter(figures.chain([(ALONE, f64::from(busy == 0.0))]));
    serde_json::to_string(&BTreeMap::from([("metrics", metrics)])).unwrap_or_default()
}

fn nvidia_smi(machine: &DemoMachine, words: &[Text], now: Timestamp) -> String {
    let query = words.iter().find_map(|word| word.strip_prefix("--query-")?.split_once('='));
    let fields = query.map_or("", |(_, fields)| fields);
    let warmth = Warmth::at(machine, now);
    let row = |gpu: usize| {
        let celsius = warmth.gpu(gpu);
        let value = |field| match field {
            "index" => gpu.to_string(),
            "temperature.gpu" => format!("{celsius:.0}"),
            "temperature.gpu.tlimit" => format!("{:.0}", 87.0 - celsius.round()),
            "name" => "NVIDIA H200".to_owned(),
            "driver_version" => "580.65.06".to_owned(),
            "ecc.mode.current" | "persistence_mode" => "Enabled".to_owned(),
            "mig.mode.current" => "Disabled".to_owned(),
            "vbios_version" => "96.00.A5.00.03".to_owned(),
            "compute_mode" => "Default".to_owned(),
            "power.draw" => format!("{:.2}", warmth.gpu_watts),
            "power.limit" => "700.00".to_owned(),
            "pcie.link.width.current" => "16".to_owned(),
            _ => health::gpu_field(machine, gpu, field).unwrap_or("[N/A]".to_owned()),
        };
        fields.split(',').map(value).collect::<Vec<_>>().join(", ") + "\n"
    };
    let header = (!words.iter().any(|word| word.contains("noheader")))
        .then(|| fields.replace(',', ", ") + "\n");
    header.into_iter().chain((0..machine.model.gpus).map(row)).collect()
}
