//! The simulated day's jobs, and a scheduler that starts them in order, with backfill.

use rand::RngExt;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64Mcg;

use super::STEP_SECONDS;

/// A node is shared in this many parts.
pub const PARTS: usize = 8;
/// The share of all CPU time that the jobs ask for.
const DEMAND: f64 = 0.6;
/// Nodes, and the parts of each: from an eighth of a node to four whole ones.
const SHAPES: [(usize, usize); 8] =
    [(1, 1), (1, 2), (1, 2), (1, 4), (1, 4), (1, 8), (2, 4), (4, 8)];

/// A job. Times are in steps.
pub struct ArrivingJob {
    pub step: usize,
    length: usize,
    nodes: usize,
    parts: usize,
    /// Its power for each CPU, against a usual job's. No policy is told it.
    power: f64,
}

/// Jobs of 20 minutes to four hours, in the order of their arrival.
pub fn arrivals(nodes: usize, steps: usize, random: &mut Pcg64Mcg) -> Vec<ArrivingJob> {
    let (mut arrivals, mut wanted) = (Vec::new(), DEMAND * (nodes * steps * PARTS) as f64);
    while let Some(&(wide, parts)) = SHAPES.choose(random).filter(|_| wanted > 0.0) {
        let (step, nodes) = (random.random_range(0..steps), wide.min(nodes));
        let length = random.random_range(1_200..=14_400) / STEP_SECONDS;
        wanted -= (nodes * parts * length) as f64;
        arrivals.push(ArrivingJob {
            step,
            length,
            nodes,
            parts,
            power: random.random_range(0.7..1.15),
        });
    }
    arrivals.sort_by_key(|arrival| arrival.step);
    arrivals
}

/// What runs where, and what waits.
pub struct SimulatedQueue<'a> {
    pub waiting: Vec<&'a ArrivingJob>,
    /// For each node, with their ends, the earliest first.
    running: Vec<Vec<(usize, &'a ArrivingJob)>>,
    /// The parts in use on each node.
    pub used: Vec<usize>,
}

impl<'a> SimulatedQueue<'a> {
    pub fn new(nodes: usize) -> Self {
        Self { waiting: Vec::new(), running: vec![Vec::new(); nodes], used: vec![0; nodes] }
    }

    pub fn power(&self) -> Vec<f64> {
        let of = |(_, job): &(usize, &ArrivingJob)| job.power * job.parts as f64 / PARTS as f64;
        self.running.iter().map(|jobs| jobs.iter().map(of).sum()).collect()
    }

    /// Starts each job that fits on the nodes that `order` puts first, given their parts in use.
    /// The oldest job that does not fit keeps the nodes that will soonest hold it.
    pub fn step(
        &mut self,
        now: usize,
        order: impl Fn(usize, usize) -> (i64, i64),
    ) -> Vec<&'a ArrivingJob> {
        for (jobs, used) in self.running.iter_mut().zip(&mut self.used) {
            *used -= jobs.extract_if(.., |it| it.0 <= now).map(|it| it.1.parts).sum::<usize>();
        }
        let (mut started, mut kept) = (Vec::new(), None::<(usize, Vec<usize>)>);
        for job in std::mem::take(&mut self.waiting) {
            let end = now + job.length;
            let is_kept =
                |at: &usize| kept.as_ref().is_some_and(|it| end > it.0 && it.1.contains(at));
            let mut nodes = Vec::from_iter(0..self.used.len());
            nodes.retain(|at| self.used[*at] + job.parts <= PARTS && !is_kept(at));
            if nodes.len() < job.nodes {
                kept.get_or_insert_with(|| self.soonest(job));
                self.waiting.push(job);
                continue;
            }
            nodes.sort_by_cached_key(|&at| order(at, self.used[at]));
            for &at in &nodes[..job.nodes] {
                let place = self.running[at].partition_point(|it| it.0 < end);
                self.running[at].insert(place, (end, job));
                self.used[at] += job.parts;
            }
            started.push(job);
        }
        started
    }

    fn soonest(&self, job: &ArrivingJob) -> (usize, Vec<usize>) {
        let free_at = |at: usize| {
            let (mut used, mut time) = (self.used[at], 0);
            for (end, other) in &self.running[at] {
                if used + job.parts > PARTS {
                    (used, time) = (used - other.parts, *end);
                }
            }
            (time, at)
        };
        let mut nodes = Vec::from_iter((0..self.used.len()).map(free_at));
        nodes.sort_unstable();
        (nodes[job.nodes - 1].0, nodes[..job.nodes].iter().map(|it| it.1).collect())
    }
}
