//! The few programs that a simulated node can run.

use jiff::Timestamp;

use super::heat;
use super::layout::Machine;
use crate::model::Text;
use crate::model::request::Output;

pub fn run(machine: &Machine, words: &[Text], now: Timestamp) -> Output {
    let stdout = match words.first().map(|program| &**program) {
        Some("rpm") => "glibc 2.34-100.el9\nmunge 0.5.13-13.el9\nslurm 23.11.6-1.el9\n".to_owned(),
        Some("sshd") => "passwordauthentication no\npermitrootlogin without-password\n".to_owned(),
        Some("slurmd") => "slurm 23.11.6\n".to_owned(),
        Some("id") => "0\n".to_owned(),
        Some("nvidia-smi") if machine.model.gpus > 0 => nvidia_smi(machine, words, now),
        _ => return Output { status: 127, ..Output::default() },
    };
    Output { stdout, ..Output::default() }
}

fn nvidia_smi(machine: &Machine, words: &[Text], now: Timestamp) -> String {
    let fields =
        words.iter().find_map(|word| word.strip_prefix("--query-gpu=")).unwrap_or_default();
    let row = |gpu: usize| {
        let celsius = heat::gpu(machine, gpu, now);
        let value = |field| match field {
            "index" => gpu.to_string(),
            "temperature.gpu" => format!("{celsius:.0}"),
            "temperature.gpu.tlimit" => format!("{:.0}", 87.0 - celsius.round()),
            "name" => "NVIDIA H200".to_owned(),
            "driver_version" => "580.65.06".to_owned(),
            "ecc.mode.current" | "persistence_mode" => "Enabled".to_owned(),
            "mig.mode.current" => "Disabled".to_owned(),
            "power.limit" => "700.00".to_owned(),
            "pcie.link.width.current" => "16".to_owned(),
            _ => "[N/A]".to_owned(),
        };
        fields.split(',').map(value).collect::<Vec<_>>().join(", ") + "\n"
    };
    let header = (!words.iter().any(|word| word.contains("noheader")))
        .then(|| fields.replace(',', ", ") + "\n");
    header.into_iter().chain((0..machine.model.gpus).map(row)).collect()
}
