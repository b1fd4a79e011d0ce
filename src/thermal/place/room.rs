//! The nodes as placement sees them, and the temperatures that work on them would bring.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::jobs::Wanted;
use crate::model::{Node, NodeName, Text};
use crate::slurm::state::{Queue, QueueNode};
use crate::thermal::Survey;

/// What filling a node of no fitness would cost, in the squared degrees of the objective.
const UNFITNESS: f64 = 400.0;

/// The resources that a node has free, or that a job takes of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Amount {
    pub cpus: u32,
    pub gpus: u32,
    pub memory_mb: u64,
}

/// A node that may take jobs.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// Its place in the fleet.
    pub node: usize,
    pub cpus: u32,
    pub free: Amount,
    /// Its steady temperature at its present load, and with none in the room.
    pub celsius: f64,
    pub idle: f64,
    /// Degrees for each busy CPU: its own, and those of the site above it.
    pub warms: f64,
    pub above: Option<(usize, f64)>,
    /// The cost of each busy CPU beyond its heat.
    pub reluctance: f64,
    pub switch: usize,
}

/// What one job asks of each of its nodes.
#[derive(Clone, Debug)]
pub struct NodeDemand {
    pub nodes: usize,
    /// No CPUs stands for all of a node's.
    pub amount: Amount,
    pub exclusive: bool,
    /// For each site.
    pub allowed: Arc<[bool]>,
}

/// The nodes that may take jobs, and why the others may not.
#[derive(Debug, Default)]
pub struct Room {
    pub sites: Vec<Site>,
    /// The nodes that get no jobs, by the reason.
    pub left_out: BTreeMap<String, Vec<NodeName>>,
}

/// Without Slurm, a node is taken at its word. Memory and GPUs that are unknown cannot be promised.
fn capacity(node: &Node, load: f64, slurm: Option<&QueueNode>) -> Option<(u32, Amount)> {
    if let Some(it) = slurm {
        let (cpus, gpus, memory_mb) = (it.free_cpus(), it.free_gpus(), it.free_memory_mb());
        return Some((it.cpus.max(1), Amount { cpus, gpus, memory_mb }));
    }
    let fact = |key| node.facts()?.value(key)?.parse::<u64>().ok();
    let all = node.cpus?;
    let amount = Amount {
        cpus: all - (f64::from(all) * load).round() as u32,
        gpus: fact("hw/gpus").and_then(|gpus| gpus.try_into().ok()).unwrap_or(0),
        memory_mb: fact("hw/memory_kb").unwrap_or(0) / 1024,
    };
    Some((all, amount))
}

impl Room {
    /// `score` runs from 0 to 1 for a node's place in the fleet, and weighs as much as its fitness.
    pub fn preferring(mut self, score: impl Fn(usize) -> f64) -> Self {
        for site in &mut self.sites {
            site.reluctance += UNFITNESS * (1.0 - score(site.node)) / f64::from(site.cpus);
        }
        self
    }

