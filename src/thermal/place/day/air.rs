//! The physics of the simulated day. No policy sees it but through the sensors.
//!
//! A node takes only its idle temperature and its rise from its profile. The rest is unlike the
//! straight line that Kilter fits: jobs differ in power, heat flattens as the fans speed up, die and
//! heat sink lag apart, exhaust comes from two slots down, and each rack's inlet swings by the hour.

use std::f64::consts::TAU;

use rand::RngExt;
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;

use super::STEP_SECONDS;

const FLATTENING: f64 = 0.85;
/// The share of the rise that the die and the heat sink each make, and their lags in seconds.
const PARTS: [(f64, f64); 2] = [(0.6, 15.0), (0.4, 150.0)];
/// Degrees from a full node one slot down, and two.
const EXHAUST: [f64; 2] = [2.0, 1.0];
/// Of an inlet, to either side.
const SWING: f64 = 1.5;
const SENSOR_NOISE: f64 = 0.6;

/// What is true of a node.
#[derive(Clone, Debug)]
pub struct SimulatedNode {
    pub cpus: u32,
    pub idle: f64,
    pub rise: f64,
    pub below: Option<usize>,
}

/// The room's temperatures as the day goes on.
#[derive(Clone)]
pub struct Air<'a> {
    nodes: &'a [SimulatedNode],
    random: Pcg64Mcg,
    /// Of each node's inlet: the swings in a day, and where it begins.
    swings: Vec<(f64, f64)>,
    warmth: Vec<[f64; 2]>,
    pub celsius: Vec<f64>,
}

impl<'a> Air<'a> {
    pub fn new(nodes: &'a [SimulatedNode], mut random: Pcg64Mcg) -> Self {
        let own =
            Vec::from_iter(nodes.iter().map(|_| (random.random_range(1.0..4.0), random.random())));
        let lowest = |at| std::iter::successors(Some(at), |&at: &usize| nodes[at].below).last();
        let swings = (0..nodes.len()).map(|at| own[lowest(at).unwrap_or(at)]).collect();
        let celsius = nodes.iter().map(|node| node.idle).collect();
        Self { nodes, random, swings, warmth: vec![[0.0; 2]; nodes.len()], celsius }
    }

    /// `power` is each node's, as a share of what a usual job would draw on all of it.
    pub fn step(&mut self, day: f64, power: &[f64]) {
        let kept = PARTS.map(|(_, lag)| (-(STEP_SECONDS as f64) / lag).exp());
        for (at, node) in self.nodes.iter().enumerate() {
            let rise = node.rise * power[at].max(0.0).powf(FLATTENING);
            for part in 0..PARTS.len() {
                let (steady, warmth) = (PARTS[part].0 * rise, &mut self.warmth[at][part]);
                *warmth = steady + (*warmth - steady) * kept[part];
            }
            let lower = std::iter::successors(node.below, |&at| self.nodes[at].below);
            let exhaust: f64 = lower.zip(EXHAUST).map(|(at, degrees)| degrees * power[at]).sum();
            let (swings, phase) = self.swings[at];
            let inlet = SWING * (TAU * (swings * day + phase)).sin();
            self.celsius[at] =
                node.idle + inlet + exhaust + self.warmth[at][0] + self.warmth[at][1];
        }
    }

    /// In whole degrees, as a processor's sensor gives them.
    pub fn readings(&mut self) -> Vec<f64> {
        let mut noise = || SENSOR_NOISE * self.random.sample::<f64, _>(StandardNormal);
        self.celsius.iter().map(|celsius| (celsius + noise()).round()).collect()
    }
}
