//! Fans, frequency and throttle counters.

use super::hwmon::Chip;
use super::survey::{CPU, SensorSurvey};
use super::topology::Topology;
use crate::model::Text;
use crate::model::sensor::{Cooling, Fan};

/// Reading a frequency may interrupt its CPU, so only this many are asked.
const FREQUENCY_SAMPLE: usize = 8;

/// The files that a survey found for a node's fans, clocks and throttle counts.
pub struct CoolingFiles {
    /// Each fan's file and name.
    fans: Vec<(Text, Text)>,
    frequencies: Vec<Text>,
    throttles: Vec<Text>,
    last_throttles: Option<u64>,
}

impl CoolingFiles {
    pub fn new(survey: &SensorSurvey, topology: &Topology, chips: &[Chip]) -> Self {
        let per_cpu = |cpus: Vec<u32>, name: &str| {
            let path = |cpu| Text::from(format!("{CPU}/cpu{cpu}/{name}"));
            survey.has(&path(0)).then(|| cpus.into_iter().map(path).collect::<Vec<_>>())
        };
        let cores = topology.core_leaders();
        // An odd stride also meets every socket where CPU numbers alternate between two.
        let stride = cores.len().div_ceil(FREQUENCY_SAMPLE) | 1;
        let sample = cores.iter().copied().step_by(stride).collect();
        // Every CPU of a package repeats the package's count.
        let throttles = per_cpu(topology.die_leaders(), "thermal_throttle/package_throttle_count")
            .or_else(|| per_cpu(cores, "thermal_throttle/core_throttle_count"));
        Self {
            fans: fans(survey, chips),
            frequencies: per_cpu(sample, "cpufreq/scaling_cur_freq").unwrap_or_default(),
            throttles: throttles.unwrap_or_default(),
            last_throttles: None,
        }
    }

    pub fn paths(&self) -> impl Iterator<Item = &Text> {
        let fans = self.fans.iter().map(|(path, _)| path);
        self.throttles.iter().chain(&self.frequencies).chain(fans)
    }

    /// `None` for a node that has none of these files.
    pub fn read(&mut self, number: impl Fn(&str) -> Option<u64>) -> Option<Cooling> {
        self.paths().next()?;
        let fan = |(path, name): &(Text, Text)| {
            Some(Fan { name: name.clone(), rpm: number(path)?.try_into().ok()? })
        };
        let khz: Vec<f64> =
            self.frequencies.iter().filter_map(|path| number(path)).map(|khz| khz as f64).collect();
        let mhz =
            (!khz.is_empty()).then(|| (khz.iter().sum::<f64>() / khz.len() as f64 / 1e3).round());
        // A sum with a term missing would seem to rise when the term came back.
        let throttles = (self.throttles.iter())
            .try_fold(0_u64, |sum, path| sum.checked_add(number(path)?))
            .filter(|_| !self.throttles.is_empty());
        let throttling = throttles.zip(self.last_throttles).is_some_and(|(now, then)| now > then);
        self.last_throttles = throttles.or(self.last_throttles);
        Some(Cooling {
            fans: self.fans.iter().filter_map(fan).collect(),
            mhz,
            throttles,
            throttling,
        })
    }
}

fn fans(survey: &SensorSurvey, chips: &[Chip]) -> Vec<(Text, Text)> {
    let mut fans = Vec::new();
    for (at, chip) in chips.iter().enumerate() {
        let stem = format!("{}/fan", chip.folder);
        for number in survey.numbered(&stem, "_input") {
            let label = survey.text(&format!("{stem}{number}_label"));
            let mut name = label.map_or(format!("{} fan{number}", chip.driver), str::to_owned);
            if fans.iter().any(|(_, taken): &(Text, Text)| **taken == name) {
                name += &format!(" ({at}.{number})");
            }
            fans.push((format!("{stem}{number}_input").into(), name.into()));
        }
    }
    fans
}
