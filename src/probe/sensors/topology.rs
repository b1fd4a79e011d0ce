//! Which logical CPUs make up each core, die and socket.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::survey::{CPU, SensorSurvey};

#[derive(Clone, Copy)]
struct Cpu {
    number: u32,
    die: Die,
    core: Option<u32>,
}

/// A piece of silicon in a package. Some drivers report one temperature for each.
#[derive(Clone, Copy, PartialEq)]
pub struct Die {
    /// The rank of `package`, which on Arm is any number that the firmware likes.
    pub socket: u32,
    package: i64,
    id: i64,
}

/// Of online CPUs only. Empty where a node shows none, as in some containers.
pub struct Topology {
    cpus: Vec<Cpu>,
    /// Ordered by their lowest CPU, which is how the kernel numbers coretemp devices.
    dies: Vec<Die>,
    pub sockets: usize,
}

impl Topology {
    pub fn new(survey: &SensorSurvey) -> Self {
        let online = survey.text(&format!("{CPU}/online"));
        let file = |cpu: u32, name: &str| format!("{CPU}/cpu{cpu}/topology/{name}");
        let found: Vec<(u32, i64)> = (survey.numbered(&format!("{CPU}/cpu"), "/topology/"))
            .into_iter()
            .filter(|&cpu| online.is_none_or(|list| lists(list, cpu)))
            .filter_map(|cpu| Some((cpu, survey.number(&file(cpu, "physical_package_id"))?)))
            .collect();
        let packages: BTreeSet<i64> = found.iter().map(|&(_, package)| package).collect();
        let mut topology = Self { cpus: Vec::new(), dies: Vec::new(), sockets: packages.len() };
        for (number, package) in found {
            let socket = packages.range(..package).count() as u32;
            let id = survey.number(&file(number, "die_id")).unwrap_or(0);
            let die = Die { socket, package, id };
            if !topology.dies.contains(&die) {
                topology.dies.push(die);
            }
            topology.cpus.push(Cpu { number, die, core: survey.number(&file(number, "core_id")) });
        }
        topology
    }

    pub fn dies(&self) -> &[Die] {
        &self.dies
    }

    /// The die behind one of coretemp's `numbers`. They count dies, unless a socket is offline and
    /// leaves too few: then they are the packages' own. Old kernels have a device for each core,
    /// numbered by its CPU.
    pub fn die(&self, number: u32, numbers: &[u32], by_cpu: bool) -> Option<Die> {
        if by_cpu {
            self.core_of(number).map(|(die, _)| die)
        } else if numbers.iter().all(|&number| (number as usize) < self.dies.len())
            || self.dies.len() > self.sockets
        {
            self.dies.get(number as usize).copied()
        } else {
            self.package(number)
        }
    }

    /// The first die of the package that has this id.
    pub fn package(&self, id: u32) -> Option<Die> {
        self.dies.iter().find(|die| die.package == i64::from(id)).copied()
    }

    /// The die and core id of a logical CPU.
    pub fn core_of(&self, number: u32) -> Option<(Die, Option<u32>)> {
        self.cpus.iter().find(|cpu| cpu.number == number).map(|cpu| (cpu.die, cpu.core))
    }

    pub fn of_socket(&self, socket: u32) -> Option<Arc<[u32]>> {
        self.select(|cpu| cpu.die.socket == socket)
    }

    pub fn of_die(&self, die: Die) -> Option<Arc<[u32]>> {
        self.select(|cpu| cpu.die == die)
    }

    pub fn of_core(&self, die: Die, core: u32) -> Option<Arc<[u32]>> {
        self.select(|cpu| cpu.die == die && cpu.core == Some(core))
    }

    fn select(&self, wanted: impl Fn(&Cpu) -> bool) -> Option<Arc<[u32]>> {
        let cpus: Arc<[u32]> =
            self.cpus.iter().filter(|cpu| wanted(cpu)).map(|cpu| cpu.number).collect();
        (!cpus.is_empty()).then_some(cpus)
    }

    /// The lowest CPU of each die.
    pub fn die_leaders(&self) -> Vec<u32> {
        self.leaders(|cpu| (cpu.die.package, cpu.die.id, None))
    }

    /// The lowest CPU of each core.
    pub fn core_leaders(&self) -> Vec<u32> {
        self.leaders(|cpu| (cpu.die.package, cpu.die.id, cpu.core))
    }

    fn leaders(&self, group: impl Fn(&Cpu) -> (i64, i64, Option<u32>)) -> Vec<u32> {
        if self.cpus.is_empty() {
            return vec![0];
        }
        let mut groups = BTreeSet::new();
        self.cpus.iter().filter(|cpu| groups.insert(group(cpu))).map(|cpu| cpu.number).collect()
    }
}

/// Whether a list such as `0-3,8` holds a CPU.
fn lists(list: &str, cpu: u32) -> bool {
    list.split(',').any(|range| {
        let (low, high) = range.split_once('-').unwrap_or((range, range));
        matches!((low.parse(), high.parse()), (Ok(low), Ok(high)) if (low..=high).contains(&cpu))
    })
}
