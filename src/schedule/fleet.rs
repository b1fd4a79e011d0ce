//! Machines from what is known of real nodes.

use statrs::statistics::{Data, OrderStatistics};

use super::Machine;
use super::workflow::MACHINE_FAILURE_RATE;

/// The prior, of about one failure a year, counts for as much as this many hours of watching.
const PRIOR_HOURS: f64 = 720.0;
/// The prior doubles with each ten degrees above this, the rule of thumb after Arrhenius.
const EASY_CELSIUS: f64 = 65.0;
/// A shorter silence is a hiccup of the network, which a job survives.
const OUTAGE_SECONDS: f64 = 120.0;
/// Across a longer gap between samples, nobody was watching.
const GAP_SECONDS: f64 = 3_600.0;

/// A node, with its measured speed if it has one.
pub type Candidate = (Machine, Option<f64>);

pub struct Sighting {
    pub second: f64,
    pub reached: bool,
    pub celsius: Option<f64>,
}

/// Failures an hour: the mean of a gamma posterior, whose prior rises with heat. Oldest first.
pub fn failure_rate(history: &[Sighting]) -> f64 {
    let up = history.windows(2).filter(|pair| pair[0].reached).map(|pair| pair[1].second - pair[0].second);
    let hours = up.filter(|&gap| gap <= GAP_SECONDS).sum::<f64>() / 3_600.0;
    let spells = history.chunk_by(|a, b| a.reached == b.reached).skip(1);
    let outages = spells.filter(|it| !it[0].reached && it[it.len() - 1].second - it[0].second >= OUTAGE_SECONDS);
    let stress = |celsius: f64| ((celsius - EASY_CELSIUS) / 10.0).clamp(0.0, 5.0).exp2();
    let stresses: Vec<_> = history.iter().filter_map(|seen| seen.celsius).map(stress).collect();
    let heat = (stresses.iter().sum::<f64>() / stresses.len().max(1) as f64).max(1.0);
    (MACHINE_FAILURE_RATE * heat * PRIOR_HOURS + outages.count() as f64) / (PRIOR_HOURS + hours)
}

/// The best `most` of some nodes, in their order.
/// Speed 1 is the median, which a node that was not measured is taken to have.
pub fn choose(nodes: Vec<Candidate>, most: usize) -> Vec<Machine> {
    let median = Data::new(nodes.iter().filter_map(|it| it.1).collect::<Vec<_>>()).quantile(0.5);
    let scaled = |(machine, speed): Candidate| Machine {
        speed: speed.map_or(1.0, |speed| (speed / median).clamp(1e-3, 1e3)),
        ..machine
    };
    let mut machines: Vec<_> = nodes.into_iter().map(scaled).enumerate().collect();
    // Small differences are noise, and going by name keeps to few switches.
    machines.sort_by_key(|(at, it)| (-(it.speed.ln() * 20.0).round() as i64, it.failure_rate.log2().round() as i64, *at));
    machines.truncate(most);
    machines.sort_by_key(|(at, _)| *at);
    machines.into_iter().map(|(_, machine)| machine).collect()
}