    /// An empty `queue` stands for a cluster without Slurm. `fault` says what else bars a node.
    pub fn of(survey: &Survey, queue: &Queue, fault: impl Fn(&Node) -> Option<String>) -> Self {
        let nodes = &survey.fleet.nodes;
        let mut switches = BTreeMap::new();
        let mut site = |at: usize| {
            let (node, slurm) = (&*nodes[at], queue.node(&nodes[at].name));
            match (survey.unknown[at], slurm) {
                (Some(why), _) => return Err(why.to_owned()),
                (_, Some(slurm)) => slurm.hindrance().map_or(Ok(()), |why| Err(why.to_owned()))?,
                (_, None) if !queue.nodes.is_empty() => return Err("not in Slurm".to_owned()),
                _ => {}
            }
            if let Some(unfit) = survey.fitness[at].as_ref().and_then(|it| it.unfit.as_ref()) {
                return Err(format!("unfit: {} ({})", unfit.text, unfit.source));
            }
            fault(node).map_or(Ok(()), Err)?;
            let profile = survey.profiles[at].as_ref().ok_or("load unknown")?;
            let own = profile.load(node).ok_or("load unknown")?;
            let (cpus, mut free) = capacity(node, own, slurm).ok_or("load unknown")?;
            // A GPU that is unread or at its limit may be the one that a job is given.
            if crate::thermal::unknown::of_gpus(node).is_some() {
                free.gpus = 0;
            }
            let next = switches.len();
            let switch = node.label("switch").or_else(|| slurm?.switch.as_deref());
            Ok(Site {
                node: at,
                cpus,
                free,
                celsius: profile.at([own, survey.load_below[at]]),
                idle: profile.curve.idle,
                warms: profile.rise() / f64::from(cpus),
                above: None,
                reluctance: UNFITNESS * (1.0 - survey.fitness(at).unwrap_or(1.0)) / f64::from(cpus),
                switch: *switches.entry(switch).or_insert(next),
            })
        };
        let mut room = Self::default();
        for (at, node) in nodes.iter().enumerate() {
            match site(at) {
                Ok(site) => room.sites.push(site),
                Err(why) => room.left_out.entry(why).or_default().push(node.name.clone()),
            }
        }
        for upper in 0..room.sites.len() {
            let node = room.sites[upper].node;
            let lower = survey.below[node].and_then(|below| room.site_of(below));
            if let Some((lower, profile)) = lower.zip(survey.profiles[node].as_ref()) {
                let lower = &mut room.sites[lower];
                lower.above = Some((upper, profile.curve.below / f64::from(lower.cpus)));
            }
        }
        room
    }

    pub fn site_of(&self, node: usize) -> Option<usize> {
        self.sites.binary_search_by_key(&node, |site| site.node).ok()
    }

    /// Jobs that may use the same nodes share one list of them.
    pub fn demands(&self, survey: &Survey, queue: &Queue, jobs: &[Wanted]) -> Vec<NodeDemand> {
        let mut lists = BTreeMap::new();
        let demands = jobs.iter().map(|job| {
            let queued = job.queued.as_ref().map(|it| (&it.constraint, &it.pins, &it.excluded));
            let ahead = queue.reservations_within(job.longest());
            let key = (job.held.is_some(), job.partitions(), queued, ahead.clone().count());
            let allowed = lists.entry(key).or_insert_with(|| {
                let nodes = self.sites.iter().map(|site| &survey.fleet.nodes[site.node]);
                let is_clear = |node: &Node| !ahead.clone().any(|it| it.nodes.contains(&node.name));
                nodes
                    .map(|node| admits(job, node, queue) && is_clear(node))
                    .collect::<Arc<[bool]>>()
            });
            NodeDemand {
                nodes: job.nodes.get() as usize,
                amount: Amount {
                    cpus: job.cpus().unwrap_or(0),
                    gpus: job.gpus,
                    memory_mb: job.memory_mb,
                },
                exclusive: job.exclusive,
                allowed: allowed.clone(),
            }
        });
        demands.collect()
    }
}

fn admits(job: &Wanted, node: &Node, queue: &Queue) -> bool {
    let slurm = queue.node(&node.name);
    let has = |names: &[Text], name: &str| names.iter().any(|own| **own == *name);
    let is_in = |partition: &str| match slurm {
        Some(slurm) => has(&slurm.partitions, partition),
        None => node
            .label("partition")
            .is_some_and(|own| own.split(',').any(|it| it.trim() == partition)),
    };
    let named = job.partitions();
    let suits = |queued: &crate::slurm::state::Job| {
        let featured = |name: &str| slurm.is_some_and(|slurm| has(&slurm.features, name));
        let meets = |all: &String| all.split('|').any(|each| each.split(['&', ',']).all(featured));
        queued.constraint.iter().all(meets)
            && !queued.excluded.contains(&node.name)
            && (queued.pins.is_empty() || queued.pins.contains(&node.name))
    };
    job.held.is_none()
        && if named.is_empty() {
            queue.default_partition.as_deref().is_none_or(is_in)
        } else {
            named.into_iter().any(is_in)
        }
        && job.queued.iter().all(suits)
}

