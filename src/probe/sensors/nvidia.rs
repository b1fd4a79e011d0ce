//! NVIDIA GPUs, whose driver shows nothing in hwmon.

use jiff::Timestamp;

use super::value;
use crate::model::request::{Answer, Output, Source};
use crate::model::{Celsius, Sensor, SensorKind, Text};

const FIELDS: &str = "index,name,temperature.gpu,temperature.memory";
/// The degrees left before the GPU slows itself. Older drivers do not know the field.
const MARGIN: &str = "temperature.gpu.tlimit";
/// How nvidia-smi exits when it does not know a field.
const BAD_ARGUMENT: i32 = 2;
const NO_PROGRAM: i32 = 127;

/// One node's GPUs. One that has been seen stays listed, so that its dropping out shows.
#[derive(Default)]
pub struct Gpus {
    known: Vec<Sensor>,
    old_driver: bool,
}

impl Gpus {
    pub fn request(&self) -> Source {
        let margin = if self.old_driver { String::new() } else { format!(",{MARGIN}") };
        let query = format!("--query-gpu={FIELDS}{margin}");
        Source::Command(vec!["nvidia-smi".into(), "--format=csv,nounits".into(), query.into()])
    }

    /// `None` means ask again: the request has changed to suit the driver.
    pub fn read(&mut self, answer: &Answer, time: Timestamp) -> Option<Vec<Sensor>> {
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
        let readings = rows(&output.stdout, time);
        if readings.is_empty() {
            return Some(self.failed(&complaint(output), time));
        }
        let missing = self.known.iter().filter(|known| !readings.iter().any(|new| new.is(known)));
        let missing: Vec<_> =
            missing.map(|gpu| gpu.showing(Err("no longer reported".into()), time)).collect();
        self.known = [readings, missing].concat();
        Some(self.known.clone())
    }

    /// Every GPU as unknown. The driver is loaded, so there is at least a first one.
    pub fn failed(&mut self, why: &str, time: Timestamp) -> Vec<Sensor> {
        if self.known.is_empty() {
            self.known.push(sensor(0, "temperature.gpu", None));
        }
        self.known.iter().map(|gpu| gpu.showing(Err(why.into()), time)).collect()
    }

    pub fn known(&self) -> &[Sensor] {
        &self.known
    }
}

fn sensor(index: u32, field: &str, label: Option<Text>) -> Sensor {
    let source = format!("nvidia-smi --id={index} --query-gpu={field}");
    Sensor { index: Some(index), label, ..Sensor::at(SensorKind::Gpu, &source) }
}

fn complaint(output: &Output) -> String {
    let mut lines = output.stderr.lines().chain(output.stdout.lines()).map(str::trim);
    match lines.find(|line| !line.is_empty() && !line.starts_with("index,")) {
        _ if output.status == NO_PROGRAM => "nvidia-smi is not installed".to_owned(),
        Some(line) => line.chars().take(120).collect(),
        None => "nvidia-smi lists no GPU".to_owned(),
    }
}

/// Warnings may stand before and between the rows, and any cell may be text such as `[N/A]`.
fn rows(text: &str, time: Timestamp) -> Vec<Sensor> {
    let mut lines = text.lines().map(|line| line.split(',').map(str::trim).collect::<Vec<_>>());
    let header = lines.find(|cells| cells[0] == "index").unwrap_or_default();
    let mut sensors = Vec::new();
    for cells in lines.filter(|cells| cells.len() == header.len()) {
        let Ok(index) = cells[0].parse() else { continue };
        let cell = |field| Some(cells[header.iter().position(|name| *name == field)?]);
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
        // Only HBM has a sensor, so a card without a reading has no fault.
        if let Some(degrees) = number("temperature.memory") {
            let memory = sensor(index, "temperature.memory", Some("memory".into()));
            sensors.push(memory.showing(value::plausible(degrees), time));
        }
    }
    sensors
}
