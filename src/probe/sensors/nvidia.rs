//! NVIDIA GPUs, whose driver shows nothing in hwmon.

use jiff::Timestamp;

use super::value;
use crate::model::power::{MOST_PARTS, WattsByPart};
use crate::model::request::{Answer, Output, Source};
use crate::model::{Celsius, Power, Sensor, SensorKind, Text, Watts};

const FIELDS: &str = "index,name,temperature.gpu,temperature.memory,power.draw";
/// The degrees left before the GPU slows itself. Older drivers do not know the field.
const MARGIN: &str = "temperature.gpu.tlimit";
/// How nvidia-smi exits when it does not know a field.
const BAD_ARGUMENT: i32 = 2;
const NO_PROGRAM: i32 = 127;
const PROGRAM: &str = "nvidia-smi";

/// One node's GPUs. One that has been seen stays listed, so that its dropping out shows.
#[derive(Default)]
pub struct Gpus {
    known: Vec<Sensor>,
    old_driver: bool,
    watts: WattsByPart,
}

impl Gpus {
    pub fn request(&self) -> Source {
        let margin = if self.old_driver { String::new() } else { format!(",{MARGIN}") };
        let query = format!("--query-gpu={FIELDS}{margin}");
        Source::Command(vec![PROGRAM.into(), "--format=csv,nounits".into(), query.into()])
    }

    /// `due` is how many GPUs the driver has. `None` means ask again: the request has changed to
    /// suit the driver.
    pub fn read(&mut self, answer: &Answer, due: usize, time: Timestamp) -> Option<Vec<Sensor>> {
        let output = match answer {
            Answer::Output(output) => output,
            Answer::Unread(why) => return Some(self.failed(&format!("nvidia-smi: {why}"), time)),
            Answer::Files(_) | Answer::Lines(_) => {
                return Some(self.failed("nvidia-smi: no answer", time));
            }
        };
        if output.status == BAD_ARGUMENT && !std::mem::replace(&mut self.old_driver, true) {
            return None;
        }
        let (mut readings, watts) = rows(&output.stdout, time);
        let listed = readings.chunk_by(|a, b| a.index == b.index).count();
        let complaint = complaint(output, listed, due);
        if listed == 0 {
            return Some(
                self.failed(complaint.as_deref().unwrap_or("nvidia-smi lists no GPU"), time),
            );
        }
        // A GPU that was lost before the first look has no row, so the message must stand for it.
        let program =
            Sensor { label: Some(PROGRAM.into()), ..Sensor::at(SensorKind::Gpu, PROGRAM) };
        readings.extend(complaint.map(|why| program.showing(Err(why.into()), time)));
        let missing = self.known.iter().filter(|known| !readings.iter().any(|new| new.is(known)));
        let (calmed, missing): (Vec<_>, Vec<_>) = missing.partition(|known| known.is(&program));
        let calmed: Vec<_> = calmed.iter().map(|program| program.gone(time)).collect();
        let missing = missing.iter().map(|gpu| gpu.showing(Err("no longer reported".into()), time));
        readings.extend(missing);
        self.known = readings;
        // One that dropped out must not leave a total that looks whole.
        let count = self.watts.len().max(watts.len()).max(due.min(MOST_PARTS));
        self.watts = watts;
        self.watts.resize(count, None);
        Some([&self.known[..], &calmed].concat())
    }

    /// Every GPU as unknown. The driver is loaded, so there is at least a first one.
    pub fn failed(&mut self, why: &str, time: Timestamp) -> Vec<Sensor> {
        self.forget_watts();
        if self.known.is_empty() {
            self.known.push(sensor(0, "temperature.gpu", Some("NVIDIA".into())));
        }
        self.known.iter().map(|gpu| gpu.showing(Err(why.into()), time)).collect()
    }

    /// As of the latest answer.
    pub fn watts(&self) -> &WattsByPart {
        &self.watts
    }

    pub fn forget_watts(&mut self) {
        self.watts.fill(None);
    }

    pub fn known(&self) -> &[Sensor] {
        &self.known
    }
}

fn sensor(index: u32, field: &str, label: Option<Text>) -> Sensor {
    let source = format!("nvidia-smi --id={index} --query-gpu={field}");
    Sensor { index: Some(index), label, ..Sensor::at(SensorKind::Gpu, &source) }
}

/// What is wrong, in nvidia-smi's own words where it has any.
fn complaint(output: &Output, listed: usize, due: usize) -> Option<String> {
    let is_row = |line: &str| {
        line.split_once(',').is_some_and(|it| it.0 == "index" || it.0.parse::<u32>().is_ok())
    };
    // After a success, what is on standard error is the shell's or a wrapper's.
    let errors = output.stderr.lines().filter(|_| output.status != 0 || listed == 0);
    let mut lines = output.stdout.lines().chain(errors).map(str::trim);
    match (lines.find(|line| !line.is_empty() && !is_row(line)), output.status) {
        (_, NO_PROGRAM) => Some("nvidia-smi is not installed".to_owned()),
        (Some(line), _) => Some(line.chars().take(120).collect()),
        (None, 0) if listed < due => Some(format!("{listed} of the driver's {due} GPUs listed")),
        (None, 0) => None,
        (None, status) => Some(format!("exit status {status}")),
    }
}

/// Warnings may stand before and between the rows, and any cell may be text such as `[N/A]`.
fn rows(text: &str, time: Timestamp) -> (Vec<Sensor>, WattsByPart) {
    let mut lines = text.lines().map(|line| line.split(',').map(str::trim).collect::<Vec<_>>());
    let header = lines.find(|cells| cells[0] == "index").unwrap_or_default();
    let (mut sensors, mut power) = (Vec::new(), Power::default());
    for cells in lines.filter(|cells| cells.len() == header.len()) {
        let Ok(index) = cells[0].parse() else { continue };
        // The header gives units even under `nounits`, as in "power.draw [W]".
        let cell = |field| {
            Some(cells[header.iter().position(|name| name.split(' ').next() == Some(field))?])
        };
        let number = |field| cell(field)?.parse::<f64>().ok();
        let name = cell("name").unwrap_or("NVIDIA");
        let reading = match number("temperature.gpu") {
            Some(degrees) => value::plausible(degrees),
            None => Err(cell("temperature.gpu").unwrap_or("absent").into()),
        };
        let mut gpu = sensor(index, "temperature.gpu", Some(name.into())).showing(reading, time);
        let limit = gpu.celsius.zip(number(MARGIN)).map(|(Celsius(now), margin)| now + margin);
        gpu.crit = limit.and_then(|limit| value::limit((limit * 1000.0) as i64));
        sensors.push(gpu);
        power.set_gpu(index as usize, number("power.draw").and_then(Watts::plausible));
        // Only HBM has a sensor, so a card without a reading has no fault.
        if let Some(degrees) = number("temperature.memory") {
            let memory = sensor(index, "temperature.memory", Some("memory".into()));
            sensors.push(memory.showing(value::plausible(degrees), time));
        }
    }
    (sensors, power.gpu_watts)
}