/// The sites with some work on them. Adding or removing a job's part takes constant time.
#[derive(Clone)]
pub struct Occupancy<'a> {
    pub sites: &'a [Site],
    pub celsius: Vec<f64>,
    pub free: Vec<Amount>,
    sum: f64,
    squares: f64,
    reluctance: f64,
}

/// How even a room is, in degrees.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Evenness {
    /// The standard deviation.
    pub spread: f64,
    pub peak: f64,
    pub mean: f64,
}

impl<'a> Occupancy<'a> {
    pub fn new(sites: &'a [Site]) -> Self {
        let celsius: Vec<_> = sites.iter().map(|site| site.celsius).collect();
        Self {
            sites,
            sum: celsius.iter().sum(),
            squares: celsius.iter().map(|it| it * it).sum(),
            reluctance: 0.0,
            free: sites.iter().map(|site| site.free).collect(),
            celsius,
        }
    }

    pub fn fits(&self, demand: &NodeDemand, site: usize) -> bool {
        let (free, Amount { cpus, gpus, memory_mb }) = (&self.free[site], demand.amount);
        free.cpus >= cpus
            && demand.allowed[site]
            && free.gpus >= gpus
            && free.memory_mb >= memory_mb
            && (!demand.exclusive || free.cpus == self.sites[site].cpus)
    }

    /// The part must fit.
    pub fn add(&mut self, demand: &NodeDemand, site: usize) {
        let (taken, free) = (self.taken(demand, site), &mut self.free[site]);
        free.cpus -= taken.cpus;
        free.gpus -= taken.gpus;
        free.memory_mb -= taken.memory_mb;
        self.heat(site, self.busy(demand, site));
    }

    pub fn remove(&mut self, demand: &NodeDemand, site: usize) {
        let (taken, free) = (self.taken(demand, site), &mut self.free[site]);
        free.cpus += taken.cpus;
        free.gpus += taken.gpus;
        free.memory_mb += taken.memory_mb;
        self.heat(site, -self.busy(demand, site));
    }

    fn busy(&self, demand: &NodeDemand, site: usize) -> f64 {
        f64::from(if demand.amount.cpus == 0 { self.sites[site].cpus } else { demand.amount.cpus })
    }

    fn taken(&self, demand: &NodeDemand, site: usize) -> Amount {
        let cpus = if demand.exclusive { self.sites[site].cpus } else { demand.amount.cpus };
        Amount { cpus, ..demand.amount }
    }

    fn heat(&mut self, site: usize, cpus: f64) {
        let Site { warms, above, reluctance, .. } = self.sites[site];
        self.reluctance += reluctance * cpus;
        self.warm(site, warms * cpus);
        if let Some((above, warms)) = above {
            self.warm(above, warms * cpus);
        }
    }

    fn warm(&mut self, site: usize, by: f64) {
        self.squares += by * (2.0 * self.celsius[site] + by);
        self.sum += by;
        self.celsius[site] += by;
    }

    /// The summed squared distance from the mean, and the price of using less fit nodes.
    pub fn cost(&self) -> f64 {
        self.squares - self.sum * self.sum / self.sites.len().max(1) as f64 + self.reluctance
    }

    /// What a part would add to the cost, were the mean to end at `mean`.
    pub fn price(&self, demand: &NodeDemand, site: usize, mean: f64) -> f64 {
        let (Site { warms, above, reluctance, .. }, cpus) =
            (&self.sites[site], self.busy(demand, site));
        let warming = |site: usize, by: f64| by * (2.0 * (self.celsius[site] - mean) + by);
        let upper = above.map_or(0.0, |(above, warms)| warming(above, warms * cpus));
        warming(site, warms * cpus) + upper + reluctance * cpus
    }

    /// The hotter of a site and the one that it warms.
    pub fn hottest_near(&self, site: usize) -> f64 {
        let above = self.sites[site].above.map_or(site, |(above, _)| above);
        self.celsius[site].max(self.celsius[above])
    }

    pub fn evenness(&self) -> Evenness {
        let size = self.sites.len().max(1) as f64;
        let mean = self.sum / size;
        let spread = (self.squares / size - mean * mean).max(0.0).sqrt();
        Evenness { spread, peak: self.celsius.iter().copied().fold(0.0, f64::max), mean }
    }
}
