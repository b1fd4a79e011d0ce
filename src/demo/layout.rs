//! Which machines stand where in the simulated room.

use std::collections::BTreeMap;

use super::faults::{self, PlantedFault};
use super::hardware::{ARM, EPYC, GPU, ServerModel, XEON};
use crate::model::{Host, NodeName};

const SLOTS: usize = 40;

/// One server: its place in the room, its model and its faults.
#[derive(Clone, Debug)]
pub struct DemoMachine {
    /// Counts up each rack from its bottom, rack after rack.
    pub place: usize,
    pub name: NodeName,
    pub role: &'static str,
    pub model: &'static ServerModel,
    pub faults: Vec<PlantedFault>,
    pub bookings: super::load::SharedBookings,
}

impl DemoMachine {
    pub fn rack(&self) -> usize {
        self.place / SLOTS + 1
    }

    pub fn slot(&self) -> usize {
        self.place % SLOTS + 1
    }

    pub fn has(&self, fault: PlantedFault) -> bool {
        self.faults.contains(&fault)
    }

    pub fn host(&self) -> Host {
        let labels = [
            ("rack", format!("r{:02}", self.rack())),
            ("slot", self.slot().to_string()),
            ("switch", format!("sw{:02}", self.rack().div_ceil(2))),
            ("role", self.role.to_owned()),
        ];
        Host {
            labels: labels.map(|(name, value)| (name.to_owned(), value)).into(),
            ..self.name.clone().into()
        }
    }
}

/// Two generations share the compute nodes' names, as they do at real sites.
pub fn machines(size: usize) -> Vec<DemoMachine> {
    let digits = size.to_string().len().max(2);
    let mut numbers = BTreeMap::new();
    let machine = |place: usize| {
        let (prefix, role, model) = match place * 12 / size.max(48) {
            ..7 => ("cn", "compute", &XEON),
            7..10 => ("cn", "compute", &EPYC),
            10 => ("gpu", "gpu", &GPU),
            _ => ("arm", "arm", &ARM),
        };
        let number = numbers.entry(prefix).and_modify(|number| *number += 1).or_insert(1);
        let name = format!("{prefix}{number:0digits$}").parse().ok()?;
        Some(DemoMachine {
            place,
            name,
            role,
            model,
            faults: Vec::new(),
            bookings: Default::default(),
        })
    };
    let mut machines: Vec<_> = (0..size).filter_map(machine).collect();
    faults::plant(&mut machines);
    machines
}

/// A number in 0..1 that looks random and depends only on its arguments, so that every command
/// sees the same room.
pub fn chance(of: impl std::hash::Hash) -> f64 {
    use rand::{RngExt, SeedableRng};
    use std::hash::BuildHasher;
    rand_pcg::Pcg32::seed_from_u64(rustc_hash::FxBuildHasher.hash_one(of)).random()
}
