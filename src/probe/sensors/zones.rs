//! Thermal zones, which are all that most Arm servers have.

use super::survey::{SensorSurvey, THERMAL};
use super::topology::Topology;
use super::value;
use crate::model::{Sensor, SensorKind};

const INTEL_PACKAGE: &str = "x86_pkg_temp";

fn zones<'a>(survey: &SensorSurvey<'a>) -> impl Iterator<Item = (u32, String, &'a str)> {
    survey.numbered(&format!("{THERMAL}/thermal_zone"), "/").into_iter().map(|number| {
        let folder = format!("{THERMAL}/thermal_zone{number}");
        let kind = survey.text(&format!("{folder}/type")).unwrap_or("zone");
        (number, folder, kind)
    })
}

/// The names under which the kernel repeats zones, without their descriptions, in hwmon.
pub fn copies(survey: &SensorSurvey) -> Vec<String> {
    zones(survey).map(|(_, _, kind)| kind.replace('-', "_")).collect()
}

fn words(text: &str) -> impl Iterator<Item = String> {
    text.split(|c: char| !c.is_ascii_alphabetic()).map(str::to_ascii_lowercase)
}

/// Whether a name that firmware chose stands for a part of the CPU itself.
pub fn names_cpu(text: &str) -> bool {
    const PARTS: [&str; 12] = [
        "soc",
        "tjmax",
        "tj",
        "core",
        "bigcore",
        "littlecore",
        "cluster",
        "big",
        "little",
        "package",
        "pkg",
        "processor",
    ];
    // What stands beside the CPU, or counts the degrees that are left, is often named after it.
    const NOT: [&str; 14] = [
        "vr", "vrd", "vrm", "pmic", "dimm", "ddr", "mem", "board", "inlet", "ambient", "gpu",
        "margin", "limit", "tlimit",
    ];
    let is_part = |word: &str| PARTS.contains(&word) || word.contains("cpu");
    words(text).any(|word| is_part(&word)) && !words(text).any(|word| NOT.contains(&&*word))
}

pub fn sensors(survey: &SensorSurvey, topology: &Topology, has_coretemp: bool) -> Vec<Sensor> {
    let sensor = |(number, folder, kind): (u32, String, &str)| {
        let input = format!("{folder}/temp");
        let disabled = survey.text(&format!("{folder}/mode")) == Some("disabled");
        if disabled || !survey.has(&input) || kind == INTEL_PACKAGE && has_coretemp {
            return None;
        }
        let description = survey.text(&format!("{folder}/device/description"));
        let text = format!("{kind} {}", description.unwrap_or("")).to_ascii_lowercase();
        let is_gpu = words(kind).any(|word| word == "gpu");
        let measures = match () {
            () if names_cpu(&text) => SensorKind::Zone,
            () if is_gpu => SensorKind::Gpu,
            () => SensorKind::Other,
        };
        let socket = text.split_once("skt").and_then(|(_, rest)| {
            rest.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        });
        // TJMax is the hottest spot of a whole socket. What the others cover is not told.
        let whole_socket = socket.filter(|_| words(&text).any(|word| word == "tjmax"));
        let trip = format!("{folder}/trip_point_");
        let critical = (survey.numbered(&trip, "_type").into_iter())
            .filter(|n| survey.text(&format!("{trip}{n}_type")) == Some("critical"))
            .find_map(|n| value::limit(survey.number(&format!("{trip}{n}_temp"))?));
        Some(Sensor {
            socket,
            index: Some(number),
            crit: critical,
            label: Some(description.unwrap_or(kind).into()),
            cpus: whole_socket.and_then(|socket| topology.of_socket(socket)),
            ..Sensor::at(measures, &input)
        })
    };
    zones(survey).filter_map(sensor).collect()
}
