//! Thermal zones, which are all that most Arm servers have.

use super::survey::{Survey, THERMAL};
use super::topology::Topology;
use super::value;
use crate::model::{Sensor, SensorKind};

const INTEL_PACKAGE: &str = "x86_pkg_temp";

fn zones<'a>(survey: &Survey<'a>) -> impl Iterator<Item = (u32, String, &'a str)> {
    survey.numbered(&format!("{THERMAL}/thermal_zone"), "/").into_iter().map(|number| {
        let folder = format!("{THERMAL}/thermal_zone{number}");
        let kind = survey.text(&format!("{folder}/type")).unwrap_or("zone");
        (number, folder, kind)
    })
}

/// The names under which the kernel repeats zones, without their descriptions, in hwmon.
pub fn copies(survey: &Survey) -> Vec<String> {
    zones(survey).map(|(_, _, kind)| kind.replace('-', "_")).collect()
}

pub fn sensors(survey: &Survey, topology: &Topology, has_coretemp: bool) -> Vec<Sensor> {
    let sensor = |(number, folder, kind): (u32, String, &str)| {
        let input = format!("{folder}/temp");
        let disabled = survey.text(&format!("{folder}/mode")) == Some("disabled");
        if disabled || !survey.has(&input) || kind == INTEL_PACKAGE && has_coretemp {
            return None;
        }
        let description = survey.text(&format!("{folder}/device/description"));
        let text = format!("{kind} {}", description.unwrap_or("")).to_ascii_lowercase();
        let words = || text.split(|c: char| !c.is_ascii_alphabetic());
        let is_cpu = kind == INTEL_PACKAGE
            || words().any(|word| word.contains("cpu") || matches!(word, "soc" | "tjmax"));
        let socket = text.split_once("skt").and_then(|(_, rest)| {
            rest.trim_start().split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
        });
        // TJMax is the hottest spot of a whole socket. What the others cover is not told.
        let whole_socket = socket.filter(|_| words().any(|word| word == "tjmax"));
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
            ..Sensor::at(if is_cpu { SensorKind::Zone } else { SensorKind::Other }, &input)
        })
    };
    zones(survey).filter_map(sensor).collect()
}
