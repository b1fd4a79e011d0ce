//! Choosing sockets and cores within a node.

use std::collections::BTreeSet;

use crate::model::{Node, SensorKind};
use crate::thermal::profile::SocketCurve;
use crate::thermal::{CoreCurve, Profile};

/// Where on one node a job runs coolest.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Seat {
    pub sockets: Vec<u32>,
    /// Logical CPUs; none where the sensors do not say which they cover.
    pub cpus: Vec<u32>,
    /// How many were free to choose from.
    pub among: usize,
}

/// The logical CPUs of one node that no placed job has yet.
pub struct Seats {
    /// Each socket with its CPUs, both coolest first.
    free: Vec<(u32, Vec<Option<u32>>)>,
}

impl Seats {
    pub fn of(node: &Node, profile: &Profile, cores: &[CoreCurve]) -> Self {
        let mut sockets = profile.sockets.clone();
        sockets.sort_by(|a, b| a.curve.at([1.0, 0.0]).total_cmp(&b.curve.at([1.0, 0.0])));
        let mut cores = cores.to_vec();
        cores.sort_by(|a, b| a.curve.at([1.0, 0.0]).total_cmp(&b.curve.at([1.0, 0.0])));
        let each = node.cpus.unwrap_or(0).min(1 << 16) as usize / sockets.len().max(1);
        let free = sockets.iter().map(|&SocketCurve { socket, .. }| {
            let sensors = || {
                node.sensors()
                    .iter()
                    .filter(move |it| it.kind.is_cpu() && it.socket == Some(socket))
            };
            let by_core = cores.iter().filter(|core| core.socket == socket).flat_map(|core| {
                sensors().filter(|it| it.kind == SensorKind::Core && it.index == Some(core.index))
            });
            let mut seen = BTreeSet::new();
            let cpus =
                by_core.chain(sensors()).filter_map(|sensor| sensor.cpus.as_deref()).flatten();
            let cpus: Vec<_> =
                cpus.filter(|&&cpu| seen.insert(cpu)).map(|&cpu| Some(cpu)).collect();
            (socket, if cpus.is_empty() { vec![None; each] } else { cpus })
        });
        Self { free: free.collect() }
    }

    /// The coolest socket that holds the whole job, since memory is near there; else the coolest few.
    pub fn take(&mut self, wanted: usize) -> Seat {
        let among = self.free.iter().map(|(_, cpus)| cpus.len()).sum();
        let first = self.free.iter().position(|(_, cpus)| cpus.len() >= wanted).unwrap_or(0);
        let (mut sockets, mut cpus) = (Vec::new(), Vec::new());
        for (socket, free) in self.free.iter_mut().skip(first) {
            let more = free.len().min(wanted - cpus.len());
            sockets.extend((more > 0).then_some(*socket));
            cpus.extend(free.drain(..more));
        }
        let cpus: Option<Vec<_>> = cpus.into_iter().collect();
        let mut cpus = cpus.filter(|cpus| cpus.len() == wanted).unwrap_or_default();
        sockets.sort_unstable();
        cpus.sort_unstable();
        Seat { sockets, cpus, among }
    }
}
